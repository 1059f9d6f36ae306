//! How many pods a workload runs, and wants.

use usher_engine::model::{Change, Key, Signal};
use usher_engine::{Live, Phase, State};

/// Pods that are done count for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    /// Those that hold room, less any that are to stop or wait for checks.
    pub(crate) running: u64,
    pub(crate) holding: u64,
    pub(crate) wanted: u64,
}

impl Size {
    pub(crate) fn of(live: Live) -> Size {
        let holding = live.pods_holding_room();
        let resize = live.status().reservation.as_ref().filter(|held| held.eviction.is_none());
        let staying = resize.and_then(|held| Some(live.holding()?.cut(&held.resize.as_ref()?.running).pods()));
        let wanted = live.workload().spec.pod_sets.iter().map(|pod_set| u64::from(pod_set.wanted())).sum();
        Size { running: staying.unwrap_or(holding), holding, wanted }
    }
}

/// What a runner says once the pods that were told to stop are gone. `None` if none were.
pub(crate) fn stop_report(state: &State, key: &Key) -> Option<Change> {
    let status = state.workload(key)?.status();
    let signal = match status.phase() {
        Phase::Evicting => Signal::Stopped,
        _ => status.reservation.as_ref()?.shrinking().map(|_| Signal::Shrunk(0))?,
    };
    Some(Change::signal(key.clone(), signal))
}
