//! The compact form of a workload, for callers that have no manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use usher_engine::model::{
    Change, Container, Key, NodeRules, Origin, PodSet, PodTemplate, PriorityRef, QueueRef, Requirements, Terms,
    Workload, WorkloadSpec,
};
use utoipa::ToSchema;

use crate::read::{self, selector, template, topology, workload};
use crate::text::{parse_span, syntax};
use crate::tree::{self, Field};
use crate::vocabulary::{DEFAULT, MAIN};
use crate::{Names, Result, limits};

/// A workload to queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Submission {
    /// `default` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A prefix to make a name from, if `name` is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    /// A LocalQueue of the namespace.
    pub queue: String,
    /// Wins over `priorityClass`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// A WorkloadPriorityClass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    #[serde(default, deserialize_with = "texts", skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// How long it expects to run, such as `90s` or `2h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// How long it may run over all its admissions, such as `12h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_execution_time: Option<String>,
    /// How long each run may last, such as `4h`. A run that passes it ends the workload as Failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<String>,
    /// The fewest pods, over all PodSets, that it may start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_total: Option<u32>,
    /// True if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    pub pod_sets: Vec<SubmittedPodSet>,
    /// Claims the workload for its submitter, who will run it. If the claim lapses, the workload fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<SubmittedClaim>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubmittedClaim {
    /// How long the runner may be silent, from 1 to 3600; 45 if left out.
    pub lease_seconds: Option<u64>,
    pub node: Option<String>,
}

/// Pods of one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubmittedPodSet {
    /// `main` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// 1 if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    /// The fewest pods that it may start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<u32>,
    /// Kubernetes quantities for each pod, such as `{"cpu": "500m"}`.
    #[serde(default, deserialize_with = "texts", skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "texts", skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<SubmittedToleration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_grace_period_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_request: Option<SubmittedTopologyRequest>,
}

/// As in a Kubernetes Pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubmittedToleration {
    pub key: Option<String>,
    /// `Equal`, the default, or `Exists`.
    pub operator: Option<String>,
    pub value: Option<String>,
    /// `NoSchedule`, `PreferNoSchedule` or `NoExecute`; all of them if left out.
    pub effect: Option<String>,
    pub toleration_seconds: Option<i64>,
}

/// As in a Kueue Workload. A level is a node label that the flavor's Topology lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubmittedTopologyRequest {
    pub required: Option<String>,
    pub preferred: Option<String>,
    pub unconstrained: Option<bool>,
    pub pod_index_label: Option<String>,
    pub sub_group_index_label: Option<String>,
    pub sub_group_count: Option<u32>,
    pub pod_set_group_name: Option<String>,
    pub pod_set_slice_required_topology: Option<String>,
    pub pod_set_slice_size: Option<u32>,
    pub podset_slice_required_topology_constraints: Option<Vec<SubmittedSlice>>,
}

/// Every `size` consecutive ranks share one domain of the level `topology`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmittedSlice {
    pub topology: String,
    pub size: u32,
}

impl Submission {
    pub fn into_change(self, names: &mut Names) -> Result<Change> {
        // By way of its own JSON, so that it meets the same checks as a manifest, and errors name its fields.
        let text = serde_json::to_string(&self).expect("a submission has only text for keys");
        tree::one_line(&"submission".into(), 0, &text, |root| {
            let workload = submitted_workload(root, names)?;
            let change = Change::Submit { workload, observed: None };
            read::check_size(root, &change).map(|()| change)
        })
    }
}

fn submitted_workload(root: Field<'_>, names: &mut Names) -> Result<Workload> {
    let namespace = root.get("namespace").parse(syntax::short_name)?.unwrap_or(DEFAULT.into());
    let key = Key { namespace, name: read::name_or_minted(root, names)? };
    let terms = Terms {
        queue: QueueRef::Local(root.get("queue").require(syntax::name)?),
        priority: root.get("priority").priority()?,
        priority_class: root.get("priorityClass").parse(syntax::name)?.map(PriorityRef::WorkloadPriorityClass),
        max_execution: workload::time_limit(root.get("maxExecutionTime"))?,
        time_limit: workload::time_limit(root.get("timeLimit"))?,
        runtime: root.get("runtime").parse(parse_span)?,
    };
    let pod_sets = root.get("podSets").filled_list(limits::POD_SETS, submitted_pod_set)?;
    workload::check_pod_sets(&pod_sets, root.get("podSets").contents())?;
    let min_total = workload::min_total(root.get("minTotal"), &pod_sets)?;
    let spec =
        WorkloadSpec { terms, active: root.get("active").flag()?.unwrap_or(true), pod_sets, min_total, topology: None };
    Ok(Workload { key, uid: None, created: None, labels: root.get("labels").labels()?, origin: Origin::Direct, spec })
}

fn submitted_pod_set(field: Field<'_>) -> Result<PodSet> {
    let resources = Requirements { requests: template::pod_resources(field.get("requests"))?, ..Default::default() };
    let node_rules = NodeRules {
        selector: field.get("nodeSelector").labels()?,
        affinity: Vec::new(),
        tolerations: field.get("tolerations").list(limits::TOLERATIONS, selector::toleration)?,
    };
    let template = PodTemplate {
        containers: vec![Container { name: MAIN.into(), resources, sidecar: false }],
        node_rules,
        grace: field.get("terminationGracePeriodSeconds").seconds(0)?,
        ..Default::default()
    };
    workload::pod_set(field, template.into(), field.get("topologyRequest").optional(topology::request)?)
}

fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Takes `{"cpu": 2}` as well as `{"cpu": "2"}`.
fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries: BTreeMap<String, Value> = or_empty(input)?;
    let text = |(key, value)| match value {
        Value::String(text) => Ok((key, text)),
        Value::Number(_) | Value::Bool(_) => Ok((key, value.to_string())),
        _ => Err(de::Error::custom(format!("{key:?} must be text or a number"))),
    };
    entries.into_iter().map(text).collect()
}
