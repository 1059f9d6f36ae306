//! The way of every write: to the writer and back, or for a retry, back out of the log.

use std::cell::RefCell;
use std::iter::Peekable;
use std::sync::Arc;

use axum::http::StatusCode;
use usher_engine::model::{Body, Change, Finished, Idempotency, Input, Key, Kind, Record, Seq};
use usher_engine::{Action, Applied, Archive, Driver, Journal, Receipt, Request, State};
use usher_manifests::Location;
use usher_replay::view::WorkloadView;
use usher_replay::whatif::{Preview, preview};
use usher_replay::{Lookup, Past, Rejection, query};

use super::Call;
use crate::Problem;
use crate::access::Role;
use crate::writer::{Outcome, Precondition, Write};

/// A dry run copies the writer's state if it is no larger, and otherwise rebuilds it from the log.
const WORKLOADS_COPIED: usize = 20_000;

/// A request that has been read, and that its sender may make.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) changes: Vec<Change>,
    /// Where each change came from, if from manifests.
    pub(super) locations: Vec<Location>,
    pub(super) idempotency: Option<Idempotency>,
    pub(super) precondition: Option<Precondition>,
}

impl<Q> Call<Q> {
    pub(super) async fn write(&self, plan: Plan) -> Result<Receipt, Problem> {
        Ok(self.commit(plan, |_, _| ()).await?.receipt)
    }

    /// Also gives a workload as the write's commit left it.
    pub(super) async fn write_and_show(&self, plan: Plan, key: Key) -> Result<(Receipt, WorkloadView), Problem> {
        let scope = self.caller.scope();
        let show = move |state: &State, lookup: &dyn Lookup| query::workload(state, lookup, &key, &scope);
        let Committed { receipt, end, shown } = self.commit(plan, show.clone()).await?;
        if let Some(Ok(view)) = shown {
            return Ok((receipt, view));
        }
        let (own_start, own_end) = receipt.records.clone().map_or((end, end), |records| records.into_inner());
        let view = self.app.replay(&self.caller, move |past| {
            // A later request of the same commit may have deleted it, or this one ended a deletion.
            let at = |seq| show(&*past.state_at(seq)?, past.lookup());
            // Once its commit is pruned, the checkpoint is the nearest state.
            at(end.max(past.history().first()?.seq()))
                .or_else(|_| at(own_end))
                .or_else(|_| at(own_start.saturating_sub(1)))
        });
        Ok((receipt, view.await?))
    }

    /// Checks the plan against a copy of the present state, and works out what would follow.
    pub(super) async fn dry_run(&self, plan: Plan) -> Result<(Receipt, Preview), Problem> {
        let now = self.app.now();
        let copy = |state: &State, _: &dyn Lookup| {
            Ok((state.position().seq, (state.workload_count() <= WORKLOADS_COPIED).then(|| state.clone())))
        };
        let (at, copy) = self.app.read(&self.caller, None, copy).await?;
        let (scope, is_submitter) = (self.caller.scope(), self.caller.role != Role::Admin);
        let checked = self.app.replay(&self.caller, move |past| {
            let state = copy.map_or_else(|| usher_replay::restore(past.history(), at), Ok)?;

            let mut changes = plan.changes;
            // Only a POST of a workload has a precondition that can fail, and it has no dry run.
            plan.precondition.into_iter().for_each(|add| drop(add(&state, &mut changes)));
            let mut journal = DryRunJournal { lookup: past.lookup(), at, failure: RefCell::default() };
            let request = Request { time: now, is_submitter, changes: changes.clone(), ..Request::default() };
            let receipt = Driver::resume(state.clone()).submit(request, &mut journal);
            journal.failure.take().map_or(Ok(()), Err)?;
            let receipt = receipt.map_err(|refused| Rejection::new(refused, &plan.locations))?;
            Ok((receipt, preview(&state, past.lookup(), changes, &scope)?))
        });
        checked.await
    }

    async fn commit<T: Send + 'static>(
        &self,
        Plan { changes, locations, idempotency, precondition }: Plan,
        show: impl FnOnce(&State, &dyn Lookup) -> T + Send + 'static,
    ) -> Result<Committed<T>, Problem> {
        let (sender, is_submitter) = (self.caller.name.as_str().into(), self.caller.role != Role::Admin);
        let write = Write { sender, is_submitter, idempotency, changes, precondition };
        let answer = self.app.writer()?.write(write, |outcome, core| {
            let head = core.head().seq();
            let is_current = match &outcome {
                Outcome::Done(_) => true,
                Outcome::Retried { receipt, .. } => receipt.last == head,
                _ => false,
            };
            (outcome, head, is_current.then(|| show(core.state(), &**core.catalogue())))
        });
        let (outcome, head, shown) = answer.await?;
        match outcome {
            Outcome::Done(receipt) => Ok(Committed { receipt, end: head, shown }),
            Outcome::Retried { receipt, changes } => {
                let first =
                    self.app.replay(&self.caller, move |past| logged_receipt(past, receipt.first, &changes)).await?;
                Ok(Committed { receipt: first, end: receipt.last, shown })
            }
            Outcome::Refused(refused) => Err(Problem::from(&*Rejection::new(refused, &locations))),
            Outcome::Unmet(problem) => Err(problem),
            Outcome::KeyReused => {
                Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "this Idempotency-Key was used for another request")
                    .with_field("Idempotency-Key")
                    .with_hint("use a new key for each request, and the same one only to retry it"))
            }
        }
    }
}

struct Committed<T> {
    receipt: Receipt,
    /// The last record of the commit that took the write.
    end: Seq,
    /// `None` if the state has moved on since.
    shown: Option<T>,
}

/// The receipt that these changes got when they were logged, from record `first` on.
fn logged_receipt(past: &Past, first: Seq, changes: &[Change]) -> usher_replay::Result<Receipt> {
    let input = |record: Record| match record.body {
        Body::Input { input, envelope } => Some((input, envelope.creates)),
        _ => None,
    };
    let inputs: Vec<_> = usher_replay::keyed_request(past.history(), first)?.into_iter().filter_map(input).collect();
    let records = Some(first..=first - 1 + inputs.len() as u64);
    let mut inputs = inputs.into_iter().peekable();
    Ok(Receipt { applied: changes.iter().flat_map(|change| logged_actions(change, &mut inputs)).collect(), records })
}

/// Inputs are in the order of their changes, and a change that did nothing has none.
fn logged_actions(change: &Change, inputs: &mut Peekable<impl Iterator<Item = (Input, bool)>>) -> Vec<Applied> {
    if let Change::Unresolved(stated, references) = change {
        let mut stated = Change::clone(stated);
        if let (Change::Submit { workload, .. }, Some(name)) = (&mut stated, &references.replaces)
            && matches!(inputs.peek(), Some((Input::Submit(next), _)) if next.key.name == *name)
        {
            workload.key.name = name.clone();
        }
        let mut actions = logged_actions(&stated, inputs);
        actions.retain(|applied| applied.action != Action::Unchanged || !references.default_queue);
        return actions;
    }
    let mut own = std::iter::from_fn(|| inputs.next_if(|(input, _)| follows_from(input, change)));
    let (kind, key) = match change {
        Change::Apply(object) => (object.kind(), &object.key),
        Change::Submit { workload, .. } => (Kind::Workload, &workload.key),
        Change::Signal { workload, .. } => (Kind::Workload, workload),
        Change::Delete { .. } | Change::DeleteOwned { .. } | Change::Settings(_) | Change::Unresolved(..) => {
            let deleted = |(input, _)| match input {
                Input::Delete { kind, key } => Some(Applied { kind, key, action: Action::Deleted }),
                _ => None,
            };
            return own.filter_map(deleted).collect();
        }
    };
    let action = match own.next() {
        Some((_, true)) => Action::Created,
        Some(_) => Action::Configured,
        None => Action::Unchanged,
    };
    own.for_each(drop);
    vec![Applied { kind, key: key.clone(), action }]
}

fn follows_from(input: &Input, change: &Change) -> bool {
    match (input, change) {
        (Input::Apply(logged), Change::Apply(object)) => {
            // A Pod may have been given a default priority.
            **logged == *object
                || (object.kind() == Kind::Pod && (logged.kind(), &logged.key) == (Kind::Pod, &object.key))
        }
        (Input::Submit(logged), Change::Submit { workload, .. }) => logged.key == workload.key,
        (Input::Adopt { workload: key, .. } | Input::Signal { workload: key, .. }, Change::Submit { workload, .. }) => {
            *key == workload.key
        }
        (Input::Signal { workload: key, .. }, Change::Signal { workload, .. }) => key == workload,
        (Input::Delete { kind, key }, Change::Delete { kind: asked, key: named }) => {
            key == named && (kind == asked || (*kind, *asked) == (Kind::Workload, Kind::PodGroup))
        }
        (Input::Delete { kind: Kind::Workload | Kind::Pod, key }, Change::DeleteOwned { namespace, owner, keep }) => {
            let is_owned = |suffix: &str| match suffix.strip_prefix('-') {
                Some(replica) => replica.parse().is_ok_and(|replica: u32| replica >= *keep),
                None => suffix.is_empty() && *keep == 0,
            };
            key.namespace == *namespace && key.name.strip_prefix(owner.name.as_str()).is_some_and(is_owned)
        }
        (Input::Settings(_), Change::Settings(_)) => true,
        _ => false,
    }
}

/// A dry run's journal.
struct DryRunJournal<'a> {
    lookup: &'a dyn Lookup,
    at: Seq,
    failure: RefCell<Option<usher_replay::Error>>,
}

impl Archive for DryRunJournal<'_> {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>> {
        self.lookup.finished(key, self.at).map_err(|error| self.failure.replace(Some(error))).ok()?.map(Arc::new)
    }
}

impl Journal for DryRunJournal<'_> {
    fn append(&mut self, _: Record, _: Vec<Finished>) {}
}
