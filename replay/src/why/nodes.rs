//! The placer's account in words: why pods do not fit, and why they went where they did.

use std::ops::Bound;

use usher_engine::State;
use usher_engine::explain::{self, Account, Conflict, Exclusion, MemberAccount, PlacementTrial, Refusal, Trial};
use usher_engine::model::{Change, Key, Kind, Name, Object, Spec};

use super::{Blocker, DomainChoice, DomainRoom, Listed, NodeRoom, RuledOutNodes, fork, phrases, separation, shortage};
use crate::codes::ReasonCode;
use crate::view::strings;
use crate::words::{Words, counted};
use crate::{Scope, causes};

/// `None` if the pods fit these nodes now.
pub(super) fn blocker(
    state: &State,
    PlacementTrial { members, account }: &PlacementTrial,
    grows: bool,
    scope: &Scope,
) -> Option<Blocker> {
    let refusal = account.refusal?;
    let flavor = &members.first()?.1;
    let of = phrases::flavor("", flavor, " ");
    let each = || members.iter().zip(&account.members);
    let never = each().find(|((.., pods), member)| member.largest_on_empty.pods < u64::from(*pods));
    let now = each().find(|((.., pods), member)| member.largest.pods < u64::from(*pods));
    let named = |pod_set: &Name| if members.len() > 1 { format!("PodSet {pod_set}") } else { "it".to_owned() };
    let (reason, message) = match (&account.unplaceable, refusal, never.or(now)) {
        (Some(why), ..) => (ReasonCode::Unplaceable, phrases::unplaceable(why)),
        (None, Refusal::BudgetSpent, _) => (
            ReasonCode::PlacementBudgetSpent,
            format!("the search for {of}nodes ran out of steps, though a placement may exist"),
        ),
        (None, Refusal::DoesNotFit, Some(((pod_set, flavor, pods), member))) => {
            let (reason, lack) = shortage::lack(state, flavor, (*pods, grows), member, scope);
            (reason, format!("{} {}", named(pod_set), absent(state, flavor, member).unwrap_or(lack)))
        }
        (None, Refusal::DoesNotFit, None) => (
            ReasonCode::NoPlacement,
            format!(
                "each of its PodSets fits the free {of}nodes, but not all of them together{}{}{}",
                shortage::unusable(state, flavor, &account.members),
                separation::clauses(&account.members, scope),
                shortage::outside(&account.members)
            ),
        ),
    };
    let nodes = each().map(|((pod_set, flavor, pods), member)| room(state, pod_set, flavor, *pods, member)).collect();
    Some(Blocker { reason, message, flavor: Some(flavor.to_string()), nodes, ..Blocker::default() })
}

/// Of a workload that can never fit: `None` unless it could once every node is ready and uncordoned.
pub(super) fn out_of_use(state: &State, key: &Key) -> Option<Words> {
    const OUT_OF_USE: [&str; 3] =
        ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "node.kubernetes.io/unschedulable"];
    let mended = state.objects(Kind::Node, Bound::Unbounded).filter_map(|object| {
        let Spec::Node(old) = &object.spec else { return None };
        let mut node = old.clone();
        (node.ready, node.cordoned) = (true, false);
        node.taints.retain(|taint| !OUT_OF_USE.contains(&taint.key.as_str()));
        (node != *old).then(|| Change::Apply(Object { spec: Spec::Node(node), ..Object::clone(object) }))
    });
    let fork = fork::after(state, Some(mended.collect::<Vec<_>>()).filter(|changes| !changes.is_empty())?)?;
    let message = "the nodes that are not ready or cordoned could hold it, if they were back in use and had room";
    fork.never_fits(key).is_none().then(|| (ReasonCode::NodesOutOfUse, message.to_owned()))
}

pub(super) fn choices(trial: &Trial) -> Vec<DomainChoice> {
    let Some((pod_sets, Account { members, .. })) = &trial.nodes else { return Vec::new() };
    let view = |(pod_set, member): (&Name, &MemberAccount)| {
        let (reason, message) = choice(member, members.len() > 1);
        DomainChoice {
            pod_set: pod_set.to_string(),
            reason,
            message,
            level: member.level.as_ref().map(Name::to_string),
            candidates: member.candidates.iter().map(domain_room).collect(),
        }
    };
    pod_sets.iter().zip(members).map(view).collect()
}

/// `None` if the flavor has any node at all.
fn absent(state: &State, flavor: &str, member: &MemberAccount) -> Option<String> {
    if causes::has_no_nodes(state) {
        return Some(format!("needs nodes{}, and there are no Nodes", phrases::flavor(" of flavor ", flavor, "")));
    }
    let Spec::ResourceFlavor(spec) = &state.object(Kind::ResourceFlavor, &Key::global(flavor))?.spec else {
        return None;
    };
    let labels = phrases::joined(spec.node_labels.iter().map(|(label, value)| format!("{label}={value}")));
    let only_others = member.ruled_out.iter().map(|out| out.cause).eq([Exclusion::FlavorLabels]);
    (member.eligible_nodes == 0 && only_others)
        .then(|| format!("needs nodes of flavor {flavor}, and no Node has its labels ({labels})"))
}

fn choice(member: &MemberAccount, with_others: bool) -> Words {
    let (chosen, others): (Vec<_>, Vec<_>) = member.candidates.iter().partition(|room| room.chosen);
    let (Some(domain), Some(best)) = (member.level.as_deref().map(phrases::domain), chosen.first()) else {
        let words = match &member.own_conflict {
            Some(Conflict::Exclusive { level }) => {
                format!("each of its Jobs has a {} of its own", phrases::domain(level))
            }
            _ => "it asked for no level, so it took any nodes with room".to_owned(),
        };
        return (ReasonCode::NoLevel, words);
    };
    let name = phrases::path(&best.path);
    if chosen.len() > 1 {
        let why = if chosen.iter().chain(&others).any(|room| !room.spread.is_empty()) {
            "to fit beside its other PodSets".to_owned()
        } else {
            format!("since no one {domain} had room for all its pods")
        };
        return (ReasonCode::Spread, format!("it spans several {domain}s, {why}"));
    }
    let Some(next) = others.first() else {
        return (ReasonCode::OnlyFit, format!("{domain} {name} was the only one with room"));
    };
    let (other, has) = (phrases::path(&next.path), counted(next.pods, "pod"));
    if next.spread.is_empty() {
        (
            ReasonCode::OnlyFit,
            format!("{domain} {name} was the only one that held it; the runner-up, {other}, had room for {has}"),
        )
    } else if best.spread < next.spread {
        (ReasonCode::FewerDomains, format!("{domain} {name} held it more compactly than the runner-up, {other}"))
    } else if best.pods < next.pods {
        let own = counted(best.pods, "pod");
        (
            ReasonCode::TightestFit,
            format!(
                "{domain} {name} was the tightest fit, with room for {own}; the runner-up, {other}, had room for {}",
                next.pods
            ),
        )
    } else if best.pods == next.pods {
        (ReasonCode::Tie, format!("{domain} {name} had the same room as the runner-up, {other}, and won the tie"))
    } else if with_others {
        (ReasonCode::Together, format!("{domain} {name} suited its other PodSets too; the runner-up was {other}"))
    } else {
        (
            ReasonCode::TightestFit,
            format!("{domain} {name} had the nodes that it filled best; the runner-up was {other}"),
        )
    }
}

fn room(state: &State, pod_set: &str, flavor: &str, pods: u32, member: &MemberAccount) -> NodeRoom {
    let ruled_out = member.ruled_out.iter().map(|out| {
        let (reason, message) = shortage::ruled_out(state, flavor, out);
        let nodes = Listed { items: strings(&out.examples), total: out.nodes.into() };
        RuledOutNodes { reason, message, nodes }
    });
    NodeRoom {
        pod_set: pod_set.to_owned(),
        flavor: flavor.to_owned(),
        pods,
        level: member.required.as_ref().map(Name::to_string),
        largest: domain_room(&member.largest),
        largest_when_empty: domain_room(&member.largest_on_empty),
        eligible_nodes: member.eligible_nodes,
        ruled_out: ruled_out.chain(member.kept_off.iter().map(separation::ruled_out)).collect(),
    }
}

fn domain_room(room: &explain::DomainRoom) -> DomainRoom {
    DomainRoom { path: strings(&room.path), pods: room.pods, chosen: room.chosen }
}
