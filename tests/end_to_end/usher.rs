//! Runs the binary in a scratch directory, as a command or as a server.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Usher {
    dir: TempDir,
    server: Option<(Child, String)>,
    /// The lines that the server prints.
    printed: Option<Receiver<String>>,
}

impl Usher {
    /// The directory starts with a copy of the examples, and of the incident's as `incident/`.
    pub(crate) fn new() -> Usher {
        let usher = Usher { dir: TempDir::new().unwrap(), server: None, printed: None };
        for folder in ["", "incident"] {
            std::fs::create_dir_all(usher.path(folder)).unwrap();
            let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(folder).read_dir().unwrap();
            for file in files.map(Result::unwrap).filter(|file| file.path().is_file()) {
                std::fs::copy(file.path(), usher.path(folder).join(file.file_name())).unwrap();
            }
        }
        usher
    }

    /// With the incident, as the demo has it, in the data directory `log`.
    pub(crate) fn after_the_morning() -> Usher {
        let usher = Usher::new();
        usher.ok("simulate -f incident/queues.yaml incident --until 2026-03-02T10:30:00Z --evictions grace --data log");
        usher
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Starts `serve` or `demo` on a free port, and waits until it names its address.
    pub(crate) fn start(&mut self, line: &str) {
        self.start_at(line, "127.0.0.1:0");
    }

    pub(crate) fn start_at(&mut self, line: &str, address: &str) {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = self.command(&format!("{line} --listen {address}"));
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        let (lines, printed) = channel();
        std::thread::spawn(move || {
            BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        let url = printed.iter().find_map(|line| Some(line[line.find("http://")?..].trim_end().to_owned()));
        self.server = Some((child, url.expect("the server ended before it listened")));
        self.printed = Some(printed);
    }

    pub(crate) fn printed_until(&self, last: &str) -> Vec<String> {
        self.printed.iter().flatten().take_while(|line| !line.contains(last)).collect()
    }

    /// With SIGKILL.
    pub(crate) fn kill(&mut self) {
        if let Some((mut child, _)) = self.server.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// With SIGTERM. Returns whether it ended well.
    #[cfg(unix)]
    pub(crate) fn terminate(&mut self) -> bool {
        let (mut child, _) = self.server.take().unwrap();
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
        child.wait().unwrap().success()
    }

    /// The exit status, standard output and standard error.
    pub(crate) fn run(&self, line: &str) -> (i32, String, String) {
        let output = self.command(line).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let (status, stdout, stderr) = self.run(line);
        assert_eq!(status, 0, "usher {line}: {stdout}{stderr}");
        stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json"))).unwrap()
    }

    /// Each command with all that it printed, and its exit status if that is not 0.
    pub(crate) fn transcript(&self, lines: &[&str]) -> String {
        let told = |line: &&str| {
            let (status, stdout, stderr) = self.run(line);
            let status = if status == 0 { String::new() } else { format!("[exit {status}]\n") };
            format!("$ usher {line}\n{stdout}{stderr}{status}\n")
        };
        lines.iter().map(told).collect()
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        ureq::get(format!("{}{path}", self.url())).call().unwrap().body_mut().read_json().unwrap()
    }

    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: &str) -> (u16, Value) {
        let mut response = ureq::post(format!("{}{path}", self.url())).send(body).unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap())
    }

    pub(crate) fn url(&self) -> &str {
        &self.server.as_ref().expect("a server is running").1
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_usher"));
        command.args(shlex::split(line).unwrap()).current_dir(&self.dir).env_clear().stdin(Stdio::null());
        command.envs(self.server.as_ref().map(|(_, url)| ("USHER_SERVER", url)));
        command
    }
}

impl Drop for Usher {
    fn drop(&mut self) {
        self.kill();
    }
}
