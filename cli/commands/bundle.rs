//! Writing a bundle, and making a log of one.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use usher_replay::Past;
use usher_replay::export::{ExportQuery, export};
use usher_store::{Bundle, History};

use crate::error::{Error, Result};
use crate::output::Screen;
use crate::source::{Period, Source, Stored};

#[derive(Args)]
pub(crate) struct Export {
    /// The file to write, or - for standard output
    file: PathBuf,
    #[command(flatten)]
    period: Period,
    /// Write a timeline for `usher simulate` instead of a bundle
    #[arg(long)]
    timeline: bool,
    #[command(flatten)]
    source: Source,
}

impl Export {
    pub(crate) fn run(self) -> Result {
        let [from, to] = self.period.ends();
        let query = ExportQuery { from, to, timeline: self.timeline.then_some(true) };
        if self.file == Path::new("-") {
            io::copy(&mut self.source.client()?.export(&query)?, &mut io::stdout().lock())?;
            return Ok(());
        }
        match self.source.local()? {
            Some(history) => drop(export(&Past::offline(history), &query, usher_api::now(), &self.file)?),
            None => save(self.source.client()?.export(&query)?, &self.file)
                .map_err(|cause| Error::file("write", &self.file, &cause))?,
        }
        let (mut screen, file) = (Screen::new(), self.file.display());
        if self.timeline {
            return screen.line(format!("Wrote a timeline to {file}. Run it with `usher simulate -f {file}`."));
        }
        let bundle = Bundle::open(&self.file)?;
        screen.line(format!("Wrote {} to {file}. Read it with `--bundle {file}`.", contents(&bundle)?))?;
        screen.line(head(&bundle)?)
    }
}

pub(super) fn import(file: &Path, log: &Stored) -> Result {
    let (bundle, mut screen) = (Bundle::open(file)?, Screen::new());
    let (_, place, flag) = log.import(&bundle)?;
    screen.line(format!("Imported {} into {place}. Read or serve it with `{flag} {place}`.", contents(&bundle)?))?;
    screen.line(head(&bundle)?)
}

/// A download that breaks off leaves no file.
pub(super) fn save(mut download: impl Read, path: &Path) -> io::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    io::copy(&mut download, &mut draft)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

fn contents(bundle: &Bundle) -> Result<String> {
    Ok(match (bundle.first()?.seq(), bundle.last()?.seq()) {
        (first, last) if first == last => format!("the state at record {last}"),
        (first, last) => format!("records {} to {last}", first + 1),
    })
}

fn head(bundle: &Bundle) -> Result<String> {
    Ok(format!("Head {}", bundle.head()?))
}
