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
        let (slack, mut steps_left) = (1 + key.name.len() / 4, STEPS);
        let mut distance = |other: &Key| {
            // Kueue names the Workload of job `x` as `job-x-1a2b3`, and people remember the `x`.
            let contains = (3..=other.name.len()).contains(&key.name.len()) && other.name.contains(key.name.as_str());
            let edits = if contains { 1 } else { edits_within(slack, (&key.name, &other.name), &mut steps_left)? };
            Some((edits + usize::from(other.namespace != key.namespace), other.name.len()))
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

/// How many pairs of characters one search for near names may compare.
const STEPS: usize = 10_000_000;

/// `None` if it takes more than `slack` edits to make one of the other, or more steps than are left to find out.
fn edits_within(slack: usize, (one, other): (&str, &str), steps_left: &mut usize) -> Option<usize> {
    if one.len().abs_diff(other.len()) > slack {
        return None;
    }
    // The names of a cluster share most of their text, and the steps grow with the square of what is left.
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    };
    let start = shared(&mut one.chars().zip(other.chars()));
    let (one, other) = (&one[start..], &other[start..]);
    let end = shared(&mut one.chars().rev().zip(other.chars().rev()));
    let (one, other) = (&one[..one.len() - end], &other[..other.len() - end]);
    *steps_left = steps_left.checked_sub(one.len().saturating_mul(other.len()))?;
    Some(strsim::osa_distance(one, other)).filter(|&edits| edits <= slack)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_of_another_length_or_a_shared_text_costs_no_steps() {
        let (long, mut steps_left) = ("x".repeat(20_000), 4);
        assert_eq!(edits_within(5001, (&long, "ip-10-0-0-1.internal"), &mut steps_left), None);
        assert_eq!(steps_left, 4);
        assert_eq!(edits_within(2, (&format!("{long}abé"), &format!("{long}baé")), &mut steps_left), Some(1));
        assert_eq!(steps_left, 0);
    }

    #[test]
    fn a_comparison_that_would_overspend_is_not_made() {
        let mut steps_left = 8;
        assert_eq!(edits_within(3, ("abc", "xyz"), &mut steps_left), None);
        assert_eq!(edits_within(3, ("ab", "xy"), &mut steps_left), Some(2));
    }

    #[test]
    fn the_last_of_many_nodes_is_still_suggested() {
        let name = |node: u32| format!("ip-10-0-{}-{}.eu-west-1.compute.internal", node / 256, node % 256);
        let asked = Key::global(name(5119).replace("ip-", "pi-"));
        let error = Error::not_found(Kind::Node, &asked, 1, (0..5120).map(|node| Key::global(name(node))));
        assert!(error.hint().unwrap().starts_with(&format!("did you mean {} or", name(5119))));
    }
}
