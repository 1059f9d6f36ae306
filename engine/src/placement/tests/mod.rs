//! Builders for clusters and PodSets.

mod accounts;
mod exhaustive;
mod hypernodes;
mod incremental;
mod nodes;
mod ranks;
mod replacement;
mod shapes;

use std::sync::Arc;

use super::{Effort, Fleet, Gang, Kept, Member, Refusal};
use crate::model::*;

const GPU: &str = "gpu";
const HOST: &str = HOSTNAME_LABEL;
const FLAVOR: &str = "default";
const TOPOLOGY: &str = "datacenter";

#[derive(Clone, Debug)]
struct Pods {
    flavor: Name,
    count: u32,
    per_pod: Amounts,
    rules: NodeRules,
    request: TopologyRequest,
    kept: Option<(Placement, Vec<Name>)>,
}

fn pods(count: u32, gpus: Amount) -> Pods {
    let per_pod = [(GPU, gpus), (PODS, 1)].into_iter().collect();
    Pods { flavor: FLAVOR.into(), count, per_pod, rules: NodeRules::default(), request: Default::default(), kept: None }
}

impl Pods {
    fn required(mut self, label: &str) -> Pods {
        self.request.compactness = Some(Compactness::Required(level(label)));
        self
    }

    fn preferred(mut self, label: &str) -> Pods {
        self.request.compactness = Some(Compactness::Preferred(level(label)));
        self
    }

    fn sliced(mut self, label: &str, size: u32) -> Pods {
        self.request.slices.push(Slice { level: level(label), size });
        self
    }

    fn grouped(mut self) -> Pods {
        self.request.group = Some("group".into());
        self
    }

    fn selecting(mut self, label: &str, value: &str) -> Pods {
        self.rules.selector.insert(label.into(), value.into());
        self
    }

    fn of_flavor(self, flavor: &str) -> Pods {
        Pods { flavor: flavor.into(), ..self }
    }

    fn keeping(self, placement: &Placement, failed: &[&str]) -> Pods {
        Pods { kept: Some((placement.clone(), failed.iter().map(|&node| node.into()).collect())), ..self }
    }

    /// As if they had been placed on these nodes.
    fn on(&self, runs: &[(&str, u32)]) -> Placement {
        let runs = runs.iter().map(|&(node, pods)| Run::new(node.into(), pods, Vec::new())).collect();
        Placement { levels: vec![HOST.into()], per_pod: self.per_pod.clone(), runs }
    }
}

fn level(label: &str) -> Level {
    Level::Label(label.into())
}

fn gang(sets: &[Pods]) -> Gang<'_> {
    let members = sets.iter().map(|set| Member {
        flavor: &set.flavor,
        count: set.count,
        per_pod: &set.per_pod,
        rules: &set.rules,
        request: Some(&set.request),
        pods: None,
        kept: set.kept.as_ref().map(|(placement, failed)| Kept { placement, failed }),
    });
    Gang { members: members.collect(), whole: None, lasting: false }
}

fn object(name: &str, spec: Spec) -> Object {
    Object { key: Key::global(name), labels: Labels::new(), spec }
}

fn topology(name: &str, levels: &[&str]) -> Object {
    object(name, Spec::Topology(Topology { levels: levels.iter().map(|&level| level.into()).collect() }))
}

fn flavor(name: &str, topology: &str) -> Object {
    let (node_labels, topology) = (Labels::new(), Some(topology.into()));
    object(
        name,
        Spec::ResourceFlavor(ResourceFlavor { node_labels, node_taints: vec![], tolerations: vec![], topology }),
    )
}

/// `path` is `block/rack/host`, or the end of that.
fn node(path: &str, gpus: Amount) -> Object {
    node_with(path, gpus, |_| {})
}

fn node_with(path: &str, gpus: Amount, change: impl FnOnce(&mut Node)) -> Object {
    let labels: Labels = [HOST, "rack", "block"].into_iter().zip(path.rsplit('/').map(Name::from)).collect();
    let mut node =
        Node { allocatable: [(GPU, gpus), (PODS, 110)].into_iter().collect(), ready: true, ..Node::default() };
    change(&mut node);
    Object { key: Key::global(labels.get(HOST).unwrap().clone()), labels, spec: Spec::Node(node) }
}

fn cluster(levels: &[&str], nodes: &[(&str, Amount)]) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.apply(topology(TOPOLOGY, levels));
    fleet.apply(flavor(FLAVOR, TOPOLOGY));
    nodes.iter().for_each(|&(path, gpus)| fleet.apply(node(path, gpus)));
    fleet
}

fn racks(nodes: &[(&str, Amount)]) -> Fleet {
    cluster(&["rack", HOST], nodes)
}

impl Fleet {
    fn apply(&mut self, object: Object) {
        self.update(object.kind(), &object.key.name.clone(), Some(&Arc::new(object)));
        self.refresh();
    }

    fn delete(&mut self, kind: Kind, name: &str) {
        self.update(kind, &name.into(), None);
        self.refresh();
    }

    fn admit(&mut self, set: &Pods) -> Placement {
        let placement = self.working_nodes().place(&gang(std::slice::from_ref(set)), Effort::Tight).unwrap().remove(0);
        self.charge(&placement);
        placement
    }

    fn show(&self, sets: &[Pods]) -> String {
        self.show_gang(&gang(sets))
    }

    /// The runs of each PodSet as `a:2 b:1 | c:4`, or the refusal.
    fn show_gang(&self, gang: &Gang) -> String {
        let outcome = self.working_nodes().place(gang, Effort::Tight);
        assert_eq!(self.working_nodes().can_place(gang), outcome.is_ok());
        match outcome {
            Ok(placements) => placements.iter().map(show).collect::<Vec<_>>().join(" | "),
            Err(refusal) => format!("{refusal:?}"),
        }
    }
}

fn show(placement: &Placement) -> String {
    placement.runs.iter().map(|run| format!("{}:{}", run.node, run.pods)).collect::<Vec<_>>().join(" ")
}
