//! The JSON of an answer. Every part has a code, its numbers and a message, so a client only lays it out.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::codes::{QueueKind, ReasonCode};
use crate::view::{AdmissionView, Quantities, Reason, ReservationView, WorkloadState, view};

/// How many entries of a list are given.
const LISTED: usize = 20;

view! {
    pub struct Why {
        pub namespace: String,
        pub name: String,
        pub state: WorkloadState,
        /// The record at which this was asked.
        pub at: u64,
        /// The answer in one sentence.
        pub summary: String,
        /// What cycles decided. `null` if none has, as for an admission adopted from another scheduler.
        pub recorded: Option<WhyRecorded>,
        pub current: WhyCurrent,
    }
}

view! {
    pub struct WhyRecorded {
        /// The latest of the cycles below.
        pub cycle: u64,
        /// Why it holds, or at its end held, quota.
        #[omit]
        pub admission: Option<WhyAdmitted>,
        /// Its latest eviction.
        #[omit]
        pub eviction: Option<WhyEvicted>,
        /// The last time that it was told to give up some of its pods, since it was admitted.
        #[omit]
        pub shrink: Option<WhyEvicted>,
        /// The last time that it was given more.
        #[omit]
        pub growth: Option<WhyGrown>,
        /// What a cycle last told it, or an equivalent workload, while it waits.
        #[omit]
        pub wait: Option<RecordedWait>,
    }
}

view! {
    pub struct WhyGrown {
        pub cycle: u64,
        pub time: String,
        /// With the added ones.
        pub pods: u64,
        /// The cycle that dropped them again, since they were refused before they started.
        #[omit]
        pub dropped_in: Option<u64>,
        pub message: String,
    }
}

view! {
    pub struct RecordedWait {
        pub cycle: u64,
        pub reason: ReasonCode as String,
        pub message: String,
    }
}

view! {
    pub struct WhyAdmitted {
        pub cycle: u64,
        pub time: String,
        pub message: String,
        /// As it stands, so with any later growth or move.
        pub admission: AdmissionView,
        /// Set if the cycle could not be decided again. All that follows is then empty.
        #[omit]
        pub unexplained: Option<Reason>,
        #[omit]
        pub trigger: Option<Trigger>,
        /// The rules that put it first in its queue and in the cycle.
        pub order: Vec<Precedence>,
        /// The heads of its cohort tree in that cycle, itself included, in the order in which they were handled.
        pub heads: Listed<CompetingHead>,
        pub flavors: Vec<FlavorVerdict>,
        /// Of its ClusterQueue and each cohort above it, across the whole cycle.
        pub quota: Vec<QuotaMove>,
        pub borrowed: Vec<Loan>,
        pub placement: Vec<DomainChoice>,
        pub preempted: Listed<Victim>,
    }
}

view! {
    /// The record that made an admission possible.
    pub struct Trigger {
        /// `Submitted`, `Changed` (the workload itself), `Released` (another's quota) or `ClusterChanged`.
        pub reason: ReasonCode as String,
        pub message: String,
        pub seq: u64,
        pub time: String,
        #[omit]
        pub sender: Option<String>,
    }
}

view! {
    pub struct Precedence {
        /// The rule.
        pub reason: ReasonCode as String,
        pub message: String,
        /// The workload that it went before.
        pub before: String,
    }
}

view! {
    /// A cycle's heads, and what each got.
    pub struct CycleHeads {
        pub cycle: u64,
        pub seq: u64,
        pub time: String,
        pub summary: String,
        /// Set if deciding it again does not give what was recorded. There are no heads then.
        #[omit]
        pub unexplained: Option<Reason>,
        /// In the order in which they were handled. A cycle of upkeep has none.
        pub heads: Listed<CompetingHead>,
    }
}

view! {
    pub struct CompetingHead {
        pub workload: String,
        pub cluster_queue: String,
        pub priority: i32,
        pub queued: String,
        /// Under fair sharing, its queue's share with it admitted, in thousandths.
        #[omit]
        pub share: Option<u64>,
        /// `Admitted`, or the code of its wait.
        pub reason: ReasonCode as String,
        pub message: String,
        #[omit]
        pub order: Option<Precedence>,
        pub flavors: Vec<FlavorVerdict>,
        pub victims: Listed<String>,
    }
}

view! {
    pub struct FlavorVerdict {
        pub flavor: String,
        pub pod_sets: Vec<String>,
        pub chosen: bool,
        /// `Fits`, `Borrows`, `Preempts`, `InsufficientQuota`, `ExceedsMaximumQuota`, `TriedBefore`, or a mismatch.
        pub reason: ReasonCode as String,
        pub message: String,
        /// Accelerators first. Empty if its quota was not looked at.
        pub resources: Vec<QuotaNeed>,
    }
}

view! {
    pub struct QuotaNeed {
        pub resource: String,
        pub needs: String,
        /// What its ClusterQueue could give, with what it can borrow.
        pub free: String,
        /// `needs` less `free`, if that is more than nothing.
        #[omit]
        pub short: Option<String>,
        pub used: String,
        pub nominal: String,
        /// What its ClusterQueue could have with its cohort idle.
        pub maximum: String,
    }
}

view! {
    pub struct QuotaMove {
        /// `ClusterQueue` or `Cohort`.
        pub kind: QueueKind as String,
        pub name: String,
        pub flavor: String,
        pub resource: String,
        /// For a cohort, its own quota and all that its members lend.
        pub nominal: String,
        pub used_before: String,
        pub used_after: String,
    }
}

view! {
    pub struct Loan {
        pub cohort: String,
        pub flavor: String,
        pub amounts: Quantities,
        pub message: String,
    }
}

view! {
    /// Why a PodSet went where it did.
    pub struct DomainChoice {
        pub pod_set: String,
        /// `OnlyFit`, `FewerDomains`, `TightestFit`, `Tie`, `Spread`, `Together` or `NoLevel`.
        pub reason: ReasonCode as String,
        pub message: String,
        #[omit]
        pub level: Option<String>,
        /// The best few domains of the level: those chosen, and then the runners-up.
        pub candidates: Vec<DomainRoom>,
    }
}

view! {
    pub struct DomainRoom {
        /// Widest first. Empty for the whole cluster.
        pub path: Vec<String>,
        /// How many of the PodSet's pods it could take.
        pub pods: u64,
        #[omit]
        pub chosen: bool,
    }
}

view! {
    pub struct WhyEvicted {
        pub cycle: u64,
        pub time: String,
        pub reason: ReasonCode as String,
        #[omit]
        pub cause: Option<ReasonCode> as Option<String>,
        pub message: String,
        #[omit]
        pub preemptor: Option<Preemptor>,
        /// The edits and failures that made it a victim, or gave its preemptor the right.
        #[omit]
        pub root_causes: Vec<RootCause>,
        /// All that the preemptor evicted or shrank in that cycle, this workload included.
        pub victims: Listed<Victim>,
        pub spared: Vec<SparedGroup>,
        #[omit]
        pub lost: Option<LostWork>,
        /// Set if the cycle could not be decided again.
        #[omit]
        pub unexplained: Option<Reason>,
    }
}

view! {
    pub struct RootCause {
        pub records: Vec<u64>,
        /// Without those records, it would not have been evicted in that cycle.
        pub decisive: bool,
        pub message: String,
    }
}

view! {
    pub struct Waited {
        /// Its submission, or its last eviction.
        pub since: String,
        /// Up to the record asked about.
        pub waited_ms: u64,
        /// Workloads that were submitted later, and have been given quota or nodes that it competes for.
        pub passed_by: u64,
        /// Those of them that were admitted in the last hour.
        pub passed_lately: u64,
        /// Only the latest records were counted.
        #[omit]
        pub at_least: bool,
        pub message: String,
    }
}

view! {
    pub struct Preemptor {
        pub workload: String,
        pub cluster_queue: String,
        pub priority: i32,
        /// What it lacked.
        pub message: String,
    }
}

view! {
    pub struct Victim {
        pub workload: String,
        pub cluster_queue: String,
        pub priority: i32,
        pub cause: ReasonCode as String,
        pub held: Quantities,
        /// The pods that it keeps, if it only shrinks.
        #[omit]
        pub keeps_pods: Option<u64>,
        /// What it held, in words.
        pub message: String,
        /// How long it had run.
        #[omit]
        pub ran_for: Option<String>,
    }
}

view! {
    /// Workloads that hold what a preemptor is short of, and stay for one reason.
    pub struct SparedGroup {
        pub reason: ReasonCode as String,
        pub message: String,
        pub workloads: Listed<String>,
    }
}

view! {
    /// What the stopped pods held, times how long the workload had run. Checkpoints may have saved some of it.
    pub struct LostWork {
        pub ran_for: String,
        /// By resource, in whole units: cores, bytes or devices.
        pub resource_seconds: std::collections::BTreeMap<String, u64>,
        pub message: String,
    }
}

view! {
    /// A fresh evaluation. Only `notes` are filled unless it waits.
    pub struct WhyCurrent {
        /// How it stands, other than what blocks it.
        pub notes: Vec<Reason>,
        /// Unless it runs, and waits only to grow.
        #[omit]
        pub waited: Option<Waited>,
        /// It would wait even with no other workload in its cohort or on the usable nodes.
        pub never_fits: bool,
        /// All of them, the one that matters most first.
        pub blockers: Vec<Blocker>,
        pub flavors: Vec<FlavorVerdict>,
        /// In queue order.
        pub ahead: Listed<String>,
        /// Those that hold what it is short of, largest first.
        pub holders: Listed<Holder>,
        /// Whom it preempts as the head of its queue.
        pub victims: Listed<Victim>,
        pub spared: Vec<SparedGroup>,
        /// What is held for it.
        #[omit]
        pub reservation: Option<ReservationView>,
        /// Each admits it by itself.
        pub fixes: Vec<Fix>,
        /// Why there are no fixes, or may be more.
        #[omit]
        pub fixes_note: Option<Reason>,
        #[omit]
        pub estimate: Option<StartEstimate>,
    }
}

view! {
    pub struct Blocker {
        pub reason: ReasonCode as String,
        pub message: String,
        #[omit]
        pub flavor: Option<String>,
        /// The resources that are short, accelerators first.
        #[omit]
        pub quota: Vec<QuotaNeed>,
        #[omit]
        pub nodes: Vec<NodeRoom>,
        /// For `Reserved`, the workload that the room is held for.
        #[omit]
        pub held_for: Option<String>,
    }
}

view! {
    /// The room that a flavor's nodes have for one PodSet.
    pub struct NodeRoom {
        pub pod_set: String,
        pub flavor: String,
        /// Those that need a place.
        pub pods: u32,
        /// The level within which they must stay.
        #[omit]
        pub level: Option<String>,
        /// The largest gang that would fit now, and where.
        pub largest: DomainRoom,
        pub largest_when_empty: DomainRoom,
        pub eligible_nodes: u32,
        pub ruled_out: Vec<RuledOutNodes>,
    }
}

view! {
    pub struct RuledOutNodes {
        pub reason: ReasonCode as String,
        pub message: String,
        pub nodes: Listed<String>,
    }
}

view! {
    pub struct Holder {
        pub workload: String,
        pub cluster_queue: String,
        pub priority: i32,
        pub flavor: String,
        pub resource: String,
        pub amount: String,
        /// By its stated runtime.
        #[omit]
        pub expected_end: Option<String>,
    }
}

view! {
    /// A change that admits the workload on a fork, and that does not once it is a unit smaller.
    pub struct Fix {
        /// `RaiseQuota`, `FewerPods`, `RelaxTopology`, `RaisePriority`, `SetTimeLimit` or `WaitFor`, each with one field
        /// below; or `ResumeQueue`.
        pub action: String,
        pub message: String,
        #[omit]
        pub quotas: Vec<QuotaRaise>,
        #[omit]
        pub pods: Option<PodCount>,
        #[omit]
        pub topology: Option<LevelChange>,
        #[omit]
        pub priority: Option<i32>,
        /// The longest `usher/time-limit` with which it may run in room that is held for another workload.
        #[omit]
        pub time_limit: Option<String>,
        /// The workloads that must all finish.
        #[omit]
        pub wait_for: Vec<String>,
        /// Those that the fork evicted on the way.
        pub evicts: Listed<String>,
        /// Those that only lost pods.
        #[omit]
        pub shrinks: Listed<String>,
    }
}

view! {
    pub struct QuotaRaise {
        /// A ClusterQueue, or for `capability` a Volcano Queue.
        pub queue: String,
        pub flavor: String,
        pub resource: String,
        /// `nominalQuota`, `borrowingLimit` or `capability`.
        pub field: String,
        pub from: String,
        pub to: String,
    }
}

view! {
    pub struct PodCount {
        pub pod_set: String,
        pub from: u32,
        pub to: u32,
    }
}

view! {
    /// To be made wherever the workload requires the level `from`.
    pub struct LevelChange {
        /// A node label, or a HyperNode tier as `tier-2` or by its name.
        pub from: String,
        pub to: String,
        /// Whether `to` is required, and not just preferred.
        pub required: bool,
    }
}

view! {
    pub struct StartEstimate {
        pub time: String,
        /// From the time of the record asked about.
        pub after: String,
        pub message: String,
        /// Newer arrivals keep taking the room first, so it is likely to start later than this.
        #[omit]
        pub optimistic: bool,
        pub assumptions: Vec<String>,
    }
}

/// The first entries of a list that can be long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub total: u64,
}

impl<T> Listed<T> {
    pub(crate) fn of<E>(entries: impl IntoIterator<Item = E>, view: impl FnMut(E) -> T) -> Listed<T> {
        Listed::up_to(LISTED, entries, view)
    }

    pub(crate) fn up_to<E>(most: usize, entries: impl IntoIterator<Item = E>, view: impl FnMut(E) -> T) -> Listed<T> {
        let mut entries = entries.into_iter().fuse();
        let items: Vec<T> = entries.by_ref().take(most).map(view).collect();
        Listed { total: (items.len() + entries.count()) as u64, items }
    }
}
