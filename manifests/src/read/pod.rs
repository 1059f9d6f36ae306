//! A Pod: a workload of its own, a member of a gang, or something that takes room on a node.

use std::sync::Arc;

use usher_engine::model::{
    Change, DeclaredGroup, Membership, Name, Observed, Origin, Outcome, Pod, PodPhase, PodPurpose, PodSet, PodTemplate,
    Spec, Terms, WorkloadSpec,
};

use super::{Context, Source, jobs, owner, template, topology, volcano};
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
        let is_bound = source.root.get("spec").get("nodeName").has_content();
        let why = match is_bound {
            true => "it was placed by topology, so its Workload holds its room".to_owned(),
            false => format!("it is on no node, and {}", jobs::why_unmanaged(source)),
        };
        return Ok(Reading::Skipped(why));
    }
    let template = template::of_pod(source.root, context)?;
    let template = context.share(template);
    let as_pod = |purpose| {
        let phase = phase(source, &purpose);
        source.apply(Spec::Pod(Pod { template: Arc::clone(&template), phase, purpose }))
    };
    let outside = node.map(|node| as_pod(PodPurpose::Outside { node }).map(Box::new)).transpose()?;
    let class = source.root.get("spec").get("priorityClassName");
    let (change, reading): (_, fn(OwnedChanges) -> Reading) = match management {
        Management::KueueMember => (Some(as_pod(kueue_member(source, jobs::terms(source, class)?)?)?), Reading::Part),
        Management::VolcanoMember => (Some(as_pod(volcano_member(source, context)?)?), Reading::Part),
        Management::KueueAlone => (Some(alone(source, jobs::terms(source, class)?, &template, false)?), Reading::Job),
        Management::VolcanoAlone => {
            let terms = volcano::terms(source, source.annotation(VOLCANO_QUEUE_NAME), class)?;
            (Some(alone(source, terms, &template, volcano::is_protected(&[source.root], context))?), Reading::Job)
        }
        Management::Unmanaged => {
            // It has its node already, so nothing that it asks for is passed over.
            context.notices.clear();
            (outside.as_deref().cloned(), Reading::Part)
        }
    };
    Ok(reading(OwnedChanges { changes: change.into_iter().collect(), outside }))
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
        false if source.root.get("spec").get("schedulerName").text()? == "volcano" => Management::VolcanoAlone,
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

fn phase(source: &Source<'_>, purpose: &PodPurpose) -> PodPhase {
    let is_member = matches!(purpose, PodPurpose::Member(_));
    match source.status().get("phase").lenient() {
        "Succeeded" => PodPhase::Succeeded,
        "Failed" => PodPhase::Lost,
        "Unknown" if is_member => PodPhase::Lost,
        _ if is_member && source.metadata.get("deletionTimestamp").has_content() => PodPhase::Lost,
        _ => PodPhase::Live,
    }
}

fn alone(source: &Source<'_>, terms: Terms, template: &Arc<PodTemplate>, protected: bool) -> Result<Change> {
    let request = topology::annotated(source.root)?;
    topology::check_slices(request.as_ref(), 1, source.metadata.get("annotations"))?;
    let (template, topology) = (Arc::clone(template), request.map(Arc::new));
    let pod_sets = vec![PodSet { topology, protected, ..PodSet::new(MAIN, 1, template) }];
    let spec = WorkloadSpec { terms, active: true, pod_sets, min_total: None, topology: topology::of_whole(source)? };
    let finished: Option<Outcome> = source.status().get("phase").choice(OUTCOMES).ok().flatten();
    let observed = finished.map(|_| Box::new(Observed { finished, ..Observed::default() }));
    Ok(Change::Submit { workload: source.workload(Origin::Job(owner("Pod", &source.key)), spec)?, observed })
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
        protected: false,
    })
}
