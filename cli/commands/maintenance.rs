//! Commands that copy or cut a data directory.

use std::path::{Path, PathBuf};

use clap::Args;
use usher_replay::{At, Past};
use usher_store::{DataDir, History, Point, Reader, StateAt};

use crate::error::{Error, Result};
use crate::output::Screen;
use crate::source::position;

#[derive(Args)]
pub(crate) struct Backup {
    /// A new directory, or an earlier backup of this log to bring up to date
    #[arg(value_name = "DIR")]
    target: PathBuf,
    #[command(flatten)]
    data: Data,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// A directory that `usher backup` wrote
    #[arg(value_name = "DIR")]
    backup: PathBuf,
    #[command(flatten)]
    data: Data,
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
    data: Data,
}

#[derive(Args)]
pub(crate) struct Salvage {
    /// A new directory. The damaged one is only read
    #[arg(value_name = "DIR")]
    target: PathBuf,
    #[command(flatten)]
    data: Data,
}

#[derive(Args)]
struct Data {
    /// The server's data directory
    #[arg(long = "data", value_name = "DIR", default_value = "usher-data")]
    path: PathBuf,
}

impl Backup {
    pub(crate) fn run(self) -> Result {
        let head = usher_store::backup(&open(&self.data.path)?, &DataDir::new(&self.target))?;
        say(format!("Backed up to {}, and checked its chain. Head {}", self.target.display(), head_of(head)))
    }
}

impl Restore {
    pub(crate) fn run(self) -> Result {
        let head = usher_store::import(&open(&self.backup)?, &DataDir::new(&self.data.path))?;
        say(format!("Restored to {}. Head {}", self.data.path.display(), head_of(head)))
    }
}

impl Prune {
    pub(crate) fn run(self) -> Result {
        let past = Past::offline(std::sync::Arc::new(open(&self.data.path)?));
        let wanted = past.locate(Some(self.before), usher_api::now())?;
        let point = commit_end_before(past.history(), wanted.seq())?;
        if point.seq() <= past.history().first()?.seq() {
            return Err(Error::failed("there is nothing before that position to prune", "name a later one"));
        }
        let mut state = usher_replay::restore(past.history(), point.seq())?;
        let archive = self.archive.unwrap_or_else(|| self.data.path.join("archive"));
        let checkpoint = StateAt::new(point, state.digest(), state.facts());
        usher_store::prune(&DataDir::new(&self.data.path), checkpoint, &DataDir::new(&archive))?;
        say(format!(
            "The log now starts from a checkpoint at {}. Earlier records are in {}.",
            head_of(point),
            archive.display()
        ))
    }
}

impl Salvage {
    pub(crate) fn run(self) -> Result {
        let salvaged = usher_store::salvage(&DataDir::new(&self.data.path), &DataDir::new(&self.target))?;
        say(salvaged.damage.map_or_else(|| "The log is not damaged.".to_owned(), |damage| format!("{damage}.")))?;
        say(format!("Copied it to {} as far as {}", self.target.display(), head_of(salvaged.head)))?;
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

fn open(dir: &Path) -> Result<Reader> {
    Ok(Reader::open(&DataDir::new(dir))?)
}

fn head_of(point: Point) -> String {
    format!("{}:{}", point.seq(), hex::encode(point.hash))
}

fn say(line: String) -> Result {
    Screen::new().line(line)
}
