//! The labels that pods will have, with those that their controllers add, and which selectors may match them.
//!
//! Where a value is not known, a selector is taken to match. That can only keep more pods apart.
//! The table of added labels is part of the rules: changing it changes decisions.

use super::Pods;
use crate::model::{Expression, GROUP_KEY, JOB_KEY, Operator, Origin, PodSet, Selector, Workload};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Value<'a> {
    Absent,
    Is(&'a str),
    /// Anything that starts like this.
    Like(&'a str),
    AnyBut(&'a str),
}

const ANY: Value = Value::Like("");

impl<'a> Pods<'a> {
    pub(super) fn label(self, key: &str) -> Value<'a> {
        let (workload, pod_set) = match self {
            Pods::Of(workload, index) => (workload, &workload.spec.pod_sets[index]),
            Pods::Outside(object) => return object.labels.get(key).map_or(Value::Absent, |value| Value::Is(value)),
        };
        let own = self.separation();
        if let Some(value) = own.labels.get(key) {
            return Value::Is(value);
        }
        let ranks = pod_set.topology.iter().flat_map(|request| [&request.ranks.index, &request.ranks.sub_group_index]);
        let varies = own.varying_labels.binary_search_by(|held| held.as_str().cmp(key)).is_ok()
            || ranks.flatten().any(|label| label == key)
            || own.exclusive.as_ref().is_some_and(|exclusive| exclusive.label() == key);
        added(workload, pod_set, key).unwrap_or(if varies { ANY } else { Value::Absent })
    }

    pub(super) fn may_match(self, selector: &Selector) -> bool {
        let holds = |Expression { key, operator, values }: &Expression| {
            let value = self.label(key);
            match operator {
                Operator::In => values.iter().any(|listed| value.may_be(listed)),
                Operator::NotIn => values.iter().all(|listed| value != Value::Is(listed)),
                Operator::DoesNotExist => !matches!(value, Value::Is(_)),
                Operator::Exists | Operator::Gt | Operator::Lt => value != Value::Absent,
            }
        };
        selector.labels.iter().all(|(key, value)| self.label(key).may_be(value))
            && selector.expressions.iter().all(holds)
    }
}

impl Value<'_> {
    pub(super) fn may_be(self, wanted: &str) -> bool {
        match self {
            Value::Absent => false,
            Value::Is(value) => value == wanted,
            Value::Like(start) => wanted.starts_with(start),
            Value::AnyBut(value) => value != wanted,
        }
    }
}

/// What a kind's controller writes on its pods. The workload's name stands in for a hash or a UID of its own.
fn added<'a>(workload: &'a Workload, pod_set: &'a PodSet, key: &str) -> Option<Value<'a>> {
    let Origin::Job(owner) = &workload.origin else { return None };
    let (name, role, own) = (Value::Is(&owner.name), Value::Is(&pod_set.name), Value::Is(&workload.key.name));
    Some(match (owner.kind.as_str(), key) {
        ("Job", "job-name" | "batch.kubernetes.io/job-name") => name,
        ("Job", "controller-uid" | "batch.kubernetes.io/controller-uid") => own,
        ("JobSet" | "TrainJob", "job-name" | "batch.kubernetes.io/job-name") => Value::Like(&owner.name),
        ("JobSet" | "TrainJob", "jobset.sigs.k8s.io/jobset-name") => name,
        ("JobSet" | "TrainJob", "jobset.sigs.k8s.io/jobset-uid") => own,
        ("JobSet" | "TrainJob", "jobset.sigs.k8s.io/replicatedjob-name") => role,
        ("JobSet" | "TrainJob", JOB_KEY | "jobset.sigs.k8s.io/priority") => ANY,
        ("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/name") => name,
        ("LeaderWorkerSet", GROUP_KEY) => own,
        ("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/group-index") => {
            workload.key.name.rsplit_once('-').map_or(ANY, |(_, index)| Value::Is(index))
        }
        ("LeaderWorkerSet", "leaderworkerset.sigs.k8s.io/worker-index") => match pod_set.name.as_str() {
            "leader" => Value::Is("0"),
            "worker" => Value::AnyBut("0"),
            _ => ANY,
        },
        ("PyTorchJob" | "TFJob" | "JAXJob" | "XGBoostJob" | "PaddleJob" | "MPIJob", _) => match key {
            "training.kubeflow.org/job-name" => name,
            "training.kubeflow.org/replica-type" => role,
            "training.kubeflow.org/job-role" if owner.kind == "MPIJob" => role,
            _ => return None,
        },
        ("RayCluster", "ray.io/cluster") => name,
        ("RayJob" | "RayService", "ray.io/cluster") => Value::Like(&owner.name),
        ("RayCluster" | "RayJob" | "RayService", _) => match (key, pod_set.name.as_str()) {
            (_, "submitter") => return None,
            ("ray.io/node-type", "head") => role,
            ("ray.io/node-type", _) => Value::Is("worker"),
            ("ray.io/group", "head") => Value::Is("headgroup"),
            ("ray.io/group", _) => role,
            _ => return None,
        },
        ("VolcanoJob", "volcano.sh/job-name") => name,
        ("VolcanoJob", "volcano.sh/task-spec") => role,
        _ => return None,
    })
}
