//! Matches a workload's pods to the ranks of its admission.

use std::collections::{BTreeMap, BTreeSet};

use usher_api::wire::Outcome;
use usher_engine::model::{Name, TaintEffect};
use usher_replay::view::{AssignmentView, RankView};

use super::owner::{Member, Owner, OwnerKind};
use super::snapshot::Snapshot;

#[derive(Default)]
pub(super) struct RankMatching<'a> {
    /// The pods that the placement accounts for on their nodes.
    placed: BTreeMap<Name, HeldRank>,
    /// Pods whose ranks have moved away from under them.
    pub(super) displaced: Vec<Member<'a>>,
    /// Gated pods that there is room for.
    pub(super) startable: Vec<Startable<'a>>,
    pub(super) unready: usize,
}

struct HeldRank {
    rank: usize,
    /// Its rank is within the number of pods that quota is still charged for.
    is_charged: bool,
}

pub(super) struct Startable<'a> {
    pub(super) member: Member<'a>,
    pub(super) assignment: &'a AssignmentView,
    /// `None` if its flavor has no topology.
    pub(super) rank: Option<&'a RankView>,
}

pub(super) fn match_ranks<'a>(snapshot: &'a Snapshot, owner: &Owner<'a>) -> RankMatching<'a> {
    let mut matching = RankMatching::default();
    let Some((view, admission)) = snapshot.view.as_ref().and_then(|view| Some((view, view.admission.as_ref()?))) else {
        return matching;
    };
    for assignment in &admission.pod_set_assignments {
        let listed: BTreeSet<&str> =
            snapshot.ranks.members.get(&assignment.name).into_iter().flatten().map(String::as_str).collect();
        // usher no longer lists a pod that has been replaced, but it keeps its place until it is gone.
        let is_leaving =
            |member: &Member| member.object.is_deleting && member.pod.pod_set.as_deref() == Some(&assignment.name);
        let of_set = |member: &&Member| {
            owner.kind != OwnerKind::Gang || listed.contains(member.name().as_str()) || is_leaving(member)
        };
        let pods: Vec<Member> = owner.pods.iter().filter(of_set).copied().collect();
        let asked = view.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
        let admitted =
            asked.map_or(0, |asked| asked.count.saturating_sub(asked.reclaimable)).min(assignment.count) as usize;
        matching.unready += unready(snapshot, owner, &pods, admitted);
        let mut waiting: Vec<Member> = pods.iter().filter(|member| member.is_waiting()).copied().collect();
        waiting.sort_by_key(|member| (member.pod.index, member.object.created()));
        let running = pods.into_iter().filter(|member| snapshot.runs(member));
        if assignment.topology_assignment.is_none() {
            let room = admitted.saturating_sub(running.filter(|member| !snapshot.is_stranded(member)).count());
            matching.startable.extend(waiting.into_iter().take(room).map(|member| Startable {
                member,
                assignment,
                rank: None,
            }));
        } else if let Some(placed) = snapshot.ranks.pod_sets.iter().find(|placed| placed.name == assignment.name) {
            let mut places = RankTable { ranks: &placed.ranks, occupants: vec![None; placed.ranks.len()], admitted };
            let room = admitted.saturating_sub(matching.settle(snapshot, &mut places, running.collect()));
            let startable = places.admit(waiting, owner.kind, room).into_iter();
            matching.startable.extend(startable.map(|(member, rank)| Startable {
                member,
                assignment,
                rank: Some(rank),
            }));
        }
    }
    matching
}

/// The ranks of one PodSet, and the pod on each.
struct RankTable<'a> {
    ranks: &'a [RankView],
    occupants: Vec<Option<Member<'a>>>,
    /// Fewer than the ranks once pods are done.
    admitted: usize,
}

impl<'a> RankMatching<'a> {
    /// Whether the placement holds the pod's room, and still will after being resized to `resized` pods. A resize keeps
    /// only the lowest ranks, and no more of them than are charged for, whichever pods are on them.
    pub(super) fn accounts_for(&self, pod: &Name, resized: Option<usize>) -> bool {
        self.placed.get(pod).is_some_and(|held| resized.is_none_or(|pods| held.is_charged && held.rank < pods))
    }

    /// Finds the pods that run their places, and returns how many count against the admission.
    fn settle(&mut self, snapshot: &Snapshot, places: &mut RankTable<'a>, mut running: Vec<Member<'a>>) -> usize {
        running.sort_by_key(|member| member.object.is_deleting);
        running
            .retain(|&member| !member.pod.rank.is_some_and(|rank| places.take_rank_on_its_node(member, rank as usize)));
        running.retain(|&member| !(0..places.ranks.len()).any(|rank| places.take_rank_on_its_node(member, rank)));
        for (rank, occupant) in places.occupants.iter().enumerate() {
            let held = HeldRank { rank, is_charged: rank < places.admitted };
            self.placed.extend(occupant.map(|member| (member.name().clone(), held)));
        }
        // A pod on a healthy node is never stopped for being out of place, as after its Job was scaled down.
        let is_healthy = |node: &str| {
            let (node, _) = snapshot.cluster.node(node)?;
            Some(node.ready && node.taints.iter().all(|taint| taint.effect != TaintEffect::NoExecute))
        };
        let is_stray = |member: &Member| member.pod.node.as_deref().and_then(is_healthy) == Some(true);
        let (strays, displaced): (Vec<_>, _) =
            running.into_iter().filter(|member| !member.object.is_deleting).partition(is_stray);
        self.displaced.extend(displaced);
        places.occupants.iter().flatten().count() + strays.len()
    }
}

impl<'a> RankTable<'a> {
    fn take_rank_on_its_node(&mut self, member: Member<'a>, rank: usize) -> bool {
        let is_there = self.ranks.get(rank).is_some_and(|rank| member.pod.node.as_deref() == Some(&rank.node));
        let fits = is_there && self.occupants[rank].is_none();
        if fits {
            self.occupants[rank] = Some(member);
        }
        fits
    }

    /// Each pod gets its own rank if it has one and that is free. The others fill what is left, in order.
    fn admit(&mut self, waiting: Vec<Member<'a>>, kind: OwnerKind, room: usize) -> Vec<(Member<'a>, &'a RankView)> {
        let numbered = || self.ranks.iter().enumerate();
        let by_name: BTreeMap<_, _> = numbered().filter_map(|(at, rank)| Some((rank.pod.as_deref()?, at))).collect();
        let by_index: BTreeMap<_, _> = numbered().filter_map(|(at, rank)| Some((rank.index?, at))).collect();
        let (mut admitted, mut others) = (Vec::new(), Vec::new());
        for member in waiting {
            let own = match kind {
                OwnerKind::Gang => by_name.get(member.name().as_str()),
                OwnerKind::Job | OwnerKind::Pod => member.pod.index.and_then(|index| by_index.get(&index)),
            };
            match own.map(|&at| (at, self.occupants[at])) {
                Some((at, None)) => {
                    self.occupants[at] = Some(member);
                    admitted.push((member, &self.ranks[at]));
                }
                // Its predecessor is still stopping there.
                Some((_, Some(occupant))) if occupant.object.is_deleting => {}
                _ => others.push(member),
            }
        }
        let free =
            self.ranks.iter().zip(&self.occupants).filter(|(_, occupant)| occupant.is_none()).map(|(rank, _)| rank);
        admitted.into_iter().chain(others.into_iter().zip(free)).take(room).collect()
    }
}

/// As in Kueue, a Job's pods that have succeeded stay ready, so that it does not flap as its pods turn over.
fn unready(snapshot: &Snapshot, owner: &Owner, pods: &[Member], admitted: usize) -> usize {
    let ready =
        pods.iter().filter(|member| member.pod.is_ready && snapshot.runs(member) && !member.object.is_deleting).count();
    let job = owner.parent.filter(|_| owner.kind == OwnerKind::Job);
    let succeeded = job.map_or(0, |job| {
        let seen = pods.iter().filter(|member| member.object.outcome == Some(Outcome::Succeeded)).count();
        let counted = job.json["status"]["succeeded"].as_u64().unwrap_or(0) as usize;
        let reclaimed =
            snapshot.view.iter().flat_map(|view| &view.pod_sets).map(|pod_set| pod_set.reclaimable as usize).sum();
        seen.max(counted).saturating_sub(reclaimed)
    });
    admitted.saturating_sub(ready + succeeded)
}
