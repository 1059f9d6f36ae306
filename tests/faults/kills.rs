//! SIGKILL under load. The names are generated, so a request that ran twice would leave two workloads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use usher_store::{DataDir, Reader};

use crate::binary::{Site, call, submission, submitted};
use crate::seeds;

/// Each start replays the log, so a long run moves on to a new one.
const KILLS_PER_LOG: usize = 10;

#[test]
fn killing_the_server_loses_and_doubles_nothing() {
    let seeds: Vec<u64> = seeds("USHER_KILLS", 5).collect();
    let acknowledged: usize = seeds.chunks(KILLS_PER_LOG).map(survive).sum();
    println!("{} kills, {acknowledged} acknowledged requests", seeds.len());
}

fn survive(seeds: &[u64]) -> usize {
    let site = Site::new();
    site.serve("--data data").add_queue();
    let mut clients = [0, 1, 2, 3].map(|id| Client { id, names: Vec::new() });
    seeds.iter().for_each(|&seed| kill_under_load(&site, &mut clients, Rng::with_seed(seed)));

    let server = site.serve("--data data");
    clients.iter_mut().for_each(|client| client.send(&server.url).unwrap());
    let mut acknowledged: Vec<String> = clients.into_iter().flat_map(|client| client.names).collect();
    let logged = submitted(&Reader::open(&DataDir::new(site.path("data"))).unwrap());
    acknowledged.sort();
    assert_eq!(logged, acknowledged);
    site.verified_head("data");
    logged.len()
}

fn kill_under_load(site: &Site, clients: &mut [Client], mut rng: Rng) {
    let server = site.serve("--data data");
    let (url, is_over, (answered, answers)) = (&server.url.clone(), &AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        for client in clients {
            let answered = answered.clone();
            scope.spawn(move || {
                while !is_over.load(Ordering::SeqCst) && client.send(url).is_ok() {
                    answered.send(()).unwrap();
                }
            });
        }
        drop(answered);
        (0..rng.u8(1..20)).for_each(|_| answers.recv().unwrap());
        std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
        is_over.store(true, Ordering::SeqCst);
        drop(server);
    });
}

struct Client {
    id: u8,
    /// Of its acknowledged workloads.
    names: Vec<String>,
}

impl Client {
    /// After an error, the next call is a retry.
    fn send(&mut self, url: &str) -> Result<(), ureq::Error> {
        let key = format!("c{}-{}-", self.id, self.names.len());
        let (status, body) =
            call(url, "/v1/workloads", &[("Idempotency-Key", &key)], Some(&submission("generateName", &key)))?;
        assert_eq!(status, 201, "{body}");
        self.names.push(serde_json::from_str::<Value>(&body).unwrap()["name"].as_str().unwrap().to_owned());
        Ok(())
    }
}
