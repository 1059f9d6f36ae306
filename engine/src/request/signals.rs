//! Checks what runners, check controllers and operators say of a workload.

use super::answer::{Action, Problem};
use super::draft::{Draft, Known};
use crate::model::{Exit, Input, Key, Kind, Name, Outcome, Readiness, Reporter, Signal, Status};
use crate::state::Phase;

impl Draft<'_> {
    pub(super) fn signal(
        &mut self,
        key: Key,
        mut signal: Signal,
        (uid, attempt): (Option<Name>, Option<u32>),
        reporter: Option<Reporter>,
    ) -> Result<(), Problem> {
        let known = self.workload(&key);
        let (workload, status, finished) = match &known {
            Known::Absent => return Err(Problem::NotFound),
            Known::Live(workload, status) => (workload, *status, false),
            Known::Finished(workload, finished) => (workload, finished.as_ref().map(|finished| &finished.status), true),
        };
        if let Some(status) = status {
            if let Some(own) =
                uid.and_then(|uid| Some(workload.uid_in(self.state.log, status)).filter(|own| *own != uid))
            {
                return Err(Problem::OtherUid(own));
            }
            if attempt.is_some_and(|attempt| attempt != status.attempt) {
                return Err(Problem::OtherAttempt(status.attempt));
            }
            reporter.iter().try_for_each(|reporter| self.check_reporter(&key, status, &signal, reporter))?;
        }
        let (requeues, mut exit) = reporter.map_or((false, None), |reporter| (reporter.requeues, reporter.exit));
        match (&mut signal, status.filter(|_| !finished)) {
            (Signal::Finish(_), Some(status)) if requeues && status.eviction().is_some() => signal = Signal::Stopped,
            (Signal::Lapsed, Some(status)) if status.lease.as_ref().is_some_and(|lease| lease.attached) => {
                exit = Some(Exit { code: None, message: Some(Name::new_static("its runner fell silent")) });
                signal = Signal::Finish(Outcome::Failed);
            }
            (Signal::Claim(lease), Some(status)) => self.grant_lease(&key, status, lease)?,
            _ => {}
        }
        let finishes = matches!(signal, Signal::Finish(_));
        let changes = match finished {
            true if finishes => false,
            true => return Err(Problem::AlreadyFinished),
            false => status.map_or(Ok(true), |status| self.signal_changes(&key, status, &signal))?,
        };
        if !changes {
            self.log(Kind::Workload, key, Action::Unchanged, None);
            return Ok(());
        }
        self.workloads.insert(
            key.clone(),
            if finishes { Known::Finished(workload.clone(), None) } else { Known::Live(workload.clone(), None) },
        );
        let exited = |exit| Input::Signal { workload: key.clone(), signal: Signal::Exited(Box::new(exit)) };
        self.checked.inputs.extend(exit.map(|exit| (exited(exit), false)));
        self.log(Kind::Workload, key.clone(), Action::Configured, Some(Input::Signal { workload: key, signal }));
        Ok(())
    }

    fn signal_changes(&self, key: &Key, status: &Status, signal: &Signal) -> Result<bool, Problem> {
        let is = status.phase();
        let needing = |needs: Phase, changes: bool| {
            if is == needs { Ok(changes) } else { Err(Problem::WrongPhase { is, needs }) }
        };
        match signal {
            Signal::Finish(_) | Signal::Exited(_) => Ok(true),
            Signal::Claim(lease) => Ok(status.lease.as_ref() != Some(lease)),
            Signal::Lapsed => Ok(status.reservation.is_some()),
            Signal::Activate if status.is_deleted() => Err(Problem::BeingDeleted),
            Signal::Stopped => needing(Phase::Evicting, true),
            Signal::Shrunk(pods) => {
                let held = status.reservation.as_ref().filter(|_| is == Phase::Admitted);
                let held = held.ok_or(Problem::WrongPhase { is, needs: Phase::Admitted })?;
                let most = held.running().pods();
                if *pods > most { Err(Problem::TooManyPods(most)) } else { Ok(held.shrinking().is_some()) }
            }
            Signal::Pods(reports) => {
                Ok(self.entry(key).is_some_and(|entry| self.state.after_report(entry, reports).is_some()))
            }
            Signal::Activate => Ok(status.inactive.is_some()),
            Signal::Deactivate => Ok(status.inactive.is_none()),
            Signal::Ready(ready) => needing(
                Phase::Admitted,
                status.reservation.as_ref().is_some_and(|held| (held.readiness == Readiness::Ready) != *ready),
            ),
            Signal::Check { check, state, .. } => {
                let changes = status
                    .checks
                    .get(check)
                    .map(|known| known != state)
                    .ok_or_else(|| Problem::UnknownCheck(check.clone()));
                if is == Phase::Admitted { changes } else { needing(Phase::QuotaReserved, true).and(changes) }
            }
        }
    }
}
