//! How a workload's size has changed since it was admitted.

use usher_engine::model::{Amendment, Body, Effect, Input, Record, Reservation, Seq, Timestamp};
use usher_manifests::format_time;

use super::mentions::Mentions;
use super::{WhyEvicted, WhyGrown, evicted};
use crate::words::counted;
use crate::{Result, Scope};

#[derive(Default)]
struct Resizes {
    shrink: Option<Record>,
    growth: Option<WhyGrown>,
}

/// Its last shrink and its last growth, up to record `at`.
pub(super) fn latest(
    mentions: &Mentions,
    held: &Reservation,
    at: Seq,
    scope: &Scope,
) -> Result<(Option<WhyEvicted>, Option<WhyGrown>)> {
    let Resizes { shrink, growth } = read_back(mentions, held.at, at)?;
    let shrink = shrink.map(|record| evicted::explain(mentions, &record, scope));
    Ok((shrink.transpose()?.flatten(), growth))
}

pub(super) fn has_grown(mentions: &Mentions, held: &Reservation, at: Seq) -> Result<bool> {
    Ok(read_back(mentions, held.at, at)?.growth.is_some())
}

fn read_back(mentions: &Mentions, reserved_at: Timestamp, at: Seq) -> Result<Resizes> {
    // A release that no shrink explains can only have dropped added pods.
    let (mut found, mut release) = (Resizes::default(), None);
    for record in mentions.back_from(at)? {
        let record = record?;
        let cycle = match &record.body {
            _ if record.time < reserved_at || (found.shrink.is_some() && found.growth.is_some()) => break,
            Body::Input { input: Input::Adopt { .. }, .. } => break,
            Body::Cycle(cycle) => cycle,
            _ => continue,
        };
        for effect in cycle.effects.iter().filter(|effect| effect.workload() == Some(mentions.key)) {
            match effect {
                Effect::Admit { .. } => return Ok(found),
                Effect::Release { .. } => release = Some(cycle.number),
                Effect::Evict { .. } => release = None,
                Effect::Shrink(_) => {
                    release = None;
                    found.shrink.get_or_insert_with(|| record.clone());
                }
                Effect::Amend {
                    admission, why: why @ (Amendment::ScaledUp | Amendment::ScaledUpOnceChecked), ..
                } => {
                    let is_checked = *why == Amendment::ScaledUpOnceChecked;
                    let grown = || grown(cycle.number, record.time, admission.pods(), is_checked, release);
                    found.growth.get_or_insert_with(grown);
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

fn grown(cycle: u64, time: Timestamp, pods: u64, is_checked: bool, dropped_in: Option<u64>) -> WhyGrown {
    let size = counted(pods, "pod");
    let message = match dropped_in {
        Some(later) => format!(
            "cycle {cycle} gave it room for {size}, and cycle {later} dropped the added ones, \
             since an admission check or its queue refused them"
        ),
        None if is_checked => format!("cycle {cycle} gave it room for {size}, subject to its admission checks"),
        None => format!("cycle {cycle} grew it to {size}"),
    };
    WhyGrown { cycle, time: format_time(time), pods, dropped_in, message }
}
