//! What the bridge sends to usher. Each manifest is read here first, so that one bad object never holds up the rest.

use std::sync::Arc;

use serde_json::Value;
use usher_engine::model::{
    Change, Key, Kind, Labels, Membership, Object, Observed, Pod, PodPurpose, References, Spec, Workload,
};
use usher_manifests::{Batch, Names, Notice, Reader, render_change};

use crate::vocabulary::SOURCE_UID;

/// Names an object or a workload in usher.
pub(crate) type Id = (Kind, Key);

/// The most unknown fields that are taken out of one object.
const UNKNOWN_FIELDS: usize = 32;

#[derive(Debug)]
pub(crate) struct Manifest {
    pub(crate) text: String,
    /// What usher makes of it.
    pub(crate) change: Change,
    /// What usher looks up for it.
    pub(crate) references: References,
    /// Settings that are not honoured.
    pub(crate) notices: Vec<String>,
    /// The manifest of the cluster's object, if this one adds to it.
    pub(crate) original: Option<Arc<Manifest>>,
}

impl Manifest {
    /// It is sent as it is.
    pub(crate) fn read(json: Value) -> Result<Manifest, String> {
        let ((text, batch), unknown) = leniently(json, |text| Ok((text.to_owned(), parse(text)?)))?;
        if let Some(unlabelled) = batch.unlabelled.into_iter().next() {
            return Err(unlabelled.skipped.why);
        }
        let is_kept = |change: &Change| matches!(change.stated(), Change::Apply(_) | Change::Submit { .. });
        match batch.items.into_iter().next().map(|item| item.change).filter(is_kept) {
            Some(change) => Ok(Manifest::new(text, change).reporting(unknown, &batch.notices)),
            None => Err(batch.skipped.into_iter().next().map(|skipped| skipped.why).unwrap_or_default()),
        }
    }

    pub(crate) fn of(object: Object) -> Manifest {
        Manifest::of_change(Change::Apply(object))
    }

    /// It is sent as usher would write it, which leaves out all that scheduling does not read.
    pub(crate) fn of_change(change: Change) -> Manifest {
        Manifest::new(render_change(&change).expect("only these are kept").to_string(), change)
    }

    pub(crate) fn reporting(self, mut notices: Vec<String>, more: &[Notice]) -> Manifest {
        notices.extend(more.iter().map(|notice| format!("{}: {}", notice.field, notice.message)));
        Manifest { notices, ..self }
    }

    /// If so, an update was irrelevant.
    pub(crate) fn means_the_same(&self, other: &Manifest) -> bool {
        self.change == other.change && self.references == other.references
    }

    /// Of a job, with a change to its workload.
    pub(crate) fn edited(self: &Arc<Manifest>, edit: impl FnOnce(&mut Workload)) -> Manifest {
        let mut change = self.change.clone();
        if let Change::Submit { workload, .. } = &mut change {
            edit(workload);
        }
        let original = Some(self.original.as_ref().unwrap_or(self).clone());
        Manifest { original, ..Manifest::of_change(change.referring_to(self.references.clone())) }
    }

    pub(crate) fn amended(self: &Arc<Manifest>, amend: impl FnOnce(&mut Value)) -> Option<Manifest> {
        let mut json = serde_json::from_str(&self.text).ok()?;
        amend(&mut json);
        let original = Some(self.original.as_ref().unwrap_or(self).clone());
        Some(Manifest { original, ..Manifest::read(json).ok()? })
    }

    pub(crate) fn id(&self) -> Id {
        match &self.change {
            Change::Apply(object) => (object.kind(), object.key.clone()),
            Change::Submit { workload, .. } => (Kind::Workload, workload.key.clone()),
            _ => unreachable!("only these are kept"),
        }
    }

    /// Of the cluster's object that it was made from.
    pub(crate) fn uid(&self) -> Option<&str> {
        self.labels().get(SOURCE_UID).map(|uid| uid.as_str())
    }

    pub(crate) fn labels(&self) -> &Labels {
        match &self.change {
            Change::Apply(object) => &object.labels,
            Change::Submit { workload, .. } => &workload.labels,
            _ => unreachable!("only these are kept"),
        }
    }

    pub(crate) fn spec(&self) -> Option<&Spec> {
        if let Change::Apply(object) = &self.change { Some(&object.spec) } else { None }
    }

    pub(crate) fn observed(&self) -> Option<&Observed> {
        if let Change::Submit { observed, .. } = &self.change { observed.as_deref() } else { None }
    }

    pub(crate) fn member(&self) -> Option<(&Pod, &Membership)> {
        let Spec::Pod(pod) = self.spec()? else { return None };
        if let PodPurpose::Member(membership) = &pod.purpose { Some((pod, membership)) } else { None }
    }

    fn new(text: String, change: Change) -> Manifest {
        let (change, references) = match change {
            Change::Unresolved(change, references) => (*change, references),
            change => (change, References::default()),
        };
        Manifest { text, change, references, notices: Vec::new(), original: None }
    }
}

/// A cluster may be newer than usher, so a field that usher does not know is left out and reported.
pub(crate) fn leniently<T>(
    mut json: Value,
    read: impl Fn(&str) -> Result<T, usher_manifests::Error>,
) -> Result<(T, Vec<String>), String> {
    let mut unknown = Vec::new();
    loop {
        let error = match read(&json.to_string()) {
            Ok(found) => return Ok((found, unknown)),
            Err(error) => error,
        };
        let field = error.field().unwrap_or_default();
        let is_unknown = matches!(error.message(), "unknown field" | "unknown annotation");
        if !(is_unknown && unknown.len() < UNKNOWN_FIELDS && remove(&mut json, "", field)) {
            let hint = error.hint().map(|hint| format!("; {hint}")).unwrap_or_default();
            return Err(format!("{field}: {}{hint}", error.message()));
        }
        unknown.push(format!("{field}: usher does not know it, and passes it over"));
    }
}

fn parse(text: &str) -> Result<Batch, usher_manifests::Error> {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("cluster", text.as_bytes())?;
    reader.finish()
}

/// Takes out the field that an error calls `wanted`. `path` is what it would call `value`.
fn remove(value: &mut Value, path: &str, wanted: &str) -> bool {
    let inside = |value: &mut Value, path: String| wanted.starts_with(&path) && remove(value, &path, wanted);
    let of_key = |key: &str| match key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        true if path.is_empty() => key.to_owned(),
        true => format!("{path}.{key}"),
        false => format!("{path}[{key}]"),
    };
    match value {
        Value::Array(items) => items.iter_mut().enumerate().any(|(at, item)| inside(item, format!("{path}[{at}]"))),
        Value::Object(fields) => {
            let before = fields.len();
            fields.retain(|key, _| of_key(key) != wanted);
            fields.len() < before || fields.iter_mut().any(|(key, field)| inside(field, of_key(key)))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn topology(level: Value) -> Result<Manifest, String> {
        let metadata = json!({"name": "t"});
        let spec = json!({"levels": [{"nodeLabel": "rack"}, level]});
        Manifest::read(
            json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Topology", "metadata": metadata, "spec": spec}),
        )
    }

    #[test]
    fn a_field_from_a_newer_cluster_is_left_out_and_reported() {
        let newer = topology(json!({"nodeLabel": "host", "weight": 3})).unwrap();
        assert_eq!(newer.change, topology(json!({"nodeLabel": "host"})).unwrap().change);
        assert_eq!(newer.notices, ["spec.levels[1].weight: usher does not know it, and passes it over"]);
    }

    #[test]
    fn a_malformed_value_names_its_field() {
        assert!(topology(json!({"nodeLabel": "a b"})).unwrap_err().starts_with("spec.levels[1].nodeLabel: "));
    }
}
