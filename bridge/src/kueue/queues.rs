//! The statuses of ClusterQueues, LocalQueues and Cohorts.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_api::{Client, ClientError};
use usher_engine::model::{Key, Kind, Timestamp};
use usher_manifests::format_amount;
use usher_replay::codes::QueueKind;
use usher_replay::query::{ListQuery, WorkloadQuery};
use usher_replay::view::{Page, QuotaView, ResourceQuota, WorkloadState, WorkloadView};

use super::conditions::{Conditions, in_seconds};
use super::status::{amount, list};
use crate::cluster::{Object, Resource, text};

/// usher's queues, and what is in them.
#[derive(Default)]
pub(super) struct Queues {
    quotas: BTreeMap<(QueueKind, String), QuotaView>,
    /// usher's manifests.
    local_queues: BTreeMap<Key, Value>,
    of_cluster_queues: BTreeMap<String, Tally>,
    of_local_queues: BTreeMap<Key, Tally>,
}

#[derive(Default)]
struct Tally {
    pending: u64,
    reserving: Holders,
    admitted: Holders,
}

#[derive(Default)]
struct Holders {
    count: u64,
    /// By flavor and resource.
    usage: BTreeMap<(String, String), i128>,
}

impl Queues {
    pub(super) fn read(usher: &Client) -> Result<Queues, ClientError> {
        let mut queues = Queues::default();
        let from = |cursor| ListQuery { cursor, ..ListQuery::default() };
        each(
            |cursor| usher.quotas(&from(cursor), None),
            |quota| drop(queues.quotas.insert((quota.kind.clone(), quota.name.clone()), quota)),
        )?;
        each(
            |cursor| usher.objects(Kind::LocalQueue, &from(cursor), None),
            |queue| {
                let key = Key::new(text(&queue["metadata"]["namespace"]), text(&queue["metadata"]["name"]));
                queues.local_queues.insert(key, queue);
            },
        )?;
        let state = Some("Pending,QuotaReserved,Admitted,Evicting".to_owned());
        let query = |cursor| WorkloadQuery { state: state.clone(), cursor, ..WorkloadQuery::default() };
        each(|cursor| usher.workloads(&query(cursor), None), |view| queues.count(&view))?;
        Ok(queues)
    }

    /// The fields that the bridge keeps. `None` if usher has yet to hear of it.
    pub(super) fn status(&self, queue: &Object, now: Timestamp) -> Option<Value> {
        let mut conditions = Conditions::of(&queue.json["status"], now);
        let quota = |kind, name: &str| self.quotas.get(&(kind, name.to_owned()));
        let mut status = match queue.resource() {
            Resource::Cohort => return Some(json!({"fairSharing": share(quota(QueueKind::Cohort, &queue.key.name)?)})),
            Resource::ClusterQueue => match quota(QueueKind::ClusterQueue, &queue.key.name) {
                Some(quota) => self.cluster_queue(quota, &mut conditions),
                None => refused(queue, &mut conditions)?,
            },
            _ => match self.local_queues.get(&queue.key) {
                Some(known) => self.local_queue(queue, known, &mut conditions, now),
                None => refused(queue, &mut conditions)?,
            },
        };
        status["conditions"] = conditions.into_json();
        Some(status)
    }

    fn count(&mut self, view: &WorkloadView) {
        let key = Key::new(&view.namespace, &view.queue);
        let pointed_at = self.local_queues.get(&key).map(|queue| text(&queue["spec"]["clusterQueue"]));
        let Some(cluster_queue) = view.cluster_queue.as_deref().or(pointed_at) else { return };
        self.of_cluster_queues.entry(cluster_queue.to_owned()).or_default().add(view);
        // A Volcano Queue may have the name of a LocalQueue.
        if pointed_at == Some(cluster_queue) {
            self.of_local_queues.entry(key).or_default().add(view);
        }
    }

    fn cluster_queue(&self, quota: &QuotaView, conditions: &mut Conditions) -> Value {
        match &quota.inactive {
            Some(why) => conditions.set("Active", false, why.reason.as_str(), &why.message, None),
            None => conditions.set("Active", true, "Ready", "it can admit workloads", None),
        }
        let none = Tally::default();
        let tally = self.of_cluster_queues.get(&quota.name).unwrap_or(&none);
        let mut status = tally.counts();
        // usher's own figure also has the pods that are stopping, or that wait for admission checks.
        status["flavorsReservation"] =
            by_flavor(&quota.resources, |slot| json!({"total": slot.used, "borrowed": slot.borrowed}));
        status["flavorsUsage"] = by_flavor(&quota.resources, |slot| {
            let total = tally.admitted.of(slot);
            let borrowed = (total - amount(&slot.resource, &slot.nominal)).max(0);
            json!({"total": format_amount(&slot.resource, total), "borrowed": format_amount(&slot.resource, borrowed)})
        });
        status["fairSharing"] = share(quota);
        status
    }

    fn local_queue(&self, queue: &Object, known: &Value, conditions: &mut Conditions, now: Timestamp) -> Value {
        let (name, stop) = (text(&known["spec"]["clusterQueue"]), text(&known["spec"]["stopPolicy"]));
        let quota = self.quotas.get(&(QueueKind::ClusterQueue, name.to_owned()));
        let (reason, message) = match quota.map(|quota| &quota.inactive) {
            _ if !matches!(stop, "" | "None") => ("Stopped", format!("it is stopped ({stop})")),
            None => ("ClusterQueueDoesNotExist", format!("ClusterQueue {name} does not exist")),
            Some(Some(why)) => ("ClusterQueueIsInactive", why.message.clone()),
            Some(None) => ("Ready", "it can take workloads".to_owned()),
        };
        conditions.set("Active", reason == "Ready", reason, &message, None);
        let none = Tally::default();
        let tally = self.of_local_queues.get(&queue.key).unwrap_or(&none);
        let slots = quota.map_or(&[][..], |quota| &quota.resources);
        let totals = |holders: &Holders| {
            by_flavor(slots, |slot| json!({"total": format_amount(&slot.resource, holders.of(slot))}))
        };
        let mut status = tally.counts();
        status["flavorsReservation"] = totals(&tally.reserving);
        status[if queue.served.api.version == "v1beta1" { "flavorUsage" } else { "flavorsUsage" }] =
            totals(&tally.admitted);
        status["fairSharing"] =
            recent_usage(&known["status"]["recentUsage"], &queue.json["status"]["fairSharing"], now);
        status
    }
}

impl Tally {
    fn add(&mut self, view: &WorkloadView) {
        self.pending += u64::from(view.state == WorkloadState::Pending);
        let Some(held) = &view.admission else { return };
        for holders in
            [Some(&mut self.reserving), held.admitted_at.as_ref().map(|_| &mut self.admitted)].into_iter().flatten()
        {
            holders.count += 1;
            for assignment in &held.pod_set_assignments {
                for (resource, quantity) in &assignment.resource_usage {
                    let flavor = assignment.flavors.get(resource).cloned().unwrap_or_default();
                    *holders.usage.entry((flavor, resource.clone())).or_default() += amount(resource, quantity);
                }
            }
        }
    }

    fn counts(&self) -> Value {
        json!({
            "pendingWorkloads": self.pending,
            "reservingWorkloads": self.reserving.count,
            "admittedWorkloads": self.admitted.count,
        })
    }
}

impl Holders {
    fn of(&self, slot: &ResourceQuota) -> i128 {
        self.usage.get(&(slot.flavor.clone(), slot.resource.clone())).copied().unwrap_or(0)
    }
}

fn refused(queue: &Object, conditions: &mut Conditions) -> Option<Value> {
    conditions.set("Active", false, "Invalid", &format!("usher cannot read it: {}", queue.fault()?), None);
    Some(Tally::default().counts())
}

/// `slots` are in order of flavor.
fn by_flavor(slots: &[ResourceQuota], totals: impl Fn(&ResourceQuota) -> Value) -> Value {
    let named = |slot: &ResourceQuota| {
        let mut entry = totals(slot);
        entry["name"] = json!(slot.resource);
        entry
    };
    let flavor = |slots: &[ResourceQuota]| json!({"name": slots[0].flavor, "resources": slots.iter().map(named).collect::<Value>()});
    list(slots.chunk_by(|a, b| a.flavor == b.flavor).map(flavor).collect())
}

/// As in Kueue, a borrower of weight 0 has the largest share that there is.
fn share(quota: &QuotaView) -> Value {
    json!({"weightedShare": quota.share.and_then(|share| i64::try_from(share).ok()).unwrap_or(i64::MAX)})
}

fn recent_usage(usage: &Value, stated: &Value, now: Timestamp) -> Value {
    let Some(mut consumed) = usage.as_object().cloned() else { return Value::Null };
    let old = &stated["admissionFairSharingStatus"];
    let time = if old["consumedResources"] == *usage { old["lastUpdate"].clone() } else { in_seconds(now).into() };
    for resource in old["consumedResources"].as_object().into_iter().flat_map(|old| old.keys()) {
        consumed.entry(resource).or_insert(Value::Null);
    }
    json!({"weightedShare": 0, "admissionFairSharingStatus": {"consumedResources": consumed, "lastUpdate": time}})
}

fn each<T>(
    page: impl Fn(Option<String>) -> Result<Page<T>, ClientError>,
    mut take: impl FnMut(T),
) -> Result<(), ClientError> {
    let mut cursor = None;
    loop {
        let Page { items, next, .. } = page(cursor)?;
        items.into_iter().for_each(&mut take);
        if next.is_none() {
            return Ok(());
        }
        cursor = next;
    }
}
