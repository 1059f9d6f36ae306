//! Where a command reads from or writes to: a server, a data directory, a database or a bundle.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use usher_api::{Client, ClientOptions};
use usher_engine::model::{Key, Kind};
use usher_manifests::{ParseError, is_job_kind, parse_key, parse_kind};
use usher_replay::At;
use usher_replay::view::Page;
use usher_store::{Bundle, DataDir, History, Options, Point, Postgres, Reader, Writer};

use crate::error::{Error, Result};

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7411";

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub(crate) struct Connection {
    /// The server to ask, or several of one log with commas between them
    #[arg(long, value_name = "URL", env = "USHER_SERVER", default_value = "http://127.0.0.1:7411")]
    server: String,
    /// A token from `usher token create`
    #[arg(long, env = "USHER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// PEM certificates to trust for an https server
    #[arg(long, value_name = "FILE", env = "USHER_CA_FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub(crate) struct Source {
    /// Read this data directory instead of asking a server, which may be running on it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["store", "bundle"])]
    data: Option<PathBuf>,
    /// Read the log in this PostgreSQL database instead of asking a server
    #[arg(long, value_name = "URL", conflicts_with = "bundle")]
    store: Option<String>,
    /// Read a file from `usher export` instead of asking a server
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

/// Where a server keeps its log.
#[derive(Args)]
pub(crate) struct Stored {
    /// The data directory of the log
    #[arg(long, value_name = "DIR", default_value = "usher-data")]
    pub(crate) data: PathBuf,
    /// The PostgreSQL database of the log, instead
    #[arg(long, value_name = "URL", conflicts_with = "data")]
    pub(crate) store: Option<String>,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Moment {
    /// Read as of a record number, cycle:N, an RFC 3339 time, or ago:10m
    #[arg(long, value_name = "POSITION", value_parser = position)]
    pub(crate) at: Option<At>,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Period {
    /// From this position on [default: the start of the log]
    #[arg(long, visible_alias = "since", value_name = "POSITION", value_parser = position)]
    from: Option<At>,
    /// Up to this position [default: the head]
    #[arg(long, visible_alias = "at", value_name = "POSITION", value_parser = position)]
    to: Option<At>,
}

#[derive(Args, Clone)]
pub(crate) struct Namespace {
    /// The namespace of names that give none
    #[arg(short, long)]
    pub(crate) namespace: Option<String>,
}

impl Connection {
    pub(crate) fn client(&self) -> Result<Client> {
        self.client_with(ClientOptions::default())
    }

    pub(crate) fn client_with(&self, options: ClientOptions) -> Result<Client> {
        let options = ClientOptions { token: self.token.clone(), ca_file: self.ca_file.clone(), ..options };
        Ok(Client::new(&self.server, options)?)
    }
}

impl Source {
    /// A directory or a bundle is read through the same routes as a server, in process.
    pub(crate) fn client(&self) -> Result<Client> {
        self.local()?.map_or_else(|| self.connection.client(), |history| Ok(Client::offline(history)))
    }

    /// The flags with which another command reads the same log. A database's URL may hold a password, and is left out.
    pub(crate) fn flags(&self) -> String {
        let quoted = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into);
        let server = &self.connection.server;
        let is_implied =
            std::env::var("USHER_SERVER").map_or(server.ends_with(DEFAULT_ADDRESS), |named| named == *server);
        match (&self.data, &self.store, &self.bundle) {
            (Some(dir), ..) => format!(" --data {}", quoted(&dir.to_string_lossy())),
            (_, Some(_), _) => " --store URL".to_owned(),
            (.., Some(file)) => format!(" --bundle {}", quoted(&file.to_string_lossy())),
            _ if is_implied || server.contains('@') => String::new(),
            _ => format!(" --server {}", quoted(server)),
        }
    }

    pub(crate) fn is_server(&self) -> bool {
        self.data.is_none() && self.store.is_none() && self.bundle.is_none()
    }

    /// `None` for a server.
    pub(crate) fn local(&self) -> Result<Option<Arc<dyn History>>> {
        Ok(match (&self.data, &self.store, &self.bundle) {
            (Some(dir), ..) => Some(open_directory(dir)?),
            (_, Some(url), _) => Some(open_database(url)?),
            (.., Some(file)) => Some(Arc::new(Bundle::open(file)?)),
            _ => None,
        })
    }
}

impl Stored {
    pub(crate) fn open(&self) -> Result<Arc<dyn History>> {
        self.store.as_deref().map_or_else(|| open_directory(&self.data), open_database)
    }

    /// Makes a new log of `source`. Also says where, with the flag that names it.
    pub(crate) fn import(&self, source: &dyn History) -> Result<(Point, String, &'static str)> {
        let Some(url) = &self.store else {
            let head = usher_store::import(source, &DataDir::new(&self.data))?;
            return Ok((head, self.data.display().to_string(), "--data"));
        };
        let store = Postgres::to_write(url)?;
        Ok((store.import(source)?, store.to_string(), "--store"))
    }
}

pub(crate) fn open_directory(path: &Path) -> Result<Arc<dyn History>> {
    let dir = DataDir::new(path);
    dir.check_embedded()?;
    Ok(Arc::new(Reader::open(&dir)?))
}

/// Lets `fill` make a log in a new or empty directory. If it fails, nothing is left behind.
pub(crate) fn in_new_directory<T>(dir: &Path, fill: impl FnOnce(DataDir) -> Result<T>) -> Result<T> {
    let existed = dir.exists();
    if existed && dir.read_dir().map_err(|cause| Error::file("read", dir, &cause))?.next().is_some() {
        return Err(Error::failed(format!("{} is not empty", dir.display()), "name a new or empty directory"));
    }
    let result = fill(DataDir::new(dir));
    if result.is_err() && std::fs::remove_dir_all(dir).is_ok() && existed {
        std::fs::create_dir(dir).map_err(|cause| Error::file("create", dir, &cause))?;
    }
    result
}

/// It syncs only when it is told to.
pub(crate) fn deferred_writer(dir: &DataDir) -> Result<Writer> {
    Ok(Writer::open(dir, Options { deferred: true, ..Options::default() })?)
}

fn open_database(url: &str) -> Result<Arc<dyn History>> {
    Ok(Arc::new(Postgres::to_read(url)?.history()?))
}

impl Period {
    pub(crate) fn ends(self) -> [Option<String>; 2] {
        [self.from, self.to].map(|at| at.map(|at| at.to_string()))
    }
}

impl Namespace {
    pub(crate) fn key(&self, kind: Kind, name: &str) -> Result<Key> {
        let full = match &self.namespace {
            _ if !kind.is_namespaced() => return Ok(Key::global(name)),
            Some(namespace) if !name.contains('/') => format!("{namespace}/{name}"),
            _ => name.to_owned(),
        };
        parse_key(&full)
            .map_err(|error| Error::usage(error, "write NAMESPACE/NAME, or just NAME for the namespace `default`"))
    }

    pub(crate) fn workload(&self, name: &str) -> Result<Key> {
        self.key(Kind::Workload, name)
    }
}

/// A job of any kind is a workload.
pub(crate) fn named_kind(text: &str) -> Result<Kind, ParseError> {
    if is_job_kind(text) { Ok(Kind::Workload) } else { parse_kind(text) }
}

pub(crate) fn position(text: &str) -> Result<At, String> {
    text.parse().map_err(|error: usher_replay::Error| error.hint().unwrap_or_else(|| error.to_string()))
}

/// Follows the cursors of a list and joins its pages. `page` is given the cursor, and the position to read at.
pub(crate) fn all_pages<T>(
    at: Option<At>,
    mut page: impl FnMut(Option<String>, Option<At>) -> Result<Page<T>>,
) -> Result<Page<T>> {
    let mut all = page(None, at)?;
    // Pinning the present would make the server rebuild it from the log, so only a past position is held still.
    let at = at.map(|_| At::Record(all.at));
    while let Some(cursor) = all.next.take() {
        let more = page(Some(cursor), at)?;
        all.items.extend(more.items);
        all.next = more.next;
    }
    Ok(all)
}
