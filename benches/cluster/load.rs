//! Creates Jobs of one pod, and watches for each pod to exist without a scheduling gate.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::{Api, items, text};
use crate::objects::job;
use crate::process::{TIMEOUT, until};

pub(crate) const NAMESPACE: &str = "bench";
const CLIENTS: usize = 16;
/// So that a Job is alone, and does not meet the writes that follow the last one.
const PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Load<'a> {
    api: &'a Api,
    has_topology: bool,
    /// Once for each Job.
    releases: Receiver<Instant>,
}

impl Load<'_> {
    pub(crate) fn new(api: &Api, has_topology: bool) -> Load<'_> {
        let ((sender, releases), watcher) = (channel(), api.clone());
        std::thread::spawn(move || watch(&watcher, &sender));
        Load { api, has_topology, releases }
    }

    /// Without one, Jobs would start by themselves.
    pub(crate) fn wait_for_webhook(&self) {
        let tried = || self.api.try_create(&self.job("trial", 0), "?dryRun=All").ok();
        until("a webhook that suspends Jobs", || tried().filter(|job| job["spec"]["suspend"] == true));
    }

    pub(crate) fn one_at_a_time(&self, prefix: &str, jobs: u32) -> Vec<Duration> {
        let one = |index| {
            std::thread::sleep(PAUSE);
            let start = Instant::now();
            submit(self.api, &self.job(prefix, index));
            self.next_release() - start
        };
        (0..jobs).map(one).collect()
    }

    /// The times until the last is created, and until the last is released.
    pub(crate) fn at_once(&self, prefix: &str, count: u32) -> (Duration, Duration) {
        let jobs: Vec<_> = (0..count).map(|index| self.job(prefix, index)).collect();
        let (api, next, start) = (self.api, AtomicU32::new(0), Instant::now());
        std::thread::scope(|scope| {
            for _ in 0..CLIENTS {
                scope.spawn(|| {
                    while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed) as usize) {
                        submit(api, job);
                    }
                });
            }
        });
        (start.elapsed(), (0..count).map(|_| self.next_release()).fold(start, Instant::max) - start)
    }

    fn job(&self, prefix: &str, index: u32) -> Value {
        let mut job = job(&format!("{NAMESPACE}/{prefix}-{index}"), 1, 1);
        if !self.has_topology {
            job["spec"]["template"]["metadata"] = json!({});
        }
        job
    }

    fn next_release(&self) -> Instant {
        self.releases.recv_timeout(TIMEOUT).expect("no more pods are released")
    }
}

fn submit(api: &Api, job: &Value) {
    assert_eq!(api.create(job)["spec"]["suspend"], true, "the admitter did not hold it");
}

/// The API server closes a watch that falls behind.
fn watch(api: &Api, releases: &Sender<Instant>) {
    let (mut version, mut released) = (String::new(), BTreeSet::new());
    while let Ok(events) = api.stream(&format!("/api/v1/namespaces/{NAMESPACE}/pods?watch=1&resourceVersion={version}"))
    {
        for line in events.lines().map_while(Result::ok) {
            let (now, Ok(event)) = (Instant::now(), serde_json::from_str::<Value>(&line)) else { break };
            let pod = &event["object"];
            // An error has none, and the next watch then starts from the pods that there are.
            text(&pod["metadata"]["resourceVersion"]).clone_into(&mut version);
            let Some(job) = pod["metadata"]["labels"]["batch.kubernetes.io/job-name"].as_str() else { continue };
            let is_new = items(&pod["spec"]["schedulingGates"]).is_empty() && released.insert(job.to_owned());
            if is_new && releases.send(now).is_err() {
                return;
            }
        }
    }
}
