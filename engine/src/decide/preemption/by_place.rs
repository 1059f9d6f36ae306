//! Finds victims by where they are, when those that come first in order free quota but not the right nodes.
//!
//! It works out which candidates are in the way, and lets the ordinary search take only those. So no rule of who may
//! be preempted is stated twice.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::candidates::{Candidate, Portion};
use super::search::Search;
use crate::model::PreemptionCause;
use crate::state::WorkloadId;

/// How many domains are tried, and how many sets of victims are put to the ordinary search in each.
const DOMAINS: usize = 8;
const TRIES: usize = 8;

type Ordinary = fn(&mut Search) -> Option<bool>;

/// With whether it is of the head's own queue.
type Pooled<'a> = (bool, Candidate<'a>);

/// For a gang that needs one domain. Counts pick those that could hold it, and the roomiest go first.
pub(super) fn domain_by_domain(search: &mut Search, ordinary: Ordinary) -> Option<bool> {
    let mut domains = search.working.nodes.required_domains(search.need.gang?)?;
    let (pool, free) = (pool(search), domains.room.clone());
    let mut room = std::mem::take(&mut domains.room);
    let mut occupants: Vec<Vec<Pooled>> = vec![Vec::new(); room.len()];
    for &pooled in &pool {
        let placements = search.working.state.workloads[pooled.1.holder.id].placements();
        for (domain, freed) in placements.flat_map(|placement| domains.freed_by(placement)) {
            room[domain] = room[domain].saturating_add(freed);
            if occupants[domain].last().is_none_or(|(_, last)| last.holder.id != pooled.1.holder.id) {
                occupants[domain].push(pooled);
            }
            search.working.nodes.spend(10);
        }
    }
    let mut hopeful: Vec<usize> = (0..room.len()).filter(|&domain| room[domain] >= domains.needs).collect();
    // Victims that are stopping already were chosen for some head, and most likely for this one.
    let stopping = |domain: usize| occupants[domain].iter().filter(|(_, candidate)| !candidate.costs()).count();
    hopeful.sort_by_cached_key(|&domain| Reverse((stopping(domain), free[domain])));
    hopeful.into_iter().take(DOMAINS).find_map(|domain| among(search, std::mem::take(&mut occupants[domain]), ordinary))
}

pub(super) fn anywhere(search: &mut Search, ordinary: Ordinary) -> Option<bool> {
    // No rule turns a candidate of its own queue away, so the ordinary search has tried all of those.
    let pool = Some(pool(search)).filter(|pool| pool.iter().any(|&(is_own, _)| !is_own))?;
    among(search, pool, ordinary)
}

/// Every workload that could go whole if it were the first to, in order.
fn pool<'a>(search: &mut Search<'_, '_, 'a>) -> Vec<Pooled<'a>> {
    let (own, mut pool) = (search.head.in_tree.member, Vec::new());
    for member in (0..search.working.ledger.tree.members.len()).filter(|&member| search.may_lose(member)) {
        let Some(mut candidates) = search.candidates(member) else { continue };
        let all = std::iter::from_fn(|| search.advance(&mut candidates));
        let whole = all.filter(|candidate| matches!(candidate.portion, Portion::Evicting | Portion::Whole));
        pool.extend(whole.map(|candidate| (member == own, candidate)));
    }
    search.working.nodes.spend(30 * pool.len());
    pool.sort_by_key(|&(is_own, candidate)| (candidate.portion, is_own, candidate.holder));
    pool
}

fn among(search: &mut Search, mut pool: Vec<Pooled>, ordinary: Ordinary) -> Option<bool> {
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

fn in_the_way(search: &mut Search, pool: &[Pooled]) -> Option<BTreeSet<WorkloadId>> {
    if search.is_spent() {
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
