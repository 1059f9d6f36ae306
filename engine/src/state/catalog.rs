//! The objects as they were last applied.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;

use crate::demand::PodDefaults;
use crate::gangs::volcano::{DEFAULT_QUEUE, VolcanoObjects};

use crate::model::{
    AdmissionCheck, Configuration, Key, Kind, Labels, LocalQueue, NAMESPACE_NAME_LABEL, Name, Object, PriorityClass,
    PriorityRef, ResourceFlavor, Resources, RuntimeClass, Spec,
};
use crate::rules::Rules;

/// The PriorityClasses that the API server makes itself.
const BUILT_IN_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

#[derive(Clone)]
pub(crate) struct Catalog {
    by_kind: Vec<BTreeMap<Key, Arc<Object>>>,
    /// Every submission and admission looks one up, which the ordered map does too slowly.
    local_queues: HashMap<Key, LocalQueue>,
    runtime_classes: BTreeMap<Name, RuntimeClass>,
    configuration: Configuration,
    default_class: Option<PriorityClass>,
}

/// The spec of the object of one kind under a key.
macro_rules! spec {
    ($catalog:expr, $kind:ident, $key:expr) => {
        $catalog.get($crate::model::Kind::$kind, $key).and_then(|object| match &object.spec {
            $crate::model::Spec::$kind(spec) => Some(spec),
            _ => None,
        })
    };
}

/// The name and spec of each object of one kind, in key order.
macro_rules! specs {
    ($catalog:expr, $kind:ident) => {
        $catalog.all($crate::model::Kind::$kind).filter_map(|object| match &object.spec {
            $crate::model::Spec::$kind(spec) => Some((&object.key.name, spec)),
            _ => None,
        })
    };
}

pub(crate) use {spec, specs};

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog {
            by_kind: vec![BTreeMap::new(); Kind::ALL.len()],
            local_queues: HashMap::default(),
            runtime_classes: BTreeMap::new(),
            configuration: Configuration::default(),
            default_class: None,
        }
    }
}

impl Catalog {
    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.by_kind[kind as usize].get(key)
    }

    pub(crate) fn all(&self, kind: Kind) -> impl ExactSizeIterator<Item = &Arc<Object>> {
        self.by_kind[kind as usize].values()
    }

    pub(crate) fn from(&self, kind: Kind, start: Bound<&Key>) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.by_kind[kind as usize].range((start, Bound::Unbounded)).map(|(_, object)| object)
    }

    /// Stores or removes an object, and returns the one that was there.
    pub(crate) fn set(&mut self, kind: Kind, key: &Key, object: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let objects = &mut self.by_kind[kind as usize];
        let old = match object {
            Some(object) => objects.insert(key.clone(), object),
            None => objects.remove(key),
        };
        if kind == Kind::LocalQueue {
            match spec!(self, LocalQueue, key).cloned() {
                Some(queue) => self.local_queues.insert(key.clone(), queue),
                None => self.local_queues.remove(key),
            };
        } else if kind == Kind::RuntimeClass {
            match spec!(self, RuntimeClass, key).cloned() {
                Some(class) => self.runtime_classes.insert(key.name.clone(), class),
                None => self.runtime_classes.remove(&key.name),
            };
        } else if kind == Kind::Configuration {
            let stated = specs!(self, Configuration).map(|(_, spec)| spec.clone()).next();
            self.configuration = stated.unwrap_or_default();
        } else if kind == Kind::PriorityClass {
            // Of several defaults, Kubernetes takes the lowest.
            let defaults = specs!(self, PriorityClass).filter(|(_, class)| class.global_default);
            self.default_class = defaults.map(|(_, class)| *class).min_by_key(|class| class.value);
        }
        old
    }

    pub(crate) fn configuration(&self) -> &Configuration {
        &self.configuration
    }

    pub(crate) fn flavor(&self, name: &Name) -> Option<&ResourceFlavor> {
        spec!(self, ResourceFlavor, &Key::global(name.clone()))
    }

    pub(crate) fn check(&self, name: &Name) -> Option<&AdmissionCheck> {
        spec!(self, AdmissionCheck, &Key::global(name.clone()))
    }

    pub(crate) fn overhead(&self, runtime_class: &Name) -> Option<&Resources> {
        self.runtime_classes.get(runtime_class).map(|class| &class.overhead)
    }

    pub(crate) fn local_queue(&self, key: &Key) -> Option<&LocalQueue> {
        self.local_queues.get(key)
    }

    /// `None` if the class does not exist.
    pub(crate) fn priority(&self, class: &PriorityRef, rules: Rules) -> Option<i32> {
        match class {
            PriorityRef::WorkloadPriorityClass(name) => {
                spec!(self, WorkloadPriorityClass, &Key::global(name.clone())).copied()
            }
            PriorityRef::PriorityClass(name) => {
                let built_in = BUILT_IN_CLASSES.iter().find(|(own, _)| rules.built_in_priority_classes && name == own);
                self.priority_class(class).map(|class| class.value).or(built_in.map(|&(_, value)| value))
            }
            PriorityRef::GlobalDefault => Some(self.default_class.map_or(0, |class| class.value)),
        }
    }

    /// `None` unless it is one of Kubernetes' that has been applied.
    pub(crate) fn priority_class(&self, class: &PriorityRef) -> Option<&PriorityClass> {
        match class {
            PriorityRef::WorkloadPriorityClass(_) => None,
            PriorityRef::PriorityClass(name) => spec!(self, PriorityClass, &Key::global(name.clone())),
            PriorityRef::GlobalDefault => self.default_class.as_ref(),
        }
    }

    pub(crate) fn pod_defaults(&self, namespace: &Name, rules: Rules) -> PodDefaults<'_> {
        let ranges = self
            .from(Kind::LimitRange, Bound::Included(&Key::new(namespace.clone(), "")))
            .take_while(|object| object.key.namespace == *namespace)
            .filter_map(|object| if let Spec::LimitRange(range) = &object.spec { Some(range) } else { None })
            .collect();
        PodDefaults { ranges, runtime_classes: &self.runtime_classes, configuration: &self.configuration, rules }
    }

    pub(crate) fn volcano_objects(&self) -> VolcanoObjects<'_> {
        VolcanoObjects {
            queues: specs!(self, VolcanoQueue).map(|(name, queue)| (name.as_str(), queue)).collect(),
            actions: specs!(self, VolcanoActions).map(|(_, actions)| *actions).next().unwrap_or_default(),
            has_hypernodes: self.all(Kind::HyperNode).len() > 0,
            has_cluster_queues: self.all(Kind::ClusterQueue).len() > 0,
            default_is_taken: self.get(Kind::ClusterQueue, &Key::global(DEFAULT_QUEUE)).is_some(),
        }
    }

    /// Every namespace exists and carries its name as a label, declared or not.
    pub(crate) fn namespace_labels(&self, namespace: &Name) -> Labels {
        let declared = self.get(Kind::Namespace, &Key::global(namespace.clone()));
        let mut labels = declared.map(|object| object.labels.clone()).unwrap_or_default();
        labels.insert(Name::new_static(NAMESPACE_NAME_LABEL), namespace.clone());
        labels
    }
}
