//! The same four routes for each kind of object, and quotas and settings.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::Value;
use usher_engine::model::{self, Change, Kind};
use usher_manifests::{Batch, Item, Location, Reader, format_span, parse_span, plural};
use usher_replay::query;
use usher_replay::view::{Page, QuotaView};
use utoipa::IntoParams;
use utoipa_axum::router::UtoipaMethodRouter;
use utoipa_axum::routes;

use super::call::{json, names};
use super::manifests::{BODY, BatchOptions};
use super::queries::{Objects, Position, Quotas};
use super::writing::Plan;
use super::{Call, Reply, Routes};
use crate::app::App;
use crate::wire::{Action, Report, Settings};
use crate::{Problem, Role};

pub(super) fn routes() -> Routes {
    let mut all = Routes::new().routes(routes!(quotas)).routes(routes!(get_settings, put_settings));
    for &kind in Kind::ALL {
        all = all.routes(of_kind(kind, routes!(put_one, delete_one)));
        // A workload is read as a view, not as a manifest.
        if kind != Kind::Workload {
            all = all.routes(of_kind(kind, routes!(list))).routes(of_kind(kind, routes!(get_one)));
        }
    }
    all
}

/// Makes the routes of one kind from those written for `KIND`.
pub(super) fn of_kind(
    kind: Kind,
    (schemas, mut paths, handlers): UtoipaMethodRouter<Arc<App>>,
) -> UtoipaMethodRouter<Arc<App>> {
    for (path, mut item) in std::mem::take(&mut paths.paths) {
        for operation in [&mut item.get, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.operation_id.iter_mut().for_each(|id| *id = format!("{id}_{}", plural(kind)));
            operation.tags = Some(vec![plural(kind).to_owned()]);
        }
        let path = if kind.is_namespaced() { path.replace("{name}", "{namespace}/{name}") } else { path };
        paths.paths.insert(path.replace("KIND", plural(kind)), item);
    }
    (schemas, paths, handlers.layer(Extension(kind)))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct PutOptions {
    /// Checks the request and writes nothing.
    #[serde(default)]
    dry_run: bool,
    /// Takes over a Workload's status, admission included. Only for an admin.
    #[serde(default)]
    adopt: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeleteOptions {
    /// Checks the request and writes nothing.
    #[serde(default)]
    dry_run: bool,
}

/// List them as manifests, by name.
#[utoipa::path(get, path = "/v1/KIND", params(Objects),
    responses((status = 200, description = "A page", body = Page<Value>)))]
async fn list(Extension(kind): Extension<Kind>, call: Call<Objects>) -> Reply<Page<Value>> {
    let mut namespace = call.query.namespace.iter().filter(|_| kind.is_namespaced());
    namespace.try_for_each(|namespace| call.caller.require_namespace(namespace))?;
    let (at, question, scope) = (call.query.at, call.query.into(), call.caller.scope());
    call.app.read(&call.caller, at, move |state, _| query::objects(state, kind, &question, &scope)).await.map(Json)
}

/// Read one as a manifest.
#[utoipa::path(get, path = "/v1/KIND/{name}", params(Position),
    responses((status = 200, description = "The manifest", body = Object)))]
async fn get_one(Extension(kind): Extension<Kind>, call: Call<Position>) -> Reply<Value> {
    let (key, scope) = (call.key()?, call.caller.scope());
    call.app.read(&call.caller, call.query.at, move |state, _| query::object(state, kind, &key, &scope)).await.map(Json)
}

/// Create or replace one. The manifest may leave out its apiVersion, kind, name and namespace.
#[utoipa::path(put, path = "/v1/KIND/{name}", params(PutOptions),
    request_body(content((Object = "application/json"), (Object = "application/yaml"))), responses(
    (status = 200, description = "It was there already", body = Report),
    (status = 201, description = "It was created", body = Report)))]
async fn put_one(
    Extension(kind): Extension<Kind>,
    mut call: Call<PutOptions>,
) -> Result<(StatusCode, Json<Report>), Problem> {
    let PutOptions { dry_run, adopt } = call.query;
    call.may_write(if adopt { &[] } else { writers_of(kind) })?;
    if kind == Kind::Node {
        call.caller.require_node(call.segment("name"))?;
    }
    let (key, body) = (call.key()?, call.body().await?);
    let idempotency = call.idempotency([&*body])?;
    let mut names = names(idempotency.as_ref());
    let batch =
        call.app.parse(&call.caller, move || Ok(Reader::new(&mut names).read_one(BODY, &*body, kind, &key)?)).await?;
    let report = call.write_batch(batch, BatchOptions { dry_run, adopt, idempotency }).await?;
    let creates = !dry_run && report.items.iter().any(|item| item.action == Action::Created);
    Ok((if creates { StatusCode::CREATED } else { StatusCode::OK }, Json(report)))
}

/// Delete one.
#[utoipa::path(delete, path = "/v1/KIND/{name}", params(DeleteOptions),
    responses((status = 200, description = "What was deleted", body = Report)))]
async fn delete_one(Extension(kind): Extension<Kind>, call: Call<DeleteOptions>) -> Reply<Report> {
    call.may_write(writers_of(kind))?;
    let key = call.key()?;
    let location = Location { file: BODY.into(), line: None };
    let items = vec![Item { change: Change::Delete { kind, key: key.clone() }, location }];
    let options = BatchOptions { dry_run: call.query.dry_run, adopt: false, idempotency: call.idempotency([])? };
    let report = call.write_batch(Batch { items, ..Batch::default() }, options).await.map_err(Problem::without_file)?;
    // The engine passes over an absent Pod, as most of those in manifests are never stored.
    if report.items.is_empty() {
        return Err(Problem::new(StatusCode::NOT_FOUND, "it does not exist").about(format!("{kind} {key}")));
    }
    Ok(Json(report))
}

/// List every cohort and ClusterQueue with its quota and usage, each tree depth first.
#[utoipa::path(get, path = "/v1/quotas", tag = "quotas", params(Quotas),
    responses((status = 200, description = "A page", body = Page<QuotaView>)))]
async fn quotas(call: Call<Quotas>) -> Reply<Page<QuotaView>> {
    let (at, question) = (call.query.at, call.query.into());
    call.app.read(&call.caller, at, move |state, _| query::quotas(state, &question)).await.map(Json)
}

/// Read the settings.
#[utoipa::path(get, path = "/v1/settings", tag = "settings", params(Position),
    responses((status = 200, description = "The settings", body = Settings)))]
async fn get_settings(call: Call<Position>) -> Reply<Settings> {
    let (settings, at) =
        call.app.read(&call.caller, call.query.at, |state, _| Ok((state.settings(), state.position().seq))).await?;
    Ok(Json(shown(settings, Some(at))))
}

/// Replace the settings.
#[utoipa::path(put, path = "/v1/settings", tag = "settings", request_body = Settings,
    responses((status = 200, description = "The settings, with `at` if they changed", body = Settings)))]
async fn put_settings(mut call: Call) -> Reply<Settings> {
    call.may_write(&[])?;
    let body = call.body().await?;
    // Read as `{}`, a forgotten body would turn every setting off.
    if body.trim_ascii().is_empty() {
        return Err(Problem::invalid("the body is empty").with_hint("send the settings as GET /v1/settings gives them"));
    }
    let Settings { observe, wait_for_stop, max_grace_period, track_pods, .. } = json(&body)?;
    let max_grace = max_grace_period.as_deref().map(parse_span).transpose();
    let max_grace = max_grace.map_err(|cause| Problem::in_field("maxGracePeriod", cause))?;
    let settings = model::Settings { observe, wait_for_stop, max_grace, track_pods };
    let changes = vec![Change::Settings(settings)];
    let receipt = call.write(Plan { changes, idempotency: call.idempotency([&*body])?, ..Plan::default() }).await?;
    Ok(Json(shown(settings, receipt.records.map(|records| *records.end()))))
}

fn shown(
    model::Settings { observe, wait_for_stop, max_grace, track_pods }: model::Settings,
    at: Option<model::Seq>,
) -> Settings {
    Settings { observe, wait_for_stop, max_grace_period: max_grace.map(format_span), track_pods, at }
}

fn writers_of(kind: Kind) -> &'static [Role] {
    match kind {
        Kind::Workload | Kind::Pod | Kind::PodGroup => &[Role::Submitter],
        Kind::Node => &[Role::Runner],
        _ => &[],
    }
}
