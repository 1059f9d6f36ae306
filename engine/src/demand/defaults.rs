//! What a cluster adds to the pod templates of one namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pod::EffectivePod;
use crate::model::{
    ActualPod, Amounts, Configuration, LimitRange, Name, NodeRules, PodTemplate, Resources, RuntimeClass,
};
use crate::rules::Rules;

pub(crate) struct PodDefaults<'a> {
    pub(crate) ranges: Vec<&'a LimitRange>,
    pub(crate) runtime_classes: &'a BTreeMap<Name, RuntimeClass>,
    pub(crate) configuration: &'a Configuration,
    pub(crate) rules: Rules,
}

impl PodDefaults<'_> {
    /// What one pod takes of quota. `None` if that overflows.
    pub(crate) fn of_quota(&self, template: &PodTemplate, actual: Option<&ActualPod>) -> Option<Amounts> {
        self.apply_to(template, actual).of_quota(self.configuration)
    }

    /// What these requests, to which no default is added, take of quota.
    pub(crate) fn quota_of(&self, requests: &Resources) -> Option<Amounts> {
        EffectivePod::new(&PodTemplate::default(), requests, &[], self.rules).of_quota(self.configuration)
    }

    /// The template with the node rules that its pods get.
    pub(crate) fn with_node_rules(&self, template: &Arc<PodTemplate>, actual: Option<&ActualPod>) -> Arc<PodTemplate> {
        let added = self.class_of(template).map(|class| &class.node_rules);
        let added = added.into_iter().chain(actual.map(|actual| &actual.node_rules));
        added.filter(|&rules| *rules != NodeRules::default()).fold(template.clone(), |template, rules| {
            Arc::new(PodTemplate { node_rules: template.node_rules.with(rules), ..PodTemplate::clone(&template) })
        })
    }

    pub(super) fn apply_to<'a>(&'a self, template: &'a PodTemplate, actual: Option<&ActualPod>) -> EffectivePod<'a> {
        let of_class = self.class_of(template).map(|class| &class.overhead);
        let overhead = of_class.filter(|_| template.overhead.is_empty()).unwrap_or(&template.overhead);
        let mut pod = EffectivePod::new(template, overhead, &self.ranges, self.rules);
        actual.into_iter().for_each(|actual| pod.raise_to(&actual.requests));
        pod
    }

    fn class_of(&self, template: &PodTemplate) -> Option<&RuntimeClass> {
        self.runtime_classes.get(template.runtime_class.as_ref()?)
    }
}
