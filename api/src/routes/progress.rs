//! Lets a client see how far its long request has got.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use axum::Json;
use axum::http::StatusCode;
use usher_replay::{Effort, Past, Progress, ProgressView, Scope};
use utoipa_axum::routes;

use super::{Call, Reply, Routes};
use crate::Problem;
use crate::wire::PROGRESS_HEADER;

const NAME_BYTES: usize = 64;

/// By the caller and the name that it gave.
#[derive(Default)]
pub(crate) struct Underway(Mutex<HashMap<(String, String), Weak<Progress>>>);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(progress))
}

/// Read how far a what-if, a post-mortem or an accounting has got that was sent with this name in Usher-Progress.
#[utoipa::path(get, path = "/v1/progress/{name}", tag = "history",
    responses((status = 200, description = "Its present step", body = ProgressView)))]
async fn progress(call: Call) -> Reply<ProgressView> {
    let underway = call.app.underway.0.lock().unwrap_or_else(PoisonError::into_inner);
    let found = underway.get(&(call.caller.name.clone(), call.segment("name").to_owned())).and_then(Weak::upgrade);
    let unknown = || Problem::new(StatusCode::NOT_FOUND, "no request of that name is under way on this server");
    found.map(|progress| Json(progress.view())).ok_or_else(unknown)
}

impl<Q: Send + 'static> Call<Q> {
    /// Works on the log, as [`App::replay`](crate::app::App::replay) does, where the caller can follow it.
    pub(super) async fn at_length<T: Send + 'static>(
        self,
        work: impl FnOnce(&Past, &Q, &Scope, &Effort) -> usher_replay::Result<T> + Send + 'static,
    ) -> Reply<T> {
        let effort = Effort { is_local: self.app.limits.is_local, progress: Arc::default() };
        if let Some(name) = self.header(PROGRESS_HEADER).filter(|name| name.len() <= NAME_BYTES) {
            let mut underway = self.app.underway.0.lock().unwrap_or_else(PoisonError::into_inner);
            underway.retain(|_, progress| progress.strong_count() > 0);
            underway.insert((self.caller.name.clone(), name.to_owned()), Arc::downgrade(&effort.progress));
        }
        let (scope, query) = (self.caller.scope(), self.query);
        self.app.long_replay(&self.caller, move |past| work(past, &query, &scope, &effort)).await.map(Json)
    }
}
