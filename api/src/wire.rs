//! The bodies and options of writes. What reads give is in `usher_replay::view`.

use serde::{Deserialize, Serialize};
use usher_engine::model::Seq;
use usher_manifests::Batch;
use usher_replay::whatif::Preview;
use utoipa::{IntoParams, ToSchema};

/// On an answer: a record that is no earlier than what the request wrote or read.
pub const SEQ_HEADER: &str = "usher-seq";
/// On a read: the earliest record that the answer may stand at.
pub const MIN_SEQ_HEADER: &str = "usher-min-seq";
/// On a long read: a name under which `/v1/progress` tells of it.
pub const PROGRESS_HEADER: &str = "usher-progress";

/// Marks a Node of `usher join`, and the ClusterQueue whose quota follows those Nodes.
pub const JOINED_LABEL: &str = "usher/joined";
pub const GPU: &str = "nvidia.com/gpu";

/// Whose assignments to read, and how long to wait for a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AssignmentsQuery {
    pub node: Option<String>,
    /// `namespace/name`, instead of a node.
    pub workload: Option<String>,
    /// The `version` of an earlier answer. The new answer waits until its own differs.
    pub after: Option<String>,
    /// But no longer than this, such as `10s`: at most `5m`, and `30s` if left out.
    pub wait: Option<String>,
}

/// How manifests are applied or deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ApplyOptions {
    /// Checks the request and writes nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Takes over each Workload's status, admission included. Only for an admin.
    #[serde(default)]
    pub adopt: bool,
    /// For objects that name none; otherwise `default`.
    pub namespace: Option<String>,
    /// What messages call the body.
    pub file: Option<String>,
}

/// What a request did to each object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub items: Vec<Applied>,
    pub notices: Vec<Notice>,
    pub skipped: Vec<Skipped>,
    /// The request's last record, or null if nothing was written.
    pub seq: Option<Seq>,
    pub dry_run: bool,
    /// What a dry run would lead to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Created,
    Configured,
    Deleted,
    Unchanged,
}

/// A setting that affects scheduling and is not honoured.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    pub file: String,
    pub line: Option<u32>,
    pub object: String,
    pub field: String,
    pub message: String,
}

/// An object that gave no change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub file: String,
    pub line: Option<u32>,
    pub kind: String,
    pub name: String,
    pub why: String,
}

/// A body that says which run of a workload it is about.
pub trait Guarded: Default {
    fn guard(&self) -> Guard;
    /// With its other fields left out.
    fn of(guard: Guard) -> Self;
}

macro_rules! report {
    ($name:ident { $($fields:tt)* }) => {
        /// Where given, `uid`, `attempt`, `claim` and `node` must be the workload's present ones, or the call gets 409.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            pub uid: Option<String>,
            pub attempt: Option<u32>,
            /// The id of the runner's claim.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub claim: Option<String>,
            /// The node that the runner is on.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub node: Option<String>,
            $($fields)*
        }

        impl Guarded for $name {
            fn guard(&self) -> Guard {
                Guard { uid: self.uid.clone(), attempt: self.attempt, claim: self.claim.clone(), node: self.node.clone() }
            }

            #[allow(clippy::needless_update, reason = "a Guard has no other fields")]
            fn of(Guard { uid, attempt, claim, node }: Guard) -> $name {
                $name { uid, attempt, claim, node, ..$name::default() }
            }
        }
    };
}

report!(Claim {
    /// How long the runner may be silent, from 1 to 3600; 45 if left out.
    pub lease_seconds: Option<u64>,
    /// Every device of `node`. The claim gets as many as the workload holds there, and none that another claim has.
    #[serde(default)]
    pub devices: Vec<String>,
    /// What the devices count as; `nvidia.com/gpu` if left out.
    pub resource: Option<String>,
});

report!(Guard {});

report!(Finish {
    /// If left out, `Failed` for an `exitCode` other than 0, and otherwise `Succeeded`.
    pub outcome: Option<Outcome>,
    /// The status that its process exited with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Up to 1,024 bytes, which the log keeps for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether a workload that was told to stop queues again instead. True if left out, once `claim`, `node` or
    /// `exitCode` is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<bool>,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Outcome {
    Succeeded,
    Failed,
}

report!(Ready {
    /// True if left out.
    pub ready: Option<bool>,
});

report!(Shrunk {
    /// How many pods still run. The report is refused if it has since been told to run fewer.
    pub pods: Option<u64>,
});

report!(Pods {
    /// Each has a `name`, and any of `requests`, `nodeSelector`, `affinity`, `tolerations`, `excess` and `blocked`.
    #[serde(default)]
    #[schema(value_type = Vec<Object>)]
    pub pod_sets: serde_json::Value,
});

report!(Check {
    /// `Ready` if left out.
    pub state: Option<CheckState>,
    /// With `Retry`, how long the workload waits before it is queued again, such as `5m`.
    pub retry_after: Option<String>,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum CheckState {
    Pending,
    Ready,
    Retry,
    Rejected,
}

/// A PUT replaces them all, so one that is left out takes its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// No cycles run, and another scheduler's decisions arrive as inputs.
    #[serde(default)]
    pub observe: bool,
    /// An evicted workload keeps its quota past its grace period, until it is reported stopped.
    #[serde(default)]
    pub wait_for_stop: bool,
    /// The longest grace period that is honoured, such as `30m`; `10m` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_grace_period: Option<String>,
    /// A runner reports on the pods of each job and gang. `waitForPodsReady` is then on by default, and ranks stay on a
    /// node that is not ready until they are reported blocked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub track_pods: bool,
    /// The record at which they were read or written. A PUT ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>, format = "uint64")]
    pub at: Option<Seq>,
}

impl Report {
    /// What was left out of a batch whose request did `applied`.
    pub(crate) fn of(mut batch: Batch, applied: &[usher_engine::Applied]) -> Report {
        batch.conclude(applied);
        let notices = batch.notices.into_iter().map(|usher_manifests::Notice { location, object, field, message }| {
            Notice { file: location.file.to_string(), line: location.line, object, field, message }
        });
        let skipped = batch.skipped.into_iter().map(|usher_manifests::Skipped { location, kind, name, why }| Skipped {
            file: location.file.to_string(),
            line: location.line,
            kind,
            name,
            why,
        });
        Report { notices: notices.collect(), skipped: skipped.collect(), ..Report::default() }
    }

    pub(crate) fn with(self, receipt: usher_engine::Receipt) -> Report {
        let items = receipt.applied.into_iter().map(|usher_engine::Applied { kind, key, action }| Applied {
            kind: kind.to_string(),
            namespace: kind.is_namespaced().then(|| key.namespace.into()),
            name: key.name.into(),
            action: match action {
                usher_engine::Action::Created => Action::Created,
                usher_engine::Action::Configured => Action::Configured,
                usher_engine::Action::Deleted => Action::Deleted,
                usher_engine::Action::Unchanged => Action::Unchanged,
            },
        });
        let seq = receipt.records.filter(|_| !self.dry_run).map(|records| *records.end());
        Report { items: items.collect(), seq, ..self }
    }
}
