//! The process between `usher run` and its command. It outlives a `usher run` that is killed, to kill the command.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, parent_id};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group, wait};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

use crate::error::{Error, Result};
use crate::output::note;

const POLL: Duration = Duration::from_millis(50);

/// SIGTERM and SIGINT go on to the command's process group, and begin its grace period. SIGQUIT ends that at once.
#[derive(Args)]
pub(crate) struct Keep {
    parent: u32,
    grace_seconds: u64,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// It exits with the command's status, once every process that the command started is gone.
pub(super) fn command(grace_seconds: u64, words: &[OsString]) -> io::Result<Command> {
    // The file may have been upgraded during a long wait. Under this name, `pkill usher` spares the keeper too.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command
        .arg0("keeper")
        .args(["keep", &std::process::id().to_string(), &grace_seconds.to_string(), "--"])
        .args(words);
    Ok(command)
}

impl Keep {
    pub(crate) fn run(self) -> Result {
        let (sender, signals) = mpsc::channel();
        let mut caught = Signals::new([SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH])?;
        std::thread::spawn(move || caught.forever().try_for_each(|signal| sender.send(signal)));
        // With no controlling terminal the command can still read one, and Ctrl-C reaches only `usher run`.
        rustix::process::setsid().map_err(io::Error::from)?;
        adopt_orphans()?;
        let child =
            Command::new(&self.command[0]).args(&self.command[1..]).process_group(0).spawn().map_err(|cause| {
                note("error", format!("cannot run {}: {cause}", self.command[0].display()));
                Error::Exited(if cause.kind() == ErrorKind::NotFound { 127 } else { 126 })
            })?;
        let (group, grace) = (Pid::from_child(&child), Duration::from_secs(self.grace_seconds));
        let (mut status, mut kill_at, mut told) = (None, None, HashSet::new());
        loop {
            let signal = signals.recv_timeout(POLL).ok();
            let has_children = reap(|pid, code| status = status.or((pid == group).then_some(code)));
            if let Some(status) = status.filter(|_| !has_children && test_kill_process_group(group).is_err()) {
                return if status == 0 { Ok(()) } else { Err(Error::Exited(status)) };
            }
            let passed_on = match signal {
                Some(signal @ (SIGINT | SIGUSR1 | SIGUSR2 | SIGWINCH)) => Signal::from_named_raw(signal),
                // What a command leaves behind is stopped as well.
                _ if kill_at.is_none() && (signal == Some(SIGTERM) || status.is_some()) => Some(Signal::TERM),
                _ => None,
            };
            if let Some(passed_on) = passed_on {
                _ = kill_process_group(group, passed_on);
                kill_at = kill_at.or([Signal::INT, Signal::TERM].contains(&passed_on).then(|| Instant::now() + grace));
            }
            if signal == Some(SIGQUIT) || parent_id() != self.parent {
                kill_at = Some(Instant::now());
            }
            if kill_at.is_some_and(|at| at <= Instant::now()) {
                _ = kill_process_group(group, Signal::KILL);
                children().for_each(|child| _ = kill_process(child, Signal::KILL));
            } else if kill_at.is_some() {
                let strays = children()
                    .filter(|&child| rustix::process::getpgid(Some(child)) != Ok(group) && told.insert(child));
                strays.for_each(|stray| _ = kill_process(stray, Signal::TERM));
            }
        }
    }
}

/// On Linux, makes this process the parent of descendants that lose their own, such as workers in their own sessions.
pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// For what a keeper leaves behind if it is itself killed.
pub(super) fn kill_orphans() {
    while reap(|_, _| ()) {
        children().for_each(|child| _ = kill_process(child, Signal::KILL));
        std::thread::sleep(POLL);
    }
}

/// Tells `ended` of each child that has, with its status as a shell gives it. Returns whether any is left.
fn reap(mut ended: impl FnMut(Pid, u8)) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, how))) => {
                ended(pid, how.exit_status().or(how.terminating_signal().map(|it| 128 + it)).unwrap_or(1) as u8)
            }
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let (mut system, own) = (sysinfo::System::new(), sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::All,
        true,
        sysinfo::ProcessRefreshKind::nothing().without_tasks(),
    );
    let children = system.processes().values().filter(|process| process.parent() == Some(own));
    children.filter_map(|child| Pid::from_raw(child.pid().as_u32() as i32)).collect::<Vec<_>>().into_iter()
}
