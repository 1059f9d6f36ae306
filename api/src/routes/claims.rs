//! Taking, keeping and revoking a runner's claim on a workload.

use std::time::Instant;

use axum::http::StatusCode;
use usher_engine::model::{Lease, Name, Reporter, Signal, Span};
use usher_replay::view::WorkloadView;
use utoipa_axum::routes;

use super::call::json;
use super::signals::send;
use super::{Call, Reply, Routes};
use crate::Role::{Runner, Submitter};
use crate::wire::{Claim, GPU, Guard};
use crate::{Problem, random};

const DEFAULT_LEASE: u64 = 45;
const LONGEST_LEASE: u64 = 3600;
const DEVICE_LIMIT: usize = 1024;
const NAME_BYTES: usize = 253;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(claim)).routes(routes!(renew)).routes(routes!(lapsed))
}

/// Claim an admitted workload before starting it. Of several runners, one wins and the others get 409.
///
/// Give `claim` to go on with the claim that a submission made.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/claim", tag = "runners",
    request_body = Option<Claim>, responses((status = 200, description = "The workload, with `claim`", body = WorkloadView)))]
async fn claim(call: Call) -> Reply<WorkloadView> {
    let read = |Claim { claim, node, lease_seconds, devices, resource, .. }, reporter: &mut Reporter| {
        if !devices.is_empty() && node.is_none() {
            return Err(Problem::in_field("devices", "they need the `node` that they are on"));
        }
        if devices.len() > DEVICE_LIMIT || !devices.iter().chain(&resource).all(|name| is_name(name)) {
            return Err(Problem::in_field(
                "devices",
                format!("give up to {DEVICE_LIMIT}, each a word of up to {NAME_BYTES} bytes"),
            ));
        }
        let (new, resource) =
            (lease(lease_seconds, node, reporter.trusted)?, resource.as_deref().unwrap_or(GPU).into());
        let (id, devices) = (claim.map_or(new.id.clone(), Name::from), devices.into_iter().map(Name::from).collect());
        Ok(Signal::Claim(Box::new(Lease { id, resource, devices, ..new })))
    };
    send(call, &[Submitter, Runner], read).await
}

/// Keep a claim for another term. It writes nothing.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/renew", tag = "runners",
    request_body = Guard, responses((status = 204, description = "The claim holds")))]
async fn renew(mut call: Call) -> Result<StatusCode, Problem> {
    call.may_write(&[Submitter, Runner])?;
    let (key, Guard { claim, .. }) = (call.key()?, json(&call.body().await?)?);
    let (claim, object) =
        (claim.ok_or_else(|| Problem::in_field("claim", "it is missing"))?, format!("Workload {key}"));
    let renewed =
        call.app.writer()?.read(move |core| core.is_leading().then(|| core.renew(&key, &claim, Instant::now())));
    match renewed.await? {
        Some(true) => Ok(StatusCode::NO_CONTENT),
        Some(false) => Err(Problem::new(StatusCode::CONFLICT, "that claim has ended")
            .about(object)
            .with_hint("stop the work, since it is no longer this runner's")),
        None => Err(Problem::unavailable("this server no longer leads")),
    }
}

/// End a claim as if its runner had fallen silent, which frees its room at once. Only for an admin.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/lapsed", tag = "runners",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn lapsed(call: Call) -> Reply<WorkloadView> {
    send(call, &[], |_: Guard, _| Ok(Signal::Lapsed)).await
}

/// With a new id.
pub(super) fn lease(seconds: Option<u64>, node: Option<String>, trusted: bool) -> Result<Lease, Problem> {
    let seconds = seconds.unwrap_or(DEFAULT_LEASE);
    if !(1..=LONGEST_LEASE).contains(&seconds) {
        return Err(Problem::in_field("leaseSeconds", format!("{seconds} is outside 1 to {LONGEST_LEASE}")));
    }
    if node.as_ref().is_some_and(|node| !is_name(node)) {
        return Err(Problem::in_field("node", "it is not the name of a Node"));
    }
    let (id, node) = (hex::encode(random::<8>()).into(), node.map(Into::into));
    Ok(Lease { id, term: Span::seconds(seconds), node, trusted, resource: GPU.into(), ..Lease::default() })
}

fn is_name(text: &str) -> bool {
    (1..=NAME_BYTES).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic() && c != ',')
}
