use super::*;

fn adopted(levels: &[&str], value: &str, count: u32) -> Placement {
    let runs = vec![Run::new(Name::default(), count, vec![value.into()])];
    Placement { levels: levels.iter().map(|&level| level.into()).collect(), per_pod: pods(1, 1).per_pod, runs }
}

fn bound(fleet: &Fleet, mut placement: Placement) -> Placement {
    fleet.bind(&FLAVOR.into(), &NodeRules::default(), &mut placement);
    placement
}

#[test]
fn usage_survives_remaking_the_topology() {
    let mut fleet = racks(&[("b/r/a", 8)]);
    let first = fleet.admit(&pods(1, 8));
    fleet.delete(Kind::Topology, TOPOLOGY);
    assert!(!fleet.has_topology(&FLAVOR.into()));
    fleet.apply(topology(TOPOLOGY, &["block", "rack", HOST]));
    assert_eq!(fleet.show(&[pods(1, 8)]), "DoesNotFit");

    fleet.delete(Kind::Topology, TOPOLOGY);
    fleet.release(&first);
    fleet.apply(topology(TOPOLOGY, &[HOST]));
    assert_eq!(fleet.show(&[pods(1, 8)]), "a:1");
}

#[test]
fn a_relabelled_node_takes_its_pods_to_the_new_rack() {
    let mut fleet = racks(&[("old/a", 8), ("old/b", 8), ("new/c", 4)]);
    fleet.admit(&pods(1, 4).selecting(HOST, "b"));
    fleet.apply(node("new/b", 8));
    assert_eq!(fleet.show(&[pods(3, 4).required("rack")]), "DoesNotFit");
    assert_eq!(fleet.show(&[pods(2, 4).required("rack").selecting("rack", "new")]), "b:1 c:1");
}

#[test]
fn charges_wait_for_their_node_and_outlast_it() {
    let mut fleet = racks(&[]);
    fleet.add_outside(&"a".into(), &[(GPU, 2)].into_iter().collect());
    fleet.charge(&pods(1, 3).on(&[("a", 1)]));
    fleet.apply(node("r/a", 8));
    fleet.delete(Kind::Node, "a");
    fleet.apply(node("r/a", 8));
    assert_eq!((fleet.show(&[pods(3, 1)]), fleet.show(&[pods(4, 1)])), ("a:3".into(), "DoesNotFit".into()));
    let usage = fleet.node_usage("a");
    assert_eq!((usage.placed.get(GPU), usage.outside.get(GPU)), (Some(&3), Some(&2)));

    assert!(fleet.working_nodes().place_on_empty(&gang(&[pods(6, 1)]), Effort::Tight).is_ok());
    assert_eq!(fleet.working_nodes().place_on_empty(&gang(&[pods(7, 1)]), Effort::Tight), Err(Refusal::DoesNotFit));
}

#[test]
fn flavors_that_share_a_node_share_its_capacity() {
    let mut fleet = racks(&[("r/a", 8)]);
    fleet.apply(topology("flat", &[HOST]));
    fleet.apply(flavor("spot", "flat"));
    assert_eq!(fleet.show(&[pods(5, 1), pods(4, 1).of_flavor("spot")]), "DoesNotFit");
    fleet.admit(&pods(5, 1));
    assert_eq!(fleet.show(&[pods(4, 1).of_flavor("spot")]), "DoesNotFit");
}

#[test]
fn a_victim_on_an_overdrawn_node_frees_only_what_is_really_there() {
    let mut fleet = racks(&[("r/a", 8)]);
    let (victim, _) = (fleet.admit(&pods(1, 4)), fleet.admit(&pods(1, 4)));
    fleet.apply(node("r/a", 6));
    let mut working = fleet.working_nodes();
    working.remove(None, &victim);
    let one = pods(1, 1).on(&[("a", 1)]);
    assert!(working.fits([&one, &one].into_iter().map(|placement| (None, placement))));
    assert!(!working.fits([&one, &one, &one].into_iter().map(|placement| (None, placement))));
    working.add(None, &victim);
    assert!(!working.can_place(&gang(&[pods(1, 1)])));
}

#[test]
fn adopted_runs_are_tied_by_hostname_label() {
    let mut fleet = racks(&[]);
    fleet.apply(Object { key: Key::global("a.internal"), ..node("r/a", 8) });
    let known = bound(&fleet, adopted(&[HOST], "a", 2));
    assert_eq!((show(&known), known.runs[0].domain()), ("a.internal:2".into(), &["a".into()][..]));
    assert_eq!(bound(&fleet, adopted(&[HOST], "unknown", 2)), pods(2, 1).on(&[("unknown", 2)]));
}

#[test]
fn adopted_runs_are_packed_into_their_domain_even_if_it_is_too_small() {
    let fleet = cluster(&["rack"], &[("r/a", 4), ("r/b", 2), ("s/c", 9)]);
    assert_eq!(show(&bound(&fleet, adopted(&["rack"], "r", 5))), "b:2 a:3");
    assert_eq!(show(&bound(&fleet, adopted(&["rack"], "r", 7))), "b:3 a:4");
    assert_eq!(bound(&fleet, adopted(&["rack"], "gone", 1)), adopted(&["rack"], "gone", 1));
}
