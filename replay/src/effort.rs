//! How far a long answer may go, and how far it has got.

use std::num::NonZero;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Result;
use crate::view::view;

/// Each thread holds a copy of the state.
const MOST_THREADS: usize = 8;

#[derive(Clone, Default)]
pub struct Effort {
    /// The asker's own machine does the work, so no limit has to keep it free for others.
    pub is_local: bool,
    pub progress: Arc<Progress>,
}

/// Any thread may read it while the work goes on.
#[derive(Default)]
pub struct Progress {
    step: Mutex<String>,
    done: AtomicU64,
    total: AtomicU64,
}

view! {
    /// How far the present step of a request has got.
    #[schema(as = Progress)]
    pub struct ProgressView {
        pub step: String,
        pub done: u64,
        pub total: u64,
    }
}

impl Progress {
    pub fn view(&self) -> ProgressView {
        let (step, total) =
            (self.step.lock().unwrap_or_else(PoisonError::into_inner).clone(), self.total.load(Relaxed));
        ProgressView { step, done: self.done.load(Relaxed).min(total), total }
    }

    pub(crate) fn begin(&self, step: impl Into<String>, total: u64) {
        *self.step.lock().unwrap_or_else(PoisonError::into_inner) = step.into();
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// For a step whose size is learned as it goes.
    pub(crate) fn expect(&self, more: u64) {
        self.total.fetch_add(more, Relaxed);
    }

    pub(crate) fn advance(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}

/// Maps `items` on every core, and keeps their order.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS).min(items.len());
    let next = AtomicUsize::new(0);
    let share = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).map_while(|at| Some((at, items.get(at)?)));
        taken.map(|(at, item)| (at, work(item))).collect::<Vec<_>>()
    };
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(usher_store::with_same_interest(share))).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}
