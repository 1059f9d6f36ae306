//! Writes one object at a time, and counts what that costs the API server.

use std::sync::Arc;

use serde_json::Value;
use usher_api::ClientError;

use crate::cluster::{Edit, Failure, Kubernetes, Object, Served, Write};

pub(super) struct Writer {
    pub(super) kubernetes: Kubernetes,
    /// Since the publisher last paused.
    pub(super) requests: u32,
}

/// Why something is to be tried again.
pub(super) enum Setback {
    Cluster(Failure),
    Usher(ClientError),
}

impl From<ClientError> for Setback {
    fn from(error: ClientError) -> Setback {
        Setback::Usher(error)
    }
}

impl Writer {
    pub(super) fn create(&mut self, served: &Arc<Served>, object: Value) -> Result<Arc<Object>, Setback> {
        self.requests += 1;
        self.kubernetes.create(served, object).map(Arc::new).map_err(Setback::Cluster)
    }

    /// Gives the object as it then is. After a deletion that is as it was.
    pub(super) fn edit(&mut self, target: &Arc<Object>, edit: Edit) -> Result<Arc<Object>, Setback> {
        self.requests += 1;
        let after = self.kubernetes.write_one(&Write { target: target.clone(), edit, note: None });
        Ok(after.map_err(Setback::Cluster)?.map_or_else(|| target.clone(), Arc::new))
    }
}

/// Whether merging `patch` would change nothing.
pub(super) fn is_merged(patch: &Value, object: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(name, field)| is_merged(field, &object[name])),
        _ => patch == object,
    }
}
