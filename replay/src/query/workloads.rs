use std::ops::Bound;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use usher_engine::model::{Finished, Key, Kind, Name, Workload};
use usher_engine::{Live, State};
use usher_manifests::render_workload;

use super::{cursor_key, fill, is_found, page_size};
use crate::codes::ReasonCode;
use crate::view::{Page, RanksView, Waiting, WorkloadState, WorkloadView};
use crate::{Error, Lookup, Result, Scope, causes, words};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadQuery {
    pub namespace: Option<String>,
    /// One state or several, with commas between.
    pub state: Option<String>,
    /// A LocalQueue, a ClusterQueue or a Volcano Queue.
    pub queue: Option<String>,
    /// Text that `namespace/name` contains, in any case.
    pub search: Option<String>,
    /// Text that the namespace contains.
    pub namespace_search: Option<String>,
    /// Text that the name of its LocalQueue or its ClusterQueue contains.
    pub queue_search: Option<String>,
    /// A ClusterQueue or a Volcano Queue, and no LocalQueue of that name.
    pub cluster_queue: Option<String>,
    /// What a Pending workload waits for, as `/v1/pending` names it.
    pub reason: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

pub(crate) enum Found<'a> {
    Live(Live<'a>),
    Finished(Box<Finished>),
}

pub fn workload(state: &State, lookup: &dyn Lookup, key: &Key, scope: &Scope) -> Result<WorkloadView> {
    let found = find(state, lookup, key, scope)?;
    let mut view = found.view(state, scope);
    if let (Some(waiting), Found::Live(live)) = (&mut view.waiting, found) {
        detail(state, live, waiting);
    }
    Ok(WorkloadView { at: Some(state.position().seq), ..view })
}

/// Live and finished workloads together, in key order.
pub fn workloads(
    state: &State,
    lookup: &dyn Lookup,
    query: &WorkloadQuery,
    scope: &Scope,
) -> Result<Page<WorkloadView>> {
    let states: Vec<WorkloadState> = match &query.state {
        Some(states) => states.split(',').map(str::parse).collect::<Result<_>>()?,
        None => WorkloadState::ALL.to_vec(),
    };
    let at = state.position().seq;
    let namespace_start = query.namespace.as_deref().map(|namespace| Key::new(namespace, ""));
    let after = query.cursor.as_deref().map(cursor_key).max(namespace_start);
    let wants_live = states.iter().any(|&state| state != WorkloadState::Finished);
    let live = wants_live.then(|| state.workloads(after.as_ref().map_or(Bound::Unbounded, Bound::Excluded)));
    let finished = states.contains(&WorkloadState::Finished).then(|| lookup.list_finished(after.as_ref(), at));
    let in_namespace = |found: &Result<Found>| match (found, &query.namespace) {
        (Ok(found), Some(namespace)) => found.workload().key.namespace == *namespace,
        _ => true,
    };
    let entries = merge(live.into_iter().flatten(), finished.into_iter().flatten()).take_while(in_namespace);
    let view = |found: &Found| {
        let Workload { key, spec, .. } = found.workload();
        let waits_for = |reason: &String| matches!(found, Found::Live(live) if Waiting::of(*live).is_some_and(|it| it.reason.to_string() == *reason));
        let matches = states.contains(&found.state())
            && query.names(key, spec.terms.queue.name(), found.cluster_queue())
            && query.reason.as_ref().is_none_or(waits_for);
        matches.then(|| found.view(state, scope))
    };
    let seen =
        |found: &Result<Found>| !found.as_ref().is_ok_and(|found| !scope.sees(Kind::Workload, &found.workload().key));
    fill(entries.filter(seen), (page_size(query.limit)?, at), |found| found.workload().key.to_string(), view)
}

pub fn ranks(state: &State, lookup: &dyn Lookup, key: &Key, scope: &Scope) -> Result<RanksView> {
    let at = state.position().seq;
    Ok(match find(state, lookup, key, scope)? {
        Found::Live(live) => RanksView::of(live, at),
        Found::Finished(_) => {
            RanksView { namespace: key.namespace.to_string(), name: key.name.to_string(), at, ..RanksView::default() }
        }
    })
}

pub fn manifest(state: &State, lookup: &dyn Lookup, key: &Key, scope: &Scope) -> Result<Value> {
    Ok(render_workload(find(state, lookup, key, scope)?.workload()))
}

pub(crate) fn find<'a>(state: &'a State, lookup: &dyn Lookup, key: &Key, scope: &Scope) -> Result<Found<'a>> {
    let at = state.position().seq;
    if scope.sees(Kind::Workload, key) {
        if let Some(live) = state.workload(key) {
            return Ok(Found::Live(live));
        }
        if let Some(finished) = lookup.finished(key, at)? {
            return Ok(Found::Finished(Box::new(finished)));
        }
    }
    const FINISHED_COMPARED: usize = 1000;
    let live = state.workloads(Bound::Unbounded).map(|live| live.workload().key.clone());
    let finished = lookup
        .list_finished(None, at)
        .take(FINISHED_COMPARED)
        .map_while(|finished| Some(finished.ok()?.workload.key.clone()));
    Err(Error::not_found(
        Kind::Workload,
        key,
        at,
        live.chain(finished).filter(|known| scope.sees(Kind::Workload, known)),
    ))
}

impl WorkloadQuery {
    /// Whether a workload passes the filters on its name and its queues.
    pub(crate) fn names(&self, key: &Key, queue: &Name, cluster_queue: Option<&Name>) -> bool {
        let queues = || [queue].into_iter().chain(cluster_queue);
        self.namespace.as_ref().is_none_or(|namespace| key.namespace == *namespace)
            && self.queue.as_ref().is_none_or(|wanted| queues().any(|name| name == wanted))
            && self.cluster_queue.as_ref().is_none_or(|wanted| cluster_queue.is_some_and(|name| name == wanted))
            && is_found(&key.namespace, self.namespace_search.as_ref())
            && queues().any(|name| is_found(name, self.queue_search.as_ref()))
            && (self.search.is_none() || is_found(&key.to_string(), self.search.as_ref()))
    }
}

impl Found<'_> {
    pub(crate) fn workload(&self) -> &Workload {
        match self {
            Found::Live(live) => live.workload(),
            Found::Finished(finished) => &finished.workload,
        }
    }

    pub(crate) fn view(&self, state: &State, scope: &Scope) -> WorkloadView {
        match self {
            Found::Live(live) => WorkloadView::live(state, *live, scope),
            Found::Finished(finished) => WorkloadView::finished(state, finished, scope),
        }
    }

    fn state(&self) -> WorkloadState {
        match self {
            Found::Live(live) => live.status().phase().into(),
            Found::Finished(_) => WorkloadState::Finished,
        }
    }

    fn cluster_queue(&self) -> Option<&Name> {
        match self {
            Found::Live(live) => live.cluster_queue(),
            Found::Finished(finished) => finished.status.reservation.as_ref().map(|held| &held.admission.cluster_queue),
        }
    }
}

/// What would cost too much for each workload of a list.
fn detail(state: &State, live: Live, waiting: &mut Waiting) {
    let workload = live.workload();
    if let Some(why) = live.not_queued() {
        waiting.message = causes::not_queued(state, &workload.key, why).1;
    }
    let Some(never) = state.never_fits(&workload.key) else { return };
    waiting.never_fits = true;
    // A queue that is not yet complete, such as one that lacks its flavor, is the better thing to hear of.
    if waiting.reason != ReasonCode::ClusterQueueInactive && waiting.reason != ReasonCode::NamespaceNotSelected {
        let (code, message) = words::wait_reason(never.reason);
        let cause = live.cluster_queue().and_then(|queue| causes::never_fits(state, workload, queue, never.reason));
        waiting.reason = code;
        let what = if live.status().reservation.is_some() { "its other pods" } else { "it" };
        waiting.message = format!("{what} can never fit as things are configured: {}", cause.unwrap_or(message));
    }
}

fn merge<'a>(
    live: impl Iterator<Item = Live<'a>>,
    finished: impl Iterator<Item = Result<Finished>>,
) -> impl Iterator<Item = Result<Found<'a>>> {
    let (mut live, mut finished) = (live.peekable(), finished.peekable());
    std::iter::from_fn(move || {
        let live_first = match (live.peek(), finished.peek()) {
            (Some(live), Some(Ok(finished))) => live.workload().key < finished.workload.key,
            (_, finished) => finished.is_none(),
        };
        if live_first {
            live.next().map(|live| Ok(Found::Live(live)))
        } else {
            Some(finished.next()?.map(|ended| Found::Finished(Box::new(ended))))
        }
    })
}
