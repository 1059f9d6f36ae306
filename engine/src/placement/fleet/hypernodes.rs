//! Volcano's HyperNodes as the levels of a topology.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use regex_lite::Regex;

use crate::model::{HOSTNAME_LABEL, HyperNode, HyperNodeMember, Labels, Level, Name, Object, Selector, Spec};

/// Only this many of the lowest tiers become levels, which is as many as a Kueue Topology may have.
const MOST_TIERS: usize = 16;

pub(crate) struct Hierarchy {
    /// Highest first.
    tiers: Vec<u32>,
    tier_names: BTreeMap<Name, u32>,
    /// By tier and then name. Of several that claim a member, the first gets it.
    groups: Vec<Group>,
    named_nodes: HashMap<Name, usize>,
    matchers: Vec<(usize, Matcher)>,
}

struct Group {
    name: Name,
    tier: u32,
    parent: Option<usize>,
}

enum Matcher {
    /// Every match holds `literal`, which is far quicker to look for.
    Pattern {
        literal: String,
        regex: Regex,
    },
    Labels(Selector),
}

impl Hierarchy {
    pub(crate) fn new(objects: &BTreeMap<Name, Arc<Object>>) -> Hierarchy {
        let specs = objects.iter().filter_map(|(name, object)| match &object.spec {
            Spec::HyperNode(spec) => Some((name, spec)),
            _ => None,
        });
        let mut specs: Vec<(&Name, &HyperNode)> = specs.collect();
        specs.sort_by_key(|(_, spec)| spec.tier);
        let tiers: BTreeSet<u32> = specs.iter().map(|(_, spec)| spec.tier).collect();
        let mut hierarchy = Hierarchy {
            tiers: tiers.into_iter().take(MOST_TIERS).rev().collect(),
            tier_names: specs.iter().rev().filter_map(|(_, spec)| Some((spec.tier_name.clone()?, spec.tier))).collect(),
            groups: specs
                .iter()
                .map(|&(name, spec)| Group { name: name.clone(), tier: spec.tier, parent: None })
                .collect(),
            named_nodes: HashMap::default(),
            matchers: Vec::new(),
        };
        let by_name: HashMap<&Name, usize> = specs.iter().enumerate().map(|(at, (name, _))| (*name, at)).collect();
        for (group, (_, spec)) in specs.iter().enumerate() {
            spec.members.iter().for_each(|member| hierarchy.claim(group, member, &by_name));
        }
        hierarchy
    }

    pub(crate) fn labels(&self) -> Vec<Name> {
        let label = |tier: &u32| match self.tier_names.iter().find(|(_, named)| *named == tier) {
            Some((name, _)) => name.clone(),
            None => format!("tier-{tier}").into(),
        };
        self.tiers.iter().map(label).chain([HOSTNAME_LABEL.into()]).collect()
    }

    pub(crate) fn depth_of(&self, level: &Level) -> Option<usize> {
        let at_most = |limit: u32| self.tiers.iter().position(|&tier| tier <= limit).map(|at| at + 1);
        match level {
            Level::Tier(limit) => at_most(*limit),
            Level::TierName(name) => at_most(*self.tier_names.get(name)?),
            // With no HyperNodes this is the host, so that a mere preference keeps nothing waiting.
            Level::LowestTier => Some(self.tiers.len().max(1)),
            Level::Label(_) | Level::Anywhere => None,
        }
    }

    /// The node's highest ancestor within each tier, or an empty name where it has none, and then its hostname.
    pub(crate) fn path(&self, node: &Name, labels: &Labels) -> Vec<Name> {
        let named = self.named_nodes.get(node).copied();
        let mut earlier = self.matchers.iter().take_while(|(group, _)| named.is_none_or(|named| *group < named));
        let leaf = earlier.find(|(_, matcher)| matcher.matches(node, labels)).map(|(group, _)| *group).or(named);

        let mut path = vec![Name::default(); self.tiers.len()];
        // Counting the steps keeps a loop from hanging us.
        for group in std::iter::successors(leaf, |&group| self.groups[group].parent).take(4 * MOST_TIERS) {
            let Group { name, tier, .. } = &self.groups[group];
            path[..self.tiers.partition_point(|level| level >= tier)].fill(name.clone());
        }
        path.push(labels.get(HOSTNAME_LABEL).unwrap_or(node).clone());
        path
    }

    fn claim(&mut self, group: usize, member: &HyperNodeMember, by_name: &HashMap<&Name, usize>) {
        match member {
            HyperNodeMember::Node(name) => {
                self.named_nodes.entry(name.clone()).or_insert(group);
            }
            HyperNodeMember::NodesMatching(pattern) => {
                if let Ok(regex) = Regex::new(pattern) {
                    self.matchers.push((group, Matcher::Pattern { literal: leading_literal(pattern), regex }));
                }
            }
            HyperNodeMember::NodesLabelled(selector) => self.matchers.push((group, Matcher::Labels(selector.clone()))),
            HyperNodeMember::HyperNode(name) => {
                if let Some(&child) = by_name.get(name) {
                    self.groups[child].parent.get_or_insert(group);
                }
            }
        }
    }
}

impl Matcher {
    fn matches(&self, node: &str, labels: &Labels) -> bool {
        match self {
            Matcher::Pattern { literal, regex } => node.contains(literal.as_str()) && regex.is_match(node),
            Matcher::Labels(selector) => selector.matches(labels),
        }
    }
}

fn leading_literal(pattern: &str) -> String {
    if pattern.contains('|') {
        return String::new();
    }
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    let mut literal: String = pattern.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').collect();
    if pattern[literal.len()..].starts_with(['?', '*', '{', '+']) {
        literal.pop();
    }
    literal
}
