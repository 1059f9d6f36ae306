//! Rows become jobs, each with its runs.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use usher_engine::model::{Span, Timestamp};

use super::cells::{self, Resources};
use super::table::{Row, Table};
use super::{Assumptions, Options};
use crate::{Error, Location, ParseError, Result};

const JOB_LIMIT: usize = 5_000_000;
const SACCT: &str =
    "sacct -aDXP -S START -o JobID,User,Account,Partition,Submit,Eligible,Start,End,State,Timelimit,ReqTRES,AllocTRES";
/// Clocks that are put back repeat an hour, so that a later time may read as earlier.
const CLOCK_CHANGE: Span = Span::hours(1);
/// What a spreadsheet's days from 2000 to 2063 come to, in milliseconds, if they are read as seconds.
const SERIAL_DAYS: std::ops::Range<i64> = 36_526_000..60_000_000;

#[derive(Clone)]
pub(super) struct Job {
    pub(super) id: String,
    /// In lower case, as Slurm keeps it.
    pub(super) account: String,
    /// Its user, partition and QOS.
    pub(super) labels: Vec<(&'static str, String)>,
    pub(super) queued: Timestamp,
    pub(super) resources: Resources,
    pub(super) priority: Option<i32>,
    pub(super) time_limit: Option<Span>,
    /// Of a job whose start was not recorded.
    pub(super) duration: Option<Span>,
    /// It was held, and never became eligible.
    pub(super) is_held: bool,
    /// Each but the last was evicted. The last has no end if it still runs.
    pub(super) runs: Vec<(Timestamp, Option<Timestamp>)>,
    pub(super) end: Option<Timestamp>,
    /// Slurm's word for it, in upper case.
    pub(super) state: String,
}

impl Job {
    /// Why its last run was cut short, if it was.
    pub(super) fn eviction(&self) -> Option<&'static str> {
        match self.state.as_str() {
            "REQUEUED" | "RQ" | "REQUEUE_HOLD" => Some("Requeued"),
            "PREEMPTED" | "PR" => Some("Preempted"),
            "NODE_FAIL" | "NF" => Some("NodeFailures"),
            _ => None,
        }
    }

    pub(super) fn has_succeeded(&self) -> bool {
        matches!(
            self.state.as_str(),
            "" | "COMPLETED" | "CD" | "SUCCEEDED" | "SUCCESS" | "FINISHED" | "DONE" | "RESIZING"
        )
    }
}

/// In order of submission.
pub(super) fn read(table: &Table, options: &Options, assumptions: &mut Assumptions) -> Result<Vec<Job>> {
    check_columns(table, options, assumptions)?;
    let zone = options.zone.as_ref().map_or(TimeZone::UTC, |zone| zone.0.clone());
    let (mut rows, mut last_job) = (Vec::new(), None);
    for row in table.rows() {
        if options.is_sacct && is_step(row, last_job) {
            assumptions.count("Job steps, which run within their jobs and are left out");
            continue;
        }
        last_job = Some(row);
        let Some(job) = job(row, &zone, options, assumptions)? else { continue };
        let ids = row.parse("id", cells::tasks)?.unwrap_or_else(|| vec![format!("line-{}", row.line())]);
        if rows.len() + ids.len() > JOB_LIMIT {
            return Err(row.error("id", format!("the file has more than the limit of {JOB_LIMIT} jobs")).past_limit());
        }
        rows.extend(ids.into_iter().map(|id| (row.text("cluster"), Job { id, ..job.clone() })));
    }
    if let Some(row) =
        last_job.filter(|_| !rows.is_empty() && rows.iter().all(|(_, job)| SERIAL_DAYS.contains(&job.queued.0)))
    {
        let error =
            row.error("submit", "the times look like a spreadsheet's numbers of days, and not like seconds since 1970");
        return Err(
            error.with_hint("format those columns as dates, such as 2026-01-31 09:30:00, and save the file again")
        );
    }
    rows.sort_by_key(|(_, job)| (job.runs.first().map_or(job.queued, |run| run.0), job.end.is_none(), job.end));
    let (mut jobs, mut latest): (Vec<Job>, BTreeMap<_, usize>) = (Vec::new(), BTreeMap::new());
    for (cluster, job) in rows {
        let id = (cluster, job.id.clone());
        match latest.get(&id).map(|&at| &mut jobs[at]) {
            Some(earlier) if earlier.queued == job.queued && earlier.end.is_none() => *earlier = job,
            Some(earlier)
                if (earlier.runs.last(), earlier.end) == (job.runs.last(), job.end) && job.duration.is_none() =>
            {
                assumptions.count("Rows that repeat an earlier one, and are left out");
            }
            Some(earlier)
                if earlier.eviction().is_some()
                    && earlier.end.is_some_and(|end| job.runs.iter().all(|run| run.0 >= end)) =>
            {
                assumptions.count("Requeued runs, which count as evictions");
                let runs = earlier.runs.iter().copied().chain(job.runs).collect();
                let resources =
                    if job.resources.cpu + job.resources.gpus > 0 { job.resources } else { earlier.resources.clone() };
                *earlier = Job { queued: earlier.queued, is_held: false, runs, resources, ..job };
            }
            _ => {
                latest.insert(id, jobs.len());
                jobs.push(job);
            }
        }
    }
    jobs.sort_by_key(|job| job.queued);
    Ok(jobs)
}

fn check_columns(table: &Table, options: &Options, assumptions: &mut Assumptions) -> Result<()> {
    let has_any = |columns: &[&str]| columns.iter().any(|column| table.has(column));
    let needs: [(&[&str], &str); 3] = [
        (&["submit"], "the time of submission (Submit)"),
        (if table.has("start") { &["end", "duration"] } else { &["duration"] }, "Start and End, or a duration"),
        (&["alloctres", "reqtres", "gpus", "cpus"], "what a job holds (AllocTRES, gpus or cpus)"),
    ];
    if let Some((_, lacking)) = needs.iter().find(|(columns, _)| !has_any(columns)) {
        let hint = if options.is_sacct {
            format!("run `{SACCT}`")
        } else {
            "begin with a header such as id,account,submit,start,end,gpus".to_owned()
        };
        return Err(Error::new(Location::new(&table.file, 1), format!("the header has no column for {lacking}"))
            .with_hint(hint));
    }
    let unread: Vec<&str> =
        table.unread().chain((options.is_sacct && table.has("priority")).then_some("Priority")).collect();
    let sentences = [
        options.zone.is_none().then(|| "Times that have no offset are in UTC; --timezone says otherwise.".to_owned()),
        (!table.has("start")).then(|| "The file has no starts, so usher schedules the jobs.".to_owned()),
        table
            .has("eligible")
            .then(|| "A job queues when it became eligible, so a hold or a dependency is no wait.".to_owned()),
        (!options.is_sacct && has_any(&["duration", "timelimit"]))
            .then(|| "A duration or a time limit with no unit is in seconds.".to_owned()),
        (!table.has("account")).then(|| "The file has no accounts, so all jobs share the queue default.".to_owned()),
        (options.is_sacct || !table.has("priority")).then(|| "All jobs have one priority.".to_owned()),
        (!unread.is_empty()).then(|| format!("These columns are not used: {}.", unread.join(", "))),
    ];
    sentences.into_iter().flatten().for_each(|sentence| assumptions.state(sentence));
    Ok(())
}

/// A spreadsheet turns the step `7.0` into `7`. It then follows its job, and lacks what only a job has.
fn is_step(row: Row, job: Option<Row>) -> bool {
    let lacks = |job: Row| {
        ["user", "partition", "timelimit", "reqtres"]
            .iter()
            .any(|it| row.text(it).is_empty() && !job.text(it).is_empty())
    };
    row.text("id").contains('.') || job.is_some_and(|job| job.text("id") == row.text("id") && lacks(job))
}

fn job(row: Row, zone: &TimeZone, options: &Options, assumptions: &mut Assumptions) -> Result<Option<Job>> {
    let state = row.text("state").split([' ', '+']).next().unwrap_or_default().to_uppercase();
    if matches!(state.as_str(), "REVOKED" | "RV") {
        assumptions.count("Revoked jobs, which ran on another cluster and are left out");
        return Ok(None);
    }
    let time = |column| row.parse(column, |text| cells::time(text, zone));
    let after = |earlier: Timestamp, column, time: Option<Timestamp>| match time {
        Some(time) if time + CLOCK_CHANGE < earlier => {
            Err(row.error(column, "it is earlier than the job's submission or start"))
        }
        Some(time) if time < earlier => Ok(Some(time + CLOCK_CHANGE)),
        time => Ok(time),
    };
    let submit = time("submit")?.ok_or_else(|| row.error("submit", "the time of submission is missing"))?;
    let length = |text: &str| match text.matches(':').count() {
        1 if !options.is_sacct && !text.contains('-') => {
            Err(ParseError::new(text, "may be hours and minutes, or minutes and seconds")
                .with_hint("write it as 1:30:00, or as 90m"))
        }
        _ => cells::duration(text),
    };
    let (duration, mut start) = (row.parse("duration", length)?, time("start")?);
    // A requeue resets the time of submission, and `sacct --truncate` moves the start.
    let queued = time("eligible")?.unwrap_or(submit).max(submit).min(start.unwrap_or(Timestamp(i64::MAX)));
    let is_running = matches!(state.as_str(), "RUNNING" | "R" | "SUSPENDED" | "S" | "COMPLETING" | "PENDING" | "PD");
    let stated = time("end")?.or(start.zip(duration).filter(|_| !is_running).map(|(start, duration)| start + duration));
    let end = after(start.unwrap_or(submit), "end", stated.filter(|_| !is_running))?;
    // A job that was cancelled while it waited may show that moment as its start.
    start.take_if(|start| {
        matches!(state.as_str(), "PENDING" | "PD") || (Some(*start) == end && state.starts_with("CA"))
    });
    let mut resources = row.parse("alloctres", cells::tres)?.or(row.parse("reqtres", cells::tres)?).unwrap_or_default();
    if let Some(gpus) = row.parse("gpus", cells::gpus)?.filter(|_| resources.gpus == 0) {
        (resources.gpus, resources.gpu_type) = gpus;
    }
    resources.cpu = row.parse("cpus", cells::cpus)?.filter(|_| resources.cpu == 0).unwrap_or(resources.cpu);
    resources.memory =
        row.parse("memory", cells::memory)?.filter(|_| resources.memory == 0).unwrap_or(resources.memory);
    resources.others.iter().for_each(|other| assumptions.count(format!("Jobs whose {other} is not counted")));
    if resources.has_mixed_types {
        assumptions.count("Jobs with several types of GPU, which are charged to the one that they have most of");
    }
    let in_minutes = row.parse("timelimitraw", cells::whole)?.map(|minutes| Span::seconds(60 * minutes.unsigned_abs()));
    let priority = |text: &str| text.parse().map_err(|_| ParseError::new(text, "is not a whole number"));
    let labels = ["user", "partition", "qos"].map(|label| (label, row.text(label).to_owned()));
    Ok(Some(Job {
        id: String::new(),
        account: Some(row.text("account")).filter(|account| !account.is_empty()).unwrap_or("default").to_lowercase(),
        labels: labels.into_iter().filter(|(_, value)| !value.is_empty()).collect(),
        queued: end.map_or(queued, |end| queued.min(end)),
        resources,
        priority: if options.is_sacct { None } else { row.parse("priority", priority)? },
        time_limit: row.parse("timelimit", length)?.or(in_minutes).filter(|&limit| limit > Span(0)),
        duration: duration.filter(|_| row.text("start").is_empty()),
        is_held: row.text("eligible").eq_ignore_ascii_case("unknown") && start.is_none(),
        runs: Vec::from_iter(start.map(|start| (start, end))),
        end,
        state,
    }))
}
