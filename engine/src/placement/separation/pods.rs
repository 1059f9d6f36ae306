//! Whether two sets of pods may be together, as kube-scheduler's filters have it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::labels::Value;
use crate::model::{
    AntiAffinity, Exclusive, HOSTNAME_LABEL, HostPort, Key, Labels, NAMESPACE_NAME_LABEL, Name, Object, Separation,
    Spec, Workload,
};

/// An owner's address, and the index of its PodSet.
pub(super) type PodsId = (usize, usize);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pods<'a> {
    /// The PodSet at this index.
    Of(&'a Arc<Workload>, usize),
    /// A Pod that something else has bound.
    Outside(&'a Object),
}

/// Why two pods cannot be together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conflict {
    HostPort(HostPort),
    AntiAffinity { topology_key: Name },
    Exclusive { level: Name },
}

/// The labels of the Namespaces that are declared.
pub(super) type Namespaces = BTreeMap<Name, Labels>;

impl Conflict {
    /// The node label whose domain the pods cannot share, unless that is just the node.
    pub fn level(&self) -> Option<&Name> {
        match self {
            Conflict::HostPort(_) => None,
            Conflict::AntiAffinity { topology_key: level } | Conflict::Exclusive { level } => {
                Some(level).filter(|&level| level != HOSTNAME_LABEL)
            }
        }
    }
}

impl<'a> Pods<'a> {
    /// `None` if an edit has taken that PodSet away. It is likely to be at this index.
    pub(crate) fn named(workload: &'a Arc<Workload>, index: usize, name: &Name) -> Option<Pods<'a>> {
        let pod_sets = &workload.spec.pod_sets;
        let is_named = |&index: &usize| pod_sets.get(index).is_some_and(|pod_set| pod_set.name == *name);
        [index].into_iter().chain(0..pod_sets.len()).find(is_named).map(|index| Pods::Of(workload, index))
    }

    pub(crate) fn separation(self) -> &'a Separation {
        let stored = match self {
            Pods::Of(workload, index) => workload.spec.pod_sets[index].separation.as_deref(),
            Pods::Outside(Object { spec: Spec::Pod(pod), .. }) => pod.separation.as_deref(),
            Pods::Outside(_) => None,
        };
        stored.unwrap_or(Separation::NONE)
    }

    pub(super) fn key(self) -> &'a Key {
        match self {
            Pods::Of(workload, _) => &workload.key,
            Pods::Outside(object) => &object.key,
        }
    }

    /// Tells apart the owners that exist at one time, and then their PodSets. It must never order a choice.
    pub(super) fn id(self) -> PodsId {
        match self {
            Pods::Of(workload, index) => (Arc::as_ptr(workload).addr(), index),
            Pods::Outside(object) => (std::ptr::from_ref(object).addr(), 0),
        }
    }

    pub(super) fn conflicts(self, other: Pods, namespaces: &Namespaces) -> Vec<Conflict> {
        let mut conflicts: Vec<_> = self.shared_port(other).cloned().map(Conflict::HostPort).into_iter().collect();
        conflicts.extend(self.objections(other, namespaces).chain(other.objections(self, namespaces)));
        conflicts.sort_unstable();
        conflicts.dedup();
        conflicts
    }

    /// Its own rules that select the other.
    pub(super) fn objections(self, other: Pods, namespaces: &Namespaces) -> impl Iterator<Item = Conflict> {
        let Separation { anti_affinity, exclusive, .. } = self.separation();
        let terms = anti_affinity.iter().filter(move |term| self.selects(term, other, namespaces));
        let exclusive = exclusive.iter().filter(move |exclusive| self.excludes(exclusive, other));
        terms
            .map(|term| Conflict::AntiAffinity { topology_key: term.topology_key.clone() })
            .chain(exclusive.map(|exclusive| Conflict::Exclusive { level: exclusive.level.clone() }))
    }

    /// JobSet's rule spans namespaces, and LeaderWorkerSet's does not.
    pub(in crate::placement) fn excludes(self, exclusive: &Exclusive, other: Pods) -> bool {
        (exclusive.job_size.is_some() || self.key().namespace == other.key().namespace)
            && other.label(exclusive.label()) != Value::Absent
    }

    fn shared_port(self, other: Pods) -> Option<&'a HostPort> {
        let theirs = &other.separation().host_ports;
        self.separation().host_ports.iter().find(|own| {
            let number = |port: &HostPort| (port.port, port.protocol);
            // One that takes every address comes first among its number.
            let first = theirs.get(theirs.partition_point(|port| number(port) < number(own)));
            first.filter(|first| number(first) == number(own)).is_some_and(|first| {
                own.address.is_none() || first.address.is_none() || theirs.binary_search(own).is_ok()
            })
        })
    }

    fn selects(self, term: &AntiAffinity, other: Pods, namespaces: &Namespaces) -> bool {
        let own = |key: &'_ Name| if let Value::Is(value) = self.label(key) { Some(value) } else { None };
        let agrees = |key| own(key).is_none_or(|value| other.label(key).may_be(value));
        let differs = |key| own(key).is_none_or(|value| other.label(key) != Value::Is(value));
        other.may_match(&term.selector)
            && term.match_label_keys.iter().all(agrees)
            && term.mismatch_label_keys.iter().all(differs)
            && self.reaches(term, &other.key().namespace, namespaces)
    }

    fn reaches(self, term: &AntiAffinity, namespace: &Name, namespaces: &Namespaces) -> bool {
        match &term.namespace_selector {
            _ if term.namespaces.contains(namespace) => true,
            None => term.namespaces.is_empty() && *namespace == self.key().namespace,
            Some(selector) => {
                let mut labels = namespaces.get(namespace).cloned().unwrap_or_default();
                labels.insert(Name::new_static(NAMESPACE_NAME_LABEL), namespace.clone());
                selector.matches(&labels)
            }
        }
    }
}
