//! What a Workload shows and says, for states that are hard to reach on a cluster.

use serde_json::{Value, json};
use usher_api::wire::CheckState;
use usher_engine::model::Timestamp;
use usher_replay::view::{AdmissionView, AssignmentView, WorkloadState, WorkloadView};

use super::checks::answers;
use super::job::workload_name;
use super::spec::pod_set_name;
use super::status::Standing;

fn reserved(attempt: u32, check: &str) -> WorkloadView {
    let main = AssignmentView { name: "main".into(), count: 2, ..AssignmentView::default() };
    WorkloadView {
        state: WorkloadState::QuotaReserved,
        attempt,
        admission: Some(AdmissionView { pod_set_assignments: vec![main], ..AdmissionView::default() }),
        admission_checks: [("budget".to_owned(), check.to_owned())].into(),
        ..WorkloadView::default()
    }
}

fn admitted(check: &str, unchecked_pods: u64) -> WorkloadView {
    WorkloadView { state: WorkloadState::Admitted, unchecked_pods, ..reserved(1, check) }
}

fn shown(view: &WorkloadView, stated: &Value) -> Value {
    let pod_sets = &json!([{"name": "main"}, {"name": "idle"}]);
    Standing { view, pod_sets, spent_checks: &[], is_v1beta1: false, now: Timestamp(1500) }.status(stated)
}

fn answered(mut status: Value, state: &str) -> Value {
    status["admissionChecks"][0]["state"] = state.into();
    status["admissionChecks"][0]["podSetUpdates"] = json!([{"name": "main"}]);
    status
}

fn heard(status: &Value, view: &WorkloadView) -> Vec<CheckState> {
    answers(status, view).into_iter().filter_map(|(_, answer)| answer.state).collect()
}

#[test]
fn an_answer_counts_only_for_the_reservation_that_it_was_given_to() {
    let (first, second) = (reserved(1, "Pending"), reserved(2, "Pending"));
    let status = answered(shown(&first, &Value::Null), "Ready");
    assert_eq!((heard(&status, &first), heard(&status, &second)), (vec![CheckState::Ready], vec![]));
    let entry = &shown(&second, &status)["admissionChecks"][0];
    assert_eq!((&entry["state"], &entry["podSetUpdates"]), (&json!("Pending"), &Value::Null));
}

#[test]
fn an_answer_that_comes_before_the_reservation_counts_for_it() {
    let waiting = WorkloadView::default();
    let status = answered(shown(&waiting, &shown(&reserved(1, "Pending"), &Value::Null)), "Ready");
    assert_eq!(shown(&waiting, &status), status);
    assert_eq!(heard(&status, &reserved(2, "Pending")), [CheckState::Ready]);
}

#[test]
fn added_pods_need_an_answer_of_their_own_and_its_refusal_spares_the_others() {
    let (running, growing) = (admitted("Ready", 0), admitted("Pending", 1));
    let status = shown(&running, &answered(shown(&reserved(1, "Pending"), &Value::Null), "Ready"));
    assert_eq!(heard(&status, &growing), []);
    let asked = shown(&growing, &status);
    assert_eq!(asked["admissionChecks"][0]["state"], "Pending");
    assert_eq!(asked["admissionChecks"][0]["podSetUpdates"], json!([{"name": "main"}]));
    let refused = answered(asked, "Rejected");
    assert_eq!((heard(&refused, &growing), heard(&refused, &running)), (vec![CheckState::Rejected], vec![]));
}

#[test]
fn an_entry_that_no_controller_has_written_follows_usher() {
    let (status, passed) = (shown(&reserved(1, "Pending"), &Value::Null), reserved(1, "Ready"));
    assert_eq!(heard(&status, &passed), []);
    assert_eq!(shown(&passed, &status)["admissionChecks"][0]["state"], "Ready");
}

#[test]
fn what_other_writers_have_put_in_a_status_stays() {
    let (condition, entry) = (json!({"type": "Billed", "status": "True"}), json!({"name": "other", "state": "Retry"}));
    let view = reserved(1, "Pending");
    let status = shown(&view, &json!({"conditions": [condition], "admissionChecks": [entry]}));
    assert_eq!((&status["conditions"][0], &status["admissionChecks"][0]), (&condition, &entry));
    assert_eq!((heard(&status, &view), &shown(&view, &status)), (vec![], &status));
}

#[test]
fn each_pod_set_has_an_assignment() {
    let assignments = shown(&admitted("Ready", 0), &Value::Null)["admission"]["podSetAssignments"].take();
    assert_eq!(assignments, json!([{"name": "main", "count": 2}, {"name": "idle", "count": 0}]));
}

#[test]
fn names_are_those_that_kueue_gives_or_allows() {
    // `printf 'Job\nbatch\ntrain\n1234' | sha1sum`
    assert_eq!(workload_name("batch", "Job", "train", "1234"), "job-train-199b9");
    assert_eq!(workload_name("batch", "Job", &"n".repeat(253), "1234").len(), 253);
    let names = ["worker", "Worker", "gpu_group", "gpu.group", "-", &"w".repeat(70)].map(pod_set_name);
    assert_eq!(names[0], "worker");
    for (at, name) in names.iter().enumerate() {
        let is_label = name.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
        assert!(is_label && name.len() <= 63 && !name.starts_with('-') && !names[..at].contains(name), "{name}");
    }
}
