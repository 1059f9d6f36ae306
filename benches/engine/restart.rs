//! How long the real server takes until it listens, after each kind of stop.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use crate::measure::memory_of;

/// `data` has a log and a snapshot, but no index yet.
pub(crate) fn starts(data: &Path) {
    start(data, "that builds the index").stop(Signal::TERM);
    let server = start(data, "after SIGTERM");
    let mut load = Command::new(env!("CARGO_BIN_EXE_usher"));
    load.args(["bench", "-c64", "-n20000", "--server", &server.url]).current_dir(data).stdout(Stdio::null());
    assert!(load.status().expect("the load starts").success());
    server.stop(Signal::KILL);
    start(data, "after 20,000 more submissions and SIGKILL").stop(Signal::KILL);
}

struct Server {
    process: Child,
    url: String,
}

fn start(data: &Path, what: &str) -> Server {
    let (started, mut command) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_usher")));
    command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data).env_clear().stderr(Stdio::piped());
    let mut process = command.spawn().expect("the server starts");
    let mut lines = BufReader::new(process.stderr.take().expect("it is piped")).lines().map_while(Result::ok);
    let url = lines.find_map(|line| Some(line.split_once("listening url=")?.1.to_owned()));
    std::thread::spawn(move || lines.count());
    println!("  a start {what}: {:.1?}, in {} MiB", started.elapsed(), memory_of(process.id(), "VmHWM"));
    Server { process, url: url.expect("the server listens") }
}

impl Server {
    fn stop(mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).expect("the server runs");
        self.process.wait().expect("the server ends");
    }
}
