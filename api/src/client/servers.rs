//! The servers of one log, and which of them to ask.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use axum::http::Uri;
use usher_engine::model::Seq;

use crate::Error;

pub(super) struct Servers {
    /// With no slash at the end. In process there is one, which is empty.
    urls: Vec<String>,
    current: AtomicUsize,
    /// The latest record that an answer has stood at.
    seen: AtomicU64,
}

impl Servers {
    pub(super) fn new(urls: Vec<String>) -> Servers {
        Servers { urls, current: AtomicUsize::new(0), seen: AtomicU64::new(0) }
    }

    pub(super) fn count(&self) -> usize {
        self.urls.len()
    }

    pub(super) fn current(&self) -> &str {
        &self.urls[self.current.load(Relaxed)]
    }

    /// Moves on to the next, unless another thread has left this one already.
    pub(super) fn leave(&self, url: &str) {
        _ = self.current.fetch_update(Relaxed, Relaxed, |at| (self.urls[at] == url).then(|| (at + 1) % self.count()));
    }

    /// What an answer must reach, so that changing servers never goes back in time.
    pub(super) fn least_seq(&self) -> Option<Seq> {
        (self.count() > 1).then(|| self.seen.load(Relaxed))
    }

    pub(super) fn saw(&self, seq: Seq) {
        self.seen.fetch_max(seq, Relaxed);
    }

    pub(super) fn forget_seen(&self) {
        self.seen.store(0, Relaxed);
    }
}

/// A URL with no scheme is taken as `http://`.
pub(crate) fn server_url(given: &str) -> Result<String, Error> {
    let given = given.trim().trim_end_matches('/');
    let url = if given.contains("://") { given.to_owned() } else { format!("http://{given}") };
    let is_plain = |uri: Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && uri.query().is_none()
    };
    if url.parse().is_ok_and(is_plain) {
        return Ok(url);
    }
    // It may be a database's, with a password before its host or among its parameters.
    let shown = given.rsplit('@').next().and_then(|place| place.split("password=").next());
    Err(Error::Url { url: shown.unwrap_or_default().to_owned() })
}
