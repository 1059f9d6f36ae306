//! What a running workload holds, as opposed to what it was given.

use std::sync::Arc;

use crate::model::Admission;
use crate::state::Live;

impl Live<'_> {
    /// Its admission, less the pods that are done.
    pub fn holding(&self) -> Option<Arc<Admission>> {
        let admission = &self.status().reservation.as_ref()?.admission;
        if self.pods_holding_room() == admission.pods() {
            return Some(admission.clone());
        }
        let live = admission.pod_sets.iter().zip(self.entry.live_pods()).map(|(held, pods)| (held.name.clone(), pods));
        Some(Arc::new(admission.cut(&live.collect())))
    }
}
