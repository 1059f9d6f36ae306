//! Real processes under `usher join` and `usher run`.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::usher::Usher;

/// With `--format=csv,noheader`, nvidia-smi prints the queried fields of each GPU on a line.
const NVIDIA_SMI: &str =
    "#!/bin/sh\n[ \"$*\" = '--query-gpu=index --format=csv,noheader' ] || exit 2\nprintf '0\\n1\\n'\n";
/// Notes its start, and runs until its file `NAME.done` appears.
const JOB: &str =
    "echo \"$1 starts on $CUDA_VISIBLE_DEVICES\" >>trace; echo $$ >$1.pid; until [ -e $1.done ]; do sleep 0.05; done";

struct Lab(Usher);

struct Run(Child);

impl Lab {
    /// One machine, with two GPUs.
    fn new() -> Lab {
        let mut lab = Lab(Usher::new());
        lab.0.start("serve");
        lab.0.write("nvidia-smi", NVIDIA_SMI);
        std::fs::set_permissions(lab.0.path("nvidia-smi"), std::fs::Permissions::from_mode(0o755)).unwrap();
        lab.0.write("job", JOB);
        lab.0.write("saving", &format!("trap 'sleep 0.5; echo $1 has saved >>trace; exit 0' TERM; {JOB}"));
        lab.0.write("deaf", &format!("trap '' TERM INT; {JOB}"));
        // Another thread's fork may still hold the new file open, which keeps it from being run.
        until(|| String::from_utf8_lossy(&lab.command("join --cpus 8").output().unwrap().stdout).contains("2 GPUs"));
        lab
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.0.command(line);
        command.env("PATH", format!("{}:{}", self.0.path("").display(), std::env::var("PATH").unwrap()));
        command
    }

    /// Returns once the job has started.
    fn start(&self, name: &str, flags: &str, script: &str) -> Run {
        let run = self.queue(name, flags, script);
        until(|| self.read(&format!("{name}.pid")).ends_with('\n'));
        run
    }

    fn queue(&self, name: &str, flags: &str, script: &str) -> Run {
        let errors = std::fs::File::create(self.0.path(&format!("{name}.errors"))).unwrap();
        Run(self.command(&format!("run {name} {flags} -- sh {script} {name}")).stderr(errors).spawn().unwrap())
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path(file)).unwrap_or_default()
    }

    fn ending(&self, name: &str) -> Value {
        self.0.json(&format!("get workloads {name}"))["finished"].clone()
    }

    fn is_alive(&self, name: &str) -> bool {
        let state = Command::new("sh")
            .args(["-c", &format!("kill -0 {}", self.read(&format!("{name}.pid")))])
            .stderr(Stdio::null())
            .status();
        state.unwrap().success()
    }

    fn complete(&self, name: &str, mut run: Run) {
        self.0.write(&format!("{name}.done"), "");
        assert_eq!(
            (run.status(), &self.ending(name)["outcome"]),
            (Some(0), &"Succeeded".into()),
            "{}",
            self.read(&format!("{name}.errors"))
        );
    }
}

impl Run {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Negative for a signal.
    fn status(&mut self) -> Option<i32> {
        until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().map(|status| status.code().or(status.signal().map(|signal| -signal))).unwrap()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[track_caller]
fn until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_command_runs_with_the_callers_streams_and_status_and_never_reaches_the_server() {
    let lab = Lab::new();
    let head = lab.0.json("get head");
    assert!(lab.command("join --cpus 8").output().unwrap().status.success() && lab.0.json("get head") == head);
    let mut command = lab.command(
        r#"run w -r nvidia.com/gpu=2 -- sh -c 'cat; echo $CUDA_VISIBLE_DEVICES $SECRET >&2; exit 7' postgres://x"#,
    );
    let output =
        command.env("SECRET", "hunter2").stdin(std::fs::File::open(lab.0.path("job")).unwrap()).output().unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(7), JOB.as_bytes(), &b"0,1 hunter2\n"[..])
    );
    assert!(lab.0.ok("history w").contains("exited with 7"));
    assert_eq!(["Succeeded", "Failed"].map(|outcome| lab.0.run(&format!("wait w --for {outcome}")).0), [1, 0]);
    let log = lab.0.ok("log -o json");
    assert!(!log.contains("hunter2") && !log.contains("SECRET"));
    assert_eq!(lab.command("run -- no-such-program").output().unwrap().status.code(), Some(127));
}

#[test]
fn racing_commands_get_other_devices_and_the_third_says_why_it_waits() {
    let lab = Lab::new();
    let [a, b] = ["a", "b"].map(|name| lab.queue(name, "-r nvidia.com/gpu=1", "job"));
    until(|| lab.read("trace").lines().count() == 2);
    let c = lab.queue("c", "-r nvidia.com/gpu=1", "job");
    until(|| lab.read("c.errors").contains("default/c is waiting: it is 1 GPU short"));
    lab.complete("b", b);
    lab.complete("c", c);
    lab.complete("a", a);
    let device = |name| lab.read("trace").lines().find(|line| line.starts_with(name)).unwrap().chars().last();
    assert!(device("a") != device("b") && device("b") == device("c"), "{}", lab.read("trace"));
}

#[test]
fn a_victim_saves_its_work_before_its_preemptor_starts_and_then_starts_again() {
    let lab = Lab::new();
    let low = lab.start("low", "-r nvidia.com/gpu=2", "saving");
    lab.complete("high", lab.start("high", "-r nvidia.com/gpu=1 -p 9", "job"));
    lab.complete("low", low);
    assert_eq!(lab.read("trace"), "low starts on 0,1\nlow has saved\nhigh starts on 0\nlow starts on 0,1\n");
    lab.0.ok("verify");
}

#[test]
fn a_deaf_victim_is_killed_after_its_grace_period_and_need_not_queue_again() {
    let lab = Lab::new();
    let mut low = lab.start("low", "-r nvidia.com/gpu=2 --grace 1s --no-requeue", "deaf");
    let _high = lab.start("high", "-r nvidia.com/gpu=2 -p 9", "job");
    assert_eq!(
        (lab.is_alive("low"), low.status(), &lab.ending("low")["outcome"]),
        (false, Some(137), &"Failed".into())
    );
}

#[test]
fn ctrl_c_cancels_a_command_that_runs_or_waits_and_so_does_a_deletion() {
    let lab = Lab::new();
    let (mut running, mut waiting) =
        (lab.start("a", "-r nvidia.com/gpu=2", "job"), lab.queue("b", "-r nvidia.com/gpu=2", "job"));
    until(|| lab.read("b.errors").contains("is waiting"));
    for (name, run) in [("b", &mut waiting), ("a", &mut running)] {
        run.signal(Signal::INT);
        assert_eq!((run.status(), &lab.ending(name)["message"]), (Some(-2), &"it was cancelled".into()));
    }
    let mut deleted = lab.start("c", "-r nvidia.com/gpu=2", "saving");
    lab.0.ok("delete workload c");
    assert_eq!((deleted.status(), lab.0.run("get workloads c").0, lab.is_alive("a")), (Some(143), 1, false));
}

#[test]
fn a_killed_runner_takes_its_command_along_and_its_quota_comes_back() {
    let lab = Lab::new();
    let killed = lab.start("a", "-r nvidia.com/gpu=2 --lease 3s", "deaf");
    let next = lab.queue("b", "-r nvidia.com/gpu=2", "job");
    killed.signal(Signal::KILL);
    until(|| !lab.is_alive("a"));
    lab.complete("b", next);
    assert_eq!(lab.ending("a")["message"], "its runner fell silent");
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_that_left_the_process_group_ends_with_its_command() {
    let lab = Lab::new();
    lab.0.write("launcher", "setsid sh deaf $1 & until [ -s $1.pid ]; do sleep 0.05; done");
    assert_eq!((lab.queue("a", "--grace 1s", "launcher").status(), lab.is_alive("a")), (Some(0), false));
}

#[cfg(target_os = "linux")]
#[test]
fn a_frozen_runners_gpu_is_not_used_until_its_command_is_gone() {
    let lab = Lab::new();
    let mut frozen = lab.start("a", "-r nvidia.com/gpu=2 --lease 3s", "deaf");
    frozen.signal(Signal::STOP);
    let next = lab.queue("b", "-r nvidia.com/gpu=2", "job");
    until(|| lab.read("b.errors").contains("still has GPU 0"));
    frozen.signal(Signal::CONT);
    lab.complete("b", next);
    assert_eq!((frozen.status(), lab.is_alive("a")), (Some(137), false));
}

#[test]
fn a_server_that_is_dead_for_longer_than_a_lease_costs_no_command() {
    let mut lab = Lab::new();
    let (lasting, ending) = (lab.start("a", "--lease 4s", "job"), lab.start("b", "--lease 4s", "job"));
    let address = lab.0.url().trim_start_matches("http://").to_owned();
    lab.0.kill();
    lab.0.write("b.done", "");
    std::thread::sleep(Duration::from_secs(5));
    lab.0.start_at("serve", &address);
    lab.complete("b", ending);
    std::thread::sleep(Duration::from_secs(5));
    lab.complete("a", lasting);
    assert_eq!(lab.read("trace").lines().count(), 2);
}

#[test]
#[ignore = "needs python3"]
fn the_example_runner_submits_waits_renews_and_finishes() {
    let lab = Lab::new();
    let blocker = lab.start("a", "--request cpu=8", "job");
    let mut example = Command::new("python3");
    example.args(["runner.py", "sh", "saving", "own"]).env("USHER_SERVER", lab.0.url()).current_dir(lab.0.path(""));
    let mut example = Run(example.spawn().unwrap());
    until(|| lab.0.ok("get workloads --state Pending").contains("example-"));
    lab.complete("a", blocker);
    until(|| lab.read("trace").contains("own starts"));
    lab.complete("high", lab.start("high", "--request cpu=8 -p 9", "job"));
    lab.0.write("own.done", "");
    assert_eq!((example.status(), lab.read("trace").matches("own starts").count()), (Some(0), 2));
    assert_eq!(lab.0.ok("log --action Finish").matches("Succeeded").count(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_gives_the_command_its_grace_unless_it_is_ignored() {
    let lab = Lab::new();
    let start = |name: &str, disposition: &str| {
        let mut env = Command::new("env");
        env.args([disposition, env!("CARGO_BIN_EXE_usher"), "run", name, "--", "sh", "saving", name]);
        let run = Run(env.env("USHER_SERVER", lab.0.url()).current_dir(lab.0.path("")).spawn().unwrap());
        until(|| lab.read(&format!("{name}.pid")).ends_with('\n'));
        run.signal(Signal::HUP);
        run
    };
    let (kept, mut closed) = (start("a", "--ignore-signal=HUP"), start("b", "--default-signal=HUP"));
    assert_eq!((closed.status(), &lab.ending("b")["outcome"]), (Some(129), &"Failed".into()));
    assert!(lab.read("trace").contains("b has saved"));
    lab.complete("a", kept);
}

#[test]
#[cfg(target_os = "linux")]
fn a_gpu_stays_taken_by_a_command_that_outlives_all_of_ushers_processes() {
    let lab = Lab::new();
    lab.0.write("orphan", &format!("echo $PPID >keeper.pid; {JOB}"));
    let first = lab.start("a", "-r nvidia.com/gpu=2 --lease 1s", "orphan");
    first.signal(Signal::STOP);
    kill_process(Pid::from_raw(lab.read("keeper.pid").trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    drop(first);
    let second = lab.queue("b", "-r nvidia.com/gpu=1", "job");
    until(|| lab.read("b.errors").contains("still has GPU"));
    lab.0.write("a.done", "");
    lab.complete("b", second);
}

#[test]
fn a_gpu_that_is_not_there_cannot_be_offered() {
    let output = Lab::new().command("join --devices 7").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("lists no GPU 7"), "{output:?}");
}
