//! Finds victims by where they are, when those that come first in order free quota but not the right nodes.
//!
//! It works out which candidates are in the way, and lets the ordinary search take only those. So no rule of who may
//! be preempted is stated twice.

use std::collections::BTreeSet;

use super::candidates::{Candidate, Portion};
use super::loss;
use super::search::Search;
use crate::decide::victim::Victim;
use crate::model::{Admission, PreemptionCause};
use crate::placement::{Vacancies, Vacancy};
use crate::state::WorkloadId;

/// Up to this many candidates are simply all lifted, and then put back where they are not in the way.
const FEW: usize = 64;
/// How many domains are tried, and how many sets of victims are put to the ordinary search in each.
const DOMAINS: usize = 4;
const TRIES: usize = 8;

type Ordinary = fn(&mut Search) -> Option<bool>;

/// With whether it is of the head's own queue.
type Pooled<'a> = (bool, Candidate<'a>);

pub(super) enum Found {
    /// With whether the head may borrow.
    Victims(bool),
    None,
    /// By the counts, no victims would do.
    NoRoom,
}

/// Looks among each queue's first candidates, and only then among all.
pub(super) fn find(search: &mut Search, ordinary: Ordinary) -> Found {
    let mut most = FEW;
    loop {
        let (pool, is_all) = pool(search, most);
        match find_in(search, pool, ordinary) {
            Found::None | Found::NoRoom if !is_all => most = if most == FEW { 6 * FEW } else { usize::MAX },
            found => return found,
        }
    }
}

/// Takes nothing but pods above the candidates' minimums.
pub(super) fn find_surplus(search: &mut Search, ordinary: Ordinary) -> Option<bool> {
    search.only_surplus = true;
    let (pool, _) = pool(search, FEW);
    let found = among(search, pool, ordinary);
    search.only_surplus = false;
    found
}

fn find_in(search: &mut Search, pool: Vec<Pooled>, ordinary: Ordinary) -> Found {
    let workloads = &search.working.state.workloads;
    // Room cannot be counted node by node for pods that others keep away.
    if pool.len() <= FEW || search.is_kept_apart {
        return among(search, pool, ordinary).map_or(Found::None, Found::Victims);
    }
    let entry = |owner: usize| &workloads[pool[owner].1.holder.id];
    let placements =
        (0..pool.len()).flat_map(|owner| entry(owner).placements().map(move |placement| (owner, placement)));
    let counted = search.need.gang.and_then(|gang| search.working.nodes.vacancies(gang, placements));
    let Some(Vacancies { lacking, mut domains }) = counted else { return Found::None };
    if domains.is_empty() || lacking > Some(domains.iter().map(|domain| domain.gain).sum()) {
        return Found::NoRoom;
    }

    // Domains go by the pods that would be stopped, or under a policy the work that would be lost, for each pod that
    // gains room.
    let stopped = |&owner: &usize| match search.head.scheduling_policy() {
        _ if !pool[owner].1.costs() => 0,
        Some(_) => loss::for_its_use(search.working.state, search.head, 0, entry(owner)),
        None => entry(owner).admission().map_or(0, Admission::pods).into(),
    };
    for domain in &mut domains {
        domain.occupants.sort_unstable();
        domain.occupants.dedup();
    }
    domains.sort_by_cached_key(|domain| {
        let is_stopping = domain.occupants.iter().any(|&owner| !pool[owner].1.costs());
        (
            !is_stopping,
            16 * domain.occupants.iter().map(stopped).sum::<u128>() / u128::from(domain.gain),
            domain.occupants[0],
        )
    });
    let mut try_among = |domains: &[Vacancy]| {
        let owners: BTreeSet<usize> = domains.iter().flat_map(|domain| &domain.occupants).copied().collect();
        among(search, owners.into_iter().map(|owner| pool[owner]).collect(), ordinary)
    };
    let found = match lacking {
        None => domains.chunks(1).take(DOMAINS).find_map(try_among),
        // Twice what it lacks leaves a choice, when some of those workloads may not be taken after all.
        Some(lacking) => try_among(&domains[..domains.len().min(FEW / 8 + 2 * lacking as usize)]),
    };
    found.map_or(Found::None, Found::Victims)
}

/// In order, the workloads that could go whole if each were the first to, up to `most` of a queue. With whether that is all.
fn pool<'a>(search: &Search<'_, '_, 'a>, most: usize) -> (Vec<Pooled<'a>>, bool) {
    let (own, mut pool, mut is_all) = (search.head.in_tree.member, Vec::new(), true);
    for member in (0..search.working.ledger.tree.members.len()).filter(|&member| search.may_lose(member)) {
        let Some(mut candidates) = search.candidates(member) else { continue };
        let all = std::iter::from_fn(|| search.advance(&mut candidates));
        let costly = if search.only_surplus { Portion::Surplus } else { Portion::Whole };
        let whole = all
            .take_while(|candidate| candidate.portion <= costly)
            .filter(|candidate| [Portion::Evicting, costly].contains(&candidate.portion));
        pool.extend(whole.take(most).map(|candidate| (member == own, candidate)));
        is_all &= candidates.first.is_none();
    }
    search.working.nodes.spend(30 * pool.len());
    pool.sort_by_key(|&(is_own, candidate)| (candidate.portion, is_own, candidate.order()));
    (pool, is_all)
}

fn among(search: &mut Search, mut pool: Vec<Pooled>, ordinary: Ordinary) -> Option<bool> {
    // What the first search noted of each candidate stays the account.
    let notes = search.notes.take();
    let mut found = None;
    for _ in 0..(TRIES * FEW / pool.len().max(FEW)).max(1) {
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
        let (id, entry) = (candidate.holder.id, &search.working.state.workloads[candidate.holder.id]);
        let cut = (candidate.portion == Portion::Surplus).then(|| search.deepest_cut(entry));
        search.replace(Victim { id, cause: PreemptionCause::InCohortReclamation, cut });
    }
    let needed = search.fits(true).then(|| {
        search.trim(search.removed.len(), true);
        search.victims().iter().map(|victim| victim.id).collect()
    });
    search.put_all_back();
    needed
}
