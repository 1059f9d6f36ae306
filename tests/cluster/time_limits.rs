//! Both sides agree that a Job which ran for too long has failed.

use serde_json::json;
use usher_replay::view::WorkloadState::Finished;

use super::api::items;
use super::objects::*;
use super::process::until;
use super::testbed::Testbed;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn a_job_that_passes_either_kind_of_time_limit_fails() {
    let testbed = Testbed::new(TWO_RACKS, 100).with_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    let (mut annotated, mut native) = (job("a/annotated", 2, 1), job("a/native", 2, 1));
    annotated["metadata"]["annotations"] = json!({"usher/time-limit": "3s"});
    native["spec"]["activeDeadlineSeconds"] = 3.into();
    for (name, job) in [("a/annotated", annotated), ("a/native", native)] {
        testbed.api.create(&job);
        let failure = until("the Job to fail", || {
            let job = testbed.api.get(&format!("Job/{name}"));
            items(&job["status"]["conditions"]).iter().find(|condition| condition["type"] == "Failed").cloned()
        });
        assert_eq!(failure["reason"], "DeadlineExceeded");
        let view = testbed.wait_for_state(name, Finished);
        assert_eq!((view.time_limit.as_deref(), &*view.finished.unwrap().outcome), (Some("3s"), "Failed"));
    }
    testbed.assert_log_verifies();
}
