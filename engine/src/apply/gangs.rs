//! Keeps each gang's workload in step with its Pods and its PodGroup.

use std::sync::Arc;

use crate::gangs::{self, Assembly, Previous};
use crate::model::{Key, Kind, Object, Origin, Outcome, Seq};
use crate::state::State;

impl State {
    pub(super) fn member_changed(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if let Some((gang, pod)) = old.and_then(|pod| Some((gangs::of(pod)?, pod))) {
            if self.gangs.get_mut(&gang).is_some_and(|pods| pods.remove(&pod.key.name).is_some() && pods.is_empty()) {
                self.gangs.remove(&gang);
            }
            self.touch_gang(gang);
        }
        if let Some((gang, pod)) = new.and_then(|pod| Some((gangs::of(pod)?, pod))) {
            self.gangs.entry(gang.clone()).or_default().insert(pod.key.name.clone(), pod.clone());
            self.touch_gang(gang);
        }
    }

    pub(super) fn touch_gang(&mut self, gang: Key) {
        self.unsettled.gangs.entry(gang).or_insert(self.position.seq);
    }

    /// A gang's Pods and PodGroup end with its workload.
    pub(super) fn disband(&mut self, gang: &Key) {
        for pod in self.gangs.remove(gang).unwrap_or_default().values() {
            self.store_object(Kind::Pod, &pod.key, None);
        }
        self.store_object(Kind::PodGroup, gang, None);
    }

    pub(super) fn assemble(&mut self, key: &Key, touched_at: Seq) {
        let id = self.workloads.find(key);
        let entry = id.map(|id| &self.workloads[id]);
        if entry.is_some_and(|entry| !matches!(entry.workload.origin, Origin::Pods { .. })) {
            return;
        }
        let pods: Vec<&Object> = self.gang(key).map(|pod| &**pod).collect();
        let group = self.catalog.get(Kind::PodGroup, key).map(|group| &**group);
        let was = entry.map(|entry| Previous { spec: &entry.workload.spec, holds_quota: entry.admission().is_some() });
        let Some(Assembly { workload, succeeded }) = gangs::assemble(key, group, &pods, was, self.rules) else {
            return self.delete_workload(key);
        };
        if entry.is_none_or(|entry| *entry.workload != workload) {
            self.submit(Arc::new(workload), touched_at);
        }
        if let Some(id) = self.workloads.find(key).filter(|_| succeeded) {
            self.finish(id, Outcome::Succeeded);
        }
    }
}
