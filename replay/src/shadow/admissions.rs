//! Decides the other scheduler's admissions again, each on the state in which it was made.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;

use usher_engine::model::{
    Admission, Body, Change, Compactness, Input, Key, Kind, Name, Reservation, Seq, Signal, Span, Spec, Workload,
};
use usher_engine::{Live, Phase, State};
use usher_manifests::format_time;

use super::Disagreement;
use super::fork::{Fork, visible};
use crate::codes::DisagreementKind;
use crate::view::{AdmissionView, Waiting};
use crate::why::{domain, grant, joined};
use crate::words::counted;
use crate::{Past, Result, Scope};

/// An admission that reached the log later than this was made in a state that the log may not hold.
const LONGEST_LAG: Span = Span::seconds(60);

pub(super) struct AdmissionReview {
    pub(super) running: u64,
    pub(super) compared: u64,
    pub(super) differences: Vec<Disagreement>,
}

pub(super) fn decide_again(past: &Past, state: &State, most: usize, scope: &Scope) -> Result<AdmissionReview> {
    let mut running: Vec<(Live, &Reservation)> = visible(state, scope)
        .filter_map(|live| Some((live, live.status().reservation.as_deref()?)))
        .filter(|(_, held)| held.cycle.is_none())
        .collect();
    running.sort_by_key(|(_, held)| Reverse(held.at));
    let mut moments = Vec::new();
    for &(live, held) in running.iter().take(most) {
        moments.extend(adopted_at(past, live, held, state.position().seq)?.map(|seq| (seq, &live.workload().key)));
    }
    // Oldest first, so that each state is rebuilt from the one before.
    moments.sort();
    let mut differences = Vec::new();
    for &(seq, key) in &moments {
        differences.extend(compare(&*past.state_at(seq)?, key));
    }
    differences.reverse();
    Ok(AdmissionReview { running: running.len() as u64, compared: moments.len() as u64, differences })
}

/// The last record of the request that brought its present admission, if that came as it was made.
fn adopted_at(past: &Past, live: Live, held: &Reservation, until: Seq) -> Result<Option<Seq>> {
    let earliest = live.status().submitted.max(past.history().first()?.seq() + 1);
    let mentions = past.lookup().mentions(Kind::Workload, &live.workload().key)?;
    for seq in mentions.into_iter().filter(|seq| (earliest..=until).contains(seq)) {
        let record = past.history().record(seq)?.record;
        if let Body::Input { input: Input::Adopt { observed, .. }, envelope } = &record.body
            && observed.admission.is_some()
            && observed.reserved_at.unwrap_or(record.time) == held.at
        {
            let end = seq + Seq::from(envelope.remaining);
            return Ok((record.time.since(held.at) <= LONGEST_LAG && end <= until).then_some(end));
        }
    }
    Ok(None)
}

/// Takes its admission away and lets it compete alone, so that only this one decision is compared.
fn compare(state: &State, key: &Key) -> Option<Disagreement> {
    let live = state.workload(key)?;
    let (workload, held) = (live.workload(), live.status().reservation.as_ref()?);
    let rivals = state.workloads(Bound::Unbounded).filter(|other| other.status().phase() == Phase::Pending);
    let mut changes: Vec<_> =
        rivals.map(|other| Change::signal(other.workload().key.clone(), Signal::Deactivate)).collect();
    changes.push(Change::Submit { workload: Workload::clone(workload), observed: Some(Box::default()) });
    let fork = Fork::settled(state, changes);
    let again = fork.state().workload(key)?;
    let proposed = again.status().reservation.as_ref().map(|held| &*held.admission);
    let words = match (proposed, fork.victims_of(key).count() as u64) {
        (None, _) => (
            DisagreementKind::WouldNotAdmit,
            format!("usher would have left it waiting: {}", Waiting::of(again)?.message),
        ),
        (Some(ours), 0) => difference(state, workload, &held.admission, ours)?,
        (Some(_), victims) => (
            DisagreementKind::WouldNotAdmit,
            format!("usher would first have preempted {}", counted(victims, "workload")),
        ),
    };
    Some(Disagreement {
        since: format_time(held.at),
        at: state.position().seq,
        observed: Some(AdmissionView::held(held)),
        proposed: proposed.map(AdmissionView::of),
        ..Disagreement::about(workload, words)
    })
}

/// Other nodes of the same spread are no difference.
fn difference(
    state: &State,
    workload: &Workload,
    theirs: &Admission,
    ours: &Admission,
) -> Option<(DisagreementKind, String)> {
    let instead = || format!("it got {}, and usher would have given it {}", grant(theirs), grant(ours));
    if flavors(theirs) != flavors(ours) {
        return Some((DisagreementKind::OtherFlavor, instead()));
    }
    if theirs.pod_sets.iter().zip(&ours.pod_sets).any(|(theirs, ours)| theirs.count != ours.count) {
        return Some((DisagreementKind::OtherSize, instead()));
    }
    let requests = workload.spec.pod_sets.iter().filter_map(|pod_set| pod_set.topology.as_ref()?.compactness.as_ref());
    requests.chain(&workload.spec.topology).find_map(Compactness::level)?;
    let (theirs, ours) = (spread(state, theirs)?, spread(state, ours)?);
    let describe = |spread: &[(Name, u64)]| joined(spread.iter().map(|(level, count)| counted(*count, &domain(level))));
    let message = format!("it got {}, and usher would have used {}", describe(&theirs), describe(&ours));
    (ours != theirs)
        .then_some((if ours < theirs { DisagreementKind::Tighter } else { DisagreementKind::Looser }, message))
}

fn flavors(admission: &Admission) -> BTreeSet<(&Name, &Name)> {
    let pod_sets = admission.pod_sets.iter();
    pod_sets.flat_map(|held| held.charges.iter().map(|charge| (&held.name, &charge.flavor))).collect()
}

/// How many domains of each level its pods are in, widest first. `None` unless it is placed.
fn spread(state: &State, admission: &Admission) -> Option<Vec<(Name, u64)>> {
    let topology = flavors(admission).into_iter().find_map(|(_, flavor)| {
        let flavor = state.object(Kind::ResourceFlavor, &Key::global(flavor.clone()))?;
        if let Spec::ResourceFlavor(flavor) = &flavor.spec { flavor.topology.clone() } else { None }
    })?;
    let domains = state.domains(&topology)?;
    let nodes: BTreeSet<&Name> = admission.placements().flat_map(|placed| &placed.runs).map(|run| &run.node).collect();
    let paths: Vec<_> = domains.nodes.iter().filter(|at| nodes.contains(&at.node)).map(|at| &at.path).collect();
    let count = |depth: usize| paths.iter().map(|path| &path[..=depth]).collect::<BTreeSet<_>>().len() as u64;
    let levels = domains.levels.iter().enumerate();
    (!paths.is_empty()).then(|| levels.map(|(depth, level)| (level.clone(), count(depth))).collect())
}
