//! The state as plain facts, and their digest.

use super::State;
use crate::model::digest::Sort;
use crate::model::{Digest, Fact, Kind};

impl State {
    /// The digest that a cycle carries. It costs time in proportion to what changed since it was last taken.
    pub fn digest(&mut self) -> Digest {
        let nodes_are_gone = self.nodes_are_gone();
        let hasher = &mut self.hasher;
        let parts = [
            self.objects_digest,
            self.startup_files.digest,
            self.recent_usage.digest(),
            self.run_times.digest(),
            hasher.hash(Sort::Settings, &(self.revision, self.settings)),
            self.workloads.digest(hasher),
            self.classes.digest(&self.queues, hasher),
            self.queues.digest(&self.workloads, hasher),
            self.cohort_trees.digest(hasher),
            if nodes_are_gone { hasher.hash(Sort::Settings, &Fact::NodesAreGone) } else { ethnum::U256::ZERO },
        ];
        parts.into_iter().fold(ethnum::U256::ZERO, ethnum::U256::wrapping_add).to_le_bytes()
    }

    /// All that [`State::restore`] needs. Take them between requests, never inside one.
    pub fn facts(&self) -> impl Iterator<Item = Fact> + '_ {
        let State { log, revision: rules, settings, position, .. } = *self;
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
        let trees = self
            .cohort_trees
            .all()
            .iter()
            .map(|cohort_tree| Fact::Tree(cohort_tree.quota.root.clone(), cohort_tree.status.clone()));
        let header = std::iter::once(Fact::Header { log, rules, settings, position });
        let header = header.chain(self.nodes_are_gone().then_some(Fact::NodesAreGone));
        let header = header.chain(self.startup_files.fingerprints.clone().map(Fact::StartupFiles));
        let usage = usage.chain(self.run_times.all().cloned().map(Fact::Runs));
        header.chain(objects).chain(terminating).chain(usage).chain(workloads).chain(classes).chain(sticky).chain(trees)
    }

    fn nodes_are_gone(&self) -> bool {
        self.rules.volcano_uses_nodes && self.volcano.has_had_nodes && self.catalog.all(Kind::Node).len() == 0
    }
}
