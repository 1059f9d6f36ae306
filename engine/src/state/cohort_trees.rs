//! The cohort trees, with what outlives a cycle in each and a cache of which ones need no look.

use std::collections::{BTreeMap, BTreeSet};

use ethnum::U256;

use super::{QueueId, Queues, TreePosition};
use crate::model::digest::{Hasher, RowHashes, Sort};
use crate::model::{Name, SchedulingPolicy, Seq, Status, TreeRoot, TreeStatus};
use crate::quota::{MemberId, Tree};
use crate::rules::{CROWD, MANY_CLASSES};

#[derive(Clone, Default)]
pub(crate) struct CohortTrees {
    trees: Vec<CohortTree>,
    /// The trees that place pods. They share nodes, so a change in one concerns all.
    placing: Vec<usize>,
    /// Cache: the trees in which a cycle may have something to do.
    changed: BTreeSet<usize>,
    /// Cache: the nodes may not be as they were when a cycle last found nothing to do.
    nodes_changed: bool,
    hashes: RowHashes,
}

/// A tree and its scheduling state.
#[derive(Clone, Debug)]
pub(crate) struct CohortTree {
    pub(crate) quota: Tree,
    pub(crate) status: TreeStatus,
    pub(crate) is_volcano: bool,
    pub(crate) places: bool,
    pub(crate) policy: Option<Box<SchedulingPolicy>>,
    /// Under a policy, by slot: all the quota that it has of that resource, in any flavor.
    pub(crate) capacity: Vec<i128>,
    classes: usize,
    /// Cache: the last cycle to look found a head. Without one, nothing that happens on the nodes concerns it.
    has_heads: bool,
    /// Cache, by member: the queue has been found to have no head, and nothing has happened since that could give it one.
    headless: Vec<bool>,
    /// Cache, by member: the queue may have parked a class since the tree last woke.
    parking: Vec<bool>,
}

/// What a cycle learnt about where the next need not look. Heeding it never changes a decision.
#[derive(Debug, Default)]
pub(crate) struct Idle {
    pub(crate) trees: Vec<usize>,
    pub(crate) headless: Vec<TreePosition>,
    /// For each tree that places pods, whether it had a head.
    pub(crate) have_heads: Vec<(usize, bool)>,
    /// Nothing is to be done with the nodes as they are.
    pub(crate) nodes: bool,
}

impl CohortTree {
    pub(crate) fn is_crowded(&self) -> bool {
        self.classes > CROWD
    }

    pub(crate) fn has_many_classes(&self) -> bool {
        self.places && self.classes > MANY_CLASSES
    }

    /// How many preemptions a workload has started since the last outside change to this tree.
    pub(crate) fn preemptions_by(&self, status: &Status) -> u32 {
        if status.preempted_at > self.status.disturbed_at { status.preemptions } else { 0 }
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = QueueId> + '_ {
        self.quota.members.iter().filter_map(|member| member.queue)
    }

    pub(crate) fn has_waiting(&self) -> bool {
        self.classes > 0
    }

    pub(crate) fn may_have_parked(&self, member: MemberId) -> bool {
        self.parking[member]
    }

    /// The members that may have a head.
    pub(crate) fn marked_members(&self) -> impl Iterator<Item = MemberId> + '_ {
        self.headless.iter().enumerate().filter(|&(_, &headless)| !headless).map(|(member, _)| member)
    }
}

impl CohortTrees {
    pub(crate) fn all(&self) -> &[CohortTree] {
        &self.trees
    }

    pub(crate) fn placing(&self) -> &[usize] {
        &self.placing
    }

    /// In root order.
    pub(crate) fn changed(&self) -> Vec<usize> {
        let mut trees: Vec<usize> = self.changed.iter().copied().collect();
        if self.have_nodes_changed() {
            trees.extend(self.placing.iter().filter(|&&tree| self.trees[tree].has_heads));
            trees.sort_unstable();
            trees.dedup();
        }
        trees
    }

    pub(crate) fn have_nodes_changed(&self) -> bool {
        !self.placing.is_empty() && (self.nodes_changed || self.changed.iter().any(|&tree| self.trees[tree].places))
    }

    /// Takes over newly built trees. Each keeps the status of the old tree with its root.
    pub(crate) fn rebuild(&mut self, trees: Vec<Tree>, queues: &mut Queues, policies: &[&SchedulingPolicy]) {
        let policies: BTreeMap<_, _> = policies.iter().map(|&policy| (policy.cohort.as_ref(), policy)).collect();
        (0..trees.len().max(self.trees.len())).for_each(|row| self.hashes.changed(row));
        let mut statuses: BTreeMap<TreeRoot, TreeStatus> = BTreeMap::new();
        for old in self.trees.drain(..) {
            old.quota.members.iter().filter_map(|member| member.queue).for_each(|queue| queues[queue].in_tree = None);
            statuses.insert(old.quota.root, old.status);
        }
        for (index, tree) in trees.into_iter().enumerate() {
            let (mut classes, mut places, mut is_volcano) = (0, false, false);
            for (member, of_tree) in tree.members.iter().enumerate() {
                let Some(queue) = of_tree.queue.map(|queue| &mut queues[queue]) else { continue };
                queue.in_tree = Some(TreePosition { tree: index, member, first_cell: of_tree.cells.start });
                classes += queue.classes;
                places |= queue.places;
                is_volcano |= queue.is_volcano;
            }
            let status = statuses.remove(&tree.root).unwrap_or_default();
            let (headless, parking) = (vec![false; tree.members.len()], vec![true; tree.members.len()]);
            let cohorts = tree.members.iter().filter(|member| member.queue.is_none()).map(|cohort| Some(&cohort.name));
            let policy = cohorts.chain([None]).find_map(|scope| policies.get(&scope));
            self.trees.push(CohortTree {
                capacity: policy.map(|_| capacity(&tree)).unwrap_or_default(),
                policy: policy.map(|&policy| Box::new(policy.clone())),
                quota: tree,
                status,
                is_volcano,
                places,
                classes,
                has_heads: true,
                headless,
                parking,
            });
        }
        self.placing = (0..self.trees.len()).filter(|&tree| self.trees[tree].places).collect();
        self.changed = (0..self.trees.len()).collect();
    }

    pub(crate) fn tree_mut(&mut self, tree: usize) -> &mut Tree {
        &mut self.trees[tree].quota
    }

    pub(crate) fn status_mut(&mut self, tree: usize) -> &mut TreeStatus {
        self.hashes.changed(tree);
        &mut self.trees[tree].status
    }

    /// Keeps count as a queue goes from `before` to `after` classes.
    pub(crate) fn count_classes(&mut self, in_tree: TreePosition, before: usize, after: usize) {
        let cohort_tree = &mut self.trees[in_tree.tree];
        let was = (cohort_tree.is_crowded(), cohort_tree.has_many_classes());
        cohort_tree.classes = cohort_tree.classes + after - before;
        if was != (cohort_tree.is_crowded(), cohort_tree.has_many_classes()) {
            self.mark_tree(in_tree.tree);
        }
    }

    /// Makes the next cycle look at a queue.
    pub(crate) fn mark_queue(&mut self, in_tree: TreePosition) {
        self.trees[in_tree.tree].headless[in_tree.member] = false;
        self.changed.insert(in_tree.tree);
    }

    pub(crate) fn mark_tree(&mut self, tree: usize) {
        self.trees[tree].headless.fill(false);
        self.changed.insert(tree);
    }

    pub(crate) fn note_parking(&mut self, in_tree: TreePosition) {
        self.trees[in_tree.tree].parking[in_tree.member] = true;
    }

    /// Unparks every class of a tree. That gives a head only to a queue that had parked one.
    pub(crate) fn wake(&mut self, tree: usize, at: Seq) {
        let status = self.status_mut(tree);
        (status.woken_at, status.waits_for_nodes) = (at, false);
        let CohortTree { headless, parking, .. } = &mut self.trees[tree];
        headless.iter_mut().zip(parking).for_each(|(headless, parking)| *headless &= !std::mem::take(parking));
        self.changed.insert(tree);
    }

    pub(crate) fn mark_placing(&mut self) {
        self.changed.extend(self.placing.iter().filter(|&&tree| self.trees[tree].has_waiting()));
    }

    pub(crate) fn mark_nodes(&mut self) {
        self.nodes_changed = true;
    }

    pub(crate) fn note_idle(&mut self, idle: &Idle) {
        for in_tree in &idle.headless {
            self.trees[in_tree.tree].headless[in_tree.member] = true;
        }
        for &(tree, has_heads) in &idle.have_heads {
            self.trees[tree].has_heads = has_heads;
        }
        self.nodes_changed &= !idle.nodes;
        for tree in &idle.trees {
            self.changed.remove(tree);
        }
    }

    pub(crate) fn digest(&mut self, hasher: &mut Hasher) -> U256 {
        self.hashes.sum(|row| {
            self.trees
                .get(row)
                .map(|cohort_tree| hasher.hash(Sort::Tree, &(&cohort_tree.quota.root, &cohort_tree.status)))
        })
    }
}

fn capacity(tree: &Tree) -> Vec<i128> {
    let mut totals: BTreeMap<&Name, i128> = BTreeMap::new();
    tree.cells.iter().for_each(|cell| *totals.entry(&tree.slots[cell.slot].resource).or_default() += cell.nominal);
    tree.slots.iter().map(|slot| totals.get(&slot.resource).copied().unwrap_or(0)).collect()
}
