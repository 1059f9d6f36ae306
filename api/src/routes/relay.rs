//! What lets any server of a log take any request: writes go to the leader, and reads wait until they are fresh.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use usher_engine::model::Seq;

use super::Call;
use crate::app::{App, blocking};
use crate::peers::Peers;
use crate::wire::{MIN_SEQ_HEADER, SEQ_HEADER};
use crate::{Problem, Role};

/// Whoever takes the write checks its query.
#[derive(Deserialize)]
struct AnyQuery {}

pub(super) fn is_write(method: &str, path: &str) -> bool {
    !matches!(method, "GET" | "HEAD") && !matches!(path, "/v1/whatif" | "/v1/sweep")
}

pub(super) async fn handle(app: &Arc<App>, request: Request, next: Next) -> Result<Response, Problem> {
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let writes = is_write(request.method().as_str(), request.uri().path())
        && !query.any(|(name, value)| name == "dryRun" && value == "true");
    let mut response = match app.peers_if_following() {
        Some(peers) if writes => forward(app, peers, request, next).await?,
        None if writes => next.run(request).await,
        _ => {
            catch_up(app, request.headers()).await?;
            next.run(request).await
        }
    };
    if let Some(head) = app.head().filter(|_| response.status().is_success()) {
        response.headers_mut().entry(SEQ_HEADER).or_insert(head.seq().into());
    }
    Ok(response)
}

async fn forward(app: &Arc<App>, peers: &Peers, request: Request, next: Next) -> Result<Response, Problem> {
    let mut call = Call::<AnyQuery>::from_request(request, app).await?;
    call.may_write(&[Role::Submitter, Role::Runner])?;
    let body = match call.caller.role {
        Role::Admin => call.body_within("manifestBytes", app.limits.manifest_bytes).await?,
        _ => call.body().await?,
    };
    match peers.forward(&call.parts, &body).await? {
        Some(answer) => Ok(answer),
        None => Ok(next.run(Request::from_parts(call.into_parts(), body.into())).await),
    }
}

async fn catch_up(app: &App, headers: &HeaderMap) -> Result<(), Problem> {
    let least = headers.get(MIN_SEQ_HEADER).map(|value| value.to_str().unwrap_or_default().parse::<Seq>());
    if least.is_none() && app.peers_if_following().is_none() {
        return Ok(());
    }
    // A stranger gets no work out of the database.
    app.access.identify(headers)?;
    let least = least.transpose().map_err(|_| Problem::in_field("Usher-Min-Seq", "it is not a record's number"))?;
    if let Some(writer) = app.live_writer() {
        writer.catch_up(writer.head().map(|head| head.seq()) < least).await?;
    }
    let Some(least) = least else { return Ok(()) };
    let head = match (app.head(), app.past()?) {
        (Some(head), _) => head.seq(),
        (None, past) => blocking((), move || past.history().last()).await??.seq(),
    };
    if head < least {
        let detail = format!("the log ends at record {head}, and Usher-Min-Seq asks for {least}");
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, detail)
            .with_field("Usher-Min-Seq")
            .with_hint("that record was of another log, or was lost when this one was restored"));
    }
    Ok(())
}
