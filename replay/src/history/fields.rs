//! Which fields of a manifest changed, from what to what.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use usher_engine::model::{Change, Object, Workload};
use usher_manifests::{Names, Reader, render_object, render_workload};

use crate::view::view;

/// The fields by which the entries of a list are known, whatever their order.
const IDENTIFIERS: [&str; 3] = ["name", "type", "key"];

view! {
    pub struct FieldChange {
        /// In the manifest, with list entries by name: `spec.podSets[main].count`.
        pub path: String,
        /// Absent if it was not set.
        #[omit]
        pub from: Option<String>,
        #[omit]
        pub to: Option<String>,
        /// Such as `nominalQuota of nvidia.com/gpu on h100: 64 -> 40`.
        pub message: String,
    }
}

pub(crate) fn object_changes(old: &Object, new: &Object) -> Vec<FieldChange> {
    changes(&render_object(old), &render_object(new))
}

pub(super) fn workload_changes(old: &Workload, new: &Workload) -> Vec<FieldChange> {
    changes(&render_workload(old), &render_workload(new))
}

/// `ours` with the fields that changed from `old` to `new`. If that makes no valid object, `new` stands.
pub(super) fn without_edit(ours: &Arc<Object>, old: &Arc<Object>, new: &Arc<Object>) -> Arc<Object> {
    let merge = || {
        let [ours, old, new] = [ours, old, new].map(|object| render_object(object));
        let text = merged([Some(&ours), Some(&old), Some(&new)])?.to_string();
        let mut names = Names::new(0);
        let mut reader = Reader::new(&mut names);
        reader.read("", text.as_bytes()).ok()?;
        let Change::Apply(object) = reader.finish().ok()?.items.pop()?.change else { return None };
        Some(Arc::new(object))
    };
    (ours != old && ours != new).then(merge).flatten().unwrap_or_else(|| new.clone())
}

fn merged(versions @ [ours, old, new]: [Option<&Value>; 3]) -> Option<Value> {
    fn parts(value: Option<&Value>) -> Option<Vec<(String, &Value)>> {
        match value {
            None => Some(Vec::new()),
            Some(Value::Object(fields)) => Some(fields.iter().map(|(name, field)| (name.clone(), field)).collect()),
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => {
                Some(entry_names(items).into_iter().zip(items).collect())
            }
            Some(_) => None,
        }
    }
    if old == new {
        return ours.cloned();
    }
    let (true, [Some(of_ours), Some(of_old), Some(of_new)]) = (ours != old && new.is_some(), versions.map(parts))
    else {
        return new.cloned();
    };
    let by_name = [&of_ours, &of_old, &of_new].map(|parts| BTreeMap::from_iter(parts.iter().cloned()));
    let names = of_new.iter().chain(of_ours.iter().filter(|(name, _)| !by_name[2].contains_key(name)));
    let parts =
        names.filter_map(|(name, _)| Some((name.clone(), merged(by_name.each_ref().map(|it| it.get(name).copied()))?)));
    Some(if new?.is_array() { parts.map(|(_, item)| item).collect() } else { parts.collect() })
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step<'a> {
    Field(&'a str),
    Entry(String),
}

type Leaves<'a> = BTreeMap<Vec<Step<'a>>, String>;

fn changes(old: &Value, new: &Value) -> Vec<FieldChange> {
    let (mut before, mut after) = (Leaves::new(), Leaves::new());
    flatten(old, &mut Vec::new(), &mut before);
    flatten(new, &mut Vec::new(), &mut after);
    let mut paths: Vec<_> = before.keys().chain(after.keys()).filter(|at| before.get(*at) != after.get(*at)).collect();
    // Labels say the least about scheduling, so they come last.
    paths.sort_by_key(|path| (path.first() == Some(&Step::Field("metadata")), *path));
    paths.dedup();
    let change = |path: &Vec<Step>| {
        let (from, to) = (before.get(path).cloned(), after.get(path).cloned());
        let [was, is] = [&from, &to].map(|value| value.as_deref().unwrap_or("unset"));
        FieldChange { path: spell(path), message: format!("{}: {was} -> {is}", label(path)), from, to }
    };
    paths.into_iter().map(change).collect()
}

fn flatten<'a>(value: &'a Value, path: &mut Vec<Step<'a>>, leaves: &mut Leaves<'a>) {
    let depth = path.len();
    match value {
        // An empty selector matches everything, and an absent one nothing.
        Value::Object(fields) if fields.is_empty() && path.last() == Some(&Step::Field("namespaceSelector")) => {
            leaves.insert(path.clone(), "{}".to_owned());
        }
        Value::Object(fields) => {
            let named = identifier(value).filter(|_| fields.len() > 1 && matches!(path.last(), Some(Step::Entry(_))));
            for (name, field) in fields.iter().filter(|(name, _)| named.is_none_or(|(own, _)| own != *name)) {
                path.push(Step::Field(name));
                flatten(field, path, leaves);
                path.truncate(depth);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            let names = entry_names(items);
            // Flavors are tried in order.
            if path.last() == Some(&Step::Field("flavors")) {
                leaves.insert(path.clone(), names.join(", "));
            }
            for (name, item) in names.into_iter().zip(items) {
                path.push(Step::Entry(name));
                flatten(item, path, leaves);
                path.truncate(depth);
            }
        }
        Value::Array(items) => drop(leaves.insert(path.clone(), items.iter().map(text).collect::<Vec<_>>().join(", "))),
        scalar => drop(leaves.insert(path.clone(), text(scalar))),
    }
}

fn identifier(item: &Value) -> Option<(&'static str, &str)> {
    IDENTIFIERS.iter().find_map(|&field| Some((field, item.get(field)?.as_str()?)))
}

/// Entries without a name go by their index, and a name that repeats gets a number.
fn entry_names(items: &[Value]) -> Vec<String> {
    let mut seen = BTreeMap::new();
    let name = |(index, item): (usize, _)| {
        let Some((_, name)) = identifier(item) else { return index.to_string() };
        match *seen.entry(name).and_modify(|count| *count += 1).or_insert(1) {
            1 => name.to_owned(),
            count => format!("{name} #{count}"),
        }
    };
    items.iter().enumerate().map(name).collect()
}

fn text(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}

fn spell(path: &[Step]) -> String {
    let steps = path.iter().map(|step| match step {
        Step::Field(name) => format!(".{name}"),
        Step::Entry(name) => format!("[{name}]"),
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}

fn label(path: &[Step]) -> String {
    use Step::{Entry, Field};
    match path {
        [.., Field("flavors"), Entry(flavor), Field("resources"), Entry(resource), Field(field)] => {
            format!("{field} of {resource} on {flavor}")
        }
        [_, Field("resourceGroups"), _, Field(field)] => (*field).to_owned(),
        [_, Field("podSets"), Entry(pod_set), .., Field(sort @ ("requests" | "limits")), Field(resource)] => {
            format!("{sort} for {resource} of PodSet {pod_set}")
        }
        [_, Field("podSets"), Entry(pod_set), rest @ ..] => format!("{} of PodSet {pod_set}", spell(rest)),
        [_, Field("conditions"), Entry(condition), _] => condition.clone(),
        [_, Field("taints"), Entry(key), Field("effect")] => format!("taint {key}"),
        [_, Field("labels"), Field(key)] => format!("label {key}"),
        [_, Field("annotations"), Field(key)] => (*key).to_owned(),
        [_, Field("allocatable"), Field(resource)] => format!("allocatable {resource}"),
        [Field("spec" | "status" | "metadata"), rest @ ..] => spell(rest),
        _ => spell(path),
    }
}
