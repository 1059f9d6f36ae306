//! One request and its answer, tried again where that may help.

use std::borrow::Cow;
use std::io::{ErrorKind, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, EXPECT};
use axum::http::{Method, Request, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use usher_replay::At;

use super::{Client, ManifestFile, Result};
use crate::wire::{MIN_SEQ_HEADER, PROGRESS_HEADER, SEQ_HEADER};
use crate::{Problem, random};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A body this large waits for the server's consent, so that a refusal is heard and not lost in a broken pipe.
const LARGE_BODY: usize = 64 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// A server that has not answered for this long is asked whether it is alive, and gets as long again to say so.
const PROBE: Duration = Duration::from_secs(1);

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

    pub fn has_status(&self, status: u16) -> bool {
        self.problem().is_some_and(|problem| problem.status == status)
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

    /// Whether trying again may help.
    pub fn is_transient(&self) -> bool {
        match self {
            ClientError::Refused(problem) => matches!(problem.status, 429 | 502..=504),
            ClientError::Unreachable { .. } => true,
            ClientError::Protocol { .. } => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Payload {
    media_type: Option<Cow<'static, str>>,
    bytes: Bytes,
}

impl Payload {
    pub(super) fn json(body: &impl Serialize) -> Payload {
        let bytes = serde_json::to_vec(body).expect("a body has only text for keys");
        Payload { media_type: Some("application/json".into()), bytes: bytes.into() }
    }

    pub(super) fn yaml(bytes: &[u8]) -> Payload {
        Payload { media_type: Some("application/yaml".into()), bytes: Bytes::copy_from_slice(bytes) }
    }

    pub(super) fn multipart(files: &[ManifestFile]) -> Payload {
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
        Ok(self.stream_with_url(target)?.0)
    }

    /// Also says which server sends it.
    pub(super) fn stream_with_url(&self, target: &str) -> Result<(Box<dyn Read + Send>, String)> {
        let open =
            |url: &str| self.exchange(url, self.request(url, &Method::GET, target, None, &Payload::default())?, Ok);
        self.retrying(|url| Ok((open(url)?, url.to_owned())))
    }

    pub(super) fn protocol(&self, cause: impl ToString) -> ClientError {
        ClientError::Protocol { url: self.servers.current().to_owned(), cause: cause.to_string() }
    }

    pub(super) fn fetch(&self, method: Method, target: &str, payload: Payload) -> Result<Vec<u8>> {
        let key = (method != Method::GET).then(|| hex::encode(random::<16>()));
        self.retrying(|url| {
            self.exchange(url, self.request(url, &method, target, key.as_deref(), &payload)?, |mut body| {
                let mut bytes = Vec::new();
                body.read_to_end(&mut bytes).map(|_| bytes)
            })
        })
    }

    /// `attempt` is given a server's URL. Each is tried once before any pause.
    fn retrying<T>(&self, attempt: impl Fn(&str) -> Result<T>) -> Result<T> {
        let (mut pause, mut first_failure, mut failures) = (FIRST_PAUSE, None, 0);
        loop {
            let url = self.servers.current();
            let error = match attempt(url) {
                Err(error) if error.is_transient() => error,
                result => return result,
            };
            self.servers.leave(url);
            failures += 1;
            let tried_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            if failures % self.servers.count() == 0 {
                if tried_for + pause >= self.retry_for {
                    return Err(error);
                }
                std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    fn request(
        &self,
        url: &str,
        method: &Method,
        target: &str,
        key: Option<&str>,
        payload: &Payload,
    ) -> Result<Request<Bytes>> {
        let token = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let least_seq = self.servers.least_seq().map(|seq| seq.to_string());
        let headers = [
            (AUTHORIZATION.as_str(), token.as_deref()),
            ("idempotency-key", key),
            (PROGRESS_HEADER, self.progress.as_deref()),
            (MIN_SEQ_HEADER, least_seq.as_deref()),
            (CONTENT_TYPE.as_str(), payload.media_type.as_deref()),
            (EXPECT.as_str(), (payload.bytes.len() >= LARGE_BODY).then_some("100-continue")),
        ];
        let request = Request::builder().method(method).uri(format!("{url}{target}"));
        let request = headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .fold(request, |request, (name, value)| request.header(name, value));
        request.body(payload.bytes.clone()).map_err(|cause| self.protocol(cause))
    }

    /// `read` is given the body of a success.
    fn exchange<T: Send + 'static>(
        &self,
        url: &str,
        request: Request<Bytes>,
        read: fn(Box<dyn Read + Send>) -> std::io::Result<T>,
    ) -> Result<T> {
        let (client, own_url) = (self.clone(), url.to_owned());
        self.while_alive(url, move || {
            let (servers, url) = (&client.servers, &own_url);
            let (head, body) = client.transport.send(request).map_err(|error| failed(url, error))?.into_parts();
            if head.status.is_success() {
                let seq = head.headers.get(SEQ_HEADER).and_then(|seq| seq.to_str().ok()?.parse().ok());
                servers.saw(seq.unwrap_or(0));
                return read(body).map_err(|cause| unreachable(url, cause));
            }
            if head.status == StatusCode::PRECONDITION_FAILED {
                // The caller hears once that the log went back, and can then go on.
                servers.forget_seen();
            }
            // A proxy in between may answer in its own way.
            let foreign = |_| Problem::new(head.status, format!("{url} answered {}", head.status));
            Err(ClientError::Refused(serde_json::from_reader(std::io::BufReader::new(body)).unwrap_or_else(foreign)))
        })?
    }

    /// Waits for `work` as long as the server at `url` lives. A paused one keeps its connections open for ever, and
    /// a plain time limit could not tell it from a long what-if.
    pub(super) fn while_alive<T: Send + 'static>(
        &self,
        url: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if self.servers.count() == 1 {
            return Ok(work());
        }
        let (done, result) = mpsc::channel();
        std::thread::spawn(move || drop(done.send(work())));
        loop {
            match result.recv_timeout(PROBE) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) if self.transport.answers(&format!("{url}/healthz"), PROBE) => {}
                Err(_) => {
                    return result.try_recv().map_err(|_| unreachable(url, "it has fallen silent"));
                }
            }
        }
    }
}

fn failed(url: &str, error: ureq::Error) -> ClientError {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
    let protocol = |cause: &dyn ToString| ClientError::Protocol { url: url.to_owned(), cause: cause.to_string() };
    match error {
        // This is how rustls reports a failed handshake.
        Io(cause) if cause.kind() == ErrorKind::InvalidData => protocol(&cause),
        Io(cause) => unreachable(url, cause),
        Timeout(_) | HostNotFound | ConnectionFailed => unreachable(url, error),
        _ => protocol(&error),
    }
}

fn unreachable(url: &str, cause: impl ToString) -> ClientError {
    ClientError::Unreachable { url: url.to_owned(), cause: cause.to_string() }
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
