//! Applying and deleting manifests.

use axum::Json;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use usher_engine::Receipt;
use usher_engine::model::Idempotency;
use usher_manifests::{Batch, Reader};
use utoipa_axum::routes;

use super::call::names;
use super::writing::Plan;
use super::{Call, Reply, Routes};
use crate::access::authorize;
use crate::wire::{ApplyOptions, Report};
use crate::{Problem, Role};

/// What messages call a body that has no name.
pub(super) const BODY: &str = "request";
const NAME_CHARACTERS: usize = 512;
const KEEP_LINES: &str = "curl -d drops line breaks; use --data-binary @FILE";

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(apply)).routes(routes!(delete))
}

/// Apply manifests, all or none.
///
/// The body is YAML or JSON with any number of objects, or `multipart/form-data` with a file in each part.
#[utoipa::path(post, path = "/v1/apply", tag = "manifests", params(ApplyOptions),
    request_body(content((Value = "application/yaml"), (Value = "application/json"))),
    responses((status = 200, description = "What became of each object", body = Report)))]
async fn apply(call: Call<ApplyOptions>) -> Reply<Report> {
    read_and_write(call, false).await
}

/// Delete the objects that manifests name, all or none.
#[utoipa::path(post, path = "/v1/delete", tag = "manifests", params(ApplyOptions),
    request_body(content((Value = "application/yaml"), (Value = "application/json"))),
    responses((status = 200, description = "What was deleted", body = Report)))]
async fn delete(call: Call<ApplyOptions>) -> Reply<Report> {
    read_and_write(call, true).await
}

/// How a batch is to be taken.
pub(super) struct BatchOptions {
    pub(super) dry_run: bool,
    pub(super) adopt: bool,
    pub(super) idempotency: Option<Idempotency>,
}

impl<Q> Call<Q> {
    pub(super) async fn write_batch(&self, mut batch: Batch, options: BatchOptions) -> Result<Report, Problem> {
        authorize(&mut batch, &self.caller, options.adopt)?;

        let (changes, locations) = usher_replay::changes(std::mem::take(&mut batch.items));
        let report =
            |receipt: Receipt| Report { dry_run: options.dry_run, ..Report::of(batch, &receipt.applied) }.with(receipt);

        let plan = Plan {
            changes,
            locations,
            idempotency: options.idempotency,
            precondition: Some(super::joined::follow_nodes),
        };
        if options.dry_run {
            let (receipt, preview) = self.dry_run(plan).await?;
            return Ok(Report { preview: Some(preview), ..report(receipt) });
        }
        Ok(report(self.write(plan).await?))
    }
}

async fn read_and_write(mut call: Call<ApplyOptions>, deleting: bool) -> Reply<Report> {
    let ApplyOptions { dry_run, adopt, namespace, file } = call.query.clone();
    call.may_write(if adopt { &[] } else { &[Role::Submitter] })?;
    let files = files(&mut call, file).await?;
    let idempotency = call.idempotency(files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]))?;
    let mut names = names(idempotency.as_ref());
    let is_flattened = is_flattened(call.header(CONTENT_TYPE), &files);
    let batch = call.app.parse(&call.caller, move || {
        let reader = Reader::new(&mut names).in_namespace(namespace.as_deref().unwrap_or("default"));
        let reader = reader.map_err(|cause| Problem::in_field("namespace", cause))?;
        let mut reader = if deleting { reader.deleting() } else { reader };
        files.into_iter().try_for_each(|(name, bytes)| reader.read(&name, &*bytes))?;
        Ok(reader.finish()?)
    });
    let batch = match batch.await {
        Err(problem) if is_flattened => Err(problem.with_hint(KEEP_LINES)),
        Ok(batch) if is_flattened && batch.items.is_empty() && batch.skipped.is_empty() => {
            Err(Problem::invalid("the body is one line, and holds no object").with_hint(KEEP_LINES))
        }
        batch => batch,
    };
    call.write_batch(batch?, BatchOptions { dry_run, adopt, idempotency }).await.map(Json)
}

/// Whether this looks like YAML that `curl -d` has joined into one line. JSON comes to no harm from that.
fn is_flattened(content_type: Option<&str>, files: &[(String, Bytes)]) -> bool {
    let is_one_line_of_yaml = |body: &[u8]| !body.contains(&b'\n') && !body.trim_ascii_start().starts_with(b"{");
    content_type == Some("application/x-www-form-urlencoded") && files.iter().all(|(_, body)| is_one_line_of_yaml(body))
}

/// Each file's name and bytes.
async fn files(call: &mut Call<ApplyOptions>, name: Option<String>) -> Result<Vec<(String, Bytes)>, Problem> {
    let body = match call.caller.role {
        Role::Admin => call.body_within("manifestBytes", call.app.limits.manifest_bytes).await?,
        _ => call.body().await?,
    };
    if body.is_empty() {
        return Err(Problem::invalid("the body is empty").with_hint("send manifests, as with curl --data-binary @FILE"));
    }
    let Some(boundary) = call.header(CONTENT_TYPE).and_then(|value| multer::parse_boundary(value).ok()) else {
        return Ok(vec![(printable(name.as_deref()), body)]);
    };
    let malformed = |cause| Problem::invalid(format!("the multipart body is malformed: {cause}"));
    let mut parts = multer::Multipart::new(tokio_stream::once(Ok::<_, std::io::Error>(body)), boundary);
    let mut files = Vec::new();
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let name = part.file_name().map(|name| percent_encoding::percent_decode_str(name).decode_utf8_lossy());
        files.push((printable(name.as_deref()), part.bytes().await.map_err(malformed)?));
    }
    Ok(files)
}

/// The name comes back in messages, which terminals show.
fn printable(name: Option<&str>) -> String {
    let characters = name.unwrap_or(BODY).chars().take(NAME_CHARACTERS);
    characters.map(|character| if character.is_control() { '?' } else { character }).collect()
}
