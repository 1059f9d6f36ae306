//! Stories told to the engine through manifests, each with its outcome and its typed reason.

mod harness;

mod bounds;
mod crowds;
mod elastic;
mod fair_sharing;
mod gangs;
mod growth;
mod jobs;
mod life_cycle;
mod nodes;
mod placement;
mod policy;
mod preemption;
mod quota;
mod random;
mod real_pods;
mod references;
mod refusals;
mod separation;
mod sizes;
mod upgrades;
mod volcano;
