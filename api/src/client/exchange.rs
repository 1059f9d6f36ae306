//! One request and its answer, tried again where that may help.

use std::borrow::Cow;
use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, EXPECT};
use axum::http::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use usher_replay::At;

use super::{Client, ManifestFile, Result};
use crate::{Problem, random};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A body this large waits for the server's consent, so that a refusal is heard and not lost in a broken pipe.
const LARGE_BODY: usize = 64 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The server answered with a problem document.
    #[error(transparent)]
    Refused(Problem),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// Trying again would not help, as with a certificate that is not trusted.
    #[error("cannot talk to {url}: {cause}")]
    Protocol { url: String, cause: String },
}

impl ClientError {
    pub fn problem(&self) -> Option<&Problem> {
        if let ClientError::Refused(problem) = self { Some(problem) } else { None }
    }

    /// What the user can do about it.
    pub fn hint(&self) -> Option<&str> {
        match self {
            ClientError::Refused(problem) => problem.hint.as_deref(),
            ClientError::Unreachable { .. } => Some("start one with `usher serve`, or name another with --server"),
            ClientError::Protocol { .. } => Some(
                "check that the URL is of an usher server, with the right scheme and, for https, the right CA file",
            ),
        }
    }

    fn may_pass(&self) -> bool {
        match self {
            ClientError::Refused(problem) => matches!(problem.status, 429 | 502..=504),
            ClientError::Unreachable { .. } => true,
            ClientError::Protocol { .. } => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Payload<'a> {
    media_type: Option<Cow<'static, str>>,
    bytes: Cow<'a, [u8]>,
}

impl Payload<'_> {
    pub(super) fn json(body: &impl Serialize) -> Payload<'static> {
        let bytes = serde_json::to_vec(body).expect("a body has only text for keys");
        Payload { media_type: Some("application/json".into()), bytes: bytes.into() }
    }

    pub(super) fn yaml(bytes: &[u8]) -> Payload<'_> {
        Payload { media_type: Some("application/yaml".into()), bytes: bytes.into() }
    }

    pub(super) fn multipart(files: &[ManifestFile]) -> Payload<'static> {
        let (boundary, mut bytes) = (hex::encode(random::<16>()), Vec::new());
        for file in files {
            let disposition = format!("form-data; name=\"file\"; filename=\"{}\"", escape(&file.name));
            bytes.extend(format!("--{boundary}\r\nContent-Disposition: {disposition}\r\n\r\n").as_bytes());
            bytes.extend(&file.bytes);
            bytes.extend(b"\r\n");
        }
        bytes.extend(format!("--{boundary}--\r\n").as_bytes());
        Payload { media_type: Some(format!("multipart/form-data; boundary={boundary}").into()), bytes: bytes.into() }
    }
}

impl Client {
    pub(super) fn send<T: DeserializeOwned>(&self, method: Method, target: &str, payload: Payload) -> Result<T> {
        let body = self.fetch(method, target, payload)?;
        serde_json::from_slice(&body).map_err(|cause| self.protocol(format!("its answer is not usher's: {cause}")))
    }

    pub(super) fn text(&self, target: &str) -> Result<String> {
        String::from_utf8(self.fetch(Method::GET, target, Payload::default())?).map_err(|cause| self.protocol(cause))
    }

    pub(super) fn stream(&self, target: &str) -> Result<Box<dyn Read + Send>> {
        self.retrying(|| self.open(&Method::GET, target, None, &Payload::default()))
    }

    pub(super) fn protocol(&self, cause: impl ToString) -> ClientError {
        ClientError::Protocol { url: self.url.clone(), cause: cause.to_string() }
    }

    fn fetch(&self, method: Method, target: &str, payload: Payload) -> Result<Vec<u8>> {
        let key = (method != Method::GET).then(|| hex::encode(random::<16>()));
        self.retrying(|| {
            let mut body = Vec::new();
            let read = self.open(&method, target, key.as_deref(), &payload)?.read_to_end(&mut body);
            read.map(|_| body).map_err(|cause| self.unreachable(cause))
        })
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        let (mut pause, mut first_failure) = (FIRST_PAUSE, None);
        loop {
            match attempt() {
                Err(error)
                    if error.may_pass()
                        && first_failure.get_or_insert_with(Instant::now).elapsed() + pause < self.retry_for =>
                {
                    std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                result => return result,
            }
        }
    }

    fn open(
        &self,
        method: &Method,
        target: &str,
        key: Option<&str>,
        payload: &Payload,
    ) -> Result<Box<dyn Read + Send>> {
        let token = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let headers = [
            (AUTHORIZATION.as_str(), token.as_deref()),
            ("idempotency-key", key),
            (CONTENT_TYPE.as_str(), payload.media_type.as_deref()),
            (EXPECT.as_str(), (payload.bytes.len() >= LARGE_BODY).then_some("100-continue")),
        ];
        let request = Request::builder().method(method).uri(format!("{}{target}", self.url));
        let request = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(&*payload.bytes).map_err(|cause| self.protocol(cause))?;
        let (head, body) = self.transport.send(request).map_err(|error| self.failed(error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        // A proxy in between may answer in its own way.
        let foreign = |_| Problem::new(head.status, format!("{} answered {}", self.url, head.status));
        Err(ClientError::Refused(serde_json::from_reader(std::io::BufReader::new(body)).unwrap_or_else(foreign)))
    }

    fn failed(&self, error: ureq::Error) -> ClientError {
        use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
        match error {
            // This is how rustls reports a failed handshake.
            Io(cause) if cause.kind() == ErrorKind::InvalidData => self.protocol(cause),
            Io(cause) => self.unreachable(cause),
            Timeout(_) | HostNotFound | ConnectionFailed => self.unreachable(error),
            _ => self.protocol(error),
        }
    }

    fn unreachable(&self, cause: impl ToString) -> ClientError {
        ClientError::Unreachable { url: self.url.clone(), cause: cause.to_string() }
    }
}

pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

/// With its `?`, or empty.
pub(super) fn query(filter: &impl Serialize, at: Option<At>) -> String {
    let filter = serde_urlencoded::to_string(filter).expect("a filter is a flat struct");
    let at = at.map(|at| ("at", at.to_string()));
    let query = form_urlencoded::Serializer::new(filter).extend_pairs(at).finish();
    if query.is_empty() { query } else { format!("?{query}") }
}
