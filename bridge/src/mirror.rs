//! What the bridge has put into usher, and what it has yet to send.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;
use usher_api::wire::ApplyOptions;
use usher_api::{Client, ClientError, ManifestFile, Problem};
use usher_engine::model::{Key, Kind, Name};
use usher_replay::query::{ListQuery, PAGE_LIMIT};

use crate::error::Result;
use crate::manifest::{Id, Manifest};

pub(crate) struct Mirror {
    usher: Client,
    /// Whether a Workload's status is taken over.
    adopts: bool,
    /// `None` for a workload that was found there, whose manifest usher does not give.
    held: BTreeMap<Id, Option<Arc<Manifest>>>,
    /// The held Pods of each gang.
    gangs: BTreeMap<Key, BTreeSet<Name>>,
    to_delete: BTreeSet<Id>,
    to_apply: BTreeMap<Id, Arc<Manifest>>,
    refused: BTreeMap<Id, Refused>,
}

struct Refused {
    manifest: Arc<Manifest>,
    problem: Problem,
    /// It is worth another try.
    is_stale: bool,
}

impl Mirror {
    pub(crate) fn new(usher: Client, adopts: bool) -> Mirror {
        let (held, gangs, to_delete, to_apply, refused) = Default::default();
        Mirror { usher, adopts, held, gangs, to_delete, to_apply, refused }
    }

    /// Forgets everything, and reads from usher which objects of these kinds a bridge has put there.
    pub(crate) fn reload(&mut self, kinds: impl Iterator<Item = Kind>) -> Result {
        *self = Mirror::new(self.usher.clone(), self.adopts);
        for kind in kinds {
            let mut query = ListQuery { limit: Some(PAGE_LIMIT / 5), ..ListQuery::default() };
            loop {
                let page = self.usher.objects(kind, &query, None)?;
                let manifests = page.items.into_iter().filter_map(|item| Manifest::read(item).ok());
                manifests.filter(|manifest| manifest.uid().is_some()).for_each(|manifest| self.hold(manifest.into()));
                let Some(next) = page.next else { break };
                query.cursor = Some(next);
            }
        }
        Ok(())
    }

    pub(crate) fn found_workload(&mut self, key: Key) {
        self.held.insert((Kind::Workload, key), None);
    }

    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        self.held.range((kind, Key::default())..).map(|(id, _)| id).take_while(move |id| id.0 == kind).map(|id| &id.1)
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Manifest>> {
        self.keys(kind).filter_map(move |key| self.held[&(kind, key.clone())].as_ref())
    }

    pub(crate) fn members(&self, gang: &Key) -> Vec<Arc<Manifest>> {
        let held = |name: &Name| self.held.get(&(Kind::Pod, Key::new(gang.namespace.clone(), name.clone())))?.clone();
        self.gangs.get(gang).into_iter().flatten().filter_map(held).collect()
    }

    /// Why usher would not take this very manifest.
    pub(crate) fn refusal(&self, manifest: &Manifest) -> Option<&Problem> {
        let refused = self.refused.get(&manifest.id())?;
        refused.manifest.means_the_same(manifest).then_some(&refused.problem)
    }

    /// Why usher would not take this manifest, as it is or as it was amended.
    pub(crate) fn refusal_of_original(&self, manifest: &Manifest) -> Option<&Problem> {
        let refused = self.refused.get(&manifest.id())?;
        let original = refused.manifest.original.as_ref().unwrap_or(&refused.manifest);
        original.means_the_same(manifest.original.as_deref().unwrap_or(manifest)).then_some(&refused.problem)
    }

    /// The workloads that usher refused, or refused a part of.
    pub(crate) fn refused_workloads(&self) -> impl Iterator<Item = Key> {
        let of_work = self.refused.iter().filter(|(id, _)| is_work(id.0));
        of_work.map(|(id, refused)| gang_of(&refused.manifest).unwrap_or_else(|| id.1.clone()))
    }

    /// Returns whether there is now something to send.
    pub(crate) fn put(&mut self, manifest: &Arc<Manifest>) -> bool {
        let id = manifest.id();
        if self.refusal(manifest).is_none() {
            self.refused.remove(&id);
        } else if !self.refused[&id].is_stale {
            return false;
        }
        let held = self.held.get(&id).and_then(Option::as_ref).filter(|_| !self.to_delete.contains(&id));
        if held.is_some_and(|held| held.means_the_same(manifest)) {
            self.to_apply.remove(&id);
            return false;
        }
        self.to_apply.insert(id, manifest.clone());
        true
    }

    /// Returns whether there is now something to send.
    pub(crate) fn remove(&mut self, id: Id) -> bool {
        self.to_apply.remove(&id);
        self.refused.remove(&id);
        self.held.contains_key(&id) && self.to_delete.insert(id)
    }

    /// Deletes a workload, and with it a gang's Pods and PodGroup.
    pub(crate) fn discard(&mut self, workload: &Key) {
        self.forget(workload);
        self.forget_refusals(workload);
        self.to_delete.insert((Kind::Workload, workload.clone()));
    }

    pub(crate) fn forget_refusals(&mut self, workload: &Key) {
        let of = |id: &Id, refused: &Refused| gang_of(&refused.manifest).unwrap_or_else(|| id.1.clone());
        self.refused.retain(|id, refused| !is_work(id.0) || of(id, refused) != *workload);
    }

    /// Notes that usher no longer holds a workload, nor a gang's Pods and PodGroup.
    pub(crate) fn forget(&mut self, workload: &Key) {
        for pod in self.gangs.remove(workload).unwrap_or_default() {
            self.held.remove(&(Kind::Pod, Key::new(workload.namespace.clone(), pod)));
        }
        self.held.remove(&(Kind::PodGroup, workload.clone()));
        self.held.remove(&(Kind::Workload, workload.clone()));
    }

    /// What made usher refuse them may have passed. Objects are sent again, and the rest when they are next put.
    pub(crate) fn retry_refused(&mut self) {
        for (id, refused) in &mut self.refused {
            refused.is_stale = true;
            if !is_work(id.0) {
                self.to_apply.insert(id.clone(), refused.manifest.clone());
            }
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.to_delete.is_empty() || !self.to_apply.is_empty()
    }

    /// After an error it must be reloaded.
    pub(crate) fn send(&mut self) -> Result {
        let doomed = std::mem::take(&mut self.to_delete).into_iter();
        let (many, few): (Vec<Id>, _) = doomed.partition(|(kind, _)| matches!(kind, Kind::Workload | Kind::Pod));
        self.delete(&many)?;
        few.chunks(1).try_for_each(|one| self.delete(one))?;
        // One request, so that no cycle sees a node without its usage or a gang without some of its Pods.
        let mut manifests: Vec<_> = std::mem::take(&mut self.to_apply).into_values().collect();
        manifests.sort_by_key(|manifest| is_work(manifest.id().0));
        self.apply(&manifests)
    }

    /// A request is refused whole, so one that is refused is halved until the culprit is alone.
    fn apply(&mut self, manifests: &[Arc<Manifest>]) -> Result {
        if manifests.is_empty() {
            return Ok(());
        }
        let options = ApplyOptions { adopt: self.adopts, ..ApplyOptions::default() };
        let answer = self.usher.apply(&[list(manifests.iter().map(|manifest| manifest.text.clone()))], &options);
        match (refusal_in(answer)?, manifests) {
            (None, _) => manifests.iter().for_each(|manifest| self.hold(manifest.clone())),
            (Some(mut problem), [only]) => {
                problem.detail = problem
                    .detail
                    .split_once(": ")
                    .filter(|_| problem.file.is_some())
                    .map_or(&*problem.detail, |(_, rest)| rest)
                    .to_owned();
                if self.refusal(only) != Some(&problem) {
                    tracing::warn!(cause = problem.detail, "usher refused an object");
                }
                self.refused.insert(only.id(), Refused { manifest: only.clone(), problem, is_stale: false });
            }
            (Some(_), _) => return manifests.chunks(manifests.len().div_ceil(2)).try_for_each(|half| self.apply(half)),
        }
        Ok(())
    }

    fn delete(&mut self, ids: &[Id]) -> Result {
        let named = |(kind, key): &Id| {
            let version = if *kind == Kind::Pod { "v1" } else { "kueue.x-k8s.io/v1beta2" };
            json!({"apiVersion": version, "kind": kind.name(), "metadata": key}).to_string()
        };
        let answer = match ids {
            [] => return Ok(()),
            [(kind, key)] => self.usher.delete(*kind, key, false),
            _ => self.usher.delete_manifests(&[list(ids.iter().map(named))], &ApplyOptions::default()),
        };
        // Alone, it is refused only if it is gone already.
        if refusal_in(answer)?.is_some() && ids.len() > 1 {
            return ids.chunks(ids.len().div_ceil(2)).try_for_each(|half| self.delete(half));
        }
        ids.iter().for_each(|id| self.let_go(id));
        Ok(())
    }

    fn hold(&mut self, manifest: Arc<Manifest>) {
        let id = manifest.id();
        self.let_go(&id);
        self.refused.remove(&id);
        if let Some(gang) = gang_of(&manifest) {
            self.gangs.entry(gang).or_default().insert(id.1.name.clone());
        }
        self.held.insert(id, Some(manifest));
    }

    fn let_go(&mut self, id: &Id) {
        if let Some(gang) = self.held.remove(id).flatten().and_then(|manifest| gang_of(&manifest))
            && self.gangs.get_mut(&gang).is_some_and(|pods| pods.remove(&id.1.name) && pods.is_empty())
        {
            self.gangs.remove(&gang);
        }
    }
}

/// Tells a refusal of what was asked from a failure to ask.
pub(crate) fn refusal_in<T>(answer: Result<T, ClientError>) -> Result<Option<Problem>> {
    match answer {
        Ok(_) => Ok(None),
        Err(ClientError::Refused(problem)) if matches!(problem.status, 400 | 404 | 409 | 413) => Ok(Some(problem)),
        Err(error) => Err(error.into()),
    }
}

fn is_work(kind: Kind) -> bool {
    matches!(kind, Kind::Workload | Kind::Pod | Kind::PodGroup)
}

fn gang_of(manifest: &Manifest) -> Option<Key> {
    Some(Key::new(manifest.id().1.namespace, manifest.member()?.1.group.clone()))
}

fn list(objects: impl Iterator<Item = String>) -> ManifestFile {
    let items = objects.collect::<Vec<_>>().join(",");
    ManifestFile {
        name: "cluster".to_owned(),
        bytes: format!(r#"{{"apiVersion":"v1","kind":"List","items":[{items}]}}"#).into(),
    }
}
