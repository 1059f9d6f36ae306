use std::num::NonZeroUsize;

use clap::Args;
use usher_replay::export::ExportQuery;
use usher_replay::view::EffectView;
use usher_replay::{Verification, verify};
use usher_store::{Bundle, Head, History};

use crate::error::{Error, Result};
use crate::output::{Output, Screen, counted};
use crate::progress;
use crate::source::Source;

#[derive(Args)]
pub(crate) struct Verify {
    /// Also prove that the history up to a head from `usher get head` is unchanged
    #[arg(long, value_name = "SEQ:HASH")]
    expect: Option<Head>,
    /// [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Verify {
    pub(crate) fn run(self) -> Result {
        if let Some(history) = self.source.local()? {
            return self.check(&*history);
        }
        // A server is not asked to vouch for itself: its whole log is fetched and checked here.
        let mut copy = tempfile::NamedTempFile::new()?;
        std::io::copy(&mut self.source.client()?.export(&ExportQuery::default())?, &mut copy)?;
        self.check(&Bundle::open(copy.path())?)
    }

    fn check(&self, history: &dyn History) -> Result {
        let threads = self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let bar = progress::bar("verifying", history.last()?.seq() - history.first()?.seq());
        let verification = verify(history, self.expect, threads, &|records| bar.inc(records))?;
        drop(bar);
        self.output.print(&verification, |screen, verification| self.show(screen, verification))?;
        if verification.verified { Ok(()) } else { Err(Error::AlreadyPrinted) }
    }

    fn show(
        &self,
        screen: &mut Screen,
        Verification { head, from, records, cycles, adopted, divergence, .. }: &Verification,
    ) -> Result {
        if let Some(finding) = divergence {
            let cycle = finding.cycle.map_or_else(String::new, |cycle| format!(", cycle {cycle}"));
            screen.line(format!(
                "FAILED. The first divergence is at record {}{cycle}: {}.",
                finding.seq, finding.message
            ))?;
            if finding.recorded != finding.decided {
                screen.line(format!("  recorded:      {}", effect(finding.recorded.as_ref())))?;
                screen.line(format!("  decided again: {}", effect(finding.decided.as_ref())))?;
            }
            return Ok(());
        }
        let start = if *from == 0 { String::new() } else { format!(" after the checkpoint at {from}") };
        let (records, cycles) = (counted(*records, "record"), counted(*cycles, "cycle"));
        screen.line(format!(
            "Verified {records}{start}: the chain is whole, and {cycles} decided again came out the same."
        ))?;
        if *adopted > 0 {
            screen.line(format!(
                "Adopted from another scheduler, and so not verified: {}.",
                counted(*adopted, "admission")
            ))?;
        }
        if let Some(expected) = self.expect {
            screen.line(format!("The history up to record {} is the expected one.", expected.seq))?;
        }
        screen.line(format!("Head {}:{}", head.seq, head.hash))
    }
}

fn effect(effect: Option<&EffectView>) -> String {
    let describe = |effect: &EffectView| {
        format!("{} {}: {}", effect.effect, effect.workload.as_deref().unwrap_or_default(), effect.message)
    };
    effect.map_or_else(|| "nothing".to_owned(), describe)
}
