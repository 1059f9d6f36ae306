use axum::http::Method;
use usher_engine::model::{Key, Kind};
use usher_replay::query::Assignments;
use usher_replay::view::WorkloadView;

use super::{Client, Payload, Result, path};
use crate::wire::{AssignmentsQuery, Claim, Guard};

impl Client {
    pub fn assignments(&self, query: &AssignmentsQuery) -> Result<Assignments> {
        self.get("/v1/assignments", query, None)
    }

    pub fn claim(&self, key: &Key, claim: &Claim) -> Result<WorkloadView> {
        self.signal(key, "claim", claim)
    }

    pub fn renew(&self, key: &Key, guard: &Guard) -> Result<()> {
        self.fetch(Method::POST, &format!("{}/renew", path(Kind::Workload, key)), Payload::json(guard)).map(drop)
    }

    pub fn lapsed(&self, key: &Key, guard: &Guard) -> Result<WorkloadView> {
        self.signal(key, "lapsed", guard)
    }
}
