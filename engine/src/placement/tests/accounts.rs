use super::*;
use crate::placement::{Exclusion, Unplaceable};

#[test]
fn a_waiting_gang_learns_which_nodes_are_out_and_what_would_fit() {
    let mut fleet = racks(&[("r1/a", 4), ("r1/b", 4), ("r2/c", 5), ("rackless", 8)]);
    let taint = Taint { key: "repair".into(), value: Name::default(), effect: TaintEffect::NoSchedule };
    fleet.apply(node_with("r2/down", 8, |node| node.ready = false));
    fleet.apply(node_with("r2/cordoned", 8, |node| node.cordoned = true));
    fleet.apply(node_with("r2/tainted", 8, |node| node.taints.push(taint)));
    fleet.charge(&pods(4, 1).on(&[("a", 4)]));

    let account = fleet.working_nodes().account(&gang(&[pods(7, 1).required("rack")]));
    let member = &account.members[0];
    assert_eq!((account.refusal, member.eligible_nodes), (Some(Refusal::DoesNotFit), 3));
    let causes: Vec<_> = member.ruled_out.iter().map(|out| (out.cause, out.examples[0].as_str())).collect();
    use Exclusion::{Cordoned, MissingLevel, NotReady};
    assert_eq!(
        causes,
        [(MissingLevel, "rackless"), (NotReady, "down"), (Cordoned, "cordoned"), (Exclusion::Taint, "tainted")]
    );
    assert_eq!((member.largest.path.join("/"), member.largest.pods), ("r2".into(), 5));
    assert_eq!((member.largest_on_empty.path.join("/"), member.largest_on_empty.pods), ("r1".into(), 8));
}

#[test]
fn the_runner_up_is_where_the_gang_would_go_next() {
    let mut fleet = racks(&[("r1/a", 2), ("r1/b", 2), ("r2/c", 6), ("r3/d", 5), ("r4/e", 3)]);
    let set = [pods(4, 1).required("rack")];
    let candidates = fleet.working_nodes().account(&gang(&set)).members.remove(0).candidates;
    let shown: Vec<_> = candidates.iter().map(|rack| (rack.path[0].as_str(), rack.pods, rack.chosen)).collect();
    assert_eq!(shown, [("r3", 5, true), ("r2", 6, false), ("r1", 4, false), ("r4", 3, false)]);
    fleet.delete(Kind::Node, "d");
    assert_eq!(fleet.show(&set), "c:4");
}

#[test]
fn a_missing_level_is_named() {
    let account = racks(&[("r/a", 1)]).working_nodes().account(&gang(&[pods(1, 1).preferred("zone")]));
    assert_eq!(account.unplaceable, Some(Unplaceable::NoSuchLevel { flavor: FLAVOR.into(), level: level("zone") }));
}
