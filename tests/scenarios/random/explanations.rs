//! Checks each number and comparison in an answer of `why` against the states that it speaks of.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::Unbounded;
use std::sync::Arc;

use usher_engine::{Live, QuotaHolder, SlotUsage, State};
use usher_manifests::{format_amount, format_span, format_time, parse_key, parse_span};
use usher_replay::why::*;
use usher_replay::{Past, Scope};

use super::dice::{Dice, Features};
use crate::harness::{Admission, Body, Effect, EvictionReason, Input, Key, Phase, Record, Span};

/// Every so many records, each workload is asked about.
const STRIDE: usize = 9;

struct Checker<'a> {
    past: Past,
    records: &'a [Record],
    /// How often each kind of claim was checked.
    seen: &'a mut BTreeMap<&'static str, u32>,
}

#[test]
fn every_number_and_comparison_in_an_answer_agrees_with_the_state() {
    let mut seen = BTreeMap::new();
    for seed in super::seeds().flat_map(|seed| 4 * seed..4 * seed + 4) {
        let with = |rng: &mut fastrand::Rng| {
            let [topology, fair, timers, policy, gangs] = [2, 2, 2, 4, 4].map(|odds| rng.u8(..odds) == 0);
            Features { topology, fair, timers, policy, gangs, ..Features::default() }
        };
        let cluster = Dice::history(seed, with, super::STEPS);
        let past = Past::offline(Arc::new(cluster.stored().history()));
        let mut checker = Checker { past, records: cluster.records(), seen: &mut seen };
        let is_whole =
            |record: &&Record| !matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0);
        for record in cluster.records().iter().filter(is_whole).step_by(STRIDE) {
            let state = checker.past.state_at(record.seq).unwrap();
            for live in state.workloads(Unbounded) {
                let answer = why(&checker.past, &state, &live.workload().key, Fixes::Skip, &Scope::default()).unwrap();
                let checked =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| checker.check(&state, live, &answer)));
                assert!(checked.is_ok(), "seed {seed}, record {}: {answer:#?}", record.seq);
            }
        }
    }
    let claims =
        ["ahead", "holder", "lost", "move", "need", "order", "passed", "root cause", "spared", "victim", "waited"];
    assert!(claims.iter().all(|claim| seen.contains_key(claim)), "{seen:?}");
}

impl Checker<'_> {
    fn check(&mut self, state: &State, live: Live, answer: &Why) {
        assert_eq!((answer.at, answer.state), (state.position().seq, live.status().phase().into()));
        self.current(state, live, &answer.current);
        let Some(recorded) = &answer.recorded else { return };
        recorded.admission.iter().for_each(|why| self.admitted(live, why));
        recorded.eviction.iter().chain(&recorded.shrink).for_each(|why| self.evicted(&live.workload().key, why));
    }

    fn current(&mut self, state: &State, live: Live, current: &WhyCurrent) {
        current.waited.iter().for_each(|waited| self.waited(state, live, waited));
        assert_eq!(current.waited.is_some(), live.status().phase() == Phase::Pending);
        for name in &current.ahead.items {
            let other = named(state, name);
            assert!(other.is_queued() && live.cluster_queue().is_none_or(|own| other.cluster_queue() == Some(own)));
            self.count("ahead");
        }
        for holder in &current.holders.items {
            let other = named(state, &holder.workload);
            let held = charged(&other.holding().unwrap(), Some(&holder.flavor), &holder.resource);
            // What its real pods ask for beyond their template is charged too.
            let has_excess = other.status().reported().is_some_and(|reported| !reported.excess.is_empty());
            assert!(holder.amount == held || has_excess, "it holds {held}");
            assert_eq!(holder.priority, other.status().priority);
            assert_eq!(Some(holder.cluster_queue.as_str()), other.cluster_queue().map(|queue| queue.as_str()));
            self.count("holder");
        }
        current.victims.items.iter().for_each(|victim| self.victim(state, victim));
        current.spared.iter().for_each(|group| self.spared(state, live, group));
        let Some(queue) = live.cluster_queue().and_then(|queue| state.quota_path(queue).into_iter().next()) else {
            return;
        };
        for (flavor, need) in
            current.blockers.iter().flat_map(|it| it.quota.iter().map(move |need| (it.flavor.as_ref().unwrap(), need)))
        {
            let Some(slot) = slot(&queue, flavor, &need.resource) else { continue };
            let stated = [&need.free, &need.used, &need.nominal, &need.maximum].map(String::clone);
            assert_eq!(
                stated,
                [slot.free, slot.used, slot.nominal, slot.ceiling].map(|it| format_amount(&need.resource, it.max(0)))
            );
            if let (Ok(needs), Some(short)) =
                (need.needs.parse::<i128>(), need.short.as_ref().filter(|_| need.resource != "cpu"))
            {
                assert_eq!(*short, (needs - slot.free).to_string());
            }
            self.count("need");
        }
    }

    fn waited(&mut self, state: &State, live: Live, waited: &Waited) {
        let (status, now) = (live.status(), state.position());
        let since = status.last_eviction.as_ref().map_or(status.created, |eviction| eviction.at).min(now.time);
        assert_eq!((&waited.since, waited.waited_ms), (&format_time(since), now.time.since(since).0));
        assert!(waited.message.contains(&in_words(now.time.since(since))));
        self.count("waited");
        // Those of its own queue certainly count, and none that was not admitted does.
        let (mut own, mut all) = (BTreeSet::new(), BTreeSet::new());
        for record in &self.records[status.submitted as usize..now.seq as usize] {
            if let Body::Input { input: Input::Adopt { observed, .. }, .. } = &record.body {
                all.extend(observed.admission.as_ref().map(|_| record.seq));
            }
            let Body::Cycle(cycle) = &record.body else { continue };
            for effect in &cycle.effects {
                let Effect::Admit { workload, admission, .. } = effect else { continue };
                let submitted = self.past.state_at(record.seq).unwrap().workload(workload).unwrap().status().submitted;
                if submitted > status.submitted && self.records[submitted as usize - 1].time > since {
                    all.insert(submitted);
                    own.extend((Some(&admission.cluster_queue) == live.cluster_queue()).then_some(submitted));
                }
            }
        }
        assert!((own.len()..=all.len()).contains(&(waited.passed_by as usize)), "{own:?} to {all:?}");
        (0..waited.passed_by).for_each(|_| self.count("passed"));
    }

    fn admitted(&mut self, live: Live, why: &WhyAdmitted) {
        let (record, before, after) = self.around(why.cycle);
        assert_eq!(why.time, format_time(record.time));
        why.trigger.iter().for_each(|it| assert_eq!(it.time, format_time(self.records[it.seq as usize - 1].time)));
        why.order.iter().for_each(|order| self.order(&before, &live.workload().key, order));
        for head in &why.heads.items {
            let status = named(&before, &head.workload).status();
            assert_eq!((head.priority, &head.queued), (status.priority, &format_time(status.queue_time)));
            head.order.iter().for_each(|order| self.order(&before, &key_of(&head.workload), order));
        }
        for moved in &why.quota {
            let used = |state: &State| {
                let is_it =
                    |it: &QuotaHolder| it.name == moved.name && it.is_cohort == (moved.kind.as_str() == "Cohort");
                let holder = state.quota_holders().find(is_it).unwrap();
                format_amount(
                    &moved.resource,
                    slot(&holder, &moved.flavor, &moved.resource).map_or(0, |slot| slot.used),
                )
            };
            assert_eq!([&moved.used_before, &moved.used_after], [&used(&before), &used(&after)]);
            self.count("move");
        }
    }

    fn order(&mut self, before: &State, own: &Key, order: &Precedence) {
        let (own, other) = (before.workload(own).unwrap().status(), named(before, &order.before).status());
        let holds = match order.message.rsplit(": ").next().unwrap() {
            "it had the higher priority" => own.priority > other.priority,
            "it was submitted earlier" => own.created < other.created,
            "it was submitted first" => own.submitted < other.submitted,
            "an eviction had sent the other to the back of the queue" => {
                other.evictions > 0 && own.queue_time < other.queue_time
            }
            "its victims had stopped to make room for it" => own.claim || own.preemptions > 0,
            _ => return,
        };
        assert!(holds, "{}", order.message);
        self.count("order");
    }

    fn evicted(&mut self, key: &Key, why: &WhyEvicted) {
        let (record, before, _) = self.around(why.cycle);
        let Body::Cycle(cycle) = &record.body else { panic!("not a cycle") };
        let by = |effect: &Effect| match &effect.eviction()?.reason {
            EvictionReason::Preempted { by, .. } => Some(by.to_string()),
            _ => None,
        };
        let own =
            cycle.effects.iter().find(|effect| effect.workload() == Some(key) && effect.eviction().is_some()).unwrap();
        assert_eq!(why.time, format_time(record.time));
        if let Some(preemptor) = &why.preemptor {
            let live = named(&before, &preemptor.workload);
            assert_eq!((Some(&preemptor.workload), preemptor.priority), (by(own).as_ref(), live.status().priority));
            assert_eq!(why.victims.total as usize, cycle.effects.iter().filter(|effect| by(effect) == by(own)).count());
            why.spared.iter().for_each(|group| self.spared(&before, live, group));
        }
        why.victims.items.iter().for_each(|victim| self.victim(&before, victim));
        if let (Some(lost), Effect::Evict { .. }) = (&why.lost, own) {
            let live = before.workload(key).unwrap();
            let ran = record.time.since(live.status().reservation.as_ref().unwrap().admitted_at.unwrap());
            assert_eq!(parse_span(&lost.ran_for).unwrap().0 / 1000, ran.0 / 1000);
            for (resource, seconds) in lost.resource_seconds.iter().filter(|(resource, _)| *resource != "cpu") {
                assert_eq!(
                    *seconds,
                    charged(&live.holding().unwrap(), None, resource).parse::<u64>().unwrap() * ran.0 / 1000
                );
                self.count("lost");
            }
        }
        for (cause, &seq) in why.root_causes.iter().flat_map(|cause| cause.records.iter().map(move |seq| (cause, seq)))
        {
            let blamed = &self.records[seq as usize - 1];
            assert!(
                seq < record.seq
                    && matches!(
                        blamed.body,
                        Body::Input { input: Input::Apply(_) | Input::Delete { .. } | Input::Submit(_), .. }
                    )
            );
            assert!(cause.records.len() > 2 || cause.message.contains(&seq.to_string()));
            self.count("root cause");
        }
    }

    fn victim(&mut self, state: &State, victim: &Victim) {
        let live = named(state, &victim.workload);
        let (holding, since) = (live.holding().unwrap(), live.status().reservation.as_ref().unwrap().admitted_at);
        assert_eq!(
            (victim.priority, victim.cluster_queue.as_str()),
            (live.status().priority, holding.cluster_queue.as_str())
        );
        assert_eq!(victim.ran_for, since.map(|since| in_words(state.position().time.since(since))));
        victim.held.iter().for_each(|(resource, amount)| assert_eq!(*amount, charged(&holding, None, resource)));
        assert!(victim.keeps_pods.is_none_or(|pods| pods < holding.pods()));
        self.count("victim");
    }

    fn spared(&mut self, state: &State, preemptor: Live, group: &SparedGroup) {
        for name in group.workloads.items.iter().filter(|_| group.reason.as_str() == "PriorityNotLower") {
            assert!(named(state, name).status().priority >= preemptor.status().priority, "{name}");
            self.count("spared");
        }
    }

    /// A cycle's record, and the states before and after it.
    fn around(&self, number: u64) -> (Record, Arc<State>, Arc<State>) {
        let record =
            self.records.iter().find(|it| matches!(&it.body, Body::Cycle(cycle) if cycle.number == number)).unwrap();
        (record.clone(), self.past.state_at(record.seq - 1).unwrap(), self.past.state_at(record.seq).unwrap())
    }

    fn count(&mut self, claim: &'static str) {
        *self.seen.entry(claim).or_default() += 1;
    }
}

fn key_of(name: &str) -> Key {
    parse_key(name).unwrap()
}

fn named<'s>(state: &'s State, name: &str) -> Live<'s> {
    state.workload(&key_of(name)).unwrap_or_else(|| panic!("there is no {name}"))
}

fn slot<'h>(holder: &'h QuotaHolder, flavor: &str, resource: &str) -> Option<&'h SlotUsage> {
    holder.slots.iter().find(|slot| slot.flavor == flavor && slot.resource == resource)
}

fn charged(admission: &Admission, flavor: Option<&str>, resource: &str) -> String {
    let charges = admission.pod_sets.iter().flat_map(|held| &held.charges);
    let own =
        charges.filter(|charge| charge.resource == resource && flavor.is_none_or(|flavor| charge.flavor == flavor));
    format_amount(resource, own.map(|charge| i128::from(charge.amount)).sum())
}

fn in_words(span: Span) -> String {
    format_span(if span.0 < 1000 { span } else { Span::seconds(span.0 / 1000) })
}
