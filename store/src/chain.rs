//! Appending, and the hash that ties each record to all before it.

use usher_engine::model::{Body, Digest, LogId, Position, Record};
use usher_migrations::{Decoder, Encoder, Format};

use crate::{Error, Point, Result};

/// The writing end of a log. A new log starts with a genesis record, which gives it its id.
///
/// After an error a stored log drops the open commit, and refuses every write until it is opened again.
pub trait Append: Send {
    /// Just after the last record appended, committed or not. [`Point::ORIGIN`] for a new log.
    fn end(&self) -> Point;

    /// Adds the next record to the open commit, and returns its chain hash.
    fn append(&mut self, record: &Record) -> Result<Digest>;

    /// Adds a record as another log stores it, so that its hash is kept whatever its format.
    fn append_stored(&mut self, format: Format, record: &[u8]) -> Result<Digest>;

    /// Makes the records since the last commit durable and visible, all or none. With none it writes nothing.
    fn commit(&mut self) -> Result<()>;

    /// Makes every commit durable, where that was deferred.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// The size of the records appended through this value.
    fn appended_bytes(&self) -> u64;
}

/// Computes the hashes that a log of the same records would have, and stores nothing.
#[derive(Clone, Debug)]
pub struct Chain {
    /// `None` until the genesis record.
    pub(crate) log: Option<LogId>,
    end: Point,
    bytes: u64,
    /// The bytes of the last record given to `append`.
    pub(crate) encoded: Vec<u8>,
    encoder: Encoder,
    decoder: Decoder,
}

impl Chain {
    /// Continues another log.
    pub fn after(log: LogId, end: Point) -> Chain {
        Chain { log: Some(log), end, ..Chain::default() }
    }

    fn step_to(&mut self, position: Position, hash: Digest, bytes: usize) -> Result<Digest> {
        if position.time < self.end.position.time {
            return Err(Error::OutOfOrder { seq: position.seq, problem: "its time is before the last record's" });
        }
        self.end = Point { position, hash };
        self.bytes += bytes as u64;
        Ok(hash)
    }

    fn position_after(&mut self, record: &Record) -> Result<Position> {
        let before = self.end.position;
        let refuse = |problem| Err(Error::OutOfOrder { seq: record.seq, problem });
        let cycle = match &record.body {
            _ if record.seq != before.seq + 1 => return refuse("its number does not follow the last record's"),
            Body::Genesis { log, .. } if record.seq == 1 => {
                self.log = Some(*log);
                0
            }
            Body::Genesis { .. } => return refuse("only the first record is a genesis record"),
            _ if record.seq == 1 => return refuse("a log starts with a genesis record"),
            Body::Cycle(cycle) if cycle.number != before.cycle + 1 => return refuse("it does not hold the next cycle"),
            Body::Cycle(cycle) => cycle.number,
            Body::Input { .. } => before.cycle,
        };
        Ok(Position { seq: record.seq, cycle, time: record.time })
    }
}

impl Default for Chain {
    fn default() -> Chain {
        Chain {
            log: None,
            end: Point::ORIGIN,
            bytes: 0,
            encoded: Vec::new(),
            encoder: Encoder::default(),
            decoder: Decoder::default(),
        }
    }
}

impl Append for Chain {
    fn end(&self) -> Point {
        self.end
    }

    fn append(&mut self, record: &Record) -> Result<Digest> {
        let position = self.position_after(record)?;
        self.encoded.clear();
        self.encoder.record(record, &mut self.encoded)?;
        self.step_to(position, link(&self.end.hash, Format::CURRENT, &self.encoded), self.encoded.len())
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> Result<Digest> {
        let decoded = self.decoder.record(format, self.end.seq() + 1, record)?;
        let position = self.position_after(&decoded)?;
        self.step_to(position, link(&self.end.hash, format, record), record.len())
    }

    fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    fn appended_bytes(&self) -> u64 {
        self.bytes
    }
}

pub(crate) fn link(previous: &Digest, format: Format, record: &[u8]) -> Digest {
    blake3::Hasher::new().update(previous).update(&format.number().to_le_bytes()).update(record).finalize().into()
}
