//! How much the parts of a workload hold, which is what it costs to copy, compare or hash them.
//!
//! Each name counts as a value, and as one more for every 32 bytes.

use super::{
    AntiAffinity, Container, Expression, Labels, Name, PodTemplate, Requirements, Resources, Selector, Separation,
    Toleration,
};

impl PodTemplate {
    pub fn size(&self) -> usize {
        let container = |container: &Container| of_name(&container.name) + of_requirements(&container.resources);
        let toleration =
            |toleration: &Toleration| of_name(&toleration.key) + toleration.value.as_ref().map_or(0, of_name);
        let rules = &self.node_rules;
        let terms = rules.affinity.iter().map(|term| 1 + of_expressions(&term.labels) + of_expressions(&term.fields));
        self.containers.iter().chain(&self.init_containers).map(container).sum::<usize>()
            + of_requirements(&self.resources)
            + of_resources(&self.overhead)
            + rules.selector.size()
            + terms.sum::<usize>()
            + rules.tolerations.iter().map(toleration).sum::<usize>()
    }
}

impl Separation {
    pub fn size(&self) -> usize {
        self.labels.size() + self.varying_labels.iter().map(of_name).sum::<usize>() + self.size_of_rules()
    }

    pub(crate) fn size_of_rules(&self) -> usize {
        let term = |term: &AntiAffinity| {
            let names = term.namespaces.iter().chain(&term.match_label_keys).chain(&term.mismatch_label_keys);
            let selectors = term.namespace_selector.iter().chain([&term.selector]);
            1 + names.map(of_name).sum::<usize>() + selectors.map(Selector::size).sum::<usize>()
        };
        self.host_ports.len()
            + self.anti_affinity.iter().map(term).sum::<usize>()
            + usize::from(self.exclusive.is_some())
    }
}

impl Labels {
    pub fn size(&self) -> usize {
        self.iter().map(|(key, value)| of_name(key) + of_name(value)).sum()
    }
}

impl Selector {
    pub fn size(&self) -> usize {
        self.labels.size() + of_expressions(&self.expressions)
    }
}

fn of_expressions(expressions: &[Expression]) -> usize {
    expressions.iter().flat_map(|expression| expression.values.iter().chain([&expression.key])).map(of_name).sum()
}

fn of_requirements(Requirements { requests, limits }: &Requirements) -> usize {
    of_resources(requests) + of_resources(limits)
}

fn of_resources(resources: &Resources) -> usize {
    resources.names().map(of_name).sum()
}

fn of_name(name: &Name) -> usize {
    1 + name.len() / 32
}
