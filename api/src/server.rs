//! Starting and stopping.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::sync::{Semaphore, oneshot};
use tokio_rustls::TlsAcceptor;
use usher_manifests::{Batch, Names, Reader};

use usher_store::{Append, DataDir, History, MemoryLog, Postgres, SaveSnapshot};

use crate::access::Access;
use crate::app::{App, Source};
use crate::listen::Listener;
use crate::metrics::Metrics;
use crate::peers::Peers;
use crate::tokens::Keyring;
use crate::wire::Report;
use crate::writer::{self, Election, OpenLog, Setup, StartupFiles, Storage, WriterThread};
use crate::{Error, Limits, Tls, WallClock, routes};

pub struct Config {
    pub log: Log,
    /// Port 0 takes a free one. Without `tokens` it must be a loopback address.
    pub listen: SocketAddr,
    /// A file that [`crate::tokens::create`] wrote.
    pub tokens: Option<PathBuf>,
    pub tls: Option<Tls>,
    /// Files and directories of manifests, applied as one request before any other, with their statuses adopted.
    /// An object is left alone if they say the same of it as the files of the last start did.
    pub apply: Vec<PathBuf>,
    pub limits: Limits,
    pub clock: WallClock,
}

/// What a server serves.
#[non_exhaustive]
pub enum Log {
    /// `index` is the data directory for the index. Without one, finished workloads stay in memory.
    Writable {
        storage: Box<dyn Storage>,
        index: Option<PathBuf>,
    },
    /// Every write is refused.
    ReadOnly(Arc<dyn History>),
    Shared(Shared),
}

/// A log in PostgreSQL. One of its servers leads, and the others follow it and pass writes on.
#[non_exhaustive]
pub struct Shared {
    /// From [`Postgres::to_write`].
    pub store: Postgres,
    /// This server's own directory, for its index.
    pub data: PathBuf,
    /// The URL at which the others reach this server, if not the address that it listens on.
    pub advertise: Option<String>,
    /// PEM certificates to trust for the others, instead of the public authorities.
    pub ca_file: Option<PathBuf>,
}

impl Shared {
    pub fn new(store: Postgres, data: impl Into<PathBuf>) -> Shared {
        Shared { store, data: data.into(), advertise: None, ca_file: None }
    }
}

/// A server that has its address and has recovered its log. It answers once it is run.
pub struct Server {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    app: Arc<App>,
    writer: Option<WriterThread>,
    applied: Report,
}

/// A server on threads of its own. Dropping it stops it.
pub struct Background {
    url: String,
    running: Option<(oneshot::Sender<()>, ServerThread)>,
}

type ServerThread = JoinHandle<Result<(), Error>>;

impl Config {
    /// On a free port of loopback, with no tokens.
    pub fn new(log: Log) -> Config {
        let listen = SocketAddr::from(([127, 0, 0, 1], 0));
        Config {
            log,
            listen,
            tokens: None,
            tls: None,
            apply: Vec::new(),
            limits: Limits::default(),
            clock: WallClock::default(),
        }
    }
}

impl Log {
    /// A data directory, which is made if need be.
    pub fn directory(path: impl Into<PathBuf>) -> Log {
        let path = path.into();
        Log::Writable { storage: Box::new(DataDir::new(&path)), index: Some(path) }
    }

    /// The two ends of a log that is open already, and may be empty.
    pub fn opened(log: impl Append + 'static, history: impl SaveSnapshot + 'static) -> Log {
        Log::Writable {
            storage: Box::new(OpenLog { log: Some(Box::new(log)), history: Arc::new(history) }),
            index: None,
        }
    }

    /// A new log that ends with the process.
    pub fn memory() -> Log {
        let log = MemoryLog::default();
        let history = log.history();
        Log::opened(log, history)
    }
}

impl Server {
    /// Blocks while the log is recovered. All else that can fail is checked before the log is touched.
    pub fn start(config: Config) -> Result<Server, Error> {
        let Config { log, listen, tokens, tls, apply, limits, clock } = config;
        let is_loopback = listen.ip().to_canonical().is_loopback();
        let access = match tokens {
            Some(file) => Access::Tokens(Keyring::open(&file)?),
            None if is_loopback => Access::local(),
            None => return Err(Error::Exposed { address: listen }),
        };
        let tls = tls.as_ref().map(Tls::acceptor).transpose()?;
        if tls.is_none() && !is_loopback {
            tracing::warn!("without TLS, tokens cross the network in the clear");
        }
        let mut batch = read_files(&apply).map_err(|error| Error::Refused(error.into()))?;
        let (socket, address) = bind(listen).map_err(|cause| Error::Listen { address: listen, cause })?;
        let metrics = Arc::new(Metrics::new());
        let (mut setup, peers) = match log {
            Log::ReadOnly(history) if apply.is_empty() => {
                let app = App::new(Source::read_only(history), access, limits, metrics, clock);
                return Ok(Server { socket, address, tls, app, writer: None, applied: Report::default() });
            }
            Log::ReadOnly(_) => return Err(Error::file(&apply[0], "cannot be applied to a log that is only read")),
            Log::Writable { storage, index } => (Setup::Own { storage, index, clock }, None),
            Log::Shared(Shared { store, data, advertise, ca_file }) => {
                let url = match advertise {
                    Some(url) => crate::client::server_url(&url)?,
                    None if address.ip().is_unspecified() => return Err(Error::Unadvertised { address }),
                    None => url(address, tls.is_some()),
                };
                let election = Election::new(store.clone(), url);
                let peers = Peers::new(election.clone(), ca_file.as_deref())?;
                (Setup::shared(&store, data, election)?, Some(peers))
            }
        };
        let (files, mut core, mut receipt) = (StartupFiles::new(std::mem::take(&mut batch.items)), None, None);
        if let Some(opened) = setup.open_at_start(&files)? {
            (core, receipt) = files.apply(opened, clock.now()).map(|(opened, receipt)| (Some(opened), receipt))?;
        }
        let report = Report::of(batch, receipt.as_ref().map_or(&[], |receipt| &receipt.applied));
        let applied = receipt.into_iter().fold(report, Report::with);
        let (handle, running) = writer::start(setup, core, limits.queue_depth, metrics.clone(), clock);
        let app = App::new(Source::Writer(handle, peers.map(Box::new)), access, limits, metrics, clock);
        Ok(Server { socket, address, tls, app, writer: Some(running), applied })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        url(self.address, self.tls.is_some())
    }

    /// What became of [`Config::apply`].
    pub fn applied(&self) -> &Report {
        &self.applied
    }

    /// Serves until `shutdown`. Then it ends the requests in progress, saves a snapshot and closes the index.
    /// It fails sooner if the database of a shared log has lost records.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let Server { socket, address, tls, app, writer, .. } = self;
        let socket = tokio::net::TcpListener::from_std(socket).map_err(|cause| Error::Listen { address, cause })?;
        let listener = Listener { socket, tls, connections: Arc::new(Semaphore::new(app.limits.connections)) };
        let stop = async {
            match app.writer() {
                Ok(writer) => tokio::select! { () = shutdown => {}, () = writer.ends() => {} },
                Err(_) => shutdown.await,
            }
            app.writer().iter().flat_map(|writer| &writer.election).for_each(|election| election.retire());
            app.stopping.send_replace(true);
        };
        listener.serve(routes::router(app.clone()), stop).await;
        let Some(mut writer) = writer else { return Ok(()) };
        tokio::task::spawn_blocking(move || writer.stop()).await.unwrap_or(Err(Error::Panicked))
    }

    /// For callers with no async runtime.
    pub fn spawn(self) -> Background {
        let (url, address, (stop, stopped)) = (self.url(), self.address, oneshot::channel());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Runtime::new().map_err(|cause| Error::Listen { address, cause })?;
            runtime.block_on(self.run(async { drop(stopped.await) }))
        });
        Background { url, running: Some((stop, thread)) }
    }
}

impl Background {
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn stop(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        let Some((stop, thread)) = self.running.take() else { return Ok(()) };
        drop(stop);
        thread.join().unwrap_or(Err(Error::Panicked))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::warn!(%error, "the server did not stop cleanly");
        }
    }
}

fn url(address: SocketAddr, has_tls: bool) -> String {
    format!("{}://{address}", if has_tls { "https" } else { "http" })
}

fn bind(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = TcpListener::bind(address)?;
    socket.set_nonblocking(true)?;
    socket.local_addr().map(|bound| (socket, bound))
}

fn read_files(paths: &[PathBuf]) -> Result<Batch, usher_manifests::Error> {
    // One seed, so that a restart with the same files mints the same names and adds nothing.
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    paths.iter().try_for_each(|path| reader.read_path(path))?;
    reader.finish()
}
