//! RFC 9457 problem documents, which every error becomes.

use std::fmt;
use std::ops::{Deref, DerefMut};

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use usher_manifests::Location;
use usher_replay::Rejection;
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused. Its fields are those of [`ProblemDocument`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem(pub Box<ProblemDocument>);

/// Why a request was refused, as RFC 9457 describes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemDocument {
    /// Always `about:blank`.
    pub r#type: String,
    pub title: String,
    pub status: u16,
    /// A whole message, which repeats the file, line, object and field.
    pub detail: String,
    /// Its kind and name, such as `ClusterQueue team-a`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The name of the server's limit that was reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// What to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, detail: impl Into<String>) -> Problem {
        Problem(Box::new(ProblemDocument {
            r#type: "about:blank".into(),
            title: status.canonical_reason().unwrap_or("Error").into(),
            status: status.as_u16(),
            detail: detail.into(),
            ..ProblemDocument::default()
        }))
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn in_field(field: &str, cause: impl fmt::Display) -> Problem {
        Problem::invalid(format!("{field}: {cause}")).with_field(field)
    }

    pub(crate) fn forbidden(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::FORBIDDEN, detail)
    }

    pub(crate) fn unavailable(detail: impl Into<String>) -> Problem {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(crate) fn outcome_unknown(cause: impl fmt::Display) -> Problem {
        Problem::unavailable(format!("{cause}, so a write may or may not have been logged"))
            .with_hint("send the request again with the same Idempotency-Key; /readyz gives the cause")
    }

    /// `what` follows the limit's value in the message.
    pub(crate) fn busy(limit: &str, value: usize, what: &str) -> Problem {
        Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("the server is at its limit {limit}: {value} {what}"))
            .with_limit(limit)
            .with_hint("try again shortly")
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Problem {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_field(mut self, field: &str) -> Problem {
        self.field = Some(field.into());
        self
    }

    pub(crate) fn with_limit(mut self, limit: &str) -> Problem {
        self.limit = Some(limit.into());
        self
    }

    pub(crate) fn about(mut self, object: String) -> Problem {
        self.detail = format!("{object}: {}", self.detail);
        self.object = Some(object);
        self
    }

    /// For input that came from no file.
    pub(crate) fn without_file(mut self) -> Problem {
        let prefix = self.file.take().map(|file| format!("{file}: ")).unwrap_or_default();
        self.detail = self.detail.strip_prefix(&prefix).unwrap_or(&self.detail).to_owned();
        self
    }

    pub(crate) fn at(mut self, location: &Location) -> Problem {
        self.detail = format!("{location}: {}", self.detail);
        (self.file, self.line) = (Some(location.file.to_string()), location.line);
        self
    }
}

impl Deref for Problem {
    type Target = ProblemDocument;

    fn deref(&self) -> &ProblemDocument {
        &self.0
    }
}

impl DerefMut for Problem {
    fn deref_mut(&mut self) -> &mut ProblemDocument {
        &mut self.0
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], axum::Json(self)).into_response();
        response.headers_mut().extend(match status.as_u16() {
            401 => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            429 | 503 => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        });
        response
    }
}

impl From<usher_manifests::Error> for Problem {
    fn from(error: usher_manifests::Error) -> Problem {
        Problem::from(&error)
    }
}

impl From<&usher_manifests::Error> for Problem {
    fn from(error: &usher_manifests::Error) -> Problem {
        let status = if error.is_limit() { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
        let mut problem = Problem::new(status, error.summary());
        (problem.file, problem.line) = (Some(error.location().file.to_string()), error.location().line);
        (problem.object, problem.field) = (error.object().map(Into::into), error.field().map(Into::into));
        problem.hint = error.hint().map(Into::into);
        problem
    }
}

impl From<usher_store::Error> for Problem {
    fn from(error: usher_store::Error) -> Problem {
        Problem::from(&error)
    }
}

impl From<&usher_store::Error> for Problem {
    fn from(error: &usher_store::Error) -> Problem {
        let status = match error {
            usher_store::Error::Gone { .. } => StatusCode::GONE,
            usher_store::Error::PastHead { .. } => StatusCode::NOT_FOUND,
            usher_store::Error::Database { .. } | usher_store::Error::Behind { .. } | usher_store::Error::Index(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Problem::new(status, error.to_string()).with_hint(error.hint())
    }
}

impl From<&Rejection> for Problem {
    fn from(rejection: &Rejection) -> Problem {
        use usher_engine::Problem::{Forbidden, Loop, MalformedGroup, NotFound, PastLimit, TooDeep};
        let Rejection { refused, location } = rejection;
        let status = match refused.problem {
            NotFound => StatusCode::NOT_FOUND,
            Forbidden(_) => StatusCode::FORBIDDEN,
            PastLimit { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Loop(_) | TooDeep(_) | MalformedGroup => StatusCode::BAD_REQUEST,
            _ => StatusCode::CONFLICT,
        };
        let problem = Problem::new(status, refused.problem.to_string()).with_hint(rejection.hint());
        location.iter().fold(problem.about(format!("{} {}", refused.kind, refused.key)), Problem::at)
    }
}

impl From<usher_replay::Error> for Problem {
    fn from(error: usher_replay::Error) -> Problem {
        use usher_replay::Error::{Invalid, Manifest, NotFound, Rejected, Store};
        let mut problem = match &error {
            Store(error) => error.into(),
            Manifest(error) => error.into(),
            Rejected(rejection) => Problem::from(&**rejection),
            Invalid { field, problem, .. } => Problem::in_field(field, problem),
            NotFound { kind, key, .. } => {
                let mut problem = Problem::new(StatusCode::NOT_FOUND, error.to_string());
                problem.object = Some(format!("{kind} {key}"));
                problem
            }
            _ => Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        };
        problem.hint = error.hint();
        problem
    }
}
