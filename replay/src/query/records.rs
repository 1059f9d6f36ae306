use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use usher_engine::State;
use usher_engine::model::{Body, Cycle, Effect, Key, Kind, Record, Seq, Timestamp};
use usher_manifests::parse_kind;
use usher_store::{Entry, Target};

use super::{fill, page_size};
use crate::codes::EventKind;
use crate::view::{CycleView, Page, QuotaView, RecordView, ReplayView, StateBefore};
use crate::{At, Error, Past, Result, Scope, mentioned};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogQuery {
    /// The records after this one. A page's `next` goes here.
    pub after: Option<Seq>,
    /// Positions. A time as `from` includes the records at that time.
    pub from: Option<String>,
    pub to: Option<String>,
    /// The kind of object, or `Cycle`.
    pub kind: Option<String>,
    pub namespace: Option<String>,
    /// `name` or `namespace/name`.
    pub object: Option<String>,
    /// Actions of records or effects of cycles, with commas between them. A cycle then has only those effects.
    pub action: Option<String>,
    pub sender: Option<String>,
    pub limit: Option<usize>,
}

/// `now` is what `ago:` counts back from.
pub fn records(past: &Past, query: &LogQuery, now: Timestamp, scope: &Scope) -> Result<Page<RecordView>> {
    let position = |text: &Option<String>| text.as_deref().map(str::parse::<At>).transpose();
    let until = past.resolve(position(&query.to)?, now)?.seq();
    let before_from = match position(&query.from)?.map(|from| past.target(from, now)).transpose()? {
        Some(Target::Time(time)) => {
            past.history().locate(Target::Time(Timestamp(time.0.saturating_sub(1)))).map(|point| point.seq())
        }
        Some(target) => past.history().locate(target).map(|point| point.seq().saturating_sub(1)),
        None => Ok(query.after.unwrap_or(past.history().first()?.seq())),
    }?;
    let after = before_from.max(query.after.unwrap_or(0));
    let narrowed = query.namespace.as_ref().map(|namespace| scope.within(namespace));
    let scope = narrowed.as_ref().unwrap_or(scope);
    let only_cycles =
        query.kind.as_deref().is_some_and(|kind| kind.trim_end_matches('s').eq_ignore_ascii_case("cycle"));
    let kind = query.kind.as_deref().filter(|_| !only_cycles).map(parse_kind).transpose();
    let kind = kind.map_err(|error| Error::invalid("kind", error, "name a kind of object, or `cycle`"))?;

    let is_named =
        |key: &Key| query.object.as_ref().is_none_or(|object| key.name == *object || key.to_string() == *object);
    let is_about = |record: &Record| {
        let wanted = |(of, key): &(Kind, &Key)| {
            kind.is_none_or(|kind| kind == *of)
                && is_named(key)
                && scope.sees(*of, key)
                && query.namespace.as_ref().is_none_or(|it| key.namespace == *it)
        };
        (kind.is_none() && query.object.is_none() && query.namespace.is_none()) || mentioned(record).iter().any(wanted)
    };
    let matches = |record: &Record| {
        let sender = if let Body::Input { envelope, .. } = &record.body { Some(&envelope.sender) } else { None };
        (!only_cycles || matches!(record.body, Body::Cycle(_)))
            && query.sender.as_ref().is_none_or(|wanted| sender.is_some_and(|sender| sender == wanted))
            && is_about(record)
    };
    let named = |name| EventKind::named("action", name, &[EventKind::Fail]);
    let actions: Vec<EventKind> =
        query.action.iter().flat_map(|names| names.split(',')).map(named).collect::<Result<_>>()?;
    let view = |entry: &Entry| {
        let view = matches(&entry.record).then(|| RecordView::of(entry, scope))??;
        if actions.is_empty() || actions.contains(&view.action) {
            return Some(view);
        }
        let is_its = |name: &String| {
            query.object.as_ref().is_none_or(|object| name == object || name.ends_with(&format!("/{object}")))
        };
        view.with_effects(|effect| {
            let by = effect.eviction.as_ref().and_then(|eviction| eviction.by.as_ref());
            (actions.contains(&effect.effect) && effect.workload.as_ref().is_none_or(is_its))
                || (actions.contains(&EventKind::Preempt) && by.is_some_and(is_its))
        })
    };
    let entries = (after..until).zip(past.history().records_after(after)?).map(|(_, entry)| Ok(entry?));
    fill(entries, (page_size(query.limit)?, until), |entry| entry.record.seq.to_string(), view)
}

pub fn cycle(past: &Past, number: u64, scope: &Scope) -> Result<CycleView> {
    let (record, cycle) = logged_cycle(past, number)?;
    Ok(CycleView::of(&record, &cycle, scope))
}

pub fn replay_cycle(past: &Past, number: u64, scope: &Scope) -> Result<ReplayView> {
    let (record, recorded) = logged_cycle(past, number)?;
    let mut state = State::clone(&*past.state_at(record.seq - 1)?);
    let before = state_before(&mut state, &recorded.effects);
    let mut replayed =
        Cycle { number: state.position().cycle + 1, effects: state.decide(), digest: Default::default() };
    state.apply(&Record { seq: record.seq, time: record.time, body: Body::Cycle(replayed.clone()) });
    replayed.digest = state.digest();
    Ok(ReplayView {
        identical: replayed == recorded,
        recorded: CycleView::of(&record, &recorded, scope),
        replayed: CycleView::of(&record, &replayed, scope),
        before,
    })
}

pub(crate) fn logged_cycle(past: &Past, number: u64) -> Result<(Record, Cycle)> {
    let none = || Error::invalid("cycle", format!("there is no cycle {number}"), "cycles count from 1");
    let seq = past.history().locate(Target::Cycle(number))?.seq();
    let record = past.history().record(Some(seq).filter(|_| number > 0).ok_or_else(none)?)?.record;
    let Body::Cycle(cycle) = record.body.clone() else { return Err(none()) };
    Ok((record, cycle))
}

fn state_before(state: &mut State, effects: &[Effect]) -> StateBefore {
    let digest = hex::encode(state.digest());
    let workloads = effects.iter().filter_map(|effect| state.workload(effect.workload()?));
    let queues: BTreeSet<_> = workloads.filter_map(|live| live.cluster_queue()).collect();
    let concerned: BTreeSet<_> =
        queues.iter().flat_map(|queue| state.quota_path(queue)).map(|holder| (holder.is_cohort, holder.name)).collect();
    let quotas = state.quota_holders().filter(|holder| concerned.contains(&(holder.is_cohort, holder.name.clone())));
    let quotas = quotas.map(|holder| QuotaView::of(&holder)).collect();
    StateBefore { seq: state.position().seq, digest, workloads: state.workload_count() as u64, quotas }
}
