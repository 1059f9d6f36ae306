//! Checks claims, and keeps all but their runners away from claimed room.

use std::collections::BTreeSet;

use super::answer::{Forbidden, Problem};
use super::draft::{Draft, describe};
use crate::model::{Key, Lease, Name, Origin, PodSet, Reporter, Signal, Status, Workload};
use crate::state::{Entry, Phase};

impl Draft<'_> {
    /// Refuses a report that is not of the run that holds the room.
    pub(super) fn check_reporter(
        &self,
        key: &Key,
        status: &Status,
        signal: &Signal,
        reporter: &Reporter,
    ) -> Result<(), Problem> {
        let is_of_a_run = matches!(
            signal,
            Signal::Finish(_) | Signal::Stopped | Signal::Shrunk(_) | Signal::Ready(_) | Signal::Pods(_)
        );
        let entry = self.entry(key);
        match (&reporter.claim, &status.lease) {
            (Some(claim), Some(lease)) if *claim == lease.id && lease.trusted && !reporter.trusted => {
                Err(Forbidden::RunnersClaim.into())
            }
            (Some(claim), Some(lease)) if *claim == lease.id => Ok(()),
            (Some(_), _) => Err(Problem::NoSuchClaim),
            (None, _) if !is_of_a_run => Ok(()),
            (None, Some(_)) if entry.is_some() && status.has_claimed_room() => Err(Problem::Claimed),
            (None, _) => entry.zip(reporter.node.as_ref()).map_or(Ok(()), |(entry, node)| check_node(entry, node)),
        }
    }

    /// Narrows the devices that `lease` offers to those that it gets.
    pub(super) fn grant_lease(&self, key: &Key, status: &Status, lease: &mut Lease) -> Result<(), Problem> {
        let Some(entry) = self.entry(key) else { return Ok(()) };
        match (&status.lease, &entry.workload.origin) {
            (Some(held), _) if held.id != lease.id => return Err(Problem::Claimed),
            (Some(held), _) if held.trusted && !lease.trusted => return Err(Forbidden::RunnersClaim.into()),
            (None, Origin::Job(_)) if !lease.trusted => return Err(Forbidden::RunnersClaim.into()),
            (_, Origin::Pods { .. }) => return Err(Problem::GangOfPods),
            _ => {}
        }
        // Only the request that creates a workload may attach to it.
        if std::mem::replace(&mut lease.attached, status.lease.as_ref().is_some_and(|held| held.attached)) {
            return Err(Problem::NameTaken(describe(&entry.workload)));
        }
        if status.phase() != Phase::Admitted {
            return Err(Problem::WrongPhase { is: status.phase(), needs: Phase::Admitted });
        }
        lease.node.iter().try_for_each(|node| check_node(entry, node))?;
        if let Some(held) = status.lease.as_ref().filter(|held| !held.devices.is_empty()) {
            (lease.node, lease.resource, lease.devices) =
                (held.node.clone(), held.resource.clone(), held.devices.clone());
        } else if let Some(node) = lease.node.as_ref().filter(|_| !lease.devices.is_empty()) {
            let others = self.state.leased.get(node).into_iter().flatten();
            let others = others.filter_map(|&id| self.state.workloads[id].status.lease.as_ref());
            let mut taken: BTreeSet<&Name> = others.flat_map(|other| &other.devices).collect();
            let needs = devices_needed(entry, node, &lease.resource);
            let free: Vec<Name> =
                lease.devices.iter().filter(|device| taken.insert(device)).take(needs).cloned().collect();
            if free.len() < needs {
                return Err(Problem::TooFewDevices { free: free.len(), needs });
            }
            lease.devices = free;
        }
        Ok(())
    }

    /// Refuses an edit that would free claimed room. `has_status` is whether it adopts one.
    pub(super) fn check_unclaimed(&self, new: &Workload, has_status: bool) -> Result<(), Problem> {
        let Some(entry) =
            self.entry(&new.key).filter(|entry| entry.status.has_claimed_room() || entry.status.is_deleted())
        else {
            return Ok(());
        };
        if entry.status.is_deleted() || self.workload(&new.key).into_workload().is_none() {
            return Err(Problem::BeingDeleted);
        }
        let keeps = |(index, old): (usize, &PodSet)| {
            new.spec.pod_set(index, &old.name).is_some_and(|new| new.count >= old.count && new.template == old.template)
        };
        match entry
            .status
            .lease
            .as_ref()
            .filter(|_| has_status || !entry.workload.spec.pod_sets.iter().enumerate().all(keeps))
        {
            Some(_) => Err(Problem::Claimed),
            None => Ok(()),
        }
    }

    pub(super) fn entry(&self, key: &Key) -> Option<&Entry> {
        self.state.workloads.find(key).map(|id| &self.state.workloads[id])
    }
}

/// Any node will do for a workload that is not placed on nodes, or has never run.
fn check_node(entry: &Entry, node: &Name) -> Result<(), Problem> {
    let is_elsewhere = match entry.admission() {
        Some(_) => entry.placements().next().is_some() && entry.pods_on(node).next().is_none(),
        None => entry.status.attempt > 0,
    };
    if is_elsewhere { Err(Problem::NotOnNode(node.clone())) } else { Ok(()) }
}

fn devices_needed(entry: &Entry, node: &Name, resource: &Name) -> usize {
    let on_node = entry
        .pods_on(node)
        .map(|(placed, pods)| placed.per_pod.get(resource).map_or(0, |each| each.saturating_mul(pods.into())));
    let unplaced = entry
        .admission()
        .into_iter()
        .flat_map(|held| &held.pod_sets)
        .filter(|held| held.placement.placement().is_none());
    let unplaced = unplaced
        .flat_map(|held| &held.charges)
        .filter(|charge| charge.resource == *resource)
        .map(|charge| charge.amount);
    usize::try_from(on_node.chain(unplaced).fold(0, i64::saturating_add)).unwrap_or(usize::MAX)
}
