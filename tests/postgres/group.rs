//! Three servers of one log, and clients that keep writing to them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use usher_api::{Client, ClientOptions};
use usher_store::{History, Postgres};

use super::database::{PASSWORD, free_port};
use crate::binary::{PATIENCE, Server, Site, call, eventually, submission, submitted};

const CLIENTS: usize = 4;
/// Leaves the processors to the servers, of which each test has three.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Group {
    store: String,
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    pub(super) site: Site,
    options: String,
    pub(super) server: Server,
}

/// What the clients have been told so far.
#[derive(Default)]
pub(super) struct Load {
    acknowledged: Mutex<Vec<String>>,
    /// Each client's number of answers.
    answers: [AtomicUsize; CLIENTS],
    longest_wait: Mutex<Duration>,
    is_over: AtomicBool,
}

impl Group {
    /// They start at the same moment, on a database that may have no tables yet.
    pub(super) fn start(store: &str) -> Group {
        let members = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(|| Member::start(store))).map(|member| member.join().unwrap())
        });
        members[0].server.add_queue();
        Group { store: store.to_owned(), members: members.into() }
    }

    pub(super) fn urls(&self) -> String {
        self.members.iter().map(|member| &*member.server.url).collect::<Vec<_>>().join(",")
    }

    /// The index of the leader, as the database has it.
    pub(super) fn leader(&self) -> usize {
        eventually("a server leads", || {
            let url = Postgres::to_write(&self.store).and_then(|store| store.lease()).ok()?.leader?;
            self.members.iter().position(|member| member.server.url == url)
        })
    }

    /// Runs `trouble` under load, and then checks that the log holds each acknowledged request once.
    pub(super) fn survives(&mut self, what: &str, trouble: impl FnOnce(&mut Group, &Load)) {
        let (load, urls) = (&Load::default(), &self.urls());
        std::thread::scope(|scope| {
            (0..CLIENTS).for_each(|id| drop(scope.spawn(move || load.write(id, urls))));
            let _end = EndOf(load);
            load.resumes();
            trouble(self, load);
            load.resumes();
        });
        let mut acknowledged = load.acknowledged.lock().unwrap().clone();
        acknowledged.sort();
        let history = Postgres::to_write(&self.store).unwrap().history().unwrap();
        assert_eq!(submitted(&history), acknowledged);
        self.assert_all_end_at(&history.head().unwrap().to_string());
        let wait = load.longest_wait.lock().unwrap();
        println!("{what}: {} acknowledged requests, of which the slowest took {wait:.2?}", acknowledged.len());
    }

    fn assert_all_end_at(&self, head: &str) {
        let verified = self.members[0].site.ok(&format!("verify --store {}", self.store));
        assert!(verified.trim_end().ends_with(head), "{verified}");
        for member in &self.members {
            let found = client(&member.server.url).head(None).unwrap();
            assert_eq!(format!("{}:{}", found.seq, found.hash), head);
            assert!(!member.site.traces().contains(PASSWORD));
        }
    }
}

impl Member {
    pub(super) fn start(store: &str) -> Member {
        let (site, options) = (Site::new(), format!("--listen 127.0.0.1:{} --store {store}", free_port()));
        Member { server: site.serve(&options), site, options }
    }

    /// Once its process has ended.
    pub(super) fn restart(&mut self) -> Result<(), String> {
        self.server.exit_code();
        self.site.try_serve(&self.options).map(|server| self.server = server)
    }

    pub(super) fn await_ready(&self) {
        let ask = || call(&self.server.url, "/readyz", &[], None).ok().filter(|(status, _)| *status == 200);
        eventually("the server is ready", ask);
    }
}

impl Load {
    /// Returns once each client has had an answer to a request that it made after this call.
    pub(super) fn resumes(&self) {
        let wanted = self.answers.each_ref().map(|answers| answers.load(SeqCst) + 2);
        let has_resumed = || self.answers.iter().zip(wanted).all(|(answers, wanted)| answers.load(SeqCst) >= wanted);
        eventually("writes resume", || has_resumed().then_some(()));
    }

    /// The names are generated, so a request that ran twice would leave two workloads.
    fn write(&self, id: usize, urls: &str) {
        // Each starts at another server, so that some writes are passed on.
        let mut urls: Vec<&str> = urls.split(',').collect();
        urls.rotate_left(id % 3);
        let client = client(&urls.join(","));
        let request = serde_json::from_value(submission("generateName", &format!("c{id}-"))).unwrap();
        while !self.is_over.load(SeqCst) {
            let asked = Instant::now();
            let name = client.submit(&request).unwrap().name.to_string();
            let mut longest = self.longest_wait.lock().unwrap();
            *longest = asked.elapsed().max(*longest);
            drop(longest);
            self.acknowledged.lock().unwrap().push(name);
            self.answers[id].fetch_add(1, SeqCst);
            std::thread::sleep(PAUSE);
        }
    }
}

/// Ends the load on a panic too.
struct EndOf<'a>(&'a Load);

impl Drop for EndOf<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

pub(super) fn client(urls: &str) -> Client {
    Client::new(urls, ClientOptions { retry_for: PATIENCE / 4, ..ClientOptions::default() }).unwrap()
}
