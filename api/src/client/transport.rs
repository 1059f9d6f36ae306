//! Carrying a request to a server, or to the routes in this process.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::http::{Request, Response, Uri};
use tokio::runtime::Runtime;
use tokio_stream::StreamExt;
use tower::ServiceExt;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::Error;

pub(super) type Reply = Response<Box<dyn Read + Send>>;

#[derive(Clone)]
pub(super) enum Transport {
    Http(ureq::Agent),
    InProcess(Router, Arc<Runtime>),
}

impl Transport {
    pub(super) fn http(urls: &[String], ca_file: Option<&Path>, timeout: Option<Duration>) -> Result<Transport, Error> {
        let roots = ca_file
            .map(crate::listen::certificates)
            .transpose()?
            .map_or(RootCerts::WebPki, |found| found.iter().map(|der| Certificate::from_der(der).to_owned()).into());
        let provider = usher_store::cryptography();
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(timeout)
            .timeout_connect(Some(Duration::from_secs(10)))
            .user_agent(concat!("usher/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build());
        // A proxy from the environment has a loopback of its own.
        let is_local =
            |url: &String| url.parse().is_ok_and(|uri: Uri| uri.host().is_some_and(crate::access::is_loopback));
        if urls.iter().any(is_local) {
            config = config.proxy(None);
        }
        Ok(Transport::Http(config.build().into()))
    }

    pub(super) fn in_process(router: Router) -> Transport {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        Transport::InProcess(router, Arc::new(runtime.expect("a runtime with no I/O needs nothing of the system")))
    }

    /// Whether a GET gets any answer in time.
    pub(super) fn answers(&self, url: &str, within: Duration) -> bool {
        let Transport::Http(agent) = self else { return true };
        agent.get(url).config().timeout_global(Some(within)).build().call().is_ok()
    }

    pub(super) fn send(&self, request: Request<Bytes>) -> Result<Reply, ureq::Error> {
        match self {
            Transport::Http(agent) => {
                let (head, body) = request.into_parts();
                let reply = match body.is_empty() {
                    true => agent.run(Request::from_parts(head, ())),
                    false => agent.run(Request::from_parts(head, &body[..])),
                };
                Ok(reply?.map(|body| Box::new(body.into_reader()) as _))
            }
            Transport::InProcess(router, runtime) => {
                let Ok(reply) = runtime.block_on(router.clone().oneshot(request.map(Body::from)));
                let runtime = runtime.clone();
                Ok(reply
                    .map(|body| Box::new(Chunks { rest: body.into_data_stream(), chunk: Bytes::new(), runtime }) as _))
            }
        }
    }
}

/// A body of the router's, read as it is made.
struct Chunks {
    rest: BodyDataStream,
    chunk: Bytes,
    runtime: Arc<Runtime>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.rest.next()) else { return Ok(0) };
            self.chunk = chunk.map_err(io::Error::other)?;
        }
        self.chunk.split_to(buffer.len().min(self.chunk.len())).as_ref().read(buffer)
    }
}
