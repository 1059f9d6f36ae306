//! The search for workloads to preempt.

mod by_place;
mod candidates;
mod classic;
mod fair;
mod search;
mod shrink;

pub(super) use search::Need;
use search::Search;

use super::heads::Head;
use super::recorder::Spared;
use super::victim::Victim;
use super::working_copy::WorkingCopy;
use crate::model::{Key, PreemptionPolicy};

/// The victims, and what `with_them_gone` made of the working copy without them. The copy is left as it was.
pub(super) fn find<'w, 'a, T>(
    working: &mut WorkingCopy<'w, 'a>,
    head: &Head,
    need: &Need,
    spared: Option<&mut Vec<(Key, Spared)>>,
    with_them_gone: impl FnOnce(&mut WorkingCopy<'w, 'a>) -> T,
) -> Option<(Vec<Victim>, T)> {
    if !head.may_preempt() && spared.is_none() {
        return None;
    }
    let mut search = Search::new(working, head, need, spared.is_some());
    let mut borrowing = in_order(&mut search);
    // Spare pods that do not suffice can leave a queue no longer borrowing, and so shield its whole workloads.
    if borrowing.is_none() && search.has_cut {
        search.surplus_first = false;
        borrowing = in_order(&mut search);
    }
    if borrowing.is_none() && search.lacked_only_nodes && head.policy.reclaim != PreemptionPolicy::Never {
        borrowing = by_place::find(&mut search, in_order);
    }
    let found = borrowing.map(|borrowing| {
        search.trim(search.removed.len().saturating_sub(1), borrowing);
        search.lessen(borrowing);
        search.lift_pods();
        (search.victims(), with_them_gone(search.working))
    });
    search.put_all_back();
    if let Some(spared) = spared {
        *spared = search.account(found.as_ref().map(|(victims, _)| &victims[..]));
    }
    found
}

/// Removes candidates until the head fits, and says whether it may then borrow. On failure all are put back.
fn in_order(search: &mut Search) -> Option<bool> {
    let borrowing = if search.head.fair { fair::remove_until_it_fits(search) } else { search.by_class() };
    if borrowing.is_none() {
        search.put_all_back();
    }
    borrowing
}
