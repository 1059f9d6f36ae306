//! What keeps a pod apart from others, and the labels by which others keep it away.

use std::sync::Arc;

use usher_engine::model::{AntiAffinity, Exclusive, HOSTNAME_LABEL, HostPort, Labels, Name, Protocol, Separation};

use super::template::{PREFERRED, REQUIRED};
use super::{Context, selector};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::{ANY_ADDRESS, EXCLUSIVE_JOB_SIZE, EXCLUSIVE_TOPOLOGY, PROTOCOLS, VARYING_LABELS};
use crate::{Result, limits};

const OF_JOB_SET: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const BY_NODE_SELECTOR: &str = "alpha.jobset.sigs.k8s.io/node-selector";
const OF_GROUP: &str = "leaderworkerset.sigs.k8s.io/exclusive-topology";
const OF_SUBGROUP: &str = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology";

/// Of the pods that are made from a template, or of a Pod that is a workload. `exclusive` is what their job asks.
pub(super) fn of_template(template: Field<'_>, exclusive: Option<Exclusive>) -> Result<Option<Arc<Separation>>> {
    let metadata = template.get("metadata");
    let annotation = |key| metadata.get("annotations").get(key);
    let labels: Labels =
        metadata.get("labels").contents().map(|label| (label.key(), Name::new(label.lenient()))).collect();
    let varying = annotation(VARYING_LABELS).parse(|keys| keys.split(',').map(syntax::label_key).collect())?;
    let mut varying_labels: Vec<Name> = varying.unwrap_or_default();
    varying_labels.sort_unstable();
    let stated = self::exclusive(annotation(EXCLUSIVE_TOPOLOGY), annotation(EXCLUSIVE_JOB_SIZE).pods(1)?)?;
    Ok(Separation { labels, varying_labels, exclusive: exclusive.or(stated), ..rules(template.get("spec"))? }.stored())
}

/// Of a Pod that is kept as an object, which has its labels.
pub(super) fn of_pod(pod: Field<'_>) -> Result<Option<Arc<Separation>>> {
    rules(pod.get("spec")).map(Separation::stored)
}

/// What a JobSet asks for a replicated Job with `size` pods in each. The Job's own template wins.
pub(super) fn of_job(
    job_set: Field<'_>,
    job: Field<'_>,
    size: u32,
    context: &mut Context,
) -> Result<Option<Exclusive>> {
    let asking = [job, job_set].map(|owner| owner.get("metadata").get("annotations"));
    let mut asking = asking.into_iter().filter(|annotations| annotations.get(OF_JOB_SET).has_content());
    if let Some(strategy) =
        asking.clone().map(|annotations| annotations.get(BY_NODE_SELECTOR)).find(|it| it.is_present())
    {
        context.notice(strategy, "the node selector that JobSet adds to each Job is not considered");
        return Ok(None);
    }
    asking.next().map_or(Ok(None), |annotations| exclusive(annotations.get(OF_JOB_SET), Some(size.max(1))))
}

/// What a LeaderWorkerSet asks for each of its groups.
pub(super) fn of_group(set: Field<'_>, context: &mut Context) -> Result<Option<Exclusive>> {
    let annotations = set.get("metadata").get("annotations");
    context.unsupported(annotations.get(OF_SUBGROUP), "subgroups do not get domains of their own");
    exclusive(annotations.get(OF_GROUP), None)
}

/// Reports the parts of a `podAntiAffinity` that placement does not follow.
pub(super) fn report(anti_affinity: Field<'_>, context: &mut Context) {
    context.unsupported(anti_affinity.get(PREFERRED), "preferred pod anti-affinity is not considered");
    for key in anti_affinity.get(REQUIRED).contents().map(|term| term.get("topologyKey")) {
        if key.lenient() != HOSTNAME_LABEL {
            let message =
                "only a term by hostname keeps the pods of one workload apart; this one keeps workloads apart";
            context.notice(key, message);
        }
    }
}

fn exclusive(level: Field<'_>, job_size: Option<u32>) -> Result<Option<Exclusive>> {
    Ok(level.parse(syntax::label_key)?.map(|level| Exclusive { level, job_size }))
}

fn rules(spec: Field<'_>) -> Result<Separation> {
    let terms = spec.get("affinity").get("podAntiAffinity").get(REQUIRED).list(limits::ANTI_AFFINITY_TERMS, term)?;
    let anti_affinity = terms.into_iter().flatten().collect();
    Ok(Separation { host_ports: host_ports(spec)?, anti_affinity, ..Separation::default() })
}

/// An init container holds its ports only if it is a sidecar. On the host's network, every port is the host's.
fn host_ports(spec: Field<'_>) -> Result<Vec<HostPort>> {
    let is_sidecar = |container: &Field<'_>| container.get("restartPolicy").lenient() == "Always";
    let containers = spec.get("containers").contents().chain(spec.get("initContainers").contents().filter(is_sidecar));
    let mut ports = Vec::new();
    for field in containers.flat_map(|container| container.get("ports").contents()) {
        let number = |key| Ok::<_, crate::Error>(field.get(key).integer(0..=u16::MAX)?.filter(|&port| port > 0));
        let port = match number("hostPort")? {
            None if spec.get("hostNetwork").is_true()? => number("containerPort")?,
            port => port,
        };
        let Some(port) = port else { continue };
        let protocol = field.get("protocol").choice(PROTOCOLS)?.unwrap_or(Protocol::Tcp);
        let address = field.get("hostIP").parse(syntax::phrase)?.filter(|address| address != ANY_ADDRESS);
        ports.push(HostPort { port, protocol, address });
    }
    ports.sort_unstable();
    ports.dedup();
    Ok(ports)
}

/// `None` if it has no selector, and so selects nothing.
fn term(field: Field<'_>) -> Result<Option<AntiAffinity>> {
    field.known("labelSelector topologyKey namespaces namespaceSelector matchLabelKeys mismatchLabelKeys")?;
    let keys = |key| field.get(key).list(limits::SELECTOR_EXPRESSIONS, |item| item.require(syntax::label_key));
    let topology_key = field.get("topologyKey").require(syntax::label_key)?;
    let Some(selector) = field.get("labelSelector").optional(selector::label_selector)? else { return Ok(None) };
    Ok(Some(AntiAffinity {
        topology_key,
        selector,
        namespaces: field.get("namespaces").list(limits::RULE_VALUES, |item| item.require(syntax::short_name))?,
        namespace_selector: field.get("namespaceSelector").optional(selector::label_selector)?,
        match_label_keys: keys("matchLabelKeys")?,
        mismatch_label_keys: keys("mismatchLabelKeys")?,
    }))
}
