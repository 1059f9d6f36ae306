//! Compiles queues and cohorts into trees.

use std::collections::{BTreeMap, BTreeSet};

use super::{Cell, Member, MemberId, QueueId, Slot, Tree, UNLIMITED};
use crate::model::{ClusterQueue, Cohort, Name, Quantity, Quota, ResourceGroup, TreeRoot};

/// What a tree needs to know of a ClusterQueue.
#[derive(Clone, Copy)]
pub(crate) struct QueueQuota<'a> {
    pub(crate) id: QueueId,
    pub(crate) name: &'a Name,
    pub(crate) spec: &'a ClusterQueue,
    pub(crate) is_active: bool,
    pub(crate) slots: &'a [Slot],
    /// By slot.
    pub(crate) usage: &'a [i128],
}

/// `queues` come in name order. The trees are in root order, with each queue's present usage charged.
/// A cohort that is only named has no quota.
pub(crate) fn build<'a>(
    queues: impl Iterator<Item = QueueQuota<'a>>,
    cohorts: impl Iterator<Item = (&'a Name, &'a Cohort)>,
) -> Vec<Tree> {
    let cohorts: BTreeMap<&Name, &Cohort> = cohorts.collect();
    let mut children: BTreeMap<&Name, Vec<Source>> = BTreeMap::new();
    let mut lone_queues = Vec::new();
    for (&name, &cohort) in &cohorts {
        children.entry(name).or_default();
        if let Some(parent) = &cohort.parent {
            children.entry(parent).or_default().push(Source::Cohort(name, Some(cohort)));
        }
    }
    for queue in queues {
        match &queue.spec.cohort {
            Some(cohort) => children.entry(cohort).or_default().push(Source::Queue(queue)),
            None => lone_queues.push(Source::Queue(queue)),
        }
    }
    let roots = children.keys().filter_map(|&name| {
        let cohort = cohorts.get(name).copied();
        cohort.is_none_or(|cohort| cohort.parent.is_none()).then_some(Source::Cohort(name, cohort))
    });
    roots.chain(lone_queues).map(|root| compile(root, &children)).collect()
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Cohort(&'a Name, Option<&'a Cohort>),
    Queue(QueueQuota<'a>),
}

impl<'a> Source<'a> {
    fn quotas(self) -> BTreeMap<Slot, Quota> {
        let groups: &[ResourceGroup] = match self {
            Source::Cohort(_, cohort) => cohort.map_or(&[], |cohort| &cohort.groups),
            Source::Queue(queue) => &queue.spec.groups,
        };
        let per_flavor = groups.iter().flat_map(|group| group.flavors.iter().map(move |flavor| (group, flavor)));
        per_flavor
            .flat_map(|(group, flavor)| {
                let slot = |resource: &Name| Slot { flavor: flavor.flavor.clone(), resource: resource.clone() };
                group.resources.iter().map(slot).zip(flavor.quotas.iter().copied())
            })
            .collect()
    }

    fn member(self, parent: Option<MemberId>, depth: u32) -> Member {
        let (name, queue, weight) = match self {
            Source::Cohort(name, cohort) => (name, None, cohort.and_then(|cohort| cohort.weight)),
            Source::Queue(queue) => (queue.name, Some(queue.id), queue.spec.weight),
        };
        let weight = weight.unwrap_or(Quantity::ONE).as_nanos();
        let (name, children, lendable) = (name.clone(), Vec::new(), Vec::new());
        Member { name, queue, parent, children, depth, cells: 0..0, height: 0, weight, lendable }
    }
}

fn compile<'a>(root: Source<'a>, children: &BTreeMap<&Name, Vec<Source<'a>>>) -> Tree {
    let mut sources = vec![root];
    let mut members = vec![root.member(None, 0)];
    let mut next = 0;
    while let Some(&source) = sources.get(next) {
        if let Source::Cohort(name, _) = source {
            for &child in &children[name] {
                members[next].children.push(sources.len());
                members.push(child.member(Some(next), members[next].depth + 1));
                sources.push(child);
            }
        }
        next += 1;
    }
    let root = match root {
        Source::Cohort(name, _) => TreeRoot::Cohort(name.clone()),
        Source::Queue(queue) => TreeRoot::ClusterQueue(queue.name.clone()),
    };
    let mut tree = Tree { root, members, cells: Vec::new(), slots: Vec::new(), used: Vec::new() };
    let lending_limits = lay_out_cells(&mut tree, &sources);
    sum_upwards(&mut tree, &sources, &lending_limits);
    bound_downwards(&mut tree);
    tree.used = vec![0; tree.cells.len()];
    for (member, source) in sources.iter().enumerate() {
        if let Source::Queue(queue) = source {
            for (cell, &amount) in tree.members[member].cells.clone().zip(queue.usage) {
                tree.charge(cell, amount);
            }
        }
    }
    tree
}

/// Gives each member a cell for every slot at or below it, and returns each cell's lending limit.
fn lay_out_cells(tree: &mut Tree, sources: &[Source]) -> Vec<i128> {
    let quotas: Vec<_> = sources.iter().map(|source| source.quotas()).collect();
    let mut slots: Vec<Vec<&Slot>> = vec![Vec::new(); sources.len()];
    for (member, source) in sources.iter().enumerate().rev() {
        slots[member] = match source {
            Source::Queue(queue) => queue.slots.iter().collect(),
            Source::Cohort(..) => {
                let below = tree.members[member].children.iter().flat_map(|&child| slots[child].iter().copied());
                below.chain(quotas[member].keys()).collect::<BTreeSet<_>>().into_iter().collect()
            }
        };
    }
    let resources: BTreeSet<&Name> = slots[0].iter().map(|slot| &slot.resource).collect();
    let resources: Vec<&Name> = resources.into_iter().collect();
    tree.slots = slots[0].iter().copied().cloned().collect();
    tree.members[0].lendable = vec![0; resources.len()];

    let limit = |limit: Option<i64>| limit.map_or(UNLIMITED, i128::from);
    let mut lending_limits = Vec::new();
    for (member, own_slots) in slots.iter().enumerate() {
        let first = tree.cells.len();
        for (index, &slot) in own_slots.iter().enumerate() {
            let parent = tree.members[member].parent.map(|parent| {
                tree.members[parent].cells.start
                    + slots[parent].binary_search(&slot).expect("a cohort has its children's slots")
            });
            let quota = quotas[member].get(slot).copied().unwrap_or_default();
            lending_limits.push(limit(quota.lending_limit));
            tree.cells.push(Cell {
                member,
                parent,
                slot: parent.map_or(index, |parent| tree.cells[parent].slot),
                resource: resources.binary_search(&&slot.resource).expect("the root has every resource"),
                nominal: quota.nominal.into(),
                total: quota.nominal.into(),
                kept: 0,
                borrowing_limit: limit(quota.borrowing_limit),
                ceiling: 0,
            });
        }
        tree.members[member].cells = first..tree.cells.len();
    }
    lending_limits
}

fn sum_upwards(tree: &mut Tree, sources: &[Source], lending_limits: &[i128]) {
    for index in (0..tree.cells.len()).rev() {
        let cell = &mut tree.cells[index];
        cell.kept = (cell.total - lending_limits[index]).max(0);
        let lent = cell.total - cell.kept;
        if let Some(parent) = cell.parent {
            tree.cells[parent].total += lent;
        }
    }
    for (member, source) in sources.iter().enumerate().rev() {
        let counts = !matches!(source, Source::Queue(queue) if !queue.is_active);
        if let Some(parent) = tree.members[member].parent.filter(|_| counts) {
            tree.members[parent].height = tree.members[parent].height.max(tree.members[member].height + 1);
        }
    }
}

fn bound_downwards(tree: &mut Tree) {
    for member in 0..tree.members.len() {
        let Member { parent, queue, .. } = tree.members[member];
        // In a slot that a cohort has no cell for, it can use whatever its parent can.
        let mut lendable =
            if queue.is_none() { tree.members[parent.unwrap_or(0)].lendable.clone() } else { Vec::new() };
        for index in tree.members[member].cells.clone() {
            let above = tree.cells[index].parent.map(|parent| tree.cells[parent].ceiling);
            let cell = &mut tree.cells[index];
            cell.ceiling = above.map_or(cell.total, |above| (cell.kept + above).min(cell.total + cell.borrowing_limit));
            if let Some(lendable) = lendable.get_mut(cell.resource) {
                *lendable += cell.ceiling - above.unwrap_or(0);
            }
        }
        tree.members[member].lendable = lendable;
    }
}
