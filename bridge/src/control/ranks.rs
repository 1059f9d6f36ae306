//! Matches a workload's pods to the ranks of its admission.

use std::collections::{BTreeMap, BTreeSet};

use usher_api::wire::Outcome;
use usher_engine::model::{Name, TaintEffect};
use usher_replay::view::{AssignmentView, RankView};

use super::jobs;
use super::owner::{Member, Owner, OwnerKind};
use super::rank_table::{DoneRanks, RankTable};
use super::snapshot::Snapshot;

#[derive(Default)]
pub(super) struct RankMatching<'a> {
    /// Of each PodSet that is placed on nodes.
    pub(super) tables: BTreeMap<&'a str, RankTable<'a>>,
    /// Pods whose ranks have moved away from under them.
    pub(super) displaced: Vec<Member<'a>>,
    /// Pods that must be gone before a shrinking workload has shrunk.
    pub(super) surplus: Vec<Member<'a>>,
    /// Gated pods that there is room for.
    pub(super) startable: Vec<Startable<'a>>,
    pub(super) unready: usize,
}

pub(super) struct Startable<'a> {
    pub(super) member: Member<'a>,
    pub(super) assignment: &'a AssignmentView,
    /// `None` if its admission has no placement.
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
        let of_set = |member: &&Member| match owner.kind {
            OwnerKind::Job => member.pod_set.is_some_and(|name| *name == assignment.name),
            OwnerKind::Pod => true,
            OwnerKind::Gang => listed.contains(member.name().as_str()) || is_leaving(member),
        };
        let pods: Vec<Member> = owner.pods.iter().filter(of_set).copied().collect();
        let asked = view.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
        let admitted =
            asked.map_or(0, |asked| asked.count.saturating_sub(asked.reclaimable)).min(assignment.count) as usize;
        matching.unready += unready(snapshot, owner, &pods, &assignment.name, admitted);
        // One of a newer template needs what the admission may not have.
        let may_start = |member: &&Member| member.is_waiting() && member.pod.revision <= jobs::revision(view);
        let mut waiting: Vec<Member> = pods.iter().filter(may_start).copied().collect();
        waiting.sort_by_key(|member| (member.index, member.object.created()));
        let mut running: Vec<Member> = pods.iter().filter(|member| snapshot.runs(member)).copied().collect();
        running.sort_by_key(|member| (member.is_stopping(), member.pod.rank, member.index, member.object.created()));

        let placed = snapshot.ranks.pod_sets.iter().find(|placed| placed.name == assignment.name);
        let mut table = placed.map(|placed| RankTable::new(&placed.ranks, admitted, &pods));
        if let Some(table) = &mut table {
            table.seat(&mut running);
            let has_vacancy = table.staying().count() < admitted;
            let is_displaced =
                |member: &mut Member| !member.object.is_deleting && must_follow_rank(snapshot, member, has_vacancy);
            matching.displaced.extend(running.extract_if(.., is_displaced));
        }
        // Those with no rank count too. They run on, as after their Job was scaled down, unless their quota is wanted.
        running.retain(|member| !snapshot.is_stranded(member));
        let room = admitted.saturating_sub(table.as_ref().map_or(0, |table| table.staying().count()));
        let leaving: Vec<Member> = table.iter().flat_map(RankTable::leaving_pods).collect();
        if view.shrinking.is_some() {
            matching.surplus.extend(leaving.iter().chain(running.iter().skip(room)));
        }
        let room = room.saturating_sub(running.len() + if view.shrinking.is_some() { 0 } else { leaving.len() });
        let startable: Vec<_> = match &table {
            Some(table) => table.offer(waiting, owner.kind).into_iter().map(|(pod, rank)| (pod, Some(rank))).collect(),
            None if assignment.topology_assignment.is_none() => waiting.into_iter().map(|pod| (pod, None)).collect(),
            None => Vec::new(),
        };
        let startable = startable.into_iter().take(room).map(|(member, rank)| Startable { member, assignment, rank });
        matching.startable.extend(startable);
        matching.tables.extend(table.map(|table| (assignment.name.as_str(), table)));
    }
    matching
}

impl<'a> RankMatching<'a> {
    /// The pods whose room the placement holds, and still will once usher has heard that these ranks are `done` and
    /// that these PodSets are `resized` to so many pods.
    pub(super) fn accounted_for(&self, done: &DoneRanks, resized: &BTreeMap<&str, usize>) -> BTreeSet<&'a Name> {
        let none = BTreeSet::new();
        self.tables
            .iter()
            .flat_map(|(name, table)| table.keeping_room(done.get(name).unwrap_or(&none), resized.get(name).copied()))
            .collect()
    }
}

/// Of a pod with no rank on its node. One that is bound stays there, unless the node is gone or its toleration is over,
/// which is when usher moves a rank by itself.
fn must_follow_rank(snapshot: &Snapshot, member: &Member, has_vacancy: bool) -> bool {
    let Some((node, _)) = member.pod.node.as_deref().and_then(|node| snapshot.cluster.node(node)) else { return true };
    let is_evicting = node.taints.iter().any(|taint| taint.effect == TaintEffect::NoExecute);
    member.pod.needs.unschedulable_since.is_some() || (is_evicting && has_vacancy)
}

/// As in Kueue, a job's pods that have succeeded stay ready, so that it does not flap as its pods turn over.
fn unready(snapshot: &Snapshot, owner: &Owner, pods: &[Member], pod_set: &str, admitted: usize) -> usize {
    let ready =
        pods.iter().filter(|member| member.pod.is_ready && snapshot.runs(member) && !member.object.is_deleting).count();
    let Some(job) = owner.job() else { return admitted.saturating_sub(ready) };
    let seen = pods.iter().filter(|member| member.object.outcome == Some(Outcome::Succeeded)).count();
    let asked = snapshot.view.iter().flat_map(|view| &view.pod_sets).find(|asked| asked.name == pod_set);
    let succeeded = seen.max(job.successes).saturating_sub(asked.map_or(0, |asked| asked.reclaimable as usize));
    // An autoscaler may want fewer pods than the job states.
    let is_scaled = job.is_elastic(pod_set) && snapshot.is_running(owner);
    let live = pods.iter().filter(|member| !member.object.is_deleting && member.object.outcome.is_none());
    if is_scaled { admitted.min(live.count()) } else { admitted }.saturating_sub(ready + succeeded)
}
