//! Chooses the domains that several parts must share.

use std::collections::BTreeMap;

use crate::model::Name;
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::room::amount_of;
use crate::placement::fleet::tree::{Domain, Tree};
use crate::placement::problem::{Tie, resources};
use crate::placement::search_state::SearchState;

/// Walks through the ways to give each tie a domain, depth first and the best fit first.
pub(crate) struct Choices<'t> {
    ties: &'t [Tie],
    /// Each part's scope, and how many ties that settles.
    open: Vec<(usize, Vec<Domain>)>,
}

impl<'t> Choices<'t> {
    pub(crate) fn new(ties: &'t [Tie], scopes: Vec<Domain>) -> Choices<'t> {
        Choices { ties, open: vec![(0, scopes)] }
    }

    /// The next scopes that settle every tie. `is_hopeless` may rule out scopes that settle only some.
    /// No unit may be put down yet.
    pub(crate) fn next(
        &mut self,
        search_state: &mut SearchState,
        budget: &mut Budget,
        mut is_hopeless: impl FnMut(&SearchState, &[Domain], &mut Budget) -> Result<bool, Spent>,
    ) -> Result<Option<Vec<Domain>>, Spent> {
        while let Some((settled, scopes)) = self.open.pop() {
            search_state.catch_up(0..scopes.len());
            if settled > 0 && lacks_resources(search_state, self.ties[settled - 1][0], &scopes, budget)? {
                continue;
            }
            let Some(tie) = self.ties.get(settled) else { return Ok(Some(scopes)) };
            if !is_hopeless(search_state, &scopes, budget)? {
                self.open
                    .extend(options(search_state, tie, &scopes, budget)?.into_iter().rev().map(|at| (settled + 1, at)));
            }
        }
        Ok(None)
    }
}

/// The scopes in which the tie holds and each of its parts, alone, has room.
fn options(
    search_state: &SearchState,
    tie: &Tie,
    scopes: &[Domain],
    budget: &mut Budget,
) -> Result<Vec<Vec<Domain>>, Spent> {
    let parts = &search_state.problem.parts;
    let mut trees: Vec<(&Tree, usize)> = Vec::new();
    for &(part, depth) in tie {
        if !trees.iter().any(|(tree, _)| std::ptr::eq(*tree, parts[part].tree)) {
            trees.push((parts[part].tree, depth));
        }
    }
    // Domains of different topologies are the same if they agree on the levels that the topologies share.
    let is_shared =
        |label: &&Name| trees.len() > 1 && trees.iter().all(|(tree, depth)| tree.labels[..*depth].contains(label));
    let shared: Vec<&Name> = trees[0].0.labels.iter().filter(is_shared).collect();

    let mut options: Vec<(Option<Vec<&Name>>, Vec<Domain>)> = vec![(None, scopes.to_vec())];
    for &(tree, depth) in &trees {
        let own: Vec<usize> =
            tie.iter().map(|(part, _)| *part).filter(|&part| std::ptr::eq(parts[part].tree, tree)).collect();
        let mut by_key: BTreeMap<Vec<&Name>, Vec<Domain>> = BTreeMap::new();
        for domain in roomy_domains(search_state, &own, depth, scopes, budget)? {
            let value =
                |label: &&Name| tree.domain_path(domain).get(tree.labels.iter().position(|held| held == *label)?);
            by_key.entry(shared.iter().filter_map(value).collect()).or_default().push(domain);
        }
        for (key, scopes) in std::mem::take(&mut options) {
            let matching = match &key {
                Some(key) => by_key.range::<Vec<&Name>, _>(key..=key),
                None => by_key.range::<Vec<&Name>, _>(..),
            };
            for (key, &domain) in matching.flat_map(|(key, domains)| domains.iter().map(move |domain| (key, domain))) {
                budget.spend(100 + 4 * scopes.len())?;
                let mut narrowed = scopes.clone();
                own.iter().for_each(|&part| narrowed[part] = tree.overlap(scopes[part], domain).unwrap_or(domain));
                options.push((Some(key.clone()), narrowed));
            }
        }
    }
    let largest = tie.iter().map(|(part, _)| *part).max_by_key(|&part| parts[part].count).unwrap_or(0);
    let mut options: Vec<Vec<Domain>> = options.into_iter().map(|(_, scopes)| scopes).collect();
    options.sort_by_cached_key(|scopes| search_state.table(largest).fit_order(parts[largest].tree, scopes[largest]));
    Ok(options)
}

/// The domains of this depth in which each of these parts, which have one tree, has room.
fn roomy_domains(
    search_state: &SearchState,
    own: &[usize],
    depth: usize,
    scopes: &[Domain],
    budget: &mut Budget,
) -> Result<Vec<Domain>, Spent> {
    let (parts, scope) = (&search_state.problem.parts, scopes[own[0]]);
    let tree = parts[own[0]].tree;
    let candidates = tree.below(tree.above(scope, scope.depth.min(depth)), depth);
    budget.spend(candidates.len())?;
    let has_room = |domain, part: usize| {
        tree.overlap(scopes[part], domain)
            .is_some_and(|inside| search_state.table(part).room(inside) >= parts[part].count)
    };
    let domains = candidates.map(|index| Domain { depth, index });
    Ok(domains.filter(|&domain| own.iter().all(|&part| has_room(domain, part))).collect())
}

/// Whether the parts within one part's domain of some depth together need more of a resource than it has free.
pub(crate) fn lacks_resources(
    search_state: &SearchState,
    (first, depth): (usize, usize),
    scopes: &[Domain],
    budget: &mut Budget,
) -> Result<bool, Spent> {
    let parts = &search_state.problem.parts;
    let tree = parts[first].tree;
    let domain = tree.above(scopes[first], depth);
    let is_inside = |&part: &usize| {
        std::ptr::eq(parts[part].tree, tree) && tree.overlap(scopes[part], domain) == Some(scopes[part])
    };
    let inside: Vec<usize> = (0..parts.len()).filter(is_inside).collect();
    if inside.len() < 2 {
        return Ok(false);
    }
    for resource in resources(inside.iter().map(|&part| &parts[part])) {
        budget.spend(4 + 2 * tree.nodes(domain).len())?;
        let need = |&part: &usize| u128::from(parts[part].count) * u128::from(amount_of(&parts[part].demand, resource));
        let free = |node| u128::from(search_state.room.free(tree.slot(node))(resource));
        if inside.iter().map(need).sum::<u128>() > tree.nodes(domain).map(free).sum::<u128>() {
            return Ok(true);
        }
    }
    Ok(false)
}
