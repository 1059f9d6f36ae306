use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use usher_api::wire::GPU;
use usher_engine::model::Amount;
use usher_manifests::import::{self, Options, Zone};
use usher_manifests::{Batch, Names, Reader, Timeline, parse_bound};
use usher_replay::simulate::simulate;
use usher_store::DataDir;

use super::bundle;
use crate::error::{Error, Result};
use crate::input::{Input, manifest_files};
use crate::output::{Screen, counted, note, note_some};
use crate::source::{Stored, deferred_writer, open_directory};
use crate::{narrative, progress};

#[derive(Args)]
#[command(after_help = "For Slurm: sacct -aDXP -S 2026-11-01 -o \
    JobID,User,Account,Partition,Submit,Eligible,Start,End,State,Timelimit,ReqTRES,AllocTRES > jobs.txt")]
pub(crate) struct Import {
    /// The file, or for sacct and csv - for standard input
    file: PathBuf,
    /// What the file is
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The cluster's size, such as gpu=512,cpu=8192,memory=64Ti, or gpu:a100=64 for one type [default: the peak of use]
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = capacity)]
    capacity: Vec<(String, Option<String>, Amount)>,
    /// The same as --capacity gpu=N
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Take the cluster's size from the Nodes in these manifests, or else from their quotas
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The zone of times that have no offset, such as Europe/Berlin or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<Zone>,
    /// Write a timeline to this file, or - for standard output, instead of making a log
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "store"])]
    timeline: Option<PathBuf>,
    #[command(flatten)]
    log: Stored,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    /// From `usher export`
    #[default]
    Bundle,
    /// From Slurm's `sacct --parsable2`
    Sacct,
    /// A job on each row
    Csv,
}

impl Import {
    pub(crate) fn run(self) -> Result {
        if self.format == Format::Bundle {
            let has_size = !self.capacity.is_empty() || self.gpus.is_some() || !self.files.is_empty();
            if has_size || self.timezone.is_some() || self.timeline.is_some() {
                return Err(Error::usage(
                    "a bundle is imported as it is",
                    "for a list of jobs, give --format sacct or csv",
                ));
            }
            return bundle::import(&self.file, &self.log);
        }
        let (options, input) = (self.options()?, Input::open(&self.file)?);
        let imported = import::import(&input.name, input.reader, &options)?;
        let what = format!("{} of {}", counted(imported.jobs, "job"), counted(imported.accounts, "account"));
        let mut screen = Screen::new();
        let done = match self.timeline.as_deref() {
            Some(file) if file == Path::new("-") => {
                imported.assumptions.iter().for_each(|assumption| note("assumed", assumption));
                return screen.raw(&imported.timeline).and_then(|()| screen.flush());
            }
            Some(file) => {
                bundle::save(&*imported.timeline, file).map_err(|cause| Error::file("write", file, &cause))?;
                format!("Wrote {what} to {0}. Run it with `usher simulate -f {0}`.", file.display())
            }
            None => {
                let (place, flag) = self.play(&imported.timeline)?;
                format!("Imported {what} into {place}. Read or serve it with `{flag} {place}`.")
            }
        };
        screen.line(done)?;
        screen.section("Assumed")?;
        imported.assumptions.iter().try_for_each(|assumption| narrative::point(&mut screen, assumption))
    }

    fn options(&self) -> Result<Options> {
        let mut names = Names::new(0);
        let mut reader = Reader::new(&mut names);
        manifest_files(&self.files)?.iter().try_for_each(|file| reader.read(&file.name, &*file.bytes))?;
        let manifests = usher_replay::changes(reader.finish()?.items).0;
        if !self.files.is_empty() {
            note("note", "of the manifests, only the Nodes are applied; try the others with `usher whatif -f`");
        }
        let capacity =
            self.capacity.iter().cloned().chain(self.gpus.map(|gpus| (GPU.to_owned(), None, gpus.into()))).collect();
        Ok(Options { is_sacct: self.format == Format::Sacct, zone: self.timezone.clone(), capacity, manifests })
    }

    /// Says where the log is, with the flag that names it.
    fn play(&self, timeline: &[u8]) -> Result<(String, &'static str)> {
        let (scratch, bar) = (tempfile::tempdir()?, progress::bar("importing", timeline.len() as u64));
        let dir = DataDir::new(scratch.path());
        let timeline = Timeline::new("the imported timeline", bar.wrap_read(timeline), Names::new(0));
        let options = usher_replay::simulate::Options { data: Some(dir.clone()), ..Default::default() };
        let run = simulate(&options, Batch::default(), vec![timeline], &mut deferred_writer(&dir)?)?;
        note_some("warning", run.notices.iter());
        let (_, place, flag) = self.log.import(&*open_directory(scratch.path())?)?;
        Ok((place, flag))
    }
}

/// The resource, the type of GPU if one is given, and the amount.
fn capacity(text: &str) -> Result<(String, Option<String>, Amount), String> {
    let (what, amount) = text.split_once('=').ok_or("write RESOURCE=AMOUNT, such as gpu=512")?;
    let (resource, model) =
        what.trim().split_once(':').map_or((what.trim(), None), |(it, model)| (it, Some(model.to_owned())));
    let resource = match (resource, &model) {
        ("gpu" | "gpus" | "gres/gpu" | GPU, _) => GPU,
        ("cpu" | "cpus", None) => "cpu",
        ("mem" | "memory", None) => "memory",
        _ => return Err(format!("{what} is not gpu, gpu:TYPE, cpu or memory")),
    };
    let amount = parse_bound(resource, amount.trim()).map_err(|error| error.to_string())?.amount(resource);
    Ok((resource.to_owned(), model, amount.ok_or("that is too large")?))
}
