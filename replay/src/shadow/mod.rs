//! Where usher would have decided otherwise than the scheduler that it observes.
//!
//! Every finding comes from running the real engine on a copy of a recorded state.

mod admissions;
mod fork;
mod waiting;

use usher_engine::model::Workload;
use usher_engine::{Phase, State};
use usher_manifests::format_time;

use crate::codes::DisagreementKind;
use crate::view::{AdmissionView, view};
use crate::why::joined;
use crate::words::counted;
use crate::{Error, Past, Result, Scope};

const DEFAULT_ADMISSIONS: usize = 50;
const MOST_ADMISSIONS: usize = 1000;

view! {
    pub struct Shadow {
        /// The record at which this was asked.
        pub at: u64,
        pub time: String,
        pub summary: String,
        /// Workloads that the other scheduler leaves Pending.
        pub waiting: u64,
        /// Workloads that hold quota which the other scheduler gave them.
        pub running: u64,
        /// Of those admissions, the ones that were decided again.
        pub compared: u64,
        /// Set if the engine was stopped before it had settled, so that there may be more to admit.
        #[omit]
        pub cut_short: bool,
        /// Gangs that usher would admit come first, the largest before the others.
        pub differences: Vec<Disagreement>,
    }
}

view! {
    pub struct Disagreement {
        /// As `namespace/name`.
        pub workload: String,
        /// `WouldAdmit`, `WouldGrow`, `WouldEvict`, `WouldMove`, `WouldNotAdmit`, `OtherFlavor`, `OtherSize`, `Tighter`
        /// or `Looser`.
        pub reason: DisagreementKind as String,
        pub message: String,
        pub pods: u64,
        /// When it began to wait, or was admitted.
        pub since: String,
        /// The record whose state usher decided on.
        pub at: u64,
        /// What the other scheduler gave it.
        #[omit]
        pub observed: Option<AdmissionView>,
        /// What usher would give it.
        #[omit]
        pub proposed: Option<AdmissionView>,
        /// The workloads that usher would evict or shrink for it.
        #[omit]
        pub evicts: Vec<String>,
    }
}

/// `state` is a state of `past`. `admissions` is how many of the latest admissions to decide again.
pub fn shadow(past: &Past, state: &State, admissions: Option<usize>, scope: &Scope) -> Result<Shadow> {
    let most = admissions.unwrap_or(DEFAULT_ADMISSIONS);
    if most > MOST_ADMISSIONS {
        let problem = format!("{most} is more than {MOST_ADMISSIONS}");
        return Err(Error::invalid("admissions", problem, "ask at earlier positions for older ones"));
    }
    let (mut differences, cut_short) = waiting::differences(state, scope);
    let second_look = admissions::decide_again(past, state, most, scope)?;
    differences.extend(second_look.differences);
    let position = state.position();
    let mut shadow = Shadow {
        at: position.seq,
        time: format_time(position.time),
        summary: String::new(),
        waiting: fork::visible(state, scope).filter(|live| live.status().phase() == Phase::Pending).count() as u64,
        running: second_look.running,
        compared: second_look.compared,
        cut_short,
        differences,
    };
    shadow.summary = summary(&shadow, state.settings().observe);
    Ok(shadow)
}

fn summary(shadow: &Shadow, observes: bool) -> String {
    if !observes && shadow.running == 0 && shadow.differences.is_empty() {
        return "This log observes no other scheduler, so there is nothing to compare.".to_owned();
    }
    let of = |reasons: &'static [DisagreementKind]| {
        shadow.differences.iter().filter(|found| reasons.contains(&found.reason))
    };
    let admitted = of(&[DisagreementKind::WouldAdmit]).count() as u64;
    let gangs = match of(&[DisagreementKind::WouldAdmit]).filter(|found| found.pods > 1).count() as u64 {
        0 => String::new(),
        gangs => format!(" ({})", counted(gangs, "gang")),
    };
    let disturbed = of(&[DisagreementKind::WouldEvict, DisagreementKind::WouldMove]).count() as u64;
    let grown = of(&[DisagreementKind::WouldGrow]).count() as u64;
    let otherwise = shadow.differences.len() as u64 - admitted - grown - disturbed;
    let parts = [
        Some(format!("admit {admitted}{gangs} of {}", counted(shadow.waiting, "waiting workload"))),
        (grown > 0).then(|| format!("grow {}", counted(grown, "running workload"))),
        (disturbed > 0).then(|| format!("evict or move {}", counted(disturbed, "running workload"))),
        Some(format!("decide {otherwise} of {} otherwise", counted(shadow.compared, "compared admission"))),
    ];
    format!("usher would {}.", joined(parts.into_iter().flatten()))
}

impl Disagreement {
    fn about(workload: &Workload, (reason, message): (DisagreementKind, String)) -> Disagreement {
        Disagreement {
            workload: workload.key.to_string(),
            reason,
            message,
            pods: workload.spec.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum(),
            ..Disagreement::default()
        }
    }
}
