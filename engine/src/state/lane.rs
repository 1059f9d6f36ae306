//! The classes of a queue in the order of their first workloads.
//!
//! They are kept in chunks, each with the least that any of its classes needs, so that a search for a class that
//! could fit passes over most of a long backlog without looking at it.

use smallvec::SmallVec;

use super::{ClassId, Rank};
use crate::model::Amount;

const CHUNK_LIMIT: usize = 128;

/// For each resource of a queue's groups, in order, an amount without which a class cannot be admitted.
pub(crate) type Floor = SmallVec<[Amount; 3]>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Lane {
    chunks: Vec<Chunk>,
}

#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    /// Never empty.
    pub(crate) places: Vec<ListedClass>,
    pub(crate) floor: Floor,
}

#[derive(Clone, Debug)]
pub(crate) struct ListedClass {
    pub(crate) rank: Rank,
    pub(crate) class: ClassId,
    pub(crate) floor: Floor,
}

impl Lane {
    pub(crate) fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = &ListedClass> {
        self.chunks.iter().flat_map(|chunk| &chunk.places)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub(crate) fn insert(&mut self, place: ListedClass) {
        if self.chunks.is_empty() {
            return self.chunks.push(Chunk::of(vec![place]));
        }
        let index = self.chunk_for(&place.rank);
        let chunk = &mut self.chunks[index];
        lower(&mut chunk.floor, &place.floor);
        let at = chunk.places.partition_point(|other| other.rank < place.rank);
        chunk.places.insert(at, place);
        if chunk.places.len() == CHUNK_LIMIT {
            let upper = Chunk::of(chunk.places.split_off(CHUNK_LIMIT / 2));
            chunk.places.shrink_to_fit();
            chunk.refresh_floor();
            self.chunks.insert(index + 1, upper);
        }
    }

    pub(crate) fn remove(&mut self, rank: &Rank) -> ListedClass {
        let index = self.chunk_for(rank);
        let chunk = &mut self.chunks[index];
        let at = chunk.places.binary_search_by(|place| place.rank.cmp(rank)).expect("a listed class is in its lane");
        let place = chunk.places.remove(at);
        if chunk.places.is_empty() {
            self.chunks.remove(index);
        } else {
            chunk.refresh_floor();
        }
        place
    }

    pub(crate) fn refresh_floors(&mut self, floor_of: impl Fn(ClassId) -> Floor) {
        for chunk in &mut self.chunks {
            chunk.places.iter_mut().for_each(|place| place.floor = floor_of(place.class));
            chunk.refresh_floor();
        }
    }

    fn chunk_for(&self, rank: &Rank) -> usize {
        self.chunks.partition_point(|chunk| chunk.places[0].rank <= *rank).saturating_sub(1)
    }
}

impl Chunk {
    fn of(places: Vec<ListedClass>) -> Chunk {
        let mut chunk = Chunk { places, floor: Floor::new() };
        chunk.refresh_floor();
        chunk
    }

    fn refresh_floor(&mut self) {
        self.floor.clone_from(&self.places[0].floor);
        for place in &self.places[1..] {
            lower(&mut self.floor, &place.floor);
        }
    }
}

fn lower(floor: &mut Floor, other: &Floor) {
    for (least, &amount) in floor.iter_mut().zip(other) {
        *least = amount.min(*least);
    }
}
