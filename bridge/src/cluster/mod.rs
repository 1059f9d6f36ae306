//! The Kubernetes side: watches, a cache of what they show, and writes.

mod cache;
mod events;
mod job;
mod kubernetes;
mod lineage;
mod needs;
mod object;
mod pod;
mod request;
mod resource;
mod trim;
mod watch;
mod write;

pub(crate) use cache::{Cluster, Update, WatchEvent};
pub(crate) use job::{Job, Standing};
pub(crate) use kubernetes::{Kubernetes, connect};
pub(crate) use lineage::Traced;
pub(crate) use needs::{Footprint, REQUIRED, on_named_node, read_spec, template_of};
pub(crate) use object::{Object, has_gate, other_gates};
pub(crate) use pod::{Pod, PodOwner, Release};
pub(crate) use request::{TIMEOUT, describe, status_of};
pub(crate) use resource::{Mode, Resource, Served, Sources};
pub(crate) use trim::{items, text};
pub(crate) use watch::discover;
pub(crate) use write::{ApiServer, Edit, Failure, Note, Write};
