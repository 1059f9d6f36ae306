//! The ranks of one PodSet, and the pod on each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use usher_api::wire::Outcome;
use usher_engine::model::Name;
use usher_replay::view::RankView;

use super::owner::{Member, OwnerKind};

/// By PodSet.
pub(super) type DoneRanks<'a> = BTreeMap<&'a str, BTreeSet<usize>>;

pub(super) struct RankTable<'a> {
    slots: Vec<Slot<'a>>,
}

struct Slot<'a> {
    rank: &'a RankView,
    standing: Standing,
    pod: Option<Member<'a>>,
    /// A pod that was sent here has succeeded.
    saw_success: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Staying,
    /// It holds room, but its pod is to stop or may not start yet.
    Surplus,
    Done,
}

impl<'a> RankTable<'a> {
    /// The lowest `admitted` ranks that are not done are to run.
    pub(super) fn new(ranks: &'a [RankView], admitted: usize, pods: &[Member]) -> RankTable<'a> {
        let succeeded = pods.iter().filter(|member| member.object.outcome == Some(Outcome::Succeeded));
        let successes: BTreeSet<_> = succeeded.map(|member| (member.pod.rank, member.pod.node.as_deref())).collect();
        let mut live = 0;
        let slot = |rank: &'a RankView| {
            live += usize::from(!rank.done);
            let standing = match rank.done {
                true => Standing::Done,
                false if live <= admitted => Standing::Staying,
                false => Standing::Surplus,
            };
            Slot { rank, standing, pod: None, saw_success: successes.contains(&(Some(rank.rank), Some(&*rank.node))) }
        };
        RankTable { slots: ranks.iter().map(slot).collect() }
    }

    /// Gives pods that run a rank on their node, if possible the one that they were sent to. The rest stay in the list.
    pub(super) fn seat(&mut self, running: &mut Vec<Member<'a>>) {
        for standing in [Standing::Staying, Standing::Surplus, Standing::Done] {
            let is_open = |slot: &Slot| slot.standing == standing && slot.pod.is_none();
            running.retain(|&member| {
                let own = member.pod.rank.and_then(|rank| self.slots.get_mut(rank as usize));
                let own = own.filter(|slot| is_open(slot) && member.pod.node.as_deref() == Some(&slot.rank.node));
                own.map(|slot| slot.pod = Some(member)).is_none()
            });
            let mut open: BTreeMap<&str, Vec<&mut Slot>> = BTreeMap::new();
            for slot in self.slots.iter_mut().rev().filter(|slot| is_open(slot)) {
                open.entry(&slot.rank.node).or_default().push(slot);
            }
            running.retain(|&member| {
                let slot = member.pod.node.as_deref().and_then(|node| open.get_mut(node)?.pop());
                slot.map(|slot| slot.pod = Some(member)).is_none()
            });
        }
    }

    /// The pods on ranks that are to run.
    pub(super) fn staying(&self) -> impl Iterator<Item = (&'a RankView, Member<'a>)> {
        let staying = self.slots.iter().filter(|slot| slot.standing == Standing::Staying);
        staying.filter_map(|slot| Some((slot.rank, slot.pod?)))
    }

    /// The pods on ranks that are not to run.
    pub(super) fn leaving_pods(&self) -> impl Iterator<Item = Member<'a>> {
        self.slots.iter().filter(|slot| slot.standing != Standing::Staying).filter_map(|slot| slot.pod)
    }

    /// Each pod gets its own rank if it has one and that is free. The others fill what is left, in order.
    pub(super) fn offer(&self, waiting: Vec<Member<'a>>, kind: OwnerKind) -> Vec<(Member<'a>, &'a RankView)> {
        let staying = || self.slots.iter().enumerate().filter(|(_, slot)| slot.standing == Standing::Staying);
        let by_name: BTreeMap<_, _> =
            staying().filter_map(|(at, slot)| Some((slot.rank.pod.as_deref()?, at))).collect();
        let by_index: BTreeMap<_, _> = staying()
            .filter_map(|(at, Slot { rank, .. })| Some(((rank.sub_group_index.unwrap_or(0), rank.index?), at)))
            .collect();
        let mut free: BTreeMap<_, _> =
            staying().filter(|(_, slot)| slot.pod.is_none()).map(|(at, slot)| (at, slot.rank)).collect();
        let (mut offers, mut others) = (Vec::new(), Vec::new());
        for member in waiting {
            let own = match kind {
                OwnerKind::Gang => by_name.get(member.name().as_str()),
                OwnerKind::Job | OwnerKind::Pod => member.index.and_then(|index| by_index.get(&index)),
            };
            match own.map(|at| (free.remove(at), self.slots[*at].pod)) {
                Some((Some(rank), _)) => offers.push((member, rank)),
                // Its predecessor is still stopping there.
                Some((_, Some(occupant))) if occupant.object.is_deleting => {}
                _ => others.push(member),
            }
        }
        offers.into_iter().chain(others.into_iter().zip(free.into_values())).collect()
    }

    /// Which ranks to call done when `done` of `count` pods are. Ranks that the admission lacks come first, since
    /// usher frees a placed one only once it has more ranks than pods are left.
    pub(super) fn done_ranks(&self, count: usize, done: usize) -> BTreeSet<usize> {
        let mut ranks: Vec<usize> = (0..count.min(self.slots.len())).collect();
        ranks.sort_by_key(|&at| {
            let slot = &self.slots[at];
            (slot.pod.is_some(), slot.standing != Standing::Done, !slot.saw_success, Reverse(at))
        });
        (ranks.len()..count).rev().chain(ranks).take(done).collect()
    }

    /// The pods whose ranks hold room, and still will when those that are `done` have been marked. A resize to so many
    /// pods keeps the lowest ranks, but numbers them afresh if any is done, so that nothing is sure.
    pub(super) fn keeping_room(&self, done: &BTreeSet<usize>, resized: Option<usize>) -> Vec<&'a Name> {
        let is_renumbered = !done.is_empty() || self.slots.iter().any(|slot| slot.standing == Standing::Done);
        let kept = resized.map_or(usize::MAX, |pods| if is_renumbered { 0 } else { pods });
        let slots = self.slots.iter().enumerate().take(kept);
        let holding = slots.filter(|(at, slot)| slot.standing != Standing::Done && !done.contains(at));
        holding.filter_map(|(_, slot)| Some(&slot.pod?.object.key.name)).collect()
    }
}
