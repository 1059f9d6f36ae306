//! Compares the planner with trying every node for every rank, on small random clusters.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const LEVELS: [&str; 3] = ["block", "rack", HOST];

#[derive(Debug)]
struct Case {
    /// In path order: block, rack and host, then GPUs and CPUs.
    nodes: Vec<([usize; 3], [Amount; 2])>,
    sets: Vec<Pods>,
    whole: Option<Compactness>,
    failed: Option<usize>,
}

/// For each PodSet, the node of each rank.
type Ranks = Vec<Vec<usize>>;

/// Up to three PodSets that use every kind of request.
pub(super) fn random_sets(rng: &mut Rng) -> Vec<Pods> {
    let (many, grouped) = (rng.usize(1..=3), rng.usize(..3) == 0);
    let one = |at: usize| {
        let size = if many == 1 { rng.u32(1..=4) } else { rng.u32(1..=2) };
        let mut set = pods(size * rng.u32(1..=2), rng.i64(0..=3));
        set.per_pod.insert(CPU.into(), rng.i64(1..=2));
        set = match rng.usize(..3) {
            0 => set.required(LEVELS[rng.usize(..3)]),
            1 => set.preferred(LEVELS[rng.usize(..3)]),
            _ => set,
        };
        set = match rng.usize(..6) {
            0 => Pods { count: 4, ..set }.sliced(LEVELS[rng.usize(..2)], 4).sliced(HOST, 2),
            1 | 2 => set.sliced(LEVELS[rng.usize(..3)], size),
            _ => set,
        };
        set = if rng.usize(..8) == 0 { set.selecting("rack", "0") } else { set };
        if grouped && at < 2 { set.grouped() } else { set }
    };
    (0..many).map(one).collect()
}

impl Case {
    fn random(rng: &mut Rng) -> Case {
        let mut racks: Vec<_> = (0..rng.usize(2..=6)).map(|_| (rng.usize(..2), rng.usize(..2))).collect();
        racks.sort_unstable();
        let node = |(host, &(block, rack))| ([block, rack, host], [rng.i64(1..=7), rng.i64(1..=6)]);
        let nodes = racks.iter().enumerate().map(node).collect();
        let whole = (rng.usize(..5) == 0).then(|| Compactness::Required(level(LEVELS[rng.usize(..2)])));
        Case { nodes, sets: random_sets(rng), whole, failed: None }
    }

    fn fleet(&self) -> Fleet {
        let mut fleet = cluster(&LEVELS, &[]);
        for &([block, rack, host], [gpus, cpus]) in &self.nodes {
            fleet.apply(node_with(&format!("{block}/{rack}/{host}"), gpus, |node| {
                node.allocatable.insert(CPU.into(), cpus)
            }));
        }
        fleet
    }

    fn place(&self, fleet: &Fleet) -> Option<Vec<Placement>> {
        let gang = Gang { whole: self.whole.as_ref(), ..gang(&self.sets) };
        let outcome = fleet.working_nodes().place(&gang, Effort::Tight);
        assert_ne!(outcome, Err(Refusal::BudgetSpent), "{self:?}");
        assert_eq!(fleet.working_nodes().can_place(&gang), outcome.is_ok(), "{self:?}");
        outcome.ok()
    }

    fn domains<'a>(&self, nodes: impl IntoIterator<Item = &'a usize>, level: &Level) -> usize {
        let depth = LEVELS.iter().position(|label| super::level(label) == *level).unwrap();
        nodes.into_iter().map(|&node| &self.nodes[node].0[..=depth]).collect::<BTreeSet<_>>().len()
    }

    fn has_room(&self, ranks: &Ranks, node: usize) -> bool {
        let pods = |set: usize| ranks[set].iter().filter(|&&held| held == node).count() as Amount;
        let used = |resource| {
            (0..ranks.len()).map(|set| pods(set) * self.sets[set].per_pod.get(resource).unwrap()).sum::<Amount>()
        };
        let ([_, rack, _], [gpus, cpus]) = self.nodes[node];
        let is_selected = |set: usize| pods(set) == 0 || rack == 0 || self.sets[set].rules.selector.is_empty();
        used(GPU) <= gpus && used(CPU) <= cpus && (0..ranks.len()).all(is_selected) && self.failed != Some(node)
    }

    /// Holds for the first ranks of any valid placement too.
    fn keeps_levels(&self, ranks: &Ranks) -> bool {
        let holds = |compactness: &Option<Compactness>, nodes: Vec<&usize>| match compactness {
            Some(Compactness::Required(level)) => self.domains(nodes, level) <= 1,
            _ => true,
        };
        let keeps = |(at, set): (usize, &Pods)| {
            let is_mate =
                |&other: &usize| other == at || set.request.group.is_some() && self.sets[other].request.group.is_some();
            let is_whole = |slice: &Slice| {
                ranks[at].chunks(slice.size as usize).all(|nodes| self.domains(nodes, &slice.level) == 1)
            };
            holds(&set.request.compactness, (0..ranks.len()).filter(is_mate).flat_map(|mate| &ranks[mate]).collect())
                && set.request.slices.iter().all(is_whole)
        };
        holds(&self.whole, ranks.iter().flatten().collect()) && self.sets.iter().enumerate().all(keeps)
    }

    fn spread(&self, ranks: &Ranks) -> [usize; 3] {
        LEVELS.map(|label| self.domains(ranks.iter().flatten(), &level(label)))
    }

    /// Calls `visit` with valid placements that extend `ranks`, until it returns true.
    fn search(&self, ranks: &mut Ranks, old: &Ranks, visit: &mut impl FnMut(&Ranks) -> bool) -> bool {
        let Some(set) = (0..ranks.len()).find(|&set| ranks[set].len() < self.sets[set].count as usize) else {
            return visit(ranks);
        };
        let nodes = match old.get(set).map(|old| old.get(ranks[set].len())) {
            Some(Some(&node)) if self.failed != Some(node) => node..node + 1,
            Some(_) => 0..self.nodes.len(),
            None => ranks[set].last().copied().unwrap_or(0)..self.nodes.len(),
        };
        nodes.into_iter().any(|node| {
            ranks[set].push(node);
            let is_done = self.has_room(ranks, node) && self.keeps_levels(ranks) && self.search(ranks, old, visit);
            ranks[set].pop();
            is_done
        })
    }

    /// Checks that the planner places the gang exactly when it fits, validly, and leaves the `old` ranks alone.
    fn check(&self, placements: Option<&Vec<Placement>>, old: &Ranks) -> Option<Ranks> {
        let Some(placements) = placements else {
            assert!(!self.search(&mut vec![Vec::new(); self.sets.len()], old, &mut |_| true), "refused {self:?}");
            return None;
        };
        let nodes = |run: &Run| vec![run.node.parse::<usize>().unwrap(); run.pods as usize];
        let ranks: Ranks = placements.iter().map(|placement| placement.runs.iter().flat_map(nodes).collect()).collect();
        assert!(ranks.iter().zip(&self.sets).all(|(ranks, set)| ranks.len() == set.count as usize), "{self:?}");
        assert!(
            self.keeps_levels(&ranks) && ranks.iter().flatten().all(|&node| self.has_room(&ranks, node)),
            "{self:?}"
        );
        let mut pairs = old.iter().zip(&ranks).flat_map(|(old, new)| old.iter().zip(new));
        assert!(pairs.all(|(old, new)| old == new || self.failed == Some(*old)), "{self:?}");
        Some(ranks)
    }
}

#[test]
fn a_gang_is_placed_exactly_when_it_fits() {
    let mut rng = Rng::with_seed(1);
    let is_placed = |_: &u32| {
        let case = Case::random(&mut rng);
        case.check(case.place(&case.fleet()).as_ref(), &Ranks::new()).is_some()
    };
    assert!((500..1500).contains(&(0..2000).filter(is_placed).count()));
}

#[test]
fn one_shape_and_its_leader_have_the_least_spread() {
    let (mut rng, mut compared) = (Rng::with_seed(2), 0);
    while compared < 500 {
        let mut case = Case::random(&mut rng);
        case.sets = vec![case.sets.remove(0).preferred("rack").grouped()];
        let mut leader = pods(1, rng.i64(1..=4)).preferred("rack").grouped();
        leader.per_pod.insert(CPU.into(), 1);
        case.sets.extend(rng.bool().then_some(leader));
        let Some(ranks) = case.check(case.place(&case.fleet()).as_ref(), &Ranks::new()) else { continue };
        let mut is_tighter = |other: &Ranks| case.spread(other) < case.spread(&ranks);
        assert!(!case.search(&mut vec![Vec::new(); ranks.len()], &Ranks::new(), &mut is_tighter), "{case:?}");
        compared += 1;
    }
}

#[test]
fn pods_are_replaced_and_added_exactly_when_they_fit() {
    let (mut rng, mut outcomes) = (Rng::with_seed(3), [0, 0]);
    for _ in 0..2000 {
        let mut case = Case::random(&mut rng);
        let mut fleet = case.fleet();
        let Some(placements) = case.place(&fleet) else { continue };
        let old = case.check(Some(&placements), &Ranks::new()).unwrap();
        let failed = old[0][rng.usize(..old[0].len())];
        case.failed = Some(failed);
        for (set, placement) in case.sets.iter_mut().zip(&placements) {
            fleet.charge(placement);
            set.kept = Some((placement.clone(), vec![failed.to_string().into()]));
            set.count += if rng.usize(..5) == 0 { set.request.slices.first().map_or(1, |slice| slice.size) } else { 0 };
        }
        outcomes[usize::from(case.check(case.place(&fleet).as_ref(), &old).is_some())] += 1;
    }
    assert!(outcomes.iter().all(|&cases| cases > 100), "{outcomes:?}");
}
