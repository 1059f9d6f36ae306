//! A long poll for what a runner has to run. One task reads the log for all who wait.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Json;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use usher_engine::model::{Seq, Span};
use usher_manifests::{parse_key, parse_span};
use usher_replay::query::{self, Assigned, Assignments, Mentions};
use utoipa_axum::routes;

use super::{Call, Reply, Routes};
use crate::Problem;
use crate::app::{App, blocking};
use crate::wire::AssignmentsQuery;

const DEFAULT_WAIT: Span = Span::seconds(30);
const LONGEST_WAIT: Span = Span::seconds(300);
/// A busy log is read many commits at a time.
const PAUSE: Duration = Duration::from_millis(10);
/// The task ends once nobody has waited for this long.
const IDLE: Duration = Duration::from_secs(1);

/// Set while the task runs.
#[derive(Default)]
pub(crate) struct Follower(Mutex<Option<Sender<Arc<Mentions>>>>);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(assignments))
}

/// Read what a node has to run, or how one workload stands, and wait for that to change.
#[utoipa::path(get, path = "/v1/assignments", tag = "runners", params(AssignmentsQuery),
    responses((status = 200, description = "The present assignments", body = Assignments)))]
async fn assignments(call: Call<AssignmentsQuery>) -> Reply<Assignments> {
    let AssignmentsQuery { node, workload, after, wait } = &call.query;
    let asked = match (node, workload) {
        (Some(node), None) => Assigned::ToNode(node.into()),
        (None, Some(workload)) => {
            Assigned::Workload(parse_key(workload).map_err(|cause| Problem::in_field("workload", cause))?)
        }
        _ => return Err(Problem::invalid("the query needs either `node` or `workload`")),
    };
    if let Assigned::Workload(key) = &asked {
        call.caller.require_namespace(&key.namespace)?;
    }
    let wait =
        wait.as_deref().map_or(Ok(DEFAULT_WAIT), parse_span).map_err(|cause| Problem::in_field("wait", cause))?;
    let (deadline, mut stopping) =
        (Instant::now() + Duration::from_millis(wait.min(LONGEST_WAIT).0), call.app.stopping.subscribe());
    loop {
        // Before the read, so that no change falls between the two.
        let news = after.as_ref().and_then(|_| subscribe(&call.app));
        let (question, scope) = (asked.clone(), call.app.access.identify(&call.parts.headers)?.scope());
        let known = call
            .app
            .read(&call.caller, None, move |state, lookup| query::assignments(state, lookup, &question, &scope))
            .await?;
        if after.as_ref() != Some(&known.version) || Instant::now() >= deadline {
            return Ok(Json(known));
        }
        let changes = async {
            match news {
                Some(mut news) => while news.recv().await.is_ok_and(|mentions| !mentions.outdate(&asked, &known)) {},
                None => sleep(IDLE).await,
            }
        };
        tokio::select! {
            _ = timeout_at(deadline, changes) => {}
            _ = stopping.wait_for(|&stopping| stopping) => break Ok(Json(known)),
        }
    }
}

/// `None` unless the writer holds a state.
fn subscribe(app: &Arc<App>) -> Option<Receiver<Arc<Mentions>>> {
    let (head, mut running) = (app.head()?.seq(), app.follower.0.lock().unwrap_or_else(PoisonError::into_inner));
    let start = || {
        let (app, sender) = (app.clone(), broadcast::Sender::new(64));
        let own = sender.clone();
        tokio::spawn(async move {
            let mut stopping = app.stopping.subscribe();
            tokio::select! {
                _ = follow(&app, head, own) => {}
                _ = stopping.wait_for(|&stopping| stopping) => {}
            }
            // Whoever still waits is woken by this, and starts another.
            *app.follower.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
        });
        sender
    };
    Some(running.get_or_insert_with(start).subscribe())
}

async fn follow(app: &App, mut after: Seq, news: Sender<Arc<Mentions>>) -> Result<(), Problem> {
    loop {
        let has_grown = timeout(IDLE, app.grows_past(after)).await.is_ok();
        if news.receiver_count() == 0 {
            return Ok(());
        }
        let past = app.past()?;
        let read = move || {
            let mut mentions = Mentions::default();
            for entry in past.history().records_after(after)? {
                let record = entry?.record;
                mentions.add(&record);
                after = record.seq;
            }
            Ok::<_, Problem>((mentions, after))
        };
        if has_grown {
            let (mentions, last) = blocking((), read).await??;
            after = last;
            drop(news.send(Arc::new(mentions)));
            sleep(PAUSE).await;
        }
    }
}
