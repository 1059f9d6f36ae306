//! The client's methods for histories, what-ifs and exports.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use axum::http::Method;
use usher_engine::model::{Key, Kind};
use usher_replay::ProgressView;
use usher_replay::accounting::{Accounting, AccountingQuery};
use usher_replay::export::ExportQuery;
use usher_replay::history::{
    Diff, DiffQuery, HistoryQuery, Incident, IncidentQuery, Marks, MarksQuery, ObjectHistory, Spans, SpansQuery, Usage,
    UsageQuery,
};
use usher_replay::postmortem::{Postmortem, PostmortemQuery};
use usher_replay::whatif::{Sweep, WhatIf, WhatIfRequest};

use super::exchange::{Payload, query};
use super::{Client, Result, path};

impl Client {
    pub fn history(&self, kind: Kind, key: &Key, filter: &HistoryQuery) -> Result<ObjectHistory> {
        self.get(&format!("{}/history", path(kind, key)), filter, None)
    }

    pub fn usage(&self, filter: &UsageQuery) -> Result<Usage> {
        self.get("/v1/usage", filter, None)
    }

    pub fn diff(&self, filter: &DiffQuery) -> Result<Diff> {
        self.get("/v1/diff", filter, None)
    }

    pub fn incident(&self, filter: &IncidentQuery) -> Result<Incident> {
        self.get("/v1/incident", filter, None)
    }

    pub fn marks(&self, filter: &MarksQuery) -> Result<Marks> {
        self.get("/v1/marks", filter, None)
    }

    pub fn spans(&self, filter: &SpansQuery) -> Result<Spans> {
        self.get("/v1/spans", filter, None)
    }

    pub fn whatif(&self, request: &WhatIfRequest) -> Result<WhatIf> {
        self.send(Method::POST, "/v1/whatif", Payload::json(request))
    }

    pub fn sweep(&self, request: &WhatIfRequest) -> Result<Sweep> {
        self.send(Method::POST, "/v1/sweep", Payload::json(request))
    }

    pub fn accounting(&self, filter: &AccountingQuery) -> Result<Accounting> {
        self.get("/v1/accounting", filter, None)
    }

    pub fn postmortem(&self, filter: &PostmortemQuery) -> Result<Postmortem> {
        self.get("/v1/postmortem", filter, None)
    }

    /// Makes a long request, and tells `show` now and then how far it has got.
    pub fn with_progress<T>(&self, request: impl FnOnce(&Client) -> T, show: impl Fn(ProgressView) + Send) -> T {
        const PAUSE: Duration = Duration::from_millis(250);
        let (name, (done, waiting)) = (hex::encode(crate::random::<16>()), mpsc::channel::<()>());
        let (path, asker) = (format!("/v1/progress/{name}"), Client { retry_for: Duration::ZERO, ..self.clone() });
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while waiting.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                    asker.get(&path, &(), None).into_iter().for_each(&show);
                }
            });
            let _done = done;
            request(&Client { progress: Some(name), ..self.clone() })
        })
    }

    /// The bytes of a bundle or a timeline, as they come.
    pub fn export(&self, filter: &ExportQuery) -> Result<Box<dyn Read + Send>> {
        self.stream(&format!("/v1/export{}", query(filter, None)))
    }
}
