use usher_engine::model::{Key, Kind};
use usher_replay::At;
use usher_replay::query::OccupancyQuery;
use usher_replay::view::{OccupancyView, Page, PendingView, ReservationView, TenantsView};

use super::{Client, Result, path};

impl Client {
    pub fn occupancy(&self, filter: &OccupancyQuery, at: Option<At>) -> Result<OccupancyView> {
        self.get("/v1/occupancy", filter, at)
    }

    pub fn tenants(&self, node: &Key, at: Option<At>) -> Result<TenantsView> {
        self.get(&format!("{}/workloads", path(Kind::Node, node)), &(), at)
    }

    pub fn reservations(&self, at: Option<At>) -> Result<Page<ReservationView>> {
        self.get("/v1/reservations", &(), at)
    }

    pub fn pending(&self, at: Option<At>) -> Result<PendingView> {
        self.get("/v1/pending", &(), at)
    }
}
