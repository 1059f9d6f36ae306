//! A window as lines for `simulate`: the state at its start, then its inputs.

use std::io::{self, BufWriter, Write};
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::{
    Admission, CheckState, Input, Key, Kind, Object, Origin, Placing, PodPurpose, QueueRef, Readiness, Reservation,
    Signal, Spec, Status, Terms, Timestamp, Workload,
};
use usher_engine::{Live, State};
use usher_manifests::{format_time, timeline_line};

use crate::history::{Window, gang_of};
use crate::view::{AdmissionView, check_state};
use crate::whatif::{Drops, Line, Script};
use crate::{Past, Result, Scope, words};

pub(super) fn write(past: &Past, window: Window, path: &Path) -> Result<()> {
    let start = past.state_at(window.start.seq())?;
    let script = Script::read(past, window, &Drops::default(), &Scope::default())?;
    let writer = Writer { script: &script, waits_for_pods: waits_for_pods(&start, &script) };
    let inputs = script.requests.iter().flat_map(|request| request.lines.iter().map(|line| (request.time, line)));
    let lines = writer.opening(&start).chain(inputs.filter_map(|(time, line)| writer.input(time, line)));
    publish(path, lines)
        .map_err(|cause| usher_store::Error::Io { action: "write", path: path.to_owned(), cause }.into())
}

fn publish(path: &Path, mut lines: impl Iterator<Item = Value>) -> io::Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".partial");
    let mut out = BufWriter::new(std::fs::File::create(&draft)?);
    let written = lines.try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush());
    written.and_then(|()| std::fs::rename(&draft, path)).inspect_err(|_| drop(std::fs::remove_file(&draft)))
}

struct Writer<'a> {
    script: &'a Script,
    waits_for_pods: bool,
}

impl Writer<'_> {
    fn opening<'a>(&'a self, state: &'a State) -> impl Iterator<Item = Value> + 'a {
        let at = state.position().time;
        let kinds = Kind::ALL.iter().filter(|&&kind| kind != Kind::Workload);
        let objects = kinds.flat_map(move |&kind| state.objects(kind, Bound::Unbounded)).filter_map(move |object| {
            let created = gang_of(object).and_then(|gang| Some(state.workload(&gang)?.status().created));
            timeline_line(at, &Input::Apply(self.object(object, created)))
        });
        let mut workloads: Vec<Live> = state.workloads(Bound::Unbounded).collect();
        workloads.sort_by_key(|live| live.status().submitted);
        objects.chain(workloads.into_iter().flat_map(move |live| self.workload_lines(at, live)))
    }

    /// A workload with its place in the queue, and its status for `simulate` to adopt.
    fn workload_lines(&self, at: Timestamp, live: Live) -> impl Iterator<Item = Value> + use<> {
        let status = live.status();
        let mut workload =
            Workload { created: Some(status.created), ..self.workload(live.workload(), Some(status.created)) };
        workload.spec.active = status.inactive.is_none();
        let admission = status.reservation.as_ref().map(|held| running(held, &workload));
        // An adopted workload does without the pods that it lacks, so an edit must ask for those that it waits for.
        let settled =
            admission.as_ref().map(|admission| at_its_size(&workload, admission)).filter(|it| *it != workload);
        let line = |workload| timeline_line(at, &Input::Submit(Arc::new(workload)));
        let edit = settled.as_ref().and_then(|_| line(workload.clone()));
        let first = line(settled.unwrap_or(workload)).map(|mut line| {
            if let Some((held, admission)) = status.reservation.as_ref().zip(admission) {
                describe_reservation(&mut line["apply"]["status"], status, held, &admission);
            }
            if let Some(time) = status.not_before {
                line["apply"]["status"]["requeueState"] =
                    json!({ "count": status.requeues, "requeueAt": format_time(time) });
            }
            line
        });
        first.into_iter().chain(edit)
    }

    fn input(&self, at: Timestamp, line: &Line) -> Option<Value> {
        let input = match &line.input {
            // `simulate` has a workload ready at once if it has a runtime, and otherwise waits for this line.
            Input::Signal { workload, signal: Signal::Ready(_) } => {
                let has_runtime = line.created.and_then(|created| self.script.timings.runtime(workload, created, None));
                (self.waits_for_pods && has_runtime.is_none()).then(|| line.input.clone())?
            }
            Input::Signal { signal: Signal::Check { .. }, .. } => line.input.clone(),
            _ if line.is_answer => return None,
            Input::Apply(object) => Input::Apply(self.object(object, line.created)),
            Input::Submit(workload) => Input::Submit(Arc::new(self.workload(workload, line.created))),
            other => other.clone(),
        };
        timeline_line(at, &input)
    }

    fn workload(&self, workload: &Workload, created: Option<Timestamp>) -> Workload {
        let mut workload = workload.clone();
        self.set_runtime(&mut workload.spec.terms, &workload.key, created);
        workload
    }

    fn object(&self, object: &Arc<Object>, created: Option<Timestamp>) -> Arc<Object> {
        let Some(gang) = gang_of(object) else { return object.clone() };
        let mut object = Object::clone(object);
        let terms = match &mut object.spec {
            Spec::PodGroup(group) => Some(&mut group.terms),
            Spec::Pod(pod) => match &mut pod.purpose {
                PodPurpose::Member(member) => member.declared.as_mut().map(|declared| &mut declared.terms),
                PodPurpose::Outside { .. } => None,
            },
            _ => None,
        };
        terms.into_iter().for_each(|terms| self.set_runtime(terms, &gang, created));
        Arc::new(object)
    }

    fn set_runtime(&self, terms: &mut Terms, key: &Key, created: Option<Timestamp>) {
        if let Some(created) = created {
            terms.runtime = self.script.timings.runtime(key, created, terms.runtime);
        }
    }
}

/// A status has no words for pods that are stopping or unchecked, so they are left out.
fn running(held: &Reservation, workload: &Workload) -> Admission {
    let mut admission = held.running().into_owned();
    admission.pod_sets.retain(|held| workload.spec.pod_sets.iter().any(|pod_set| pod_set.name == held.name));
    admission
}

/// The workload without the pods that it waits for. A Volcano gang asks for them anyway, and Pods speak for their own.
fn at_its_size(workload: &Workload, admission: &Admission) -> Workload {
    let mut settled = workload.clone();
    if matches!(workload.spec.terms.queue, QueueRef::Volcano(_)) || matches!(workload.origin, Origin::Pods { .. }) {
        return settled;
    }
    settled.spec.pod_sets.retain_mut(|pod_set| {
        let Some(held) = admission.pod_sets.iter().find(|held| held.name == pod_set.name) else { return false };
        pod_set.count = pod_set.count.min(held.count + held.forgone).max(pod_set.reclaimable);
        pod_set.min_count = pod_set.min_count.map(|least| least.min(pod_set.count));
        true
    });
    let total = settled.spec.pod_sets.iter().fold(0, |total, pod_set| pod_set.count.saturating_add(total));
    settled.spec.min_total = settled.spec.min_total.map(|least| least.min(total));
    settled
}

fn waits_for_pods(start: &State, script: &Script) -> bool {
    let lines = script.requests.iter().flat_map(|request| &request.lines);
    let applied = lines.filter_map(|line| if let Input::Apply(object) = &line.input { Some(object) } else { None });
    let mut objects = start.objects(Kind::Configuration, Bound::Unbounded).chain(applied);
    objects.any(|object| matches!(&object.spec, Spec::Configuration(stated) if stated.pods_ready.is_some()))
}

/// In the words of Kueue's Workload status.
fn describe_reservation(out: &mut Value, status: &Status, held: &Reservation, admission: &Admission) {
    out["admission"] = json!(AdmissionView::of(admission));
    for (index, _) in admission.pod_sets.iter().enumerate().filter(|(_, held)| held.placement == Placing::Delayed) {
        out["admission"]["podSetAssignments"][index]["delayedTopologyRequest"] = "Pending".into();
    }
    let condition = |name: &str, reason: &str, since: Timestamp| json!({ "type": name, "status": "True", "reason": reason, "lastTransitionTime": format_time(since) });
    let conditions = [
        Some(condition("QuotaReserved", "QuotaReserved", held.at)),
        held.admitted_at.map(|at| condition("Admitted", "Admitted", at)),
        held.admitted_at.filter(|_| held.readiness == Readiness::Ready).map(|at| condition("PodsReady", "Started", at)),
        held.eviction.as_ref().map(|eviction| {
            condition("Evicted", words::eviction(&eviction.reason, &Scope::default()).0.as_str(), eviction.at)
        }),
    ];
    out["conditions"] = conditions.into_iter().flatten().collect();
    let of_running = |state| if held.has_unchecked_pods() { CheckState::Ready } else { state };
    let checks =
        status.checks.iter().map(|(name, &state)| json!({ "name": name, "state": check_state(of_running(state)) }));
    if !status.checks.is_empty() {
        out["admissionChecks"] = checks.collect();
    }
}
