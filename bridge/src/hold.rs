//! What makes a job's pods wait for usher, for the webhook and the bridge alike.
//!
//! Each pod template is marked with the job's kind and its role, so every pod says what it belongs to, however many
//! controllers stand between the two. A job that can be suspended also gets the gate in its templates. The others live
//! long, and leave the gate to the webhook, so that their pods do not need usher once their namespace has left it.

use serde_json::{Value, json};
use usher_manifests::{Children, JobKind, Outline, Unit};

use crate::cluster::{has_gate, items, on_named_node, text};
use crate::manifest::leniently;
use crate::vocabulary::*;

/// What a pod that is a workload of its own takes from its job.
const POD_TERMS: [(&str, &str); 6] = [
    ("labels", QUEUE_NAME),
    ("labels", "kueue.x-k8s.io/priority-class"),
    ("labels", "kueue.x-k8s.io/max-exec-time-seconds"),
    ("annotations", "usher/runtime"),
    ("annotations", "usher/time-limit"),
    ("annotations", "usher/max-execution-time"),
];

pub(crate) fn outline(kind: &JobKind, job: &Value) -> Result<Outline, String> {
    let name = job["metadata"]["name"].as_str().filter(|name| !name.is_empty()).unwrap_or("unnamed");
    let bare = json!({"metadata": {"name": name}, "spec": job["spec"]});
    leniently(bare, |text| kind.outline(text)).map(|(outline, _)| outline)
}

pub(crate) fn asks_for_a_queue(kind: &JobKind, job: &Value) -> bool {
    !kind.needs_label() || !job["metadata"]["labels"][QUEUE_NAME].is_null()
}

/// Whether it was made for another job, which is the one to queue if either is.
pub(crate) fn is_part(kind: &JobKind, job: &Value) -> bool {
    let Some(owner) = controller(job) else { return false };
    let is_echo_of = |parent: &JobKind| {
        let is_named = parent.job_label.as_ref().is_some_and(|label| !job["metadata"]["labels"][&**label].is_null());
        parent.children == Children::InheritLabels && (is_named || is_of(parent, owner))
    };
    mark_in(&job["spec"]).is_some_and(|mark| mark != kind.name()) || JobKind::built_in().iter().any(is_echo_of)
}

/// Why a queue label on it, or inside it, cannot work.
pub(crate) fn misplaced_label(kind: &JobKind, job: &Value) -> Option<String> {
    let resets = |parent: &&JobKind| parent.children == Children::FollowSuspension;
    let parent = match asks_for_a_queue(kind, job) {
        true => controller(job).and_then(|owner| JobKind::built_in().iter().filter(resets).find(|it| is_of(it, owner))),
        false => Some(kind).filter(|kind| resets(kind) && labels_a_job(&job["spec"])),
    };
    let parent = &parent?.kind;
    Some(format!(
        "a {parent} suspends and resumes its jobs together, so they cannot be queued apart; \
         make the {parent} again with the label {QUEUE_NAME} on itself"
    ))
}

/// The job's `spec` with every pod template marked. `pod_sets` names the roles of a kind whose outline has none.
pub(crate) fn marked(kind: &JobKind, job: &Value, outline: &Outline, pod_sets: &[&str], revision: u64) -> Value {
    let mut marked = json!({"spec": job["spec"]});
    for role in &outline.roles {
        let Some(template) = template_at(&mut marked, &role.path, role.implied.as_ref()) else { continue };
        match kind.unit {
            Unit::Pod => hand_down_terms(job, template),
            Unit::Whole | Unit::Group(_) => mark(kind, template, &role.id, revision),
        }
    }
    for role in pod_sets {
        if let Some(template) = kind.patched_template.and_then(|find| find(&mut marked, role)) {
            mark(kind, template, role, revision);
        }
    }
    marked["spec"].take()
}

/// Holds a pod, or the pods of a template. Kubernetes refuses a gate on a pod that names its node, so the pod selects
/// that node instead.
pub(crate) fn gate(pod: &mut Value) {
    let spec = entry(pod, "spec");
    if !has_gate(spec, GATE) {
        *entry(spec, "schedulingGates") =
            items(&spec["schedulingGates"]).iter().cloned().chain([json!({"name": GATE})]).collect();
    }
    if !text(&spec["nodeName"]).is_empty() {
        spec["affinity"] = on_named_node(&spec["affinity"], text(&spec["nodeName"]));
        spec.as_object_mut().map(|spec| spec.shift_remove("nodeName"));
    }
}

/// The kind that a pod or a pod template is marked with.
pub(crate) fn mark_of(pod: &Value) -> Option<&str> {
    // Earlier releases marked only Jobs, whose templates cannot be edited.
    pod["metadata"]["annotations"][OF_JOB].as_str().map(|mark| if mark == "true" { "Job" } else { mark })
}

pub(crate) fn mark_in(spec: &Value) -> Option<&str> {
    find_in(spec, &mark_of)
}

pub(crate) fn revision_of(pod: &Value) -> Option<u64> {
    text(&pod["metadata"]["annotations"][REVISION]).parse().ok()
}

/// How often the webhook has seen the size or the needs of its groups change.
pub(crate) fn revision_in(spec: &Value) -> u64 {
    find_in(spec, &revision_of).unwrap_or(0)
}

pub(crate) fn controller(object: &Value) -> Option<&Value> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(|owner| owner["controller"] == true).or(owners.first())
}

/// Follows a path of the table of kinds.
pub(crate) fn value_at<'v>(object: &'v Value, path: &str) -> &'v Value {
    path.split('.').fold(object, |value, key| &value[key])
}

/// Makes the objects on the way as they are needed.
pub(crate) fn set_at(object: &mut Value, path: &str, value: Value) {
    *path.split('.').fold(object, entry) = value;
}

fn is_of(kind: &JobKind, reference: &Value) -> bool {
    kind.is(text(&reference["apiVersion"]), text(&reference["kind"]))
}

fn labels_a_job(spec: &Value) -> bool {
    let is_labelled_job =
        |it: &Value| !it["metadata"]["labels"][QUEUE_NAME].is_null() && it["spec"]["template"].is_object();
    find_in(spec, &|value| is_labelled_job(value).then_some(())).is_some()
}

pub(crate) fn find_in<'v, T>(value: &'v Value, find: &impl Fn(&'v Value) -> Option<T>) -> Option<T> {
    match value {
        Value::Object(fields) => find(value).or_else(|| fields.values().find_map(|field| find_in(field, find))),
        Value::Array(items) => items.iter().find_map(|item| find_in(item, find)),
        _ => None,
    }
}

fn template_at<'v>(job: &'v mut Value, path: &[String], implied: Option<&Value>) -> Option<&'v mut Value> {
    let step = |value: &'v mut Value, step: &String| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    };
    let (last, before) = path.split_last()?;
    let holder = before.iter().try_fold(job, step)?;
    if let Some(implied) = implied.filter(|_| holder.is_object() && holder[last].is_null()) {
        holder[last] = implied.clone();
    }
    step(holder, last).filter(|template| template.is_object())
}

fn mark(kind: &JobKind, template: &mut Value, role: &str, revision: u64) {
    let is_marked = mark_of(template) == Some(kind.name());
    let annotations = entry(entry(template, "metadata"), "annotations");
    if !is_marked {
        *entry(annotations, OF_JOB) = kind.name().into();
    }
    let role = (role != MAIN).then(|| role.to_owned());
    for (key, value) in [(ROLE, role), (REVISION, (revision > 0).then(|| revision.to_string()))] {
        match value {
            Some(value) => annotations[key] = value.into(),
            None => drop(annotations.as_object_mut().map(|annotations| annotations.shift_remove(key))),
        }
    }
    if kind.suspend.is_some() {
        gate(template);
    }
}

fn hand_down_terms(job: &Value, template: &mut Value) {
    for (section, key) in POD_TERMS {
        if let Some(value) = job["metadata"][section].get(key) {
            *entry(entry(entry(template, "metadata"), section), key) = value.clone();
        }
    }
}

/// Whatever is there and is no object makes way for one.
pub(crate) fn entry<'v>(object: &'v mut Value, key: &str) -> &'v mut Value {
    if !object.is_object() {
        *object = json!({});
    }
    &mut object[key]
}
