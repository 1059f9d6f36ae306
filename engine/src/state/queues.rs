//! ClusterQueues as the engine works with them: who holds their quota and who waits for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use ethnum::U256;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Held, Holder, Lane, WorkloadId, Workloads};
use crate::gangs::volcano::Standing;
use crate::model::digest::{Hasher, RowHashes, Sort};
use crate::model::{ClusterQueue, Key, Name, PreemptionPolicy, QueueingStrategy, ResourceGroup, StopPolicy};
use crate::quota::{CellId, MemberId, QueueId, QueueQuota, Slot};

#[derive(Clone, Debug, Default)]
pub(crate) struct Queue {
    pub(crate) name: Name,
    /// `None` while no such queue exists. An adopted admission may still be charged to it.
    pub(crate) spec: Option<Arc<ClusterQueue>>,
    /// Deleted, but its last spec stands while anything holds its quota.
    pub(crate) terminating: bool,
    pub(crate) is_volcano: bool,
    pub(crate) standing: Standing,
    pub(crate) inactive: Option<Inactivity>,
    /// Every flavor has a topology.
    pub(crate) always_places: bool,
    /// Some flavor has a topology.
    pub(crate) places: bool,
    pub(crate) in_tree: Option<TreePosition>,

    /// Only ever added to, so that a workload's charges stay valid when the spec changes.
    pub(crate) slots: Vec<Slot>,
    /// The slot of each resource of each flavor of each group of the spec.
    pub(crate) layout: Vec<Vec<Vec<usize>>>,
    pub(crate) usage: Vec<i128>,
    usage_by_priority: BTreeMap<i32, PriorityUsage>,
    pub(crate) holders: BTreeSet<Holder>,
    /// The running ones that could lose some pods and go on, or are losing some.
    pub(crate) elastic: BTreeSet<Holder>,

    /// One for each LocalQueue if it orders by usage, and otherwise a single one under the default key.
    pub(crate) lanes: BTreeMap<Key, Lane>,
    pub(crate) waiting: usize,
    pub(crate) classes: usize,
    /// Classes in its lanes that hold one workload that is refused before any flavor is tried.
    pub(crate) refused: usize,
    pub(crate) sticky: Option<WorkloadId>,
    /// Its waiting workloads for which room is held, in no meaningful order.
    pub(crate) reserved: Vec<WorkloadId>,
    /// Workloads whose scan positions are not yet marked outdated.
    pub(crate) scanning: Vec<WorkloadId>,
}

/// The usage of the holders of one priority.
#[derive(Clone, Debug, Default)]
struct PriorityUsage {
    holders: usize,
    usage: SmallVec<[i128; 3]>,
}

/// A queue's place in the cohort trees.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TreePosition {
    pub(crate) tree: usize,
    pub(crate) member: MemberId,
    pub(crate) first_cell: CellId,
}

/// Why a ClusterQueue admits nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inactivity {
    Stopped(StopPolicy),
    Terminating,
    MissingFlavor(Name),
    MissingTopology { flavor: Name, topology: Name },
    MissingCheck(Name),
    InactiveCheck(Name),
}

impl Queue {
    /// The spec of a queue that has not been deleted.
    pub(crate) fn live_spec(&self) -> Option<&Arc<ClusterQueue>> {
        self.spec.as_ref().filter(|_| !self.terminating)
    }

    pub(crate) fn groups(&self) -> &[ResourceGroup] {
        self.spec.as_ref().map_or(&[], |spec| &spec.groups)
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.strategy == QueueingStrategy::StrictFifo)
    }

    pub(crate) fn set_spec(&mut self, spec: Option<Arc<ClusterQueue>>) {
        self.layout.clear();
        for group in spec.iter().flat_map(|spec| &spec.groups) {
            let mut slots_of = |flavor| group.resources.iter().map(|resource| self.slot(flavor, resource)).collect();
            let flavors = group.flavors.iter().map(|quotas| slots_of(&quotas.flavor)).collect();
            self.layout.push(flavors);
        }
        self.spec = spec;
    }

    /// Adds the slot if it is new, after which the cohort trees must be built again.
    pub(crate) fn slot(&mut self, flavor: &Name, resource: &Name) -> usize {
        self.slots.iter().position(|slot| slot.resource == *resource && slot.flavor == *flavor).unwrap_or_else(|| {
            self.slots.push(Slot { flavor: flavor.clone(), resource: resource.clone() });
            self.usage.push(0);
            self.slots.len() - 1
        })
    }

    /// By slot, no less than all that one of its workloads with this priority may preempt within it.
    pub(crate) fn preemptible_usage(&self, priority: i32) -> SmallVec<[i128; 8]> {
        let bands = match self.spec.as_ref().map(|spec| spec.preemption.within_queue) {
            None | Some(PreemptionPolicy::Never) => None,
            Some(PreemptionPolicy::LowerPriority) => Some(self.usage_by_priority.range(..priority)),
            Some(PreemptionPolicy::LowerOrNewerEqualPriority) => Some(self.usage_by_priority.range(..=priority)),
            Some(PreemptionPolicy::Any) => Some(self.usage_by_priority.range(..)),
        };
        let mut sums = SmallVec::from_elem(0, self.slots.len());
        for (_, band) in bands.into_iter().flatten() {
            sums.iter_mut().zip(&band.usage).for_each(|(sum, used)| *sum += used);
        }
        sums
    }

    pub(crate) fn hold(&mut self, holder: Holder, held: &Held) {
        let band = self.usage_by_priority.entry(holder.priority).or_default();
        band.holders += 1;
        band.usage.resize(self.usage.len(), 0);
        for &(slot, amount) in &held.charges {
            self.usage[slot as usize] += i128::from(amount);
            band.usage[slot as usize] += i128::from(amount);
        }
        self.elastic.extend(held.is_elastic.then(|| holder.clone()));
        self.holders.insert(holder);
    }

    pub(crate) fn release(&mut self, holder: &Holder, held: &Held) {
        let band = self.usage_by_priority.get_mut(&holder.priority).expect("a holder is in the band of its priority");
        band.holders -= 1;
        for &(slot, amount) in &held.charges {
            self.usage[slot as usize] -= i128::from(amount);
            band.usage[slot as usize] -= i128::from(amount);
        }
        if band.holders == 0 {
            self.usage_by_priority.remove(&holder.priority);
        }
        if held.is_elastic {
            self.elastic.remove(holder);
        }
        self.holders.remove(holder);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Queues {
    rows: Vec<Queue>,
    by_name: HashMap<Name, QueueId>,
    in_name_order: BTreeMap<Name, QueueId>,
    hashes: RowHashes,
}

impl Queues {
    pub(crate) fn find(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn find_or_add(&mut self, name: &Name) -> QueueId {
        self.find(name).unwrap_or_else(|| {
            let id = QueueId(self.rows.len());
            self.rows.push(Queue { name: name.clone(), ..Queue::default() });
            self.by_name.insert(name.clone(), id);
            self.in_name_order.insert(name.clone(), id);
            id
        })
    }

    pub(crate) fn in_name_order(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.in_name_order.values().map(|&id| (id, &self[id]))
    }

    /// Those that exist, in name order.
    pub(crate) fn quotas(&self) -> impl Iterator<Item = QueueQuota<'_>> {
        self.in_name_order().filter_map(|(id, queue)| {
            let Queue { name, slots, usage, .. } = queue;
            Some(QueueQuota {
                id,
                name,
                spec: queue.spec.as_deref()?,
                is_active: queue.inactive.is_none(),
                slots,
                usage,
            })
        })
    }

    pub(crate) fn set_sticky(&mut self, id: QueueId, sticky: Option<WorkloadId>) {
        self.rows[id.0].sticky = sticky;
        self.hashes.changed(id.0);
    }

    pub(crate) fn set_terminating(&mut self, id: QueueId, terminating: bool) {
        self.rows[id.0].terminating = terminating;
        self.hashes.changed(id.0);
    }

    pub(crate) fn digest(&mut self, workloads: &Workloads, hasher: &mut Hasher) -> U256 {
        self.hashes.sum(|row| {
            let queue = &self.rows[row];
            let sticky = queue.sticky.map(|id| workloads[id].key());
            let last_spec = queue.spec.as_ref().filter(|_| queue.terminating);
            (sticky.is_some() || last_spec.is_some())
                .then(|| hasher.hash(Sort::Queue, &(&queue.name, sticky, last_spec)))
        })
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.rows[id.0]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.rows[id.0]
    }
}
