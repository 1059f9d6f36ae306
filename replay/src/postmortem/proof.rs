//! Reruns an episode without each suspect, or with each remedy, and ranks them by the harm that goes away.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use usher_engine::model::{Seq, Span};
use usher_store::Target;

use super::episode::{Found, command};
use super::observed::Observed;
use super::remedies::{self, Remedy};
use super::suspects::{self, Suspect};
use super::{Cause, Episode, MeasuredHarm, Proof};
use crate::codes::{CauseKind, EpisodeKind};
use crate::effort::in_parallel;
use crate::history::request_start;
use crate::whatif::{Focus, Harm, Plan, Variant, WhatIfRequest};
use crate::why::duration;
use crate::words::counted;
use crate::{Effort, Error, Past, Result, Scope};

/// So many groups of suspects are tried one by one, and the rest together.
const TRIED_SINGLY: usize = 8;
/// A set this small is trimmed by leaving out each member, if neither half of it will do.
const TRIMMED: usize = 6;
/// A rerun starts at most this many records before the episode. An earlier edit is undone there.
const LEAD: u64 = 200_000;
/// It learns runtimes from the records up to this long after the episode.
const AFTERMATH: Span = Span::hours(24);
/// The records that a server reruns for one post-mortem.
const BUDGET: u64 = 5_000_000;
/// Any change reshuffles the schedule, so a cause must take away this much of the harm.
const PERCENT_GONE: i64 = 30;
/// Beside a stronger cause, it must take away this much.
const PERCENT_BESIDE_ANOTHER: i64 = 50;
/// A part of a set stands for it if it takes away this much of what the set does.
const PERCENT_OF_THE_SET: i64 = 80;
const RECORDS_LISTED: usize = 1000;

pub(super) struct Prover<'a> {
    past: &'a Past,
    observed: &'a Observed,
    scope: &'a Scope,
    effort: &'a Effort,
    records_rerun: AtomicU64,
}

/// The search for one episode's causes.
struct Inquiry<'a> {
    prover: &'a Prover<'a>,
    title: &'a str,
    /// What is counted.
    question: WhatIfRequest,
    focus: Focus,
    /// The episode's first record, and the last that a rerun reads.
    records: (Seq, Seq),
    counts_evictions: bool,
    real: Harm,
    /// By fork.
    baselines: Mutex<BTreeMap<Seq, Option<Harm>>>,
    causes: Vec<Cause>,
    cleared: Vec<Cause>,
    untried: u64,
}

struct Trial {
    request: WhatIfRequest,
    baseline: Harm,
    changed: Harm,
}

impl<'a> Prover<'a> {
    pub(super) fn new(past: &'a Past, observed: &'a Observed, scope: &'a Scope, effort: &'a Effort) -> Prover<'a> {
        Prover { past, observed, scope, effort, records_rerun: AtomicU64::new(0) }
    }

    /// Fills in the causes, the cleared suspects and the notes.
    pub(super) fn explain(&self, episode: &Found, view: &mut Episode, title: &str) -> Result<()> {
        let (past, observed, question) = (self.past, self.observed, episode.question(self.observed));
        let focus = Focus::of(past, &question, observed.end, self.scope)?;
        let mut inquiry = Inquiry {
            prover: self,
            title,
            real: focus.harm(&observed.lifecycles, observed.end),
            question,
            focus,
            records: (view.from, past.history().locate(Target::Time(episode.end + AFTERMATH))?.seq()),
            counts_evictions: !episode.evictions.is_empty(),
            baselines: Mutex::default(),
            causes: Vec::new(),
            cleared: Vec::new(),
            untried: 0,
        };
        match &episode.outage {
            Some(outage) => inquiry.blame_outage(&outage.records)?,
            None => inquiry.try_changes(suspects::groups(observed, episode))?,
        }
        let is_unchanged = inquiry.causes.is_empty();
        for remedies in [remedies::of_load_and_policy, remedies::of_room] {
            if inquiry.causes.is_empty() {
                inquiry.try_remedies(remedies(past, observed, episode)?)?;
            }
        }
        inquiry.conclude(view, is_unchanged);
        Ok(())
    }
}

impl Inquiry<'_> {
    /// The loss is the cause whatever a rerun shows, which tells how much harm it did.
    fn blame_outage(&mut self, records: &[Seq]) -> Result<()> {
        let edits = self.prover.observed.edits.iter().filter(|edit| records.binary_search(&edit.seq).is_ok());
        let loss = [Suspect::Edits(edits.collect())];
        let trial = self.try_sets(&[&loss])?.pop().flatten();
        self.causes.push(self.cause(&loss, trial.as_ref())?);
        Ok(())
    }

    fn try_changes(&mut self, mut groups: Vec<Vec<Suspect>>) -> Result<()> {
        let rest: Vec<Suspect> = groups.drain(TRIED_SINGLY.min(groups.len())..).flatten().collect();
        groups.extend((!rest.is_empty()).then_some(rest));
        let trials = self.try_sets(&groups.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
        // Two changes may each be enough, so that the harm goes only with both.
        if groups.len() > 1 && !trials.iter().flatten().any(|trial| self.explains(trial)) {
            let all = groups.concat();
            if let Some(trial) = self.try_sets(&[&all])?.pop().flatten().filter(|trial| self.explains(trial)) {
                return self.judge(all, Some(trial));
            }
        }
        groups.into_iter().zip(trials).try_for_each(|(group, trial)| self.judge(group, trial))
    }

    /// Clears a set, or narrows it to the part that is to blame.
    fn judge(&mut self, mut set: Vec<Suspect>, trial: Option<Trial>) -> Result<()> {
        let Some(mut trial) = trial else { return Ok(()) };
        if !self.explains(&trial) {
            self.cleared.push(self.cause(&set, Some(&trial))?);
            return Ok(());
        }
        let enough = self.gone(&trial) * PERCENT_OF_THE_SET / 100;
        let stands_for_it = |inquiry: &Self, part: &Trial| inquiry.explains(part) && inquiry.gone(part) >= enough;
        if set.len() > 1 {
            let halves = <[_; 2]>::from(set.split_at(set.len() / 2));
            let trials = self.try_sets(&halves)?;
            if trials.iter().flatten().any(|half| stands_for_it(self, half)) {
                return halves.into_iter().zip(trials).try_for_each(|(half, trial)| self.judge(half.to_vec(), trial));
            }
        }
        for index in (0..set.len()).rev().filter(|_| set.len() <= TRIMMED).collect::<Vec<_>>() {
            let others = [&set[..index], &set[index + 1..]].concat();
            let fewer = if set.len() > 2 { self.try_sets(&[&others])?.pop().flatten() } else { None };
            if let Some(fewer) = fewer.filter(|fewer| stands_for_it(self, fewer)) {
                (set, trial) = (others, fewer);
            }
        }
        self.causes.push(self.cause(&set, Some(&trial))?);
        Ok(())
    }

    fn try_remedies(&mut self, remedies: Vec<Remedy>) -> Result<()> {
        let trials = self.try_all(remedies.iter().map(|remedy| (remedy.request.clone(), remedy.from)).collect())?;
        for (Remedy { kind, records, message, doubt, how, .. }, trial) in remedies.into_iter().zip(trials) {
            let Some(trial) = trial else { continue };
            let (records, proof) = (records.into_iter().take(RECORDS_LISTED).collect(), Some(self.proof(&trial, &how)));
            match self.explains(&trial) {
                true => self.causes.push(Cause { kind, records, message, proof }),
                false => self.cleared.push(Cause { kind, records, message: doubt, proof }),
            }
        }
        Ok(())
    }

    fn conclude(mut self, view: &mut Episode, is_unchanged: bool) {
        let strength = |cause: &Cause| cause.proof.as_ref().map(|proof| proof.percent_gone);
        self.causes.sort_by_key(|cause| Reverse(strength(cause)));
        let least = self.causes.first().and_then(strength).map(|strongest| strongest.min(PERCENT_BESIDE_ANOTHER));
        self.cleared.extend(self.causes.extract_if(.., |cause| strength(cause) < least));
        self.cleared.sort_by_key(|cause| Reverse(strength(cause)));
        if self.untried > 0 {
            let (count, remedy) = (counted(self.untried, "rerun"), "with --data or --bundle there is no limit");
            let why = "a run with no change did not repeat half of the harm, or a limit was reached";
            view.notes.push(format!("{count} proved nothing: {why}; {remedy}."));
        }
        match self.causes.first() {
            Some(_) if view.kind == EpisodeKind::LostCapacity => {}
            Some(cause) if is_unchanged => {
                view.summary += &format!(" No edit or failure explains it: {}.", cause.message)
            }
            Some(cause) if self.causes.len() > 1 => {
                view.summary += &format!(" The strongest of {} causes: {}.", self.causes.len(), cause.message)
            }
            Some(cause) => view.summary += &format!(" The cause: {}.", cause.message),
            None if self.untried > 0 => view.summary += " Its cause could not be proved.",
            None => view.summary += " No edit or failure explains it, and no remedy that was tried takes it away.",
        }
        (view.causes, view.cleared) = (self.causes, self.cleared);
    }

    fn try_sets(&mut self, sets: &[&[Suspect]]) -> Result<Vec<Option<Trial>>> {
        let request = |set: &&[Suspect]| (suspects::without(set, self.prover.observed), suspects::records(set)[0]);
        self.try_all(sets.iter().map(request).collect())
    }

    /// Each change comes with the first record that it would alter.
    fn try_all(&mut self, changes: Vec<(WhatIfRequest, Seq)>) -> Result<Vec<Option<Trial>>> {
        let progress = &self.prover.effort.progress;
        progress.begin(format!("{}: rerunning", self.title), 0);
        let trials = in_parallel(&changes, |(change, from)| self.rerun(change, *from))?;
        self.untried += trials.iter().filter(|trial| trial.is_none()).count() as u64;
        Ok(trials)
    }

    fn rerun(&self, change: &WhatIfRequest, from: Seq) -> Result<Option<Trial>> {
        let (Prover { past, observed, scope, effort, records_rerun }, (begins, last)) = (self.prover, self.records);
        let dropped = change.drop.iter().map(|records| records.first);
        let from = dropped.fold(from.max(begins.saturating_sub(LEAD)), Seq::min).min(begins);
        let fork = request_start(past.history(), from.saturating_sub(1).max(past.history().first()?.seq()))?;
        let WhatIfRequest { since, until, queues, workloads, .. } = self.question.clone();
        let [at, to] = [fork.max(1), last].map(|seq| Some(seq.to_string()));
        let request = WhatIfRequest { at, to, since, until, queues, workloads, ..change.clone() };
        if records_rerun.fetch_add(last - fork, Relaxed) > BUDGET && !effort.is_local {
            return Ok(None);
        }

        let run = || -> Result<_> {
            let plan = Plan::of(past, &request, observed.end, scope, effort)?;
            let harm = |variant| -> Result<_> {
                let run = plan.run(variant)?;
                Ok((run.cut_after.is_none() && plan.reaches_its_end())
                    .then(|| self.focus.harm(&run.lifecycles, run.ended)))
            };
            let baselines = || self.baselines.lock().unwrap_or_else(PoisonError::into_inner);
            let (unchanged, known) = (Variant::default(), baselines().get(&fork).copied());
            effort.progress.expect((1 + u64::from(known.is_none())) * plan.requests());
            let baseline = known.map_or_else(|| harm(&unchanged), Ok)?;
            baselines().insert(fork, baseline);
            let Some(baseline) = baseline.filter(|it| self.measure(*it) >= self.measure(self.real).div_ceil(2)) else {
                return Ok(None);
            };
            Ok(harm(&plan.changed)?.map(|changed| (baseline, changed)))
        };
        match run() {
            Ok(harms) => Ok(harms.map(|(baseline, changed)| Trial { request, baseline, changed })),
            // The fork refuses this change, as when an edit cannot be undone alone.
            Err(Error::Rejected(_) | Error::Invalid { .. } | Error::Manifest(_) | Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn measure(&self, harm: Harm) -> u64 {
        if self.counts_evictions { harm.evictions } else { harm.waited.0 }
    }

    /// As a percentage, rounded towards none.
    fn gone(&self, trial: &Trial) -> i64 {
        let [baseline, changed] = [trial.baseline, trial.changed].map(|harm| i128::from(self.measure(harm)));
        i64::try_from((baseline - changed) * 100 / baseline.max(1)).unwrap_or(i64::MIN)
    }

    /// A small count must also fall by more than chance would move it: by two thirds, or 1.5 times its square root.
    fn explains(&self, trial: &Trial) -> bool {
        let (was, is) = (trial.baseline.evictions, trial.changed.evictions);
        let is_beyond_chance = 3 * is <= was || (2 * was.saturating_sub(is)).pow(2) >= 9 * was;
        self.gone(trial) >= PERCENT_GONE && (is_beyond_chance || !self.counts_evictions)
    }

    fn cause(&self, set: &[Suspect], trial: Option<&Trial>) -> Result<Cause> {
        let (kind, message) = suspects::describe(self.prover.past, set)?;
        let how = if set.len() == 1 || kind == CauseKind::Rules { "without it" } else { "without them" };
        let records = suspects::records(set).into_iter().take(RECORDS_LISTED).collect();
        Ok(Cause { kind, records, message, proof: trial.map(|trial| self.proof(trial, how)) })
    }

    fn proof(&self, trial: &Trial, how: &str) -> Proof {
        let Trial { request, baseline, changed } = trial;
        let (measure, message) = match (self.counts_evictions, [baseline, changed].map(|harm| duration(harm.waited))) {
            (true, _) => (
                "Evictions",
                format!("{how}, the evictions of that period go from {} to {}", baseline.evictions, changed.evictions),
            ),
            (false, [was, is]) => ("Waiting", format!("{how}, the time waited in that period goes from {was} to {is}")),
        };
        let [baseline, what_if] =
            [baseline, changed].map(|it| MeasuredHarm { evictions: it.evictions, waited_ms: it.waited.0 });
        let mut body = serde_json::json!(request);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != false && *value != serde_json::json!([]));
        }
        let command = command(words(request).iter().map(String::as_str));
        Proof {
            measure: measure.to_owned(),
            baseline,
            what_if,
            percent_gone: self.gone(trial),
            message,
            request: body,
            command,
        }
    }
}

/// The command line of a what-if that a post-mortem makes.
fn words(request: &WhatIfRequest) -> Vec<String> {
    let mut words = vec!["whatif".to_owned()];
    let mut flag = |name: &str, value: Option<String>| {
        words.extend(value.into_iter().flat_map(|value| [format!("--{name}"), value]))
    };
    let list = |items: Vec<String>| Some(items.join(",")).filter(|text| !text.is_empty());
    flag("undo", list(request.undo.iter().map(ToString::to_string).collect()));
    flag("drop", list(request.drop.iter().map(ToString::to_string).collect()));
    flag("drop-queue", request.drop_queue.clone());
    flag("rules", request.rules.map(|rules| rules.to_string()));
    for quota in &request.quotas {
        let (queue, flavor) = (quota.queue.as_deref().unwrap_or_default(), quota.flavor.as_deref().unwrap_or_default());
        let setting = |value: &String| format!("{queue}:{flavor}:{}={value}", quota.resource);
        flag("quota", quota.nominal.as_ref().map(setting));
        flag("borrowing-limit", quota.borrowing_limit.as_ref().map(setting));
        flag("lending-limit", quota.lending_limit.as_ref().map(setting));
    }
    if let Some(added) = &request.add_nodes {
        flag("add-nodes", Some(added.count.to_string()));
        flag("like", Some(added.like.clone()));
        flag("for", added.owner.clone());
    }
    for (name, value) in
        [("at", &request.at), ("to", &request.to), ("since", &request.since), ("until", &request.until)]
    {
        flag(name, value.clone());
    }
    flag("queue", list(request.queues.clone()));
    flag("workload", list(request.workloads.clone()));
    words.splice(1..1, request.policy.then(|| "--policy".to_owned()));
    words
}
