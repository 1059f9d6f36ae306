use crate::*;

#[track_caller]
fn assert_refused(input: &str, field: &str, words: &str) {
    let error = refusal(input);
    assert!(error.field().is_some_and(|path| path.ends_with(field)) && error.to_string().contains(words), "{error}");
}

#[test]
fn a_misspelt_field_is_named_with_its_place_and_the_right_name() {
    let yaml = "apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: a, labels: {kueue.x-k8s.io/queue-name: q}}
spec:
  template:
    spec:
      containers:
      - image: trainer
        resources:
          reqests: {cpu: 1}
";
    assert_eq!(
        refusal(yaml).to_string(),
        "in.yaml:10: Job a/train: spec.template.spec.containers[0].resources.reqests: unknown field; \
         did you mean \"requests\"?"
    );
}

#[test]
fn json_errors_have_lines_too() {
    let json = "{\"kind\": \"List\", \"apiVersion\": \"v1\", \"items\": [\n{\"apiVersion\": \"v1\", \"kind\": \"Node\",\n\
        \"metadata\": {\"name\": \"n\"},\n\"status\": {\"allocatable\": {\n\"cpu\": -5}}}]}";
    assert_eq!(refusal(json).to_string(), "in.yaml:5: Node n: status.allocatable.cpu: \"-5\" is negative");
    assert_eq!(refusal(json[..json.len() - 2].replace("-5", "5")).location().line, Some(5));
}

#[test]
fn a_fault_inside_a_config_map_has_the_line_of_the_file() {
    let error = refusal(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata:\n  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2\n    kind: Configuration\n    fairShareing: {}\n",
    );
    assert_eq!((error.location().line, error.hint()), (Some(8), Some("did you mean \"fairSharing\"?")));
}

#[test]
fn slips_in_the_type_and_metadata_are_errors_not_skips() {
    assert_refused(&kueue("ClusterQeue", "{}"), "kind", "did you mean \"ClusterQueue\"");
    assert_refused(&kueue("Cohort", "{}").replace("v1beta2", "v1"), "apiVersion", "v1beta2 or");
    assert_refused(&kueue("Cohort", "{}").replace("x-k8s", "k8s"), "apiVersion", "not supported");
    assert_refused(&kueue("Cohort", "{}").replace("name: x", "name: x, lables: {}"), "lables", "\"labels\"");
    assert_refused(&kueue("Cohort", "{}").replace("name: x", "name: X_1"), "name", "not a valid name");
    let annotated = workload("", "{}").replace("name: x", "name: x, annotations: {usher/runtme: 1s}");
    assert_refused(&annotated, "[usher/runtme]", "\"usher/runtime\"");
    assert_refused(&kueue("ClusterQueue", "{cohort: c}"), "spec.cohort", "\"cohortName\"");
    assert_eq!(refusal(kueue("Cohort", "{}").repeat(2)).hint(), Some("put a line of --- between objects"));
}

#[test]
fn pod_sets_must_make_sense() {
    let requests = |text| workload("", &format!("{{containers: [{{resources: {{requests: {text}}}}}]}}"));
    let slices =
        |size| format!("count: 5, topologyRequest: {{podSetSliceRequiredTopology: rack, podSetSliceSize: {size}}}");
    assert_refused(&workload(&slices(2), "{}"), "podSets[0]", "5 pods do not divide into slices of 2");
    assert_refused(&workload(&slices(0), "{}"), "podSetSliceSize", "out of range");
    assert_refused(&workload("count: 2, minCount: 3", "{}"), "minCount", "more than");
    assert_refused(&workload("count: 010", "{}"), "count", "octal");
    assert_refused(&workload("count: 1.5", "{}"), "count", "not a whole number");
    assert_refused(&workload("topologyRequest: {required: a, preferred: b}", "{}"), "preferred", "with required");
    assert_refused(&requests("{cpu: 1e16}"), "requests.cpu", "too large");
    assert_refused(&requests("{pods: 1}"), "requests.pods", "reserved");
    assert_refused(&workload("", "{tolerations: [{value: v}]}"), "operator", "must be Exists");
    assert_refused(&workload("", "{affinity: {nodeAfinity: {}}}"), "nodeAfinity", "\"nodeAffinity\"");
}

#[test]
fn a_shared_name_is_refused_naming_both() {
    let pod_sets = kueue("Workload", "{podSets: [{name: main, template: {}}, {template: {}}]}");
    assert_refused(&pod_sets, "podSets[1]", "\"main\" is already used by spec.podSets[0]");
    let levels = kueue("Topology", "{levels: [{nodeLabel: rack}, {nodeLabel: rack}]}");
    assert_refused(&levels, "levels[1].nodeLabel", "spec.levels[0].nodeLabel");
    let group =
        |r| format!("{{coveredResources: [{r}], flavors: [{{name: f, resources: [{{name: {r}, nominalQuota: 1}}]}}]}}");
    let flavors = kueue("Cohort", &format!("{{resourceGroups: [{}, {}]}}", group("cpu"), group("memory")));
    assert_refused(&flavors, "resourceGroups[1].flavors[0].name", "spec.resourceGroups[0].flavors[0].name");
}

#[test]
fn queues_are_held_to_kueues_rules() {
    let queue = |cohort, quota| {
        let group = format!("{{coveredResources: [cpu], flavors: [{{name: f, resources: [{{{quota}}}]}}]}}");
        kueue("ClusterQueue", &format!("{{cohortName: {cohort}, resourceGroups: [{group}]}}"))
    };
    assert_refused(&queue("null", "name: cpu, nominalQuota: 1, borrowingLimit: 1"), "borrowingLimit", "cohortName");
    assert_refused(&queue("c", "name: cpu, nominalQuota: 1, lendingLimit: 2"), "lendingLimit", "more than");
    assert_refused(&queue("c", "name: gpu, nominalQuota: 1"), "name", "coveredResources");
    assert_refused(&queue("c", "name: cpu"), "nominalQuota", "is required");
    let policy = "{preemption: {borrowWithinCohort: {policy: LowerPriority}}}";
    assert_refused(&kueue("ClusterQueue", policy), "policy", "reclaimWithinCohort");
    assert_refused(&kueue("ClusterQueue", "{queueingStrategy: strictfifo}"), "queueingStrategy", "\"StrictFIFO\"");
    assert_refused(&kueue("ResourceFlavor", "{topologyName: t}"), "nodeLabels", "at least one");
}

#[test]
fn a_users_text_cannot_drive_the_terminal() {
    let error = refusal(kueue("Cohort", r#"{"\e[2J": 1}"#)).to_string()
        + &refusal(kueue("Cohort", r#"{parentName: "\e[2J"}"#)).to_string();
    assert!(!error.contains('\x1b'), "{error:?}");
}

#[test]
fn slips_of_copy_and_paste_are_named() {
    assert_refused(r#"{"apiVersion": "v1", "kind": " Node ", "metadata": {"name": "n"}}"#, "kind", "\"Node\"?");
    assert!(refusal("apiVersion:\u{a0}v1\nkind:\u{a0}Node\n").to_string().contains("a plain space"));
}

#[test]
fn what_must_be_rendered_first_is_told_so() {
    let queue = |name| kueue("LocalQueue", &format!("\n  clusterQueue: {name}"));
    for (input, cause) in [
        (format!("{{{{- if .Values.on }}}}\n{}{{{{- end }}}}\n", queue("q")), "this is a template"),
        (queue("{{ .Values.queue }}"), "this is a template"),
        (queue("{{ .Release.Name }}-main"), "this is a template"),
        (queue("'{{ .Values.queue }}'"), "this is a placeholder"),
        (queue("${QUEUE}"), "this is a placeholder"),
        ("resources: [a.yaml]".to_owned(), "this is a kustomization"),
        ("{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}".to_owned(), "this is a kustomization"),
        ("- {op: replace, path: /spec/weight, value: 2}".to_owned(), "this is a patch"),
        (kueue("Cohort", "{$patch: replace}"), "a directive of a patch"),
        ("{apiVersion: v2, name: chart, version: 1.0.0}".to_owned(), "a Helm chart"),
    ] {
        let error = refusal(&input).to_string();
        assert!(error.contains(cause), "{input}: {error}");
    }
    assert!(!refusal(queue("[")).to_string().contains("template"));
}
