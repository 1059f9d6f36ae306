//! A job's roles, each of which becomes a PodSet.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use usher_engine::model::{Container, Exclusive, Name, PodSet, PodTemplate, RankLabels};

use super::Plan;
use crate::read::{Context, Source, separation, template, topology, workload};
use crate::text::{count_indexes, syntax};
use crate::tree::Field;
use crate::vocabulary::PODSET_GROUP;
use crate::{Result, limits};

/// A PodSet to be.
pub(super) struct Role<'a> {
    pub(super) name: Name,
    pub(super) count: u32,
    pub(super) min_count: Option<u32>,
    pub(super) reclaimable: u32,
    pub(super) done_ranks: Vec<Range<u32>>,
    /// Where it is written.
    pub(super) field: Field<'a>,
    pub(super) template: Field<'a>,
    pub(super) annotations: Field<'a>,
    /// Stands for `template`, for a kind that states its pods in fields of its own.
    pub(super) composed: Option<PodTemplate>,
    /// Containers that the job's controller adds to the template.
    pub(super) added: Vec<Container>,
    pub(super) ranks: RankLabels,
    pub(super) exclusive: Option<Exclusive>,
    /// These three are as in [`JobRole`](super::JobRole). Without an `id`, the name serves.
    pub(super) id: Option<Name>,
    pub(super) is_elastic: bool,
    pub(super) implied: Option<Value>,
}

impl<'a> Role<'a> {
    pub(super) fn new(name: impl Into<Name>, count: u32, field: Field<'a>, template: Field<'a>) -> Self {
        let (done_ranks, composed, added, ranks) = Default::default();
        let annotations = template.get("metadata").get("annotations");
        Role {
            name: name.into(),
            count,
            min_count: None,
            reclaimable: 0,
            done_ranks,
            field,
            template,
            annotations,
            composed,
            added,
            ranks,
            exclusive: None,
            id: None,
            is_elastic: false,
            implied: None,
        }
    }

    pub(super) fn indexed_by(mut self, label: &str) -> Self {
        self.ranks.index = Some(label.into());
        self
    }

    /// Has its indexes start at 1, after a leader's. In a PodSet group, the group accounts for the leader.
    pub(super) fn follow(&mut self, leader: &Role<'_>) {
        self.ranks.offset = u32::from(!leader.annotations.get(PODSET_GROUP).is_present());
    }

    /// Pods that are done and whose ranks are not known count as the highest.
    pub(super) fn is_done(&self, rank: u32) -> bool {
        let unnamed = self.reclaimable.saturating_sub(count_indexes(&self.done_ranks));
        self.done_ranks.iter().any(|ranks| ranks.contains(&rank)) || rank >= self.count - unnamed
    }

    pub(super) fn pod_set(&self, context: &mut Context) -> Result<PodSet> {
        let mut template = self.composed.clone().map_or_else(|| pod_template(self.template, context), Ok)?;
        template.containers.extend_from_slice(&self.added);
        let mut request = topology::of_annotations(self.annotations)?;
        if self.ranks != RankLabels::default() {
            let ranks = &mut request.get_or_insert_default().ranks;
            *ranks = RankLabels { offset: ranks.offset.max(self.ranks.offset), ..self.ranks.clone() };
        }
        Ok(PodSet {
            min_count: self.min_count,
            reclaimable: self.reclaimable,
            done_ranks: self.done_ranks.as_slice().into(),
            topology: request.map(Arc::new),
            separation: separation::of_template(self.template, self.exclusive.clone())?,
            ..PodSet::new(self.name.clone(), self.count, context.share(template))
        })
    }
}

/// Reads a template that pods will be made from, and which so needs a container.
pub(in crate::read) fn pod_template(field: Field<'_>, context: &mut Context) -> Result<PodTemplate> {
    let template = template::read(field, context)?;
    if template.containers.is_empty() {
        Err(field.get("spec").get("containers").error("is required"))
    } else {
        Ok(template)
    }
}

/// Kueue lower-cases the names of roles.
pub(super) fn role_name(field: Field<'_>) -> Result<Name> {
    field.require(|name| syntax::short_name(&name.to_ascii_lowercase()))
}

pub(super) fn pod_sets(plan: &Plan<'_>, source: &Source<'_>, context: &mut Context) -> Result<Vec<PodSet>> {
    if plan.roles.len() > limits::POD_SETS {
        let message = format!("gives {} PodSets; the limit is {}", plan.roles.len(), limits::POD_SETS);
        return Err(source.root.get("spec").error(message).past_limit());
    }
    let pod_sets = plan.roles.iter().map(|role| role.pod_set(context)).collect::<Result<Vec<_>>>()?;
    workload::check_pod_sets(&pod_sets, plan.roles.iter().map(|role| role.field))?;
    for (pod_set, role) in pod_sets.iter().zip(&plan.roles) {
        check_group(pod_set, &pod_sets, role.annotations.get(PODSET_GROUP))?;
        template::report_times(role.template, Some(source), context);
    }
    Ok(pod_sets)
}

/// A job's PodSet group is a leader and its workers, who ask for the same level.
fn check_group(pod_set: &PodSet, all: &[PodSet], field: Field<'_>) -> Result<()> {
    let Some(request) = pod_set.topology.as_deref().filter(|request| request.group.is_some()) else { return Ok(()) };
    let members = all.iter().filter_map(|other| Some((other.count, other.topology.as_deref()?)));
    match members.filter(|(_, other)| other.group == request.group).collect::<Vec<_>>()[..] {
        [(one, _), (other, _)] if one != 1 && other != 1 => {
            Err(field.error("one PodSet of a group must have a single pod"))
        }
        [(_, one), (_, other)] if one.compactness != other.compactness => {
            Err(field.error("both PodSets of a group must ask for the same level"))
        }
        [_, _] => Ok(()),
        ref members => Err(field.error(format!("a group needs 2 PodSets, and this one has {}", members.len()))),
    }
}
