//! The query parameters of reads.

use serde::{Deserialize, Deserializer, de};
use usher_engine::model::Seq;
use usher_replay::At;
use usher_replay::query::{ListQuery, LogQuery, OccupancyQuery, WorkloadQuery};
use utoipa::IntoParams;

/// Declares a query that also takes `at`, and refuses any other parameter.
macro_rules! query {
    ($name:ident $(for $question:ident)? { $($(#[doc = $doc:literal])* $field:ident: $type:ident,)* }) => {
        #[derive(Clone, Deserialize, IntoParams)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        #[into_params(parameter_in = Query)]
        pub(super) struct $name {
            /// A record number, `cycle:N`, an RFC 3339 time or `ago:10m`. The head if left out.
            #[serde(default, deserialize_with = "position")]
            #[param(value_type = Option<String>)]
            pub(super) at: Option<At>,
            $($(#[doc = $doc])* pub(super) $field: Option<$type>,)*
        }

        query!(@question $name [$($question)?] $($field)*);
    };
    (@question $name:ident [] $($field:ident)*) => {};
    (@question $name:ident [$question:ident] $($field:ident)*) => {
        impl From<$name> for $question {
            #[allow(clippy::needless_update, reason = "a query may offer only some of a question's fields")]
            fn from(query: $name) -> $question {
                $question { $($field: query.$field,)* ..$question::default() }
            }
        }
    };
}

query!(Position {});

query!(Explanation {
    /// Whether to look for fixes and a start time; true if left out.
    fixes: bool,
});

query!(Comparison {
    /// How many of the latest admissions to decide again, up to 1000; 50 if left out.
    admissions: usize,
});

query!(Workloads for WorkloadQuery {
    namespace: String,
    /// One state or several, with commas between.
    state: String,
    /// A LocalQueue, a ClusterQueue or a Volcano Queue.
    queue: String,
    /// Text that `namespace/name` contains, in any case.
    search: String,
    /// Text that the namespace contains.
    namespace_search: String,
    /// Text that the name of its LocalQueue or its ClusterQueue contains.
    queue_search: String,
    /// A ClusterQueue or a Volcano Queue, and no LocalQueue of that name.
    cluster_queue: String,
    /// What a Pending workload waits for, as `/v1/pending` names it.
    reason: String,
    /// From 1 to 5000; 500 if left out.
    limit: usize,
    /// The `next` of the page before.
    cursor: String,
});

query!(Objects for ListQuery {
    namespace: String,
    /// Text that the name contains, in any case.
    search: String,
    /// From 1 to 5000; 500 if left out.
    limit: usize,
    /// The `next` of the page before.
    cursor: String,
});

query!(Quotas for ListQuery {
    /// Text that the name contains, in any case.
    search: String,
    /// From 1 to 5000; 500 if left out.
    limit: usize,
    /// The `next` of the page before.
    cursor: String,
});

query!(Occupancy for OccupancyQuery {
    /// The first if left out.
    topology: String,
    /// If left out, an accelerator where there is one, and otherwise cpu.
    resource: String,
    /// The path of one domain, with slashes between its values.
    within: String,
    /// Keeps only the nodes that have the labels of this ResourceFlavor.
    flavor: String,
});

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Records {
    /// The records after this one.
    after: Option<Seq>,
    /// The `next` of the page before.
    cursor: Option<Seq>,
    /// The position of the first record.
    from: Option<String>,
    /// The position of the last record. It may also be spelt `at`.
    #[serde(alias = "at")]
    to: Option<String>,
    /// A kind of object, or `Cycle`.
    kind: Option<String>,
    namespace: Option<String>,
    /// `name` or `namespace/name`.
    object: Option<String>,
    action: Option<String>,
    sender: Option<String>,
    /// From 1 to 5000; 500 if left out.
    limit: Option<usize>,
}

impl From<Records> for LogQuery {
    fn from(Records { after, cursor, from, to, kind, namespace, object, action, sender, limit }: Records) -> LogQuery {
        LogQuery { after: after.max(cursor), from, to, kind, namespace, object, action, sender, limit }
    }
}

fn position<'de, D: Deserializer<'de>>(input: D) -> Result<Option<At>, D::Error> {
    let explain =
        |error: usher_replay::Error| de::Error::custom(format!("{error}; {}", error.hint().unwrap_or_default()));
    String::deserialize(input)?.parse().map(Some).map_err(explain)
}
