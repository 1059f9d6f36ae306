//! What a what-if asks.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use usher_engine::model::Seq;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type, schema::SchemaType};
use utoipa::{PartialSchema, ToSchema};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WhatIfRequest {
    /// Where to fork. Without it, just before the earliest record that is dropped or undone; at the head if only
    /// workloads are applied; and otherwise at the start of the log, or 250,000 records back.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub at: Option<String>,
    /// The last position whose inputs are rerun; the head if absent.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub to: Option<String>,
    /// Input records that never happen. A range passes over cycles, and over what runners and checks report.
    #[schema(value_type = Vec<TextOrNumber>)]
    pub drop: Vec<Records>,
    /// Has the ranges of `drop` take only the submissions to this LocalQueue, named as `namespace/name`.
    pub drop_queue: Option<String>,
    /// Edits of objects that were never made: later updates of those objects keep only their own changes. An edit
    /// before the fork is undone at the fork.
    #[schema(value_type = Vec<TextOrNumber>)]
    pub undo: Vec<Records>,
    /// Applies the recommended SchedulingPolicy at the fork.
    pub policy: bool,
    pub add_nodes: Option<AddedNodes>,
    /// Domains whose nodes are deleted at the fork, each as `LABEL=VALUE`, or by the name of a domain or a node.
    pub remove_domains: Vec<String>,
    /// Counts only the waits and evictions from this position on.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub since: Option<String>,
    /// Stops both runs at this position's time.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub until: Option<String>,
    /// Counts only the workloads of these ClusterQueues, or LocalQueues as `namespace/name`.
    pub queues: Vec<String>,
    /// Counts only these workloads, as `namespace/name`, and lists them even if they fare the same.
    pub workloads: Vec<String>,
    /// Manifests, as YAML or JSON text, applied at the fork. They mask later edits of the same objects.
    pub apply: Option<String>,
    /// Made at the fork, after `apply`. Each is made again in every later version of its object.
    pub quotas: Vec<QuotaEdit>,
    /// A revision of the rules to decide by from the fork on.
    pub rules: Option<u32>,
    /// Conditions such as `neverStarts>0,wait.p95>1h`. The answer has `failed` if any of them holds.
    pub fail_if: Option<String>,
    /// For `/v1/sweep`: `QUEUE:[FLAVOR:]RESOURCE=FROM..TO[:STEP]`, or `nodes=FROM..TO[:STEP]` with `addNodes`. A list
    /// with commas may stand for the range.
    pub sweep: Option<String>,
    /// For `/v1/sweep`: conditions that must all hold, such as `wait.p95<1h`.
    pub goal: Option<String>,
    /// The most cycles in each run.
    pub cycles: Option<usize>,
    /// The most workloads to list.
    pub limit: Option<usize>,
}

/// A new value for one quota of a ClusterQueue or a Cohort. With a sign, it is that much more or less.
/// A limit of `none` removes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct QuotaEdit {
    pub queue: Option<String>,
    pub cohort: Option<String>,
    /// May be left out if just one flavor has the resource.
    pub flavor: Option<String>,
    pub resource: String,
    #[serde(default, deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub nominal: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub borrowing_limit: Option<String>,
    #[serde(default, deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub lending_limit: Option<String>,
}

/// Nodes to add, each a copy of an existing one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddedNodes {
    #[serde(default)]
    pub count: u32,
    pub like: String,
    /// A ClusterQueue, or `cohort/NAME`, whose quota grows by what the nodes have.
    #[serde(rename = "for")]
    pub owner: Option<String>,
}

/// One record, or a range such as `448-461`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Records {
    pub first: Seq,
    pub last: Seq,
}

impl Records {
    pub(crate) fn one(seq: Seq) -> Records {
        Records { first: seq, last: seq }
    }

    pub(crate) fn holds(self, seq: Seq) -> bool {
        (self.first..=self.last).contains(&seq)
    }
}

impl FromStr for Records {
    type Err = String;

    fn from_str(text: &str) -> Result<Records, String> {
        let (first, last) = text.split_once(['-', '\u{2013}']).or(text.split_once("..")).unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Records { first, last }),
            _ => Err(format!("{text:?} is neither a record's number nor a rising range such as 448-461")),
        }
    }
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last { self.first.fmt(f) } else { write!(f, "{}-{}", self.first, self.last) }
    }
}

impl Serialize for Records {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.first == self.last { serializer.serialize_u64(self.first) } else { serializer.collect_str(self) }
    }
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Records, D::Error> {
        text_or_number(deserializer)?.unwrap_or_default().parse().map_err(de::Error::custom)
    }
}

/// Describes what `text_or_number` takes.
enum TextOrNumber {}

impl ToSchema for TextOrNumber {}

impl PartialSchema for TextOrNumber {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::String, Type::Number])).into()
    }
}

fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(de::Error::custom("expected text or a number")),
    }
}
