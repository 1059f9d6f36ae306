//! What each search for a fix is given, and what it gives back.

use usher_engine::Live;
use usher_engine::explain::Queued;
use usher_engine::model::{Change, Workload};

use super::Fix;
use crate::Scope;

/// A fix, and the changes that it stands for.
pub(super) type Proposal = (Fix, Vec<Change>);

pub(super) struct WaitingWorkload<'a> {
    pub(super) live: Live<'a>,
    pub(super) queued: &'a Queued,
    pub(super) scope: &'a Scope,
}

pub(super) fn fix(action: &str, message: String) -> Fix {
    Fix { action: action.to_owned(), message, ..Fix::default() }
}

pub(super) fn edited(workload: &Workload, edit: impl FnOnce(&mut Workload)) -> Vec<Change> {
    let mut workload = workload.clone();
    edit(&mut workload);
    vec![Change::Submit { workload, observed: None }]
}
