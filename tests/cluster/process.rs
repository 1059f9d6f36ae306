//! Servers that a test starts, and waiting for what they do.

use std::fmt::Debug;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// Only a hang takes this long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const POLL: Duration = Duration::from_millis(100);

/// Dropping it sends SIGKILL. If a test has failed, it then shows its last lines.
pub(super) struct Process {
    command: Command,
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn start(dir: &Path, name: &str, program: &str, arguments: &str) -> Process {
        let log = dir.join(format!("{name}.log"));
        let output = File::create(&log).unwrap();
        let mut command = command(dir, program, arguments);
        command.stdout(output.try_clone().unwrap()).stderr(output);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {program}; is it on PATH? {error}"));
        Process { command, child, log }
    }

    pub(super) fn kill(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }

    pub(super) fn start_again(&mut self) {
        self.child = self.command.spawn().unwrap();
    }

    pub(super) fn terminate(&mut self) -> ExitStatus {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM)
            .unwrap();
        self.exit()
    }

    #[track_caller]
    pub(super) fn exit(&mut self) -> ExitStatus {
        until("its exit", || self.child.try_wait().unwrap())
    }

    /// Of all its runs.
    pub(super) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub(super) fn wait_for(&mut self, words: &str) {
        until(words, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "it ended before it said {words:?}");
            self.output().contains(words).then_some(())
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let shown = if Path::new(self.command.get_program()).ends_with("usher") { 40 } else { 3 };
            eprintln!("== {}\n{}", self.log.display(), lines[lines.len().saturating_sub(shown)..].join("\n"));
        }
    }
}

/// It inherits nothing that could point it at another cluster, server or proxy.
pub(super) fn command(dir: &Path, program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(dir).env_clear().env("HOME", dir).env("TMPDIR", dir);
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// Below the ports that outgoing connections are given, so that a server which is killed finds its own free again.
pub(super) fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (20_000 + (std::process::id() % 100 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
    std::iter::repeat_with(next).take(10_000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub(super) fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting for: {what}");
        std::thread::sleep(POLL);
    }
}

#[track_caller]
pub(super) fn until_equal<T: PartialEq<U> + Debug, U: Debug>(mut look: impl FnMut() -> T, wanted: U) {
    let (started, mut seen) = (Instant::now(), look());
    while seen != wanted && started.elapsed() < TIMEOUT {
        std::thread::sleep(POLL);
        seen = look();
    }
    assert_eq!(seen, wanted);
}
