//! The fold: the only code that changes a state.
//!
//! A record changes facts at once and notes what follows from them. The last record of a request then settles
//! the indexes, so a request costs one rebuild and the order of its objects does not matter.

mod adopt;
mod done;
mod effects;
mod gangs;
mod grace;
mod leases;
mod links;
mod nodes;
mod objects;
mod policy;
mod queues;
mod reports;
mod resize;
mod restore;
mod settle;
mod workloads;

pub(crate) use adopt::is_adopted;

use crate::model::{Body, Finished, Input, Kind, Record, Signal};
use crate::rules::Rules;
use crate::state::{StartupFiles, State};

impl State {
    /// Folds in the next record, and returns the workloads that it finished. It cannot fail on a logged record.
    pub fn apply(&mut self, record: &Record) -> Vec<Finished> {
        self.position.seq = record.seq;
        self.position.time = record.time;
        match &record.body {
            Body::Genesis { log, rules } => {
                self.log = *log;
                self.set_rules(*rules);
            }
            Body::Input { input, envelope } => {
                self.apply_input(input);
                if envelope.remaining == 0 {
                    self.settle();
                }
            }
            Body::Cycle(cycle) => self.apply_cycle(cycle),
        }
        std::mem::take(&mut self.unsettled.finished)
    }

    fn apply_input(&mut self, input: &Input) {
        self.unsettled.from_outside |= is_outside_change(input);
        match input {
            Input::Apply(object) => self.set_object(object.kind(), &object.key, Some(object.clone())),
            Input::Submit(workload) => self.submit(workload.clone(), self.position.seq),
            Input::Adopt { workload, observed } => self.adopt(workload, observed),
            Input::Delete { kind: Kind::Workload, key } => self.delete_workload(key),
            Input::Delete { kind, key } => self.set_object(*kind, key, None),
            Input::Signal { workload, signal } => self.signal(workload, signal),
            Input::Tick => {}
            Input::Settings(settings) => {
                self.settings = *settings;
                self.cap_grace_periods();
                self.detach_where(|_| true);
                self.unsettled.wake_all = true;
            }
            Input::Rules(revision) => self.switch_rules(*revision),
            Input::StartupFiles(fingerprints) => self.startup_files = StartupFiles::of(fingerprints.clone()),
        }
    }

    fn set_rules(&mut self, revision: u32) {
        (self.revision, self.rules, self.fleet.rules) = (revision, Rules::of(revision), Rules::of(revision));
    }
}

/// A runner or a check that answers a decision is part of the loop that the decision started.
fn is_outside_change(input: &Input) -> bool {
    !matches!(
        input,
        Input::Tick
            | Input::StartupFiles(_)
            | Input::Signal {
                signal: Signal::Stopped
                    | Signal::Shrunk(_)
                    | Signal::Ready(_)
                    | Signal::Check { .. }
                    | Signal::Pods(_)
                    | Signal::Claim(_)
                    | Signal::Exited(_),
                ..
            }
    )
}
