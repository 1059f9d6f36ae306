//! Job and JobSet.

use usher_engine::model::RankLabels;

use super::{Plan, Role, role_name};
use crate::read::{Context, Source, separation, workload};
use crate::text::{count_indexes, parse_indexes};
use crate::tree::Field;
use crate::vocabulary::{DONE_RANKS, MAIN, MIN_PARALLELISM};
use crate::{Result, limits};

const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
const JOB_FIELDS: &str = "template parallelism completions completionMode suspend activeDeadlineSeconds backoffLimit \
    backoffLimitPerIndex managedBy manualSelector maxFailedIndexes podFailurePolicy podReplacementPolicy selector \
    successPolicy ttlSecondsAfterFinished";
pub(super) const JOB_SET_FIELDS: &str = "replicatedJobs network successPolicy failurePolicy startupPolicy suspend \
    coordinator managedBy ttlSecondsAfterFinished volumeClaimPolicies";

pub(super) fn job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(JOB_FIELDS)?;
    let (parallelism, completions) = sizes(spec)?;
    let count = parallelism.min(completions);
    let mut role = Role::new(MAIN, count, spec, spec.get("template")).indexed_by(COMPLETION_INDEX);
    role.min_count =
        workload::floor(source.annotation(MIN_PARALLELISM), parallelism.into())?.map(|least| least.min(count));

    let status = source.status();
    let (done, indexes) = match spec.get("completionMode").choice(&[("NonIndexed", false), ("Indexed", true)])? {
        Some(true) => {
            let texts = ["completedIndexes", "failedIndexes"].map(|key| status.get(key).lenient());
            let indexes = parse_indexes(&texts, completions).unwrap_or_default();
            (count_indexes(&indexes), indexes)
        }
        _ => (status.get("succeeded").count(0)?.unwrap_or(0), Vec::new()),
    };
    // A pod that is done is replaced for as long as completions are left.
    if parallelism > 1 {
        role.reclaimable = count.saturating_sub(completions.saturating_sub(done));
        // With more completions than pods, an index says nothing of a rank.
        role.done_ranks = if count == completions { indexes } else { Vec::new() };
    }
    let stated = role.template.get("metadata").get("annotations").get(DONE_RANKS);
    if let Some(ranks) = stated.parse(|text| parse_indexes(&[text], count))? {
        role.done_ranks = ranks;
    }
    let deadline = Some(spec.get("activeDeadlineSeconds"));
    Ok(Plan { roles: vec![role], deadline, ..Plan::default() })
}

pub(super) fn job_set<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(JOB_SET_FIELDS)?;
    let roles = spec
        .get("replicatedJobs")
        .filled_list(limits::POD_SETS, |field| replicated_job(field, source.root, source, context))?;
    Ok(Plan { roles, ..Plan::default() })
}

pub(super) fn replicated_job<'a>(
    field: Field<'a>,
    job_set: Field<'a>,
    source: &Source<'a>,
    context: &mut Context,
) -> Result<Role<'a>> {
    field.known("name replicas template groupName dependsOn")?;
    let spec = field.get("template").known("metadata spec")?.get("spec").known(JOB_FIELDS)?;
    let (parallelism, completions) = sizes(spec)?;
    let (replicas, each) = (field.get("replicas").count(0)?.unwrap_or(1), parallelism.min(completions));
    let count = field.pods_within_limit(u64::from(replicas) * u64::from(each))?;
    let mut role = Role::new(role_name(field.get("name"))?, count, field, spec.get("template"));
    role.ranks = job_set_ranks(Some(replicas));
    role.exclusive = separation::of_job(job_set, field.get("template"), each, context)?;

    let mut statuses = source.status().get("replicatedJobsStatus").contents();
    if let Some(status) = statuses.find(|status| status.get("name").lenient() == field.get("name").lenient()) {
        role.reclaimable = status.get("succeeded").count(0)?.filter(|&done| done <= replicas).unwrap_or(0) * each;
    }
    Ok(role)
}

pub(super) fn job_set_ranks(jobs: Option<u32>) -> RankLabels {
    let (index, sub_group_index) = (Some(COMPLETION_INDEX.into()), Some(JOB_INDEX.into()));
    RankLabels { index, offset: 0, sub_group_index, sub_group_count: jobs }
}

/// A Job's parallelism and completions.
fn sizes(spec: Field<'_>) -> Result<(u32, u32)> {
    let parallelism = spec.get("parallelism").pods(0)?.unwrap_or(1);
    Ok((parallelism, spec.get("completions").count(0)?.unwrap_or(parallelism)))
}
