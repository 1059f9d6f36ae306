use serde::{Deserialize, Serialize};

use super::NameMap;

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";

/// What quota and nodes are counted in: thousandths for cpu, whole units for every other resource.
pub type Amount = i64;
pub type Amounts = NameMap<Amount>;
/// Exact quantities, as a pod template states them. They are rounded to amounts once per pod.
pub type Resources = NameMap<Quantity>;

/// A non-negative Kubernetes quantity. Like Kubernetes, it is exact to a billionth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Quantity {
    units: u64,
    nanos: u32,
}

impl Quantity {
    pub const NANOS_PER_UNIT: u128 = 1_000_000_000;
    pub const ZERO: Quantity = Quantity::whole(0);
    pub const ONE: Quantity = Quantity::whole(1);

    pub const fn whole(units: u64) -> Quantity {
        Quantity { units, nanos: 0 }
    }

    /// `None` past 2^63 - 1 units, the most that Kubernetes represents.
    pub fn from_nanos(nanos: u128) -> Option<Quantity> {
        let units = i64::try_from(nanos / Self::NANOS_PER_UNIT).ok()?.unsigned_abs();
        Some(Quantity { units, nanos: (nanos % Self::NANOS_PER_UNIT) as u32 })
    }

    pub fn as_nanos(self) -> u128 {
        u128::from(self.units) * Self::NANOS_PER_UNIT + u128::from(self.nanos)
    }

    /// Rounded up to an amount of `resource`; `None` if that is too large.
    pub fn amount(self, resource: &str) -> Option<Amount> {
        amount_of_nanos(resource, self.as_nanos())
    }
}

/// How many billionths of a unit one amount of `resource` is.
pub fn nanos_per_amount(resource: &str) -> u128 {
    if resource == CPU { Quantity::NANOS_PER_UNIT / 1000 } else { Quantity::NANOS_PER_UNIT }
}

pub(crate) fn amount_of_nanos(resource: &str, nanos: u128) -> Option<Amount> {
    Amount::try_from(nanos.div_ceil(nanos_per_amount(resource))).ok()
}
