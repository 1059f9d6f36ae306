//! A PostgreSQL server of the test's own.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::binary::eventually;

pub(super) const PASSWORD: &str = "xyzzy-plugh";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(super) struct Database {
    root: TempDir,
    pub(super) port: u16,
    process: Option<Child>,
}

impl Database {
    pub(super) fn start() -> Database {
        let mut database = Database::empty();
        let password = database.write("password", PASSWORD);
        database.run("initdb", &["--no-sync", "-Ddata", "-Uusher", "-Ascram-sha-256", &format!("--pwfile={password}")]);
        database.boot();
        database
    }

    /// A copy that streams from this one.
    pub(super) fn standby(&self) -> Database {
        let mut standby = Database::empty();
        let source = format!("-d{}?application_name=standby", self.url());
        standby.run("pg_basebackup", &["--no-sync", "--checkpoint=fast", "--write-recovery-conf", "-Ddata", &source]);
        standby.boot();
        standby
    }

    pub(super) fn url(&self) -> String {
        url(&[self])
    }

    pub(super) fn sql(&self, statement: &str) -> String {
        self.run("psql", &["-XAtq", "-vON_ERROR_STOP=1", &self.url(), "-c", statement])
    }

    /// Returns once new sessions have the setting.
    pub(super) fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.reload();
        self.await_answer(&format!("SHOW {name}"), value);
    }

    pub(super) fn reload(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::HUP).unwrap();
    }

    pub(super) fn await_answer(&self, query: &str, answer: &str) {
        eventually(&format!("{query} gives {answer}"), || (self.sql(query) == answer).then_some(()));
    }

    pub(super) fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// Stops it with no checkpoint, so that its next start is a recovery.
    pub(super) fn crash(&mut self) {
        self.stop(Signal::QUIT);
    }

    pub(super) fn shut_down(&mut self) {
        self.stop(Signal::INT);
    }

    pub(super) fn boot(&mut self) {
        let mut command = self.command("postgres");
        command.args(["-Ddata", "-h127.0.0.1", &format!("-p{}", self.port), "-k", "", "--shared_buffers=16MB"]);
        let log = self.root.path().join("log");
        let process = self.process.insert(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
        eventually("PostgreSQL starts", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "{log}");
            log.contains("database system is ready to accept").then_some(())
        });
    }

    /// A file that only the server may read. Returns its path.
    pub(super) fn write(&self, name: &str, text: &str) -> String {
        let path = self.root.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, owner(), owner()).unwrap();
        path.display().to_string()
    }

    fn empty() -> Database {
        let root = TempDir::new().unwrap();
        chown(&root, owner(), owner()).unwrap();
        Database { root, port: free_port(), process: None }
    }

    fn stop(&mut self, signal: Signal) {
        if let Some(mut process) = self.process.take() {
            drop((kill_process(Pid::from_child(&process), signal), process.wait()));
        }
    }

    #[track_caller]
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output();
        let output = output.unwrap_or_else(|error| panic!("{program} must be on PATH: {error}"));
        assert!(output.status.success(), "{program} {arguments:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        if let Some(id) = owner() {
            command.uid(id).gid(id);
        }
        command
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}

pub(super) fn url(hosts: &[&Database]) -> String {
    let hosts: Vec<String> = hosts.iter().map(|host| format!("127.0.0.1:{}", host.port)).collect();
    format!("postgres://usher:{PASSWORD}@{}/postgres", hosts.join(","))
}

/// A port to come back to after a restart. It lies below those that the system gives to outgoing connections.
pub(super) fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..32_000));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

fn owner() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}
