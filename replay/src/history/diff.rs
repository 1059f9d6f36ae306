//! How the state at one position differs from the state at another.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::Unbounded;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Admission, Key, Kind, Timestamp};
use usher_engine::{Live, QuotaHolder, State};
use usher_manifests::format_amount;
use utoipa::IntoParams;

use super::fields::{FieldChange, object_changes, workload_changes};
use super::{Moment, bounded, edit, listed, position, tallied};
use crate::codes::{AdmissionChangeKind, ObjectChangeKind, QueueKind, ReasonCode};
use crate::query::PAGE_LIMIT;
use crate::view::{AdmissionView, grant, view};
use crate::{Past, Result, Scope, words};

const DEFAULT_ENTRIES: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// The start of the log if absent. It may be the later of the two.
    pub from: Option<String>,
    /// The head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// The most entries in each list.
    pub limit: Option<usize>,
}

view! {
    pub struct Diff {
        pub summary: String,
        pub from: Moment,
        pub to: Moment,
        pub totals: DiffTotals,
        /// Changes first. Workloads are here only if they were edited.
        pub objects: Vec<ObjectChange>,
        pub queues: Vec<QueueChange>,
        pub admissions: Vec<AdmissionChange>,
    }
}

view! {
    /// The lists may be cut, and these never are.
    pub struct DiffTotals {
        pub added: u64,
        pub removed: u64,
        pub changed: u64,
        pub queues: u64,
        pub gained: u64,
        pub lost: u64,
        pub moved: u64,
        /// Of those that moved, the ones that have fewer pods, and more.
        #[omit]
        pub shrunk: u64,
        #[omit]
        pub grown: u64,
        /// Unfinished workloads that only the second state has, and that only the first has.
        pub arrived: u64,
        pub left: u64,
    }
}

view! {
    pub struct ObjectChange {
        /// `Added`, `Removed` or `Changed`.
        pub change: ObjectChangeKind as String,
        pub kind: String,
        pub object: String,
        pub message: String,
        #[omit]
        pub fields: Vec<FieldChange>,
    }
}

view! {
    /// Each pair is the value at `from` and the value at `to`.
    pub struct QueueChange {
        /// `ClusterQueue` or `Cohort`.
        pub kind: QueueKind as String,
        pub name: String,
        pub running: [u64; 2],
        pub pending: [u64; 2],
        /// Those that differ.
        pub resources: Vec<UsageChange>,
    }
}

view! {
    pub struct UsageChange {
        pub flavor: String,
        pub resource: String,
        pub nominal: [String; 2],
        pub used: [String; 2],
        pub borrowed: [String; 2],
    }
}

view! {
    pub struct AdmissionChange {
        /// `Gained`, `Lost` or `Moved`.
        pub change: AdmissionChangeKind as String,
        pub workload: String,
        pub cluster_queue: String,
        /// Why it was lost: `Finished`, `Deleted`, or the code of an eviction. For a move, `Shrunk` or `Grown`.
        #[omit]
        pub reason: Option<ReasonCode> as Option<String>,
        pub message: String,
    }
}

/// `now` is what `ago:` counts back from.
pub fn diff(past: &Past, query: &DiffQuery, now: Timestamp, scope: &Scope) -> Result<Diff> {
    let limit = bounded("limit", query.limit, DEFAULT_ENTRIES, PAGE_LIMIT)?;
    let from = match position(query.from.as_deref())? {
        Some(from) => past.locate(Some(from), now)?,
        None => past.history().first()?,
    };
    let to = past.resolve(position(query.to.as_deref())?, now)?;
    let (old, new) = (past.state_at(from.seq())?, past.state_at(to.seq())?);
    let mut diff = Diff { from: Moment::of(from.position), to: Moment::of(to.position), ..Diff::default() };
    let sides = Sides { past, states: [&old, &new], scope };
    sides.objects(&mut diff);
    sides.workloads(&mut diff)?;
    diff.queues = sides.queues();
    diff.totals.queues = diff.queues.len() as u64;
    diff.objects.sort_by_key(|object| (object.fields.is_empty(), object.change == ObjectChangeKind::Added));
    diff.admissions.sort_by_key(|change| {
        (change.reason == Some(ReasonCode::Finished), change.change == AdmissionChangeKind::Gained)
    });
    diff.objects.truncate(limit);
    diff.queues.truncate(limit);
    diff.admissions.truncate(limit);
    Ok(Diff { summary: diff.summary(), ..diff })
}

struct Sides<'a> {
    past: &'a Past,
    states: [&'a State; 2],
    scope: &'a Scope,
}

impl Sides<'_> {
    fn objects(&self, diff: &mut Diff) {
        for &kind in Kind::ALL.iter().filter(|&&kind| kind != Kind::Workload) {
            let all = self.states.iter().flat_map(|state| state.objects(kind, Unbounded)).map(|object| &object.key);
            for key in all.filter(|key| self.scope.sees(kind, key)).collect::<BTreeSet<_>>() {
                match self.states.map(|state| state.object(kind, key)) {
                    [Some(old), Some(new)] if old == new => {}
                    [Some(old), Some(new)] => {
                        diff.add_object(ObjectChangeKind::Changed, kind, key, object_changes(old, new))
                    }
                    [Some(_), None] => diff.add_object(ObjectChangeKind::Removed, kind, key, Vec::new()),
                    [None, _] => diff.add_object(ObjectChangeKind::Added, kind, key, Vec::new()),
                }
            }
        }
    }

    fn workloads(&self, diff: &mut Diff) -> Result<()> {
        let all = self.states.iter().flat_map(|state| state.workloads(Unbounded)).map(|live| &live.workload().key);
        for key in all.filter(|key| self.scope.sees(Kind::Workload, key)).collect::<BTreeSet<_>>() {
            let [old, new] = self.states.map(|state| state.workload(key));
            match (old, new) {
                (Some(old), Some(new)) if old.workload() == new.workload() => {}
                (Some(old), Some(new)) => {
                    diff.add_object(
                        ObjectChangeKind::Changed,
                        Kind::Workload,
                        key,
                        workload_changes(old.workload(), new.workload()),
                    );
                }
                (Some(_), None) => diff.totals.left += 1,
                (None, _) => diff.totals.arrived += 1,
            }
            let sides = [old, new].map(|live| Some(live?.status().reservation.as_ref()?.running()));
            let (change, count, admission, reason, message) = match (sides[0].as_deref(), sides[1].as_deref()) {
                (None, Some(new)) => (AdmissionChangeKind::Gained, &mut diff.totals.gained, new, None, grant(new)),
                // Ranks that are done change an admission, but move nothing.
                (Some(old), Some(new)) if old != new && AdmissionView::of(old) != AdmissionView::of(new) => {
                    let resized = match new.pods().cmp(&old.pods()) {
                        Ordering::Less => Some((ReasonCode::Shrunk, &mut diff.totals.shrunk)),
                        Ordering::Greater => Some((ReasonCode::Grown, &mut diff.totals.grown)),
                        Ordering::Equal => None,
                    };
                    let reason = resized.map(|(reason, count)| {
                        *count += 1;
                        reason
                    });
                    (AdmissionChangeKind::Moved, &mut diff.totals.moved, new, reason, moved(old, new))
                }
                (Some(old), None) => {
                    let (reason, why) = self.loss(key, new)?;
                    (AdmissionChangeKind::Lost, &mut diff.totals.lost, old, reason, why)
                }
                _ => continue,
            };
            *count += 1;
            let (workload, cluster_queue) = (key.to_string(), admission.cluster_queue.to_string());
            diff.admissions.push(AdmissionChange { change, workload, cluster_queue, reason, message });
        }
        Ok(())
    }

    fn loss(&self, key: &Key, now: Option<Live>) -> Result<(Option<ReasonCode>, String)> {
        let [from, to] = self.states.map(|state| state.position().seq);
        let (code, message) = match now.map(|live| live.status().last_eviction.as_deref()) {
            _ if to < from => return Ok((None, "it had not been admitted yet".to_owned())),
            Some(None) => return Ok((None, "it gave its quota back".to_owned())),
            Some(Some(eviction)) => words::eviction(&eviction.reason, self.scope),
            None if self.past.lookup().finished(key, to)?.is_some() => (ReasonCode::Finished, "it finished".to_owned()),
            None => (ReasonCode::Deleted, "it was deleted".to_owned()),
        };
        Ok((Some(code), message))
    }

    fn queues(&self) -> Vec<QueueChange> {
        let mut pairs: BTreeMap<_, [Option<QuotaHolder>; 2]> = BTreeMap::new();
        for (side, state) in self.states.iter().enumerate() {
            for holder in state.quota_holders() {
                let pair = pairs.entry((holder.is_cohort, holder.name.clone())).or_default();
                pair[side] = Some(holder);
            }
        }
        let changes = pairs.iter().map(|((is_cohort, name), pair)| QueueChange {
            kind: QueueKind::of(*is_cohort),
            name: name.to_string(),
            running: pair.each_ref().map(|holder| holder.as_ref().map_or(0, |holder| holder.holding as u64)),
            pending: pair.each_ref().map(|holder| holder.as_ref().map_or(0, |holder| holder.waiting as u64)),
            resources: usage_changes(pair),
        });
        let differs = |[old, new]: [u64; 2]| old != new;
        changes
            .filter(|queue| differs(queue.running) || differs(queue.pending) || !queue.resources.is_empty())
            .collect()
    }
}

/// From where to where.
pub(crate) fn moved(old: &Admission, new: &Admission) -> String {
    let nodes = |admission: &Admission| -> BTreeSet<String> {
        let placements = admission.pod_sets.iter().filter_map(|held| held.placement.placement());
        placements.flat_map(|placement| &placement.runs).map(|run| run.domain().join("/")).collect()
    };
    let only = |these, those| super::some_of(&nodes(these).difference(&nodes(those)).cloned().collect::<Vec<_>>());
    let same_quota = old.cluster_queue == new.cluster_queue
        && old.pod_sets.iter().map(|held| &held.charges).eq(new.pod_sets.iter().map(|held| &held.charges));
    match (only(old, new), only(new, old)) {
        (left, joined) if same_quota && !left.is_empty() && !joined.is_empty() => format!("{left} -> {joined}"),
        _ if grant(old) == grant(new) => format!("{}, arranged differently", grant(new)),
        _ => format!("{} -> {}", grant(old), grant(new)),
    }
}

fn usage_changes(pair: &[Option<QuotaHolder>; 2]) -> Vec<UsageChange> {
    let mut slots: BTreeMap<_, [(i128, i128); 2]> = BTreeMap::new();
    for (side, holder) in pair.iter().enumerate() {
        for slot in holder.iter().flat_map(|holder| &holder.slots) {
            slots.entry((&slot.flavor, &slot.resource)).or_default()[side] = (slot.total, slot.used);
        }
    }
    let changed = slots.into_iter().filter(|(_, [old, new])| old != new);
    let change = changed.map(|((flavor, resource), sides)| {
        let text = |of: fn((i128, i128)) -> i128| sides.map(|side| format_amount(resource, of(side).max(0)));
        UsageChange {
            flavor: flavor.to_string(),
            resource: resource.to_string(),
            nominal: text(|(nominal, _)| nominal),
            used: text(|(_, used)| used),
            borrowed: text(|(nominal, used)| used - nominal),
        }
    });
    change.collect()
}

impl Diff {
    fn add_object(&mut self, change: ObjectChangeKind, kind: Kind, key: &Key, fields: Vec<FieldChange>) {
        *match change {
            ObjectChangeKind::Added => &mut self.totals.added,
            ObjectChangeKind::Removed => &mut self.totals.removed,
            _ => &mut self.totals.changed,
        } += 1;
        let message = if fields.is_empty() { change.as_str().to_lowercase() } else { edit(&fields) };
        let (kind, object) = (kind.to_string(), key.to_string());
        self.objects.push(ObjectChange { change, kind, object, message, fields });
    }

    fn summary(&self) -> String {
        let DiffTotals { added, removed, changed, gained, lost, moved, shrunk, grown, arrived, left, .. } = self.totals;
        let counts = tallied(&[
            (changed, "object changed", "objects changed"),
            (added, "object was added", "objects were added"),
            (removed, "object was removed", "objects were removed"),
            (arrived, "workload arrived", "workloads arrived"),
            (left, "workload left", "workloads left"),
            (gained, "admission was gained", "admissions were gained"),
            (lost, "admission was lost", "admissions were lost"),
            (shrunk, "admission shrank", "admissions shrank"),
            (grown, "admission grew", "admissions grew"),
            (moved - shrunk - grown, "admission moved", "admissions moved"),
        ]);
        let what = if counts.is_empty() { "no object or admission changed".to_owned() } else { listed(&counts) };
        format!("From record {} to record {}, {what}.", self.from.seq, self.to.seq)
    }
}
