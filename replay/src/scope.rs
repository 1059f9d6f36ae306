use std::collections::BTreeSet;
use std::sync::Arc;

use usher_engine::model::{Key, Kind, Name};

/// The namespaces that a reader may see. What has no namespace is open to all. The default sees everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope(Option<Arc<BTreeSet<Name>>>);

impl Scope {
    /// Stands in for the name of a workload that the reader may not see.
    pub const HIDDEN: &str = "(another namespace)";

    pub fn of(namespaces: impl IntoIterator<Item = impl Into<Name>>) -> Scope {
        Scope(Some(Arc::new(namespaces.into_iter().map(Into::into).collect())))
    }

    /// Only this namespace, if the reader may see it.
    pub(crate) fn within(&self, namespace: &str) -> Scope {
        Scope::of(self.sees(Kind::Workload, &Key::new(namespace, "")).then_some(namespace))
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_none()
    }

    pub fn sees(&self, kind: Kind, key: &Key) -> bool {
        let namespace = if kind == Kind::Namespace { &key.name } else { &key.namespace };
        namespace.is_empty() || self.0.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }

    /// `namespace/name`, or [`Scope::HIDDEN`].
    pub(crate) fn name(&self, workload: &Key) -> String {
        if self.sees(Kind::Workload, workload) { workload.to_string() } else { Scope::HIDDEN.to_owned() }
    }
}
