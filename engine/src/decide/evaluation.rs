//! Evaluates one head: flavors, then nodes, then victims.

use smallvec::SmallVec;

use super::flavors::{Choice, FlavorSearch, Flavors, Start};
use super::heads::{Head, Reach};
use super::partial;
use super::policy::packing;
use super::preemption::{self, Lacks, Need, loss};
use super::recorder::Trial;
use super::victim::{Counts, Victim};
use super::working_copy::{Placed, WorkingCopy};

use crate::model::{Admission, Amount, Assignment, Charge, Name, Placement, Placing, PreemptionPolicy, WaitReason};
use crate::placement::{Effort, Gang, Kept, Member, Pods, Refusal};
use crate::rules::PREEMPTION_LOOP_LIMIT;
use crate::state::{State, Want};

/// Its checks make the nodes, so there is nothing to place on before they pass.
const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FitMode {
    Fit,
    /// It fits once its victims are gone.
    Preempting,
    /// It may preempt, but has no victims.
    Short(WaitReason),
    NoFit(WaitReason),
}

impl FitMode {
    pub(crate) fn is_out_of_steps(self) -> bool {
        matches!(
            self,
            FitMode::Short(WaitReason::PlacementBudgetSpent) | FitMode::NoFit(WaitReason::PlacementBudgetSpent)
        )
    }
}

pub(crate) struct Evaluation<'a> {
    pub(crate) mode: FitMode,
    pub(crate) counts: Counts,
    pub(crate) flavors: Flavors,
    pub(crate) victims: Vec<Victim>,
    /// With the victims gone, or if it is short of them on empty nodes.
    pub(crate) placed: Vec<Placed<'a>>,
    pub(crate) trial: Option<Box<Trial>>,
}

/// The PodSets that are placed now, as the placer takes them.
pub(crate) struct ToPlace<'a> {
    pub(crate) gang: Gang<'a>,
    pub(crate) pod_sets: Vec<usize>,
}

/// Where a PodSet's nodes come from.
enum Nodes<'a> {
    Anywhere,
    Of(&'a Name),
    AfterChecks,
}

/// At the largest size that fits or has victims. Only for its minimum does it evict a workload that could shrink, or
/// under Volcano one of its own queue.
pub(crate) fn evaluate<'a>(working: &mut WorkingCopy<'_, 'a>, head: &Head<'a>, start: Start) -> Evaluation<'a> {
    let has_choice = head.shape.is_elastic() && head.reach == Reach::Any && head.may_preempt();
    if !(has_choice && working.state.rules.elastic_workloads_shrink) {
        return at_largest(working, head, start);
    }
    let reach = if head.queue.is_volcano { Reach::Entitled } else { Reach::SparesElastic };
    let gently = at_largest(working, &Head { reach, ..*head }, start);
    if gently.succeeds() {
        return gently;
    }
    at_smallest(working, head, start).unwrap_or(gently)
}

fn at_largest<'a>(working: &mut WorkingCopy<'_, 'a>, head: &Head<'a>, start: Start) -> Evaluation<'a> {
    let full_size = head.shape.pod_sets.iter().map(|pod_set| pod_set.count).collect();
    if !head.shape.is_elastic() {
        return at_size(working, head, full_size, start, Effort::Tight);
    }
    let full = at_size(working, head, full_size, start, Effort::Probe);
    if full.succeeds() {
        return tightened(working, head, full, start);
    }
    let mut smallest = full.mode;
    let mut attempt = |working: &mut WorkingCopy<'_, 'a>, counts, effort| {
        let evaluation = at_size(working, head, counts, start, effort);
        smallest = evaluation.mode;
        Some(evaluation).filter(Evaluation::succeeds)
    };
    // Placing several PodSets is costly, so no other size is tried unless the smallest goes.
    let largest = match head.queue.places && head.shape.pod_sets.len() > 1 && head.is_bounded {
        true => partial::smallest(working, head.shape, |working, counts| attempt(working, counts, Effort::Thorough))
            .map(|least| {
                partial::largest(working, head.shape, |working, counts| attempt(working, counts, Effort::Probe))
                    .unwrap_or(least)
            }),
        false => partial::largest(working, head.shape, |working, counts| attempt(working, counts, Effort::Probe)),
    };
    // It waits for whatever stops it at its smallest.
    match (largest, full.mode, smallest) {
        (Some(largest), ..) => tightened(working, head, largest, start),
        (None, FitMode::NoFit(_), FitMode::NoFit(reason) | FitMode::Short(reason)) => {
            Evaluation { mode: FitMode::NoFit(reason), ..full }
        }
        _ => full,
    }
}

fn at_smallest<'a>(working: &mut WorkingCopy<'_, 'a>, head: &Head<'a>, start: Start) -> Option<Evaluation<'a>> {
    partial::smallest(working, head.shape, |working, counts| {
        Some(at_size(working, head, counts, start, Effort::Tight)).filter(Evaluation::succeeds)
    })
}

/// The size that probes found, placed well if it is to start now.
fn tightened<'a>(
    working: &mut WorkingCopy<'_, 'a>,
    head: &Head<'a>,
    probed: Evaluation<'a>,
    start: Start,
) -> Evaluation<'a> {
    if probed.mode != FitMode::Fit || probed.placed.is_empty() || !head.is_bounded {
        return probed;
    }
    Some(at_size(working, head, probed.counts.clone(), start, Effort::Tight))
        .filter(|tight| tight.mode == FitMode::Fit)
        .unwrap_or(probed)
}

fn at_size<'a>(
    working: &mut WorkingCopy<'_, 'a>,
    head: &Head<'a>,
    counts: Counts,
    start: Start,
    effort: Effort,
) -> Evaluation<'a> {
    let mut trial = working.recording.then(Box::<Trial>::default);
    let flavors = FlavorSearch { working, head, counts: &counts, start, trial: trial.as_deref_mut() }.run();
    let mut evaluation =
        Evaluation { mode: FitMode::Fit, counts, flavors, victims: Vec::new(), placed: Vec::new(), trial };
    evaluation.mode = match evaluation.flavors.refusal {
        Some(reason) => FitMode::NoFit(reason),
        None => evaluation.find_room(working, head, effort),
    };
    if let Some(trial) = &mut evaluation.trial {
        let names = head.shape.pod_sets.iter().map(|pod_set| pod_set.name.clone());
        trial.counts = names.zip(evaluation.counts.iter().copied()).collect();
        trial.borrow_level = evaluation.flavors.level;
        let named = |victim: &Victim| (working.state.workloads[victim.id].key().clone(), victim.cause);
        trial.victims = evaluation.victims.iter().map(named).collect();
        let kept = |victim: &Victim| {
            Some((named(victim).0, victim.cut.as_ref()?.counts.iter().map(|&pods| u64::from(pods)).sum()))
        };
        trial.shrunk = evaluation.victims.iter().filter_map(kept).collect();
    }
    evaluation
}

/// `Err` if a PodSet has two flavors that would both place it, or must add to a placement whose topology is gone.
pub(crate) fn to_place<'a>(
    state: &'a State,
    head: &Head<'a>,
    counts: &[u32],
    choices: &[Choice],
) -> Result<Option<ToPlace<'a>>, ()> {
    if !head.queue.places && head.entry.placements().next().is_none() {
        return Ok(None);
    }
    let (whole, lasting) = (head.shape.whole.as_deref(), head.shape.restraints.needs_lasting_nodes);
    let mut to_place = ToPlace { gang: Gang { members: Vec::new(), whole, lasting }, pod_sets: Vec::new() };
    for (index, (pod_set, choices)) in head.shape.pod_sets.iter().zip(by_pod_set(head, choices)).enumerate() {
        let held = held_by(state, head, index);
        let flavor = match (nodes_of(state, head, choices)?, held) {
            (Nodes::Of(flavor), _) => Some(flavor),
            (_, Some(held)) => {
                state.placing_flavor(&head.queue.name, held).filter(|_| held.placement.placement().is_some())
            }
            (Nodes::Anywhere | Nodes::AfterChecks, None) => None,
        };
        let kept = held.and_then(|held| held.placement.placement()).map(|placement| Kept { placement, failed: &[] });
        if flavor.is_none() && kept.is_some() && counts[index] > 0 {
            return Err(());
        }
        let Some(flavor) = flavor else { continue };
        to_place.gang.members.push(Member {
            flavor,
            count: counts[index] + held.map_or(0, |held| held.count),
            per_pod: kept.map_or(&pod_set.on_node, |kept| &kept.placement.per_pod),
            rules: pod_set.rules(),
            request: pod_set.topology.as_deref(),
            pods: Some(Pods::Of(&head.entry.workload, index)),
            kept,
        });
        to_place.pod_sets.push(index);
    }
    Ok(Some(to_place).filter(|to_place| !to_place.pod_sets.is_empty()))
}

impl<'a> Evaluation<'a> {
    pub(crate) fn refused(reason: WaitReason, recording: bool) -> Self {
        let (counts, flavors, trial) = (Counts::new(), Flavors::default(), recording.then(Box::default));
        Evaluation { mode: FitMode::NoFit(reason), counts, flavors, victims: Vec::new(), placed: Vec::new(), trial }
    }

    pub(crate) fn succeeds(&self) -> bool {
        matches!(self.mode, FitMode::Fit | FitMode::Preempting)
    }

    /// For a running workload, what it has together with what it is given now.
    pub(crate) fn admission(&self, state: &State, head: &Head, placed: Vec<Placed>) -> Admission {
        let (choices, mut placed) = (by_pod_set(head, &self.flavors.choices), placed.into_iter().peekable());
        let pod_sets = head.shape.pod_sets.iter().zip(&head.entry.workload.spec.pod_sets).enumerate();
        let assignments = pod_sets.map(|(index, (shape, asked))| {
            let mut assignment = held_by(state, head, index).cloned().unwrap_or_else(|| Assignment {
                name: shape.name.clone(),
                count: 0,
                forgone: 0,
                charges: Vec::new(),
                placement: Placing::None,
            });
            assignment.count += self.counts[index];
            assignment.forgone = asked.count.saturating_sub(assignment.count);
            // Only at its start does a workload settle for less.
            if let Some(before) = head.entry.admission().filter(|_| state.rules.elastic_workloads_shrink) {
                assignment.forgone =
                    assignment.forgone.min(before.pod_set(index, &shape.name).map_or(0, |held| held.forgone));
            }
            self.add_charges(head, (index, choices[index]), &mut assignment.charges);
            if let Some(placed) = placed.next_if(|placed| placed.pod_set == index) {
                assignment.placement = Placing::Placed(placed.placement);
            } else if head.queue.places && matches!(nodes_of(state, head, choices[index]), Ok(Nodes::AfterChecks)) {
                assignment.placement = Placing::Delayed;
            }
            assignment
        });
        Admission { cluster_queue: head.queue.name.clone(), pod_sets: assignments.collect() }
    }

    fn add_charges(&self, head: &Head, (pod_set, choices): (usize, &[Choice]), charges: &mut Vec<Charge>) {
        for choice in choices {
            let group = &head.spec.groups[choice.group];
            let is_own = |want: &&Want| (usize::from(want.member), usize::from(want.group)) == (pod_set, choice.group);
            for want in head.parts[choice.part].wants.iter().filter(is_own).filter(|want| !want.nominal) {
                let resource = &group.resources[usize::from(want.resource)];
                let amount = want.per_pod.saturating_mul(Amount::from(self.counts[pod_set]));
                match charges.iter_mut().find(|charge| charge.resource == *resource) {
                    Some(charge) => charge.amount = charge.amount.saturating_add(amount),
                    None => charges.push(Charge {
                        resource: resource.clone(),
                        flavor: group.flavors[choice.flavor].flavor.clone(),
                        amount,
                    }),
                }
            }
        }
        charges.sort_by(|a, b| a.resource.cmp(&b.resource));
    }

    fn find_room(&mut self, working: &mut WorkingCopy<'_, 'a>, head: &Head<'a>, effort: Effort) -> FitMode {
        let Ok(to_place) = to_place(working.state, head, &self.counts, &self.flavors.choices) else {
            return FitMode::NoFit(WaitReason::NoMatchingFlavor);
        };
        let mut lacks = WaitReason::InsufficientQuota;
        if let Some(to_place) = &to_place {
            if let Some(trial) = &mut self.trial {
                trial.nodes = Some((to_place.names(head), working.nodes.account(&to_place.gang)));
            }
            if self.flavors.short.is_empty() {
                let placed = match &mut working.alike {
                    Some(alike) => alike.place(working.nodes, &to_place.gang, effort),
                    None => working.nodes.place(&to_place.gang, effort),
                };
                match placed {
                    Ok(mut placements) => {
                        packing::repack(working, head, &to_place.gang, &mut placements);
                        self.placed = to_place.placed(placements);
                        return FitMode::Fit;
                    }
                    Err(refusal) => lacks = self.unplaced(refusal),
                }
            }
            let effort = if effort == Effort::Tight { Effort::Thorough } else { effort };
            // A head that can reclaim anything, or has a policy, reserves nothing for this cycle, and so needs no
            // placement.
            let on_empty = match head.is_bounded
                && (head.spec.preemption.reclaim == PreemptionPolicy::Any || head.scheduling_policy().is_some())
            {
                true => working.nodes.check_on_empty(&to_place.gang, effort).map(|()| Vec::new()),
                false => working.nodes.place_on_empty(&to_place.gang, effort),
            };
            match on_empty {
                Ok(placements) => self.placed = to_place.placed(placements),
                Err(refusal) => return FitMode::NoFit(self.unplaced(refusal)),
            }
            self.mark_short(head, to_place);
        } else if self.flavors.short.is_empty() {
            return FitMode::Fit;
        }
        self.find_victims(working, head, to_place.as_ref(), lacks == WaitReason::InsufficientQuota)
            .unwrap_or(FitMode::Short(lacks))
    }

    fn find_victims(
        &mut self,
        working: &mut WorkingCopy<'_, 'a>,
        head: &Head<'a>,
        to_place: Option<&ToPlace<'a>>,
        lacked_quota: bool,
    ) -> Option<FitMode> {
        let need = Need {
            amounts: &self.flavors.usage,
            short: &self.flavors.short,
            gang: to_place.map(|to_place| &to_place.gang),
            is_final: true,
        };
        let place = |working: &mut WorkingCopy<'_, 'a>| match to_place {
            Some(to_place) => {
                working.nodes.place(&to_place.gang, Effort::Probe).map(|placements| to_place.placed(placements))
            }
            None => Ok(Vec::new()),
        };
        let spared = self.trial.as_mut().map(|trial| &mut trial.spared);
        let (victims, placed) = match preemption::find(working, head, &need, spared, place) {
            Ok(found) => found,
            Err(Lacks::Quota) => return None,
            Err(Lacks::Nodes) if working.nodes.is_spent() => {
                return Some(FitMode::Short(WaitReason::PlacementBudgetSpent));
            }
            Err(Lacks::Nodes) => return lacked_quota.then_some(FitMode::Short(WaitReason::NoPlacement)),
        };
        let starts_more = victims.iter().any(|victim| victim.is_untold(&working.state.workloads[victim.id]));
        if starts_more && head.cohort_tree.preemptions_by(&head.entry.status) >= PREEMPTION_LOOP_LIMIT {
            return Some(FitMode::NoFit(WaitReason::PreemptionLoop));
        }
        if let Some(too_costly) = loss::too_costly(working.state, head, &victims) {
            self.trial.iter_mut().for_each(|trial| trial.too_costly = Some(too_costly.clone()));
            return Some(FitMode::Short(WaitReason::WaitingForCheaperVictims));
        }
        (self.placed, self.victims) = (placed.ok()?, victims);
        Some(FitMode::Preempting)
    }

    fn unplaced(&mut self, refusal: Refusal) -> WaitReason {
        if let Some(trial) = &mut self.trial {
            trial.unplaced = Some(refusal);
        }
        match refusal {
            Refusal::DoesNotFit => WaitReason::NoPlacement,
            Refusal::BudgetSpent => WaitReason::PlacementBudgetSpent,
        }
    }

    /// Whoever holds any quota that a placed PodSet uses may be in its way.
    fn mark_short(&mut self, head: &Head, to_place: &ToPlace) {
        for choice in &self.flavors.choices {
            let placed = |want: &&Want| {
                usize::from(want.group) == choice.group && to_place.pod_sets.binary_search(&want.member.into()).is_ok()
            };
            for want in head.parts[choice.part].wants.iter().filter(placed) {
                let cell = head.cell(choice.group, choice.flavor, want.resource.into());
                if !self.flavors.short.contains(&cell) {
                    self.flavors.short.push(cell);
                }
            }
        }
    }
}

impl<'a> ToPlace<'a> {
    pub(crate) fn names(&self, head: &Head) -> Vec<Name> {
        self.pod_sets.iter().map(|&index| head.shape.pod_sets[index].name.clone()).collect()
    }

    pub(super) fn placed(&self, placements: Vec<Placement>) -> Vec<Placed<'a>> {
        let members = self.pod_sets.iter().zip(&self.gang.members).zip(placements);
        members
            .map(|((&pod_set, member), placement)| Placed {
                pod_set,
                pods: member.pods,
                placement,
                replaces: member.kept.map(|kept| kept.placement),
            })
            .collect()
    }
}

fn held_by<'a>(state: &State, head: &Head<'a>, pod_set: usize) -> Option<&'a Assignment> {
    let held = head.entry.admission()?.pod_set(pod_set, &head.shape.pod_sets[pod_set].name);
    held.filter(|held| held.count > 0 || !state.rules.empty_pod_sets_have_no_flavor)
}

/// For each PodSet, the choices of its part.
fn by_pod_set<'c>(head: &Head, choices: &'c [Choice]) -> SmallVec<[&'c [Choice]; 4]> {
    let mut own = SmallVec::from_elem(&choices[..0], head.shape.pod_sets.len());
    for of_part in choices.chunk_by(|one, next| one.part == next.part) {
        head.parts[of_part[0].part].members.iter().for_each(|&member| own[usize::from(member)] = of_part);
    }
    own
}

fn nodes_of<'a>(state: &State, head: &Head<'a>, choices: &[Choice]) -> Result<Nodes<'a>, ()> {
    let flavors = choices.iter().map(|choice| &head.spec.groups[choice.group].flavors[choice.flavor].flavor);
    let mut placing = flavors.filter(|flavor| state.fleet.has_topology(flavor));
    let Some(flavor) = placing.next() else { return Ok(Nodes::Anywhere) };
    if placing.next().is_some() {
        return Err(());
    }
    let provisions =
        |check: &Name| state.catalog.check(check).is_some_and(|check| check.controller == PROVISIONING_CONTROLLER);
    let delayed =
        head.entry.admission().is_none() && head.spec.required_checks(|named| named == flavor).any(provisions);
    Ok(if delayed { Nodes::AfterChecks } else { Nodes::Of(flavor) })
}
