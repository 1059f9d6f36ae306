//! Keeps each gang's workload in step with its Pods and its PodGroup.

use std::sync::Arc;

use super::done::with_done;
use crate::gangs::{self, Assembly, Previous};
use crate::model::{Key, Kind, Name, Object, Origin, Outcome, Placing, PodPhase, Seq, Spec};
use crate::placement::Ranks;
use crate::state::{State, WorkloadId};

impl State {
    pub(super) fn member_changed(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if let Some((gang, pod)) = old.and_then(|pod| Some((gangs::of(pod)?, pod))) {
            if self.rules.done_pods_free_nodes
                && new.is_none_or(|new| is_lost(new))
                && !self.unsettled.ranks_before.contains_key(&gang)
            {
                let ranks = self.workload(&gang).map(|live| live.ranks()).unwrap_or_default();
                self.unsettled.ranks_before.insert(gang.clone(), ranks);
            }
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
        let (id, ranks_before) = (self.workloads.find(key), self.unsettled.ranks_before.remove(key));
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
            if let Some((id, ranks)) = id.zip(ranks_before) {
                self.vacate_lost_ranks(id, &ranks);
            }
            self.submit(Arc::new(workload), touched_at);
        }
        if let Some(id) = self.workloads.find(key).filter(|_| succeeded) {
            self.finish(id, Outcome::Succeeded);
        }
    }

    /// Marks the ranks of Pods that are gone as done, so that it is they that the smaller gang loses.
    fn vacate_lost_ranks(&mut self, id: WorkloadId, before: &[(Name, Ranks)]) {
        let entry = &self.workloads[id];
        let Some(mut admission) = entry.admission().cloned() else { return };
        let pods = self.gangs.get(entry.key());
        let is_gone = |pod: &Name| pods.and_then(|pods| pods.get(pod)).is_none_or(|pod| is_lost(pod));
        for (name, Ranks { ranks, .. }) in before {
            let Some(held) = admission.pod_sets.iter_mut().find(|held| held.name == *name) else { continue };
            let vacant = ranks.iter().filter(|rank| rank.done || rank.pod.as_ref().is_some_and(is_gone));
            let vacant: Vec<_> = vacant.map(|rank| rank.rank..rank.rank + 1).collect();
            if let Placing::Placed(placement) = &mut held.placement {
                placement.runs = with_done(&placement.runs, &vacant, held.count, held.count.min(vacant.len() as u32));
            }
        }
        self.detach(id);
        self.amend(id, Arc::new(admission));
    }
}

fn is_lost(pod: &Object) -> bool {
    matches!(&pod.spec, Spec::Pod(pod) if pod.phase == PodPhase::Lost)
}
