//! The settings of Kueue's and Volcano's schedulers, and the ConfigMaps that carry them.

use usher_engine::model::{
    Change, Configuration, FairStrategy, Kind, Name, Span, Spec, Transformation, UsageSharing, VolcanoActions,
    WaitForPodsReady,
};

use super::api_version::KUEUE_CONFIG;
use super::{Context, Source, singleton};
use crate::entry::Reading;
use crate::text::{near_miss, parse_span, quoted, suggest, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

pub(super) const FIELDS: &str = "waitForPodsReady fairSharing admissionFairSharing resources featureGates multiKueue \
    manageJobsWithoutQueueName managedJobsNamespaceSelector namespace webhook leaderElection metrics health \
    pprofBindAddress controller tls internalCertManagement clientConnection integrations objectRetentionPolicies \
    visibilityServer queueVisibility";
const ACTIONS: [&str; 8] =
    ["enqueue", "allocate", "backfill", "preempt", "reclaim", "gangpreempt", "gangreclaim", "shuffle"];

pub(super) fn configuration(source: &Source<'_>, context: &mut Context) -> Result<Spec> {
    kueue_settings(source.root, source.is_legacy(), context)
}

/// If the ConfigMap holds a scheduler's settings, `kind` and the source's key become theirs.
pub(super) fn config_map(source: &mut Source<'_>, kind: &mut Name, context: &mut Context) -> Result<Reading> {
    let mut files = source.root.get("data").contents();
    let Some((file, held)) = files.find_map(|file| Some((file, held_by(file)?))) else {
        return Ok(Reading::Skipped("it holds the settings of neither Kueue nor Volcano".into()));
    };
    (*kind, source.key) = (held.name().into(), singleton());
    let change = match held {
        _ if context.deleting => Change::Delete { kind: held, key: singleton() },
        Kind::Configuration => source.apply(file.embedded(|root| embedded_settings(root, context))?)?,
        _ => source.apply(file.embedded(|root| volcano_settings(root, context))?)?,
    };
    Ok(Reading::Plain(vec![change]))
}

fn held_by(file: Field<'_>) -> Option<Kind> {
    if file.key().starts_with("volcano-scheduler") && file.key().ends_with(".conf") {
        return Some(Kind::VolcanoActions);
    }
    (file.key() == "controller_manager_config.yaml" && file.lenient().contains(KUEUE_GROUP))
        .then_some(Kind::Configuration)
}

fn embedded_settings(root: Field<'_>, context: &mut Context) -> Result<Spec> {
    const IS_LEGACY: Words<bool> = &[(KUEUE_CONFIG[0], false), (KUEUE_CONFIG[1], true)];
    root.known_in(&["apiVersion kind metadata", FIELDS])?.get("kind").required_choice(&[("Configuration", ())])?;
    kueue_settings(root, root.get("apiVersion").required_choice(IS_LEGACY)?, context)
}

fn kueue_settings(root: Field<'_>, is_legacy: bool, context: &mut Context) -> Result<Spec> {
    let resources = root
        .get("resources")
        .known("excludeResourcePrefixes transformations quotaCheckStrategy deviceClassMappings")?;
    report_unsupported(root, context)?;
    let transformations = resources.get("transformations").list(limits::QUEUE_ENTRIES, transformation)?;
    Field::distinct(resources.get("transformations").contents().map(|entry| entry.get("input")))?;
    let prefixes = resources.get("excludeResourcePrefixes");
    let (waiting, is_gated_off) =
        (root.get("waitForPodsReady"), root.get("featureGates").get(NO_PODS_READY).is_true()?);
    Ok(Spec::Configuration(Configuration {
        fair_strategies: fair_strategies(root.get("fairSharing"), is_legacy)?,
        excluded_prefixes: prefixes.list(limits::QUEUE_ENTRIES, |prefix| prefix.require(syntax::phrase))?,
        transformations,
        pods_ready: pods_ready(waiting, is_legacy)?.filter(|_| !is_gated_off),
        pods_ready_disabled: is_gated_off || (is_legacy && waiting.get("enable").flag()? == Some(false)),
        usage_sharing: root.get("admissionFairSharing").optional(usage_sharing)?,
    }))
}

fn report_unsupported(root: Field<'_>, context: &mut Context) -> Result<()> {
    for gate in root.get("featureGates").entries()?.filter(|gate| gate.key() != NO_PODS_READY) {
        context.notice(gate, "usher has no feature gates, and decides as Kueue does by default");
    }
    if root.get("manageJobsWithoutQueueName").is_true()? {
        context.notice(
            root.get("manageJobsWithoutQueueName"),
            "jobs without a queue label are skipped, unless their namespace has a default LocalQueue",
        );
    }
    context
        .unsupported(root.get("managedJobsNamespaceSelector"), "jobs with a queue label are read in every namespace");
    context.unsupported(root.get("multiKueue"), "MultiKueue is not supported");
    context.unsupported(root.get("integrations").get("externalFrameworks"), "jobs of these kinds are skipped");
    context.unsupported(root.get("resources").get("deviceClassMappings"), "devices that are claimed are not counted");
    let strategy = root.get("resources").get("quotaCheckStrategy");
    if !["", "BlockUndeclared"].contains(&strategy.text()?) {
        context.notice(strategy, "a workload waits if its queue does not cover every resource that it asks for");
    }
    Ok(())
}

/// In v1beta1 a section has a switch. In v1beta2 it is on by being there.
fn is_enabled(section: Field<'_>, fields: &'static str, is_legacy: bool) -> Result<bool> {
    section.known_in(&[fields, if is_legacy { "enable" } else { "" }])?;
    if is_legacy { section.get("enable").is_true() } else { Ok(section.is_present()) }
}

fn fair_strategies(section: Field<'_>, is_legacy: bool) -> Result<Vec<FairStrategy>> {
    const BOTH: [FairStrategy; 2] = [FairStrategy::LessThanOrEqualToFinalShare, FairStrategy::LessThanInitialShare];
    if !is_enabled(section, "preemptionStrategies", is_legacy)? {
        return Ok(Vec::new());
    }
    let list = section.get("preemptionStrategies");
    let strategies = list.list(limits::LIST_ENTRIES, |strategy| strategy.required_choice(FAIR_STRATEGIES))?;
    match strategies.len() {
        0 if is_legacy => Ok(BOTH.to_vec()),
        length if length == 1 || strategies == BOTH => Ok(strategies),
        _ => Err(list.error("must be LessThanOrEqualToFinalShare, LessThanInitialShare, or both in that order")),
    }
}

fn transformation(field: Field<'_>) -> Result<Transformation> {
    field.known("input strategy multiplyBy outputs")?;
    Ok(Transformation {
        input: field.get("input").require(syntax::label_key)?,
        replace: field.get("strategy").choice(REPLACE)?.unwrap_or(false),
        multiply_by: field.get("multiplyBy").parse(syntax::label_key)?,
        outputs: field.get("outputs").resources()?,
    })
}

fn pods_ready(section: Field<'_>, is_legacy: bool) -> Result<Option<WaitForPodsReady>> {
    if !is_enabled(section, "timeout blockAdmission requeuingStrategy recoveryTimeout", is_legacy)? {
        return Ok(None);
    }
    let requeuing =
        section.get("requeuingStrategy").known("timestamp backoffLimitCount backoffBaseSeconds backoffMaxSeconds")?;
    let timeout = nonzero(section.get("timeout"))?.unwrap_or(if is_legacy {
        Span::seconds(5 * 60)
    } else {
        WaitForPodsReady::DEFAULT.timeout
    });
    let recovery = section.get("recoveryTimeout");
    Ok(Some(WaitForPodsReady {
        timeout,
        recovery_timeout: if recovery.is_present() { nonzero(recovery)? } else { Some(timeout) },
        block_admission: section.get("blockAdmission").flag()?.unwrap_or(is_legacy),
        keep_queue_time: requeuing.get("timestamp").choice(KEEP_QUEUE_TIME)?.unwrap_or(false),
        backoff_limit: requeuing.get("backoffLimitCount").count(0)?,
        backoff_base: requeuing.get("backoffBaseSeconds").seconds(0)?.unwrap_or(WaitForPodsReady::DEFAULT.backoff_base),
        backoff_max: requeuing.get("backoffMaxSeconds").seconds(0)?.unwrap_or(WaitForPodsReady::DEFAULT.backoff_max),
    }))
}

fn usage_sharing(section: Field<'_>) -> Result<UsageSharing> {
    section.known("usageHalfLifeTime usageSamplingInterval resourceWeights")?;
    Ok(UsageSharing {
        half_life: section.get("usageHalfLifeTime").parse(parse_span)?.unwrap_or_default(),
        sampling_interval: nonzero(section.get("usageSamplingInterval"))?.unwrap_or(Span::seconds(5 * 60)),
        weights: section.get("resourceWeights").resources()?,
    })
}

fn nonzero(field: Field<'_>) -> Result<Option<Span>> {
    Ok(field.parse(parse_span)?.filter(|span| span.0 > 0))
}

fn volcano_settings(root: Field<'_>, context: &mut Context) -> Result<Spec> {
    const KEYS: [&str; 4] = ["actions", "tiers", "configurations", "metrics"];
    for unknown in root.entries()?.filter(|entry| !KEYS.contains(&entry.key())) {
        let meant = near_miss(unknown.key(), KEYS).map(|meant| format!("; did you mean \"{meant}\"?"));
        context.notice(unknown, format!("has no effect, in Volcano or here{}", meant.unwrap_or_default()));
    }
    let field = root.get("actions");
    context.unsupported(root.get("tiers"), "plugins are not run; a Queue's own fields choose how it shares");
    context.unsupported(root.get("configurations"), "the arguments of actions are not read");
    let mut actions = VolcanoActions::default();
    for action in field.text()?.split(',').map(str::trim).filter(|action| !action.is_empty()) {
        if !ACTIONS.contains(&action) {
            let error = field.error(format!("{} is not an action", quoted(action)));
            return Err(error.with_hint(suggest(action, ACTIONS.into_iter())));
        }
        actions.reclaim |= action.ends_with("reclaim");
        actions.preempt |= action.ends_with("preempt");
    }
    if field.lenient().contains("shuffle") {
        context.notice(field, "running pods are never shuffled");
    }
    Ok(Spec::VolcanoActions(actions))
}
