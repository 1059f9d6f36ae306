//! Places for work that runs at once, of which no token gets all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::access::Principal;

pub(crate) struct Pool {
    all: Arc<Semaphore>,
    share: usize,
    /// By the token's name.
    shares: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Dropping it frees the place.
pub(crate) struct Place {
    _permits: (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit),
}

impl Pool {
    /// One token may hold three quarters of the places.
    pub(crate) fn new(places: usize) -> Pool {
        let places = places.min(Semaphore::MAX_PERMITS);
        let share = (places - places.div_ceil(4)).max(1);
        Pool { all: Arc::new(Semaphore::new(places)), share, shares: Mutex::default() }
    }

    pub(crate) fn try_take(&self, caller: &Principal) -> Option<Place> {
        let own = self.share_of(caller).map(Semaphore::try_acquire_owned).transpose().ok()?;
        Some(Place { _permits: (own, self.all.clone().try_acquire_owned().ok()?) })
    }

    /// A token that is at its share waits apart, so that it is ahead of nobody.
    pub(crate) async fn take(&self, caller: &Principal) -> Place {
        let own = match self.share_of(caller) {
            Some(share) => Some(acquire(share).await),
            None => None,
        };
        Place { _permits: (own, acquire(self.all.clone()).await) }
    }

    /// `None` on a server without tokens, which cannot tell its callers apart.
    fn share_of(&self, caller: &Principal) -> Option<Arc<Semaphore>> {
        (!caller.name.is_empty()).then(|| {
            let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
            shares.entry(caller.name.clone()).or_insert_with(|| Arc::new(Semaphore::new(self.share))).clone()
        })
    }
}

async fn acquire(places: Arc<Semaphore>) -> OwnedSemaphorePermit {
    places.acquire_owned().await.expect("the semaphore is never closed")
}
