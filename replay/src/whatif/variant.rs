//! The changes that a request comes to, at the fork and after it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use usher_engine::State;
use usher_engine::model::{Change, Input, Key, Kind, Object, SchedulingPolicy, Seq, Spec};
use usher_manifests::{Batch, Item, Names, Reader, render_object};

use super::{Plan, QuotaEdit, Records, WhatIfRequest};
use crate::history::listed;
use crate::history::{Edit, Edits, Window, edit, object_changes, undone};
use crate::words::counted;
use crate::{Error, Past, Result};

/// What errors and notices call the manifests of a request.
const MANIFESTS: &str = "apply";
/// Past this many dropped or undone records, the rest are only counted.
const DESCRIBED: usize = 10;

/// How a run departs from the log. The default does not.
#[derive(Clone, Default)]
pub(crate) struct Variant {
    pub(super) dropped: BTreeSet<Seq>,
    /// What later edits say instead, once earlier ones are undone.
    pub(super) replaced: BTreeMap<Seq, Change>,
    /// Made at the fork.
    pub(super) opening: Vec<Change>,
    /// Made after those. They mask later edits of the same objects.
    pub(super) overrides: Vec<Item>,
    /// For an object that only quota edits override, those edits. They are made again in each later version of it.
    pub(super) quotas: BTreeMap<(Kind, Key), Vec<QuotaEdit>>,
    /// They hold from the fork on, whatever the log switches to.
    pub(super) rules: Option<u32>,
    /// What was changed, a clause each.
    pub(super) changes: Vec<String>,
    pub(super) notes: Vec<String>,
}

impl Variant {
    pub(super) fn of(past: &Past, request: &WhatIfRequest, plan: &Plan) -> Result<Variant> {
        let dropped = &plan.script.dropped;
        let mut variant =
            Variant { dropped: dropped.keys().copied().collect(), rules: request.rules, ..Variant::default() };
        variant.describe_records("dropped", dropped.iter().map(|(&seq, what)| (seq, what.clone())));
        variant.undo(past, &request.undo, plan)?;
        for domain in &request.remove_domains {
            variant.remove_domain(domain, plan)?;
        }
        if let Some(text) = &request.apply {
            variant.read(MANIFESTS, text, &plan.fork)?;
        }
        if request.policy {
            let spec = Spec::SchedulingPolicy(SchedulingPolicy::RECOMMENDED);
            let mut policies = plan.objects(Kind::SchedulingPolicy).into_values();
            let own = policies.find(|it| matches!(&it.spec, Spec::SchedulingPolicy(policy) if policy.cohort.is_none()));
            let key = own.map_or_else(|| Key::global("default"), |own| own.key.clone());
            variant.put("policy", &Object { key, labels: Default::default(), spec }, plan)?;
        }
        for quota in &request.quotas {
            variant.edit_quota(quota, plan)?;
        }
        if let Some(added) = &request.add_nodes {
            variant.add_nodes(added, plan)?;
        }
        for (kind, key) in variant.overrides.iter().filter_map(|item| written(&item.change)) {
            if !plan.focus.scope.sees(kind, key) {
                let problem = format!("{kind} {key} is in a namespace that you may not see");
                return Err(Error::invalid("apply", problem, "leave it out"));
            }
        }
        variant.describe_overrides(plan);
        Ok(variant)
    }

    pub(super) fn edit_quota(&mut self, quota: &QuotaEdit, plan: &Plan) -> Result<()> {
        let mut object = self.holder(quota, plan)?;
        let id = (object.kind(), object.key.clone());
        let is_overridden =
            self.overrides.extract_if(.., |item| written(&item.change) == Some((id.0, &id.1))).count() > 0;
        if !is_overridden || self.quotas.contains_key(&id) {
            self.quotas.entry(id).or_default().push(quota.clone());
        }
        quota.make(&mut object)?;
        self.put("quotas", &object, plan)
    }

    /// The ClusterQueue or Cohort that an edit names, with the changes so far.
    pub(super) fn holder(&self, quota: &QuotaEdit, plan: &Plan) -> Result<Object> {
        let (kind, key) = quota.holder()?;
        let changes = self.opening.iter().chain(self.overrides.iter().map(|item| &item.change));
        if let Some(Change::Apply(object)) = changes.rev().find(|change| written(change) == Some((kind, &key))) {
            return Ok(object.clone());
        }
        let known = plan.objects(kind);
        if let Some(object) = known.get(&key) {
            return Ok(Object::clone(object));
        }
        if plan.objects(Kind::VolcanoQueue).contains_key(&key) {
            let problem = format!("{key} is a Volcano Queue, whose quota follows from its spec");
            return Err(Error::invalid("quotas", problem, "apply the Queue's manifest with the new values"));
        }
        let is_member = |it: &&Arc<Object>| matches!(&it.spec, Spec::ClusterQueue(queue) if queue.cohort.as_ref() == Some(&key.name));
        if kind == Kind::Cohort && plan.objects(Kind::ClusterQueue).values().any(is_member) {
            let problem = format!("cohort {key} has no Cohort object, and so no quota of its own");
            return Err(Error::invalid("quotas", problem, "apply a Cohort manifest, or edit one of its queues"));
        }
        Err(Error::not_found(kind, &key, plan.window.end.seq(), known.into_keys().cloned()))
    }

    /// Reading it back holds the object to the rules of any other manifest.
    fn put(&mut self, source: &str, object: &Object, plan: &Plan) -> Result<()> {
        self.read(source, &render_object(object).to_string(), &plan.fork)
    }

    fn read(&mut self, name: &str, text: &str, fork: &State) -> Result<()> {
        let mut names = Names::new(fork.position().seq);
        let mut reader = Reader::new(&mut names);
        reader.read(name, text.as_bytes())?;
        let mut batch = reader.finish()?;
        leave_out_unqueued(&mut batch, fork);
        self.overrides.extend(batch.items);
        self.notes.extend(batch.notices.iter().map(|n| format!("{}: {}: {}", n.object, n.field, n.message)));
        self.notes.extend(batch.skipped.iter().map(|s| format!("{} {} is left out: {}", s.kind, s.name, s.why)));
        Ok(())
    }

    fn undo(&mut self, past: &Past, ranges: &[Records], plan: &Plan) -> Result<()> {
        let Some(first) = ranges.iter().map(|range| range.first).min() else { return Ok(()) };
        let window = Window::between(past.history(), first.saturating_sub(1), plan.window.end.seq())?;
        let (mut follower, mut edits) = (Edits::after(past.state_at(window.start.seq())?), Vec::new());
        for record in window.records(past)? {
            edits.extend(follower.note(&record?).filter(|edit| plan.focus.scope.sees(edit.kind, &edit.key)));
        }
        let is_empty = |range: &&Records| {
            let next = edits.get(edits.partition_point(|edit: &Edit| edit.seq < range.first));
            next.is_none_or(|edit| edit.seq > range.last)
        };
        if let Some(range) = ranges.iter().find(is_empty) {
            let problem = format!("there is no edit of an object at record {range}");
            return Err(Error::invalid(
                "undo",
                problem,
                "`usher log --action Update` lists edits; drop any other input",
            ));
        }
        let is_undone = |seq| ranges.iter().any(|range| range.holds(seq));
        let mut at_fork = BTreeMap::new();
        for (edit, version) in undone(&edits, is_undone) {
            if edit.seq <= plan.window.start.seq() {
                at_fork
                    .insert((edit.kind, &edit.key), (version != edit.new).then(|| edit.change_to(version.as_deref())));
            } else if is_undone(edit.seq) || (version.is_none() && edit.new.is_some()) {
                self.dropped.insert(edit.seq);
            } else {
                self.replaced.insert(edit.seq, edit.change_to(version.as_deref()));
            }
        }
        self.opening.extend(at_fork.into_values().flatten());
        self.describe_records(
            "undone",
            edits.iter().filter(|edit| is_undone(edit.seq)).map(|it| (it.seq, it.describe())),
        );
        Ok(())
    }

    fn describe_records(&mut self, verb: &str, mut records: impl Iterator<Item = (Seq, String)>) {
        self.changes
            .extend(records.by_ref().take(DESCRIBED).map(|(seq, what)| format!("record {seq} is {verb}: {what}")));
        match records.count() as u64 {
            0 => {}
            more => self.changes.push(format!("and {} {verb}", counted(more, "more record"))),
        }
    }

    /// What each does to the state at the fork, or else which later records it overrules.
    fn describe_overrides(&mut self, plan: &Plan) {
        let mut edits: BTreeMap<(Kind, &Key), Vec<(Seq, &Object)>> = BTreeMap::new();
        for (seq, object) in plan.applied().filter(|(seq, _)| !self.dropped.contains(seq)) {
            edits.entry((object.kind(), &object.key)).or_default().push((seq, object));
        }
        let later = |change| {
            let Some((kind, key)) = written(change) else { return &[][..] };
            let all = edits.get(&(kind, key)).map_or(&[][..], Vec::as_slice);
            let creation = usize::from(plan.fork.object(kind, key).is_none()).min(all.len());
            if self.quotas.contains_key(&(kind, key.clone())) { &all[..creation] } else { all }
        };
        let quotas = |change| written(change).and_then(|(kind, key)| self.quotas.get(&(kind, key.clone())));
        let described = self
            .overrides
            .iter()
            .filter_map(|it| describe_change(&it.change, &plan.fork, later(&it.change), quotas(&it.change)));
        self.changes.extend(described);
        let switch =
            |rules| format!("rules {rules} decide every cycle; the log has rules {} at the fork", plan.fork.rules());
        self.changes.extend(self.rules.map(switch));
    }
}

impl Plan {
    /// The objects of a kind as they are at the fork, or else as they are first applied after it.
    pub(super) fn objects(&self, kind: Kind) -> BTreeMap<&Key, &Arc<Object>> {
        let later = self.applied().map(|(_, object)| object).filter(|object| object.kind() == kind);
        let mut objects = BTreeMap::new();
        self.fork.objects(kind, Bound::Unbounded).chain(later).for_each(|it| _ = objects.entry(&it.key).or_insert(it));
        objects
    }

    fn applied(&self) -> impl Iterator<Item = (Seq, &Arc<Object>)> {
        let lines = self.script.requests.iter().flat_map(|request| &request.lines);
        lines.filter_map(|line| if let Input::Apply(object) = &line.input { Some((line.seq, object)) } else { None })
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

fn describe_change(
    change: &Change,
    fork: &State,
    later: &[(Seq, &Object)],
    quotas: Option<&Vec<QuotaEdit>>,
) -> Option<String> {
    let (kind, key) = written(change)?;
    // One that is created after the fork is compared with that first version.
    let (old, later) = match (fork.object(kind, key), later) {
        (None, [(_, first), rest @ ..]) => (Some(*first), rest),
        (old, _) => (old.map(|old| &**old), later),
    };
    let what = match (change.stated(), old) {
        (Change::Apply(new), Some(old)) if old == new => match later {
            [] if quotas.is_some() => {
                let resources = Vec::from_iter(quotas.into_iter().flatten().map(|quota| quota.resource.clone()));
                format!(
                    "has that quota of {} at the fork already, and keeps it through later edits",
                    listed(&resources)
                )
            }
            [] if fork.object(kind, key).is_none() => "is created at the fork, earlier than it really was".to_owned(),
            [] => "already has that spec at the fork".to_owned(),
            [(only, _)] => format!("keeps its spec: record {only}, which edits it, is ignored"),
            [(first, _), ..] => {
                format!("keeps its spec: the {} records that edit it, from {first} on, are ignored", later.len())
            }
        },
        (Change::Apply(new), Some(old)) => format!("is edited: {}", edit(&object_changes(old, new))),
        (Change::Apply(_), None) => "is created".to_owned(),
        _ if fork.workload(key).is_some() => "is replaced".to_owned(),
        _ => "is submitted".to_owned(),
    };
    Some(format!("{kind} {key} {what}"))
}
