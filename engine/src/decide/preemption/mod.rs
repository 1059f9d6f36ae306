//! The search for workloads to preempt.

mod by_place;
mod candidates;
mod classic;
mod fair;
pub(super) mod loss;
mod search;
mod shrink;
mod trim;

use by_place::Found;
pub(super) use search::Need;
use search::Search;

use super::heads::Head;
use super::recorder::Spared;
use super::victim::Victim;
use super::working_copy::WorkingCopy;
use crate::model::{Key, PreemptionPolicy};

/// Why no victims were found.
pub(super) enum Lacks {
    Quota,
    Nodes,
}

/// The victims, and what `with_them_gone` made of the working copy without them. The copy is left as it was.
pub(super) fn find<'w, 'a, T>(
    working: &mut WorkingCopy<'w, 'a>,
    head: &Head,
    need: &Need,
    spared: Option<&mut Vec<(Key, Spared)>>,
    with_them_gone: impl FnOnce(&mut WorkingCopy<'w, 'a>) -> T,
) -> Result<(Vec<Victim>, T), Lacks> {
    if !head.may_preempt() && spared.is_none() {
        return Err(Lacks::Quota);
    }
    let mut search = Search::new(working, head, need, spared.is_some());
    let found = remove_enough(&mut search).map(|borrowing| {
        search.keep_the_fewest(borrowing);
        search.lift_pods();
        (search.victims(), with_them_gone(search.working))
    });
    search.put_all_back();
    if let Some(spared) = spared {
        *spared = search.account(found.as_ref().map(|(victims, _)| &victims[..]));
    }
    found.ok_or(if search.lacked_only_nodes || search.is_spent() { Lacks::Nodes } else { Lacks::Quota })
}

/// Tries the ways to choose victims, the cheapest and most orderly first.
fn remove_enough(search: &mut Search) -> Option<bool> {
    if let Some(borrowing) = in_order(search) {
        return Some(borrowing);
    }
    let was_brief = search.stop_being_brief();
    if search.has_cut
        && search.lacked_only_nodes
        && let Some(borrowing) = by_place::find_surplus(search, in_order)
    {
        return Some(borrowing);
    }
    // Spare pods that do not suffice can leave a queue no longer borrowing, and so shield its whole workloads.
    if search.has_cut && !was_brief {
        search.surplus_first = false;
        if let Some(borrowing) = in_order(search) {
            return Some(borrowing);
        }
    }
    // No rule turns a candidate of its own queue away, so without others the search in order has tried everything.
    if !search.lacked_only_nodes || (!was_brief && search.head.policy.reclaim == PreemptionPolicy::Never) {
        return None;
    }
    match by_place::find(search, in_order) {
        Found::Victims(borrowing) => Some(borrowing),
        Found::None if was_brief => in_order(search),
        Found::NoRoom if was_brief && search.has_cut => in_order(search),
        Found::None | Found::NoRoom => None,
    }
}

/// Removes candidates until the head fits, and says whether it may then borrow. On failure all are put back.
fn in_order(search: &mut Search) -> Option<bool> {
    let borrowing = if search.head.fair { fair::remove_until_it_fits(search) } else { search.by_class() };
    if borrowing.is_none() {
        search.put_all_back();
    }
    borrowing
}
