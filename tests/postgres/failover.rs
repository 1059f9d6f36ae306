//! Servers and databases that die or pause under load.

use fastrand::Rng;
use rustix::process::Signal;
use usher_store::{Append, Postgres};

use super::database::{Database, url};
use super::group::Group;
use crate::binary::{assert_says, eventually};
use crate::contract::filled;
use crate::fixtures::append_some;

#[test]
#[ignore = "needs PostgreSQL"]
fn killing_or_pausing_the_leader_loses_and_doubles_nothing() {
    let (database, mut rng) = (Database::start(), Rng::with_seed(1));
    Group::start(&database.url()).survives("30 leaders killed or paused", |group, load| {
        for _ in 0..30 {
            let (leader, kills) = (group.leader(), rng.bool());
            group.members[leader].server.signal(if kills { Signal::KILL } else { Signal::STOP });
            load.resumes();
            assert_ne!(group.leader(), leader);
            let member = &mut group.members[leader];
            match kills {
                true => member.restart().unwrap(),
                false => member.server.signal(Signal::CONT),
            }
            member.await_ready();
            load.resumes();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_stops_or_comes_straight_back_loses_and_doubles_nothing() {
    let database = Database::start();
    Group::start(&database.url()).survives("4 leaders restarted", |group, load| {
        for signal in [Signal::TERM, Signal::KILL].repeat(2) {
            let leader = group.leader();
            group.members[leader].server.signal(signal);
            group.members[leader].restart().unwrap();
            load.resumes();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn restarting_the_database_loses_and_doubles_nothing() {
    let mut database = Database::start();
    // The servers must not rely on it.
    database.set("synchronous_commit", "off");
    Group::start(&database.url()).survives("4 database restarts", |_, load| {
        for stop in [Database::crash, Database::shut_down].repeat(2) {
            stop(&mut database);
            database.boot();
            load.resumes();
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn promoting_a_synchronous_standby_loses_and_doubles_nothing() {
    let mut primary = Database::start();
    let standby = primary.standby();
    primary.set("synchronous_standby_names", "standby");
    primary.await_answer("SELECT sync_state FROM pg_stat_replication", "sync");
    // The standby comes first, so that the servers have to pass it over.
    Group::start(&url(&[&standby, &primary])).survives("a promotion", |_, _| {
        primary.crash();
        standby.promote();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_the_synchronous_standby_lacks_is_never_acknowledged() {
    let database = Database::start();
    let (_, store) = (filled(&database, 1), Postgres::to_write(&database.url()).unwrap());
    let mut writer = store.take_over(None, "test").unwrap().unwrap();
    // The writer's session is open already, and must not follow this.
    database.set("synchronous_commit", "local");
    database.set("synchronous_standby_names", "absent");
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    std::thread::scope(|scope| {
        // The setting takes hold a moment after it shows.
        let writing = scope.spawn(move || {
            eventually("a commit fails", || {
                append_some(&mut writer, &mut Rng::with_seed(1), 1).and_then(|_| writer.commit()).err()
            })
        });
        database.await_answer(cancel, "t");
        assert_says(&writing.join().unwrap().to_string(), &["synchronous standby"]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn servers_stop_rather_than_follow_a_standby_that_lost_records() {
    let mut primary = Database::start();
    let mut standby = primary.standby();
    let mut group = Group::start(&url(&[&primary, &standby]));
    let written = primary.sql("SELECT pg_current_wal_lsn()");
    standby.await_answer(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'"), "t");
    standby.crash();
    group.members[0].server.submit("lost");
    for member in &group.members {
        assert_eq!(member.server.get("/v1/workloads/default/lost").0, 200);
    }
    primary.crash();
    standby.boot();
    let head = standby.sql("SELECT hash FROM usher_log");
    standby.promote();

    for member in &mut group.members {
        assert_eq!(member.server.exit_code(), Some(1));
        assert_says(&member.site.traces(), &["has lost records", "SEEN"]);
        assert_says(&member.restart().unwrap_err(), &["has lost records", "SEEN"]);
    }
    assert_eq!(standby.sql("SELECT hash FROM usher_log"), head);

    let member = &mut group.members[0];
    std::fs::remove_file(member.site.path("usher-data/SEEN")).unwrap();
    member.restart().unwrap();
    member.await_ready();
    assert_eq!(member.server.get("/v1/workloads/default/lost").0, 404);
    member.server.submit("lost");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failover_costs_no_running_command() {
    let database = Database::start();
    let group = Group::start(&database.url());
    let (site, servers) = (&group.members[0].site, group.urls());
    site.ok(&format!("delete clusterqueue q --server {servers}"));
    site.ok(&format!("join --gpus 0 --server {servers}"));
    std::fs::write(site.path("job"), "echo started >>trace; until [ -e done ]; do sleep 0.1; done").unwrap();
    let mut command = site.command(&format!("run --lease 4s --server {servers} -- sh job"));
    let mut run = command.env("PATH", std::env::var("PATH").unwrap()).spawn().unwrap();
    eventually("the command starts", || site.path("trace").exists().then_some(()));
    group.members[group.leader()].server.signal(Signal::KILL);
    std::thread::sleep(std::time::Duration::from_secs(10));
    std::fs::write(site.path("done"), "").unwrap();
    assert!(run.wait().unwrap().success());
    assert_eq!(std::fs::read_to_string(site.path("trace")).unwrap(), "started\n");
    assert_says(&site.ok(&format!("log --action Finish --server {servers}")), &["Succeeded"]);
}

#[test]
#[ignore = "needs PostgreSQL and chromedriver"]
fn an_open_page_follows_the_log_through_a_failover() {
    let database = Database::start();
    let group = Group::start(&database.url());
    let (leader, follower) = (&group.members[group.leader()].server, &group.members[(group.leader() + 1) % 3].server);
    let [on_leader, on_follower] =
        [leader, follower].map(|it| crate::browser::Browser::open(&format!("{}/workloads", it.url)));
    follower.submit("before");
    on_leader.sees("tbody", "/before");
    leader.signal(Signal::KILL);
    eventually("another server leads", || (follower.submit("after").0 < 300).then_some(()));
    on_follower.sees("tbody", "/after");
    on_follower.sees(".live[aria-pressed=true]", "Live");
    on_leader.sees(".live", "No answer");
    on_leader.sees("tbody", "/before");
}
