//! Which records a what-if leaves out.

use usher_engine::State;
use usher_engine::model::{Body, Input, Key, PodPurpose, Record, Seq, Spec};
use usher_manifests::parse_key;

use super::{Records, WhatIfRequest};
use crate::history::gang_of;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Drops {
    /// In rising order.
    singles: Vec<Seq>,
    pub(super) ranges: Vec<Records>,
    queue: Option<Key>,
}

impl Drops {
    pub(super) fn of(request: &WhatIfRequest) -> Result<Drops> {
        let (singles, ranges): (Vec<Records>, _) = request.drop.iter().partition(|it| it.first == it.last);
        let mut singles: Vec<Seq> = singles.iter().map(|it| it.first).collect();
        singles.sort_unstable();
        let invalid =
            |problem: String| Error::invalid("dropQueue", problem, "give a range to drop, and NAMESPACE/NAME");
        let queue =
            request.drop_queue.as_deref().map(parse_key).transpose().map_err(|error| invalid(error.to_string()))?;
        if queue.is_some() && Vec::is_empty(&ranges) {
            return Err(invalid("it narrows a range, and none is dropped".to_owned()));
        }
        Ok(Drops { singles, ranges, queue })
    }

    pub(super) fn names(&self, seq: Seq) -> bool {
        self.singles.binary_search(&seq).is_ok()
    }

    /// Whether a range takes it, if it is an input and no report.
    pub(super) fn covers(&self, record: &Record, before: &State) -> bool {
        let is_submitted = |queue: &Key| submitted_to(record, before).as_ref() == Some(queue);
        self.ranges.iter().any(|range| range.holds(record.seq)) && self.queue.as_ref().is_none_or(is_submitted)
    }
}

/// The LocalQueue of the workload, PodGroup or member Pod that a record creates.
fn submitted_to(record: &Record, before: &State) -> Option<Key> {
    let Body::Input { input, envelope } = &record.body else { return None };
    let (key, terms) = match input {
        Input::Submit(workload) => (&workload.key, &workload.spec.terms),
        Input::Apply(object) => match &object.spec {
            Spec::PodGroup(group) => (&object.key, &group.terms),
            Spec::Pod(pod) => {
                let PodPurpose::Member(member) = &pod.purpose else { return None };
                let of_gang = || Some(&before.workload(&gang_of(object)?)?.workload().spec.terms);
                (&object.key, member.declared.as_ref().map(|declared| &declared.terms).or_else(of_gang)?)
            }
            _ => return None,
        },
        _ => return None,
    };
    envelope.creates.then(|| Key::new(key.namespace.clone(), terms.queue.name().clone()))
}
