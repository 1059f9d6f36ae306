//! Follows a Kubernetes cluster, as a client of usher's REST API. docs/bridge.md is the manual.
//!
//! Nothing here decides, and nothing is stored here. Each step compares the cluster with usher and closes the gap, so
//! a restart needs only the two of them.

mod backoff;
mod cluster;
mod control;
mod error;
mod link;
mod manifest;
mod mirror;
mod record;
mod session;
mod usage;
mod vocabulary;
mod webhook;

use std::path::PathBuf;

use usher_api::Client;
use usher_engine::model::Key;

pub use error::Error;
pub use webhook::webhook;

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Which cluster to follow.
#[derive(Clone, Debug)]
pub struct Options {
    /// Otherwise `KUBECONFIG`, `~/.kube/config` or the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The ConfigMap with Kueue's Configuration.
    pub kueue_config: Key,
}

/// What the bridge controls.
#[derive(Clone, Debug)]
pub struct ControlOptions {
    /// If empty, the namespaces that are labelled for it.
    pub namespaces: Vec<String>,
    /// The ConfigMap with the actions of Volcano's scheduler.
    pub volcano_config: Key,
}

/// Copies a cluster that Kueue runs into usher's log, until a signal comes. It only reads the cluster.
pub fn record(usher: Client, options: &Options) -> Result {
    let sources = cluster::Sources::to_record(options);
    session::Session::open(usher, options, sources)?.run(record::Recorder::default())
}

/// Starts and stops the cluster's Jobs and Pods as usher decides, until a signal comes.
pub fn control(usher: Client, options: &Options, control: &ControlOptions) -> Result {
    let session = session::Session::open(usher, options, cluster::Sources::to_control(options, control))?;
    session.follow_decisions();
    session.run(control::Controller::new(&control.namespaces))
}
