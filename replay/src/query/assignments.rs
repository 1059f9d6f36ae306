//! What a runner has to run, and which records change that.

use foldhash::HashSet;
use usher_engine::model::{Admission, Body, Effect, Input, Key, Kind, Name, Record};
use usher_engine::{Live, State};

use crate::history::gang_of;
use crate::view::{PodSetRanks, RanksView, WorkloadView, view};
use crate::{Lookup, Result, Scope, mentioned};

#[derive(Clone)]
pub enum Assigned {
    ToNode(Name),
    Workload(Key),
}

view! {
    pub struct Assignments {
        /// For a node, the workloads that hold room on it. For a workload, that one in any state, unless it is gone.
        pub items: Vec<AssignedWorkload>,
        /// It differs when `items` do. Send it as `after` to wait for that.
        pub version: String,
        /// The id of the log.
        pub log: String,
        pub at: u64,
    }
}

view! {
    pub struct AssignedWorkload {
        pub workload: WorkloadView,
        /// Its ranks on the node that was asked about, or else all of them.
        pub pod_sets: Vec<PodSetRanks>,
        /// How long its processes get between SIGTERM and SIGKILL.
        pub grace_period_seconds: u64,
    }
}

/// The workloads that some records are about, and the nodes on which they place pods.
#[derive(Default)]
pub struct Mentions {
    workloads: HashSet<Key>,
    nodes: HashSet<Name>,
}

pub fn assignments(state: &State, lookup: &dyn Lookup, asked: &Assigned, scope: &Scope) -> Result<Assignments> {
    let at = state.position().seq;
    let of_live = |live: Live, node: Option<&Name>| {
        let mut pod_sets = RanksView::of(live, at).pod_sets;
        pod_sets.iter_mut().for_each(|set| set.ranks.retain(|rank| node.is_none_or(|node| rank.node == *node)));
        pod_sets.retain(|set| !set.ranks.is_empty());
        let grace_period_seconds = state.grace_period(live.workload()).0 / 1000;
        AssignedWorkload { workload: WorkloadView::live(state, live, scope), pod_sets, grace_period_seconds }
    };
    let items: Vec<AssignedWorkload> = match asked {
        Assigned::ToNode(node) => {
            let mut seen: Vec<Live> =
                state.workloads_on(node).filter(|live| scope.sees(Kind::Workload, &live.workload().key)).collect();
            seen.sort_by_key(|live| &live.workload().key);
            seen.into_iter().map(|live| of_live(live, Some(node))).collect()
        }
        Assigned::Workload(key) if !scope.sees(Kind::Workload, key) => Vec::new(),
        Assigned::Workload(key) => match state.workload(key) {
            Some(live) => vec![of_live(live, None)],
            None => {
                let finished = lookup.finished(key, at)?.map(|it| WorkloadView::finished(state, &it, scope));
                Vec::from_iter(finished.map(|workload| AssignedWorkload { workload, ..AssignedWorkload::default() }))
            }
        },
    };
    let text = serde_json::to_vec(&items).expect("a view has only text for keys");
    Ok(Assignments { items, version: blake3::hash(&text).to_hex()[..16].to_owned(), log: hex::encode(state.log()), at })
}

impl Mentions {
    pub fn add(&mut self, record: &Record) {
        self.workloads.extend(
            mentioned(record).into_iter().filter(|(kind, _)| *kind == Kind::Workload).map(|(_, key)| key.clone()),
        );
        let admissions: Vec<&Admission> = match &record.body {
            Body::Cycle(cycle) => Vec::from_iter(cycle.effects.iter().filter_map(|effect| match effect {
                Effect::Admit { admission, .. } | Effect::Amend { admission, .. } => Some(&**admission),
                _ => None,
            })),
            Body::Input { input: Input::Adopt { observed, .. }, .. } => observed.admission.iter().collect(),
            Body::Input { input: Input::Apply(object), .. } => return self.workloads.extend(gang_of(object)),
            _ => return,
        };
        let runs = admissions.into_iter().flat_map(Admission::placements).flat_map(|placed| &placed.runs);
        self.nodes.extend(runs.flat_map(|run| [&run.node].into_iter().chain(run.values.last())).cloned());
    }

    /// Whether the answer may no longer be `known`.
    pub fn outdate(&self, asked: &Assigned, known: &Assignments) -> bool {
        let is_named =
            |it: &AssignedWorkload| self.workloads.contains(&Key::new(&it.workload.namespace, &it.workload.name));
        match asked {
            Assigned::ToNode(node) => self.nodes.contains(node) || known.items.iter().any(is_named),
            Assigned::Workload(key) => self.workloads.contains(key),
        }
    }
}
