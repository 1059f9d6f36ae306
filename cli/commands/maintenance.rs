//! Commands that copy or cut a log.

use std::path::PathBuf;

use clap::Args;
use usher_replay::{At, Past};
use usher_store::{BackedUp, DataDir, History, Point, Postgres, Reader, StateAt};

use crate::error::{Error, Result};
use crate::output::Screen;
use crate::source::{Stored, open_directory, position};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new directory, or an earlier backup of this log to bring up to date
    #[arg(value_name = "DIR")]
    target: PathBuf,
    #[command(flatten)]
    log: Stored,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// A directory that `usher backup` wrote, or that of a stopped server
    #[arg(value_name = "DIR")]
    backup: PathBuf,
    #[command(flatten)]
    log: Stored,
}

#[derive(Args)]
pub(crate) struct Prune {
    /// The log then starts from a checkpoint at this position
    #[arg(long, value_name = "POSITION", value_parser = position)]
    before: At,
    /// A log of the pruned records, which later prunes extend [default: archive, in the data directory]
    #[arg(long, value_name = "DIR")]
    archive: Option<PathBuf>,
    #[command(flatten)]
    log: Stored,
}

#[derive(Args)]
pub(crate) struct Salvage {
    /// A new directory. The damaged log is only read
    #[arg(value_name = "DIR")]
    target: PathBuf,
    #[command(flatten)]
    log: Stored,
}

impl Backup {
    pub(crate) fn run(self) -> Result {
        let BackedUp { head, set_aside } = usher_store::backup(&*self.log.open()?, &DataDir::new(&self.target))?;
        if let Some(earlier) = set_aside {
            say(format!("A prune has passed the earlier backup, which is now in {}.", earlier.display()))?;
        }
        say(format!("Backed up to {}, and checked its chain. Head {}", self.target.display(), head.head()))
    }
}

impl Restore {
    pub(crate) fn run(self) -> Result {
        let source = open_directory(&self.backup)?;
        let (head, place, _) = self.log.import(&*source)?;
        if let Some(url) = &self.log.store {
            // The archive stays behind.
            usher_replay::upgrade_checkpoint(&Postgres::to_write(url)?.history()?, &*source)?;
        }
        say(format!("Restored to {place}. Head {}", head.head()))
    }
}

impl Prune {
    pub(crate) fn run(self) -> Result {
        let archive = match (self.archive, &self.log.store) {
            (Some(archive), _) => DataDir::new(archive),
            (None, None) => DataDir::new(&self.log.data).archive(),
            (None, Some(_)) => return Err(Error::usage("the pruned records need a place", "add --archive DIR")),
        };
        let past = Past::offline(self.log.open()?);
        let wanted = past.locate(Some(self.before), usher_api::now())?;
        let point = commit_end_before(past.history(), wanted.seq())?;
        if point.seq() <= past.history().first()?.seq() {
            return Err(Error::failed("there is nothing before that position to prune", "name a later one"));
        }
        let mut state = usher_replay::restore(past.history(), point.seq())?;
        let carried = usher_replay::carry_until(past.history(), point.seq(), Reader::open(&archive).ok())?;
        let checkpoint = StateAt::new(point, state.digest(), state.facts()).carrying(carried);
        match &self.log.store {
            Some(url) => Postgres::to_write(url)?.prune(checkpoint, &archive)?,
            None => usher_store::prune(&DataDir::new(&self.log.data), checkpoint, &archive)?,
        }
        say(format!(
            "The log now starts from a checkpoint at {}. Earlier records are in {}.",
            point.head(),
            archive.path().display()
        ))
    }
}

impl Salvage {
    pub(crate) fn run(self) -> Result {
        let salvaged = match &self.log.store {
            Some(url) => Postgres::to_read(url)?.salvage(&DataDir::new(&self.target))?,
            None => usher_store::salvage(&DataDir::new(&self.log.data), &DataDir::new(&self.target))?,
        };
        say(salvaged.damage.map_or_else(|| "The log is not damaged.".to_owned(), |damage| format!("{damage}.")))?;
        say(format!("Copied it to {} as far as {}", self.target.display(), salvaged.head.head()))?;
        match salvaged.claimed.map(|claimed| claimed.seq) {
            Some(claimed) if claimed <= salvaged.head.seq() => Ok(()),
            Some(claimed) => {
                say(format!("Records {} to {claimed} were acknowledged, and are lost.", salvaged.head.seq() + 1))
            }
            None => say("HEAD cannot be read, so it is not known whether later records were acknowledged.".to_owned()),
        }
    }
}

/// A checkpoint cannot lie inside a commit.
fn commit_end_before(history: &dyn History, mut seq: u64) -> Result<Point> {
    let first = history.first()?.seq();
    while seq > first {
        let entry = history.record(seq)?;
        if entry.ends_commit {
            break;
        }
        seq -= 1;
    }
    Ok(history.locate(usher_store::Target::Seq(seq))?)
}

fn say(line: String) -> Result {
    Screen::new().line(line)
}
