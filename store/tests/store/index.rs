use std::fs;
use std::sync::Arc;

use tempfile::TempDir;
use usher_engine::model::*;
use usher_store::*;

use crate::fixtures::*;

const DAY: i64 = 24 * 60 * 60 * 1000;

#[test]
fn records_are_found_by_what_they_mention() {
    let mut server = Server::new();
    let node = Object { key: key("low"), labels: Labels::new(), spec: Spec::Node(Node::default()) };
    let applied = server.commit(input(Input::Apply(Arc::new(node))), None);
    let submitted = server.submit("low");
    server.submit("lower");
    server.flush();
    let reason = EvictionReason::Preempted { cause: PreemptionCause::InClusterQueue, by: key("high") };
    let eviction = Box::new(Eviction { reason, at: Timestamp(0), deadline: None, then: AfterEviction::Requeue });
    let effects = vec![
        Effect::Evict { workload: key("low"), eviction },
        Effect::Release { workload: key("low") },
        Effect::Scan { workload: key("scanned"), positions: vec![] },
    ];
    let cycle = server.commit(Body::Cycle(Cycle { number: 1, effects, digest: [0; 32] }), None);
    let finished = server.finish("low");
    server.flush();

    let mentions = |kind, name| server.index.mentions(kind, &key(name)).unwrap();
    assert_eq!(mentions(Kind::Workload, "low"), [submitted, cycle, finished]);
    assert_eq!(mentions(Kind::Workload, "high"), [cycle]);
    assert_eq!(mentions(Kind::Workload, "scanned"), []);
    assert_eq!(mentions(Kind::Node, "low"), [applied]);
}

#[test]
fn a_name_is_finished_until_deleted_and_may_then_be_used_again() {
    let mut server = Server::new();
    server.submit("a");
    let first = server.finish("a");
    server.flush();
    let deleted = server.delete("a");
    server.submit("a");
    let second = server.finish("a");
    server.flush();

    let at = |seq| server.index.finished(&key("a"), seq).unwrap().map(|finished| finished.seq);
    assert_eq!([first - 1, first, deleted, second - 1, second].map(at), [None, Some(first), None, None, Some(second)]);
    assert_eq!(server.index.finished(&key("b"), Seq::MAX).unwrap(), None);
}

#[test]
fn finished_workloads_are_listed_in_key_order_from_a_cursor() {
    let mut server = Server::new();
    let mut names: Vec<String> = (0..300).map(|number| format!("w{}", number * 7 % 300)).collect();
    let earlier = names.iter().map(|name| server.finish(name)).max().unwrap();
    server.flush();
    server.delete("w10");
    server.submit("w100-live");
    server.flush();

    let list = |after: Option<&Key>, at| -> Vec<String> {
        server.index.list_finished(after, at).map(|finished| finished.unwrap().workload.key.name.to_string()).collect()
    };
    names.sort();
    assert_eq!(list(None, earlier), names);
    assert_eq!(list(Some(&key("w1")), Seq::MAX), names[3..]);
    assert_eq!(list(None, 2), ["w0"]);
}

#[test]
fn an_idempotency_key_spans_its_commit_and_lasts_a_day() {
    let mut server = Server::new();
    let first = server.keyed([1; 16]);
    let last = server.submit("a");
    server.flush();
    let receipt = Receipt { request: [9; 16], first, last, time: Timestamp(0) };
    assert_eq!(server.index.receipt(&[1; 16], Timestamp(DAY - 1)).unwrap(), Some(receipt));
    assert_eq!(server.index.receipt(&[1; 16], Timestamp(DAY)).unwrap(), None);
    assert_eq!(server.index.receipt(&[2; 16], Timestamp(0)).unwrap(), None);

    server.keyed([2; 16]);
    server.submit("b");
    server.flush();
    server.now = DAY;
    let again = server.keyed([1; 16]);
    server.submit("c");
    server.flush();
    assert_eq!(server.index.receipt(&[1; 16], Timestamp(DAY)).unwrap().unwrap().first, again);
    assert_eq!(server.index.receipt(&[2; 16], Timestamp(0)).unwrap(), None, "an expired key is removed");
}

#[test]
fn a_batch_must_follow_the_last_and_end_a_commit() {
    let mut server = Server::new();
    server.flush();
    assert!(matches!(server.index.write(Batch::after(Point::ORIGIN)), Err(Error::OutOfOrder { .. })));
    server.keyed([1; 16]);
    assert!(matches!(server.index.write(server.batch), Err(Error::OutOfOrder { .. })));
}

#[test]
fn a_closed_index_keeps_its_answers() {
    let Server { dir, log, index, .. } = Server::used();
    index.close().unwrap();
    let index = Index::open(dir.path(), &log.history()).unwrap();
    assert_eq!(index.covered(), log.end());
    assert!(index.finished(&key("a"), Seq::MAX).unwrap().is_some());
    assert!(index.receipt(&[1; 16], Timestamp(0)).unwrap().is_some());
}

#[cfg(target_os = "linux")]
#[test]
fn an_unclean_stop_is_trusted_only_until_a_reboot() {
    let Server { dir, log, index, .. } = Server::used();
    drop(index);
    assert_eq!(Index::open(dir.path(), &log.history()).unwrap().covered(), log.end());

    let state = dir.path().join("index/STATE");
    fs::write(&state, fs::read_to_string(&state).unwrap().replace("boot ", "boot 0")).unwrap();
    assert_eq!(Index::open(dir.path(), &log.history()).unwrap().covered(), Point::ORIGIN);
}

#[test]
fn an_index_of_another_history_is_wiped() {
    let Server { dir, index, .. } = Server::used();
    index.close().unwrap();
    let mut other = MemoryLog::default();
    fill(&mut other, 1, 9);
    let index = Index::open(dir.path(), &other.history()).unwrap();
    assert_eq!(index.covered(), Point::ORIGIN);
    assert_eq!(index.list_finished(None, Seq::MAX).count(), 0);
}

#[test]
fn an_index_that_sled_cannot_read_is_wiped() {
    for file in ["index/sled/conf", "index/sled/db"] {
        let Server { dir, log, index, .. } = Server::used();
        index.close().unwrap();
        edit(&dir.path().join(file), |bytes| bytes.iter_mut().step_by(7).for_each(|byte| *byte ^= 0x55));
        assert_eq!(Index::open(dir.path(), &log.history()).unwrap().covered(), Point::ORIGIN, "{file}");
    }
}

#[test]
fn a_closed_index_with_any_byte_changed_is_wiped() {
    let Server { dir, log, index, .. } = Server::used();
    index.close().unwrap();
    edit(&dir.path().join("index/sled/db"), |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_eq!(Index::open(dir.path(), &log.history()).unwrap().covered(), Point::ORIGIN);
}

#[test]
fn the_names_and_keys_of_an_index_of_format_1_outlive_it() {
    let mut server = Server::new();
    let first = server.keyed([1; 16]);
    let last = server.finish("a");
    server.finish("deleted");
    server.delete("deleted");
    in_format(1, || server.flush());
    let Server { dir, log, index, .. } = server;
    index.close().unwrap();
    let state = dir.path().join("index/STATE");
    let title = fs::read_to_string(&state).unwrap().replace(&format!("format {FORMAT}"), "format 1");
    fs::write(&state, format!("{}\nclosed\n", title.lines().next().unwrap())).unwrap();
    let whole = log.history();
    let pruned = MemoryLog::from_checkpoint(whole.log_id(), state_at(&whole, log.end().seq())).unwrap().history();

    // A crash may come between this and the wipe.
    (0..2).for_each(|_| Index::upgrade_checkpoint(dir.path(), &pruned).unwrap());
    let index = Index::open(dir.path(), &pruned).unwrap();
    assert_eq!((index.covered(), pruned.checkpoint().unwrap().unwrap().carried().count()), (Point::ORIGIN, 2));
    index.start_from(log.end(), pruned.checkpoint().unwrap().unwrap().carried()).unwrap();

    let finished: Vec<_> = index.list_finished(None, Seq::MAX).map(|finished| finished.unwrap().workload).collect();
    assert_eq!(finished, [workload(key("a"))]);
    let receipt = Receipt { request: [9; 16], first, last, time: Timestamp(0) };
    assert_eq!(index.receipt(&[1; 16], Timestamp(0)).unwrap(), Some(receipt));
    assert_eq!(best_snapshot(&pruned, Seq::MAX), Some(log.end().seq()));
}

fn key(name: &str) -> Key {
    Key::new("ns", name)
}

/// Logs and indexes records as the server does.
struct Server {
    log: MemoryLog,
    index: Index,
    batch: Batch,
    now: i64,
    dir: TempDir,
}

impl Server {
    fn new() -> Server {
        let (dir, mut log, mut batch) = (TempDir::new().unwrap(), MemoryLog::default(), Batch::after(Point::ORIGIN));
        batch.add(&Entry { ends_commit: true, ..append(&mut log, 0, genesis()).unwrap() }, None);
        log.commit().unwrap();
        Server { index: Index::open(dir.path(), &log.history()).unwrap(), log, batch, now: 0, dir }
    }

    fn used() -> Server {
        let mut server = Server::new();
        server.keyed([1; 16]);
        server.finish("a");
        server.flush();
        server
    }

    fn submit(&mut self, name: &str) -> Seq {
        self.commit(input(Input::Submit(workload(key(name)))), None)
    }

    fn finish(&mut self, name: &str) -> Seq {
        let (outcome, seq, time) = (Outcome::Succeeded, self.log.end().seq() + 1, Timestamp(self.now));
        let finished =
            Finished { workload: workload(key(name)), status: Status::default(), outcome, seq, time, exit: None };
        self.commit(input(Input::Signal { workload: key(name), signal: Signal::Finish(outcome) }), Some(finished))
    }

    fn delete(&mut self, name: &str) -> Seq {
        self.commit(input(Input::Delete { kind: Kind::Workload, key: key(name) }), None)
    }

    /// Opens a commit with a request that has an idempotency key.
    fn keyed(&mut self, key: [u8; 16]) -> Seq {
        let envelope =
            Envelope { idempotency: Some(Box::new(Idempotency { key, request: [9; 16] })), ..Envelope::default() };
        self.batch.add(&append(&mut self.log, self.now, Body::Input { input: Input::Tick, envelope }).unwrap(), None);
        self.log.end().seq()
    }

    fn commit(&mut self, body: Body, finished: Option<Finished>) -> Seq {
        self.batch.add(&Entry { ends_commit: true, ..append(&mut self.log, self.now, body).unwrap() }, finished);
        self.log.commit().unwrap();
        self.log.end().seq()
    }

    fn flush(&mut self) {
        let batch = std::mem::replace(&mut self.batch, Batch::after(self.log.end()));
        self.index.write(batch).unwrap();
    }
}
