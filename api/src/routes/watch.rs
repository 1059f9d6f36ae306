//! Records as server-sent events. Each watcher reads the log for itself, so a slow one holds nobody back.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use usher_engine::model::Seq;
use usher_replay::query::{self, LogQuery};
use usher_replay::view::RecordView;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Call, Routes};
use crate::app::blocking;
use crate::listen::READ_TIMEOUT;
use crate::{Problem, now};

const PAGE: usize = 256;
/// A watcher that has caught up rests, so that it reads a busy log many commits at a time.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(watch))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Start {
    /// The records after this one; the head if left out. A Last-Event-ID header wins over it.
    after: Option<Seq>,
}

type Events = mpsc::Sender<Result<Event, Infallible>>;

/// Stream records as they become durable. An event's id is its record's number.
#[utoipa::path(get, path = "/v1/watch", tag = "log", params(Start, ("Last-Event-ID" = Option<u64>, Header)),
    responses((status = 200, description = "Each event's data is a record", body = RecordView, content_type = "text/event-stream")))]
async fn watch(call: Call<Start>) -> Result<Response, Problem> {
    let busy = || Problem::busy("watchers", call.app.limits.watchers, "watches are open");
    let place = call.app.watchers.try_take(&call.caller).ok_or_else(busy)?;
    let resumed = call.header("last-event-id").map(str::parse).transpose();
    let after =
        resumed.map_err(|_| Problem::in_field("Last-Event-ID", "it is not a record's number"))?.or(call.query.after);
    let past = call.app.past()?;
    let start = move || match after {
        Some(after) => past.history().records_after(after).map(|_| after),
        None => past.history().last().map(|head| head.seq()),
    };
    let after = blocking((), start).await??;
    let (events, stream) = mpsc::channel(16);
    let mut stopping = call.app.stopping.subscribe();
    tokio::spawn(async move {
        let _place = place;
        tokio::select! {
            ended = follow(&call, after, &events) => tracing::debug!(?ended, "a watch ended"),
            () = events.closed() => {}
            _ = stopping.wait_for(|&stopping| stopping) => {}
        }
    });
    Ok(Sse::new(ReceiverStream::new(stream)).keep_alive(KeepAlive::default()).into_response())
}

async fn follow(call: &Call<Start>, mut after: Seq, events: &Events) -> Result<(), Problem> {
    // An event with no data reaches no listener, but tells the client where to resume.
    let mut next = vec![Event::default().id(after.to_string())];
    let mut is_behind = true;
    loop {
        for event in next {
            if !matches!(timeout(READ_TIMEOUT, events.send(Ok(event))).await, Ok(Ok(()))) {
                return Ok(());
            }
        }
        if !is_behind {
            sleep(PAUSE).await;
            call.app.grows_past(after).await;
        }
        // Each time, so that a watch does not outlive its token.
        let (scope, past) = (call.app.access.identify(&call.parts.headers)?.scope(), call.app.past()?);
        let read = move || {
            let page = query::records(
                &past,
                &LogQuery { after: Some(after), limit: Some(PAGE), ..LogQuery::default() },
                now(),
                &scope,
            )?;
            let cursor: Option<Seq> = page.next.and_then(|next| next.parse().ok());
            Ok::<_, Problem>((page.items.iter().map(event).collect(), cursor.unwrap_or(page.at), cursor.is_some()))
        };
        (next, after, is_behind) = blocking((), read).await??;
    }
}

fn event(record: &RecordView) -> Event {
    Event::default().id(record.seq.to_string()).json_data(record).expect("a view has only text for keys")
}
