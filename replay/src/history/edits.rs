//! The edits of objects in a stretch of a log, each with the version before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_engine::State;
use usher_engine::model::{Body, Change, Input, Key, Kind, Name, Object, Record, Seq, Spec, TaintEffect, Timestamp};

use super::fields::{object_changes, without_edit};
use super::{edit, gang_of};
use crate::lookup::subject;

/// A record that creates, updates or deletes an object other than a workload or a part of a gang.
#[derive(Clone)]
pub(crate) struct Edit {
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) sender: Name,
    pub(crate) kind: Kind,
    pub(crate) key: Key,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

/// Follows only the objects, which is far cheaper than folding the state.
pub(crate) struct Edits {
    start: Arc<State>,
    latest: BTreeMap<(Kind, Key), Option<Arc<Object>>>,
}

/// How a node came to offer less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    Failed,
    Deleted,
    Cordoned,
    Tainted,
    Shrank,
}

impl Edits {
    pub(crate) fn after(start: Arc<State>) -> Edits {
        Edits { start, latest: BTreeMap::new() }
    }

    /// To be given the records in order. Those that concern only other objects may be left out.
    pub(crate) fn note(&mut self, record: &Record) -> Option<Edit> {
        let Body::Input { input, envelope } = &record.body else { return None };
        let (kind, key) = subject(input).filter(|(kind, _)| *kind != Kind::Workload)?;
        let new = if let Input::Apply(object) = input { Some(object.clone()) } else { None };
        if new.as_deref().and_then(gang_of).is_some() {
            return None;
        }
        let known = self.latest.get(&(kind, key.clone())).cloned();
        let old = known.unwrap_or_else(|| self.start.object(kind, key).filter(|old| gang_of(old).is_none()).cloned());
        old.as_ref().or(new.as_ref())?;
        self.latest.insert((kind, key.clone()), new.clone());
        Some(Edit {
            seq: record.seq,
            time: record.time,
            sender: envelope.sender.clone(),
            kind,
            key: key.clone(),
            old,
            new,
        })
    }
}

impl Edit {
    pub(crate) fn loss(&self) -> Option<Loss> {
        Loss::between(self.old.as_deref()?, self.new.as_deref())
    }

    /// A clause that names its object.
    pub(crate) fn describe(&self) -> String {
        let what = match (&self.old, &self.new, self.loss()) {
            (.., Some(loss @ (Loss::Failed | Loss::Cordoned))) => loss.verb(1).to_owned(),
            (Some(old), Some(new), _) => format!("was edited ({})", edit(&object_changes(old, new))),
            (None, ..) => "was created".to_owned(),
            (_, None, _) => "was deleted".to_owned(),
        };
        format!("{} {} {what}", self.kind, self.key)
    }

    /// The change that leaves its object as `version`.
    pub(crate) fn change_to(&self, version: Option<&Object>) -> Change {
        version.cloned().map_or_else(|| Change::Delete { kind: self.kind, key: self.key.clone() }, Change::Apply)
    }
}

impl Loss {
    /// `None` unless these are two versions of a node, and the later one offers less.
    pub(crate) fn between(old: &Object, new: Option<&Object>) -> Option<Loss> {
        let Spec::Node(old) = &old.spec else { return None };
        let Some(Spec::Node(new)) = new.map(|new| &new.spec) else { return old.ready.then_some(Loss::Deleted) };
        let gains = |effect| {
            let count = |taints: &[usher_engine::model::Taint]| taints.iter().filter(|it| it.effect == effect).count();
            count(&new.taints) > count(&old.taints)
        };
        let is_less = |(resource, &had): (&Name, &i64)| new.allocatable.get(resource).is_none_or(|&has| has < had);
        let losses = [
            (!new.ready || gains(TaintEffect::NoExecute), Loss::Failed),
            (new.cordoned && !old.cordoned, Loss::Cordoned),
            (gains(TaintEffect::NoSchedule), Loss::Tainted),
            (old.allocatable.iter().any(is_less), Loss::Shrank),
        ];
        losses.into_iter().find_map(|(holds, loss)| (holds && old.ready).then_some(loss))
    }

    /// Whether pods that run on the node lose it.
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Loss::Failed | Loss::Deleted)
    }

    pub(crate) fn verb(self, nodes: usize) -> &'static str {
        match (self, nodes) {
            (Loss::Failed, _) => "failed",
            (Loss::Shrank, _) => "lost allocatable resources",
            (Loss::Deleted, 1) => "was deleted",
            (Loss::Deleted, _) => "were deleted",
            (Loss::Cordoned, 1) => "was cordoned",
            (Loss::Cordoned, _) => "were cordoned",
            (Loss::Tainted, 1) => "was tainted",
            (Loss::Tainted, _) => "were tainted",
        }
    }
}

/// What each edit would have left of its object if some had never been made, for the objects that those touch. An
/// update restates a whole object, so a later one keeps only what it changed itself.
pub(crate) fn undone<'e>(
    edits: impl IntoIterator<Item = &'e Edit>,
    is_undone: impl Fn(Seq) -> bool,
) -> Vec<(&'e Edit, Option<Arc<Object>>)> {
    let mut instead: BTreeMap<(Kind, &Key), Option<Arc<Object>>> = BTreeMap::new();
    let version = |edit: &'e Edit| {
        let known = instead.get(&(edit.kind, &edit.key)).cloned();
        let version = match (known, &edit.old, &edit.new) {
            (known, ..) if is_undone(edit.seq) => known.unwrap_or_else(|| edit.old.clone()),
            (None, ..) => return None,
            (Some(Some(ours)), Some(old), Some(new)) => Some(without_edit(&ours, old, new)),
            (Some(None), Some(_), _) => None,
            (Some(_), _, new) => new.clone(),
        };
        instead.insert((edit.kind, &edit.key), version.clone());
        Some((edit, version))
    };
    edits.into_iter().filter_map(version).collect()
}
