use super::*;

#[test]
fn two_pod_sets_never_book_the_same_room() {
    let sets = [pods(1, 4).required("rack"), pods(1, 4).required("rack")];
    assert_eq!(racks(&[("r/a", 4), ("r/b", 4)]).show(&sets), "a:1 | b:1");
    assert_eq!(racks(&[("r/a", 4)]).show(&sets), "DoesNotFit");
}

#[test]
fn a_leader_does_not_crowd_out_a_worker() {
    let fleet = racks(&[("r/a", 2), ("r/b", 4), ("r/c", 3)]);
    let sets = [pods(1, 1).required("rack").grouped(), pods(4, 2).required("rack").grouped()];
    // The first workers are the leader's neighbours in rank, so they share its node.
    assert_eq!(fleet.show(&sets), "c:1 | c:1 a:1 b:2");
}

#[test]
fn shapes_that_fit_in_no_order_are_mixed() {
    let fleet = racks(&[("r/a", 7), ("r/b", 7)]);
    assert_eq!(fleet.show(&[pods(2, 3), pods(4, 2)]), "a:1 b:1 | a:2 b:2");
}

#[test]
fn the_rack_that_needs_fewer_hosts_beats_the_one_with_less_room() {
    let fleet = racks(&[("r1/a", 2), ("r1/b", 2), ("r1/c", 2), ("r2/d", 4), ("r2/e", 4)]);
    assert_eq!(fleet.show(&[pods(6, 1).required("rack")]), "d:4 e:2");
}

#[test]
fn among_equals_whole_racks_and_nodes_stay_free() {
    let mut fleet = racks(&[("r1/a", 8), ("r1/b", 8), ("r2/c", 8), ("r2/d", 8)]);
    fleet.charge(&pods(1, 4).on(&[("d", 1)]));
    assert_eq!(fleet.show(&[pods(1, 2).required(HOST)]), "d:1");
    assert_eq!(fleet.show(&[pods(1, 8).required(HOST)]), "c:1");
}

#[test]
fn unconstrained_pods_use_up_the_fullest_nodes() {
    let fleet = racks(&[("r1/a", 4), ("r1/b", 1), ("r2/c", 2), ("r2/d", 3)]);
    assert_eq!(fleet.show(&[pods(3, 1)]), "d:3");
    assert_eq!(fleet.show(&[pods(5, 1)]), "b:1 c:2 d:2");
}

#[test]
fn racks_of_one_name_in_two_blocks_are_two_racks() {
    let fleet = cluster(&["block", "rack", HOST], &[("b1/r/a", 1), ("b2/r/b", 1)]);
    assert_eq!(fleet.show(&[pods(2, 1).required("rack")]), "DoesNotFit");
}

#[test]
fn with_no_hostname_level_pods_still_need_real_nodes() {
    let fleet = cluster(&["rack"], &[("r/a", 3), ("r/b", 3)]);
    assert_eq!(fleet.show(&[pods(3, 2).required("rack")]), "DoesNotFit");
    let placement =
        fleet.working_nodes().place(&gang(&[pods(2, 2).required("rack")]), Effort::Tight).unwrap().remove(0);
    assert_eq!((show(&placement), placement.runs[1].domain()), ("a:1 b:1".into(), &["r".into()][..]));
}

#[test]
fn odd_requests_are_refused() {
    let fleet = racks(&[("r/a", 8)]);
    let odd = [
        pods(5, 1).sliced("rack", 2),
        pods(4, 1).sliced("rack", 0),
        pods(4, 1).sliced(HOST, 4).sliced("rack", 2),
        pods(4, 1).required("zone"),
        pods(4, 1).of_flavor("absent"),
    ];
    for set in odd {
        assert_eq!(fleet.show(&[set]), "DoesNotFit");
    }
}

#[test]
fn an_empty_pod_set_takes_no_room() {
    assert_eq!(racks(&[]).show(&[pods(0, 8).required("rack")]), "");
    assert_eq!(racks(&[]).show(&[pods(1, 8).required("rack")]), "DoesNotFit");
    assert_eq!(racks(&[("r/a", 1)]).show(&[pods(0, 8).required("rack").grouped(), pods(1, 1).grouped()]), " | a:1");
}

#[test]
fn huge_amounts_and_counts_do_not_overflow() {
    let mut fleet = racks(&[("r/a", Amount::MAX), ("r/b", Amount::MAX)]);
    assert_eq!(fleet.show(&[pods(1, Amount::MAX), pods(1, Amount::MAX)]), "a:1 | b:1");
    assert_eq!(fleet.show(&[pods(2, Amount::MAX), pods(1, 5 << 60)]), "DoesNotFit");
    assert_eq!(fleet.show(&[pods(1_000_000, 10_000_000_000_000_000)]), "DoesNotFit");

    let overdraft = pods(1, Amount::MAX).on(&[("a", 1_000_000)]);
    fleet.charge(&overdraft);
    assert_eq!(fleet.node_usage("a").placed.get(GPU), Some(&Amount::MAX));
    let (mut working, both) = (fleet.working_nodes(), [pods(2, Amount::MAX)]);
    assert!(!working.can_place(&gang(&both)));
    working.remove(None, &overdraft);
    assert!(working.can_place(&gang(&both)));
}

#[test]
fn a_level_can_bind_the_whole_gang_across_topologies() {
    let mut fleet = racks(&[("b1/r1/a", 4), ("b1/r2/b", 4), ("b1/r2/c", 2), ("b1/r3/d", 2)]);
    fleet.apply(topology("other", &["block", "rack"]));
    fleet.apply(flavor("other", "other"));
    let (sets, rack) = ([pods(1, 4), pods(1, 2).of_flavor("other")], Compactness::Required(level("rack")));
    assert_eq!(fleet.show_gang(&Gang { whole: Some(&rack), ..gang(&sets) }), "b:1 | c:1");
    fleet.delete(Kind::Node, "c");
    assert_eq!(fleet.show_gang(&Gang { whole: Some(&rack), ..gang(&sets) }), "DoesNotFit");
}

#[test]
fn a_level_preferred_of_the_whole_gang_draws_it_together() {
    let fleet = racks(&[("r1/a", 2), ("r2/b", 3), ("r2/c", 3)]);
    let (sets, rack) = ([pods(1, 2), pods(1, 3)], Compactness::Preferred(level("rack")));
    assert_eq!(fleet.show(&sets), "a:1 | b:1");
    assert_eq!(fleet.show_gang(&Gang { whole: Some(&rack), ..gang(&sets) }), "b:1 | c:1");
}

#[test]
fn a_search_that_stops_short_does_not_claim_a_proof() {
    let sets = vec![pods(1, 2); crate::placement::multi::search::MOST_PARTS + 1];
    assert_eq!(racks(&[("r/a", 33), ("r/b", 33)]).show(&sets), "BudgetSpent");
}
