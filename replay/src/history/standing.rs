//! What a workload was doing when a cycle decided something of it, which the effect alone does not say.

use usher_engine::model::{Amendment, Effect, Input, Signal, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Standing {
    /// It holds nothing, or is giving all of it up.
    #[default]
    NotRunning,
    Running,
    Shrinking,
    /// It has been given pods that needed its admission checks.
    Adding,
}

impl Standing {
    pub(super) fn of(status: &Status) -> Standing {
        match status.reservation.as_deref().filter(|held| held.eviction.is_none()) {
            None => Standing::NotRunning,
            Some(held) if held.shrinking().is_some() => Standing::Shrinking,
            Some(held) if held.has_unchecked_pods() => Standing::Adding,
            Some(_) => Standing::Running,
        }
    }

    /// For a history, which reads one workload's records and folds no state.
    pub(super) fn after_effect(self, effect: &Effect) -> Standing {
        match effect {
            Effect::Admit { .. } => Standing::Running,
            Effect::Amend { why: Amendment::ScaledUpOnceChecked, .. } => Standing::Adding,
            Effect::Shrink(_) => Standing::Shrinking,
            Effect::Evict { .. } => Standing::NotRunning,
            Effect::Release { .. } if self != Standing::NotRunning => Standing::Running,
            _ => self,
        }
    }

    pub(super) fn after_input(self, input: &Input, creates: bool) -> Standing {
        match input {
            Input::Signal { signal: Signal::Shrunk(_), .. } => Standing::Running,
            Input::Adopt { observed, .. } if observed.admission.is_some() && observed.eviction.is_none() => {
                Standing::Running
            }
            Input::Submit(workload) if workload.spec.pod_sets.iter().all(|pod_set| pod_set.count == 0) => {
                Standing::NotRunning
            }
            Input::Adopt { .. } => Standing::NotRunning,
            _ if creates => Standing::NotRunning,
            _ => self,
        }
    }
}
