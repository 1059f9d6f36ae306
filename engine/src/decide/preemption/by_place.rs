//! Finds victims by where they are, when those that come first in order free quota but not the right nodes.

use std::collections::BTreeSet;

use super::candidates::{Candidate, Portion};
use super::search::Search;
use crate::model::PreemptionCause;

/// How many sets of victims are put to the ordinary search.
const TRIES: usize = 8;

/// Works out which of all the candidates are in the way, and lets the `ordinary` search take only those. So no rule
/// of who may be preempted is stated twice.
pub(super) fn find(search: &mut Search, ordinary: fn(&mut Search) -> Option<bool>) -> Option<bool> {
    let own = search.head.in_tree.member;
    let mut pool: Vec<(bool, Candidate)> = Vec::new();
    search.surplus_first = false;
    for member in (0..search.working.ledger.tree.members.len()).filter(|&member| search.may_lose(member)) {
        let Some(mut candidates) = search.candidates(member) else { continue };
        let all = std::iter::from_fn(|| search.advance(&mut candidates));
        pool.extend(
            all.filter(|candidate| candidate.portion != Portion::Stopping).map(|candidate| (member == own, candidate)),
        );
    }
    pool.sort_by_key(|&(is_own, candidate)| (candidate.portion, is_own, candidate.holder));

    // What the first search noted of each candidate stays the account.
    let notes = search.notes.take();
    let mut found = None;
    for _ in 0..TRIES {
        let Some(in_the_way) = in_the_way(search, &pool) else { break };
        search.only = Some((in_the_way, BTreeSet::new()));
        found = ordinary(search);
        let (asked, taken) = search.only.take().unwrap_or_default();
        if found.is_some() || asked == taken {
            break;
        }
        pool.retain(|(_, candidate)| !asked.contains(&candidate.holder.id) || taken.contains(&candidate.holder.id));
    }
    search.notes = notes;
    found
}

fn in_the_way(search: &mut Search, pool: &[(bool, Candidate)]) -> Option<BTreeSet<crate::state::WorkloadId>> {
    if pool.iter().all(|&(is_own, _)| is_own) {
        return None;
    }
    for &(_, candidate) in pool {
        search.take(candidate, PreemptionCause::InCohortReclamation);
    }
    let needed = search.fits(true).then(|| {
        search.trim(search.removed.len(), true);
        search.victims().iter().map(|victim| victim.id).collect()
    });
    search.put_all_back();
    needed
}
