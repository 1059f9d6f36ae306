//! Checks a log's chain, and decides every cycle again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Digest, Input, Record, Seq};
use usher_engine::{Divergence, Driver, State};
use usher_store::{Head, History, Target};

use crate::restore::{check_rules, restore};
use crate::view::{EffectView, HeadView};
use crate::{Result, Scope};

/// How often progress is reported, in records.
const PROGRESS_STEP: u64 = 4096;

/// Enough to even out the threads' work, and no more: loading a snapshot costs as much as replaying up to the next.
const STRETCHES_PER_THREAD: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub verified: bool,
    pub head: HeadView,
    /// The position that the log starts from: 0, or a checkpoint.
    pub from: Seq,
    pub records: u64,
    /// Cycles that were decided again with the same result.
    pub cycles: u64,
    /// Decisions of another scheduler, which cannot be verified.
    pub adopted: u64,
    /// The first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub divergence: Option<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub seq: Seq,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycle: Option<u64>,
    pub message: String,
    /// The first effect that differs, as logged and as decided again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<EffectView>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided: Option<EffectView>,
}

#[derive(Default)]
struct Stretch {
    records: u64,
    cycles: u64,
    adopted: u64,
    finding: Option<Finding>,
}

/// Damage is an error; an intact log that is wrong is a finding. `expect` is a head published earlier.
///
/// The log is split at snapshots into stretches that `threads` share. Each snapshot must claim the state that the
/// records before it give, so a stretch ends in the state that the next starts from.
pub fn verify(
    history: &dyn History,
    expect: Option<Head>,
    threads: usize,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Verification> {
    let head = history.verify()?;
    let from = history.first()?.seq();
    let digests = snapshot_digests(history)?;
    let inner: Vec<Seq> = digests.keys().copied().filter(|&at| from < at && at < head.seq()).collect();
    let stride = (inner.len() + 1).div_ceil(threads.max(1).saturating_mul(STRETCHES_PER_THREAD));
    let splits = inner.into_iter().skip(stride - 1).step_by(stride);
    let bounds: Vec<Seq> = std::iter::once(from).chain(splits).chain([head.seq()]).collect();

    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|index| index + 1 < bounds.len());
        let check = |index: usize| stretch(history, bounds[index]..bounds[index + 1], &digests, progress);
        claimed.map(|index| (index, check(index))).collect::<Vec<_>>()
    };
    let mut stretches = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(bounds.len() - 1)).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        done.extend(
            helpers
                .into_iter()
                .flat_map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        done
    });
    stretches.sort_by_key(|(index, _)| *index);

    let mut total = Stretch::default();
    for (_, stretch) in stretches {
        let Stretch { records, cycles, adopted, finding } = stretch?;
        total = Stretch {
            records: total.records + records,
            cycles: total.cycles + cycles,
            adopted: total.adopted + adopted,
            finding,
        };
        if total.finding.is_some() {
            break;
        }
    }
    let divergence =
        total.finding.or(expect.map(|expect| unexpected(history, expect, head.seq())).transpose()?.flatten());
    let Stretch { records, cycles, adopted, .. } = total;
    Ok(Verification {
        verified: divergence.is_none(),
        head: HeadView::of(head),
        from,
        records,
        cycles,
        adopted,
        divergence,
    })
}

/// The state digest that each intact snapshot claims.
fn snapshot_digests(history: &dyn History) -> Result<BTreeMap<Seq, Digest>> {
    let claim = |at: Seq| history.best_snapshot(at).ok()?.map(|best| (best.point().seq(), best.digest()));
    Ok(history.snapshots()?.into_iter().filter_map(claim).collect())
}

fn stretch(
    history: &dyn History,
    positions: Range<Seq>,
    digests: &BTreeMap<Seq, Digest>,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Stretch> {
    let mut stretch = Stretch::default();
    let mut driver = Driver::resume(restore(history, positions.start)?);
    let records = history.records_after(positions.start)?;
    for (_, entry) in positions.zip(records) {
        let record = entry?.record;
        check_rules(&record)?;
        if let Err(divergence) = driver.replay(&record) {
            return Ok(Stretch { finding: Some(finding(&record, driver.state(), *divergence)), ..stretch });
        }
        if digests.get(&record.seq).is_some_and(|claimed| *claimed != driver.digest()) {
            return Ok(Stretch { finding: Some(wrong_snapshot(record.seq)), ..stretch });
        }
        stretch.records += 1;
        stretch.cycles += u64::from(matches!(record.body, Body::Cycle(_)));
        stretch.adopted += u64::from(
            matches!(&record.body, Body::Input { input: Input::Adopt { observed, .. }, .. } if observed.admission.is_some()),
        );
        if stretch.records % PROGRESS_STEP == 0 {
            progress(PROGRESS_STEP);
        }
    }
    progress(stretch.records % PROGRESS_STEP);
    Ok(stretch)
}

fn finding(record: &Record, after: &State, divergence: Divergence) -> Finding {
    let plain = Finding { cycle: Some(after.position().cycle), ..Finding::at(record.seq, String::new()) };
    match divergence {
        Divergence::Effects { recorded, decided } => {
            let first = recorded.iter().zip(&decided).take_while(|(a, b)| a == b).count();
            let view = |effect| EffectView::of(effect, &Scope::default());
            let message = format!("deciding it again differs at effect {}", first + 1);
            Finding { message, recorded: recorded.get(first).map(view), decided: decided.get(first).map(view), ..plain }
        }
        Divergence::Digest { recorded, computed } => {
            let message = format!(
                "its state digest is logged as {}, but comes to {}",
                hex::encode(recorded),
                hex::encode(computed)
            );
            Finding { message, ..plain }
        }
        Divergence::Number { expected, .. } => Finding { message: format!("it should be cycle {expected}"), ..plain },
    }
}

fn wrong_snapshot(seq: Seq) -> Finding {
    Finding::at(seq, "the snapshot there does not hold the state that the log gives; delete it".to_owned())
}

fn unexpected(history: &dyn History, expect: Head, head: Seq) -> Result<Option<Finding>> {
    if expect.seq > head {
        return Ok(Some(Finding::at(expect.seq, format!("the log ends at record {head}, before the expected one"))));
    }
    let found = history.locate(Target::Seq(expect.seq))?.hash;
    let message = || format!("its chain hash is {}, not the expected {}", hex::encode(found), hex::encode(expect.hash));
    Ok((found != expect.hash).then(|| Finding::at(expect.seq, message())))
}

impl Finding {
    fn at(seq: Seq, message: String) -> Finding {
        Finding { seq, cycle: None, message, recorded: None, decided: None }
    }
}
