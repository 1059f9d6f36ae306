//! AppWrapper, whose pods are those of the objects that it wraps.

use usher_engine::model::{Outcome, RankLabels};

use super::ending::holds;
use super::{JobKind, Plan, Role};
use crate::read::{Context, Source, template};
use crate::text::{quoted, syntax};
use crate::tree::Field;
use crate::{Result, limits};

const INDEX_LABEL: &str = "workload.codeflare.dev.appwrapper/tas-pod-index-label";
const SUB_GROUP_LABEL: &str = "workload.codeflare.dev.appwrapper/tas-sub-group-index-label";
const SUB_GROUP_COUNT: &str = "workload.codeflare.dev.appwrapper/tas-sub-group-count";

pub(super) fn app_wrapper<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let list = source.spec("components suspend managedBy")?.get("components");
    list.at_most(limits::COMPONENTS)?;
    let mut roles = Vec::new();
    for component in list.required()?.items()? {
        let declared = component.known("template podSets podSetInfos annotations")?.get("podSets");
        roles.extend(match declared.has_content() {
            true => declared.list(limits::POD_SETS, |pod_set| declared_role(pod_set, component, context))?,
            false => inferred_roles(component, source, context)?,
        });
    }
    if roles.is_empty() {
        return Err(list.error("has no pods").with_hint("declare a component's podSets"));
    }
    for (at, role) in roles.iter_mut().enumerate() {
        role.id = Some(at.to_string().into());
        role.name =
            syntax::short_name(&format!("{}-{at}", source.key.name)).unwrap_or_else(|_| format!("pods-{at}").into());
    }
    Ok(Plan { roles, ..Plan::default() })
}

pub(super) fn outcome(status: Field<'_>) -> Option<Outcome> {
    match status.get("phase").lenient() {
        "Succeeded" => Some(Outcome::Succeeded),
        "Failed" if !holds(status, "ResourcesDeployed") => Some(Outcome::Failed),
        _ => None,
    }
}

fn declared_role<'a>(field: Field<'a>, component: Field<'a>, context: &mut Context) -> Result<Role<'a>> {
    let path = field.known("path replicas annotations")?.get("path").required()?;
    let nowhere = || path.error(format!("{} leads to no pod template of the component", quoted(path.lenient())));
    let template = follow(component, path.text()?).filter(|found| found.get("spec").is_map()).ok_or_else(nowhere)?;
    let annotations = field.get("annotations");
    let ranks = RankLabels {
        index: annotations.get(INDEX_LABEL).parse(syntax::label_key)?,
        offset: 0,
        sub_group_index: annotations.get(SUB_GROUP_LABEL).parse(syntax::label_key)?,
        sub_group_count: annotations.get(SUB_GROUP_COUNT).count(0)?,
    };
    Ok(Role { ranks, ..role(field, field.get("replicas").pods(0)?.unwrap_or(1), template, context)? })
}

fn inferred_roles<'a>(component: Field<'a>, source: &Source<'a>, context: &mut Context) -> Result<Vec<Role<'a>>> {
    let object = component.get("template").required()?;
    let (api_version, kind) = (object.get("apiVersion").text()?, object.get("kind").text()?);
    if (api_version, kind) == ("v1", "Pod") {
        return Ok(vec![role(object, 1, object, context)?]);
    }
    let Some(job) = JobKind::built_in().iter().find(|job| job.kind == kind && job.api_version == api_version) else {
        return Ok(Vec::new());
    };
    let mut plan = job.plan(&source.inner(object, source.key.name.clone()), context)?;
    if plan.train_job.is_some() {
        return Err(component.get("podSets").error("is required, since a TrainJob has no pod template of its own"));
    }
    for role in &mut plan.roles {
        role.count = role.field.pods_within_limit(u64::from(role.count) * u64::from(plan.replicas.unwrap_or(1)))?;
    }
    Ok(plan.roles)
}

/// `template` may be a whole Pod.
fn role<'a>(field: Field<'a>, count: u32, template: Field<'a>, context: &mut Context) -> Result<Role<'a>> {
    let composed = template.get("kind").is_present().then(|| template::of_pod(template, context)).transpose()?;
    Ok(Role { composed, ..Role::new("", count, field, template) })
}

/// Follows a path such as `template.spec.workerGroupSpecs[0].template`.
fn follow<'a>(from: Field<'a>, path: &'a str) -> Option<Field<'a>> {
    path.split(['.', '[']).try_fold(from, |field, step| match step.strip_suffix(']') {
        Some(index) => field.contents().nth(index.parse().ok()?),
        None => Some(field.get(step)),
    })
}
