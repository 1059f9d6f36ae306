//! The table of live workloads.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Bound, Index};
use std::sync::Arc;

use ethnum::U256;
use slab::Slab;
use smallvec::SmallVec;

use super::row_index::RowIndex;
use super::{ClassId, QueueId, Timing};

use crate::demand;
use crate::model::digest::{Hasher, RowHashes, Sort};
use crate::model::{
    Admission, Amount, GangGap, Key, Name, Placement, PriorityRef, QueueRef, Resize, Seq, Status, Timestamp, Workload,
};
use crate::placement::Pods;

/// A row of the table. Rows are numbered differently after a restart, so no decision may depend on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkloadId(u32);

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) workload: Arc<Workload>,
    pub(crate) status: Status,
    pub(crate) links: Links,
}

/// Where an entry is indexed. All of it follows from the entry and the objects.
#[derive(Clone, Debug, Default)]
pub(crate) struct Links {
    pub(crate) attached: bool,
    pub(crate) held: Option<Box<Held>>,
    pub(crate) class: Option<ClassId>,
    pub(crate) not_queued: Option<Box<NotQueued>>,
    pub(crate) due: Option<Timestamp>,
    /// It runs with its minimum, and waits only for pods above that.
    pub(crate) wants_surplus: bool,
    /// Only while there is a SchedulingPolicy.
    pub(crate) timing: Option<Box<Timing>>,
}

/// The quota that a workload holds, by its queue's slots.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) queue: QueueId,
    pub(crate) charges: SmallVec<[(u32, Amount); 3]>,
    pub(crate) is_elastic: bool,
}

/// Why a pending workload is in no ClusterQueue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotQueued {
    MissingQueue(QueueRef),
    LocalQueueStopped(Name),
    MissingClusterQueue(Name),
    MissingPriorityClass(PriorityRef),
    MissingRuntimeClass(Name),
    IncompleteGang(GangGap),
    BackingOff(Timestamp),
}

/// A waiting workload's place in its queue; the smallest goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) priority: Reverse<i32>,
    pub(crate) wants_surplus: bool,
    pub(crate) queue_time: Timestamp,
    pub(crate) uid: Option<Name>,
    pub(crate) submitted: Seq,
    pub(crate) id: WorkloadId,
}

/// A workload that holds quota, ordered as a candidate for preemption.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holder {
    /// Not yet told to stop.
    pub(crate) running: bool,
    pub(crate) priority: i32,
    reserved_at: Reverse<Timestamp>,
    uid: Option<Name>,
    submitted: Seq,
    pub(crate) id: WorkloadId,
}

impl Entry {
    pub(crate) fn key(&self) -> &Key {
        &self.workload.key
    }

    pub(crate) fn admission(&self) -> Option<&Admission> {
        self.status.reservation.as_ref().map(|reservation| &*reservation.admission)
    }

    pub(crate) fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.admission().into_iter().flat_map(Admission::placements)
    }

    /// The same, each with whose it is.
    pub(crate) fn placed_pods(&self) -> impl Iterator<Item = (Option<Pods<'_>>, &Placement)> {
        self.admission().into_iter().flat_map(|admission| Pods::placed(&self.workload, admission))
    }

    /// Those of the PodSet at this place in its admission.
    pub(crate) fn pods(&self, held: usize) -> Option<Pods<'_>> {
        Pods::named(&self.workload, held, &self.admission()?.pod_sets[held].name)
    }

    /// For each run of ranks that takes room on the node, its placement and its pods.
    pub(crate) fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = (&'a Placement, u32)> {
        self.placements().flat_map(move |placed| {
            placed.runs.iter().filter(move |run| !run.done && run.node == node).map(move |run| (placed, run.pods))
        })
    }

    pub(crate) fn lease_node(&self) -> Option<Name> {
        self.status.lease.as_ref().map(|lease| lease.node.clone().unwrap_or_default())
    }

    pub(crate) fn is_evicting(&self) -> bool {
        self.status.reservation.as_ref().is_some_and(|reservation| reservation.eviction.is_some())
    }

    pub(crate) fn resize(&self) -> Option<&Resize> {
        self.status.reservation.as_ref()?.resize.as_deref()
    }

    /// For each PodSet of its admission, the pods that hold room.
    pub(crate) fn live_pods(&self) -> impl Iterator<Item = u32> + '_ {
        let pod_sets = self.admission().into_iter().flat_map(|admission| admission.pod_sets.iter().enumerate());
        pod_sets.map(|(index, held)| {
            // The spec no longer speaks of pods that it has replaced.
            let all_go = self.resize().is_some_and(|resize| resize.running.get(&held.name) == Some(&0));
            demand::live_pods(self.workload.spec.pod_set(index, &held.name).filter(|_| !all_go), held)
        })
    }

    pub(crate) fn local_queue(&self) -> Key {
        self.workload.local_queue()
    }

    pub(crate) fn rank(&self, id: WorkloadId) -> Rank {
        let Status { priority, queue_time, submitted, .. } = self.status;
        Rank {
            priority: Reverse(priority),
            wants_surplus: self.links.wants_surplus,
            queue_time,
            uid: self.workload.uid.clone(),
            submitted,
            id,
        }
    }

    pub(crate) fn holder(&self, id: WorkloadId) -> Option<Holder> {
        let reservation = self.status.reservation.as_ref()?;
        Some(Holder {
            running: reservation.eviction.is_none(),
            priority: self.status.priority,
            reserved_at: Reverse(reservation.at),
            uid: self.workload.uid.clone(),
            submitted: self.status.submitted,
            id,
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Workloads {
    rows: Slab<Entry>,
    by_key: RowIndex,
    in_key_order: BTreeMap<Key, WorkloadId>,
    spec_hashes: RowHashes,
    status_hashes: RowHashes,
}

impl Workloads {
    pub(crate) fn find(&self, key: &Key) -> Option<WorkloadId> {
        self.by_key.find(key, |row| self.rows[row as usize].key() == key).map(WorkloadId)
    }

    pub(crate) fn get(&self, id: WorkloadId) -> Option<&Entry> {
        self.rows.get(id.row())
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn from(&self, start: Bound<&Key>) -> impl Iterator<Item = (WorkloadId, &Entry)> + use<'_> {
        self.in_key_order.range((start, Bound::Unbounded)).map(|(_, &id)| (id, &self[id]))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (WorkloadId, &Entry)> {
        self.from(Bound::Unbounded)
    }

    pub(crate) fn in_namespace<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = (WorkloadId, &'a Entry)> {
        let from_first = self.from(Bound::Included(&Key::new(namespace.clone(), "")));
        from_first.take_while(move |(_, entry)| entry.key().namespace == *namespace)
    }

    pub(crate) fn insert(&mut self, workload: Arc<Workload>, status: Status) -> WorkloadId {
        let id = self.insert_unordered(workload, status);
        self.in_key_order.insert(self[id].key().clone(), id);
        id
    }

    /// For filling a table. [`Workloads::order_keys`] must follow, which is far cheaper than ordering each in turn.
    pub(crate) fn insert_unordered(&mut self, workload: Arc<Workload>, status: Status) -> WorkloadId {
        let row = self.rows.insert(Entry { workload, status, links: Links::default() });
        let id = WorkloadId(u32::try_from(row).expect("memory runs out before 2^32 workloads"));
        self.by_key.insert(self.rows[row].key(), id.0);
        self.spec_hashes.changed(row);
        self.status_hashes.changed(row);
        id
    }

    pub(crate) fn order_keys(&mut self) {
        self.in_key_order =
            self.rows.iter().map(|(row, entry)| (entry.key().clone(), WorkloadId(row as u32))).collect();
    }

    pub(crate) fn remove(&mut self, id: WorkloadId) -> Entry {
        let entry = self.rows.remove(id.row());
        self.by_key.remove(entry.key(), id.0);
        self.in_key_order.remove(entry.key());
        self.spec_hashes.changed(id.row());
        self.status_hashes.changed(id.row());
        entry
    }

    pub(crate) fn replace(&mut self, id: WorkloadId, workload: Arc<Workload>) -> Arc<Workload> {
        self.spec_hashes.changed(id.row());
        std::mem::replace(&mut self.rows[id.row()].workload, workload)
    }

    pub(crate) fn status_mut(&mut self, id: WorkloadId) -> &mut Status {
        self.status_hashes.changed(id.row());
        &mut self.rows[id.row()].status
    }

    pub(crate) fn links_mut(&mut self, id: WorkloadId) -> &mut Links {
        &mut self.rows[id.row()].links
    }

    pub(crate) fn digest(&mut self, hasher: &mut Hasher) -> U256 {
        let rows = &self.rows;
        let specs = self.spec_hashes.sum(|row| Some(hasher.hash(Sort::Workload, &rows.get(row)?.workload)));
        // The record that submitted a workload names it in fewer bytes than its key does.
        let statuses = self.status_hashes.sum(|row| Some(hasher.hash(Sort::Status, &rows.get(row)?.status)));
        specs.wrapping_add(statuses)
    }
}

impl WorkloadId {
    fn row(self) -> usize {
        self.0 as usize
    }
}

impl Index<WorkloadId> for Workloads {
    type Output = Entry;

    fn index(&self, id: WorkloadId) -> &Entry {
        &self.rows[id.row()]
    }
}
