use std::collections::BTreeMap;

use fastrand::Rng;

use super::exhaustive::random_sets;
use super::*;
use crate::placement::fleet::table::Table;
use crate::placement::fleet::tree::{Domain, Grains};

/// What a fleet should be a function of.
#[derive(Default)]
struct Facts {
    nodes: BTreeMap<Name, Object>,
    outside: Vec<(Name, Amounts)>,
    placed: Vec<Placement>,
}

const LEVELS: [&str; 3] = ["block", "rack", HOST];

impl Facts {
    fn change(&mut self, fleet: &mut Fleet, rng: &mut Rng) {
        let name = Name::from(format!("n{}", rng.usize(..24)));
        match rng.usize(..8) {
            0 => {
                self.nodes.remove(&name);
                fleet.delete(Kind::Node, &name);
            }
            1 => {
                self.outside.push((name.clone(), [(GPU, rng.i64(1..4))].into_iter().collect()));
                fleet.add_outside(&name, &self.outside[self.outside.len() - 1].1);
            }
            2 => self.outside.pop().into_iter().for_each(|(name, amounts)| fleet.remove_outside(&name, &amounts)),
            3 | 4 => {
                // Most updates leave the node where it is, so that the tables live long enough to go stale.
                let rack = if rng.usize(..8) == 0 { rng.u8(..3) } else { name.as_bytes()[name.len() - 1] % 3 };
                let node = node_with(&format!("{}/{rack}/{name}", name.len()), rng.i64(4..12), |node| {
                    node.allocatable.insert(CPU.into(), 8);
                    node.cordoned = rng.usize(..8) == 0;
                });
                self.nodes.insert(name, node.clone());
                fleet.apply(node);
            }
            _ if self.placed.len() > 12 => fleet.release(&self.placed.swap_remove(rng.usize(..12))),
            _ => {}
        }
    }

    fn rebuild(&self, without: Option<usize>, rng: &mut Rng) -> Fleet {
        let mut fleet = Fleet::default();
        let placed = self.placed.iter().enumerate().filter(|(at, _)| Some(*at) != without);
        self.outside.iter().for_each(|(name, amounts)| fleet.add_outside(name, amounts));
        placed.rev().for_each(|(_, placement)| fleet.charge(placement));
        let others = [topology(TOPOLOGY, &LEVELS), flavor(FLAVOR, TOPOLOGY)];
        let mut objects: Vec<Object> = self.nodes.values().cloned().chain(others).collect();
        rng.shuffle(&mut objects);
        objects.into_iter().for_each(|object| fleet.apply(object));
        fleet
    }
}

#[test]
fn the_summaries_find_the_same_domain_as_a_scan() {
    let mut rng = Rng::with_seed(5);
    for levels in [&LEVELS[..], &[HOST]] {
        let mut fleet = cluster(levels, &[]);
        (0..300).for_each(|host| fleet.apply(node(&format!("{}/{}/{host}", host / 100, host % 9), 1)));
        let (_, tree) = fleet.flavor(&FLAVOR.into()).unwrap();
        let mut table = Table::new(tree, &Grains::from_elem(1, levels.len() + 1), vec![0; tree.len()]);
        for _ in 0..500 {
            table.set(tree, rng.usize(..tree.len()), [0, 1, 2, 3, 8, 130][rng.usize(..6)]);
            table.settle(tree);
            let (depth, need) = (rng.usize(..=levels.len()), rng.u64(1..12));
            let scanned = table.holding(tree, Domain::ROOT, depth, need).min_by_key(|&at| table.fit_order(tree, at));
            assert_eq!(table.best_fitting(tree, Domain::ROOT, depth, need), scanned);
        }
    }
}

#[test]
fn a_fleet_with_a_history_decides_as_one_rebuilt_in_another_order() {
    let (mut rng, mut fleet, mut facts) = (Rng::with_seed(4), cluster(&LEVELS, &[]), Facts::default());
    let gangs: Vec<Vec<Pods>> = (0..12).map(|_| random_sets(&mut rng)).collect();
    let mut admitted = 0;
    for _ in 0..600 {
        (0..3).for_each(|_| facts.change(&mut fleet, &mut rng));
        let gang = gang(&gangs[rng.usize(..gangs.len())]);
        if !facts.placed.is_empty() {
            let (victim, mut working) = (rng.usize(..facts.placed.len()), fleet.working_nodes());
            working.remove(None, &facts.placed[victim]);
            assert_eq!(
                working.place(&gang, Effort::Tight),
                facts.rebuild(Some(victim), &mut rng).working_nodes().place(&gang, Effort::Tight)
            );
        }
        let rebuilt = facts.rebuild(None, &mut rng);
        assert_eq!(fleet.domains(TOPOLOGY), rebuilt.domains(TOPOLOGY));
        assert_eq!(fleet.working_nodes().account(&gang), rebuilt.working_nodes().account(&gang));
        assert_eq!(
            fleet.working_nodes().place_on_empty(&gang, Effort::Tight),
            rebuilt.working_nodes().place_on_empty(&gang, Effort::Tight)
        );
        let outcome = fleet.working_nodes().place(&gang, Effort::Tight);
        assert_eq!(outcome, rebuilt.working_nodes().place(&gang, Effort::Tight));
        if let Some(placements) = outcome.ok().filter(|_| facts.placed.len() < 16) {
            assert!(fleet.working_nodes().fits(placements.iter().map(|placement| (None, placement))));
            placements.iter().for_each(|placement| fleet.charge(placement));
            facts.placed.extend(placements);
            admitted += 1;
        }
    }
    assert!(admitted > 100, "{admitted}");
}
