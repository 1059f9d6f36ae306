//! Volcano's Queue, PodGroup and HyperNode.

mod job;

pub(super) use job::{job, task_name};
use usher_engine::model::{
    CPU, Compactness, HyperNode, HyperNodeMember, Level, MEMORY, Name, PodGroup, PriorityRef, Quantity, QueueRef, Spec,
    SubGroupPolicy, Terms, VolcanoQueue,
};

use super::{Context, Source, selector, topology, workload};
use crate::text::{ParseError, parse_quantity, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::vocabulary::{NETWORK_MODE, NETWORK_TIER, PREEMPTABLE};
use crate::{Result, limits};

const MAX_WEIGHT: u32 = 65_535;

/// A step of a queue's hierarchy, with its weight.
struct Step {
    name: Name,
    units: u32,
    billionths: u32,
}

pub(super) fn queue(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let spec = source.spec(
        "weight capability guarantee deserved parent reclaimable priority affinity dequeueStrategy extendClusters type",
    )?;

    if spec.get("dequeueStrategy").choice(&[("traverse", false), ("fifo", true)])? == Some(true) {
        context.notice(spec.get("dequeueStrategy"), "a workload that does not fit does not block those behind it");
    }
    context.unsupported(spec.get("affinity"), "node groups are not considered");
    context.unsupported(spec.get("extendClusters"), "other clusters are not used");
    let bounds =
        [spec.get("guarantee").known("resource")?.get("resource"), spec.get("deserved"), spec.get("capability")];
    let mut capability = bounds[2].quotas()?;
    // Volcano cannot tell 0 of these two from a capability that leaves them out.
    capability.retain(|resource, amount| *amount > 0 || ![CPU, MEMORY].contains(&resource.as_str()));
    let steps = hierarchy(source.annotation(HIERARCHY), source.annotation(HIERARCHY_WEIGHTS))?;
    let fractions: Vec<u32> = steps.iter().map(|step| step.billionths).collect();
    let queue = VolcanoQueue {
        parent: spec.get("parent").parse(syntax::name)?,
        weight: spec.get("weight").integer(1..=MAX_WEIGHT)?.unwrap_or(1),
        guarantee: bounds[0].quotas()?,
        deserved: bounds[1].quotas()?,
        capability,
        hierarchy: steps.into_iter().map(|step| (step.name, step.units)).collect(),
        closed: matches!(source.status().get("state").lenient(), "Closed" | "Closing"),
        hierarchy_fractions: if fractions.iter().any(|&part| part > 0) { fractions } else { Vec::new() },
        priority: spec.get("priority").integer(0..=i32::MAX)?.unwrap_or(0),
        unreclaimable: spec.get("reclaimable").flag()? == Some(false),
    };
    [(0, 1), (1, 2), (0, 2)].into_iter().try_for_each(|(lower, upper)| check_within(bounds[lower], bounds[upper]))?;
    Ok(Spec::VolcanoQueue(queue))
}

pub(super) fn pod_group(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let spec =
        source.spec("minMember minTaskMember queue priorityClassName minResources networkTopology subGroupPolicy")?;
    context.unsupported(spec.get("minResources"), "quota is charged for what the Pods request instead");
    let min_per_role = spec.get("minTaskMember").name_map(|floor| Ok(floor.pods(0)?.unwrap_or(0)))?;
    let sub_groups =
        spec.get("subGroupPolicy").list(limits::SUB_GROUP_POLICIES, |policy| sub_group(policy, context))?;
    Field::distinct(spec.get("subGroupPolicy").contents().map(|policy| policy.get("name")))?;
    Ok(Spec::PodGroup(PodGroup {
        terms: terms(source, spec.get("queue"), spec.get("priorityClassName"))?,
        min_member: spec.get("minMember").pods(0)?.unwrap_or(0),
        min_per_role,
        topology: whole_topology(source, spec)?,
        sub_groups,
        protected: is_protected(&[source.root], context),
    }))
}

pub(super) fn hyper_node(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let spec = source.spec("tier tierName members")?;
    let is_matcher = |member: &Field<'_>| !member.get("selector").get("exactMatch").is_present();
    if let Some(surplus) = spec.get("members").contents().filter(is_matcher).nth(limits::NODE_MATCHERS) {
        let message = format!("is past the limit of {} patterns and selectors", limits::NODE_MATCHERS);
        return Err(surplus.error(message).with_hint("name nodes with exactMatch").past_limit());
    }
    Ok(Spec::HyperNode(HyperNode {
        tier: spec.get("tier").count(0)?.ok_or_else(|| spec.get("tier").error("is required"))?,
        tier_name: spec.get("tierName").parse(syntax::phrase)?,
        members: spec.get("members").list(limits::LIST_ENTRIES, member)?,
    }))
}

pub(super) fn terms<'a>(source: &Source<'a>, queue: Field<'a>, class: Field<'a>) -> Result<Terms> {
    let queue = QueueRef::Volcano(queue.parse(syntax::name)?.unwrap_or(DEFAULT.into()));
    let class = class.parse(syntax::name)?.map_or(PriorityRef::GlobalDefault, PriorityRef::PriorityClass);
    workload::timed_terms(source, queue, Some(class), source.label(MAX_EXEC_SECONDS))
}

/// Whether pods are marked as never to be evicted. `holders` are the objects that may mark them, the decisive one first.
pub(super) fn is_protected<'a>(holders: &[Field<'a>], context: &mut Context) -> bool {
    let marks = |section| holders.iter().map(move |holder| holder.get("metadata").get(section).get(PREEMPTABLE));
    let Some(mark) = marks("annotations").chain(marks("labels")).find(|mark| mark.is_present()) else { return false };
    match mark.lenient() {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => false,
        "false" | "False" | "FALSE" | "f" | "F" | "0" => true,
        _ => {
            context.notice(mark, "is neither true nor false, which Volcano reads as false");
            true
        }
    }
}

fn whole_topology(source: &Source<'_>, spec: Field<'_>) -> Result<Option<Compactness>> {
    match (network_topology(spec.get("networkTopology"))?, topology::of_whole(source)?) {
        (Some(_), Some(_)) => Err(spec.get("networkTopology").error("cannot be set with usher's topology annotations")),
        (stated, annotated) => Ok(stated.or(annotated)),
    }
}

pub(super) fn network_topology(field: Field<'_>) -> Result<Option<Compactness>> {
    field.known("mode highestTierAllowed highestTierName")?;
    let (number, name) = (field.get("highestTierAllowed"), field.get("highestTierName"));
    Field::exclusive(&[number, name])?;
    let level = number.count(0)?.map(Level::Tier).or(name.parse(syntax::phrase)?.map(Level::TierName));
    let is_soft = field.get("mode").choice(&[("hard", false), ("soft", true)])?.unwrap_or(false);
    Ok(if is_soft { Some(Compactness::Preferred(Level::LowestTier)) } else { level.map(Compactness::Required) })
}

/// What a pod's annotations ask of the PodGroup that Volcano makes for it.
pub(super) fn annotated_topology(annotations: Field<'_>) -> Result<Option<Compactness>> {
    if annotations.get(NETWORK_MODE).lenient().eq_ignore_ascii_case("soft") {
        return Ok(Some(Compactness::Preferred(Level::LowestTier)));
    }
    Ok(annotations.get(NETWORK_TIER).count(0)?.map(|tier| Compactness::Required(Level::Tier(tier))))
}

fn sub_group(field: Field<'_>, context: &mut Context) -> Result<SubGroupPolicy> {
    field.known("name labelSelector matchLabelKeys subGroupSize minSubGroups networkTopology")?;
    let policy = SubGroupPolicy {
        name: field.get("name").require(syntax::phrase)?,
        selector: selector::label_selector(field.get("labelSelector"))?,
        label_keys: field.get("matchLabelKeys").list(limits::LABELS, |key| key.require(syntax::label_key))?,
        size: field.get("subGroupSize").pods(1)?.unwrap_or(1),
        min_sub_groups: field.get("minSubGroups").pods(0)?.unwrap_or(0),
        topology: network_topology(field.get("networkTopology"))?,
    };
    if !field.get("labelSelector").has_content() && !policy.label_keys.is_empty() {
        context.notice(field, "a subgroup that mixes roles is not kept together; select one role");
    }
    if matches!(policy.topology, Some(Compactness::Preferred(_))) {
        context.notice(field.get("networkTopology"), "a soft topology for subgroups is not considered");
    }
    Ok(policy)
}

fn member(field: Field<'_>) -> Result<HyperNodeMember> {
    let selector = field.known("type selector")?.get("selector").known("exactMatch regexMatch labelMatch")?;
    let is_node = field.get("type").required_choice(&[("Node", true), ("HyperNode", false)])?;
    let mut ways = selector.contents().filter(|way| way.is_present());
    let (Some(way), None) = (ways.next(), ways.next()) else {
        return Err(selector.error("needs exactly one of exactMatch, regexMatch and labelMatch"));
    };
    match way.key() {
        "exactMatch" => {
            let name = way.known("name")?.get("name").require(syntax::name)?;
            Ok(if is_node { HyperNodeMember::Node(name) } else { HyperNodeMember::HyperNode(name) })
        }
        _ if !is_node => Err(way.error("selects only Nodes").with_hint("name a HyperNode with exactMatch")),
        "regexMatch" => way.known("pattern")?.get("pattern").require(pattern).map(HyperNodeMember::NodesMatching),
        _ => selector::label_selector(way).map(HyperNodeMember::NodesLabelled),
    }
}

fn pattern(text: &str) -> Result<Name, ParseError> {
    let pattern = syntax::phrase(text)?;
    let invalid = |cause| ParseError::new(text, &format!("is not a regular expression: {cause}"));
    regex_lite::RegexBuilder::new(text).size_limit(limits::PATTERN_BYTES).build().map(|_| pattern).map_err(invalid)
}

fn check_within(lower: Field<'_>, upper: Field<'_>) -> Result<()> {
    for entry in lower.contents() {
        let (resource, bound) = (entry.key(), upper.get(entry.key()));
        if bound.is_present() && entry.quota(resource)? > bound.quota(resource)? {
            return Err(entry.error(format!("is more than {}", bound.path())));
        }
    }
    Ok(())
}

/// Reads `root/eng/prod` with `1/2/8`, and leaves out the root.
fn hierarchy(path: Field<'_>, weights: Field<'_>) -> Result<Vec<Step>> {
    let names =
        path.parse(|text| syntax::phrase(text)?.split('/').map(syntax::phrase).collect::<Result<Vec<_>, _>>())?;
    let weight = |text: &str| {
        let is_plain = text.trim_end().ends_with(|c: char| c.is_ascii_digit() || c == '.');
        let nanos = parse_quantity("", text).ok().map(Quantity::as_nanos).filter(|&nanos| is_plain && nanos > 0);
        let nanos = nanos.ok_or_else(|| ParseError::new(text, "is not a positive number"))?;
        let units =
            u32::try_from(nanos / Quantity::NANOS_PER_UNIT).map_err(|_| ParseError::new(text, "is too large"))?;
        Ok((units, (nanos % Quantity::NANOS_PER_UNIT) as u32))
    };
    let numbers = weights.parse(|text| text.split('/').map(weight).collect::<Result<Vec<_>, _>>())?;
    let (names, numbers) = (names.unwrap_or_default(), numbers.unwrap_or_default());
    if names.iter().any(|name| name.is_empty()) {
        return Err(path.error("has an empty step"));
    }
    if names.len() != numbers.len() {
        return Err(weights.error(format!(
            "has {} weights for the {} steps of {HIERARCHY}",
            numbers.len(),
            names.len()
        )));
    }
    let root = usize::from(names.first().is_some_and(|first| first == "root"));
    Ok(names
        .into_iter()
        .zip(numbers)
        .skip(root)
        .map(|(name, (units, billionths))| Step { name, units, billionths })
        .collect())
}
