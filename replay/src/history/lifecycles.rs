//! Follows every workload through its phases while records are folded.

use std::borrow::Cow;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{
    Admission, AfterEviction, Amounts, Body, Charge, Effect, Eviction, Input, Key, Kind, Name, Outcome, Position,
    Record, Seq, Span, Timestamp, Workload,
};
use usher_engine::{Live, Phase, State};

use super::{ends_request, gang_of};
use crate::lookup::subject;
use crate::resources::{is_accelerator, scarcity};

pub(crate) struct Lifecycles {
    state: State,
    /// In order of submission.
    pub(crate) all: Vec<Lifecycle>,
    open: HashMap<Key, usize>,
    /// Those that the request under way may have changed.
    touched: Vec<Key>,
}

pub(crate) struct Lifecycle {
    pub(crate) key: Key,
    pub(crate) queue: Name,
    pub(crate) cluster_queue: Option<Name>,
    pub(crate) priority: i32,
    /// What all its pods asked for at first.
    pub(crate) asked: Amounts,
    pub(crate) stages: Vec<Stage>,
    /// With no outcome if it was deleted.
    pub(crate) end: Option<(Position, Option<Outcome>)>,
    pub(crate) submitted: Seq,
}

/// It lasts until the next stage, or the end.
pub(crate) struct Stage {
    pub(crate) phase: Phase,
    pub(crate) from: Position,
    /// It was under way when the fold began.
    pub(crate) inherited: bool,
    pub(crate) attempt: u32,
    /// Of the pods that are to run.
    pub(crate) admission: Option<Arc<Admission>>,
    pub(crate) eviction: Option<Box<Eviction>>,
    /// Set while some of its pods have been told to stop.
    pub(crate) shrink: Option<Box<Eviction>>,
}

impl Lifecycles {
    pub(crate) fn new(state: State) -> Lifecycles {
        let mut live: Vec<Live> = state.workloads(Bound::Unbounded).collect();
        live.sort_by_key(|live| live.status().submitted);
        let all: Vec<Lifecycle> = live.into_iter().map(|live| Lifecycle::begin(&state, live, true)).collect();
        let open = all.iter().enumerate().map(|(index, lifecycle)| (lifecycle.key.clone(), index)).collect();
        Lifecycles { state, all, open, touched: Vec::new() }
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        touch(&mut self.touched, record, &self.state);
        for ended in self.state.apply(record) {
            self.close(&ended.workload.key, Some(ended.outcome));
        }
        if ends_request(record) {
            std::mem::take(&mut self.touched).into_iter().for_each(|key| self.look_at(key));
        }
    }

    fn look_at(&mut self, key: Key) {
        let submitted = self.state.workload(&key).map(|live| live.status().submitted);
        if self.open.get(&key).is_some_and(|&index| Some(self.all[index].submitted) != submitted) {
            self.close(&key, None);
        }
        let (Some(live), at) = (self.state.workload(&key), self.state.position()) else { return };
        match self.open.get(&key) {
            Some(&index) => self.all[index].follow(live, at),
            None => {
                self.open.insert(key, self.all.len());
                self.all.push(Lifecycle::begin(&self.state, live, false));
            }
        }
    }

    fn close(&mut self, key: &Key, outcome: Option<Outcome>) {
        if let Some(index) = self.open.remove(key) {
            self.all[index].end = Some((self.state.position(), outcome));
        }
    }
}

impl Lifecycle {
    /// How many it asked for at first, of the scarcest kind.
    pub(crate) fn accelerators(&self) -> u64 {
        let asked = self.asked.iter().filter(|(resource, _)| is_accelerator(resource));
        asked.min_by_key(|(resource, _)| scarcity(resource)).map_or(0, |(_, amount)| amount.unsigned_abs())
    }

    /// Its ClusterQueue, or `namespace/queue` if its queue never led to one.
    pub(crate) fn team(&self) -> String {
        self.cluster_queue.as_ref().map_or_else(|| self.local_queue(), Name::to_string)
    }

    pub(crate) fn local_queue(&self) -> String {
        format!("{}/{}", self.key.namespace, self.queue)
    }

    /// Its stages that had begun by `until`, each with when it ended or else with `until`.
    pub(crate) fn stages_until(&self, until: Timestamp) -> impl Iterator<Item = (&Stage, Timestamp)> {
        let last_end = self.end.map_or(until, |(at, _)| at.time);
        let ends = self.stages.iter().skip(1).map(|next| next.from.time).chain([last_end]);
        let known = self.stages.iter().zip(ends).filter(move |(stage, _)| stage.inherited || stage.from.time <= until);
        known.map(move |(stage, end)| (stage, end.min(until)))
    }

    /// How long it waited between two times, for quota or for its admission checks.
    pub(crate) fn waited(&self, since: Timestamp, until: Timestamp) -> Span {
        let waits = self.stages_until(until).filter(|(stage, _)| stage.waits());
        waits.fold(Span(0), |sum, (stage, end)| sum + end.since(stage.from.time.max(since)))
    }

    /// The work that its evictions between two times threw away: each charge, with how long it had been held.
    pub(crate) fn lost(&self, since: Timestamp, until: Timestamp) -> impl Iterator<Item = (&Charge, Span)> {
        let is_cut_short = move |it: &Eviction| it.then != AfterEviction::Fail && (since..=until).contains(&it.at);
        let evicted = self.stages.iter().filter(|stage| stage.eviction.as_deref().is_some_and(is_cut_short));
        let attempts: Vec<u32> = evicted.map(|stage| stage.attempt).collect();
        let was_lost =
            move |stage: &Stage| stage.phase == Phase::Admitted && attempts.binary_search(&stage.attempt).is_ok();
        let runs = self.stages_until(until).filter(move |(stage, _)| was_lost(stage));
        runs.flat_map(|(stage, end)| stage.charges().map(move |charge| (charge, end.since(stage.from.time))))
    }

    /// The stages in which it was given quota, or held it from the start.
    pub(crate) fn starts(&self) -> impl Iterator<Item = &Stage> {
        let mut last = None;
        self.stages
            .iter()
            .filter(move |stage| stage.admission.is_some() && last.replace(stage.attempt) != Some(stage.attempt))
    }

    /// Those that began during the fold.
    pub(crate) fn evictions(&self) -> impl Iterator<Item = &Eviction> {
        self.stages.iter().filter(|stage| !stage.inherited).filter_map(|stage| stage.eviction.as_deref())
    }

    /// Those that began during the fold.
    pub(crate) fn shrinks(&self) -> impl Iterator<Item = &Eviction> {
        let changes = self.stages.windows(2).filter(|pair| pair[0].shrink != pair[1].shrink);
        changes.filter_map(|pair| pair[1].shrink.as_deref())
    }

    fn begin(state: &State, live: Live, inherited: bool) -> Lifecycle {
        let at = state.position();
        let (workload, status) = (live.workload(), live.status());
        Lifecycle {
            key: workload.key.clone(),
            queue: workload.spec.terms.queue.name().clone(),
            cluster_queue: live.cluster_queue().cloned(),
            priority: status.priority,
            asked: asked(state, workload),
            stages: vec![Stage { inherited, ..Stage::of(live, at) }],
            end: None,
            submitted: status.submitted,
        }
    }

    fn follow(&mut self, live: Live, at: Position) {
        let status = live.status();
        (self.queue, self.priority) = (live.workload().spec.terms.queue.name().clone(), status.priority);
        self.cluster_queue = live.cluster_queue().cloned().or(self.cluster_queue.take());
        let next = Stage::of(live, at);
        let goes_on = |last: &Stage| {
            let is_resized =
                next.phase == Phase::Admitted && (last.pods(), &last.shrink) != (next.pods(), &next.shrink);
            (last.phase, last.attempt) == (next.phase, next.attempt) && !is_resized
        };
        if !self.stages.last().is_some_and(goes_on) {
            self.stages.push(next);
        }
    }
}

impl Stage {
    pub(crate) fn waits(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::QuotaReserved)
    }

    pub(crate) fn charges(&self) -> impl Iterator<Item = &Charge> {
        self.admission.iter().flat_map(|held| &held.pod_sets).flat_map(|held| &held.charges)
    }

    pub(crate) fn pods(&self) -> u64 {
        self.admission.as_ref().map_or(0, |admission| admission.pods())
    }

    fn of(live: Live, from: Position) -> Stage {
        let (status, held) = (live.status(), live.status().reservation.as_deref());
        Stage {
            phase: status.phase(),
            from,
            inherited: false,
            attempt: status.attempt,
            admission: held.map(|held| match held.running() {
                Cow::Borrowed(_) => held.admission.clone(),
                Cow::Owned(cut) => Arc::new(cut),
            }),
            shrink: held.and_then(|held| held.shrinking().cloned()).map(Box::new),
            eviction: held.and_then(|held| held.eviction.clone()).map(Box::new),
        }
    }
}

fn asked(state: &State, workload: &Workload) -> Amounts {
    let mut asked = Amounts::new();
    for (pod, pod_set) in state.pod_requests(workload).iter().zip(&workload.spec.pod_sets) {
        for (resource, each) in pod.iter().filter(|&(_, &each)| each > 0) {
            let sum = asked.entry(resource);
            *sum = sum.saturating_add(each.saturating_mul(pod_set.count.into()));
        }
    }
    asked
}

/// Adds the workloads that a record may change.
pub(crate) fn touch(touched: &mut Vec<Key>, record: &Record, before: &State) {
    match &record.body {
        Body::Cycle(cycle) => {
            let decided = cycle.effects.iter().filter(|effect| !matches!(effect, Effect::Scan { .. }));
            touched.extend(decided.filter_map(Effect::workload).cloned());
        }
        Body::Input { input: Input::Apply(object), .. } => touched.extend(gang_of(object)),
        Body::Input { input, .. } => touched.extend(subject(input).and_then(|(kind, key)| match kind {
            Kind::Workload => Some(key.clone()),
            _ => gang_of(before.object(kind, key)?),
        })),
        Body::Genesis { .. } => {}
    }
}
