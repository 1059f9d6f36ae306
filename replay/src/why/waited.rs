//! How long a workload has waited, and how many have passed it.

use std::collections::BTreeMap;

use usher_engine::model::{Body, Change, Effect, Input, Key, Object, SchedulingPolicy, Span, Spec, Timestamp};
use usher_engine::{Live, State};
use usher_manifests::format_time;
use usher_store::Target;

use super::fork::Forks;
use super::{Waited, WhyCurrent, phrases};
use crate::codes::ReasonCode;
use crate::history::gang_of;
use crate::rivals::Rivals;
use crate::words::counted;
use crate::{Past, Result};

/// How many of the latest records are searched for those that passed it.
const RECORDS_READ: u64 = 500_000;
const LATELY: Span = Span::hours(1);
/// It keeps being passed if so many have done so lately.
const OFTEN: u64 = 3;

pub(super) fn waited(past: &Past, state: &State, live: Live) -> Result<Waited> {
    let (status, now, history) = (live.status(), state.position(), past.history());
    let since = status.waits_since().min(now.time);
    let first = history.first()?;
    let begins = history.locate(Target::Time(since.max(first.position.time)))?.seq().max(status.submitted).min(now.seq);
    let from = begins.max(now.seq.saturating_sub(RECORDS_READ));
    let rivals = live.cluster_queue().and_then(|own| Rivals::of_all(state).find(|(queue, _)| queue == own));
    // Each newer workload, and whether it has been admitted.
    let mut newer: BTreeMap<Key, bool> = BTreeMap::new();
    let (mut passed_by, mut passed_lately, mut older) = (0, 0, None);
    for (_, entry) in (from..now.seq).zip(history.records_after(from)?).take_while(|_| rivals.is_some()) {
        let record = entry?.record;
        let admissions = match &record.body {
            Body::Input { input: Input::Adopt { workload, observed }, .. } => {
                observed.admission.iter().map(|it| (workload, it)).collect()
            }
            Body::Input { input, envelope } if envelope.creates && record.time > since => {
                match input {
                    Input::Submit(workload) => _ = newer.insert(workload.key.clone(), false),
                    // A Pod may join a gang that is older.
                    Input::Apply(object) => {
                        if let Some(gang) = gang_of(object) {
                            let older = match &older {
                                Some(older) => older,
                                None => older.insert(past.state_at(from)?),
                            };
                            if older.workload(&gang).is_none() {
                                newer.entry(gang).or_default();
                            }
                        }
                    }
                    _ => {}
                }
                continue;
            }
            Body::Cycle(cycle) => Vec::from_iter(cycle.effects.iter().filter_map(|effect| match effect {
                Effect::Admit { workload, admission, .. } => Some((workload, &**admission)),
                _ => None,
            })),
            _ => continue,
        };
        for (workload, admission) in admissions {
            let is_first = newer.get_mut(workload).is_some_and(|admitted| !std::mem::replace(admitted, true));
            if is_first && rivals.iter().any(|(_, rivals)| rivals.include(admission)) {
                passed_by += 1;
                passed_lately += u64::from(record.time + LATELY >= now.time);
            }
        }
    }
    let at_least = from > begins || since < first.position.time;
    let after = if status.last_eviction.is_some() { "its eviction" } else { "its submission" };
    let passed = match (passed_by, at_least) {
        (0, true) => String::new(),
        (0, false) => ", and no newer workload has passed it".to_owned(),
        (count, _) => {
            let (least, verb) = (if at_least { "at least " } else { "" }, if count == 1 { "has" } else { "have" });
            format!(", and {least}{} {verb} passed it", counted(count, "newer workload"))
        }
    };
    let waited = now.time.since(since);
    let message = format!("it has waited {} since {after}{passed}", phrases::duration(waited));
    Ok(Waited { since: format_time(since), waited_ms: waited.0, passed_by, passed_lately, at_least, message })
}

impl Waited {
    /// Adds the whole minutes that have passed since the last record.
    pub fn add_quiet(&mut self, quiet: Span) {
        let (was, is) = (Span(self.waited_ms), Span(self.waited_ms + quiet.0 - quiet.0 % 60_000));
        (self.waited_ms, self.message) =
            (is.0, self.message.replacen(&phrases::duration(was), &phrases::duration(is), 1));
    }
}

/// Says where a reservation disagrees with the estimate. Where newer arrivals keep taking the room, says that, and what a
/// policy would do about it.
pub(super) fn doubt_estimate(current: &mut WhyCurrent, forks: &mut Forks) {
    if let Some((estimate, held)) = current.estimate.as_mut().zip(current.reservation.as_ref())
        && estimate.time != held.start
    {
        estimate.assumptions.push(format!(
            "usher/runtime is right; a SchedulingPolicy does not read it, so its reservation says {}",
            held.start
        ));
    }
    let lately = current.waited.as_ref().map_or(0, |waited| waited.passed_lately);
    if lately < OFTEN || current.reservation.is_some() || current.never_fits {
        return;
    }
    if let Some(estimate) = &mut current.estimate {
        estimate.optimistic = true;
        estimate.message = format!(
            "it would start at {} if nothing else arrived, but newer arrivals keep beating it ({lately} in the last hour), so \
             expect a later start",
            estimate.time
        );
    }
    if let Some(start) = start_under_a_policy(forks) {
        let message = format!("a SchedulingPolicy would hold room for it, for a start at about {}", format_time(start));
        current.notes.push((ReasonCode::PolicyWouldHelp, message).into());
    }
}

fn start_under_a_policy(forks: &mut Forks) -> Option<Timestamp> {
    if forks.state.has_policy() {
        return None;
    }
    let spec = Spec::SchedulingPolicy(SchedulingPolicy::RECOMMENDED);
    let policy = Object { key: Key::global("default"), labels: Default::default(), spec };
    let (_, fork) = forks.run(vec![Change::Apply(policy)]).ok()?;
    Some(fork.reservation_of(forks.key)?.start)
}
