//! Manifests from files, directories and request bodies.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use usher_engine::model::{Key, Kind, Name};

use crate::entry::{self, Entry};
use crate::read::{self, Context};
use crate::text::{ParseError, printable, syntax};
use crate::{Batch, Error, JobKind, Location, Names, Result, limits, tree};

/// Gathers any number of manifest files into one [`Batch`].
pub struct Reader<'n> {
    names: &'n mut Names,
    context: Context,
    entries: Vec<Entry>,
    failure: Option<Error>,
}

impl<'n> Reader<'n> {
    pub fn new(names: &'n mut Names) -> Self {
        Reader { names, context: Context::new(), entries: Vec::new(), failure: None }
    }

    /// Sets the namespace of objects that name none, which is otherwise `default`.
    pub fn in_namespace(mut self, namespace: &str) -> Result<Self, ParseError> {
        self.context.namespace = syntax::short_name(namespace)?;
        Ok(self)
    }

    /// Makes the batch delete the objects that are read. Their kinds and names are then enough.
    pub fn deleting(mut self) -> Self {
        self.context.deleting = true;
        self
    }

    /// Reads YAML or JSON: any number of objects and Lists.
    pub fn read(&mut self, file_name: &str, input: impl Read) -> Result<()> {
        let result = self.translate(&file_name.into(), input, None);
        self.remember(result)
    }

    /// Reads a file, or the `.yaml`, `.yml` and `.json` files of a directory in name order.
    pub fn read_path(&mut self, path: &Path) -> Result<()> {
        let result = manifest_files(path).and_then(|files| {
            files.iter().try_for_each(|path| {
                let file = name_of(path);
                self.translate(&file, File::open(path).map_err(|cause| unreadable(&file, &cause))?, None)
            })
        });
        self.remember(result)
    }

    /// Fails if any read did, so that a part of the input is never applied.
    pub fn finish(mut self) -> Result<Batch> {
        let mut batch = Batch::default();
        entry::settle(&mut self.entries, &mut batch);
        self.failure.map_or(Ok(batch), Err)
    }

    /// The JobKinds of the input, which must hold nothing else.
    pub fn finish_kinds(mut self) -> Result<Vec<JobKind>> {
        self.failure.map_or(Ok(()), Err)?;
        if let Some(Entry { identity: (kind, _), location, .. }) =
            self.entries.iter().find(|it| it.identity.0 != "JobKind")
        {
            return Err(Error::new(location.clone(), format!("expected a JobKind, found a {kind}")));
        }
        Ok(Arc::get_mut(&mut self.context.declared).map(std::mem::take).unwrap_or_default())
    }

    /// Reads exactly the object `key` of `kind`. It may leave out its type, name and namespace.
    pub fn read_one(mut self, file_name: &str, input: impl Read, kind: Kind, key: &Key) -> Result<Batch> {
        let file = Arc::from(file_name);
        let refuse = |message: String| Error::new(Location::new(&file, 0), message);
        if kind.is_namespaced() {
            self.context.namespace = syntax::short_name(&key.namespace).map_err(|cause| refuse(cause.to_string()))?;
        }
        self.context.name = Some(key.name.clone());
        self.translate(&file, input, Some(read::type_of(kind)))?;
        let wanted = printable(&format!("{kind} {key}"));
        match &self.entries[..] {
            [only] if only.identity == (Name::new(kind.name()), key.clone()) => self.finish(),
            [Entry { identity: (kind, key), location, .. }] => {
                Err(Error::new(location.clone(), format!("expected {wanted}, found {kind} {key}")))
            }
            all => Err(refuse(format!("expected just {wanted}, found {} objects", all.len()))),
        }
    }

    fn translate(&mut self, file: &Arc<str>, input: impl Read, expected: tree::Implied<'_>) -> Result<()> {
        let mut bytes = Vec::new();
        let mut input = tree::decoded(input).take(limits::FILE_BYTES as u64 + 1);
        if input.read_to_end(&mut bytes).map_err(|cause| unreadable(file, &cause))? > limits::FILE_BYTES {
            let message = format!("the file is past the limit of {} bytes", limits::FILE_BYTES);
            return Err(Error::new(Location::new(file, 0), message).past_limit());
        }
        tree::each_document(file, tree::utf8(file, 1, &bytes)?, |root, implied| {
            read::document(root, implied.or(expected), self.names, &mut self.context, &mut self.entries)
        })
    }

    fn remember(&mut self, result: Result<()>) -> Result<()> {
        result.inspect_err(|error| {
            self.failure.get_or_insert_with(|| error.clone());
        })
    }
}

pub(crate) fn unreadable(file: &Arc<str>, cause: &io::Error) -> Error {
    Error::new(Location::new(file, 0), format!("cannot be read: {cause}"))
}

fn name_of(path: &Path) -> Arc<str> {
    path.to_string_lossy().replace(char::is_control, "?").into()
}

/// The file itself, or a directory's `.yaml`, `.yml` and `.json` files in name order.
pub fn manifest_files(path: &Path) -> Result<Vec<PathBuf>> {
    let files = files_at(path).map_err(|cause| unreadable(&name_of(path), &cause))?;
    if files.is_empty() {
        let error = Error::new(Location::new(&name_of(path), 0), "the directory has no .yaml, .yml or .json file");
        return Err(error.with_hint("subdirectories are not read; name each of them, as with -f DIR/*/"));
    }
    Ok(files)
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| is_manifest(file) && !file.is_dir());
    files.sort();
    Ok(files)
}

/// Editors and macOS leave hidden files such as `._queues.yaml` beside the real ones.
fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
}
