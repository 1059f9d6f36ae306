//! One readable event for each thing that a record did.

use std::sync::Arc;

use usher_engine::State;
use usher_engine::model::{Body, Effect, Input, Key, Kind, Object, PodPurpose, Record, Signal, Spec, Workload};
use usher_manifests::format_time;

use super::edits::Loss;
use super::fields::{FieldChange, object_changes, workload_changes};
use super::standing::Standing;
use crate::Scope;
use crate::codes::{EventKind, ReasonCode};
use crate::lookup::{preemptor, subject};
use crate::view::{EffectView, describe, view};

/// The most fields that an event lists, and that its message names.
const FIELDS_LISTED: usize = 50;
const FIELDS_NAMED: usize = 3;

view! {
    pub struct Event {
        pub seq: u64,
        pub time: String,
        /// Set if a cycle decided it.
        #[omit]
        pub cycle: Option<u64>,
        #[omit]
        pub sender: Option<String>,
        /// The action of an input (`Create`, `Update`, `Finish`, ...), the effect of a cycle (`Admit`, `Wait`, `Evict`,
        /// ...), `Preempt` for a preemptor, or `Fail` for a node.
        pub event: EventKind as String,
        #[omit]
        pub kind: Option<Kind> as Option<String>,
        /// `name` or `namespace/name`.
        #[omit]
        pub object: Option<String>,
        /// The code of a wait or an eviction.
        #[omit]
        pub reason: Option<ReasonCode> as Option<String>,
        /// Reads on from the object's name.
        pub message: String,
        /// A victim's preemptor, a preemptor's victims, or the workloads on a node that failed.
        #[omit]
        pub related: Vec<String>,
        #[omit]
        pub fields: Vec<FieldChange>,
        /// Set if it stands for several like events, the last of them at `until`.
        #[omit]
        pub count: Option<u64>,
        #[omit]
        pub until: Option<String>,
    }
}

/// An object or a workload as it was before an input.
#[derive(Clone)]
pub(crate) enum Version {
    Object(Arc<Object>),
    Workload(Arc<Workload>),
}

impl Version {
    pub(super) fn held(state: &State, kind: Kind, key: &Key) -> Option<Version> {
        match kind {
            Kind::Workload => state.workload(key).map(|live| Version::Workload(live.workload().clone())),
            _ => state.object(kind, key).cloned().map(Version::Object),
        }
    }

    pub(super) fn written(input: &Input) -> Option<Version> {
        match input {
            Input::Apply(object) => Some(Version::Object(object.clone())),
            Input::Submit(workload) => Some(Version::Workload(workload.clone())),
            _ => None,
        }
    }
}

impl Event {
    pub(super) fn new(record: &Record, event: EventKind, about: Option<(Kind, &Key)>, message: String) -> Event {
        let (cycle, sender) = match &record.body {
            Body::Cycle(cycle) => (Some(cycle.number), None),
            Body::Input { envelope, .. } => (None, Some(&envelope.sender).filter(|sender| !sender.is_empty())),
            Body::Genesis { .. } => (None, None),
        };
        Event {
            seq: record.seq,
            time: format_time(record.time),
            cycle,
            sender: sender.map(ToString::to_string),
            event,
            kind: about.map(|(kind, _)| kind),
            object: about.map(|(_, key)| key.to_string()),
            message,
            ..Event::default()
        }
    }

    /// `None` if the record is no input. `old` is what its subject was before.
    pub(super) fn of_input(record: &Record, old: Option<&Version>) -> Option<Event> {
        let Body::Input { input, envelope } = &record.body else { return None };
        let (mut action, verb) = describe(input, envelope.creates);
        let mut fields = match (old.filter(|_| !envelope.creates), input) {
            (Some(Version::Object(old)), Input::Apply(new)) => object_changes(old, new),
            (Some(Version::Workload(old)), Input::Submit(new)) => workload_changes(old, new),
            _ => Vec::new(),
        };
        let mut message = match input {
            Input::Signal { signal: Signal::Stopped, .. } => "stopped, and gave its quota back".to_owned(),
            _ if fields.is_empty() => verb,
            _ => edit(&fields),
        };
        if matches!(old, Some(Version::Object(old)) if fails(old, input)) && !fields.is_empty() {
            (action, message) = (EventKind::Fail, format!("failed ({message})"));
        }
        fields.truncate(FIELDS_LISTED);
        Some(Event { fields, ..Event::new(record, action, subject(input), message) })
    }

    /// `None` for a scan or a sample, which decide nothing.
    pub(super) fn of_effect(record: &Record, effect: &Effect, before: Standing, scope: &Scope) -> Option<Event> {
        let EffectView { effect: code, reason, message, .. } = EffectView::of(effect, scope);
        let (code, message) = match effect {
            Effect::Scan { .. } | Effect::Retry(_) | Effect::Sample => return None,
            Effect::Admit { checks, .. } if checks.is_empty() => (code, format!("admitted: {message}")),
            Effect::Admit { .. } => (code, format!("reserved quota: {message}")),
            Effect::Evict { .. } => (code, format!("evicted: {message}")),
            Effect::Wait { .. } if before != Standing::NotRunning => {
                (EventKind::Wait, format!("waits to grow: {message}"))
            }
            Effect::Wait { .. } => (
                EventKind::Wait,
                message.strip_prefix("it waits ").map_or(format!("waits: {message}"), |rest| format!("waits {rest}")),
            ),
            Effect::Release { .. } => {
                let message = match before {
                    Standing::NotRunning => "gave its quota back at the end of its grace period",
                    Standing::Adding => "dropped its added pods, which an admission check or its queue refused",
                    Standing::Running | Standing::Shrinking => "shrank at the end of its grace period, and runs on",
                };
                (code, message.to_owned())
            }
            Effect::Requeue { .. } if before != Standing::NotRunning => {
                (code, "asks for its added pods again".to_owned())
            }
            Effect::Requeue { .. } => (code, "was queued again after its back-off".to_owned()),
            Effect::Amend { .. } | Effect::Shrink(_) | Effect::Reserve(_) | Effect::Unreserve(_) => (code, message),
        };
        let related = preemptor(effect).map(|by| scope.name(by)).into_iter().collect();
        let about = effect.workload().map(|key| (Kind::Workload, key));
        Some(Event { reason, related, ..Event::new(record, code, about, message) })
    }

    /// A search through flavors takes several cycles of one instant, and only its last word stands.
    pub(super) fn overrules(&self, earlier: &Event) -> bool {
        earlier.event == EventKind::Wait
            && matches!(self.event, EventKind::Wait | EventKind::Admit | EventKind::ScaleUp)
            && self.time == earlier.time
    }
}

/// What an input did to `state`, in a clause that names its subject.
pub(crate) fn describe_input(record: &Record, state: &State) -> Option<String> {
    let Body::Input { input, .. } = &record.body else { return None };
    let about = subject(input);
    let event = Event::of_input(record, about.and_then(|(kind, key)| Version::held(state, kind, key)).as_ref())?;
    let comma = if event.event == EventKind::Update && !event.fields.is_empty() { "," } else { "" };
    Some(about.map_or(event.message.clone(), |(kind, key)| format!("{kind} {key}{comma} {}", event.message)))
}

/// What a preemption took.
pub(super) fn victim(effect: &Effect, scope: &Scope) -> Option<String> {
    Some(crate::words::victim(effect.workload()?, matches!(effect, Effect::Shrink(_)), scope))
}

pub(crate) fn edit(fields: &[FieldChange]) -> String {
    let mut parts: Vec<String> = fields.iter().take(FIELDS_NAMED).map(|field| field.message.clone()).collect();
    parts.extend((fields.len() > FIELDS_NAMED).then(|| format!("{} more", fields.len() - FIELDS_NAMED)));
    parts.join("; ")
}

/// Whether `input` takes away a node that was fit to run pods.
pub(super) fn fails(old: &Object, input: &Input) -> bool {
    let new = if let Input::Apply(new) = input { Some(&**new) } else { None };
    Loss::between(old, new).is_some_and(Loss::is_failure)
}

/// The workload that a PodGroup or a member Pod is part of.
pub(crate) fn gang_of(object: &Object) -> Option<Key> {
    match &object.spec {
        Spec::PodGroup(_) => Some(object.key.clone()),
        Spec::Pod(pod) => match &pod.purpose {
            PodPurpose::Member(member) => Some(Key::new(object.key.namespace.clone(), member.group.clone())),
            PodPurpose::Outside { .. } => None,
        },
        _ => None,
    }
}
