//! Runs that pass their time limits.

use serde_json::json;
use usher_replay::view::WorkloadState::{Evicting, Finished};

use super::harness::*;
use super::jobs::job;
use crate::cluster::Resource;

/// Rather than wait for a limit, a test lowers it under a run.
fn run_out_of_time(harness: &mut Harness, resource: Resource, name: &str) {
    let limit = json!({"metadata": {"annotations": {"usher/time-limit": "1ms"}}});
    harness.fake_cluster().patch(resource, &key(name), &limit);
    while harness.state(name) != Some(Evicting) {
        harness.settle();
    }
    harness.run_jobs();
}

#[test]
fn a_jobs_deadline_is_its_time_limit() {
    let (mut harness, mut job) = (Harness::new(1, 1), job("j", 1));
    job["spec"]["activeDeadlineSeconds"] = 3600.into();
    harness.create(batch_jobs(), job);
    assert_eq!(harness.workload("j").unwrap().time_limit.as_deref(), Some("1h"));
}

#[test]
fn a_job_that_passes_its_time_limit_fails_in_the_cluster() {
    let mut harness = Harness::new(1, 1);
    harness.create(batch_jobs(), job("j", 1));
    run_out_of_time(&mut harness, batch_jobs(), "j");
    assert_eq!(harness.job("j")["status"]["conditions"][0]["type"], "Failed");
    assert_eq!(harness.state("j"), Some(Evicting));
    harness.remove(&harness.stopping("j")[0]);
    assert_eq!(harness.workload("j").unwrap().finished.unwrap().outcome, "Failed");
}

#[test]
fn a_pod_group_that_has_passed_its_time_limit_does_not_run_again_with_new_pods() {
    let mut harness = Harness::new(1, 1);
    harness.create(Resource::PodGroup, pod_group("v", 1));
    harness.add([volcano_member("v-0")]);
    run_out_of_time(&mut harness, Resource::PodGroup, "v");
    harness.remove("v-0");
    harness.add([volcano_member("v-0")]);
    assert_eq!((harness.state("v"), harness.running("v")), (Some(Finished), Vec::new()));
    assert_eq!(harness.reason("v-0"), "TimeLimitExceeded");
}
