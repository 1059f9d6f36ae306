//! Translated objects, and what one of them means for another in the same batch.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use usher_engine::model::{Change, Key, Kind, Name};

use crate::{Batch, Item, Location, Notice, Skipped, Unlabelled};

/// A kind and a key. The kind is usher's name for it, so Volcano's Job is a `VolcanoJob`.
pub(crate) type Identity = (Name, Key);

/// What one object of the input came to.
pub(crate) struct Entry {
    pub(crate) identity: Identity,
    pub(crate) location: Location,
    pub(crate) owners: Vec<Identity>,
    pub(crate) reading: Reading,
    pub(crate) notices: Vec<Notice>,
}

#[derive(PartialEq)]
pub(crate) enum Reading {
    /// Stands whatever else the batch holds.
    Plain(Vec<Change>),
    /// A Workload, which stands for its owners.
    Workload(Vec<Change>),
    /// A job, which stands for all that it owns.
    Job(OwnedChanges),
    /// A Pod or a PodGroup that makes no workload alone.
    Part(OwnedChanges),
    /// A job whose pods are queued one by one. Any of them that the batch holds stands for it.
    EachPod(Vec<Change>),
    /// A job or a Pod that is skipped, for this reason, unless its namespace has a default LocalQueue.
    Unlabelled {
        changes: Vec<Change>,
        why: String,
    },
    Skipped(String),
}

#[derive(PartialEq)]
pub(crate) struct OwnedChanges {
    pub(crate) changes: Vec<Change>,
    /// The room that a Pod takes on its node, which a Workload without a placement does not account for.
    pub(crate) outside: Option<Box<Change>>,
}

/// The longest chain of owners that is followed. A LeaderWorkerSet's is four.
const GENERATIONS: usize = 8;

/// Adds the entries to `batch`, so that no object and no pod is counted twice.
pub(crate) fn settle(entries: &mut Vec<Entry>, batch: &mut Batch) {
    if entries.len() > 1 {
        keep_latest(entries);
        set_aside_claimed(entries);
        // A slice comes after the workload that it replaces.
        if entries.iter().any(is_slice) {
            entries.sort_by_key(is_slice);
        }
    }
    for Entry { identity: (kind, key), location, reading, mut notices, .. } in entries.drain(..) {
        let skipped = |why| Skipped { kind: kind.to_string(), name: key.to_string(), location: location.clone(), why };
        let changes = match reading {
            Reading::Plain(changes)
            | Reading::Workload(changes)
            | Reading::EachPod(changes)
            | Reading::Job(OwnedChanges { changes, .. })
            | Reading::Part(OwnedChanges { changes, .. }) => changes,
            Reading::Unlabelled { changes, why } => {
                let subject = changes.first().and_then(subject);
                batch.unlabelled.push(Unlabelled {
                    subject,
                    skipped: skipped(why),
                    notices: std::mem::take(&mut notices),
                });
                changes
            }
            Reading::Skipped(why) => {
                batch.skipped.push(skipped(why));
                Vec::new()
            }
        };
        batch.notices.extend(notices);
        batch.items.extend(changes.into_iter().map(|change| Item { change, location: location.clone() }));
    }
}

fn subject(change: &Change) -> Option<(Kind, Key)> {
    match change.stated() {
        Change::Submit { workload, .. } => Some((Kind::Workload, workload.key.clone())),
        Change::Apply(object) => Some((object.kind(), object.key.clone())),
        _ => None,
    }
}

fn is_slice(entry: &Entry) -> bool {
    let Reading::Workload(changes) = &entry.reading else { return false };
    matches!(&changes[..], [Change::Unresolved(_, references)] if references.replaces.is_some())
}

/// As with kubectl, the last version of an object wins, in the place of the first.
fn keep_latest(entries: &mut Vec<Entry>) {
    let mut places: HashMap<Identity, usize> = HashMap::default();
    for at in 0..entries.len() {
        // A skipped object may be of another API group's kind of the same name, so it replaces nothing.
        let mut identity = entries[at].identity.clone();
        if matches!(entries[at].reading, Reading::Skipped(_)) {
            identity.0 = format!("skipped {at}").into();
        }
        let next = places.len();
        let place = *places.entry(identity).or_insert(next);
        if place < next && entries[place].reading != entries[at].reading {
            let (Entry { identity: (kind, key), location, .. }, earlier) = (&entries[at], &entries[place].location);
            let message = format!("comes twice, and replaces the one at {earlier} whole; a patch must be merged first");
            let notice = Notice {
                location: location.clone(),
                object: format!("{kind} {key}"),
                field: "metadata.name".into(),
                message,
            };
            entries[at].notices.push(notice);
        }
        entries.swap(place, at);
    }
    entries.truncate(places.len());
}

fn set_aside_claimed(entries: &mut [Entry]) {
    let family = Family::of(entries);
    let verdicts: Vec<_> =
        entries.iter().enumerate().filter_map(|(at, entry)| Some((at, family.claim_on(entry)?))).collect();
    for (at, (why, keeps_room)) in verdicts {
        let entry = &mut entries[at];
        let outside = match &mut entry.reading {
            Reading::Job(owned) | Reading::Part(owned) => owned.outside.take().filter(|_| keeps_room),
            _ => None,
        };
        entry.reading = outside.map_or(Reading::Skipped(why), |change| Reading::Plain(vec![*change]));
        entry.notices.clear();
    }
}

struct Family<'e> {
    owner: HashMap<&'e Identity, &'e Identity>,
    jobs: HashSet<&'e Identity>,
    /// For a job or a Pod, the Workload that stands for it.
    workloads: HashMap<&'e Identity, &'e Key>,
    /// The owners of the batch's Pods, and their owners.
    with_pods: HashSet<&'e Identity>,
    /// The Pods that Workloads stand for.
    queued_pods: BTreeSet<&'e Key>,
}

impl<'e> Family<'e> {
    fn of(entries: &'e [Entry]) -> Self {
        let owner: HashMap<_, _> = entries.iter().filter_map(|e| Some((&e.identity, e.owners.first()?))).collect();
        let jobs = entries.iter().filter(|e| matches!(e.reading, Reading::Job(_))).map(|e| &e.identity).collect();
        let mut workloads = HashMap::default();
        for entry in entries.iter().filter(|entry| matches!(entry.reading, Reading::Workload(_))) {
            for identity in &entry.owners {
                workloads.insert(identity, &entry.identity.1);
                // Kueue makes a Deployment's Workloads from its Pods.
                let deployment = owner.get(identity).filter(|owner| owner.0 == "Deployment");
                workloads.extend(deployment.map(|&deployment| (deployment, &entry.identity.1)));
            }
        }
        let pods = entries.iter().map(|entry| &entry.identity).filter(|identity| identity.0 == "Pod");
        let with_pods = pods.flat_map(|pod| ancestry(&owner, pod).skip(1)).collect();
        let queued_pods = workloads.keys().filter(|identity| identity.0 == "Pod").map(|identity| &identity.1).collect();
        Family { owner, jobs, workloads, with_pods, queued_pods }
    }

    /// A Workload's Pod may be missing from the batch, but it is named after its job.
    fn has_pods(&self, job: &Identity) -> bool {
        let prefix = Key::new(job.1.namespace.clone(), format!("{}-", job.1.name));
        let is_its = |pod: &&Key| pod.namespace == prefix.namespace && pod.name.starts_with(prefix.name.as_str());
        self.with_pods.contains(job) || self.queued_pods.range::<Key, _>(&prefix..).next().is_some_and(is_its)
    }

    /// Why the entry is set aside, if it is, and whether it keeps its room on a node.
    fn claim_on(&self, entry: &'e Entry) -> Option<(String, bool)> {
        match &entry.reading {
            Reading::EachPod(_) if self.has_pods(&entry.identity) => {
                return Some(("its Pods stand for it".into(), false));
            }
            Reading::Unlabelled { why, .. } if self.has_pods(&entry.identity) => return Some((why.clone(), false)),
            Reading::Plain(_) | Reading::Workload(_) | Reading::Skipped(_) => return None,
            _ => {}
        }
        let line = ancestry(&self.owner, &entry.identity);
        if let Some(workload) = line.clone().find_map(|identity| self.workloads.get(identity)) {
            return Some((format!("Workload {workload} stands for it"), true));
        }
        let (kind, key) = line.filter(|owner| **owner != entry.identity).find(|owner| self.jobs.contains(owner))?;
        Some((format!("it is part of {kind} {key}"), false))
    }
}

/// An object, its owner, and so on upwards.
fn ancestry<'e>(
    owner: &HashMap<&'e Identity, &'e Identity>,
    first: &'e Identity,
) -> impl Iterator<Item = &'e Identity> + Clone {
    std::iter::successors(Some(first), |child| owner.get(child).copied()).take(GENERATIONS)
}
