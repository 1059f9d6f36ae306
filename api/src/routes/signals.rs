//! What runners, check controllers and operators say of a workload.

use axum::Json;
use serde::de::DeserializeOwned;
use usher_engine::State;
use usher_engine::model::{self, Change, Exit, Key, Kind, Reporter, Signal};
use usher_manifests::{parse_span, read_pod_reports};
use usher_replay::view::WorkloadView;
use utoipa_axum::routes;

use super::call::json;
use super::writing::Plan;
use super::{Call, Reply, Routes};
use crate::Problem;
use crate::Role::{self, Runner, Submitter};
use crate::app::blocking;
use crate::wire::{Check, CheckState, Finish, Guard, Guarded, Outcome, Pods, Ready, Shrunk};
use crate::writer::Precondition;

const MESSAGE_BYTES: usize = 1024;

pub(super) fn routes() -> Routes {
    let all = [
        routes!(finish),
        routes!(stopped),
        routes!(shrunk),
        routes!(ready),
        routes!(pods),
        routes!(deactivate),
        routes!(activate),
        routes!(check),
    ];
    all.into_iter().fold(Routes::new(), Routes::routes)
}

/// Report that a workload has ended, which frees its quota.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/finish", tag = "workloads",
    request_body = Option<Finish>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn finish(call: Call) -> Reply<WorkloadView> {
    let read = |finish: Finish, reporter: &mut Reporter| {
        let Finish { outcome, exit_code: code, message, requeue, claim, node, .. } = finish;
        if message.as_ref().is_some_and(|message| message.len() > MESSAGE_BYTES) {
            return Err(Problem::in_field("message", format!("it is past the limit of {MESSAGE_BYTES} bytes")));
        }
        reporter.requeues = requeue.unwrap_or(claim.is_some() || node.is_some() || code.is_some());
        reporter.exit = (code.is_some() || message.is_some()).then(|| Exit { code, message: message.map(Into::into) });
        let has_failed = outcome.map_or(code.is_some_and(|code| code != 0), |outcome| outcome == Outcome::Failed);
        Ok(Signal::Finish(if has_failed { model::Outcome::Failed } else { model::Outcome::Succeeded }))
    };
    send(call, &[Submitter, Runner], read).await
}

/// Report that an evicted workload's pods are gone.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/stopped", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn stopped(call: Call) -> Reply<WorkloadView> {
    send(call, &[Runner], |_: Guard, _| Ok(Signal::Stopped)).await
}

/// Report that the pods which a shrinking workload was told to stop are gone.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/shrunk", tag = "workloads", request_body = Option<Shrunk>,
    responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn shrunk(call: Call) -> Reply<WorkloadView> {
    send(call, &[Runner], |Shrunk { pods, .. }, _| Ok(Signal::Shrunk(pods.unwrap_or(0)))).await
}

/// Report that an admitted workload's pods are all ready, or no longer are.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/ready", tag = "workloads",
    request_body = Option<Ready>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn ready(call: Call) -> Reply<WorkloadView> {
    send(call, &[Runner], |Ready { ready, .. }, _| Ok(Signal::Ready(ready.unwrap_or(true)))).await
}

/// Report that an admitted workload's pods need more than their templates say, or cannot start on their nodes.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/pods", tag = "workloads",
    request_body = Option<Pods>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn pods(call: Call) -> Reply<WorkloadView> {
    send(call, &[Runner], |Pods { pod_sets, .. }, _| Ok(read_pod_reports(&pod_sets)?)).await
}

/// Take a workload out of its queue, evicting it if it runs.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/deactivate", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn deactivate(call: Call) -> Reply<WorkloadView> {
    send(call, &[Submitter], |_: Guard, _| Ok(Signal::Deactivate)).await
}

/// Queue an inactive workload again.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/activate", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn activate(call: Call) -> Reply<WorkloadView> {
    send(call, &[Submitter], |_: Guard, _| Ok(Signal::Activate)).await
}

/// Answer one of a workload's admission checks.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/checks/{check}", tag = "workloads",
    request_body = Option<Check>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn check(call: Call) -> Reply<WorkloadView> {
    let check = call.segment("check").into();
    let read = |Check { state, retry_after, .. }, _: &mut Reporter| {
        let state = match state {
            None | Some(CheckState::Ready) => model::CheckState::Ready,
            Some(CheckState::Pending) => model::CheckState::Pending,
            Some(CheckState::Retry) => model::CheckState::Retry,
            Some(CheckState::Rejected) => model::CheckState::Rejected,
        };
        if retry_after.is_some() && state != model::CheckState::Retry {
            return Err(Problem::in_field("retryAfter", "it goes only with the state Retry"));
        }
        let retry_after = retry_after.as_deref().map(parse_span).transpose();
        let retry_after = retry_after.map_err(|cause| Problem::in_field("retryAfter", cause))?;
        Ok(Signal::Check { check, state, retry_after })
    };
    send(call, &[Runner], read).await
}

pub(super) async fn send<B: DeserializeOwned + Guarded>(
    mut call: Call,
    roles: &[Role],
    read: impl FnOnce(B, &mut Reporter) -> Result<Signal, Problem>,
) -> Reply<WorkloadView> {
    call.may_write(if call.caller.role == Submitter { &[Submitter] } else { roles })?;
    let (key, bytes) = (call.key()?, call.body().await?);
    let body: Result<B, Problem> = json(&bytes);
    let Guard { uid, attempt, claim, node } = body.as_ref().map(B::guard).unwrap_or_default();
    // A submitter that runs its own workload may say that it has started and stopped.
    let is_of_own_run =
        claim.is_some() && ["/stopped", "/shrunk", "/ready"].iter().any(|it| call.parts.uri.path().ends_with(it));
    if !(is_of_own_run && call.caller.role == Submitter) {
        call.caller.require(roles)?;
    }
    let (claim, node, trusted) = (claim.map(Into::into), node.map(Into::into), call.caller.role != Submitter);
    let mut reporter = Box::new(Reporter { claim, node, trusted, ..Reporter::default() });
    let signal = read(body?, &mut reporter)?;
    let mut precondition = None;
    if call.caller.role == Runner && reporter.node.is_none() {
        reporter.node = Some(call.caller.name.as_str().into());
        // A machine that was taken out must not end a job that has moved away from it.
        let ends_a_run = matches!(signal, Signal::Finish(_)) && reporter.claim.is_none();
        if !(ends_a_run && was_ever_a_node(&call).await?) {
            precondition = Some(forget_unknown_node as Precondition);
        }
    }
    let change =
        Change::Signal { workload: key.clone(), signal, uid: uid.map(Into::into), attempt, reporter: Some(reporter) };
    let plan =
        Plan { changes: vec![change], idempotency: call.idempotency([&*bytes])?, precondition, ..Plan::default() };
    Ok(Json(call.write_and_show(plan, key).await?.1))
}

async fn was_ever_a_node(call: &Call) -> Result<bool, Problem> {
    let (past, node) = (call.app.past()?, Key::global(call.caller.name.as_str()));
    Ok(!blocking((), move || past.lookup().mentions(Kind::Node, &node)).await??.is_empty())
}

/// A runner's token speaks from the Node of its name, if there is one.
#[expect(clippy::ptr_arg, reason = "it is a Precondition")]
fn forget_unknown_node(state: &State, changes: &mut Vec<Change>) -> Result<(), Problem> {
    if let [Change::Signal { reporter: Some(reporter), .. }] = &mut changes[..] {
        reporter.node.take_if(|node| state.object(Kind::Node, &Key::global(node.clone())).is_none());
    }
    Ok(())
}
