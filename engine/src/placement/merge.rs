//! Members whose pods are interchangeable are placed as one.

use std::collections::BTreeMap;

use super::gang::{Gang, Member};
use crate::model::{Placement, Run};

/// A gang of no more members than this is placed as it is written.
const FEW: usize = 4;

pub(super) struct Merged<'a> {
    pub(super) gang: Gang<'a>,
    /// For each member that was asked for, the one that it is part of.
    into: Vec<usize>,
}

impl<'a> Merged<'a> {
    /// A member that `is_singled_out` by its labels stays as it is.
    pub(super) fn of(asked: &Gang<'a>, is_singled_out: impl Fn(&Member) -> bool) -> Option<Merged<'a>> {
        if asked.members.len() <= FEW {
            return None;
        }
        let (mut members, mut into, mut by_kind) = (Vec::<Member>::new(), Vec::new(), BTreeMap::new());
        for member in &asked.members {
            let is_bound =
                member.request.is_some_and(|request| request.asks_for_placement() || request.group.is_some());
            let kind = (member.flavor, member.per_pod, member.rules, &member.separation().host_ports);
            let at = match is_bound || member.kept.is_some() || is_singled_out(member) {
                true => members.len(),
                false => *by_kind.entry(kind).or_insert(members.len()),
            };
            match members.get_mut(at) {
                Some(merged) => merged.count = merged.count.checked_add(member.count)?,
                None => members.push(*member),
            }
            into.push(at);
        }
        Some(Merged { gang: Gang { members, ..*asked }, into })
    }

    /// Deals the ranks of each merged member out to those that it was made of.
    pub(super) fn split(&self, asked: &Gang, mut placements: Vec<Placement>) -> Vec<Placement> {
        placements.iter_mut().for_each(|placement| placement.runs.reverse());
        let share = |(member, &at): (&Member, &usize)| {
            let (whole, mut runs, mut left) = (&mut placements[at], Vec::new(), member.count);
            while let Some(run) = whole.runs.last_mut().filter(|_| left > 0) {
                let pods = run.pods.min(left);
                runs.push(Run { pods, ..run.clone() });
                (run.pods, left) = (run.pods - pods, left - pods);
                whole.runs.pop_if(|run| run.pods == 0);
            }
            Placement { levels: whole.levels.clone(), per_pod: whole.per_pod.clone(), runs }
        };
        asked.members.iter().zip(&self.into).map(share).collect()
    }
}
