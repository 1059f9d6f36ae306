use usher_engine::{QuotaHolder, SlotUsage};
use usher_manifests::format_amount;

use super::Reason;
use crate::codes::QueueKind;
use crate::words;

view! {
    /// A ClusterQueue or a cohort with its quota as it stands.
    pub struct QuotaView {
        /// `ClusterQueue` or `Cohort`.
        pub kind: QueueKind as String,
        pub name: String,
        #[omit]
        pub parent: Option<String>,
        /// 0 for the root of a tree.
        pub depth: u32,
        #[omit]
        pub inactive: Option<Reason>,
        /// The fair-sharing share in thousandths. `null` for a borrower of weight 0, which is above all others.
        pub share: Option<u64>,
        /// Workloads that hold its quota; 0 for a cohort.
        pub running: u64,
        pub pending: u64,
        pub resources: Vec<ResourceQuota>,
    }
}

view! {
    pub struct ResourceQuota {
        pub flavor: String,
        pub resource: String,
        /// For a cohort, its own quota and all that its members lend.
        pub nominal: String,
        pub used: String,
        /// What it uses above `nominal`.
        pub borrowed: String,
        /// The unused part of `nominal` that others are using, or have left it unable to take.
        pub lent: String,
        /// What a workload could be given now.
        pub free: String,
        /// What it could use with the rest of its tree idle.
        pub maximum: String,
        /// Set if it uses more than its maximum, as after a quota cut or an adoption.
        #[omit]
        pub overdraft: Option<String>,
        #[omit]
        pub borrowing_limit: Option<String>,
        #[omit]
        pub lending_limit: Option<String>,
        /// `used` over `nominal`, in thousandths. `null` without nominal quota.
        pub used_thousandths: Option<u64>,
    }
}

impl QuotaView {
    pub fn of(holder: &QuotaHolder) -> QuotaView {
        QuotaView {
            kind: QueueKind::of(holder.is_cohort),
            name: holder.name.to_string(),
            parent: holder.parent.as_ref().map(ToString::to_string),
            depth: holder.depth,
            inactive: holder.inactive.as_ref().map(|why| words::inactivity(&holder.name, why).into()),
            share: holder.share.thousandths(),
            running: holder.holding as u64,
            pending: holder.waiting as u64,
            resources: holder.slots.iter().map(ResourceQuota::of).collect(),
        }
    }
}

impl ResourceQuota {
    pub(crate) fn of(slot: &SlotUsage) -> ResourceQuota {
        let text = |amount: i128| format_amount(&slot.resource, amount.max(0));
        ResourceQuota {
            flavor: slot.flavor.to_string(),
            resource: slot.resource.to_string(),
            nominal: text(slot.total),
            used: text(slot.used),
            borrowed: text(slot.used - slot.total),
            lent: text(slot.total - slot.used - slot.free),
            free: text(slot.free),
            maximum: text(slot.ceiling),
            overdraft: (slot.used > slot.ceiling).then(|| text(slot.used - slot.ceiling)),
            borrowing_limit: slot.borrowing_limit.map(text),
            lending_limit: (slot.kept > 0).then(|| text(slot.total - slot.kept)),
            used_thousandths: thousandths(slot.used, slot.total),
        }
    }
}

pub(crate) fn thousandths(part: i128, whole: i128) -> Option<u64> {
    part.saturating_mul(1000).checked_div(whole).map(|ratio| u64::try_from(ratio).unwrap_or(u64::MAX))
}
