//! Reading a state from outside the engine.

use std::ops::Bound;
use std::sync::Arc;

use super::{Entry, Inactivity, NotQueued, State};

use crate::model::{
    Amounts, Key, Kind, LogId, Name, NameMap, Object, Position, SchedulingPolicy, Seq, Settings, Status, Timestamp,
    Verdict, Workload,
};
use crate::placement::{Domains, NodeUsage};
use crate::quota::{Ledger, MemberId, Share, UNLIMITED};

/// A workload that has not finished.
#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub(crate) state: &'a State,
    pub(crate) entry: &'a Entry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Pending,
    QuotaReserved,
    Admitted,
    Evicting,
    Finished,
    Inactive,
}

/// A ClusterQueue or a cohort, with its quota as it stands.
#[derive(Clone, Debug)]
pub struct QuotaHolder {
    pub name: Name,
    pub is_cohort: bool,
    pub parent: Option<Name>,
    /// 0 for the root of a tree.
    pub depth: u32,
    pub inactive: Option<Inactivity>,
    pub share: Share,
    pub slots: Vec<SlotUsage>,
    /// Workloads that hold its quota, and that wait for it; 0 for a cohort.
    pub holding: usize,
    pub waiting: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotUsage {
    pub flavor: Name,
    pub resource: Name,
    pub nominal: i128,
    /// For a cohort, with what its children lend.
    pub total: i128,
    pub used: i128,
    /// Of `total`, what it never lends.
    pub kept: i128,
    pub borrowing_limit: Option<i128>,
    /// What a workload could be given now.
    pub free: i128,
    /// What it could use with the rest of its tree idle.
    pub ceiling: i128,
}

impl Status {
    /// Of a workload that has not finished.
    pub fn phase(&self) -> Phase {
        match &self.reservation {
            Some(reservation) if reservation.eviction.is_some() => Phase::Evicting,
            Some(reservation) if reservation.admitted_at.is_some() => Phase::Admitted,
            Some(_) => Phase::QuotaReserved,
            None if self.inactive.is_some() => Phase::Inactive,
            None => Phase::Pending,
        }
    }
}

impl<'a> Live<'a> {
    pub fn workload(&self) -> &'a Arc<Workload> {
        &self.entry.workload
    }

    pub fn status(&self) -> &'a Status {
        &self.entry.status
    }

    /// The pods of its admission that are not done.
    pub fn pods_holding_room(&self) -> u64 {
        self.entry.live_pods().map(u64::from).sum()
    }

    /// Why it is pending in no ClusterQueue.
    pub fn not_queued(&self) -> Option<&'a NotQueued> {
        self.entry.links.not_queued.as_deref()
    }

    /// The ClusterQueue that it runs or waits in.
    pub fn cluster_queue(&self) -> Option<&'a Name> {
        let links = &self.entry.links;
        let waits_in = links.class.map(|class| self.state.classes[class].key.queue);
        links.held.as_ref().map(|held| held.queue).or(waits_in).map(|queue| &self.state.queues[queue].name)
    }

    /// Why the ClusterQueue that it waits in admits nothing.
    pub fn queue_inactivity(&self) -> Option<&'a Inactivity> {
        self.state.queues[self.state.classes[self.entry.links.class?].key.queue].inactive.as_ref()
    }

    /// Whether it waits in a ClusterQueue, for all its pods or for added ones.
    pub fn is_queued(&self) -> bool {
        self.entry.links.class.is_some()
    }

    /// What a cycle last decided of it or of an equivalent workload.
    pub fn verdict(&self) -> Option<Verdict> {
        self.state.classes[self.entry.links.class?].verdict
    }

    /// Whether it waits for a change before it is tried again.
    pub fn is_parked(&self) -> bool {
        let class = self.entry.links.class.map(|class| &self.state.classes[class]);
        class.is_some_and(|class| {
            self.state.woken_at(&self.state.queues[class.key.queue].name).is_some_and(|at| class.is_parked(at))
        })
    }
}

impl State {
    pub fn log(&self) -> LogId {
        self.log
    }

    /// The revision in force.
    pub fn rules(&self) -> u32 {
        self.revision
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// When a cycle next has timer-driven work, which may be already.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let sharing = self.catalog.configuration().usage_sharing.as_ref();
        let sample = sharing.and_then(|sharing| self.recent_usage.next_sample(sharing));
        let upkeep = self.due.first().map(|&(time, ..)| time);
        upkeep.into_iter().chain(sample).chain(self.next_retry()).min().filter(|_| !self.settings.observe)
    }

    /// When a waiting workload is next tried again although nothing has changed.
    pub fn next_retry(&self) -> Option<Timestamp> {
        let rested = self.owed_searches().next().map(|(until, _)| until);
        rested.into_iter().chain(self.retries.first().map(|&(time, ..)| time)).min()
    }

    pub fn object(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.catalog.get(kind, key)
    }

    /// In key order.
    pub fn objects(&self, kind: Kind, start: Bound<&Key>) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.catalog.from(kind, start)
    }

    pub fn workload(&self, key: &Key) -> Option<Live<'_>> {
        self.workloads.find(key).map(|id| Live { state: self, entry: &self.workloads[id] })
    }

    /// In key order.
    pub fn workloads(&self, start: Bound<&Key>) -> impl Iterator<Item = Live<'_>> + use<'_> {
        self.workloads.from(start).map(|(_, entry)| Live { state: self, entry })
    }

    /// The workloads that a runner has claimed, in no meaningful order.
    pub fn leased(&self) -> impl Iterator<Item = Live<'_>> {
        self.leased.values().flatten().map(|&id| Live { state: self, entry: &self.workloads[id] })
    }

    /// Those that hold room on a node, in no meaningful order.
    pub fn workloads_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = Live<'a>> {
        let holders =
            self.queues.in_name_order().flat_map(|(_, queue)| &queue.holders).map(|holder| &self.workloads[holder.id]);
        holders.filter(move |entry| entry.pods_on(node).next().is_some()).map(|entry| Live { state: self, entry })
    }

    pub fn workload_count(&self) -> usize {
        self.workloads.len()
    }

    /// For each PodSet, what one pod takes of quota under the present LimitRanges and Configuration.
    pub fn pod_requests(&self, workload: &Workload) -> Vec<Amounts> {
        let defaults = self.catalog.pod_defaults(&workload.key.namespace, self.rules);
        let status = self.workload(&workload.key).map(|live| live.status());
        let actual = |name: &Name| status?.actual_pod(name);
        let pod_sets = workload.spec.pod_sets.iter();
        pod_sets
            .map(|pod_set| defaults.of_quota(&pod_set.template, actual(&pod_set.name)).unwrap_or_default())
            .collect()
    }

    /// The Pods of a gang, in name order.
    pub fn gang(&self, workload: &Key) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.gangs.get(workload).into_iter().flat_map(|pods| pods.values())
    }

    /// Every cohort and ClusterQueue, Volcano's included, each tree depth first.
    pub fn quota_holders(&self) -> impl Iterator<Item = QuotaHolder> + '_ {
        self.cohort_trees.all().iter().flat_map(move |cohort_tree| {
            let mut stack = vec![0];
            std::iter::from_fn(move || {
                let member = stack.pop()?;
                stack.extend(cohort_tree.quota.members[member].children.iter().rev());
                Some(self.quota_holder(&Ledger::over(&cohort_tree.quota), member))
            })
        })
    }

    /// A ClusterQueue and then the cohorts above it; empty if there is no such queue.
    pub fn quota_path(&self, queue: &str) -> Vec<QuotaHolder> {
        let Some(in_tree) = self.queues.find(queue).and_then(|queue| self.queues[queue].in_tree) else {
            return Vec::new();
        };
        let tree = &self.cohort_trees.all()[in_tree.tree].quota;
        tree.path(in_tree.member).map(|member| self.quota_holder(&Ledger::over(tree), member)).collect()
    }

    /// The nearest first.
    pub fn cohorts_above(&self, queue: &str) -> impl Iterator<Item = &Name> + use<'_> {
        let in_tree = self.queues.find(queue).and_then(|queue| self.queues[queue].in_tree);
        in_tree.into_iter().flat_map(|in_tree| {
            let tree = &self.cohort_trees.all()[in_tree.tree].quota;
            tree.path(in_tree.member).skip(1).map(|member| &tree.members[member].name)
        })
    }

    pub fn cohort(&self, name: &str) -> Option<QuotaHolder> {
        self.cohort_trees.all().iter().find_map(|cohort_tree| {
            let member =
                cohort_tree.quota.members.iter().position(|member| member.queue.is_none() && member.name == name)?;
            Some(self.quota_holder(&Ledger::over(&cohort_tree.quota), member))
        })
    }

    /// How many ClusterQueues a policy governs.
    pub fn queues_under(&self, policy: &SchedulingPolicy) -> usize {
        let trees = self.cohort_trees.all().iter().filter(|tree| tree.policy.as_deref() == Some(policy));
        trees.map(|tree| tree.queues().count()).sum()
    }

    /// The last record that could have helped a workload waiting in this ClusterQueue.
    pub fn woken_at(&self, queue: &str) -> Option<Seq> {
        let in_tree = self.queues[self.queues.find(queue)?].in_tree?;
        Some(self.cohort_trees.all()[in_tree.tree].status.woken_at)
    }

    /// A LocalQueue's decaying average of usage, in thousandths of an amount.
    pub fn recent_usage(&self, local_queue: &Key) -> NameMap<u128> {
        self.recent_usage.thousandths(local_queue)
    }

    pub fn node_usage(&self, node: &str) -> NodeUsage {
        self.fleet.node_usage(node)
    }

    /// The levels of a Topology, or of [`HYPERNODE_TOPOLOGY`](crate::model::HYPERNODE_TOPOLOGY), and each node's path.
    pub fn domains(&self, topology: &str) -> Option<Domains> {
        self.fleet.domains(topology)
    }

    fn quota_holder(&self, ledger: &Ledger, id: MemberId) -> QuotaHolder {
        let tree = ledger.tree;
        let member = &tree.members[id];
        let queue = member.queue.map(|queue| &self.queues[queue]);
        let declared = |index: usize| {
            queue.is_some_and(|queue| queue.layout.iter().flatten().flatten().any(|&slot| slot == index))
        };
        let shown = member
            .cells
            .clone()
            .filter(|&cell| tree.cells[cell].total > 0 || ledger.used(cell) > 0 || declared(cell - member.cells.start));
        let mut slots: Vec<SlotUsage> = shown.map(|cell| slot_usage(ledger, cell)).collect();
        slots.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
        QuotaHolder {
            name: member.name.clone(),
            is_cohort: queue.is_none(),
            parent: member.parent.map(|parent| tree.members[parent].name.clone()),
            depth: member.depth,
            inactive: queue.and_then(|queue| queue.inactive.clone()),
            share: ledger.share(id),
            slots,
            holding: queue.map_or(0, |queue| queue.holders.len()),
            waiting: queue.map_or(0, |queue| queue.waiting),
        }
    }
}

fn slot_usage(ledger: &Ledger, id: usize) -> SlotUsage {
    let cell = &ledger.tree.cells[id];
    let slot = &ledger.tree.slots[cell.slot];
    SlotUsage {
        flavor: slot.flavor.clone(),
        resource: slot.resource.clone(),
        nominal: cell.nominal,
        total: cell.total,
        used: ledger.used(id),
        kept: cell.kept,
        borrowing_limit: Some(cell.borrowing_limit).filter(|&limit| limit != UNLIMITED),
        free: ledger.free(id),
        ceiling: cell.ceiling,
    }
}
