//! One what-if for each of several quotas, or numbers of nodes.

use usher_engine::model::Timestamp;
use usher_manifests::{format_amount, parse_bound};

use super::conditions::{CheckedCondition, Condition};
use super::{AddedNodes, DifferenceCounts, Plan, QuotaEdit, RunSummary, Variant, WhatIfRequest, compare};
use crate::effort::in_parallel;
use crate::history::Moment;
use crate::view::view;
use crate::{Effort, Error, Past, Result, Scope};

const VALUE_LIMIT: i128 = 64;
/// A range with no step is cut into at most this many.
const STEPS: i128 = 8;
const FORM: &str =
    "write QUEUE:[FLAVOR:]RESOURCE=FROM..TO[:STEP] or nodes=FROM..TO[:STEP]; or list the values with commas";

view! {
    pub struct Sweep {
        pub summary: String,
        /// What is varied, such as `nodes like n1`.
        pub over: String,
        /// The fork.
        pub at: Moment,
        /// The ClusterQueues whose workloads are counted; all if it is empty.
        pub queues: Vec<String>,
        /// The rerun with nothing changed.
        pub baseline: RunSummary,
        /// In rising order. More is not always better, so every value is run.
        pub points: Vec<SweepPoint>,
        /// The least value that meets the goal.
        pub least: Option<String>,
        pub notes: Vec<String>,
    }
}

view! {
    pub struct SweepPoint {
        pub value: String,
        /// Beside the baseline.
        pub counts: DifferenceCounts,
        pub what_if: RunSummary,
        /// Each condition of the goal.
        pub goal: Vec<CheckedCondition>,
        /// There is a goal, the run reached its end, and every condition holds.
        pub meets_goal: bool,
    }
}

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn sweep(past: &Past, request: &WhatIfRequest, now: Timestamp, scope: &Scope, effort: &Effort) -> Result<Sweep> {
    let invalid = |problem: &str, hint: &str| Error::invalid("sweep", problem, hint);
    let (what, values) = request
        .sweep
        .as_deref()
        .and_then(|text| text.split_once('='))
        .ok_or_else(|| invalid("it has no values", FORM))?;
    if request.fail_if.is_some() {
        return Err(Error::invalid("failIf", "a sweep has no one outcome to fail on", "give it a goal instead"));
    }
    let (goal, quota) =
        (Condition::list("goal", request.goal.as_deref())?, (what.trim() != "nodes").then(|| QuotaEdit::named(what)));
    let quota =
        quota.map(|quota| quota.ok_or_else(|| invalid("it names neither a quota nor nodes", FORM))).transpose()?;
    let mut request = request.clone();
    let (over, values) = match (&quota, &request.add_nodes) {
        (Some(quota), _) => {
            let is_narrowed = !request.queues.is_empty() || !request.workloads.is_empty();
            request.queues.extend(quota.queue.clone().filter(|_| !is_narrowed));
            (format!("the quota {}", what.trim()), amounts(&quota.resource, values)?)
        }
        (None, Some(added)) => (format!("the number of new nodes like {}", added.like), amounts("nodes", values)?),
        (None, None) => {
            return Err(invalid("it does not say what the nodes are like", "name a node to copy with --like"));
        }
    };
    let at_value = |value: &String| {
        let mut request = request.clone();
        match (&quota, request.add_nodes.take()) {
            (Some(quota), added) => {
                request.quotas.push(QuotaEdit { nominal: Some(value.clone()), ..quota.clone() });
                request.add_nodes = added;
            }
            (None, added) => {
                let count =
                    value.parse().map_err(|_| invalid(&format!("{value} is not a number of nodes to add"), FORM))?;
                request.add_nodes = added.map(|added| AddedNodes { count, ..added });
            }
        }
        Ok(request)
    };
    let requests = values.iter().map(at_value).collect::<Result<Vec<_>>>()?;
    let plan = Plan::of(past, &requests[0], now, scope, effort)?;
    let variants = requests.iter().map(|request| Variant::of(past, request, &plan)).collect::<Result<Vec<_>>>()?;
    effort.progress.begin("sweeping", (1 + variants.len() as u64) * plan.requests());
    let baseline = plan.run(&Variant::default())?;
    plan.focus.check(std::slice::from_ref(&baseline), plan.window.start.seq())?;
    let points = in_parallel(&Vec::from_iter(values.iter().zip(&variants)), |&(value, variant)| {
        let mut run = plan.run(variant)?;
        // A run ends early if all that is left can never start. Those wait for as long as the other run lasts.
        let is_whole = run.cut_after.is_none() && baseline.cut_after.is_none();
        let until = if is_whole { run.ended.max(baseline.ended) } else { run.ended.min(baseline.ended) };
        run.ended = until;
        let counts = DifferenceCounts::of(&compare::differences([&baseline, &run], until, &plan.focus));
        let what_if = RunSummary { out_of_cycles: !is_whole, ..RunSummary::of(&run, &plan.focus) };
        let goal: Vec<_> = goal.iter().map(|condition| condition.check(&counts, &what_if)).collect();
        let meets_goal = is_whole && !plan.is_cut && !goal.is_empty() && goal.iter().all(|condition| condition.holds);
        Ok(SweepPoint { value: value.clone(), counts, what_if, goal, meets_goal })
    })?;
    let least = points.iter().position(|point| point.meets_goal);
    let failing = least.and_then(|least| points[least..].iter().rfind(|point| !point.meets_goal));
    let summary = match (&request.goal, least.map(|least| &points[least].value)) {
        (None, _) => format!("These are the outcomes for {} values of {over}.", points.len()),
        (Some(goal), None) => format!("For {over}, no value that was tried meets {goal}."),
        (Some(goal), Some(least)) => {
            let but = failing.map(|point| format!(", but {} does not", point.value)).unwrap_or_default();
            format!("For {over}, {least} is the least value tried that meets {goal}{but}.")
        }
    };
    let is_cut = plan.is_cut || points.iter().any(|point| point.what_if.out_of_cycles);
    let cut = is_cut.then(|| {
        "A run that reached a server's limit covers less time, and meets no goal; run it with --data or --bundle."
            .to_owned()
    });
    let no_history = plan.script.requests.is_empty().then(|| super::report::NO_HISTORY.to_owned());
    let notes = variants[variants.len() - 1].notes.iter().cloned().chain(cut).chain(no_history).collect();
    let (at, least) = (Moment::of(plan.window.start.position), least.map(|least| points[least].value.clone()));
    Ok(Sweep {
        summary,
        over,
        at,
        queues: request.queues,
        baseline: RunSummary::of(&baseline, &plan.focus),
        points,
        least,
        notes,
    })
}

/// In rising order. If any has a sign, all are changes.
fn amounts(resource: &str, text: &str) -> Result<Vec<String>> {
    let invalid = |problem: String| Error::invalid("sweep", problem, FORM);
    let amount = |text: &str| {
        let (text, unknown) = (text.trim(), || invalid(format!("{text:?} is not an amount of {resource}")));
        let size = parse_bound(resource, text.trim_start_matches(['+', '-'])).ok().and_then(|it| it.amount(resource));
        size.map(|size| i128::from(size) * if text.starts_with('-') { -1 } else { 1 }).ok_or_else(unknown)
    };
    let mut amounts = match text.split_once("..") {
        None => text.split(',').map(amount).collect::<Result<Vec<_>>>()?,
        Some((from, rest)) => {
            let (to, step) = rest.split_once(':').map_or((rest, None), |(to, step)| (to, Some(step)));
            let (from, to, unit) = (amount(from)?, amount(to)?, amount("1")?);
            let even = ((to - from + STEPS * unit - 1) / (STEPS * unit)).max(1) * unit;
            let step = step.map_or(Ok(even), amount)?;
            if from > to || step <= 0 {
                return Err(invalid(format!("{text} does not rise")));
            }
            let steps = (0..=VALUE_LIMIT).map(|nth| from + nth * step).take_while(|&value| value < to);
            steps.chain([to]).collect()
        }
    };
    amounts.sort_unstable();
    amounts.dedup();
    if amounts.len() as i128 > VALUE_LIMIT {
        return Err(Error::invalid("sweep", format!("it has more than {VALUE_LIMIT} values"), "take longer steps"));
    }
    let is_relative = text.contains(['+', '-']) && resource != "nodes";
    let sign = |amount: i128| {
        if amount < 0 {
            "-"
        } else if is_relative {
            "+"
        } else {
            ""
        }
    };
    let size = |amount: i128| {
        if resource == "nodes" { amount.abs().to_string() } else { format_amount(resource, amount.abs()) }
    };
    Ok(amounts.into_iter().map(|amount| format!("{}{}", sign(amount), size(amount))).collect())
}
