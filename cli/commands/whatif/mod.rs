mod report;
mod save;
mod sweep;

use std::path::PathBuf;

use clap::Args;
use usher_manifests::{Names, Reader, render_change};
use usher_replay::At;
use usher_replay::whatif::{AddedNodes, QuotaEdit, Records, WhatIfRequest};

use crate::document::ReportOutput;
use crate::error::{Error, Result};
use crate::input::manifest_files;
use crate::output::{note, note_some};
use crate::progress;
use crate::source::{Namespace, Source, in_new_directory, position};

const QUOTA: &str = "QUEUE:[FLAVOR:]RESOURCE=AMOUNT";

#[derive(Args)]
pub(crate) struct WhatIf {
    /// Fork here [default: just before the first dropped or undone record, or else the start of the log]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    at: Option<At>,
    /// Rerun the inputs only up to this position [default: the head]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    to: Option<At>,
    /// Leave out these input records. A range such as 448-461 passes over cycles and runners' reports
    #[arg(long, value_name = "RECORDS", value_delimiter = ',', num_args = 1..)]
    drop: Vec<Records>,
    /// Have a range drop only the submissions to this LocalQueue
    #[arg(long, value_name = "NS/NAME", requires = "drop")]
    drop_queue: Option<String>,
    /// Take back these edits of objects, also from the later updates that restate them
    #[arg(long, value_name = "RECORDS", value_delimiter = ',', num_args = 1..)]
    undo: Vec<Records>,
    /// Apply the recommended SchedulingPolicy
    #[arg(long)]
    policy: bool,
    /// Add this many copies of a node
    #[arg(long, value_name = "N", requires = "like")]
    add_nodes: Option<u32>,
    /// The node to copy
    #[arg(long, value_name = "NODE")]
    like: Option<String>,
    /// Add what the new nodes have to the quota of this ClusterQueue, or of cohort/NAME
    #[arg(long = "for", value_name = "QUEUE", requires = "like")]
    owner: Option<String>,
    /// Take away the nodes of a domain, such as rack=r3, or one node
    #[arg(long, visible_alias = "remove-nodes", value_name = "DOMAIN", value_delimiter = ',')]
    remove_domain: Vec<String>,
    /// Run once for each value of a quota or of a number of new nodes: llm:nvidia.com/gpu=64..256:32, or nodes=0,8,16
    #[arg(long, value_name = "WHAT=VALUES", conflicts_with_all = ["fail_if", "save"])]
    sweep: Option<String>,
    /// Mark the least value of the sweep at which all of these hold, such as 'wait.p95<1h'
    #[arg(long, value_name = "CONDITIONS", requires = "sweep")]
    goal: Vec<String>,
    /// Exit with 1 if any of these holds, such as 'neverStarts>0,wait.p95>1h'
    #[arg(long, value_name = "CONDITIONS")]
    fail_if: Vec<String>,
    /// Leave the run with the change in this new directory, as an ordinary log
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Count only the waits and evictions from this position on
    #[arg(long, value_name = "POSITION", value_parser = position)]
    since: Option<At>,
    /// Stop both runs at this position's time [default: once every known runtime has ended]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    until: Option<At>,
    /// Count only the workloads of these ClusterQueues
    #[arg(long, value_name = "QUEUE", value_delimiter = ',')]
    queue: Vec<String>,
    /// Tell the fate of only these workloads
    #[arg(long, value_name = "NS/NAME", value_delimiter = ',')]
    workload: Vec<String>,
    /// Apply these manifests at the fork. They mask later edits of the same objects
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Set a nominal quota at the fork, such as research:nvidia.com/gpu=64, or =+8 for more. QUEUE may be cohort/NAME
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    quota: Vec<(QuotaEdit, String)>,
    /// Set a borrowing limit, or remove it with `none`
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    borrowing_limit: Vec<(QuotaEdit, String)>,
    /// Set a lending limit, or remove it with `none`
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    lending_limit: Vec<(QuotaEdit, String)>,
    /// Decide by this revision of the rules, to see what an upgrade changes.
    #[arg(long, value_name = "N")]
    rules: Option<u32>,
    /// Stop each of the two runs after this many cycles
    #[arg(long, value_name = "N")]
    cycles: Option<usize>,
    /// List at most this many workloads [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    source: Source,
}

impl WhatIf {
    pub(crate) fn run(self) -> Result {
        let (request, client) = (self.request()?, self.source.client()?);
        if self.like.is_some()
            && self.add_nodes.is_none()
            && !self.sweep.as_ref().is_some_and(|it| it.starts_with("nodes"))
        {
            return Err(Error::usage(
                "--like does not say how many nodes to add",
                "give --add-nodes N, or --sweep nodes=0..16",
            ));
        }
        if request.sweep.is_some() {
            return self.output.print(&progress::following(&client, |client| client.sweep(&request))?, sweep::show);
        }
        let ask = || Ok(progress::following(&client, |client| client.whatif(&request))?);
        let report = match &self.save {
            Some(dir) => in_new_directory(dir, |dir| {
                ask().and_then(|report| save::save(&self.source, (&request, &report), &dir).map(|()| report))
            })?,
            None => ask()?,
        };
        let printed = self.output.print(&report, |out, report| report::show(out, report, &request));
        self.save
            .iter()
            .for_each(|dir| note("saved", format!("read the run with the change with `--data {}`", dir.display())));
        // A reader that has gone must not turn a failed gate into a pass.
        if report.failed { Err(Error::AlreadyPrinted) } else { printed }
    }

    fn request(&self) -> Result<WhatIfRequest> {
        let nominal = self.quota.iter().cloned().map(|(edit, to)| QuotaEdit { nominal: Some(to), ..edit });
        let borrowing =
            self.borrowing_limit.iter().cloned().map(|(edit, to)| QuotaEdit { borrowing_limit: Some(to), ..edit });
        let lending =
            self.lending_limit.iter().cloned().map(|(edit, to)| QuotaEdit { lending_limit: Some(to), ..edit });
        let [at, to, since, until] = [self.at, self.to, self.since, self.until].map(|at| at.map(|at| at.to_string()));
        let added = |like: &String| AddedNodes {
            count: self.add_nodes.unwrap_or(0),
            like: like.clone(),
            owner: self.owner.clone(),
        };
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        Ok(WhatIfRequest {
            at,
            to,
            since,
            until,
            drop: self.drop.clone(),
            drop_queue: self.drop_queue.clone(),
            undo: self.undo.clone(),
            policy: self.policy,
            add_nodes: self.like.as_ref().map(added),
            remove_domains: self.remove_domain.clone(),
            queues: self.queue.clone(),
            workloads: self
                .workload
                .iter()
                .map(|name| Ok(self.namespace.workload(name)?.to_string()))
                .collect::<Result<_>>()?,
            apply: (!self.files.is_empty()).then(|| self.manifests()).transpose()?,
            quotas: nominal.chain(borrowing).chain(lending).collect(),
            sweep: self.sweep.clone(),
            goal: list(&self.goal),
            fail_if: list(&self.fail_if),
            rules: self.rules,
            cycles: self.cycles,
            limit: self.limit,
        })
    }

    /// Read here, so that a mistake is told with its file and line, and sent as one List.
    fn manifests(&self) -> Result<String> {
        let mut names = Names::new(0);
        let reader = Reader::new(&mut names).in_namespace(self.namespace.namespace.as_deref().unwrap_or("default"));
        let mut reader = reader.map_err(|error| Error::usage(error, "give -n the name of a namespace"))?;
        manifest_files(&self.files)?.iter().try_for_each(|file| reader.read(&file.name, &*file.bytes))?;
        let mut batch = reader.finish()?;
        batch.notices.extend(batch.unlabelled.drain(..).flat_map(|job| job.notices));
        note_some(
            "warning",
            batch.notices.iter().map(|it| format!("{}: {}: {}: {}", it.location, it.object, it.field, it.message)),
        );
        note_some(
            "skipped",
            batch.skipped.iter().map(|it| format!("{}: {} {}: {}", it.location, it.kind, it.name, it.why)),
        );
        let items = batch.items.iter().filter_map(|item| render_change(&item.change));
        Ok(serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": items.collect::<Vec<_>>() }).to_string())
    }
}

/// Which quota, and its new value.
fn quota(text: &str) -> Result<(QuotaEdit, String), String> {
    let malformed = || format!("write {QUOTA}, such as research:nvidia.com/gpu=64");
    let (place, value) = text.split_once('=').ok_or_else(malformed)?;
    Ok((QuotaEdit::named(place).ok_or_else(malformed)?, value.to_owned()))
}
