//! Model values as Kubernetes manifests that read back to the same values.

mod cluster;
mod pod;
mod queue;
mod separation;
mod terms;
mod training;
mod volcano;
mod workload;

use serde_json::{Map, Value, json};
use usher_engine::model::{
    Amounts, Change, Key, Kind, Labels, NameMap, NodeRules, Object, PodSetReport, Resources, RuntimeClass, Span, Spec,
};
pub use workload::render_workload;

use crate::read::type_of;
use crate::text::{format_amount, format_quantity};
use crate::vocabulary::{DEFAULT_PRIORITY, DEFAULT_QUEUE, PREEMPTABLE, QUEUE_NAME, REPLACED_SLICE};

/// The manifest of `object`, in Kueue's v1beta2 for Kueue's kinds.
pub fn render_object(object: &Object) -> Value {
    let mut manifest = Manifest::new(object.kind(), &object.key, &object.labels);
    let body = match &object.spec {
        Spec::Configuration(settings) => cluster::configuration(settings),
        Spec::Namespace => json!({}),
        Spec::Node(node) => cluster::node(node),
        Spec::NodeUsage(usage) => json!({ "spec": { "requests": amounts(usage) } }),
        Spec::Topology(topology) => {
            json!({ "spec": { "levels": list(&topology.levels, |level| json!({ "nodeLabel": level })) } })
        }
        Spec::ResourceFlavor(flavor) => queue::flavor(flavor),
        Spec::Cohort(cohort) => queue::cohort(cohort),
        Spec::ClusterQueue(queue) => queue::cluster_queue(queue),
        Spec::LocalQueue(queue) => queue::local_queue(queue),
        Spec::AdmissionCheck(check) => queue::admission_check(check),
        Spec::WorkloadPriorityClass(value) => json!({ "value": value }),
        Spec::PriorityClass(class) => cluster::priority_class(class),
        Spec::RuntimeClass(RuntimeClass { overhead, node_rules }) => json!({
            "handler": object.key.name,
            "overhead": { "podFixed": resources(overhead) },
            "scheduling": (*node_rules != NodeRules::default()).then(|| pod::node_rules(node_rules)),
        }),
        Spec::LimitRange(range) => cluster::limit_range(range),
        Spec::Pod(pod) => pod::pod(pod, &mut manifest),
        Spec::PodGroup(group) => volcano::pod_group(group, &mut manifest),
        Spec::VolcanoQueue(queue) => volcano::queue(queue, &mut manifest),
        Spec::VolcanoActions(actions) => volcano::actions(*actions),
        Spec::HyperNode(node) => volcano::hyper_node(node),
        Spec::TrainingRuntime(runtime) | Spec::ClusterTrainingRuntime(runtime) => training::runtime(runtime),
        Spec::SchedulingPolicy(policy) => queue::scheduling_policy(policy),
    };
    manifest.with(body)
}

/// As a timeline states it, and as the route for it takes it.
pub fn render_pod_reports(reports: &[PodSetReport]) -> Value {
    let one = |PodSetReport { name, actual, excess, blocked }: &PodSetReport| {
        let mut report = pod::node_rules(&actual.node_rules);
        (report["name"], report["requests"]) = (json!(name), resources(&actual.requests));
        (report["excess"], report["blocked"]) = (resources(excess), list(blocked, |blocked| json!(blocked)));
        drop_nulls(&mut report);
        report
    };
    reports.iter().map(one).collect()
}

/// The manifest of a change that applies or submits something, with whatever it leaves to its request.
pub fn render_change(change: &Change) -> Option<Value> {
    let mut manifest = match change.stated() {
        Change::Apply(object) => render_object(object),
        Change::Submit { workload, .. } => render_workload(workload),
        _ => return None,
    };
    let Change::Unresolved(stated, references) = change else { return Some(manifest) };
    match (&**stated, &references.train_job) {
        (Change::Submit { workload, .. }, Some(job)) => return Some(training::train_job(workload, job)),
        (Change::Submit { .. }, None) => {
            let metadata = &mut manifest["metadata"];
            annotate(metadata, DEFAULT_QUEUE, flag(references.default_queue));
            annotate(metadata, DEFAULT_PRIORITY, flag(references.default_priority));
            annotate(metadata, REPLACED_SLICE, references.replaces.as_ref());
        }
        _ if references.default_queue => drop(manifest["metadata"]["labels"].as_object_mut()?.remove(QUEUE_NAME)),
        _ => {}
    }
    Some(manifest)
}

/// The type and the metadata. In all of this module a null stands for a field that is left out.
struct Manifest(Value);

impl Manifest {
    fn new(kind: Kind, key: &Key, labels: &Labels) -> Manifest {
        let (api_version, kind) = type_of(kind);
        let metadata = json!({ "name": key.name, "namespace": text(&key.namespace), "labels": self::labels(labels) });
        Manifest(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata }))
    }

    fn metadata(&mut self) -> &mut Value {
        &mut self.0["metadata"]
    }

    fn with(mut self, body: Value) -> Value {
        if let (Value::Object(fields), Value::Object(body)) = (&mut self.0, body) {
            fields.extend(body);
        }
        drop_nulls(&mut self.0);
        self.0
    }
}

fn annotate(metadata: &mut Value, key: &str, value: Option<impl ToString>) {
    if let Some(value) = value {
        metadata["annotations"][key] = value.to_string().into();
    }
}

/// A label may say otherwise, and the annotation wins.
fn annotate_protection(metadata: &mut Value, protected: bool) {
    let is_labelled = metadata.get("labels").is_some_and(|labels| labels.get(PREEMPTABLE).is_some());
    annotate(metadata, PREEMPTABLE, (protected || is_labelled).then_some(!protected));
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn list<T>(items: &[T], render: impl Fn(&T) -> Value) -> Value {
    if items.is_empty() { Value::Null } else { items.iter().map(render).collect() }
}

fn map<T>(entries: &NameMap<T>, render: impl Fn(&str, &T) -> Value) -> Value {
    let fields: Map<_, _> = entries.iter().map(|(name, value)| (name.to_string(), render(name, value))).collect();
    if fields.is_empty() { Value::Null } else { fields.into() }
}

fn labels(labels: &Labels) -> Value {
    map(labels, |_, value| value.as_str().into())
}

fn resources(resources: &Resources) -> Value {
    map(resources, |resource, quantity| format_quantity(resource, *quantity).into())
}

fn amounts(amounts: &Amounts) -> Value {
    map(amounts, |resource, amount| format_amount(resource, (*amount).into()).into())
}

fn text(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn flag(is_set: bool) -> Option<bool> {
    is_set.then_some(true)
}

fn seconds(span: Span) -> u64 {
    span.0.div_ceil(1000)
}
