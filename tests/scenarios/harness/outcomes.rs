//! What tests ask of a scenario.

use std::ops::Bound::Unbounded;

use usher_engine::nodes::Ranks;
use usher_engine::{Archive, Live};

use super::*;

impl Scenario {
    #[track_caller]
    pub(crate) fn live(&self, name: &str) -> Live<'_> {
        self.state().workload(&key(name)).expect("the workload is live")
    }

    pub(crate) fn phase(&self, name: &str) -> Phase {
        if self.log.finished(&key(name)).is_some() { Phase::Finished } else { self.live(name).status().phase() }
    }

    pub(crate) fn outcome(&self, name: &str) -> Option<Outcome> {
        self.log.finished(&key(name)).map(|finished| finished.outcome)
    }

    /// In name order.
    pub(crate) fn in_phase(&self, phase: Phase) -> Vec<&str> {
        let matching = self.state().workloads(Unbounded).filter(|live| live.status().phase() == phase);
        matching.map(|live| live.workload().key.name.as_str()).collect()
    }

    pub(crate) fn running(&self) -> Vec<&str> {
        self.in_phase(Phase::Admitted)
    }

    #[track_caller]
    pub(crate) fn assert_running(&self, name: &str) {
        let live = self.live(name);
        assert_eq!(live.status().phase(), Phase::Admitted, "{name}: {:?} {:?}", live.not_queued(), live.verdict());
    }

    /// For all its pods, or for added ones.
    #[track_caller]
    pub(crate) fn assert_waiting(&self, name: &str, reason: WaitReason) {
        let live = self.live(name);
        let logged = live.verdict().map(|verdict| verdict.reason);
        assert_eq!(logged, Some(reason), "{name}: {:?} {:?}", live.status().phase(), live.not_queued());
    }

    #[track_caller]
    pub(crate) fn assert_not_queued(&self, name: &str, why: NotQueued) {
        assert_eq!(self.live(name).not_queued(), Some(&why));
    }

    #[track_caller]
    pub(crate) fn assert_evicting(&self, name: &str, reason: EvictionReason) {
        assert_eq!(self.reservation(name).eviction.as_ref().map(|eviction| &eviction.reason), Some(&reason));
    }

    /// It has been evicted for this reason, and has given its quota back.
    #[track_caller]
    pub(crate) fn assert_evicted(&self, name: &str, reason: EvictionReason) {
        assert_eq!(self.live(name).status().last_eviction.as_ref().map(|eviction| &eviction.reason), Some(&reason));
    }

    #[track_caller]
    pub(crate) fn assert_preempting(&self, victim: &str, by: &str, cause: PreemptionCause) {
        self.assert_evicting(victim, EvictionReason::Preempted { cause, by: key(by) });
        self.assert_waiting(by, WaitReason::WaitingForVictims);
    }

    #[track_caller]
    pub(crate) fn reservation(&self, name: &str) -> &Reservation {
        let live = self.live(name);
        let held = live.status().reservation.as_deref();
        held.unwrap_or_else(|| panic!("{name} holds no quota: {:?} {:?}", live.not_queued(), live.verdict()))
    }

    #[track_caller]
    pub(crate) fn counts(&self, name: &str) -> Vec<(&str, u32)> {
        self.reservation(name).admission.pod_sets.iter().map(|held| (held.name.as_str(), held.count)).collect()
    }

    /// The pods that it is to run.
    #[track_caller]
    pub(crate) fn size(&self, name: &str) -> u64 {
        self.reservation(name).running().pods()
    }

    #[track_caller]
    pub(crate) fn flavor_of(&self, name: &str) -> &str {
        &self.reservation(name).admission.pod_sets[0].charges[0].flavor
    }

    /// The node of each pod that is not done, by PodSet and then by rank.
    #[track_caller]
    pub(crate) fn nodes(&self, name: &str) -> Vec<String> {
        let placements = self.reservation(name).admission.pod_sets.iter().filter_map(|held| held.placement.placement());
        let runs = placements.flat_map(|placement| &placement.runs).filter(|run| !run.done);
        runs.flat_map(|run| std::iter::repeat_n(run.node.to_string(), run.pods as usize)).collect()
    }

    #[track_caller]
    pub(crate) fn ranks(&self, name: &str, pod_set: &str) -> Ranks {
        self.live(name).ranks().into_iter().find(|(name, _)| name == pod_set).expect("the PodSet is placed").1
    }

    /// The GPUs that a ClusterQueue uses, over all flavors.
    pub(crate) fn used(&self, queue: &str) -> i128 {
        self.state().quota_path(queue)[0].slots.iter().filter(|slot| slot.resource == GPU).map(|slot| slot.used).sum()
    }

    #[track_caller]
    pub(crate) fn why(&self, name: &str) -> Queued {
        self.state().diagnose(&key(name)).and_then(|diagnosis| diagnosis.queued).expect("it waits in a ClusterQueue")
    }

    /// The rule by which `first` last went ahead of `second` in a cycle.
    pub(crate) fn rule_between(&self, first: &str, second: &str) -> Option<OrderRule> {
        let turns = self.log.heads.iter().flatten().filter(|head| head.workload == key(first));
        let mut rivals = turns.filter_map(|head| head.ahead_of.as_ref());
        rivals.rfind(|(rival, _)| *rival == key(second)).map(|(_, rule)| *rule)
    }

    /// The accounts of those that were admitted after so many records.
    pub(crate) fn admitted_since(&self, records: usize) -> impl Iterator<Item = &HeadAccount> {
        let is_cycle = |record: &&Record| matches!(record.body, Body::Cycle(_));
        let heads = self.log.heads[self.records()[..records].iter().filter(is_cycle).count()..].iter().flatten();
        heads.filter(|head| head.outcome == HeadOutcome::Admitted)
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.log.records
    }

    pub(crate) fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.log.cycles().flat_map(|cycle| &cycle.effects)
    }

    /// In the order of the log.
    pub(crate) fn admissions(&self) -> Vec<&str> {
        self.subjects(|effect| matches!(effect, Effect::Admit { .. }))
    }

    pub(crate) fn evictions(&self) -> Vec<&str> {
        self.subjects(|effect| matches!(effect, Effect::Evict { .. }))
    }

    pub(crate) fn shrinks(&self) -> Vec<&str> {
        self.subjects(|effect| matches!(effect, Effect::Shrink(_)))
    }

    fn subjects(&self, wanted: impl Fn(&Effect) -> bool) -> Vec<&str> {
        self.effects().filter(|effect| wanted(effect)).filter_map(Effect::workload).map(|key| &*key.name).collect()
    }
}
