//! What happened over a stretch of the log, and what might have. All of it runs in the pool of replays.

use std::fs::File;
use std::io::{self, Read};

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use usher_engine::model::Kind;
use usher_replay::accounting::{self, Accounting, AccountingQuery};
use usher_replay::export::{self, ExportQuery};
use usher_replay::history::{
    self, Diff, DiffQuery, HistoryQuery, Incident, IncidentQuery, Marks, MarksQuery, ObjectHistory, Spans, SpansQuery,
    Usage, UsageQuery,
};
use usher_replay::postmortem::{self, Postmortem, PostmortemQuery};
use usher_replay::whatif::{self, Sweep, WhatIf, WhatIfRequest};
use utoipa_axum::routes;

use super::call::json;
use super::objects::of_kind;
use super::{Call, Reply, Routes};
use crate::Problem;

const CHUNK_BYTES: u64 = 64 << 10;

pub(super) fn routes() -> Routes {
    let of_objects = Kind::ALL.iter().map(|&kind| of_kind(kind, routes!(history)));
    let others = [
        routes!(usage),
        routes!(diff),
        routes!(incident),
        routes!(marks),
        routes!(spans),
        routes!(whatif),
        routes!(sweep),
        routes!(accounting),
        routes!(postmortem),
        routes!(export),
    ];
    of_objects.chain(others).fold(Routes::new(), Routes::routes)
}

/// Read what has happened to one.
#[utoipa::path(get, path = "/v1/KIND/{name}/history", params(HistoryQuery),
    responses((status = 200, description = "Its latest events", body = ObjectHistory)))]
async fn history(Extension(kind): Extension<Kind>, call: Call<HistoryQuery>) -> Reply<ObjectHistory> {
    let now = call.app.now();
    let (key, scope, query) = (call.key()?, call.caller.scope(), call.query);
    call.app.replay(&call.caller, move |past| history::history(past, (kind, &key), &query, now, &scope)).await.map(Json)
}

/// Read the usage, borrowing, share and backlog of queues and cohorts over time.
#[utoipa::path(get, path = "/v1/usage", tag = "history", params(UsageQuery),
    responses((status = 200, description = "A series for each", body = Usage)))]
async fn usage(call: Call<UsageQuery>) -> Reply<Usage> {
    let now = call.app.now();
    let query = call.query;
    call.app.replay(&call.caller, move |past| history::usage(past, &query, now)).await.map(Json)
}

/// Compare the objects, usage and admissions at two positions.
#[utoipa::path(get, path = "/v1/diff", tag = "history", params(DiffQuery),
    responses((status = 200, description = "The differences", body = Diff)))]
async fn diff(call: Call<DiffQuery>) -> Reply<Diff> {
    let now = call.app.now();
    let (scope, query) = (call.caller.scope(), call.query);
    call.app.replay(&call.caller, move |past| history::diff(past, &query, now, &scope)).await.map(Json)
}

/// Read a window as a timeline, and decide each of its cycles again.
#[utoipa::path(get, path = "/v1/incident", tag = "history", params(IncidentQuery),
    responses((status = 200, description = "The verdict, and a page of events", body = Incident)))]
async fn incident(call: Call<IncidentQuery>) -> Reply<Incident> {
    let now = call.app.now();
    let (scope, query) = (call.caller.scope(), call.query);
    call.app.replay(&call.caller, move |past| history::incident(past, &query, now, &scope)).await.map(Json)
}

/// List a window's quota changes, node failures and preemptions.
#[utoipa::path(get, path = "/v1/marks", tag = "history", params(MarksQuery),
    responses((status = 200, description = "The marks", body = Marks)))]
async fn marks(call: Call<MarksQuery>) -> Reply<Marks> {
    let now = call.app.now();
    let (scope, query) = (call.caller.scope(), call.query);
    call.app.replay(&call.caller, move |past| history::marks(past, &query, now, &scope)).await.map(Json)
}

/// List when each workload of a window waited, ran and was being evicted.
#[utoipa::path(get, path = "/v1/spans", tag = "history", params(SpansQuery),
    responses((status = 200, description = "A page", body = Spans)))]
async fn spans(call: Call<SpansQuery>) -> Reply<Spans> {
    let now = call.app.now();
    call.query.namespace.iter().try_for_each(|namespace| call.caller.require_namespace(namespace))?;
    let (scope, query) = (call.caller.scope(), call.query);
    call.app.replay(&call.caller, move |past| history::spans(past, &query, now, &scope)).await.map(Json)
}

/// Rerun history with a change, beside a rerun with none. It writes nothing, so any reader may ask.
#[utoipa::path(post, path = "/v1/whatif", tag = "history", request_body = Option<WhatIfRequest>,
    responses((status = 200, description = "Both outcomes", body = WhatIf)))]
async fn whatif(mut call: Call) -> Reply<WhatIf> {
    let now = call.app.now();
    let request: WhatIfRequest = json(&call.body().await?)?;
    call.at_length(move |past, _, scope, effort| whatif::whatif(past, &request, now, scope, effort)).await
}

/// Run a what-if for each of several quotas or numbers of nodes. It writes nothing, so any reader may ask.
#[utoipa::path(post, path = "/v1/sweep", tag = "history", request_body = WhatIfRequest,
    responses((status = 200, description = "Each outcome", body = Sweep)))]
async fn sweep(mut call: Call) -> Reply<Sweep> {
    let now = call.app.now();
    let request: WhatIfRequest = json(&call.body().await?)?;
    call.at_length(move |past, _, scope, effort| whatif::sweep(past, &request, now, scope, effort)).await
}

/// Sum the resource-hours, admissions, evictions and waits of a window. With `Accept: text/csv` it gives CSV.
#[utoipa::path(get, path = "/v1/accounting", tag = "history", params(AccountingQuery),
    responses((status = 200, description = "The rows", content((Accounting = "application/json"), (String = "text/csv")))))]
async fn accounting(call: Call<AccountingQuery>) -> Result<Response, Problem> {
    let now = call.app.now();
    let wants_csv = call.header(ACCEPT).is_some_and(|types| types.starts_with("text/csv"));
    let report = call
        .at_length(move |past, query, scope, effort| accounting::accounting(past, query, now, scope, effort))
        .await?;
    Ok(if wants_csv {
        ([(CONTENT_TYPE, "text/csv; charset=utf-8")], report.to_csv()).into_response()
    } else {
        report.into_response()
    })
}

/// Find what went wrong in a window, and prove why by rerunning it without each suspect.
#[utoipa::path(get, path = "/v1/postmortem", tag = "history", params(PostmortemQuery),
    responses((status = 200, description = "The episodes, worst first", body = Postmortem)))]
async fn postmortem(call: Call<PostmortemQuery>) -> Reply<Postmortem> {
    let now = call.app.now();
    call.at_length(move |past, query, scope, effort| postmortem::postmortem(past, query, now, scope, effort)).await
}

/// Download a window as a bundle or a timeline. Only for a reader who sees every namespace.
#[utoipa::path(get, path = "/v1/export", tag = "history", params(ExportQuery),
    responses((status = 200, description = "The file", content(("application/octet-stream"), ("application/jsonl")))))]
async fn export(call: Call<ExportQuery>) -> Result<Response, Problem> {
    let now = call.app.now();
    if !call.caller.scope().is_everything() {
        return Err(Problem::forbidden("an export holds every namespace, and this token sees only some")
            .with_hint("use a token that is not limited to namespaces"));
    }
    let query = call.query;
    let (media_type, ending) = match query.timeline {
        Some(true) => ("application/jsonl", "jsonl"),
        _ => ("application/octet-stream", "usher"),
    };
    let staged = call.app.replay(&call.caller, move |past| {
        let failed = |cause| usher_store::Error::Io { action: "write an export in", path: std::env::temp_dir(), cause };
        let dir = tempfile::tempdir().map_err(failed)?;
        let path = dir.path().join("export");
        let exported = export::export(past, &query, now, &path)?;
        // The open file outlives its directory.
        let file = File::open(&path).map_err(failed)?;
        Ok((exported, file.metadata().map_err(failed)?.len(), file))
    });
    let (exported, length, file) = staged.await?;
    let name = format!("records-{}-{}.{ending}", exported.from.seq + 1, exported.head.seq);
    let headers = [
        (CONTENT_TYPE, media_type.to_owned()),
        (CONTENT_LENGTH, length.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, Body::from_stream(tokio_stream::iter(chunks(file)))).into_response())
}

/// The file has just been written, so reading it hardly blocks.
fn chunks(file: File) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&file).take(CHUNK_BYTES).read_to_end(&mut chunk).map(|length| (length > 0).then_some(chunk)).transpose()
    })
}
