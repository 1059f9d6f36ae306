//! Points, frames and snapshots, to and from rows.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use tokio_postgres::Row;
use usher_engine::model::{LogId, Position, Seq, Timestamp};

use super::pool::Session;
use crate::frame::{Frame, FrameLocation};
use crate::{Error, Point, Result, Snapshot};

const PART_BYTES: usize = 1 << 20;

/// PostgreSQL has no unsigned integers, and no log reaches 2^63.
pub(super) fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

pub(super) fn columns(point: Point) -> (i64, i64, i64, Vec<u8>) {
    (signed(point.seq()), signed(point.position.cycle), point.position.time.0, point.hash.to_vec())
}

/// Reads the four columns from `at` on.
pub(super) fn point(row: &Row, at: usize, table: &Path) -> Result<Point> {
    let number = |at| u64::try_from(row.get::<_, i64>(at)).map_err(|_| malformed(table));
    let position = Position { seq: number(at)?, cycle: number(at + 1)?, time: Timestamp(row.get(at + 2)) };
    Ok(Point { position, hash: row.get::<_, &[u8]>(at + 3).try_into().map_err(|_| malformed(table))? })
}

pub(super) fn log_id(row: &Row, at: usize, table: &Path) -> Result<LogId> {
    row.get::<_, &[u8]>(at).try_into().map_err(|_| malformed(table))
}

/// Where the frame that follows `before` starts.
pub(super) fn place(before: Point) -> FrameLocation {
    FrameLocation { path: PathBuf::from(format!("row {} of usher_frames", before.seq())).into(), offset: 0, before }
}

/// Reads `seq, cycle, time, hash, frame`.
pub(super) fn frame(row: &Row) -> Result<Frame> {
    let (mut place, mut bytes) = (place(point(row, 0, Path::new("usher_frames"))?), row.get::<_, &[u8]>(4));
    let frame = place.read_frame(&mut bytes)?.filter(|_| bytes.is_empty());
    frame.ok_or_else(|| place.damaged("a row does not hold just one frame"))
}

/// Frames by column, for `unnest`.
#[derive(Default)]
pub(super) struct FrameRows<'a> {
    pub seqs: Vec<i64>,
    pub cycles: Vec<i64>,
    pub times: Vec<i64>,
    pub hashes: Vec<Vec<u8>>,
    pub frames: Vec<&'a [u8]>,
}

impl FrameRows<'_> {
    /// Also gives the point after the last.
    pub(super) fn split(before: Point, bytes: &[u8]) -> Result<(FrameRows<'_>, Point)> {
        let (mut rows, mut next) = (FrameRows::default(), place(before));
        while let Some(header) = next.read_header(&mut &bytes[next.offset as usize..])? {
            let ((seq, cycle, time, hash), start) = (columns(next.before), next.offset as usize);
            next.pass(&header);
            rows.seqs.push(seq);
            rows.cycles.push(cycle);
            rows.times.push(time);
            rows.hashes.push(hash);
            rows.frames.push(&bytes[start..next.offset as usize]);
        }
        Ok((rows, next.before))
    }
}

/// Replaces any that is there, so it belongs in a transaction.
pub(super) fn write_snapshot(session: &mut Session, seq: Seq, bytes: &[u8]) -> Result<()> {
    session.query("DELETE FROM usher_snapshots WHERE seq = $1", &[&signed(seq)])?;
    for (part, bytes) in (0i32..).zip(bytes.chunks(PART_BYTES)) {
        session.query("INSERT INTO usher_snapshots VALUES ($1, $2, $3)", &[&signed(seq), &part, &bytes])?;
    }
    Ok(())
}

/// One that is removed meanwhile fails its hash.
pub(super) fn read_snapshot(session: &mut Session, seq: Seq) -> Result<Snapshot> {
    let (sql, mut bytes) = ("SELECT bytes FROM usher_snapshots WHERE seq = $1 AND part = $2", Vec::new());
    for part in 0i32.. {
        let Some(row) = session.first_row(sql, &[&signed(seq), &part])? else { break };
        bytes.extend_from_slice(row.get(0));
    }
    let extent = 0..bytes.len() as u64;
    Snapshot::open(Box::new(Cursor::new(bytes)), extent, &snapshot_name(seq))
}

pub(super) fn snapshot_name(seq: Seq) -> PathBuf {
    format!("snapshot {seq} of usher_snapshots").into()
}

fn malformed(table: &Path) -> Error {
    Error::damaged(table, 0, "a row has a negative number, or an id or a hash of the wrong length")
}
