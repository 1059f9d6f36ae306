//! The caller's terminal. The command is in another session, so the kernel's job control does not guard it.

use std::io::stdin;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

/// Its settings, which a command that is killed cannot put back.
pub(super) struct Settings(Termios);

impl Settings {
    pub(super) fn save() -> Option<Settings> {
        tcgetattr(stdin()).ok().map(Settings)
    }

    pub(super) fn restore(&self) {
        if !is_in_background() {
            _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
        }
    }
}

/// What is typed is then meant for another program.
pub(super) fn is_in_background() -> bool {
    tcgetpgrp(stdin()).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
}

/// Not under `nohup`, nor where the system does not tell. SIGHUP is the lowest bit of the mask of ignored signals.
pub(super) fn heeds_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 == 0)
}
