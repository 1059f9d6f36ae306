//! Accepting connections, with or without TLS.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use usher_store::cryptography;

use crate::Error;

/// How long a client may keep the server waiting for a handshake, a request's head or more of its body.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long requests in progress get at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const HEAD_BYTES: usize = 64 << 10;

/// PEM files.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The server's certificate, then any intermediates.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Tls {
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor, Error> {
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|cause| Error::file(&self.key, format!("cannot read a PEM private key: {cause}")))?;
        let chain = certificates(&self.certificate)?;
        let config = rustls::ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| Error::file(&self.key, format!("cannot be used with the certificate: {cause}")))?;
        Ok(Arc::new(config).into())
    }

    /// Reads the files now. The future then serves other routes than usher's own, until `shutdown`.
    pub fn serve<S: Future<Output = ()>>(
        &self,
        socket: TcpListener,
        router: Router,
        shutdown: S,
    ) -> Result<impl Future<Output = ()> + use<S>, Error> {
        const CONNECTIONS: usize = 1024;
        let listener =
            Listener { socket, tls: Some(self.acceptor()?), connections: Arc::new(Semaphore::new(CONNECTIONS)) };
        Ok(listener.serve(router, shutdown))
    }
}

pub(crate) fn certificates(file: &std::path::Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(Error::file(file, "it holds no PEM certificate")),
        found => found.map_err(|cause| Error::file(file, cause)),
    }
}

pub(crate) struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) connections: Arc<Semaphore>,
}

impl Listener {
    /// Serves until `shutdown`, and then lets the requests in progress end.
    pub(crate) async fn serve(self, router: Router, shutdown: impl Future<Output = ()>) {
        let (graceful, mut shutdown, mut connections) = (GracefulShutdown::new(), pin!(shutdown), JoinSet::new());
        loop {
            let (stream, place) = tokio::select! {
                accepted = self.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                () = &mut shutdown => break,
            };
            let (tls, router, watcher) = (self.tls.clone(), router.clone(), graceful.watcher());
            connections.spawn(async move {
                let _place = place;
                let Some(tls) = tls else { return serve_connection(stream, router, watcher).await };
                match timeout(READ_TIMEOUT, tls.accept(stream)).await {
                    Ok(Ok(stream)) => serve_connection(stream, router, watcher).await,
                    Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                    Err(_) => tracing::debug!("a TLS handshake timed out"),
                }
            });
        }
        drop(self);
        if timeout(DRAIN_TIMEOUT, graceful.shutdown()).await.is_err() {
            tracing::warn!("closing connections that are still busy");
        }
        connections.shutdown().await;
    }

    async fn accept(&self) -> (TcpStream, OwnedSemaphorePermit) {
        let place = self.connections.clone().acquire_owned().await.expect("the semaphore is never closed");
        loop {
            match self.socket.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => return (stream, place),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(error) = watcher.watch(connection).await {
        tracing::debug!(%error, "a connection failed");
    }
}
