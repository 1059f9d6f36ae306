//! The state as a request's earlier changes leave it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::answer::{Action, Applied};
use super::gangs::GangEdit;
use crate::model::{Finished, Input, Key, Kind, Name, Object, Origin, PodTemplate, Status, Workload};
use crate::state::State;

/// The workloads that have finished, and so left the state, but have not been deleted.
pub trait Archive {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>>;
}

/// A request that has passed.
pub(crate) struct Checked {
    /// Each with whether it creates its object.
    pub(crate) inputs: Vec<(Input, bool)>,
    pub(crate) applied: Vec<Applied>,
}

pub(super) struct Draft<'a> {
    pub(super) state: &'a State,
    archive: &'a dyn Archive,
    pub(super) objects: HashMap<(Kind, Key), Option<Arc<Object>>>,
    pub(super) workloads: HashMap<Key, Known<'a>>,
    /// The request's own objects that a job may refer to, wherever in the request they come.
    pub(super) referable: HashMap<(Kind, Key), Object>,
    pub(super) checked: Checked,
    /// Of the change that is being taken.
    pub(super) index: usize,
    pub(super) is_submitter: bool,
    pub(super) highest_priority: OnceCell<i32>,
    pub(super) gangs: BTreeMap<Key, GangEdit>,
    /// By kind and namespace, for the kinds whose number is limited.
    pub(super) counts: HashMap<(Kind, Name), usize>,
    /// The templates that were made from runtimes, and their size with repeats.
    pub(super) copies: HashSet<Arc<PodTemplate>>,
    pub(super) copied: usize,
}

#[derive(Clone)]
pub(super) enum Known<'a> {
    Absent,
    /// With its status, unless this request may have changed that.
    Live(Arc<Workload>, Option<&'a Status>),
    Finished(Arc<Workload>, Option<Arc<Finished>>),
}

impl Known<'_> {
    pub(super) fn into_workload(self) -> Option<Arc<Workload>> {
        match self {
            Known::Live(workload, _) | Known::Finished(workload, _) => Some(workload),
            Known::Absent => None,
        }
    }
}

impl<'a> Draft<'a> {
    pub(super) fn new(state: &'a State, archive: &'a dyn Archive, changes: usize, is_submitter: bool) -> Self {
        let checked = Checked { inputs: Vec::with_capacity(changes), applied: Vec::with_capacity(changes) };
        let (objects, workloads, referable, index, highest_priority, gangs, counts, copies, copied) =
            Default::default();
        Draft {
            state,
            archive,
            objects,
            workloads,
            referable,
            checked,
            index,
            is_submitter,
            highest_priority,
            gangs,
            counts,
            copies,
            copied,
        }
    }

    pub(super) fn get(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(&(kind, key.clone())).map_or_else(|| self.state.catalog.get(kind, key), Option::as_ref)
    }

    pub(super) fn workload(&self, key: &Key) -> Known<'a> {
        let live = || self.state.workload(key).map(|live| Known::Live(live.workload().clone(), Some(live.status())));
        let finished =
            || self.archive.finished(key).map(|finished| Known::Finished(finished.workload.clone(), Some(finished)));
        self.workloads.get(key).cloned().or_else(live).or_else(finished).unwrap_or(Known::Absent)
    }

    pub(super) fn log(&mut self, kind: Kind, key: Key, action: Action, input: Option<Input>) {
        self.checked.inputs.extend(input.map(|input| (input, action == Action::Created)));
        self.checked.applied.push(Applied { kind, key, action });
    }
}

pub(super) fn describe(workload: &Workload) -> Name {
    match &workload.origin {
        Origin::Direct => format!("the Workload {}", workload.key).into(),
        Origin::Job(owner) => format!("the workload of {} {}", owner.kind, owner.name).into(),
        Origin::Pods { .. } => format!("the gang of Pods {}", workload.key).into(),
    }
}
