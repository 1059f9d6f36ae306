//! A Pod: a workload of its own, a member of a gang, or something that takes room on a node.

use std::sync::Arc;

use usher_engine::model::{
    Change, DeclaredGroup, Membership, Name, Origin, Outcome, Pod, PodPhase, PodPurpose, PodSet, PodTemplate, Spec,
    Terms, WorkloadSpec,
};

use super::{Context, Source, jobs, owner, separation, template, topology, volcano, workload};
use crate::Result;
use crate::entry::{OwnedChanges, Reading};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Management {
    KueueMember,
    KueueAlone,
    VolcanoMember,
    VolcanoAlone,
    Unmanaged,
}

pub(super) fn read(source: &Source<'_>, context: &mut Context) -> Result<Reading> {
    let management = management(source)?;
    let node = outside_node(source)?;
    if management == Management::Unmanaged && node.is_none() {
        if source.root.get("spec").get("nodeName").has_content() {
            return Ok(Reading::Skipped("it was placed by topology, so its Workload holds its room".to_owned()));
        }
        let why = format!("it is on no node, and {}", jobs::why_unmanaged(source));
        return Ok(jobs::unless_defaulted(source, why, || {
            let template = template::of_pod(source.root, context)?;
            Ok(vec![for_kueue(source, &context.share(template), own_outcome(source))?])
        }));
    }
    let template = template::of_pod(source.root, context)?;
    let template = context.share(template);
    let outside = node.map(|node| as_pod(source, &template, PodPurpose::Outside { node }).map(Box::new)).transpose()?;
    let change = match management {
        Management::Unmanaged => {
            // It has its node already, so nothing that it asks for is passed over.
            context.notices.clear();
            outside.as_deref().cloned()
        }
        _ => queued(source, &template, own_outcome(source), context)?,
    };
    let owned = OwnedChanges { changes: change.into_iter().collect(), outside };
    Ok(if is_workload(source)? { Reading::Job(owned) } else { Reading::Part(owned) })
}

/// What a Pod, or one that will be made from a template, is to Kueue or Volcano. `None` if neither would queue it.
pub(super) fn queued(
    source: &Source<'_>,
    template: &Arc<PodTemplate>,
    ended: Option<Outcome>,
    context: &mut Context,
) -> Result<Option<Change>> {
    Ok(Some(match management(source)? {
        Management::KueueAlone => for_kueue(source, template, ended)?,
        Management::KueueMember => {
            template::report_deadline(source.root, context);
            for_kueue(source, template, ended)?
        }
        Management::VolcanoMember => {
            template::report_times(source.root, None, context);
            as_member(source, template, volcano_member(source, context)?, ended)?
        }
        Management::VolcanoAlone => {
            let terms = volcano::terms(source, source.annotation(VOLCANO_QUEUE_NAME), priority_class(source))?;
            let mut spec = alone(source, terms, template)?;
            spec.pod_sets[0].protected = volcano::is_protected(&[source.root], context);
            spec.topology = spec.topology.or(volcano::annotated_topology(source.metadata.get("annotations"))?);
            jobs::submit(source.workload(Origin::Job(owner("Pod", &source.key)), spec)?, ended)
        }
        Management::Unmanaged => return Ok(None),
    }))
}

pub(super) fn is_workload(source: &Source<'_>) -> Result<bool> {
    Ok(matches!(management(source)?, Management::KueueAlone | Management::VolcanoAlone))
}

fn management(source: &Source<'_>) -> Result<Management> {
    Ok(match jobs::names_queue(source.root) {
        _ if source.annotation(OUTSIDE).is_true()? => Management::Unmanaged,
        true if kueue_group(source).has_content() => Management::KueueMember,
        _ if source.annotation(VOLCANO_GROUP_NAME).has_content() => Management::VolcanoMember,
        true => Management::KueueAlone,
        false if source.root.get("spec").get("schedulerName").text()? == VOLCANO_SCHEDULER => Management::VolcanoAlone,
        false => Management::Unmanaged,
    })
}

fn kueue_group<'a>(source: &Source<'a>) -> Field<'a> {
    source.label(POD_GROUP_NAME).or(source.annotation(POD_GROUP_NAME))
}

/// The node that it is bound to, unless a placement accounts for it there.
fn outside_node(source: &Source<'_>) -> Result<Option<Name>> {
    let is_placed = PLACEMENT_ANNOTATIONS.iter().any(|key| source.annotation(key).is_present());
    Ok(source.root.get("spec").get("nodeName").parse(syntax::name)?.filter(|_| !is_placed))
}

fn own_outcome(source: &Source<'_>) -> Option<Outcome> {
    source.status().get("phase").choice(OUTCOMES).ok().flatten()
}

fn priority_class<'a>(source: &Source<'a>) -> Field<'a> {
    source.root.get("spec").get("priorityClassName")
}

fn as_pod(source: &Source<'_>, template: &Arc<PodTemplate>, purpose: PodPurpose) -> Result<Change> {
    source.apply(Spec::Pod(Pod {
        template: Arc::clone(template),
        phase: phase(own_outcome(source)),
        purpose,
        separation: separation::of_pod(source.root)?,
    }))
}

fn as_member(
    source: &Source<'_>,
    template: &Arc<PodTemplate>,
    purpose: PodPurpose,
    ended: Option<Outcome>,
) -> Result<Change> {
    let is_leaving =
        source.status().get("phase").lenient() == "Unknown" || source.metadata.get("deletionTimestamp").has_content();
    let phase = phase(ended.or(is_leaving.then_some(Outcome::Failed)));
    source.apply(Spec::Pod(Pod {
        template: Arc::clone(template),
        phase,
        purpose,
        separation: separation::of_pod(source.root)?,
    }))
}

fn phase(ended: Option<Outcome>) -> PodPhase {
    match ended {
        None => PodPhase::Live,
        Some(Outcome::Succeeded) => PodPhase::Succeeded,
        Some(Outcome::Failed) => PodPhase::Lost,
    }
}

fn for_kueue(source: &Source<'_>, template: &Arc<PodTemplate>, ended: Option<Outcome>) -> Result<Change> {
    let terms = jobs::terms(source, priority_class(source))?;
    let change = match kueue_group(source).has_content() {
        true => as_member(source, template, kueue_member(source, terms)?, ended)?,
        false => {
            let origin = Origin::Job(owner("Pod", &source.key));
            jobs::submit(source.workload(origin, alone(source, terms, template)?)?, ended)
        }
    };
    Ok(change.referring_to(jobs::references(source)))
}

fn alone(source: &Source<'_>, mut terms: Terms, template: &Arc<PodTemplate>) -> Result<WorkloadSpec> {
    workload::end_by(source.root.get("spec").get("activeDeadlineSeconds"), &mut terms)?;
    let request = topology::annotated(source.root)?;
    topology::check_slices(request.as_ref(), 1, source.metadata.get("annotations"))?;
    let separation = separation::of_template(source.root, None)?;
    let pod_sets =
        vec![PodSet { topology: request.map(Arc::new), separation, ..PodSet::new(MAIN, 1, Arc::clone(template)) }];
    Ok(WorkloadSpec { terms, active: true, pod_sets, min_total: None, topology: topology::of_whole(source)? })
}

fn kueue_member(source: &Source<'_>, terms: Terms) -> Result<PodPurpose> {
    let total = source.annotation(POD_GROUP_TOTAL);
    let missing_total = || {
        let error = source.metadata.get("annotations").error(format!("lacks {POD_GROUP_TOTAL}"));
        error.with_hint("set it to the number of Pods in the group")
    };
    let declared = DeclaredGroup { terms, total: total.pods(1)?.ok_or_else(missing_total)? };
    let index = source.label(POD_GROUP_POD_INDEX).or(source.label(POD_GROUP_INDEX));
    let index = match source.annotation(POD_GROUP_INDEX_LABEL).text()? {
        "" => index,
        label => source.metadata.get("labels").get(label).or(index),
    };
    let member = member(source, kueue_group(source), source.annotation(ROLE_HASH), index)?;
    Ok(PodPurpose::Member(Box::new(Membership { declared: Some(declared), ..member })))
}

fn volcano_member(source: &Source<'_>, context: &mut Context) -> Result<PodPurpose> {
    let either = |key| source.annotation(key).or(source.label(key));
    let member =
        member(source, source.annotation(VOLCANO_GROUP_NAME), either(VOLCANO_TASK), either(VOLCANO_TASK_INDEX))?;
    let protected = volcano::is_protected(&[source.root], context);
    Ok(PodPurpose::Member(Box::new(Membership { protected, ..member })))
}

fn member<'a>(source: &Source<'a>, group: Field<'a>, role: Field<'a>, index: Field<'a>) -> Result<Membership> {
    Ok(Membership {
        group: group.require(syntax::name)?,
        role: role.parse(syntax::phrase)?.unwrap_or_default(),
        topology: topology::annotated(source.root)?.map(Arc::new),
        index: source.annotation(POD_INDEX).or(index).parse(syntax::phrase)?,
        declared: None,
        done_rank: source.annotation(DONE_RANKS).integer(0..=u32::MAX)?,
        protected: false,
    })
}
