//! Follows a Kubernetes cluster, as a client of usher's REST API. docs/bridge.md is the manual.
//!
//! Nothing here decides, and nothing is stored here. Each step compares the cluster with usher and closes the gap, so
//! a restart needs only the two of them.

mod backoff;
mod certificate;
mod cluster;
mod control;
mod default_queue;
mod error;
mod hold;
mod kueue;
mod link;
mod manifest;
mod mirror;
mod neighbours;
mod options;
mod record;
mod session;
mod usage;
mod vocabulary;
mod webhook;

use usher_api::Client;

pub use certificate::ManagedCertificate;
pub use error::Error;
use error::Result;
pub use options::{CertificateOptions, ControlOptions, Options, WebhookOptions};
pub use webhook::webhook;

/// Copies a cluster that Kueue runs into usher's log, until a signal comes. It only reads the cluster.
pub fn record(usher: Client, options: &Options) -> Result {
    let sources = cluster::Sources::to_record(options);
    session::Session::open(usher, options, sources)?.run(record::Recorder::default())
}

/// Starts and stops the cluster's jobs and Pods as usher decides, until a signal comes.
pub fn control(usher: Client, options: &Options, control: &ControlOptions) -> Result {
    let session = session::Session::open(usher.clone(), options, cluster::Sources::to_control(options, control))?;
    let kueue = kueue::KueueObjects::start(usher, session.kubernetes().clone());
    session.follow_decisions();
    session.run(control::Controller::new(&control.namespaces).showing_in(kueue))
}
