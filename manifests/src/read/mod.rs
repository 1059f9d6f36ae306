//! Turns one document into entries.

mod api_version;
mod cluster;
mod config;
mod jobs;
mod kinds;
mod pod;
mod queue;
pub(crate) mod selector;
mod separation;
mod source;
mod status;
pub(crate) mod template;
pub(crate) mod topology;
mod unrendered;
mod volcano;
pub(crate) mod workload;

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashSet;
pub use jobs::{Children, JobKind, JobRole, Outline, Unit};
pub use kinds::is_job_kind;
pub(crate) use kinds::type_of;
use kinds::{Form, Type};
use source::Source;
pub(crate) use source::name_or_minted;
use usher_engine::model::{Change, Configuration, Key, Kind, Name, Owner, PodTemplate};

use crate::entry::{Entry, OwnedChanges, Reading};
use crate::text::{parse_kind, printable, syntax};
use crate::tree::{self, Field, Implied};
use crate::vocabulary::{DEFAULT, QUEUE_NAME};
use crate::{Names, Notice, Result, limits};

/// Templates that are remembered at once.
const SHARED_TEMPLATES: usize = 4096;

/// What reading carries from one object to the next.
pub(crate) struct Context {
    /// For objects that name no namespace.
    pub(crate) namespace: Name,
    /// For an object that has no name.
    pub(crate) name: Option<Name>,
    pub(crate) deleting: bool,
    /// Workloads made from replicas so far.
    pub(crate) replicas: usize,
    /// The size of the templates and labels that they repeat.
    pub(crate) copied: usize,
    /// The JobKinds that have been read.
    pub(crate) declared: Arc<Vec<JobKind>>,
    /// The object that is being read, if it is one more.
    declaration: Option<JobKind>,
    templates: HashSet<Arc<PodTemplate>>,
    /// Of the object that is being read.
    notices: Vec<Notice>,
}

impl Context {
    pub(crate) fn new() -> Context {
        let (declared, declaration, templates, notices) = Default::default();
        Context {
            namespace: DEFAULT.into(),
            name: None,
            deleting: false,
            replicas: 0,
            copied: 0,
            declared,
            declaration,
            templates,
            notices,
        }
    }

    /// Makes the JobKind that was just read, if one was, count for the rest of the input.
    fn declare(&mut self, root: Field<'_>) -> Result<()> {
        let Some(kind) = self.declaration.take() else { return Ok(()) };
        let declared = Arc::get_mut(&mut self.declared).expect("no object is being read");
        if declared.contains(&kind) {
            return Err(root.at("spec.kind").error("is declared twice"));
        }
        if declared.len() >= limits::JOB_KINDS {
            return Err(root
                .error(format!("the input is past the limit of {} JobKinds", limits::JOB_KINDS))
                .past_limit());
        }
        declared.push(kind);
        Ok(())
    }

    fn notice(&mut self, field: Field<'_>, message: impl Into<String>) {
        // Finding a field's path takes time in proportion to its object.
        let message = match self.notices.len().cmp(&limits::NOTICES) {
            Ordering::Less => message.into(),
            Ordering::Equal => "this and further settings of the object are not honoured, and not listed".to_owned(),
            Ordering::Greater => return,
        };
        let location = field.location();
        self.notices.push(Notice { location, object: String::new(), field: field.path(), message });
    }

    /// Reports `field` if it is set.
    fn unsupported(&mut self, field: Field<'_>, message: &str) {
        if field.has_content() {
            self.notice(field, message);
        }
    }

    /// Most workloads repeat a recent template, and then hold no copy of it.
    fn share(&mut self, template: PodTemplate) -> Arc<PodTemplate> {
        if let Some(shared) = self.templates.get(&template) {
            return Arc::clone(shared);
        }
        if self.templates.len() >= SHARED_TEMPLATES {
            self.templates.clear();
        }
        let shared = Arc::new(template);
        self.templates.insert(Arc::clone(&shared));
        shared
    }
}

/// Reads an object, or a list of them.
pub(crate) fn document(
    root: Field<'_>,
    implied: Implied<'_>,
    names: &mut Names,
    context: &mut Context,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    if !root.is_list() && !root.is_map() {
        let error = root.error("expected a Kubernetes object, with apiVersion and kind");
        return Err(error.with_hint("a YAML key ends with a colon and a plain space, and JSON takes no comments"));
    }
    let (api_version, kind) = (root.get("apiVersion").text()?, root.get("kind").text()?);
    unrendered::refuse(root, api_version, kind, implied.is_some())?;
    if let Some(items) = items_of(root, kind)? {
        let implied = tree::implied_by(api_version, kind);
        let mut items = items.items()?.filter(|item| item.is_present());
        return items.try_for_each(|item| document(item.as_document().root(), implied, names, context, entries));
    }
    if entries.len() >= limits::OBJECTS {
        return Err(root.error(format!("the input is past the limit of {} objects", limits::OBJECTS)).past_limit());
    }
    let (implied_version, implied_kind) = implied.unwrap_or_default();
    let api_version = if api_version.is_empty() { implied_version } else { api_version };
    let kind = if kind.is_empty() { implied_kind } else { kind };

    let label = |namespace: &str| format!("{} {}", printable(kind), shown_key(root, namespace)).trim().to_owned();
    let named =
        |error: crate::Error, namespace| if kind.is_empty() { error } else { error.in_object(label(namespace)) };
    let declared = Arc::clone(&context.declared);
    let Some((of_type, version)) = kinds::find(root, api_version, kind, &declared).map_err(|error| named(error, ""))?
    else {
        entries.push(foreign(root, kind));
        return Ok(());
    };
    let namespace = if of_type.layout().is_namespaced() { context.namespace.clone() } else { Name::default() };
    context.notices.clear();
    let mut entry = object(root, of_type, version, names, context).map_err(|error| named(error, &namespace))?;
    for notice in &mut entry.notices {
        notice.object = format!("{} {}", entry.identity.0, entry.identity.1);
    }
    entries.push(entry);
    drop(declared);
    context.declare(root).map_err(|error| named(error, ""))
}

/// Reads a timeline's `delete`.
pub(crate) fn deletion(field: Field<'_>, context: &Context) -> Result<Vec<Change>> {
    field.known("kind name namespace apiVersion")?;
    let (kind, name) = (field.get("kind"), field.get("name").require(syntax::name)?);
    let namespace = field.get("namespace").parse(syntax::short_name)?.unwrap_or(DEFAULT.into());
    let key = Key { namespace, name };
    let group = field.get("apiVersion").text()?;
    let kind_name = api_version::own_name(group, kind.text()?);
    let mut job_kinds = JobKind::built_in().iter().chain(context.declared.iter()).map(JobKind::name);
    if let Some(job) = job_kinds.find(|job| job.eq_ignore_ascii_case(kind_name)) {
        return Ok(vec![delete_owned(job, &key, 0)]);
    }
    Ok(match kind.require(|_| parse_kind(kind_name))? {
        // Its name does not tell whether it is an object or became a workload.
        Kind::Pod => vec![delete_owned("Pod", &key, 0), Change::Delete { kind: Kind::Pod, key }],
        kind if kind.is_namespaced() => vec![Change::Delete { kind, key }],
        kind => vec![Change::Delete { kind, key: Key::global(key.name) }],
    })
}

/// Refuses a change that would be too large a record.
pub(crate) fn check_size(root: Field<'_>, change: &Change) -> Result<()> {
    fn size(value: &impl serde::Serialize) -> usize {
        bincode::serde::encode_into_std_write(value, &mut std::io::sink(), bincode::config::standard())
            .unwrap_or(usize::MAX)
    }
    // Every value that is kept is short, so few of them cannot add up to the limit.
    let bytes = match change.stated() {
        _ if root.values() <= 256 => 0,
        Change::Apply(object) => size(object),
        Change::Submit { workload, observed } => size(&(workload, observed)),
        _ => 0,
    };
    if bytes <= limits::OBJECT_BYTES {
        return Ok(());
    }
    Err(root.error(format!("its {bytes} bytes are past the limit of {}", limits::OBJECT_BYTES)).past_limit())
}

fn items_of<'a>(root: Field<'a>, kind: &str) -> Result<Option<Field<'a>>> {
    if root.is_list() {
        return Ok(Some(root));
    }
    let is_list = kind == "List" || (kind.ends_with("List") && root.get("items").is_present());
    is_list.then(|| Ok(root.known("apiVersion kind metadata items")?.get("items"))).transpose()
}

fn object(root: Field<'_>, of_type: Type, version: &str, names: &mut Names, context: &mut Context) -> Result<Entry> {
    let mut source = Source::new(root, of_type.layout(), version, names, context)?;
    let mut kind = Name::new(of_type.own_name());
    let reading = match of_type.form {
        Form::ConfigMap => config::config_map(&mut source, &mut kind, context)?,
        Form::JobKind => {
            context.declaration = Some(jobs::declaration(&source)?);
            Reading::Skipped("it is used for the jobs that follow it in the same input, and is not stored".into())
        }
        _ if context.deleting => Reading::Plain(vec![removal(&source, of_type)?]),
        Form::Object(Kind::PodGroup, read) => {
            Reading::Part(OwnedChanges { changes: vec![source.apply(read(&source, context)?)?], outside: None })
        }
        Form::Object(_, read) => Reading::Plain(vec![source.apply(read(&source, context)?)?]),
        Form::Workload => match workload::read(&source, context)? {
            change if change.needs_default_queue() => {
                Reading::Unlabelled { changes: vec![change], why: jobs::why_unmanaged(&source) }
            }
            change => Reading::Workload(vec![change]),
        },
        Form::Pod => pod::read(&source, context)?,
        Form::Job(job) => jobs::read(job, &source, context)?,
    };
    let changes = match &reading {
        Reading::Plain(changes)
        | Reading::Workload(changes)
        | Reading::EachPod(changes)
        | Reading::Unlabelled { changes, .. } => &changes[..],
        Reading::Job(owned) | Reading::Part(owned) => &owned.changes,
        Reading::Skipped(_) => &[],
    };
    changes.first().map_or(Ok(()), |change| check_size(root, change))?;
    let notices = if changes.is_empty() { Vec::new() } else { std::mem::take(&mut context.notices) };
    let owners = source.owners();
    Ok(Entry { identity: (kind, source.key), location: root.location(), owners, reading, notices })
}

fn removal(source: &Source<'_>, of_type: Type) -> Result<Change> {
    let key = source.key.clone();
    Ok(match of_type.form {
        Form::Object(kind, _) => Change::Delete { kind, key },
        Form::Workload => Change::Delete { kind: Kind::Workload, key },
        Form::Pod if !pod::is_workload(source)? => Change::Delete { kind: Kind::Pod, key },
        _ => delete_owned(of_type.own_name(), &key, 0),
    })
}

fn delete_owned(kind: &str, key: &Key, keep: u32) -> Change {
    Change::DeleteOwned { namespace: key.namespace.clone(), owner: owner(kind, key), keep }
}

fn owner(kind: &str, key: &Key) -> Owner {
    Owner { kind: kind.into(), name: key.name.clone() }
}

fn singleton() -> Key {
    Key::global(Configuration::NAME)
}

/// An object of a kind that usher does not read.
fn foreign(root: Field<'_>, kind: &str) -> Entry {
    let metadata = root.get("metadata");
    let text = |field: Field<'_>| printable(field.lenient());
    let key = Key::new(text(metadata.get("namespace")), text(metadata.get("name").or(metadata.get("generateName"))));
    let why = if metadata.get("labels").get(QUEUE_NAME).has_content() {
        "it names a queue, but usher makes no workloads from this kind unless a JobKind before it declares it"
    } else {
        "usher does not read this kind"
    };
    let (location, reading) = (root.location(), Reading::Skipped(why.into()));
    Entry { identity: (printable(kind).into(), key), location, owners: Vec::new(), reading, notices: Vec::new() }
}

/// The key as it was written, for an object that may have no valid one. `namespace` is empty if its kind has none.
fn shown_key(root: Field<'_>, namespace: &str) -> String {
    let metadata = root.get("metadata");
    let name = metadata.get("name").or(metadata.get("generateName")).lenient();
    let stated = Some(metadata.get("namespace").lenient()).filter(|stated| !stated.is_empty() && !namespace.is_empty());
    if name.is_empty() { String::new() } else { printable(&Key::new(stated.unwrap_or(namespace), name).to_string()) }
}
