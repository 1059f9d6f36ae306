//! One scheduling cycle, as a pure function of the state.

mod account;
mod diagnosis;
mod evaluation;
mod fair_victims;
mod flavors;
mod heads;
mod order;
mod partial;
mod round;
mod upkeep;
mod victims;
mod workbench;

pub use account::*;
pub use diagnosis::{Diagnosis, NeverFits, PlacementTrial, Queued, RoomHolder};
pub use evaluation::PREEMPTION_LOOP_LIMIT;
pub(crate) use upkeep::{grace_deadline, next_upkeep, placing_flavor};

use crate::model::Effect;
use crate::state::{Rest, State};
use round::Round;

pub(crate) struct Decision {
    pub(crate) effects: Vec<Effect>,
    pub(crate) rest: Rest,
    /// Empty unless it was asked for.
    heads: Vec<HeadAccount>,
}

impl State {
    /// What the next cycle does. With no effects there is no cycle to log.
    pub fn decide(&self) -> Vec<Effect> {
        self.decision(false).effects
    }

    /// The same cycle, with an account of every head.
    pub fn decide_with_account(&self) -> CycleAccount {
        let Decision { effects, heads, .. } = self.decision(true);
        CycleAccount { effects, heads }
    }

    pub(crate) fn decision(&self, recording: bool) -> Decision {
        let mut decision = Decision { effects: Vec::new(), rest: Rest::default(), heads: Vec::new() };
        if self.settings.observe {
            return decision;
        }
        // What running workloads are owed takes a cycle of its own, so that heads see the room as it then is.
        let trees = self.forest.restless();
        decision.effects = upkeep::effects(self, &trees);
        if !decision.effects.is_empty() {
            return decision;
        }

        let mut round = Round::new(self, &trees, recording);
        let heads = heads::of(self, &trees, &mut decision.rest);
        let mut contenders: Vec<_> = heads.into_iter().map(|head| round.evaluate(head)).collect();
        order::handle_all(&mut round, &mut contenders);
        (decision.effects, decision.heads, decision.rest.trees) = round.close();
        decision
    }
}
