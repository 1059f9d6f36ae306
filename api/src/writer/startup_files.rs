//! Applying the files that a server starts with, but only what has changed in them since the last start.

use std::collections::BTreeSet;

use foldhash::HashMap;
use usher_engine::model::{Body, Change, Fingerprints, Input, Key, Kind, Timestamp};
use usher_engine::{Receipt, Request, State};
use usher_manifests::{Item, Location};
use usher_replay::Rejection;
use usher_store::History;

use super::Core;
use crate::{Error, Problem};

/// Servers have logged the fingerprints of their files since they have had these rules.
const LOGGED_SINCE_RULES: u32 = 2;

pub(crate) struct StartupFiles {
    changes: Vec<Change>,
    locations: Vec<Location>,
    /// One for each change.
    fingerprints: Vec<u64>,
    /// The same, as the log keeps them.
    sorted: Fingerprints,
}

impl StartupFiles {
    pub(crate) fn new(items: Vec<Item>) -> StartupFiles {
        let (changes, locations) = usher_replay::changes(items);
        let fingerprints = Change::fingerprints(&changes);
        let sorted = BTreeSet::from_iter(fingerprints.iter().copied()).into_iter().collect();
        StartupFiles { changes, locations, fingerprints, sorted }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// A start with no files changes nothing, not even what the next one is compared with.
    pub(super) fn differ_from(&self, state: &State) -> bool {
        !self.is_empty() && *self.sorted != *state.startup_files()
    }

    /// Logs the changes and the fingerprints in one commit. `None` if the files are those of the last start.
    pub(crate) fn apply(self, mut core: Core, now: Timestamp) -> Result<(Core, Option<Receipt>), Error> {
        if !self.differ_from(core.state()) {
            return Ok((core, None));
        }
        let known: BTreeSet<u64> = match core.state().startup_files() {
            [] => self.applied_by_earlier_release(&*core.history)?,
            logged => logged.iter().copied().collect(),
        };
        let items = self.changes.into_iter().zip(self.locations).zip(self.fingerprints);
        let (changes, locations): (Vec<_>, Vec<_>) =
            items.filter(|(_, fingerprint)| !known.contains(fingerprint)).map(|(item, _)| item).unzip();
        let submitted = core.driver.submit(Request { time: now, changes, ..Request::default() }, &mut core.journal);
        let receipt =
            submitted.map_err(|refused| Error::Refused(Problem::from(&*Rejection::new(refused, &locations))))?;
        core.driver.note_startup_files(self.sorted, now, &mut core.journal);
        Ok((core.commit(now, Vec::new())?.0, Some(receipt)))
    }

    /// An earlier release logged no fingerprints. So an object counts as applied if its records held it just so, and no
    /// later request that could be a start, having neither a sender nor a key, said otherwise.
    fn applied_by_earlier_release(&self, history: &dyn History) -> Result<BTreeSet<u64>, Error> {
        let first = history.first()?.seq();
        if first > 0 && usher_replay::restore(history, first)?.rules() >= LOGGED_SINCE_RULES {
            return Ok(BTreeSet::new());
        }
        // With whether each is applied so far.
        let mut by_name = HashMap::<_, Vec<(&Change, u64, bool)>>::default();
        let mut known = BTreeSet::new();
        for (change, &fingerprint) in self.changes.iter().zip(&self.fingerprints) {
            let Some(name) = name_of(change) else { continue };
            by_name.entry(name).or_default().push((change, fingerprint, false));
            known.insert(fingerprint);
        }
        let archived = history.archive()?.map(|archive| archive.records_after(archive.first()?.seq())).transpose()?;
        let (mut begins_request, mut may_be_a_start) = (true, false);
        for entry in archived.into_iter().flatten().chain(history.records_after(first)?) {
            let (input, envelope) = match entry?.record.body {
                Body::Genesis { rules, .. } | Body::Input { input: Input::Rules(rules), .. }
                    if rules >= LOGGED_SINCE_RULES =>
                {
                    break;
                }
                Body::Input { input, envelope } => (input, envelope),
                _ => continue,
            };
            if std::mem::replace(&mut begins_request, envelope.remaining == 0) {
                may_be_a_start = envelope.sender.is_empty() && envelope.idempotency.is_none();
            }
            let logged = match input {
                Input::Apply(object) => Change::Apply((*object).clone()),
                Input::Submit(workload) => Change::Submit { workload: (*workload).clone(), observed: None },
                _ => continue,
            };
            for (change, _, is_applied) in
                name_of(&logged).and_then(|name| by_name.get_mut(&name)).into_iter().flatten()
            {
                *is_applied = says_the_same(change, &logged) || (*is_applied && !may_be_a_start);
            }
        }
        for (_, fingerprint, _) in by_name.values().flatten().filter(|(.., is_applied)| !is_applied) {
            known.remove(fingerprint);
        }
        Ok(known)
    }
}

fn name_of(change: &Change) -> Option<(Kind, Key)> {
    match change.stated() {
        Change::Apply(object) => Some((object.kind(), object.key.clone())),
        Change::Submit { workload, .. } => Some((Kind::Workload, workload.key.clone())),
        _ => None,
    }
}

fn says_the_same(change: &Change, logged: &Change) -> bool {
    match (change.stated(), logged) {
        // The engine may have filled in the rest.
        (Change::Submit { workload, .. }, Change::Submit { workload: logged, .. }) => {
            workload.spec == logged.spec && workload.labels == logged.labels
        }
        (stated, _) => stated == logged,
    }
}
