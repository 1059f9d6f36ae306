//! What the bridge knows of a job of any kind.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::{self, Change, Name, RankLabels};
use usher_manifests::{JobKind, JobRole, Outline};

use super::needs::names_a_node;
use crate::hold::{self, value_at};
use crate::manifest::{Manifest, leniently};
use crate::vocabulary::{QUEUE_NAME, REVISION, SOURCE_UID};

const NAMES_A_NODE: &str = "a pod template has nodeName, and Kubernetes cannot hold back such pods; \
    select the node with a nodeSelector, or deploy usher's webhook, which does that for you";

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) kind: &'static JobKind,
    /// Empty if it cannot be read.
    pub(crate) outline: Outline,
    pub(crate) standing: Standing,
    pub(crate) is_suspended: bool,
    pub(crate) revision: u64,
    /// In seconds.
    pub(crate) deadline: Option<u64>,
    pub(crate) successes: usize,
    /// The whole `spec`, for as long as the bridge may have to mark it. A merge patch replaces a list whole.
    pub(crate) spec: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Its pods wait for usher.
    Marked,
    /// It is suspended, and the bridge can mark it.
    Markable,
    /// Its pods do not wait, and marking it would restart them.
    Unmarked,
    /// Its queue label cannot work.
    Misplaced,
}

impl Job {
    /// With what usher is sent of it, or why it cannot be. `None` if it is not for usher. `kept` has its metadata.
    pub(super) fn read(
        kind: &'static JobKind,
        raw: &Value,
        kept: &Value,
    ) -> Option<(Job, Result<Arc<Manifest>, String>)> {
        let (is_queued, mark) = (hold::asks_for_a_queue(kind, raw), hold::mark_in(&raw["spec"]));
        let misplaced = hold::misplaced_label(kind, raw);
        if !(is_queued || mark == Some(kind.name()) || misplaced.is_some()) || hold::is_part(kind, raw) {
            return None;
        }
        let stated = |path: Option<&str>| path.map_or(&Value::Null, |path| value_at(raw, path));
        let (outline, revision) = (hold::outline(kind, raw), hold::revision_in(&raw["spec"]));
        let is_marked = match &outline {
            Ok(outline) if !outline.roles.is_empty() => hold::marked(kind, raw, outline, &[], revision) == raw["spec"],
            _ => mark == Some(kind.name()),
        };
        let is_suspended = *stated(kind.suspend.as_deref()) == true;
        let standing = match () {
            () if misplaced.is_some() => Standing::Misplaced,
            () if is_marked => Standing::Marked,
            () if is_suspended && stated(kind.started).is_null() => Standing::Markable,
            () => Standing::Unmarked,
        };
        // Without its marks, Volcano's Job is queued through its PodGroup.
        if standing == Standing::Unmarked && !kind.needs_label() {
            return None;
        }
        let reading = match (misplaced, &outline) {
            (Some(why), _) => Err(why),
            _ if !is_queued => Err(format!("it has no {QUEUE_NAME} label")),
            _ if names_a_node(&raw["spec"]) && kind.suspend.is_some() => Err(NAMES_A_NODE.to_owned()),
            (_, Err(fault)) => Err(fault.clone()),
            (_, Ok(outline)) => obstacle(outline).map_or_else(|| manifest(kind, raw, kept, revision), Err),
        };
        let may_need_marks = kind.suspend.is_some() && (!is_marked || kind.patched_template.is_some());
        let job = Job {
            kind,
            outline: outline.unwrap_or_default(),
            standing,
            is_suspended,
            revision,
            deadline: stated(kind.deadline).as_u64(),
            successes: stated(kind.successes).as_u64().unwrap_or(0) as usize,
            spec: may_need_marks.then(|| raw["spec"].clone()),
        };
        Some((job, reading))
    }

    pub(super) fn outcome(kind: &JobKind, raw: &Value) -> Option<Outcome> {
        kind.outcome(&json!({"status": raw["status"]}).to_string()).map(|outcome| match outcome {
            model::Outcome::Succeeded => Outcome::Succeeded,
            model::Outcome::Failed => Outcome::Failed,
        })
    }

    pub(crate) fn can_be_held(&self) -> bool {
        matches!(self.standing, Standing::Marked | Standing::Markable) && self.outline.skipped.is_none()
    }

    /// Its flag, unless it has none or its controller would reject it.
    pub(crate) fn suspend(&self) -> Option<&'static str> {
        self.kind.suspend.as_deref().filter(|_| self.outline.unsuspendable.is_none())
    }

    /// The PodSet of the pods with this role, and the labels that give their ranks.
    pub(crate) fn role<'a>(&'a self, id: &'a Name) -> (&'a Name, &'a RankLabels) {
        let role = self.outline.roles.iter().find(|role| role.id == *id);
        role.map_or((id, &self.outline.ranks), |role| (&role.pod_set, &role.ranks))
    }

    pub(crate) fn is_elastic(&self, pod_set: &str) -> bool {
        self.outline.roles.iter().any(|role: &JobRole| role.is_elastic && role.pod_set == pod_set)
    }
}

fn obstacle(outline: &Outline) -> Option<String> {
    let elsewhere = |manager| format!("managedBy: {manager} makes its pods elsewhere, so it needs no quota here");
    outline.skipped.or(outline.unsuspendable).map(str::to_owned).or(outline.managed_by.as_ref().map(elsewhere))
}

fn manifest(kind: &JobKind, raw: &Value, kept: &Value, revision: u64) -> Result<Arc<Manifest>, String> {
    let mut job = json!({"metadata": kept["metadata"], "spec": raw["spec"], "status": raw["status"]});
    job["metadata"]["labels"][SOURCE_UID] = raw["metadata"]["uid"].clone();
    let ((mut change, notices), unknown) = leniently(job, |text| kind.submission(text))?;
    if let (Change::Submit { workload, .. }, 1..) = (change.stated_mut(), revision) {
        workload.labels.insert(REVISION.into(), revision.to_string().into());
    }
    Ok(Arc::new(Manifest::of_change(change).reporting(unknown, &notices)))
}
