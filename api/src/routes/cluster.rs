//! Sums over the whole cluster. They look at every node or workload, so they never run on the writer's thread.

use axum::Json;
use usher_engine::State;
use usher_replay::view::{OccupancyView, Page, PendingView, ReservationView, TenantsView};
use usher_replay::{At, query};
use utoipa_axum::routes;

use super::queries::{Occupancy, Position};
use super::{Call, Reply, Routes};
use crate::access::Principal;
use crate::app::App;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(occupancy))
        .routes(routes!(tenants))
        .routes(routes!(pending))
        .routes(routes!(reservations))
}

/// Read how full each domain and node of a topology is.
#[utoipa::path(get, path = "/v1/occupancy", tag = "cluster", params(Occupancy),
    responses((status = 200, description = "The domains, depth first", body = OccupancyView)))]
async fn occupancy(call: Call<Occupancy>) -> Reply<OccupancyView> {
    let (at, question) = (call.query.at, call.query.into());
    read_off_writer(&call.app, &call.caller, at, move |state| query::occupancy(state, &question)).await
}

/// List the workloads that have pods on a node.
#[utoipa::path(get, path = "/v1/nodes/{name}/workloads", tag = "cluster", params(Position),
    responses((status = 200, description = "The workloads", body = TenantsView)))]
async fn tenants(call: Call<Position>) -> Reply<TenantsView> {
    let (node, scope) = (call.key()?, call.caller.scope());
    read_off_writer(&call.app, &call.caller, call.query.at, move |state| query::tenants(state, &node, &scope)).await
}

/// Count pending workloads by what they wait for.
#[utoipa::path(get, path = "/v1/pending", tag = "cluster", params(Position),
    responses((status = 200, description = "The counts", body = PendingView)))]
async fn pending(call: Call<Position>) -> Reply<PendingView> {
    let scope = call.caller.scope();
    read_off_writer(&call.app, &call.caller, call.query.at, move |state| Ok(query::pending(state, &scope))).await
}

/// List the room that a SchedulingPolicy holds for waiting workloads.
#[utoipa::path(get, path = "/v1/reservations", tag = "cluster", params(Position),
    responses((status = 200, description = "The reservations", body = Page<ReservationView>)))]
async fn reservations(call: Call<Position>) -> Reply<Page<ReservationView>> {
    let scope = call.caller.scope();
    read_off_writer(&call.app, &call.caller, call.query.at, move |state| Ok(query::reservations(state, &scope))).await
}

async fn read_off_writer<T: Send + 'static>(
    app: &App,
    caller: &Principal,
    at: Option<At>,
    ask: impl FnOnce(&State) -> usher_replay::Result<T> + Send + 'static,
) -> Reply<T> {
    let now = app.now();
    app.replay(caller, move |past| ask(&*past.state_at(past.locate(at, now)?.seq())?)).await.map(Json)
}
