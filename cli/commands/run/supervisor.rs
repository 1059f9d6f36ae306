//! Starts and stops the command as its workload is admitted and evicted.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use usher_api::ClientError;
use usher_api::wire::{Claim, Finish, GPU, Guard, Guarded, Outcome};
use usher_replay::query::{AssignedWorkload, Assignments};
use usher_replay::view::{WorkloadState, WorkloadView};
use usher_replay::why::Fixes;

use super::link::{Link, RETRY};
use super::{keeper, terminal};
use crate::commands::join;
use crate::error::{Error, Result};
use crate::output::note;
use crate::tables::status_line;

/// How long the end of a command is kept for a server that is away.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) enum Event {
    News(Assignments),
    Signal(i32),
    /// The command has ended with this status, and so has all that it started.
    Exited(u8),
}

pub(super) struct Supervisor {
    pub(super) link: Link,
    pub(super) offer: Claim,
    pub(super) command: Vec<OsString>,
    pub(super) requeues: bool,
    pub(super) sender: Sender<Event>,
    pub(super) events: Receiver<Event>,
}

/// Why a command was stopped, or never started.
enum Stop {
    Cancelled(i32),
    Evicted(String),
    /// The workload is no longer this runner's.
    Ended(String),
}

/// An admission that has been claimed.
struct Start {
    attempt: u32,
    grace_seconds: u64,
    devices: Vec<String>,
    _locks: Vec<DeviceLock>,
}

impl Supervisor {
    pub(super) fn run(self) -> Result {
        let mut tried = 0;
        loop {
            let (code, stop) = match self.wait_for_admission(tried) {
                Ok(start) => {
                    tried = start.attempt;
                    self.supervise(&start).map(|(code, stop)| (Some(code), stop))?
                }
                Err(stop) => (None, Some(stop)),
            };
            // A command that exits with 0 when it is told to stop has not done its work.
            let failure =
                |otherwise: i32| Err(Error::Exited(code.filter(|&code| code != 0).unwrap_or(otherwise as u8)));
            let is_interrupted = matches!(stop, Some(Stop::Cancelled(SIGINT)));
            let (message, requeue, result) = match stop {
                None => (None, false, if code == Some(0) { Ok(()) } else { failure(1) }),
                Some(Stop::Cancelled(signal)) => (Some("it was cancelled".to_owned()), false, failure(128 + signal)),
                Some(Stop::Evicted(why)) => (Some(why), self.requeues, failure(128 + SIGTERM)),
                Some(Stop::Ended(why)) => {
                    note("usher", why);
                    return failure(1);
                }
            };
            let (outcome, exit_code) =
                (Some(if result.is_ok() { Outcome::Succeeded } else { Outcome::Failed }), code.map(Into::into));
            let patience = match (requeue, code) {
                (true, _) => Duration::MAX,
                (false, Some(_)) => PATIENCE,
                (false, None) => Duration::ZERO,
            };
            // With the attempt, a report that is sent twice cannot end the next run.
            let guard = Guard { attempt: requeue.then_some(tried), ..self.link.guard.clone() };
            let finish = Finish { outcome, exit_code, message, requeue: Some(requeue), ..Guarded::of(guard) };
            if !self.report(&finish, patience) {
                // A shell ends a loop only if its child died of the signal.
                if is_interrupted {
                    signal_hook::low_level::emulate_default_handler(SIGINT)?;
                }
                return result;
            }
        }
    }

    /// For a later attempt than `tried`.
    fn wait_for_admission(&self, tried: u32) -> Result<Start, Stop> {
        let (mut latest, mut said) = (None, String::new());
        loop {
            match self.events.recv_timeout(Duration::from_secs(1)) {
                Ok(Event::News(news)) => latest = Some(news),
                Ok(Event::Signal(signal @ (SIGHUP | SIGINT | SIGQUIT | SIGTERM))) => {
                    return Err(Stop::Cancelled(signal));
                }
                Ok(Event::Signal(signal)) => decline_suspension(signal),
                _ => {}
            }
            let Some(news) = &latest else { continue };
            let AssignedWorkload { workload, grace_period_seconds, .. } = self.own(news)?;
            let guard = Guard { attempt: Some(workload.attempt), ..self.link.guard.clone() };
            let line = match workload.state {
                WorkloadState::Admitted | WorkloadState::Evicting if workload.attempt <= tried => continue,
                WorkloadState::Admitted => match self.claim(workload, guard, &news.log) {
                    Ok((devices, _locks)) => {
                        (!said.is_empty() || tried > 0).then(|| note("usher", format!("{} starts", self.link.key)));
                        return Ok(Start {
                            attempt: workload.attempt,
                            grace_seconds: *grace_period_seconds,
                            devices,
                            _locks,
                        });
                    }
                    Err(why) => format!("{} is admitted, but cannot start yet: {why}", self.link.key),
                },
                // It had not started, so it has nothing to stop.
                WorkloadState::Evicting => {
                    drop(self.link.client.stopped(&self.link.key, &guard));
                    continue;
                }
                _ => status_line(workload),
            };
            if std::mem::replace(&mut said, line) != said {
                let why = self
                    .link
                    .client
                    .why(&self.link.key, None, Fixes::Skip)
                    .ok()
                    .filter(|why| why.state == WorkloadState::Pending);
                note("usher", why.map_or_else(|| said.clone(), |why| why.summary));
            }
        }
    }

    /// Gives its devices, or else what is in the way.
    fn claim(
        &self,
        workload: &WorkloadView,
        guard: Guard,
        log: &str,
    ) -> Result<(Vec<String>, Vec<DeviceLock>), String> {
        let (Link { client, key, .. }, node) = (&self.link, self.offer.node.as_deref().unwrap_or_default());
        let manifest =
            workload.pod_sets[0].requests.get(GPU).filter(|gpus| *gpus != "0").map(|_| join::registered(client, node));
        let devices = match manifest.transpose().map_err(|error| error.to_string())? {
            Some(manifest) => {
                manifest.as_ref().map(join::devices).filter(|it| !it.is_empty()).ok_or(format!("{node} has no GPUs"))?
            }
            None => Vec::new(),
        };
        let Guard { uid, attempt, claim, .. } = guard;
        let claimed = client
            .claim(key, &Claim { uid, attempt, claim, devices, ..self.offer.clone() })
            .map_err(|error| error.to_string())?;
        let devices = claimed.claim.map(|claim| claim.devices).unwrap_or_default();
        let lock = |device: &String| {
            lock(log, node, device).map_err(|_| format!("a command whose claim has lapsed still has GPU {device}"))
        };
        let locks = devices.iter().map(lock).collect::<Result<_, _>>()?;
        Ok((devices, locks))
    }

    /// Gives the command's status, and why it was told to stop if it was.
    fn supervise(&self, start: &Start) -> Result<(u8, Option<Stop>)> {
        let mut command = keeper::command(start.grace_seconds, &self.command)?;
        // CUDA otherwise counts the fastest device first, and nvidia-smi by the bus.
        command.env("CUDA_VISIBLE_DEVICES", start.devices.join(",")).env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        command.env("USHER_WORKLOAD", self.link.key.to_string()).env("USHER_ATTEMPT", start.attempt.to_string());
        if terminal::is_in_background() {
            command.stdin(Stdio::null());
        }
        let settings = terminal::Settings::save();
        let (mut keeper, sender) = (command.spawn()?, self.sender.clone());
        let pid = Pid::from_child(&keeper);
        std::thread::spawn(move || {
            let status =
                keeper.wait().ok().and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
            keeper::kill_orphans();
            sender.send(Event::Exited(status.unwrap_or(1) as u8))
        });
        let (link, guard) = (self.link.clone(), Guard { attempt: Some(start.attempt), ..self.link.guard.clone() });
        std::thread::spawn(move || link.client.ready(&link.key, &Guarded::of(guard)));
        let mut stop = None;
        loop {
            let (signal, why) = match (self.events.recv().expect("this holds a sender"), &stop) {
                (Event::Exited(code), _) => {
                    settings.iter().filter(|_| stop.is_some()).for_each(terminal::Settings::restore);
                    return Ok((code, stop));
                }
                (Event::Signal(SIGINT), Some(Stop::Cancelled(_))) => (Signal::QUIT, None),
                (Event::Signal(SIGINT), _) => {
                    let grace = start.grace_seconds;
                    note("usher", format!("cancelling; the command is killed in {grace} s, or at the next Ctrl-C"));
                    (Signal::INT, Some(Stop::Cancelled(SIGINT)))
                }
                (Event::Signal(SIGQUIT), _) => (Signal::QUIT, Some(Stop::Cancelled(SIGQUIT))),
                (Event::Signal(signal @ (SIGHUP | SIGTERM)), _) => (Signal::TERM, Some(Stop::Cancelled(signal))),
                (Event::Signal(signal), _) => {
                    decline_suspension(signal);
                    let Some(passed_on) = Signal::from_named_raw(signal).filter(|_| signal != SIGTSTP) else {
                        continue;
                    };
                    (passed_on, None)
                }
                (Event::News(news), _) => match self.own(&news).map(|own| &own.workload) {
                    // Its room may be another's already.
                    Err(ended) => (Signal::QUIT, Some(ended)),
                    Ok(now)
                        if now.attempt > start.attempt || (now.attempt == start.attempt && now.admission.is_none()) =>
                    {
                        (Signal::QUIT, stop.is_none().then(|| Stop::Evicted("its quota was taken back".to_owned())))
                    }
                    Ok(WorkloadView { eviction: Some(eviction), attempt, .. })
                        if *attempt == start.attempt && stop.is_none() =>
                    {
                        note(
                            "usher",
                            format!(
                                "stopping {} within {} s: {}",
                                self.link.key, start.grace_seconds, eviction.message
                            ),
                        );
                        (Signal::TERM, Some(Stop::Evicted(eviction.message.clone())))
                    }
                    Ok(_) => continue,
                },
            };
            _ = kill_process(pid, signal);
            stop = why.or(stop);
        }
    }

    /// Returns whether the workload goes on.
    fn report(&self, finish: &Finish, patience: Duration) -> bool {
        let (started, requeues) = (Instant::now(), finish.requeue == Some(true));
        loop {
            let error: ClientError = match self.link.client.finish(&self.link.key, finish) {
                Ok(workload) => break requeues && workload.finished.is_none() && workload.eviction.is_none(),
                // An earlier try got through, or the next news tells that it has ended.
                Err(error) if error.has_status(409) || error.has_status(404) => break requeues,
                Err(error) => error,
            };
            let event = self.events.recv_timeout(RETRY);
            if !error.is_transient()
                || started.elapsed() >= patience
                || matches!(event, Ok(Event::Signal(SIGINT | SIGTERM)))
            {
                note(
                    "usher",
                    format!("the end of {} is not recorded, so it will show as failed: {error}", self.link.key),
                );
                break false;
            }
        }
    }

    fn own<'n>(&self, news: &'n Assignments) -> Result<&'n AssignedWorkload, Stop> {
        match news.items.first().filter(|item| Some(&item.workload.uid) == self.link.guard.uid.as_ref()) {
            None => Err(Stop::Ended(format!("{} was deleted", self.link.key))),
            Some(item) if item.workload.claim.is_none() => Err(Stop::Ended(status_line(&item.workload))),
            Some(item) => Ok(item),
        }
    }
}

fn decline_suspension(signal: i32) {
    if signal == SIGTSTP {
        note("usher", "it cannot be suspended, as its claim would lapse; Ctrl-C cancels it");
    }
}

/// The server gives a device away when a lease lapses, and a `usher run` that was frozen learns of that too late.
#[cfg(target_os = "linux")]
type DeviceLock = std::os::unix::net::UnixDatagram;
#[cfg(not(target_os = "linux"))]
type DeviceLock = ();

/// An abstract socket is shared by all users. The command inherits it, so it lasts even if usher's processes are killed.
#[cfg(target_os = "linux")]
fn lock(log: &str, node: &str, device: &str) -> io::Result<DeviceLock> {
    use std::os::linux::net::SocketAddrExt;
    let name = format!("usher/{log}/{device}/{node}");
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name.as_bytes()[..name.len().min(107)])?;
    let socket = DeviceLock::bind_addr(&address)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::empty())?;
    Ok(socket)
}

#[cfg(not(target_os = "linux"))]
fn lock(_: &str, _: &str, _: &str) -> io::Result<DeviceLock> {
    Ok(())
}
