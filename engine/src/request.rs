//! Checks a request against the state and turns it into inputs. A refused request changes nothing.

use std::sync::Arc;

use foldhash::HashMap;

use crate::apply::is_adopted;
use crate::hierarchy;
use crate::model::{
    Change, Finished, Input, Key, Kind, Name, Object, Observed, Origin, Owner, QueueRef, Readiness, Signal, Spec,
    Status, Workload,
};
use crate::state::{Phase, State, spec};
use crate::volcano::ROOT_QUEUE;

/// The flavors that one resource group may have.
const FLAVOR_LIMIT: usize = 64;

/// The workloads that have finished, and so left the state, but have not been deleted.
pub trait Archive {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>>;
}

/// What a request does to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub kind: Kind,
    pub key: Key,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    Configured,
    Deleted,
    Unchanged,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {key}: {problem}")]
pub struct Refused {
    /// Which of the request's changes is at fault.
    pub index: usize,
    pub kind: Kind,
    pub key: Key,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("it does not exist")]
    NotFound,
    #[error("it has finished, and its name stays taken")]
    AlreadyFinished,
    #[error("its name is taken by {0}")]
    NameTaken(Name),
    #[error("its UID is {0}")]
    OtherUid(Name),
    #[error("it is on attempt {0}")]
    OtherAttempt(u32),
    #[error("{0} cannot change while it holds quota")]
    FrozenWhileRunning(Name),
    #[error("it is {is:?}, not {needs:?}")]
    WrongPhase { is: Phase, needs: Phase },
    #[error("it waits on no admission check named {0}")]
    UnknownCheck(Name),
    #[error("Queue {0} is closed")]
    QueueClosed(Name),
    #[error("Queue {0} has children, and only a leaf takes workloads")]
    QueueNotLeaf(Name),
    #[error("it would be its own ancestor: {}", .0.join(" > "))]
    Loop(Vec<Name>),
    #[error("its tree would be more than {0} levels deep")]
    TooDeep(usize),
    #[error("{child} already has the parent {parent}")]
    SecondParent { child: Name, parent: Name },
    #[error(
        "a resource group has more than {FLAVOR_LIMIT} flavors, or a flavor lacks a quota for one of its resources"
    )]
    MalformedGroup,
}

/// A request that has passed.
pub(crate) struct Checked {
    /// Each with whether it creates its object.
    pub(crate) inputs: Vec<(Input, bool)>,
    pub(crate) applied: Vec<Applied>,
}

/// The state as the request's earlier changes leave it.
pub(crate) struct Draft<'a> {
    pub(crate) state: &'a State,
    archive: &'a dyn Archive,
    objects: HashMap<(Kind, Key), Option<Arc<Object>>>,
    workloads: HashMap<Key, Known<'a>>,
    checked: Checked,
}

#[derive(Clone)]
enum Known<'a> {
    Absent,
    /// With its status, unless this request may have changed that.
    Live(Arc<Workload>, Option<&'a Status>),
    Finished(Arc<Workload>, Option<Arc<Finished>>),
}

pub(crate) fn check(state: &State, archive: &dyn Archive, changes: Vec<Change>) -> Result<Checked, Refused> {
    let checked = Checked { inputs: Vec::with_capacity(changes.len()), applied: Vec::with_capacity(changes.len()) };
    let mut draft = Draft { state, archive, objects: HashMap::default(), workloads: HashMap::default(), checked };
    let mut parents = Vec::new();
    for (index, change) in changes.into_iter().enumerate() {
        let (kind, key) = subject(&change);
        if matches!(change, Change::Apply(_)) && hierarchy::KINDS.contains(&kind) {
            parents.push((index, kind, key.clone()));
        }
        draft.take(change).map_err(|problem| Refused { index, kind, key, problem })?;
    }
    hierarchy::check(&draft, &parents)?;
    Ok(draft.checked)
}

fn subject(change: &Change) -> (Kind, Key) {
    match change {
        Change::Apply(object) => (object.kind(), object.key.clone()),
        Change::Submit { workload, .. } => (Kind::Workload, workload.key.clone()),
        Change::Delete { kind, key } => (*kind, key.clone()),
        Change::DeleteOwned { namespace, owner, .. } => {
            (Kind::Workload, Key::new(namespace.clone(), owner.name.clone()))
        }
        Change::Signal { workload, .. } => (Kind::Workload, workload.clone()),
        Change::Settings(_) => (Kind::Configuration, Key::default()),
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(&(kind, key.clone())).map_or_else(|| self.state.catalog.get(kind, key), Option::as_ref)
    }

    fn workload(&self, key: &Key) -> Known<'a> {
        let live = || self.state.workload(key).map(|live| Known::Live(live.workload().clone(), Some(live.status())));
        let finished =
            || self.archive.finished(key).map(|finished| Known::Finished(finished.workload.clone(), Some(finished)));
        self.workloads.get(key).cloned().or_else(live).or_else(finished).unwrap_or(Known::Absent)
    }

    fn take(&mut self, change: Change) -> Result<(), Problem> {
        match change {
            Change::Apply(object) => self.apply(object),
            Change::Submit { workload, observed } => self.submit(workload, observed),
            Change::Delete { kind, key } => self.delete(kind, key),
            Change::DeleteOwned { namespace, owner, keep } => self.delete_owned(&namespace, &owner, keep),
            Change::Signal { workload, signal, uid, attempt } => self.signal(workload, signal, uid, attempt),
            Change::Settings(settings) => {
                self.checked
                    .inputs
                    .extend((settings != self.state.settings).then_some((Input::Settings(settings), false)));
                Ok(())
            }
        }
    }

    fn log(&mut self, kind: Kind, key: Key, action: Action, input: Option<Input>) {
        self.checked.inputs.extend(input.map(|input| (input, action == Action::Created)));
        self.checked.applied.push(Applied { kind, key, action });
    }

    fn apply(&mut self, object: Object) -> Result<(), Problem> {
        let (kind, key) = (object.kind(), object.key.clone());
        let action = match self.get(kind, &key) {
            Some(old) if **old == object => Action::Unchanged,
            Some(_) => Action::Configured,
            None => Action::Created,
        };
        if action == Action::Unchanged || !self.admits_object(&object, action)? {
            self.log(kind, key, Action::Unchanged, None);
            return Ok(());
        }
        let object = Arc::new(object);
        self.objects.insert((kind, key.clone()), Some(object.clone()));
        self.log(kind, key, action, Some(Input::Apply(object)));
        Ok(())
    }

    /// `false` for a Pod or PodGroup of a gang that has finished, which is of no more interest.
    fn admits_object(&mut self, object: &Object, action: Action) -> Result<bool, Problem> {
        let taken_by = |kind: Kind| {
            self.get(kind, &object.key).map_or(Ok(true), |_| Err(Problem::NameTaken(format!("a {kind}").into())))
        };
        let groups = match &object.spec {
            Spec::ClusterQueue(queue) => &queue.groups[..],
            Spec::Cohort(cohort) => &cohort.groups,
            _ => &[],
        };
        let is_whole = |group: &crate::model::ResourceGroup| {
            group.flavors.len() <= FLAVOR_LIMIT
                && group.flavors.iter().all(|flavor| flavor.quotas.len() == group.resources.len())
        };
        match &object.spec {
            _ if !groups.iter().all(is_whole) => Err(Problem::MalformedGroup),
            Spec::ClusterQueue(_) => taken_by(Kind::VolcanoQueue),
            Spec::VolcanoQueue(_) => taken_by(Kind::ClusterQueue),
            Spec::PodGroup(group) => {
                if action == Action::Created {
                    self.check_open(&group.terms.queue)?;
                }
                self.gang_is_live(&object.key)
            }
            _ => crate::gang::of(object).map_or(Ok(true), |gang| self.gang_is_live(&gang)),
        }
    }

    fn gang_is_live(&self, gang: &Key) -> Result<bool, Problem> {
        match self.workload(gang) {
            Known::Live(workload, _) | Known::Finished(workload, _)
                if !matches!(workload.origin, Origin::Pods { .. }) =>
            {
                Err(Problem::NameTaken(describe(&workload)))
            }
            known => Ok(!matches!(known, Known::Finished(..))),
        }
    }

    fn check_open(&self, queue: &QueueRef) -> Result<(), Problem> {
        let QueueRef::Volcano(name) = queue else { return Ok(()) };
        let has_children = || {
            crate::state::specs!(self.state.catalog, VolcanoQueue).any(|(_, queue)| queue.parent.as_ref() == Some(name))
        };
        let is_leaf = self.state.volcano.queue(name).is_some();
        match spec!(self, VolcanoQueue, &Key::global(name.clone())) {
            Some(queue) if queue.closed => Err(Problem::QueueClosed(name.clone())),
            _ if name == ROOT_QUEUE || (!is_leaf && has_children()) => Err(Problem::QueueNotLeaf(name.clone())),
            _ => Ok(()),
        }
    }

    fn submit(&mut self, mut workload: Workload, mut observed: Option<Box<Observed>>) -> Result<(), Problem> {
        let key = workload.key.clone();
        let (mut action, status) = match self.workload(&key) {
            Known::Absent => {
                if observed.is_none() {
                    self.check_open(&workload.spec.terms.queue)?;
                }
                (Action::Created, None)
            }
            Known::Finished(old, _) => {
                self.inherit(&mut workload, &old, None).map_err(|_| Problem::AlreadyFinished)?;
                // A job that reports itself done also reports its pods as reclaimable.
                if *old != workload && observed.is_none_or(|observed| observed.finished.is_none()) {
                    return Err(Problem::AlreadyFinished);
                }
                self.log(Kind::Workload, key, Action::Unchanged, None);
                return Ok(());
            }
            Known::Live(old, status) => {
                self.inherit(&mut workload, &old, status)?;
                if let Some(status) =
                    status.filter(|_| observed.as_ref().is_none_or(|observed| observed.admission.is_none()))
                {
                    check_edit(&old, &workload, status)?;
                }
                (if *old == workload { Action::Unchanged } else { Action::Configured }, status)
            }
        };
        observed = observed.filter(|observed| status.is_none_or(|status| !is_adopted(status, observed)));
        let workload = Arc::new(workload);
        let finishes = observed.as_ref().is_some_and(|observed| observed.finished.is_some());
        if action != Action::Unchanged {
            self.checked.inputs.push((Input::Submit(workload.clone()), action == Action::Created));
        } else if observed.is_some() {
            action = Action::Configured;
        }
        self.checked.inputs.extend(observed.map(|observed| (adoption(key.clone(), observed), false)));
        if action != Action::Unchanged {
            self.workloads.insert(
                key.clone(),
                if finishes { Known::Finished(workload, None) } else { Known::Live(workload, None) },
            );
        }
        self.log(Kind::Workload, key, action, None);
        Ok(())
    }

    /// An update need not repeat what identifies a workload, and cannot change it.
    fn inherit(&self, new: &mut Workload, old: &Workload, status: Option<&Status>) -> Result<(), Problem> {
        if new.origin != old.origin {
            return Err(Problem::NameTaken(describe(old)));
        }
        let uid = old.uid.clone().or_else(|| status.map(|status| old.uid_in(self.state.log, status)));
        if let Some(uid) = uid.filter(|uid| new.uid.as_ref().is_some_and(|new| new != uid)) {
            return Err(Problem::OtherUid(uid));
        }
        (new.uid, new.created) = (old.uid.clone(), old.created);
        Ok(())
    }

    fn delete(&mut self, kind: Kind, key: Key) -> Result<(), Problem> {
        let existed = match kind {
            Kind::Workload => !matches!(self.workload(&key), Known::Absent),
            _ => self.get(kind, &key).is_some(),
        };
        // Most Pods are never stored, or are stored as a workload.
        if !existed && kind == Kind::Pod {
            return Ok(());
        }
        if !existed {
            // A finished gang's PodGroup has gone with it, but deleting it should still free the name.
            let is_finished_gang = matches!(self.workload(&key), Known::Finished(workload, _) if matches!(workload.origin, Origin::Pods { .. }));
            return if kind == Kind::PodGroup && is_finished_gang {
                self.delete(Kind::Workload, key)
            } else {
                Err(Problem::NotFound)
            };
        }
        match kind {
            Kind::Workload => drop(self.workloads.insert(key.clone(), Known::Absent)),
            _ => drop(self.objects.insert((kind, key.clone()), None)),
        }
        self.log(kind, key.clone(), Action::Deleted, Some(Input::Delete { kind, key }));
        Ok(())
    }

    fn delete_owned(&mut self, namespace: &Name, owner: &Owner, keep: u32) -> Result<(), Problem> {
        let is_owned = |key: &Key| match self.workload(key) {
            Known::Live(workload, _) | Known::Finished(workload, _) => {
                matches!(&workload.origin, Origin::Job(job) if job == owner)
            }
            Known::Absent => false,
        };
        let whole = Some(Key::new(namespace.clone(), owner.name.clone())).filter(|key| keep == 0 && is_owned(key));
        let replicas =
            (keep..).map(|index| Key::new(namespace.clone(), format!("{}-{index}", owner.name))).take_while(is_owned);
        let owned: Vec<Key> = whole.into_iter().chain(replicas).collect();
        owned.into_iter().try_for_each(|key| self.delete(Kind::Workload, key))
    }

    fn signal(&mut self, key: Key, signal: Signal, uid: Option<Name>, attempt: Option<u32>) -> Result<(), Problem> {
        let known = self.workload(&key);
        let (workload, status, finished) = match &known {
            Known::Absent => return Err(Problem::NotFound),
            Known::Live(workload, status) => (workload, *status, false),
            Known::Finished(workload, finished) => (workload, finished.as_ref().map(|finished| &finished.status), true),
        };
        if let Some(status) = status {
            if let Some(own) =
                uid.and_then(|uid| Some(workload.uid_in(self.state.log, status)).filter(|own| *own != uid))
            {
                return Err(Problem::OtherUid(own));
            }
            if attempt.is_some_and(|attempt| attempt != status.attempt) {
                return Err(Problem::OtherAttempt(status.attempt));
            }
        }
        let finishes = matches!(signal, Signal::Finish(_));
        let changes = match finished {
            true if finishes => false,
            true => return Err(Problem::AlreadyFinished),
            false => status.map_or(Ok(true), |status| signal_changes(status, &signal))?,
        };
        if !changes {
            self.log(Kind::Workload, key, Action::Unchanged, None);
            return Ok(());
        }
        self.workloads.insert(
            key.clone(),
            if finishes { Known::Finished(workload.clone(), None) } else { Known::Live(workload.clone(), None) },
        );
        self.log(Kind::Workload, key.clone(), Action::Configured, Some(Input::Signal { workload: key, signal }));
        Ok(())
    }
}

/// A status that says only that the workload ended must not take away the admission that usher gave it.
fn adoption(workload: Key, observed: Box<Observed>) -> Input {
    match observed.finished.filter(|_| observed.admission.is_none()) {
        Some(outcome) => Input::Signal { workload, signal: Signal::Finish(outcome) },
        None => Input::Adopt { workload, observed },
    }
}

fn signal_changes(status: &Status, signal: &Signal) -> Result<bool, Problem> {
    let is = status.phase();
    let needing =
        |needs: Phase, changes: bool| if is == needs { Ok(changes) } else { Err(Problem::WrongPhase { is, needs }) };
    match signal {
        Signal::Finish(_) => Ok(true),
        Signal::Stopped => needing(Phase::Evicting, true),
        Signal::Activate => Ok(status.inactive.is_some()),
        Signal::Deactivate => Ok(status.inactive.is_none()),
        Signal::Ready(ready) => needing(
            Phase::Admitted,
            status.reservation.as_ref().is_some_and(|held| (held.readiness == Readiness::Ready) != *ready),
        ),
        Signal::Check { check, state, .. } => {
            let changes = status
                .checks
                .get(check)
                .map(|known| known != state)
                .ok_or_else(|| Problem::UnknownCheck(check.clone()));
            if is == Phase::Admitted { changes } else { needing(Phase::QuotaReserved, true).and(changes) }
        }
    }
}

/// Counts and priority may change under a running workload, but not what its running pods are.
fn check_edit(old: &Workload, new: &Workload, status: &Status) -> Result<(), Problem> {
    if status.reservation.is_none() {
        return Ok(());
    }
    let frozen = |field: String| Err(Problem::FrozenWhileRunning(field.into()));
    if old.spec.terms.queue != new.spec.terms.queue {
        return frozen("its queue".into());
    }
    if old.spec.topology != new.spec.topology {
        return frozen("its topology".into());
    }
    for before in &old.spec.pod_sets {
        let after = new.spec.pod_sets.iter().find(|after| after.name == before.name);
        let placing = |pod_set: &'_ crate::model::PodSet| {
            pod_set
                .topology
                .as_ref()
                .map(|request| (request.compactness.clone(), request.slices.clone(), request.group.clone()))
                .unwrap_or_default()
        };
        if after.is_some_and(|after| after.template != before.template || placing(after) != placing(before)) {
            return frozen(format!("the pod template or topology request of PodSet {}", before.name));
        }
    }
    Ok(())
}

fn describe(workload: &Workload) -> Name {
    match &workload.origin {
        Origin::Direct => format!("the Workload {}", workload.key).into(),
        Origin::Job(owner) => format!("the workload of {} {}", owner.kind, owner.name).into(),
        Origin::Pods { .. } => format!("the gang of Pods {}", workload.key).into(),
    }
}
