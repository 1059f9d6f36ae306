//! Progress bars, which show only for work that takes a while.

use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use usher_api::Client;
use usher_replay::ProgressView;

use crate::output::note;

const LINE_EVERY: Duration = Duration::from_secs(5);

/// Less work than this is over before a bar could be read.
const WORTH_SHOWING: u64 = 100_000;

/// Counts to `total`, and clears itself when dropped.
pub(crate) fn bar(what: &'static str, total: u64) -> ProgressBar {
    if total < WORTH_SHOWING {
        return ProgressBar::hidden();
    }
    styled(total).with_message(what)
}

/// Shows how far a long request has got, once it has taken a while. Without a terminal, it prints a line now and then.
pub(crate) fn following<T>(client: &Client, request: impl FnOnce(&Client) -> T) -> T {
    let (bar, last_line) = (OnceLock::new(), Mutex::new(Instant::now()));
    client.with_progress(request, |ProgressView { step, done, total }| {
        let bar = bar.get_or_init(|| styled(total));
        let mut last_line = last_line.lock().unwrap_or_else(PoisonError::into_inner);
        if bar.is_hidden() && last_line.elapsed() >= LINE_EVERY && total > 0 {
            note("progress", format!("{step}, {}%", done * 100 / total));
            *last_line = Instant::now();
        }
        bar.set_length(total);
        bar.set_position(done);
        bar.set_message(step);
    })
}

fn styled(total: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} [{wide_bar}] {percent}%, {eta} left").expect("the template is valid");
    ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear)
}
