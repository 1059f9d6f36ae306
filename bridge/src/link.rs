//! Both sides as the bridge knows them, and the copying of the objects that need no more than that.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use usher_api::Client;
use usher_api::wire::Settings;
use usher_engine::model::{Key, Kind};
use usher_replay::query::WorkloadQuery;
use usher_replay::view::WorkloadView;

use crate::cluster::{ApiServer, Cluster, Mode, Object, Resource, Sources, Update, WatchEvent};
use crate::error::{Error, Result};
use crate::mirror::Mirror;
use crate::usage::Usage;

pub(crate) const UNFINISHED: &str = "Pending,QuotaReserved,Admitted,Evicting,Inactive";

/// What one mode does with pods and workloads.
pub(crate) trait Handler {
    fn cluster_changed(&mut self, link: &mut Link, update: &Update);
    fn decided(&mut self, _link: &Link, _workloads: Vec<Key>) {}
    /// Whether a step must come first, so that this does not hide what came before.
    fn would_overwrite(&self, _news: &WatchEvent) -> bool {
        false
    }
    /// Fails if the bridge should not start on this cluster. Nothing has been written to usher yet.
    fn check_cluster(&mut self, _link: &Link) -> Result {
        Ok(())
    }
    /// Assumes nothing of what usher holds.
    fn compare_all(&mut self, link: &mut Link) -> Result;
    /// Looks for what no event announces.
    fn sweep(&mut self, link: &mut Link) -> Result;
    fn step(&mut self, link: &mut Link) -> Result;
    fn next_step(&self) -> Option<Instant>;
}

pub(crate) struct Link {
    pub(crate) usher: Client,
    pub(crate) api_server: Rc<dyn ApiServer>,
    pub(crate) cluster: Cluster,
    pub(crate) mirror: Mirror,
    pub(crate) usage: Usage,
    settings: Settings,
}

impl Link {
    pub(crate) fn new(usher: Client, api_server: Rc<dyn ApiServer>, mode: Mode) -> Link {
        let observe = mode == Mode::Record;
        let (mirror, settings) = (
            Mirror::new(usher.clone(), observe),
            Settings { observe, wait_for_stop: true, track_pods: !observe, ..Settings::default() },
        );
        Link { usher, api_server, cluster: Cluster::default(), mirror, usage: Usage::default(), settings }
    }

    pub(crate) fn take(&mut self, watched: WatchEvent, handler: &mut impl Handler) {
        for update in self.cluster.take(watched) {
            self.copy(&update);
            handler.cluster_changed(self, &update);
        }
    }

    /// Reads afresh what usher holds, and stages all that differs from the cluster.
    pub(crate) fn compare_all(&mut self, sources: &Sources, handler: &mut impl Handler) -> Result {
        handler.check_cluster(self)?;
        self.configure_server()?;
        self.copy_all(sources)?;
        handler.compare_all(self)
    }

    /// Sends what has been staged, unless the server is no longer set as it was, as when its log was replaced.
    pub(crate) fn send(&mut self) -> Result {
        self.usage.stage(&mut self.mirror);
        if self.mirror.has_unsent() && self.has_its_settings()? { self.mirror.send() } else { Ok(()) }
    }

    pub(crate) fn each_workload(
        &mut self,
        states: Option<&str>,
        mut take: impl FnMut(&mut Link, Key, WorkloadView),
    ) -> Result {
        let mut query = WorkloadQuery { state: states.map(str::to_owned), ..WorkloadQuery::default() };
        loop {
            let page = self.usher.workloads(&query, None)?;
            page.items.into_iter().for_each(|view| take(self, Key::new(&view.namespace, &view.name), view));
            let Some(next) = page.next else { return Ok(()) };
            query.cursor = Some(next);
        }
    }

    pub(crate) fn has_its_settings(&self) -> Result<bool> {
        Ok(Settings { at: None, max_grace_period: None, ..self.usher.settings(None)? } == self.settings)
    }

    /// Changing the mode under another's workloads would start or strand them.
    fn configure_server(&mut self) -> Result {
        let Settings { observe, max_grace_period, .. } = self.usher.settings(None)?;
        if observe != self.settings.observe {
            let mut is_in_use = false;
            self.each_workload(Some(UNFINISHED), |_, _, _| is_in_use = true)?;
            if is_in_use {
                return Err(if self.settings.observe { Error::Scheduling } else { Error::Observing });
            }
        }
        Ok(self.usher.set_settings(&Settings { max_grace_period, ..self.settings.clone() }).map(drop)?)
    }

    /// An object that cannot be read stays in usher as it was.
    fn copy(&mut self, Update { resource, key, old, new }: &Update) {
        if let Some(new) = new.as_ref().filter(|_| *resource != Resource::Pod) {
            warn_of_new_faults(old.as_deref(), new);
        }
        new.iter().filter_map(|new| new.manifest()).for_each(|manifest| self.usage.neighbours.note_rules(manifest));
        let Some(id) = resource.id_of(key) else { return };
        match new.as_ref().map(|new| new.manifest()) {
            Some(Some(manifest)) => _ = self.mirror.put(manifest),
            Some(None) => {}
            None => _ = self.mirror.remove(id),
        }
    }

    fn copy_all(&mut self, sources: &Sources) -> Result {
        let copied = || sources.resources().filter_map(|resource| Some((resource, resource.stored_as()?)));
        self.mirror.reload(copied().map(|(_, kind)| kind).chain([Kind::NodeUsage, Kind::Pod, Kind::PodGroup]))?;
        self.usage.recheck(&self.mirror);
        for (resource, kind) in copied() {
            let present: BTreeSet<_> =
                self.cluster.all(resource).filter_map(|object| resource.id_of(&object.key)).collect();
            let held: BTreeSet<_> = self.mirror.keys(kind).map(|key| (kind, key.clone())).collect();
            for gone in held.difference(&present) {
                self.mirror.remove(gone.clone());
            }
            for manifest in self.cluster.all(resource).filter_map(|object| object.manifest()) {
                self.mirror.put(manifest);
            }
        }
        Ok(())
    }
}

fn warn_of_new_faults(old: Option<&Object>, new: &Object) {
    if old.is_some_and(|old| (old.fault(), old.notices()) == (new.fault(), new.notices())) {
        return;
    }
    if let Some(fault) = new.fault() {
        tracing::warn!(object = %new, fault, "cannot be read");
    }
    for notice in new.notices() {
        tracing::warn!(object = %new, notice, "not honoured");
    }
}
