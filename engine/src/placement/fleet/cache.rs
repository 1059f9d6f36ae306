//! Keeps the tables of recent pod shapes, and brings one up to date by redoing only the nodes that changed.
//!
//! A table always equals one made afresh, so what is cached changes no answer and no count of steps.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, MutexGuard};

use foldhash::fast::FixedState;

use super::eligibility::Filter;
use super::nodes::{Demand, Journal, Nodes, Slot};
use super::room::{MOST_PODS, Overlay, Room};
use super::table::Table;
use super::tree::{Grains, Tree};
use crate::model::{Name, NodeRules};

#[derive(Default)]
pub(crate) struct SharedCache(Mutex<Cache>);

#[derive(Default)]
pub(crate) struct Cache {
    pools: Vec<Pool>,
    clock: u64,
    /// Roughly in nodes, over all tables.
    size: usize,
    /// Steps spent on building, since they were last taken.
    work: u64,
}

/// Valid while the cache stays locked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct TableId {
    pool: usize,
    shape: usize,
}

/// The nodes that are open to pods with one flavor and one set of rules.
struct Pool {
    hash: u64,
    flavor: Name,
    rules: NodeRules,
    tier_depth: usize,
    lasting: bool,
    eligible: Vec<bool>,
    /// The comparisons that it takes to tell whether a node is eligible.
    tests: usize,
    used: u64,
    seen: u64,
    shapes: Vec<Shape>,
}

struct Shape {
    hash: u64,
    demand: Demand,
    grains: Grains,
    on_empty: bool,
    used: u64,
    table: Table,
    seen: u64,
    /// For the working copy's overlay and the search's own.
    followed: [Followed; 2],
}

#[derive(Default)]
struct Followed {
    id: u64,
    /// A copy of the overlay's journal so far, to undo it by once it is gone.
    slots: Vec<Slot>,
}

/// About 64 MiB, or 512 tables of a small cluster.
const MOST_SIZE: usize = 6 << 20;
const LEAST_TABLE_SIZE: usize = MOST_SIZE / 512;
const MOST_POOL_BYTES: usize = 128 << 20;
const BYTES_PER_TEST: usize = 32;
const FEW_TESTS: usize = 16;

impl TableId {
    /// Whether the two have one flavor and one set of rules.
    pub(crate) fn has_same_nodes(self, other: TableId) -> bool {
        self.pool == other.pool
    }
}

impl SharedCache {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Cache> {
        let mut cache = self.0.lock().unwrap_or_else(|poisoned| {
            self.0.clear_poison();
            let mut cache = poisoned.into_inner();
            *cache = Cache::default();
            cache
        });
        if cache.size > MOST_SIZE {
            cache.drop_older_half();
        }
        cache
    }
}

impl Clone for SharedCache {
    fn clone(&self) -> SharedCache {
        SharedCache::default()
    }
}

impl Cache {
    /// Call [`Cache::catch_up`] before reading the table.
    pub(crate) fn open(
        &mut self,
        room: &Room,
        flavor: &Name,
        filter: Filter,
        demand: &Demand,
        grains: &Grains,
    ) -> TableId {
        let at = self.open_pool(room.nodes, flavor, filter);
        let (pool, on_empty) = (&mut self.pools[at], room.working.is_none());
        let hash = hash_of((demand, grains, on_empty));
        let same = |shape: &Shape| {
            shape.hash == hash && shape.demand == *demand && shape.grains == *grains && shape.on_empty == on_empty
        };
        let shape = pool.shapes.iter().position(same).unwrap_or_else(|| {
            let table = base_table(room, filter.tree, &pool.eligible, demand, grains);
            let (demand, grains, seen) = (demand.clone(), grains.clone(), journal(room).end());
            let followed = Default::default();
            pool.shapes.push(Shape { hash, demand, grains, on_empty, used: 0, table, seen, followed });
            self.size += pool.table_size();
            self.work += 2 * filter.tree.len() as u64;
            pool.shapes.len() - 1
        });
        self.clock += 1;
        (pool.used, pool.shapes[shape].used) = (self.clock, self.clock);
        TableId { pool: at, shape }
    }

    pub(crate) fn catch_up(&mut self, id: TableId, room: &Room, tree: &Tree) {
        let Pool { eligible, shapes, .. } = &mut self.pools[id.pool];
        let shape = &mut shapes[id.shape];
        let mut changed = journal(room).since(shape.seen).map(<[Slot]>::to_vec).unwrap_or_else(|| {
            shape.table = base_table(room, tree, eligible, &shape.demand, &shape.grains);
            shape.followed = Default::default();
            Vec::new()
        });
        shape.seen = journal(room).end();
        if let Some(working) = room.working {
            shape.followed[0].follow(working, &mut changed);
        }
        shape.followed[1].follow(&room.own, &mut changed);
        if changed.len() > 64 {
            let mut seen = vec![0u64; changed.iter().max().map_or(0, |slot| slot / 64 + 1)];
            changed.retain(|slot| {
                let (word, bit) = (&mut seen[slot / 64], 1 << (slot % 64));
                std::mem::replace(word, *word | bit) & bit == 0
            });
        }
        for (slot, node) in changed.into_iter().filter_map(|slot| Some((slot, tree.position(slot)?))) {
            shape.table.set(tree, node, if eligible[node] { room.fit(slot, &shape.demand) } else { 0 });
        }
        shape.table.settle(tree);
    }

    pub(crate) fn table(&self, id: TableId) -> &Table {
        &self.pools[id.pool].shapes[id.shape].table
    }

    pub(crate) fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    fn open_pool(&mut self, nodes: &Nodes, flavor: &Name, filter: Filter) -> usize {
        let Filter { tree, rules, tier_depth, lasting, .. } = filter;
        let accepts = |node| filter.exclusion(nodes, tree.slot(node)).is_none();
        let (hash, seen) = (hash_of((flavor, rules, tier_depth)), nodes.edits.end());
        let same = |pool: &Pool| {
            pool.hash == hash
                && pool.flavor == *flavor
                && pool.rules == *rules
                && (pool.tier_depth, pool.lasting) == (tier_depth, lasting)
        };
        let Some(at) = self.pools.iter().position(same) else {
            let expressions = rules.affinity.iter().flat_map(|term| term.labels.iter().chain(&term.fields));
            let tests =
                expressions.map(|expression| 4 + expression.values.len()).sum::<usize>() + rules.tolerations.len();
            self.work += (tree.len() * (10 + tests + 4 * rules.selector.len())) as u64;
            let (flavor, rules, eligible) = (flavor.clone(), rules.clone(), (0..tree.len()).map(accepts).collect());
            self.pools.push(Pool {
                hash,
                flavor,
                rules,
                tier_depth,
                lasting,
                eligible,
                tests,
                used: 0,
                seen,
                shapes: Vec::new(),
            });
            return self.pools.len() - 1;
        };
        let pool = &mut self.pools[at];
        match nodes.edits.since(std::mem::replace(&mut pool.seen, seen)) {
            Some(slots) => {
                slots
                    .iter()
                    .filter_map(|&slot| tree.position(slot))
                    .for_each(|node| pool.eligible[node] = accepts(node));
            }
            None => pool.eligible = (0..tree.len()).map(accepts).collect(),
        }
        at
    }

    fn drop_older_half(&mut self) {
        let mut uses: Vec<u64> = self.pools.iter().flat_map(|pool| &pool.shapes).map(|shape| shape.used).collect();
        uses.sort_unstable();
        let middle = uses[uses.len() / 2];
        self.pools.iter_mut().for_each(|pool| pool.shapes.retain(|shape| shape.used >= middle));
        // Long affinities make a pool far dearer to build than its tables, so such pools outlast them.
        self.pools.sort_by_key(|pool| Reverse(pool.used));
        let mut bytes = 0;
        self.pools.retain(|pool| {
            bytes += pool.eligible.len() + BYTES_PER_TEST * pool.tests;
            !pool.shapes.is_empty() || (pool.tests > FEW_TESTS && bytes < MOST_POOL_BYTES)
        });
        self.size = self.pools.iter().map(|pool| pool.shapes.len() * pool.table_size()).sum();
    }
}

impl Pool {
    fn table_size(&self) -> usize {
        self.eligible.len().max(LEAST_TABLE_SIZE)
    }
}

impl Followed {
    fn follow(&mut self, overlay: &Overlay, changed: &mut Vec<Slot>) {
        if self.id != overlay.id {
            self.id = overlay.id;
            changed.extend(std::mem::take(&mut self.slots));
        }
        let fresh = &overlay.journal[self.slots.len()..];
        changed.extend_from_slice(fresh);
        self.slots.extend_from_slice(fresh);
    }
}

fn journal<'a>(room: &Room<'a>) -> &'a Journal {
    if room.working.is_some() { &room.nodes.changes } else { &room.nodes.edits }
}

fn base_table(room: &Room, tree: &Tree, eligible: &[bool], demand: &Demand, grains: &Grains) -> Table {
    let mut fits: Vec<u64> = eligible.iter().map(|&eligible| if eligible { MOST_PODS } else { 0 }).collect();
    room.base_fits(tree.slots(), demand, &mut fits);
    Table::new(tree, grains, fits)
}

fn hash_of(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}
