//! How many pods an elastic victim loses.

use std::rc::Rc;

use super::search::Search;
use crate::decide::victim::{Counts, Cut, Victim, staying};
use crate::demand;
use crate::model::PreemptionCause;
use crate::state::{Entry, WorkloadId};

/// What trying one size counts as, for each PodSet of the victim.
const STEPS_PER_POD_SET: usize = 50;

impl Search<'_, '_, '_> {
    /// All the pods above its minimum that may be taken. Another queue gives them only while it borrows, and for
    /// fair sharing only while its share stays the higher. `None` if that is none.
    pub(super) fn largest_cut(&mut self, id: WorkloadId, cause: PreemptionCause) -> Option<Rc<Cut>> {
        let (state, tree) = (self.working.state, self.working.ledger.tree);
        let entry = &state.workloads[id];
        let member = state.queues[entry.links.held.as_ref()?.queue].in_tree?.member;
        let earlier = self.withdraw(id);
        let shares = |search: &Self| {
            let (ours, theirs) = tree.fork(search.head.in_tree.member, member);
            (search.working.ledger.share(ours), search.working.ledger.share(theirs))
        };
        let is_for_shares = cause == PreemptionCause::InCohortFairSharing;
        let counts = self.cut_while(entry, |search, before, after| {
            let with = |search: &mut Self, counts: &Counts, test: &dyn Fn(&Self) -> bool| {
                search.working.nodes.spend(STEPS_PER_POD_SET * counts.len());
                if search.working.nodes.is_spent() {
                    return false;
                }
                let victim = Victim { id, cause, cut: Some(Cut::to(entry, counts.clone())) };
                search.working.shift_quota(&victim, -1);
                let passes = test(search);
                search.working.shift_quota(&victim, 1);
                passes
            };
            with(search, before, &|search| {
                search.may_lose(member)
                    && (!is_for_shares || {
                        let (ours, theirs) = shares(search);
                        ours < theirs
                    })
            }) && (!is_for_shares
                || with(search, after, &|search| {
                    let (ours, theirs) = shares(search);
                    ours <= theirs
                }))
        });
        earlier.into_iter().for_each(|(at, victim)| self.insert(at, victim));
        (counts != staying(entry)).then(|| Cut::to(entry, counts))
    }

    /// Takes the pods above its minimum for as long as its queue borrows. Returns whether it has any such.
    pub(super) fn take_all_that_is_borrowed(&mut self, id: WorkloadId, cause: PreemptionCause) -> bool {
        let is_elastic = self.working.state.workloads[id].links.held.as_ref().is_some_and(|held| held.is_elastic);
        let cut = is_elastic.then(|| self.largest_cut(id, PreemptionCause::InCohortReclamation)).flatten();
        cut.map(|cut| self.replace(Victim { id, cause, cut: Some(cut) })).is_some()
    }

    /// All its pods above its minimum, whatever the rules say.
    pub(super) fn deepest_cut(&mut self, entry: &Entry) -> Rc<Cut> {
        Cut::to(entry, self.cut_while(entry, |_, _, _| true))
    }

    /// Leaves each elastic victim as many pods as the head can do without, the last victim first.
    pub(super) fn lessen(&mut self, borrowing: bool) {
        let state = self.working.state;
        for at in (0..self.removed.len()).rev() {
            let entry = &state.workloads[self.removed[at].victim.id];
            if !entry.links.held.as_ref().is_some_and(|held| held.is_elastic) || self.is_spent() {
                continue;
            }
            let victim = self.put_back(at);
            let cut_to = |counts: &Counts| Victim { cut: Some(Cut::to(entry, counts.clone())), ..victim.clone() };
            let fits_with = |search: &mut Self, counts: &Counts| {
                search.working.nodes.spend(STEPS_PER_POD_SET * counts.len());
                if search.working.nodes.is_spent() {
                    return false;
                }
                search.insert(at, cut_to(counts));
                let fits = search.fits(borrowing);
                search.put_back(at);
                fits
            };
            let most = staying(entry);
            let mut counts =
                victim.cut.as_ref().map_or_else(|| self.cut_while(entry, |_, _, _| true), |cut| cut.counts.clone());
            if victim.cut.is_none() && !fits_with(self, &counts) {
                self.insert(at, victim);
                continue;
            }
            for index in 0..counts.len() {
                let (least, step) = (counts[index], step_of(entry, index));
                let steps = most_that((most[index] - least) / step, |steps| {
                    counts[index] = least + steps * step;
                    fits_with(self, &counts)
                });
                counts[index] = least + steps * step;
            }
            if counts != most || entry.resize().is_some() {
                self.insert(at, cut_to(&counts));
            }
        }
    }

    /// Takes pods off the PodSets that are in the way, those whose pods help most first, while `allows` passes the
    /// step from one set of counts to the next.
    fn cut_while(&mut self, entry: &Entry, mut allows: impl FnMut(&mut Self, &Counts, &Counts) -> bool) -> Counts {
        let mut counts = staying(entry);
        let Some((held, admission)) = entry.links.held.as_ref().zip(entry.admission()) else { return counts };
        let total: u64 = counts.iter().map(|&pods| u64::from(pods)).sum();
        let mut spare = total.saturating_sub(demand::total_floor(&entry.workload));
        let (mut charged, mut helping) = (&held.charges[..], Vec::new());
        for (index, assignment) in admission.pod_sets.iter().enumerate() {
            let own;
            (own, charged) = charged.split_at(assignment.charges.len());
            if own.iter().any(|&(slot, _)| self.is_short(held.queue, slot)) || self.shares_nodes(admission, assignment)
            {
                let of_a_pod = own
                    .iter()
                    .zip(&assignment.charges)
                    .map(|(&(slot, _), charge)| (slot, assignment.share_of(charge.amount, 1)));
                helping
                    .push((of_a_pod.map(|(slot, amount)| self.worth(held.queue, slot, amount)).sum::<i128>(), index));
            }
        }
        helping.sort_unstable();
        for (_, index) in helping.into_iter().rev() {
            let assignment = &admission.pod_sets[index];
            let pod_set = entry.workload.spec.pod_set(index, &assignment.name);
            let Some(pod_set) = pod_set.filter(|pod_set| !(pod_set.protected && self.head.cohort_tree.is_volcano))
            else {
                continue;
            };
            let (had, step) = (counts[index], pod_set.step());
            let removable = spare.min(had.saturating_sub(demand::floor(pod_set)).into()) as u32;
            let less = |steps: u32| {
                let mut less = counts.clone();
                less[index] = had - steps * step;
                less
            };
            let steps = most_that(removable / step, |steps| allows(self, &less(steps - 1), &less(steps)));
            counts[index] = had - steps * step;
            spare -= u64::from(steps * step);
        }
        counts
    }
}

fn step_of(entry: &Entry, index: usize) -> u32 {
    let held = entry.admission().map(|admission| &admission.pod_sets[index]);
    held.and_then(|held| entry.workload.spec.pod_set(index, &held.name)).map_or(1, |pod_set| pod_set.step())
}

/// The largest number up to `most` that passes, where 0 is known to.
fn most_that(most: u32, mut passes: impl FnMut(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if passes(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}
