//! A window as a timeline to read, with every cycle decided again.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use usher_engine::model::{Amendment, Body, Effect, Input, Kind, Record, Timestamp, WaitReason};
use usher_engine::{Driver, State};
use utoipa::IntoParams;

use super::event::{Event, Version};
use super::standing::Standing;
use super::{Moment, Pager, Window, ends_request, listed, some_of, tallied};
use crate::codes::{EventKind, ReasonCode};
use crate::lookup::subject;
use crate::view::view;
use crate::words::counted;
use crate::{Past, Result, Scope};

const DEFAULT_EVENTS: usize = 500;
/// A request that does the same to more objects of a kind than this is shown as one event.
const LISTED_SINGLY: usize = 5;
const NEVER_TOLD: [EventKind; 7] = {
    use EventKind::*;
    [Genesis, Tick, Cycle, Park, Scan, Sample, Retry]
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct IncidentQuery {
    /// The position of the first record; the start of the log if absent.
    pub from: Option<String>,
    /// The position of the last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// Lists only these kinds of event, with commas between them. `Preempt` is an eviction or a shrink for a preemptor.
    pub event: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

view! {
    pub struct Incident {
        pub summary: String,
        /// The position before the first record.
        pub from: Moment,
        pub to: Moment,
        /// How many cycles were decided again.
        pub cycles: u64,
        /// Each of them gave the logged effects and the logged digest.
        pub identical: bool,
        /// The first that did not.
        #[omit]
        pub diverged_at: Option<u64>,
        pub counts: IncidentCounts,
        pub events: Vec<Event>,
        pub total: u64,
        pub next: Option<String>,
    }
}

view! {
    pub struct IncidentCounts {
        pub submissions: u64,
        pub admissions: u64,
        pub evictions: u64,
        /// How often a workload was told to give up some of its pods, and how often one was given more.
        #[omit]
        pub shrinks: u64,
        #[omit]
        pub scale_ups: u64,
        pub finishes: u64,
        /// Updates and deletions of objects other than workloads and Pods.
        pub edits: u64,
        pub node_failures: u64,
    }
}

/// `now` is what `ago:` counts back from.
pub fn incident(past: &Past, query: &IncidentQuery, now: Timestamp, scope: &Scope) -> Result<Incident> {
    let pager = Pager::new(query.cursor.as_deref(), query.limit, DEFAULT_EVENTS)?;
    let named = |name| EventKind::named("event", name, &NEVER_TOLD);
    let wanted = query.event.iter().flat_map(|names| names.split(',')).map(named).collect::<Result<_>>()?;
    let window = Window::bounded(past, query.from.as_deref(), query.to.as_deref(), now)?;
    let (from, to) = window.moments();
    let incident = Incident { cycles: to.cycle - from.cycle, from, to, ..Incident::default() };
    let mut builder = IncidentBuilder {
        incident,
        pager,
        wanted,
        scope,
        request: Vec::new(),
        instant: Vec::new(),
        waits: HashMap::default(),
    };
    let mut driver = Driver::resume(window.state(past)?);
    for record in window.records(past)? {
        let record = record?;
        builder.add_record(&record, driver.state());
        if driver.replay(&record).is_err() {
            builder.incident.diverged_at.get_or_insert(driver.state().position().cycle);
        }
    }
    builder.end_instant();
    let IncidentBuilder { incident, pager, .. } = builder;
    let (identical, next) = (incident.diverged_at.is_none(), pager.next(incident.total as usize));
    Ok(Incident { summary: incident.summary(), identical, next, ..incident })
}

struct IncidentBuilder<'a> {
    incident: Incident,
    pager: Pager,
    /// Empty for all.
    wanted: Vec<EventKind>,
    scope: &'a Scope,
    /// The events of the request under way.
    request: Vec<Event>,
    /// The events of the present instant.
    instant: Vec<Event>,
    /// The reasons already told of each workload's present wait.
    waits: HashMap<Option<String>, Vec<Option<ReasonCode>>>,
}

impl IncidentBuilder<'_> {
    fn add_record(&mut self, record: &Record, before: &State) {
        if record.time > before.position().time {
            self.end_instant();
        }
        match &record.body {
            Body::Cycle(cycle) => cycle.effects.iter().for_each(|effect| self.effect(record, effect, before)),
            Body::Input { input: Input::Tick | Input::StartupFiles(_), .. } | Body::Genesis { .. } => {}
            Body::Input { input, .. } => self.input(record, input, before),
        }
        if ends_request(record) {
            self.end_request();
        }
    }

    fn input(&mut self, record: &Record, input: &Input, before: &State) {
        let about = subject(input);
        if about.is_some_and(|(kind, key)| !self.scope.sees(kind, key)) {
            return;
        }
        let old = about.and_then(|(kind, key)| Version::held(before, kind, key));
        let Some(event) = Event::of_input(record, old.as_ref()) else { return };
        let counts = &mut self.incident.counts;
        match (&event.event, about.map(|(kind, _)| kind)) {
            (EventKind::Create, Some(Kind::Workload | Kind::PodGroup)) => counts.submissions += 1,
            (EventKind::Finish, _) => counts.finishes += 1,
            (EventKind::Fail, _) => counts.node_failures += 1,
            (_, Some(Kind::Workload | Kind::Pod | Kind::NodeUsage)) => {}
            (EventKind::Update | EventKind::Delete, _) => counts.edits += 1,
            _ => {}
        }
        self.request.push(event);
    }

    fn effect(&mut self, record: &Record, effect: &Effect, before: &State) {
        match effect {
            _ if effect.workload().is_none_or(|key| !self.scope.sees(Kind::Workload, key)) => return,
            // One is judged afresh in the next cycle, and the victims of the other have events of their own.
            Effect::Wait { reason: WaitReason::LostToEarlierHead | WaitReason::WaitingForVictims, .. } => return,
            Effect::Admit { .. } => self.incident.counts.admissions += 1,
            Effect::Evict { .. } => self.incident.counts.evictions += 1,
            Effect::Shrink(_) => self.incident.counts.shrinks += 1,
            Effect::Amend { why: Amendment::ScaledUp | Amendment::ScaledUpOnceChecked, .. } => {
                self.incident.counts.scale_ups += 1
            }
            _ => {}
        }
        let standing = effect.workload().and_then(|key| before.workload(key)).map(|live| Standing::of(live.status()));
        self.instant.extend(Event::of_effect(record, effect, standing.unwrap_or_default(), self.scope));
    }

    fn end_request(&mut self) {
        let mut groups: Vec<Vec<Event>> = Vec::new();
        for event in std::mem::take(&mut self.request) {
            match groups.iter_mut().find(|group| (&group[0].event, &group[0].kind) == (&event.event, &event.kind)) {
                Some(group) => group.push(event),
                None => groups.push(vec![event]),
            }
        }
        let mut events: Vec<Event> = groups.into_iter().flat_map(fold).collect();
        events.sort_by_key(|event| event.seq);
        self.instant.extend(events);
    }

    fn end_instant(&mut self) {
        let events = std::mem::take(&mut self.instant);
        let mut latest: HashMap<&Option<String>, usize> = HashMap::default();
        let mut stands = vec![true; events.len()];
        for (index, event) in events.iter().enumerate() {
            if let Some(earlier) = latest.insert(&event.object, index) {
                stands[earlier] = !event.overrules(&events[earlier]);
            }
        }
        for (event, _) in events.into_iter().zip(stands).filter(|(_, stands)| *stands) {
            if self.is_new_event(&event) && self.is_wanted(&event) {
                self.add(event);
            }
        }
    }

    fn is_wanted(&self, event: &Event) -> bool {
        let is_preemption = event.reason == Some(ReasonCode::Preempted) && self.wanted.contains(&EventKind::Preempt);
        self.wanted.is_empty() || self.wanted.contains(&event.event) || is_preemption
    }

    fn is_new_event(&mut self, event: &Event) -> bool {
        if event.event != EventKind::Wait {
            self.waits.remove(&event.object);
            return true;
        }
        let described = self.waits.entry(event.object.clone()).or_default();
        let is_new = !described.contains(&event.reason);
        described.extend(is_new.then(|| event.reason.clone()));
        is_new
    }

    fn add(&mut self, event: Event) {
        if self.pager.holds(self.incident.total as usize) {
            self.incident.events.push(event);
        }
        self.incident.total += 1;
    }
}

/// Edits of queues are what an incident is usually about, so they are never folded.
fn fold(group: Vec<Event>) -> Vec<Event> {
    let first = &group[0];
    let is_bulk = matches!(first.kind, Some(Kind::Workload | Kind::Pod | Kind::Node | Kind::NodeUsage));
    if group.len() <= LISTED_SINGLY || (first.event == EventKind::Update && !is_bulk) {
        return group;
    }
    let verb = match (&first.event, first.kind) {
        (EventKind::Create, Some(Kind::Workload)) => "submitted",
        (EventKind::Create, _) => "created",
        (EventKind::Delete, _) => "deleted",
        (EventKind::Fail, _) => "failed",
        (EventKind::Finish, _) => "finished",
        (EventKind::Stopped, _) => "stopped",
        (EventKind::Shrunk, _) => "shrank",
        (EventKind::Adopt, _) => "adopted",
        _ => "updated",
    };
    let names: Vec<String> = group.iter().filter_map(|event| event.object.clone()).collect();
    vec![Event {
        object: None,
        message: format!("{verb}: {}", some_of(&names)),
        fields: Vec::new(),
        count: Some(group.len() as u64),
        until: Some(first.time.clone()),
        ..first.clone()
    }]
}

impl Incident {
    fn summary(&self) -> String {
        let IncidentCounts { submissions, admissions, evictions, shrinks, scale_ups, finishes, edits, node_failures } =
            self.counts;
        let counts = tallied(&[
            (edits, "edit", "edits"),
            (node_failures, "node failure", "node failures"),
            (submissions, "submission", "submissions"),
            (admissions, "admission", "admissions"),
            (evictions, "eviction", "evictions"),
            (shrinks, "shrink", "shrinks"),
            (scale_ups, "scale-up", "scale-ups"),
            (finishes, "finish", "finishes"),
        ]);
        let held = if counts.is_empty() { "no admission, eviction or edit".to_owned() } else { listed(&counts) };
        let verdict = match (self.diverged_at, self.cycles) {
            (Some(cycle), _) => format!("cycle {cycle} comes out differently when it is decided again"),
            (None, 0) => "no cycle ran".to_owned(),
            (None, cycles) => format!("deciding {} again gave identical results", counted(cycles, "cycle")),
        };
        match self.to.seq - self.from.seq {
            0 => "There is no record between those positions.".to_owned(),
            1 => format!("Record {} holds {held}; {verdict}.", self.to.seq),
            _ => format!("Records {} to {} hold {held}; {verdict}.", self.from.seq + 1, self.to.seq),
        }
    }
}
