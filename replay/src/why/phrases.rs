//! Amounts, levels and lists as people say them, and words for the reasons that only accounts have.

use usher_engine::explain::{Exclusion, Mismatch, OrderRule, Spared, Unplaceable, ViolatedRule, Violation};
use usher_engine::model::{CPU, HOSTNAME_LABEL, Level, Name, PODS, Span, TaintEffect, Timestamp};
use usher_manifests::{format_amount, format_quantity, format_span, format_time};

use super::Listed;
use crate::codes::ReasonCode;
use crate::words::Words;
use crate::{resources, volcano};

/// How many names a sentence holds.
const NAMED: usize = 3;

/// What one unit is called, if it has a name.
pub(super) fn unit(resource: &str) -> Option<&'static str> {
    resources::unit(resource).or((resource == CPU).then_some("CPU")).or((resource == PODS).then_some("pod"))
}

/// "95 GPUs", "500m CPU", "96Gi of memory".
pub(crate) fn amount(resource: &str, amount: i128) -> String {
    let number = format_amount(resource, amount);
    match unit(resource) {
        Some(unit) if number == "1" || number.ends_with('m') => format!("{number} {unit}"),
        Some(unit) => format!("{number} {unit}s"),
        None => format!("{number} of {resource}"),
    }
}

/// To the second, unless it is shorter.
pub(crate) fn duration(span: Span) -> String {
    format_span(if span.0 < 1000 { span } else { Span::seconds(span.0 / 1000) })
}

/// "rack" for `example.com/topology-rack`.
pub(crate) fn domain(level: &str) -> String {
    const KNOWN: [&str; 9] = ["rack", "block", "subblock", "zone", "region", "host", "clique", "spine", "leaf"];
    match level.rsplit(['/', '-', '.', '_']).next() {
        _ if level == HOSTNAME_LABEL => "node".to_owned(),
        Some(word) if KNOWN.contains(&word) => word.to_owned(),
        _ => format!("{level} domain"),
    }
}

pub(super) fn queue(name: &str, is_volcano: bool) -> String {
    format!("{} {name}", if is_volcano { "Queue" } else { "ClusterQueue" })
}

/// The flavor's name between two texts, or nothing under Volcano, which has no flavors.
pub(super) fn flavor(before: &str, flavor: &str, after: &str) -> String {
    if volcano::is_flavor(flavor) { String::new() } else { format!("{before}{flavor}{after}") }
}

pub(super) fn lender(cohort: &str, flavor: &str) -> String {
    match volcano::queue_name(cohort) {
        _ if !volcano::is_flavor(flavor) => format!("cohort {cohort}"),
        volcano::ROOT => "the cluster's unused capacity".to_owned(),
        parent => format!("Queue {parent}"),
    }
}

/// ", or at the latest 09:41", for pods that hold their room until they are reported stopped.
pub(super) fn at_the_latest(deadline: Option<Timestamp>) -> String {
    deadline.map(|time| format!(", or at the latest {}", format_time(time))).unwrap_or_default()
}

pub(super) fn path(path: &[Name]) -> String {
    path.join("/")
}

pub(super) fn level(level: &Level) -> String {
    match level {
        Level::Label(name) | Level::TierName(name) => name.to_string(),
        Level::Tier(tier) => format!("tier-{tier}"),
        Level::LowestTier => "lowest-tier".to_owned(),
        Level::Anywhere => "anywhere".to_owned(),
    }
}

/// "a, b and c".
pub(crate) fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let mut parts: Vec<String> = parts.into_iter().collect();
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

/// "a, b, c and 4 more".
pub(super) fn some_of(names: &Listed<String>) -> String {
    let shown = names.items.len().min(NAMED);
    let more = names.total - shown as u64;
    joined(names.items[..shown].iter().cloned().chain((more > 0).then(|| format!("{more} more"))))
}

pub(super) fn order_rule(rule: OrderRule) -> (ReasonCode, &'static str) {
    match rule {
        OrderRule::RoomHeldForIt => (ReasonCode::RoomHeldForIt, "its victims had stopped to make room for it"),
        OrderRule::HigherQueuePriority => (ReasonCode::HigherQueuePriority, "its Queue had the higher priority"),
        OrderRule::BelowItsMinimum => (ReasonCode::BelowItsMinimum, "the other already ran with its minimum of pods"),
        OrderRule::BorrowsLess => (ReasonCode::BorrowsLess, "it had less need to borrow"),
        OrderRule::WithinQuota => (ReasonCode::WithinQuota, "it stayed within its quota"),
        OrderRule::LowerShare => (ReasonCode::LowerShare, "its queue had the lower fair share"),
        OrderRule::LessRecentUsage => (ReasonCode::LessRecentUsage, "its LocalQueue had used less of late"),
        OrderRule::HigherPriority => (ReasonCode::HigherPriority, "it had the higher priority"),
        OrderRule::MoreUrgent => (ReasonCode::MoreUrgent, "its wait, size and expected run time made it more urgent"),
        OrderRule::QueuedEarlier => (ReasonCode::QueuedEarlier, "it was submitted earlier"),
        OrderRule::SmallerUid => (ReasonCode::SmallerUid, "they tied, and it had the smaller UID"),
        OrderRule::SubmittedEarlier => (ReasonCode::SubmittedEarlier, "it was submitted first"),
    }
}

pub(super) fn spared(why: Spared, is_volcano: bool) -> (ReasonCode, &'static str) {
    match why {
        Spared::PolicyIsNever if is_volcano => {
            (ReasonCode::PolicyIsNever, "Volcano's actions lack the preempt or reclaim that would take them")
        }
        Spared::NotBorrowing if is_volcano => (ReasonCode::NotBorrowing, "their Queue is within what it deserves"),
        Spared::PolicyIsNever => (ReasonCode::PolicyIsNever, "the preemption policy towards their queue is Never"),
        Spared::PriorityNotLower => (ReasonCode::PriorityNotLower, "their priority is not lower"),
        Spared::ClassNeverPreempts => {
            (ReasonCode::ClassNeverPreempts, "the preemptor's PriorityClass has preemptionPolicy: Never")
        }
        Spared::QueueNotReclaimable => (ReasonCode::QueueNotReclaimable, "their Queue has reclaimable: false"),
        Spared::NotPreemptable => (ReasonCode::NotPreemptable, "they are marked as not preemptable"),
        Spared::OnlyForAMinimum => {
            (ReasonCode::OnlyForAMinimum, "they are not evicted for pods above the preemptor's minimum")
        }
        Spared::NotBorrowing => (ReasonCode::NotBorrowing, "their queue is within its own quota"),
        Spared::QueueInactive => (ReasonCode::QueueInactive, "their queue is inactive"),
        Spared::PreemptorWouldBorrow => (ReasonCode::PreemptorWouldBorrow, "the preemptor would itself have to borrow"),
        Spared::ShareTooLow => (ReasonCode::ShareTooLow, "taking them would not make the shares fairer"),
        Spared::NotNeeded => (ReasonCode::NotNeeded, "the victims free enough without them"),
        Spared::WouldNotSuffice => (ReasonCode::WouldNotSuffice, "they could go, but that would not free enough"),
        Spared::TooYoung => (ReasonCode::TooYoung, "they have run for less than the policy's minRunTime"),
        Spared::AlreadyTaken => (ReasonCode::AlreadyTaken, "an earlier head of the cycle had them as victims"),
    }
}

pub(super) fn exclusion(cause: Exclusion) -> (ReasonCode, &'static str) {
    match cause {
        Exclusion::FlavorLabels => (ReasonCode::FlavorLabels, "not of this flavor"),
        Exclusion::MissingLevel => (ReasonCode::MissingLevel, "outside the topology"),
        Exclusion::NotReady => (ReasonCode::NotReady, "not ready"),
        Exclusion::Cordoned => (ReasonCode::Cordoned, "cordoned"),
        Exclusion::Selector => (ReasonCode::Selector, "ruled out by its node selector or affinity"),
        Exclusion::Taint => (ReasonCode::Taint, "tainted against it"),
        Exclusion::ExpiringTaint => (ReasonCode::ExpiringTaint, "with a taint that it tolerates only for a time"),
    }
}

pub(super) fn mismatch(mismatch: &Mismatch, flavor: &str) -> Words {
    match mismatch {
        Mismatch::NoTopology if volcano::is_flavor(flavor) => {
            (ReasonCode::NoTopology, "it asks for a topology, and there are no HyperNodes".to_owned())
        }
        Mismatch::MissingLevel(missing) if volcano::is_flavor(flavor) => (ReasonCode::MissingLevel, no_tier(missing)),
        Mismatch::UntoleratedTaint(taint) => {
            let value = if taint.value.is_empty() { String::new() } else { format!("={}", taint.value) };
            let effect = match taint.effect {
                TaintEffect::NoSchedule => "NoSchedule",
                TaintEffect::PreferNoSchedule => "PreferNoSchedule",
                TaintEffect::NoExecute => "NoExecute",
            };
            (ReasonCode::UntoleratedTaint, format!("it does not tolerate the taint {}{value}:{effect}", taint.key))
        }
        Mismatch::NodeSelector { key, wanted, has } => {
            (ReasonCode::NodeSelector, format!("it selects {key}={wanted}, and the flavor has {has}"))
        }
        Mismatch::NodeAffinity => {
            (ReasonCode::NodeAffinity, "its node affinity rules out the flavor's labels".to_owned())
        }
        Mismatch::NoTopology => (ReasonCode::NoTopology, "it asks for a topology, and the flavor has none".to_owned()),
        Mismatch::OnlyWithTopology => {
            (ReasonCode::OnlyWithTopology, "the flavor is only for workloads that ask for a topology".to_owned())
        }
        Mismatch::MissingLevel(missing) => {
            (ReasonCode::MissingLevel, format!("the flavor's topology has no level {}", level(missing)))
        }
        Mismatch::Disagrees { flavor, label } => (
            ReasonCode::FlavorsDisagree,
            format!("its node label {label} differs from that of {flavor}, which the same pods would get"),
        ),
        Mismatch::RunsElsewhere(flavor) => {
            (ReasonCode::RunsElsewhere, format!("it can only grow where it runs, in {flavor}"))
        }
    }
}

pub(super) fn unplaceable(why: &Unplaceable) -> String {
    match why {
        Unplaceable::NoTopology { flavor } => format!("flavor {flavor} has no topology"),
        Unplaceable::NoSuchLevel { flavor, level: missing } if volcano::is_flavor(flavor) => no_tier(missing),
        Unplaceable::NoSuchLevel { flavor, level: missing } => {
            format!("the topology of flavor {flavor} has no level {}", level(missing))
        }
        Unplaceable::UnevenSlices => "its slices do not divide its pods evenly, or their levels widen".to_owned(),
        Unplaceable::TooManyExclusiveJobs { limit } => {
            format!("a PodSet has more than {limit} Jobs with exclusive topology")
        }
        Unplaceable::Unpinnable => "its running pods are not in one domain that the new ones could join".to_owned(),
    }
}

fn no_tier(missing: &Level) -> String {
    format!("it requires one {} domain, and no HyperNode makes one", level(missing))
}

pub(super) fn violation(pod_set: &str, Violation { container, resource, value, bound, rule }: &Violation) -> String {
    let who = container.as_ref().map_or_else(|| "a pod".to_owned(), |container| format!("container {container}"));
    let broken = match rule {
        ViolatedRule::RequestAboveLimit => "above its own limit",
        ViolatedRule::AboveLimitRangeMax => "above the LimitRange's maximum",
        ViolatedRule::BelowLimitRangeMin => "below the LimitRange's minimum",
    };
    let (value, bound) = (format_quantity(resource, *value), format_quantity(resource, *bound));
    format!("{who} of PodSet {pod_set} asks for {value} of {resource}, {broken} of {bound}")
}
