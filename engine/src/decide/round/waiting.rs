//! What becomes of a head that is not admitted: whether it is parked, for how long, and where its next search starts.

use super::Round;
use crate::decide::evaluation::Evaluation;
use crate::decide::heads::Head;
use crate::decide::policy::{look_again_at, select};
use crate::decide::preemption::loss;
use crate::decide::recorder::HeadOutcome;
use crate::model::{Effect, ScanPosition, Span, Timestamp, WaitMode, WaitReason};
use crate::placement::Pods;

/// A search that failed twice is not repeated for a time in proportion to its cost, so that what waiting workloads cost
/// does not grow with the cluster. One that is too cheap for the shortest rest is repeated at every chance.
const STEPS_PER_SECOND_OF_REST: u64 = 10_000;
const SHORTEST_REST: Span = Span::seconds(5);
const LONGEST_REST: Span = Span::seconds(300);

impl<'a> Round<'a> {
    pub(super) fn await_victims(&mut self, head: &Head) -> HeadOutcome {
        self.move_scan(head, &[]);
        self.wait(
            head,
            WaitReason::WaitingForVictims,
            if head.queue.is_strict() { WaitMode::Competing } else { WaitMode::Sticky },
        )
    }

    pub(super) fn leave_waiting(
        &mut self,
        head: &Head,
        evaluation: &Evaluation,
        reason: WaitReason,
        steps: u64,
    ) -> HeadOutcome {
        let scan = &evaluation.flavors.scan;
        self.move_scan(head, scan);
        // An earlier flavor of this search had the quota and lacked the nodes, which says more than the later ones do.
        let unplaced = |reason: &WaitReason| {
            matches!(
                reason,
                WaitReason::NoPlacement
                    | WaitReason::PlacementBudgetSpent
                    | WaitReason::Reserved
                    | WaitReason::WaitingForCheaperVictims
            )
        };
        let earlier = head.verdict(self.state).map(|verdict| verdict.reason).filter(unplaced);
        let resumed =
            reason == WaitReason::InsufficientQuota && (!self.scan_of(head).is_empty() || self.is_resting(head));
        let reason = earlier.filter(|_| resumed).unwrap_or(reason);
        if scan.is_empty() && reason != WaitReason::InsufficientQuota && self.is_newly_shunned(head) {
            return self.wait(head, reason, WaitMode::Shunned);
        }
        let rest = Span::seconds(steps / STEPS_PER_SECOND_OF_REST).min(LONGEST_REST);
        let has_failed_before = head.verdict(self.state).is_some_and(|verdict| {
            !matches!(verdict.reason, WaitReason::LostToEarlierHead | WaitReason::WaitingForVictims)
        });
        let stays = !scan.is_empty() || self.state.stays_head(head.id, head.queue_id);
        let wait_mode = if head.is_bounded
            && has_failed_before
            && rest >= SHORTEST_REST
            && scan.is_empty()
            && !self.is_resting(head)
        {
            WaitMode::Resting(rest)
        } else if stays && reason != WaitReason::NamespaceNotSelected {
            WaitMode::Competing
        } else {
            self.retry_at(head, reason).map_or(WaitMode::Parked, WaitMode::ParkedUntil)
        };
        let may_reserve =
            head.scheduling_policy().is_some() && select::lacks_room(reason) && head.entry.status.reserving.is_none();
        if let Some(backfill) =
            self.backfill.as_mut().filter(|_| may_reserve && wait_mode.parks() && !head.cohort_tree.is_crowded())
        {
            let awaits = !backfill.has_reservation_in(self.state, head.in_tree.tree);
            self.copy_of(head.in_tree.tree).awaits_reservation = awaits;
        }
        self.wait(head, reason, wait_mode)
    }

    /// When a head should be tried again although nothing has changed, if ever.
    fn retry_at(&self, head: &Head, reason: WaitReason) -> Option<Timestamp> {
        match reason {
            WaitReason::Reserved => Some(look_again_at(self.state, head.entry)),
            WaitReason::WaitingForCheaperVictims => Some(loss::retry_at(self.state, head)),
            _ => select::lacks_room(reason).then(|| loss::first_unprotected_at(self.state, head))?,
        }
    }

    /// Logged only if it changes something.
    pub(super) fn wait(&mut self, head: &Head, reason: WaitReason, wait_mode: WaitMode) -> HeadOutcome {
        let verdict = head.verdict(self.state);
        let changes = match wait_mode {
            WaitMode::Parked | WaitMode::ParkedUntil(_) | WaitMode::Resting(_) | WaitMode::Shunned => true,
            WaitMode::Sticky => head.queue.sticky != Some(head.id),
            WaitMode::Competing => head.entry.status.claim && !reason.keeps_claim(),
        };
        if changes || verdict.is_none_or(|verdict| verdict.reason != reason) {
            self.effects.push(Effect::Wait { workload: head.entry.key().clone(), reason, wait_mode });
        }
        HeadOutcome::Waiting(reason)
    }

    /// Whether its labels keep it off nodes, while it has a class that takes no note of them.
    fn is_newly_shunned(&self, head: &Head) -> bool {
        let workload = &head.entry.workload;
        head.queue.places
            && head.entry.links.class.is_some_and(|class| self.state.classes[class].alone().is_none())
            && !workload.spec.selects_pods()
            && (0..workload.spec.pod_sets.len()).any(|index| self.nodes.is_shunned(Pods::Of(workload, index)))
    }

    pub(super) fn is_resting(&self, head: &Head) -> bool {
        head.entry.status.rest.is_some()
    }

    /// A head whose victims are stopping has been placed by a probe, and so will be again.
    pub(super) fn is_thorough(&self, head: &Head) -> bool {
        !self.is_resting(head)
            && head.verdict(self.state).is_none_or(|verdict| verdict.reason != WaitReason::WaitingForVictims)
    }

    pub(super) fn move_scan(&mut self, head: &Head, positions: &[ScanPosition]) {
        if !positions.is_empty() || head.entry.status.scan.is_some() {
            self.effects.push(Effect::Scan { workload: head.entry.key().clone(), positions: positions.to_vec() });
        }
    }

    /// Positions lapse with any outside change, and once the queue has moved on while another workload was its head.
    pub(super) fn scan_of(&self, head: &Head<'a>) -> &'a [ScanPosition] {
        let scan = head.entry.status.scan.as_deref().filter(|scan| scan.at > head.cohort_tree.status.disturbed_at);
        scan.filter(|scan| !scan.outdated || scan.cycle == self.state.position.cycle)
            .map_or(&[], |scan| &scan.positions)
    }
}
