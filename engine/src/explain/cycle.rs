//! The account of a cycle.

use crate::decide::Decision;
use crate::decide::recorder::HeadAccount;
use crate::model::Effect;
use crate::state::State;

#[derive(Clone, Debug)]
pub struct CycleAccount {
    pub effects: Vec<Effect>,
    /// In the order in which they were handled. A cycle of upkeep has none.
    pub heads: Vec<HeadAccount>,
}

impl State {
    /// The next cycle, with an account of every head.
    pub fn decide_with_account(&self) -> CycleAccount {
        let Decision { effects, heads, .. } = self.decision(true);
        CycleAccount { effects, heads }
    }
}
