//! Checks a request against the state and turns it into inputs. A refused request changes nothing.

mod answer;
mod draft;
mod gangs;
mod hierarchy;
mod leases;
pub mod limits;
mod objects;
mod owned;
mod policy;
mod references;
mod signals;
mod training;
mod workloads;

use std::sync::Arc;

pub use answer::{Action, Applied, Forbidden, Problem, Refused};
pub use draft::Archive;
use draft::{Checked, Draft};

use crate::model::{Change, Finished, Input, Key, Kind};
use crate::state::State;

impl State {
    /// What a request would do if no finished workload held a name.
    pub fn check(&self, changes: Vec<Change>) -> Result<Vec<Applied>, Refused> {
        struct Empty;
        impl Archive for Empty {
            fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
                None
            }
        }
        Ok(check(self, &Empty, changes, false)?.applied)
    }
}

pub(crate) fn check(
    state: &State,
    archive: &dyn Archive,
    changes: Vec<Change>,
    is_submitter: bool,
) -> Result<Checked, Refused> {
    let mut draft = Draft::new(state, archive, changes.len(), is_submitter);
    draft.note_referable(&changes);
    let mut parents = Vec::new();
    for (index, change) in changes.into_iter().enumerate() {
        let (kind, key) = subject(&change);
        if matches!(change, Change::Apply(_)) && hierarchy::KINDS.contains(&kind) {
            parents.push((index, kind, key.clone()));
        }
        draft.index = index;
        draft.take(change).map_err(|problem| Refused { index, kind, key, problem })?;
    }
    hierarchy::check(&draft, &parents)?;
    draft.check_gangs()?;
    Ok(draft.checked)
}

pub(crate) fn subject(change: &Change) -> (Kind, Key) {
    match change {
        Change::Apply(object) => (object.kind(), object.key.clone()),
        Change::Submit { workload, .. } => (Kind::Workload, workload.key.clone()),
        Change::Delete { kind, key } => (*kind, key.clone()),
        Change::DeleteOwned { namespace, owner, .. } => {
            (Kind::Workload, Key::new(namespace.clone(), owner.name.clone()))
        }
        Change::Signal { workload, .. } => (Kind::Workload, workload.clone()),
        Change::Settings(_) => (Kind::Configuration, Key::default()),
        Change::Unresolved(change, _) => subject(change),
    }
}

impl Draft<'_> {
    fn take(&mut self, change: Change) -> Result<(), Problem> {
        match change {
            Change::Apply(object) => self.apply(object),
            Change::Unresolved(change, references) => self.resolve(*change, &references),
            Change::Submit { workload, observed } => self.submit(workload, observed),
            Change::Delete { kind, key } => self.delete(kind, key),
            Change::DeleteOwned { namespace, owner, keep } => self.delete_owned(&namespace, &owner, keep),
            Change::Signal { workload, signal, uid, attempt, reporter } => {
                self.signal(workload, signal, (uid, attempt), reporter.map(|it| *it))
            }
            Change::Settings(settings) => {
                self.checked
                    .inputs
                    .extend((settings != self.state.settings).then_some((Input::Settings(settings), false)));
                Ok(())
            }
        }
    }
}
