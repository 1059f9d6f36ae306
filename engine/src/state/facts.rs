//! The state to and from plain facts, and their digest.

use super::State;
use crate::digest::Sort;
use crate::model::{Digest, Fact, Kind};

impl State {
    /// The digest that a cycle carries. It costs time in proportion to what changed since it was last taken.
    pub fn digest(&mut self) -> Digest {
        let hasher = &mut self.hasher;
        let parts = [
            self.objects_digest,
            self.recent_usage.digest(),
            hasher.hash(Sort::Settings, &(self.rules, self.settings)),
            self.workloads.digest(hasher),
            self.classes.digest(&self.queues, hasher),
            self.queues.digest(&self.workloads, hasher),
            self.forest.digest(hasher),
        ];
        parts.into_iter().fold(ethnum::U256::ZERO, ethnum::U256::wrapping_add).to_le_bytes()
    }

    /// All that [`State::restore`] needs. Take them between requests, never inside one.
    pub fn facts(&self) -> impl Iterator<Item = Fact> + '_ {
        let State { log, rules, settings, position, .. } = *self;
        let key_of = |id| self.workloads[id].key().clone();
        let objects = Kind::ALL.iter().flat_map(|&kind| self.catalog.all(kind)).cloned().map(Fact::Object);
        let terminating = self.queues.in_name_order().filter(|(_, queue)| queue.terminating);
        let terminating =
            terminating.filter_map(|(_, queue)| Some(Fact::Terminating(queue.name.clone(), queue.spec.clone()?)));
        let usage = self.recent_usage.all().map(|(key, usage)| Fact::Usage(key.clone(), usage.clone()));
        let workloads =
            self.workloads.all().map(|(_, entry)| Fact::Workload(entry.workload.clone(), entry.status.clone()));
        let classes =
            self.classes.all().filter_map(move |class| Some(Fact::Class(key_of(class.first.id), class.verdict?)));
        let sticky = self
            .queues
            .in_name_order()
            .filter_map(move |(_, queue)| Some(Fact::Sticky(queue.name.clone(), key_of(queue.sticky?))));
        let trees = self.forest.trees().iter().map(|grove| Fact::Tree(grove.tree.root.clone(), grove.status.clone()));
        let header = std::iter::once(Fact::Header { log, rules, settings, position });
        header.chain(objects).chain(terminating).chain(usage).chain(workloads).chain(classes).chain(sticky).chain(trees)
    }

    /// Builds every index afresh from the facts.
    pub fn restore(facts: impl IntoIterator<Item = Fact>) -> State {
        let mut state = State::default();
        let mut of_indexes = Vec::new();
        for fact in facts {
            match fact {
                Fact::Header { log, rules, settings, position } => {
                    (state.log, state.rules, state.settings, state.position) = (log, rules, settings, position);
                }
                Fact::Object(object) => state.set_object(object.kind(), &object.key.clone(), Some(object)),
                Fact::Workload(workload, status) => state.restore_workload(workload, status),
                Fact::Usage(key, usage) => state.recent_usage.set(key, Some(usage), &mut state.hasher),
                Fact::Terminating(name, spec) => state.restore_terminating(&name, spec),
                Fact::Class(..) | Fact::Sticky(..) | Fact::Tree(..) => of_indexes.push(fact),
            }
        }
        state.finish_restoring_workloads();
        // The gangs' workloads are among the facts already.
        state.unsettled.gangs.clear();
        state.settle();
        for fact in of_indexes {
            state.restore_on_indexes(fact);
        }
        state
    }

    fn restore_on_indexes(&mut self, fact: Fact) -> Option<()> {
        match fact {
            Fact::Class(workload, verdict) => self.set_verdict(self.workloads.find(&workload)?, verdict),
            Fact::Sticky(queue, workload) => {
                self.queues.set_sticky(self.queues.find(&queue)?, self.workloads.find(&workload));
            }
            Fact::Tree(root, status) => {
                let tree = self.forest.trees().binary_search_by(|grove| grove.tree.root.cmp(&root)).ok()?;
                *self.forest.status_mut(tree) = status;
            }
            _ => {}
        }
        Some(())
    }
}
