//! Ends the claim of a runner that has fallen silent.

use crate::model::{Eviction, EvictionReason};
use crate::state::{State, WorkloadId};

impl State {
    /// The next cycle takes its room back. The workload must be detached.
    pub(super) fn lapse(&mut self, id: WorkloadId) {
        let at = self.now();
        let status = self.workloads.status_mut(id);
        let lost = Eviction {
            reason: EvictionReason::RunnerLost,
            at,
            deadline: None,
            then: status.after_losing_its_runner(at),
        };
        status.lease = None;
        let Some(reservation) = &mut status.reservation else { return };
        status.evictions += u32::from(reservation.eviction.is_none());
        reservation.eviction.get_or_insert(lost).deadline = Some(at);
    }
}
