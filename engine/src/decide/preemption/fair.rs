//! The search for victims under fair sharing: whoever has the highest share gives way.

use std::cmp::Ordering;

use super::candidates::{Candidate, Candidates, Portion};
use super::search::Search;
use crate::decide::heads::Reach;
use crate::decide::recorder::Spared;
use crate::decide::victim::Victim;
use crate::decide::working_copy::Removal;
use crate::model::{FairStrategy, PreemptionCause, PreemptionPolicy};
use crate::quota::{MemberId, Share};
use crate::state::Holder;

/// For a tree of Volcano Queues, when no Configuration names any.
const DEFAULT_STRATEGIES: [FairStrategy; 2] =
    [FairStrategy::LessThanOrEqualToFinalShare, FairStrategy::LessThanInitialShare];

/// `Some(true)` on success, since a fair preemptor may always borrow.
pub(super) fn remove_until_it_fits(search: &mut Search) -> Option<bool> {
    let own = search.head.in_tree.member;
    let reclaims = search.head.policy.reclaim != PreemptionPolicy::Never;
    let members = if reclaims { 0..search.working.ledger.tree.members.len() } else { own..own + 1 };
    let eligible = members.filter(|&member| member == own || search.is_over_in_short(member));
    let mut lists: Vec<Candidates> = eligible.filter_map(|member| search.candidates(member)).collect();
    if lists.is_empty() {
        return None;
    }
    let configured = &search.working.state.catalog.configuration().fair_strategies[..];
    let strategies = match search.head.reach {
        // Pods above a minimum never leave their queue with the higher share, or they would be taken straight back.
        Reach::Entitled => &DEFAULT_STRATEGIES[..1],
        _ if configured.is_empty() => &DEFAULT_STRATEGIES[..],
        _ => configured,
    };

    // Every share and every test for being over counts the preemptor as admitted.
    search.working.ledger.charge_all(search.need.amounts, 1);
    let mut retries = Vec::new();
    let fits = first_pass(search, &mut lists, strategies[0], &mut retries)
        || (strategies.len() > 1 && second_pass(search, retries));
    search.working.ledger.charge_all(search.need.amounts, -1);
    lists.iter().for_each(|list| search.note_all(list, if fits { Spared::NotNeeded } else { Spared::NotBorrowing }));
    fits.then_some(true)
}

fn first_pass<'a>(
    search: &mut Search<'_, '_, 'a>,
    lists: &mut [Candidates<'a>],
    strategy: FairStrategy,
    retries: &mut Vec<(MemberId, Vec<Candidate<'a>>)>,
) -> bool {
    let own = search.head.in_tree.member;
    let within_quota = !search.is_over_in_short(own);
    while let Some(picked) = pick(search, lists).filter(|_| !search.must_stop()) {
        let list = &mut lists[picked];
        if search.owes_test(list.first) && test(search, Search::fits) {
            return true;
        }
        let member = list.member;
        let cause = match member {
            _ if member == own => PreemptionCause::InClusterQueue,
            _ if within_quota => PreemptionCause::InCohortReclamation,
            _ => PreemptionCause::InCohortFairSharing,
        };
        while let Some(candidate) = search.advance(list) {
            // A part of a workload is sized to keep the shares fair, and so needs no test.
            let is_part = matches!(candidate.portion, Portion::Stopping | Portion::Surplus);
            let is_taken = match is_part || cause != PreemptionCause::InCohortFairSharing {
                true => search.take(candidate, cause),
                false => take_if_fair(search, strategy, member, candidate),
            };
            if is_taken {
                if test(search, Search::is_enough) {
                    return true;
                }
                break;
            }
            search.note(
                candidate.holder.id,
                if cause == PreemptionCause::InCohortFairSharing { Spared::ShareTooLow } else { Spared::NotNeeded },
            );
            match retries.iter_mut().find(|(other, _)| *other == member) {
                _ if is_part => {}
                Some((_, candidates)) => candidates.push(candidate),
                None => retries.push((member, vec![candidate])),
            }
        }
    }
    search.owes_test(None) && test(search, Search::fits)
}

fn second_pass<'a>(search: &mut Search<'_, '_, 'a>, retries: Vec<(MemberId, Vec<Candidate<'a>>)>) -> bool {
    let mut lists: Vec<_> = retries.into_iter().map(|(member, holders)| Candidates::listed(member, holders)).collect();
    while let Some(picked) = pick(search, &lists).filter(|_| !search.must_stop()) {
        let Candidates { member, first, .. } = lists.swap_remove(picked);
        let strategy = FairStrategy::LessThanInitialShare;
        if first.is_some_and(|first| take_if_fair(search, strategy, member, first)) && test(search, Search::fits) {
            return true;
        }
    }
    false
}

/// Returns whether anything was taken.
fn take_if_fair(search: &mut Search, strategy: FairStrategy, member: MemberId, candidate: Candidate) -> bool {
    let cause = PreemptionCause::InCohortFairSharing;
    if !passes(search, strategy, member, candidate.holder) {
        return false;
    }
    // An elastic workload goes whole only if its share is the higher even without its spare pods. Otherwise it would
    // evict the preemptor in turn, once that had grown.
    if strategy == FairStrategy::LessThanInitialShare && search.take_all_that_is_borrowed(candidate.holder.id, cause) {
        let (ours, theirs) = search.working.ledger.tree.fork(search.head.in_tree.member, member);
        if search.working.ledger.share(ours) >= search.working.ledger.share(theirs) || test(search, Search::fits) {
            return true;
        }
    }
    search.take(candidate, cause)
}

fn passes(search: &mut Search, strategy: FairStrategy, member: MemberId, holder: &Holder) -> bool {
    let (ours, theirs) = search.working.ledger.tree.fork(search.head.in_tree.member, member);
    let own_share = search.working.ledger.share(ours);
    let part = search.withdraw(holder.id);
    let passes = match strategy {
        FairStrategy::LessThanInitialShare => own_share < search.working.ledger.share(theirs),
        FairStrategy::LessThanOrEqualToFinalShare => {
            let whole = Victim { id: holder.id, cause: PreemptionCause::InCohortFairSharing, cut: None };
            own_share <= search.working.without(&[whole], Removal::Quota, |working| working.ledger.share(theirs))
        }
    };
    part.into_iter().for_each(|(at, victim)| search.insert(at, victim));
    passes
}

/// Runs a test with the preemptor not counted as admitted.
fn test<'s, 'w, 'a>(search: &mut Search<'s, 'w, 'a>, fits: fn(&mut Search<'s, 'w, 'a>, bool) -> bool) -> bool {
    search.working.ledger.charge_all(search.need.amounts, -1);
    let fits = fits(search, true);
    search.working.ledger.charge_all(search.need.amounts, 1);
    fits
}

/// The list reached by descending from the root, each time to the eligible child with the highest share.
fn pick<'a>(search: &Search, lists: &[Candidates<'a>]) -> Option<usize> {
    let (ledger, own) = (&*search.working.ledger, search.head.in_tree.member);
    let tree = ledger.tree;
    let is_open =
        |member: MemberId| ledger.is_over_in(member, |_| true) || tree.path(own).any(|on_path| on_path == member);
    let eligible =
        (0..lists.len()).filter(|&index| lists[index].first.is_some() && tree.path(lists[index].member).all(is_open));
    let goes_first = |a: &Candidates<'a>, b: &Candidates<'a>| -> Ordering {
        let (left, right) = tree.fork(a.member, b.member);
        let standing =
            |member: MemberId| -> (Share, bool) { (ledger.share(member), tree.members[member].queue.is_none()) };
        let candidate = |list: &Candidates<'a>| {
            list.first.map(|first| (first.costs(), list.member == own, first.portion, first.order()))
        };
        let priority = |list: &Candidates| search.queue_at(list.member).map(|queue| queue.standing.priority);
        let by_priority =
            if a.member == own || b.member == own { Ordering::Equal } else { priority(a).cmp(&priority(b)) };
        by_priority.then_with(|| standing(right).cmp(&standing(left))).then_with(|| {
            if tree.members[left].queue.is_some() { candidate(a).cmp(&candidate(b)) } else { left.cmp(&right) }
        })
    };
    eligible.min_by(|&a, &b| goes_first(&lists[a], &lists[b]))
}
