//! A gang restated for the search: levels as depths, and only the pods that need a place.

use std::ops::Range;

use super::budget::MOST_SHAPES;
use super::fleet::eligibility::Filter;
use super::fleet::nodes::{Demand, Resource};
use super::fleet::tree::{Domain, Grains, NodeCounts, Tree};
use super::kept::{self, Survivor};
use super::{Fleet, Gang, Member, Unplaceable};
use crate::model::{Compactness, Level, Name, Placement, Run};

pub(super) struct Problem<'a> {
    /// One for each member.
    pub(super) asks: Vec<MemberRequest<'a>>,
    pub(super) parts: Vec<Part<'a>>,
    pub(super) units: Vec<Unit>,
    /// Required levels that span units.
    pub(super) ties: Vec<Tie>,
    /// Whether several units were asked to be compact together.
    pub(super) together: bool,
    /// The widest level of which Jobs need domains of their own, if any do.
    pub(super) exclusive_level: Option<&'a Name>,
}

pub(super) struct MemberRequest<'a> {
    pub(super) filter: Filter<'a>,
    /// The narrowest depth that it, its group or the whole gang requires; 0 for none.
    pub(super) required: usize,
    /// That, or the narrowest that is preferred.
    pub(super) wanted: usize,
    /// The depths and sizes of its slices, outermost first.
    pub(super) layers: Vec<(usize, u32)>,
    /// The depth and size of its exclusive Jobs.
    pub(super) job: Option<(usize, u32)>,
    /// Whether it must stay out of other members' exclusive domains, and has none of its own.
    pub(super) is_kept_out: bool,
    pub(super) survivors: Vec<Survivor<'a>>,
}

/// Interchangeable pods of one member: all of them, unless some stay where they are.
pub(super) struct Part<'a> {
    pub(super) member: usize,
    pub(super) tree: &'a Tree,
    pub(super) demand: Demand,
    pub(super) count: u64,
    pub(super) grains: Grains,
    pub(super) scope: Domain,
    /// Nodes to stay close to, most wanted first.
    pub(super) near: Vec<usize>,
    /// Set if it is an exclusive Job, or what one lacks. Unless some of its pods stay, that Job needs a domain.
    pub(super) job_depth: Option<usize>,
    pub(super) needs_domain: bool,
    ranks: Vec<Range<u32>>,
}

/// What is packed in one go: a part, with its group's one-pod leader if it has one.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub(super) main: usize,
    pub(super) leader: Option<usize>,
    pub(super) required: usize,
    /// Whether its spread counts.
    pub(super) compact: bool,
}

/// Parts that must share one domain, each with the level's depth in its own tree.
pub(super) type Tie = Vec<(usize, usize)>;
/// Where each part's pods are, in path order.
pub(super) type Layout = Vec<NodeCounts>;

impl Unit {
    pub(super) fn parts(self) -> impl Iterator<Item = usize> + Clone {
        [self.main].into_iter().chain(self.leader)
    }
}

impl<'a> MemberRequest<'a> {
    pub(super) fn new(
        fleet: &'a Fleet,
        gang: &Gang<'a>,
        member: &Member<'a>,
    ) -> Result<MemberRequest<'a>, Unplaceable> {
        let name = || member.flavor.clone();
        let (flavor, tree) = fleet.flavor(member.flavor).ok_or_else(|| Unplaceable::NoTopology { flavor: name() })?;
        let depth_of = |level: &Level| {
            tree.depth_of(level).ok_or_else(|| Unplaceable::NoSuchLevel { flavor: name(), level: level.clone() })
        };
        let (mut required, mut wanted, mut tier_depth) = (0, 0, 0);
        let mates = member
            .group()
            .into_iter()
            .flat_map(|own| gang.members.iter().filter(move |other| other.group() == Some(own)));
        let exclusive_group = exclusive_group(member);
        for compactness in mates.chain([member]).filter_map(compactness).chain(gang.whole).chain(&exclusive_group) {
            let is_a_wish = fleet.rules.volcano_uses_nodes && matches!(compactness, Compactness::Preferred(_));
            let depth = compactness
                .level()
                .map_or(Ok(0), depth_of)
                .or_else(|missing| if is_a_wish { Ok(0) } else { Err(missing) })?;
            wanted = wanted.max(depth);
            if let Compactness::Required(_) = compactness {
                (required, tier_depth) = (required.max(depth), tier_depth.max(tree.tier_depth(depth)));
            }
        }
        let mut layers: Vec<(usize, u32)> = Vec::new();
        for slice in member.request.iter().flat_map(|request| &request.slices) {
            let (depth, (outer_depth, outer_size)) =
                (depth_of(&slice.level)?, *layers.last().unwrap_or(&(0, member.count)));
            if slice.size == 0 || outer_size % slice.size != 0 || depth < outer_depth {
                return Err(Unplaceable::UnevenSlices);
            }
            tier_depth = tier_depth.max(tree.tier_depth(depth));
            layers.push((depth, slice.size));
        }
        let mut job = None;
        if let Some((level, size)) = exclusive_job(member) {
            let depth = depth_of(&Level::Label(level.clone()))?;
            if layers.first().is_some_and(|(_, slice)| size % slice != 0) {
                return Err(Unplaceable::UnevenSlices);
            }
            if member.count.div_ceil(size) as usize > MOST_SHAPES {
                return Err(Unplaceable::TooManyExclusiveJobs { limit: MOST_SHAPES });
            }
            (job, tier_depth) = (Some((depth, size)), tier_depth.max(tree.tier_depth(depth)));
        }
        let survivors = kept::survivors(member, &fleet.nodes, tree);
        let filter = Filter { tree, flavor, rules: member.rules, tier_depth, lasting: gang.lasting };
        Ok(MemberRequest { filter, required, wanted, layers, job, is_kept_out: false, survivors })
    }

    pub(super) fn grains(&self, first_layer: usize) -> Grains {
        let mut grains = Grains::from_elem(1, self.filter.tree.node_depth() + 1);
        for &(depth, size) in &self.layers[first_layer..] {
            grains[depth] = grains[depth].max(size.into());
        }
        grains
    }
}

impl<'a> Problem<'a> {
    pub(super) fn new(fleet: &'a Fleet, gang: &Gang<'a>) -> Result<Problem<'a>, Unplaceable> {
        let asks =
            gang.members.iter().map(|member| MemberRequest::new(fleet, gang, member)).collect::<Result<_, _>>()?;
        let mut problem = Problem {
            asks,
            parts: Vec::new(),
            units: Vec::new(),
            ties: Vec::new(),
            together: false,
            exclusive_level: None,
        };
        problem.note_exclusive_jobs(gang);
        for (at, member) in gang.members.iter().enumerate() {
            let is_mate = |&other: &usize| gang.members[other].group() == member.group();
            if member.group().is_none() {
                problem.add_group(fleet, gang, &[at])?;
            } else if !(0..at).any(|other| is_mate(&other)) {
                let mates: Vec<usize> = (at..gang.members.len()).filter(is_mate).collect();
                problem.add_group(fleet, gang, &mates)?;
            }
        }
        if let Some(whole) = gang.whole.filter(|whole| whole.level().is_some()) {
            let everyone: Vec<usize> = (0..gang.members.len()).collect();
            problem.together = problem.units.len() > 1 && problem.asks.iter().all(|ask| ask.survivors.is_empty());
            problem.bind(&everyone, 0, 0, std::iter::once(whole))?;
        }
        if let Some(level) = gang.members.iter().find_map(exclusive_group) {
            problem.bind(&Vec::from_iter(0..gang.members.len()), 0, 0, std::iter::once(&level))?;
        }
        Ok(problem)
    }

    /// Whether it takes no search.
    pub(super) fn is_simple(&self) -> bool {
        self.units.len() < 2 && self.exclusive_level.is_none()
    }

    pub(super) fn scopes(&self) -> Vec<Domain> {
        self.parts.iter().map(|part| part.scope).collect()
    }

    pub(super) fn placements(&self, gang: &Gang, mut layout: Layout) -> Vec<Placement> {
        for unit in &self.units {
            if let Some(&(leader, _)) = unit.leader.and_then(|leader| layout[leader].first()) {
                let tree = self.parts[unit.main].tree;
                // Every domain's nodes stay adjacent, so slices stay whole.
                let shares = |node, depth| tree.around(node, depth) == tree.around(leader, depth);
                let apart = |node| (1..=tree.node_depth()).rev().take_while(|&depth| !shares(node, depth)).count();
                layout[unit.main].sort_by_cached_key(|&(node, _)| apart(node));
            }
        }
        let placement = |(at, member): (usize, &Member)| Placement {
            levels: self.asks[at].filter.tree.listed_levels().to_vec(),
            per_pod: member.per_pod.clone(),
            runs: self.runs(at, member, &layout),
        };
        gang.members.iter().enumerate().map(placement).collect()
    }

    fn note_exclusive_jobs(&mut self, gang: &Gang<'a>) {
        let with_jobs =
            self.asks.iter().zip(&gang.members).filter_map(|(ask, member)| Some((ask.job?.0, member.pods?)));
        let Some((_, widest)) = with_jobs.min_by_key(|&(depth, _)| depth) else { return };
        let Some(exclusive) = &widest.separation().exclusive else { return };
        self.exclusive_level = Some(&exclusive.level);
        for (ask, member) in self.asks.iter_mut().zip(&gang.members) {
            ask.is_kept_out = ask.job.is_none() && member.pods.is_some_and(|pods| widest.excludes(exclusive, pods));
        }
    }

    /// Adds a group, or a member that is in none.
    fn add_group(&mut self, fleet: &'a Fleet, gang: &Gang<'a>, members: &[usize]) -> Result<(), Unplaceable> {
        let (first_part, first_unit) = (self.parts.len(), self.units.len());
        for &member in members {
            let (ask, Member { count, per_pod, .. }) = (&self.asks[member], gang.members[member]);
            let tree = ask.filter.tree;
            let gaps = kept::gaps(count, &ask.survivors, &ask.layers, tree)?;
            let (whole, of_jobs) = match ask.job {
                Some(job) => (Vec::new(), kept::by_job(gaps, job, &ask.survivors, tree)?),
                None => (gaps, Vec::new()),
            };
            for (gap, needs_domain) in whole.into_iter().map(|gap| (gap, false)).chain(of_jobs) {
                let mut near = kept::nearest(&ask.survivors, gap.ranks[0].start);
                let (everyone, mates) =
                    if gang.whole.is_some() { (0..self.asks.len(), &[][..]) } else { (0..0, members) };
                for other in everyone.chain(mates.iter().copied()).filter(|&other| other != member) {
                    near.extend(self.asks[other].nodes_in(tree).flatten());
                }
                let count = gap.ranks.iter().map(|ranks| ranks.len() as u64).sum();
                let (demand, grains) = (fleet.nodes.demand(per_pod), ask.grains(gap.first_layer));
                let job_depth = ask.job.map(|(depth, _)| depth);
                let (required, compact) = (job_depth.unwrap_or(0), ask.wanted > 0 || job_depth.is_some());
                self.units.push(Unit { main: self.parts.len(), leader: None, required, compact });
                self.parts.push(Part {
                    member,
                    tree,
                    demand,
                    count,
                    grains,
                    scope: gap.scope,
                    near,
                    job_depth,
                    needs_domain,
                    ranks: gap.ranks,
                });
            }
        }
        if let [one, other] = &self.parts[first_part..]
            && std::ptr::eq(one.tree, other.tree)
            && one.count.min(other.count) == 1
            && one.job_depth.or(other.job_depth).is_none()
            && members.iter().all(|&member| self.asks[member].survivors.is_empty())
        {
            let (leader, main) =
                if one.count == 1 { (first_part, first_part + 1) } else { (first_part + 1, first_part) };
            self.units.pop();
            self.units[first_unit] = Unit { main, leader: Some(leader), ..self.units[first_unit] };
        }
        self.bind(members, first_part, first_unit, members.iter().filter_map(|&at| compactness(&gang.members[at])))
    }

    /// Keeps these members, whose parts and units are the latest ones, within one domain of each required level.
    fn bind<'c>(
        &mut self,
        members: &[usize],
        first_part: usize,
        first_unit: usize,
        asked: impl Iterator<Item = &'c Compactness>,
    ) -> Result<(), Unplaceable> {
        let is_pinned = members.iter().any(|&member| !self.asks[member].survivors.is_empty());
        for compactness in asked {
            let Compactness::Required(level) = compactness else { continue };
            let depth = |part: &Part| part.tree.depth_of(level).unwrap_or(0);
            if is_pinned {
                for part in &mut self.parts[first_part..] {
                    let tree = part.tree;
                    let stayed = members.iter().flat_map(|&member| self.asks[member].nodes_in(tree));
                    let pin = kept::pin(tree, depth(part), stayed)?;
                    part.scope = tree.overlap(part.scope, pin).ok_or(Unplaceable::Unpinnable)?;
                }
            } else if let [unit] = &mut self.units[first_unit..] {
                unit.required = unit.required.max(depth(&self.parts[unit.main]));
            } else if first_part < self.parts.len() {
                let tie = (first_part..self.parts.len()).map(|at| (at, depth(&self.parts[at]))).collect();
                if !self.ties.contains(&tie) {
                    self.ties.push(tie);
                }
            }
        }
        Ok(())
    }

    fn runs(&self, at: usize, member: &Member, layout: &Layout) -> Vec<Run> {
        let MemberRequest { filter: Filter { tree, .. }, survivors, .. } = &self.asks[at];
        let own = self.parts.iter().zip(layout).filter(|(part, _)| part.member == at);
        if survivors.is_empty() {
            return own.flat_map(|(_, spots)| spots).map(|&(node, pods)| tree.run(node, pods as u32)).collect();
        }
        let same_levels = member.kept.is_some_and(|kept| kept.placement.levels == tree.listed_levels());
        let stay = |Survivor { ranks, run, node }: &Survivor| match node {
            Some(node) if !same_levels => (ranks.start, Run { done: run.done, ..tree.run(*node, ranks.len() as u32) }),
            _ => (ranks.start, Run { pods: ranks.len() as u32, ..Run::clone(run) }),
        };
        let mut runs: Vec<(u32, Run)> = survivors.iter().map(stay).collect();
        own.for_each(|(part, spots)| part.fill(spots, &mut runs));
        runs.sort_by_key(|(first_rank, _)| *first_rank);
        runs.dedup_by(|(_, next), (_, run)| {
            let joins = (&next.node, &next.values, next.done) == (&run.node, &run.values, run.done);
            run.pods += if joins { next.pods } else { 0 };
            joins
        });
        runs.into_iter().map(|(_, run)| run).collect()
    }
}

impl MemberRequest<'_> {
    /// Where its survivors are in a tree that may not be its own.
    fn nodes_in(&self, tree: &Tree) -> impl Iterator<Item = Option<usize>> {
        self.survivors.iter().map(|survivor| tree.position(self.filter.tree.slot(survivor.node?)))
    }
}

impl Part<'_> {
    /// Deals its ranks out to the spots, as runs with their first ranks.
    fn fill(&self, spots: &NodeCounts, runs: &mut Vec<(u32, Run)>) {
        let mut spots = spots.iter().map(|&(node, pods)| (node, pods as u32));
        let mut rest = None;
        for mut ranks in self.ranks.iter().cloned() {
            while !ranks.is_empty()
                && let Some((node, pods)) = rest.take().or_else(|| spots.next())
            {
                let taken = pods.min(ranks.end - ranks.start);
                runs.push((ranks.start, self.tree.run(node, taken)));
                ranks.start += taken;
                rest = (taken < pods).then(|| (node, pods - taken));
            }
        }
    }
}

/// What any of the parts asks for, in an order that depends on names alone.
pub(super) fn resources<'a>(parts: impl Iterator<Item = &'a Part<'a>>) -> Vec<Resource> {
    let mut resources = Vec::new();
    for &(resource, _) in parts.flat_map(|part| &part.demand) {
        if !resources.contains(&resource) {
            resources.push(resource);
        }
    }
    resources
}

fn compactness<'a>(member: &Member<'a>) -> Option<&'a Compactness> {
    member.request?.compactness.as_ref()
}

/// The level and size of a JobSet's Jobs.
fn exclusive_job<'a>(member: &Member<'a>) -> Option<(&'a Name, u32)> {
    let exclusive = member.separation().exclusive.as_ref()?;
    Some((&exclusive.level, exclusive.job_size?.max(1)))
}

/// A LeaderWorkerSet's group is all in its leader's domain.
fn exclusive_group(member: &Member) -> Option<Compactness> {
    let exclusive = member.separation().exclusive.as_ref().filter(|exclusive| exclusive.job_size.is_none())?;
    Some(Compactness::Required(Level::Label(exclusive.level.clone())))
}
