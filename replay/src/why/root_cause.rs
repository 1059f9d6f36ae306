//! The edit or failure behind an eviction. An edit is put to the test by deciding the cycle again without it.

use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{
    Body, Change, Configuration, Effect, Eviction, EvictionReason, Input, Key, Kind, Name, Object, PreemptionCause,
    PriorityRef, Record, Seq, Spec, StopPolicy, Workload,
};
use usher_manifests::format_time;
use usher_store::Target;

use super::RootCause;
use super::cycle::unless_gone;
use super::fork::Forks;
use super::mentions::Mentions;
use crate::history::{Edit, Edits, describe_input, listed, name_nodes, undone};
use crate::lookup::preemptor;
use crate::{Past, Result, Scope};

/// Of each object, so many of the latest edits are looked at.
const EDITS_READ: usize = 4;
const NODES_READ: usize = 64;
/// How many restarts of one preemptor after another are followed back.
const RESTARTS_FOLLOWED: usize = 8;

/// A change to put to the test.
struct Suspect {
    records: Vec<Seq>,
    what: String,
    /// What takes it back.
    undoing: Vec<Change>,
    /// It moved quota away from the victim's queue, or to the preemptor's.
    shifts_quota: bool,
}

/// `before` is the state that the evicting cycle saw.
pub(super) fn root_causes(
    past: &Past,
    before: &State,
    victim: &Key,
    eviction: &Eviction,
    scope: &Scope,
) -> Result<Vec<RootCause>> {
    let (Some(live), at) = (before.workload(victim), before.position().seq) else { return Ok(Vec::new()) };
    let last_edit = |kind, key: Key, does: &dyn Fn(&Edit) -> bool| -> Result<Vec<RootCause>> {
        let edit = edits(past, (kind, &key), at)?.into_iter().rfind(does);
        Ok(Vec::from_iter(edit.map(|edit| RootCause { records: vec![edit.seq], decisive: true, message: told(&edit) })))
    };
    let queue = Key::global(live.cluster_queue().cloned().unwrap_or_default());
    let local = live.workload().local_queue();
    let stops = |edit: &Edit| stop_policy(edit.old.as_deref()) != stop_policy(edit.new.as_deref());
    match &eviction.reason {
        EvictionReason::NodeFailures { nodes } => Ok(Vec::from_iter(failure(past, nodes, at)?)),
        EvictionReason::ClusterQueueStopped => last_edit(Kind::ClusterQueue, queue, &stops),
        EvictionReason::LocalQueueStopped => last_edit(Kind::LocalQueue, local, &stops),
        EvictionReason::QueueDeleted => {
            let is_deletion = |edit: &Edit| edit.new.is_none();
            let (kind, key) = if before.object(Kind::LocalQueue, &local).is_none() {
                (Kind::LocalQueue, local)
            } else {
                (Kind::ClusterQueue, queue)
            };
            last_edit(kind, key, &is_deletion)
        }
        EvictionReason::Preempted { by, cause } => {
            let mut causes = Vec::from_iter(restart(past, before, by, scope)?);
            let suspects = suspects(past, before, (victim, by), *cause, scope)?;
            causes.extend(put_to_the_test(before, (victim, by), suspects));
            // The failure that restarted its preemptor may also be what left too little room.
            causes.dedup_by(|later, first| first.records.iter().any(|seq| later.records.contains(seq)));
            Ok(causes)
        }
        _ => Ok(Vec::new()),
    }
}

/// The records in which these nodes last failed.
fn failure(past: &Past, nodes: &[Name], at: Seq) -> Result<Option<RootCause>> {
    let mut failures = Vec::new();
    for node in nodes.iter().take(NODES_READ) {
        let own = edits(past, (Kind::Node, &Key::global(node.clone())), at)?;
        failures.extend(own.into_iter().rfind(|edit| edit.loss().is_some_and(|loss| loss.is_failure())));
    }
    failures.sort_by_key(|edit| edit.seq);
    let message = listed(&failures.iter().map(told).collect::<Vec<_>>());
    let records: Vec<Seq> = failures.iter().map(|edit| edit.seq).collect();
    Ok((!records.is_empty()).then_some(RootCause { records, decisive: true, message }))
}

/// If the preemptor waited only because a node had failed, under it or under one that preempted it in turn.
fn restart(past: &Past, before: &State, first: &Key, scope: &Scope) -> Result<Option<RootCause>> {
    let (mut key, mut at) = (first.clone(), before.position().seq);
    let mut last =
        before.workload(first).filter(|live| live.status().reservation.is_none()).map(|live| live.status().clone());
    for step in 0..RESTARTS_FOLLOWED {
        let Some((eviction, submitted)) = last.and_then(|status| Some((status.last_eviction?, status.submitted)))
        else {
            break;
        };
        let Some(then) = unless_gone(past.history().locate(Target::Time(eviction.at)).map_err(Into::into))? else {
            break;
        };
        match &eviction.reason {
            EvictionReason::NodeFailures { nodes } => {
                let chain = if step == 0 { "" } else { ", through a chain of restarts and preemptions," };
                let restarting = |cause: RootCause| RootCause {
                    message: format!("{} was restarting{chain} because {}", scope.name(first), cause.message),
                    ..cause
                };
                return Ok(failure(past, nodes, then.seq().min(at))?.map(restarting));
            }
            EvictionReason::Preempted { by, .. } => {
                let mentions = Mentions::new(past, &key, submitted);
                let preempts = |effect: &_| preemptor(effect) == Some(by) && Effect::workload(effect) == Some(&key);
                let is_it =
                    |record: &Record| matches!(&record.body, Body::Cycle(cycle) if cycle.effects.iter().any(preempts));
                let found = mentions.back_from(then.seq().min(at))?.find(|record| record.as_ref().map_or(true, is_it));
                let Some(record) = found.transpose()? else { break };
                let Some(state) = unless_gone(past.state_at(record.seq - 1))? else { break };
                last = state
                    .workload(by)
                    .filter(|live| live.status().reservation.is_none())
                    .map(|live| live.status().clone());
                (key, at) = (by.clone(), record.seq - 1);
            }
            _ => break,
        }
    }
    Ok(None)
}

/// Edits of the two sides' queues, cohorts, priorities and settings that are still in force, and nodes that are out.
fn suspects(
    past: &Past,
    before: &State,
    (victim, by): (&Key, &Key),
    cause: PreemptionCause,
    scope: &Scope,
) -> Result<Vec<Suspect>> {
    let (at, mut found) = (before.position().seq, Vec::new());
    let mut objects = vec![(Kind::Configuration, Key::global(Configuration::NAME), 0)];
    // The sign says which way a move of quota would count against the victim.
    for (live, sign) in
        [(victim, -1), (by, 1)].into_iter().filter_map(|(key, sign)| Some((before.workload(key)?, sign)))
    {
        let sign = if cause == PreemptionCause::InClusterQueue { 0 } else { sign };
        for holder in live.cluster_queue().map(|queue| before.quota_path(queue)).unwrap_or_default() {
            let own = if holder.is_cohort { (Kind::Cohort, 0) } else { (Kind::ClusterQueue, sign) };
            objects.push((own.0, Key::global(holder.name.clone()), own.1));
            objects.push((Kind::VolcanoQueue, Key::global(crate::volcano::queue_name(&holder.name)), 0));
        }
        objects.extend(match &live.workload().spec.terms.priority_class {
            Some(PriorityRef::WorkloadPriorityClass(name)) => {
                Some((Kind::WorkloadPriorityClass, Key::global(name.clone()), 0))
            }
            Some(PriorityRef::PriorityClass(name)) => Some((Kind::PriorityClass, Key::global(name.clone()), 0)),
            _ => None,
        });
        if scope.sees(Kind::Workload, &live.workload().key) {
            found.extend(new_priority(past, live.workload(), (live.status().submitted, at))?);
        }
    }
    objects.sort();
    objects.dedup();
    for (kind, key, sign) in objects.into_iter().filter(|(kind, key, _)| before.object(*kind, key).is_some()) {
        let edits = edits(past, (kind, &key), at)?;
        for edit in edits.iter().filter(|edit| edit.old.is_some() && edit.new.is_some()) {
            let Some((_, Some(version))) = undone(&edits, |seq| seq == edit.seq).pop() else { continue };
            let Some(present) = before.object(kind, &key).filter(|present| present.spec != version.spec) else {
                continue;
            };
            let shifts_quota = nominal(present).zip(nominal(&version)).any(|(is, was)| (is - was).signum() * sign > 0);
            let undoing = vec![edit.change_to(Some(&version))];
            found.push(Suspect { records: vec![edit.seq], what: told(edit), undoing, shifts_quota });
        }
    }
    found.extend(nodes_out(past, before)?);
    found.sort_by_key(|suspect| suspect.records[0]);
    Ok(found)
}

fn put_to_the_test(before: &State, (victim, by): (&Key, &Key), suspects: Vec<Suspect>) -> Vec<RootCause> {
    if suspects.is_empty() {
        return Vec::new();
    }
    let mut forks = Forks::new(before, by);
    let mut spares = |undoing: Vec<Change>| {
        let outcome = forks.outcome(undoing).ok().filter(|outcome| outcome.accepted)?;
        Some(!outcome.evicted.contains(victim) && !outcome.shrunk.contains(victim))
    };
    let cause = |suspects: &[&Suspect], spared: Option<bool>| {
        let (what, it) = (
            listed(&Vec::from_iter(suspects.iter().map(|it| it.what.clone()))),
            if suspects.len() == 1 { "that" } else { "these" },
        );
        let verdict = match spared {
            Some(true) => format!("; without {it}, it would have been spared in that cycle"),
            Some(false) => {
                format!("; this left more to take back, but that cycle would have evicted it without {it} too")
            }
            None => String::new(),
        };
        let records = suspects.iter().flat_map(|it| &it.records).copied().collect();
        RootCause { records, decisive: spared == Some(true), message: format!("{what}{verdict}") }
    };
    let (decisive, others): (Vec<_>, Vec<_>) =
        suspects.iter().partition(|suspect| spares(suspect.undoing.clone()) == Some(true));
    let mut causes: Vec<RootCause> = decisive.iter().map(|&suspect| cause(&[suspect], Some(true))).collect();
    let shifts: Vec<&Suspect> = others.into_iter().filter(|suspect| suspect.shifts_quota).collect();
    if !shifts.is_empty() {
        // Of two edits of one object, the earlier is undone last and so stands.
        causes.push(cause(&shifts, spares(shifts.iter().rev().flat_map(|it| it.undoing.clone()).collect())));
    }
    causes
}

/// Its last edit, if that changed its priority.
fn new_priority(past: &Past, workload: &Workload, (submitted, at): (Seq, Seq)) -> Result<Option<Suspect>> {
    let (mentions, mut newer) = (Mentions::new(past, &workload.key, submitted), None);
    for record in mentions.back_from(at)? {
        let record = record?;
        let Body::Input { input: Input::Submit(version), .. } = &record.body else { continue };
        let (terms, mut old) = (&version.spec.terms, workload.clone());
        (old.spec.terms.priority, old.spec.terms.priority_class) = (terms.priority, terms.priority_class.clone());
        if let Some(edit) = newer.take_if(|_| old != *workload) {
            let edit: Record = edit;
            let what = describe_input(&edit, &*past.state_at(edit.seq - 1)?).unwrap_or_default();
            let what = format!("a workload was edited ({what}) at {} in record {}", format_time(edit.time), edit.seq);
            let undoing = vec![Change::Submit { workload: old, observed: None }];
            return Ok(Some(Suspect { records: vec![edit.seq], what, undoing, shifts_quota: false }));
        }
        newer = Some(record);
    }
    Ok(None)
}

fn nodes_out(past: &Past, before: &State) -> Result<Option<Suspect>> {
    let out = before
        .objects(Kind::Node, Bound::Unbounded)
        .filter(|object| matches!(&object.spec, Spec::Node(node) if !node.is_usable()));
    let mut losses = Vec::new();
    for node in out.take(NODES_READ) {
        let own = edits(past, (Kind::Node, &node.key), before.position().seq)?;
        losses.extend(own.into_iter().rfind(|edit| edit.loss().is_some()));
    }
    losses.sort_by_key(|edit| edit.seq);
    let what = match &losses[..] {
        [] => return Ok(None),
        [only] => told(only),
        [first, .., last] => {
            let (nodes, _) = name_nodes(before, &losses.iter().map(|edit| edit.key.name.clone()).collect());
            format!("{nodes} went out of use from {} in records {} to {}", format_time(first.time), first.seq, last.seq)
        }
    };
    let undoing = losses.iter().map(|edit| edit.change_to(edit.old.as_deref())).collect();
    Ok(Some(Suspect { records: losses.iter().map(|edit| edit.seq).collect(), what, undoing, shifts_quota: false }))
}

/// The latest up to record `at`, in order.
fn edits(past: &Past, (kind, key): (Kind, &Key), at: Seq) -> Result<Vec<Edit>> {
    let first = past.history().first()?.seq();
    let mut seqs = past.lookup().mentions(kind, key)?;
    seqs.retain(|&seq| first < seq && seq <= at);
    // One more is read for the version before, which only a checkpoint has otherwise.
    let has_more = seqs.len() > EDITS_READ;
    let start = if has_more || first == 0 || seqs.is_empty() { Default::default() } else { past.state_at(first)? };
    let (mut follower, mut edits) = (Edits::after(start), Vec::new());
    for &seq in &seqs[seqs.len().saturating_sub(EDITS_READ + 1)..] {
        edits.extend(follower.note(&past.history().record(seq)?.record));
    }
    Ok(edits)
}

fn told(edit: &Edit) -> String {
    let sender = if edit.sender.is_empty() { String::new() } else { format!(", sent by {}", edit.sender) };
    format!("{} at {} in record {}{sender}", edit.describe(), format_time(edit.time), edit.seq)
}

fn nominal(object: &Object) -> impl Iterator<Item = i64> {
    let groups = if let Spec::ClusterQueue(queue) = &object.spec { &queue.groups[..] } else { &[] };
    groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.quotas).map(|quota| quota.nominal)
}

fn stop_policy(object: Option<&Object>) -> Option<StopPolicy> {
    match &object?.spec {
        Spec::ClusterQueue(queue) => Some(queue.stop),
        Spec::LocalQueue(queue) => Some(queue.stop),
        _ => None,
    }
}
