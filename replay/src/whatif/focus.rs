//! The workloads and the period that a what-if counts.

use std::collections::BTreeSet;

use usher_engine::model::{Key, Kind, Span, Timestamp};
use usher_manifests::parse_key;

use super::WhatIfRequest;
use super::run::Run;
use crate::history::{Lifecycle, position};
use crate::{At, Error, Past, Result, Scope};

#[derive(Clone)]
pub(crate) struct Focus {
    pub(super) since: Timestamp,
    pub(super) until: Option<Timestamp>,
    /// ClusterQueues, and LocalQueues as `namespace/name`. Empty for all.
    queues: BTreeSet<String>,
    /// Empty for all.
    workloads: BTreeSet<Key>,
    pub(super) scope: Scope,
}

/// What the workloads in a focus suffered.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Harm {
    /// With shrinks.
    pub(crate) evictions: u64,
    pub(crate) waited: Span,
}

impl Focus {
    pub(crate) fn of(past: &Past, request: &WhatIfRequest, now: Timestamp, scope: &Scope) -> Result<Focus> {
        let time = |text: &Option<String>| position(text.as_deref())?.map(|at: At| past.time_of(at, now)).transpose();
        let (since, until) = (time(&request.since)?.unwrap_or(Timestamp::MIN), time(&request.until)?);
        if until.is_some_and(|until| until < since) {
            return Err(Error::invalid("until", "it comes before `since`", "give the earlier position as `since`"));
        }
        let key =
            |name: &String| parse_key(name).map_err(|error| Error::invalid("workloads", error, "write NAMESPACE/NAME"));
        let workloads = request.workloads.iter().map(key).collect::<Result<_>>()?;
        Ok(Focus { since, until, queues: request.queues.iter().cloned().collect(), workloads, scope: scope.clone() })
    }

    pub(crate) fn harm(&self, lifecycles: &[Lifecycle], ended: Timestamp) -> Harm {
        let until = self.until.map_or(ended, |until| until.min(ended));
        let mut harm = Harm::default();
        for lifecycle in lifecycles.iter().filter(|lifecycle| self.holds(lifecycle)) {
            let told = lifecycle.evictions().chain(lifecycle.shrinks());
            harm.evictions += told.filter(|eviction| (self.since..=until).contains(&eviction.at)).count() as u64;
            harm.waited = harm.waited + lifecycle.waited(self.since, until);
        }
        harm
    }

    pub(super) fn among<'r>(&self, lifecycles: &'r [Lifecycle]) -> impl Iterator<Item = &'r Lifecycle> {
        lifecycles.iter().filter(|lifecycle| self.reaches(lifecycle) && self.holds(lifecycle))
    }

    /// With an end, if runs that were cut short give it one.
    pub(super) fn ending(&self, cut: Option<Timestamp>) -> Focus {
        Focus { until: cut.or(self.until), ..self.clone() }
    }

    /// Whether it had not ended before the period.
    pub(super) fn reaches(&self, lifecycle: &Lifecycle) -> bool {
        lifecycle.end.is_none_or(|(end, _)| end.time >= self.since)
    }

    pub(super) fn names(&self, workload: &Key) -> bool {
        self.workloads.contains(workload)
    }

    pub(super) fn is_narrow(&self) -> bool {
        !self.queues.is_empty() || !self.workloads.is_empty()
    }

    /// A name that matches nothing would read as a change that harms nobody.
    pub(super) fn check(&self, runs: &[Run], at: u64) -> Result<()> {
        let all = || runs.iter().flat_map(|run| &run.lifecycles).filter(|it| self.scope.sees(Kind::Workload, &it.key));
        if let Some(key) = self.workloads.iter().find(|&key| all().all(|lifecycle| lifecycle.key != *key)) {
            let problem = format!("no workload {key} exists at the fork, record {at}, or after it");
            return Err(Error::invalid("workloads", problem, "check the name, or fork earlier"));
        }
        let known = || runs.iter().flat_map(|run| &run.queues).map(|queue| &queue.cluster_queue);
        let is_unknown = |name: &&String| known().all(|it| it != *name) && all().all(|it| it.local_queue() != **name);
        self.queues.iter().find(is_unknown).map_or(Ok(()), |name| {
            let known = known().map(|name| Key::global(name.as_str())).collect::<BTreeSet<_>>();
            Err(Error::not_found(Kind::ClusterQueue, &Key::global(name.as_str()), at, known.into_iter()))
        })
    }

    pub(super) fn holds(&self, lifecycle: &Lifecycle) -> bool {
        let in_queue = || self.queues.contains(&lifecycle.team()) || self.queues.contains(&lifecycle.local_queue());
        self.scope.sees(Kind::Workload, &lifecycle.key)
            && (self.queues.is_empty() || in_queue())
            && (self.workloads.is_empty() || self.names(&lifecycle.key))
    }
}
