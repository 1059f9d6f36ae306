//! What scheduling reads of a pod's `spec`.

use usher_engine::model::{
    Container, NodeRules, NodeTerm, Operator, PODS, PodTemplate, Requirements, Resources, Toleration,
};

use super::{Context, Source, selector, separation, source};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::{BRIDGE_GATE, DISTINCTION, MAX_EXECUTION, RUNTIME, TIME_LIMIT, Words};
use crate::{Result, limits};

const POD_FIELDS: &str = "containers affinity nodeSelector tolerations initContainers restartPolicy resources overhead \
    terminationGracePeriodSeconds runtimeClassName priorityClassName schedulerName nodeName volumes activeDeadlineSeconds \
    automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers hostAliases hostIPC \
    hostNetwork hostPID hostUsers hostname hostnameOverride imagePullSecrets os preemptionPolicy priority readinessGates \
    resourceClaims schedulingGates schedulingGroup securityContext serviceAccount serviceAccountName setHostnameAsFQDN \
    shareProcessNamespace subdomain topologySpreadConstraints workloadRef";
const CONTAINER_FIELDS: &str = "name resources image command args env envFrom ports restartPolicy imagePullPolicy \
    lifecycle livenessProbe readinessProbe resizePolicy restartPolicyRules securityContext startupProbe stdin stdinOnce \
    terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir";
const AFFINITY_FIELDS: &str =
    "requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution";
pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const SIDECAR: Words<bool> = &[("Always", true), ("OnFailure", false), ("Never", false)];

/// Reads a `template`, which holds `metadata` and `spec`.
pub(super) fn read(template: Field<'_>, context: &mut Context) -> Result<PodTemplate> {
    source::check_metadata(template.known("spec metadata")?.get("metadata"), context)?;
    let mut read = of_pod(template, context)?;
    let node = template.get("spec").get("nodeName");
    if node.has_content() {
        read.node_rules = read.node_rules.by_name(Operator::In, &[node.require(syntax::name)?]);
    }
    Ok(read)
}

/// Reads a Pod, or a template whose metadata has been checked.
pub(super) fn of_pod(pod: Field<'_>, context: &mut Context) -> Result<PodTemplate> {
    let spec = pod.get("spec").known(POD_FIELDS)?;
    let node_rules = node_rules(spec, context)?;
    let template = PodTemplate {
        containers: containers(spec.get("containers"), false)?,
        init_containers: containers(spec.get("initContainers"), true)?,
        resources: requirements(spec.get("resources"))?,
        overhead: pod_resources(spec.get("overhead"))?,
        runtime_class: spec.get("runtimeClassName").parse(syntax::name)?,
        node_rules,
        grace: spec.get("terminationGracePeriodSeconds").seconds(0)?,
        distinction: distinction(pod, context)?,
    };
    report_gates_and_claims(spec, context);
    if spec.get("priority").priority()?.is_some_and(|priority| priority != 0)
        && !spec.get("priorityClassName").has_content()
        && !pod.get("metadata").get("resourceVersion").has_content()
    {
        context.notice(spec.get("priority"), "only a class gives a pod its priority; set priorityClassName");
    }
    Ok(template)
}

/// Reports the times on a pod or a template that is only a part of the workload that `whole` states.
pub(super) fn report_times(pod: Field<'_>, whole: Option<&Source<'_>>, context: &mut Context) {
    for key in [TIME_LIMIT, MAX_EXECUTION, RUNTIME] {
        let own = pod.get("metadata").get("annotations").get(key);
        match whole {
            Some(whole) if whole.annotation(key).lenient() == own.lenient() => {}
            Some(_) => context.unsupported(own, "has no effect on the pod template; move it to the job"),
            None => context.unsupported(own, "has no effect on a member of a PodGroup; move it to the PodGroup"),
        }
    }
    report_deadline(pod, context);
}

pub(super) fn report_deadline(pod: Field<'_>, context: &mut Context) {
    let message = "ends single pods, which is left to the runner; usher/time-limit ends the whole workload";
    context.unsupported(pod.get("spec").get("activeDeadlineSeconds"), message);
}

pub(crate) fn pod_resources(field: Field<'_>) -> Result<Resources> {
    unreserved(field)?.resources()
}

fn unreserved(field: Field<'_>) -> Result<Field<'_>> {
    if field.get(PODS).is_present() {
        return Err(field.get(PODS).error("is reserved").with_hint("remove it; each pod counts as one"));
    }
    Ok(field)
}

pub(super) fn requirements(field: Field<'_>) -> Result<Requirements> {
    field.known("requests limits claims")?;
    Ok(Requirements {
        requests: pod_resources(field.get("requests"))?,
        limits: unreserved(field.get("limits"))?.bounds()?,
    })
}

pub(crate) fn node_rules(spec: Field<'_>, context: &mut Context) -> Result<NodeRules> {
    Ok(NodeRules {
        selector: spec.get("nodeSelector").labels()?,
        affinity: required_affinity(spec.get("affinity"))?,
        tolerations: tolerations(spec.get("tolerations"), context)?,
    })
}

pub(super) fn report_affinity(affinity: Field<'_>, context: &mut Context) {
    let anti_affinity = (affinity.get("podAntiAffinity"), "pod anti-affinity is read only from a pod template");
    unbinding_affinity(affinity)
        .into_iter()
        .chain([anti_affinity])
        .for_each(|(field, message)| context.unsupported(field, message));
}

pub(super) fn containers(list: Field<'_>, is_init: bool) -> Result<Vec<Container>> {
    list.list(limits::CONTAINERS, |item| container(item, is_init))
}

fn container(field: Field<'_>, is_init: bool) -> Result<Container> {
    field.known(CONTAINER_FIELDS)?;
    Ok(Container {
        name: field.get("name").parse(syntax::phrase)?.unwrap_or_default(),
        resources: requirements(field.get("resources"))?,
        sidecar: is_init && field.get("restartPolicy").choice(SIDECAR)? == Some(true),
    })
}

fn tolerations(field: Field<'_>, context: &mut Context) -> Result<Vec<Toleration>> {
    let tolerations = field.list(limits::TOLERATIONS, |item| {
        if matches!(item.get("operator").lenient(), "Lt" | "Gt") {
            context.notice(item, "a toleration that compares numbers tolerates nothing here");
            return Ok(None);
        }
        selector::toleration(item).map(Some)
    })?;
    Ok(tolerations.into_iter().flatten().collect())
}

fn required_affinity(affinity: Field<'_>) -> Result<Vec<NodeTerm>> {
    for part in affinity.known("nodeAffinity podAffinity podAntiAffinity")?.contents() {
        part.known(AFFINITY_FIELDS)?;
    }
    let required = affinity.get("nodeAffinity").get(REQUIRED).known("nodeSelectorTerms")?;
    required.get("nodeSelectorTerms").list(limits::EXPRESSIONS, selector::node_term)
}

fn unbinding_affinity(affinity: Field<'_>) -> [(Field<'_>, &'static str); 2] {
    [
        (affinity.get("nodeAffinity").get(PREFERRED), "preferred node affinity is not considered"),
        (affinity.get("podAffinity"), "pod affinity is not considered"),
    ]
}

/// Hashes the settings that a template does not hold, and reports those that only Kubernetes would act on.
fn distinction(pod: Field<'_>, context: &mut Context) -> Result<u64> {
    let mut hasher = None;
    let mut add = |field: Field<'_>| field.hash_into(hasher.get_or_insert_with(|| Box::new(blake3::Hasher::new())));
    let spec = pod.get("spec");
    let (affinity, spread) = (spec.get("affinity"), spec.get("topologySpreadConstraints"));
    let (unbinding, anti_affinity) = (unbinding_affinity(affinity), affinity.get("podAntiAffinity"));
    unbinding.into_iter().for_each(|(field, message)| context.unsupported(field, message));
    separation::report(anti_affinity, context);
    context.unsupported(spread, "spread constraints are not considered");
    let settings = unbinding.into_iter().map(|(field, _)| field).chain([anti_affinity, spread]);
    settings.filter(|field| field.has_content()).for_each(&mut add);
    for container in spec.get("containers").contents().chain(spec.get("initContainers").contents()) {
        for port in container.get("ports").items()? {
            add(port.known("containerPort name protocol hostPort hostIP")?);
        }
    }
    let hashed =
        hasher.and_then(|hasher| hasher.finalize().as_bytes().first_chunk().map(|b| u64::from_le_bytes(*b).max(1)));
    let stated = pod.get("metadata").get("annotations").get(DISTINCTION).integer(0..=u64::MAX)?;
    // A rendered pod has only some of what was hashed.
    Ok(stated.or(hashed).unwrap_or(0))
}

fn report_gates_and_claims(spec: Field<'_>, context: &mut Context) {
    context.unsupported(spec.get("resourceClaims"), "devices that are claimed are not counted");
    context.unsupported(spec.get("schedulingGroup").or(spec.get("workloadRef")), "Kubernetes' own gangs are not read");
    for gate in spec.get("schedulingGates").contents() {
        let name = gate.get("name").lenient();
        if !name.starts_with("kueue.x-k8s.io/") && name != BRIDGE_GATE {
            context.notice(gate, "a scheduling gate does not hold back admission");
        }
    }
}
