//! The files that `-f` names.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use usher_api::ManifestFile;

use crate::error::{Error, Result};
use crate::output::note;

const READ_BUFFER: usize = 1 << 16;

pub(crate) struct Input {
    /// What errors call it.
    pub(crate) name: String,
    /// 0 if it is not known.
    pub(crate) size: u64,
    pub(crate) reader: Box<dyn BufRead>,
}

/// A directory stands for its manifests in name order, and `-` for standard input.
fn paths(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in arguments {
        paths.extend(usher_manifests::manifest_files(path)?);
    }
    Ok(paths)
}

/// As [`paths`], with each directory's `.jsonl` files too. A file that is named twice is read once.
pub(crate) fn paths_with_timelines(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for path in arguments {
        let mut timelines = timelines_in(path).map_err(|cause| Error::file("read", path, &cause))?;
        match usher_manifests::manifest_files(path) {
            Err(_) if !timelines.is_empty() => {}
            manifests => paths.extend(manifests?),
        }
        paths.append(&mut timelines);
    }
    let mut seen = BTreeSet::new();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(paths)
}

fn timelines_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::new());
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && name.ends_with(".jsonl") && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Input> {
        if path == Path::new("-") {
            return Ok(Input {
                name: "stdin".to_owned(),
                size: 0,
                reader: Box::new(BufReader::with_capacity(READ_BUFFER, io::stdin())),
            });
        }
        let file = File::open(path).map_err(|cause| Error::file("read", path, &cause))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        Ok(Input {
            name: path.display().to_string(),
            size,
            reader: Box::new(BufReader::with_capacity(READ_BUFFER, file)),
        })
    }

    /// Goes by content, since standard input has no extension.
    pub(crate) fn is_timeline(&mut self) -> Result<bool> {
        const ENOUGH: u64 = 1024;
        let mut start = Vec::new();
        self.reader
            .by_ref()
            .take(ENOUGH)
            .read_to_end(&mut start)
            .map_err(|cause| Error::file("read", Path::new(&self.name), &cause))?;
        if start.is_empty() {
            note("warning", format!("{} is empty", self.name));
        }
        let is_timeline = usher_manifests::is_timeline(&start);
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        self.reader = Box::new(io::Cursor::new(start).chain(rest));
        Ok(is_timeline)
    }
}

/// The whole of each file, to be sent to a server.
pub(crate) fn manifest_files(arguments: &[PathBuf]) -> Result<Vec<ManifestFile>> {
    let read = |path: &PathBuf| {
        let (mut input, mut bytes) = (Input::open(path)?, Vec::new());
        if input.is_timeline()? {
            return Err(Error::failed(format!("{} is a timeline", input.name), "run it with `usher simulate -f`"));
        }
        input.reader.read_to_end(&mut bytes).map_err(|cause| Error::file("read", path, &cause))?;
        Ok(ManifestFile { name: input.name, bytes })
    };
    paths(arguments)?.iter().map(read).collect()
}
