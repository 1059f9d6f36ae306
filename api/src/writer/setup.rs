//! How the writer gets a core, at the start and after a failure.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use usher_store::{DataDir, History, Postgres, PostgresHistory, PostgresWriter};

use super::recovery::genesis;
use super::{Core, Election, Storage};
use crate::{Error, now, random};

pub(crate) enum Setup {
    Own { storage: Box<dyn Storage>, index: Option<PathBuf> },
    Shared { history: Arc<PostgresHistory>, index: PathBuf, election: Arc<Election>, _lock: Box<dyn Any + Send> },
}

impl Setup {
    pub(crate) fn own(storage: Box<dyn Storage>, index: Option<PathBuf>) -> Setup {
        Setup::Own { storage, index }
    }

    /// Starts the log if there is none.
    pub(crate) fn shared(store: &Postgres, index: PathBuf, election: Arc<Election>) -> Result<Setup, Error> {
        let _lock = store.keep_seen_in(&DataDir::new(&index))?;
        store.start_log(&genesis(random(), now()))?;
        let history = Arc::new(store.history()?);
        store.save_seen()?;
        election.start();
        Ok(Setup::Shared { history, index, election, _lock })
    }

    /// `None` if another server leads, unless this one `must`.
    pub(crate) fn open_to_lead(&mut self, must: bool) -> Result<Option<Core>, Error> {
        let Some(election) = self.election() else { return self.open().map(Some) };
        let free = election.free_lease()?;
        if free.is_none() && !must {
            return Ok(None);
        }
        // The state comes first, so that the leader goes on meanwhile.
        let core = self.open()?;
        match election.claim_at_start(free, must)? {
            Some(log) => take_lead(core, log).map(Some),
            None => Ok(Some(core)),
        }
    }

    /// The core of a shared log starts as a follower.
    pub(super) fn open(&mut self) -> Result<Core, Error> {
        match self {
            Setup::Own { storage, index } => Core::open(&mut **storage, index.as_deref(), random(), now()),
            Setup::Shared { history, index, .. } => Core::recover(history.clone(), history.last()?, Some(index)),
        }
    }

    pub(super) fn election(&self) -> Option<Arc<Election>> {
        if let Setup::Shared { election, .. } = self { Some(election.clone()) } else { None }
    }
}

/// The last leader may have committed until the moment that `log` was taken.
pub(super) fn take_lead(mut core: Core, log: PostgresWriter) -> Result<Core, Error> {
    let epoch = log.epoch();
    core.follow()?;
    let core = core.lead(Box::new(log), now())?;
    tracing::info!(epoch, seq = core.head().seq(), "leading");
    Ok(core)
}
