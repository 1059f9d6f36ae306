use serde_json::Value;
use usher_engine::model::{Admission, Amendment, Body, Cycle, Effect, Input, Kind, Observed, Record, Settings, Signal};
use usher_manifests::{format_span, format_time, render_object, render_workload};
use usher_store::Entry;

use super::{AdmissionView, EvictionView, QuotaView, check_state, outcome};
use crate::codes::{EventKind, ReasonCode};
use crate::lookup::subject;
use crate::{Scope, words};

/// How many effects a cycle's summary names.
const EFFECTS_SUMMARISED: usize = 3;

view! {
    pub struct RecordView {
        pub seq: u64,
        pub time: String,
        /// The chain hash after it.
        pub hash: String,
        /// `Genesis`, `Create`, `Update`, `Delete`, `Adopt`, `Finish`, `Stopped`, `Shrunk`, `Ready`, `Unready`,
        /// `Activate`, `Deactivate`, `Check`, `Pods`, `Claim`, `Lapse`, `Exit`, `Tick`, `Settings`, `Rules` or `Cycle`.
        pub action: EventKind as String,
        #[omit]
        pub sender: Option<String>,
        #[omit]
        pub kind: Option<Kind> as Option<String>,
        #[omit]
        pub namespace: Option<String>,
        #[omit]
        pub name: Option<String>,
        pub summary: String,
        /// The manifest that was created or updated, as far as it is kept.
        #[omit]
        pub object: Option<Value>,
        /// What was adopted.
        #[omit]
        pub admission: Option<AdmissionView>,
        #[omit]
        pub cycle: Option<CycleView>,
    }
}

view! {
    pub struct CycleView {
        pub number: u64,
        pub seq: u64,
        pub time: String,
        /// Of the state after it.
        pub digest: String,
        /// In the order in which they were decided.
        pub effects: Vec<EffectView>,
    }
}

view! {
    pub struct EffectView {
        /// `Admit`, `ScaleUp`, `Place`, `ReplaceNodes`, `Evict`, `Shrink`, `Release`, `Requeue`, `Wait`, `Park`, `Scan`,
        /// `Retry`, `Reserve`, `Unreserve` or `Sample`.
        pub effect: EventKind as String,
        /// As `namespace/name`.
        #[omit]
        pub workload: Option<String>,
        /// The code of a wait or an eviction.
        #[omit]
        pub reason: Option<ReasonCode> as Option<String>,
        pub message: String,
        #[omit]
        pub admission: Option<AdmissionView>,
        #[omit]
        pub eviction: Option<EvictionView>,
        /// Of the workload that gets `admission`. Only a watch gives these two.
        #[omit]
        pub uid: Option<String>,
        #[omit]
        pub attempt: Option<u32>,
    }
}

view! {
    /// A logged cycle, decided again from the state before it.
    pub struct ReplayView {
        /// The effects and the digest of the resulting state are the same, bit for bit.
        pub identical: bool,
        pub recorded: CycleView,
        pub replayed: CycleView,
        pub before: StateBefore,
    }
}

view! {
    pub struct StateBefore {
        pub seq: u64,
        pub digest: String,
        /// That have not finished.
        pub workloads: u64,
        /// The queues that the cycle concerned, and the cohorts above them.
        pub quotas: Vec<QuotaView>,
    }
}

view! {
    pub struct SettingsView {
        /// No cycles run, and another scheduler's decisions are adopted.
        pub observe: bool,
        /// An evicted workload keeps its quota past its grace period, until it is reported stopped.
        pub wait_for_stop: bool,
        /// The longest grace period that is honoured; `10m` if left out.
        #[omit]
        pub max_grace_period: Option<String>,
        /// A runner reports on the pods of each job and gang.
        #[omit]
        pub track_pods: bool,
    }
}

impl RecordView {
    /// A cycle with only some of its effects. `None` if none is left, or it is no cycle.
    pub(crate) fn with_effects(mut self, keep: impl Fn(&EffectView) -> bool) -> Option<RecordView> {
        let cycle = self.cycle.as_mut()?;
        cycle.effects.retain(keep);
        self.summary = cycle.summary();
        (!cycle.effects.is_empty()).then_some(self)
    }

    /// `None` if it concerns only what the reader may not see.
    pub fn of(entry: &Entry, scope: &Scope) -> Option<RecordView> {
        let record = &entry.record;
        let base = RecordView {
            seq: record.seq,
            time: format_time(record.time),
            hash: hex::encode(entry.hash),
            ..RecordView::default()
        };
        let view_of = |action: EventKind, summary: String| RecordView { action, summary, ..base };
        let (input, envelope) = match &record.body {
            Body::Genesis { log, rules } => {
                return Some(view_of(
                    EventKind::Genesis,
                    format!("log {} begins, under rules {rules}", hex::encode(log)),
                ));
            }
            Body::Cycle(cycle) => {
                let view = CycleView::of(record, cycle, scope);
                return (!view.effects.is_empty())
                    .then(|| RecordView { cycle: Some(view.clone()), ..view_of(EventKind::Cycle, view.summary()) });
            }
            Body::Input { input, envelope } => (input, envelope),
        };
        let about = subject(input);
        if about.is_some_and(|(kind, key)| !scope.sees(kind, key)) {
            return None;
        }
        let (action, verb) = describe(input, envelope.creates);
        Some(RecordView {
            sender: Some(envelope.sender.to_string()).filter(|sender| !sender.is_empty()),
            kind: about.map(|(kind, _)| kind),
            namespace: about.map(|(_, key)| key.namespace.to_string()).filter(|namespace| !namespace.is_empty()),
            name: about.map(|(_, key)| key.name.to_string()),
            object: match input {
                Input::Apply(object) => Some(render_object(object)),
                Input::Submit(workload) => Some(render_workload(workload)),
                _ => None,
            },
            admission: if let Input::Adopt { observed, .. } = input {
                observed.admission.as_ref().map(AdmissionView::of)
            } else {
                None
            },
            ..view_of(action, about.map_or_else(|| verb.clone(), |(kind, key)| format!("{kind} {key} {verb}")))
        })
    }
}

impl CycleView {
    pub(crate) fn of(record: &Record, cycle: &Cycle, scope: &Scope) -> CycleView {
        let seen =
            cycle.effects.iter().filter(|effect| effect.workload().is_none_or(|key| scope.sees(Kind::Workload, key)));
        let effects = seen.map(|effect| EffectView::of(effect, scope)).collect();
        CycleView {
            number: cycle.number,
            seq: record.seq,
            time: format_time(record.time),
            digest: hex::encode(cycle.digest),
            effects,
        }
    }

    fn summary(&self) -> String {
        let mut notable: Vec<&EffectView> = self.effects.iter().collect();
        notable.sort_by_key(|effect| {
            (effect.effect == EventKind::Scan, effect.admission.is_none() && effect.eviction.is_none())
        });
        let brief = |effect: &&EffectView| {
            let parts = [
                Some(effect.effect.as_str().to_lowercase()),
                effect.workload.clone(),
                effect.reason.as_ref().map(|code| format!("({code})")),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
        };
        let mut parts: Vec<String> = notable.iter().take(EFFECTS_SUMMARISED).map(brief).collect();
        parts.extend((notable.len() > parts.len()).then(|| format!("{} more", notable.len() - parts.len())));
        format!("cycle {}: {}", self.number, parts.join(", "))
    }
}

impl EffectView {
    pub(crate) fn of(effect: &Effect, scope: &Scope) -> EffectView {
        let workload = effect.workload().map(|key| scope.name(key));
        let plain =
            |effect: EventKind, message: String| EffectView { effect, workload, message, ..EffectView::default() };
        let granting = |view: EffectView, admission: &Admission| EffectView {
            admission: Some(AdmissionView::of(admission)),
            ..view
        };
        match effect {
            Effect::Admit { admission, checks, .. } => {
                let pending =
                    if checks.is_empty() { String::new() } else { format!(", once {} is ready", checks.join(" and ")) };
                granting(plain(EventKind::Admit, format!("{}{pending}", grant(admission))), admission)
            }
            Effect::Amend { admission, why, .. } => {
                let (effect, what) = match why {
                    Amendment::ScaledUp => (EventKind::ScaleUp, "grows to"),
                    Amendment::ScaledUpOnceChecked => {
                        (EventKind::ScaleUp, "grows, once its admission checks are ready, to")
                    }
                    Amendment::Recharged => (EventKind::Recharge, "is charged for its pods as they really are:"),
                    Amendment::PlacedAfterChecks => (EventKind::Place, "is placed:"),
                    Amendment::NodesReplaced => (EventKind::ReplaceNodes, "moves the pods of failed nodes, and keeps"),
                };
                granting(plain(effect, format!("{what} {}", grant(admission))), admission)
            }
            Effect::Evict { eviction, .. } => {
                let view = EvictionView::of(eviction, scope);
                EffectView {
                    reason: Some(view.reason.clone()),
                    eviction: Some(view.clone()),
                    ..plain(EventKind::Evict, view.message)
                }
            }
            Effect::Shrink(shrink) => {
                let view = EvictionView::of(&shrink.eviction, scope);
                let left = shrink
                    .running
                    .iter()
                    .map(|(pod_set, &pods)| format!("{pod_set} to {}", words::counted(pods, "pod")));
                let message =
                    format!("shrinks {}: {}", crate::history::some_of(&left.collect::<Vec<_>>()), view.message);
                EffectView {
                    reason: Some(view.reason.clone()),
                    eviction: Some(view),
                    ..plain(EventKind::Shrink, message)
                }
            }
            Effect::Release { .. } => {
                plain(EventKind::Release, "the quota of its pods that are not to run is taken back".to_owned())
            }
            Effect::Requeue { .. } => plain(EventKind::Requeue, "its back-off is over".to_owned()),
            Effect::Wait { reason, wait_mode, .. } => {
                let (code, message) = words::wait_reason(*reason);
                let effect = if wait_mode.parks() { EventKind::Park } else { EventKind::Wait };
                EffectView { reason: Some(code), ..plain(effect, message) }
            }
            Effect::Scan { positions, .. } => {
                let next = positions.first().map_or(0, |position| position.flavor) + 1;
                plain(EventKind::Scan, format!("its next search starts at flavor {next}"))
            }
            Effect::Retry(_) => plain(EventKind::Retry, "is tried again".to_owned()),
            Effect::Reserve(reserve) => plain(
                EventKind::Reserve,
                format!("has room held for it, for a start that is expected at {}", format_time(reserve.start)),
            ),
            Effect::Unreserve(unreserve) => {
                let message = match unreserve.not_before {
                    Some(_) => "has no room held for it: nothing that is expected to end would free enough",
                    None => "no longer has room held for it",
                };
                plain(EventKind::Unreserve, message.to_owned())
            }
            Effect::Sample => plain(EventKind::Sample, "the usage of LocalQueues is sampled".to_owned()),
        }
    }
}

impl From<Settings> for SettingsView {
    fn from(Settings { observe, wait_for_stop, max_grace, track_pods }: Settings) -> SettingsView {
        SettingsView { observe, wait_for_stop, max_grace_period: max_grace.map(format_span), track_pods }
    }
}

/// "4 pods in research on h100, on 2 nodes".
pub(crate) fn grant(admission: &Admission) -> String {
    let pods: u64 = admission.pod_sets.iter().map(|held| u64::from(held.count)).sum();
    let mut flavors: Vec<&str> =
        admission.pod_sets.iter().flat_map(|held| &held.charges).map(|charge| charge.flavor.as_str()).collect();
    flavors.sort_unstable();
    flavors.dedup();
    flavors.retain(|flavor| !crate::volcano::is_flavor(flavor));
    let runs = admission.placements().flat_map(|placement| &placement.runs).filter(|run| !run.done);
    let nodes: std::collections::BTreeSet<_> =
        runs.map(|run| if run.node.is_empty() { run.domain().join("/") } else { run.node.to_string() }).collect();
    let mut text = format!("{} in {}", words::counted(pods, "pod"), admission.cluster_queue);
    if !flavors.is_empty() {
        text += &format!(" (flavor {})", flavors.join(", "));
    }
    match nodes.first() {
        Some(only) if nodes.len() == 1 => format!("{text} on {only}"),
        Some(_) => format!("{text} on {} nodes", nodes.len()),
        None => text,
    }
}

/// The action's code, and the words that follow the object's name.
pub(crate) fn describe(input: &Input, creates: bool) -> (EventKind, String) {
    let (action, verb) = match input {
        Input::Submit(workload) if creates => {
            return (EventKind::Create, format!("submitted to {}", workload.spec.terms.queue.name()));
        }
        Input::Apply(_) if creates => (EventKind::Create, "created"),
        Input::Apply(_) | Input::Submit(_) => (EventKind::Update, "updated"),
        Input::Delete { .. } => (EventKind::Delete, "deleted"),
        Input::Adopt { observed, .. } => return (EventKind::Adopt, adopted(observed)),
        Input::Signal { signal, .. } => match signal {
            Signal::Finish(how) => return (EventKind::Finish, format!("finished: {}", outcome(*how))),
            Signal::Stopped => (EventKind::Stopped, "stopped"),
            Signal::Shrunk(_) => (EventKind::Shrunk, "stopped the pods that it was told to give up"),
            Signal::Pods(reports) => return (EventKind::Pods, words::pod_reports(reports)),
            Signal::Claim(lease) => return (EventKind::Claim, words::claim(lease)),
            Signal::Lapsed => (EventKind::Lapse, "lost its runner, which fell silent"),
            Signal::Exited(exit) => return (EventKind::Exit, words::exit(exit)),
            Signal::Ready(true) => (EventKind::Ready, "is ready"),
            Signal::Ready(false) => (EventKind::Unready, "is no longer ready"),
            Signal::Activate => (EventKind::Activate, "activated"),
            Signal::Deactivate => (EventKind::Deactivate, "deactivated"),
            Signal::Check { check, state, .. } => {
                return (EventKind::Check, format!("has check {check} {}", check_state(*state)));
            }
        },
        Input::Tick => (EventKind::Tick, "a deadline passed"),
        Input::Settings(Settings { observe: true, .. }) => (EventKind::Settings, "observing another scheduler"),
        Input::Settings(Settings { wait_for_stop: true, .. }) => {
            (EventKind::Settings, "scheduling; evictions last until reported stopped")
        }
        Input::Settings(_) => (EventKind::Settings, "scheduling; evictions last at most their grace period"),
        Input::Rules(rules) => return (EventKind::Rules, format!("rules {rules} from here on")),
        Input::StartupFiles(_) => (EventKind::Settings, "a server started with new or changed files"),
    };
    (action, verb.to_owned())
}

fn adopted(observed: &Observed) -> String {
    match (&observed.admission, observed.finished, &observed.eviction) {
        (_, Some(how), _) => format!("adopted as finished: {}", outcome(how)),
        (Some(_), None, Some(_)) => "adopted as evicting".to_owned(),
        (Some(admission), None, None) => format!("adopted with {}", grant(admission)),
        (None, None, _) => "adopted as pending".to_owned(),
    }
}
