//! What Volcano's Queues deserve, are guaranteed and are capable of, as quotas and limits.

use std::collections::BTreeMap;

use super::volcano::ROOT_QUEUE;
use crate::model::{Amount, CPU, MEMORY, Name, Quota, VolcanoQueue};

/// Each Queue's quota of a resource, of which the nodes have `total` if they are known.
///
/// With `binding`, a parent's limit holds whatever its children deserve: its own quota is negative by the excess.
pub(super) fn of<'a>(
    declared: &BTreeMap<&'a str, &'a VolcanoQueue>,
    children: &BTreeMap<&'a str, Vec<&'a str>>,
    resource: &Name,
    total: Option<Amount>,
    binding: bool,
) -> BTreeMap<&'a str, Quota> {
    let mut walk = Walk { declared, children, resource, total, binding, quotas: BTreeMap::new() };
    let orphans =
        children.iter().filter(|(parent, _)| !declared.contains_key(*parent)).flat_map(|(_, orphans)| orphans);
    for top in declared.keys().filter(|&&name| name == ROOT_QUEUE).chain(orphans) {
        walk.visit(top);
    }
    walk.quotas
}

struct Walk<'w, 'a> {
    declared: &'w BTreeMap<&'a str, &'a VolcanoQueue>,
    children: &'w BTreeMap<&'a str, Vec<&'a str>>,
    resource: &'w Name,
    total: Option<Amount>,
    binding: bool,
    quotas: BTreeMap<&'a str, Quota>,
}

impl<'a> Walk<'_, 'a> {
    /// Returns what the Queue deserves and what it is guaranteed, its children's included.
    fn visit(&mut self, name: &'a str) -> (Amount, Amount) {
        let (mut below, mut guaranteed_below): (Amount, Amount) = (0, 0);
        for child in self.children.get(name).into_iter().flatten() {
            let (deserved, guaranteed) = self.visit(child);
            (below, guaranteed_below) = (below.saturating_add(deserved), guaranteed_below.saturating_add(guaranteed));
        }
        let queue = self.declared[name];
        let guarantee = queue.guarantee.get(self.resource).copied().unwrap_or(0);
        let capability = self.capability(queue);
        let wanted = match name {
            ROOT_QUEUE => self.total.unwrap_or(below).min(capability.unwrap_or(Amount::MAX)),
            _ => queue.deserved.get(self.resource).copied().unwrap_or(0).max(guarantee).max(below),
        };
        let deserved = if self.binding { wanted.min(capability.unwrap_or(wanted)) } else { wanted.max(below) };
        if guaranteed_below > deserved {
            self.void_guarantees_below(name);
            guaranteed_below = 0;
        }
        let guaranteed = guarantee.max(guaranteed_below).min(deserved);
        let quota = Quota {
            nominal: deserved - below,
            borrowing_limit: capability.map(|capability| (capability - deserved).max(0)),
            lending_limit: Some(deserved - guaranteed),
        };
        self.quotas.insert(
            name,
            if name == ROOT_QUEUE { Quota { nominal: quota.nominal, ..Quota::default() } } else { quota },
        );
        (deserved, guaranteed)
    }

    /// Volcano takes a capability of no cpu or no memory as no limit.
    fn capability(&self, queue: &VolcanoQueue) -> Option<Amount> {
        let zero_is_unset = self.binding && (self.resource == CPU || self.resource == MEMORY);
        queue.capability.get(self.resource).copied().filter(|&amount| amount > 0 || !zero_is_unset)
    }

    /// Guarantees that cannot all be kept count only as deserved.
    fn void_guarantees_below(&mut self, name: &str) {
        for child in self.children.get(name).into_iter().flatten() {
            self.quotas.entry(child).and_modify(|quota| quota.lending_limit = None);
            self.void_guarantees_below(child);
        }
    }
}
