//! Host ports, anti-affinity and exclusive topology. `read` checks that each renders to what reads back the same.

use usher_engine::model::{Exclusive, HostPort, Protocol, Separation};

use super::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn separation(input: &str) -> Separation {
    submitted(input).0.spec.pod_sets[0].separation.as_deref().cloned().unwrap_or_default()
}

fn avoiding(terms: &str) -> String {
    format!("{{containers: [{{name: c}}], affinity: {{podAntiAffinity: {{{REQUIRED}: [{terms}]}}}}}}")
}

fn job_set(annotations: &str) -> String {
    format!(
        "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet
metadata: {{name: x, labels: {{kueue.x-k8s.io/queue-name: q}}, annotations: {{{annotations}}}}}
spec: {{replicatedJobs: [{{name: w, replicas: 2, template: {{spec: {{parallelism: 3, template: {{{POD}}}}}}}}}]}}"
    )
}

#[test]
fn host_ports_are_those_that_kube_scheduler_counts() {
    let pod = "{hostNetwork: true, initContainers: [{ports: [{containerPort: 1}]},
        {restartPolicy: Always, ports: [{containerPort: 53, protocol: UDP, hostIP: 0.0.0.0}, {hostPort: 9, hostIP: '::1'}]}]}";
    let ports = [(9, Protocol::Tcp, Some("::1".into())), (53, Protocol::Udp, None)];
    let ports = ports.map(|(port, protocol, address)| HostPort { port, protocol, address });
    assert_eq!(separation(&workload("", pod)).host_ports, ports);
    assert_eq!(separation(&workload("", "{containers: [{ports: [{containerPort: 80}]}]}")), Separation::default());
    assert!(
        refusal(workload("", "{containers: [{ports: [{hostPort: 65536}]}]}")).field().unwrap().ends_with("hostPort")
    );
}

#[test]
fn a_term_keeps_its_selectors_even_when_they_are_empty() {
    let terms = "{topologyKey: kubernetes.io/hostname}, {topologyKey: kubernetes.io/hostname, labelSelector: {},
        namespaceSelector: {}, namespaces: [a], matchLabelKeys: [b], mismatchLabelKeys: [c]}";
    let input = workload("", &avoiding(terms));
    let [term] = &separation(&input).anti_affinity[..] else { panic!("a term without a selector selects nothing") };
    assert_eq!((term.namespace_selector.clone(), term.mismatch_label_keys.len()), (Some(Default::default()), 1));
    assert_eq!(noticed(&read(input)), [""; 0]);

    let pod = format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p, labels: {{a: b}}}}\nspec: {}", avoiding(terms));
    let Spec::Pod(pod) = spec(&pod.replace("{containers", "{nodeName: n, containers")) else { panic!("it is no Pod") };
    assert_eq!(pod.separation.unwrap().anti_affinity, std::slice::from_ref(term));
    assert!(refusal(workload("", &avoiding("{labelSelector: {}}"))).field().unwrap().ends_with("topologyKey"));
}

#[test]
fn what_is_not_followed_of_anti_affinity_is_reported() {
    let by_zone = avoiding("{topologyKey: zone, labelSelector: {}}");
    assert!(matches!(noticed(&read(workload("", &by_zone)))[..], [path] if path.ends_with("[0].topologyKey")));
    let preferred = avoiding("{weight: 1}").replace("required", "preferred");
    assert!(
        matches!(noticed(&read(workload("", &preferred)))[..], [path] if path.contains("podAntiAffinity.preferred"))
    );
}

#[test]
fn a_job_set_is_exclusive_job_by_job_unless_node_selectors_see_to_it() {
    let asked = "alpha.jobset.sigs.k8s.io/exclusive-topology: rack";
    assert_eq!(separation(&job_set(asked)).exclusive, Some(Exclusive { level: "rack".into(), job_size: Some(3) }));
    assert_eq!(noticed(&read(job_set(asked))), [""; 0]);

    let by_selector = job_set(&format!("{asked}, alpha.jobset.sigs.k8s.io/node-selector: 'true'"));
    assert_eq!(separation(&by_selector).exclusive, None);
    assert_eq!(noticed(&read(by_selector)), ["metadata.annotations[alpha.jobset.sigs.k8s.io/node-selector]"]);
}
