//! The changes that may be behind an episode.

use std::collections::BTreeSet;

use usher_engine::model::{Kind, Seq, Spec, Timestamp};
use usher_manifests::format_time;

use super::episode::Found;
use super::observed::Observed;
use super::outages::{self, TOGETHER};
use crate::codes::CauseKind;
use crate::history::{Edit, listed};
use crate::whatif::{Records, WhatIfRequest};
use crate::words::counted;
use crate::{Past, Result};

/// A message names this many changes, and counts the rest.
const NAMED: usize = 3;

/// What is tried as one, and never split.
#[derive(Clone)]
pub(super) enum Suspect<'o> {
    /// One edit, or the losses of nodes that went together.
    Edits(Vec<&'o Edit>),
    /// An edit of a workload.
    Promotion(Seq, Timestamp, &'o str),
    /// A switch of rules, with the revision before it.
    Rules(Seq, Timestamp, u32),
}

/// Those from before the episode's end, in groups that were made at about one time. The likeliest come first.
pub(super) fn groups<'o>(observed: &'o Observed, episode: &Found) -> Vec<Vec<Suspect<'o>>> {
    let edits = observed.edits.iter().filter(|edit| edit.time <= episode.end && is_suspect(edit, observed));
    let (losses, others): (Vec<&Edit>, Vec<&Edit>) = edits.partition(|edit| edit.loss().is_some());
    let mut all: Vec<Suspect> = others.into_iter().map(|edit| Suspect::Edits(vec![edit])).collect();
    all.extend(losses.chunk_by(|a, b| b.time <= a.time + TOGETHER).map(|group| Suspect::Edits(group.to_vec())));
    all.extend(observed.promotions.iter().map(|(seq, time, what)| Suspect::Promotion(*seq, *time, what)));
    all.extend(observed.switches.iter().map(|&(seq, time, rules)| Suspect::Rules(seq, time, rules)));
    all.retain(|suspect| suspect.time() <= episode.end);
    all.sort_by_key(|suspect| suspect.records()[0]);
    let teams: Vec<String> = episode.teams(observed).into_iter().map(|harm| harm.team).collect();
    let near: BTreeSet<String> = observed.with_neighbours(&teams).into_iter().collect();
    let is_near = |suspect: &Suspect| match suspect {
        Suspect::Edits(edits) if edits[0].kind == Kind::ClusterQueue => near.contains(edits[0].key.name.as_str()),
        Suspect::Edits(edits) => !matches!(edits[0].kind, Kind::NodeUsage | Kind::Pod),
        _ => true,
    };
    let mut groups: Vec<Vec<Suspect>> =
        all.chunk_by(|a, b| b.time() <= a.time() + TOGETHER && a.is_loss() == b.is_loss()).map(<[_]>::to_vec).collect();
    groups.sort_by_key(|group| (!group.iter().any(is_near), group[0].time().0.abs_diff(episode.start.0)));
    groups
}

/// The what-if without these, apart from where it forks and what it counts.
pub(super) fn without(suspects: &[Suspect], observed: &Observed) -> WhatIfRequest {
    let (mut request, mut undone) = (WhatIfRequest::default(), BTreeSet::new());
    for suspect in suspects {
        match suspect {
            Suspect::Edits(edits) => undone.extend(edits.iter().map(|edit| edit.seq)),
            Suspect::Promotion(seq, ..) => request.drop.push(Records::one(*seq)),
            Suspect::Rules(.., rules) => request.rules = request.rules.or(Some(*rules)),
        }
    }
    // A range takes every edit in it, so it holds only those that follow one another.
    let runs = observed.edits.chunk_by(|a, b| undone.contains(&a.seq) == undone.contains(&b.seq));
    let ranges = runs
        .filter(|run| undone.contains(&run[0].seq))
        .map(|run| Records { first: run[0].seq, last: run[run.len() - 1].seq });
    WhatIfRequest { undo: ranges.collect(), ..request }
}

pub(super) fn records(suspects: &[Suspect]) -> Vec<Seq> {
    let records: BTreeSet<Seq> = suspects.iter().flat_map(Suspect::records).collect();
    records.into_iter().collect()
}

pub(super) fn describe(past: &Past, suspects: &[Suspect]) -> Result<(CauseKind, String)> {
    let mut parts = suspects.iter().take(NAMED).map(|suspect| suspect.describe(past)).collect::<Result<Vec<_>>>()?;
    parts.extend((suspects.len() > NAMED).then(|| counted((suspects.len() - NAMED) as u64, "more change")));
    let kind = match suspects {
        [Suspect::Rules(..)] => CauseKind::Rules,
        _ if suspects.iter().all(Suspect::is_loss) => CauseKind::NodeLoss,
        _ => CauseKind::Edit,
    };
    Ok((kind, listed(&parts)))
}

impl Suspect<'_> {
    fn is_loss(&self) -> bool {
        matches!(self, Suspect::Edits(edits) if edits[0].loss().is_some())
    }

    fn time(&self) -> Timestamp {
        match self {
            Suspect::Edits(edits) => edits[0].time,
            Suspect::Promotion(_, time, _) | Suspect::Rules(_, time, _) => *time,
        }
    }

    fn records(&self) -> Vec<Seq> {
        match self {
            Suspect::Edits(edits) => edits.iter().map(|edit| edit.seq).collect(),
            Suspect::Promotion(seq, ..) | Suspect::Rules(seq, ..) => vec![*seq],
        }
    }

    fn describe(&self, past: &Past) -> Result<String> {
        let (what, sender) = match self {
            Suspect::Edits(edits) if edits.len() > 1 => {
                let nodes = edits.iter().map(|edit| edit.key.name.clone()).collect();
                (outages::describe(past, edits, &nodes)?.1, edits[0].sender.as_str())
            }
            Suspect::Edits(edits) => (edits[0].describe(), edits[0].sender.as_str()),
            Suspect::Promotion(.., what) => (format!("a workload was edited ({what})"), ""),
            Suspect::Rules(.., rules) => (format!("an upgrade replaced rules {rules}"), ""),
        };
        let records = match self.records()[..] {
            [first, .., last] => format!("records {first} to {last}"),
            ref only => format!("record {}", only[0]),
        };
        let sender = if sender.is_empty() { String::new() } else { format!(", sent by {sender}") };
        Ok(format!("{what} at {} in {records}{sender}", format_time(self.time())))
    }
}

/// What only adds room is none, and neither is the setting up of the cluster.
fn is_suspect(edit: &Edit, observed: &Observed) -> bool {
    match (edit.old.as_deref(), edit.new.as_deref()) {
        (Some(old), Some(new)) => match (&old.spec, &new.spec) {
            (Spec::Node(_), _) => edit.loss().is_some() || old.labels != new.labels,
            (Spec::NodeUsage(old), Spec::NodeUsage(new)) => new.iter().any(|(it, amount)| old.get(it) < Some(amount)),
            _ => true,
        },
        (Some(_), None) => !matches!(edit.kind, Kind::NodeUsage | Kind::Pod),
        (None, _) => {
            let is_inert = matches!(
                edit.kind,
                Kind::Node | Kind::Namespace | Kind::LocalQueue | Kind::ResourceFlavor | Kind::Topology
            );
            edit.time > observed.opened && !is_inert
        }
    }
}
