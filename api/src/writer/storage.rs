//! Where a writer keeps its log.

use std::sync::Arc;

use usher_store::{Append, DataDir, Error, Options, Reader, Result, SaveSnapshot, Writer};

/// A log that can be opened, and opened again after a failed commit.
pub trait Storage: Send {
    /// Becomes the log's one writer, and recovers it.
    fn open(&mut self) -> Result<Box<dyn Append>>;

    /// The reading end. It is asked for once the log has a genesis record.
    fn history(&self) -> Result<Arc<dyn SaveSnapshot>>;
}

impl Storage for DataDir {
    fn open(&mut self) -> Result<Box<dyn Append>> {
        self.check_embedded()?;
        Ok(Box::new(Writer::open(self, Options::default())?))
    }

    fn history(&self) -> Result<Arc<dyn SaveSnapshot>> {
        Ok(Arc::new(Reader::open(self)?))
    }
}

/// A log that is open already, and so cannot be opened again.
pub(crate) struct OpenLog {
    pub(crate) log: Option<Box<dyn Append>>,
    pub(crate) history: Arc<dyn SaveSnapshot>,
}

impl Storage for OpenLog {
    fn open(&mut self) -> Result<Box<dyn Append>> {
        self.log.take().ok_or(Error::Stopped)
    }

    fn history(&self) -> Result<Arc<dyn SaveSnapshot>> {
        Ok(self.history.clone())
    }
}
