//! How the writer gets a core, at the start and after a failure.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use usher_engine::model::Timestamp;
use usher_store::{DataDir, History, Postgres, PostgresHistory, PostgresWriter};

use super::recovery::genesis;
use super::{Core, Election, StartupFiles, Stops, Storage};
use crate::{Error, WallClock, now, random};

pub(crate) enum Setup {
    Own { storage: Box<dyn Storage>, index: Option<PathBuf>, clock: WallClock },
    Shared { history: Arc<PostgresHistory>, index: PathBuf, election: Arc<Election>, _lock: Box<dyn Any + Send> },
}

impl Setup {
    /// Starts the log if there is none.
    pub(crate) fn shared(store: &Postgres, index: PathBuf, election: Arc<Election>) -> Result<Setup, Error> {
        let _lock = store.keep_seen_in(&DataDir::new(&index))?;
        store.start_log(&genesis(random(), now()))?;
        let history = Arc::new(store.history()?);
        store.save_seen()?;
        election.start();
        Ok(Setup::Shared { history, index, election, _lock })
    }

    /// The core to start with. On a shared log, it deposes a leader only if `files` have changes to apply, and with no
    /// files it leaves a follower's core to the writer's thread.
    pub(crate) fn open_at_start(&mut self, files: &StartupFiles) -> Result<Option<Core>, Error> {
        let Some(election) = self.election() else { return self.open(&|| false).map(Some) };
        let free = election.free_lease()?;
        if free.is_none() && files.is_empty() {
            return Ok(None);
        }
        // The state comes first, so that the leader goes on meanwhile.
        let core = self.open(&|| false)?;
        match election.claim_at_start(free, files.differ_from(core.state()))? {
            Some(log) => take_lead(core, log, now()).map(Some),
            None => Ok(Some(core)),
        }
    }

    /// The core of a shared log starts as a follower.
    pub(super) fn open(&mut self, stops: Stops) -> Result<Core, Error> {
        match self {
            Setup::Own { storage, index, clock } => {
                Core::open_until(stops, &mut **storage, index.as_deref(), random(), clock.now())
            }
            Setup::Shared { history, index, .. } => Core::recover(stops, history.clone(), history.last()?, Some(index)),
        }
    }

    pub(super) fn election(&self) -> Option<Arc<Election>> {
        if let Setup::Shared { election, .. } = self { Some(election.clone()) } else { None }
    }
}

/// The last leader may have committed until the moment that `log` was taken.
pub(super) fn take_lead(mut core: Core, log: PostgresWriter, now: Timestamp) -> Result<Core, Error> {
    let epoch = log.epoch();
    core.follow()?;
    let core = core.lead(Box::new(log), now)?;
    tracing::info!(epoch, seq = core.head().seq(), "leading");
    Ok(core)
}
