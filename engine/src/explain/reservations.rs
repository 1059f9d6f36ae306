//! What is held for waiting workloads, and when they should start.

use crate::decide::policy::Group;
use crate::decide::policy::plan::{Plan, Plans};
use crate::model::{Admission, Key, Name, Timestamp};
use crate::state::{Entry, State};

#[derive(Clone, Debug)]
pub struct HeldRoom {
    pub workload: Key,
    pub since: Timestamp,
    /// The latest start, if all that it waits for ends as expected.
    pub start: Timestamp,
    /// The quota and the nodes, for its fewest pods.
    pub admission: Admission,
    /// It waits for quota, so other nodes than these would do as well.
    pub may_move: bool,
    /// Those that have its room now, the last to end first.
    pub waits_for: Vec<Occupant>,
}

#[derive(Clone, Debug)]
pub struct Occupant {
    pub workload: Key,
    pub end: Timestamp,
    /// It has no time limit, and nobody is to stop it.
    pub is_estimate: bool,
}

impl State {
    /// Within each tree, the one that comes first is first.
    pub fn reservations(&self) -> Vec<HeldRoom> {
        let trees = (0..self.cohort_trees.all().len()).filter(|_| self.has_policy());
        let groups: std::collections::BTreeSet<Group> = trees.map(|tree| Group::of(self, tree)).collect();
        groups.into_iter().flat_map(|group| self.reservations_in(group)).collect()
    }

    pub fn reservation_of(&self, key: &Key) -> Option<HeldRoom> {
        let entry = &self.workloads[self.workloads.find(key)?];
        let class = entry.status.reserved_since().and(entry.links.class)?;
        let group = Group::of(self, self.queues[self.classes[class].key.queue].in_tree?.tree);
        self.reservations_in(group).into_iter().find(|held| held.workload == *key)
    }

    fn reservations_in(&self, group: Group) -> Vec<HeldRoom> {
        let plans = Plans::of(self, group, &group.reserved(self));
        let held = |plan: &Plan| {
            let admission = plan.evaluation.admission(self, &plan.head, plan.evaluation.placed.clone());
            let ended = plan.ended().iter().rev().filter(|end| end.time > Timestamp::MIN);
            let mut nodes: Vec<&Name> = admission.placements().flat_map(|it| &it.runs).map(|run| &run.node).collect();
            nodes.sort_unstable();
            let is_in_the_way = |entry: &Entry| match plan.movable.is_none() && !nodes.is_empty() {
                true => entry.placements().flat_map(|it| &it.runs).any(|run| nodes.binary_search(&&run.node).is_ok()),
                false => self.shares_quota(entry, plan),
            };
            let occupants = ended
                .map(|end| ((end.time, end.is_victim), &self.workloads[end.id]))
                .filter(|(_, entry)| is_in_the_way(entry));
            let occupant = |((end, is_victim), entry): ((Timestamp, bool), &Entry)| Occupant {
                workload: entry.key().clone(),
                end,
                is_estimate: !is_victim
                    && !entry.is_evicting()
                    && entry.links.timing.as_ref().is_none_or(|timing| timing.limit.is_none()),
            };
            HeldRoom {
                workload: plan.head.entry.key().clone(),
                since: plan.head.entry.status.reserved_since().unwrap_or(self.now()),
                start: plan.start,
                may_move: plan.movable.is_some(),
                waits_for: occupants.map(occupant).collect(),
                admission,
            }
        };
        plans.made.iter().map(held).collect()
    }

    fn shares_quota(&self, entry: &Entry, plan: &Plan) -> bool {
        let (cells, usage) = (&plan.head.cohort_tree.quota.cells, &plan.evaluation.flavors.usage);
        entry.links.held.iter().any(|held| {
            let in_tree = self.queues[held.queue].in_tree.filter(|in_tree| in_tree.tree == plan.head.in_tree.tree);
            let mut slots =
                held.charges.iter().filter_map(|&(slot, _)| Some(cells[in_tree?.first_cell + slot as usize].slot));
            slots.any(|slot| usage.iter().any(|&(cell, _)| cells[cell].slot == slot))
        })
    }
}
