//! Kinds of job that an admin declares.

use usher_engine::model::Outcome;

use crate::jobs::{job, roles};
use crate::{noticed, read, refusal, submitted};

fn declared(fields: &str) -> String {
    let spec = format!("{{apiVersion: example.com/v1, kind: Run, {fields}}}");
    format!("apiVersion: usher/v1\nkind: JobKind\nmetadata: {{name: run}}\nspec: {spec}\n---\n")
}

fn run(fields: &str, spec: &str) -> String {
    declared(fields) + &job("example.com/v1", "Run", spec)
}

#[test]
fn roles_come_from_a_field_a_list_or_a_mapping() {
    let named = "roles: [{name: a, template: spec.a}, {name: b, template: spec.b, count: spec.n, defaultCount: 3}]";
    assert_eq!(roles(&run(named, "{a: T, b: T, n: 2}")), "a:1 b:2");
    assert_eq!(roles(&run(named, "{b: T}")), "b:3");
    let list = "roles: [{each: spec.pools, name: id, template: pod, count: size}]";
    assert_eq!(roles(&run(list, "{pools: [{id: x, pod: T, size: 4}, {id: y, pod: T}]}")), "x:4 y:1");
    let mapping = "roles: [{each: spec.pools, template: pod, count: size}]";
    assert_eq!(roles(&run(mapping, "{pools: {Worker: {pod: T, size: 2}}}")), "worker:2");
    assert!(refusal(run(named, "{c: T}")).to_string().contains("has no pod template where its JobKind says"));
}

#[test]
fn a_pod_template_that_no_role_has_is_reported() {
    let slip = "roles: [{name: a, template: spec.a}, {each: spec.pool, name: id, template: pod}]";
    assert_eq!(noticed(&read(run(slip, "{a: T, pools: [{id: x, pod: T}]}"))), ["spec.pools[0].pod"]);
    assert!(read(run(slip, "{a: T, pool: [{id: x, pod: T}]}")).notices.is_empty());
}

#[test]
fn it_ends_by_a_condition_or_a_field() {
    let kind = "roles: [{name: a, template: spec.a}], succeeded: {path: status.phase, values: [Done]}, \
                failed: {condition: Crashed}";
    for (status, outcome) in [
        ("phase: Done", Some(Outcome::Succeeded)),
        ("phase: Running, conditions: [{type: Crashed, status: 'False'}]", None),
        ("conditions: [{type: Crashed, status: 'True'}]", Some(Outcome::Failed)),
    ] {
        let observed = submitted(&format!("{}status: {{{status}}}", run(kind, "{a: T}"))).1;
        assert_eq!(observed.and_then(|observed| observed.finished), outcome, "{status}");
    }
}

#[test]
fn a_declaration_that_cannot_work_is_refused_by_its_field() {
    let role = "roles: [{name: a, template: spec.a}]";
    for (input, fault) in [
        (declared("roles: []"), "spec.roles"),
        (declared("roles: [{name: a, template: a}]"), "start it with \"spec.\""),
        (declared("roles: [{name: a, template: 'spec.a[0]'}]"), "is not a path"),
        (declared("roles: [{name: a, template: spec.a.0}]"), "is not a path"),
        (declared("roles: [{each: spec.a, template: a, count: '4'}]"), "is not a path"),
        (declared(&format!("{role}, suspnd: spec.paused")), "did you mean \"suspend\"?"),
        (declared(&format!("{role}, failed: {{path: status.phase}}")), "spec.failed.values"),
        (declared(role).replace("kind: Run", "kind: JobSet"), "usher already reads a kind named"),
    ] {
        let error = refusal(input).to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn the_file_for_declarations_starts_empty() {
    assert!(read(include_str!("../../../deploy/job-kinds.yaml")).items.is_empty());
}
