//! The history of one workload or object, from the records that mention it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use usher_engine::State;
use usher_engine::model::{Body, Effect, Input, Key, Kind, Origin, Record, Seq, Timestamp};
use usher_store::{History, Records};
use utoipa::IntoParams;

use super::event::{Event, Version, victim};
use super::standing::Standing;
use super::{Moment, Usage, UsageQuery, bounded, listed, node, position, some_of, tallied, usage};
use crate::codes::EventKind;
use crate::lookup::{preemptor, subject};
use crate::query::{self, Found, PAGE_LIMIT};
use crate::size::Size;
use crate::view::{WorkloadState, WorkloadView, outcome, view};
use crate::{Error, Past, Result, Scope};

const DEFAULT_EVENTS: usize = 200;
/// The most records that one history reads.
const MENTION_LIMIT: usize = 20_000;
/// A record this near the last one is reached sooner by reading on than by seeking.
const READ_ON: u64 = 256;
const RELATED_LISTED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The position that the history ends at.
    pub at: Option<String>,
    /// The position that it starts at.
    pub from: Option<String>,
    /// How many of the latest events to give.
    pub limit: Option<usize>,
    /// The most points in a queue's usage.
    pub points: Option<usize>,
}

view! {
    pub struct ObjectHistory {
        pub summary: String,
        pub kind: String,
        /// `name` or `namespace/name`.
        pub object: String,
        pub at: Moment,
        /// The latest, oldest first.
        pub events: Vec<Event>,
        pub total: u64,
        /// Set if there is more before these events: ask again with this as `at`.
        #[omit]
        pub earlier: Option<u64>,
        /// For a ClusterQueue, a Cohort or a Volcano Queue.
        #[omit]
        pub usage: Option<Usage>,
    }
}

/// `now` is what `ago:` counts back from. A name that was used again has the history of all its bearers.
pub fn history(
    past: &Past,
    (kind, key): (Kind, &Key),
    query: &HistoryQuery,
    now: Timestamp,
    scope: &Scope,
) -> Result<ObjectHistory> {
    let limit = bounded("limit", query.limit, DEFAULT_EVENTS, PAGE_LIMIT)?;
    let at = past.resolve(position(query.at.as_deref())?, now)?;
    let until = at.seq().to_string();
    let after = super::Window::of(past, query.from.as_deref(), Some(&until), now)?.start.seq();
    let state = past.state_at(at.seq())?;
    let mut builder = HistoryBuilder {
        past,
        state: &state,
        kind,
        key,
        scope,
        events: Vec::new(),
        versions: BTreeMap::new(),
        standing: Standing::default(),
    };
    let unread = builder.read()?;
    builder.fold_waits();
    let summary = builder.summary()?;
    let mut events = builder.events;
    events.retain(|event| event.seq > after);
    let total = events.len();
    // A record's events stay together, so that `earlier` loses none.
    let cut = events.get(total.saturating_sub(limit)).map_or(0, |first| events.partition_point(|e| e.seq < first.seq));
    let earlier = events.drain(..cut).next_back().map(|event| event.seq).or(unread.filter(|&seq| seq > after));
    let usage = matches!(kind, Kind::ClusterQueue | Kind::Cohort | Kind::VolcanoQueue).then(|| {
        let (from, queue) = (query.from.clone(), Some(key.name.to_string()));
        let query = UsageQuery { from, to: Some(until), queue, points: query.points, ..UsageQuery::default() };
        usage::series(past, &query, now, |is_cohort| kind == Kind::VolcanoQueue || is_cohort == (kind == Kind::Cohort))
    });
    Ok(ObjectHistory {
        summary,
        kind: kind.to_string(),
        object: key.to_string(),
        at: Moment::of(at.position),
        events,
        total: total as u64,
        earlier,
        usage: usage.transpose()?,
    })
}

struct HistoryBuilder<'a> {
    past: &'a Past,
    state: &'a State,
    kind: Kind,
    key: &'a Key,
    scope: &'a Scope,
    events: Vec<Event>,
    /// The last version read of the object, and of a gang's PodGroup.
    versions: BTreeMap<Kind, Option<Version>>,
    standing: Standing,
}

impl HistoryBuilder<'_> {
    /// Returns the last mention that was left unread, if there were too many.
    fn read(&mut self) -> Result<Option<Seq>> {
        let seqs = self.mentions()?;
        let (unread, read) = seqs.split_at(seqs.len().saturating_sub(MENTION_LIMIT));
        let mut reader = RecordCursor { history: self.past.history(), open: None };
        let mut failures = Vec::new();
        for &seq in read {
            let record = reader.record(seq)?;
            match &record.body {
                Body::Cycle(cycle) => self.cycle(&record, &cycle.effects),
                Body::Input { input, envelope } => {
                    let old = self.replace_version(&record, input, envelope.creates)?;
                    if matches!(&old, Some(Version::Object(old)) if super::event::fails(old, input)) {
                        failures.push(seq);
                    }
                    self.input(&record, input, old);
                    self.standing = self.standing.after_input(input, envelope.creates);
                }
                Body::Genesis { .. } => {}
            }
        }
        node::add_consequences(
            self.past,
            self.key,
            (&failures, self.state.position().seq),
            self.scope,
            &mut self.events,
        )?;
        Ok(unread.last().copied())
    }

    fn mentions(&self) -> Result<Vec<Seq>> {
        if !self.scope.sees(self.kind, self.key) {
            return Ok(Vec::new());
        }
        let mut seqs: BTreeSet<Seq> = self.past.lookup().mentions(self.kind, self.key)?.into_iter().collect();
        if self.kind == Kind::Workload {
            let gang = self.gang_bounds()?;
            if gang.is_some() || self.state.workload(self.key).is_none() {
                seqs.extend(self.past.lookup().mentions(Kind::PodGroup, self.key)?);
            }
            seqs.extend(gang.into_iter().flatten());
        }
        let held = self.past.history().first()?.seq() + 1..=self.state.position().seq;
        Ok(seqs.into_iter().filter(|seq| held.contains(seq)).collect())
    }

    /// The records that began and ended a gang, which may name only its Pods.
    fn gang_bounds(&self) -> Result<Option<[Seq; 2]>> {
        let (workload, bounds) = match self.state.workload(self.key) {
            Some(live) => (live.workload().clone(), [live.status().submitted; 2]),
            None => match self.past.lookup().finished(self.key, self.state.position().seq)? {
                Some(ended) => (ended.workload, [ended.status.submitted, ended.seq]),
                None => return Ok(None),
            },
        };
        Ok(matches!(workload.origin, Origin::Pods { .. }).then_some(bounds))
    }

    /// Returns the version that an edit or a deletion replaces.
    fn replace_version(&mut self, record: &Record, input: &Input, creates: bool) -> Result<Option<Version>> {
        let edits = matches!(input, Input::Apply(_) | Input::Submit(_) | Input::Delete { .. });
        let Some((kind, key)) = subject(input).filter(|(_, key)| edits && *key == self.key) else { return Ok(None) };
        match self.versions.insert(kind, Version::written(input)) {
            Some(old) => Ok(old),
            None if creates => Ok(None),
            None => Ok(Version::held(&*self.past.state_at(record.seq - 1)?, kind, key)),
        }
    }

    fn input(&mut self, record: &Record, input: &Input, old: Option<Version>) {
        let Some(mut event) = Event::of_input(record, old.as_ref()) else { return };
        if let Some((kind, key)) = subject(input).filter(|(kind, _)| *kind != self.kind) {
            let joins = event.event == EventKind::Create;
            event.message = match kind {
                Kind::Pod if joins => format!("submitted, with Pod {} as its first", key.name),
                Kind::Pod => format!("its Pod {} was updated", key.name),
                _ if event.fields.is_empty() => format!("its {kind} was {}", event.message),
                _ => format!("its {kind} changed: {}", event.message),
            };
        }
        self.events.push(event);
    }

    fn cycle(&mut self, record: &Record, effects: &[Effect]) {
        let preempted = effects.iter().filter(|effect| preemptor(effect) == Some(self.key));
        let named: Vec<String> = preempted.clone().filter_map(|effect| victim(effect, self.scope)).collect();
        if !named.is_empty() {
            let message = format!("preempted {}", some_of(&named));
            let victims = preempted.filter_map(Effect::workload).take(RELATED_LISTED);
            let victims = victims.map(|victim| self.scope.name(victim)).collect();
            let event = Event::new(record, EventKind::Preempt, Some((self.kind, self.key)), message);
            self.events.push(Event { related: victims, ..event });
        }
        let own = effects.iter().filter(|effect| effect.workload() == Some(self.key));
        for effect in own {
            if let Some(event) = Event::of_effect(record, effect, self.standing, self.scope) {
                self.events.pop_if(|last| event.overrules(last));
                self.events.push(event);
            }
            self.standing = self.standing.after_effect(effect);
        }
    }

    fn fold_waits(&mut self) {
        self.events.dedup_by(|next, run| {
            let repeats = next.event == EventKind::Wait && (&next.event, &next.reason) == (&run.event, &run.reason);
            if repeats {
                (run.count, run.until) = (Some(run.count.unwrap_or(1) + 1), Some(next.time.clone()));
            }
            repeats
        });
    }

    /// Fails if nothing ever bore the name.
    fn summary(&mut self) -> Result<String> {
        let HistoryBuilder { state, kind, key, scope, .. } = *self;
        let current_status = if kind == Kind::Workload {
            match query::find(state, self.past.lookup(), key, scope) {
                Ok(found) => self.workload_standing(&found),
                Err(Error::NotFound { .. }) if !self.events.is_empty() => "has been deleted".to_owned(),
                Err(error) => return Err(error),
            }
        } else if let Some(object) = state.object(kind, key).filter(|_| scope.sees(kind, key)) {
            node::current_status(object)
                .or_else(|| usage::current_status(state, kind, &key.name))
                .unwrap_or("exists".to_owned())
        } else if let Some(implied) = usage::current_status(state, kind, &key.name) {
            implied
        } else if self.events.is_empty() {
            let known = state.objects(kind, Bound::Unbounded).map(|object| object.key.clone());
            return Err(Error::not_found(kind, key, state.position().seq, known.filter(|key| scope.sees(kind, key))));
        } else {
            "has been deleted".to_owned()
        };
        let count = |code: EventKind| self.events.iter().filter(|event| event.event == code).count() as u64;
        let counts = tallied(&[
            (count(EventKind::Update), "edit", "edits"),
            (count(EventKind::Fail), "failure", "failures"),
            (count(EventKind::Admit), "admission", "admissions"),
            (count(EventKind::ReplaceNodes), "move off a failed node", "moves off failed nodes"),
            (count(EventKind::Evict), "eviction", "evictions"),
            (count(EventKind::Shrink), "shrink", "shrinks"),
            (count(EventKind::ScaleUp), "scale-up", "scale-ups"),
            (count(EventKind::Preempt), "preemption of others", "preemptions of others"),
        ]);
        let so_far = if counts.is_empty() { String::new() } else { format!("; its history has {}", listed(&counts)) };
        Ok(format!("{kind} {key} {current_status}{so_far}."))
    }

    fn workload_standing(&mut self, found: &Found) -> String {
        if let Found::Finished(ended) = found {
            let how = outcome(ended.outcome);
            let by_its_pods =
                self.events.iter_mut().find(|event| event.seq == ended.seq && event.event == EventKind::Update);
            if let Some(event) = by_its_pods {
                (event.event, event.message) = (EventKind::Finish, format!("finished with its last Pod: {how}"));
            }
            let cause = crate::words::failure(ended, self.scope).map(|(_, why)| format!(": {why}")).unwrap_or_default();
            return format!("has finished ({how}{cause})");
        }
        let WorkloadView { state, waiting, cluster_queue, .. } = found.view(self.state, self.scope);
        let queue = cluster_queue.unwrap_or_default();
        let size = if let Found::Live(live) = found { Size::of(*live) } else { Size::default() };
        match (state, waiting) {
            (WorkloadState::Admitted, _) if size.running < size.wanted => {
                format!("is running in {queue} with {}", crate::words::part(size.running, size.wanted))
            }
            (WorkloadState::Admitted, _) => format!("is running in {queue}"),
            (WorkloadState::QuotaReserved, _) => format!("holds quota in {queue} and waits for its admission checks"),
            (WorkloadState::Evicting, _) => "is being evicted".to_owned(),
            (WorkloadState::Inactive, _) => "is inactive".to_owned(),
            (_, Some(waiting)) => format!("is waiting ({})", waiting.message),
            (_, None) => "is waiting".to_owned(),
        }
    }
}

/// Reads records in rising order.
struct RecordCursor<'a> {
    history: &'a dyn History,
    /// The last record read, and those after it.
    open: Option<(Seq, Records)>,
}

impl RecordCursor<'_> {
    fn record(&mut self, seq: Seq) -> Result<Record> {
        let (last, mut records) = match self.open.take().filter(|(last, _)| seq - last <= READ_ON) {
            Some(open) => open,
            None => (seq - 1, self.history.records_after(seq - 1)?),
        };
        let entry = records.nth((seq - last - 1) as usize).unwrap_or_else(|| self.history.record(seq))?;
        self.open = Some((seq, records));
        Ok(entry.record)
    }
}
