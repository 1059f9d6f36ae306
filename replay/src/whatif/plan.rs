//! Where a what-if forks, and what it reruns.

use std::sync::Arc;

use usher_engine::State;
use usher_engine::model::{Change, Seq, Timestamp};
use usher_engine::rules::RULES;
use usher_manifests::{Names, Reader};

use super::run::Reach;
use super::{CYCLE_LIMIT, Drops, Focus, RECORD_LIMIT, Script, Variant, WhatIfRequest};
use crate::history::{Window, bounded, gang_of, position, request_start};
use crate::{Effort, Error, Past, Result, Scope};

pub(crate) struct Plan {
    pub(super) fork: Arc<State>,
    pub(super) window: Window,
    /// The limit on records left some out.
    pub(super) is_cut: bool,
    pub(super) script: Script,
    pub(crate) changed: Variant,
    pub(super) focus: Focus,
    pub(super) reach: Reach,
    pub(super) effort: Effort,
}

impl Plan {
    pub(crate) fn of(
        past: &Past,
        request: &WhatIfRequest,
        now: Timestamp,
        scope: &Scope,
        effort: &Effort,
    ) -> Result<Plan> {
        let most = if effort.is_local { usize::MAX } else { CYCLE_LIMIT };
        let cycles = Some(bounded("cycles", request.cycles, most, most)?).filter(|&cycles| cycles < usize::MAX);
        if let Some(rules) = request.rules.filter(|rules| !(1..=RULES).contains(rules)) {
            return Err(Error::invalid(
                "rules",
                format!("this build has no rules {rules}"),
                format!("give 1 to {RULES}"),
            ));
        }
        let (drops, focus) = (Drops::of(request)?, Focus::of(past, request, now, scope)?);
        let (window, is_cut) = window(past, request, now, effort)?;
        let script = Script::read(past, window, &drops, scope)?;
        if let Some(range) = drops.ranges.iter().find(|it| script.dropped.range(it.first..=it.last).next().is_none()) {
            let problem = format!("records {range} hold no input to drop");
            return Err(Error::invalid(
                "drop",
                problem,
                "a range passes over cycles and reports; `usher log` lists inputs",
            ));
        }
        if focus.until.is_some_and(|until| until < window.start.position.time) {
            return Err(Error::invalid("until", "it comes before the fork", "give a later position, or fork earlier"));
        }
        let reach = Reach { until: focus.until, cycles: cycles.map(|cycles| cycles as u64) };
        let (fork, changed) = (past.state_at(window.start.seq())?, Variant::default());
        let plan = Plan { fork, window, is_cut, script, changed, focus, reach, effort: effort.clone() };
        Ok(Plan { changed: Variant::of(past, request, &plan)?, ..plan })
    }

    /// How many each run makes, which is what its progress counts.
    pub(crate) fn requests(&self) -> u64 {
        self.script.requests.len() as u64
    }

    /// Whether it has all the inputs of the period that it runs for.
    pub(crate) fn reaches_its_end(&self) -> bool {
        !self.is_cut || self.reach.until.is_some_and(|until| until < self.script.end)
    }
}

/// The records to rerun, and whether [`RECORD_LIMIT`] cut them short.
fn window(past: &Past, request: &WhatIfRequest, now: Timestamp, effort: &Effort) -> Result<(Window, bool)> {
    let history = past.history();
    let end = past.resolve(position(request.to.as_deref())?, now)?.seq();
    let named = || request.drop.iter().chain(&request.undo);
    let earliest = named().map(|records| records.first).min();
    for seq in earliest.into_iter().chain(named().map(|records| records.last).max()) {
        history.record(seq)?;
    }
    let fork = match (position(request.at.as_deref())?, earliest) {
        // "The last week" of a younger log is all of it.
        (Some(at), _) => past.locate(Some(at), now)?.seq(),
        (None, Some(earliest)) => earliest - 1,
        (None, None) if only_submits(request) => end,
        (None, None) => history.first()?.seq().max(end.saturating_sub(RECORD_LIMIT / 2)),
    };
    if fork > end {
        let problem = format!("record {end} is before the fork, at record {fork}");
        return Err(Error::invalid("to", problem, "give a later position, or none for the head"));
    }
    // A fork needs the genesis record behind it.
    let start = request_start(history, fork.max(1))?;
    let last = if effort.is_local { Seq::MAX } else { start + RECORD_LIMIT };
    let window = Window::between(history, start, end.clamp(start, last))?;
    let mut ends = request.drop.iter().flat_map(|records| [records.first, records.last]);
    match ends.find(|&seq| seq <= start || seq > window.end.seq()) {
        None => Ok((window, window.end.seq() < end)),
        Some(seq) => {
            let problem = format!("record {seq} is not rerun: the fork is at {start} and ends at {}", window.end.seq());
            Err(Error::invalid("drop", problem, "drop an input that comes after the fork, or leave `at` out"))
        }
    }
}

/// Whether it asks what would become of workloads that were submitted now.
fn only_submits(request: &WhatIfRequest) -> bool {
    let WhatIfRequest {
        apply: Some(text), quotas, rules: None, policy: false, add_nodes: None, remove_domains, ..
    } = request
    else {
        return false;
    };
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    let items = reader.read("", text.as_bytes()).and_then(|()| reader.finish()).map(|batch| batch.items);
    let submits = |change: &Change| match change {
        Change::Apply(object) => gang_of(object).is_some(),
        _ => true,
    };
    quotas.is_empty()
        && remove_domains.is_empty()
        && items.is_ok_and(|items| items.iter().all(|it| submits(it.change.stated())))
}
