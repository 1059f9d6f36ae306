//! What a request may ask the engine to go through. docs/manifests.md lists these.

use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashSet;

use super::answer::Problem;
use super::draft::Draft;
use crate::model::{Key, Kind, Name, NodeRules, PodSet, PodTemplate};

/// Node affinity expressions of one workload. Each is tried on every node.
pub const EXPRESSIONS: usize = 2048;
/// Their values, with the workload's tolerations and the labels of its node selectors.
pub const RULE_VALUES: usize = 16_384;
/// The resources that one workload names.
pub const RESOURCES: usize = 512;
/// The size of the templates and labels that one request has copied into replicas, and again into TrainJobs.
pub const COPIED_VALUES: usize = 2_000_000;
pub const GANG_PODS: usize = 100_000;
/// The size of the templates of all the Pods of a gang, with its subgroup policies once for each Pod.
pub const GANG_VALUES: usize = 4_000_000;
/// Of one namespace. Each applies to every container there.
pub const LIMIT_RANGES: usize = 32;
/// PriorityClasses, and again WorkloadPriorityClasses and RuntimeClasses.
pub const CLASSES: usize = 4096;

impl Draft<'_> {
    /// Counts in an object that the request creates.
    pub(super) fn count_object(&mut self, kind: Kind, key: &Key) -> Result<(), Problem> {
        let Some((count, what, limit)) = self.count_of(kind, &key.namespace) else { return Ok(()) };
        *count += 1;
        within(*count, what, limit)
    }

    /// Counts out an object that the request deletes.
    pub(super) fn discount_object(&mut self, kind: Kind, key: &Key) {
        if let Some((count, ..)) = self.count_of(kind, &key.namespace) {
            *count -= 1;
        }
    }

    /// Counts templates that were made from a runtime's, and keeps one copy of each.
    pub(super) fn share_copies(&mut self, pod_sets: &mut [PodSet]) -> Result<(), Problem> {
        for PodSet { template, separation, .. } in pod_sets {
            self.copied += template.size() + separation.as_ref().map_or(0, |separation| separation.size());
            match self.copies.get(template) {
                Some(shared) => *template = shared.clone(),
                None => drop(self.copies.insert(template.clone())),
            }
        }
        within(self.copied, "values that one request copies from runtimes", COPIED_VALUES)
    }

    fn count_of(&mut self, kind: Kind, namespace: &Name) -> Option<(&mut usize, &'static str, usize)> {
        let (what, limit) = match kind {
            Kind::LimitRange => ("LimitRanges in a namespace", LIMIT_RANGES),
            Kind::PriorityClass | Kind::WorkloadPriorityClass | Kind::RuntimeClass => ("classes of one kind", CLASSES),
            _ => return None,
        };
        let stored = self.state.objects(kind, Bound::Included(&Key::new(namespace.clone(), "")));
        let count = || stored.take_while(|object| object.key.namespace == *namespace).count();
        Some((self.counts.entry((kind, namespace.clone())).or_insert_with(count), what, limit))
    }
}

/// Checks the templates of one workload. What several of them repeat counts once.
pub(super) fn check_templates<'t>(
    templates: impl Iterator<Item = &'t Arc<PodTemplate>> + Clone,
) -> Result<(), Problem> {
    // Nearly every workload passes without the cost of finding repeats.
    let rules = templates.clone().map(|template| &template.node_rules);
    check_rules(rules.clone()).or_else(|_| check_rules(rules.collect::<HashSet<_>>().into_iter()))?;
    let names = templates.flat_map(|template| resources(template));
    if names.clone().count() <= RESOURCES {
        return Ok(());
    }
    within(names.collect::<HashSet<_>>().len(), "resources in a workload", RESOURCES)
}

pub(super) fn within(has: usize, what: &'static str, limit: usize) -> Result<(), Problem> {
    if has <= limit { Ok(()) } else { Err(Problem::PastLimit { what, has, limit }) }
}

fn check_rules<'r>(all: impl Iterator<Item = &'r NodeRules>) -> Result<(), Problem> {
    let (mut expressions, mut values) = (0, 0);
    for rules in all {
        values += rules.selector.len() + rules.tolerations.len();
        for term in &rules.affinity {
            expressions += (term.labels.len() + term.fields.len()).max(1);
            values += term.labels.iter().chain(&term.fields).map(|expression| expression.values.len()).sum::<usize>();
        }
    }
    within(expressions, "node affinity expressions in a workload", EXPRESSIONS)?;
    within(values, "node affinity values, tolerations and selector labels in a workload", RULE_VALUES)
}

fn resources(template: &PodTemplate) -> impl Iterator<Item = &Name> + Clone {
    let of_containers =
        template.containers.iter().chain(&template.init_containers).map(|container| &container.resources);
    let stated = of_containers.chain([&template.resources]).flat_map(|stated| [&stated.requests, &stated.limits]);
    stated.chain([&template.overhead]).flat_map(|resources| resources.names())
}
