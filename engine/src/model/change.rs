use serde::Serialize;

use super::{Key, Kind, Name, Object, Observed, Outcome, Owner, Settings, Signal, Workload};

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
    /// Deletes a job's workloads: the one named as the job if `keep` is 0, and those named `NAME-keep` and upwards.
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
    },
    Settings(Settings),
}

impl Change {
    pub fn signal(workload: Key, signal: Signal) -> Change {
        Change::Signal { workload, signal, uid: None, attempt: None }
    }

    pub fn finish(workload: Key) -> Change {
        Change::signal(workload, Signal::Finish(Outcome::Succeeded))
    }
}
