//! Holds evictions that are under way to the longest grace period.

use crate::model::{Eviction, OtherPods};
use crate::state::State;

impl State {
    pub(super) fn cap_grace_periods(&mut self) {
        let Some(most) = self.max_grace() else { return };
        let is_late = |eviction: &Eviction| eviction.deadline.is_some_and(|deadline| deadline > eviction.at + most);
        let late = self.workloads.all().filter(|(_, entry)| {
            let held = entry.status.reservation.as_ref();
            entry.status.lease.is_none()
                && held.and_then(|held| held.eviction.as_ref().or(held.shrinking())).is_some_and(is_late)
        });
        for id in late.map(|(id, _)| id).collect::<Vec<_>>() {
            self.detach(id);
            let Some(held) = self.workloads.status_mut(id).reservation.as_deref_mut() else { continue };
            if let (Some(eviction), _) | (None, Some(OtherPods::Stopping(eviction))) =
                (&mut held.eviction, held.resize.as_mut().map(|resize| &mut resize.others))
            {
                eviction.deadline = Some(eviction.at + most);
            }
        }
    }
}
