//! Finds the job that a pod or a PodGroup belongs to, through its owners.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use usher_engine::model::{Key, Name};
use usher_manifests::{JobKind, Unit};

use super::{Cluster, Object, PodOwner, Resource, text};

/// The longest chain of owners that is followed. A LeaderWorkerSet's is four.
const GENERATIONS: usize = 8;

/// An object's controller.
#[derive(Debug)]
pub(crate) struct Reference {
    api_version: Name,
    kind: Name,
    name: Name,
    uid: Name,
}

/// The workload that a job's pod belongs to, and the UID of the job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Traced {
    pub(crate) workload: Name,
    pub(crate) uid: Name,
}

impl Reference {
    pub(super) fn of(reference: &Value) -> Reference {
        let [api_version, kind, name, uid] =
            ["apiVersion", "kind", "name", "uid"].map(|key| text(&reference[key]).into());
        Reference { api_version, kind, name, uid }
    }

    fn is_to(&self, object: &Object) -> bool {
        self.uid == object.uid
    }

    fn is_of(&self, kind: &JobKind) -> bool {
        kind.is(&self.api_version, &self.kind)
    }
}

impl Cluster {
    /// `None` for a pod of no job, and until the watches have shown its owners.
    pub(crate) fn trace(&self, object: &Object) -> Option<Traced> {
        let PodOwner::Job { kind, traced } = &object.pod.as_ref()?.owner else { return None };
        let kind = self.job_kinds().find(|known| known.name() == kind)?;
        let label = |name: &str| object.json["metadata"]["labels"][name].as_str();
        // Its owners may go before it does, so a pod that has started goes by what it was told, unless it was adopted.
        if traced.is_some() && !object.controller.as_ref()?.is_of(kind) {
            return traced.clone();
        }
        let line = || std::iter::once(object).chain(self.ancestors(object).map(|ancestor| &**ancestor));
        let (name, uid) = match line().filter_map(|it| it.controller.as_ref()).find(|owner| owner.is_of(kind)) {
            Some(owner) => (&owner.name, &owner.uid),
            None if self.resource_of(line().last()?.controller.as_ref()?).is_some() => return None,
            None => {
                let key = Key::new(object.key.namespace.clone(), label(kind.job_label.as_ref()?)?);
                self.get(Resource::Job(kind), &key).map(|job| (&job.key.name, &job.uid))?
            }
        };
        let workload = match kind.unit {
            Unit::Group(index) => format!("{name}-{}", label(index)?.parse::<u32>().ok()?).into(),
            Unit::Whole | Unit::Pod => name.clone(),
        };
        Some(Traced { workload, uid: uid.clone() })
    }

    /// Its controller, that one's, and so on, for as long as the watches show them.
    pub(crate) fn ancestors<'c>(&'c self, object: &Object) -> impl Iterator<Item = &'c Arc<Object>> + use<'c> {
        std::iter::successors(self.controller_of(object), |child| self.controller_of(child)).take(GENERATIONS)
    }

    fn controller_of(&self, object: &Object) -> Option<&Arc<Object>> {
        let owner = object.controller.as_ref()?;
        let found = self.get(self.resource_of(owner)?, &Key::new(object.key.namespace.clone(), owner.name.clone()));
        found.filter(|found| owner.is_to(found))
    }

    fn resource_of(&self, owner: &Reference) -> Option<Resource> {
        let pod = (owner.api_version == "v1" && owner.kind == "Pod").then_some(Resource::Pod);
        pod.or_else(|| self.job_kinds().find(|kind| owner.is_of(kind)).map(Resource::Job))
    }
}
