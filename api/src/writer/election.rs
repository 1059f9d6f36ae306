//! Which of the servers of a shared log leads. Only liveness rests on these timings: the database refuses every commit
//! of an earlier epoch.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use usher_store::{Lease, Postgres, PostgresWriter, Result};

use crate::Problem;

/// How often a follower looks at the database.
pub(super) const POLL: Duration = Duration::from_millis(100);
const RENEWAL: Duration = Duration::from_millis(400);
/// A leader that is silent for this long is replaced.
const LEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// A server that has not heard from the database for this long sends its clients elsewhere.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(3);
const SAVE_SEEN: Duration = Duration::from_secs(1);

pub(crate) struct Election {
    store: Postgres,
    /// Where the others reach this server.
    url: String,
    state: watch::Sender<LeaseState>,
}

#[derive(Default)]
struct LeaseState {
    /// With when it was first read so. `None` while the database does not answer.
    lease: Option<(Lease, Instant)>,
    /// The last epoch that this server led.
    epoch: Option<i64>,
    /// When it last asked for a renewal that was granted. `None` once it has given that epoch up.
    renewed: Option<Instant>,
    /// When the database last answered, or the watch began.
    last_contact: Option<Instant>,
    /// Once it has been told to stop: whether it led until then.
    retired: Option<bool>,
}

impl Election {
    pub(crate) fn new(store: Postgres, url: String) -> Arc<Election> {
        Arc::new(Election { store, url, state: watch::Sender::default() })
    }

    /// The lease has a thread of its own, so that a long cycle or snapshot is not taken for a death.
    pub(super) fn start(self: &Arc<Election>) {
        self.note_contact();
        let watched = Arc::downgrade(self);
        super::spawn("election", move || poll_lease(&watched));
    }

    /// No other server commits before this turns false.
    pub(crate) fn leads(&self) -> bool {
        self.state.borrow().renewed.is_some_and(|renewed| renewed.elapsed() < LEASE_TIMEOUT)
    }

    /// The epoch and URL of the leader, if it is another server.
    pub(crate) fn other_leader(&self) -> Option<(i64, String)> {
        let LeaseState { lease, epoch, .. } = &*self.state.borrow();
        let (lease, _) = lease.as_ref().filter(|(lease, _)| Some(lease.epoch) != *epoch)?;
        Some((lease.epoch, lease.leader.clone()?))
    }

    /// Returns once another epoch has begun.
    pub(crate) async fn epoch_ends(&self, epoch: i64) {
        let is_over = |state: &LeaseState| state.lease.as_ref().is_some_and(|(lease, _)| lease.epoch != epoch);
        drop(self.state.subscribe().wait_for(is_over).await);
    }

    pub(crate) fn check_contact(&self) -> Result<(), Problem> {
        match self.state.borrow().last_contact.is_some_and(|last_contact| last_contact.elapsed() >= CONTACT_TIMEOUT) {
            true => Err(Problem::unavailable(format!("{} does not answer", self.store))),
            false => Ok(()),
        }
    }

    /// Returns once [`Election::check_contact`] fails.
    pub(super) async fn loses_contact(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            if self.check_contact().is_err() {
                return;
            }
        }
    }

    /// The lease, if it is vacant or was left by an earlier run of this same server.
    pub(super) fn free_lease(&self) -> Result<Option<Lease>> {
        Ok(Some(self.store.lease()?).filter(|lease| lease.leader.as_ref().is_none_or(|leader| *leader == self.url)))
    }

    /// Takes the lead if it is vacant or its holder has been silent.
    pub(super) fn claim(&self) -> Result<Option<PostgresWriter>> {
        let lease = {
            let LeaseState { lease, retired, .. } = &*self.state.borrow();
            lease.clone().filter(|_| retired.is_none())
        };
        let open = lease.filter(|(lease, since)| lease.leader.is_none() || since.elapsed() >= LEASE_TIMEOUT);
        open.map_or(Ok(None), |(lease, _)| self.take_over(Some(&lease)))
    }

    /// For a server that starts. It takes the `free` lease, or if it `must` then any.
    pub(super) fn claim_at_start(&self, free: Option<Lease>, must: bool) -> Result<Option<PostgresWriter>> {
        let mut log = free.as_ref().map_or(Ok(None), |lease| self.take_over(Some(lease)))?;
        let was_vacant = log.is_some() && free.is_some_and(|lease| lease.leader.is_none());
        if log.is_none() && must {
            log = self.take_over(None)?;
        }
        if log.is_some() && !was_vacant {
            // Until then, the last leader may take its own state for the latest.
            std::thread::sleep(LEASE_TIMEOUT);
        }
        Ok(log)
    }

    /// Without `silent`, whoever leads is deposed.
    fn take_over(&self, silent: Option<&Lease>) -> Result<Option<PostgresWriter>> {
        let asked = Instant::now();
        let log = self.store.take_over(silent, &self.url)?;
        if let Some(log) = &log {
            self.state.send_modify(|state| {
                (state.epoch, state.renewed) = (Some(log.epoch()), state.retired.is_none().then_some(asked));
            });
        }
        Ok(log)
    }

    pub(super) fn renew(&self) -> Result<()> {
        let LeaseState { epoch: Some(epoch), renewed: Some(_), .. } = *self.state.borrow() else { return Ok(()) };
        let asked = Instant::now();
        let granted = self.store.renew(epoch)?;
        self.state.send_modify(|state| {
            if state.epoch == Some(epoch) {
                state.renewed = state.renewed.and(granted.then_some(asked));
            }
        });
        Ok(())
    }

    /// The database is told when it next answers.
    pub(super) fn give_up(&self) {
        self.state.send_modify(|state| state.renewed = None);
    }

    /// Gives up the lead for good, so that another server need not wait for this one's last requests.
    pub(crate) fn retire(&self) {
        self.state.send_modify(|state| {
            let led = state.renewed.take().is_some();
            state.retired.get_or_insert(led);
        });
    }

    pub(super) fn retired_as_leader(&self) -> bool {
        self.state.borrow().retired == Some(true)
    }

    /// For a server that stops.
    pub(super) fn leave(&self) {
        self.retire();
        // Without it the others wait out the silence.
        drop(self.poll());
        self.save_seen();
    }

    fn poll(&self) -> Result<()> {
        if self.state.borrow().renewed.is_some_and(|renewed| renewed.elapsed() >= RENEWAL) {
            self.renew()?;
        }
        let lease = self.store.lease()?;
        self.note_contact();
        let is_abandoned = |state: &LeaseState| state.epoch == Some(lease.epoch) && state.renewed.is_none();
        if lease.leader.is_some() && is_abandoned(&self.state.borrow()) {
            self.store.resign(lease.epoch)?;
        }
        self.state.send_if_modified(|state| {
            let is_new = state.lease.as_ref().is_none_or(|(known, _)| *known != lease);
            if is_new {
                state.lease = Some((lease, Instant::now()));
            }
            is_new
        });
        Ok(())
    }

    fn note_contact(&self) {
        self.state.send_if_modified(|state| {
            state.last_contact = Some(Instant::now());
            false
        });
    }

    fn save_seen(&self) {
        if let Err(error) = self.store.save_seen() {
            tracing::warn!(%error, "cannot note the head");
        }
    }
}

fn poll_lease(election: &Weak<Election>) {
    let mut saved = Instant::now();
    while let Some(election) = election.upgrade() {
        if let Err(error) = election.poll() {
            tracing::debug!(%error, "cannot read or renew the lease");
            // The leader cannot show life either, so its silence counts only once the database is back.
            election.state.send_modify(|state| state.lease = None);
            if matches!(error, usher_store::Error::Behind { .. }) {
                election.give_up();
            }
        }
        if saved.elapsed() >= SAVE_SEEN {
            election.save_seen();
            saved = Instant::now();
        }
        drop(election);
        std::thread::sleep(POLL);
    }
}
