//! Builds the benchmarks' clusters, and drives an engine over them.

use std::sync::Arc;

use usher_engine::model::*;
use usher_engine::rules::RULES;
use usher_engine::{Archive, Driver, Journal, Request, State};
use usher_store::Append;

pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const GI: i64 = 1 << 30;
pub(crate) const RECLAIMING: Preemption = Preemption {
    within_queue: PreemptionPolicy::LowerPriority,
    reclaim: PreemptionPolicy::Any,
    while_borrowing: BorrowingPreemption::Never,
};

pub(crate) struct Cluster {
    pub(crate) driver: Driver,
    pub(crate) journal: Counter,
    pub(crate) now: Timestamp,
}

/// Notes what the cycles did, and passes records on to a log if there is one.
#[derive(Default)]
pub(crate) struct Counter {
    pub(crate) log: Option<Box<dyn Append>>,
    pub(crate) admitted: Vec<Key>,
    pub(crate) evicted: Vec<Key>,
}

impl Archive for Counter {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for Counter {
    fn append(&mut self, record: Record, _: Vec<Finished>) {
        if let Some(log) = &mut self.log {
            log.append(&record).expect("the log takes the record");
        }
        let Body::Cycle(cycle) = record.body else { return };
        for effect in cycle.effects {
            match effect {
                Effect::Admit { workload, .. } => self.admitted.push(workload),
                Effect::Evict { workload, .. } => self.evicted.push(workload),
                _ => {}
            }
        }
    }
}

impl Cluster {
    pub(crate) fn new(log: Option<Box<dyn Append>>, changes: impl IntoIterator<Item = Change>) -> Cluster {
        let (mut journal, now) = (Counter { log, ..Counter::default() }, Timestamp(1_767_225_600_000));
        let mut cluster = Cluster { driver: Driver::start([7; 16], RULES, now, &mut journal), journal, now };
        cluster.submit(changes);
        cluster
    }

    pub(crate) fn state(&self) -> &State {
        self.driver.state()
    }

    pub(crate) fn submit(&mut self, changes: impl IntoIterator<Item = Change>) {
        let request = Request { time: self.now, changes: changes.into_iter().collect(), ..Request::default() };
        self.driver.submit(request, &mut self.journal).expect("the request is valid");
    }

    /// Runs cycles until none is left, with victims stopping at once.
    pub(crate) fn settle(&mut self) {
        while self.driver.cycle(&mut self.journal) {
            let stopped: Vec<_> =
                self.journal.evicted.drain(..).map(|victim| Change::signal(victim, Signal::Stopped)).collect();
            if !stopped.is_empty() {
                self.submit(stopped);
            }
        }
    }

    pub(crate) fn commit(&mut self) {
        self.log().commit().expect("the log commits");
    }

    pub(crate) fn log(&mut self) -> &mut dyn Append {
        self.journal.log.as_deref_mut().expect("this cluster has a log")
    }

    /// Finishes those of these workloads that still run, a second later.
    pub(crate) fn finish(&mut self, workloads: impl IntoIterator<Item = Key>) {
        self.now = self.now + Span::seconds(1);
        let runs = |key: &Key| self.state().workload(key).is_some_and(|live| live.status().reservation.is_some());
        let finishes: Vec<_> = workloads.into_iter().filter(runs).map(Change::finish).collect();
        self.submit(finishes);
    }
}

fn apply(key: Key, labels: Labels, spec: Spec) -> Change {
    Change::Apply(Object { key, labels, spec })
}

/// The flavor `default`, placing on these levels above the hostname if there are any.
pub(crate) fn flavor(levels: &[&str]) -> Vec<Change> {
    let topology = Topology { levels: levels.iter().chain([&HOSTNAME_LABEL]).map(Name::new).collect() };
    let flavor = ResourceFlavor { topology: (!levels.is_empty()).then(|| "dc".into()), ..ResourceFlavor::default() };
    vec![
        apply(Key::global("dc"), Labels::new(), Spec::Topology(topology)),
        apply(Key::global("default"), Labels::new(), Spec::ResourceFlavor(flavor)),
    ]
}

/// A ClusterQueue, and a LocalQueue of the same name.
pub(crate) fn queue(
    name: &str,
    cohort: Option<String>,
    nominal: &[(&str, Amount)],
    borrowing_limit: Option<Amount>,
) -> [Change; 2] {
    let quotas = nominal.iter().map(|&(_, nominal)| Quota { nominal, borrowing_limit, lending_limit: None }).collect();
    let resources = nominal.iter().map(|(resource, _)| Name::new(resource)).collect();
    let spec = ClusterQueue {
        cohort: cohort.map(Name::from),
        groups: vec![ResourceGroup { resources, flavors: vec![FlavorQuotas { flavor: "default".into(), quotas }] }],
        namespaces: Some(Selector::default()),
        preemption: RECLAIMING,
        ..ClusterQueue::default()
    };
    let local = LocalQueue { cluster_queue: name.into(), ..LocalQueue::default() };
    [
        apply(Key::global(name), Labels::new(), Spec::ClusterQueue(spec)),
        apply(Key::new("default", name), Labels::new(), Spec::LocalQueue(local)),
    ]
}

pub(crate) fn node(index: usize, labels: &[(&str, usize)], allocatable: &[(&str, Amount)]) -> Change {
    let name = Name::from(format!("node-{index:06}"));
    let labels = labels.iter().map(|&(label, value)| (label, Name::from(format!("{label}-{value:04}"))));
    let allocatable = allocatable.iter().copied().chain([(PODS, 110)]).collect();
    let spec = Spec::Node(Node { allocatable, ready: true, ..Node::default() });
    apply(Key::global(name.clone()), labels.chain([(HOSTNAME_LABEL, name)]).collect(), spec)
}

/// 16 nodes a rack, and 16 racks a block.
pub(crate) fn racked_nodes<'a>(count: usize, allocatable: &'a [(&str, Amount)]) -> impl Iterator<Item = Change> + 'a {
    (0..count).map(|index| node(index, &[("block", index / 256), ("rack", index / 16)], allocatable))
}

pub(crate) fn outside_usage(index: usize, used: &[(&str, Amount)]) -> Change {
    apply(Key::global(format!("node-{index:06}")), Labels::new(), Spec::NodeUsage(used.iter().copied().collect()))
}

pub(crate) fn pods(name: &str, count: u32, requests: &[(&str, Amount)]) -> PodSet {
    let exact = |&(resource, amount): &(&str, Amount)| {
        let nanos = u128::from(amount.unsigned_abs()) * nanos_per_amount(resource);
        (Name::new(resource), Quantity::from_nanos(nanos).expect("the amount is small"))
    };
    let resources = Requirements { requests: requests.iter().map(exact).collect(), ..Requirements::default() };
    let template = PodTemplate {
        containers: vec![Container { name: "main".into(), resources, sidecar: false }],
        ..PodTemplate::default()
    };
    PodSet::new(name, count, Arc::new(template))
}

pub(crate) fn placed(pod_set: PodSet, compactness: Compactness, group: Option<&str>) -> PodSet {
    let request =
        TopologyRequest { compactness: Some(compactness), group: group.map(Name::new), ..TopologyRequest::default() };
    PodSet { topology: Some(Arc::new(request)), ..pod_set }
}

pub(crate) fn level(label: &str) -> Level {
    Level::Label(label.into())
}

pub(crate) fn workload(name: impl Into<Name>, queue: &str, priority: i32, pod_sets: Vec<PodSet>) -> Change {
    let terms = Terms { priority: Some(priority), ..Terms::of(QueueRef::Local(queue.into())) };
    let spec = WorkloadSpec { terms, active: true, pod_sets, min_total: None, topology: None };
    let key = Key::new("default", name);
    Change::Submit {
        workload: Workload { key, uid: None, created: None, labels: Labels::new(), origin: Origin::Direct, spec },
        observed: None,
    }
}
