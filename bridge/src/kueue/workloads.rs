//! Keeps one Workload for each of usher's workloads that has a job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::{Guard, Outcome};
use usher_api::{Client, ClientError};
use usher_engine::model::{Key, Name};
use usher_replay::view::WorkloadView;

use super::conditions::holding;
use super::job::{owner_uids, workload_key};
use super::status::Standing;
use super::writer::{Setback, Writer, is_merged};
use super::{Job, active, checks, leftovers, spec};
use crate::cluster::{Edit, Failure, Object, Served, items};
use crate::vocabulary::POD_SETS_HASH;

/// The schema lets none of these change while a Workload holds quota.
const FROZEN: [&str; 4] =
    ["priorityClassRef", "priorityClassName", "priorityClassSource", "maximumExecutionTimeSeconds"];

/// The cluster's Workloads, as the watch or the answer to a write last showed them.
#[derive(Default)]
pub(super) struct Workloads {
    all: BTreeMap<Key, Arc<Object>>,
    /// The names of those that the bridge has written, by usher's workload.
    written: BTreeMap<Key, BTreeSet<Name>>,
    /// The keys of Kueue's unfinished ones, by the UID of each owner.
    left: BTreeMap<Name, BTreeSet<Key>>,
    /// The versions that the bridge's writes have made, and that the watch has yet to bring.
    unseen: BTreeMap<Key, Vec<Name>>,
}

/// What bringing one Workload up to date needs.
pub(super) struct Sync<'a> {
    pub(super) usher: &'a Client,
    pub(super) writer: &'a mut Writer,
    pub(super) served: &'a Arc<Served>,
    pub(super) workloads: &'a mut Workloads,
}

impl Workloads {
    /// Returns whether it is news, and not the echo of a write.
    pub(super) fn take(&mut self, key: &Key, new: Option<Arc<Object>>) -> bool {
        let mut unseen = self.unseen.remove(key).unwrap_or_default();
        let Some(at) = new.as_ref().and_then(|new| unseen.iter().position(|version| *version == new.version)) else {
            self.set(key, new);
            return true;
        };
        unseen.drain(..=at);
        self.unseen.extend((!unseen.is_empty()).then(|| (key.clone(), unseen)));
        false
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.all.get(key)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.all.values()
    }

    fn set(&mut self, key: &Key, new: Option<Arc<Object>>) {
        if let Some(old) = self.all.remove(key) {
            workload_key(&old).into_iter().for_each(|of| unlist(&mut self.written, &of, &key.name));
            owner_uids(&old.json["metadata"]).for_each(|uid| unlist(&mut self.left, &Name::new(uid), key));
        }
        let Some(new) = new else { return };
        if let Some(of) = workload_key(&new) {
            self.written.entry(of).or_default().insert(key.name.clone());
        }
        for uid in owner_uids(&new.json["metadata"]).filter(|_| leftovers::is_unfinished(&new)) {
            self.left.entry(uid.into()).or_default().insert(key.clone());
        }
        self.all.insert(key.clone(), new);
    }

    fn wrote(&mut self, after: &Arc<Object>) {
        if self.all.get(&after.key).is_none_or(|known| known.version != after.version) {
            self.unseen.entry(after.key.clone()).or_default().push(after.version.clone());
            self.set(&after.key, Some(after.clone()));
        }
    }

    fn written_for(&self, key: &Key) -> impl Iterator<Item = &Arc<Object>> {
        let names = self.written.get(key).into_iter().flatten();
        names.filter_map(|name| self.all.get(&Key::new(key.namespace.clone(), name.clone())))
    }

    /// Those that could stand for a job, best first.
    fn candidates(&self, job: &Job) -> Vec<Arc<Object>> {
        let named = self.all.get(&Key::new(job.key.namespace.clone(), job.workload_name.clone()));
        let left = job.owner_uids().filter(|_| job.is_whole).filter_map(|uid| self.left.get(uid)).flatten();
        let of_kueue = named.into_iter().chain(left.filter_map(|key| self.all.get(key)));
        let of_kueue = of_kueue.filter(|it| workload_key(it).is_none() && it.key.namespace == job.key.namespace);
        let mut seen = BTreeSet::new();
        let all = self.written_for(&job.key).chain(of_kueue.filter(|workload| job.owns(workload)));
        all.filter(|workload| seen.insert(&workload.key)).cloned().collect()
    }
}

impl Sync<'_> {
    /// Deletes what the bridge has written for a name that no longer has a job.
    pub(super) fn withdraw(&mut self, key: &Key) -> Result<(), Setback> {
        let written: Vec<_> = self.workloads.written_for(key).cloned().collect();
        written.iter().try_for_each(|workload| self.delete(workload))
    }

    pub(super) fn show(&mut self, job: &Job) -> Result<(), Setback> {
        let mut candidates = self.workloads.candidates(job);
        let best = candidates.iter().position(|workload| job.owns(workload) && !workload.is_deleting);
        let stated = best.map(|at| candidates.remove(at));
        candidates.iter().try_for_each(|other| self.delete(other))?;
        // If it is gone, the controller is about to say so.
        let Some(mut view) = found(self.usher.workload(&job.key, None))? else { return Ok(()) };
        let spent_checks = stated.as_ref().map(|stated| self.pass_on(stated, &job.key, &mut view)).transpose()?;
        let Some(manifest) = found(self.usher.manifest(&job.key, None))? else { return Ok(()) };
        let is_v1beta1 = self.served.api.version == "v1beta1";
        let wanted = spec::workload(job, &view, &manifest, is_v1beta1);
        let standing = Standing {
            view: &view,
            pod_sets: &wanted["spec"]["podSets"],
            spent_checks: &spent_checks.unwrap_or_default(),
            is_v1beta1,
            now: usher_api::now(),
        };
        let stated = match stated {
            Some(stated) => stated,
            None => self.create(job, &wanted)?,
        };
        self.update(stated, &wanted, &standing)
    }

    pub(super) fn finish(&mut self, leftover: &Arc<Object>, outcome: Outcome) -> Result<(), Setback> {
        self.edit(leftover, Edit::MergeStatus(leftovers::finished(leftover, outcome, usher_api::now()))).map(drop)
    }

    /// Tells usher what others have said in the Workload. Returns the checks that objected.
    fn pass_on(&mut self, stated: &Object, key: &Key, view: &mut WorkloadView) -> Result<Vec<String>, Setback> {
        if let Some(is_active) = active::asked(stated, view) {
            let guard = Guard { uid: Some(view.uid.clone()), ..Guard::default() };
            *view = if is_active { self.usher.activate(key, &guard) } else { self.usher.deactivate(key, &guard) }?;
        }
        for (check, answer) in checks::answers(&stated.json["status"], view) {
            *view = self.usher.check(key, &check, &answer)?;
            if answer.state.is_some_and(checks::objects) {
                return Ok(vec![check]);
            }
        }
        Ok(Vec::new())
    }

    fn create(&mut self, job: &Job, wanted: &Value) -> Result<Arc<Object>, Setback> {
        let mut workload = wanted.clone();
        workload["metadata"]["namespace"] = json!(job.key.namespace);
        workload["metadata"]["name"] = json!(job.workload_name);
        drop_nulls(&mut workload);
        let created = self.writer.create(self.served, workload)?;
        self.workloads.wrote(&created);
        Ok(created)
    }

    /// The schema ties the spec to the status, and no one write changes both. So they go in an order that it allows.
    fn update(&mut self, mut stated: Arc<Object>, wanted: &Value, standing: &Standing) -> Result<(), Setback> {
        let holds_quota = |status: &Value| holding(status, "QuotaReserved").is_some();
        if !holds_quota(&standing.status(&stated.json["status"])) && holds_quota(&stated.json["status"]) {
            stated = self.update_status(stated, standing)?;
        }
        let mut patch = spec_patch(&stated, wanted);
        if holds_quota(&stated.json["status"]) {
            if stated.json["spec"]["queueName"] != wanted["spec"]["queueName"] {
                self.delete(&stated)?;
                return Err(Setback::Cluster(Failure::Outdated));
            }
            patch["spec"]
                .as_object_mut()
                .into_iter()
                .for_each(|spec| spec.retain(|name, _| !FROZEN.contains(&&**name)));
            if items(&stated.json["spec"]["podSets"]).len() != items(standing.pod_sets).len() {
                stated = self.edit(&stated, Edit::MergeStatus(json!({"status": {"admission": null}})))?;
            }
        }
        if !is_merged(&patch, &stated.json) {
            stated = self.edit(&stated, Edit::Merge(patch))?;
        }
        self.update_status(stated, standing).map(drop)
    }

    fn update_status(&mut self, stated: Arc<Object>, standing: &Standing) -> Result<Arc<Object>, Setback> {
        let patch = json!({"status": standing.status(&stated.json["status"])});
        if is_merged(&patch, &stated.json) { Ok(stated) } else { self.edit(&stated, Edit::MergeStatus(patch)) }
    }

    fn edit(&mut self, workload: &Arc<Object>, edit: Edit) -> Result<Arc<Object>, Setback> {
        let after = self.writer.edit(workload, edit)?;
        self.workloads.wrote(&after);
        Ok(after)
    }

    fn delete(&mut self, workload: &Arc<Object>) -> Result<(), Setback> {
        if workload.is_deleting { Ok(()) } else { self.writer.edit(workload, Edit::Delete).map(drop) }
    }
}

/// The cache keeps no pod templates, so a hash stands for them.
fn spec_patch(stated: &Object, wanted: &Value) -> Value {
    let mut patch = wanted.clone();
    let outline = |spec: &Value| -> Vec<_> {
        items(&spec["podSets"]).iter().map(|pod_set| (pod_set["name"].clone(), pod_set["count"].clone())).collect()
    };
    if wanted["metadata"]["annotations"][POD_SETS_HASH] == stated.annotation(POD_SETS_HASH)
        && outline(&wanted["spec"]) == outline(&stated.json["spec"])
    {
        patch["spec"].as_object_mut().into_iter().for_each(|spec| drop(spec.remove("podSets")));
    }
    if let Some(mut without) = leftovers::without_finalizers(stated) {
        patch["metadata"]["finalizers"] = without["metadata"]["finalizers"].take();
    }
    patch
}

fn found<T>(answer: Result<T, ClientError>) -> Result<Option<T>, ClientError> {
    match answer {
        Err(ClientError::Refused(problem)) if problem.status == 404 && problem.object.is_some() => Ok(None),
        answer => answer.map(Some),
    }
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

fn unlist<K: Ord, V: Ord>(index: &mut BTreeMap<K, BTreeSet<V>>, key: &K, value: &V) {
    if index.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
        index.remove(key);
    }
}
