//! What a cluster adds to the pod templates of one namespace.

use std::collections::BTreeMap;

use super::pod::EffectivePod;
use crate::model::{Amounts, Configuration, LimitRange, Name, PodTemplate, Resources};
use crate::rules::Rules;

pub(crate) struct PodDefaults<'a> {
    pub(crate) ranges: Vec<&'a LimitRange>,
    /// By RuntimeClass.
    pub(crate) overheads: &'a BTreeMap<Name, Resources>,
    pub(crate) configuration: &'a Configuration,
    pub(crate) rules: Rules,
}

impl PodDefaults<'_> {
    /// What one pod takes of quota. `None` if that overflows.
    pub(crate) fn of_quota(&self, template: &PodTemplate) -> Option<Amounts> {
        self.apply_to(template).of_quota(self.configuration)
    }

    pub(super) fn apply_to<'a>(&'a self, template: &'a PodTemplate) -> EffectivePod<'a> {
        let of_class = template.runtime_class.as_ref().and_then(|class| self.overheads.get(class));
        let overhead = of_class.filter(|_| template.overhead.is_empty()).unwrap_or(&template.overhead);
        EffectivePod::new(template, overhead, &self.ranges, self.rules)
    }
}
