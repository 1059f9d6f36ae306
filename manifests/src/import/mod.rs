//! Another scheduler's history as a timeline: Slurm's `sacct --parsable2`, or a CSV of jobs.

mod cells;
mod cluster;
mod jobs;
mod lines;
mod table;

use std::collections::BTreeMap;
use std::io::Read;

use jiff::tz::{Offset, TimeZone};
use usher_engine::model::{Amount, Change};

use crate::{Error, Location, ParseError, Result};

const GPU: &str = "nvidia.com/gpu";

#[derive(Default)]
pub struct Options {
    /// It has job steps, and its priorities change with time.
    pub is_sacct: bool,
    /// Of times that have no offset; UTC if absent.
    pub zone: Option<Zone>,
    /// By resource, and for GPUs by type if one is given.
    pub capacity: Vec<(String, Option<String>, Amount)>,
    /// Nodes, or else ClusterQueues, that give the cluster's size.
    pub manifests: Vec<Change>,
}

#[derive(Clone)]
pub struct Zone(TimeZone);

pub struct Imported {
    pub timeline: Vec<u8>,
    pub jobs: u64,
    pub accounts: u64,
    /// A sentence each.
    pub assumptions: Vec<String>,
}

/// What was assumed, and of how many rows or jobs if it is not of all.
#[derive(Default)]
struct Assumptions(Vec<String>, BTreeMap<String, u64>);

pub fn import(file: &str, input: impl Read, options: &Options) -> Result<Imported> {
    let mut assumptions = Assumptions::default();
    let table = table::Table::read(file, input)?;
    let jobs = jobs::read(&table, options, &mut assumptions)?;
    if jobs.is_empty() {
        let error = Error::new(Location::new(&table.file, 1), "there is no job in the file");
        return Err(error.with_hint(if options.is_sacct {
            "give sacct --allusers, and a --starttime"
        } else {
            "add a row for each job"
        }));
    }
    let cluster = cluster::Cluster::of(&jobs, options, &mut assumptions);
    let timeline = lines::write(&jobs, &cluster, table.has("start"));
    let counted = assumptions.1.into_iter().map(|(what, count)| format!("{what}: {count}."));
    let (jobs, accounts) = (jobs.len() as u64, cluster.accounts.len() as u64);
    Ok(Imported { timeline, jobs, accounts, assumptions: assumptions.0.into_iter().chain(counted).collect() })
}

impl Assumptions {
    fn state(&mut self, sentence: impl Into<String>) {
        self.0.push(sentence.into());
    }

    fn count(&mut self, what: impl Into<String>) {
        *self.1.entry(what.into()).or_default() += 1;
    }
}

impl std::str::FromStr for Zone {
    type Err = ParseError;

    /// A name such as `Europe/Berlin`, or an offset such as `+01:00`.
    fn from_str(text: &str) -> Result<Zone, ParseError> {
        let offset = || {
            let midnight: jiff::Timestamp = format!("1970-01-01T00:00:00{text}").parse().ok()?;
            Offset::from_seconds(-i32::try_from(midnight.as_second()).ok()?).ok().map(TimeZone::fixed)
        };
        let unknown = || {
            ParseError::new(text, "is not a time zone")
                .with_hint("write a name such as Europe/Berlin, or an offset such as +01:00")
        };
        TimeZone::get(text).ok().or_else(offset).map(Zone).ok_or_else(unknown)
    }
}
