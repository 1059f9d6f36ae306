use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The CPU time that `work` takes on this thread, which a busy machine disturbs less than wall time.
pub(crate) fn cpu<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).expect("CPU time is not negative");
    let start = now();
    let result = work();
    (now() - start, result)
}

pub(crate) fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort_unstable();
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

pub(crate) fn median(runs: usize, mut run: impl FnMut() -> Duration) -> Duration {
    percentile(&mut (0..runs).map(|_| run()).collect::<Vec<_>>(), 50)
}

pub(crate) fn spread(samples: &mut [Duration]) -> String {
    format!("p50 {:.1?}, p99 {:.1?}", percentile(samples, 50), percentile(samples, 99))
}

pub(crate) fn memory(field: &str) -> u64 {
    memory_of(std::process::id(), field)
}

/// A line of Linux's `/proc/PID/status`, such as `VmRSS` or `VmHWM`, in MiB.
pub(crate) fn memory_of(process: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find(|line| line.starts_with(field));
    line.and_then(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).map_or(0, |kib| kib / 1024)
}
