//! The smallest changes that admit a waiting workload. Accounts only suggest where to look; forks decide.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use usher_engine::State;
use usher_engine::explain::Queued;
use usher_engine::model::{Change, Compactness, Key, Kind, Level, Object, Spec, StopPolicy, Timestamp, Workload};

use super::fork::{BudgetSpent, Forks, boundary};
use super::proposal::{Proposal, WaitingWorkload, edited, fix};
use super::{Fix, LevelChange, Listed, PodCount, phrases, policy, quota_fix, waiting};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::view::Reason;
use crate::words::counted;

/// To wait for more workloads than this is no advice.
const WAITED_FOR: usize = 32;
const POD_SETS_TRIED: usize = 2;

type Search = fn(&mut Forks, &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent>;

/// The fixes, and why there are none or may be more.
pub(super) fn fixes(forks: &mut Forks, case: &WaitingWorkload) -> (Vec<Fix>, Option<Reason>) {
    const SEARCHES: [(&str, Search); 7] = [
        ("a queue to resume", resume_queue),
        ("a time limit", policy::set_time_limit),
        ("a wider topology level", relax_level),
        ("a higher priority", raise_priority),
        ("fewer pods", fewer_pods),
        ("more quota", quota_fix::raise_quota),
        ("workloads to wait for", wait_for),
    ];
    let note = |reason, message: String| Some(Reason::from((reason, message)));
    match forks.admits(Vec::new()) {
        Ok(false) => {}
        Ok(true) => {
            let when =
                if forks.state.settings().observe { "if usher were deciding" } else { "once any victims have stopped" };
            let what = if case.live.status().reservation.is_some() { "grow" } else { "be admitted" };
            return (Vec::new(), note(ReasonCode::NoneNeeded, format!("it would {what} with no change, {when}")));
        }
        Err(BudgetSpent) => {
            return (
                Vec::new(),
                note(ReasonCode::Skipped, "the cluster is too large or too busy to try fixes on".to_owned()),
            );
        }
    }
    let (mut fixes, mut skipped) = (Vec::new(), Vec::new());
    for (done, (what, search)) in SEARCHES.into_iter().enumerate() {
        let parts = ((SEARCHES.len() - done) as u64).min(2);
        match forks.with_share(parts, |forks| search(forks, case)) {
            Ok(found) => fixes.extend(found.into_iter().map(|proposal| with_victims(forks, proposal, case.scope))),
            Err(BudgetSpent) => skipped.push(what.to_owned()),
        }
    }
    // The gentlest first.
    fixes.sort_by_key(|fix: &Fix| (fix.evicts.total, fix.shrinks.total));
    let note = if !skipped.is_empty() {
        note(ReasonCode::Skipped, format!("the search ran out of steps for {}", phrases::joined(skipped)))
    } else if fixes.is_empty() {
        note(ReasonCode::NoneFound, none_found(forks, case))
    } else {
        None
    };
    (fixes, note)
}

/// One that can never fit is at least told what would give it a chance.
fn none_found(forks: &mut Forks, case: &WaitingWorkload) -> String {
    let what = if case.live.status().reservation.is_some() { "all its pods" } else { "it" };
    let none = format!("no single change was found that admits {what} now");
    if case.queued.never_fits.is_none() {
        return none;
    }
    forks.settle_for_could_fit();
    let found = [relax_level, fewer_pods].into_iter().flat_map(|search| search(forks, case).unwrap_or_default());
    let ways: Vec<_> = found.map(|(fix, _)| fix.message).collect();
    if ways.is_empty() { none } else { format!("{none}; to fit once there is room, {}", ways.join(", or ")) }
}

fn with_victims(forks: &mut Forks, (mut fix, changes): Proposal, scope: &Scope) -> Fix {
    let outcome = forks.outcome(changes).unwrap_or_default();
    [fix.evicts, fix.shrinks] = [outcome.evicted, outcome.shrunk].map(|keys| Listed::of(&keys, |key| scope.name(key)));
    if fix.evicts.total > 0 {
        fix.message += &format!("; this evicts {}", phrases::some_of(&fix.evicts));
    }
    if fix.shrinks.total > 0 {
        fix.message += &format!("; this shrinks {}", phrases::some_of(&fix.shrinks));
    }
    fix
}

fn resume_queue(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let name = case.live.cluster_queue().map(|name| Key::global(name.clone()));
    let Some(stopped) = name.and_then(|name| forks.state.object(Kind::ClusterQueue, &name)) else {
        return Ok(Vec::new());
    };
    let mut resumed = Object::clone(stopped);
    match &mut resumed.spec {
        Spec::ClusterQueue(queue) if queue.stop != StopPolicy::None => queue.stop = StopPolicy::None,
        _ => return Ok(Vec::new()),
    }
    let (message, changes) =
        (format!("set the stopPolicy of ClusterQueue {} to None", resumed.key), vec![Change::Apply(resumed)]);
    Ok(Vec::from_iter(forks.admits(changes.clone())?.then(|| (fix("ResumeQueue", message), changes))))
}

fn fewer_pods(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let workload = case.live.workload();
    let mut largest: Vec<_> = workload.spec.pod_sets.iter().enumerate().collect();
    largest.sort_by_key(|(_, pod_set)| Reverse(pod_set.count));
    let mut found = Vec::new();
    for (index, pod_set) in largest.into_iter().take(POD_SETS_TRIED) {
        let step =
            pod_set.topology.as_ref().and_then(|asked| asked.slices.first()).map_or(1, |slice| slice.size.max(1));
        let running = case.live.status().reservation.iter().flat_map(|held| &held.admission.pod_sets);
        let has = running.filter(|held| held.name == pod_set.name).map(|held| held.count).sum::<u32>();
        let (least, asked) =
            (i64::from(has.max(pod_set.reclaimable) / step) + 1, i64::from(pod_set.count.div_ceil(step)));
        let with = |steps: i64| edited(workload, |workload| resize(workload, index, steps as u32 * step));
        if least >= asked || !forks.admits(with(least))? {
            continue;
        }
        let steps = boundary((asked, least), |steps| forks.admits(with(steps)))?;
        let pods = PodCount { pod_set: pod_set.name.to_string(), from: pod_set.count, to: steps as u32 * step };
        let which =
            if workload.spec.pod_sets.len() > 1 { format!(" in PodSet {}", pod_set.name) } else { String::new() };
        let message = format!("ask for {}{which} instead of {}", counted(pods.to, "pod"), pods.from);
        found.push((Fix { pods: Some(pods), ..fix("FewerPods", message) }, with(steps)));
    }
    Ok(found)
}

fn resize(workload: &mut Workload, pod_set: usize, count: u32) {
    let spec = &mut workload.spec;
    let pod_set = &mut spec.pod_sets[pod_set];
    (pod_set.count, pod_set.min_count) = (count, pod_set.min_count.map(|least| least.min(count)));
    let total = spec.pod_sets.iter().fold(0, |total, pod_set| pod_set.count.saturating_add(total));
    spec.min_total = spec.min_total.map(|least| least.min(total));
}

fn relax_level(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let workload = case.live.workload();
    let of_pod_sets =
        workload.spec.pod_sets.iter().filter_map(|pod_set| pod_set.topology.as_ref()?.compactness.as_ref());
    let asked: BTreeSet<_> = of_pod_sets.chain(&workload.spec.topology).collect();
    for old in asked {
        let Compactness::Required(level) = old else { continue };
        let wider = wider_levels(forks.state, case.queued, level).into_iter().map(|wider| (wider, true));
        for (to, required) in wider.chain([(level.clone(), false)]) {
            let new = if required { Compactness::Required(to.clone()) } else { Compactness::Preferred(to.clone()) };
            let changes = edited(workload, |workload| replace_level(workload, old, &new));
            if forks.admits(changes.clone())? {
                let change = LevelChange { from: phrases::level(level), to: phrases::level(&to), required };
                let (from, to) = (phrases::domain(&change.from), phrases::domain(&change.to));
                let message = if required {
                    format!("require one {to} instead of one {from}")
                } else {
                    format!("prefer one {from} instead of requiring it")
                };
                return Ok(vec![(Fix { topology: Some(change), ..fix("RelaxTopology", message) }, changes)]);
            }
        }
    }
    Ok(Vec::new())
}

fn replace_level(workload: &mut Workload, old: &Compactness, new: &Compactness) {
    let requests = workload.spec.pod_sets.iter_mut().filter_map(|pod_set| pod_set.topology.as_mut());
    let asked = requests.map(|request| &mut Arc::make_mut(request).compactness).chain([&mut workload.spec.topology]);
    asked.flatten().filter(|asked| *asked == old).for_each(|asked| *asked = new.clone());
}

/// Narrowest first.
fn wider_levels(state: &State, queued: &Queued, level: &Level) -> Vec<Level> {
    let specs = |kind| state.objects(kind, Bound::Unbounded).map(|object| &object.spec);
    let tiers =
        || specs(Kind::HyperNode).filter_map(|spec| if let Spec::HyperNode(node) = spec { Some(node) } else { None });
    let tier = match level {
        Level::Label(label) => {
            let above = queued.trial.flavors.iter().find_map(|tried| {
                let flavor = state.object(Kind::ResourceFlavor, &Key::global(tried.flavor.clone()))?;
                let Spec::ResourceFlavor(flavor) = &flavor.spec else { return None };
                let topology = state.object(Kind::Topology, &Key::global(flavor.topology.clone()?))?;
                let Spec::Topology(topology) = &topology.spec else { return None };
                Some(&topology.levels[..topology.levels.iter().position(|known| known == label)?])
            });
            return above.unwrap_or_default().iter().rev().cloned().map(Level::Label).collect();
        }
        Level::Tier(tier) => Some(*tier),
        Level::TierName(name) => tiers().find(|node| node.tier_name.as_ref() == Some(name)).map(|node| node.tier),
        Level::LowestTier => tiers().map(|node| node.tier).min(),
        Level::Anywhere => None,
    };
    let wider: BTreeSet<u32> =
        tiers().map(|node| node.tier).filter(|&other| tier.is_some_and(|own| other > own)).collect();
    wider.into_iter().map(Level::Tier).collect()
}

fn raise_priority(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let own = case.live.status().priority;
    let others = forks.state.workloads(Bound::Unbounded).filter(|live| live.workload().key != *forks.key);
    // Priorities are only ever compared, so nothing changes between these.
    let turning = others.map(|live| live.status().priority).flat_map(|other| [other, other.saturating_add(1)]);
    let turning: Vec<i32> = turning.filter(|&priority| priority > own).collect::<BTreeSet<_>>().into_iter().collect();
    let with = |priority| edited(case.live.workload(), |workload| workload.spec.terms.priority = Some(priority));
    let Some(&highest) = turning.last().filter(|_| case.queued.never_fits.is_none()) else { return Ok(Vec::new()) };
    if !forks.admits(with(highest))? {
        return Ok(Vec::new());
    }
    let at = boundary((-1, turning.len() as i64 - 1), |at| forks.admits(with(turning[at as usize])))?;
    let priority = turning[at as usize];
    let mut message = format!("raise its priority from {own} to {priority}");
    let classes =
        forks.state.objects(Kind::WorkloadPriorityClass, Bound::Unbounded).filter_map(|class| match class.spec {
            Spec::WorkloadPriorityClass(value) if value >= priority => Some((value, &class.key.name)),
            _ => None,
        });
    if let Some((value, class)) = classes.min()
        && forks.admits(with(value)).unwrap_or(false)
    {
        message += &format!(", or give it the class {class}");
    }
    Ok(vec![(Fix { priority: Some(priority), ..fix("RaisePriority", message) }, with(priority))])
}

fn wait_for(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let candidates = if case.queued.never_fits.is_some() { Vec::new() } else { in_the_way(forks.state, case) };
    let finishing = |keys: &[Key]| keys.iter().cloned().map(Change::finish).collect::<Vec<_>>();
    let mut size = 0;
    loop {
        if size == candidates.len() {
            return Ok(Vec::new());
        }
        size = (size * 2).clamp(1, candidates.len());
        if forks.admits(finishing(&candidates[..size]))? {
            break;
        }
    }
    // Leave out ever smaller runs, the last to end first, until none can be done without.
    let mut needed = candidates[..size].to_vec();
    let mut run = size.div_ceil(2);
    loop {
        let (before, mut end) = (needed.len(), needed.len());
        while end > 0 {
            let start = end.saturating_sub(run);
            let without = [&needed[..start], &needed[end..]].concat();
            if forks.admits(finishing(&without))? {
                needed = without;
            }
            end = start;
        }
        if run == 1 && needed.len() == before {
            break;
        }
        run = run.div_ceil(2);
    }
    if needed.len() > WAITED_FOR {
        return Err(BudgetSpent);
    }
    let names = Listed::up_to(WAITED_FOR, &needed, |key| case.scope.name(key));
    let message = format!("wait for {} to finish", phrases::joined(names.items.iter().cloned()));
    Ok(vec![(Fix { wait_for: names.items, ..fix("WaitFor", message) }, finishing(&needed))])
}

/// Those that hold what it, or the first of its queue, lacks: the soonest to end first, and then the largest.
fn in_the_way(state: &State, case: &WaitingWorkload) -> Vec<Key> {
    let of_first = case
        .queued
        .first_ahead
        .first()
        .and_then(|first| Some(waiting::holders(state, state.workload(first)?, &state.diagnose(first)?.queued?)));
    let holders = waiting::holders(state, case.live, case.queued).into_iter().chain(of_first.into_iter().flatten());
    let mut seen = BTreeSet::from([case.live.workload().key.clone()]);
    let mut keys: Vec<Key> = holders.map(|held| held.workload).filter(|key| seen.insert(key.clone())).collect();
    keys.sort_by_cached_key(|key| state.workload(key).and_then(waiting::expected_end).unwrap_or(Timestamp(i64::MAX)));
    keys
}
