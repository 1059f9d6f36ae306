use usher_engine::model::{Key, Kind, Seq};

use crate::Rejection;
use usher_engine::rules::RULES;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] usher_store::Error),
    #[error("{}", .0.summary())]
    Manifest(#[from] usher_manifests::Error),
    #[error(transparent)]
    Rejected(#[from] Box<Rejection>),
    #[error("there is no {kind} {key} at record {at}")]
    NotFound {
        kind: Kind,
        key: Key,
        at: Seq,
        near: Vec<Key>,
        /// An earlier record at which it did exist.
        existed_at: Option<Seq>,
    },
    /// A parameter of the question is malformed or makes no sense.
    #[error("{field}: {problem}")]
    Invalid { field: &'static str, problem: String, hint: String },
    #[error("record {seq} switches to rules {rules}; this build knows rules 1 to {RULES}")]
    NewerRules { seq: Seq, rules: u32 },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> Option<String> {
        match self {
            Error::Store(error) => Some(error.hint().to_owned()),
            Error::Manifest(error) => error.hint().map(str::to_owned),
            Error::Rejected(rejection) => Some(rejection.hint().to_owned()),
            Error::NotFound { key, existed_at: Some(seq), .. } => {
                Some(format!("it has been deleted; see `usher history {key}`, or ask with `--at {seq}`"))
            }
            Error::NotFound { near, .. } if near.is_empty() => None,
            Error::NotFound { near, .. } => {
                Some(format!("did you mean {}?", near.iter().map(Key::to_string).collect::<Vec<_>>().join(" or ")))
            }
            Error::Invalid { hint, .. } => Some(hint.clone()),
            Error::NewerRules { seq, .. } => {
                Some(format!("upgrade usher, or stop before the switch with `--at {}`", seq.saturating_sub(1)))
            }
        }
    }

    pub(crate) fn invalid(field: &'static str, problem: impl ToString, hint: impl ToString) -> Error {
        Error::Invalid { field, problem: problem.to_string(), hint: hint.to_string() }
    }

    /// Suggests the nearest of the names that do exist.
    pub(crate) fn not_found(kind: Kind, key: &Key, at: Seq, known: impl Iterator<Item = Key>) -> Error {
        const NAMES_COMPARED: usize = 20_000;
        const SUGGESTIONS: usize = 3;
        let distance = |other: &Key| {
            // Kueue names the Workload of job `x` as `job-x-1a2b3`, and people remember the `x`.
            let contains = key.name.len() > 2 && other.name.contains(key.name.as_str());
            let edits = if contains { 1 } else { strsim::damerau_levenshtein(&key.name, &other.name) };
            (edits <= 1 + key.name.len() / 4)
                .then(|| (edits + usize::from(other.namespace != key.namespace), other.name.len()))
        };
        let mut near: Vec<_> =
            known.take(NAMES_COMPARED).filter_map(|other| Some((distance(&other)?, other))).collect();
        near.sort();
        Error::NotFound {
            kind,
            key: key.clone(),
            at,
            existed_at: None,
            near: near.into_iter().take(SUGGESTIONS).map(|(_, key)| key).collect(),
        }
    }
}
