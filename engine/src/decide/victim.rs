//! A workload that gives way, with all its pods or with some.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::model::{NameMap, PreemptionCause};
use crate::state::{Entry, HeldPart, WorkloadId};

/// Pods, for each PodSet.
pub(crate) type Counts = SmallVec<[u32; 4]>;

#[derive(Clone)]
pub(crate) struct Victim {
    pub(crate) id: WorkloadId,
    pub(crate) cause: PreemptionCause,
    /// `None` if all its pods go.
    pub(crate) cut: Option<Rc<Cut>>,
}

pub(crate) struct Cut {
    /// The pods that stay, in the order of its admission.
    pub(crate) counts: Counts,
    /// The same, for the PodSets that lose some.
    pub(crate) running: NameMap<u32>,
    pub(crate) part: HeldPart,
}

impl Victim {
    /// Whether it has yet to be told to give so much up.
    pub(crate) fn is_untold(&self, entry: &Entry) -> bool {
        let is_shrinking = entry.status.reservation.as_ref().is_some_and(|held| held.shrinking().is_some());
        !entry.is_evicting() && self.cut.as_ref().is_none_or(|cut| !is_shrinking || cut.counts != staying(entry))
    }
}

impl Cut {
    pub(crate) fn to(entry: &Entry, counts: Counts) -> Rc<Cut> {
        let held = entry.admission().into_iter().flat_map(|admission| &admission.pod_sets).zip(entry.live_pods());
        let losing = held.zip(&counts).filter(|&((_, live), &stay)| stay < live);
        let running = losing.map(|((held, _), &stay)| (held.name.clone(), stay)).collect();
        Rc::new(Cut { part: entry.part_beyond(&running), counts, running })
    }
}

/// The pods of each PodSet of its admission that run, and have not been told to stop.
pub(crate) fn staying(entry: &Entry) -> Counts {
    let held = entry.admission().into_iter().flat_map(|admission| &admission.pod_sets).zip(entry.live_pods());
    let most = |name: &str| entry.resize().and_then(|resize| resize.running.get(name).copied());
    held.map(|(held, live)| live.min(most(&held.name).unwrap_or(live))).collect()
}
