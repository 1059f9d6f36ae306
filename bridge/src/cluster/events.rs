//! Leaves Events in the background. They are a courtesy, so they delay no write and none is tried again.

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Event;
use kube::api::{Api, PostParams};
use kube::{Client, ResourceExt};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{Sender, channel};
use tokio::time::timeout;
use usher_manifests::format_time;

use super::request::{TIMEOUT, describe};
use super::{Note, Object};

const BACKLOG: usize = 10_000;
const AT_ONCE: usize = 2;

#[derive(Clone)]
pub(super) struct Events(Sender<Event>);

impl Events {
    pub(super) fn start(runtime: &Runtime, client: Client) -> Events {
        let (sender, mut receiver) = channel(BACKLOG);
        let waiting = stream::poll_fn(move |context| receiver.poll_recv(context));
        runtime.spawn(waiting.for_each_concurrent(AT_ONCE, move |event| post(client.clone(), event)));
        Events(sender)
    }

    pub(super) fn leave(&self, about: &Object, Note { reason, message, is_warning }: &Note) {
        let (api, key, now) = (&about.served.api, &about.key, format_time(usher_api::now()));
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let event = json!({
            "metadata": {"namespace": namespace, "generateName": "usher-"},
            "involvedObject": {
                "apiVersion": api.api_version, "kind": api.kind,
                "namespace": key.namespace, "name": key.name, "uid": about.uid,
            },
            "type": if *is_warning { "Warning" } else { "Normal" },
            "reason": reason, "message": message, "source": {"component": "usher"},
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        if self.0.try_send(serde_json::from_value(event).expect("it is an Event")).is_err() {
            tracing::debug!(object = %about, "too many Events wait, so this one is dropped");
        }
    }
}

async fn post(client: Client, event: Event) {
    let events = Api::namespaced(client, &event.namespace().unwrap_or_default());
    if let Ok(Err(error)) = timeout(TIMEOUT, events.create(&PostParams::default(), &event)).await {
        tracing::warn!(object = event.involved_object.name, cause = describe(&error), "cannot leave an Event");
    }
}
