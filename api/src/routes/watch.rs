//! Records as server-sent events. Each watcher reads the log for itself, so a slow one holds nobody back.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use usher_engine::State;
use usher_engine::model::{Key, LogId, Name, Seq, Status, Workload};
use usher_manifests::parse_key;
use usher_replay::query::{self, LogQuery};
use usher_replay::view::{CycleView, RecordView};
use usher_replay::{Lookup, Scope};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Call, Routes};
use crate::Problem;
use crate::app::blocking;
use crate::listen::READ_TIMEOUT;

const PAGE: usize = 256;
/// A watcher that has caught up rests, so that it reads a busy log many commits at a time.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(watch))
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Start {
    /// The records after this one; the head if left out. A Last-Event-ID header wins over it.
    after: Option<Seq>,
    /// These five filter as for `/v1/log`.
    kind: Option<String>,
    namespace: Option<String>,
    object: Option<String>,
    action: Option<String>,
    sender: Option<String>,
}

impl Start {
    fn filter(&self) -> LogQuery {
        let Start { kind, namespace, object, action, sender, .. } = self.clone();
        LogQuery { kind, namespace, object, action, sender, ..LogQuery::default() }
    }
}

type Events = mpsc::Sender<Result<Event, Infallible>>;

/// Stream records as they become durable. An event's id is its record's number.
#[utoipa::path(get, path = "/v1/watch", tag = "log", params(Start, ("Last-Event-ID" = Option<u64>, Header)),
    responses((status = 200, description = "Each event's data is a record", body = RecordView, content_type = "text/event-stream")))]
async fn watch(call: Call<Start>) -> Result<Response, Problem> {
    let now = call.app.now();
    let busy = || Problem::busy("watchers", call.app.limits.watchers, "watches are open");
    let place = call.app.watchers.try_take(&call.caller).ok_or_else(busy)?;
    let resumed = call.header("last-event-id").map(str::parse).transpose();
    let after =
        resumed.map_err(|_| Problem::in_field("Last-Event-ID", "it is not a record's number"))?.or(call.query.after);
    let past = call.app.past()?;
    let filter = call.query.filter();
    let start = move || {
        let after = match after {
            Some(after) => past.history().records_after(after).map(|_| after)?,
            None => past.history().last()?.seq(),
        };
        // A bad filter is refused before the stream begins.
        let no_records = LogQuery { after: Some(after), to: Some(after.to_string()), ..filter };
        query::records(&past, &no_records, now, &Scope::default()).map(|_| after)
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
    let now = call.app.now();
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
        let question = LogQuery { after: Some(after), limit: Some(PAGE), ..call.query.filter() };
        let mut page = blocking((), move || query::records(&past, &question, now, &scope)).await??;
        name_attempts(call, &mut page.items).await?;
        let cursor: Option<Seq> = page.next.and_then(|next| next.parse().ok());
        (next, after, is_behind) =
            (page.items.iter().map(event).collect(), cursor.unwrap_or(page.at), cursor.is_some());
    }
}

/// Gives each admission its workload's `uid` and `attempt`. The present state has them unless that run has ended.
async fn name_attempts(call: &Call<Start>, records: &mut [RecordView]) -> Result<(), Problem> {
    let mut admissions = Vec::new();
    for CycleView { number, seq, effects, .. } in records.iter_mut().flat_map(|record| &mut record.cycle) {
        let admitting = effects.iter_mut().filter(|effect| effect.admission.is_some());
        admissions.extend(
            admitting.filter_map(|effect| Some(((parse_key(effect.workload.as_ref()?).ok()?, *number, *seq), effect))),
        );
    }
    let (asked, effects): (Vec<_>, Vec<_>) = admissions.into_iter().unzip();
    if asked.is_empty() {
        return Ok(());
    }
    let live = move |state: &State, _: &dyn Lookup| {
        let live = |(key, cycle, _): &(Key, u64, Seq)| {
            state.workload(key).and_then(|it| attempt(state.log(), it.workload(), it.status(), *cycle))
        };
        Ok((Vec::from_iter(asked.into_iter().map(|asked| (live(&asked), asked))), state.log(), state.position().seq))
    };
    let ((known, log, head), past) = (call.app.read(&call.caller, None, live).await?, call.app.past()?);
    let complete = move |(known, (key, cycle, seq)): (Option<(Name, u32)>, (Key, u64, Seq))| {
        let finished = if known.is_none() { past.lookup().finished(&key, head)? } else { None };
        match known.or_else(|| finished.and_then(|it| attempt(log, &it.workload, &it.status, cycle))) {
            None => past.state_at(seq).map(|then| {
                then.workload(&key).map(|it| (it.workload().uid_in(log, it.status()), it.status().attempt))
            }),
            known => Ok(known),
        }
    };
    let attempts =
        blocking((), move || known.into_iter().map(complete).collect::<usher_replay::Result<Vec<_>>>()).await??;
    for (effect, attempt) in effects.into_iter().zip(attempts) {
        (effect.uid, effect.attempt) = attempt.map(|(uid, attempt)| (uid.to_string(), attempt)).unzip();
    }
    Ok(())
}

/// `None` unless its latest reservation is the one that it had in this cycle.
fn attempt(log: LogId, workload: &Workload, status: &Status, cycle: u64) -> Option<(Name, u32)> {
    (status.reservation.as_ref()?.cycle? <= cycle).then(|| (workload.uid_in(log, status), status.attempt))
}

fn event(record: &RecordView) -> Event {
    Event::default().id(record.seq.to_string()).json_data(record).expect("a view has only text for keys")
}
