//! What differs between revisions of the rules, and the numbers that are part of every one.
//!
//! The steps that the searches in `placement` charge, and their budgets, are rules too: a search that spends its
//! budget at another point decides differently.

/// The newest revision, on which new logs start.
pub const RULES: u32 = 2;

/// A tree with more classes than this is crowded: its heads are only those that could be admitted.
pub const CROWD: usize = 128;

/// In a tree that places pods and has more classes than this, one that was parked is not tried again while its quota is
/// plainly short.
pub(crate) const MANY_CLASSES: usize = 16;

/// A workload that has started this many preemptions with no outside change to its tree starts no more.
pub const PREEMPTION_LOOP_LIMIT: u32 = 16;

/// How deep cohorts, Volcano Queues and HyperNodes may nest.
pub const DEPTH_LIMIT: usize = 32;

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident since $revision:literal,)*) => {
        /// The engine asks this, and never compares revision numbers.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) struct Rules {
            $($(#[$doc])* pub(crate) $rule: bool,)*
        }

        impl Rules {
            pub(crate) const fn of(revision: u32) -> Rules {
                Rules { $($rule: revision >= $revision,)* }
            }
        }
    };
}

rules! {
    /// A container that states only a limit requests that much, whatever a LimitRange's `defaultRequest` says.
    limits_come_before_default_requests since 2,
    /// Preemption takes the pods above a workload's minimum before any whole workload, and they come back with room.
    elastic_workloads_shrink since 2,
    /// A preemptor that keeps losing the room of victims that stop at once is owed it. Under Volcano it always is.
    losing_preemptors_go_first since 2,
    /// A Volcano gang that started small gets its other pods as room appears.
    volcano_gangs_grow since 2,
    /// Added pods need their LocalQueue, namespace, LimitRanges and admission checks to allow them.
    added_pods_pass_gates since 2,
    /// A PodSet of no pods needs no flavor, and takes any when it grows.
    empty_pod_sets_have_no_flavor since 2,
    /// The pods of a PodSet that is renamed or given another template keep their room until they have stopped.
    replaced_pods_stop_first since 2,
    /// Once Nodes are known, Volcano's pods are placed on them, and no Queue is given more than its parent may have.
    volcano_uses_nodes since 2,
    /// Volcano's `preempt` works in a Queue that uses more than it deserves.
    volcano_preempts_while_borrowing since 2,
    /// Pods that are done give back their room on the nodes as well as their quota.
    done_pods_free_nodes since 2,
    /// A reservation that has not started ends with its ClusterQueue or LocalQueue.
    deleted_queues_drop_reservations since 2,
    /// Quota is reclaimed from a queue that is deleted, or inactive by a slip in its spec.
    inactive_borrowers_are_victims since 2,
    /// Whoever is on a gang's nodes may be its victim, and if the first in order do not help, others are tried.
    victims_are_sought_by_place since 2,
    /// A PodSet is never given two flavors that set one node label to different values.
    flavors_must_agree since 2,
    /// Under `blockAdmission`, a workload that waits for its checks counts as not ready.
    reservations_block_admission since 2,
    /// `tolerationSeconds` also runs out for a taint that was on the node before the pod.
    earlier_taints_expire since 2,
    /// Kubernetes' two system classes exist without being applied.
    built_in_priority_classes since 2,
    /// PodSets whose pods are interchangeable are placed as one, so a gang may have thousands.
    alike_pod_sets_are_merged since 2,
    /// A cycle's searches share one budget, only a placement that is used is tightened, and a costly search that
    /// failed is not repeated at once.
    searches_are_bounded since 2,
    /// Room that comes free on the nodes wakes only the trees in which something waits for nodes.
    nodes_wake_who_waits_for_them since 2,
    /// A gang's PodSets have the labels of their Pods, for anti-affinity to select.
    gangs_have_pod_labels since 2,
    /// No grace period outlasts `Settings::max_grace`.
    grace_is_capped since 2,
    /// A cluster that has only Kueue's queues has no Volcano Queue `default`, since no quota would bind it.
    cluster_queues_displace_the_default_queue since 2,
}
