//! One scheduling cycle, as a pure function of the state.

mod alike;
mod bounds;
pub(crate) mod evaluation;
pub(crate) mod flavors;
pub(crate) mod heads;
pub(crate) mod order;
pub(crate) mod partial;
pub(crate) mod policy;
mod preemption;
mod recharge;
pub(crate) mod recorder;
mod round;
mod upkeep;
pub(crate) mod victim;
pub(crate) mod working_copy;

use crate::model::Effect;
use crate::state::{Idle, State};
use recorder::HeadAccount;
use round::Round;

pub(crate) struct Decision {
    pub(crate) effects: Vec<Effect>,
    pub(crate) idle: Idle,
    pub(crate) steps: u64,
    /// Empty unless it was asked for.
    pub(crate) heads: Vec<HeadAccount>,
}

impl State {
    /// What the next cycle does. With no effects there is no cycle to log.
    pub fn decide(&self) -> Vec<Effect> {
        self.decision(false).effects
    }

    pub(crate) fn decision(&self, recording: bool) -> Decision {
        let mut decision = Decision { effects: Vec::new(), idle: Idle::default(), steps: 0, heads: Vec::new() };
        if self.settings.observe {
            return decision;
        }
        // What running workloads are owed takes a cycle of its own, so that heads see the room as it then is.
        let mut nodes = self.fleet.working_nodes();
        (decision.effects, decision.steps) = (upkeep::effects(self, &mut nodes), nodes.steps());
        if !decision.effects.is_empty() {
            return decision;
        }

        let trees = self.cohort_trees.changed();
        let mut heads = heads::of(self, &trees, &mut decision.idle);
        // Under a policy the time can change what becomes of a head, so no tree that has one is idle.
        let mut busy = Vec::new();
        if self.has_policy() {
            busy.extend(heads.iter().map(|head| head.in_tree.tree));
            decision.effects = policy::select::effects(self, &trees, &mut heads, &mut decision.steps);
            if !decision.effects.is_empty() {
                return decision;
            }
        }

        let mut round = Round::new(self, &trees, recording);
        let mut evaluated: Vec<_> = heads.into_iter().map(|head| round.evaluate(head)).collect();
        order::handle_all(&mut round, &mut evaluated);
        decision.steps += round.steps();
        (decision.effects, decision.heads, decision.idle.trees) = round.close();
        decision.idle.trees.retain(|tree| busy.binary_search(tree).is_err());
        decision.idle.nodes = decision.effects.is_empty();
        decision
    }
}
