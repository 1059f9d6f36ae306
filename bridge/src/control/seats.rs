//! Matches a workload's pods to the places of its admission.

use std::collections::{BTreeMap, BTreeSet};

use usher_api::wire::Outcome;
use usher_engine::model::{Name, TaintEffect};
use usher_replay::view::{AssignmentView, RankView};

use super::claim::{Claim, Member, Sort};
use super::scene::Scene;

#[derive(Default)]
pub(super) struct Seating<'a> {
    /// The pods that the placement accounts for on their nodes.
    seated: BTreeMap<Name, Seat>,
    /// Pods whose ranks have moved away from under them.
    pub(super) displaced: Vec<Member<'a>>,
    /// Gated pods that there is room for.
    pub(super) entrants: Vec<Entrant<'a>>,
    pub(super) unready: usize,
}

struct Seat {
    rank: usize,
    /// Its rank is within the number of pods that quota is still charged for.
    is_charged: bool,
}

pub(super) struct Entrant<'a> {
    pub(super) member: Member<'a>,
    pub(super) assignment: &'a AssignmentView,
    /// `None` if its flavor has no topology.
    pub(super) rank: Option<&'a RankView>,
}

pub(super) fn seating<'a>(scene: &'a Scene, claim: &Claim<'a>) -> Seating<'a> {
    let mut seating = Seating::default();
    let Some((view, admission)) = scene.view.as_ref().and_then(|view| Some((view, view.admission.as_ref()?))) else {
        return seating;
    };
    for assignment in &admission.pod_set_assignments {
        let listed: BTreeSet<&str> =
            scene.ranks.members.get(&assignment.name).into_iter().flatten().map(String::as_str).collect();
        // usher no longer lists a pod that has been replaced, but it keeps its place until it is gone.
        let is_leaving =
            |member: &Member| member.object.is_deleting && member.pod.pod_set.as_deref() == Some(&assignment.name);
        let of_set = |member: &&Member| {
            claim.sort != Sort::Gang || listed.contains(member.name().as_str()) || is_leaving(member)
        };
        let pods: Vec<Member> = claim.pods.iter().filter(of_set).copied().collect();
        let asked = view.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
        let admitted =
            asked.map_or(0, |asked| asked.count.saturating_sub(asked.reclaimable)).min(assignment.count) as usize;
        seating.unready += unready(scene, claim, &pods, admitted);
        let mut waiting: Vec<Member> = pods.iter().filter(|member| member.is_waiting()).copied().collect();
        waiting.sort_by_key(|member| (member.pod.index, member.object.created()));
        let running = pods.into_iter().filter(|member| scene.runs(member));
        if assignment.topology_assignment.is_none() {
            let room = admitted.saturating_sub(running.filter(|member| !scene.is_stranded(member)).count());
            seating.entrants.extend(waiting.into_iter().take(room).map(|member| Entrant {
                member,
                assignment,
                rank: None,
            }));
        } else if let Some(placed) = scene.ranks.pod_sets.iter().find(|placed| placed.name == assignment.name) {
            let mut places = Places { ranks: &placed.ranks, tenants: vec![None; placed.ranks.len()], admitted };
            let room = admitted.saturating_sub(seating.settle(scene, &mut places, running.collect()));
            let entrants = places.admit(waiting, claim.sort, room).into_iter();
            seating.entrants.extend(entrants.map(|(member, rank)| Entrant { member, assignment, rank: Some(rank) }));
        }
    }
    seating
}

/// The ranks of one PodSet, and the pod on each.
struct Places<'a> {
    ranks: &'a [RankView],
    tenants: Vec<Option<Member<'a>>>,
    /// Fewer than the ranks once pods are done.
    admitted: usize,
}

impl<'a> Seating<'a> {
    /// Whether the placement holds the pod's room, and still will after being resized to `resized` pods. A resize keeps
    /// only the lowest ranks, and no more of them than are charged for, whichever pods are on them.
    pub(super) fn accounts_for(&self, pod: &Name, resized: Option<usize>) -> bool {
        self.seated.get(pod).is_some_and(|seat| resized.is_none_or(|pods| seat.is_charged && seat.rank < pods))
    }

    /// Finds the pods that run their places, and returns how many count against the admission.
    fn settle(&mut self, scene: &Scene, places: &mut Places<'a>, mut running: Vec<Member<'a>>) -> usize {
        running.sort_by_key(|member| member.object.is_deleting);
        running.retain(|&member| !member.pod.rank.is_some_and(|rank| places.seat_on_its_node(member, rank as usize)));
        running.retain(|&member| !(0..places.ranks.len()).any(|rank| places.seat_on_its_node(member, rank)));
        for (rank, tenant) in places.tenants.iter().enumerate() {
            let seat = Seat { rank, is_charged: rank < places.admitted };
            self.seated.extend(tenant.map(|member| (member.name().clone(), seat)));
        }
        // A pod on a healthy node is never stopped for being out of place, as after its Job was scaled down.
        let is_healthy = |node: &str| {
            let (node, _) = scene.cluster.node(node)?;
            Some(node.ready && node.taints.iter().all(|taint| taint.effect != TaintEffect::NoExecute))
        };
        let is_stray = |member: &Member| member.pod.node.as_deref().and_then(is_healthy) == Some(true);
        let (strays, displaced): (Vec<_>, _) =
            running.into_iter().filter(|member| !member.object.is_deleting).partition(is_stray);
        self.displaced.extend(displaced);
        places.tenants.iter().flatten().count() + strays.len()
    }
}

impl<'a> Places<'a> {
    fn seat_on_its_node(&mut self, member: Member<'a>, rank: usize) -> bool {
        let is_there = self.ranks.get(rank).is_some_and(|rank| member.pod.node.as_deref() == Some(&rank.node));
        let fits = is_there && self.tenants[rank].is_none();
        if fits {
            self.tenants[rank] = Some(member);
        }
        fits
    }

    /// Each pod gets its own rank if it has one and that is free. The others fill what is left, in order.
    fn admit(&mut self, waiting: Vec<Member<'a>>, sort: Sort, room: usize) -> Vec<(Member<'a>, &'a RankView)> {
        let numbered = || self.ranks.iter().enumerate();
        let by_name: BTreeMap<_, _> = numbered().filter_map(|(at, rank)| Some((rank.pod.as_deref()?, at))).collect();
        let by_index: BTreeMap<_, _> = numbered().filter_map(|(at, rank)| Some((rank.index?, at))).collect();
        let (mut admitted, mut others) = (Vec::new(), Vec::new());
        for member in waiting {
            let own = match sort {
                Sort::Gang => by_name.get(member.name().as_str()),
                Sort::Job | Sort::Pod => member.pod.index.and_then(|index| by_index.get(&index)),
            };
            match own.map(|&at| (at, self.tenants[at])) {
                Some((at, None)) => {
                    self.tenants[at] = Some(member);
                    admitted.push((member, &self.ranks[at]));
                }
                // Its predecessor is still stopping there.
                Some((_, Some(tenant))) if tenant.object.is_deleting => {}
                _ => others.push(member),
            }
        }
        let free = self.ranks.iter().zip(&self.tenants).filter(|(_, tenant)| tenant.is_none()).map(|(rank, _)| rank);
        admitted.into_iter().chain(others.into_iter().zip(free)).take(room).collect()
    }
}

/// As in Kueue, a Job's pods that have succeeded stay ready, so that it does not flap as its pods turn over.
fn unready(scene: &Scene, claim: &Claim, pods: &[Member], admitted: usize) -> usize {
    let ready =
        pods.iter().filter(|member| member.pod.is_ready && scene.runs(member) && !member.object.is_deleting).count();
    let job = claim.head.filter(|_| claim.sort == Sort::Job);
    let succeeded = job.map_or(0, |job| {
        let seen = pods.iter().filter(|member| member.object.outcome == Some(Outcome::Succeeded)).count();
        let counted = job.json["status"]["succeeded"].as_u64().unwrap_or(0) as usize;
        let reclaimed =
            scene.view.iter().flat_map(|view| &view.pod_sets).map(|pod_set| pod_set.reclaimable as usize).sum();
        seen.max(counted).saturating_sub(reclaimed)
    });
    admitted.saturating_sub(ready + succeeded)
}
