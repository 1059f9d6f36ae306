//! The queue `default`, which owns the machines that `usher join` registers.

use std::collections::BTreeMap;
use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Change, Key, Kind, Name, Object, Spec};
use usher_manifests::{Names, Reader};

use crate::Problem;
use crate::wire::JOINED_LABEL;

const MANIFESTS: &str = include_str!("joined.yaml");

/// Makes the queue if there is no other, and moves its quota by what the request does to joined Nodes. An admin's own
/// edits therefore stay.
pub(super) fn follow_nodes(state: &State, changes: &mut Vec<Change>) -> Result<(), Problem> {
    let mut nodes: BTreeMap<&Key, Option<&Object>> = BTreeMap::new();
    for change in changes.iter() {
        match change {
            Change::Apply(object) if object.kind() == Kind::Node => _ = nodes.insert(&object.key, Some(object)),
            Change::Delete { kind: Kind::Node, key } => _ = nodes.insert(key, None),
            // The request has its own plans for the queues.
            Change::Apply(Object { spec: Spec::ClusterQueue(_), .. })
            | Change::Delete { kind: Kind::ClusterQueue, .. } => return Ok(()),
            _ => {}
        }
    }
    let is_joined = |object: &&Object| object.labels.contains(JOINED_LABEL);
    let stored = |key| state.object(Kind::Node, key).map(|node| &**node).filter(is_joined);
    let new: Vec<&Object> = nodes.values().flatten().copied().filter(is_joined).collect();
    let mut old: Vec<&Object> = nodes.keys().filter_map(|key| stored(key)).collect();
    let has_queues = [Kind::ClusterQueue, Kind::VolcanoQueue]
        .iter()
        .any(|&kind| state.objects(kind, Bound::Unbounded).next().is_some());
    let (mut added, mut gained) = (Vec::new(), new.clone());
    if has_queues {
        let queue = state.object(Kind::ClusterQueue, &Key::global("default")).map(|queue| &**queue).filter(is_joined);
        added.extend(queue.filter(|_| old != new).cloned());
    } else if !new.is_empty() {
        added = first_objects()?;
        added.retain(|object| state.object(object.kind(), &object.key).is_none());
        let others = state.objects(Kind::Node, Bound::Unbounded).filter(|node| !nodes.contains_key(&node.key));
        gained.extend(others.map(|node| &**node).filter(is_joined));
        old.clear();
    }
    for object in &mut added {
        let Spec::ClusterQueue(queue) = &mut object.spec else { continue };
        for group in &mut queue.groups {
            let quotas = group
                .flavors
                .iter_mut()
                .filter(|it| it.flavor == "joined")
                .flat_map(|it| it.quotas.iter_mut().zip(&group.resources));
            quotas.for_each(|(quota, it)| {
                quota.nominal = quota.nominal.saturating_add(sum(&gained, it) - sum(&old, it)).max(0)
            });
        }
    }
    changes.extend(added.into_iter().map(Change::Apply));
    Ok(())
}

fn first_objects() -> Result<Vec<Object>, Problem> {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("joined.yaml", MANIFESTS.as_bytes())?;
    let object =
        |item: usher_manifests::Item| if let Change::Apply(object) = item.change { Some(object) } else { None };
    Ok(reader.finish()?.items.into_iter().filter_map(object).collect())
}

fn sum(nodes: &[&Object], resource: &Name) -> i64 {
    let amount =
        |node: &&Object| if let Spec::Node(node) = &node.spec { node.allocatable.get(resource).copied() } else { None };
    nodes.iter().filter_map(amount).fold(0, i64::saturating_add)
}
