//! Volcano's Queues as ClusterQueues and cohorts of one flavor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{
    Amount, Amounts, ClusterQueue, Cohort, FlavorQuotas, HYPERNODE_TOPOLOGY, Key, Labels, Name, NameMap, Node, Object,
    PODS, Preemption, PreemptionPolicy, Quantity, QueueRef, Quota, ResourceFlavor, ResourceGroup, Selector, Spec,
    VolcanoActions, VolcanoQueue, Workload,
};

/// The flavor of every Volcano Queue. Its name is no valid one for a ResourceFlavor, so the two never collide.
pub(crate) const FLAVOR: &str = "Volcano";
/// Volcano creates these two itself.
pub(crate) const DEFAULT_QUEUE: &str = "default";
pub(crate) const ROOT_QUEUE: &str = "root";

#[derive(Clone, Default)]
pub(crate) struct Volcano {
    /// The allocatable of all usable nodes.
    capacity: NameMap<i128>,
    /// Live workloads that name a Volcano Queue.
    workloads: usize,
    queues: BTreeMap<Name, ClusterQueue>,
    cohorts: BTreeMap<Name, Cohort>,
    flavor: Option<Arc<Object>>,
    /// No queue states `deserved` or a parent, so they share by weight.
    proportional: bool,
}

/// What the queues are derived from, besides the nodes.
pub(crate) struct VolcanoObjects<'a> {
    pub(crate) queues: BTreeMap<&'a str, &'a VolcanoQueue>,
    pub(crate) actions: VolcanoActions,
    pub(crate) has_hypernodes: bool,
    /// A ClusterQueue has the name of the implicit Queue.
    pub(crate) default_is_taken: bool,
}

/// The derived queues and cohorts that differ from before.
pub(crate) struct Changed {
    pub(crate) queues: Vec<Name>,
    pub(crate) cohorts: Vec<Name>,
}

pub(crate) fn is_derived(queue: &ClusterQueue) -> bool {
    queue.groups.first().and_then(|group| group.flavors.first()).is_some_and(|quotas| quotas.flavor == FLAVOR)
}

impl Volcano {
    pub(crate) fn queue(&self, name: &Name) -> Option<&ClusterQueue> {
        self.queues.get(name)
    }

    pub(crate) fn cohorts(&self) -> impl Iterator<Item = (&Name, &Cohort)> {
        self.cohorts.iter()
    }

    pub(crate) fn flavor(&self) -> Option<&Arc<Object>> {
        self.flavor.as_ref()
    }

    pub(crate) fn is_proportional(&self) -> bool {
        self.proportional
    }

    /// Returns whether the queues must be derived again.
    pub(crate) fn count_node(&mut self, old: Option<&Node>, new: Option<&Node>) -> bool {
        for (node, sign) in [(old, -1), (new, 1)] {
            let usable = node.filter(|node| node.ready && !node.cordoned);
            for (resource, &amount) in usable.into_iter().flat_map(|node| node.allocatable.iter()) {
                *self.capacity.entry(resource) += sign * i128::from(amount);
            }
        }
        !self.cohorts.is_empty()
    }

    /// Returns whether the queues must be derived again.
    pub(crate) fn count_workload(&mut self, old: Option<&Workload>, new: Option<&Workload>) -> bool {
        let counts = |workload: Option<&Workload>| {
            usize::from(workload.is_some_and(|workload| matches!(workload.spec.terms.queue, QueueRef::Volcano(_))))
        };
        let had_none = self.workloads == 0;
        self.workloads = self.workloads + counts(new) - counts(old);
        had_none != (self.workloads == 0)
    }

    pub(crate) fn derive(&mut self, objects: VolcanoObjects) -> Changed {
        let implicit = VolcanoQueue {
            parent: None,
            weight: 1,
            guarantee: Amounts::new(),
            deserved: Amounts::new(),
            capability: Amounts::new(),
            hierarchy: Vec::new(),
            closed: false,
            hierarchy_fractions: Vec::new(),
            priority: 0,
            unreclaimable: false,
        };
        let mut declared: BTreeMap<&str, &VolcanoQueue> = objects.queues;
        let in_use = self.workloads > 0 || !declared.is_empty();
        self.proportional = declared.iter().all(|(&name, queue)| {
            name == ROOT_QUEUE
                || (queue.deserved.is_empty() && queue.parent.as_ref().is_none_or(|parent| parent == ROOT_QUEUE))
        });
        if in_use {
            declared.entry(ROOT_QUEUE).or_insert(&implicit);
            if !objects.default_is_taken {
                declared.entry(DEFAULT_QUEUE).or_insert(&implicit);
            }
        }
        let (queues, cohorts) = Mapping::new(declared, &self.capacity, objects.actions).queues_and_cohorts();
        let topology = objects.has_hypernodes.then(|| Name::new_static(HYPERNODE_TOPOLOGY));
        let spec = Spec::ResourceFlavor(ResourceFlavor { topology, ..ResourceFlavor::default() });
        self.flavor =
            Some(Arc::new(Object { key: Key::global(FLAVOR), labels: Labels::new(), spec })).filter(|_| in_use);
        let changed = Changed { queues: differing(&self.queues, &queues), cohorts: differing(&self.cohorts, &cohorts) };
        (self.queues, self.cohorts) = (queues, cohorts);
        changed
    }
}

struct Mapping<'a> {
    declared: BTreeMap<&'a str, &'a VolcanoQueue>,
    children: BTreeMap<&'a str, Vec<&'a str>>,
    capacity: &'a NameMap<i128>,
    resources: Vec<Name>,
    preemption: Preemption,
}

impl<'a> Mapping<'a> {
    fn new(
        declared: BTreeMap<&'a str, &'a VolcanoQueue>,
        capacity: &'a NameMap<i128>,
        actions: VolcanoActions,
    ) -> Self {
        let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (&name, queue) in declared.iter().filter(|&(&name, _)| name != ROOT_QUEUE) {
            children.entry(queue.parent.as_deref().unwrap_or(ROOT_QUEUE)).or_default().push(name);
        }
        let stated = declared.values().flat_map(|queue| [&queue.guarantee, &queue.deserved, &queue.capability]);
        let on_nodes = capacity.iter().filter(|&(name, &total)| total > 0 && name != PODS).map(|(name, _)| name);
        let resources: BTreeSet<&Name> = stated.flat_map(Amounts::names).chain(on_nodes).collect();

        let policy = |on: bool, policy| if on { policy } else { PreemptionPolicy::Never };
        let preemption = Preemption {
            reclaim: policy(actions.reclaim, PreemptionPolicy::Any),
            within_queue: policy(actions.preempt, PreemptionPolicy::LowerPriority),
            ..Preemption::default()
        };
        Mapping { resources: resources.into_iter().cloned().collect(), declared, children, capacity, preemption }
    }

    fn queues_and_cohorts(&self) -> (BTreeMap<Name, ClusterQueue>, BTreeMap<Name, Cohort>) {
        let (mut queues, mut cohorts) = (BTreeMap::new(), BTreeMap::new());
        for (&name, &queue) in &self.declared {
            let quotas = self.resources.iter().map(|resource| self.quota(name, resource)).collect();
            let flavors = vec![FlavorQuotas { flavor: Name::new_static(FLAVOR), quotas }];
            let groups = vec![ResourceGroup { resources: self.resources.clone(), flavors }];
            let weight = |weight: u32| Some(Quantity::whole(weight.into()));
            let mut parent = cohort_name(queue.parent.as_deref().unwrap_or(ROOT_QUEUE));
            if name == ROOT_QUEUE || self.children.contains_key(name) {
                let parent = (name != ROOT_QUEUE).then_some(parent);
                cohorts.insert(cohort_name(name), Cohort { parent, groups, weight: weight(queue.weight) });
                continue;
            }
            let (own, above) =
                queue.hierarchy.split_last().map_or((queue.weight, &[][..]), |(own, above)| (own.1, above));
            for (step, step_weight) in above {
                let inner = Name::from(format!("{parent}.{step}"));
                cohorts.insert(
                    inner.clone(),
                    Cohort { parent: Some(parent), groups: Vec::new(), weight: weight(*step_weight) },
                );
                parent = inner;
            }
            let leaf = ClusterQueue {
                cohort: Some(parent),
                groups,
                namespaces: Some(Selector::default()),
                preemption: self.preemption,
                weight: weight(own),
                ..ClusterQueue::default()
            };
            queues.insert(name.into(), leaf);
        }
        (queues, cohorts)
    }

    /// What a queue is owed, its children's share included.
    fn deserved(&self, name: &str, resource: &Name) -> Amount {
        let queue = self.declared[name];
        let stated = queue.deserved.get(resource).max(queue.guarantee.get(resource)).copied().unwrap_or(0);
        stated.max(self.over_children(name, |child| self.deserved(child, resource)))
    }

    fn guaranteed(&self, name: &str, resource: &Name) -> Amount {
        let stated = self.declared[name].guarantee.get(resource).copied().unwrap_or(0);
        stated.max(self.over_children(name, |child| self.guaranteed(child, resource)))
    }

    fn over_children(&self, name: &str, of: impl Fn(&str) -> Amount) -> Amount {
        self.children.get(name).into_iter().flatten().map(|child| of(child)).fold(0, Amount::saturating_add)
    }

    fn quota(&self, name: &str, resource: &Name) -> Quota {
        let capability = self.declared[name].capability.get(resource).copied();
        let below = self.over_children(name, |child| self.deserved(child, resource));
        if name == ROOT_QUEUE {
            let total = Amount::try_from(self.capacity.get(resource).copied().unwrap_or(0)).unwrap_or(Amount::MAX);
            return Quota { nominal: (total.min(capability.unwrap_or(total)) - below).max(0), ..Quota::default() };
        }
        let deserved = self.deserved(name, resource);
        Quota {
            nominal: deserved - below,
            borrowing_limit: capability.map(|capability| (capability - deserved).max(0)),
            lending_limit: Some(deserved - self.guaranteed(name, resource)),
        }
    }
}

/// The capital keeps it apart from every Cohort.
fn cohort_name(queue: &str) -> Name {
    format!("Volcano.{queue}").into()
}

fn differing<T: PartialEq>(old: &BTreeMap<Name, T>, new: &BTreeMap<Name, T>) -> Vec<Name> {
    old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)).cloned().collect()
}
