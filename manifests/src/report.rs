//! What reading gives back.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use usher_engine::Applied;
use usher_engine::model::{Change, Key, Kind};

/// The changes that some input asks for, in order, and what was left out of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub items: Vec<Item>,
    pub notices: Vec<Notice>,
    pub skipped: Vec<Skipped>,
    pub unlabelled: Vec<Unlabelled>,
}

/// A job that names no queue. Its changes are among the items, and its request decides whether they count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unlabelled {
    /// What its first change is of.
    pub subject: Option<(Kind, Key)>,
    /// What to say if it is passed over.
    pub skipped: Skipped,
    /// What to say if it is queued.
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub change: Change,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    /// Counts from 1.
    pub line: Option<u32>,
}

/// A setting that affects scheduling and is not honoured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub location: Location,
    /// Its kind and name, such as `Job team-a/train`.
    pub object: String,
    pub field: String,
    pub message: String,
}

/// An object that gave no change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub kind: String,
    pub name: String,
    pub location: Location,
    pub why: String,
}

/// Why input was refused. It displays as one line, with the hint last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    location: Location,
    object: Option<String>,
    field: Option<String>,
    message: String,
    hint: Option<String>,
    is_limit: bool,
}

impl Batch {
    /// Moves what there is to say of each unlabelled job to `notices` or `skipped`, by what its request did.
    pub fn conclude(&mut self, applied: &[Applied]) {
        if self.unlabelled.is_empty() {
            return;
        }
        let taken: HashSet<_> = applied.iter().map(|applied| (applied.kind, &applied.key)).collect();
        for Unlabelled { subject, skipped, notices } in self.unlabelled.drain(..) {
            match subject.is_some_and(|(kind, key)| taken.contains(&(kind, &key))) {
                true => self.notices.extend(notices),
                false => self.skipped.push(skipped),
            }
        }
    }
}

impl Error {
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// The kind and name, such as `ClusterQueue team-a`.
    pub fn object(&self) -> Option<&str> {
        self.0.object.as_deref()
    }

    /// The path within the object, such as `spec.podSets[0].count`.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Whether the input is past one of the [`limits`](crate::limits), as opposed to malformed.
    pub fn is_limit(&self) -> bool {
        self.0.is_limit
    }

    /// The displayed line without the hint.
    pub fn summary(&self) -> String {
        let location = self.location().to_string();
        let parts = [Some(location.as_str()), self.object(), self.field(), Some(self.message())];
        parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
    }

    pub(crate) fn new(location: Location, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details { location, object: None, field: None, message, hint: None, is_limit: false }))
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn in_field(mut self, path: String) -> Error {
        self.0.field = Some(path).filter(|path| !path.is_empty());
        self
    }

    pub(crate) fn in_object(mut self, object: String) -> Error {
        self.0.object.get_or_insert(object);
        self
    }

    pub(crate) fn past_limit(mut self) -> Error {
        self.0.is_limit = true;
        self
    }
}

impl Location {
    /// Line 0 stands for none.
    pub(crate) fn new(file: &Arc<str>, line: u32) -> Location {
        Location { file: Arc::clone(file), line: Some(line).filter(|&line| line > 0) }
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())?;
        self.hint().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}: {}", self.location, self.object, self.field, self.message)
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}: {}", self.location, self.kind, self.name, self.why)
    }
}
