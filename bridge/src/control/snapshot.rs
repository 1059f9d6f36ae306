//! All that is known of one name as it is reconciled. What follows from it is worked out with no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use usher_engine::model::{Key, Timestamp};
use usher_replay::codes::ReasonCode;
use usher_replay::view::{RanksView, WorkloadState, WorkloadView};

use super::owner::{Member, Owner};
use crate::cluster::{Cluster, Object};
use crate::manifest::Manifest;
use crate::vocabulary::SOURCE_UID;

/// The `spec` of ResourceFlavors, by name.
pub(super) type Flavors = BTreeMap<String, Value>;

pub(super) struct Snapshot<'a> {
    pub(super) key: &'a Key,
    pub(super) cluster: &'a Cluster,
    pub(super) now: Timestamp,
    /// Whether the bridge may act in this namespace.
    pub(super) is_controlled: bool,
    pub(super) owners: Vec<Owner<'a>>,
    pub(super) view: Option<WorkloadView>,
    /// Empty unless it holds quota.
    pub(super) ranks: RanksView,
    /// The gang's Pods as usher holds them.
    pub(super) stored: Vec<Arc<Manifest>>,
    /// Why usher did not take an object as it now is, by the object's UID.
    pub(super) refusals: BTreeMap<&'a str, String>,
    /// Pods run, and usher's log holds the deletion of their workload.
    pub(super) was_deleted: bool,
    /// The holder's Workload in the cluster.
    pub(super) kueue_workload: Option<&'a Object>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn state(&self) -> Option<WorkloadState> {
        self.view.as_ref().map(|view| view.state)
    }

    /// Whether it has passed its time limit, and so fails or has failed.
    pub(super) fn is_out_of_time(&self) -> bool {
        self.view.as_ref().is_some_and(|view| {
            let ending = view.finished.as_ref().and_then(|ending| ending.reason.as_ref());
            ending.or(view.eviction.as_ref().map(|eviction| &eviction.reason)) == Some(&ReasonCode::TimeLimitExceeded)
        })
    }

    /// Whether a bridge made the workload, as opposed to someone who used its name over REST.
    pub(super) fn is_bridged(&self) -> bool {
        self.view.as_ref().is_some_and(|view| {
            // A Kueue Pod group has no labels, and once it has finished no Pods either.
            let is_ended_gang =
                view.state == WorkloadState::Finished && view.source.as_deref() == Some(super::owner::GANG_SOURCE);
            view.labels.contains_key(SOURCE_UID) || !self.stored.is_empty() || (is_ended_gang && self.is_controlled)
        })
    }

    /// The owner that has the workload, or else the one that should get it.
    pub(super) fn holder(&self) -> Option<&Owner<'a>> {
        match &self.view {
            Some(view) => self.owners.iter().find(|owner| owner.made(view)).filter(|_| self.is_bridged()),
            None => self
                .owners
                .iter()
                .find(|owner| self.is_running(owner))
                .or(self.owners.iter().find(|owner| owner.wants_to_run())),
        }
    }

    pub(super) fn is_running(&self, owner: &Owner) -> bool {
        owner.pods.iter().any(|member| self.runs(member))
    }

    /// Whether it may be using a node. No kubelet confirms the end of a pod on a dead node, so its grace period does.
    pub(super) fn runs(&self, member: &Member) -> bool {
        let is_written_off =
            self.is_stranded(member) && member.pod.deadline.is_some_and(|deadline| deadline <= self.now);
        !member.pod.is_gated && member.object.outcome.is_none() && !is_written_off
    }

    /// It is being deleted on a node that is gone or not ready.
    pub(super) fn is_stranded(&self, member: &Member) -> bool {
        let is_up = |node: &str| self.cluster.node(node).is_some_and(|(node, _)| node.ready);
        member.object.is_deleting && !member.pod.node.as_deref().is_none_or(is_up)
    }
}
