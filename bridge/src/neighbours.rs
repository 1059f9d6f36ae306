//! The pods that no placement accounts for and that may keep a workload's pods away, or be kept away by them.
//!
//! Each is sent as a Pod of its own. The rest stay sums in a NodeUsage, so a cluster without such rules logs no more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::{
    Change, Container, Key, Kind, Labels, Name, Object, Operator, Pod, PodPhase, PodPurpose, PodTemplate, Separation,
    Spec,
};
use usher_manifests::limits::NAME_LENGTH;

use crate::cluster::{Footprint, REQUIRED, items, read_spec, text};
use crate::manifest::Manifest;
use crate::mirror::Mirror;
use crate::vocabulary::SOURCE_UID;

/// Keeps these Pods apart from the members of gangs, which go by their own names.
const PREFIX: &str = "bound.";
const SOURCE: &str = "pods";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Neighbour {
    labels: Labels,
    separation: Option<Arc<Separation>>,
}

#[derive(Default)]
pub(crate) struct Neighbours {
    pods: BTreeMap<Key, (Name, Arc<Neighbour>)>,
    /// Any pod that a workload has selected has one of these labels, unless `selects_unlabelled`.
    selected: BTreeSet<Name>,
    selects_unlabelled: bool,
    changed: BTreeSet<Key>,
    /// What usher holds may include pods that are gone.
    is_stale: bool,
}

impl Neighbour {
    pub(crate) fn of(pod: &Value) -> Neighbour {
        let labels = pod["metadata"]["labels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| (key.as_str(), Name::new(text(value)))).collect();
        Neighbour { labels, separation: separation(&pod["spec"]) }
    }
}

impl Neighbours {
    pub(crate) fn set(&mut self, pod: &Key, footprint: Option<&Footprint>) {
        let new = footprint.and_then(|footprint| Some((footprint.node.clone(), footprint.neighbour.clone()?)));
        if self.pods.get(pod) != new.as_ref() {
            let was_listed = self.is_listed(pod);
            match new {
                Some(new) => self.pods.insert(pod.clone(), new),
                None => self.pods.remove(pod),
            };
            self.changed.extend((was_listed || self.is_listed(pod)).then(|| pod.clone()));
        }
    }

    /// Notes which pods the rules in a manifest could select.
    pub(crate) fn note_rules(&mut self, manifest: &Manifest) {
        let separations: Vec<&Arc<Separation>> = match (&manifest.change, manifest.spec()) {
            (Change::Submit { workload, .. }, _) => {
                workload.spec.pod_sets.iter().flat_map(|own| &own.separation).collect()
            }
            (_, Some(Spec::Pod(pod))) => pod.separation.iter().collect(),
            (_, Some(Spec::TrainingRuntime(runtime) | Spec::ClusterTrainingRuntime(runtime))) => {
                runtime.jobs.iter().flat_map(|job| &job.separation).collect()
            }
            _ => return,
        };
        let before = (self.selected.len(), self.selects_unlabelled);
        for separation in separations {
            self.selected.extend(separation.exclusive.as_ref().map(|exclusive| exclusive.label().into()));
            for selector in separation.anti_affinity.iter().map(|term| &term.selector) {
                let needed =
                    selector.expressions.iter().filter(|it| matches!(it.operator, Operator::In | Operator::Exists));
                match selector.labels.names().chain(needed.map(|it| &it.key)).next() {
                    Some(label) => _ = self.selected.insert(label.clone()),
                    None => self.selects_unlabelled = true,
                }
            }
        }
        self.is_stale |= before != (self.selected.len(), self.selects_unlabelled);
    }

    /// Makes the next [`Neighbours::stage`] look at every pod that it or usher knows of.
    pub(crate) fn recheck(&mut self) {
        self.is_stale = true;
    }

    /// Whether it is sent as a Pod, which takes one of its node's `pods`.
    pub(crate) fn is_listed(&self, pod: &Key) -> bool {
        self.pods.get(pod).is_some_and(|(_, neighbour)| {
            let Neighbour { labels, separation } = &**neighbour;
            separation.is_some() || self.selects_unlabelled || self.selected.iter().any(|label| labels.contains(label))
        })
    }

    /// Returns the nodes of the pods that it has listed anew.
    pub(crate) fn stage(&mut self, mirror: &mut Mirror) -> Vec<Name> {
        let mut changed = std::mem::take(&mut self.changed);
        if std::mem::take(&mut self.is_stale) {
            let listed: BTreeSet<Key> = self.pods.keys().filter(|pod| self.is_listed(pod)).cloned().collect();
            let wanted: BTreeSet<Key> = listed.iter().map(key_in_usher).collect();
            let held = mirror.all(Kind::Pod).filter(|held| held.uid() == Some(SOURCE)).map(|held| held.id());
            let gone: Vec<_> = held.filter(|(_, key)| !wanted.contains(key)).collect();
            gone.into_iter().for_each(|id| _ = mirror.remove(id));
            changed.extend(listed);
        }
        let mut nodes = Vec::new();
        for pod in changed {
            match self.pods.get(&pod).filter(|_| self.is_listed(&pod)) {
                Some((node, neighbour)) => {
                    mirror.put(&Manifest::of(as_object(&pod, node, neighbour)).into());
                    nodes.push(node.clone());
                }
                None => _ = mirror.remove((Kind::Pod, key_in_usher(&pod))),
            }
        }
        nodes
    }
}

fn as_object(pod: &Key, node: &Name, Neighbour { labels, separation }: &Neighbour) -> Object {
    let template = PodTemplate { containers: vec![Container::default()], ..PodTemplate::default() };
    let (phase, purpose) = (PodPhase::Live, PodPurpose::Outside { node: node.clone() });
    let mut labels = labels.clone();
    labels.insert(SOURCE_UID.into(), SOURCE.into());
    let spec = Spec::Pod(Pod { template: template.into(), phase, purpose, separation: separation.clone() });
    Object { key: key_in_usher(pod), labels, spec }
}

/// A name that is too long keeps its end, which is what tells the pods of one owner apart.
fn key_in_usher(pod: &Key) -> Key {
    let end = pod.name.get((PREFIX.len() + pod.name.len()).saturating_sub(NAME_LENGTH)..).unwrap_or(&pod.name);
    Key::new(pod.namespace.clone(), format!("{PREFIX}{}", end.trim_start_matches(['-', '.'])))
}

/// The API server has given each port on the host's network a `hostPort`.
fn separation(spec: &Value) -> Option<Arc<Separation>> {
    let runs_throughout = |container: &&Value| container["restartPolicy"] == "Always";
    let containers =
        items(&spec["containers"]).iter().chain(items(&spec["initContainers"]).iter().filter(runs_throughout));
    let ports = containers.flat_map(|container| items(&container["ports"]));
    let ports: Vec<_> = ports.filter(|port| !port["hostPort"].is_null()).collect();
    let terms = &spec["affinity"]["podAntiAffinity"][REQUIRED];
    if ports.is_empty() && terms.is_null() {
        return None;
    }
    let spec = json!({"containers": [{"ports": ports}], "affinity": {"podAntiAffinity": {REQUIRED: terms}}});
    read_spec(spec, "a pod's host ports and anti-affinity are not counted")?.separation
}
