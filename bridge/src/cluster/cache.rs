//! The cluster as the watches last showed it.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_engine::model::{Key, Labels, Node, Spec};
use usher_manifests::JobKind;

use super::{Object, Resource};

/// What a watch reports.
pub(crate) enum WatchEvent {
    /// All that there are.
    Listed(Resource, Vec<Object>),
    Put(Box<Object>),
    Gone(Resource, Key),
}

/// One object before and after.
pub(crate) struct Update {
    pub(crate) resource: Resource,
    pub(crate) key: Key,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

#[derive(Default)]
pub(crate) struct Cluster {
    /// A resource is missing until it has been listed.
    objects: BTreeMap<Resource, BTreeMap<Key, Arc<Object>>>,
}

impl Cluster {
    pub(crate) fn take(&mut self, watched: WatchEvent) -> Vec<Update> {
        match watched {
            WatchEvent::Put(object) => {
                self.set(object.resource(), object.key.clone(), Some(*object)).into_iter().collect()
            }
            WatchEvent::Gone(resource, key) => self.set(resource, key, None).into_iter().collect(),
            WatchEvent::Listed(resource, objects) => {
                let known = self.objects.entry(resource).or_default().keys();
                let mut all: BTreeMap<Key, Option<Object>> = known.map(|key| (key.clone(), None)).collect();
                all.extend(objects.into_iter().map(|object| (object.key.clone(), Some(object))));
                all.into_iter().filter_map(|(key, object)| self.set(resource, key, object)).collect()
            }
        }
    }

    pub(crate) fn has_listed(&self, resource: Resource) -> bool {
        self.objects.contains_key(&resource)
    }

    pub(crate) fn get(&self, resource: Resource, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(&resource)?.get(key)
    }

    /// Of whatever kind.
    pub(crate) fn with_uid(&self, key: &Key, uid: &str) -> Option<&Arc<Object>> {
        self.objects.values().filter_map(|objects| objects.get(key)).find(|object| object.uid == uid)
    }

    pub(crate) fn all(&self, resource: Resource) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.get(&resource).into_iter().flat_map(BTreeMap::values)
    }

    /// The kinds of job that are followed, whether or not the cluster has them.
    pub(crate) fn job_kinds(&self) -> impl Iterator<Item = &'static JobKind> {
        self.objects.keys().filter_map(|resource| resource.job_kind())
    }

    pub(crate) fn in_namespace(&self, resource: Resource, namespace: &str) -> impl Iterator<Item = &Arc<Object>> {
        let from = self.objects.get(&resource).map(|objects| objects.range(Key::new(namespace, "")..));
        from.into_iter().flatten().take_while(move |(key, _)| key.namespace == namespace).map(|(_, object)| object)
    }

    pub(crate) fn node(&self, name: &str) -> Option<(&Node, &Labels)> {
        let manifest = self.get(Resource::Node, &Key::global(name))?.manifest()?;
        if let Spec::Node(node) = manifest.spec()? { Some((node, manifest.labels())) } else { None }
    }

    fn set(&mut self, resource: Resource, key: Key, object: Option<Object>) -> Option<Update> {
        let (objects, new) = (self.objects.entry(resource).or_default(), object.map(Arc::new));
        let old = match &new {
            Some(new) => objects.insert(key.clone(), new.clone()),
            None => objects.remove(&key),
        };
        let version =
            |object: &Option<Arc<Object>>| object.as_ref().map(|object| (object.uid.clone(), object.version.clone()));
        (version(&old) != version(&new)).then_some(Update { resource, key, old, new })
    }
}
