//! Whose admissions can take room that a waiting workload needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use usher_engine::State;
use usher_engine::model::{Admission, Name};

/// Those of a ClusterQueue.
#[derive(Clone, Default)]
pub(crate) struct Rivals {
    /// The queues of its cohort tree.
    queues: Arc<BTreeSet<Name>>,
    flavors: BTreeSet<Name>,
}

impl Rivals {
    pub(crate) fn of_all(state: &State) -> impl Iterator<Item = (Name, Rivals)> {
        let holders: Vec<_> = state.quota_holders().collect();
        let mut all = Vec::new();
        for tree in holders.chunk_by(|_, next| next.depth > 0) {
            let members = || tree.iter().filter(|holder| !holder.is_cohort);
            let queues = Arc::new(members().map(|queue| queue.name.clone()).collect());
            all.extend(members().map(|queue| {
                let flavors = queue.slots.iter().map(|slot| slot.flavor.clone()).collect();
                (queue.name.clone(), Rivals { queues: Arc::clone(&queues), flavors })
            }));
        }
        all.into_iter()
    }

    /// It draws on the same quota, or is placed on the same nodes.
    pub(crate) fn include(&self, admission: &Admission) -> bool {
        let placed = admission.pod_sets.iter().filter(|held| held.placement.placement().is_some());
        self.queues.contains(&admission.cluster_queue)
            || placed.flat_map(|held| &held.charges).any(|charge| self.flavors.contains(&charge.flavor))
    }
}
