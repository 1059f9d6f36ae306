//! The search for workloads to preempt.

mod classic;
mod fair;
mod search;

use search::Search;
pub(super) use search::{Need, Victim};

use super::heads::Head;
use super::recorder::Spared;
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
    let policy = head.spec.preemption;
    if policy.within_queue == PreemptionPolicy::Never && policy.reclaim == PreemptionPolicy::Never && spared.is_none() {
        return None;
    }
    let mut search = Search::new(working, head, need, spared.is_some());
    let borrowing = if head.fair { fair::remove_until_it_fits(&mut search) } else { search.by_class() };
    let found = borrowing.map(|borrowing| {
        search.trim(borrowing);
        (search.removed.clone(), with_them_gone(search.working))
    });
    search.put_all_back();
    if let Some(spared) = spared {
        *spared = search.account(found.as_ref().map(|(victims, _)| &victims[..]));
    }
    found
}
