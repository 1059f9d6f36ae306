//! Waiting workloads, grouped into classes of equivalent ones that are parked and woken together.

use std::collections::BTreeSet;
use std::ops::Index;

use ethnum::U256;
use slab::Slab;

use super::flavor_match::{self, Part};
use super::row_index::RowIndex;
use super::{Floor, ListedClass, Queue, QueueId, Queues, Rank};
use crate::demand::Shape;
use crate::model::digest::{Hasher, RowHashes, Sort};
use crate::model::{Amount, Key, Seq, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClassId(u32);

#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub(crate) key: ClassKey,
    pub(crate) shape: Shape,
    pub(crate) parts: Box<[Part]>,
    /// Apart from the rest, since most classes of a varied backlog have one member and a set would dwarf it.
    pub(crate) first: Rank,
    pub(crate) rest: BTreeSet<Rank>,
    pub(crate) verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClassKey {
    pub(crate) queue: QueueId,
    /// The LocalQueue, in a queue that orders by usage.
    pub(crate) lane: Option<Box<Key>>,
    pub(crate) priority: i32,
    pub(crate) fingerprint: [u8; 16],
    /// Why it has a class to itself, and the record that submitted it.
    pub(crate) alone: Option<(OwnClass, Seq)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub(crate) enum OwnClass {
    NamespaceNotSelected,
    InvalidRequests,
    /// It runs, and waits only for its added pods.
    Growing,
    /// As for `Status::shunned`.
    Shunned,
}

impl Class {
    pub(crate) fn alone(&self) -> Option<OwnClass> {
        self.key.alone.map(|(why, _)| why)
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.alone(), Some(OwnClass::NamespaceNotSelected | OwnClass::InvalidRequests))
    }

    /// No amount of free quota would admit it.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.is_refused() || self.shape.overflow.is_some() || self.parts.iter().any(|part| part.uncovered)
    }

    pub(crate) fn is_parked(&self, woken_at: Seq) -> bool {
        !self.is_listed() || self.verdict.and_then(|verdict| verdict.parked_at).is_some_and(|at| at > woken_at)
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &Rank> {
        std::iter::once(&self.first).chain(&self.rest)
    }

    /// No release can help a workload from the wrong namespace, so once parked it leaves its lane.
    fn is_listed(&self) -> bool {
        self.alone() != Some(OwnClass::NamespaceNotSelected)
            || self.verdict.is_none_or(|verdict| verdict.parked_at.is_none())
    }

    /// Any one part gives a valid floor; the one with the most pods is likely to give the highest.
    fn floor(&self, queue: &Queue) -> Floor {
        let least = |member: usize| self.shape.pod_sets[member].min_count;
        let hopeless = self.is_hopeless();
        let resources = queue.groups().iter().map(|group| group.resources.len());
        let mut floor = Floor::from_elem(if hopeless { Amount::MAX } else { 0 }, resources.clone().sum());
        let largest =
            self.parts.iter().max_by_key(|part| part.members.iter().map(|&member| least(member.into())).max());
        for group in largest.filter(|_| !hopeless).into_iter().flat_map(Part::groups) {
            let offset: usize = resources.clone().take(group[0].group.into()).sum();
            for (resource, amount) in flavor_match::amounts(group, least) {
                floor[offset + resource] = Amount::try_from(amount).unwrap_or(Amount::MAX);
            }
        }
        floor
    }

    pub(crate) fn lane(&self) -> Key {
        self.key.lane.as_deref().cloned().unwrap_or_default()
    }

    fn list(&self, id: ClassId, queue: &mut Queue) {
        let place = ListedClass { rank: self.first.clone(), class: id, floor: self.floor(queue) };
        queue.lanes.entry(self.lane()).or_default().insert(place);
        queue.classes += 1;
        queue.refused += usize::from(self.is_refused());
    }

    fn unlist(&self, queue: &mut Queue) {
        let key = self.lane();
        let lane = queue.lanes.get_mut(&key).expect("a listed class has a lane");
        lane.remove(&self.first);
        if lane.is_empty() {
            queue.lanes.remove(&key);
        }
        queue.classes -= 1;
        queue.refused -= usize::from(self.is_refused());
    }

    /// Makes `rank` the first member, and returns the one that was.
    fn lead_with(&mut self, rank: Rank, queue: &mut Queue) -> Rank {
        let lane = queue.lanes.get_mut(&self.lane()).expect("a class of several workloads is listed");
        let place = lane.remove(&self.first);
        lane.insert(ListedClass { rank: rank.clone(), ..place });
        std::mem::replace(&mut self.first, rank)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Classes {
    /// Boxed, or growing the table would briefly need its memory twice.
    rows: Slab<Box<Class>>,
    by_key: RowIndex,
    hashes: RowHashes,
}

impl Classes {
    pub(crate) fn find(&self, key: &ClassKey) -> Option<ClassId> {
        self.by_key.find(key, |row| self.rows[row as usize].key == *key).map(ClassId)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Class> {
        self.rows.iter().map(|(_, class)| &**class)
    }

    pub(crate) fn found(&mut self, class: Class, queue: &mut Queue) -> ClassId {
        let id = ClassId(u32::try_from(self.rows.vacant_key()).expect("memory runs out before 2^32 classes"));
        class.list(id, queue);
        self.by_key.insert(&class.key, id.0);
        self.rows.insert(Box::new(class));
        id
    }

    pub(crate) fn join(&mut self, id: ClassId, rank: Rank, queue: &mut Queue) {
        let class = &mut self.rows[id.row()];
        let later = if rank < class.first { class.lead_with(rank, queue) } else { rank };
        class.rest.insert(later);
    }

    pub(crate) fn leave(&mut self, id: ClassId, rank: &Rank, queue: &mut Queue) {
        let class = &mut self.rows[id.row()];
        if class.first.id != rank.id {
            class.rest.remove(rank);
        } else if let Some(next) = class.rest.pop_first() {
            class.lead_with(next, queue);
        } else {
            let class = self.rows.remove(id.row());
            if class.is_listed() {
                class.unlist(queue);
            }
            self.by_key.remove(&class.key, id.0);
            self.hashes.changed(id.row());
        }
    }

    pub(crate) fn set_verdict(&mut self, id: ClassId, verdict: Verdict, queue: &mut Queue) {
        let class = &mut self.rows[id.row()];
        let was_listed = class.is_listed();
        class.verdict = Some(verdict);
        if was_listed && !class.is_listed() {
            class.unlist(queue);
        }
        self.hashes.changed(id.row());
    }

    pub(crate) fn set_parts(&mut self, id: ClassId, parts: Box<[Part]>) {
        self.rows[id.row()].parts = parts;
    }

    /// To be called once the parts of a queue's classes follow its new spec.
    pub(crate) fn refresh_floors(&self, queue: &mut Queue) {
        let mut lanes = std::mem::take(&mut queue.lanes);
        lanes.values_mut().for_each(|lane| lane.refresh_floors(|class| self[class].floor(queue)));
        queue.lanes = lanes;
    }

    pub(crate) fn digest(&mut self, queues: &Queues, hasher: &mut Hasher) -> U256 {
        self.hashes.sum(|row| {
            let class = self.rows.get(row)?;
            let ClassKey { queue, lane, priority, fingerprint, alone } = &class.key;
            Some(hasher.hash(Sort::Class, &(&queues[*queue].name, lane, priority, fingerprint, alone, class.verdict?)))
        })
    }
}

impl ClassId {
    fn row(self) -> usize {
        self.0 as usize
    }
}

impl Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        &self.rows[id.row()]
    }
}
