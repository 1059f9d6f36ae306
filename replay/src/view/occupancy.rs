use crate::codes::ReasonCode;

view! {
    /// How full the nodes are of one resource, rolled up by the levels of one topology.
    pub struct OccupancyView {
        /// Absent if the cluster has none. All nodes are then in one domain.
        #[omit]
        pub topology: Option<String>,
        pub topologies: Vec<String>,
        /// Widest first, and without a last level that is the node itself.
        pub levels: Vec<String>,
        pub resource: String,
        /// All that some node offers.
        pub resources: Vec<String>,
        pub flavors: Vec<String>,
        /// Divide amounts by this for whole units: 1000 for cpu, and otherwise 1.
        pub per_unit: u64,
        /// The domain that was asked for, and then those within it, depth first.
        pub domains: Vec<DomainOccupancy>,
        /// There are too many nodes to list. Ask for a narrower domain.
        #[omit]
        pub nodes_omitted: bool,
        /// Nodes that lack a label of the topology.
        #[omit]
        pub unlabelled_nodes: u64,
        pub at: u64,
    }
}

view! {
    pub struct DomainOccupancy {
        /// A value for each level down to its own. Empty for the whole cluster.
        pub path: Vec<String>,
        pub capacity: u64,
        pub used: u64,
        /// What is unused on nodes that are ready and not cordoned.
        pub free: u64,
        /// The part of `free` that is on nodes in partial use.
        pub fragmented: u64,
        pub node_count: u64,
        /// Ready, not cordoned, and with all of the resource unused.
        pub free_nodes: u64,
        pub failed_nodes: u64,
        pub cordoned_nodes: u64,
        /// Listed in the narrowest domains only.
        #[omit]
        pub nodes: Vec<NodeOccupancy>,
    }
}

view! {
    pub struct NodeOccupancy {
        pub name: String,
        pub capacity: u64,
        /// By admitted workloads, and by pods that something else put there.
        pub used: u64,
        /// It is not ready, or has `taint`.
        #[omit]
        pub failed: bool,
        /// The key of a `NoExecute` taint that no ResourceFlavor names or tolerates.
        #[omit]
        pub taint: Option<String>,
        #[omit]
        pub cordoned: bool,
    }
}

view! {
    /// The workloads that have pods on a node.
    pub struct TenantsView {
        pub items: Vec<Tenant>,
        pub at: u64,
    }
}

view! {
    pub struct Tenant {
        /// As `namespace/name`.
        pub workload: String,
        pub pods: u64,
    }
}

view! {
    /// Pending workloads, counted by what they wait for.
    pub struct PendingView {
        /// The commonest first.
        pub reasons: Vec<PendingReason>,
        pub total: u64,
        pub at: u64,
    }
}

view! {
    pub struct PendingReason {
        pub reason: ReasonCode as String,
        pub count: u64,
        /// The first few in name order, as `namespace/name`.
        pub examples: Vec<String>,
        /// What the first of them is told.
        pub message: String,
    }
}
