//! What to try where no change is to blame: less load, a policy, or more room.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use usher_engine::model::{EvictionReason, Key, Kind, Seq, Span, Spec, Timestamp, has_labels};
use usher_engine::{QuotaHolder, State};
use usher_manifests::{format_amount, format_time};
use usher_store::Target;

use super::episode::Found;
use super::observed::Observed;
use crate::codes::{CauseKind, EpisodeKind};
use crate::history::{Lifecycle, Window, listed, request_start};
use crate::whatif::{AddedNodes, QuotaEdit, Records, WhatIfRequest};
use crate::why::amount;
use crate::words::counted;
use crate::{Past, Result, volcano};

/// Submissions up to this long before an episode may have built it up, and a policy is given as long to take hold.
const BUILD_UP: Span = Span::hours(1);
/// So many queues' submissions are tried.
const QUEUES_TRIED: usize = 2;
/// Fewer submissions in a row may be chance.
const FLOOD: usize = 12;
/// More submissions than this are dropped as a range.
const NAMED_SINGLY: usize = 5;

pub(super) struct Remedy {
    pub(super) kind: CauseKind,
    pub(super) records: Vec<Seq>,
    /// The cause if the remedy works, and the suspect if it does not.
    pub(super) message: String,
    pub(super) doubt: String,
    /// "without them", or "with a SchedulingPolicy".
    pub(super) how: String,
    pub(super) request: WhatIfRequest,
    /// The first record that it would alter.
    pub(super) from: Seq,
}

pub(super) fn of_load_and_policy(past: &Past, observed: &Observed, episode: &Found) -> Result<Vec<Remedy>> {
    let first = past.history().first()?.seq();
    let mut loads = match episode.kind {
        EpisodeKind::Evictions => [floods(observed, episode), preemptors(observed, episode)].concat(),
        EpisodeKind::Starvation => Vec::new(),
        _ => floods(observed, episode),
    };
    let worst = episode.worst_hit(observed).filter(|_| episode.evictions.is_empty());
    let state = midway(past, observed, episode, worst)?;
    loads.extend(worst.and_then(|worst| in_the_way(&state, observed, worst)));
    loads.iter_mut().for_each(|(workloads, _)| workloads.retain(|it| it.submitted > first));
    let mut remedies: Vec<Remedy> = Vec::new();
    for remedy in loads.into_iter().filter_map(|(workloads, role)| without(observed, &workloads, role)) {
        if remedies.iter().all(|known| known.request != remedy.request) {
            remedies.push(remedy);
        }
    }
    if !state.has_policy() {
        let what = match episode.kind {
            EpisodeKind::Starvation => "nothing holds room for a waiting workload, so later ones that fit take it",
            EpisodeKind::Evictions => "preemption takes no account of the work that it throws away",
            _ => "the order and placement of admissions waste room",
        };
        remedies.push(Remedy {
            kind: CauseKind::Policy,
            records: Vec::new(),
            message: format!("there is no SchedulingPolicy, and without one {what}"),
            doubt: "there is no SchedulingPolicy".to_owned(),
            how: "with the recommended SchedulingPolicy".to_owned(),
            request: WhatIfRequest { policy: true, ..Default::default() },
            from: build_up(past, episode)?,
        });
    }
    Ok(remedies)
}

/// For the team that was hit worst: the limits on borrowing lifted, or half as much again of quota and nodes.
pub(super) fn of_room(past: &Past, observed: &Observed, episode: &Found) -> Result<Vec<Remedy>> {
    let Some(worst) = episode.worst_hit(observed) else { return Ok(Vec::new()) };
    let (state, team, from) = (midway(past, observed, episode, Some(worst))?, worst.team(), build_up(past, episode)?);
    let Some(queue) = state.quota_path(&team).into_iter().next() else { return Ok(Vec::new()) };
    let slots = queue.slots.iter().filter(|slot| slot.resource == observed.resource);
    let Some(slot) = slots.max_by_key(|slot| (slot.used, slot.nominal)) else { return Ok(Vec::new()) };
    let remedy = |kind, message: String, how, request| Remedy {
        kind,
        records: Vec::new(),
        doubt: message.clone(),
        message,
        how,
        request,
        from,
    };
    let mut remedies = Vec::new();
    let (is_volcano, lifted) = (volcano::is_flavor(&slot.flavor), lifted_limits(&state, observed, &queue));
    if !lifted.is_empty() && !is_volcano {
        let message = format!("limits on borrowing and lending keep {team} from quota that others do not use");
        let request = WhatIfRequest { quotas: lifted, ..Default::default() };
        remedies.push(remedy(CauseKind::Limit, message, "without those limits".to_owned(), request));
    }
    let more = (slot.nominal.max(slot.used) / 2).max(observed.size(worst)).max(1);
    let (request, what) = match model_node(&state, &slot.flavor, observed)
        .filter(|_| episode.kind != EpisodeKind::IdleCapacity)
    {
        Some((like, each)) => {
            let count = u32::try_from((more + each - 1) / each).unwrap_or(u32::MAX);
            let what = format!("{} like {like} for {team}", counted(count, "more node"));
            let add_nodes = Some(AddedNodes { count, like, owner: (!is_volcano).then(|| team.clone()) });
            (WhatIfRequest { add_nodes, ..Default::default() }, what)
        }
        None if is_volcano => return Ok(remedies),
        None => {
            // The flavor's other resources grow in step.
            let raises = queue.slots.iter().filter(|other| other.flavor == slot.flavor).map(|other| {
                let share = if other == slot { more } else { other.nominal.saturating_mul(more) / slot.nominal.max(1) };
                QuotaEdit {
                    nominal: Some(format!("+{}", format_amount(&other.resource, share))),
                    ..edit_of(&team, other)
                }
            });
            let what = format!("{} more quota for {team}", amount(&observed.resource, more));
            (WhatIfRequest { quotas: raises.collect(), ..Default::default() }, what)
        }
    };
    remedies.push(remedy(
        CauseKind::Capacity,
        format!("{team} has too little room for its load"),
        format!("with {what}"),
        request,
    ));
    Ok(remedies)
}

/// The state in the middle of the workload's longest wait in the episode, or else of the episode.
pub(super) fn midway(past: &Past, observed: &Observed, episode: &Found, of: Option<&Lifecycle>) -> Result<Arc<State>> {
    let waits = of.into_iter().flat_map(|it| it.stages_until(episode.end)).filter(|(stage, _)| stage.waits());
    let waits = waits.map(|(stage, end)| (stage.from.time.max(episode.start), end));
    let (from, to) = waits.max_by_key(|(from, to)| to.since(*from)).unwrap_or((episode.start, episode.end));
    let seq = past.history().locate(Target::Time(Timestamp(from.0.midpoint(to.0))))?.seq().min(observed.last);
    past.state_at(Window::between(past.history(), seq, seq)?.end.seq())
}

fn build_up(past: &Past, episode: &Found) -> Result<Seq> {
    let earliest = past.history().first()?.position.time;
    let time = (episode.start - BUILD_UP).max(earliest);
    Ok(request_start(past.history(), past.history().locate(Target::Time(time))?.seq())? + 1)
}

type Load<'o> = (Vec<&'o Lifecycle>, &'static str);

/// The few that each took a good part of the victims, and then all preemptors by LocalQueue, the busiest first.
fn preemptors<'o>(observed: &'o Observed, episode: &Found) -> Vec<Load<'o>> {
    let mut victims: BTreeMap<&Key, Vec<Seq>> = BTreeMap::new();
    for evicted in &episode.evictions {
        if let EvictionReason::Preempted { by, .. } = &evicted.eviction.reason {
            victims.entry(by).or_default().push(evicted.seq);
        }
    }
    let mut queues: BTreeMap<String, (usize, Vec<&Lifecycle>)> = BTreeMap::new();
    let mut few = Vec::new();
    for lifecycle in &observed.lifecycles {
        let is_its = |seq: &&Seq| lifecycle.submitted < **seq && lifecycle.end.is_none_or(|(end, _)| **seq < end.seq);
        let count = victims.get(&lifecycle.key).map_or(0, |seqs| seqs.iter().filter(is_its).count());
        if count > 0 {
            few.extend((count >= (episode.evictions.len() / 12).max(3)).then_some(lifecycle));
            let (sum, members) = queues.entry(lifecycle.local_queue()).or_default();
            *sum += count;
            members.push(lifecycle);
        }
    }
    let mut queues: Vec<_> = queues.into_values().collect();
    queues.sort_by_key(|(count, _)| Reverse(*count));
    let mut loads: Vec<_> = queues.into_iter().take(QUEUES_TRIED).map(|(_, members)| members).collect();
    if few.len() <= NAMED_SINGLY {
        loads.retain(|members| !members.iter().map(|it| it.submitted).eq(few.iter().map(|it| it.submitted)));
        loads.insert(0, few);
    }
    loads.into_iter().map(|members| (members, "preempting others")).collect()
}

/// For each LocalQueue, its densest run of submissions, if that asks for far more than the queue does otherwise.
fn floods<'o>(observed: &'o Observed, episode: &Found) -> Vec<Load<'o>> {
    let mut queues: BTreeMap<String, Vec<&Lifecycle>> = BTreeMap::new();
    let submitted = observed.lifecycles.iter().filter(|it| !it.stages[0].inherited);
    submitted.for_each(|it| queues.entry(it.local_queue()).or_default().push(it));
    let (time, size) = (|it: &Lifecycle| it.stages[0].from.time, |it: &Lifecycle| observed.size(it).max(1));
    let busy = observed.lifecycles.last().map_or(0, |last| time(last).since(observed.start).0).max(BUILD_UP.0);
    let mut floods = Vec::new();
    for members in queues.into_values() {
        // The run that goes furthest above twice the queue's mean rate.
        let twice = 2 * members.iter().map(|it| size(it)).sum::<i128>();
        let (mut best, mut first, mut excess) = ((0, 0..0), 0, 0i128);
        for (index, member) in members.iter().enumerate().take_while(|(_, it)| time(it) <= episode.end) {
            let gap = index.checked_sub(1).map_or(0, |before| time(member).since(time(members[before])).0);
            excess = excess.saturating_sub(twice.saturating_mul(gap.into()) / i128::from(busy));
            if excess <= 0 {
                (first, excess) = (index, 0);
            }
            excess += size(member);
            if excess > best.0 && time(member) + BUILD_UP >= episode.start {
                best = (excess, first..index + 1);
            }
        }
        floods.extend((best.1.len() >= FLOOD).then(|| (best.0, members[best.1].to_vec())));
    }
    floods.sort_by_key(|(excess, _)| Reverse(*excess));
    floods.into_iter().take(QUEUES_TRIED).map(|(_, members)| (members, "far faster than usual")).collect()
}

/// The head of a strict queue, or else one that holds a quarter of what the others do.
fn in_the_way<'o>(state: &State, observed: &'o Observed, waiter: &Lifecycle) -> Option<Load<'o>> {
    let queued = state.diagnose(&waiter.key)?.queued?;
    let held: i128 = queued.holders.iter().map(|holder| i128::from(holder.amount)).sum();
    let (key, role) = match queued.strict {
        true => (queued.first_ahead.first().unwrap_or(&waiter.key), "blocking its StrictFIFO queue"),
        false => (&queued.holders.first().filter(|it| 4 * i128::from(it.amount) >= held)?.workload, "holding the room"),
    };
    let submitted = state.workload(key)?.status().submitted;
    Some((vec![observed.lifecycles.iter().find(|it| (&it.key, it.submitted) == (key, submitted))?], role))
}

fn without(observed: &Observed, workloads: &[&Lifecycle], role: &str) -> Option<Remedy> {
    let (first, last) = (workloads.first()?, workloads.last()?);
    let (queue, range) = (first.local_queue(), Records { first: first.submitted, last: last.submitted });
    let in_range = observed.lifecycles.iter().filter(|it| range.holds(it.submitted) && it.local_queue() == queue);
    let (dropped, request) = match workloads.len() {
        ..=NAMED_SINGLY => {
            let drop = workloads.iter().map(|it| Records::one(it.submitted)).collect();
            (workloads.to_vec(), WhatIfRequest { drop, ..Default::default() })
        }
        _ => (
            in_range.collect(),
            WhatIfRequest { drop: vec![range], drop_queue: Some(queue.clone()), ..Default::default() },
        ),
    };
    let [from, to] = [first, last].map(|it| format_time(it.stages[0].from.time));
    let size = amount(&observed.resource, dropped.iter().map(|it| observed.size(it)).sum());
    let (message, how) = match dropped[..] {
        [only] => (format!("{} ({size}) was submitted in record {}, {role}", only.key, only.submitted), "without it"),
        _ if dropped.len() <= NAMED_SINGLY => {
            let names = listed(&Vec::from_iter(dropped.iter().map(|it| it.key.to_string())));
            (format!("{names} ({size}) were submitted from {from} to {to}, {role}"), "without them")
        }
        _ => (
            format!("{} workloads ({size}) were submitted to {queue} from {from} to {to}, {role}", dropped.len()),
            "without them",
        ),
    };
    let records = dropped.iter().map(|it| it.submitted).collect();
    Some(Remedy {
        kind: CauseKind::Submissions,
        records,
        doubt: message.clone(),
        message,
        how: how.to_owned(),
        request,
        from: range.first,
    })
}

fn lifted_limits(state: &State, observed: &Observed, queue: &QuotaHolder) -> Vec<QuotaEdit> {
    let (neighbours, none) = (observed.with_neighbours(&[queue.name.to_string()]), || Some("none".to_owned()));
    let own = queue.slots.iter().filter(|slot| slot.borrowing_limit.is_some());
    let mut edits: Vec<_> =
        own.map(|slot| QuotaEdit { borrowing_limit: none(), ..edit_of(&queue.name, slot) }).collect();
    for other in neighbours[1..].iter().filter_map(|name| state.quota_path(name).into_iter().next()) {
        let kept = other.slots.iter().filter(|slot| slot.kept > slot.used);
        edits.extend(kept.map(|slot| QuotaEdit { lending_limit: none(), ..edit_of(&other.name, slot) }));
    }
    edits
}

fn edit_of(queue: &str, slot: &usher_engine::SlotUsage) -> QuotaEdit {
    QuotaEdit { flavor: Some(slot.flavor.to_string()), resource: slot.resource.to_string(), ..QuotaEdit::of(queue) }
}

/// A ready node that the flavor places pods on, and what it has of the resource.
fn model_node(state: &State, flavor: &str, observed: &Observed) -> Option<(String, i128)> {
    let labels = match state.object(Kind::ResourceFlavor, &Key::global(flavor)).map(|object| &object.spec) {
        Some(Spec::ResourceFlavor(flavor)) => flavor.topology.as_ref().map(|_| flavor.node_labels.clone())?,
        _ => Default::default(),
    };
    state.objects(Kind::Node, Bound::Unbounded).find_map(|object| {
        let Spec::Node(node) = &object.spec else { return None };
        let matches = node.ready && has_labels(&object.labels, &labels);
        let each = node.allocatable.get(&observed.resource).filter(|&&each| matches && each > 0)?;
        Some((object.key.name.to_string(), (*each).into()))
    })
}
