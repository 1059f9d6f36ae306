//! What runners, check controllers and operators say of a workload.

use axum::Json;
use serde::de::DeserializeOwned;
use usher_engine::model::{self, Change, Signal};
use usher_manifests::{parse_span, read_pod_reports};
use usher_replay::view::WorkloadView;
use utoipa_axum::routes;

use super::call::json;
use super::writing::Plan;
use super::{Call, Reply, Routes};
use crate::Problem;
use crate::Role::{self, Runner, Submitter};
use crate::wire::{Check, CheckState, Finish, Guard, Outcome, Pods, Ready, Shrunk};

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
    let read = |Finish { uid, attempt, outcome }| {
        let outcome = match outcome {
            None | Some(Outcome::Succeeded) => model::Outcome::Succeeded,
            Some(Outcome::Failed) => model::Outcome::Failed,
        };
        Ok((Guard { uid, attempt }, Signal::Finish(outcome)))
    };
    send(call, &[Submitter, Runner], read).await
}

/// Report that an evicted workload's pods are gone.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/stopped", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn stopped(call: Call) -> Reply<WorkloadView> {
    send(call, &[Runner], |guard| Ok((guard, Signal::Stopped))).await
}

/// Report that the pods which a shrinking workload was told to stop are gone.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/shrunk", tag = "workloads", request_body = Option<Shrunk>,
    responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn shrunk(call: Call) -> Reply<WorkloadView> {
    let read = |Shrunk { uid, attempt, pods }| Ok((Guard { uid, attempt }, Signal::Shrunk(pods.unwrap_or(0))));
    send(call, &[Runner], read).await
}

/// Report that an admitted workload's pods are all ready, or no longer are.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/ready", tag = "workloads",
    request_body = Option<Ready>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn ready(call: Call) -> Reply<WorkloadView> {
    let read = |Ready { uid, attempt, ready }| Ok((Guard { uid, attempt }, Signal::Ready(ready.unwrap_or(true))));
    send(call, &[Runner], read).await
}

/// Report that an admitted workload's pods need more than their templates say, or cannot start on their nodes.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/pods", tag = "workloads",
    request_body = Option<Pods>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn pods(call: Call) -> Reply<WorkloadView> {
    let read = |Pods { uid, attempt, pod_sets }| Ok((Guard { uid, attempt }, read_pod_reports(&pod_sets)?));
    send(call, &[Runner], read).await
}

/// Take a workload out of its queue, evicting it if it runs.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/deactivate", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn deactivate(call: Call) -> Reply<WorkloadView> {
    send(call, &[Submitter], |guard| Ok((guard, Signal::Deactivate))).await
}

/// Queue an inactive workload again.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/activate", tag = "workloads",
    request_body = Option<Guard>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn activate(call: Call) -> Reply<WorkloadView> {
    send(call, &[Submitter], |guard| Ok((guard, Signal::Activate))).await
}

/// Answer one of a workload's admission checks.
#[utoipa::path(post, path = "/v1/workloads/{namespace}/{name}/checks/{check}", tag = "workloads",
    request_body = Option<Check>, responses((status = 200, description = "The workload", body = WorkloadView)))]
async fn check(call: Call) -> Reply<WorkloadView> {
    let check = call.segment("check").into();
    let read = |Check { uid, attempt, state, retry_after }| {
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
        Ok((Guard { uid, attempt }, Signal::Check { check, state, retry_after }))
    };
    send(call, &[Runner], read).await
}

async fn send<B: DeserializeOwned>(
    mut call: Call,
    roles: &[Role],
    read: impl FnOnce(B) -> Result<(Guard, Signal), Problem>,
) -> Reply<WorkloadView> {
    call.may_write(roles)?;
    let (key, body) = (call.key()?, call.body().await?);
    let (Guard { uid, attempt }, signal) = read(json(&body)?)?;
    let changes = vec![Change::Signal { workload: key.clone(), signal, uid: uid.map(Into::into), attempt }];
    let plan = Plan { changes, idempotency: call.idempotency([&*body])?, ..Plan::default() };
    Ok(Json(call.write_and_show(plan, key).await?.1))
}
