//! The JSON that the REST API and `-o json` give. These types are a contract, and the stored types are not.

/// Declares a view: camel-case JSON with a schema. `#[omit]` leaves a field out when it has its default value.
/// `as String` keeps a code open in the schema, so that a new one breaks no generated client.
macro_rules! view {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::view::view!(@fields [$(#[$attribute])*] $name [] $($fields)*);
    };
    (@fields $docs:tt $name:ident [$($done:tt)*] $(#[doc = $doc:literal])* #[omit] pub $field:ident: $type:ty $(as $schema:ty)?, $($rest:tt)*) => {
        $crate::view::view!(@fields $docs $name [
            $($done)* $(#[doc = $doc])* #[serde(default, skip_serializing_if = "crate::view::is_default")] $(#[schema(value_type = $schema)])? pub $field: $type,
        ] $($rest)*);
    };
    (@fields $docs:tt $name:ident [$($done:tt)*] $(#[doc = $doc:literal])* pub $field:ident: $type:ty $(as $schema:ty)?, $($rest:tt)*) => {
        $crate::view::view!(@fields $docs $name [$($done)* $(#[doc = $doc])* $(#[schema(value_type = $schema)])? pub $field: $type,] $($rest)*);
    };
    (@fields [$($docs:tt)*] $name:ident [$($done:tt)*]) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "camelCase")]
        $($docs)*
        pub struct $name { $($done)* }
    };
}
pub(crate) use view;

mod admission;
mod occupancy;
mod quota;
mod ranks;
mod record;
mod reservation;
mod workload;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Amounts, Seq};
use usher_manifests::{format_amount, format_time};
use usher_store::Point;
use utoipa::ToSchema;

use crate::codes::ReasonCode;

pub use admission::*;
pub use occupancy::*;
pub use quota::*;
pub use ranks::*;
pub use record::*;
pub use reservation::*;
pub use workload::*;

/// Quantities by resource, as people write them: `500m`, `8`, `96Gi`.
pub type Quantities = std::collections::BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor of the next page. A page may be short, or empty, and still have one.
    pub next: Option<String>,
    /// The record at which this was read.
    pub at: Seq,
}

view! {
    /// A record's number and chain hash, which vouch for the whole log up to it.
    pub struct HeadView {
        pub seq: u64,
        pub hash: String,
        /// The number of cycles so far.
        pub cycle: u64,
        #[omit]
        pub time: Option<String>,
    }
}

view! {
    pub struct Reason {
        /// A code for programs.
        pub reason: ReasonCode as String,
        pub message: String,
    }
}

impl HeadView {
    pub fn of(point: Point) -> HeadView {
        let time = (point.seq() > 0).then(|| format_time(point.position.time));
        HeadView { seq: point.seq(), hash: hex::encode(point.hash), cycle: point.position.cycle, time }
    }
}

impl From<crate::words::Words> for Reason {
    fn from((reason, message): crate::words::Words) -> Reason {
        Reason { reason, message }
    }
}

pub(crate) fn quantities(amounts: &Amounts) -> Quantities {
    amounts.iter().map(|(resource, &amount)| (resource.to_string(), format_amount(resource, amount.into()))).collect()
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
