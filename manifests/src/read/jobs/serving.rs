//! Kinds that run until they are deleted.

use super::{Plan, Role, gang};
use crate::Result;
use crate::read::{Context, Source, separation};
use crate::vocabulary::{MAIN, VOLCANO_QUEUE_NAME};

const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const POD_INDEX: &str = "apps.kubernetes.io/pod-index";

pub(super) fn deployment<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "replicas template selector strategy minReadySeconds revisionHistoryLimit paused progressDeadlineSeconds",
    )?;
    let replicas = spec.get("replicas").count(0)?.or(Some(1));
    Ok(Plan { roles: vec![Role::new(MAIN, 1, spec, spec.get("template"))], replicas, ..Plan::default() })
}

/// Unlike a Deployment's, its replicas are one gang.
pub(super) fn stateful_set<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "replicas template selector serviceName ordinals podManagementPolicy updateStrategy minReadySeconds \
         revisionHistoryLimit volumeClaimTemplates persistentVolumeClaimRetentionPolicy",
    )?;
    let count = spec.get("replicas").pods(0)?.unwrap_or(1);
    let mut role = Role::new(MAIN, count, spec, spec.get("template")).indexed_by(POD_INDEX);
    role.ranks.offset = spec.get("ordinals").known("start")?.get("start").count(0)?.unwrap_or(0);
    Ok(Plan { roles: vec![role], ..Plan::default() })
}

pub(super) fn leader_worker_set<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("replicas leaderWorkerTemplate rolloutStrategy startupPolicy networkConfig")?;
    let group = spec.get("leaderWorkerTemplate").known(
        "size leaderTemplate workerTemplate restartPolicy subGroupPolicy volumeClaimTemplates \
         persistentVolumeClaimRetentionPolicy",
    )?;
    let size = group.get("size").pods(1)?.unwrap_or(1);
    let (leader, worker) = (group.get("leaderTemplate"), group.get("workerTemplate"));
    let workers = |name, count| Role::new(name, count, worker, worker).indexed_by(WORKER_INDEX);
    let mut roles = match leader.is_present() {
        true => {
            let (leader, mut workers) = (Role::new("leader", 1, leader, leader), workers("worker", size - 1));
            workers.follow(&leader);
            vec![leader, workers]
        }
        false => vec![workers(MAIN, size)],
    };
    let exclusive = separation::of_group(source.root, context)?;
    roles.iter_mut().for_each(|role| role.exclusive.clone_from(&exclusive));
    let gang = gang::Request { queue: Some(source.annotation(VOLCANO_QUEUE_NAME)), ..gang::Request::default() };
    Ok(Plan { roles, replicas: spec.get("replicas").count(0)?.or(Some(1)), gang: Some(gang), ..Plan::default() })
}
