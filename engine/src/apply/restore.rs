//! Builds a state from its facts.

use std::sync::Arc;

use crate::model::{Fact, Kind, Status, Workload};
use crate::rules::Rules;
use crate::state::{StartupFiles, State};

impl State {
    /// Builds every index afresh from the facts.
    pub fn restore(facts: impl IntoIterator<Item = Fact>) -> State {
        let mut state = State::default();
        let mut of_indexes = Vec::new();
        for fact in facts {
            match fact {
                Fact::Header { log, rules, settings, position } => {
                    (state.log, state.settings, state.position) = (log, settings, position);
                    state.set_rules(rules);
                }
                Fact::Object(object) => state.set_object(object.kind(), &object.key.clone(), Some(object)),
                Fact::Workload(workload, status) => state.restore_workload(workload, status),
                Fact::Usage(key, usage) => state.recent_usage.set(key, Some(usage), &mut state.hasher),
                Fact::Runs(recent) => state.run_times.insert(recent, &mut state.hasher),
                Fact::Terminating(name, spec) => state.restore_terminating(&name, spec),
                Fact::NodesAreGone => state.volcano.has_had_nodes = true,
                Fact::StartupFiles(fingerprints) => state.startup_files = StartupFiles::of(fingerprints),
                Fact::Class(..) | Fact::Sticky(..) | Fact::Tree(..) => of_indexes.push(fact),
            }
        }
        state.finish_restoring_workloads();
        // The gangs' workloads are among the facts already.
        state.unsettled.gangs.clear();
        state.unsettled.capacity = false;
        state.settle();
        for fact in of_indexes {
            state.restore_on_indexes(fact);
        }
        state
    }

    /// Derives everything again under the new rules, and has every waiting workload tried afresh.
    pub(super) fn switch_rules(&mut self, revision: u32) {
        self.revision = revision;
        if Rules::of(revision) == self.rules {
            return;
        }
        // A verdict is of a class, and the new rules may draw the classes otherwise.
        *self = State::restore(self.facts().filter(|fact| !matches!(fact, Fact::Class(..))));
        let gangs = self.gangs.keys().map(|gang| (gang.clone(), self.position.seq));
        self.unsettled.gangs.extend(gangs);
        self.unsettled.nodes.extend(self.catalog.all(Kind::Node).map(|node| node.key.name.clone()));
        (self.unsettled.from_outside, self.unsettled.wake_all) = (true, true);
        self.cap_grace_periods();
    }

    fn restore_on_indexes(&mut self, fact: Fact) -> Option<()> {
        match fact {
            Fact::Class(workload, verdict) => self.set_verdict(self.workloads.find(&workload)?, verdict),
            Fact::Sticky(queue, workload) => {
                self.queues.set_sticky(self.queues.find(&queue)?, self.workloads.find(&workload));
            }
            Fact::Tree(root, status) => {
                let tree =
                    self.cohort_trees.all().binary_search_by(|cohort_tree| cohort_tree.quota.root.cmp(&root)).ok()?;
                *self.cohort_trees.status_mut(tree) = status;
            }
            _ => {}
        }
        Some(())
    }

    /// [`State::finish_restoring_workloads`] must follow.
    fn restore_workload(&mut self, workload: Arc<Workload>, status: Status) {
        self.unsettled.volcano |= self.volcano.count_workload(None, Some(&workload));
        self.unsettled.detached.push(self.workloads.insert_unordered(workload, status));
    }

    fn finish_restoring_workloads(&mut self) {
        self.workloads.order_keys();
        // Attaching one queue's workloads together keeps its lanes in the processor's cache.
        let mut groups = foldhash::HashMap::default();
        self.unsettled.detached.sort_by_cached_key(|&id| {
            let (Workload { key, spec, .. }, next) = (&*self.workloads[id].workload, groups.len());
            *groups.entry((&key.namespace, spec.terms.queue.name())).or_insert(next)
        });
    }
}
