use usher_replay::why::Fixes;
use usher_replay::{At, Scope};

use super::*;

#[test]
fn an_admission_names_the_sender_of_what_let_it_in_and_the_past_still_has_its_wait() {
    let keys = Keys::new();
    let site = keys.site();
    site.submit("a/big", 6);
    let while_waiting = site.head();
    site.apply(&cluster(6)).unwrap();

    let now = site.client.why(&key("a/big"), None, Fixes::Prove).unwrap();
    let trigger = now.recorded.unwrap().admission.unwrap().trigger.unwrap();
    assert_eq!((&*trigger.message, trigger.sender.as_deref()), ("ClusterQueue cq was changed", Some("root")));
    let then = site.client.why(&key("a/big"), Some(At::Record(while_waiting)), Fixes::Prove).unwrap();
    assert_eq!(then.current.fixes[0].quotas[0].to, "6");
}

#[test]
fn a_submitter_is_not_told_who_holds_the_room_in_another_namespace() {
    let keys = Keys::new();
    let site = keys.site();
    site.submit("b/secret", 4);
    site.submit("a/mine", 1);
    let token = format!("Bearer {}", keys.create("team-a", Role::Submitter, &["a"]));
    let get = |path: &str| site.call(&format!("GET {path}"), &[("Authorization", &token)], "");

    for path in ["/v1/workloads/a/mine/why", "/v1/cycles/1/why"] {
        let text = get(path).text;
        assert!(text.contains(Scope::HIDDEN) && !text.contains("secret"), "{text}");
    }
    get("/v1/workloads/b/secret/why").problem(403);
}
