//! What a history shows, for choosing golden logs and for checking that they suffice.

use std::fmt::Debug;

use usher_engine::model::{Body, Effect, EvictionReason};

/// The reason of each effect in a record, or else its kind.
pub(crate) fn shown_by(body: &Body) -> Vec<String> {
    let Body::Cycle(cycle) = body else { return Vec::new() };
    let name = |effect: &Effect| match effect {
        Effect::Wait { reason, .. } => variant_name(reason),
        Effect::Amend { why, .. } => variant_name(why),
        Effect::Evict { eviction, .. } => match &eviction.reason {
            EvictionReason::Preempted { cause, .. } => variant_name(cause),
            EvictionReason::Deactivated(why) => variant_name(why),
            reason => variant_name(reason),
        },
        effect => variant_name(effect),
    };
    cycle.effects.iter().map(name).collect()
}

pub(crate) fn variant_name(value: &impl Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}
