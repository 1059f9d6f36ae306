//! Explanations. They fork states and decide cycles again, so they never run on the writer's thread.

use axum::Json;
use usher_replay::why::{self, CycleHeads, Fixes, Why};
use utoipa_axum::routes;

use super::log::number;
use super::queries::Explanation;
use super::{Call, Reply, Routes};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(why_workload)).routes(routes!(why_cycle))
}

/// Explain why a workload runs, waits or was evicted, and what would admit it.
#[utoipa::path(get, path = "/v1/workloads/{namespace}/{name}/why", tag = "workloads", params(Explanation),
    responses((status = 200, description = "What was decided, and a fresh evaluation", body = Why)))]
async fn why_workload(call: Call<Explanation>) -> Reply<Why> {
    let now = call.app.now();
    let (key, scope, at) = (call.key()?, call.caller.scope(), call.query.at);
    let fixes = if call.query.fixes == Some(false) { Fixes::Skip } else { Fixes::Prove };
    let live = (at.is_none() && !call.app.limits.is_local).then(|| call.app.clone());
    let answer = call.app.replay(&call.caller, move |past| {
        let state = past.state_at(past.resolve(at, now)?.seq())?;
        let mut why = why::why(past, &state, &key, fixes, &scope)?;
        if let Some((app, waited)) = live.zip(why.current.waited.as_mut()) {
            waited.add_quiet(app.present(state.position().time).since(state.position().time));
        }
        Ok(why)
    });
    answer.await.map(Json)
}

/// List a cycle's competing heads in order, with what each got and why.
#[utoipa::path(get, path = "/v1/cycles/{n}/why", tag = "log",
    responses((status = 200, description = "The heads", body = CycleHeads)))]
async fn why_cycle(call: Call) -> Reply<CycleHeads> {
    let (number, scope) = (number(&call)?, call.caller.scope());
    call.app.replay(&call.caller, move |past| why::cycle_account(past, number, &scope)).await.map(Json)
}
