//! For probes and scrapers.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use tokio::time::timeout;
use utoipa_axum::routes;

use super::{Call, Routes};
use crate::app::{App, blocking};
use crate::metrics::{Gauges, Queues};
use crate::{Problem, metrics};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(scrape))
}

/// Whether the process answers.
#[utoipa::path(get, path = "/healthz", tag = "server", security(()),
    responses((status = 200, description = "It does", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the log is recovered and being served.
#[utoipa::path(get, path = "/readyz", tag = "server", security(()),
    responses((status = 200, description = "It is", body = String)))]
async fn readyz(State(app): State<Arc<App>>, headers: axum::http::HeaderMap) -> Result<&'static str, Problem> {
    // The cause may name the server's files, which a stranger has no need to learn.
    let guarded = |cause| app.access.identify(&headers).map_or_else(|_| Problem::unavailable("not ready"), |_| cause);
    check_ready(&app).map(|()| "ok\n").map_err(guarded)
}

fn check_ready(app: &App) -> Result<(), Problem> {
    app.past()?;
    app.access.check_tokens()?;
    let busy = app.metrics.writer_busy_for();
    if busy > app.limits.stuck_after {
        let detail = format!("the writer is stuck: it has been at one piece of work for {} s", busy.as_secs());
        return Err(Problem::unavailable(detail).with_hint("check the disk or the database, and the largest requests"));
    }
    Ok(())
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn scrape(call: Call) -> Result<impl IntoResponse, Problem> {
    let (app, scope) = (call.app.clone(), call.caller.scope());
    let role = match app.writer().map(|writer| writer.election.is_some()) {
        Ok(true) if app.peers_if_following().is_some() => ("follower", false),
        Ok(true) => ("leader", true),
        own => ("standalone", own.is_ok()),
    };
    // The counters matter most when the writer cannot answer.
    let patience = app.limits.stuck_after.saturating_sub(app.metrics.writer_busy_for());
    let queues = timeout(patience, app.read(&call.caller, None, |state, _| Ok(Queues::of(state)))).await;
    let gauges = match queues {
        Ok(Ok(queues)) => count_workloads(&call, Gauges::new(queues)).await,
        _ => None,
    };
    let text = blocking((), move || app.metrics.render(gauges.as_ref(), &scope, role, app.now())).await?;
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
}

async fn count_workloads(call: &Call, mut gauges: Gauges) -> Option<Gauges> {
    loop {
        let turn = call.app.read(&call.caller, None, |state, _| Ok((gauges.count_some(state), gauges)));
        match timeout(call.app.limits.stuck_after, turn).await.ok()?.ok()? {
            (true, so_far) => gauges = so_far,
            (false, all) => return Some(all),
        }
    }
}
