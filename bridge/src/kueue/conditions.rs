//! A status's list of conditions, which other writers share.

use serde_json::{Value, json};
use usher_engine::model::Timestamp;
use usher_manifests::{format_time, parse_time};

use crate::cluster::items;

pub(super) struct Conditions {
    list: Vec<Value>,
    now: Timestamp,
}

impl Conditions {
    pub(super) fn of(status: &Value, now: Timestamp) -> Conditions {
        Conditions { list: items(&status["conditions"]).to_vec(), now }
    }

    /// Without `since`, it keeps its time unless it has turned.
    pub(super) fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, since: Option<&str>) {
        let status = if holds { "True" } else { "False" };
        let at = self.list.iter().position(|condition| condition["type"] == name);
        let unturned = at.map(|at| &self.list[at]).filter(|old| old["status"] == status);
        let since = since.or(unturned.and_then(|old| old["lastTransitionTime"].as_str()));
        let time = in_seconds(since.and_then(|time| parse_time(time).ok()).unwrap_or(self.now));
        let new =
            json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": time});
        match at {
            Some(at) => self.list[at] = new,
            None => self.list.push(new),
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.list.retain(|condition| condition["type"] != name);
    }

    pub(super) fn into_json(self) -> Value {
        self.list.into()
    }
}

/// The condition, if it is true.
pub(super) fn holding<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == name && condition["status"] == "True")
}

/// A Go client that writes a status back drops any fraction.
pub(super) fn in_seconds(time: Timestamp) -> String {
    format_time(Timestamp(time.0 - time.0.rem_euclid(1000)))
}
