//! An API server in memory, whose watch lags and whose writes fail when a test says so.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::Key;

use super::harness::batch_jobs;
use crate::cluster::{ApiServer, Edit, Failure, Mode, Note, Object, Resource, WatchEvent, Write, text};

/// When the grace period of a deleted pod ends, unless a test says otherwise.
const NEVER: &str = "2999-01-01T00:00:00Z";

#[derive(Default)]
pub(super) struct FakeCluster {
    pub(super) objects: BTreeMap<(Resource, Key), Value>,
    /// What the watches have yet to deliver.
    pub(super) watched: VecDeque<WatchEvent>,
    /// What becomes of the next writes.
    pub(super) faults: VecDeque<Fault>,
    /// How many writes have taken effect.
    pub(super) writes: usize,
    version: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Throttled,
    RequestLost,
    AnswerLost,
}

impl FakeCluster {
    pub(super) fn create(&mut self, resource: Resource, mut object: Value) {
        let metadata = &mut object["metadata"];
        metadata["uid"] = format!("uid-{}", self.version).into();
        metadata["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        let key = Key::new(text(&metadata["namespace"]), text(&metadata["name"]));
        assert!(self.objects.insert((resource, key.clone()), object).is_none());
        self.patch(resource, &key, &json!({}));
    }

    pub(super) fn patch(&mut self, resource: Resource, key: &Key, patch: &Value) {
        self.version += 1;
        let object = self.objects.get_mut(&(resource, key.clone())).unwrap();
        json_patch::merge(object, patch);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.watched.push_back(WatchEvent::Put(Box::new(shown(resource, object))));
    }

    /// A pod that was let through stays until it is removed.
    pub(super) fn delete(&mut self, resource: Resource, key: &Key) {
        let spec = &self.objects[&(resource, key.clone())]["spec"];
        match resource == Resource::Pod && spec["schedulingGates"].is_null() {
            true => self.patch(resource, key, &json!({"metadata": {"deletionTimestamp": NEVER}})),
            false => self.remove(resource, key),
        }
    }

    pub(super) fn remove(&mut self, resource: Resource, key: &Key) {
        self.version += 1;
        self.objects.remove(&(resource, key.clone())).unwrap();
        self.watched.push_back(WatchEvent::Gone(resource, key.clone()));
    }

    pub(super) fn all(&self, resource: Resource) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects.iter().filter(move |(id, _)| id.0 == resource).map(|(id, object)| (&id.1, object))
    }

    /// It rises with each change.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn has_failed(&self, node: &str) -> bool {
        self.objects[&(Resource::Node, Key::global(node))]["status"]["conditions"][0]["status"] != "True"
    }

    /// Each kind has a watch of its own, so one may fall behind the others.
    pub(super) fn shuffle_watches(&mut self, rng: &mut fastrand::Rng) {
        let slow = rng.choice([Resource::Pod, batch_jobs(), Resource::PodGroup, Resource::Node]);
        self.watched.make_contiguous().sort_by_key(|watched| match watched {
            WatchEvent::Put(object) => Some(object.resource()) == slow,
            WatchEvent::Gone(resource, _) | WatchEvent::Listed(resource, _) => Some(*resource) == slow,
        });
    }

    pub(super) fn list(&self, resource: Resource) -> WatchEvent {
        WatchEvent::Listed(resource, self.all(resource).map(|(_, object)| shown(resource, object)).collect())
    }

    fn is_latest(&self, object: &Object) -> bool {
        let latest = self.objects.get(&(object.resource(), object.key.clone()));
        latest.is_some_and(|latest| latest["metadata"]["resourceVersion"] == object.version.as_str())
    }

    fn write(&mut self, Write { target, edit, .. }: &Write) -> Result<bool, Failure> {
        let fault = self.faults.pop_front();
        match fault {
            Some(Fault::Throttled) => return Err(Failure::Refused("429".to_owned())),
            Some(Fault::RequestLost) => return Err(Failure::Unanswered("reset".to_owned())),
            _ if !self.is_latest(target) => return Err(Failure::Outdated),
            _ => self.writes += 1,
        }
        match edit {
            Edit::Merge(patch) | Edit::MergeStatus(patch) => self.patch(target.resource(), &target.key, patch),
            Edit::Delete => self.delete(target.resource(), &target.key),
        }
        fault.map_or(Ok(true), |_| Err(Failure::Unanswered("reset".to_owned())))
    }
}

impl ApiServer for RefCell<FakeCluster> {
    fn write(&self, writes: &[&Write]) -> Vec<Result<bool, Failure>> {
        writes.iter().map(|write| self.borrow_mut().write(write)).collect()
    }

    fn note(&self, _: &Object, _: &Note) {}

    fn is_latest(&self, object: &Object) -> Option<bool> {
        Some(self.borrow().is_latest(object))
    }
}

fn shown(resource: Resource, object: &Value) -> Object {
    Object::new(&Arc::new(resource.in_version(resource.versions()[0])), Mode::Control, object)
}
