//! An object's metadata.

use usher_engine::model::{Change, Key, Kind, Labels, Name, Object, Origin, Spec, Workload, WorkloadSpec};

use super::Context;
use super::api_version::own_name;
use crate::entry::Identity;
use crate::text::{near_miss, parse_time, suggest, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Names, Result, limits};

const WRITTEN_METADATA: [&str; 5] = ["name", "namespace", "annotations", "labels", "generateName"];

const USHER_ANNOTATIONS: &[&str] = &[
    RUNTIME,
    MAX_EXECUTION,
    TIME_LIMIT,
    MIN_TOTAL,
    REQUIRED_TOPOLOGY,
    PREFERRED_TOPOLOGY,
    UNCONSTRAINED_TOPOLOGY,
    TOPOLOGY_REQUEST,
    VOLCANO_QUEUE,
    GLOBAL_DEFAULT,
    OWNER,
    ASSEMBLED,
    POD_INDEX,
    OUTSIDE,
    DISTINCTION,
    VARYING_LABELS,
    EXCLUSIVE_TOPOLOGY,
    EXCLUSIVE_JOB_SIZE,
    DONE_RANKS,
    DEFAULT_QUEUE,
    DEFAULT_PRIORITY,
];

/// Labels and annotations of Kueue's, besides those that ask for placement, whose misspelling would go unseen.
const KUEUE_KEYS: &[&str] = &[
    QUEUE_NAME,
    PRIORITY_CLASS,
    MAX_EXEC_SECONDS,
    MIN_PARALLELISM,
    POD_GROUP_NAME,
    POD_GROUP_TOTAL,
    POD_GROUP_POD_INDEX,
    SLICE_SIZE,
    PODSET_GROUP,
    INDEX_OFFSET,
];

/// Labels and annotations that change what Kueue or Volcano decides, and what usher does instead.
const UNSUPPORTED_KEYS: &[(&str, &str)] = &[
    ("kueue.x-k8s.io/prebuilt-workload-name", "a prebuilt Workload is not used; the job gets one of its own"),
    ("kueue.x-k8s.io/admission-gated-by", "admission gates are not honoured; deactivate the workload to hold it"),
    ("kueue.x-k8s.io/priority-boost", "the boost is not added to the priority"),
    ("kueue.x-k8s.io/workload-allowed-resource-flavors", "every flavor of the queue may be chosen"),
    ("kueue.x-k8s.io/pod-group-fast-admission", "the group waits for all of its Pods"),
    ("kueue.x-k8s.io/pod-group-serving", "the group is treated as a batch group"),
    ("kueue.x-k8s.io/retriable-in-group", "a failed Pod may always be replaced"),
    ("kueue.x-k8s.io/job-completions-equal-parallelism", "a Job that starts small keeps its completions"),
];

/// An object of a known type whose key has been settled.
pub(super) struct Source<'a> {
    pub(super) root: Field<'a>,
    pub(super) metadata: Field<'a>,
    /// Such as `v1beta2`.
    pub(super) version: &'a str,
    pub(super) key: Key,
}

/// What reading metadata needs to know of an object's type.
pub(super) struct Layout {
    /// Its own top-level fields.
    pub(super) fields: &'static str,
    /// `None` for a workload, a job, a Pod or a ConfigMap.
    pub(super) kind: Option<Kind>,
}

impl Layout {
    pub(super) fn is_namespaced(&self) -> bool {
        self.kind.is_none_or(Kind::is_namespaced)
    }
}

impl<'a> Source<'a> {
    pub(super) fn new(
        root: Field<'a>,
        layout: Layout,
        version: &'a str,
        names: &mut Names,
        context: &mut Context,
    ) -> Result<Self> {
        // The REST API adds `at` to an object that it gives out.
        let metadata = root.known_in(&["apiVersion kind metadata", layout.fields, "status at"])?.get("metadata");
        check_metadata(metadata, context)?;
        let is_named = metadata.get("name").has_content();
        let name = match (layout.kind, &context.name) {
            (Some(Kind::Configuration), _) => super::singleton().name,
            (_, Some(name)) if !is_named => syntax::name(name).map_err(|cause| metadata.get("name").invalid(cause))?,
            (Some(Kind::Namespace), _) if is_named => metadata.get("name").require(syntax::short_name)?,
            _ if context.deleting => metadata.get("name").require(syntax::name)?,
            _ => name_or_minted(metadata, names)?,
        };
        // As with kubectl, a namespace on a kind that has none is passed over.
        let namespace = match layout.is_namespaced() {
            true => metadata.get("namespace").parse(syntax::short_name)?.unwrap_or_else(|| context.namespace.clone()),
            false => Name::default(),
        };
        Ok(Source { root, metadata, version, key: Key { namespace, name } })
    }

    /// The `spec`, which may have only the fields in `names`.
    pub(super) fn spec(&self, names: &'static str) -> Result<Field<'a>> {
        self.root.get("spec").known(names)
    }

    /// The `spec`, with the further fields of Kueue's `v1beta2` or else of its older versions.
    pub(super) fn versioned_spec(
        &self,
        names: &'static str,
        new: &'static str,
        old: &'static str,
    ) -> Result<Field<'a>> {
        self.root.get("spec").known_in(&[names, if self.is_legacy() { old } else { new }])
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.version != "v1beta2"
    }

    /// Whether it was read back from a cluster, and so has been through the cluster's webhooks and controllers.
    pub(super) fn is_dumped(&self) -> bool {
        self.metadata.get("resourceVersion").has_content()
    }

    /// An object or a template that this one holds, under the name `name`.
    pub(super) fn inner(&self, root: Field<'a>, name: Name) -> Source<'a> {
        let key = Key { namespace: self.key.namespace.clone(), name };
        Source { root, metadata: root.get("metadata"), version: self.version, key }
    }

    pub(super) fn status(&self) -> Field<'a> {
        self.root.get("status")
    }

    /// The condition of this type, which is absent if there is none.
    pub(super) fn condition(&self, name: &str) -> Option<Field<'a>> {
        self.status().get("conditions").contents().find(|condition| condition.get("type").lenient() == name)
    }

    /// The condition of this type, if it is true.
    pub(super) fn holding(&self, name: &str) -> Option<Field<'a>> {
        self.condition(name).filter(|condition| condition.get("status").lenient().eq_ignore_ascii_case("true"))
    }

    pub(super) fn label(&self, name: &'a str) -> Field<'a> {
        self.metadata.get("labels").get(name)
    }

    pub(super) fn annotation(&self, name: &'a str) -> Field<'a> {
        self.metadata.get("annotations").get(name)
    }

    pub(super) fn apply(&self, spec: Spec) -> Result<Change> {
        Ok(Change::Apply(Object { key: self.key.clone(), labels: self.labels()?, spec }))
    }

    pub(super) fn workload(&self, origin: Origin, spec: WorkloadSpec) -> Result<Workload> {
        Ok(Workload {
            key: self.key.clone(),
            uid: self.metadata.get("uid").parse(syntax::phrase)?,
            created: self.metadata.get("creationTimestamp").parse(parse_time)?,
            labels: self.labels()?,
            origin,
            spec,
        })
    }

    pub(super) fn owners(&self) -> Vec<Identity> {
        let owner = |reference: Field<'_>| {
            let text = |key| reference.get(key).lenient();
            let (kind, name) = match (own_name(text("apiVersion"), text("kind")), text("name")) {
                // A Deployment names its ReplicaSets after itself and a hash.
                ("ReplicaSet", name) => ("Deployment", name.rsplit_once('-').map_or(name, |(stem, _)| stem)),
                other => other,
            };
            (Name::new(kind), Key::new(self.key.namespace.clone(), name))
        };
        self.metadata.get("ownerReferences").contents().map(owner).collect()
    }

    fn labels(&self) -> Result<Labels> {
        self.metadata.get("labels").labels()
    }
}

/// The `name` of `parent`, or else one made from its `generateName`.
pub(crate) fn name_or_minted(parent: Field<'_>, names: &mut Names) -> Result<Name> {
    if let Some(name) = parent.get("name").parse(syntax::name)? {
        return Ok(name);
    }
    let minted = parent.get("generateName").parse(|prefix| syntax::name(&names.mint(prefix)))?;
    minted.ok_or_else(|| parent.get("name").error("is required").with_hint("set name or generateName"))
}

/// Servers add fields to metadata, so an unknown one is refused only if it looks like one that people write.
pub(super) fn check_metadata(metadata: Field<'_>, context: &mut Context) -> Result<()> {
    metadata.at_most(limits::ANNOTATIONS)?;
    for field in metadata.entries()? {
        if matches!(field.key(), "labels" | "annotations") {
            field.at_most(limits::ANNOTATIONS)?;
            field.entries()?.try_for_each(|entry| check_key(entry, field.key() == "labels", context))?;
        } else if !WRITTEN_METADATA.contains(&field.key())
            && let Some(meant) = near_miss(field.key(), WRITTEN_METADATA)
        {
            return Err(field.error("unknown field").with_hint(format!("did you mean \"{meant}\"?")));
        }
    }
    Ok(())
}

fn check_key(entry: Field<'_>, is_label: bool, context: &mut Context) -> Result<()> {
    let key = entry.key();
    let kueue_keys = || KUEUE_KEYS.iter().chain(PLACEMENT_ANNOTATIONS).copied();
    if key.starts_with("usher/") && !is_label && !USHER_ANNOTATIONS.contains(&key) && !BRIDGE_ANNOTATIONS.contains(&key)
    {
        return Err(entry.error("unknown annotation").with_hint(suggest(key, USHER_ANNOTATIONS.iter().copied())));
    } else if is_label && (USHER_ANNOTATIONS.contains(&key) || PLACEMENT_ANNOTATIONS.contains(&key)) {
        context.notice(entry, "has no effect as a label; make it an annotation");
    } else if !is_label && [PRIORITY_CLASS, MAX_EXEC_SECONDS].contains(&key) {
        context.notice(entry, "has no effect as an annotation; make it a label");
    } else if let Some((_, instead)) = UNSUPPORTED_KEYS.iter().find(|(unsupported, _)| *unsupported == key) {
        context.notice(entry, *instead);
    } else if key.contains("k8s.io/")
        && key.starts_with("ku")
        && !kueue_keys().any(|known| known == key)
        && let Some(meant) = near_miss(key, kueue_keys())
    {
        context.notice(entry, format!("has no effect; did you mean \"{meant}\"?"));
    }
    Ok(())
}
