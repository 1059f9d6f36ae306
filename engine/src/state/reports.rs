//! What follows from a runner's reports on real pods.

use super::{Entry, Live, Phase, State};
use crate::demand::{PodShape, Shape};
use crate::model::{
    ActualPod, Amount, Assignment, BlockedRank, Charge, Name, NameMap, NodeRules, Origin, PodSetReport, Readiness,
    Reported, Timestamp, WaitForPodsReady,
};

/// The facts that a report changes.
#[derive(PartialEq)]
pub(crate) struct PodFacts {
    pub(crate) actual: NameMap<ActualPod>,
    pub(crate) reported: Reported,
}

impl State {
    /// Whether a runner reports on its pods. One that was submitted as a bare Workload has some other runner.
    pub(crate) fn tracks_pods_of(&self, entry: &Entry) -> bool {
        self.settings.track_pods && entry.workload.origin != Origin::Direct
    }

    pub(crate) fn wait_for_pods_ready(&self, entry: &Entry) -> Option<WaitForPodsReady> {
        let configuration = self.catalog.configuration();
        let is_default = self.tracks_pods_of(entry) && !configuration.pods_ready_disabled;
        configuration.pods_ready.or(is_default.then_some(WaitForPodsReady::DEFAULT))
    }

    pub(crate) fn pods_ready_deadline(&self, entry: &Entry) -> Option<Timestamp> {
        let (waiting, reservation) = (self.wait_for_pods_ready(entry)?, entry.status.reservation.as_ref()?);
        match reservation.readiness {
            Readiness::Starting => reservation.admitted_at.map(|since| since + waiting.timeout),
            Readiness::LostAt(since) => waiting.recovery_timeout.map(|timeout| since + timeout),
            Readiness::Ready => None,
        }
    }

    /// `None` if the report says nothing new, or speaks of an admission that is over.
    pub(crate) fn after_report(&self, entry: &Entry, reports: &[PodSetReport]) -> Option<PodFacts> {
        let reservation = entry.status.reservation.as_ref().filter(|_| entry.status.phase() == Phase::Admitted)?;
        let before = || PodFacts {
            actual: entry.status.actual.as_deref().cloned().unwrap_or_default(),
            reported: entry.status.reported().cloned().unwrap_or_default(),
        };

        let (mut facts, mut stated) = (before(), before().actual);
        reports.iter().for_each(|report| merge(stated.entry(&report.name), &report.actual));
        let defaults = self.catalog.pod_defaults(&entry.key().namespace, self.rules);
        let shape = Shape::of(&entry.workload, Some(&stated), &defaults);
        let as_known = self.shape_of(entry);
        let (pods, known) = (by_name(&shape), by_name(&as_known));
        for (index, report) in reports.iter().enumerate() {
            let held = reservation.admission.pod_set(index, &report.name);
            let Some((held, pod)) = held.zip(pods.get(&report.name)) else { continue };
            let is_short = report.actual != ActualPod::default() && !self.covers(held, pod);
            let is_narrower = known.get(&report.name).is_some_and(|known| known.rules() != pod.rules());
            if is_short || is_narrower {
                merge(facts.actual.entry(&report.name), &report.actual);
            }
            facts.reported.undercharged |= is_short;
            facts.reported.excess.insert(report.name.clone(), report.excess.clone());
            // Which ranks stay is known only once a shrinking workload has shrunk.
            if reservation.shrinking().is_none() {
                block(&mut facts.reported, held, &report.blocked);
            }
        }
        facts.reported.excess.retain(|_, excess| !excess.is_empty());
        (facts != before()).then_some(facts)
    }

    /// Whether a PodSet's admission has the room and the flavors for such pods.
    pub(crate) fn covers(&self, held: &Assignment, pod: &PodShape) -> bool {
        let charged = |resource: &Name| held.charges.iter().find(|charge| charge.resource == *resource);
        let has_quota = pod.of_quota().all(|(resource, &each)| {
            each.saturating_mul(held.count.into()) <= charged(resource).map_or(0, |charge| charge.amount)
        });
        let has_room = held.placement.placement().is_none_or(|placement| {
            pod.on_node.iter().all(|(resource, &each)| each <= placement.per_pod.get(resource).copied().unwrap_or(0))
        });
        held.count == 0 || (has_quota && has_room && self.flavors_suit(held, pod))
    }

    pub(crate) fn flavors_suit(&self, held: &Assignment, pod: &PodShape) -> bool {
        let flavors = held.charges.iter().filter_map(|charge| self.catalog.flavor(&charge.flavor));
        let mut labels = flavors.flat_map(|flavor| flavor.node_labels.iter());
        labels.all(|(key, value)| pod.rules().selector.get(key).is_none_or(|wanted| wanted == value))
    }

    /// The flavor in which a PodSet has this resource, or else another of its resource group.
    pub(crate) fn flavor_of<'a>(&self, queue: &Name, held: &'a Assignment, resource: &Name) -> Option<&'a Name> {
        let groups = self.queues.find(queue).map_or(&[][..], |queue| self.queues[queue].groups());
        let group = groups.iter().find(|group| group.resources.contains(resource));
        let own = held.charges.iter().find(|charge| charge.resource == *resource);
        let sibling =
            || held.charges.iter().find(|charge| group.is_some_and(|it| it.resources.contains(&charge.resource)));
        own.or_else(sibling).map(|charge| &charge.flavor)
    }

    /// What its pods have grown by while they ran. A queue's spec may change under it, so that is not asked.
    pub(crate) fn excess_charges(&self, entry: &Entry) -> Vec<Charge> {
        let (Some(reported), Some(admission)) = (entry.status.reported(), entry.admission()) else { return Vec::new() };
        let defaults = self.catalog.pod_defaults(&entry.key().namespace, self.rules);
        let mut charges = Vec::new();
        for held in &admission.pod_sets {
            let excess = reported.excess.get(&held.name).and_then(|excess| defaults.quota_of(excess));
            for (resource, &amount) in excess.iter().flat_map(NameMap::<Amount>::iter) {
                let own = held.charges.iter().find(|charge| charge.resource == *resource);
                let flavor = own.or(held.charges.first()).map(|charge| charge.flavor.clone());
                charges.extend(flavor.map(|flavor| Charge { resource: resource.clone(), flavor, amount }));
            }
        }
        charges
    }
}

impl Live<'_> {
    /// Whether a runner reports on its pods.
    pub fn has_tracked_pods(&self) -> bool {
        self.state.tracks_pods_of(self.entry)
    }

    /// When it is evicted unless its pods are all ready.
    pub fn pods_ready_deadline(&self) -> Option<Timestamp> {
        self.state.pods_ready_deadline(self.entry)
    }
}

fn by_name(shape: &Shape) -> NameMap<&PodShape> {
    shape.pod_sets.iter().map(|pod| (pod.name.clone(), pod)).collect()
}

/// Requests only rise, so that pods of several sizes come to be charged as the largest.
fn merge(known: &mut ActualPod, seen: &ActualPod) {
    for (resource, &request) in seen.requests.iter() {
        let most = known.requests.entry(resource);
        *most = request.max(*most);
    }
    if seen.node_rules != NodeRules::default() {
        known.node_rules = seen.node_rules.clone();
    }
}

/// A rank that has moved since, or is done, is passed over.
fn block(reported: &mut Reported, held: &Assignment, blocked: &[BlockedRank]) {
    let runs = held.placement.placement().map_or(&[][..], |placement| &placement.runs);
    let ends: Vec<u32> = runs.iter().scan(0, |end, run| Some(*end + run.pods).inspect(|&next| *end = next)).collect();
    for BlockedRank { rank, node } in blocked {
        if runs.get(ends.partition_point(|end| end <= rank)).is_some_and(|run| !run.done && run.node == *node) {
            insert_sorted(reported.blocked.entry(&held.name), rank);
            insert_sorted(&mut reported.avoided, node);
        }
    }
}

fn insert_sorted<T: Ord + Clone>(list: &mut Vec<T>, item: &T) {
    if let Err(at) = list.binary_search(item) {
        list.insert(at, item.clone());
    }
}
