use super::*;

/// Charges the pods on these nodes, and returns them with some of the nodes failed.
fn running(fleet: &mut Fleet, set: Pods, runs: &[(&str, u32)], failed: &[&str]) -> Pods {
    let placement = set.on(runs);
    fleet.charge(&placement);
    set.keeping(&placement, failed)
}

#[test]
fn a_rack_with_a_similar_name_is_no_replacement() {
    let mut fleet = racks(&[("rack-a/a", 1), ("rack-a/b", 1), ("rack-ab/c", 8)]);
    let set = [running(&mut fleet, pods(2, 1).required("rack"), &[("a", 1), ("b", 1)], &["b"])];
    assert_eq!(fleet.show(&set), "DoesNotFit");
    fleet.apply(node("rack-a/d", 1));
    assert_eq!(fleet.show(&set), "a:1 d:1");
}

#[test]
fn several_failed_nodes_each_go_back_to_their_own_slice() {
    let mut fleet = racks(&[("r1/a", 2), ("r1/b", 1), ("r2/c", 1), ("r2/d", 1), ("r2/e", 1)]);
    let runs = [("a", 1), ("b", 1), ("c", 1), ("d", 1)];
    let set = running(&mut fleet, pods(4, 1).sliced("rack", 2), &runs, &["b", "c"]);
    assert_eq!(fleet.show(&[set]), "a:2 e:1 d:1");
}

#[test]
fn workers_pin_their_failed_leader() {
    let mut fleet = racks(&[("r1/a", 1), ("r2/b", 1), ("r2/c", 2), ("r2/d", 4)]);
    let leader = running(&mut fleet, pods(1, 1).required("rack").grouped(), &[("b", 1)], &["b"]);
    let workers = running(&mut fleet, pods(2, 1).required("rack").grouped(), &[("c", 2)], &[]);
    assert_eq!(fleet.show(&[leader, workers]), "d:1 | c:2");
}

#[test]
fn a_gang_with_no_pods_left_may_move_to_another_rack() {
    let mut fleet = racks(&[("r1/a", 8), ("r2/b", 8)]);
    let set = running(&mut fleet, pods(2, 1).required("rack"), &[("a", 2)], &["a"]);
    assert_eq!(fleet.show(&[set]), "b:2");
}

#[test]
fn new_ranks_stay_near_the_old_ones() {
    let mut fleet = racks(&[("r1/a", 2), ("r2/b", 2), ("r2/c", 8)]);
    let set = running(&mut fleet, pods(4, 1).preferred("rack"), &[("b", 2)], &[]);
    assert_eq!(fleet.show(&[set]), "b:2 c:2");
}

#[test]
fn kept_pods_still_take_their_room_on_empty_nodes() {
    let mut fleet = racks(&[("r/a", 4)]);
    fleet.admit(&pods(2, 1));
    let set = running(&mut fleet, pods(4, 1), &[("a", 2)], &[]);
    assert!(fleet.working_nodes().place_on_empty(&gang(std::slice::from_ref(&set)), Effort::Tight).is_ok());
    assert_eq!(
        fleet.working_nodes().place_on_empty(&gang(&[Pods { count: 5, ..set }]), Effort::Tight),
        Err(Refusal::DoesNotFit)
    );
}
