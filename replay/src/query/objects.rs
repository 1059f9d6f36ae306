use std::ops::Bound;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use usher_engine::State;
use usher_engine::model::{Key, Kind, Name, Object, Spec};
use usher_manifests::{format_amount, render_object};

use super::{cursor_key, fill, is_found, page_size};
use crate::view::{Page, QuotaView, quantities};
use crate::{Error, Result, Scope};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListQuery {
    pub namespace: Option<String>,
    /// Text that the name contains.
    pub search: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

/// The object as a manifest, with what the engine knows of it under `status`.
pub fn object(state: &State, kind: Kind, key: &Key, scope: &Scope) -> Result<Value> {
    let at = state.position().seq;
    let Some(object) = state.object(kind, key).filter(|_| scope.sees(kind, key)) else {
        let known = state.objects(kind, Bound::Unbounded).map(|object| object.key.clone());
        return Err(Error::not_found(kind, key, at, known.filter(|known| scope.sees(kind, known))));
    };
    let mut manifest = with_status(state, object);
    manifest["at"] = at.into();
    Ok(manifest)
}

pub fn objects(state: &State, kind: Kind, query: &ListQuery, scope: &Scope) -> Result<Page<Value>> {
    let after = query.cursor.as_deref().map(cursor_key);
    let seen = state
        .objects(kind, after.as_ref().map_or(Bound::Unbounded, Bound::Excluded))
        .filter(|object| scope.sees(kind, &object.key));
    let matches = |key: &Key| {
        query.namespace.as_ref().is_none_or(|namespace| !kind.is_namespaced() || key.namespace == *namespace)
            && is_found(&key.name, query.search.as_ref())
    };
    let page = (page_size(query.limit)?, state.position().seq);
    fill(
        seen.map(Ok),
        page,
        |object| object.key.to_string(),
        |object| matches(&object.key).then(|| with_status(state, object)),
    )
}

/// Every cohort and ClusterQueue, Volcano's included, each tree depth first.
pub fn quotas(state: &State, query: &ListQuery) -> Result<Page<QuotaView>> {
    let skipped = query.cursor.as_deref().map_or(Ok(0), str::parse::<usize>);
    let skipped = skipped.map_err(|_| {
        Error::invalid("cursor", "it is not one that this list gave", "use the `next` of the page before")
    })?;
    let holders = state.quota_holders().zip(1usize..).skip(skipped).map(Ok);
    let matches = |name: &Name| is_found(name, query.search.as_ref());
    let page = (page_size(query.limit)?, state.position().seq);
    fill(
        holders,
        page,
        |(_, count)| count.to_string(),
        |(holder, _)| matches(&holder.name).then(|| QuotaView::of(holder)),
    )
}

fn with_status(state: &State, object: &Object) -> Value {
    let name = &object.key.name;
    let quota =
        |holder: Option<usher_engine::QuotaHolder>| holder.map(|holder| ("quota", json!(QuotaView::of(&holder))));
    let known = match object.kind() {
        Kind::ClusterQueue | Kind::VolcanoQueue => quota(state.quota_path(name).into_iter().next()),
        Kind::Cohort => quota(state.cohort(name)),
        Kind::Node => {
            let usage = state.node_usage(name);
            Some(("usage", json!({"placed": quantities(&usage.placed), "outside": quantities(&usage.outside)})))
        }
        Kind::LocalQueue => {
            let recent = state.recent_usage(&object.key);
            let amounts =
                recent.iter().map(|(resource, &thousandths)| (resource.to_string(), average(resource, thousandths)));
            (!recent.is_empty()).then(|| ("recentUsage", Value::Object(amounts.collect())))
        }
        _ => match &object.spec {
            Spec::SchedulingPolicy(policy) => Some(("governedQueues", json!(state.queues_under(policy)))),
            _ => None,
        },
    };
    let mut manifest = render_object(object);
    if let Some((field, value)) = known {
        manifest["status"][field] = value;
    }
    manifest
}

/// Half a GPU is worth showing, and half a byte is not.
fn average(resource: &str, thousandths: u128) -> Value {
    let thousandths = i128::try_from(thousandths).unwrap_or(i128::MAX);
    let is_small = resource != usher_engine::model::CPU && thousandths < 1_000_000 && thousandths % 1000 != 0;
    if is_small { format!("{thousandths}m") } else { format_amount(resource, thousandths / 1000) }.into()
}
