//! What scheduling reads of a pod, and the rules that match pods to nodes.

use serde::{Deserialize, Serialize};

use super::{Labels, Name, Resources, Span};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodTemplate {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    /// Pod-level resources, which replace the sum over containers.
    pub resources: Requirements,
    pub overhead: Resources,
    pub runtime_class: Option<Name>,
    pub node_rules: NodeRules,
    /// `terminationGracePeriodSeconds`.
    pub grace: Option<Span>,
    /// A hash of ports, preferred and pod affinity, and spread constraints; 0 if there are none.
    /// Pods that differ in them are not of one PodSet, and such workloads are not parked together.
    pub distinction: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Container {
    pub name: Name,
    pub resources: Requirements,
    /// An init container with `restartPolicy: Always`.
    pub sidecar: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

/// Which nodes a pod may run on.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeRules {
    pub selector: Labels,
    /// Required node affinity: one of the terms must match. Empty if there is none.
    pub affinity: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeTerm {
    pub labels: Vec<Expression>,
    /// `matchFields`, whose only key is `metadata.name`.
    pub fields: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Expression {
    pub key: Name,
    pub operator: Operator,
    pub values: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// A Kubernetes label selector. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Selector {
    pub labels: Labels,
    pub expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Toleration {
    /// Empty for every key.
    pub key: Name,
    /// `None` for the operator `Exists`.
    pub value: Option<Name>,
    /// `None` for every effect.
    pub effect: Option<TaintEffect>,
    /// `tolerationSeconds`.
    pub limit: Option<Span>,
}

impl NodeRules {
    /// Whether the selector and the required affinity accept this node. Taints are a separate question.
    pub fn selects(&self, node: &str, labels: &Labels) -> bool {
        let term_matches = |term: &NodeTerm| {
            // Kubernetes reads a term with no requirement as matching no node.
            !(term.labels.is_empty() && term.fields.is_empty())
                && term.labels.iter().all(|expression| expression.matches(labels))
                && term.fields.iter().all(|expression| expression.accepts(Some(node)))
        };
        has_labels(labels, &self.selector) && (self.affinity.is_empty() || self.affinity.iter().any(term_matches))
    }

    /// With the selector and the tolerations of `other` too, and with its affinity if it has one.
    pub(crate) fn with(&self, other: &NodeRules) -> NodeRules {
        let mut rules = self.clone();
        if !other.affinity.is_empty() {
            rules.affinity.clone_from(&other.affinity);
        }
        for (key, value) in other.selector.iter() {
            match self.selector.get(key) {
                None => rules.selector.insert(key.clone(), value.clone()),
                Some(own) if own == value => {}
                Some(_) => {
                    let both = Expression { key: key.clone(), operator: Operator::In, values: vec![value.clone()] };
                    rules.require(|term| term.labels.push(both.clone()));
                }
            }
        }
        let further = other.tolerations.iter().filter(|toleration| !self.tolerations.contains(toleration));
        rules.tolerations.extend(further.cloned());
        rules
    }

    /// Only on the nodes that are among these, or with `NotIn` that are not.
    pub fn by_name(mut self, operator: Operator, nodes: &[Name]) -> NodeRules {
        let named = Expression { key: Name::new_static("metadata.name"), operator, values: nodes.to_vec() };
        self.require(|term| term.fields.push(named.clone()));
        self
    }

    /// One of the terms must match, so each gets the requirement.
    fn require(&mut self, add: impl Fn(&mut NodeTerm)) {
        self.affinity.resize(self.affinity.len().max(1), NodeTerm::default());
        self.affinity.iter_mut().for_each(add);
    }

    /// The first taint that keeps this pod away, given further tolerations such as a flavor's.
    pub fn untolerated<'a>(&self, taints: &'a [Taint], further: &[Toleration]) -> Option<&'a Taint> {
        taints.iter().find(|taint| {
            taint.effect != TaintEffect::PreferNoSchedule
                && !self.tolerations.iter().chain(further).any(|toleration| toleration.tolerates(taint))
        })
    }
}

impl Expression {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(Name::as_str))
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        has_labels(labels, &self.labels) && self.expressions.iter().all(|expression| expression.matches(labels))
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}
