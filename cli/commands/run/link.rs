//! What `usher run` tells its server and hears from it. A server that is away costs it only time.

use std::sync::mpsc::Sender;
use std::time::Duration;

use usher_api::Client;
use usher_api::wire::{AssignmentsQuery, Guard};
use usher_engine::model::Key;
use usher_replay::view::WorkloadView;

use super::Event;
use crate::error::{Error, Result};
use crate::output::note;

/// A connection that has gone dead must leave time for another before the lease lapses.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const RETRY: Duration = Duration::from_millis(250);
const RENEWAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Link {
    pub(super) client: Client,
    pub(super) key: Key,
    /// With the workload's UID and the claim.
    pub(super) guard: Guard,
}

impl Link {
    pub(super) fn to(client: Client, workload: &WorkloadView) -> Result<Link> {
        let claim =
            workload.claim.as_ref().ok_or_else(|| Error::failed("the workload ended at once", "submit it again"))?;
        let guard = Guard { uid: Some(workload.uid.clone()), claim: Some(claim.id.clone()), ..Guard::default() };
        Ok(Link { client, key: Key::new(&workload.namespace, &workload.name), guard })
    }

    /// Renews the claim and sends each change of the workload, on a thread of its own.
    pub(super) fn follow(&self, lease: Duration, events: Sender<Event>) {
        let (link, wait) = (self.clone(), Some(format!("{}ms", RENEWAL.min(lease / 4).as_millis())));
        let mut query = AssignmentsQuery { workload: Some(self.key.to_string()), wait, ..AssignmentsQuery::default() };
        let mut is_away = false;
        let mut hear = move || {
            // A claim that has ended shows in the workload.
            let renewed = query.after.as_ref().map_or(Ok(()), |_| link.client.renew(&link.key, &link.guard));
            let renewed = renewed.or_else(|error| if error.has_status(409) { Ok(()) } else { Err(error) });
            match renewed.and_then(|()| link.client.assignments(&query)) {
                Ok(answer) => {
                    std::mem::take(&mut is_away).then(|| note("usher", "the server is back"));
                    query.after = Some(answer.version.clone());
                    events.send(Event::News(answer)).is_ok()
                }

                Err(error) => {
                    (!std::mem::replace(&mut is_away, true))
                        .then(|| note("usher", format!("{error}; going on, and trying again")));
                    std::thread::sleep(RETRY);
                    true
                }
            }
        };
        std::thread::spawn(move || while hear() {});
    }
}
