//! Lists and watches one kind for ever. kube pages the lists, resumes the watches and backs off.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher::{self, Event as Watched, watcher};
use kube::{Client, ResourceExt};
use tokio::sync::mpsc::Sender;
use tokio::time::sleep;
use usher_engine::model::Key;

use super::request::{describe, status_of};
use super::{Mode, Object, Resource, Served, WatchEvent};
use crate::backoff::Backoff;
use crate::error::Error;

/// How often a kind that is absent or forbidden is looked for.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub(super) struct Watch<E> {
    client: Client,
    resource: Resource,
    only: Option<Key>,
    mode: Mode,
    events: Sender<E>,
    backoff: Backoff,
    has_listed: bool,
    /// How often in a row it has been absent or forbidden.
    misses: u32,
}

impl<E: From<Result<WatchEvent, Error>>> Watch<E> {
    pub(super) fn new(client: Client, resource: Resource, only: Option<Key>, mode: Mode, events: Sender<E>) -> Self {
        Watch { client, resource, only, mode, events, backoff: Backoff::default(), has_listed: false, misses: 0 }
    }

    pub(super) async fn run(mut self) {
        let resource = self.resource.plural();
        loop {
            let error = match discover(&self.client, self.resource).await {
                Ok(Some(served)) => self.follow(Arc::new(served)).await,
                Ok(None) => {
                    if self.misses == 0 && self.resource == Resource::Workload && self.mode == Mode::Record {
                        tracing::warn!("the cluster has no Kueue Workloads to record; waiting for their CRD");
                    }
                    self.miss().await;
                    continue;
                }
                Err(error) => error,
            };
            let cause = describe(&error);
            match status_of(&error) {
                Some(403) if self.resource.is_optional() => {
                    if self.misses == 0 {
                        tracing::warn!(resource, cause, "going on without them, so usher may decide otherwise");
                    }
                    self.miss().await;
                }
                Some(401 | 403) if !self.has_listed => {
                    return self.send(Err(Error::Forbidden { resource, cause })).await;
                }
                _ => {
                    tracing::warn!(resource, cause, "will list again");
                    sleep(self.backoff.next()).await;
                }
            }
        }
    }

    /// A restarting API server may hide a kind for a moment, so what was listed is dropped only at the second miss.
    async fn miss(&mut self) {
        self.misses += 1;
        if !self.has_listed || self.misses == 2 {
            self.has_listed = true;
            self.send(Ok(WatchEvent::Listed(self.resource, Vec::new()))).await;
        }
        sleep(LOOK_AGAIN).await;
    }

    /// Returns the error after which it must start afresh.
    async fn follow(&mut self, served: Arc<Served>) -> kube::Error {
        let (client, config) = (self.client.clone(), watcher::Config::default());
        let (api, config): (Api<DynamicObject>, _) = match &self.only {
            Some(Key { namespace, name }) => {
                (Api::namespaced_with(client, namespace, &served.api), config.fields(&format!("metadata.name={name}")))
            }
            None => (Api::all_with(client, &served.api), config),
        };
        let mode = self.mode;
        let read =
            |object| Object::new(&served, mode, &serde_json::to_value::<DynamicObject>(object).unwrap_or_default());
        let (mut stream, mut listed) = (pin!(watcher(api, config)), Vec::new());
        loop {
            let watched = match stream.next().await.expect("a watcher never ends") {
                Ok(Watched::Init) => continue,
                Ok(Watched::InitApply(object)) => {
                    listed.push(read(object));
                    continue;
                }
                Ok(Watched::InitDone) => WatchEvent::Listed(self.resource, std::mem::take(&mut listed)),
                Ok(Watched::Apply(object)) => WatchEvent::Put(Box::new(read(object))),
                Ok(Watched::Delete(object)) => {
                    WatchEvent::Gone(self.resource, Key::new(object.namespace().unwrap_or_default(), object.name_any()))
                }
                Err(watcher::Error::InitialListFailed(error)) => return error,
                Err(watcher::Error::WatchError(status)) => return kube::Error::Api(status),
                Err(watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error)) => {
                    // The version to resume from is too old or too new, or the kind is gone.
                    if matches!(status_of(&error), Some(404 | 410 | 504)) {
                        return error;
                    }
                    tracing::warn!(
                        resource = self.resource.plural(),
                        cause = describe(&error),
                        "will resume the watch"
                    );
                    sleep(self.backoff.next()).await;
                    continue;
                }
                Err(watcher::Error::NoResourceVersion) => {
                    listed.clear();
                    sleep(self.backoff.next()).await;
                    continue;
                }
            };
            (self.has_listed, self.misses, self.backoff) = (true, 0, Backoff::default());
            self.send(Ok(watched)).await;
        }
    }

    async fn send(&self, event: Result<WatchEvent, Error>) {
        // It fails only while the bridge is stopping.
        drop(self.events.send(event.into()).await);
    }
}

/// The best version in which the cluster serves a kind, if it does.
pub(crate) async fn discover(client: &Client, resource: Resource) -> kube::Result<Option<Served>> {
    for version in resource.versions() {
        let served = resource.in_version(version);
        if !resource.is_custom() {
            return Ok(Some(served));
        }
        let offered = match client.list_api_group_resources(&served.api.api_version).await {
            Err(error) if status_of(&error) == Some(404) => continue,
            offered => offered?.resources,
        };
        let offers = |name: &str| offered.iter().any(|resource| resource.name == name);
        if offers(&served.api.plural) {
            return Ok(Some(Served { has_status_route: offers(&format!("{}/status", served.api.plural)), ..served }));
        }
    }
    Ok(None)
}
