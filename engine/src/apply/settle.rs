//! Brings the indexes up to date at the end of a request or a cycle, and wakes whoever it could help.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::links::Claim;
use crate::model::{Finished, Key, Name, Seq};
use crate::quota;
use crate::state::{QueueId, State, WorkloadId, specs};

/// What the records since the last settling left to do.
#[derive(Clone, Default)]
pub(crate) struct Unsettled {
    pub(super) from_outside: bool,
    pub(super) finished: Vec<Finished>,
    pub(super) detached: Vec<WorkloadId>,
    pub(super) claims: Vec<Claim>,
    /// Each with the first record that touched it.
    pub(crate) gangs: BTreeMap<Key, Seq>,
    /// ClusterQueues whose spec may have changed.
    pub(super) specs: BTreeSet<Name>,
    /// Known nodes that may have failed or recovered.
    pub(super) nodes: BTreeSet<Name>,
    pub(super) volcano: bool,
    /// A flavor, topology or check changed, which may concern any queue.
    pub(super) references: bool,
    pub(super) replant: bool,

    /// Queues that admitted, evicted or released.
    pub(super) moved: Vec<QueueId>,
    /// Queues that a cycle should look at again.
    pub(super) stirred: Vec<QueueId>,
    /// Those whose trees unpark every class.
    pub(super) wake_queues: Vec<QueueId>,
    pub(super) wake_cohorts: BTreeSet<Name>,
    pub(super) wake_placing: bool,
    pub(super) wake_all: bool,
    pub(super) fewer_unready: bool,
}

impl State {
    /// Makes a state that stopped inside a request fit to read. [`State::apply`] does this after each whole one.
    pub fn settle(&mut self) {
        for (gang, seq) in take(&mut self.unsettled.gangs) {
            self.assemble(&gang, seq);
        }
        if take(&mut self.unsettled.volcano) {
            self.derive_volcano();
        }
        self.fleet.refresh();
        self.settle_queues();
        self.settle_node_health();
        let mut detached = take(&mut self.unsettled.detached);
        detached.drain(..).for_each(|id| self.attach(id));
        self.unsettled.detached = detached;
        self.renew_claims();
        self.drop_drained_queues();
        if take(&mut self.unsettled.replant) {
            let cohorts = specs!(self.catalog, Cohort).chain(self.volcano.cohorts());
            let trees = quota::build(&self.queues, cohorts);
            self.forest.replant(trees, &mut self.queues);
        }
        self.outdate_scans();
        self.wake_and_stir();
    }

    fn outdate_scans(&mut self) {
        while let Some(queue) = self.unsettled.moved.pop() {
            for id in take(&mut self.queues[queue].scanning) {
                if let Some(scan) = &mut self.workloads.status_mut(id).scan {
                    scan.outdated = true;
                }
            }
        }
    }

    fn wake_and_stir(&mut self) {
        let trees = self.forest.trees();
        let mut woken: Vec<usize> =
            self.unsettled.wake_queues.drain(..).filter_map(|queue| Some(self.queues[queue].seat?.tree)).collect();
        let (all, cohorts) = (take(&mut self.unsettled.wake_all), take(&mut self.unsettled.wake_cohorts));
        if all || !cohorts.is_empty() {
            let has_cohort = |tree: usize| {
                trees[tree].tree.members.iter().any(|member| member.queue.is_none() && cohorts.contains(&member.name))
            };
            woken.extend((0..trees.len()).filter(|&tree| all || has_cohort(tree)));
        }
        woken.sort_unstable();
        woken.dedup();
        // More quota can give any queue of a crowded tree a head. Freed nodes alone cannot.
        woken.iter().for_each(|&tree| self.forest.rouse_all(tree));
        if take(&mut self.unsettled.wake_placing) {
            woken.extend(self.forest.placing());
        }
        for tree in woken {
            self.forest.wake(tree, self.position.seq);
            self.end_sleep(tree);
        }
        while let Some(queue) = self.unsettled.stirred.pop() {
            if let Some(seat) = self.queues[queue].seat {
                self.forest.rouse(seat);
                self.end_sleep(seat.tree);
            }
        }
        self.unsettled.from_outside = false;
        // A head that was blocked by unready pods may be in any tree, also in one that has fallen asleep since.
        if take(&mut self.unsettled.fewer_unready) && self.unready == 0 && self.blocks_on_pods_ready() {
            (0..self.forest.trees().len()).for_each(|tree| self.end_sleep(tree));
        }
    }

    fn end_sleep(&mut self, tree: usize) {
        let outside = self.unsettled.from_outside;
        if outside || !self.forest.trees()[tree].status.idle_scans.is_empty() {
            let status = self.forest.status_mut(tree);
            status.idle_scans.clear();
            status.asleep = false;
            if outside {
                status.disturbed_at = self.position.seq;
            }
        }
    }
}
