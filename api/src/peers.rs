//! Passing a write on to the leader of a shared log.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, sleep};

use crate::listen::{self, certificates};
use crate::writer::Election;
use crate::{Error, Problem};

/// Marks a request that must not be passed on again.
const FORWARDED_HEADER: &str = "usher-passed-on";
/// How long a write waits for there to be a leader. It is more than a failover takes.
const LEADER_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Peers {
    pub(crate) election: Arc<Election>,
    client: Client<HttpsConnector<HttpConnector>, Body>,
}

struct SendFailure {
    cause: String,
    was_sent: bool,
}

impl Peers {
    pub(crate) fn new(election: Arc<Election>, ca_file: Option<&Path>) -> Result<Peers, Error> {
        let mut roots = RootCertStore::empty();
        match ca_file {
            Some(file) => {
                let added = certificates(file)?.into_iter().try_for_each(|root| roots.add(root));
                added.map_err(|cause| Error::file(file, cause))?;
            }
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let tls =
            ClientConfig::builder_with_provider(usher_store::cryptography()).with_safe_default_protocol_versions();
        let tls = tls.expect("the provider has them").with_root_certificates(roots).with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(LEADER_TIMEOUT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let mut client = Client::builder(TokioExecutor::new());
        // This end closes an idle connection first, so that no request is sent into one that is closing.
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(listen::READ_TIMEOUT / 2);
        Ok(Peers { election, client: client.build(connector.wrap_connector(tcp)) })
    }

    /// Gives the leader's answer, or `None` if this server has become the leader and may take the write itself.
    pub(crate) async fn forward(&self, request: &Parts, body: &Bytes) -> Result<Option<Response<Body>>, Problem> {
        if request.headers.contains_key(FORWARDED_HEADER) {
            return Err(Problem::unavailable("the write was passed on to a server that does not lead")
                .with_hint("try again; if it lasts, check that each server's --advertise URL is its own"));
        }
        let (deadline, may_repeat) = (Instant::now() + LEADER_TIMEOUT, request.headers.contains_key("idempotency-key"));
        let mut cause = "no server leads".to_owned();
        while !self.election.leads() {
            if let Some((epoch, url)) = self.election.other_leader() {
                match self.send(epoch, &url, request, body).await {
                    Ok(answer) => return Ok(Some(answer)),
                    Err(failure) => {
                        cause = format!("the leader at {url} did not answer: {}", failure.cause);
                        if failure.was_sent && !may_repeat {
                            return Err(Problem::outcome_unknown(cause));
                        }
                    }
                }
            }
            if Instant::now() >= deadline || self.election.check_contact().is_err() {
                return Err(Problem::outcome_unknown(cause));
            }
            sleep(RETRY_PAUSE).await;
        }
        Ok(None)
    }

    async fn send(&self, epoch: i64, url: &str, parts: &Parts, body: &Bytes) -> Result<Response<Body>, SendFailure> {
        let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
        let mut request =
            Request::builder().method(&parts.method).uri(format!("{url}{target}")).header(FORWARDED_HEADER, "1");
        // The leader checks the caller's own token, so servers need no rights over each other.
        for name in [AUTHORIZATION.as_str(), CONTENT_TYPE.as_str(), "idempotency-key"] {
            request = parts.headers.get(name).into_iter().fold(request, |request, value| request.header(name, value));
        }
        let request = request.body(body.clone().into());
        let request = request.map_err(|error| SendFailure { cause: error.to_string(), was_sent: false })?;
        tokio::select! {
            biased;
            answer = self.client.request(request) => match answer {
                Ok(answer) => Ok(answer.map(Body::new)),
                Err(error) => Err(SendFailure { cause: root_cause(&error), was_sent: !error.is_connect() }),
            },
            // A leader that is paused or cut off would never answer.
            () = self.election.epoch_ends(epoch) => Err(SendFailure { cause: "it lost the lead".to_owned(), was_sent: true }),
        }
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
