//! What keeps a PodSet's pods away from other pods, in words.

use usher_engine::explain::{Conflict, KeptOff, MemberAccount};
use usher_engine::model::{HostPort, Key, Protocol};

use super::{Listed, RuledOutNodes, phrases};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::words::counted;

/// Clauses that each start with "; ", for the first of these that anything keeps apart.
pub(super) fn clauses<'a>(members: impl IntoIterator<Item = &'a MemberAccount>, scope: &Scope) -> String {
    let of = |member: &MemberAccount| {
        let own = member.own_conflict.iter().map(|conflict| match conflict {
            Conflict::Exclusive { level } => {
                format!("; each of its Jobs needs a {} of its own", phrases::domain(level))
            }
            _ => format!("; {} allows only one of its pods on a node", cause(conflict)),
        });
        let with_members = member
            .conflict_with_members
            .iter()
            .map(|conflict| format!("; {} keeps its PodSets from sharing a {}", cause(conflict), place(conflict)));
        let others = member.kept_off.iter().map(|KeptOff { conflict, nodes, by }| {
            let owner = |(is_outside, key): &(bool, Key)| {
                format!("{}{}", if *is_outside { "Pod " } else { "" }, scope.name(key))
            };
            let owners = phrases::some_of(&Listed::of(by, owner));
            format!("; {} keeps it off {}, because of {owners}", cause(conflict), counted(nodes.len() as u64, "node"))
        });
        own.chain(with_members).chain(others).collect::<String>()
    };
    members.into_iter().map(of).find(|clauses| !clauses.is_empty()).unwrap_or_default()
}

pub(super) fn ruled_out(KeptOff { conflict, nodes, .. }: &KeptOff) -> RuledOutNodes {
    let reason = match conflict {
        Conflict::HostPort(_) => ReasonCode::HostPort,
        Conflict::AntiAffinity { .. } => ReasonCode::PodAntiAffinity,
        Conflict::Exclusive { .. } => ReasonCode::ExclusiveTopology,
    };
    let message = format!("shut to it by {}, while other pods are there", cause(conflict));
    RuledOutNodes { reason, message, nodes: Listed::of(nodes, |node| node.to_string()) }
}

fn cause(conflict: &Conflict) -> String {
    match conflict {
        Conflict::HostPort(HostPort { port, protocol, .. }) => match protocol {
            Protocol::Tcp => format!("host port {port}"),
            Protocol::Udp => format!("host port {port}/UDP"),
            Protocol::Sctp => format!("host port {port}/SCTP"),
        },
        Conflict::AntiAffinity { .. } => format!("pod anti-affinity by {}", place(conflict)),
        Conflict::Exclusive { .. } => format!("exclusive topology by {}", place(conflict)),
    }
}

fn place(conflict: &Conflict) -> String {
    conflict.level().map_or_else(|| "node".to_owned(), |level| phrases::domain(level))
}
