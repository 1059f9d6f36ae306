//! A testbed that several cases share in turn, each with a namespace, a rack and a queue of its own.

use std::ops::Deref;

use serde_json::json;
use usher_engine::model::{Key, Kind};
use usher_replay::query::ListQuery;

use super::objects::*;
use super::process::{Process, until};
use super::testbed::{IN_STEP, Testbed};

/// The bridge stops before its testbed.
pub(super) struct Site {
    bridge: Process,
    testbed: Testbed,
    /// The namespace, the rack and the queue of the present case.
    pub(super) case: &'static str,
    crashes: usize,
}

impl Site {
    pub(super) fn new() -> Site {
        Site::on(Testbed::new(&[], 0), "")
    }

    /// The bridge and the webhook both get these flags.
    pub(super) fn on(testbed: Testbed, flags: &str) -> Site {
        let testbed = testbed.with_webhook_given(flags);
        testbed.hand_over("a");
        let mut bridge = testbed.start_bridge(&format!("control {flags}"), "usher-control");
        bridge.wait_for(IN_STEP);
        Site { bridge, testbed, case: "", crashes: 0 }
    }

    /// With nodes of so many GPUs, named `case-n1` and so on, and a queue of so many GPUs and CPUs.
    pub(super) fn case(&mut self, case: &'static str, nodes: &[u32], quota: u32) -> &mut Site {
        eprintln!("case {case}");
        self.case = case;
        self.hand_over(case);
        let names: Vec<_> = (1..=nodes.len()).map(|number| format!("{case}-n{number}")).collect();
        names.iter().zip(nodes).for_each(|(name, &gpus)| drop(self.api.create(&node(name, gpus))));
        let mut queue = cluster_queue(case, "h100", quota);
        let resources = json!([
            {"name": GPU, "nominalQuota": quota},
            {"name": "cpu", "nominalQuota": quota},
            {"name": "memory", "nominalQuota": "1Ti"},
        ]);
        queue["spec"]["resourceGroups"] = json!([{"coveredResources": [GPU, "cpu", "memory"], "flavors": [{"name": "h100", "resources": resources}]}]);
        self.api.create(&queue);
        self.api.create(&local_queue(case, case));
        for name in names {
            until("usher to know the node", || self.usher.object(Kind::Node, &Key::global(&name), None).ok());
        }
        self
    }

    /// The bridge and the server take turns.
    pub(super) fn crash(&mut self) {
        self.crashes += 1;
        let victim = if self.crashes % 2 == 1 { &mut self.bridge } else { &mut self.testbed.server };
        victim.kill();
        victim.start_again();
        until("the server", || self.usher.head(None).ok());
    }

    pub(super) fn used(&self, resource: &str) -> String {
        let quotas = self.usher.quotas(&ListQuery::default(), None).unwrap().items;
        let quota = quotas.into_iter().find(|quota| quota.name == self.case).unwrap();
        quota.resources.into_iter().find(|slot| slot.resource == resource).unwrap().used
    }
}

impl Deref for Site {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.testbed
    }
}
