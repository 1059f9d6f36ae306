//! Cuts an admission down to an edited workload. What the edit adds is admitted by a cycle.

use crate::model::{Admission, Amount, Assignment, Placing, PodSet, Workload};

pub(super) fn shrunk(admission: &Admission, old: &Workload, new: &Workload) -> Admission {
    let pod_sets = admission.pod_sets.iter().filter_map(|held| {
        let after = pod_set(new, held)?;
        if pod_set(old, held).is_some_and(|before| before.template != after.template) {
            return None;
        }
        // Pods that were done gave their quota back, so to want them again is to grow.
        let charged = super::links::charged_pods(old, held);
        let wants_more = after.count.saturating_sub(after.reclaimable) > charged;
        let count = if wants_more { charged } else { held.count.min(after.count) };
        Some(Assignment { forgone: held.forgone.min(after.count - count), ..cut(held, count) })
    });
    Admission { cluster_queue: admission.cluster_queue.clone(), pod_sets: pod_sets.collect() }
}

/// Pods that are charged to quota plus pods that are charged to nodes, so that a drop in either shows.
pub(super) fn charged_pods(admission: &Admission, workload: &Workload) -> u64 {
    let of = |held: &Assignment| u64::from(super::links::charged_pods(workload, held)) + u64::from(held.count);
    admission.pod_sets.iter().map(of).sum()
}

/// The part of an amount for `whole` pods that falls to `pods` of them.
pub(super) fn share_of(amount: Amount, pods: u32, whole: u32) -> Amount {
    if pods >= whole { amount } else { amount / Amount::from(whole) * Amount::from(pods) }
}

fn pod_set<'a>(workload: &'a Workload, held: &Assignment) -> Option<&'a PodSet> {
    workload.spec.pod_sets.iter().find(|pod_set| pod_set.name == held.name)
}

/// The highest ranks go.
fn cut(held: &Assignment, count: u32) -> Assignment {
    let mut kept = Assignment { count, ..held.clone() };
    for charge in &mut kept.charges {
        charge.amount = share_of(charge.amount, count, held.count);
    }
    if let Placing::Placed(placement) = &mut kept.placement {
        let mut left = count;
        placement.runs.retain_mut(|run| {
            run.pods = run.pods.min(left);
            left -= run.pods;
            run.pods > 0
        });
    }
    kept
}
