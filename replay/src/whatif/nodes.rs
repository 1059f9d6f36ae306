//! What-ifs that add nodes, or take a domain away.

use std::collections::BTreeSet;
use std::sync::Arc;

use usher_engine::model::{Change, HOSTNAME_LABEL, Key, Kind, Name, Object, PODS, ResourceFlavor, Spec, has_labels};
use usher_manifests::format_amount;

use super::{AddedNodes, Plan, QuotaEdit, Variant};
use crate::history::{name_nodes, topologies};
use crate::lookup::subject;
use crate::resources::scarcity;
use crate::why::domain;
use crate::words::counted;
use crate::{Error, Result};

/// The most nodes that one what-if adds.
const NODE_LIMIT: u32 = 10_000;

impl Variant {
    /// The copies are ready, and fill new domains of the narrowest level, each as large as the model's own.
    pub(super) fn add_nodes(&mut self, AddedNodes { count, like, owner }: &AddedNodes, plan: &Plan) -> Result<()> {
        if *count > NODE_LIMIT {
            return Err(Error::invalid("addNodes", format!("{count} is past the limit of {NODE_LIMIT}"), "add fewer"));
        }
        let (nodes, key) = (plan.objects(Kind::Node), Key::global(like.as_str()));
        let unknown = || Error::not_found(Kind::Node, &key, plan.window.end.seq(), nodes.keys().copied().cloned());
        let model = *nodes.get(&key).ok_or_else(unknown)?;
        let Spec::Node(mut node) = model.spec.clone() else { return Err(unknown()) };
        (node.ready, node.cordoned) = (true, false);
        node.taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        let flavors = flavors_of(model, plan);
        let level = narrowest_level(model, &flavors, plan);
        let is_beside =
            |other: &&&Arc<Object>| level.is_some_and(|(label, value)| other.labels.get(label) == Some(value));
        let size = nodes.values().filter(is_beside).count().max(1);
        let names = (1..).map(|nth| Key::global(format!("{like}-new-{nth}"))).filter(|key| !nodes.contains_key(key));
        for (index, key) in names.take(*count as usize).enumerate() {
            let mut labels = model.labels.clone();
            labels.insert(HOSTNAME_LABEL.into(), key.name.clone());
            if let Some((label, value)) = level {
                labels.insert(label.clone(), format!("{value}-new-{}", index / size + 1).into());
            }
            self.opening.push(Change::Apply(Object { key, labels, spec: Spec::Node(node.clone()) }));
        }
        let domains =
            level.map(|(label, _)| counted((*count as usize).div_ceil(size) as u64, &format!("new {}", domain(label))));
        let within = domains.map(|domains| format!(", in {domains}")).unwrap_or_default();
        self.changes.push(format!("{} like {like} added{within}", counted(*count, "node")));
        if !plan.objects(Kind::HyperNode).is_empty() {
            self.notes.push("The new nodes join only the HyperNodes whose selectors match them.".to_owned());
        }
        let Some(owner) = owner else {
            let advice = "No quota grows with the new nodes, so they help only where nodes were short. Name their owner \
                          with --for to add their resources to its quota.";
            self.notes.extend((!flavors.is_empty() && *count > 0).then(|| advice.to_owned()));
            return Ok(());
        };
        let holder = self.holder(&QuotaEdit::of(owner), plan)?;

        let mut raises = Vec::new();
        for group in holder.resource_groups() {
            let own = group.flavors.iter().filter_map(|it| flavors.iter().find(|(name, _)| **name == it.flavor));
            // A flavor that names no label matches every node, and is the last resort.
            let Some((flavor, _)) = own.min_by_key(|(_, flavor)| flavor.node_labels.is_empty()) else { continue };
            for resource in group.resources.iter().filter(|resource| *resource != PODS) {
                let Some(&each) = node.allocatable.get(resource) else { continue };
                let nominal = Some(format!("+{}", format_amount(resource, i128::from(each) * i128::from(*count))));
                raises.push(QuotaEdit {
                    flavor: Some(flavor.to_string()),
                    resource: resource.to_string(),
                    nominal,
                    ..QuotaEdit::of(owner)
                });
            }
        }
        if raises.is_empty() {
            let problem = format!("{owner} has no quota in a flavor of the node {like}");
            return Err(Error::invalid(
                "addNodes",
                problem,
                "name another owner, or apply its manifest with that flavor",
            ));
        }
        raises.sort_by_key(|raise| scarcity(&raise.resource));
        raises.iter().try_for_each(|raise| self.edit_quota(raise, plan))
    }

    /// Its nodes are deleted at the fork, and nothing that is later said of them happens.
    pub(super) fn remove_domain(&mut self, name: &str, plan: &Plan) -> Result<()> {
        let gone = members(name, plan)?;
        let present =
            gone.iter().map(|node| Key::global(node.clone())).filter(|key| plan.fork.object(Kind::Node, key).is_some());
        for deletion in present.map(|key| Change::Delete { kind: Kind::Node, key }) {
            if !self.opening.contains(&deletion) {
                self.opening.push(deletion);
            }
        }
        let lines = plan.script.requests.iter().flat_map(|request| &request.lines);
        let is_gone = |(kind, key): (Kind, &Key)| kind == Kind::Node && gone.contains(&key.name);
        self.dropped.extend(lines.filter(|line| subject(&line.input).is_some_and(is_gone)).map(|line| line.seq));
        self.changes.push(format!("{name} is removed: {}", name_nodes(&plan.fork, &gone).0));
        Ok(())
    }
}

/// The nodes with a label, of a domain, or of that name.
fn members(name: &str, plan: &Plan) -> Result<BTreeSet<Name>> {
    let nodes = plan.objects(Kind::Node);
    let labelled = |label: &str, value: &str| -> BTreeSet<Name> {
        let members = nodes.values().filter(|node| node.labels.get(label).is_some_and(|own| own == value));
        members.map(|node| node.key.name.clone()).collect()
    };
    let mut found: BTreeSet<BTreeSet<Name>> = match name.split_once('=') {
        Some((label, value)) => {
            let levels = levels(plan).filter(|level| domain(level) == label).map(Name::as_str);
            levels.chain([label]).map(|label| labelled(label, value)).collect()
        }
        None => {
            let on_paths = topologies(&plan.fork)
                .map(|it| it.nodes.into_iter().filter(|it| it.path.iter().any(|value| value == name)));
            let itself = nodes.keys().filter(|key| key.name == name).map(|key| key.name.clone()).collect();
            let by_level = levels(plan).map(|level| labelled(level, name));
            on_paths.map(|members| members.map(|it| it.node).collect()).chain(by_level).chain([itself]).collect()
        }
    };
    found.retain(|members| !members.is_empty());
    let problem = match (found.pop_first(), found.is_empty()) {
        (Some(members), true) => return Ok(members),
        (Some(_), false) => format!("{name} names domains at several levels"),
        (None, _) => format!("no node is in the domain {name}"),
    };
    Err(Error::invalid("removeDomains", problem, "write LABEL=VALUE; `usher get nodes -o yaml` shows the labels"))
}

fn levels(plan: &Plan) -> impl Iterator<Item = &Name> {
    let of = |object| {
        if let &Object { spec: Spec::Topology(ref topology), .. } = object { &topology.levels[..] } else { &[] }
    };
    plan.objects(Kind::Topology).into_values().map(|object| &**object).flat_map(of)
}

fn flavors_of<'p>(node: &Object, plan: &'p Plan) -> Vec<(&'p Name, &'p ResourceFlavor)> {
    let matching = plan.objects(Kind::ResourceFlavor).into_values().filter_map(|object| {
        let Spec::ResourceFlavor(flavor) = &object.spec else { return None };
        let matches = has_labels(&node.labels, &flavor.node_labels);
        matches.then_some((&object.key.name, flavor))
    });
    matching.collect()
}

/// The node's label for the level above the host, unless a flavor selects by it.
fn narrowest_level<'n>(
    node: &'n Object,
    flavors: &[(&Name, &ResourceFlavor)],
    plan: &Plan,
) -> Option<(&'n Name, &'n Name)> {
    let level = levels(plan).filter(|level| *level != HOSTNAME_LABEL && node.labels.contains(level)).last()?;
    let is_selected = flavors.iter().any(|(_, flavor)| flavor.node_labels.contains(level));
    node.labels.iter().find(|(label, _)| *label == level && !is_selected)
}
