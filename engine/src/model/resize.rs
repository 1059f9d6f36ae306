//! Changes to the size of a workload that keeps running.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Admission, Amount, Assignment, Eviction, NameMap, Placing, Reservation};

/// Some pods of an admission hold room, but are not to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resize {
    /// The pods that are to run, for each PodSet that holds room for more.
    pub running: NameMap<u32>,
    pub others: OtherPods,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OtherPods {
    /// They were added, and start once the admission checks are ready again.
    Unchecked,
    /// An edit has replaced them, and the next cycle tells them to stop.
    Replaced,
    Stopping(Eviction),
}

impl Reservation {
    /// The admission, less the pods that are not to run.
    pub fn running(&self) -> Cow<'_, Admission> {
        match self.resize.as_ref().filter(|_| self.eviction.is_none()) {
            Some(resize) => Cow::Owned(self.admission.cut(&resize.running)),
            None => Cow::Borrowed(&self.admission),
        }
    }

    /// Why some of its pods have been told to stop, unless all have.
    pub fn shrinking(&self) -> Option<&Eviction> {
        match &self.resize.as_ref()?.others {
            OtherPods::Stopping(eviction) if self.eviction.is_none() => Some(eviction),
            _ => None,
        }
    }

    /// Whether added pods wait for its admission checks.
    pub fn has_unchecked_pods(&self) -> bool {
        self.eviction.is_none() && self.resize.as_ref().is_some_and(|resize| resize.others == OtherPods::Unchecked)
    }
}

impl Admission {
    pub fn pods(&self) -> u64 {
        self.pod_sets.iter().map(|held| u64::from(held.count)).sum()
    }

    /// With no more than these pods in the PodSets named.
    pub fn cut(&self, running: &NameMap<u32>) -> Admission {
        let cut = |held: &Assignment| running.get(&held.name).map_or_else(|| held.clone(), |&pods| held.cut(pods));
        Admission { cluster_queue: self.cluster_queue.clone(), pod_sets: self.pod_sets.iter().map(cut).collect() }
    }
}

impl Assignment {
    /// Ranks that are done go first, and then the highest.
    pub(crate) fn cut(&self, count: u32) -> Assignment {
        let mut kept = Assignment { count: count.min(self.count), ..self.clone() };
        for charge in &mut kept.charges {
            charge.amount = self.share_of(charge.amount, count);
        }
        if let Placing::Placed(placement) = &mut kept.placement {
            let live: u32 = placement.runs.iter().filter(|run| !run.done).map(|run| run.pods).sum();
            let (mut live_left, mut done_left) = (count, count.saturating_sub(live));
            placement.runs.retain_mut(|run| {
                let left = if run.done { &mut done_left } else { &mut live_left };
                run.pods = run.pods.min(*left);
                *left -= run.pods;
                run.pods > 0
            });
        }
        kept
    }

    /// The part of one of its amounts that falls to `pods` of its pods.
    pub(crate) fn share_of(&self, amount: Amount, pods: u32) -> Amount {
        if pods >= self.count { amount } else { amount / Amount::from(self.count) * Amount::from(pods) }
    }
}
