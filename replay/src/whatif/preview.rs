//! What a request would do to the present, beside doing nothing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use usher_engine::model::{Change, Eviction, EvictionReason, Key, Kind, Span, Status, Workload};
use usher_engine::{Live, State};
use usher_manifests::format_amount;

use super::fork_log::ForkLog;
use super::variant::written;
use crate::codes::{PreviewOutcome, ReasonCode};
use crate::history::{gang_of, listed, tallied};
use crate::simulate::{Runners, Simulator};
use crate::view::{AdmissionView, Waiting, grant, view};
use crate::{Lookup, Result, Scope, volcano, words};

const CYCLE_LIMIT: u64 = 10_000;
const WORKLOADS_LISTED: usize = 100;
/// How many waiting workloads are tried against an empty cluster.
const NEVER_FITS_TRIED: usize = 1000;
/// A victim takes a moment to stop, as real ones do, so that its preemptor gets the room.
const WIND_DOWN: Span = Span(1);
const HORIZON: Span = Span(100);

view! {
    pub struct Preview {
        pub summary: String,
        /// The record that it starts from.
        pub at: u64,
        /// Those in the request, and those that would fare differently; the gravest first.
        pub workloads: Vec<PreviewedWorkload>,
        pub total: u64,
        /// Quotas that would be overdrawn, or more so than now.
        pub overdrafts: Vec<Overdraft>,
        /// The limit on cycles was hit, so more may follow.
        #[omit]
        pub truncated: bool,
    }
}

view! {
    pub struct PreviewedWorkload {
        pub workload: String,
        /// `Admitted`, `Evicted`, `Shrunk`, `Spared`, `Waiting` or `NeverFits`.
        pub outcome: PreviewOutcome as String,
        /// The code of a wait or an eviction, or `Grown` if only added pods are admitted.
        #[omit]
        pub reason: Option<ReasonCode> as Option<String>,
        pub message: String,
        #[omit]
        pub admission: Option<AdmissionView>,
    }
}

view! {
    pub struct Overdraft {
        /// `ClusterQueue` or `Cohort`.
        pub kind: String,
        pub name: String,
        pub flavor: String,
        pub resource: String,
        pub used: String,
        pub maximum: String,
        pub message: String,
    }
}

/// Runs cycles until nothing more happens. Victims stop at once, and nothing finishes.
pub fn preview(state: &State, lookup: &dyn Lookup, changes: Vec<Change>, scope: &Scope) -> Result<Preview> {
    let changes = without_finished(state, lookup, changes)?;
    let named: BTreeSet<Key> = changes.iter().filter_map(workload_of).collect();
    let edits_objects = changes.iter().any(|change| workload_of(change).is_none());
    let Settled { state: after, shrinks, is_cut: after_is_cut } = settled(state, changes)?;
    let Settled { state: idle, is_cut: idle_is_cut, .. } = settled(state, Vec::new())?;
    let mut comparison = Comparison { now: state, idle: &idle, after: &after, shrinks, scope, tries: NEVER_FITS_TRIED };
    let (own, others): (Vec<Live>, Vec<Live>) = after
        .workloads(Bound::Unbounded)
        .filter(|live| scope.sees(Kind::Workload, &live.workload().key))
        .partition(|live| named.contains(&live.workload().key));
    let mut workloads: Vec<_> = own.into_iter().filter_map(|live| comparison.fate(live, true)).collect();
    comparison.tries *= usize::from(edits_objects);
    workloads.extend(others.into_iter().filter_map(|live| comparison.fate(live, false)));
    workloads.sort_by_key(|found| found.outcome.clone());

    let overdrafts = overdrafts(&idle, &after);
    let (summary, total) = (summary(&workloads, &overdrafts), workloads.len() as u64);
    workloads.truncate(WORKLOADS_LISTED);
    Ok(Preview {
        summary,
        at: state.position().seq,
        workloads,
        total,
        overdrafts,
        truncated: after_is_cut || idle_is_cut,
    })
}

struct PromptRunners;

impl Runners for PromptRunners {
    fn runtime(&self, _: &Workload, _: &Status) -> Option<Span> {
        None
    }

    fn start_up(&self, _: &Workload, _: &Status) -> Option<Span> {
        None
    }

    fn wind_down(&self, _: &Workload, _: &Status) -> Option<Span> {
        Some(WIND_DOWN)
    }
}

struct Settled {
    state: State,
    /// Why each workload that shrank on the way last did.
    shrinks: BTreeMap<Key, EvictionReason>,
    is_cut: bool,
}

fn settled(state: &State, changes: Vec<Change>) -> Result<Settled> {
    let mut log = ForkLog::after(state);
    let mut simulator = Simulator::resume(state.clone(), &mut log, &PromptRunners);
    simulator.limit_cycles(Some(CYCLE_LIMIT));
    simulator.request(changes)?;
    simulator.run_out(Some(state.position().time + HORIZON))?;
    let (is_cut, state) = (simulator.is_out_of_cycles(), simulator.close()?.state);
    let shrinks =
        log.lifecycles.all.iter().filter_map(|it| Some((it.key.clone(), it.shrinks().last()?.reason.clone())));
    Ok(Settled { state, shrinks: shrinks.collect(), is_cut })
}

/// A fork has no archive, and would take a finished workload that is applied again for a new one.
fn without_finished(state: &State, lookup: &dyn Lookup, changes: Vec<Change>) -> Result<Vec<Change>> {
    let (mut kept, mut freed) = (Vec::new(), BTreeSet::new());
    for change in changes {
        match workload_of(&change).filter(|key| state.workload(key).is_none() && !freed.contains(key)) {
            Some(key) if lookup.finished(&key, state.position().seq)?.is_some() => {
                freed.extend(matches!(change, Change::Delete { .. }).then_some(key));
            }
            _ => kept.push(change),
        }
    }
    Ok(kept)
}

fn workload_of(change: &Change) -> Option<Key> {
    match change.stated() {
        Change::Apply(object) => gang_of(object),
        Change::Delete { kind: Kind::Workload | Kind::PodGroup, key } | Change::Signal { workload: key, .. } => {
            Some(key.clone())
        }
        _ => written(change).map(|(_, key)| key.clone()),
    }
}

struct Comparison<'a> {
    now: &'a State,
    idle: &'a State,
    after: &'a State,
    shrinks: BTreeMap<Key, EvictionReason>,
    scope: &'a Scope,
    tries: usize,
}

impl<'a> Comparison<'a> {
    /// `None` if the request makes no difference to it. One that the request names is always reported if it waits.
    fn fate(&mut self, live: Live<'a>, is_named: bool) -> Option<PreviewedWorkload> {
        let key = &live.workload().key;
        let view_of = |outcome: PreviewOutcome, reason: Option<ReasonCode>, message: String| PreviewedWorkload {
            workload: key.to_string(),
            outcome,
            reason,
            message,
            admission: None,
        };
        let otherwise = self.idle.workload(key);
        let held = |live: Live<'a>| live.status().reservation.as_ref().map(|held| &held.admission);
        match (otherwise.and_then(|live| self.eviction(live)), self.eviction(live)) {
            (None, Some(eviction)) => {
                let (code, why) = words::eviction(&eviction.reason, self.scope);
                return Some(view_of(PreviewOutcome::Evicted, Some(code), format!("would be evicted: {why}")));
            }
            (Some(_), None) => {
                return Some(view_of(PreviewOutcome::Spared, None, "would be spared an eviction".to_owned()));
            }
            _ => {}
        }
        if let Some(admission) = held(live) {
            let granting = |view| Some(PreviewedWorkload { admission: Some(AdmissionView::of(admission)), ..view });
            let admitted =
                || view_of(PreviewOutcome::Admitted, None, format!("would be admitted: {}", grant(admission)));
            let Some(other) = otherwise.and_then(held) else { return granting(admitted()) };
            let size = format!("{}, not {}", words::counted(admission.pods(), "pod"), other.pods());
            match admission.pods().cmp(&other.pods()) {
                Ordering::Less => {
                    let (code, why) = self.shrinks.get(key).map(|reason| words::eviction(reason, self.scope)).unzip();
                    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
                    return granting(view_of(PreviewOutcome::Shrunk, code, format!("would run only {size}{why}")));
                }
                Ordering::Greater => {
                    return granting(view_of(
                        PreviewOutcome::Admitted,
                        Some(ReasonCode::Grown),
                        format!("would run {size}"),
                    ));
                }
                Ordering::Equal if !is_named => return None,
                Ordering::Equal if AdmissionView::of(other) != AdmissionView::of(admission) => {
                    return granting(admitted());
                }
                Ordering::Equal => {}
            }
        }
        let (never_fits, waits) = match held(live) {
            Some(_) => ("could never have all its pods", "would wait to grow"),
            None => ("could never fit", "would wait"),
        };
        let Waiting { reason, message, .. } = Waiting::of(live)?;
        let is_reported = is_named || otherwise.and_then(held).is_some();
        if self.tries > 0
            && usher_store::check_interest().is_ok()
            && live.is_queued()
            && live.queue_inactivity().is_none()
        {
            self.tries -= 1;
            if let Some(never) =
                self.after.never_fits(key).filter(|_| is_reported || self.idle.never_fits(key).is_none())
            {
                let (code, why) = words::wait_reason(never.reason);
                return Some(view_of(PreviewOutcome::NeverFits, Some(code), format!("{never_fits}: {why}")));
            }
        }
        is_reported.then(|| view_of(PreviewOutcome::Waiting, Some(reason), format!("{waits}: {message}")))
    }

    /// One that was not yet under way.
    fn eviction(&self, live: Live<'a>) -> Option<&'a Eviction> {
        let (status, before) = (live.status(), self.now.workload(&live.workload().key)?.status());
        let latest =
            status.reservation.as_ref().and_then(|held| held.eviction.as_ref()).or(status.last_eviction.as_deref());
        latest.filter(|_| status.evictions > before.evictions && before.reservation.is_some())
    }
}

fn overdrafts(idle: &State, after: &State) -> Vec<Overdraft> {
    let overdrawn = |state: &State| {
        let mut found = BTreeMap::new();
        for holder in state.quota_holders() {
            let kind = if holder.is_cohort { Kind::Cohort } else { Kind::ClusterQueue };
            for slot in holder.slots.into_iter().filter(|slot| slot.used > slot.ceiling) {
                found.insert((kind, holder.name.clone(), slot.flavor, slot.resource), (slot.used, slot.ceiling));
            }
        }
        found
    };
    let before = overdrawn(idle);
    let grown = overdrawn(after)
        .into_iter()
        .filter(|(slot, (used, most))| before.get(slot).is_none_or(|(was, had)| used - most > was - had));
    let views = grown.map(|((kind, name, flavor, resource), (used, most))| {
        let [over, used, maximum] = [used - most, used, most].map(|amount| format_amount(&resource, amount.max(0)));
        let (holder, limit) = (volcano::holder(kind, &name, &flavor), volcano::on_flavor("its maximum", &flavor));
        Overdraft {
            message: format!("{holder} would be {over} {resource} over {limit}, using {used} of {maximum}"),
            kind: kind.to_string(),
            name: name.to_string(),
            flavor: flavor.to_string(),
            resource: resource.to_string(),
            used,
            maximum,
        }
    });
    views.collect()
}

fn summary(workloads: &[PreviewedWorkload], overdrafts: &[Overdraft]) -> String {
    let count = |code| workloads.iter().filter(|found| found.outcome == code).count() as u64;
    let grown = workloads.iter().filter(|found| found.reason == Some(ReasonCode::Grown)).count() as u64;
    let counts = tallied(&[
        (count(PreviewOutcome::Admitted) - grown, "workload would be admitted", "workloads would be admitted"),
        (grown, "workload would grow", "workloads would grow"),
        (count(PreviewOutcome::Shrunk), "workload would shrink", "workloads would shrink"),
        (count(PreviewOutcome::Evicted), "workload would be evicted", "workloads would be evicted"),
        (count(PreviewOutcome::Spared), "workload would be spared", "workloads would be spared"),
        (count(PreviewOutcome::Waiting), "workload would wait", "workloads would wait"),
        (count(PreviewOutcome::NeverFits), "workload could never fit", "workloads could never fit"),
        (overdrafts.len() as u64, "quota would be overdrawn", "quotas would be overdrawn"),
    ]);
    match (workloads, overdrafts) {
        ([], []) => "No workload would be admitted or evicted because of this.".to_owned(),
        ([only], []) => format!("{} {}.", only.workload, only.message),
        _ => format!("{}.", listed(&counts)),
    }
}
