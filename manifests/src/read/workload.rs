//! Kueue's Workload, and the checks that every source of workloads shares.

use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{
    Change, Origin, Owner, PodSet, PodTemplate, PriorityRef, QueueRef, References, Span, Terms, TopologyRequest,
    WorkloadSpec,
};

use super::{Context, Source, separation, status, template, topology, volcano};
use crate::text::{ParseError, parse_span, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

const IS_WORKLOAD_CLASS: Words<bool> = &[("WorkloadPriorityClass", true), ("PriorityClass", false)];
const IS_WORKLOAD_SOURCE: Words<bool> =
    &[("kueue.x-k8s.io/workloadpriorityclass", true), ("scheduling.k8s.io/priorityclass", false)];

pub(super) fn read(source: &Source<'_>, context: &mut Context) -> Result<Change> {
    let spec = source.versioned_spec(
        "podSets queueName priority active maximumExecutionTimeSeconds",
        "priorityClassRef preemptionGates",
        "priorityClassName priorityClassSource",
    )?;
    context.unsupported(spec.get("preemptionGates"), "the workload may preempt without waiting for its gates");
    let (terms, origin) = (terms(source, spec, context)?, origin(source)?);
    let list = spec.get("podSets");
    let read_one = |field| workload_pod_set(field, context);
    let mut pod_sets = match (&origin, &terms.queue) {
        // A gang has what Pods have arrived so far, whatever their number.
        (Origin::Pods { .. }, _) => list.list(limits::VOLCANO_POD_SETS, read_one)?,
        (_, QueueRef::Volcano(_)) => list.filled_list(limits::VOLCANO_POD_SETS, read_one)?,
        (_, QueueRef::Local(_)) => list.filled_list(limits::POD_SETS, read_one)?,
    };
    let min_total = if matches!(origin, Origin::Pods { .. }) {
        Field::distinct(list.contents().map(|field| field.get("name")))?;
        source.annotation(MIN_TOTAL).count(0)?
    } else {
        check_pod_sets(&pod_sets, list.contents())?;
        min_total(source.annotation(MIN_TOTAL), &pod_sets)?
    };
    status::reclaim(source, &mut pod_sets)?;
    for (pod_set, field) in pod_sets.iter_mut().zip(list.contents()) {
        let template = field.get("template");
        template::report_times(template, Some(source), context);
        pod_set.protected = matches!(terms.queue, QueueRef::Volcano(_)) && volcano::is_protected(&[template], context);
        status::mark_done(template.get("metadata").get("annotations").get(DONE_RANKS), pod_set)?;
    }
    let active = spec.get("active").flag()?.unwrap_or(true);
    let spec = WorkloadSpec { terms, active, pod_sets, min_total, topology: topology::of_whole(source)? };
    let observed = status::observed(source, &spec, context)?;
    // Kueue holds back, for one, the Workload of a StatefulSet that has been scaled to zero.
    let is_held =
        source.condition("QuotaReserved").is_some_and(|reserved| reserved.get("reason").lenient() == "OnHold");
    let spec = WorkloadSpec { active: active && !is_held, ..spec };
    Ok(Change::Submit { workload: source.workload(origin, spec)?, observed }.referring_to(references(source)?))
}

/// Reads the `name`, `count` and `minCount` of a PodSet.
pub(crate) fn pod_set(
    field: Field<'_>,
    template: Arc<PodTemplate>,
    topology: Option<TopologyRequest>,
) -> Result<PodSet> {
    let count = field.get("count").pods(0)?.unwrap_or(1);
    let name = field.get("name").parse(syntax::short_name)?.unwrap_or(MAIN.into());
    let min_count = floor(field.get("minCount"), count.into())?;
    Ok(PodSet { min_count, topology: topology.map(Arc::new), ..PodSet::new(name, count, template) })
}

/// Checks names and slices. `fields` are where the PodSets were written.
pub(crate) fn check_pod_sets<'a>(pod_sets: &[PodSet], fields: impl Iterator<Item = Field<'a>>) -> Result<()> {
    let mut named = HashMap::default();
    for (pod_set, field) in pod_sets.iter().zip(fields) {
        if let Some(first) = (pod_sets.len() > 1).then(|| named.insert(&pod_set.name, field)).flatten() {
            return Err(field.repeats(&pod_set.name, first));
        }
        topology::check_slices(pod_set.topology.as_deref(), pod_set.count, field)?;
    }
    Ok(())
}

pub(crate) fn min_total(field: Field<'_>, pod_sets: &[PodSet]) -> Result<Option<u32>> {
    floor(field, pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum())
}

/// A least number of pods, out of `count`.
pub(super) fn floor(field: Field<'_>, count: u64) -> Result<Option<u32>> {
    match field.count(0)? {
        Some(least) if u64::from(least) > count => Err(field.error(format!("{least} is more than the {count} pods"))),
        least => Ok(least),
    }
}

pub(crate) fn time_limit(field: Field<'_>) -> Result<Option<Span>> {
    match field.parse(parse_span)? {
        Some(Span(0)) => Err(field.error("must be longer than zero")),
        span => Ok(span),
    }
}

/// Shortens the time limit to an `activeDeadlineSeconds`.
pub(super) fn end_by(seconds: Field<'_>, terms: &mut Terms) -> Result<()> {
    let deadline = seconds.seconds(0)?.map(|span| span.max(Span(1)));
    terms.time_limit = terms.time_limit.into_iter().chain(deadline).min();
    Ok(())
}

/// Terms with the times of `source`, where `max_seconds` is Kueue's way to state the longest execution.
pub(super) fn timed_terms<'a>(
    source: &Source<'a>,
    queue: QueueRef,
    priority_class: Option<PriorityRef>,
    max_seconds: Field<'a>,
) -> Result<Terms> {
    Field::exclusive(&[max_seconds, source.annotation(MAX_EXECUTION)])?;
    Ok(Terms {
        queue,
        priority: None,
        priority_class,
        max_execution: max_seconds.seconds(1)?.or(time_limit(source.annotation(MAX_EXECUTION))?),
        runtime: source.annotation(RUNTIME).parse(parse_span)?,
        time_limit: time_limit(source.annotation(TIME_LIMIT))?,
    })
}

fn workload_pod_set(field: Field<'_>, context: &mut Context) -> Result<PodSet> {
    field.known("name count template topologyRequest minCount")?;
    let template = template::read(field.get("template").required()?, context)?;
    let request = topology::of_pod_set(field)?;
    if !request.as_ref().is_some_and(TopologyRequest::asks_for_placement) {
        let annotations = field.get("template").get("metadata").get("annotations").contents();
        for annotation in annotations.filter(|annotation| PLACEMENT_ANNOTATIONS.contains(&annotation.key())) {
            context.notice(annotation, "has no effect in a Workload; set the PodSet's topologyRequest");
        }
    }
    let separation = separation::of_template(field.get("template"), None)?;
    Ok(PodSet { separation, ..pod_set(field, context.share(template), request)? })
}

fn terms<'a>(source: &Source<'a>, spec: Field<'a>, context: &mut Context) -> Result<Terms> {
    let (local, volcano) = (spec.get("queueName"), source.annotation(VOLCANO_QUEUE));
    Field::exclusive(&[local, volcano])?;
    let queue = match (local.parse(syntax::name)?, volcano.parse(syntax::name)?) {
        (_, Some(name)) => QueueRef::Volcano(name),
        (Some(name), None) => QueueRef::Local(name),
        (None, None) => {
            context.notice(local, "is not set, so the workload waits in no queue");
            QueueRef::Local("".into())
        }
    };
    let terms = timed_terms(source, queue, priority_class(source, spec)?, spec.get("maximumExecutionTimeSeconds"))?;
    Ok(Terms { priority: spec.get("priority").priority()?, ..terms })
}

fn priority_class(source: &Source<'_>, spec: Field<'_>) -> Result<Option<PriorityRef>> {
    let reference = spec.get("priorityClassRef").known("group kind name")?;
    let (name, is_workload_class) = if reference.is_present() {
        let is_workload_class = reference.get("kind").required_choice(IS_WORKLOAD_CLASS)?;
        let group = if is_workload_class { KUEUE_GROUP } else { SCHEDULING_GROUP };
        if !["", group].contains(&reference.get("group").text()?) {
            return Err(reference.get("group").error(format!("must be {group} for this kind")));
        }
        (Some(reference.get("name").require(syntax::name)?), is_workload_class)
    } else {
        let is_workload_class = spec.get("priorityClassSource").choice(IS_WORKLOAD_SOURCE)?.unwrap_or(false);
        (spec.get("priorityClassName").parse(syntax::name)?, is_workload_class)
    };
    let class =
        name.map(if is_workload_class { PriorityRef::WorkloadPriorityClass } else { PriorityRef::PriorityClass });
    Ok(class.or(source.annotation(GLOBAL_DEFAULT).is_true()?.then_some(PriorityRef::GlobalDefault)))
}

fn references(source: &Source<'_>) -> Result<References> {
    let replaced = |text: &str| syntax::name(text.rsplit('/').next().unwrap_or(text));
    Ok(References {
        default_queue: source.annotation(DEFAULT_QUEUE).is_true()?,
        default_priority: source.annotation(DEFAULT_PRIORITY).is_true()?,
        train_job: None,
        replaces: source.annotation(REPLACED_SLICE).parse(replaced)?,
    })
}

fn origin(source: &Source<'_>) -> Result<Origin> {
    let owner = source.annotation(OWNER).parse(|text| {
        let (kind, name) = text.split_once('/').ok_or_else(|| ParseError::new(text, "is not KIND/NAME"))?;
        Ok(Origin::Job(Owner { kind: syntax::label_key(kind)?, name: syntax::name(name)? }))
    })?;
    let assembled = source.annotation(ASSEMBLED).parse(|text| {
        let is_short = text.len() <= 4 * limits::NAME_LENGTH && !text.contains("\\");
        let gap = if text == "true" { Some(None) } else { serde_json::from_str(text).ok().filter(|_| is_short) };
        gap.map(|gap| Origin::Pods { gap }).ok_or_else(|| ParseError::new(text, "is not as usher writes it"))
    })?;
    Ok(owner.or(assembled).unwrap_or_default())
}
