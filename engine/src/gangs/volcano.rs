//! Volcano's Queues as ClusterQueues and cohorts of one flavor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::volcano_quotas;
use crate::model::{
    Amount, Amounts, ClusterQueue, Cohort, FlavorQuotas, HYPERNODE_TOPOLOGY, Key, Labels, Name, NameMap, Node, Object,
    PODS, Preemption, PreemptionPolicy, Quantity, QueueRef, Quota, ResourceFlavor, ResourceGroup, Selector, Spec,
    VolcanoActions, VolcanoQueue, Workload,
};
use crate::rules::Rules;

/// The flavor of every Volcano Queue. Its name is no valid one for a ResourceFlavor, so the two never collide.
pub(crate) const FLAVOR: &str = "Volcano";
/// Volcano creates these two itself.
pub(crate) const DEFAULT_QUEUE: &str = "default";
pub(crate) const ROOT_QUEUE: &str = "root";

#[derive(Clone, Default)]
pub(crate) struct Volcano {
    /// The allocatable of the nodes.
    capacity: NameMap<i128>,
    /// Without it a file of Queues alone can be tried out, on what they deserve.
    pub(crate) has_had_nodes: bool,
    /// Live workloads that name a Volcano Queue.
    workloads: usize,
    queues: BTreeMap<Name, (ClusterQueue, Standing)>,
    cohorts: BTreeMap<Name, Cohort>,
    flavor: Option<Arc<Object>>,
    /// No queue states `deserved` or a parent, so they share by weight.
    proportional: bool,
}

/// What a Queue states and a ClusterQueue cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) priority: i32,
    pub(crate) unreclaimable: bool,
}

/// What the queues are derived from, besides the nodes.
pub(crate) struct VolcanoObjects<'a> {
    pub(crate) queues: BTreeMap<&'a str, &'a VolcanoQueue>,
    pub(crate) actions: VolcanoActions,
    pub(crate) has_hypernodes: bool,
    pub(crate) has_cluster_queues: bool,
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
        self.queues.get(name).map(|(queue, _)| queue)
    }

    pub(crate) fn standing(&self, name: &Name) -> Standing {
        self.queues.get(name).map(|(_, standing)| *standing).unwrap_or_default()
    }

    /// What a deleted Queue counts as while its pods run: it has given back what it deserved, and borrows what it uses.
    pub(crate) fn deleted(&self, queue: &ClusterQueue) -> ClusterQueue {
        let mut deleted = queue.clone();
        if self.has_had_nodes {
            deleted
                .groups
                .iter_mut()
                .flat_map(|group| &mut group.flavors)
                .for_each(|flavor| flavor.quotas.fill(Quota::default()));
        }
        if !deleted.cohort.as_ref().is_some_and(|cohort| self.cohorts.contains_key(cohort)) {
            deleted.cohort = Some(cohort_name(ROOT_QUEUE));
        }
        deleted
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
    pub(crate) fn count_node(&mut self, old: Option<&Node>, new: Option<&Node>, rules: Rules) -> bool {
        self.has_had_nodes |= new.is_some();
        for (node, sign) in [(old, -1), (new, 1)] {
            // Placement keeps pods off a node that is out of use. Those still on it must not count against the others.
            let usable = node.filter(|node| rules.volcano_uses_nodes || (node.ready && !node.cordoned));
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

    pub(crate) fn derive(&mut self, objects: VolcanoObjects, rules: Rules) -> Changed {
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
            let is_displaced =
                rules.cluster_queues_displace_the_default_queue && objects.has_cluster_queues && declared.len() == 1;
            if !objects.default_is_taken && !is_displaced {
                declared.entry(DEFAULT_QUEUE).or_insert(&implicit);
            }
        }
        let (queues, cohorts) = Mapping::new(declared, self, objects.actions, rules).queues_and_cohorts();
        let places = objects.has_hypernodes || (rules.volcano_uses_nodes && self.has_had_nodes);
        let topology = places.then(|| Name::new_static(HYPERNODE_TOPOLOGY));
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
    volcano: &'a Volcano,
    rules: Rules,
    resources: Vec<Name>,
    preemption: Preemption,
}

impl<'a> Mapping<'a> {
    fn new(
        declared: BTreeMap<&'a str, &'a VolcanoQueue>,
        volcano: &'a Volcano,
        actions: VolcanoActions,
        rules: Rules,
    ) -> Self {
        let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (&name, queue) in declared.iter().filter(|&(&name, _)| name != ROOT_QUEUE) {
            children.entry(parent_of(queue, &declared, rules)).or_default().push(name);
        }
        let stated = declared.values().flat_map(|queue| [&queue.guarantee, &queue.deserved, &queue.capability]);
        let on_nodes =
            volcano.capacity.iter().filter(|&(name, &total)| total > 0 && name != PODS).map(|(name, _)| name);
        let resources: BTreeSet<&Name> = stated.flat_map(Amounts::names).chain(on_nodes).collect();

        let policy = |on: bool, policy| if on { policy } else { PreemptionPolicy::Never };
        let preemption = Preemption {
            reclaim: policy(actions.reclaim, PreemptionPolicy::Any),
            within_queue: policy(actions.preempt, PreemptionPolicy::LowerPriority),
            ..Preemption::default()
        };
        Mapping { resources: resources.into_iter().cloned().collect(), declared, children, volcano, rules, preemption }
    }

    fn queues_and_cohorts(&self) -> (BTreeMap<Name, (ClusterQueue, Standing)>, BTreeMap<Name, Cohort>) {
        let (mut queues, mut cohorts) = (BTreeMap::new(), BTreeMap::new());
        let by_resource: Vec<_> = self.resources.iter().map(|resource| self.quotas(resource)).collect();
        for (&name, &queue) in &self.declared {
            let mut quotas: Vec<Quota> =
                by_resource.iter().map(|quotas| quotas.get(name).copied().unwrap_or_default()).collect();
            let parent = parent_of(queue, &self.declared, self.rules);
            // Until its parent exists, nothing says how much it may borrow.
            if queue.parent.as_ref().is_some_and(|named| named != parent) && name != ROOT_QUEUE {
                quotas.iter_mut().for_each(|quota| quota.borrowing_limit = Some(0));
            }
            let flavors = vec![FlavorQuotas { flavor: Name::new_static(FLAVOR), quotas }];
            let groups = vec![ResourceGroup { resources: self.resources.clone(), flavors }];
            let weight = |weight: u32| Some(Quantity::whole(weight.into()));
            let mut parent = cohort_name(parent);
            if name == ROOT_QUEUE || self.children.contains_key(name) {
                let parent = (name != ROOT_QUEUE).then_some(parent);
                cohorts.insert(cohort_name(name), Cohort { parent, groups, weight: weight(queue.weight) });
                continue;
            }
            let step_weight = |index: usize| {
                let (_, whole) = queue.hierarchy.get(index)?;
                let fraction = queue.hierarchy_fractions.get(index).copied().unwrap_or(0);
                Quantity::from_nanos(u128::from(*whole) * Quantity::NANOS_PER_UNIT + u128::from(fraction))
            };
            let own = queue.hierarchy.len().saturating_sub(1);
            for (index, (step, _)) in queue.hierarchy[..own].iter().enumerate() {
                let inner = Name::from(format!("{parent}.{step}"));
                cohorts.insert(
                    inner.clone(),
                    Cohort { parent: Some(parent), groups: Vec::new(), weight: step_weight(index) },
                );
                parent = inner;
            }
            let leaf = ClusterQueue {
                cohort: Some(parent),
                groups,
                namespaces: Some(Selector::default()),
                preemption: self.preemption,
                weight: step_weight(own).or(weight(queue.weight)),
                ..ClusterQueue::default()
            };
            queues
                .insert(name.into(), (leaf, Standing { priority: queue.priority, unreclaimable: queue.unreclaimable }));
        }
        (queues, cohorts)
    }

    /// Every Queue's quota of one resource.
    fn quotas(&self, resource: &Name) -> BTreeMap<&'a str, Quota> {
        let total = Amount::try_from(self.volcano.capacity.get(resource).copied().unwrap_or(0)).unwrap_or(Amount::MAX);
        let total = Some(total).filter(|_| self.volcano.has_had_nodes || !self.rules.volcano_uses_nodes);
        let binding = self.rules.volcano_uses_nodes;
        volcano_quotas::of(&self.declared, &self.children, resource, total, binding)
    }
}

/// A Queue whose parent does not exist stays under the root, so that what it has borrowed can be taken back.
fn parent_of<'a>(queue: &'a VolcanoQueue, declared: &BTreeMap<&str, &VolcanoQueue>, rules: Rules) -> &'a str {
    let stands = |parent: &&str| declared.contains_key(parent) || !rules.inactive_borrowers_are_victims;
    queue.parent.as_deref().filter(stands).unwrap_or(ROOT_QUEUE)
}

/// The capital keeps it apart from every Cohort.
fn cohort_name(queue: &str) -> Name {
    format!("Volcano.{queue}").into()
}

fn differing<T: PartialEq>(old: &BTreeMap<Name, T>, new: &BTreeMap<Name, T>) -> Vec<Name> {
    old.keys().chain(new.keys()).filter(|&name| old.get(name) != new.get(name)).cloned().collect()
}
