//! Cycles that the engine would never decide.

use std::sync::Arc;

use super::check::Fault;
use super::*;
use crate::model::*;
use crate::rules::RULES;

struct Discard;

impl Archive for Discard {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for Discard {
    fn append(&mut self, _: Record, _: Vec<Finished>) {}
}

#[test]
fn a_cycle_may_use_all_the_room_and_no_more() {
    assert_eq!(fault_of([admit("a", 2, 2), admit("b", 2, 2)]), None);
    assert_eq!(fault_of([admit("a", 2, 1), admit("b", 3, 1)]), Some(Fault::Quota(key("a"), CPU.into())));
    assert_eq!(fault_of([admit("a", 1, 5)]), Some(Fault::Node(key("a"), "n".into())));
}

#[test]
fn an_effect_needs_a_workload_in_the_right_state() {
    assert_eq!(fault_of([admit("ghost", 1, 1)]), Some(Fault::WrongState(key("ghost"))));
    assert_eq!(fault_of([admit("a", 1, 1), admit("a", 1, 1)]), Some(Fault::WrongState(key("a"))));
    assert_eq!(fault_of([Effect::Release { workload: key("a") }]), Some(Fault::WrongState(key("a"))));
}

/// With `a` and `b` waiting in a queue of 4, and a node of 4.
fn fault_of(effects: impl Into<Vec<Effect>>) -> Option<Fault> {
    let apply = |key, spec| Change::Apply(Object { key, labels: Labels::new(), spec });
    let flavors = vec![FlavorQuotas { flavor: "f".into(), quotas: vec![Quota { nominal: 4, ..Quota::default() }] }];
    let groups = vec![ResourceGroup { resources: vec![CPU.into()], flavors }];
    let mut changes = vec![
        apply(Key::global("q"), Spec::ClusterQueue(ClusterQueue { groups, ..ClusterQueue::default() })),
        apply(key("q"), Spec::LocalQueue(LocalQueue { cluster_queue: "q".into(), ..LocalQueue::default() })),
        apply(Key::global("n"), Spec::Node(Node { allocatable: Amounts::from_iter([(CPU, 4)]), ..Node::default() })),
    ];
    changes.extend(["a", "b"].map(|name| {
        let terms = Terms::of(QueueRef::Local("q".into()));
        let spec = WorkloadSpec { terms, active: true, pod_sets: Vec::new(), min_total: None, topology: None };
        let (labels, origin) = Default::default();
        Change::Submit {
            workload: Workload { key: key(name), uid: None, created: None, labels, origin, spec },
            observed: None,
        }
    }));
    let mut driver = Driver::start([1; 16], RULES, Timestamp(0), &mut Discard);
    driver.submit(Request { changes, ..Request::default() }, &mut Discard).unwrap();
    driver.carry_out(effects.into()).err()
}

fn admit(name: &str, of_quota: Amount, of_node: Amount) -> Effect {
    let runs = vec![Run::new("n".into(), 1, Vec::new())];
    let placement =
        Placing::Placed(Placement { levels: Vec::new(), per_pod: Amounts::from_iter([(CPU, of_node)]), runs });
    let charges = vec![Charge { resource: CPU.into(), flavor: "f".into(), amount: of_quota }];
    let pod_sets = vec![Assignment { count: 1, charges, placement, ..Assignment::default() }];
    Effect::Admit {
        workload: key(name),
        admission: Arc::new(Admission { cluster_queue: "q".into(), pod_sets }),
        checks: Vec::new(),
    }
}

fn key(name: &str) -> Key {
    Key::new("ns", name)
}
