//! Lays out the answers of `why`. The words are the server's; `-o json` has the lists at greater length.

use usher_replay::codes::ReasonCode;
use usher_replay::view::WorkloadState;
use usher_replay::volcano;
use usher_replay::why::{
    Blocker, CompetingHead, FlavorVerdict, Listed, SparedGroup, Victim, Why, WhyAdmitted, WhyCurrent, WhyEvicted,
    WhyGrown, WhyRecorded,
};

use crate::error::Result;
use crate::narrative::{filled, point};
use crate::output::Screen;

const INDENT: &str = "  ";
const HOLDERS_SHOWN: usize = 6;
const NAMES_SHOWN: usize = 5;

pub(crate) fn why(screen: &mut Screen, why: &Why) -> Result {
    // On one line, so that `head -1` gives the answer.
    screen.line(&why.summary)?;
    let recorded = why.recorded.as_ref();
    let (admission, eviction) =
        (recorded.and_then(|r| r.admission.as_ref()), recorded.and_then(|r| r.eviction.as_ref()));
    let is_told_below = |code: &ReasonCode| {
        (*code == ReasonCode::Running && admission.is_some()) || (*code == ReasonCode::Evicted && eviction.is_some())
    };
    let notes =
        why.current.notes.iter().filter(|note| !why.summary.contains(&note.message) && !is_told_below(&note.reason));
    let waited = why.current.waited.iter().map(|waited| waited.message.clone());
    points(screen, "Now", waited.chain(notes.map(|note| note.message.clone())))?;
    waiting(screen, &why.current, why.state == WorkloadState::Admitted)?;
    // The later decision first.
    let evicted_last =
        eviction.is_some_and(|eviction| admission.is_none_or(|admission| admission.cycle < eviction.cycle));
    eviction.filter(|_| evicted_last).map_or(Ok(()), |eviction| evicted(screen, "Evicted", eviction))?;
    recorded.map_or(Ok(()), |recorded| resized(screen, recorded))?;
    admission.map_or(Ok(()), |admission| admitted(screen, admission))?;
    eviction.filter(|_| !evicted_last).map_or(Ok(()), |eviction| evicted(screen, "Evicted", eviction))?;
    screen.section(format!("As of record {}.", why.at))
}

pub(crate) fn heads(screen: &mut Screen, title: &str, heads: &Listed<CompetingHead>) -> Result {
    if heads.total == 0 {
        return Ok(());
    }
    screen.section(title)?;
    let rows = heads.items.iter().map(|head| {
        let rule = head.order.as_ref().map(|order| order.reason.to_string()).unwrap_or_default();
        // The sentences of other outcomes are too long for a table.
        let shows_message =
            matches!(head.reason, ReasonCode::Admitted | ReasonCode::InsufficientQuota | ReasonCode::WaitingForVictims)
                && head.message.len() < 36;
        let outcome = if shows_message { &head.message } else { head.reason.as_str() };
        [head.workload.clone(), head.cluster_queue.clone(), head.priority.to_string(), rule, outcome.to_owned()]
    });
    screen.indented_table(INDENT, ["WORKLOAD", "QUEUE", "PRIORITY", "AHEAD BY", "OUTCOME"], rows)?;
    more(screen, heads.total, heads.items.len())
}

fn waiting(screen: &mut Screen, current: &WhyCurrent, runs: bool) -> Result {
    let whom = if runs { "its other pods" } else { "it" };
    points(screen, &format!("What blocks {whom}"), current.blockers.iter().map(|blocker| blocker.message.clone()))?;
    let note =
        current.fixes_note.iter().filter(|note| note.reason != ReasonCode::NotAsked).map(|note| note.message.clone());
    let title = if current.fixes.is_empty() {
        "Fixes".to_owned()
    } else {
        format!("Fixes (any one admits {whom}; each was tried on a fork)")
    };
    points(screen, &title, current.fixes.iter().map(|fix| fix.message.clone()).chain(note))?;
    if let Some(estimate) = &current.estimate {
        let what = if runs { "full size" } else { "start" };
        screen.section(format!("Estimated {what}: {} ({} after this record), if", estimate.time, estimate.after))?;
        estimate.assumptions.iter().try_for_each(|assumption| point(screen, assumption))?;
        if estimate.optimistic {
            filled(screen, (INDENT, INDENT), &format!("Beware: {}.", estimate.message))?;
        }
    }
    shortfalls(screen, &current.blockers)?;
    if current.ahead.total > 0 {
        screen.section("Ahead of it in its queue")?;
        filled(screen, (INDENT, INDENT), &names(&current.ahead))?;
    }
    victims(screen, "It preempts", &current.victims)?;
    if current.never_fits || current.victims.total > 0 || current.holders.total == 0 {
        return Ok(());
    }
    screen.section("Who holds the room")?;
    let rows = current.holders.items.iter().take(HOLDERS_SHOWN).map(|holder| {
        let held = format!("{} {}", holder.amount, holder.resource);
        [
            holder.workload.clone(),
            holder.cluster_queue.clone(),
            holder.priority.to_string(),
            flavor_cell(&holder.flavor),
            held,
        ]
    });
    screen.indented_table(INDENT, ["WORKLOAD", "QUEUE", "PRIORITY", "FLAVOR", "HOLDS"], rows)?;
    more(screen, current.holders.total, HOLDERS_SHOWN)
}

fn shortfalls(screen: &mut Screen, blockers: &[Blocker]) -> Result {
    let needs = blockers.iter().flat_map(|blocker| blocker.quota.iter().map(move |need| (blocker, need.clone())));
    let rows: Vec<_> = needs
        .map(|(blocker, need)| {
            let (flavor, short) =
                (blocker.flavor.as_deref().map(flavor_cell).unwrap_or_default(), need.short.unwrap_or_default());
            [flavor, need.resource, need.needs, need.free, short, need.used, need.nominal, need.maximum]
        })
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    screen.section("Quota that is short")?;
    screen.indented_table(INDENT, ["FLAVOR", "RESOURCE", "NEEDS", "FREE", "SHORT", "USED", "NOMINAL", "MAXIMUM"], rows)
}

fn admitted(screen: &mut Screen, why: &WhyAdmitted) -> Result {
    let trigger = why.trigger.iter().map(|trigger| {
        let sender = trigger.sender.as_ref().map(|sender| format!(", sent by {sender}")).unwrap_or_default();
        format!("what let it in: {} (record {}{sender})", trigger.message, trigger.seq)
    });
    let several = why.placement.len() > 1;
    let placement = why.placement.iter().map(|choice| {
        if several { format!("PodSet {}: {}", choice.pod_set, choice.message) } else { choice.message.clone() }
    });
    let lines = trigger
        .chain(why.unexplained.iter().map(|why| why.message.clone()))
        .chain(why.order.iter().map(|order| order.message.clone()))
        .chain(why.borrowed.iter().map(|loan| loan.message.clone()))
        .chain(placement);
    screen.section(format!("Admitted in cycle {}, at {}", why.cycle, why.time))?;
    lines.into_iter().try_for_each(|line| point(screen, &line))?;
    if why.heads.total > 1 {
        heads(screen, "Who competed in that cycle, in order", &why.heads)?;
    }
    flavors(screen, &why.flavors)?;
    victims(screen, "It preempted", &why.preempted)?;
    if why.quota.is_empty() {
        return Ok(());
    }
    screen.section("Quota in use")?;
    let rows = why.quota.iter().cloned().map(|moved| {
        let holder = volcano::holder(moved.kind, &moved.name, &moved.flavor);
        [holder, flavor_cell(&moved.flavor), moved.resource, moved.used_before, moved.used_after, moved.nominal]
    });
    screen.indented_table(INDENT, ["OF", "FLAVOR", "RESOURCE", "BEFORE", "AFTER", "NOMINAL"], rows)
}

fn flavors(screen: &mut Screen, flavors: &[FlavorVerdict]) -> Result {
    if flavors.iter().all(|tried| volcano::is_flavor(&tried.flavor)) {
        return Ok(());
    }
    let several = flavors.iter().any(|tried| tried.pod_sets != flavors[0].pod_sets);
    let line = |tried: &FlavorVerdict| {
        let pod_sets = if several { format!(" for {}", tried.pod_sets.join(" and ")) } else { String::new() };
        format!("{}{pod_sets}{}: {}", tried.flavor, if tried.chosen { " (chosen)" } else { "" }, tried.message)
    };
    points(screen, "Flavors tried", flavors.iter().map(line))
}

/// The later decision first.
fn resized(screen: &mut Screen, WhyRecorded { shrink, growth, .. }: &WhyRecorded) -> Result {
    let grown = |screen: &mut Screen, why: &WhyGrown| {
        points(screen, &format!("Scaled up in cycle {}, at {}", why.cycle, why.time), [why.message.clone()].into_iter())
    };
    let is_last = |growth: &&WhyGrown| shrink.as_ref().is_none_or(|shrink| shrink.cycle < growth.cycle);
    growth.iter().filter(is_last).try_for_each(|growth| grown(screen, growth))?;
    shrink.iter().try_for_each(|shrink| evicted(screen, "Shrunk", shrink))?;
    growth.iter().filter(|growth| !is_last(growth)).try_for_each(|growth| grown(screen, growth))
}

fn evicted(screen: &mut Screen, verb: &str, why: &WhyEvicted) -> Result {
    let lines = [
        Some(why.message.clone()),
        why.preemptor.as_ref().map(|preemptor| preemptor.message.clone()),
        why.lost.as_ref().map(|lost| lost.message.clone()),
        why.unexplained.as_ref().map(|why| why.message.clone()),
    ];
    points(screen, &format!("{verb} in cycle {}, at {}", why.cycle, why.time), lines.into_iter().flatten())?;
    points(screen, "What led to it", why.root_causes.iter().map(|cause| cause.message.clone()))?;
    victims(screen, "Victims of that preemption", &why.victims)?;
    let line = |group: &SparedGroup| format!("{}: {}", group.message, names(&group.workloads));
    points(screen, "Spared", why.spared.iter().map(line))
}

fn victims(screen: &mut Screen, title: &str, victims: &Listed<Victim>) -> Result {
    if victims.total == 0 {
        return Ok(());
    }
    screen.section(title)?;
    let rows = victims.items.iter().cloned().map(|victim| {
        [
            victim.workload,
            victim.cluster_queue,
            victim.priority.to_string(),
            victim.message,
            victim.ran_for.unwrap_or_default(),
        ]
    });
    screen.indented_table(INDENT, ["WORKLOAD", "QUEUE", "PRIORITY", "HELD", "RAN FOR"], rows)?;
    more(screen, victims.total, victims.items.len())
}

fn flavor_cell(flavor: &str) -> String {
    if volcano::is_flavor(flavor) { String::new() } else { flavor.to_owned() }
}

fn names(names: &Listed<String>) -> String {
    let shown = &names.items[..names.items.len().min(NAMES_SHOWN)];
    match names.total.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn more(screen: &mut Screen, total: u64, shown: usize) -> Result {
    match total.saturating_sub(shown as u64) {
        0 => Ok(()),
        more => screen.line(format!("{INDENT}and {more} more")),
    }
}

/// Nothing, not even the title, if there are none.
fn points(screen: &mut Screen, title: &str, lines: impl Iterator<Item = String>) -> Result {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        screen.section(title)?;
    }
    lines.try_for_each(|line| point(screen, &line))
}
