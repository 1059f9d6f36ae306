//! Tells usher which ranks are done.
//!
//! By itself it would go by the pods' indexes or names. But a pod is not on the rank of its index once its workload
//! has started small, been resized or been admitted again, and usher would then free a node that is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;
use usher_engine::model::Change;

use super::change::WorkloadChange;
use super::members::has_succeeded;
use super::rank_table::{DoneRanks, RankTable};
use super::ranks::RankMatching;
use super::snapshot::Snapshot;
use crate::manifest::Manifest;
use crate::vocabulary::DONE_RANKS;

/// Adds the done ranks to what is sent, and returns them.
pub(super) fn state_ranks<'a>(
    snapshot: &Snapshot,
    matching: &RankMatching<'a>,
    change: &mut WorkloadChange,
) -> DoneRanks<'a> {
    let WorkloadChange::Send { put, .. } = change else { return DoneRanks::new() };
    if snapshot.stored.is_empty() {
        return matching
            .tables
            .iter()
            .filter_map(|(&name, table)| Some((name, of_job(name, table, put.first_mut()?)?)))
            .collect();
    }
    let stored: BTreeMap<_, _> = snapshot.stored.iter().map(|pod| (pod.id(), pod)).collect();
    let mut sent: BTreeMap<_, _> = put.drain(..).map(|manifest| (manifest.id(), manifest)).collect();
    let mut done = DoneRanks::new();
    let pods: BTreeMap<_, _> = stored.keys().map(|id| (id.1.name.as_str(), id)).collect();
    for (&name, table) in &matching.tables {
        let members = snapshot.ranks.members.get(name).map_or(&[][..], Vec::as_slice);
        let ids = members.iter().filter_map(|pod| pods.get(pod.as_str()).copied());
        let succeeded: Vec<_> = ids.filter(|&id| has_succeeded(sent.get(id).unwrap_or(stored[id]))).collect();
        let ranks = table.done_ranks(members.len(), succeeded.len());
        // Each keeps the rank that it has stated, so that only what is new is sent.
        let mut left = ranks.clone();
        let kept: Vec<_> =
            succeeded.iter().map(|&id| stated_rank(stored[id]).filter(|rank| left.remove(rank))).collect();
        for (id, kept) in succeeded.into_iter().zip(kept) {
            let stated = match kept {
                Some(_) if sent.get(id).is_none_or(|pod| pod.uid() == stored[id].uid()) => Some(stored[id].clone()),
                _ => {
                    kept.or_else(|| left.pop_first()).and_then(|rank| of_pod(sent.get(id).unwrap_or(stored[id]), rank))
                }
            };
            sent.extend(stated.map(|stated| (id.clone(), stated)));
        }
        done.insert(name, ranks);
    }
    put.extend(sent.into_values());
    done
}

fn of_job(name: &str, table: &RankTable, job: &mut Arc<Manifest>) -> Option<BTreeSet<usize>> {
    let Change::Submit { workload, .. } = &job.change else { return None };
    let mut pod_sets = workload.spec.pod_sets.iter().enumerate();
    let (at, pod_set) = pod_sets.find(|(_, pod_set)| pod_set.name == name && pod_set.reclaimable > 0)?;
    let ranks = table.done_ranks(pod_set.count as usize, pod_set.reclaimable as usize);
    let listed: Vec<u32> = ranks.iter().map(|&rank| rank as u32).collect();
    let ranges = listed.chunk_by(|a, b| a + 1 == *b).map(|range| range[0]..range[range.len() - 1] + 1);
    *job = job.edited(|workload| workload.spec.pod_sets[at].done_ranks = ranges.collect()).into();
    Some(ranks)
}

fn of_pod(pod: &Arc<Manifest>, rank: usize) -> Option<Arc<Manifest>> {
    pod.amended(|pod| pod["metadata"]["annotations"][DONE_RANKS] = json!(rank.to_string())).map(Arc::new)
}

fn stated_rank(manifest: &Manifest) -> Option<usize> {
    Some(manifest.member()?.1.done_rank.filter(|_| has_succeeded(manifest))? as usize)
}
