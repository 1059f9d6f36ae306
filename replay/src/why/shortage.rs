//! What the nodes lack for one PodSet, in words.

use usher_engine::State;
use usher_engine::explain::{Exclusion, MemberAccount, ResourceRoom, RuledOut, Shortage, Spare};
use usher_engine::model::{Amount, Key, Kind, PODS, Spec};
use usher_manifests::format_amount;

use super::{Listed, phrases, separation};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::resources::scarcity;
use crate::words::{Words, counted};

/// Reads on from the PodSet's name. With `grows`, the `pods` are added to some that run.
pub(super) fn lack(
    state: &State,
    flavor: &str,
    (pods, grows): (u32, bool),
    member: &MemberAccount,
    scope: &Scope,
) -> Words {
    let shortage = member.shortage.clone().unwrap_or_default();
    let (now, empty, bare) = (&member.largest, &member.largest_on_empty, &shortage.largest_on_bare);
    let reason = match u64::from(pods) {
        pods if empty.pods >= pods => ReasonCode::NoPlacement,
        pods if bare.pods >= pods => ReasonCode::OutsidePods,
        _ => ReasonCode::ExceedsNodes,
    };
    let (never, of) = (reason == ReasonCode::ExceedsNodes, phrases::flavor("", flavor, " "));
    let spare = |room: &ResourceRoom| match reason {
        ReasonCode::NoPlacement => room.now,
        ReasonCode::OutsidePods => room.on_empty,
        _ => room.on_bare,
    };
    let needs = counted(pods, if grows { "more pod" } else { "pod" });
    let when_empty = if grows { "with no other workload there" } else { "when empty" };

    let has_no_slots = |room: &ResourceRoom| room.resource == PODS && room.on_bare.most == 0;
    if member.eligible_nodes > 0 && shortage.resources.iter().any(has_no_slots) {
        let unusable = unusable(state, flavor, [member]);
        return (
            reason,
            format!("can use no {of}node{unusable}: none of the usable ones has `pods` in its status.allocatable"),
        );
    }
    if let Some(why) = too_large(&shortage, member.eligible_nodes).filter(|_| member.eligible_nodes > 0) {
        return (
            reason,
            format!("has pods too large for the usable {of}nodes{}: {why}", unusable(state, flavor, [member])),
        );
    }
    let sentence = match member.required.as_deref().map(phrases::domain) {
        _ if member.eligible_nodes == 0 => format!("can use no node{}", phrases::flavor(" of flavor ", flavor, "")),
        None if now.pods == 0 && !never => format!("finds no {of}node with room for any of its pods"),
        None if never && now.pods == bare.pods => {
            format!("needs {needs}, and the {of}nodes have room for only {}, even {when_empty}", bare.pods)
        }
        None if never => {
            format!(
                "needs {needs}, and the {of}nodes have room for {}, and for only {} {when_empty}",
                now.pods, bare.pods
            )
        }
        None => format!("needs {needs}, and the {of}nodes have room for {}", now.pods),
        Some(domain) => {
            let room = match now.pods {
                _ if never => format!("the largest {of}{domain} holds only {} even {when_empty}", bare.pods),
                0 => format!("no {of}{domain} has room for any"),
                most => format!("the roomiest {of}{domain}, {}, has room for {most}", phrases::path(&now.path)),
            };
            format!("needs {needs} in one {domain}, and {room}")
        }
    };
    let apart = separation::clauses([member], scope);
    // Where pods are kept apart, the scarcest resource may be no limit at all.
    let is_short = shortage.resources.iter().any(|room| spare(room).pods < u64::from(pods));
    let limiting = limiting(&shortage, spare, reason != ReasonCode::NoPlacement)
        .filter(|_| member.eligible_nodes > 0 && (is_short || apart.is_empty()))
        .unwrap_or_default();
    (reason, format!("{sentence}{}{apart}{limiting}{}", unusable(state, flavor, [member]), outside([member])))
}

/// " (2 nodes cordoned)", for the first of these that has any. Nodes of other flavors are no news, unless there are no
/// others.
pub(super) fn unusable<'a>(
    state: &State,
    flavor: &str,
    members: impl IntoIterator<Item = &'a MemberAccount>,
) -> String {
    let of = |member: &MemberAccount| {
        let news =
            member.ruled_out.iter().filter(|out| out.cause != Exclusion::FlavorLabels || member.eligible_nodes == 0);
        let parts: Vec<_> =
            news.map(|out| format!("{} {}", counted(out.nodes, "node"), ruled_out(state, flavor, out).1)).collect();
        (!parts.is_empty()).then(|| format!(" ({})", parts.join(", ")))
    };
    members.into_iter().find_map(of).unwrap_or_default()
}

/// For nodes outside the topology, names the labels that they lack.
pub(super) fn ruled_out(state: &State, flavor: &str, out: &RuledOut) -> Words {
    let (reason, message) = phrases::exclusion(out.cause);
    let lacking = || {
        let spec = |kind, name: &str| Some(&state.object(kind, &Key::global(name))?.spec);
        let Spec::ResourceFlavor(flavor) = spec(Kind::ResourceFlavor, flavor)? else { return None };
        let Spec::Topology(topology) = spec(Kind::Topology, flavor.topology.as_ref()?)? else { return None };
        let node = state.object(Kind::Node, &Key::global(out.examples.first()?.clone()))?;
        let labels =
            phrases::joined(topology.levels.iter().filter(|it| !node.labels.contains(it)).map(ToString::to_string));
        Some(format!("{message}, as {} has no label {labels}", node.key))
    };
    (reason, (out.cause == Exclusion::MissingLevel).then(lacking).flatten().unwrap_or(message.to_owned()))
}

/// For the first of these from which such pods take any room.
pub(super) fn outside<'a>(members: impl IntoIterator<Item = &'a MemberAccount>) -> String {
    let mut taken = members.into_iter().flat_map(|member| &member.shortage).map(|it| &it.taken_from_outside);
    let nodes = taken
        .find(|nodes| !nodes.is_empty())
        .map(|nodes| phrases::some_of(&Listed::of(nodes, |node| node.to_string())));
    nodes.map(|nodes| format!("; pods from outside the queues take room on {nodes}")).unwrap_or_default()
}

/// `None` unless some resource is more than any of the `nodes` has, or no one node has enough of them all.
fn too_large(shortage: &Shortage, nodes: u32) -> Option<String> {
    let everywhere = shortage.resources.iter().filter(|room| room.on_bare.short_nodes == nodes);
    let clauses: Vec<_> = everywhere
        .map(|room| match room.on_bare.most {
            0 => format!("each needs {}, and no node has any", each(room)),
            most => format!("each needs {}, and no node has more than {}", each(room), amount(room, most)),
        })
        .collect();
    if !clauses.is_empty() {
        return Some(clauses.join("; "));
    }
    let somewhere = shortage.resources.iter().filter(|room| room.on_bare.short_nodes > 0);
    (shortage.nodes_large_enough == 0 && !shortage.resources.is_empty())
        .then(|| format!("no one node has all of {}", phrases::joined(somewhere.map(each))))
}

/// The resource that is enough for the fewest pods. The one that people would take it to be is named only if not one
/// pod fits, and that `lasts`.
fn limiting(shortage: &Shortage, spare: impl Fn(&ResourceRoom) -> Spare, lasts: bool) -> Option<String> {
    let usual = shortage.resources.iter().map(|room| scarcity(&room.resource)).min()?;
    let room = shortage.resources.iter().min_by_key(|room| (spare(room).pods, scarcity(&room.resource)))?;
    let Spare { most, pods, .. } = spare(room);
    let most = if most == 0 { "any".to_owned() } else { format!("more than {}", amount(room, most)) };
    (scarcity(&room.resource) > usual || (lasts && pods == 0))
        .then(|| format!("; each pod needs {}, and no node has {most} to spare", each(room)))
}

fn each(room: &ResourceRoom) -> String {
    format!("{} of {}", amount(room, room.per_pod), room.resource)
}

fn amount(room: &ResourceRoom, amount: Amount) -> String {
    format_amount(&room.resource, amount.into())
}
