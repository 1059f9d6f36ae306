//! The log itself: its head, its records and its cycles.

use axum::Json;
use usher_replay::history::{self, Viewpoint};
use usher_replay::view::{CycleView, HeadView, Page, RecordView, ReplayView};
use usher_replay::{Past, query};
use utoipa_axum::routes;

use super::queries::{Position, Records};
use super::{Call, Reply, Routes};
use crate::Problem;

pub(super) fn routes() -> Routes {
    [routes!(head), routes!(viewpoint), routes!(log), routes!(cycle), routes!(replay)]
        .into_iter()
        .fold(Routes::new(), Routes::routes)
}

/// Read the last record's number and chain hash, or resolve a position.
#[utoipa::path(get, path = "/v1/head", tag = "log", params(Position),
    responses((status = 200, description = "The head", body = HeadView)))]
async fn head(call: Call<Position>) -> Reply<HeadView> {
    let now = call.app.now();
    let point = match (call.app.head(), call.query.at) {
        (Some(head), None) => head,
        (_, at) => call.app.replay(&call.caller, move |past| past.resolve(at, now)).await?,
    };
    Ok(Json(HeadView::of(point)))
}

/// Resolve a position as the console does, and read the ends of the log and the server's clock.
///
/// A time with no fraction takes in its whole second, a position within a request moves to the end of that request, and
/// a time that has not come is refused.
#[utoipa::path(get, path = "/v1/viewpoint", tag = "log", params(Position),
    responses((status = 200, description = "The position", body = Viewpoint)))]
async fn viewpoint(call: Call<Position>) -> Reply<Viewpoint> {
    let (app, at) = (call.app.clone(), call.query.at);
    let resolve = move |past: &Past| history::viewpoint(past, at, app.present(past.history().last()?.position.time));
    call.app.replay(&call.caller, resolve).await.map(Json)
}

/// List records, oldest first.
#[utoipa::path(get, path = "/v1/log", tag = "log", params(Records),
    responses((status = 200, description = "A page", body = Page<RecordView>)))]
async fn log(call: Call<Records>) -> Reply<Page<RecordView>> {
    let now = call.app.now();
    let (question, scope) = (call.query.into(), call.caller.scope());
    call.app.replay(&call.caller, move |past| query::records(past, &question, now, &scope)).await.map(Json)
}

/// Read a cycle as it was recorded.
#[utoipa::path(get, path = "/v1/cycles/{n}", tag = "log",
    responses((status = 200, description = "The cycle", body = CycleView)))]
async fn cycle(call: Call) -> Reply<CycleView> {
    let (number, scope) = (number(&call)?, call.caller.scope());
    call.app.replay(&call.caller, move |past| query::cycle(past, number, &scope)).await.map(Json)
}

/// Decide a cycle again, and compare.
#[utoipa::path(get, path = "/v1/cycles/{n}/replay", tag = "log",
    responses((status = 200, description = "Both decisions", body = ReplayView)))]
async fn replay(call: Call) -> Reply<ReplayView> {
    let (number, scope) = (number(&call)?, call.caller.scope());
    call.app.replay(&call.caller, move |past| query::replay_cycle(past, number, &scope)).await.map(Json)
}

pub(super) fn number(call: &Call) -> Result<u64, Problem> {
    let text = call.segment("n");
    text.parse().map_err(|_| Problem::in_field("cycle", format!("{text:?} is not a cycle's number")))
}
