//! How long a workload is expected to run: to its declared limit, or as long as like workloads did.

use super::{Entry, State};
use crate::model::digest::{Hasher, Sort};
use crate::model::{SchedulingPolicy, Span, Timestamp};

/// A workload with no limit that has run this long is taken for a service, which nobody should wait for.
pub const SERVICE_AGE: Span = Span::hours(14 * 24);
const SHORTEST_ESTIMATE: Span = Span::seconds(300);

/// What a workload's expected run time follows from. Workloads that differ in it are not of one class.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub(crate) struct Timing {
    /// Of its next run, or of the present one.
    pub(crate) limit: Option<Span>,
    pub(crate) grace: Span,
    /// Its queue with its pods, and then its queue alone.
    pub(crate) likenesses: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expected {
    /// Seven in ten of such runs end within this.
    pub usual: Span,
    /// Nine in ten end within this.
    pub long: Span,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Limit,
    /// So many runs of workloads with the same queue and pods.
    LikeRuns(usize),
    /// So many runs of any workloads of its queue.
    QueueRuns(usize),
    Default,
}

impl State {
    pub(crate) fn timing_of(&self, entry: &Entry) -> Timing {
        let (terms, mut hasher) = (&entry.workload.spec.terms, Hasher::default());
        let left = terms.max_execution.map(|most| most.saturating_sub(entry.status.ran_for));
        let queue = hasher.hash(Sort::Likeness, &(&entry.key().namespace, &terms.queue)).as_u64();
        let pods: Vec<_> = entry.workload.spec.pod_sets.iter().map(|pods| (pods.count, &pods.template)).collect();
        Timing {
            limit: terms.time_limit.into_iter().chain(left).min(),
            grace: self.grace_period(&entry.workload),
            likenesses: [hasher.hash(Sort::Likeness, &(queue, pods)).as_u64(), queue],
        }
    }

    pub(crate) fn expected(&self, entry: &Entry, policy: &SchedulingPolicy) -> Expected {
        let timing = entry.links.timing.as_deref();
        match (timing.and_then(|timing| timing.limit), timing.and_then(|timing| self.like_runs(timing))) {
            (Some(limit), _) => Expected { usual: limit, long: limit, basis: Basis::Limit },
            (None, Some((runs, basis))) => {
                let [usual, long] = [7, 9].map(|tenths| runs[runs.len() * tenths / 10].max(SHORTEST_ESTIMATE));
                Expected { usual, long, basis }
            }
            (None, None) => {
                Expected { usual: policy.default_run_time, long: policy.default_run_time, basis: Basis::Default }
            }
        }
    }

    /// When a workload that holds room should have given it back, and never before now. `None` for a service.
    pub(crate) fn expected_end(&self, entry: &Entry, policy: &SchedulingPolicy) -> Option<Timestamp> {
        let (now, held, timing) = (self.now(), entry.status.reservation.as_ref()?, entry.links.timing.as_deref()?);
        if let Some(eviction) = &held.eviction {
            return Some(now.max(eviction.deadline.unwrap_or(eviction.at + timing.grace)));
        }
        let start = held.admitted_at.unwrap_or(now);
        if let Some(limit) = timing.limit {
            return Some(now.max(start + limit + timing.grace));
        }
        // It takes as long as the middle one of the runs that got this far.
        let age = now.since(start);
        let (runs, _) =
            self.like_runs(timing).unwrap_or((std::slice::from_ref(&policy.default_run_time), Basis::Default));
        let longer = &runs[runs.partition_point(|&run| run <= age)..];
        let left = longer.get(longer.len() / 2).map_or(Span(0), |run| run.saturating_sub(age));
        // Most run times have a long tail, so it takes at least as long again. Where like runs have shown none, the
        // oldest end first.
        let (shortest, longest) = (runs[0], runs[runs.len() - 1]);
        let is_regular = runs.len() >= 5 && shortest > SHORTEST_ESTIMATE && longest.0 / 10 <= shortest.0;
        let least = if is_regular { age.saturating_sub(longest) } else { age };
        (age < SERVICE_AGE).then(|| now + left.max(least).max(Span::seconds(60)))
    }

    fn like_runs(&self, timing: &Timing) -> Option<(&[Span], Basis)> {
        let [like, of_queue] = timing.likenesses;
        let like = self.run_times.sorted(like).map(|runs| (runs, Basis::LikeRuns(runs.len())));
        like.or_else(|| self.run_times.sorted(of_queue).map(|runs| (runs, Basis::QueueRuns(runs.len()))))
    }
}
