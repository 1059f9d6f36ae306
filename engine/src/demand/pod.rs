//! What one pod takes, once defaults, overhead and transformations are worked in.

use ethnum::U256;

use crate::model::{
    Amounts, Bounds, CPU, Configuration, Container, LimitRange, MEMORY, Name, NameMap, PODS, PodTemplate, Quantity,
    Requirements, Resources, amount_of_nanos,
};
use crate::rules::Rules;

/// Why a pod template can never be admitted as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// `None` for the pod as a whole.
    pub container: Option<Name>,
    pub resource: Name,
    pub value: Quantity,
    pub bound: Quantity,
    pub rule: ViolatedRule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViolatedRule {
    RequestAboveLimit,
    AboveLimitRangeMax,
    BelowLimitRangeMin,
}

/// Sums in billionths of a unit, which cannot overflow before they are rounded.
type Exact = NameMap<u128>;

/// A pod template in its namespace.
pub(super) struct EffectivePod<'a> {
    template: &'a PodTemplate,
    ranges: &'a [&'a LimitRange],
    /// Init containers first.
    containers: Vec<Requirements>,
    overhead: &'a Resources,
    total: Exact,
}

impl<'a> EffectivePod<'a> {
    pub(super) fn new(
        template: &'a PodTemplate,
        overhead: &'a Resources,
        ranges: &'a [&'a LimitRange],
        rules: Rules,
    ) -> Self {
        let containers = all_containers(template).map(|container| with_defaults(container, ranges, rules)).collect();
        let mut pod = EffectivePod { template, ranges, containers, overhead, total: Exact::new() };
        pod.total = pod.sum();
        pod
    }

    pub(super) fn raise_to(&mut self, requests: &Resources) {
        for (name, request) in requests.iter() {
            let total = self.total.entry(name);
            *total = (*total).max(request.as_nanos());
        }
    }

    /// What the pod takes of a node, with its slot in `pods`. `None` if that overflows.
    pub(super) fn on_node(&self) -> Option<Amounts> {
        rounded(self.total.iter().chain([(&Name::new_static(PODS), &Quantity::NANOS_PER_UNIT)]))
    }

    /// What the pod takes of quota. `None` if that overflows.
    pub(super) fn of_quota(&self, configuration: &Configuration) -> Option<Amounts> {
        if configuration.excluded_prefixes.is_empty() && configuration.transformations.is_empty() {
            return rounded(self.total.iter());
        }
        let mut inputs = self.total.clone();
        inputs.retain(|name, _| !configuration.excluded_prefixes.iter().any(|prefix| name.starts_with(&**prefix)));
        let mut outputs = Exact::new();
        for (name, &input) in inputs.iter() {
            let rule = configuration.transformations.iter().find(|rule| rule.input == *name);
            if rule.is_none_or(|rule| !rule.replace) {
                add(&mut outputs, name, input);
            }
            let Some(rule) = rule else { continue };
            let multiplier = rule.multiply_by.as_ref().and_then(|by| inputs.get(by));
            let scaled = multiplier.map_or(Some(input), |&by| product(input, by))?;
            for (output, factor) in rule.outputs.iter() {
                add(&mut outputs, output, product(scaled, factor.as_nanos())?);
            }
        }
        rounded(outputs.iter())
    }

    /// The parts of it that make two workloads differ for parking, beyond their totals.
    pub(super) fn identity(&self) -> impl serde::Serialize {
        let PodTemplate { resources, runtime_class, node_rules, distinction, init_containers, .. } = self.template;
        let requests: Vec<_> = self.containers.iter().map(|container| &container.requests).collect();
        (requests, init_containers.len(), &resources.requests, self.overhead, runtime_class, node_rules, distinction)
    }

    pub(super) fn violation(&self) -> Option<Violation> {
        let named = all_containers(self.template).zip(&self.containers);
        let in_container = named.into_iter().find_map(|(container, effective)| {
            let stated =
                || effective.requests.iter().chain(effective.limits.iter()).map(|(name, &value)| (name, value));
            let found = above_limit(effective)
                .or_else(|| self.ranges.iter().find_map(|range| out_of_bounds(stated(), &range.container)))?;
            Some(Violation { container: Some(container.name.clone()), ..found })
        });
        let totals = || self.total.iter().filter_map(|(name, &nanos)| Some((name, Quantity::from_nanos(nanos)?)));
        in_container
            .or_else(|| above_limit(&self.template.resources))
            .or_else(|| self.ranges.iter().find_map(|range| out_of_bounds(totals(), &range.pod)))
    }

    fn sum(&self) -> Exact {
        let (init, main) = self.containers.split_at(self.template.init_containers.len());
        let (mut total, mut init_peak) = (Exact::new(), Exact::new());
        for (container, effective) in self.template.init_containers.iter().zip(init) {
            for (name, request) in effective.requests.iter() {
                if container.sidecar {
                    add(&mut total, name, request.as_nanos());
                } else {
                    // So far `total` holds just the sidecars that start before this one.
                    let peak = init_peak.entry(name);
                    *peak = (*peak).max(request.as_nanos().saturating_add(total.get(name).copied().unwrap_or(0)));
                }
            }
        }
        for (name, request) in main.iter().flat_map(|container| container.requests.iter()) {
            add(&mut total, name, request.as_nanos());
        }
        for (name, &peak) in init_peak.iter() {
            let sum = total.entry(name);
            *sum = (*sum).max(peak);
        }
        let Requirements { requests, limits } = &self.template.resources;
        for (name, stated) in limits.iter().chain(requests.iter()) {
            if name == CPU || name == MEMORY || name.starts_with("hugepages-") {
                total.insert(name.clone(), stated.as_nanos());
            }
        }
        for (name, overhead) in self.overhead.iter() {
            add(&mut total, name, overhead.as_nanos());
        }
        total
    }
}

impl PodTemplate {
    /// What a pod that has been through the API server, and so has its defaults and overhead, takes of its node.
    /// `None` if that overflows.
    pub fn on_node(&self) -> Option<Amounts> {
        EffectivePod::new(self, &self.overhead, &[], Rules::default()).on_node()
    }
}

fn all_containers(template: &PodTemplate) -> impl Iterator<Item = &Container> {
    template.init_containers.iter().chain(&template.containers)
}

fn with_defaults(container: &Container, ranges: &[&LimitRange], rules: Rules) -> Requirements {
    fn fill(resources: &mut Resources, defaults: &Resources) {
        for (name, &value) in defaults.iter() {
            if !resources.contains(name) {
                resources.insert(name.clone(), value);
            }
        }
    }
    let Requirements { mut requests, mut limits } = container.resources.clone();
    if rules.limits_come_before_default_requests {
        fill(&mut requests, &limits);
    }
    for range in ranges {
        fill(&mut limits, &range.default_limits);
        fill(&mut requests, &range.default_requests);
    }
    fill(&mut requests, &limits);
    Requirements { requests, limits }
}

fn above_limit(requirements: &Requirements) -> Option<Violation> {
    requirements.requests.iter().find_map(|(resource, &value)| {
        let bound = *requirements.limits.get(resource).filter(|&&limit| value > limit)?;
        let rule = ViolatedRule::RequestAboveLimit;
        Some(Violation { container: None, resource: resource.clone(), value, bound, rule })
    })
}

fn out_of_bounds<'a>(mut values: impl Iterator<Item = (&'a Name, Quantity)>, bounds: &Bounds) -> Option<Violation> {
    values.find_map(|(resource, value)| {
        let above =
            bounds.max.get(resource).filter(|&&max| value > max).map(|&max| (max, ViolatedRule::AboveLimitRangeMax));
        let below =
            bounds.min.get(resource).filter(|&&min| value < min).map(|&min| (min, ViolatedRule::BelowLimitRangeMin));
        let (bound, rule) = above.or(below)?;
        Some(Violation { container: None, resource: resource.clone(), value, bound, rule })
    })
}

fn add(sums: &mut Exact, name: &Name, nanos: u128) {
    let sum = sums.entry(name);
    *sum = sum.saturating_add(nanos);
}

/// Rounded up to a billionth, as Kubernetes rounds.
fn product(a: u128, b: u128) -> Option<u128> {
    let unit = U256::from(Quantity::NANOS_PER_UNIT);
    u128::try_from((U256::from(a) * U256::from(b)).checked_add(unit - 1)? / unit).ok()
}

fn rounded<'a>(exact: impl Iterator<Item = (&'a Name, &'a u128)>) -> Option<Amounts> {
    exact.map(|(name, &nanos)| Some((name.clone(), amount_of_nanos(name, nanos)?))).collect()
}
