//! The namespaces in which the bridge may act.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use usher_engine::model::{Key, Name};

use crate::cluster::{Cluster, Note, Object, Resource, Update, items};
use crate::error::{Error, Result};
use crate::kueue::{KueueObjects, is_kueue_installed, is_kueue_webhook, is_kueues_own, workload_key};
use crate::link::Link;
use crate::vocabulary::CONTROLLED;

/// Kueue's webhooks for the kinds that the bridge runs.
const KUEUE_WEBHOOKS: [&str; 2] = ["mjob.kb.io", "mpod.kb.io"];

pub(super) struct ManagedNamespaces {
    /// If empty, the label chooses.
    named: BTreeSet<Name>,
    /// Each chosen namespace, with the sign that Kueue manages it if there is one. `None` before the first look.
    chosen: Option<BTreeMap<Name, Option<String>>>,
    is_stale: bool,
}

impl ManagedNamespaces {
    pub(super) fn new(namespaces: &[String]) -> ManagedNamespaces {
        ManagedNamespaces { named: namespaces.iter().map(Name::new).collect(), chosen: None, is_stale: true }
    }

    pub(super) fn controls(&self, namespace: &str) -> bool {
        self.chosen.as_ref().is_some_and(|chosen| chosen.get(namespace) == Some(&None))
    }

    pub(super) fn cluster_changed(&mut self, Update { resource, key, old, new }: &Update) {
        self.is_stale |= match resource {
            Resource::Namespace | Resource::Webhooks => true,
            Resource::Workload => {
                self.chosen.as_ref().is_some_and(|chosen| chosen.contains_key(&key.namespace))
                    && old.iter().chain(new).any(|version| workload_key(version).is_none())
            }
            _ => false,
        };
    }

    /// Returns whether the controlled namespaces have changed. At the start, a refusal may stop the bridge.
    pub(super) fn refresh(&mut self, link: &Link, kueue: &mut KueueObjects) -> Result<bool> {
        if !std::mem::take(&mut self.is_stale) {
            return Ok(false);
        }
        let is_chosen = |namespace: &Object| match self.named.is_empty() {
            true => namespace.json["metadata"]["labels"][CONTROLLED] == "true",
            false => self.named.contains(&namespace.key.name),
        };
        let namespaces = link.cluster.all(Resource::Namespace).filter(|namespace| is_chosen(namespace));
        let chosen: BTreeMap<_, _> =
            namespaces.map(|it| (it.key.name.clone(), sign_of_kueue(&link.cluster, it))).collect();
        let refusals = || chosen.iter().filter_map(|(name, sign)| Some((name, sign.clone()?)));
        let refusal = |(name, evidence): (&Name, String)| Error::KueueManages { namespace: name.to_string(), evidence };
        let is_fatal = self.chosen.is_none() && (!self.named.is_empty() || refusals().count() == chosen.len());
        if let Some(first) = refusals().next().filter(|_| is_fatal) {
            return Err(refusal(first));
        }
        let was_refused =
            |name: &Name| self.chosen.as_ref().is_some_and(|before| before.get(name).is_some_and(Option::is_some));
        for (name, evidence) in refusals().filter(|(name, _)| !was_refused(name)) {
            let message = refusal((name, evidence)).to_string();
            tracing::error!("{message}");
            let note = Note { reason: "Refused".to_owned(), message, is_warning: true };
            if let Some(namespace) = link.cluster.get(Resource::Namespace, &Key::global(name.clone())) {
                link.api_server.note(namespace, &note);
            }
        }
        let controlled = |chosen: &BTreeMap<Name, Option<String>>| -> Vec<Name> {
            chosen.iter().filter(|(_, sign)| sign.is_none()).map(|(name, _)| name.clone()).collect()
        };
        let now = controlled(&chosen);
        kueue.set_scope(&link.cluster, now.iter().cloned().collect());
        let has_changed = self.chosen.replace(chosen).as_ref().map(controlled).as_ref() != Some(&now);
        if has_changed && now.is_empty() {
            tracing::warn!(
                "controlling no namespace; label one {CONTROLLED}=true, or name one that exists with --namespace"
            );
        } else if has_changed {
            tracing::info!(namespaces = now.join(","), "controlling");
        }
        Ok(has_changed)
    }
}

fn sign_of_kueue(cluster: &Cluster, namespace: &Object) -> Option<String> {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(namespace.json["metadata"]["labels"].clone()).unwrap_or_default();
    let covers = |configuration: &&std::sync::Arc<Object>| {
        items(&configuration.json["webhooks"]).iter().any(|webhook| {
            is_kueue_webhook(configuration, webhook, &KUEUE_WEBHOOKS) && selects(&webhook["namespaceSelector"], &labels)
        })
    };
    let webhook = cluster.all(Resource::Webhooks).find(covers).map(|found| format!("Kueue's {found} covers it"));
    let mut workloads = cluster.in_namespace(Resource::Workload, &namespace.key.name);
    webhook.or_else(|| {
        let is_installed = is_kueue_installed(cluster);
        workloads
            .find(|workload| is_kueues_own(workload, is_installed))
            .map(|found| format!("Kueue has the unfinished {found}"))
    })
}

/// One that is absent, or cannot be understood, selects everything.
fn selects(selector: &Value, labels: &BTreeMap<String, String>) -> bool {
    let selector =
        serde_json::from_value::<LabelSelector>(if selector.is_null() { json!({}) } else { selector.clone() });
    selector.ok().and_then(|selector| Selector::try_from(selector).ok()).is_none_or(|selector| selector.matches(labels))
}
