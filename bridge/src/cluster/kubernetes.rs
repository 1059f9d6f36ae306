//! Talks to the API server, for a caller that blocks.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use kube::api::{Api, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::Sender;
use tokio::time::timeout;
use usher_manifests::format_time;

use super::events::Events;
use super::request::{TIMEOUT, describe, status_of};
use super::watch::{Watch, discover};
use super::{ApiServer, Edit, Failure, Mode, Note, Object, Resource, Served, Sources, WatchEvent, Write, text};
use crate::error::{Error, Result};
use crate::options::Options;

const FIELD_MANAGER: &str = "usher";
const WRITES_AT_ONCE: usize = 16;
/// Longer than a watch lasts.
const READ_TIMEOUT: Duration = Duration::from_secs(320);

#[derive(Clone)]
pub(crate) struct Kubernetes {
    pub(crate) runtime: Arc<Runtime>,
    client: Client,

    events: Events,
}

impl Kubernetes {
    pub(crate) fn connect(options: &Options) -> Result<Kubernetes> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let client = runtime.block_on(connect(options.kubeconfig.as_deref(), options.context.as_deref()))?;
        Ok(Kubernetes { events: Events::start(&runtime, client.clone()), client, runtime: runtime.into() })
    }

    pub(crate) fn watch<E: From<Result<WatchEvent>> + Send + 'static>(&self, sources: &Sources, events: &Sender<E>) {
        for (resource, only) in &sources.watched {
            self.runtime
                .spawn(Watch::new(self.client.clone(), *resource, only.clone(), sources.mode, events.clone()).run());
        }
    }

    /// `None` if the cluster lacks the kind, or does not say.
    pub(crate) fn discover(&self, resource: Resource) -> Option<Served> {
        self.runtime.block_on(answer(discover(&self.client, resource))).ok().flatten()
    }

    pub(crate) fn create(&self, served: &Arc<Served>, mut object: Value) -> Result<Object, Failure> {
        (object["apiVersion"], object["kind"]) = (json!(served.api.api_version), json!(served.api.kind));
        let api = Api::namespaced_with(self.client.clone(), text(&object["metadata"]["namespace"]), &served.api);
        let object: DynamicObject = serde_json::from_value(object).expect("it has a type and metadata");
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        let created = self.runtime.block_on(answer(api.create(&params, &object)))?;
        Ok(Object::new(served, Mode::Control, &json!(created)))
    }

    /// Gives the object as it then is, unless it was deleted.
    pub(crate) fn write_one(&self, write: &Write) -> Result<Option<Object>, Failure> {
        let after = self.runtime.block_on(answer(self.edit(write)))?;
        Ok(after.map(|after| Object::new(&write.target.served, Mode::Control, &json!(after))))
    }

    async fn edit(&self, Write { target, edit, note }: &Write) -> kube::Result<Option<DynamicObject>> {
        let (api, name) = (self.api(target), &target.key.name);
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let guarded = |patch: &Value| {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = json!(target.version);
            Patch::Merge(patch)
        };
        let after = match edit {
            Edit::MergeStatus(patch) if target.served.has_status_route => {
                api.patch_status(name, &params, &guarded(patch)).await?
            }
            Edit::Merge(patch) | Edit::MergeStatus(patch) => api.patch(name, &params, &guarded(patch)).await?,
            Edit::Delete => {
                let marked = match target.resource() {
                    Resource::Pod => mark_disrupted(&api, target, note.as_ref(), &params).await?,
                    _ => None,
                };
                let resource_version = marked.or(Some(target.version.to_string()));
                let guard = Preconditions { uid: Some(target.uid.to_string()), resource_version };
                return api.delete(name, &DeleteParams::default().preconditions(guard)).await.map(|_| None);
            }
        };
        Ok(Some(after))
    }

    fn api(&self, object: &Object) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &object.key.namespace, &object.served.api)
    }
}

impl ApiServer for Kubernetes {
    fn write(&self, writes: &[&Write]) -> Vec<Result<bool, Failure>> {
        let one = async |write: &&Write| {
            Ok(answer(self.edit(write)).await?.is_none_or(|after| !is_version(&after, &write.target)))
        };
        self.runtime.block_on(stream::iter(writes).map(one).buffered(WRITES_AT_ONCE).collect())
    }

    fn note(&self, about: &Object, note: &Note) {
        self.events.leave(about, note);
    }

    fn is_latest(&self, object: &Object) -> Option<bool> {
        let latest =
            self.runtime.block_on(async { timeout(TIMEOUT, self.api(object).get_opt(&object.key.name)).await });
        Some(latest.ok()?.ok()?.is_some_and(|latest| is_version(&latest, object)))
    }
}

impl Failure {
    fn of(error: kube::Error) -> Failure {
        match status_of(&error) {
            Some(404 | 409) => Failure::Outdated,
            Some(400..=499) => Failure::Refused(describe(&error)),
            _ => Failure::Unanswered(describe(&error)),
        }
    }
}

async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let unanswered = |_| Failure::Unanswered("it timed out".to_owned());
    timeout(TIMEOUT, request).await.map_err(unanswered)?.map_err(Failure::of)
}

/// Tells a `podFailurePolicy` that the pod's end is no fault of its own. Returns its new version, or `None` if the
/// bridge's role does not allow this.
async fn mark_disrupted(
    api: &Api<DynamicObject>,
    pod: &Object,
    note: Option<&Note>,
    params: &PatchParams,
) -> kube::Result<Option<String>> {
    let condition = json!({
        "type": "DisruptionTarget", "status": "True", "reason": "EvictionByUsher",
        "message": note.map(|note| &note.message), "lastTransitionTime": format_time(usher_api::now()),
    });
    // Unlike a plain merge, it leaves the other conditions.
    let patch = json!({"metadata": {"resourceVersion": pod.version}, "status": {"conditions": [condition]}});
    match api.patch_status(&pod.key.name, params, &Patch::Strategic(patch)).await {
        Err(error) if status_of(&error) == Some(403) => {
            tracing::warn!(object = %pod, cause = describe(&error), "cannot mark it as a DisruptionTarget");
            Ok(None)
        }
        marked => Ok(marked?.metadata.resource_version),
    }
}

fn is_version(found: &DynamicObject, of: &Object) -> bool {
    found.metadata.resource_version.as_deref() == Some(&of.version)
}

pub(crate) async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client> {
    let mut config = config(kubeconfig, context).await.map_err(Error::NoCluster)?;
    config.read_timeout = Some(READ_TIMEOUT);
    tracing::info!(cluster = %config.cluster_url, "following");
    Client::try_from(config).map_err(|error| Error::NoCluster(describe(&error)))
}

async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config, String> {
    use kube::config::KubeconfigError;
    // The parser quotes the file, which holds credentials.
    let told = |error: KubeconfigError| match error {
        KubeconfigError::Parse(_) => "the kubeconfig is malformed".to_owned(),
        other => other.to_string(),
    };
    let chosen = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    match file {
        Ok(file) => Config::from_custom_kubeconfig(file, &chosen).await.map_err(told),
        Err(error) if kubeconfig.is_some() || context.is_some() => Err(told(error)),
        Err(error) => Config::incluster().map_err(|_| format!("{}, and this is not a pod", told(error))),
    }
}
