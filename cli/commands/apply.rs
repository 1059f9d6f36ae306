//! `apply` and `delete`, which both answer with a report.

use std::path::PathBuf;

use clap::Args;
use usher_api::wire::{ApplyOptions, Report};

use crate::error::{Error, Result};
use crate::input::manifest_files;
use crate::output::{Output, Screen, note_some};
use crate::source::{Connection, Namespace, named_kind};

#[derive(Args)]
pub(crate) struct Apply {
    /// Manifests, a directory of them, or - for standard input. All are applied, or none
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Take over the admissions in the workloads' statuses, whatever the quotas say
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(crate) struct Delete {
    /// A kind, such as workload or clusterqueue, or KIND/NAME
    #[arg(required_unless_present = "files", conflicts_with = "files")]
    kind: Option<String>,
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Delete what these manifests name
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Apply {
    pub(crate) fn run(self) -> Result {
        let options = ApplyOptions { adopt: self.adopt, ..self.common.options() };
        self.common.print(&self.common.connection.client()?.apply(&manifest_files(&self.files)?, &options)?)
    }
}

impl Delete {
    pub(crate) fn run(self) -> Result {
        let Delete { kind, names, files, common } = self;
        let client = common.connection.client()?;
        let Some(kind) = kind else {
            return common.print(&client.delete_manifests(&manifest_files(&files)?, &common.options())?);
        };
        let usage = |problem: String| Error::usage(problem, "write `usher delete KIND NAME...` or `KIND/NAME...`");
        let named: Vec<(&str, &str)> = if kind.contains('/') {
            let words = std::iter::once(&kind).chain(&names);
            let pairs = words.map(|word| word.split_once('/').ok_or_else(|| usage(format!("{word:?} names no kind"))));
            pairs.collect::<Result<_>>()?
        } else if names.is_empty() {
            return Err(usage("no name is given".to_owned()));
        } else {
            names.iter().map(|name| (kind.as_str(), name.as_str())).collect()
        };
        let mut objects = Vec::new();
        for (kind, name) in named {
            let kind = named_kind(kind).map_err(|error| usage(error.to_string()))?;
            objects.push((kind, common.namespace.key(kind, name)?));
        }
        objects.iter().try_for_each(|(kind, key)| common.print(&client.delete(*kind, key, common.dry_run)?))
    }
}

impl Common {
    fn options(&self) -> ApplyOptions {
        ApplyOptions { dry_run: self.dry_run, namespace: self.namespace.namespace.clone(), ..ApplyOptions::default() }
    }

    fn print(&self, report: &Report) -> Result {
        self.output.print(report, |screen, report| {
            note_omissions(report);
            list(screen, report)?;
            report.preview.iter().try_for_each(|preview| crate::narrative::preview(screen, preview))
        })
    }
}

/// What was skipped, and the settings that are not honoured.
pub(super) fn note_omissions(report: &Report) {
    let place = |file: &str, line: Option<u32>| line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"));
    let notices = report.notices.iter();
    note_some(
        "warning",
        notices.map(|it| format!("{}: {}: {}: {}", place(&it.file, it.line), it.object, it.field, it.message)),
    );
    note_some(
        "skipped",
        report.skipped.iter().map(|it| format!("{}: {} {}: {}", place(&it.file, it.line), it.kind, it.name, it.why)),
    );
}

fn list(screen: &mut Screen, report: &Report) -> Result {
    let suffix = if report.dry_run { " (dry run)" } else { "" };
    for item in &report.items {
        let namespace = item.namespace.as_ref().map_or_else(String::new, |namespace| format!("{namespace}/"));
        let action = format!("{:?}", item.action).to_lowercase();
        screen.line(format!("{} {namespace}{} {action}{suffix}", item.kind, item.name))?;
    }
    if report.items.is_empty() { screen.line("Nothing to do.") } else { Ok(()) }
}
