use std::collections::BTreeMap;

use usher_engine::Live;
use usher_engine::model::{Name, OtherPods};
use usher_engine::nodes::{Rank, RankFallback, Ranks};

use super::{Reason, strings};
use crate::codes::ReasonCode;

view! {
    /// Which pod goes to which node.
    pub struct RanksView {
        pub namespace: String,
        pub name: String,
        /// Only those that are placed on nodes.
        pub pod_sets: Vec<PodSetRanks>,
        /// For a gang that was assembled from Pods, those of each PodSet, placed or not.
        #[omit]
        pub members: BTreeMap<String, Vec<String>>,
        pub at: u64,
    }
}

view! {
    pub struct PodSetRanks {
        pub name: String,
        /// Set if pods fill the ranks in name order, and not by their indexes.
        #[omit]
        pub fallback: Option<Reason>,
        pub ranks: Vec<RankView>,
    }
}

view! {
    pub struct RankView {
        pub rank: u32,
        pub node: String,
        /// The values of the topology assignment's levels.
        pub domain: Vec<String>,
        /// What the index label of this rank's pod says.
        #[omit]
        pub index: Option<u64>,
        #[omit]
        pub sub_group_index: Option<u32>,
        /// Known for a gang that was assembled from Pods.
        #[omit]
        pub pod: Option<String>,
        /// Its pod has finished, and takes no room on the node.
        #[omit]
        pub done: bool,
        /// Its pod has been told to stop, while the workload shrinks.
        #[omit]
        pub stopping: bool,
        /// Its pod is not to start until the admission checks are ready.
        #[omit]
        pub unchecked: bool,
    }
}

impl RanksView {
    pub(crate) fn of(live: Live, at: u64) -> RanksView {
        let key = &live.workload().key;
        let held = live.status().reservation.as_deref().filter(|held| held.eviction.is_none());
        let resize = held.and_then(|held| held.resize.as_deref());
        let pod_set = |(name, Ranks { ranks, fallback }): (Name, Ranks)| {
            let mut ranks: Vec<_> = ranks.into_iter().map(RankView::of).collect();
            if let Some((resize, &running)) = resize.and_then(|resize| Some((resize, resize.running.get(&name)?))) {
                let unchecked = resize.others == OtherPods::Unchecked;
                for rank in ranks.iter_mut().filter(|rank| !rank.done).skip(running as usize) {
                    (rank.stopping, rank.unchecked) = (!unchecked, unchecked);
                }
            }
            PodSetRanks { name: name.to_string(), fallback: fallback.as_ref().map(fallback_reason), ranks }
        };
        let pod_sets = live.ranks().into_iter().map(pod_set).collect();
        let members = live.members().into_iter().map(|(name, pods)| (name.to_string(), strings(&pods))).collect();
        RanksView { namespace: key.namespace.to_string(), name: key.name.to_string(), pod_sets, members, at }
    }
}

impl RankView {
    fn of(Rank { rank, node, domain, index, sub_group_index, pod, done }: Rank) -> RankView {
        RankView {
            rank,
            node: node.to_string(),
            domain: strings(&domain),
            index,
            sub_group_index,
            pod: pod.map(|pod| pod.to_string()),
            done,
            ..RankView::default()
        }
    }
}

fn fallback_reason(fallback: &RankFallback) -> Reason {
    let (code, fault) = match fallback {
        RankFallback::MissingIndex { pod } => (ReasonCode::MissingIndex, format!("Pod {pod} has no index")),
        RankFallback::NotANumber { pod, text } => {
            (ReasonCode::InvalidIndex, format!("the index {text:?} of Pod {pod} is no number"))
        }
        RankFallback::OutOfRange { pod, index, first, end } => (
            ReasonCode::IndexOutOfRange,
            format!("the index {index} of Pod {pod} is outside {first} to {}", end.saturating_sub(1)),
        ),
        RankFallback::RepeatedIndex { pod, other } => {
            (ReasonCode::RepeatedIndex, format!("Pods {other} and {pod} have the same index"))
        }
        RankFallback::UnevenSubGroups { count, sub_groups } => {
            (ReasonCode::UnevenSubGroups, format!("{count} pods do not divide into {sub_groups} sub-groups"))
        }
    };
    (code, format!("{fault}, so pods fill the ranks in name order")).into()
}
