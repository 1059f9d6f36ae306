//! Chooses a flavor for each resource group of each PodSet.

use smallvec::SmallVec;

use super::heads::Head;
use super::preemption::{self, Need};
use super::recorder::{FlavorTrial, Grade, PassedOver, ResourceTrial, Trial};
use super::working_copy::{Usage, WorkingCopy};
use crate::model::{Fungibility, Name, PreemptionCause, ScanPosition, WaitReason};
use crate::quota::CellId;
use crate::state::{Mismatch, Part, Want, amounts};

/// What choosing the flavors of one PodSet counts as.
const STEPS_PER_POD_SET: usize = 300;

/// Where each search for a flavor starts.
#[derive(Clone, Copy)]
pub(crate) enum Start<'s> {
    Resume(&'s [ScanPosition]),
    /// Only these flavors are looked at. They are by part, and then by group.
    Keep(&'s [Choice]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    pub(crate) part: usize,
    pub(crate) group: usize,
    pub(crate) flavor: usize,
}

/// The flavors of the PodSets, as far as they could be chosen.
#[derive(Default)]
pub(crate) struct Flavors {
    pub(crate) refusal: Option<WaitReason>,
    pub(crate) choices: SmallVec<[Choice; 2]>,
    pub(crate) usage: Usage,
    /// The cells in which it needs victims.
    pub(crate) short: SmallVec<[CellId; 4]>,
    pub(crate) level: u32,
    pub(crate) scan: Vec<ScanPosition>,
}

#[derive(Clone, Copy)]
struct Graded {
    cell: CellId,
    resource: usize,
    /// This part's own request.
    amount: i128,
    /// With what earlier parts take of the cell.
    needs: i128,
    grade: Grade,
    level: u32,
}

type Grades = SmallVec<[Graded; 4]>;

/// The flavor that one group's search ended with.
struct Found {
    flavor: usize,
    grades: Grades,
    resume_at: Option<usize>,
}

/// A part's groups so far, each with its flavor.
type Chosen = SmallVec<[(usize, Found); 1]>;

pub(crate) struct FlavorSearch<'s, 'w, 'a> {
    pub(crate) working: &'s mut WorkingCopy<'w, 'a>,
    pub(crate) head: &'s Head<'s>,
    pub(crate) counts: &'s [u32],
    pub(crate) start: Start<'s>,
    pub(crate) trial: Option<&'s mut Trial>,
}

impl FlavorSearch<'_, '_, '_> {
    pub(crate) fn run(mut self) -> Flavors {
        let mut flavors = Flavors::default();
        for (index, part) in self.head.parts.iter().enumerate() {
            self.working.nodes.spend(part.members.len() * (STEPS_PER_POD_SET + part.wants.len()));
            match self.choose_agreeing(index, part, &flavors.usage) {
                Ok(found) if flavors.refusal.is_none() => {
                    found.into_iter().for_each(|(group, found)| flavors.take(index, group, &found));
                }
                Ok(_) => {}
                Err(_) if self.is_empty(part) => {}
                Err(reason) => flavors.refusal = flavors.refusal.or(Some(reason)),
            }
            // An account goes on, so that it names every blocker.
            if flavors.refusal.is_some() && self.trial.is_none() {
                break;
            }
        }
        flavors
    }

    fn is_empty(&self, part: &Part) -> bool {
        self.working.state.rules.empty_pod_sets_have_no_flavor
            && part.members.iter().all(|&member| self.counts[usize::from(member)] == 0)
    }

    /// If a flavor leaves a later group none that agrees with it, the part tries again without that flavor.
    fn choose_agreeing(&mut self, index: usize, part: &Part, taken: &Usage) -> Result<Chosen, WaitReason> {
        let first_noted = self.trial.as_ref().map_or(0, |trial| trial.flavors.len());
        let mut given_up = Vec::new();
        let first = self.choose_for(index, part, taken, &mut given_up);
        if first.is_ok() || given_up.is_empty() {
            return first;
        }
        let first_notes = self.trial.as_mut().map(|trial| trial.flavors.split_off(first_noted));
        let mut tried = 0;
        while std::mem::replace(&mut tried, given_up.len()) < given_up.len() {
            if let Ok(chosen) = self.choose_for(index, part, taken, &mut given_up) {
                return Ok(chosen);
            }
            self.trial.iter_mut().for_each(|trial| trial.flavors.truncate(first_noted));
        }
        self.trial.iter_mut().zip(first_notes).for_each(|(trial, notes)| trial.flavors.extend(notes));
        first
    }

    /// Uses no group's flavor that is `given_up`, and adds one to those if a disagreement may be why it fails.
    fn choose_for(
        &mut self,
        index: usize,
        part: &Part,
        taken: &Usage,
        given_up: &mut Vec<(usize, usize)>,
    ) -> Result<Chosen, WaitReason> {
        let mut refusal = part.uncovered.then_some(WaitReason::ResourceNotCovered);
        if let Some(trial) = self.trial.as_deref_mut().filter(|_| part.uncovered) {
            let flavor_matcher =
                self.working.state.flavor_matcher(self.head.shape, self.head.queue_id, self.head.entry);
            for &member in &part.members {
                let name = &self.head.shape.pod_sets[usize::from(member)].name;
                trial
                    .uncovered
                    .extend(flavor_matcher.uncovered(member).map(|resource| (name.clone(), resource.clone())));
            }
        }
        let mut found = Chosen::new();
        for wants in part.groups() {
            if refusal.is_some() && self.trial.is_none() {
                break;
            }
            let group = usize::from(wants[0].group);
            let (mut usable, mut culprit) = (wants[0].flavors, None);
            given_up.iter().filter(|(of, _)| *of == group).for_each(|(_, flavor)| usable &= !(1 << flavor));
            for flavor in (0..self.head.queue.layout[group].len()).filter(|_| !found.is_empty()) {
                if let Some((with, _)) = self.disagreement(&found, group, flavor).filter(|_| usable >> flavor & 1 == 1)
                {
                    (usable, culprit) = (usable & !(1 << flavor), culprit.max(Some(with)));
                }
            }
            match self.search_group(index, part, (wants, usable), taken, &found) {
                Some(best) => found.push((group, best)),
                None if refusal.is_some() => {}
                None => {
                    refusal = Some(self.why_no_flavor(wants, usable, taken));
                    given_up.extend(culprit);
                }
            }
        }
        refusal.map_or(Ok(found), Err)
    }

    /// The last group and flavor chosen that sets a node label otherwise than this one does, and that label.
    fn disagreement(&self, chosen: &Chosen, group: usize, flavor: usize) -> Option<((usize, usize), Name)> {
        let mut earlier = chosen.iter().rev().map(|(group, found)| (*group, found.flavor));
        earlier
            .find_map(|earlier| Some((earlier, self.head.disagreement(self.working.state, earlier, (group, flavor))?)))
    }

    fn search_group(
        &mut self,
        index: usize,
        part: &Part,
        (wants, usable): (&[Want], u64),
        taken: &Usage,
        chosen: &Chosen,
    ) -> Option<Found> {
        let group = usize::from(wants[0].group);
        let flavors = self.head.queue.layout[group].len().min(u64::BITS as usize);
        let fungibility = self.head.spec.fungibility;
        let first_noted = self.trial.as_ref().map_or(0, |trial| trial.flavors.len());
        let mut best: Option<Found> = None;
        for flavor in 0..flavors {
            let looked_at = usable >> flavor & 1 == 1 && self.start.includes(index, group, flavor);
            let grades = if looked_at { self.grade_flavor(wants, flavor, taken) } else { Grades::new() };
            self.note(part, (group, flavor), &grades, chosen);
            let Some(worst) = worst_of(&grades, fungibility).filter(|worst| worst.grade != Grade::NoFit) else {
                continue;
            };
            if worst.stops_search(fungibility) {
                best = Some(Found { flavor, grades, resume_at: Some(flavor + 1).filter(|&next| next < flavors) });
                break;
            }
            let best_rank =
                best.as_ref().and_then(|best| worst_of(&best.grades, fungibility)).map(|best| best.rank(fungibility));
            if best_rank < Some(worst.rank(fungibility)) {
                best = Some(Found { flavor, grades, resume_at: None });
            }
        }
        if let Some((trial, best)) = self.trial.as_deref_mut().zip(best.as_ref()) {
            trial.flavors[first_noted + best.flavor].chosen = true;
        }
        best
    }

    fn requests<'r>(&'r self, wants: &'r [Want], flavor: usize, taken: &'r Usage) -> impl Iterator<Item = Graded> + 'r {
        amounts(wants, |member| self.counts[member]).map(move |(resource, amount)| {
            let cell = self.head.cell(wants[0].group.into(), flavor, resource);
            let earlier = taken.iter().find(|(other, _)| *other == cell).map_or(0, |&(_, earlier)| earlier);
            Graded { cell, resource, amount, needs: amount + earlier, grade: Grade::NoFit, level: 0 }
        })
    }

    fn grade_flavor(&mut self, wants: &[Want], flavor: usize, taken: &Usage) -> Grades {
        let mut grades: Grades = self.requests(wants, flavor, taken).collect();
        let ledger = &*self.working.ledger;
        for graded in &mut grades {
            let cell = &ledger.tree.cells[graded.cell];
            let borrowing = ledger.borrowing(graded.cell, graded.needs);
            let may_preempt = graded.needs <= cell.nominal
                || borrowing.fits_below_root
                || self.head.may_preempt_to_borrow(self.working.state);
            graded.level = borrowing.level;
            graded.grade = match graded.needs {
                needs if needs > cell.ceiling => Grade::NoFit,
                needs if needs <= ledger.free(graded.cell) => Grade::Fit,
                _ if may_preempt => Grade::NoVictims,
                _ => Grade::NoFit,
            };
        }
        // Looking for victims is the costly part, and one NoFit makes it moot.
        if grades.iter().all(|graded| graded.grade != Grade::NoFit) {
            grades
                .iter_mut()
                .filter(|graded| graded.grade == Grade::NoVictims)
                .for_each(|graded| self.seek_victims(graded));
        }
        grades
    }

    fn seek_victims(&mut self, graded: &mut Graded) {
        let Graded { cell, needs, .. } = *graded;
        let need = Need { amounts: &[(cell, needs)], short: &[cell], gang: None, is_final: false };
        let level_without = |working: &mut WorkingCopy| working.ledger.borrowing(cell, needs).level;
        if let Ok((victims, level)) = preemption::find(self.working, self.head, &need, None, level_without) {
            let in_own_queue = victims.iter().any(|victim| victim.cause == PreemptionCause::InClusterQueue);
            (graded.grade, graded.level) = (if in_own_queue { Grade::Preempt } else { Grade::Reclaim }, level);
        }
    }

    fn why_no_flavor(&self, wants: &[Want], usable: u64, taken: &Usage) -> WaitReason {
        let cells = &self.working.ledger.tree.cells;
        let could_hold =
            |flavor| self.requests(wants, flavor, taken).all(|graded| graded.needs <= cells[graded.cell].ceiling);
        match usable {
            0 => WaitReason::NoMatchingFlavor,
            usable if (0..u64::BITS as usize).any(|flavor| usable >> flavor & 1 == 1 && could_hold(flavor)) => {
                WaitReason::InsufficientQuota
            }
            _ => WaitReason::ExceedsMaximumQuota,
        }
    }

    fn note(&mut self, part: &Part, (group, flavor): (usize, usize), grades: &Grades, chosen: &Chosen) {
        let disagreement = self.trial.as_ref().and_then(|_| self.disagreement(chosen, group, flavor));
        let Some(trial) = self.trial.as_deref_mut() else { return };
        let (head, ledger) = (self.head, &*self.working.ledger);
        let spec = &head.spec.groups[group];
        let name = &spec.flavors[flavor].flavor;
        let flavor_matcher = self.working.state.flavor_matcher(head.shape, head.queue_id, head.entry);
        let mismatch = part.members.iter().find_map(|&member| flavor_matcher.mismatch(member, spec, name));
        let disagrees = |((group, flavor), label): ((usize, usize), Name)| Mismatch::Disagrees {
            flavor: head.spec.groups[group].flavors[flavor].flavor.clone(),
            label,
        };
        let mismatch = mismatch.or(disagreement.map(disagrees));
        let resource = |graded: &Graded| {
            let (cell, borrowing) = (&ledger.tree.cells[graded.cell], ledger.borrowing(graded.cell, graded.needs));
            ResourceTrial {
                resource: spec.resources[graded.resource].clone(),
                needs: graded.needs,
                free: ledger.free(graded.cell),
                nominal: cell.nominal,
                used: ledger.used(graded.cell),
                ceiling: cell.ceiling,
                grade: graded.grade,
                borrows_from: (borrowing.from != cell.member).then(|| ledger.tree.members[borrowing.from].name.clone()),
            }
        };
        trial.flavors.push(FlavorTrial {
            pod_sets: part
                .members
                .iter()
                .map(|&member| head.shape.pod_sets[usize::from(member)].name.clone())
                .collect(),
            group,
            flavor: name.clone(),
            passed_over: grades.is_empty().then(|| mismatch.map_or(PassedOver::TriedBefore, PassedOver::Mismatch)),
            resources: grades.iter().map(resource).collect(),
            chosen: false,
        });
    }
}

impl Start<'_> {
    fn includes(self, part: usize, group: usize, flavor: usize) -> bool {
        match self {
            Start::Resume(positions) => positions
                .iter()
                .find(|at| (usize::from(at.pod_set), usize::from(at.group)) == (part, group))
                .is_none_or(|at| flavor >= at.flavor.into()),
            Start::Keep(choices) => choices
                .binary_search_by_key(&(part, group, flavor), |kept| (kept.part, kept.group, kept.flavor))
                .is_ok(),
        }
    }
}

impl Flavors {
    fn take(&mut self, part: usize, group: usize, found: &Found) {
        self.choices.push(Choice { part, group, flavor: found.flavor });
        let position =
            |flavor: usize| ScanPosition { pod_set: part as u16, group: group as u16, flavor: flavor as u16 };
        self.scan.extend(found.resume_at.map(position));
        for graded in &found.grades {
            match self.usage.iter_mut().find(|(cell, _)| *cell == graded.cell) {
                Some((_, sum)) => *sum += graded.amount,
                None => self.usage.push((graded.cell, graded.amount)),
            }
            if graded.grade != Grade::Fit && !self.short.contains(&graded.cell) {
                self.short.push(graded.cell);
            }
            self.level = self.level.max(graded.level);
        }
    }
}

impl Graded {
    /// Greater is better.
    fn rank(&self, fungibility: Fungibility) -> (u8, i64, i64) {
        let (kind, level) = (self.grade as i64, -i64::from(self.level));
        match self.grade {
            Grade::NoFit => (0, 0, 0),
            Grade::NoVictims => (1, level, 0),
            _ if fungibility.prefer_preemption => (2, level, kind),
            _ => (2, kind, level),
        }
    }

    fn stops_search(&self, fungibility: Fungibility) -> bool {
        let acceptable = match self.grade {
            Grade::NoFit | Grade::NoVictims => false,
            Grade::Preempt | Grade::Reclaim => fungibility.stop_when_preempting,
            Grade::Fit => true,
        };
        acceptable && !(self.level > 0 && fungibility.try_next_before_borrowing)
    }
}

fn worst_of(grades: &Grades, fungibility: Fungibility) -> Option<Graded> {
    grades.iter().min_by_key(|graded| graded.rank(fungibility)).copied()
}
