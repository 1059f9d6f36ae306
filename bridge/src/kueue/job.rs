//! The objects that own a Workload, and the name that Kueue would give it.

use std::hash::{DefaultHasher, Hash, Hasher};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Map, Value, json};
use usher_engine::model::{Key, Name};
use usher_replay::view::WorkloadView;

use crate::cluster::{Object, items, text};
use crate::vocabulary::{GROUP_WORKLOAD, JOB_UID, MANAGED_BY, OF_WORKLOAD};

const LONGEST_NAME: usize = 253;
const HASH_LENGTH: usize = 5;
/// Kueue hands a job's annotations under this prefix to its ProvisioningRequest, through the Workload.
const FOR_PROVISIONING: &str = "provreq.kueue.x-k8s.io/";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Job {
    /// Of usher's workload.
    pub(super) key: Key,
    pub(super) workload_name: Name,
    /// All that the Workload's metadata gets from its owners.
    pub(super) metadata: Value,
    /// Its owner has no other workload.
    pub(super) is_whole: bool,
    /// It changes with what the owners ask for.
    asked: u64,
}

impl Job {
    /// For a workload that stands for one object, or for a part of it such as a LeaderWorkerSet's group.
    pub(crate) fn of_object(key: &Key, owner: &Object) -> Job {
        let api = &owner.served.api;
        let mut job = Job::new(key, workload_name(&api.group, &api.kind, &key.name, &owner.uid), &[owner]);
        job.metadata["ownerReferences"][0]["controller"] = true.into();
        job.metadata["labels"][JOB_UID] = json!(owner.uid);
        Job { is_whole: owner.key == *key, ..job }
    }

    /// As in Kueue, a Pod group's Workload has the group's name, and each pod owns it.
    pub(crate) fn of_pod_group(key: &Key, pods: &[&Object]) -> Option<Job> {
        let mut job = (!pods.is_empty()).then(|| Job::new(key, key.name.clone(), pods))?;
        job.metadata["annotations"][GROUP_WORKLOAD] = "true".into();
        Some(job)
    }

    pub(super) fn owner_uids(&self) -> impl Iterator<Item = &str> {
        owner_uids(&self.metadata)
    }

    /// A job that is made again under its name does not own what the old one did.
    pub(super) fn owns(&self, workload: &Object) -> bool {
        owner_uids(&workload.json["metadata"]).any(|uid| self.owner_uids().any(|own| own == uid))
    }

    /// It changes with whatever a Workload shows.
    pub(super) fn fingerprint(&self, view: &WorkloadView) -> u64 {
        let mut view = WorkloadView { at: None, ..view.clone() };
        view.waiting.iter_mut().for_each(|waiting| waiting.cycle = None);
        hash(&(self.asked, &self.metadata, json!(view)))
    }

    fn new(key: &Key, workload_name: Name, owners: &[&Object]) -> Job {
        let reference = |owner: &&Object| {
            let api = &owner.served.api;
            json!({"apiVersion": api.api_version, "kind": api.kind, "name": owner.key.name, "uid": owner.uid})
        };
        let of_owner = owners[0].json["metadata"]["annotations"].as_object().into_iter().flatten();
        let passed_on = of_owner.filter(|(name, _)| name.starts_with(FOR_PROVISIONING));
        let mut annotations: Map<_, _> = passed_on.map(|(name, value)| (name.clone(), value.clone())).collect();
        annotations.insert(OF_WORKLOAD.to_owned(), json!(key.name));
        let metadata = json!({
            "labels": {MANAGED_BY: "usher"},
            "annotations": annotations,
            "ownerReferences": owners.iter().map(reference).collect::<Value>(),
        });
        let asked = hash(&owners[0].manifest().map(|manifest| &manifest.text));
        Job { key: key.clone(), workload_name, metadata, is_whole: false, asked }
    }
}

/// The workload of usher's that it stands for. `None` unless the bridge has written it.
pub(crate) fn workload_key(workload: &Object) -> Option<Key> {
    let name = Some(workload.annotation(OF_WORKLOAD)).filter(|name| !name.is_empty())?;
    Some(Key::new(workload.key.namespace.clone(), name))
}

pub(super) fn owner_uids(metadata: &Value) -> impl Iterator<Item = &str> {
    items(&metadata["ownerReferences"]).iter().map(|owner| text(&owner["uid"]))
}

/// The same from one build to the next, so it may be written to the cluster.
pub(super) fn short_hash(text: &str, length: usize) -> String {
    let mut digits = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()));
    digits.truncate(length);
    digits
}

/// Kueue's own, so that a job has one Workload whichever of the two made it.
pub(super) fn workload_name(group: &str, kind: &str, name: &str, uid: &str) -> Name {
    let prefix: String =
        format!("{}-{name}", kind.to_lowercase()).chars().take(LONGEST_NAME - 1 - HASH_LENGTH).collect();
    let hash = short_hash(&[kind, group, name, uid].join("\n"), HASH_LENGTH);
    format!("{}-{hash}", prefix.trim_end_matches('.')).into()
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
