//! Writes jobs as the lines of a timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use serde_json::{Map, Value, json};
use usher_engine::model::{Span, Timestamp};

use super::cluster::{Cluster, TYPE_LABEL};
use super::jobs::Job;
use crate::{format_amount, format_span, format_time};

/// It leaves room for a number, within the 63 characters of a label.
const NAME_LENGTH: usize = 54;

/// Makes names that Kubernetes allows, and never the same one twice.
#[derive(Default)]
pub(super) struct Labeller {
    taken: BTreeSet<String>,
    repeats: BTreeMap<String, u64>,
}

#[derive(Clone, Copy)]
enum Step {
    Submit,
    Start(usize),
    Evict(usize),
    End,
}

impl Labeller {
    pub(super) fn besides(taken: [&str; 2]) -> Labeller {
        Labeller { taken: taken.map(str::to_owned).into(), ..Labeller::default() }
    }

    pub(super) fn name(&mut self, text: &str) -> String {
        let stem =
            Some(plain(&text.to_lowercase(), &[])).filter(|stem| !stem.is_empty()).unwrap_or("unnamed".to_owned());
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            name = format!("{stem}-{}", self.repeats.entry(stem.clone()).and_modify(|nth| *nth += 1).or_insert(2));
        }
        name
    }
}

/// With `is_recorded`, usher decides nothing and adopts the starts.
pub(super) fn write(jobs: &[Job], cluster: &Cluster, is_recorded: bool) -> Vec<u8> {
    let mut out = Vec::new();
    let mut line = |at: Timestamp, fields: Value| {
        let line: Map<_, _> = [("at".to_owned(), format_time(at).into())]
            .into_iter()
            .chain(fields.as_object().cloned().into_iter().flatten())
            .collect();
        writeln!(out, "{}", Value::Object(line)).expect("memory takes any bytes");
    };
    // A moment earlier, so that a what-if can fork between the cluster and its first job.
    let opening = Timestamp(jobs[0].queued.0 - 1000);
    is_recorded.then(|| line(opening, json!({ "observe": true })));
    cluster.objects.iter().for_each(|object| line(opening, json!({ "apply": object })));
    let mut labeller = Labeller::default();
    let names: Vec<String> = jobs
        .iter()
        .map(|job| labeller.name(&format!("job-{}", job.id.trim_start_matches("job-").replace('+', "-het"))))
        .collect();
    let mut steps: Vec<_> = jobs
        .iter()
        .enumerate()
        .flat_map(|(nth, job)| steps(job).into_iter().map(move |(at, step)| (at, nth, step)))
        .collect();
    steps.sort_by_key(|&(at, nth, _)| (at, nth));
    for (at, nth, step) in steps {
        let job = &jobs[nth];
        let condition = |name: &str, reason: &str, time| json!({ "type": name, "status": "True", "reason": reason, "lastTransitionTime": format_time(time) });
        let held = |run: usize, more: &[Value]| {
            let flavors: Map<_, _> =
                cluster.holdings(job).map(|((resource, flavor), _)| (resource.to_owned(), flavor.into())).collect();
            let admission = json!({ "clusterQueue": cluster.accounts[&job.account], "podSetAssignments": [{ "name": "main", "flavors": flavors }] });
            let conditions = ["QuotaReserved", "Admitted"].map(|name| condition(name, name, job.runs[run].0));
            json!({ "admission": admission, "conditions": ([&conditions[..], more].concat()) })
        };
        let evicted = || condition("Evicted", job.eviction().unwrap_or("Requeued"), at);
        let status = match step {
            Step::Submit => Value::Null,
            Step::Start(run) => held(run, &[]),
            Step::Evict(run)
                if run + 1 == job.runs.len()
                    && job.end == Some(at)
                    && job.eviction().is_some_and(|why| why != "Requeued") =>
            {
                held(run, &[evicted()])
            }
            Step::Evict(_) => json!({ "conditions": [evicted()] }),
            Step::End => {
                let outcome = if job.has_succeeded() { "Succeeded" } else { "Failed" };
                line(
                    at,
                    json!({ "finish": format!("{}/{}", cluster.accounts[&job.account], names[nth]), "outcome": outcome }),
                );
                continue;
            }
        };
        let mut manifest = workload(job, &names[nth], cluster, is_recorded);
        // A run that is cut short for good has no finish from which a rerun could learn how long it was.
        if let Step::Evict(run) = step
            && run + 1 == job.runs.len()
            && job.eviction().is_some()
        {
            manifest["metadata"]["annotations"]["usher/runtime"] =
                format_span(at.since(job.runs[run].0).max(Span(1))).into();
        }
        if !status.is_null() {
            manifest["status"] = status;
        }
        line(at, json!({ "apply": manifest }));
    }
    out
}

pub(super) fn kueue(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec })
}

/// A job that was requeued last, with no later run, waits on.
fn steps(job: &Job) -> Vec<(Timestamp, Step)> {
    let mut steps = vec![(job.queued, Step::Submit)];
    let is_cut_short = |run: usize, end| run + 1 < job.runs.len() || job.eviction().is_some() || Some(end) != job.end;
    for (run, &(start, end)) in job.runs.iter().enumerate() {
        steps.push((start, Step::Start(run)));
        steps.extend(end.filter(|&end| is_cut_short(run, end)).map(|end| (end, Step::Evict(run))));
    }
    let has_ended = job.eviction() != Some("Requeued") || job.runs.is_empty();
    steps.extend(job.end.filter(|_| has_ended).map(|end| (end, Step::End)));
    steps
}

/// One pod holds all that the job does.
fn workload(job: &Job, name: &str, cluster: &Cluster, is_recorded: bool) -> Value {
    let requests: Map<_, _> = cluster
        .holdings(job)
        .map(|((it, _), amount)| (it.to_owned(), format_amount(it, amount.into()).into()))
        .collect();
    let mut pod = json!({ "containers": [{ "name": "main", "resources": { "requests": requests } }] });
    if let Some(flavor) = cluster.typed(job) {
        pod["nodeSelector"] = json!({ TYPE_LABEL: flavor });
    }
    let queue = &cluster.accounts[&job.account];
    let pod_sets = json!([{ "name": "main", "count": 1, "template": { "spec": pod } }]);
    let spec = json!({ "queueName": queue, "priority": job.priority.unwrap_or(0), "active": !job.is_held, "podSets": pod_sets });
    let labels = job
        .labels
        .iter()
        .map(|(label, value)| (*label, value))
        .chain([("account", if plain(&job.account, &['_', '.']) == job.account { &job.account } else { queue })]);
    let labels: Map<_, _> = labels.map(|(label, value)| (label.to_owned(), plain(value, &['_', '.']).into())).collect();
    // Slurm lets a job run a little past its limit, and a rerun must not end it sooner than it ended.
    let longest = job.runs.iter().filter_map(|&(start, end)| Some(end?.since(start))).chain(job.duration).max();
    let limit = job.time_limit.map(|limit| ("usher/time-limit", limit.max(longest.unwrap_or_default())));

    let runtime = job.duration.filter(|_| !is_recorded).map(|runtime| ("usher/runtime", runtime.max(Span(1))));
    let annotations: Map<_, _> =
        limit.into_iter().chain(runtime).map(|(name, span)| (name.to_owned(), format_span(span).into())).collect();
    kueue("Workload", json!({ "namespace": queue, "name": name, "labels": labels, "annotations": annotations }), spec)
}

/// With a hyphen for each character other than ASCII letters, digits and those `kept`.
fn plain(text: &str, kept: &[char]) -> String {
    let text: String = text
        .chars()
        .take(NAME_LENGTH)
        .map(|c| if c.is_ascii_alphanumeric() || kept.contains(&c) { c } else { '-' })
        .collect();
    text.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned()
}
