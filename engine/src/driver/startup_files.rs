//! Telling what has changed in the files that a server starts with.

use foldhash::HashMap;

use super::{Driver, Journal};
use crate::model::digest::{Hasher, Sort};
use crate::model::{Body, Change, Envelope, Fingerprints, Input, Key, Kind, Origin, Timestamp, Workload};
use crate::request::subject;
use crate::state::State;

impl Change {
    /// One for each change. Those of one object or job share theirs, since only together do they say what it is.
    pub fn fingerprints(changes: &[Change]) -> Vec<u64> {
        let (mut hasher, mut of_objects) = (Hasher::default(), HashMap::<(Kind, Key), u64>::default());
        for change in changes {
            let so_far = of_objects.entry(source(change)).or_default();
            *so_far = hasher.hash(Sort::Change, &(*so_far, change)).as_u64();
        }
        changes.iter().map(|change| of_objects[&source(change)]).collect()
    }
}

fn source(change: &Change) -> (Kind, Key) {
    match change {
        Change::Submit { workload: Workload { key, origin: Origin::Job(owner), .. }, .. } => {
            (Kind::Workload, Key::new(key.namespace.clone(), owner.name.clone()))
        }
        _ => subject(change),
    }
}

impl State {
    /// Of the files that a server last started with.
    pub fn startup_files(&self) -> &[u64] {
        self.startup_files.fingerprints.as_deref().unwrap_or_default()
    }
}

impl Driver {
    /// Logs that a server has started with these files, unless the last one did too.
    pub fn note_startup_files(&mut self, fingerprints: Fingerprints, time: Timestamp, journal: &mut impl Journal) {
        if *fingerprints != *self.state.startup_files() {
            let input = Input::StartupFiles(fingerprints);
            self.write(time, Body::Input { input, envelope: Envelope::default() }, journal);
        }
    }
}
