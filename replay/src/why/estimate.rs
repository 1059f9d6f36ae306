//! When a waiting workload would start, if the others run for as long as they say.

use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Key, Kind, Span, Status, Workload};
use usher_manifests::format_time;
use usher_store::{Chain, Point};

use super::fork::Goal;
use super::{StartEstimate, phrases, waiting};
use crate::Result;
use crate::simulate::{Runners, Simulator};
use crate::words::counted;

/// Shared out over the queues and nodes, since a cycle costs more with each of them.
const STEPS: usize = 40_000;

struct AsStated<'a>(&'a Key);

/// `None` if no runtime is known, or those that are do not get it started within the budget.
pub(super) fn estimate(state: &State, key: &Key) -> Result<Option<StartEstimate>> {
    let running = || state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
    let (limited, endless): (Vec<_>, Vec<_>) =
        running().filter(|live| waiting::expected_end(*live).is_none()).partition(|live| {
            let terms = &live.workload().spec.terms;
            terms.time_limit.or(terms.max_execution).is_some() || live.status().eviction().is_some()
        });
    if limited.len() + endless.len() == running().count() {
        return Ok(None);
    }
    let now = state.position().time;
    let mut log = Chain::after(state.log(), Point { position: state.position(), ..Point::ORIGIN });
    let runners = AsStated(key);
    let mut simulator = Simulator::resume(state.clone(), &mut log, &runners);
    let count = |kind| state.objects(kind, Bound::Unbounded).count();
    let per_cycle = 4 + (count(Kind::ClusterQueue) + count(Kind::VolcanoQueue)) / 4 + count(Kind::Node) / 64;
    simulator.limit_cycles(Some((STEPS / per_cycle) as u64));
    let goal = Goal::of(state, key);
    simulator.run_until(|state| goal.is_reached(state, key))?;
    if !goal.is_reached(simulator.state(), key) {
        return Ok(None);
    }
    let start = simulator.state().position().time;
    let (time, after) = (format_time(start), phrases::duration(start.since(now)));
    let mut assumptions = vec![
        "workloads run for exactly their usher/runtime, and victims use up any grace period".to_owned(),
        "nothing else is submitted or changed".to_owned(),
    ];
    if limited.iter().any(|live| live.status().eviction().is_none()) {
        assumptions.push("workloads with no runtime run until their time limit".to_owned());
    }
    if !endless.is_empty() {
        let (those, verb) =
            (counted(endless.len() as u64, "running workload"), if endless.len() == 1 { "es" } else { "" });
        assumptions.push(format!("the {those} with no stated runtime never finish{verb}"));
    }
    let what = if goal == Goal::Start { "start" } else { "have all its pods" };
    Ok(Some(StartEstimate {
        message: format!("it should {what} at {time}"),
        time,
        after,
        assumptions,
        optimistic: false,
    }))
}

impl Runners for AsStated<'_> {
    fn runtime(&self, workload: &Workload, _: &Status) -> Option<Span> {
        // Its own start must last long enough to be seen.
        workload.spec.terms.runtime.filter(|_| workload.key != *self.0)
    }

    fn start_up(&self, _: &Workload, _: &Status) -> Option<Span> {
        Some(Span(0))
    }

    fn wind_down(&self, _: &Workload, status: &Status) -> Option<Span> {
        let held = status.reservation.as_ref()?;
        let eviction = held.eviction.as_ref().or(held.shrinking())?;
        Some(eviction.deadline.map_or(Span(0), |deadline| deadline.since(eviction.at)))
    }
}
