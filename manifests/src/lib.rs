//! Kueue, Volcano and Kubernetes objects to and from the types of usher.
//!
//! Only this crate knows the file, line and field that a value came from, so every check that needs no state is
//! here. It knows nothing of the state: references between objects are left for the engine to resolve.

mod entry;
pub mod import;
pub mod limits;
mod names;
mod pod_reports;
mod read;
mod reader;
mod render;
mod report;
mod submission;
mod text;
mod timeline;
mod tree;
mod vocabulary;

pub use names::Names;
pub use pod_reports::read_pod_reports;
pub use read::{Children, JobKind, JobRole, Outline, Unit, is_job_kind};
pub use reader::{Reader, manifest_files};
pub use render::{render_change, render_object, render_pod_reports, render_workload};
pub use report::{Batch, Error, Item, Location, Notice, Skipped, Unlabelled};
pub use submission::{
    Submission, SubmittedClaim, SubmittedPodSet, SubmittedSlice, SubmittedToleration, SubmittedTopologyRequest,
};
pub use text::{
    ParseError, format_amount, format_quantity, format_span, format_time, near_miss, parse_bound, parse_key,
    parse_kind, parse_quantity, parse_span, parse_time, plural,
};
pub use timeline::{Step, Timeline, is_timeline, timeline_line};

type Result<T, E = Error> = std::result::Result<T, E>;
