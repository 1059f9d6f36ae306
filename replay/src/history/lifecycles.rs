//! Follows every workload through its phases while records are folded.

use std::borrow::Cow;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{
    Admission, Body, Effect, Eviction, Input, Key, Kind, Name, Outcome, Position, Record, Seq, Workload,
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
    /// What it asked for at first, of the scarcest kind.
    pub(crate) accelerators: u64,
    pub(crate) stages: Vec<Stage>,
    /// With no outcome if it was deleted.
    pub(crate) end: Option<(Position, Option<Outcome>)>,
    submitted: Seq,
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

    pub(crate) fn apply(&mut self, record: &Record) {
        self.touch(record);
        for ended in self.state.apply(record) {
            self.close(&ended.workload.key, Some(ended.outcome));
        }
        if ends_request(record) {
            std::mem::take(&mut self.touched).into_iter().for_each(|key| self.look_at(key));
        }
    }

    fn touch(&mut self, record: &Record) {
        match &record.body {
            Body::Cycle(cycle) => {
                let decided = cycle.effects.iter().filter(|effect| !matches!(effect, Effect::Scan { .. }));
                self.touched.extend(decided.filter_map(Effect::workload).cloned());
            }
            Body::Input { input: Input::Apply(object), .. } => self.touched.extend(gang_of(object)),
            Body::Input { input, .. } => self.touched.extend(subject(input).and_then(|(kind, key)| match kind {
                Kind::Workload => Some(key.clone()),
                _ => gang_of(self.state.object(kind, key)?),
            })),
            Body::Genesis { .. } => {}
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
            accelerators: accelerators(state, live.workload()),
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

fn accelerators(state: &State, workload: &Workload) -> u64 {
    let requests = state.pod_requests(workload);
    let asked = requests
        .iter()
        .flat_map(|pod| pod.iter())
        .filter(|&(resource, &amount)| amount > 0 && is_accelerator(resource));
    let Some((scarcest, _)) = asked.min_by_key(|(resource, _)| scarcity(resource)) else { return 0 };
    let of_pod_sets = requests
        .iter()
        .zip(&workload.spec.pod_sets)
        .filter_map(|(pod, pod_set)| Some(pod.get(scarcest)?.unsigned_abs().saturating_mul(pod_set.count.into())));
    of_pod_sets.fold(0, u64::saturating_add)
}
