//! The JSON of a post-mortem.

use std::collections::BTreeMap;

use crate::codes::{CauseKind, EpisodeKind};
use crate::history::Moment;
use crate::view::view;
use crate::why::Listed;

view! {
    pub struct Postmortem {
        pub summary: String,
        /// The position before the first record.
        pub from: Moment,
        pub to: Moment,
        /// The scarcest resource that workloads ask for. Episodes are found and ranked by it.
        pub resource: String,
        /// The worst first.
        pub episodes: Vec<Episode>,
        /// With those that the limit left out.
        pub total: u64,
    }
}

view! {
    pub struct Episode {
        /// `Evictions`, `LostCapacity`, `Starvation`, `Waiting` or `IdleCapacity`.
        pub kind: EpisodeKind as String,
        pub summary: String,
        /// Its first and last records.
        pub from: u64,
        pub to: u64,
        pub start: String,
        pub end: String,
        /// It had not ended when the window did.
        #[omit]
        pub ongoing: bool,
        /// The nodes that were lost, by their domains.
        #[omit]
        pub domain: Option<String>,
        /// Hours of the report's resource that were out of use or idle while workloads waited for them.
        #[omit]
        pub unused_resource_hours: f64,
        /// Those that were hurt, as `namespace/name`, the worst hit first.
        pub workloads: Listed<String>,
        /// The worst hit first.
        pub teams: Vec<TeamHarm>,
        /// From the strongest cause to the harm.
        pub chain: Vec<ChainStep>,
        /// The strongest first.
        pub causes: Vec<Cause>,
        /// Suspects without which too little of the harm goes away.
        pub cleared: Vec<Cause>,
        /// What could not be tried or proved, a sentence each.
        pub notes: Vec<String>,
        /// Shows the episode itself.
        pub command: String,
    }
}

view! {
    pub struct TeamHarm {
        /// A ClusterQueue, or as `namespace/name` a LocalQueue that led to none.
        pub team: String,
        pub workloads: u64,
        pub evictions: u64,
        /// By resource, the work that those evictions threw away, in hours of one core, byte or device.
        pub lost_resource_hours: BTreeMap<String, f64>,
        /// The sum of their waits within the episode, and after a burst of evictions until they ran again.
        pub waited_ms: u64,
        /// Each wait times what the workload asked for of the report's resource.
        pub waited_resource_hours: f64,
    }
}

view! {
    pub struct ChainStep {
        pub message: String,
        pub command: String,
    }
}

view! {
    pub struct Cause {
        /// A change: `Edit`, `NodeLoss` or `Rules`. Or, where no change is to blame, `Submissions`, `Policy`, `Limit` or
        /// `Capacity`.
        pub kind: CauseKind as String,
        /// The first thousand of the records that are to blame. Empty for `Policy`, `Limit` and `Capacity`.
        pub records: Vec<u64>,
        pub message: String,
        /// Absent only for a loss of nodes that could not be rerun.
        pub proof: Option<Proof>,
    }
}

view! {
    /// Two reruns, without the suspect or with the remedy and with nothing changed, compared over the episode.
    pub struct Proof {
        /// `Evictions` or `Waiting`: which harm is compared.
        pub measure: String,
        pub baseline: MeasuredHarm,
        pub what_if: MeasuredHarm,
        /// How much of that harm goes away. Negative if it grows.
        pub percent_gone: i64,
        pub message: String,
        /// The body of the `POST /v1/whatif` that gives these figures, and the same as a command.
        pub request: serde_json::Value,
        pub command: String,
    }
}

view! {
    pub struct MeasuredHarm {
        /// With shrinks.
        pub evictions: u64,
        pub waited_ms: u64,
    }
}
