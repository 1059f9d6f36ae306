//! Gives each exclusive Job of a JobSet a domain of its own, by matching Jobs to the domains that hold them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::search::Search;
use super::sequence::any_order;
use super::ties::Choices;
use crate::model::Name;
use crate::placement::budget::{self, Budget, Spent};
use crate::placement::fleet::nodes::Slot;
use crate::placement::fleet::tree::Domain;
use crate::placement::problem::{Layout, Part, Tie, Unit};
use crate::placement::search_state::SearchState;

/// Jobs that any of the same domains would hold.
struct Alike<'a> {
    parts: Vec<usize>,
    /// Best first, each with its value of the exclusive level.
    domains: Vec<(&'a Name, Domain)>,
    /// All before this one have been given out.
    next: usize,
}

struct Matching<'a> {
    alike: Vec<Alike<'a>>,
    /// By value: who has it, and as which domain.
    given: BTreeMap<&'a Name, (usize, Domain)>,
}

/// Only one matching is tried for each choice of shared domains, so if the other pods then do not fit, nothing is proved.
pub(crate) fn find(search_state: &mut SearchState, ties: &[Tie], budget: &mut Budget) -> Result<Option<Layout>, Spent> {
    let (mut choices, mut is_proved) = (Choices::new(ties, search_state.problem.scopes()), true);
    loop {
        search_state.fence(&[]);
        let Some(scopes) = choices.next(search_state, budget, |_, _, _| Ok(false))? else { break };
        let Some(scopes) = assign(search_state, scopes, budget)? else { continue };
        is_proved = false;
        fence(search_state, &scopes, budget);
        let found = budget.lend(budget::SEQUENCING, |budget| any_order(search_state, &scopes, budget)).or_else(|| {
            let mut search = Search::new(search_state, &[]);
            budget.lend(budget::SEQUENCING, |budget| search.solve(search_state, scopes, |_, _| true, budget)).ok()?
        });
        if found.is_some() {
            return Ok(found);
        }
    }
    if is_proved { Ok(None) } else { Err(Spent) }
}

/// Keeps the JobSet's other pods out of the domains of its exclusive Jobs, which are in these scopes.
pub(crate) fn fence(search_state: &mut SearchState, scopes: &[Domain], budget: &mut Budget) {
    let (problem, nodes) = (&search_state.problem, search_state.room.nodes);
    let Some(level) = problem.exclusive_level.filter(|_| problem.asks.iter().any(|ask| ask.is_kept_out)) else {
        return;
    };
    let jobs = problem.parts.iter().zip(scopes).filter(|(part, _)| part.job_depth.is_some());
    let slots = jobs.map(|(part, &scope)| first_slot(part, scope)).chain(staying(search_state, false));
    let values: BTreeSet<&Name> = slots.filter_map(|slot| nodes.label(slot, level)).collect();
    budget.note(20 * nodes.len());
    let is_fenced = |&slot: &Slot| nodes.label(slot, level).is_some_and(|value| values.contains(value));
    search_state.fence(&nodes.present().filter(is_fenced).collect::<Vec<_>>());
}

/// The scopes with a domain for each Job. `None` proves that there are too few.
fn assign(
    search_state: &mut SearchState,
    mut scopes: Vec<Domain>,
    budget: &mut Budget,
) -> Result<Option<Vec<Domain>>, Spent> {
    let (problem, nodes) = (&search_state.problem, search_state.room.nodes);
    let Some(level) = problem.exclusive_level else { return Ok(Some(scopes)) };
    let pinned = problem.parts.iter().filter(|part| part.job_depth.is_some() && !part.needs_domain);
    let held = pinned.map(|part| first_slot(part, part.scope)).chain(staying(search_state, true));
    let held: BTreeSet<&Name> = held.filter_map(|slot| nodes.label(slot, level)).collect();

    let jobs: Vec<Unit> = problem.units.iter().copied().filter(|unit| problem.parts[unit.main].needs_domain).collect();
    let kind = |unit: &Unit| (problem.parts[unit.main].member, problem.parts[unit.main].count, scopes[unit.main]);
    let kinds: Vec<&[Unit]> = jobs.chunk_by(|one, other| kind(one) == kind(other)).collect();
    let mut matching = Matching { alike: Vec::new(), given: BTreeMap::new() };
    for units in kinds {
        let domains = holding(search_state, units, scopes[units[0].main], budget)?;
        let part = &search_state.problem.parts[units[0].main];
        let named = domains.into_iter().filter_map(|at| Some((nodes.label(first_slot(part, at), level)?, at)));
        let domains = named.filter(|(value, _)| !held.contains(value)).collect();
        matching.alike.push(Alike { parts: units.iter().map(|unit| unit.main).collect(), domains, next: 0 });
    }
    let of_jobs = matching.alike.len();
    matching.alike.extend(left_for_others(search_state, level, &scopes, &held, budget)?);
    for at in 0..matching.alike.len() {
        for _ in 0..matching.alike[at].parts.len() {
            if !matching.extend(at, &mut BTreeSet::new(), budget)? {
                return Ok(None);
            }
        }
    }
    for (at, alike) in matching.alike[..of_jobs].iter().enumerate() {
        let mut domains: Vec<_> = matching.given.values().filter(|given| given.0 == at).map(|given| given.1).collect();
        domains.sort_unstable_by_key(|domain| domain.index);
        alike.parts.iter().zip(domains).for_each(|(&part, domain)| scopes[part] = domain);
    }
    Ok(Some(scopes))
}

/// The domains that hold one of these Jobs: those together in a level that is preferred first, and then the best fit.
fn holding(
    search_state: &mut SearchState,
    jobs: &[Unit],
    scope: Domain,
    budget: &mut Budget,
) -> Result<Vec<Domain>, Spent> {
    let part = &search_state.problem.parts[jobs[0].main];
    let depth = part.job_depth.unwrap_or(0).max(scope.depth);
    let wanted = search_state.problem.asks[part.member].wanted.min(depth);
    let packer = search_state.packer(jobs[0]);
    let (tree, table) = (packer.tree, packer.table);
    budget.spend(20 * tree.below(scope, depth).len())?;
    let domains: Vec<Domain> =
        table.holding(tree, scope, depth, packer.part.count).filter(|&domain| packer.fits(domain)).collect();
    let mut ranked = Vec::new();
    for together in domains.chunk_by(|&one, &other| tree.above(one, wanted) == tree.above(other, wanted)) {
        let (enough, outer) = (together.len().min(jobs.len()), tree.above(together[0], wanted).index);
        ranked.extend(
            together.iter().map(|&at| ((Reverse(enough), together.len(), outer, table.fit_order(tree, at)), at)),
        );
    }
    ranked.sort_unstable_by_key(|&(order, _)| order);
    Ok(ranked.into_iter().map(|(_, domain)| domain).collect())
}

/// The pods that are kept out need a domain too, unless they have a node that is in none or that they hold already.
fn left_for_others<'a>(
    search_state: &mut SearchState<'a>,
    level: &Name,
    scopes: &[Domain],
    held: &BTreeSet<&Name>,
    budget: &mut Budget,
) -> Result<Option<Alike<'a>>, Spent> {
    let (problem, nodes) = (&search_state.problem, search_state.room.nodes);
    let kept_out = problem.parts.iter().enumerate().filter(|(_, part)| problem.asks[part.member].is_kept_out);
    let Some((at, part)) = kept_out.max_by_key(|(_, part)| part.count) else { return Ok(None) };
    let (tree, room) = (part.tree, search_state.table(at).row(part.tree.node_depth()));
    budget.spend(20 * tree.nodes(scopes[at]).len())?;
    let open = tree.nodes(scopes[at]).filter(|&node| room[node] > 0);
    let values = open.map(|node| nodes.label(tree.slot(node), level).filter(|value| !held.contains(value)));
    let values: Option<BTreeSet<&Name>> = values.collect();
    let domains = |values: BTreeSet<&'a Name>| values.into_iter().map(|value| (value, Domain::ROOT)).collect();
    Ok(values.map(|values| Alike { parts: vec![at], domains: domains(values), next: 0 }))
}

impl Matching<'_> {
    /// Gives these Jobs one more domain: a free one, or one whose holder can have another.
    fn extend(&mut self, at: usize, asked: &mut BTreeSet<usize>, budget: &mut Budget) -> Result<bool, Spent> {
        asked.insert(at);
        let alike = &mut self.alike[at];
        while let Some(&(value, domain)) = alike.domains.get(alike.next) {
            alike.next += 1;
            if !self.given.contains_key(value) {
                self.given.insert(value, (at, domain));
                return Ok(true);
            }
        }
        budget.spend(10 * alike.domains.len())?;
        for index in 0..alike.domains.len() {
            let (value, domain) = self.alike[at].domains[index];
            let holder = self.given[value].0;
            if !asked.contains(&holder) && self.extend(holder, asked, budget)? {
                self.given.insert(value, (at, domain));
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The nodes of the exclusive Jobs' pods that stay where they are, and if asked those of the pods that are kept out.
fn staying<'s>(search_state: &'s SearchState, with_others: bool) -> impl Iterator<Item = Slot> + 's {
    let asks = search_state.problem.asks.iter();
    asks.filter(move |ask| ask.job.is_some() || (with_others && ask.is_kept_out)).flat_map(|ask| {
        let live = ask.survivors.iter().filter(|survivor| !survivor.run.done);
        live.filter_map(|survivor| Some(ask.filter.tree.slot(survivor.node?)))
    })
}

fn first_slot(part: &Part, domain: Domain) -> Slot {
    part.tree.slot(part.tree.nodes(domain).start)
}
