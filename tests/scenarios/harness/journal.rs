//! A log in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_engine::explain::HeadAccount;
use usher_engine::model::{Body, Cycle, Digest, Finished, Input, Key, Kind, Record};
use usher_engine::{Archive, Driver, Journal, State};

#[derive(Default)]
pub(crate) struct Log {
    pub(super) records: Vec<Record>,
    /// The account of each cycle.
    pub(super) heads: Vec<Vec<HeadAccount>>,
    finished: BTreeMap<Key, Arc<Finished>>,
}

impl Log {
    pub(crate) fn cycles(&self) -> impl DoubleEndedIterator<Item = &Cycle> {
        self.records.iter().filter_map(|record| if let Body::Cycle(cycle) = &record.body { Some(cycle) } else { None })
    }

    /// Decides every cycle again: from the start, and from a state restored midway.
    pub(super) fn check_replay(&self, digest: Digest) {
        let mut drivers = vec![Driver::resume(State::default())];
        for (index, record) in self.records.iter().enumerate() {
            for driver in &mut drivers {
                driver.replay(record).unwrap_or_else(|divergence| panic!("record {}: {divergence:#?}", record.seq));
            }
            let inside_request = matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0);
            if drivers.len() == 1 && index >= self.records.len() / 2 && !inside_request {
                drivers.push(Driver::resume(State::restore(drivers[0].state().facts())));
            }
        }
        assert_eq!(drivers.iter_mut().map(Driver::digest).collect::<Vec<_>>(), [digest; 2]);
    }
}

impl Archive for Log {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>> {
        self.finished.get(key).cloned()
    }
}

impl Journal for Log {
    fn append(&mut self, record: Record, finished: Vec<Finished>) {
        if let Body::Input { input: Input::Delete { kind: Kind::Workload, key }, .. } = &record.body {
            self.finished.remove(key);
        }
        self.finished.extend(finished.into_iter().map(|finished| (finished.workload.key.clone(), Arc::new(finished))));
        self.records.push(record);
    }
}
