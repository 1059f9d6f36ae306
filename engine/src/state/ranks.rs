//! The ranks of an admitted workload's pods.

use super::Live;
use crate::gangs;
use crate::model::{Kind, Name, Object, PodPurpose, PodSet, RankLabels, Spec};
use crate::placement::{self, KnownPod, Ranks};

impl Live<'_> {
    /// For each PodSet that is placed on nodes, its name and its ranks.
    pub fn ranks(&self) -> Vec<(Name, Ranks)> {
        let key = self.entry.key();
        let members: Vec<&Object> = self.state.gang(key).map(|pod| &**pod).collect();
        let group = self.state.object(Kind::PodGroup, key).map(|group| &**group);
        let pod_sets = &self.entry.workload.spec.pod_sets;
        let mut ranks = Vec::new();
        for held in self.entry.admission().into_iter().flat_map(|admission| &admission.pod_sets) {
            let Some((placement, pod_set)) =
                held.placement.placement().zip(pod_sets.iter().find(|set| set.name == held.name))
            else {
                continue;
            };
            let mut labels = pod_set.topology.as_ref().map(|request| request.ranks.clone()).unwrap_or_default();
            let pods = gangs::pods_of(pod_set, group, &members);
            let pods: Vec<KnownPod> = pods.into_iter().filter_map(|pod| known(pod, &labels)).collect();
            let mut leader = leader_count(pod_set, pod_sets);
            if pods.iter().any(|pod| pod.index.is_some()) {
                labels.index.get_or_insert_with(|| Name::new_static(POD_GROUP_INDEX));
                // The Pods of a Kueue Pod group are numbered across its PodSets.
                if group.is_none() && pod_sets.len() > 1 {
                    (labels.offset, leader) =
                        (pods.iter().filter_map(|pod| pod.index?.parse().ok()).min().unwrap_or(0), 0);
                }
            }
            ranks.push((held.name.clone(), placement::ranks(placement, &labels, held.count, leader, &pods)));
        }
        ranks
    }

    /// For each PodSet of a gang, its name and the Pods that it was made from.
    pub fn members(&self) -> Vec<(Name, Vec<Name>)> {
        let key = self.entry.key();
        let members: Vec<&Object> = self.state.gang(key).map(|pod| &**pod).collect();
        let group = self.state.object(Kind::PodGroup, key).map(|group| &**group);
        let names = |pod_set| gangs::pods_of(pod_set, group, &members).iter().map(|pod| pod.key.name.clone()).collect();
        let pod_sets = self.entry.workload.spec.pod_sets.iter().filter(|_| !members.is_empty());
        pod_sets.map(|pod_set| (pod_set.name.clone(), names(pod_set))).collect()
    }
}

const POD_GROUP_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";

fn known<'a>(object: &'a Object, labels: &RankLabels) -> Option<KnownPod<'a>> {
    let Spec::Pod(pod) = &object.spec else { return None };
    let PodPurpose::Member(membership) = &pod.purpose else { return None };
    let sub_group_index = labels.sub_group_index.as_ref().and_then(|label| object.labels.get(label)).map(Name::as_str);
    let known = KnownPod { name: &object.key.name, index: membership.index.as_deref(), sub_group_index };
    (pod.phase == crate::model::PodPhase::Live).then_some(known)
}

/// The pods of its group's leader, if this PodSet is the workers. Of two of one size, the first leads.
fn leader_count(pod_set: &PodSet, all: &[PodSet]) -> u32 {
    let group_of = |set: &PodSet| set.topology.as_ref().and_then(|request| request.group.clone());
    let Some(group) = group_of(pod_set) else { return 0 };
    let leader = all.iter().filter(|set| group_of(set).as_ref() == Some(&group)).min_by_key(|set| set.count);
    leader.filter(|leader| leader.name != pod_set.name).map_or(0, |leader| leader.count)
}
