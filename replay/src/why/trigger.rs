//! The record that made an admission possible.

use usher_engine::State;
use usher_engine::model::{Body, Effect, Input, Key, Kind, Name, Record, Seq, Signal};
use usher_manifests::format_time;

use super::Trigger;
use super::cycle::unless_gone;
use super::mentions::Mentions;
use crate::codes::ReasonCode;
use crate::lookup::subject;
use crate::words::Words;
use crate::{Result, Scope};

/// How far back a request, or a run of cycles, is followed.
const LOOK_BACK: u64 = 256;

/// The later of the workload's own last change and the last record that woke its tree.
pub(super) fn trigger(mentions: &Mentions, before: &State, queue: &str, scope: &Scope) -> Result<Option<Trigger>> {
    let end = before.position().seq;
    let own =
        mentions.back_from(end)?.find(|record| record.as_ref().map_or(true, |record| moves(record, mentions.key)));
    // A gang's records are those of its Pods.
    let own = own.transpose()?.map_or(mentions.submitted, |record| record.seq);
    let woken = before.woken_at(queue).unwrap_or(0);
    let mut cause = if woken > own { request_ending_at(mentions, woken)? } else { Vec::new() };
    if cause.first().is_none_or(|first| first.seq <= own) {
        cause = mentions.record(own)?.into_iter().collect();
    }
    // Not all that helps wakes a tree: the head of a strict queue may be deleted, or a gang get its last Pod.
    let last = last_request(mentions, end)?;
    if let Some(first) = last.first().filter(|first| first.seq > own.max(woken))
        && unless_gone(mentions.past.state_at(first.seq - 1))?.is_some_and(|state| state.decide().is_empty())
    {
        cause = last;
    }
    let Some(record) = most_telling(mentions, before, queue, &cause)? else { return Ok(None) };
    let (reason, message) = describe(record, mentions, scope);
    let sender = match &record.body {
        Body::Input { input, envelope } if subject(input).is_none_or(|(kind, key)| scope.sees(kind, key)) => {
            Some(envelope.sender.to_string()).filter(|sender| !sender.is_empty())
        }
        _ => None,
    };
    Ok(Some(Trigger { reason, message, seq: record.seq, time: format_time(record.time), sender }))
}

/// Whether a record that mentions the workload could have put it in its queue.
fn moves(record: &Record, key: &Key) -> bool {
    let Body::Cycle(cycle) = &record.body else { return true };
    cycle.effects.iter().any(|effect| requeued(effect) == Some(key))
}

fn requeued(effect: &Effect) -> Option<&Key> {
    if let Effect::Release { workload } | Effect::Requeue { workload } = effect { Some(workload) } else { None }
}

/// Its last records, in order. A cycle is a request of its own.
fn request_ending_at(mentions: &Mentions, seq: Seq) -> Result<Vec<Record>> {
    let mut records = recent(mentions, seq)?;
    let ends = |record: &Record| !matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0);
    let start = records.iter().rposition(|record| record.seq < seq && ends(record)).map_or(0, |end| end + 1);
    Ok(records.split_off(start))
}

fn last_request(mentions: &Mentions, until: Seq) -> Result<Vec<Record>> {
    let last = recent(mentions, until)?.into_iter().rfind(|record| matches!(record.body, Body::Input { .. }));
    last.map_or(Ok(Vec::new()), |record| request_ending_at(mentions, record.seq))
}

fn recent(mentions: &Mentions, until: Seq) -> Result<Vec<Record>> {
    let history = mentions.past.history();
    let after = until.saturating_sub(LOOK_BACK).max(history.first()?.seq());
    (after..until).zip(history.records_after(after)?).map(|(_, entry)| Ok(entry?.record)).collect()
}

/// Of one request: a release in the workload's own tree, or else a changed object, or else the last record.
fn most_telling<'r>(
    mentions: &Mentions,
    state: &State,
    queue: &str,
    request: &'r [Record],
) -> Result<Option<&'r Record>> {
    if request.len() < 2 {
        return Ok(request.first());
    }
    let root = |queue: &str| state.quota_path(queue).pop().map(|root| (root.is_cohort, root.name));
    let own_root = root(queue);
    let in_tree = |queue: Option<&Name>| queue.is_some_and(|queue| root(queue) == own_root);
    let mut best = None;
    for record in request {
        let Body::Input { input, .. } = &record.body else { continue };
        let weight = match input {
            Input::Signal { workload, signal: Signal::Finish(_) } => {
                let held =
                    mentions.past.lookup().finished(workload, record.seq)?.and_then(|end| end.status.reservation);
                if in_tree(held.as_ref().map(|held| &held.admission.cluster_queue)) { 4 } else { 1 }
            }
            Input::Signal { workload, signal: Signal::Stopped | Signal::Lapsed | Signal::Shrunk(_) } => {
                if in_tree(state.workload(workload).and_then(|live| live.cluster_queue())) { 4 } else { 1 }
            }
            Input::Apply(object) if object.kind() == Kind::ClusterQueue && in_tree(Some(&object.key.name)) => 3,
            Input::Apply(_) | Input::Delete { .. } | Input::Settings(_) => 2,
            _ => 0,
        };
        best = best.filter(|&(most, _)| most > weight).or(Some((weight, record)));
    }
    Ok(best.map(|(_, record)| record))
}

fn describe(record: &Record, mentions: &Mentions, scope: &Scope) -> Words {
    let (input, creates) = match &record.body {
        Body::Input { input, envelope } => (input, envelope.creates),
        Body::Genesis { .. } => return (ReasonCode::ClusterChanged, "the log began".to_owned()),
        Body::Cycle(cycle) => {
            let released = cycle.effects.iter().find(|effect| matches!(effect, Effect::Release { .. }));
            let had_unchecked_pods = |key| {
                let before = mentions.past.state_at(record.seq - 1).ok();
                let held = before.as_ref().and_then(|state| state.workload(key)?.status().reservation.as_ref());
                held.is_some_and(|held| held.has_unchecked_pods())
            };
            return match released.and_then(Effect::workload) {
                _ if moves(record, mentions.key) => (ReasonCode::Changed, "it was queued again".to_owned()),
                Some(other) if had_unchecked_pods(other) => {
                    (ReasonCode::Released, format!("the added pods of {} were refused", scope.name(other)))
                }
                Some(other) => (ReasonCode::Released, format!("the grace period of {} ended", scope.name(other))),
                None => {
                    let what = match cycle.effects.first() {
                        Some(Effect::Amend { .. }) => "moved running pods",
                        Some(Effect::Retry(_)) => "had waiting workloads tried again",
                        _ => "changed who has a reservation",
                    };
                    (ReasonCode::ClusterChanged, format!("cycle {} {what}", cycle.number))
                }
            };
        }
    };
    let verb = match input {
        Input::Submit(_) if creates => "was submitted",
        Input::Apply(_) if creates => "was created",
        Input::Submit(_) | Input::Apply(_) => "was changed",
        Input::Adopt { .. } => "was adopted from another scheduler",
        Input::Delete { .. } => "was deleted",
        Input::Signal { signal: Signal::Finish(_), .. } => "finished",
        Input::Signal { signal: Signal::Stopped, .. } => "stopped",
        Input::Signal { signal: Signal::Shrunk(_), .. } => "shrank",
        Input::Signal { signal: Signal::Ready(_) | Signal::Pods(_), .. } => "reported on its pods",
        Input::Signal { signal: Signal::Activate, .. } => "was activated",
        Input::Signal { signal: Signal::Deactivate, .. } => "was deactivated",
        Input::Signal { signal: Signal::Check { .. }, .. } => "heard from an admission check",
        Input::Signal { signal: Signal::Claim(_), .. } => "was claimed",
        Input::Signal { signal: Signal::Lapsed, .. } => "lost its runner",
        Input::Signal { signal: Signal::Exited(_), .. } => "exited",
        Input::Tick => "a deadline passed",
        Input::Settings(_) | Input::Rules(_) => "usher's settings changed",
        Input::StartupFiles(_) => "a server started",
    };
    let releases = matches!(
        input,
        Input::Delete { .. }
            | Input::Signal { signal: Signal::Finish(_) | Signal::Stopped | Signal::Lapsed | Signal::Shrunk(_), .. }
    );
    match subject(input) {
        _ if record.seq == mentions.submitted => (ReasonCode::Submitted, "it was submitted".to_owned()),
        Some((Kind::Workload, key)) if key == mentions.key => (ReasonCode::Changed, format!("it {verb}")),
        Some((Kind::Workload, key)) => (
            if releases { ReasonCode::Released } else { ReasonCode::ClusterChanged },
            format!("{} {verb}", scope.name(key)),
        ),
        Some((kind, key)) if scope.sees(kind, key) => (ReasonCode::ClusterChanged, format!("{kind} {key} {verb}")),
        Some((kind, _)) => (ReasonCode::ClusterChanged, format!("a {kind} {} {verb}", Scope::HIDDEN)),
        None => (ReasonCode::ClusterChanged, verb.to_owned()),
    }
}
