//! Refuses a request that would leave cohorts, Volcano Queues or HyperNodes in a loop or too deep a chain.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{Problem, Refused};
use super::draft::Draft;
use crate::model::{HyperNodeMember, Key, Kind, Name, Spec};
use crate::rules::DEPTH_LIMIT;

pub(super) const KINDS: [Kind; 3] = [Kind::Cohort, Kind::VolcanoQueue, Kind::HyperNode];

/// `applied` are the request's objects of those kinds, each with the index of its change.
pub(super) fn check(draft: &Draft, applied: &[(usize, Kind, Key)]) -> Result<(), Refused> {
    for kind in KINDS {
        let ours: BTreeMap<&Name, usize> =
            applied.iter().filter(|(_, of, _)| *of == kind).map(|(index, _, key)| (&key.name, *index)).collect();
        let Some(any) = ours.first_key_value() else { continue };
        let refuse = |suspects: &[Name], problem| {
            let (name, &index) = suspects.iter().find_map(|name| ours.get_key_value(name)).unwrap_or(any);
            Refused { index, kind, key: Key::global((*name).clone()), problem }
        };
        let names: BTreeSet<&Name> =
            draft.state.catalog.all(kind).map(|object| &object.key.name).chain(ours.keys().copied()).collect();
        let mut parents: BTreeMap<&Name, &Name> = BTreeMap::new();
        for object in names.into_iter().filter_map(|name| draft.get(kind, &Key::global(name.clone()))) {
            for (child, parent) in edges(&object.key.name, &object.spec) {
                if let Some(first) = parents.insert(child, parent).filter(|&first| first != parent) {
                    let (new, known) = if ours.contains_key(parent) { (parent, first) } else { (first, parent) };
                    return Err(refuse(
                        std::slice::from_ref(new),
                        Problem::SecondParent { child: child.clone(), parent: known.clone() },
                    ));
                }
            }
        }
        for &start in parents.keys() {
            let ancestors = std::iter::successors(Some(start), |name| parents.get(name).copied());
            if ancestors.clone().nth(DEPTH_LIMIT).is_some() {
                let chain: Vec<Name> = ancestors.take(DEPTH_LIMIT + 1).cloned().collect();
                return Err(match loop_in(&chain) {
                    Some(names) => refuse(names, Problem::Loop(names.to_vec())),
                    None => refuse(&chain, Problem::TooDeep(DEPTH_LIMIT)),
                });
            }
        }
    }
    Ok(())
}

/// The pairs of child and parent that an object states.
fn edges<'a>(name: &'a Name, spec: &'a Spec) -> Vec<(&'a Name, &'a Name)> {
    match spec {
        Spec::Cohort(cohort) => cohort.parent.iter().map(|parent| (name, parent)).collect(),
        Spec::VolcanoQueue(queue) => queue.parent.iter().map(|parent| (name, parent)).collect(),
        Spec::HyperNode(node) => {
            let child = |member: &'a HyperNodeMember| {
                if let HyperNodeMember::HyperNode(child) = member { Some((child, name)) } else { None }
            };
            node.members.iter().filter_map(child).collect()
        }
        _ => Vec::new(),
    }
}

/// From the first name that comes twice to its second time.
fn loop_in(chain: &[Name]) -> Option<&[Name]> {
    (1..chain.len())
        .find_map(|end| chain[..end].iter().position(|name| *name == chain[end]).map(|start| &chain[start..=end]))
}
