//! Which new jobs and Pods go to the LocalQueue `default` of their namespace, as they would under Kueue.

use kube::api::{Api, DynamicObject};
use serde_json::Value;
use tokio::sync::OnceCell;
use usher_manifests::JobKind;

use crate::cluster::{Resource, connect, describe, discover, text};
use crate::hold::{self, controller, find_in};
use crate::options::WebhookOptions;
use crate::vocabulary::{QUEUE_NAME, VOLCANO_GROUP_NAME, VOLCANO_SCHEDULER};

pub(crate) const DEFAULT: &str = "default";

/// Connects at the first question, so a webhook that is asked none needs no credentials.
#[derive(Default)]
pub(crate) struct LocalQueues(OnceCell<kube::Client>);

impl LocalQueues {
    pub(crate) async fn has_default(&self, namespace: &str, options: &WebhookOptions) -> Result<bool, String> {
        let connecting = || connect(options.kubeconfig.as_deref(), options.context.as_deref());
        let client = self.0.get_or_try_init(connecting).await.map_err(|error| error.to_string())?;
        let found = async {
            let Some(served) = discover(client, Resource::LocalQueue).await? else { return Ok(None) };
            Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &served.api).get_opt(DEFAULT).await
        };
        let failed = |error| format!("cannot look for the LocalQueue {namespace}/{DEFAULT}: {}", describe(&error));
        Ok(found.await.map_err(failed)?.is_some())
    }
}

/// `kind` is `None` for a Pod. A job that a CronJob makes is taken, and one that another job makes is not.
pub(crate) fn applies<'k>(
    kind: Option<&JobKind>,
    object: &Value,
    mut kinds: impl Iterator<Item = &'k JobKind>,
) -> bool {
    let is_part = controller(object).is_some_and(|owner| {
        kind.is_none()
            || owner["kind"] == "Pod"
            || kinds.any(|it| it.is(text(&owner["apiVersion"]), text(&owner["kind"])))
    });
    let is_queued = |part: &Value| {
        !part["labels"][QUEUE_NAME].is_null()
            || !part["annotations"][VOLCANO_GROUP_NAME].is_null()
            || part["schedulerName"] == VOLCANO_SCHEDULER
    };
    kind.is_none_or(JobKind::needs_label)
        && !is_part
        && hold::mark_in(object).is_none()
        && find_in(object, &|part| is_queued(part).then_some(())).is_none()
}
