//! A data directory on a simulated disk, and what may befall it.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use usher_api::writer::Storage;
use usher_store::{Append, DataDir, Disk, Fault, Options, Reader, Result, SaveSnapshot, SimulatedDisk, Writer};

pub(super) struct Machine {
    rng: Rng,
    disk: SimulatedDisk,
    dir: DataDir,
    /// Small, so that a short history rotates segments.
    segment_bytes: u64,
    ignored_syncs: Option<&'static str>,
}

impl Machine {
    pub(super) fn new(mut rng: Rng, ignored_syncs: Option<&'static str>) -> Machine {
        let disk = SimulatedDisk::new(rng.u64(..));
        ignored_syncs.into_iter().for_each(|suffix| disk.ignore_syncs_of(suffix));
        let dir = DataDir::on(Arc::new(disk.clone()), "data");
        Machine { segment_bytes: rng.u64(300..4000), rng, disk, dir, ignored_syncs }
    }

    pub(super) fn history(&self) -> Result<Reader> {
        Reader::open(&self.dir)
    }

    pub(super) fn arm_fault(&mut self) {
        match self.rng.u8(..5) {
            0 => self.disk.set_free_space(Some(self.rng.u64(..600))),
            1 | 2 => self.disk.inject(Fault::FailedSync, self.rng.u64(..12)),
            _ => self.disk.inject(Fault::Crash, self.rng.u64(..12)),
        }
    }

    pub(super) fn heal(&mut self) {
        self.disk.set_free_space(None);
        self.disk.inject(Fault::FailedSync, u64::MAX);
    }

    pub(super) fn reboot(&mut self) {
        self.disk.restart();
    }

    /// Space may come free, the machine may reboot, and the recovery may meet a fault of its own.
    pub(super) fn after_failure(&mut self) {
        let is_off = self.disk.list(self.dir.path()).is_err();
        if is_off || self.rng.u8(..4) == 0 {
            self.reboot();
        }
        if self.rng.u8(..3) > 0 {
            self.disk.set_free_space(None);
        }
        if self.rng.u8(..3) == 0 {
            self.arm_fault();
        }
    }

    /// Another machine, which lost power just after the backup was made.
    pub(super) fn backup(&mut self) -> Machine {
        let mut other = Machine::new(self.rng.fork(), self.ignored_syncs);
        usher_store::backup(&self.history().unwrap(), &other.dir).unwrap();
        other.reboot();
        other
    }

    /// Returns the file's path.
    pub(super) fn flip_a_bit(&mut self) -> String {
        let path = self.rng.choice(self.disk.paths()).unwrap();
        self.disk.flip_bit(&path).unwrap();
        path.display().to_string()
    }

    pub(super) fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |path: PathBuf| {
            let mut bytes = Vec::new();
            self.disk.open(&path).unwrap().read_to_end(&mut bytes).unwrap();
            (path, bytes)
        };
        self.disk.paths().into_iter().map(read).collect()
    }
}

impl Storage for Machine {
    fn open(&mut self) -> Result<Box<dyn Append>> {
        Ok(Box::new(Writer::open(&self.dir, Options { segment_bytes: self.segment_bytes, ..Options::default() })?))
    }

    fn history(&self) -> Result<Arc<dyn SaveSnapshot>> {
        Ok(Arc::new(Reader::open(&self.dir)?))
    }
}
