//! The comparison with an observed scheduler. It forks states, so it never runs on the writer's thread.

use axum::Json;
use usher_replay::shadow::{self, Shadow};
use utoipa_axum::routes;

use super::queries::Comparison;
use super::{Call, Reply, Routes};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(compare))
}

/// Report where usher would have decided otherwise than the scheduler that it observes.
#[utoipa::path(get, path = "/v1/shadow", tag = "workloads", params(Comparison),
    responses((status = 200, description = "The differences", body = Shadow)))]
async fn compare(call: Call<Comparison>) -> Reply<Shadow> {
    let now = call.app.now();
    let (Comparison { at, admissions }, scope) = (call.query.clone(), call.caller.scope());
    let answer = call.app.replay(&call.caller, move |past| {
        let state = past.state_at(past.resolve(at, now)?.seq())?;
        shadow::shadow(past, &state, admissions, &scope)
    });
    answer.await.map(Json)
}
