use usher_engine::model::{Key, Kind};
use usher_replay::At;
use usher_replay::why::{CycleHeads, Fixes, Why};

use super::{Client, Result, path};

impl Client {
    pub fn why(&self, key: &Key, at: Option<At>, fixes: Fixes) -> Result<Why> {
        self.get(&format!("{}/why", path(Kind::Workload, key)), &[("fixes", fixes == Fixes::Prove)], at)
    }

    pub fn why_cycle(&self, number: u64) -> Result<CycleHeads> {
        self.get(&format!("/v1/cycles/{number}/why"), &(), None)
    }
}
