//! The crate as its callers use it.

mod declared;
mod jobs;
mod kinds;
mod objects;
mod reading;
mod refusals;
mod separation;
mod text;
mod timeline;
mod volcano;
mod workloads;

use usher_engine::model::{Change, Object, Observed, Spec, Workload};
use usher_manifests::{Batch, Error, Item, Names, Reader, render_change, render_object, render_workload};

const KUEUE: &str = "apiVersion: kueue.x-k8s.io/v1beta2";
const POD: &str = "spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}";

fn try_read(input: impl AsRef<[u8]>) -> Result<Batch, Error> {
    let mut names = Names::new(7);
    let mut reader = Reader::new(&mut names);
    reader.read("in.yaml", input.as_ref())?;
    reader.finish()
}

/// Reads `input`, and checks that everything in it renders to a manifest that reads back the same.
fn read(input: impl AsRef<[u8]>) -> Batch {
    let batch = try_read(input).unwrap_or_else(|error| panic!("{error}"));
    let again = |manifest: serde_json::Value| try_read(manifest.to_string()).unwrap_or_else(|error| panic!("{error}"));
    for item in &batch.items {
        if let Change::Unresolved(stated, references) = &item.change {
            let [Item { change: Change::Unresolved(_, read_back), .. }] =
                &again(render_change(&item.change).unwrap()).items[..]
            else {
                panic!("{stated:?} reads back as resolved");
            };
            assert_eq!(read_back, references);
            if references.train_job.is_some() || (references.default_queue && matches!(**stated, Change::Apply(_))) {
                continue;
            }
        }
        match item.change.stated() {
            Change::Apply(object) => assert_eq!(objects(&again(render_object(object))), [object]),
            Change::Submit { workload, .. } => assert_eq!(workloads(&again(render_workload(workload))), [workload]),
            _ => {}
        }
    }
    batch
}

fn refusal(input: impl AsRef<[u8]>) -> Error {
    try_read(input).expect_err("the input is accepted")
}

fn changes(batch: &Batch) -> Vec<Change> {
    batch.items.iter().map(|item| item.change.stated().clone()).collect()
}

fn objects(batch: &Batch) -> Vec<&Object> {
    let all = batch.items.iter();
    all.filter_map(|item| if let Change::Apply(object) = item.change.stated() { Some(object) } else { None }).collect()
}

fn workloads(batch: &Batch) -> Vec<&Workload> {
    let all = batch.items.iter();
    all.filter_map(
        |item| if let Change::Submit { workload, .. } = item.change.stated() { Some(workload) } else { None },
    )
    .collect()
}

fn spec(input: &str) -> Spec {
    objects(&read(input))[0].spec.clone()
}

fn submitted(input: &str) -> (Workload, Option<Box<Observed>>) {
    match changes(&read(input)).remove(0) {
        Change::Submit { workload, observed } => (workload, observed),
        other => panic!("not a submission: {other:?}"),
    }
}

fn noticed(batch: &Batch) -> Vec<&str> {
    batch.notices.iter().map(|notice| notice.field.as_str()).collect()
}

fn kueue(kind: &str, spec: &str) -> String {
    format!("{KUEUE}\nkind: {kind}\nmetadata: {{name: x}}\nspec: {spec}\n")
}

/// A Workload with one PodSet, which has these `fields` and this pod `spec`.
fn workload(fields: &str, spec: &str) -> String {
    kueue("Workload", &format!("{{queueName: q, podSets: [{{template: {{spec: {spec}}}, {fields}}}]}}"))
}
