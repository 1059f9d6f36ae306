//! A fork's log, which follows what becomes of each workload.

use usher_engine::State;
use usher_engine::model::{Digest, Record};
use usher_migrations::{Decoder, Format};
use usher_store::{Append, Chain, Point};

use crate::history::Lifecycles;

pub(super) struct ForkLog {
    log: Box<dyn Append>,
    decoder: Decoder,
    pub(super) lifecycles: Lifecycles,
}

impl ForkLog {
    /// It stores nothing.
    pub(super) fn after(fork: &State) -> ForkLog {
        let end = Point { position: fork.position(), hash: Digest::default() };
        ForkLog::onto(Box::new(Chain::after(fork.log(), end)), fork)
    }

    pub(super) fn onto(log: Box<dyn Append>, fork: &State) -> ForkLog {
        ForkLog { log, decoder: Decoder::default(), lifecycles: Lifecycles::new(fork.clone()) }
    }
}

impl Append for ForkLog {
    fn end(&self) -> Point {
        self.log.end()
    }

    fn append(&mut self, record: &Record) -> usher_store::Result<Digest> {
        self.lifecycles.apply(record);
        self.log.append(record)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> usher_store::Result<Digest> {
        let record = self.decoder.record(format, self.end().seq() + 1, record)?;
        self.append(&record)
    }

    fn commit(&mut self) -> usher_store::Result<()> {
        self.log.commit()
    }

    fn sync(&mut self) -> usher_store::Result<()> {
        self.log.sync()
    }

    fn appended_bytes(&self) -> u64 {
        self.log.appended_bytes()
    }
}
