//! Nodes, topologies, and the classes and ranges that apply to pods.

use usher_engine::model::{
    Bounds, HOSTNAME_LABEL, LimitRange, Node, PODS, PriorityClass, Quantity, Resources, RuntimeClass, Spec, Topology,
};

use super::{Context, Source, selector, template};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::{NEVER_PREEMPTS, Words};
use crate::{Result, limits};

pub(super) fn node(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let spec = source.spec("taints unschedulable podCIDR podCIDRs providerID configSource externalID")?;
    let status = source.status();
    let allocatable = status.get("allocatable").or(status.get("capacity"));
    if !allocatable.has_content() {
        context.notice(allocatable, "is not set, so no pod fits on the node");
    } else if !allocatable.get(PODS).is_present() {
        context.notice(allocatable.get(PODS), "is not set, so no pod can be placed on the node; a kubelet reports 110");
    }
    if source.condition("Ready").is_none() {
        context.notice(status.get("conditions"), "has no Ready condition, so the node is not used");
    }
    Ok(Spec::Node(Node {
        allocatable: allocatable.amounts()?,
        ready: source.holding("Ready").is_some(),
        cordoned: spec.get("unschedulable").is_true()?,
        taints: spec.get("taints").list(limits::TAINTS, selector::taint)?,
    }))
}

pub(super) fn node_usage(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    source.spec("requests")?.get("requests").amounts().map(Spec::NodeUsage)
}

pub(super) fn topology(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let list = source.spec("levels")?.get("levels");
    let levels = list.filled_list(limits::TOPOLOGY_LEVELS, |level| {
        level.known("nodeLabel")?.get("nodeLabel").require(syntax::label_key)
    })?;
    let labels = list.contents().map(|level| level.get("nodeLabel"));
    Field::distinct(labels.clone())?;
    match labels.take(levels.len() - 1).find(|label| label.lenient() == HOSTNAME_LABEL) {
        Some(label) => Err(label.error(format!("{HOSTNAME_LABEL} can only be the last level"))),
        None => Ok(Spec::Topology(Topology { levels })),
    }
}

pub(super) fn workload_priority_class(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let value = source.root.get("value");
    value.priority()?.map(Spec::WorkloadPriorityClass).ok_or_else(|| value.error("is required"))
}

pub(super) fn priority_class(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let root = source.root;
    Ok(Spec::PriorityClass(PriorityClass {
        value: root.get("value").priority()?.unwrap_or(0),
        global_default: root.get("globalDefault").is_true()?,
        never_preempts: root.get("preemptionPolicy").choice(NEVER_PREEMPTS)?.unwrap_or(false),
    }))
}

pub(super) fn runtime_class(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let scheduling = source.root.get("scheduling").known("nodeSelector tolerations")?;
    Ok(Spec::RuntimeClass(RuntimeClass {
        overhead: template::pod_resources(source.root.get("overhead").known("podFixed")?.get("podFixed"))?,
        node_rules: template::node_rules(scheduling, context)?,
    }))
}

pub(super) fn limit_range(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    #[derive(Clone, Copy)]
    enum Subject {
        Container,
        Pod,
        Volume,
    }
    const SUBJECTS: Words<Subject> =
        &[("Container", Subject::Container), ("Pod", Subject::Pod), ("PersistentVolumeClaim", Subject::Volume)];

    let mut range = LimitRange::default();
    let list = source.spec("limits")?.get("limits");
    list.at_most(limits::GROUP_ENTRIES)?;
    for item in list.items()? {
        item.known("type max min default defaultRequest maxLimitRequestRatio")?;
        context.unsupported(item.get("maxLimitRequestRatio"), "the ratio is not checked");
        let bounds = Bounds { min: item.get("min").resources()?, max: item.get("max").bounds()? };
        match item.get("type").required_choice(SUBJECTS)? {
            Subject::Container => {
                // The API server fills a missing default from the maximum, and a request from that or the minimum.
                let limits = merged(&item.get("default").bounds()?, &bounds.max, first);
                let requests =
                    merged(&item.get("defaultRequest").bounds()?, &merged(&limits, &bounds.min, first), first);
                range.default_limits = merged(&range.default_limits, &limits, first);
                range.default_requests = merged(&range.default_requests, &requests, first);
                range.container = tighter(&range.container, &bounds);
            }
            Subject::Pod => range.pod = tighter(&range.pod, &bounds),
            Subject::Volume => {}
        }
        let LimitRange { default_requests, container, pod, .. } = &range;
        let named = [default_requests, &container.min, &pod.min, &pod.max].map(Resources::len);
        if named.iter().any(|&count| count > limits::RANGE_RESOURCES) {
            return Err(item
                .error(format!("names more than the limit of {} resources", limits::RANGE_RESOURCES))
                .past_limit());
        }
    }
    Ok(Spec::LimitRange(range))
}

fn tighter(one: &Bounds, other: &Bounds) -> Bounds {
    Bounds { min: merged(&one.min, &other.min, Ord::max), max: merged(&one.max, &other.max, Ord::min) }
}

/// Every resource of either, where `choose` settles those of both.
fn merged(one: &Resources, other: &Resources, choose: fn(Quantity, Quantity) -> Quantity) -> Resources {
    let settled =
        other.iter().map(|(name, &theirs)| (name.clone(), one.get(name).map_or(theirs, |&ours| choose(ours, theirs))));
    one.iter().map(|(name, &quantity)| (name.clone(), quantity)).chain(settled).collect()
}

fn first(quantity: Quantity, _: Quantity) -> Quantity {
    quantity
}
