//! Progress bars, which show only on a terminal and only for work that takes a while.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Less work than this is over before a bar could be read.
const WORTH_SHOWING: u64 = 100_000;

/// Counts to `total`, and clears itself when dropped.
pub(crate) fn bar(what: &'static str, total: u64) -> ProgressBar {
    if total < WORTH_SHOWING {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{msg} [{wide_bar}] {percent}%, {eta} left").expect("the template is valid");
    ProgressBar::new(total)
        .with_style(style.progress_chars("=> "))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}
