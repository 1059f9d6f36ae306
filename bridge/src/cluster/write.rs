//! What the bridge asks of the API server, besides watching.

use std::sync::Arc;

use serde_json::Value;

use super::Object;

pub(crate) trait ApiServer {
    /// For each, in order, whether it made a new version.
    fn write(&self, writes: &[&Write]) -> Vec<Result<bool, Failure>>;
    fn note(&self, about: &Object, note: &Note);
    /// Whether this is still the latest version. `None` if the API server does not say.
    fn is_latest(&self, object: &Object) -> Option<bool>;
}

/// Takes effect only if `target` is still the latest version, so nothing is done twice or to a successor.
#[derive(Debug)]
pub(crate) struct Write {
    pub(crate) target: Arc<Object>,
    pub(crate) edit: Edit,
    /// An Event to leave if it does.
    pub(crate) note: Option<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    Merge(Value),
    MergeStatus(Value),
    /// A pod is first marked as a `DisruptionTarget`.
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) is_warning: bool,
}

pub(crate) enum Failure {
    /// There is a later version, which the watch will bring.
    Outdated,
    /// It certainly took no effect.
    Refused(String),
    /// It may have taken effect.
    Unanswered(String),
}
