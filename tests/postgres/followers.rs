//! What a server does while another leads.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use super::database::Database;
use super::group::{Group, Member, client};
use crate::binary::{Server, Site, assert_says, call, eventually, submission};
use crate::build::flavor;

#[test]
#[ignore = "needs PostgreSQL"]
fn any_server_takes_a_write_and_every_other_shows_it_at_once() {
    let database = Database::start();
    let group = Group::start(&database.url());
    for (index, writer) in group.members.iter().enumerate() {
        let name = format!("w{index}");
        let answer = writer.server.submit(&name);
        for reader in &group.members {
            assert_eq!(reader.server.get(&format!("/v1/workloads/default/{name}")).0, 200);
            assert_eq!(reader.server.submit(&name), answer, "a repeat gets the first answer");
        }
    }
    let leading = |member: &Member| member.server.get("/metrics").1.contains("\nusher_leads 1");
    let leaders: Vec<usize> = (0..3).filter(|&index| leading(&group.members[index])).collect();
    assert_eq!(leaders, [group.leader()]);

    let follower = &group.members[(group.leader() + 1) % 3].server;
    let (status, body) = follower
        .post("/v1/workloads", &json!({"name": "w0", "queue": "other", "podSets": [{"requests": {"cpu": "1"}}]}));
    assert_eq!(status, 409, "{body}");
    let read = |least| call(&follower.url, "/v1/head", &[("Usher-Min-Seq", least)], None).unwrap().0;
    assert_eq!(["3", "9999", "soon"].map(read), [200, 412, 400]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_answers_questions_without_the_leader() {
    let database = Database::start();
    let group = Group::start(&database.url());
    let leader = &group.members[group.leader()].server;
    let follower = &group.members[(group.leader() + 1) % 3].server;
    (0..3).for_each(|index| drop(leader.submit(&format!("w{index}"))));
    let paths = ["/v1/workloads", "/v1/workloads/default/w2/why", "/v1/cycles/1/replay", "/v1/workloads?at=5", "/"];
    let ask = |server: &Server| {
        let answers = paths.iter().map(|path| server.get(path));
        answers.chain([server.post("/v1/whatif", &json!({"drop": [5]}))]).collect::<Vec<_>>()
    };
    let expected = ask(leader);
    assert!(expected.iter().all(|(status, _)| *status == 200), "{expected:?}");
    leader.signal(Signal::STOP);
    assert_eq!(ask(follower), expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_server_starts_from_the_shared_snapshot() {
    let (database, site) = (Database::start(), Site::with_history());
    site.ok(&format!("restore data --store {}", database.url()));
    let first = Member::start(&database.url());
    first.server.submit("later");
    let expected = first.server.get("/v1/workloads");
    site.ok(&format!("prune --before 9 --archive old --store {}", database.url()));
    assert_eq!(database.sql("SELECT first_seq > 0 FROM usher_log"), "t");

    let second = Member::start(&database.url());
    second.await_ready();
    assert_eq!(second.server.get("/v1/workloads"), expected);
    first.server.stop();
    second.server.submit("last");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_another_start_deposes_shows_nothing_stale() {
    let (database, site) = (Database::start(), Site::new());
    let old = Member::start(&database.url());
    old.server.add_queue();
    std::fs::write(site.path("flavor.json"), flavor("spot").0.to_string()).unwrap();
    let _new = site.serve(&format!("--store {} -f flavor.json", database.url()));
    assert_eq!(old.server.get("/v1/resourceflavors/spot").0, 200);

    let epoch = database.sql("SELECT epoch FROM usher_log");
    let _same = site.serve(&format!("--data other --store {} -f flavor.json", database.url()));
    assert_eq!(database.sql("SELECT epoch FROM usher_log"), epoch, "the same files depose nobody");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_is_stopping_hands_over_before_its_last_request_ends() {
    let database = Database::start();
    let group = Group::start(&database.url());
    let leader = group.leader();
    let (old, body) = (&group.members[leader].server, submission("name", "slow").to_string());
    let mut slow = TcpStream::connect(old.url.trim_start_matches("http://")).unwrap();
    let head = format!("Host: localhost\r\nExpect: 100-continue\r\nContent-Length: {}", body.len());
    write!(slow, "POST /v1/workloads HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    slow.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    old.signal(Signal::TERM);
    eventually("another leads", || (group.leader() != leader).then_some(()));
    slow.write_all(body.as_bytes()).unwrap();
    assert_says(&std::io::read_to_string(slow).unwrap(), &["503", "send the request again"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_whose_statements_hang_turns_its_clients_away() {
    let database = Database::start();
    let leader = Member::start(&database.url());
    database.set("synchronous_standby_names", "absent");
    let unready = eventually("it is not ready", || Some(leader.server.get("/readyz")).filter(|answer| answer.0 == 503));
    assert_says(&unready.1, &["does not answer"]);
    database.set("synchronous_standby_names", "");
    client(&leader.server.url).set_settings(&Default::default()).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_moves_on_from_a_server_that_is_dead_or_paused() {
    let database = Database::start();
    let group = Group::start(&database.url());
    group.members[0].server.submit("w0");
    group.members[0].server.signal(Signal::KILL);
    group.members[1].server.signal(Signal::STOP);
    let site = &group.members[2].site;
    site.ok(&format!("finish w0 --server {}", group.urls()));
    assert_says(&site.ok(&format!("describe workload w0 --server {}", group.urls())), &["has finished"]);
}
