//! The one extractor: a request with its caller known and its query checked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use usher_engine::model::{Idempotency, Key};
use usher_manifests::{Names, parse_key};

use crate::app::App;
use crate::listen::READ_TIMEOUT;
use crate::{Principal, Problem, Role};

/// The number of connections bounds what bodies this small take.
pub(super) const SMALL_BODY: usize = 16 << 10;
pub(super) const KEY_BYTES: usize = 255;

pub(crate) struct Call<Q = NoQuery> {
    pub(crate) app: Arc<App>,
    pub(crate) caller: Arc<Principal>,
    pub(crate) query: Q,
    pub(crate) parts: Parts,
    path: HashMap<String, String>,
    /// The lock only makes a call `Sync`.
    body: Mutex<Body>,
    /// This body's share of the bytes in flight, which is held until the reply.
    permit: Option<OwnedSemaphorePermit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoQuery {}

impl<Q: DeserializeOwned> FromRequest<Arc<App>> for Call<Q> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Call<Q>, Problem> {
        let (mut parts, body) = request.into_parts();
        let caller = app.access.identify(&parts.headers)?;
        let path = Path::from_request_parts(&mut parts, app).await;
        let Path(path) = path.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        let query = query.map_err(|error| invalid_input("the query", error))?;
        Ok(Call { app: app.clone(), caller, query, parts, path, body: body.into(), permit: None })
    }
}

impl<Q> Call<Q> {
    /// A parameter of the route's path.
    pub(crate) fn segment(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// The object that the path names, if the caller may see its namespace.
    pub(crate) fn key(&self) -> Result<Key, Problem> {
        let name = self.segment("name");
        let Some(namespace) = self.path.get("namespace") else { return Ok(Key::global(name)) };
        let key = parse_key(&format!("{namespace}/{name}")).map_err(|cause| Problem::invalid(cause.to_string()))?;
        self.caller.require_namespace(&key.namespace).map(|()| key)
    }

    pub(crate) fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.parts.headers.get(name).map(|value| value.to_str().unwrap_or_default())
    }

    /// Comes first in every write, so that no body is read for a request that cannot succeed.
    pub(crate) fn may_write(&self, roles: &[Role]) -> Result<(), Problem> {
        self.caller.require(roles)?;
        self.app.writer().map(drop)
    }

    pub(crate) async fn body(&mut self) -> Result<Bytes, Problem> {
        self.body_within("bodyBytes", self.app.limits.body_bytes).await
    }

    pub(crate) async fn body_within(&mut self, name: &str, limit: usize) -> Result<Bytes, Problem> {
        let too_large = || {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is past the limit {name}: {limit} bytes"))
                .with_limit(name)
                .with_hint("send it in several requests")
        };
        let body = std::mem::take(self.body.get_mut().unwrap_or_else(PoisonError::into_inner));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not arrive");
        while let Some(chunk) = timeout(READ_TIMEOUT, chunks.next()).await.map_err(stalled)? {
            let chunk = chunk.map_err(|cause| Problem::invalid(format!("cannot read the body: {cause}")))?;
            let length = bytes.len() + chunk.len();
            if length > limit {
                return Err(too_large());
            }
            self.reserve(length.saturating_sub(bytes.len().max(SMALL_BODY)))?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// The request's key, if it has one. `content` is its body, in any form that tells two bodies apart.
    pub(crate) fn idempotency<'c>(
        &self,
        content: impl IntoIterator<Item = &'c [u8]>,
    ) -> Result<Option<Idempotency>, Problem> {
        let Some(key) = self.parts.headers.get("idempotency-key") else { return Ok(None) };
        if !(1..=KEY_BYTES).contains(&key.len()) {
            return Err(Problem::in_field("Idempotency-Key", format!("it must have 1 to {KEY_BYTES} bytes")));
        }
        let target = self.parts.uri.path_and_query().map_or("", |target| target.as_str());
        let line = [self.parts.method.as_str().as_bytes(), target.as_bytes()];
        let request = hash(line.into_iter().chain(content.into_iter().map(|part| -> &[u8] { part })));
        Ok(Some(Idempotency { key: hash([self.caller.name.as_bytes(), key.as_bytes()]), request }))
    }

    /// Gives back the body's share of the bytes in flight.
    pub(crate) fn into_parts(self) -> Parts {
        self.parts
    }

    fn reserve(&mut self, bytes: usize) -> Result<(), Problem> {
        if bytes == 0 {
            return Ok(());
        }
        let permit =
            u32::try_from(bytes).ok().and_then(|bytes| self.app.bodies.clone().try_acquire_many_owned(bytes).ok());
        let busy =
            || Problem::busy("bytesInFlight", self.app.limits.bytes_in_flight, "bytes of bodies are being handled");
        match (&mut self.permit, permit.ok_or_else(busy)?) {
            (Some(held), more) => held.merge(more),
            (none, first) => *none = Some(first),
        }
        Ok(())
    }
}

/// A retry mints the names that the first try did.
pub(crate) fn names(idempotency: Option<&Idempotency>) -> Names {
    let seed = idempotency.map_or_else(
        || fastrand::u64(..),
        |used| (u128::from_le_bytes(used.key) ^ u128::from_le_bytes(used.request)) as u64,
    );
    Names::new(seed)
}

/// Reads a JSON body, whatever its Content-Type says. No body counts as `{}`.
pub(crate) fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_end();
    let body = if body.is_empty() { b"{}" } else { body };
    // Serde would also fill a struct from a list.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid("the body is not a JSON object").with_hint("manifests in YAML go to /v1/apply"));
    }
    serde_json::from_slice(body).map_err(|error| {
        // Tracking the path costs time, so only a failure pays for it.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body));
        let mut problem = tracked
            .err()
            .map_or_else(|| Problem::invalid(format!("the body: {error}")), |error| invalid_input("the body", error));
        problem.line = u32::try_from(error.line()).ok();
        problem
    })
}

fn invalid_input<E: std::fmt::Display>(what: &str, error: serde_path_to_error::Error<E>) -> Problem {
    let problem = match error.path().to_string().as_str() {
        "." | "?" => Problem::invalid(format!("{what}: {}", error.inner())),
        field => Problem::invalid(format!("{what}: {field}: {}", error.inner())).with_field(field),
    };
    problem.with_hint("/openapi.json lists what each route takes")
}

fn hash<'p>(parts: impl IntoIterator<Item = &'p [u8]>) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
    }
    let mut short = [0; 16];
    hasher.finalize_xof().fill(&mut short);
    short
}
