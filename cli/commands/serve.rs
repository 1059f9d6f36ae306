use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;
use usher_api::{Config, Log, Server, Shared, Tls, stop_signal};
use usher_store::{Bundle, Postgres};

use super::apply::note_omissions;
use crate::error::Result;
use crate::source::DEFAULT_ADDRESS;

#[derive(Args)]
pub(crate) struct Serve {
    /// The directory of the log, which is made if need be. With --store it holds only this server's index
    #[arg(long, value_name = "DIR", default_value = "usher-data")]
    data: PathBuf,
    /// Keep the log in this PostgreSQL database, which several servers can share
    #[arg(long, value_name = "URL", env = "USHER_STORE", hide_env_values = true)]
    store: Option<String>,
    /// Where the other servers of that log reach this one [default: the address that it listens on]
    #[arg(long, value_name = "URL", requires = "store")]
    advertise: Option<String>,
    /// PEM certificates to trust for those servers
    #[arg(long, value_name = "FILE", env = "USHER_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Serve a file from `usher export`, read-only
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "store", "files"])]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    listen: Listen,
    /// Manifests to apply at the start
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Require a token from this file. Without it the server listens only on loopback
    #[arg(long, value_name = "FILE", env = "USHER_TOKENS")]
    tokens: Option<PathBuf>,
    /// Serve https with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Of the lines on standard error, which RUST_LOG filters
    #[arg(long, value_enum, default_value_t)]
    log_format: LogFormat,
}

#[derive(Args)]
pub(super) struct Listen {
    /// Port 0 takes a free one
    #[arg(long = "listen", value_name = "ADDRESS", default_value = DEFAULT_ADDRESS, value_parser = address)]
    pub(super) address: SocketAddr,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Serve {
    pub(crate) fn run(self) -> Result {
        trace(self.log_format, "info");
        until_signalled(
            || self.start(),
            |url| {
                tracing::info!(%url, "listening");
                Ok(())
            },
        )
    }

    fn start(self) -> Result<Server> {
        let log = match (&self.bundle, &self.store) {
            (Some(file), _) => Log::ReadOnly(Arc::new(Bundle::open(file)?)),
            (_, Some(url)) => {
                let mut shared = Shared::new(Postgres::to_write(url)?, self.data);
                (shared.advertise, shared.ca_file) = (self.advertise, self.ca_file);
                Log::Shared(shared)
            }
            _ => Log::directory(self.data),
        };
        let tls = self.tls_cert.zip(self.tls_key).map(|(certificate, key)| Tls { certificate, key });
        let config =
            Config { listen: self.listen.address, tokens: self.tokens, tls, apply: self.files, ..Config::new(log) };
        let server = Server::start(config)?;
        note_omissions(server.applied());
        Ok(server)
    }
}

/// Starts a server, calls `announce`, and serves until a signal comes. A signal does not wait for the start, which may
/// have an index to build: whatever that leaves half done, the next start recovers as it would after a crash.
pub(super) fn until_signalled(
    start: impl FnOnce() -> Result<Server> + Send + 'static,
    announce: impl FnOnce(&str) -> Result,
) -> Result {
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async {
        let mut signal = Box::pin(stop_signal()?);
        let server = tokio::select! {
            started = tokio::task::spawn_blocking(start) => started.unwrap_or_else(|error| resume_unwind(error.into_panic()))?,
            () = &mut signal => return Ok(()),
        };
        announce(&server.url())?;
        Ok(server.run(signal).await?)
    });
    runtime.shutdown_background();
    served
}

pub(super) fn trace(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let builder = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => builder.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => builder.json().init(),
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| format!("expected HOST:PORT, such as {DEFAULT_ADDRESS}"))
}
