//! What is asked, and the changes that it comes to at the fork.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use usher_engine::State;
use usher_engine::model::{Amount, Change, Input, Key, Kind, Object, Quota, ResourceGroup, Seq, Spec};
use usher_manifests::{Batch, Item, Names, Reader, parse_bound, render_object};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type, schema::SchemaType};
use utoipa::{PartialSchema, ToSchema};

use super::Script;
use crate::history::{edit, object_changes};
use crate::{Error, Result, Scope};

/// What errors and notices call the manifests of a request.
const MANIFESTS: &str = "apply";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WhatIfRequest {
    /// Where to fork. Without it, just before the earliest dropped record, or else at the head.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub at: Option<String>,
    /// The last position whose inputs are rerun; the head if absent.
    #[serde(deserialize_with = "text_or_number")]
    #[schema(value_type = Option<TextOrNumber>)]
    pub to: Option<String>,
    /// The numbers of input records that never happen.
    pub drop: Vec<u64>,
    /// Manifests, as YAML or JSON text, applied at the fork. They mask later edits of the same objects.
    pub apply: Option<String>,
    /// Made at the fork, after `apply`. They too mask later edits.
    pub quotas: Vec<QuotaEdit>,
    /// A revision of the rules to decide by from the fork on. Without `at` or `drop`, the fork is then at the
    /// start of the log, or 250,000 records back.
    pub rules: Option<u32>,
    /// The most cycles in each run.
    pub cycles: Option<usize>,
    /// The most workloads to list.
    pub limit: Option<usize>,
}

/// A new value for one quota of a ClusterQueue or a Cohort. A limit of `none` removes it.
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

#[derive(Default)]
pub(super) struct Overrides {
    pub(super) items: Vec<Item>,
    pub(super) notices: Vec<String>,
}

impl Overrides {
    pub(super) fn of(request: &WhatIfRequest, fork: &State, scope: &Scope) -> Result<Overrides> {
        let mut overrides = Overrides::default();
        if let Some(text) = &request.apply {
            overrides.read(MANIFESTS, text, fork)?;
        }
        for quota in &request.quotas {
            let (kind, key) = quota.holder()?;
            let is_holder = |item: &Item| written(&item.change) == Some((kind, &key));
            let earlier = overrides.items.iter().position(is_holder).map(|at| overrides.items.remove(at).change);
            let mut object = if let Some(Change::Apply(object)) = earlier { object } else { holder(fork, kind, &key)? };
            quota.make(&mut object)?;
            // Reading it back holds the edit to the rules of any other manifest.
            overrides.read("quotas", &render_object(&object).to_string(), fork)?;
        }
        for (kind, key) in overrides.items.iter().filter_map(|item| written(&item.change)) {
            if !scope.sees(kind, key) {
                let problem = format!("{kind} {key} is in a namespace that you may not see");
                return Err(Error::invalid("apply", problem, "leave it out"));
            }
        }
        Ok(overrides)
    }

    /// What each does to the state at the fork, or else which later records it overrules.
    pub(super) fn describe(&self, fork: &State, script: &Script, dropped: &BTreeSet<Seq>) -> Vec<String> {
        let mut edits: BTreeMap<(Kind, &Key), Vec<Seq>> = BTreeMap::new();
        for line in script.requests.iter().flat_map(|request| &request.lines) {
            if let Input::Apply(object) = &line.input
                && !dropped.contains(&line.seq)
            {
                edits.entry((object.kind(), &object.key)).or_default().push(line.seq);
            }
        }
        let later = |change| written(change).and_then(|object| edits.get(&object)).map_or(&[][..], Vec::as_slice);
        self.items.iter().filter_map(|item| describe_change(&item.change, fork, later(&item.change))).collect()
    }

    fn read(&mut self, name: &str, text: &str, fork: &State) -> Result<()> {
        let mut names = Names::new(fork.position().seq);
        let mut reader = Reader::new(&mut names);
        reader.read(name, text.as_bytes())?;
        let mut batch = reader.finish()?;
        leave_out_unqueued(&mut batch, fork);
        self.items.extend(batch.items);
        self.notices.extend(batch.notices.iter().map(|n| format!("{}: {}: {}", n.object, n.field, n.message)));
        self.notices.extend(batch.skipped.iter().map(|s| format!("{} {} is left out: {}", s.kind, s.name, s.why)));
        Ok(())
    }
}

/// Checks the batch against `fork`, to learn which of the jobs that name no queue are queued.
fn leave_out_unqueued(batch: &mut Batch, fork: &State) {
    if batch.unlabelled.is_empty() {
        return;
    }
    let changes = batch.items.iter().map(|item| item.change.clone()).collect();
    // The run tells of a refusal.
    let Ok(applied) = fork.check(changes) else { return };
    let taken: BTreeSet<_> = applied.iter().map(|applied| (applied.kind, &applied.key)).collect();
    batch.items.retain(|item| {
        !item.change.needs_default_queue() || written(&item.change).is_some_and(|id| taken.contains(&id))
    });
    batch.conclude(&applied);
}

/// The object that a change creates or edits.
pub(super) fn written(change: &Change) -> Option<(Kind, &Key)> {
    match change.stated() {
        Change::Apply(object) => Some((object.kind(), &object.key)),
        Change::Submit { workload, .. } => Some((Kind::Workload, &workload.key)),
        _ => None,
    }
}

fn describe_change(change: &Change, fork: &State, later_edits: &[Seq]) -> Option<String> {
    let (kind, key) = written(change)?;
    let what = match (change.stated(), fork.object(kind, key)) {
        (Change::Apply(new), Some(old)) if **old == *new => match later_edits {
            [] => "has that spec already".to_owned(),
            [only] => format!("keeps its spec: record {only}, which edits it, is ignored"),
            [first, ..] => {
                format!("keeps its spec: the {} records that edit it, from {first} on, are ignored", later_edits.len())
            }
        },
        (Change::Apply(new), Some(old)) => format!("is edited: {}", edit(&object_changes(old, new))),
        (Change::Apply(_), None) => "is created".to_owned(),
        _ if fork.workload(key).is_some() => "is replaced".to_owned(),
        _ => "is submitted".to_owned(),
    };
    Some(format!("{kind} {key} {what}"))
}

fn holder(fork: &State, kind: Kind, key: &Key) -> Result<Object> {
    if let Some(object) = fork.object(kind, key) {
        return Ok(Object::clone(object));
    }
    if fork.object(Kind::VolcanoQueue, key).is_some() {
        let problem = format!("{key} is a Volcano Queue, whose quota follows from its spec");
        return Err(Error::invalid("quotas", problem, "apply the Queue's manifest with the new values"));
    }
    if kind == Kind::Cohort && fork.cohort(&key.name).is_some() {
        let problem = format!("cohort {key} has no Cohort object, and so no quota of its own");
        return Err(Error::invalid("quotas", problem, "apply a Cohort manifest, or edit one of its queues"));
    }
    let known = fork.objects(kind, Bound::Unbounded).map(|object| object.key.clone());
    Err(Error::not_found(kind, key, fork.position().seq, known))
}

impl QuotaEdit {
    fn holder(&self) -> Result<(Kind, Key)> {
        match (&self.queue, &self.cohort) {
            (Some(queue), None) => Ok((Kind::ClusterQueue, Key::global(queue.as_str()))),
            (None, Some(cohort)) => Ok((Kind::Cohort, Key::global(cohort.as_str()))),
            _ => Err(Error::invalid("quotas", "an edit names a queue or a cohort", "give just one of the two")),
        }
    }

    fn make(&self, object: &mut Object) -> Result<()> {
        if [&self.nominal, &self.borrowing_limit, &self.lending_limit].iter().all(|value| value.is_none()) {
            return Err(Error::invalid(
                "quotas",
                "an edit sets nothing",
                "give nominal, borrowingLimit or lendingLimit",
            ));
        }
        let owner = format!("{} {}", object.kind(), object.key);
        let quota = match &mut object.spec {
            Spec::ClusterQueue(queue) => self.find(&mut queue.groups, &owner),
            Spec::Cohort(cohort) => self.find(&mut cohort.groups, &owner),
            _ => self.find(&mut [], &owner),
        }?;
        if let Some(text) = &self.nominal {
            quota.nominal = self.amount(text)?;
        }
        let limits =
            [(&self.borrowing_limit, &mut quota.borrowing_limit), (&self.lending_limit, &mut quota.lending_limit)];
        for (text, limit) in limits {
            if let Some(text) = text {
                *limit = (!text.eq_ignore_ascii_case("none")).then(|| self.amount(text)).transpose()?;
            }
        }
        Ok(())
    }

    fn find<'a>(&self, groups: &'a mut [ResourceGroup], owner: &str) -> Result<&'a mut Quota> {
        let (mut known, mut found) = (Vec::new(), Vec::new());
        for ResourceGroup { resources, flavors } in groups {
            for flavor in flavors {
                for (resource, quota) in resources.iter().zip(&mut flavor.quotas) {
                    known.push(format!("{resource} on {}", flavor.flavor));
                    let matches =
                        *resource == self.resource && self.flavor.as_ref().is_none_or(|name| flavor.flavor == name);
                    found.extend(matches.then_some(quota));
                }
            }
        }
        let on = self.flavor.as_ref().map_or(String::new(), |flavor| format!(" on {flavor}"));
        let problem = match found.len() {
            1 => return Ok(found.remove(0)),
            0 => format!("{owner} has no quota of {}{on}", self.resource),
            _ => format!("{owner} has {} on several flavors, and the edit names none", self.resource),
        };
        let hint =
            if known.is_empty() { "apply its manifest".to_owned() } else { format!("it has {}", known.join(", ")) };
        Err(Error::invalid("quotas", problem, hint))
    }

    fn amount(&self, text: &str) -> Result<Amount> {
        let refuse = |problem: String| Error::invalid("quotas", problem, "write a quantity, such as 64, 500m or 2Ti");
        let quantity = parse_bound(&self.resource, text)
            .map_err(|_| refuse(format!("{text:?} is not a quantity of {}", self.resource)))?;
        quantity.amount(&self.resource).ok_or_else(|| refuse(format!("{text:?} is too large")))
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
