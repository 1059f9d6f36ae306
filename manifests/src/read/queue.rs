//! Kueue's queues, cohorts, flavors and admission checks.

use usher_engine::model::{
    AdmissionCheck, BorrowingPreemption, CheckRule, ClusterQueue, Cohort, FlavorQuotas, Fungibility, LocalQueue, Name,
    Preemption, PreemptionPolicy, Quantity, Quota, ResourceFlavor, ResourceGroup, SchedulingPolicy, Span, Spec,
};

use super::{Context, Source, selector};
use crate::text::{format_span, parse_span, quoted, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

const LEGACY_WHEN_BORROWING: Words<bool> = &[("MayStopSearch", false), ("TryNextFlavor", true), ("Borrow", false)];
const LEGACY_WHEN_PREEMPTING: Words<bool> = &[("MayStopSearch", false), ("TryNextFlavor", true), ("Preempt", false)];
const PREEMPTS_WHILE_BORROWING: Words<bool> = &[("Never", false), ("LowerPriority", true)];

/// Whose quotas are being read.
#[derive(Clone, Copy)]
struct Holder<'a> {
    /// Its `cohortName` or `parentName`.
    parent: Field<'a>,
    /// A cohort may lend what its children bring, beyond its own quota.
    is_cohort: bool,
}

pub(super) fn flavor(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let spec = source.spec("nodeLabels nodeTaints tolerations topologyName")?;
    spec.get("nodeLabels").at_most(limits::FLAVOR_RULES)?;
    let flavor = ResourceFlavor {
        node_labels: spec.get("nodeLabels").labels()?,
        node_taints: spec.get("nodeTaints").list(limits::FLAVOR_RULES, selector::taint)?,
        tolerations: spec.get("tolerations").list(limits::FLAVOR_RULES, selector::toleration)?,
        topology: spec.get("topologyName").parse(syntax::name)?,
    };
    if flavor.topology.is_some() && flavor.node_labels.is_empty() {
        return Err(spec.get("nodeLabels").error("needs at least one label when topologyName is set"));
    }
    for (effect, _) in EFFECTS {
        let taints = spec.get("nodeTaints").contents().filter(|taint| taint.get("effect").lenient() == *effect);
        Field::distinct(taints.map(|taint| taint.get("key")))?;
    }
    Ok(Spec::ResourceFlavor(flavor))
}

pub(super) fn scheduling_policy(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let spec = source.spec("cohortName longWait defaultRunTime minRunTime maxPreemptionDelay")?;
    let span = |name, least: Span, default| match spec.get(name).parse(parse_span)? {
        Some(span) if span < least => Err(spec.get(name).error(format!("must be at least {}", format_span(least)))),
        span => Ok(span.unwrap_or(default)),
    };
    let (default, minute) = (SchedulingPolicy::RECOMMENDED, Span::seconds(60));
    Ok(Spec::SchedulingPolicy(SchedulingPolicy {
        cohort: spec.get("cohortName").parse(syntax::name)?,
        long_wait: span("longWait", minute, default.long_wait)?,
        default_run_time: span("defaultRunTime", minute, default.default_run_time)?,
        min_run_time: span("minRunTime", Span(0), default.min_run_time)?,
        max_preemption_delay: span("maxPreemptionDelay", Span(0), default.max_preemption_delay)?,
    }))
}

pub(super) fn cluster_queue(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let spec = source.versioned_spec(
        "resourceGroups queueingStrategy namespaceSelector flavorFungibility preemption admissionChecksStrategy \
         stopPolicy fairSharing admissionScope",
        "cohortName concurrentAdmissionPolicy",
        "cohort admissionChecks",
    )?;
    context.unsupported(spec.get("concurrentAdmissionPolicy"), "flavors are tried in turn, and nothing migrates");
    let parent = spec.get(if source.is_legacy() { "cohort" } else { "cohortName" });
    let groups = resource_groups(spec.get("resourceGroups"), Holder { parent, is_cohort: false })?;
    if !spec.get("namespaceSelector").is_present() && !source.is_dumped() && !source.root.get("at").is_present() {
        let message = "is not set, so the queue admits nothing; set it to {} for every namespace. If this is a patch, merge it first: it replaces the whole queue";
        context.notice(spec.get("namespaceSelector"), message);
    }
    let scope = spec.get("admissionScope").known("admissionMode")?;
    Ok(Spec::ClusterQueue(ClusterQueue {
        cohort: parent.parse(syntax::name)?,
        namespaces: spec.get("namespaceSelector").optional(selector::label_selector)?,
        strategy: spec.get("queueingStrategy").choice(STRATEGIES)?.unwrap_or_default(),
        fungibility: fungibility(spec.get("flavorFungibility"), source.is_legacy())?,
        preemption: preemption(spec.get("preemption"))?,
        checks: check_rules(spec, &groups, context)?,
        stop: spec.get("stopPolicy").choice(STOP_POLICIES)?.unwrap_or_default(),
        weight: weight(spec)?,
        usage_based: scope.get("admissionMode").choice(USAGE_BASED)?.unwrap_or(false),
        groups,
    }))
}

pub(super) fn cohort(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let alpha_fields = if source.version == "v1alpha1" { "parent" } else { "" };
    let spec = source.versioned_spec("parentName resourceGroups fairSharing", "", alpha_fields)?;
    Field::exclusive(&[spec.get("parentName"), spec.get("parent")])?;
    let parent = spec.get("parentName").or(spec.get("parent"));
    let groups = resource_groups(spec.get("resourceGroups"), Holder { parent, is_cohort: true })?;
    Ok(Spec::Cohort(Cohort { parent: parent.parse(syntax::name)?, groups, weight: weight(spec)? }))
}

pub(super) fn local_queue(source: &Source<'_>, _: &mut Context) -> Result<Spec> {
    let spec = source.spec("clusterQueue stopPolicy fairSharing")?;
    Ok(Spec::LocalQueue(LocalQueue {
        cluster_queue: spec.get("clusterQueue").require(syntax::name)?,
        stop: spec.get("stopPolicy").choice(STOP_POLICIES)?.unwrap_or_default(),
        weight: weight(spec)?,
    }))
}

pub(super) fn admission_check(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    let spec = source.versioned_spec("controllerName parameters", "", "retryDelayMinutes")?;
    spec.get("parameters").known("apiGroup kind name")?;
    let controller = spec.get("controllerName").require(syntax::phrase)?;
    if controller == "kueue.x-k8s.io/multikueue" {
        context.notice(spec.get("controllerName"), "MultiKueue is not supported; report this check's state yourself");
    }
    // In a cluster, it is inactive until its controller says otherwise.
    let active = source.holding("Active").is_some() || (source.condition("Active").is_none() && !source.is_dumped());
    Ok(Spec::AdmissionCheck(AdmissionCheck { controller, active }))
}

fn resource_groups(field: Field<'_>, holder: Holder<'_>) -> Result<Vec<ResourceGroup>> {
    let groups = field.list(limits::RESOURCE_GROUPS, |group| resource_group(group, holder))?;
    let resources = field.contents().flat_map(|group| group.get("coveredResources").contents());
    let flavors = field.contents().flat_map(|group| group.get("flavors").contents()).map(|flavor| flavor.get("name"));
    for (what, count) in [("resources", resources.clone().count()), ("flavors", flavors.clone().count())] {
        if count > limits::QUEUE_ENTRIES {
            return Err(field
                .error(format!("has {count} {what}; the limit is {}", limits::QUEUE_ENTRIES))
                .past_limit());
        }
    }
    Field::distinct(resources)?;
    Field::distinct(flavors)?;
    Ok(groups)
}

fn resource_group(field: Field<'_>, holder: Holder<'_>) -> Result<ResourceGroup> {
    let covered = field.known("coveredResources flavors")?.get("coveredResources");
    let resources = covered.filled_list(limits::GROUP_ENTRIES, |name| name.require(syntax::label_key))?;
    let flavors =
        field.get("flavors").filled_list(limits::GROUP_ENTRIES, |flavor| flavor_quotas(flavor, &resources, holder))?;
    match flavors.len() * resources.len() {
        count if count > limits::GROUP_QUOTAS => {
            Err(field.error(format!("has {count} quotas; the limit is {}", limits::GROUP_QUOTAS)).past_limit())
        }
        _ => Ok(ResourceGroup { resources, flavors }),
    }
}

fn flavor_quotas(field: Field<'_>, resources: &[Name], holder: Holder<'_>) -> Result<FlavorQuotas> {
    let list = field.known("name resources")?.get("resources");
    let order = || format!("list them as coveredResources does: {}", resources.join(", "));
    let count = list.items()?.count();
    if count != resources.len() {
        return Err(list.error(format!("has {count} entries for {} resources", resources.len())).with_hint(order()));
    }
    let quotas = list.contents().zip(resources).map(|(entry, resource)| {
        let name = entry.known("name nominalQuota borrowingLimit lendingLimit")?.get("name");
        if name.text()? != resource {
            return Err(name.error(format!("is {}, not \"{resource}\"", quoted(name.lenient()))).with_hint(order()));
        }
        quota(entry, resource, holder)
    });
    Ok(FlavorQuotas { flavor: field.get("name").require(syntax::name)?, quotas: quotas.collect::<Result<_>>()? })
}

fn quota(field: Field<'_>, resource: &str, holder: Holder<'_>) -> Result<Quota> {
    let limit = |key| {
        field.get(key).optional(|limit| match holder.parent.has_content() {
            true => limit.quota(resource),
            false => Err(limit.error(format!("needs {} to be set", holder.parent.path()))),
        })
    };
    let nominal = field.get("nominalQuota").quota(resource)?;
    let quota = Quota { nominal, borrowing_limit: limit("borrowingLimit")?, lending_limit: limit("lendingLimit")? };
    if !holder.is_cohort && quota.lending_limit.is_some_and(|lent| lent > nominal) {
        return Err(field.get("lendingLimit").error("is more than nominalQuota"));
    }
    Ok(quota)
}

fn fungibility(field: Field<'_>, is_legacy: bool) -> Result<Fungibility> {
    field.known("whenCanBorrow whenCanPreempt preference")?;
    let tries_next = |key, legacy| field.get(key).choice(if is_legacy { legacy } else { TRY_NEXT });
    let try_next_before_borrowing = tries_next("whenCanBorrow", LEGACY_WHEN_BORROWING)?.unwrap_or(false);
    let stop_when_preempting = !tries_next("whenCanPreempt", LEGACY_WHEN_PREEMPTING)?.unwrap_or(true);
    let preference = field.get("preference").choice(PREFER_PREEMPTION)?;
    if preference.is_some() && (!try_next_before_borrowing || stop_when_preempting) {
        return Err(field.get("preference").error("needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor"));
    }
    Ok(Fungibility { try_next_before_borrowing, stop_when_preempting, prefer_preemption: preference.unwrap_or(false) })
}

fn preemption(field: Field<'_>) -> Result<Preemption> {
    field.known("reclaimWithinCohort withinClusterQueue borrowWithinCohort")?;
    let borrowing = field.get("borrowWithinCohort").known("policy maxPriorityThreshold")?;
    let reclaim = field.get("reclaimWithinCohort").choice(RECLAIM)?.unwrap_or_default();
    let max_priority = borrowing.get("maxPriorityThreshold").priority()?;
    let while_borrowing = match borrowing.get("policy").choice(PREEMPTS_WHILE_BORROWING)? {
        Some(true) if reclaim == PreemptionPolicy::Never => {
            return Err(borrowing.get("policy").error("needs reclaimWithinCohort to be LowerPriority or Any"));
        }
        Some(true) => BorrowingPreemption::LowerPriority { max_priority },
        _ => BorrowingPreemption::Never,
    };
    let within_queue = field.get("withinClusterQueue").choice(WITHIN_QUEUE)?.unwrap_or_default();
    Ok(Preemption { within_queue, reclaim, while_borrowing })
}

fn check_rules(spec: Field<'_>, groups: &[ResourceGroup], context: &mut Context) -> Result<Vec<CheckRule>> {
    let (names, strategy) =
        (spec.get("admissionChecks"), spec.get("admissionChecksStrategy").known("admissionChecks")?);
    Field::exclusive(&[names, strategy])?;
    let flavors = groups.iter().flat_map(|group| &group.flavors).map(|quotas| quotas.flavor.as_str());
    let mut flavor = |field: Field<'_>| {
        let name = field.require(syntax::name)?;
        // Kueue's webhook refuses this, but its own examples do it, and queues that predate the rule keep it.
        if !flavors.clone().any(|flavor| flavor == name) {
            context.notice(field, "is not a flavor of this queue, so it never calls for the check");
        }
        Ok(name)
    };
    let mut rules = names.list(limits::ADMISSION_CHECKS, |name| {
        Ok(CheckRule { check: name.require(syntax::name)?, flavors: Vec::new() })
    })?;
    rules.extend(strategy.get("admissionChecks").list(limits::ADMISSION_CHECKS, |rule| {
        let flavors = rule.known("name onFlavors")?.get("onFlavors").list(limits::GROUP_ENTRIES, &mut flavor)?;
        Ok(CheckRule { check: rule.get("name").require(syntax::name)?, flavors })
    })?);
    Field::distinct(names.contents().chain(strategy.get("admissionChecks").contents().map(|rule| rule.get("name"))))?;
    Ok(rules)
}

fn weight(spec: Field<'_>) -> Result<Option<Quantity>> {
    spec.get("fairSharing").known("weight")?.get("weight").optional(|field| match field.quantity("")? {
        weight if weight.as_nanos() == 1 => Err(field.error("must be 0 or more than a billionth")),
        weight => Ok(weight),
    })
}
