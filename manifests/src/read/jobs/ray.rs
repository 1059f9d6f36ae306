//! RayCluster, RayJob and RayService.

use serde_json::json;
use usher_engine::model::{CPU, Container, MEMORY, Outcome, PodTemplate, Quantity, Requirements, Resources};

use super::{Plan, Role, gang, role_name};
use crate::read::{Context, Source, template};
use crate::tree::Field;
use crate::vocabulary::{VOLCANO_SCHEDULER, Words};
use crate::{Result, limits};

pub(super) const SCHEDULER: &str = "ray.io/scheduler-name";

const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
const HOST_INDEX: &str = "ray.io/replica-host-index";
const SUBMITTER: &str = "ray-job-submitter";

#[derive(Clone, Copy)]
enum Submitter {
    OwnPod,
    Sidecar,
    None,
}

const SUBMITTERS: Words<Submitter> = &[
    ("K8sJobMode", Submitter::OwnPod),
    ("SidecarMode", Submitter::Sidecar),
    ("HTTPMode", Submitter::None),
    ("InteractiveMode", Submitter::None),
];

pub(super) fn cluster<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    Ok(Plan { roles: roles(source.root.get("spec"), context)?, gang: Some(gang(source)), ..Plan::default() })
}

pub(super) fn service<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "rayClusterConfig serveConfigV2 serveService upgradeStrategy excludeHeadPodFromServeSvc suspend managedBy \
         rayClusterDeletionDelaySeconds serviceUnhealthySecondThreshold deploymentUnhealthySecondThreshold",
    )?;
    let mut roles = roles(spec.get("rayClusterConfig").required()?, context)?;
    // An upgrade runs a second cluster beside the first.
    roles.iter_mut().for_each(|role| role.is_elastic = true);
    Ok(Plan { roles, gang: Some(gang(source)), ..Plan::default() })
}

pub(super) fn job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "rayClusterSpec submissionMode submitterPodTemplate submitterConfig clusterSelector entrypoint \
         entrypointNumCpus entrypointNumGpus entrypointResources activeDeadlineSeconds backoffLimit deletionPolicy \
         deletionStrategy jobId managedBy metadata preRunningDeadlineSeconds runtimeEnvYAML shutdownAfterJobFinishes \
         suspend ttlSecondsAfterFinished",
    )?;
    if spec.get("clusterSelector").has_content() {
        return Ok(Plan {
            skipped: Some("it runs on an existing RayCluster, which holds the quota"),
            ..Plan::default()
        });
    }
    let mut roles = roles(spec.get("rayClusterSpec").required()?, context)?;
    let resources = Requirements { requests: sized(500, 200), limits: sized(1000, 1024) };
    let submitter = Container { name: SUBMITTER.into(), resources, sidecar: false };
    match spec.get("submissionMode").choice(SUBMITTERS)?.unwrap_or(Submitter::OwnPod) {
        Submitter::OwnPod => {
            let template = spec.get("submitterPodTemplate");
            let implied = PodTemplate { containers: vec![submitter], ..PodTemplate::default() };
            roles.push(Role {
                composed: (!template.is_present()).then_some(implied),
                implied: Some(submitter_template(roles[0].template)),
                ..Role::new("submitter", 1, template, template)
            });
        }
        Submitter::Sidecar => roles[0].added.push(submitter),
        Submitter::None => {}
    }
    let deadline = Some(spec.get("activeDeadlineSeconds"));
    let unsuspendable = (!spec.get("shutdownAfterJobFinishes").is_true()?)
        .then_some("spec.shutdownAfterJobFinishes: must be true, or KubeRay cannot suspend the job");
    Ok(Plan { roles, deadline, unsuspendable, gang: Some(gang(source)), ..Plan::default() })
}

pub(super) fn outcome(status: Field<'_>) -> Option<Outcome> {
    let has_ended = matches!(status.get("jobDeploymentStatus").lenient(), "Complete" | "Failed" | "ValidationFailed");
    has_ended.then_some(if status.get("jobStatus").lenient() == "SUCCEEDED" {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    })
}

/// As KubeRay makes it, with the head's image.
fn submitter_template(head: Field<'_>) -> serde_json::Value {
    let image = head.at("spec.containers").contents().next().map(|container| container.get("image").lenient());
    let resources = json!({"requests": {CPU: "500m", MEMORY: "200Mi"}, "limits": {CPU: "1", MEMORY: "1Gi"}});
    let container = json!({"name": SUBMITTER, "image": image, "resources": resources});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

/// The head, and then the worker groups.
fn roles<'a>(spec: Field<'a>, context: &mut Context) -> Result<Vec<Role<'a>>> {
    spec.known(
        "headGroupSpec workerGroupSpecs enableInTreeAutoscaling autoscalerOptions rayVersion suspend managedBy \
         authOptions gcsFaultToleranceOptions headServiceAnnotations historyServerOptions networkPolicy tlsOptions \
         upgradeStrategy",
    )?;
    let field = spec.get("headGroupSpec").required()?;
    field.known("template rayStartParams serviceType headService enableIngress ingressOptions resources labels")?;
    let mut head = Role::new("head", 1, field, field.get("template").required()?);
    let autoscales = spec.get("enableInTreeAutoscaling").is_true()?;
    if autoscales {
        let stated = spec.get("autoscalerOptions").get("resources").optional(template::requirements)?;
        let resources = stated.unwrap_or(Requirements { requests: sized(500, 512), limits: sized(500, 512) });
        head.added.push(Container { name: "autoscaler".into(), resources, sidecar: false });
    }
    context.unsupported(spec.get("gcsFaultToleranceOptions"), "no quota is kept for the job that cleans up Redis");
    let workers = spec
        .get("workerGroupSpecs")
        .list(limits::POD_SETS, |group| Ok(Role { is_elastic: autoscales, ..worker_group(group)? }))?;
    Ok([head].into_iter().chain(workers).collect())
}

fn worker_group(field: Field<'_>) -> Result<Role<'_>> {
    field.known(
        "groupName replicas numOfHosts template minReplicas maxReplicas rayStartParams scaleStrategy suspend \
         idleTimeoutSeconds priority resources labels",
    )?;
    let (least, most) = (field.get("minReplicas").count(0)?.unwrap_or(0), field.get("maxReplicas").count(0)?);
    let replicas = field.get("replicas").count(0)?.unwrap_or(0).min(most.unwrap_or(u32::MAX)).max(least);
    let replicas = if field.get("suspend").is_true()? { 0 } else { replicas };
    let hosts = field.get("numOfHosts").count(0)?.unwrap_or(1).max(1);
    let count = field.pods_within_limit(u64::from(replicas) * u64::from(hosts))?;
    let mut role = Role::new(role_name(field.get("groupName"))?, count, field, field.get("template"));
    if hosts > 1 {
        role = role.indexed_by(HOST_INDEX);
        (role.ranks.sub_group_index, role.ranks.sub_group_count) = (Some(REPLICA_INDEX.into()), Some(replicas));
    }
    Ok(role)
}

fn gang<'a>(source: &Source<'a>) -> gang::Request<'a> {
    let queue = source.label("volcano.sh/queue-name");
    gang::Request {
        is_chosen: source.label(SCHEDULER).lenient() == VOLCANO_SCHEDULER || queue.has_content(),
        queue: Some(queue),
        priority_class: Some(source.label("ray.io/priority-class-name")),
        ..gang::Request::default()
    }
}

/// For the containers that KubeRay adds.
fn sized(millicores: u32, mebibytes: u64) -> Resources {
    let cpu = Quantity::from_nanos(u128::from(millicores) * 1_000_000).unwrap_or_default();
    [(CPU, cpu), (MEMORY, Quantity::whole(mebibytes << 20))].into_iter().collect()
}
