//! Brings the indexes up to date at the end of a request or a cycle, and wakes whoever it could help.

use std::mem::take;

use crate::quota;
use crate::state::{State, specs};

impl State {
    /// Makes a state that stopped inside a request fit to read. [`State::apply`] does this after each whole one.
    pub fn settle(&mut self) {
        self.unsettled.exit = None;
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
        if take(&mut self.unsettled.rebuild_trees) {
            self.settle_deleted_volcano_queues();
            let cohorts = specs!(self.catalog, Cohort).chain(self.volcano.cohorts());
            let trees = quota::build(self.queues.quotas(), cohorts);
            let policies: Vec<_> = specs!(self.catalog, SchedulingPolicy).map(|(_, policy)| policy).collect();
            self.cohort_trees.rebuild(trees, &mut self.queues, &policies);
        }
        if take(&mut self.unsettled.capacity) && self.has_policy() {
            self.reconsider_reservations();
        }
        self.outdate_scans();
        self.wake_and_mark();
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

    fn wake_and_mark(&mut self) {
        let trees = self.cohort_trees.all();
        let mut woken: Vec<usize> =
            self.unsettled.wake_queues.drain(..).filter_map(|queue| Some(self.queues[queue].in_tree?.tree)).collect();
        let (all, cohorts) = (take(&mut self.unsettled.wake_all), take(&mut self.unsettled.wake_cohorts));
        if all || !cohorts.is_empty() {
            let has_cohort = |tree: usize| {
                trees[tree].quota.members.iter().any(|member| member.queue.is_none() && cohorts.contains(&member.name))
            };
            woken.extend((0..trees.len()).filter(|&tree| all || has_cohort(tree)));
        }
        woken.sort_unstable();
        woken.dedup();
        // More quota can give any queue of a crowded tree a head. Freed nodes alone cannot.
        woken.iter().for_each(|&tree| self.cohort_trees.mark_tree(tree));
        // Only so many workloads have nodes held for them at once, and one of any tree may be next.
        if take(&mut self.unsettled.nodes_unreserved) {
            self.unsettled.wake_placing = true;
            self.cohort_trees.mark_placing();
        }
        if take(&mut self.unsettled.wake_placing) {
            let concerned = |&&tree: &&usize| {
                !self.rules.nodes_wake_who_waits_for_them || self.cohort_trees.all()[tree].status.waits_for_nodes
            };
            woken.extend(self.cohort_trees.placing().iter().filter(concerned));
            self.cohort_trees.mark_nodes();
        }
        for tree in woken {
            self.cohort_trees.wake(tree, self.position.seq);
            self.end_sleep(tree);
        }
        while let Some(queue) = self.unsettled.changed_queues.pop() {
            if let Some(in_tree) = self.queues[queue].in_tree {
                self.cohort_trees.mark_queue(in_tree);
                self.end_sleep(in_tree.tree);
            }
        }
        self.unsettled.from_outside = false;
        // A head that was blocked by unready pods may be in any tree, also in one that has fallen asleep since.
        if take(&mut self.unsettled.fewer_unready) && self.unready == 0 && self.blocks_on_pods_ready() {
            (0..self.cohort_trees.all().len()).for_each(|tree| self.end_sleep(tree));
        }
    }

    fn end_sleep(&mut self, tree: usize) {
        let outside = self.unsettled.from_outside;
        if outside || !self.cohort_trees.all()[tree].status.idle_scans.is_empty() {
            let status = self.cohort_trees.status_mut(tree);
            status.idle_scans.clear();
            status.asleep = false;
            if outside {
                status.disturbed_at = self.position.seq;
            }
        }
    }
}
