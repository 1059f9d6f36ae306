use serde::Serialize;

use super::{Key, Kind, Name, Object, Observed, Outcome, Owner, Reporter, Settings, Signal, TrainJob, Workload};

/// One item of a request, before it is checked against the state. It becomes no, one or several inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Change {
    Apply(Object),
    /// Creates or updates a workload. `observed` is a status to adopt.
    Submit {
        workload: Workload,
        observed: Option<Box<Observed>>,
    },
    Delete {
        kind: Kind,
        key: Key,
    },
    /// Deletes what was made of a job: the workload named as the job if `keep` is 0, and the workloads and Pods named
    /// `NAME-keep` and upwards.
    DeleteOwned {
        namespace: Name,
        owner: Owner,
        keep: u32,
    },
    /// `uid` and `attempt`, where given, must be the workload's present ones.
    Signal {
        workload: Key,
        signal: Signal,
        uid: Option<Name>,
        attempt: Option<u32>,
        reporter: Option<Box<Reporter>>,
    },
    Settings(Settings),
    /// A `Submit`, or the `Apply` of a Pod, that depends on what the state holds.
    Unresolved(Box<Change>, References),
}

/// What a manifest leaves for its request to look up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct References {
    /// It names no queue, so it is passed over unless its namespace has the LocalQueue [`References::DEFAULT`].
    pub default_queue: bool,
    /// It names no WorkloadPriorityClass, so it takes [`References::DEFAULT`] if there is one.
    pub default_priority: bool,
    /// Its PodSets come from a runtime.
    pub train_job: Option<Box<TrainJob>>,
    /// It is a workload slice: a new size for the workload of this name.
    pub replaces: Option<Name>,
}

impl References {
    pub const DEFAULT: &str = "default";
}

/// On a Pod that was made from a job's template: the job's kind.
pub const OWNER_KIND_LABEL: &str = "usher/owner-kind";

impl Change {
    /// The change as its manifest states it.
    pub fn stated(&self) -> &Change {
        if let Change::Unresolved(change, _) = self { change } else { self }
    }

    pub fn stated_mut(&mut self) -> &mut Change {
        if let Change::Unresolved(change, _) = self { change } else { self }
    }

    /// Whether it is passed over in a namespace that has no default LocalQueue.
    pub fn needs_default_queue(&self) -> bool {
        matches!(self, Change::Unresolved(_, references) if references.default_queue)
    }

    pub fn referring_to(self, references: References) -> Change {
        if references == References::default() { self } else { Change::Unresolved(Box::new(self), references) }
    }

    pub fn signal(workload: Key, signal: Signal) -> Change {
        Change::Signal { workload, signal, uid: None, attempt: None, reporter: None }
    }

    pub fn finish(workload: Key) -> Change {
        Change::signal(workload, Signal::Finish(Outcome::Succeeded))
    }
}
