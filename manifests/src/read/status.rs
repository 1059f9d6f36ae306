//! A Workload's `status`. Fields that are not known are passed over, but those that are adopted must make sense.

use usher_engine::model::{
    Admission, AfterEviction, Amounts, Assignment, Charge, CheckState, Deactivation, Eviction, EvictionReason, Name,
    NameMap, Observed, Outcome, Placement, Placing, PodSet, PreemptionCause, Run, Timestamp, WorkloadSpec,
};

use super::{Context, Source};
use crate::text::{count_indexes, parse_indexes, parse_time, quoted, syntax};
use crate::tree::Field;
use crate::vocabulary::{CHECK_STATES, MAIN, Words};
use crate::{Result, limits};

/// A charge that the engine works out from the template.
const UNSTATED_AMOUNT: i64 = -1;
/// The flavor of a Volcano Queue's quota, which no ResourceFlavor could be named. Exported timelines hold it.
const VOLCANO_FLAVOR: &str = "Volcano";
const CAUSES: Words<PreemptionCause> = &[
    ("InClusterQueue", PreemptionCause::InClusterQueue),
    ("InCohortReclamation", PreemptionCause::InCohortReclamation),
    ("InCohortFairSharing", PreemptionCause::InCohortFairSharing),
    ("InCohortReclaimWhileBorrowing", PreemptionCause::InCohortReclaimWhileBorrowing),
];

pub(super) fn reclaim(source: &Source<'_>, pod_sets: &mut [PodSet]) -> Result<()> {
    let list = source.status().get("reclaimablePods");
    list.at_most(limits::VOLCANO_POD_SETS)?;
    for entry in list.contents() {
        let pod_set = &mut pod_sets[position_of(entry, pod_sets)?];
        // An elastic job that was scaled down may still report the larger number.
        pod_set.reclaimable = entry.get("count").count(0)?.unwrap_or(0).min(pod_set.count);
    }
    Ok(())
}

/// Reads which ranks are done. They count as reclaimable, whether or not the status says so.
pub(super) fn mark_done(field: Field<'_>, pod_set: &mut PodSet) -> Result<()> {
    let ranks = field.parse(|text| parse_indexes(&[text], u32::MAX))?.unwrap_or_default();
    if let Some(last) = ranks.last().filter(|last| last.end > pod_set.count) {
        return Err(field.error(format!("rank {} is not among the {} pods", last.end - 1, pod_set.count)));
    }
    pod_set.reclaimable = pod_set.reclaimable.max(count_indexes(&ranks));
    pod_set.done_ranks = ranks.into();
    Ok(())
}

pub(super) fn observed(
    source: &Source<'_>,
    spec: &WorkloadSpec,
    context: &mut Context,
) -> Result<Option<Box<Observed>>> {
    let status = source.status();
    if !status.has_content() {
        return Ok(None);
    }
    context.unsupported(status.get("clusterName"), "MultiKueue is not supported; the workload counts as local");
    let is_released = source.condition("QuotaReserved").is_some() && source.holding("QuotaReserved").is_none();
    let stated = Some(status.get("admission")).filter(|admission| admission.has_content() && !is_released);
    let admission = stated.map(|field| admission(field, &spec.pod_sets, context)).transpose()?;
    let while_held = |name| source.holding(name).filter(|_| admission.is_some());
    let not_before = status.get("requeueState").get("requeueAt").parse(parse_time)?;
    // v1beta1 misspells this field.
    let ran_for =
        status.get("accumulatedPastExecutionTimeSeconds").or(status.get("accumulatedPastExexcutionTimeSeconds"));
    let observed = Observed {
        reserved_at: since(while_held("QuotaReserved"))?,
        admitted: while_held("Admitted").is_some(),
        admitted_at: since(while_held("Admitted"))?,
        checks: checks(status.get("admissionChecks"), context)?,
        ready: while_held("PodsReady").is_some(),
        eviction: eviction(source, spec.active, not_before)?,
        requeues: status.get("requeueState").get("count").count(0)?.unwrap_or(0),
        not_before,
        ran_for: ran_for.seconds(0)?.unwrap_or_default(),
        finished: source.holding("Finished").map(outcome),
        admission,
    };
    Ok((observed != Observed::default()).then(|| Box::new(observed)))
}

fn outcome(finished: Field<'_>) -> Outcome {
    let reason = finished.get("reason").lenient();
    if reason.starts_with("Failed") || matches!(reason, "OutOfSync" | "OwnerNotFound") {
        Outcome::Failed
    } else {
        Outcome::Succeeded
    }
}

fn since(condition: Option<Field<'_>>) -> Result<Option<Timestamp>> {
    condition.map_or(Ok(None), |condition| condition.get("lastTransitionTime").parse(parse_time))
}

fn eviction(source: &Source<'_>, is_active: bool, not_before: Option<Timestamp>) -> Result<Option<Eviction>> {
    let (evicted, preempted) = (source.holding("Evicted"), source.holding("Preempted"));
    let reason = match (evicted, preempted) {
        (Some(evicted), _) => evicted.get("reason").parse(syntax::phrase)?.unwrap_or("Evicted".into()),
        (None, Some(_)) => "Preempted".into(),
        (None, None) => return Ok(None),
    };
    let cause = preempted.filter(|_| reason == "Preempted").and_then(|c| c.get("reason").choice(CAUSES).ok().flatten());
    let then = match not_before {
        _ if !is_active => AfterEviction::Deactivate(Deactivation::Requested),
        Some(time) => AfterEviction::BackOff(time),
        None => AfterEviction::Requeue,
    };
    let at = since(evicted.or(preempted))?.unwrap_or_default();
    Ok(Some(Eviction { reason: EvictionReason::Adopted { reason, cause }, at, deadline: None, then }))
}

fn checks(field: Field<'_>, context: &mut Context) -> Result<NameMap<CheckState>> {
    let checks = field.list(limits::ADMISSION_CHECKS, |check| {
        for update in check.get("podSetUpdates").contents() {
            context.unsupported(update.get("nodeSelector").or(update.get("tolerations")), "is not added to the pods");
        }
        Ok((check.get("name").require(syntax::name)?, check.get("state").choice(CHECK_STATES)?.unwrap_or_default()))
    })?;
    Ok(checks.into_iter().collect())
}

/// Gives the assignments in the order of the PodSets.
fn admission(field: Field<'_>, pod_sets: &[PodSet], context: &mut Context) -> Result<Admission> {
    let list = field.get("podSetAssignments");
    let mut written = vec![None; pod_sets.len()];
    for entry in list.items()? {
        let at = position_of(entry, pod_sets)?;
        if let Some(first) = written[at].replace(entry) {
            return Err(entry.repeats(&pod_sets[at].name, first));
        }
    }
    let assignments = pod_sets.iter().zip(written).map(|(pod_set, entry)| {
        let entry = entry.ok_or_else(|| list.error(format!("lacks the PodSet {}", quoted(&pod_set.name))))?;
        assignment(entry, pod_set, context)
    });
    Ok(Admission {
        cluster_queue: field.get("clusterQueue").require(syntax::name)?,
        pod_sets: assignments.collect::<Result<_>>()?,
    })
}

fn position_of(entry: Field<'_>, pod_sets: &[PodSet]) -> Result<usize> {
    let name = Some(entry.get("name").text()?).filter(|name| !name.is_empty()).unwrap_or(MAIN);
    let position = pod_sets.iter().position(|pod_set| pod_set.name == name);
    position.ok_or_else(|| entry.get("name").error(format!("{} is not a PodSet of this workload", quoted(name))))
}

fn assignment(field: Field<'_>, pod_set: &PodSet, context: &mut Context) -> Result<Assignment> {
    let count = field.get("count").pods(0)?.unwrap_or(pod_set.count);
    let usage = field.get("resourceUsage").amounts()?;
    let flavors = field.get("flavors").name_map(|flavor| match flavor.lenient() {
        VOLCANO_FLAVOR => Ok(VOLCANO_FLAVOR.into()),
        _ => flavor.require(syntax::name),
    })?;
    let charge = |(resource, flavor): (&Name, &Name)| Charge {
        resource: resource.clone(),
        flavor: flavor.clone(),
        amount: usage.get(resource).copied().unwrap_or(UNSTATED_AMOUNT),
    };
    let placement = match field.get("topologyAssignment") {
        placed if placed.has_content() => Placing::Placed(placement(placed, count, context)?),
        _ if field.get("delayedTopologyRequest").lenient() == "Pending" => Placing::Delayed,
        _ => Placing::None,
    };
    Ok(Assignment {
        name: pod_set.name.clone(),
        count,
        forgone: 0,
        charges: flavors.iter().map(charge).collect(),
        placement,
    })
}

fn placement(field: Field<'_>, count: u32, context: &mut Context) -> Result<Placement> {
    let levels = field.get("levels").filled_list(limits::TOPOLOGY_LEVELS, |level| level.require(syntax::label_key))?;
    let mut runs = field.get("domains").list(limits::PODS as usize, |domain| {
        let values = per_level(domain.get("values"), levels.len(), |value| joined(value, ["", value.text()?, ""]))?;
        run(domain.get("count"), values)
    })?;
    for slice in field.get("slices").items()? {
        expand_slice(slice, levels.len(), &mut runs)?;
    }
    let placed = field.pods_within_limit(runs.iter().map(|run| u64::from(run.pods)).sum())?;
    if placed != count {
        context.notice(field, format!("places {placed} pods, but {count} are admitted; both numbers stand"));
    }
    Ok(Placement { levels, per_pod: Amounts::new(), runs })
}

/// Unpacks v1beta2's encoding, which states once whatever a slice's domains have in common.
fn expand_slice(slice: Field<'_>, levels: usize, runs: &mut Vec<Run>) -> Result<()> {
    let domains = slice.get("domainCount").required()?.pods(1)?.unwrap_or(1) as usize;
    let per_domain = |list: Field<'_>| match list.contents().count() {
        length if length == domains => Ok(()),
        length => Err(list.error(format!("has {length} entries for {domains} domains"))),
    };
    let columns = per_level(slice.get("valuesPerLevel"), levels, |level| {
        let individual = level.get("individual");
        if !individual.is_present() {
            return Ok(vec![joined(level, ["", level.get("universal").required()?.text()?, ""])?]);
        }
        let (prefix, suffix) = (individual.get("prefix").text()?, individual.get("suffix").text()?);
        per_domain(individual.get("roots"))?;
        individual.get("roots").list(domains, |root| joined(root, [prefix, root.text()?, suffix]))
    })?;
    if columns.iter().all(|column| column.len() < domains) {
        return Err(slice.get("valuesPerLevel").error(format!("gives one domain, not {domains}")));
    }
    let (universal, individual) = (slice.get("podCounts").get("universal"), slice.get("podCounts").get("individual"));
    individual.optional(per_domain)?;
    for (at, count) in individual.contents().chain(std::iter::repeat(universal)).take(domains).enumerate() {
        runs.push(run(count, columns.iter().map(|column| column[at % column.len()].clone()).collect())?);
    }
    Ok(())
}

fn per_level<'a, T>(field: Field<'a>, levels: usize, read: impl FnMut(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
    match field.contents().count() {
        length if length == levels => field.list(levels, read),
        length => Err(field.error(format!("has {length} entries for {levels} levels"))),
    }
}

fn joined(field: Field<'_>, parts: [&str; 3]) -> Result<Name> {
    syntax::phrase(&parts.concat()).map_err(|cause| field.invalid(cause))
}

fn run(count: Field<'_>, values: Vec<Name>) -> Result<Run> {
    Ok(Run::new(Name::default(), count.pods(1)?.ok_or_else(|| count.error("is required"))?, values))
}
