//! The file of hashed bearer tokens.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::shared_file::SharedFile;
use super::{Principal, Role};
use crate::{Error, random};

/// Adds a token to the file, which is made if need be, and returns the secret. Only its hash is stored.
pub fn create(file: &Path, principal: &Principal) -> Result<String, Error> {
    let secret = format!("usher_{}", hex::encode(random::<32>()));
    edit(file, |entries| {
        check(principal)?;
        if entries.iter().any(|entry| entry.name == principal.name) {
            return Err(format!("there already is a token named {}; revoke it first", principal.name));
        }
        let Principal { name, role, namespaces } = principal.clone();
        entries.push(Entry { name, role, namespaces, blake3: blake3::hash(secret.as_bytes()).to_string() });
        Ok(())
    })?;
    Ok(secret)
}

pub fn list(file: &Path) -> Result<Vec<Principal>, Error> {
    Ok(read(file)?.into_iter().map(|(_, principal)| principal).collect())
}

/// A running server refuses the token from its next request on.
pub fn revoke(file: &Path, name: &str) -> Result<(), Error> {
    edit(file, |entries| match entries.extract_if(.., |entry| entry.name == name).count() {
        0 => Err(format!("there is no token named {name:?}")),
        _ => Ok(()),
    })
}

/// The tokens of a file, read again whenever it changes.
pub(crate) struct Keyring {
    file: PathBuf,
    /// `None` while the file cannot be read. The edit may have been meant to revoke a token, so nobody is let in.
    known: Mutex<Option<(Option<FileVersion>, Principals)>>,
}

impl Keyring {
    pub(crate) fn open(file: &Path) -> Result<Keyring, Error> {
        Ok(Keyring { file: file.to_owned(), known: Mutex::new(Some((file_version(file), by_hash(read(file)?)))) })
    }

    pub(crate) fn principal(&self, secret: &str) -> Option<Arc<Principal>> {
        let hash = blake3::hash(secret.as_bytes());
        self.with_principals(|principals| principals.get(&hash).cloned())?
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.with_principals(|_| ()).is_some()
    }

    /// A file that failed is tried each time, because mending its owner or its mode leaves its version as it was.
    fn with_principals<T>(&self, look: impl FnOnce(&Principals) -> T) -> Option<T> {
        let now = file_version(&self.file);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if known.as_ref().is_none_or(|(version, _)| *version != now) {
            let tokens = read(&self.file);
            if let (Err(error), Some(_)) = (&tokens, &*known) {
                tracing::error!(%error, "refusing every token");
            }
            *known = tokens.ok().map(|tokens| (now, by_hash(tokens)));
        }
        known.as_ref().map(|(_, principals)| look(principals))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    tokens: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    role: Role,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
    blake3: String,
}

type FileVersion = (SystemTime, u64);
type Principals = HashMap<blake3::Hash, Arc<Principal>>;

fn file_version(file: &Path) -> Option<FileVersion> {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn by_hash(tokens: Vec<(blake3::Hash, Principal)>) -> Principals {
    tokens.into_iter().map(|(hash, principal)| (hash, Arc::new(principal))).collect()
}

fn read(file: &Path) -> Result<Vec<(blake3::Hash, Principal)>, Error> {
    let token = |Entry { name, role, namespaces, blake3 }| {
        let hash = blake3::Hash::from_hex(blake3).map_err(|_| format!("the hash of {name:?} is not 64 hex digits"))?;
        let principal = Principal { name, role, namespaces };
        check(&principal).map(|()| (hash, principal))
    };
    let contents = load(file).map_err(|cause| Error::file(file, cause))?;
    contents.tokens.into_iter().map(token).collect::<Result<_, String>>().map_err(|cause| Error::file(file, cause))
}

fn load(file: &Path) -> io::Result<Contents> {
    let text = fs::read_to_string(file)?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.trim().is_empty() { Contents::default() } else { serde_json::from_str(text)? })
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<Entry>) -> Result<(), String>) -> Result<(), Error> {
    let edit = || {
        let locked = SharedFile::lock(file)?;
        let absent =
            |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(Contents::default()) } else { Err(error) };
        let mut contents = load(file).or_else(absent)?;
        change(&mut contents.tokens).map_err(io::Error::other)?;
        locked.replace(&format!("{}\n", serde_json::to_string_pretty(&contents)?))
    };
    edit().map_err(|cause| Error::file(file, cause))
}

fn check(Principal { name, role, namespaces }: &Principal) -> Result<(), String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.@:".contains(character);
    if !(1..=128).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err(format!("{name:?} cannot name a token; use up to 128 letters, digits and any of - _ . @ :"));
    }
    for namespace in namespaces {
        usher_manifests::parse_key(&format!("{namespace}/name"))
            .map_err(|cause| format!("a namespace of {name}: {cause}"))?;
    }
    match role {
        Role::Submitter if namespaces.is_empty() => Err(format!("the submitter {name} needs at least one namespace")),
        Role::Admin if !namespaces.is_empty() => Err(format!("the admin {name} cannot be limited to namespaces")),
        _ => Ok(()),
    }
}
