//! Stops a long read once nobody waits for its answer.
//!
//! Reads go through many layers, so the thread that does one keeps its reader's interest, and each long loop asks.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use crate::{Error, Result};

thread_local! {
    static READER: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

/// Held by whoever waits for an answer.
#[derive(Default)]
pub struct Interest(Arc<()>);

impl Interest {
    /// Wraps `work`, so that [`check_interest`] fails within it once this is dropped.
    pub fn sustaining<T, W: FnOnce() -> T>(&self, work: W) -> impl FnOnce() -> T + use<T, W> {
        for_reader(Some(Arc::downgrade(&self.0)), work)
    }
}

/// Wraps `work` for another thread, so that it stops when this thread's work would.
pub fn with_same_interest<T, W: FnOnce() -> T>(work: W) -> impl FnOnce() -> T + use<T, W> {
    for_reader(READER.with_borrow(Clone::clone), work)
}

/// Never fails outside [`Interest::sustaining`].
pub fn check_interest() -> Result<()> {
    let has_gone = READER.with_borrow(|reader| reader.as_ref().is_some_and(|reader| reader.strong_count() == 0));
    if has_gone { Err(Error::Abandoned) } else { Ok(()) }
}

fn for_reader<T, W: FnOnce() -> T>(reader: Option<Weak<()>>, work: W) -> impl FnOnce() -> T + use<T, W> {
    struct Restore(Option<Weak<()>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            READER.set(self.0.take());
        }
    }
    move || {
        let _restore = Restore(READER.replace(reader));
        work()
    }
}
