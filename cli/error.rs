//! The one place that prints an error: what failed, and what to try.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use crate::escape::printable;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Error {
    Failed {
        message: String,
        hint: Option<String>,
    },
    Usage {
        message: String,
        hint: Option<String>,
    },
    /// A check failed, and the output has already said so.
    AlreadyPrinted,
    /// The command that was run ended with this status.
    Exited(u8),
    /// The reader of the output has gone, as after `| head`.
    OutputClosed,
}

impl Error {
    pub(crate) fn failed(message: impl ToString, hint: impl ToString) -> Error {
        Error::Failed { message: message.to_string(), hint: Some(hint.to_string()) }
    }

    pub(crate) fn usage(message: impl ToString, hint: impl ToString) -> Error {
        Error::Usage { message: message.to_string(), hint: Some(hint.to_string()) }
    }

    pub(crate) fn file(action: &str, path: &Path, cause: &io::Error) -> Error {
        Error::Failed { message: format!("cannot {action} {}: {cause}", path.display()), hint: None }
    }

    pub(crate) fn report(&self) -> ExitCode {
        let (status, message, hint) = match self {
            Error::Failed { message, hint } => (1, message, hint),
            Error::Usage { message, hint } => (2, message, hint),
            Error::AlreadyPrinted => return ExitCode::FAILURE,
            Error::Exited(status) => return ExitCode::from(*status),
            Error::OutputClosed => return ExitCode::SUCCESS,
        };
        eprintln!("error: {}", printable(message));
        if let Some(hint) = hint {
            eprintln!("hint:  {}", printable(hint));
        }
        ExitCode::from(status)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::BrokenPipe => Error::OutputClosed,
            _ => Error::Failed { message: error.to_string(), hint: None },
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        io::Error::from(error).into()
    }
}

impl From<usher_replay::Error> for Error {
    fn from(error: usher_replay::Error) -> Error {
        Error::Failed { message: error.to_string(), hint: error.hint() }
    }
}

impl From<usher_store::Error> for Error {
    fn from(error: usher_store::Error) -> Error {
        usher_replay::Error::from(error).into()
    }
}

impl From<usher_manifests::Error> for Error {
    fn from(error: usher_manifests::Error) -> Error {
        usher_replay::Error::from(error).into()
    }
}

impl From<usher_api::Error> for Error {
    fn from(error: usher_api::Error) -> Error {
        Error::failed(&error, error.hint())
    }
}

impl From<usher_api::ClientError> for Error {
    fn from(error: usher_api::ClientError) -> Error {
        Error::Failed { message: error.to_string(), hint: error.hint().map(str::to_owned) }
    }
}
