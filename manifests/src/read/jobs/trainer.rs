//! Kubeflow Trainer's TrainJob and its runtimes. A request puts the two together.

use serde_json::{Value, json};
use usher_engine::model::{
    Key, Kind, MlPolicy, MpiPolicy, Name, PodPatch, ReplicatedJob, TrainJob, TrainingRuntime, VolcanoPolicy,
};

use super::batch::{self, JOB_SET_FIELDS};
use super::{Plan, role_name};
use crate::read::{Context, Source, template, topology, volcano};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::{DEFAULT, TRAINER_STEP, VOLCANO_QUEUE_NAME, Words};
use crate::{Result, limits};

const RUNTIME_KINDS: Words<Kind> =
    &[("ClusterTrainingRuntime", Kind::ClusterTrainingRuntime), ("TrainingRuntime", Kind::TrainingRuntime)];
const PATCH_MANAGER: &str = "usher/bridge";
const PATCHED_FIELDS: &str = "nodeSelector affinity tolerations terminationGracePeriodSeconds schedulingGates \
    serviceAccountName volumes initContainers containers imagePullSecrets securityContext";

pub(in crate::read) fn runtime(source: &Source<'_>, context: &mut Context) -> Result<TrainingRuntime> {
    let spec = source.spec("mlPolicy podGroupPolicy template")?;
    let job_set = spec.get("template").required()?.known("metadata spec")?;
    let list = job_set.get("spec").known(JOB_SET_FIELDS)?.get("replicatedJobs");
    let jobs = list.filled_list(limits::POD_SETS, |field| replicated_job(field, source, context))?;
    Field::distinct(list.contents().map(|job| job.get("name")))?;

    let group_policy = spec.get("podGroupPolicy").known("coscheduling volcano")?;
    let volcano = group_policy.get("volcano").optional(|policy| {
        let queue = volcano_queue(job_set)?.unwrap_or(DEFAULT.into());
        Ok(VolcanoPolicy {
            queue,
            topology: volcano::network_topology(policy.known("networkTopology")?.get("networkTopology"))?,
        })
    })?;
    Ok(TrainingRuntime { policy: spec.get("mlPolicy").optional(ml_policy)?, jobs, volcano })
}

pub(super) fn train_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "runtimeRef trainer initializer runtimePatches suspend activeDeadlineSeconds managedBy labels annotations \
         podTemplateOverrides podSpecOverrides",
    )?;
    let reference = spec.get("runtimeRef").required()?.known("name kind apiGroup")?;
    let kind = reference.get("kind").choice(RUNTIME_KINDS)?.unwrap_or(Kind::ClusterTrainingRuntime);
    let namespace = if kind.is_namespaced() { source.key.namespace.clone() } else { Name::default() };
    let trainer = spec.get("trainer").known("numNodes resourcesPerNode numProcPerNode image command args env")?;
    let statuses = source.status().get("jobsStatus").contents();
    let succeeded = |status: Field<'_>| {
        Ok((Name::new(status.get("name").lenient()), status.get("succeeded").count(0)?.unwrap_or(0)))
    };
    let mut job = TrainJob {
        runtime: (kind, Key { namespace, name: reference.get("name").require(syntax::name)? }),
        nodes: trainer.get("numNodes").pods(0)?,
        resources_per_node: template::requirements(trainer.get("resourcesPerNode"))?,
        patches: Vec::new(),
        volcano_queue: spec.get("annotations").get(VOLCANO_QUEUE_NAME).parse(syntax::name)?,
        succeeded: statuses.map(succeeded).collect::<Result<_>>()?,
    };
    add_overrides(spec, &mut job, context)?;
    add_patches(spec.get("runtimePatches"), &mut job, context)?;
    let deadline = Some(spec.get("activeDeadlineSeconds"));
    Ok(Plan { train_job: Some(Box::new(job)), deadline, ..Plan::default() })
}

/// The pod template of a replicated job, in usher's own entry of a TrainJob's `runtimePatches`.
pub(super) fn patched_template<'v>(job: &'v mut Value, role: &str) -> Option<&'v mut Value> {
    let patches = job.get_mut("spec")?.as_object_mut()?.entry("runtimePatches").or_insert(json!([]));
    let empty = json!({"template": {"spec": {"replicatedJobs": []}}});
    let own = item_with(patches, "manager", json!({"manager": PATCH_MANAGER, "trainingRuntimeSpec": empty}))?;
    let jobs = own.pointer_mut("/trainingRuntimeSpec/template/spec/replicatedJobs")?;
    let new = json!({"name": role, "template": {"spec": {"template": {}}}});
    item_with(jobs, "name", new)?.pointer_mut("/template/spec/template")
}

/// The item that has the same `key` as `new`, which is added if there is none.
fn item_with<'v>(list: &'v mut Value, key: &str, new: Value) -> Option<&'v mut Value> {
    let items = list.as_array_mut()?;
    let at = items.iter().position(|item| item[key] == new[key]).unwrap_or(items.len());
    items.extend((at == items.len()).then_some(new));
    items.get_mut(at)
}

fn replicated_job<'a>(field: Field<'a>, source: &Source<'a>, context: &mut Context) -> Result<ReplicatedJob> {
    let role = batch::replicated_job(field, source.root.get("spec").get("template"), source, context)?;
    template::report_times(role.template, Some(source), context);
    let (pod_set, job) = (role.pod_set(context)?, field.get("template"));
    Ok(ReplicatedJob {
        name: pod_set.name,
        replicas: role.ranks.sub_group_count.unwrap_or(1),
        parallelism: job.get("spec").get("parallelism").pods(0)?.unwrap_or(1),
        is_trainer: job.get("metadata").get("labels").get(TRAINER_STEP).lenient() == "trainer",
        template: pod_set.template,
        separation: pod_set.separation,
        topology: pod_set.topology.as_deref().cloned().unwrap_or_default(),
        priority_class: role.template.get("spec").get("priorityClassName").parse(syntax::name)?,
    })
}

fn ml_policy(field: Field<'_>) -> Result<MlPolicy> {
    let mpi = |mpi: Field<'_>| Ok(MpiPolicy { launcher_is_node: mpi.get("runLauncherAsNode").is_true()? });
    field.known("numNodes torch mpi flux jax xgboost")?;
    Ok(MlPolicy { nodes: field.get("numNodes").pods(0)?.unwrap_or(1), mpi: field.get("mpi").optional(mpi)? })
}

fn volcano_queue(job_set: Field<'_>) -> Result<Option<Name>> {
    job_set.get("metadata").get("annotations").get(VOLCANO_QUEUE_NAME).parse(syntax::name)
}

fn add_patches(list: Field<'_>, job: &mut TrainJob, context: &mut Context) -> Result<()> {
    list.at_most(limits::GROUP_ENTRIES)?;
    for entry in list.items()? {
        let runtime = entry.known("manager time trainingRuntimeSpec")?.get("trainingRuntimeSpec").known("template")?;
        let job_set = runtime.get("template").known("metadata spec")?;
        job.volcano_queue = volcano_queue(job_set)?.or(job.volcano_queue.take());
        job.patches.extend(job_set.get("spec").known("replicatedJobs")?.get("replicatedJobs").list(
            limits::POD_SETS,
            |patched| {
                let job = patched
                    .known("name template")?
                    .get("template")
                    .known("metadata spec")?
                    .get("spec")
                    .known("template")?;
                let pod = job.get("template").known("metadata spec")?;
                patch(patched.get("name"), pod, pod.get("spec").known(PATCHED_FIELDS)?, context)
            },
        )?);
    }
    Ok(())
}

/// What Trainer had for patches until `runtimePatches`.
fn add_overrides(spec: Field<'_>, job: &mut TrainJob, context: &mut Context) -> Result<()> {
    let list = spec.get("podTemplateOverrides").or(spec.get("podSpecOverrides"));
    list.at_most(limits::GROUP_ENTRIES)?;
    for entry in list.items()? {
        let pod_spec = match list.key() {
            "podTemplateOverrides" => entry.known("targetJobs metadata spec")?.get("spec").known(PATCHED_FIELDS)?,
            _ => entry.known_in(&["targetJobs", PATCHED_FIELDS])?,
        };
        let patched = |target: Field<'_>| patch(target.get("name"), entry, pod_spec, context);
        job.patches.extend(entry.get("targetJobs").list(limits::POD_SETS, patched)?);
    }
    Ok(())
}

fn patch(name: Field<'_>, pod: Field<'_>, spec: Field<'_>, context: &mut Context) -> Result<PodPatch> {
    let rules = template::node_rules(spec, context)?;
    template::report_affinity(spec.get("affinity"), context);
    Ok(PodPatch {
        job: role_name(name)?,
        selector: rules.selector,
        affinity: rules.affinity,
        tolerations: rules.tolerations,
        grace: spec.get("terminationGracePeriodSeconds").seconds(0)?,
        topology: topology::annotated(pod)?,
    })
}
