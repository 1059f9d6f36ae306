//! Why a server cannot start or go on, or a client cannot be set up.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use usher_engine::model::Seq;

use crate::Problem;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Store(#[from] usher_store::Error),
    #[error(transparent)]
    Replay(#[from] usher_replay::Error),
    /// A file that was to be applied at the start was refused.
    #[error("{}", .0.detail)]
    Refused(Problem),
    /// A file of tokens, certificates or a key.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("without tokens, anyone who reaches {address} would be an admin")]
    Exposed { address: SocketAddr },
    #[error("the other servers of a shared log cannot reach this one at {address}")]
    Unadvertised { address: SocketAddr },
    #[error("{url:?} is not the URL of a server")]
    Url { url: String },
    #[error("the state after record {seq} does not match the digest that was logged")]
    Digest { seq: Seq },
    #[error("the writer met a broken invariant")]
    Panicked,
    #[error("the server was told to stop while it recovered")]
    Interrupted,
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> String {
        let hint = match self {
            Error::Store(error) => error.hint(),
            Error::Replay(error) => return error.hint().unwrap_or_default(),
            Error::Refused(problem) => problem.hint.as_deref().unwrap_or("mend the file; nothing was applied"),
            Error::File { .. } => "check the path and the contents; docs/access.md describes these files",
            Error::Listen { .. } => "stop the process that has the port, or choose another with --listen",
            Error::Exposed { .. } => "listen on 127.0.0.1, or make a token with `usher token create` and pass --tokens",
            Error::Unadvertised { .. } => "give its URL with --advertise, such as https://usher-1.example.com:7411",
            Error::Url { .. } => "write it as http://127.0.0.1:7411 or https://HOST:PORT",
            Error::Digest { .. } => "run `usher verify`, which names the first divergence",
            Error::Interrupted => "start it again",
            Error::Panicked => "this is a bug in usher; please report it with the server's output",
        };
        hint.to_owned()
    }

    pub(crate) fn of_store(&self) -> Option<&usher_store::Error> {
        match self {
            Error::Store(error) | Error::Replay(usher_replay::Error::Store(error)) => Some(error),
            _ => None,
        }
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Error {
        Error::File { path: path.to_owned(), cause: cause.to_string() }
    }
}
