//! Translated objects, and what one of them means for another in the same batch.

use foldhash::{HashMap, HashSet};
use usher_engine::model::{Change, Key, Name};

use crate::{Batch, Item, Location, Notice, Skipped};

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

pub(crate) enum Reading {
    /// Stands whatever else the batch holds.
    Plain(Vec<Change>),
    /// A Workload, which stands for its owners.
    Workload(Vec<Change>),
    /// A job, which stands for all that it owns.
    Job(OwnedChanges),
    /// A Pod or a PodGroup that makes no workload alone.
    Part(OwnedChanges),
    Skipped(String),
}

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
    }
    for Entry { identity: (kind, key), location, reading, notices, .. } in entries.drain(..) {
        batch.notices.extend(notices);
        match reading {
            Reading::Plain(changes)
            | Reading::Workload(changes)
            | Reading::Job(OwnedChanges { changes, .. })
            | Reading::Part(OwnedChanges { changes, .. }) => {
                batch.items.extend(changes.into_iter().map(|change| Item { change, location: location.clone() }));
            }
            Reading::Skipped(why) => {
                batch.skipped.push(Skipped { kind: kind.into(), name: key.to_string(), location, why });
            }
        }
    }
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
        entries.swap(*places.entry(identity).or_insert(next), at);
    }
    entries.truncate(places.len());
}

fn set_aside_claimed(entries: &mut [Entry]) {
    let family = Family::of(entries);
    let verdicts: Vec<_> =
        entries.iter().enumerate().filter_map(|(at, entry)| Some((at, family.claim_on(entry)?))).collect();
    for (at, (why, keeps_room)) in verdicts {
        let entry = &mut entries[at];
        if let Reading::Job(owned) | Reading::Part(owned) = &mut entry.reading {
            let outside = owned.outside.take().filter(|_| keeps_room);
            entry.reading = outside.map_or(Reading::Skipped(why), |change| Reading::Plain(vec![*change]));
            entry.notices.clear();
        }
    }
}

struct Family<'e> {
    owner: HashMap<&'e Identity, &'e Identity>,
    jobs: HashSet<&'e Identity>,
    /// For a job or a Pod, the Workload that stands for it.
    workloads: HashMap<&'e Identity, &'e Key>,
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
        Family { owner, jobs, workloads }
    }

    /// Why the entry is set aside, if it is, and whether it keeps its room on a node.
    fn claim_on(&self, entry: &'e Entry) -> Option<(String, bool)> {
        if !matches!(entry.reading, Reading::Job(_) | Reading::Part(_)) {
            return None;
        }
        let line =
            std::iter::successors(Some(&entry.identity), |child| self.owner.get(child).copied()).take(GENERATIONS);
        if let Some(workload) = line.clone().find_map(|identity| self.workloads.get(identity)) {
            return Some((format!("Workload {workload} stands for it"), true));
        }
        let (kind, key) = line.filter(|owner| **owner != entry.identity).find(|owner| self.jobs.contains(owner))?;
        Some((format!("it is part of {kind} {key}"), false))
    }
}
