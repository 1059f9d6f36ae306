//! Ties another scheduler's placement, which names domains, to nodes.

use super::Fleet;
use super::eligibility::Filter;
use super::nodes::{Demand, Slot};
use super::room::{Overlay, Room};
use crate::model::{HOSTNAME_LABEL, Name, NodeRules, Placement, Run};

impl Fleet {
    /// Gives a node to each run that has none. An unknown hostname stands for a node of that name; a run in a domain
    /// with no node stays as it is.
    pub(crate) fn bind(&self, flavor: &Name, rules: &NodeRules, placement: &mut Placement) {
        let by_hostname = placement.levels.last().is_some_and(|level| level == HOSTNAME_LABEL);
        let (unchanged, demand) = (Overlay::default(), self.nodes.demand(&placement.per_pod));
        let mut room = Room::new(&self.nodes, Some(&unchanged));
        for run in std::mem::take(&mut placement.runs) {
            match run.values.last() {
                Some(hostname) if run.node.is_empty() && by_hostname => {
                    let node = self.nodes.with_hostname(hostname).unwrap_or(hostname);
                    placement.runs.push(run_on(node, run.pods, &run.values));
                }
                Some(_) if run.node.is_empty() => {
                    let slots = self.candidates(flavor, rules, &placement.levels, &run.values);
                    let shares = share(&mut room, &slots, &demand, run.pods);
                    let runs = shares.iter().map(|&(slot, pods)| run_on(self.nodes.name(slot), pods, &run.values));
                    placement.runs.extend(runs.chain(shares.is_empty().then(|| run.clone())));
                }
                _ => placement.runs.push(run),
            }
        }
    }

    /// The domain's eligible nodes in name order, or all its nodes if none is eligible: the pods are there anyway.
    fn candidates(&self, flavor: &Name, rules: &NodeRules, levels: &[Name], values: &[Name]) -> Vec<Slot> {
        let filter =
            self.flavor(flavor).map(|(flavor, tree)| Filter { tree, flavor, rules, tier_depth: 0, lasting: false });
        let labelled = |&slot: &Slot| {
            let has = |(level, value)| self.nodes.labels(slot).and_then(|labels| labels.get(level)) == Some(value);
            levels.iter().map(Name::as_str).zip(values).all(has)
        };
        let mut slots: Vec<Slot> = match filter {
            Some(Filter { tree, .. }) if tree.labels.starts_with(levels) && levels.len() == values.len() => {
                tree.nodes_at(values).map(|node| tree.slot(node)).collect()
            }
            _ => self.nodes.present().filter(labelled).collect(),
        };
        let eligible = |&slot: &Slot| filter.is_some_and(|filter| filter.exclusion(&self.nodes, slot).is_none());
        if slots.iter().any(eligible) {
            slots.retain(eligible);
        }
        slots.sort_by_key(|&slot| self.nodes.name(slot));
        slots
    }
}

/// Fills the fullest nodes first. Pods that fit nowhere overdraw the first node that is used.
fn share(room: &mut Room, slots: &[Slot], demand: &Demand, pods: u32) -> Vec<(Slot, u32)> {
    let mut fits: Vec<(Slot, u64)> = slots.iter().map(|&slot| (slot, room.fit(slot, demand))).collect();
    fits.sort_by_key(|&(_, fit)| (fit == 0, fit));
    let (mut shares, mut left) = (Vec::new(), pods);
    for (slot, fit) in fits {
        let taken = fit.min(left.into()) as u32;
        shares.push((slot, taken));
        left -= taken;
    }
    if let Some((_, first)) = shares.first_mut() {
        *first += left;
    }
    shares.retain(|&(_, pods)| pods > 0);
    shares.iter().for_each(|&(slot, pods)| room.own.take(slot, demand, pods.into()));
    shares
}

fn run_on(node: &Name, pods: u32, values: &[Name]) -> Run {
    let values = if values == std::slice::from_ref(node) { Vec::new() } else { values.to_vec() };
    Run::new(node.clone(), pods, values)
}
