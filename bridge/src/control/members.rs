//! Which Pods usher should count in a gang.
//!
//! usher shrinks a gang from its highest rank, whichever Pod went. So while a gang runs, a Pod that is lost stays in
//! usher as a vacancy, which keeps its place for a replacement.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use usher_api::wire::Outcome;
use usher_engine::model::{Change, Kind, Name, PodPhase, PodTemplate, Spec};
use usher_replay::view::WorkloadState;

use super::owner::{Member, Owner};
use super::snapshot::Snapshot;
use crate::manifest::{Id, Manifest};

/// The Pods of one role and template, which usher makes one PodSet.
type Shape<'a> = (&'a Name, &'a PodTemplate);

/// The objects to send to usher, and those to remove from it.
pub(super) fn changes(snapshot: &Snapshot, owner: &Owner) -> (Vec<Arc<Manifest>>, Vec<Id>) {
    // A running pod that can no longer be read stays as usher has it.
    let as_stored = |member: &Member| snapshot.stored.iter().find(|stored| stored.uid() == Some(&member.object.uid));
    let present: Vec<&Arc<Manifest>> =
        chosen(owner).iter().filter_map(|member| member.object.manifest().or_else(|| as_stored(member))).collect();
    let names = |manifests: &mut dyn Iterator<Item = &Arc<Manifest>>| {
        manifests.map(|manifest| manifest.id()).collect::<BTreeSet<_>>()
    };
    let (present_names, stored_names) = (names(&mut present.iter().copied()), names(&mut snapshot.stored.iter()));
    let mut lost: Vec<&Arc<Manifest>> =
        snapshot.stored.iter().filter(|stored| !present_names.contains(&stored.id())).collect();
    let is_admitted = snapshot.state() == Some(WorkloadState::Admitted);
    if is_admitted {
        let kept = names(&mut vacancies(snapshot, owner, &present, &lost).into_iter());
        lost.retain(|pod| !kept.contains(&pod.id()));
    }
    let mut put: Vec<_> = owner.parent.and_then(|group| group.manifest()).into_iter().chain(present).cloned().collect();
    let mut remove = Vec::from_iter(owner.parent.is_none().then(|| (Kind::PodGroup, snapshot.key.clone())));
    // Deleting is a request of its own. So the old Pod is first sent as failed, if its successor must arrive with
    // that, or the usage of the nodes because ranks that are done will be numbered afresh.
    let has_done = put.iter().chain(&snapshot.stored).any(|pod| has_succeeded(pod));
    let is_swap = is_admitted && (has_done || !present_names.is_subset(&stored_names));
    for pod in lost {
        match as_failed(pod).filter(|_| is_swap) {
            Some(failed) => put.push(failed.into()),
            None => remove.push(pod.id()),
        }
    }
    (put, remove)
}

/// The pods that count. A Kueue Pod group takes no more than its total, and prefers those that have started.
pub(super) fn chosen<'a>(owner: &Owner<'a>) -> Vec<Member<'a>> {
    let counts = |member: &&Member| {
        let is_readable = member.object.manifest().is_some() || !member.pod.is_gated;
        is_readable && !member.object.is_deleting && member.object.outcome != Some(Outcome::Failed)
    };
    let mut chosen: Vec<Member> = owner.pods.iter().filter(counts).copied().collect();
    chosen.sort_by_key(|member| (member.pod.is_gated, member.object.created()));
    let totals = chosen.iter().filter_map(|member| declared_total(member.object.manifest()?));
    chosen.truncate(totals.max().unwrap_or(usize::MAX));
    chosen
}

pub(super) fn has_succeeded(manifest: &Manifest) -> bool {
    manifest.member().is_some_and(|(pod, _)| pod.phase == PodPhase::Succeeded)
}

/// The lost Pods that keep their place: for a pod that is still stopping, for one that runs on a later rank, or for a
/// minimum of the gang.
fn vacancies<'m>(
    snapshot: &Snapshot,
    owner: &Owner,
    present: &[&'m Arc<Manifest>],
    lost: &[&'m Arc<Manifest>],
) -> Vec<&'m Arc<Manifest>> {
    let group = owner.parent.and_then(|group| match group.manifest()?.spec()? {
        Spec::PodGroup(group) => Some(group),
        _ => None,
    });
    let (mut has, had) = (tally(present.iter().copied()), tally(snapshot.stored.iter()));
    let done = tally(present.iter().chain(lost).copied().filter(|pod| has_succeeded(pod)));
    let in_use = places_in_use(snapshot, owner, &done);
    let total = present.iter().chain(lost).find_map(|pod| declared_total(pod));
    let least = total.or(group.map(|group| group.min_member as usize)).unwrap_or(usize::MAX);
    let position = |pod: &'m Arc<Manifest>| pod.member().map(|(_, member)| (&member.role, &member.index));
    let taken: BTreeSet<_> = present.iter().map(|pod| position(pod)).collect();
    let mut left: Vec<_> = lost.iter().filter_map(|&pod| Some((pod, shape(pod)?))).collect();
    // One whose index has been taken over is the one that was replaced.
    left.sort_by_key(|(pod, _)| taken.contains(&position(pod)));
    let mut kept = Vec::new();
    for makes_up_total in [false, true] {
        left.retain(|&(pod, shape)| {
            let (count, all) = (has.get(&shape).copied().unwrap_or(0), present.len() + kept.len());
            let of_role: usize = has.iter().filter(|(other, _)| other.0 == shape.0).map(|(_, count)| count).sum();
            let floor = group.and_then(|group| group.min_per_role.get(shape.0)).map_or(0, |&floor| floor as usize);
            let is_needed = has_succeeded(pod)
                || count < in_use.get(&shape).copied().unwrap_or(0)
                || of_role < floor
                || (makes_up_total && all < least);
            let stays = is_needed && count < had[&shape] && total.is_none_or(|total| all < total);
            if stays {
                has.insert(shape, count + 1);
                kept.push(pod);
            }
            !stays
        });
    }
    kept
}

/// For each shape, how many places it takes to cover every pod that runs, beside those that are `done`.
fn places_in_use<'a>(
    snapshot: &Snapshot,
    owner: &Owner<'a>,
    done: &BTreeMap<Shape<'a>, usize>,
) -> BTreeMap<Shape<'a>, usize> {
    let mut pods_and_ranks: BTreeMap<Shape, (usize, usize)> = BTreeMap::new();
    for member in owner.pods.iter().filter(|member| snapshot.runs(member)) {
        let Some(shape) = member.object.manifest().and_then(|manifest| shape(manifest)) else { continue };
        let (pods, ranks) = pods_and_ranks.entry(shape).or_insert((done.get(&shape).copied().unwrap_or(0), 0));
        (*pods, *ranks) = (*pods + 1, member.pod.rank.map_or(0, |rank| rank as usize + 1).max(*ranks));
    }
    pods_and_ranks.into_iter().map(|(shape, (pods, ranks))| (shape, pods.max(ranks))).collect()
}

/// `None` for one that usher has as failed.
fn shape(manifest: &Manifest) -> Option<Shape<'_>> {
    let (pod, membership) = manifest.member()?;
    (pod.phase != PodPhase::Lost).then_some((&membership.role, &*pod.template))
}

fn tally<'m>(pods: impl Iterator<Item = &'m Arc<Manifest>>) -> BTreeMap<Shape<'m>, usize> {
    let mut counts = BTreeMap::new();
    pods.filter_map(|pod| shape(pod)).for_each(|shape| *counts.entry(shape).or_default() += 1);
    counts
}

fn declared_total(manifest: &Manifest) -> Option<usize> {
    Some(manifest.member()?.1.declared.as_ref()?.total as usize)
}

fn as_failed(manifest: &Manifest) -> Option<Manifest> {
    let Change::Apply(mut object) = manifest.change.clone() else { return None };
    let Spec::Pod(pod) = &mut object.spec else { return None };
    (std::mem::replace(&mut pod.phase, PodPhase::Lost) != PodPhase::Lost).then(|| Manifest::of(object))
}
