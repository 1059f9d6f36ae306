//! The ranks of an admitted workload's pods.

use std::collections::BTreeMap;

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
        let (pods, leaders) = (gangs::pods_of(pod_sets, group, &members), leaders(pod_sets));
        let places: BTreeMap<&Name, usize> =
            pod_sets.iter().enumerate().rev().map(|(at, set)| (&set.name, at)).collect();
        let mut ranks = Vec::new();
        for held in self.entry.admission().into_iter().flat_map(|admission| &admission.pod_sets) {
            let Some((placement, &place)) = held.placement.placement().zip(places.get(&held.name)) else { continue };
            let pod_set = &pod_sets[place];
            let mut labels = pod_set.topology.as_ref().map(|request| request.ranks.clone()).unwrap_or_default();
            let pods: Vec<KnownPod> = pods[place].iter().filter_map(|pod| known(pod, &labels)).collect();
            let leader = group_of(pod_set).map(|group| leaders[group]).filter(|leader| leader.name != pod_set.name);
            let mut leader = leader.map_or(0, |leader| leader.count);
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
        let pod_sets = if members.is_empty() { &[][..] } else { &self.entry.workload.spec.pod_sets };
        let names = |pods: Vec<&Object>| pods.iter().map(|pod| pod.key.name.clone()).collect();
        let pods = gangs::pods_of(pod_sets, group, &members).into_iter().map(names);
        pod_sets.iter().map(|pod_set| pod_set.name.clone()).zip(pods).collect()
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

/// The smallest PodSet of each group. Of two of one size, the first leads.
fn leaders(all: &[PodSet]) -> BTreeMap<&Name, &PodSet> {
    let mut leaders = BTreeMap::new();
    for (group, pod_set) in all.iter().filter_map(|pod_set| Some((group_of(pod_set)?, pod_set))) {
        let leader = leaders.entry(group).or_insert(pod_set);
        if pod_set.count < leader.count {
            *leader = pod_set;
        }
    }
    leaders
}

fn group_of(pod_set: &PodSet) -> Option<&Name> {
    pod_set.topology.as_ref()?.group.as_ref()
}
