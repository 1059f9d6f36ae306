//! Turns requests and cycles into records. The server, the simulator and what-ifs all run the engine through this.

mod check;
mod startup_files;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use crate::model::{
    Body, Change, Cycle, Digest, Effect, Envelope, Finished, Idempotency, Input, LogId, Name, Record, Seq, Timestamp,
};
use crate::request::{self, Applied, Archive, Refused};
use crate::state::State;

/// Where a driver's records go.
pub trait Journal: Archive {
    /// `finished` are the workloads that the record ended. A record that deletes a workload frees its name.
    fn append(&mut self, record: Record, finished: Vec<Finished>);
}

/// Changes that are logged whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub time: Timestamp,
    pub sender: Name,
    /// The sender is no admin, and may not override what one has set.
    pub is_submitter: bool,
    pub idempotency: Option<Idempotency>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub applied: Vec<Applied>,
    /// `None` if nothing changed, and so nothing was written.
    pub records: Option<RangeInclusive<Seq>>,
}

/// How deciding a logged cycle again differs from the record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Divergence {
    Effects { recorded: Vec<Effect>, decided: Vec<Effect> },
    Digest { recorded: Digest, computed: Digest },
    Number { recorded: u64, expected: u64 },
}

#[derive(Clone)]
pub struct Driver {
    state: State,
    steps: u64,
}

impl Driver {
    /// Begins a log with its genesis record.
    pub fn start(log: LogId, rules: u32, time: Timestamp, journal: &mut impl Journal) -> Driver {
        let mut driver = Driver::resume(State::default());
        driver.state.position.time = time;
        driver.write(time, Body::Genesis { log, rules }, journal);
        driver
    }

    pub fn resume(state: State) -> Driver {
        Driver { state, steps: 0 }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// What its cycles have spent on searching, so far. It measures their work with no clock.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn digest(&mut self) -> Digest {
        self.state.digest()
    }

    /// Checks a request in full and then logs it. No cycle runs.
    pub fn submit(&mut self, request: Request, journal: &mut impl Journal) -> Result<Receipt, Refused> {
        let Request { time, sender, is_submitter, idempotency, changes } = request;
        let checked = request::check(&self.state, journal, changes, is_submitter)?;
        let (first, count) = (self.state.position.seq + 1, checked.inputs.len());
        let mut idempotency = idempotency.map(Box::new);
        for (index, (input, creates)) in checked.inputs.into_iter().enumerate() {
            let remaining = u32::try_from(count - index - 1).expect("memory runs out before 2^32 inputs");
            let envelope = Envelope { sender: sender.clone(), remaining, creates, idempotency: idempotency.take() };
            self.write(time, Body::Input { input, envelope }, journal);
        }
        Ok(Receipt { applied: checked.applied, records: (count > 0).then_some(first..=self.state.position.seq) })
    }

    /// Has later cycles decided by another revision of the rules. Earlier ones still replay by theirs.
    pub fn switch_rules(&mut self, rules: u32, time: Timestamp, journal: &mut impl Journal) {
        if rules != self.state.revision {
            self.write(time, Body::Input { input: Input::Rules(rules), envelope: Envelope::default() }, journal);
        }
    }

    /// Moves the log's time up to `time` if a deadline lies between. Returns whether it did.
    pub fn tick(&mut self, time: Timestamp, journal: &mut impl Journal) -> bool {
        let passed = self.state.next_deadline().is_some_and(|deadline| self.state.now() < deadline && deadline <= time);
        if passed {
            self.write(time, Body::Input { input: Input::Tick, envelope: Envelope::default() }, journal);
        }
        passed
    }

    /// Runs one cycle. Returns `false`, having written nothing, if it would change nothing.
    ///
    /// Panics rather than log a wrong cycle, since that would be permanent. The state is then of no further use.
    pub fn cycle(&mut self, journal: &mut impl Journal) -> bool {
        let effects = self.decide();
        if effects.is_empty() {
            return false;
        }
        let (record, finished) =
            self.carry_out(effects).unwrap_or_else(|fault| panic!("a wrong cycle was not logged: {fault}"));
        journal.append(record, finished);
        true
    }

    /// Folds in a logged record, and gives the workloads that it ended.
    pub fn apply(&mut self, record: &Record) -> Vec<Finished> {
        self.state.apply(record)
    }

    /// Folds in a logged record, and if it is a cycle first decides it again. The record stands either way.
    pub fn replay(&mut self, record: &Record) -> Result<Vec<Finished>, Box<Divergence>> {
        let Body::Cycle(cycle) = &record.body else { return Ok(self.state.apply(record)) };
        let (decided, expected) = (self.decide(), self.state.position.cycle + 1);
        let finished = self.state.apply(record);
        let computed = self.state.digest();
        Err(Box::new(if decided != cycle.effects {
            Divergence::Effects { recorded: cycle.effects.clone(), decided }
        } else if cycle.number != expected {
            Divergence::Number { recorded: cycle.number, expected }
        } else if computed != cycle.digest {
            Divergence::Digest { recorded: cycle.digest, computed }
        } else {
            return Ok(finished);
        }))
    }

    fn carry_out(&mut self, effects: Vec<Effect>) -> Result<(Record, Vec<Finished>), check::Fault> {
        let grants = check::subjects(&self.state, &effects)?;
        let position = self.state.position;
        let cycle = Cycle { number: position.cycle + 1, effects, digest: Digest::default() };
        let mut record = Record { seq: position.seq + 1, time: position.time, body: Body::Cycle(cycle) };
        let finished = self.state.apply(&record);
        check::room(&self.state, &grants)?;
        if let Body::Cycle(cycle) = &mut record.body {
            cycle.digest = self.state.digest();
        }
        Ok((record, finished))
    }

    fn decide(&mut self) -> Vec<Effect> {
        let decision = self.state.decision(false);
        self.state.cohort_trees.note_idle(&decision.idle);
        self.steps += decision.steps + if decision.steps > 0 { self.state.fleet.take_cache_work() } else { 0 };
        decision.effects
    }

    fn write(&mut self, time: Timestamp, body: Body, journal: &mut impl Journal) {
        let record = Record { seq: self.state.position.seq + 1, time: time.max(self.state.now()), body };
        let finished = self.state.apply(&record);
        journal.append(record, finished);
    }
}
