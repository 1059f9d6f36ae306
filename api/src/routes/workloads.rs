//! Submitting and reading workloads.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use usher_engine::State;
use usher_engine::model::{Change, Lease, Signal, Workload};
use usher_manifests::{Names, Submission};
use usher_replay::query;
use usher_replay::view::{Page, RanksView, WorkloadView};
use utoipa_axum::routes;

use super::call::{SMALL_BODY, json, names};
use super::queries::{Position, Workloads};
use super::writing::Plan;
use super::{Call, Reply, Routes};
use crate::{Problem, Role};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(submit, list_workloads))
        .routes(routes!(get_workload))
        .routes(routes!(ranks))
        .routes(routes!(manifest))
}

/// Queue a workload.
#[utoipa::path(post, path = "/v1/workloads", tag = "workloads", request_body = Submission, responses(
    (status = 201, description = "The workload, with what its commit decided", body = WorkloadView),
    (status = 200, description = "The same workload was there already", body = WorkloadView)))]
async fn submit(mut call: Call) -> Result<Response, Problem> {
    call.may_write(&[Role::Submitter])?;
    let body = call.body().await?;
    let idempotency = call.idempotency([&*body])?;
    let names = names(idempotency.as_ref());
    let trusted = call.caller.role == Role::Admin;
    let changes = match body.len() {
        ..=SMALL_BODY => submission(&body, names, trusted)?,
        _ => call.app.parse(&call.caller, move || submission(&body, names, trusted)).await?,
    };
    let Change::Submit { workload: Workload { key, .. }, .. } = &changes[0] else {
        unreachable!("a submission submits")
    };
    call.caller.require_namespace(&key.namespace)?;
    let (key, location) = (key.clone(), format!("/v1/workloads/{key}"));
    let plan = Plan { changes, idempotency, precondition: Some(is_no_edit), ..Plan::default() };
    let (receipt, view) = call.write_and_show(plan, key).await?;
    let status = if receipt.records.is_some() { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, [(LOCATION, location)], Json(view)).into_response())
}

/// List workloads, finished ones too, by namespace and name.
#[utoipa::path(get, path = "/v1/workloads", tag = "workloads", params(Workloads),
    responses((status = 200, description = "A page", body = Page<WorkloadView>)))]
async fn list_workloads(call: Call<Workloads>) -> Reply<Page<WorkloadView>> {
    call.query.namespace.iter().try_for_each(|namespace| call.caller.require_namespace(namespace))?;
    let (at, question, scope) = (call.query.at, call.query.into(), call.caller.scope());
    call.app
        .read(&call.caller, at, move |state, lookup| query::workloads(state, lookup, &question, &scope))
        .await
        .map(Json)
}

/// Read a workload.
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}", tag = "workloads", params(Position),
    responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn get_workload(call: Call<Position>) -> Reply<WorkloadView> {
    let (key, scope) = (call.key()?, call.caller.scope());
    call.app
        .read(&call.caller, call.query.at, move |state, lookup| query::workload(state, lookup, &key, &scope))
        .await
        .map(Json)
}

/// Read where each pod of a workload runs.
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}/ranks", tag = "workloads", params(Position),
    responses((status = 200, description = "The pods in rank order", body = RanksView)))]
async fn ranks(call: Call<Position>) -> Reply<RanksView> {
    let (key, scope) = (call.key()?, call.caller.scope());
    call.app
        .read(&call.caller, call.query.at, move |state, lookup| query::ranks(state, lookup, &key, &scope))
        .await
        .map(Json)
}

/// Read what a workload asks for, as a Kueue Workload.
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}/manifest", tag = "workloads", params(Position),
    responses((status = 200, description = "The manifest", body = Object)))]
async fn manifest(call: Call<Position>) -> Reply<Value> {
    let (key, scope) = (call.key()?, call.caller.scope());
    call.app
        .read(&call.caller, call.query.at, move |state, lookup| query::manifest(state, lookup, &key, &scope))
        .await
        .map(Json)
}

/// The workload, and then any claim on it.
fn submission(body: &[u8], mut names: Names, trusted: bool) -> Result<Vec<Change>, Problem> {
    let mut submission: Submission = json(body)?;
    let lease = submission
        .claim
        .take()
        .map(|claim| super::claims::lease(claim.lease_seconds, claim.node, trusted))
        .transpose()?;
    let change = submission.into_change(&mut names).map_err(|error| Problem::from(error).without_file())?;
    let Change::Submit { workload, .. } = &change else { unreachable!("a submission submits") };
    let claim = lease
        .map(|lease| Change::signal(workload.key.clone(), Signal::Claim(Box::new(Lease { attached: true, ..lease }))));
    Ok([change].into_iter().chain(claim).collect())
}

/// A POST creates. The engine itself refuses another spec under the name of a finished workload.
#[expect(clippy::ptr_arg, reason = "it is a Precondition")]
fn is_no_edit(state: &State, changes: &mut Vec<Change>) -> Result<(), Problem> {
    let [Change::Submit { workload: new, .. }, ..] = &changes[..] else { return Ok(()) };
    match state.workload(&new.key).map(|live| live.workload()) {
        Some(old) if old.spec != new.spec || old.labels != new.labels => {
            Err(Problem::new(StatusCode::CONFLICT, "it exists already, with another spec")
                .with_hint("use another name, delete it first, or apply a manifest to change it")
                .about(format!("Workload {}", new.key)))
        }
        _ => Ok(()),
    }
}
