//! What the deciding code saw, as data for `why`.

use std::collections::BTreeMap;

use super::budget::{self, Budget};
use super::fleet::eligibility::{Exclusion, Filter};
use super::fleet::nodes::Demand;
use super::fleet::room::Overlay;
use super::fleet::tree::{Domain, Tree};
use super::problem::Problem;
use super::search_state::SearchState;
use super::separation::{self, Conflict, KeptOff};
use super::single::pack::Packer;
use super::{Fleet, Gang, Member, Refusal, Unplaceable};
use crate::model::{Amount, Name, Placement};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// `None` if the gang can be placed now.
    pub refusal: Option<Refusal>,
    /// Set if no amount of room would help. There are no members then.
    pub unplaceable: Option<Unplaceable>,
    pub members: Vec<MemberAccount>,
}

/// Room is counted for the member alone, but for the leader of its group, and in whole slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberAccount {
    pub eligible_nodes: u32,
    pub ruled_out: Vec<RuledOut>,
    /// Eligible nodes that other pods keep it off now.
    pub kept_off: Vec<KeptOff>,
    /// What keeps its pods apart from each other, and from those of the gang's other members.
    pub own_conflict: Option<Conflict>,
    pub conflict_with_members: Option<Conflict>,
    /// The narrowest level that it, its group or the whole gang requires.
    pub required: Option<Name>,
    /// The roomiest domain of the required level, or the whole cluster if there is no such level or domain.
    pub largest: DomainRoom,
    /// The same with no admitted workload on the nodes.
    pub largest_on_empty: DomainRoom,
    /// Set if the gang is refused.
    pub shortage: Option<Shortage>,
    /// The narrowest level that is required or preferred.
    pub level: Option<Name>,
    /// The best few domains of that level: those chosen, then others that hold the member, then the roomiest.
    pub candidates: Vec<DomainRoom>,
}

/// What the eligible nodes lack for one member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shortage {
    /// As `largest_on_empty`, with the pods that something else put there gone too.
    pub largest_on_bare: DomainRoom,
    /// The nodes that would take more of its pods without those, in name order.
    pub taken_from_outside: Vec<Name>,
    /// How many have the allocatable for one pod.
    pub nodes_large_enough: u32,
    pub resources: Vec<ResourceRoom>,
}

/// One resource that a pod takes, as if it took no other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceRoom {
    pub resource: Name,
    pub per_pod: Amount,
    pub now: Spare,
    pub on_empty: Spare,
    pub on_bare: Spare,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spare {
    /// On any one node.
    pub most: Amount,
    /// How many pods it is enough for, over all nodes.
    pub pods: u64,
    /// Those that have too little for one pod.
    pub short_nodes: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuledOut {
    pub cause: Exclusion,
    pub nodes: u32,
    /// The first few, by name.
    pub examples: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DomainRoom {
    /// Empty for the whole cluster.
    pub path: Vec<Name>,
    /// How many of the member's pods it can take.
    pub pods: u64,
    /// Of candidates only: whether the gang's placement uses it.
    pub chosen: bool,
    /// Of candidates that hold the whole member only: the domains that it would use there, by level from the top.
    pub spread: Vec<u64>,
}

const SHOWN: usize = 5;
/// In a gang of more members than this, each is looked at without the others, or the cost would be their square.
const MANY_MEMBERS: usize = 32;

pub(super) fn account(
    fleet: &Fleet,
    working: &Overlay,
    gang: &Gang,
    outcome: Result<Vec<Placement>, Refusal>,
) -> Account {
    let members = Problem::new(fleet, gang).and_then(|_| {
        let placed = |at: usize| outcome.as_ref().ok().map(|placements| &placements[at]);
        let account = |at: usize| match gang.members.len() > MANY_MEMBERS {
            true => member_account(fleet, working, &Gang { members: vec![gang.members[at]], ..*gang }, 0, placed(at)),
            false => member_account(fleet, working, gang, at, placed(at)),
        };
        (0..gang.members.len()).map(account).collect()
    });
    Account { refusal: outcome.err(), unplaceable: members.clone().err(), members: members.unwrap_or_default() }
}

fn member_account(
    fleet: &Fleet,
    working: &Overlay,
    gang: &Gang,
    at: usize,
    placed: Option<&Placement>,
) -> Result<MemberAccount, Unplaceable> {
    // A member with nothing to place has no part, so ask about one more slice of it.
    let mut asked = gang.clone();
    if !Problem::new(fleet, gang)?.parts.iter().any(|part| part.member == at) {
        let slice = gang.members[at].request.and_then(|request| request.slices.first()).map_or(1, |slice| slice.size);
        asked.members[at] = Member { count: slice, kept: None, ..gang.members[at] };
    }
    let largest_on_empty = with_packer(&mut SearchState::new(fleet, None, &asked)?, at, largest).unwrap_or_default();
    let shortage = placed.is_none().then(|| shortage(fleet, &asked, at)).transpose()?;
    let mut search_state = SearchState::new(fleet, Some(working), &asked)?;
    let (filter, required, wanted) = {
        let ask = &search_state.problem.asks[at];
        (ask.filter, ask.required, ask.wanted)
    };
    let used = placed.iter().flat_map(|placement| &placement.runs);
    let used = used.filter_map(|run| filter.tree.position(fleet.nodes.slot(&run.node)?));
    let mut chosen: Vec<usize> = used.map(|node| filter.tree.around(node, wanted).index).collect();
    chosen.sort_unstable();

    let (eligible_nodes, ruled_out) = sort_nodes(fleet, filter);
    let level = |depth: usize| depth.checked_sub(1).map(|at| filter.tree.labels[at].clone());
    let is_eligible = |slot| filter.exclusion(&fleet.nodes, slot).is_none();
    let kept_off = gang.members[at].pods.map(|pods| separation::kept_off(fleet, &working.moves, pods, is_eligible));
    let (own_conflict, conflict_with_members) = conflicts_within(fleet, gang, &search_state.problem, at);
    Ok(MemberAccount {
        eligible_nodes,
        ruled_out,
        kept_off: kept_off.unwrap_or_default(),
        own_conflict,
        conflict_with_members,
        required: level(required),
        largest: with_packer(&mut search_state, at, largest).unwrap_or_default(),
        largest_on_empty,
        shortage,
        level: level(wanted),
        candidates: with_packer(&mut search_state, at, |packer, _| candidates(packer, wanted, &chosen))
            .unwrap_or_default(),
    })
}

/// The first among a member's own pods, and the first between them and another member's.
fn conflicts_within(fleet: &Fleet, gang: &Gang, problem: &Problem, at: usize) -> (Option<Conflict>, Option<Conflict>) {
    let (ask, count) = (&problem.asks[at], gang.members[at].count);
    let exclusive = problem.exclusive_level.map(|level| Conflict::Exclusive { level: level.clone() });
    let by_node = |is_own: bool| {
        let mut conflicts = separation::inner_conflicts(fleet, gang, at);
        conflicts
            .find(|&(other, _)| (other == at) == is_own && gang.members[other].count > u32::from(is_own))
            .map(|(_, conflict)| conflict)
    };
    let has_jobs = ask.job.is_some_and(|(_, size)| size <= count);
    (
        exclusive.clone().filter(|_| has_jobs).or_else(|| by_node(true)),
        by_node(false).or(exclusive.filter(|_| ask.is_kept_out)),
    )
}

fn shortage(fleet: &Fleet, gang: &Gang, at: usize) -> Result<Shortage, Unplaceable> {
    let (nodes, per_pod) = (&fleet.nodes, gang.members[at].per_pod);
    let mut bare = SearchState::new(fleet, None, gang)?;
    let (filter, demand) = (bare.problem.asks[at].filter, nodes.demand(per_pod));
    let asked = per_pod.iter().filter(|(_, amount)| **amount > 0);
    let mut resources: Vec<_> =
        asked.map(|(name, &per_pod)| ResourceRoom { resource: name.clone(), per_pod, ..Default::default() }).collect();
    let (mut taken_from_outside, mut nodes_large_enough) = (Vec::new(), 0);
    for slot in nodes.present().filter(|&slot| filter.exclusion(nodes, slot).is_none()) {
        let Some((node, _)) = nodes.node(slot) else { continue };
        let (mut outside, mut is_large_enough) = (Demand::new(), true);
        for (room, &(resource, _)) in resources.iter_mut().zip(&demand) {
            let allocatable = i128::from(node.allocatable.get(&room.resource).copied().unwrap_or(0));
            let when_empty = nodes.free_when_empty(slot, resource);
            room.now.add(nodes.free(slot, resource), room.per_pod);
            room.on_empty.add(when_empty, room.per_pod);
            room.on_bare.add(allocatable, room.per_pod);
            is_large_enough &= allocatable >= i128::from(room.per_pod);
            outside.extend((when_empty < allocatable).then(|| (resource, clamp(allocatable - when_empty))));
        }
        nodes_large_enough += u32::from(is_large_enough);
        if !outside.is_empty() {
            let before = bare.room.fit(slot, &demand);
            bare.room.own.take(slot, &outside, -1);
            taken_from_outside.extend((bare.room.fit(slot, &demand) > before).then(|| nodes.name(slot).clone()));
        }
    }
    taken_from_outside.sort_unstable();
    bare.room.marks.lift_bars();
    let largest_on_bare = with_packer(&mut bare, at, largest).unwrap_or_default();
    Ok(Shortage { largest_on_bare, taken_from_outside, nodes_large_enough, resources })
}

impl Spare {
    fn add(&mut self, free: i128, per_pod: Amount) {
        let free = clamp(free);
        self.most = self.most.max(free);
        self.pods = self.pods.saturating_add((free / per_pod).unsigned_abs());
        self.short_nodes += u32::from(free < per_pod);
    }
}

fn clamp(amount: i128) -> Amount {
    amount.clamp(0, Amount::MAX.into()) as Amount
}

/// Calls `read` with the packer of the member's first part, and the depth that is required of it.
fn with_packer<T>(search_state: &mut SearchState, member: usize, read: impl FnOnce(&Packer, usize) -> T) -> Option<T> {
    let problem = &search_state.problem;
    let part = problem.parts.iter().position(|part| part.member == member)?;
    let mut unit = *problem.units.iter().find(|unit| unit.parts().any(|held| held == part))?;
    if unit.main != part {
        (unit.main, unit.leader) = (part, None);
    }
    let required = problem.asks[member].required;
    Some(read(&search_state.packer(unit), required))
}

fn largest(packer: &Packer, required: usize) -> DomainRoom {
    let scope = packer.part.scope;
    let depth = required.max(scope.depth);
    let domains = packer.tree.below(scope, depth).rev().map(|index| Domain { depth, index });
    let room_in =
        |domain: Domain| match packer.part.job_depth.filter(|&of_jobs| packer.part.needs_domain && of_jobs >= depth) {
            Some(of_jobs) => {
                packer.table.holding(packer.tree, domain, of_jobs, packer.part.count).count() as u64 * packer.part.count
            }
            None => packer.room_in(domain).unwrap_or(0),
        };
    let rooms = domains.map(|domain| (domain, room_in(domain)));
    let roomiest = rooms.max_by_key(|(_, pods)| *pods).filter(|(_, pods)| *pods > 0);
    roomiest.map_or_else(DomainRoom::default, |(domain, pods)| domain_room(packer.tree, domain, pods))
}

fn candidates(packer: &Packer, depth: usize, chosen: &[usize]) -> Vec<DomainRoom> {
    let (tree, scope) = (packer.tree, packer.part.scope);
    if depth == 0 {
        return Vec::new();
    }
    let mut budget = Budget::new(budget::TIGHTENING);
    let mut ranked = Vec::new();
    for index in tree.below(tree.above(scope, scope.depth.min(depth)), depth) {
        let domain = Domain { depth, index };
        let inside = tree.overlap(scope, domain).unwrap_or(domain);
        let (pods, is_chosen) = (packer.room_in(inside).unwrap_or(0), chosen.binary_search(&index).is_ok());
        let before = packer.steps();
        let packing = packer.holds(inside).then(|| packer.pack(inside, budget.left().min(budget::PACKING))).flatten();
        budget.note(packer.steps() - before);
        let preference = packing.map(|packing| {
            let spread = packing.spread(tree);
            let narrowest = spread.iter().take_while(|&&domains| domains == 1).count();
            (spread, packer.table.fit_order(tree, tree.around(packing.spots[0].0, narrowest)))
        });
        if pods > 0 || is_chosen {
            ranked.push((!is_chosen, preference.is_none(), preference, std::cmp::Reverse(pods), index));
        }
    }
    ranked.sort();
    let shown = ranked.into_iter().take(SHOWN).map(|(passed_over, _, preference, pods, index)| DomainRoom {
        chosen: !passed_over,
        spread: preference.map_or_else(Vec::new, |(spread, _)| spread[..tree.labels.len()].to_vec()),
        ..domain_room(tree, Domain { depth, index }, pods.0)
    });
    shown.collect()
}

fn domain_room(tree: &Tree, domain: Domain, pods: u64) -> DomainRoom {
    DomainRoom { path: tree.domain_path(domain).to_vec(), pods, ..DomainRoom::default() }
}

fn sort_nodes(fleet: &Fleet, filter: Filter) -> (u32, Vec<RuledOut>) {
    let mut by_cause: BTreeMap<Option<Exclusion>, Vec<&Name>> = BTreeMap::new();
    for slot in fleet.nodes.present() {
        by_cause.entry(filter.exclusion(&fleet.nodes, slot)).or_default().push(fleet.nodes.name(slot));
    }
    let eligible = by_cause.remove(&None).map_or(0, |names| names.len() as u32);
    let ruled_out = by_cause.into_iter().filter_map(|(cause, mut names)| {
        names.sort_unstable();
        let examples = names.iter().take(SHOWN).copied().cloned().collect();
        Some(RuledOut { cause: cause?, nodes: names.len() as u32, examples })
    });
    (eligible, ruled_out.collect())
}
