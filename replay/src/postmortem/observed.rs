//! What really happened, as the search for episodes and suspects needs it.

use std::collections::BTreeMap;
use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Amounts, Body, CPU, Input, Kind, Name, NameMap, Record, Seq, Span, Spec, Timestamp};
use usher_store::Target;

use crate::history::{Edit, Edits, Lifecycle, Lifecycles, WINDOW_LIMIT, Window, describe_input, ends_request};
use crate::resources::scarcity;
use crate::rivals::Rivals;
use crate::{Effort, Past, Result, Scope};

/// So much before the window shows what is usual, and where an episode that reaches into it began.
const CONTEXT: Span = Span::hours(24);
/// Counting the capacity costs a pass over the nodes, so it is done at most this often.
const CAPACITY_STEP: Span = Span::seconds(60);

pub(super) struct Observed {
    /// Of the workloads that the reader may see.
    pub(super) lifecycles: Vec<Lifecycle>,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// The last record.
    pub(super) last: Seq,
    /// From the start of the log.
    pub(super) edits: Vec<Edit>,
    /// Each switch of rules, with the revision before it.
    pub(super) switches: Vec<(Seq, Timestamp, u32)>,
    /// Edits that gave a workload another priority or more pods.
    pub(super) promotions: Vec<(Seq, Timestamp, String)>,
    /// When the first workload came. What was created before that is the cluster's setup.
    pub(super) opened: Timestamp,
    pub(super) resource: Name,
    /// Changes in what the cluster has of that resource, less what hidden workloads hold.
    pub(super) capacity: Vec<(Timestamp, i128)>,
    /// By team.
    pub(super) rivals: BTreeMap<String, Rivals>,
    /// By ClusterQueue, the root of its cohort tree.
    trees: BTreeMap<String, String>,
}

impl Observed {
    pub(super) fn read(
        past: &Past,
        window: Window,
        (since, end): (Timestamp, Timestamp),
        scope: &Scope,
        effort: &Effort,
    ) -> Result<Observed> {
        let history = past.history();
        let first = history.first()?;
        let earlier = (since - CONTEXT).max(first.position.time);
        let from =
            history.locate(Target::Time(earlier))?.seq().max(window.start.seq().saturating_sub(WINDOW_LIMIT / 4));
        let folded = Window::between(history, from.clamp(first.seq(), window.start.seq()), window.end.seq())?;
        let opening = past.state_at(first.seq())?;
        let mut observed = Observed {
            lifecycles: Vec::new(),
            start: if folded.start.seq() == 0 { history.record(1)?.record.time } else { folded.start.position.time },
            end,
            last: window.end.seq(),
            edits: Vec::new(),
            switches: Vec::new(),
            promotions: Vec::new(),
            opened: if opening.workload_count() > 0 { Timestamp::MIN } else { end },
            resource: CPU.into(),
            capacity: Vec::new(),
            rivals: BTreeMap::new(),
            trees: BTreeMap::new(),
        };
        let (mut rules, mut edits, mut lifecycles) =
            (opening.rules(), Edits::after(opening), Lifecycles::new(folded.state(past)?));
        let (mut offers, mut is_stale) = (vec![(observed.start, offered(lifecycles.state()))], false);
        let mut is_between_requests = true;
        let whole = Window { start: first, end: window.end };
        effort.progress.begin("reading the log", whole.len());
        for record in whole.records(past)? {
            let record = record?;
            effort.progress.advance();
            let edit = edits.note(&record);
            observed.note(&record, edit.is_some(), &mut rules);
            if record.seq > folded.start.seq() {
                let (state, sampled) = (lifecycles.state(), offers[offers.len() - 1].0);
                let time = state.position().time;
                if is_stale && is_between_requests && record.time > time && record.time >= sampled + CAPACITY_STEP {
                    offers.push((time, offered(state)));
                    is_stale = false;
                }
                observed.note_promotion(&record, state, scope);
                lifecycles.apply(&record);
                (is_stale, is_between_requests) = (is_stale || edit.is_some(), ends_request(&record));
            }
            observed.edits.extend(edit.filter(|edit| scope.sees(edit.kind, &edit.key)));
        }
        offers.push((lifecycles.state().position().time, offered(lifecycles.state())));
        observed.conclude(lifecycles, &offers, scope);
        Ok(observed)
    }

    /// What it asks for of the resource.
    pub(super) fn size(&self, lifecycle: &Lifecycle) -> i128 {
        lifecycle.asked.get(&self.resource).map_or(0, |&amount| amount.into())
    }

    pub(super) fn tree(&self, team: &str) -> String {
        self.trees.get(team).map_or(team, String::as_str).to_owned()
    }

    /// The ClusterQueues of the trees that these teams are in, and the teams themselves.
    pub(super) fn with_neighbours(&self, teams: &[String]) -> Vec<String> {
        let roots: Vec<String> = teams.iter().map(|team| self.tree(team)).collect();
        let neighbours = self.trees.iter().filter(|(team, root)| roots.contains(root) && !teams.contains(team));
        teams.iter().chain(neighbours.map(|(team, _)| team)).cloned().collect()
    }

    /// Changes in how much of the resource workloads hold.
    pub(super) fn held<'a>(&'a self, lifecycle: &'a Lifecycle) -> impl Iterator<Item = (Timestamp, i128)> + 'a {
        lifecycle.stages_until(self.end).flat_map(|(stage, end)| {
            let own = stage.charges().filter(|charge| charge.resource == self.resource);
            let amount: i128 = own.map(|charge| i128::from(charge.amount)).sum();
            [(stage.from.time, amount), (end, -amount)]
        })
    }

    fn note(&mut self, record: &Record, is_edit: bool, rules: &mut u32) {
        match &record.body {
            Body::Genesis { rules: first, .. } => *rules = *first,
            Body::Input { input: Input::Rules(next), .. } => {
                self.switches.push((record.seq, record.time, std::mem::replace(rules, *next)))
            }
            Body::Input { input: Input::Submit(_) | Input::Apply(_), .. } if !is_edit => {
                self.opened = self.opened.min(record.time)
            }
            _ => {}
        }
    }

    fn note_promotion(&mut self, record: &Record, before: &State, scope: &Scope) {
        let Body::Input { input: Input::Submit(new), .. } = &record.body else { return };
        let Some(old) = before.workload(&new.key).filter(|_| scope.sees(Kind::Workload, &new.key)) else { return };
        let [(old_rank, old_pods), (rank, pods)] = [old.workload(), new].map(|workload| {
            let (spec, terms) = (&workload.spec, &workload.spec.terms);
            ((terms.priority, &terms.priority_class), spec.pod_sets.iter().map(|it| u64::from(it.count)).sum::<u64>())
        });
        if rank != old_rank || pods > old_pods {
            self.promotions.extend(describe_input(record, before).map(|what| (record.seq, record.time, what)));
        }
    }

    fn conclude(&mut self, mut lifecycles: Lifecycles, offers: &[(Timestamp, NameMap<i128>)], scope: &Scope) {
        let all = std::mem::take(&mut lifecycles.all);
        let asked = all.iter().flat_map(|lifecycle| lifecycle.asked.names());
        let is_offered = |resource: &&Name| offers.iter().any(|(_, offer)| offer.contains(resource));
        let asked = std::collections::BTreeSet::from_iter(asked).into_iter().filter(is_offered);
        self.resource = asked.min_by_key(|resource| scarcity(resource)).map_or(CPU.into(), Name::clone);
        let mut level = 0;
        for (time, offer) in offers {
            let amount = offer.get(&self.resource).copied().unwrap_or(0);
            self.capacity.push((*time, amount - std::mem::replace(&mut level, amount)));
        }
        let (seen, hidden): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| scope.sees(Kind::Workload, &it.key));
        let taken: Vec<_> = hidden.iter().flat_map(|it| self.held(it)).map(|(time, amount)| (time, -amount)).collect();
        self.capacity.extend(taken);
        self.lifecycles = seen;
        let mut root = String::new();
        for holder in lifecycles.state().quota_holders() {
            if holder.depth == 0 {
                root = format!("{}{}", if holder.is_cohort { "cohort/" } else { "" }, holder.name);
            }
            self.trees.extend((!holder.is_cohort).then(|| (holder.name.to_string(), root.clone())));
        }
        self.rivals = Rivals::of_all(lifecycles.state()).map(|(queue, rivals)| (queue.to_string(), rivals)).collect();
    }
}

/// What usable nodes have for workloads. For a resource that no node has, the sum of the quotas.
fn offered(state: &State) -> NameMap<i128> {
    let (mut of_nodes, none) = (NameMap::<i128>::new(), Amounts::new());
    for object in state.objects(Kind::Node, Bound::Unbounded) {
        let Spec::Node(node) = &object.spec else { continue };
        let is_usable = node.is_usable();
        let outside = if is_usable { state.node_usage(&object.key.name).outside } else { none.clone() };
        for (resource, &amount) in node.allocatable.iter() {
            let free = amount.saturating_sub(outside.get(resource).copied().unwrap_or(0)).max(0);
            *of_nodes.entry(resource) += if is_usable { free.into() } else { 0 };
        }
    }
    let mut offered = of_nodes.clone();
    for slot in state.quota_holders().flat_map(|holder| holder.slots).filter(|slot| !of_nodes.contains(&slot.resource))
    {
        *offered.entry(&slot.resource) += slot.nominal;
    }
    offered
}
