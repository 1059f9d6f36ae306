//! The order in which a cycle handles its heads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::heads::Place;
use super::recorder::{HeadOutcome, OrderRule};
use super::round::{Evaluated, Round, Turn};
use crate::quota::{Ledger, MemberId, Share};
use crate::state::Rank;

/// The smallest goes first. Fields that an order does not use are left at their least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Precedence {
    no_claim: bool,
    queue_priority: Reverse<i32>,
    level: u32,
    over_quota: bool,
    share: Share,
    priority: Reverse<i32>,
    wants_surplus: bool,
    urgency: Reverse<i64>,
    rank: Rank,
}

impl Precedence {
    pub(super) fn of(entry: &Evaluated) -> Precedence {
        let head = &entry.head;
        let level = if head.fair { 0 } else { entry.evaluation.flavors.level };
        Precedence {
            no_claim: !head.entry.status.claim,
            queue_priority: Reverse(head.queue.standing.priority),
            level,
            over_quota: false,
            share: Share::ZERO,
            priority: Reverse(head.entry.status.priority),
            wants_surplus: head.entry.links.wants_surplus,
            urgency: Reverse(head.urgency),
            rank: head.entry.rank(head.id),
        }
    }

    fn rule_against(&self, other: &Precedence) -> OrderRule {
        let differences = [
            (self.no_claim != other.no_claim, OrderRule::RoomHeldForIt),
            (self.queue_priority != other.queue_priority, OrderRule::HigherQueuePriority),
            (self.level != other.level, OrderRule::BorrowsLess),
            (self.over_quota != other.over_quota, OrderRule::WithinQuota),
            (self.share != other.share, OrderRule::LowerShare),
            (self.priority != other.priority, OrderRule::HigherPriority),
            (self.wants_surplus != other.wants_surplus, OrderRule::BelowItsMinimum),
            (self.urgency != other.urgency, OrderRule::MoreUrgent),
            (self.rank.queue_time != other.rank.queue_time, OrderRule::QueuedEarlier),
            (self.rank.uid != other.rank.uid, OrderRule::SmallerUid),
        ];
        differences.into_iter().find(|(differs, _)| *differs).map_or(OrderRule::SubmittedEarlier, |(_, rule)| rule)
    }

    fn turn_before(&self, other: Option<&Precedence>, share: Option<Share>) -> Turn {
        Turn { share, ahead_of: other.map(|other| (other.rank.id, self.rule_against(other))) }
    }
}

/// What puts one workload before another in their queue.
pub(crate) fn rule_between(first: Place, second: Place) -> OrderRule {
    let of = |Place { priority, wants_surplus, urgency, rank }: Place| Precedence {
        no_claim: true,
        queue_priority: Reverse(0),
        level: 0,
        over_quota: false,
        share: Share::ZERO,
        priority,
        wants_surplus,
        urgency,
        rank: rank.clone(),
    };
    of(first).rule_against(&of(second))
}

/// Handles claimants, then the heads of trees without fair sharing, then each fair tree by its tournament.
pub(super) fn handle_all<'a>(round: &mut Round<'a>, evaluated: &mut [Evaluated<'a>]) {
    let mut sorted: Vec<(Precedence, usize)> = evaluated.iter().map(Precedence::of).zip(0..).collect();
    sorted.sort_unstable();
    let mut fair_trees: Vec<(usize, Vec<usize>)> = Vec::new();
    let mut place_of_tree = BTreeMap::new();
    for (position, (precedence, index)) in sorted.iter().enumerate() {
        let head = evaluated[*index].head;
        if head.fair && precedence.no_claim {
            let place = *place_of_tree.entry(head.in_tree.tree).or_insert(fair_trees.len());
            if place == fair_trees.len() {
                fair_trees.push((head.in_tree.tree, Vec::new()));
            }
            fair_trees[place].1.push(*index);
            continue;
        }
        if round.defers(&head) {
            continue;
        }
        let later = if round.is_recording() { &sorted[position + 1..] } else { &[] };
        let next = later.iter().find(|(_, other)| evaluated[*other].head.in_tree.tree == head.in_tree.tree);
        let turn = precedence.turn_before(next.map(|(next, _)| next), None);
        round.handle(&mut evaluated[*index], turn);
    }
    for (tree, entrants) in fair_trees {
        Tournament::default().run(round, tree, &entrants, evaluated);
    }
}

/// For each cohort, the best entry of each child, rated at that child.
///
/// A rating depends only on usage below the child, so handling a head changes only those on its own path.
#[derive(Default)]
struct Tournament(BTreeMap<MemberId, BinaryHeap<Reverse<(Precedence, usize)>>>);

impl Tournament {
    fn run<'a>(mut self, round: &mut Round<'a>, tree: usize, entrants: &[usize], evaluated: &mut [Evaluated<'a>]) {
        let shape = &evaluated[entrants[0]].head.cohort_tree.quota;
        if shape.members.len() == 1 {
            round.handle(&mut evaluated[entrants[0]], Turn { share: None, ahead_of: None });
            return;
        }
        for &index in entrants {
            self.enter(round.ledger(tree), evaluated[index].head.in_tree.member, index, evaluated);
        }
        // Children come after their parents, so backwards every cohort has all its entries before it goes up.
        let mut below = usize::MAX;
        while let Some(&cohort) = self.0.range(..below).next_back().map(|(cohort, _)| cohort) {
            self.promote(round.ledger(tree), cohort, evaluated);
            below = cohort;
        }
        while let Some(index) = self.best_of(0).filter(|&index| !round.defers(&evaluated[index].head)) {
            let queue = evaluated[index].head.in_tree.member;
            let mut turn = Turn { share: None, ahead_of: None };
            for cohort in shape.path(queue).skip(1) {
                let Some(entries) = self.0.get_mut(&cohort) else { continue };
                let Some(Reverse((won, _))) = entries.pop() else { continue };
                let here = won.turn_before(entries.peek().map(|Reverse((next, _))| next), Some(won.share));
                turn = Turn { share: turn.share.or(here.share), ahead_of: here.ahead_of.or(turn.ahead_of) };
            }
            let (outcome, head) = (round.handle(&mut evaluated[index], turn), evaluated[index].head);
            // Volcano compares shares again after each job, so this queue's next may deserve to go before the rest.
            if outcome == HeadOutcome::Admitted && head.cohort_tree.is_volcano && head.queue.waiting > 1 {
                return;
            }
            shape.path(queue).skip(1).for_each(|cohort| self.promote(round.ledger(tree), cohort, evaluated));
        }
    }

    fn best_of(&self, cohort: MemberId) -> Option<usize> {
        self.0.get(&cohort)?.peek().map(|Reverse((_, index))| *index)
    }

    fn promote(&mut self, ledger: &mut Ledger, cohort: MemberId, evaluated: &[Evaluated]) {
        if let Some(index) = self.best_of(cohort) {
            self.enter(ledger, cohort, index, evaluated);
        }
    }

    /// Puts a head forward on behalf of `child`, rated with its usage added for the moment.
    fn enter(&mut self, ledger: &mut Ledger, child: MemberId, index: usize, evaluated: &[Evaluated]) {
        let tree = ledger.tree;
        let Some(parent) = tree.members[child].parent else { return };
        let usage = &evaluated[index].evaluation.flavors.usage;
        let uses = |slot: usize| usage.iter().any(|&(cell, amount)| amount > 0 && tree.cells[cell].slot == slot);
        ledger.charge_all(usage, 1);
        let (over_quota, share) = (ledger.is_over_in(child, |cell| uses(cell.slot)), ledger.share(child));
        ledger.charge_all(usage, -1);
        let rating = Precedence { over_quota, share, ..Precedence::of(&evaluated[index]) };
        self.0.entry(parent).or_default().push(Reverse((rating, index)));
    }
}
