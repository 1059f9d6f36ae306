//! When each runner was last heard from. Only the leader knows, and only in memory, so a new one starts every lease afresh.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use usher_engine::model::{Change, Key, Lease, Name, Reporter, Signal};

use super::{Core, Write};

const LOOK: Duration = Duration::from_millis(250);
/// A server that has not looked for this long was paused or stuck, and could not have heard anyone.
const STALL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Leases {
    /// With the lease's id.
    heard: HashMap<Key, (Name, Instant)>,
    looked: Option<Instant>,
}

impl Core {
    /// Returns whether the workload has this claim.
    pub fn renew(&self, workload: &Key, claim: &str, now: Instant) -> bool {
        let lease =
            self.state().workload(workload).and_then(|live| live.status().lease.as_ref()).filter(|it| it.id == claim);
        self.leases.borrow_mut().heard.extend(lease.map(|lease| (workload.clone(), (lease.id.clone(), now))));
        lease.is_some()
    }

    /// A write for each lease whose runner has been silent for its term. Call it at least once a second.
    pub fn lapses(&self, now: Instant) -> Vec<Write> {
        let Leases { heard, looked } = &mut *self.leases.borrow_mut();
        let unseen = looked.map_or(LOOK, |looked| now.saturating_duration_since(looked));
        if unseen < LOOK || !self.is_leading {
            return Vec::new();
        }
        let (before, mut silent) = (std::mem::take(heard), Vec::new());
        for (key, lease) in
            self.state().leased().filter_map(|live| Some((&live.workload().key, live.status().lease.as_ref()?)))
        {
            let known = before.get(key).filter(|(id, _)| *id == lease.id && unseen < STALL);
            let since = known.map_or(now, |(_, since)| *since);
            heard.insert(key.clone(), (lease.id.clone(), since));
            silent.extend(
                (now.saturating_duration_since(since) >= Duration::from_millis(lease.term.0)).then_some((key, lease)),
            );
        }
        *looked = Some(now);
        silent.sort_unstable_by_key(|(key, _)| *key);
        silent.into_iter().map(|(key, lease)| lapse(key, lease)).collect()
    }
}

/// It names the claim, so it is refused if an earlier write of its commit has ended that.
fn lapse(workload: &Key, lease: &Lease) -> Write {
    let reporter = Some(Box::new(Reporter { claim: Some(lease.id.clone()), trusted: true, ..Reporter::default() }));
    let change =
        Change::Signal { workload: workload.clone(), signal: Signal::Lapsed, uid: None, attempt: None, reporter };
    Write { changes: vec![change], ..Write::default() }
}
