//! Makes writes, and keeps a name from being reconciled on what the watches showed before them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use usher_engine::model::Key;

use crate::backoff::Backoff;
use crate::cluster::{ApiServer, Cluster, Edit, Failure, Note, Object, Write};
use crate::link::Link;

const LOOK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Writes {
    /// For each name, the versions that a write has replaced, or may have.
    replaced: BTreeMap<Key, Vec<Arc<Object>>>,
    due: BTreeMap<Key, Instant>,
    backoffs: BTreeMap<Key, Backoff>,
}

impl Writes {
    /// Whether the watches have yet to show a write. On an older view a pod that runs would still look gated.
    pub(super) fn is_unseen(&mut self, cluster: &Cluster, name: &Key) -> bool {
        let Some(replaced) = self.replaced.get_mut(name) else { return false };
        replaced.retain(|old| cluster.get(old.resource(), &old.key).is_some_and(|shown| shown.version == old.version));
        !replaced.is_empty() || self.replaced.remove(name).is_none()
    }

    pub(super) fn make(&mut self, api_server: &dyn ApiServer, writes: Vec<(Key, Write)>) {
        let answers = api_server.write(&writes.iter().map(|(_, write)| write).collect::<Vec<_>>());
        let mut failed = BTreeMap::new();
        for ((name, Write { target, edit, note }), answer) in writes.into_iter().zip(answers) {
            let may_have_changed = match &answer {
                Ok(changed) => {
                    if let Some(note) = note {
                        tracing::info!(object = %target, state = note.reason, reason = note.message);
                        api_server.note(&target, &note);
                    }
                    if edit == Edit::Delete {
                        tracing::info!(object = %target, "deleted");
                    }
                    *changed
                }
                Err(Failure::Outdated) => true,
                Err(failure @ (Failure::Refused(cause) | Failure::Unanswered(cause))) => {
                    tracing::warn!(object = %target, cause, "cannot change it, and will try again");
                    let is_refused = matches!(failure, Failure::Refused(_));
                    if is_refused && !self.backoffs.contains_key(&name) && !failed.contains_key(&name) {
                        let message = format!("the API server refuses usher's change, which is tried again: {cause}");
                        api_server
                            .note(&target, &Note { reason: "CannotChange".to_owned(), message, is_warning: true });
                    }
                    !is_refused
                }
            };
            *failed.entry(name.clone()).or_insert(false) |= answer.is_err();
            if may_have_changed {
                self.replaced.entry(name).or_default().push(target);
            }
        }
        for (name, has_failed) in failed {
            if has_failed {
                self.back_off(name);
            } else {
                self.backoffs.remove(&name);
            }
        }
    }

    pub(super) fn look_again(&mut self, name: Key) {
        self.due.entry(name).or_insert_with(|| Instant::now() + LOOK_AGAIN);
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.due.values().min().copied()
    }

    /// The names whose time has come. The API server is asked whether their failed writes took effect after all.
    pub(super) fn due(&mut self, link: &Link) -> Vec<Key> {
        let now = Instant::now();
        let names: Vec<Key> = self.due.extract_if(.., |_, time| *time <= now).map(|(name, _)| name).collect();
        let mut answers = true;
        for name in &names {
            if !self.is_unseen(&link.cluster, name) {
                continue;
            }
            self.replaced.entry(name.clone()).or_default().retain(|old| {
                let is_latest = answers.then(|| link.api_server.is_latest(old)).flatten();
                answers = is_latest.is_some();
                is_latest != Some(true)
            });
            if !answers {
                self.back_off(name.clone());
            }
        }
        self.backoffs.retain(|name, _| self.due.contains_key(name) || names.binary_search(name).is_ok());
        names
    }

    #[cfg(test)]
    pub(super) fn is_backing_off(&self) -> bool {
        self.backoffs.keys().any(|name| self.due.contains_key(name))
    }

    fn back_off(&mut self, name: Key) {
        let pause = self.backoffs.entry(name.clone()).or_default().next();
        self.due.insert(name, Instant::now() + pause);
    }
}
