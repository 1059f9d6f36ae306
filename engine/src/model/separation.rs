//! What keeps pods apart: host ports, required anti-affinity and exclusive topology, and the labels that those select.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Labels, Name, Selector};

/// It is kept beside a pod's template and not in it, since the pods of one PodSet may differ in their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Separation {
    /// Those that all the pods have.
    pub labels: Labels,
    /// The keys of the labels in which they differ, in order.
    pub varying_labels: Vec<Name>,
    /// In order.
    pub host_ports: Vec<HostPort>,
    pub anti_affinity: Vec<AntiAffinity>,
    pub exclusive: Option<Exclusive>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Protocol,
    /// `None` for every address of the node.
    pub address: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

/// A required term: no pod that it selects may be on a node with the same value of `topology_key`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AntiAffinity {
    pub topology_key: Name,
    pub selector: Selector,
    /// With none, and no selector of namespaces, it is the pod's own.
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    /// Labels that must have the same value as the pod's own, and those that must not.
    pub match_label_keys: Vec<Name>,
    pub mismatch_label_keys: Vec<Name>,
}

/// The pods get one domain, which they share with no other pods of their controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exclusive {
    /// A node label.
    pub level: Name,
    /// For a JobSet, the consecutive ranks that are one Job. `None` for a LeaderWorkerSet, whose group is the workload.
    pub job_size: Option<u32>,
}

impl Separation {
    pub const NONE: &Separation = &Separation {
        labels: Labels::new(),
        varying_labels: Vec::new(),
        host_ports: Vec::new(),
        anti_affinity: Vec::new(),
        exclusive: None,
    };

    /// `None` if it says nothing.
    pub fn stored(self) -> Option<Arc<Separation>> {
        (self != *Separation::NONE).then(|| Arc::new(self))
    }

    /// Whether it keeps other pods away by their labels.
    pub fn selects_pods(&self) -> bool {
        !self.anti_affinity.is_empty() || self.exclusive.is_some()
    }

    /// Whether it keeps any pod away.
    pub fn binds(&self) -> bool {
        self.selects_pods() || !self.host_ports.is_empty()
    }
}

impl Exclusive {
    /// The label that its controller gives to every pod that is kept out.
    pub fn label(&self) -> &'static str {
        if self.job_size.is_some() { JOB_KEY } else { GROUP_KEY }
    }
}

pub(crate) const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";
pub(crate) const GROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
