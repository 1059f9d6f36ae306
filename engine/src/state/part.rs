//! The room that some of a workload's pods hold.

use smallvec::SmallVec;

use super::Entry;
use crate::model::{Amount, NameMap, Placement};

pub(crate) struct HeldPart {
    /// By the slots of its queue.
    pub(crate) charges: SmallVec<[(u32, Amount); 3]>,
    /// Each with the place of its PodSet in the admission.
    pub(crate) placements: Vec<(usize, Placement)>,
}

impl Entry {
    /// What it would give back if it ran no more than these pods in the PodSets named.
    pub(crate) fn part_beyond(&self, running: &NameMap<u32>) -> HeldPart {
        let mut part = HeldPart { charges: SmallVec::new(), placements: Vec::new() };
        let mut charged = self.links.held.as_ref().map_or(&[][..], |held| &held.charges);
        let pod_sets = self.admission().into_iter().flat_map(|admission| &admission.pod_sets);
        for (index, (held, live)) in pod_sets.zip(self.live_pods()).enumerate() {
            let own;
            (own, charged) = charged.split_at(held.charges.len());
            let Some(&stay) = running.get(&held.name).filter(|&&stay| stay < live) else { continue };
            let freed = own
                .iter()
                .zip(&held.charges)
                .map(|(&(slot, now), charge)| (slot, now - held.share_of(charge.amount, stay)));
            part.charges.extend(freed);
            part.placements
                .extend(held.placement.placement().map(|placement| (index, placement.beyond(stay, |run| !run.done))));
        }
        part
    }
}
