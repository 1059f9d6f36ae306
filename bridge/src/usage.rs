//! What pods that no placement accounts for take of each node.

use std::collections::{BTreeMap, BTreeSet};

use usher_engine::model::{Amount, Amounts, Key, Kind, Name, Object, PODS, Spec};

use crate::cluster::Footprint;
use crate::manifest::Manifest;
use crate::mirror::Mirror;
use crate::neighbours::Neighbours;
use crate::vocabulary::SOURCE_UID;

#[derive(Default)]
pub(crate) struct Usage {
    pods: BTreeMap<Name, BTreeMap<Key, Amounts>>,
    nodes: BTreeMap<Key, Name>,
    changed: BTreeSet<Name>,
    pub(crate) neighbours: Neighbours,
}

impl Usage {
    pub(crate) fn counts(&self, pod: &Key) -> bool {
        self.nodes.contains_key(pod)
    }

    pub(crate) fn set(&mut self, pod: &Key, footprint: Option<&Footprint>) {
        let was_listed = self.neighbours.is_listed(pod);
        self.neighbours.set(pod, footprint);
        let counted = self.nodes.get(pod).map(|node| (node, &self.pods[node][pod]));
        if counted == footprint.map(|footprint| (&footprint.node, &footprint.takes))
            && was_listed == self.neighbours.is_listed(pod)
        {
            return;
        }
        if let Some(node) = self.nodes.remove(pod) {
            self.pods.entry(node.clone()).or_default().remove(pod);
            self.changed.insert(node);
        }
        if let Some(Footprint { node, takes, .. }) = footprint {
            self.pods.entry(node.clone()).or_default().insert(pod.clone(), takes.clone());
            self.nodes.insert(pod.clone(), node.clone());
            self.changed.insert(node.clone());
        }
    }

    /// Makes the next [`Usage::stage`] look at every node that it or usher knows of.
    pub(crate) fn recheck(&mut self, mirror: &Mirror) {
        self.neighbours.recheck();
        self.changed.extend(self.pods.keys().cloned().chain(mirror.keys(Kind::NodeUsage).map(|key| key.name.clone())));
    }

    pub(crate) fn stage(&mut self, mirror: &mut Mirror) {
        self.changed.extend(self.neighbours.stage(mirror));
        for node in std::mem::take(&mut self.changed) {
            let mut total = Amounts::new();
            for (resource, &amount) in
                self.pods.get(&node).into_iter().flat_map(BTreeMap::values).flat_map(Amounts::iter)
            {
                let sum = total.entry(resource);
                *sum = sum.saturating_add(amount);
            }
            let listed = self
                .pods
                .get(&node)
                .into_iter()
                .flat_map(BTreeMap::keys)
                .filter(|pod| self.neighbours.is_listed(pod))
                .count();
            if listed > 0 {
                *total.entry(&Name::new_static(PODS)) -= listed as Amount;
            }
            let key = Key::global(node.clone());
            if total.is_empty() {
                self.pods.remove(&node);
                mirror.remove((Kind::NodeUsage, key));
            } else {
                let labels = [(Name::new(SOURCE_UID), Name::new("pods"))].into_iter().collect();
                mirror.put(&Manifest::of(Object { key, labels, spec: Spec::NodeUsage(total) }).into());
            }
        }
    }
}
