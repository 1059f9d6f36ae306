//! Tables of objects, from their manifests.

use serde_json::Value;
use usher_engine::model::Kind;
use usher_replay::resources::is_accelerator;
use usher_replay::view::QuotaView;

use crate::error::Result;
use crate::output::Screen;
use crate::tables;

pub(crate) fn print(screen: &mut Screen, kind: Kind, objects: &[Value]) -> Result {
    let quotas =
        || objects.iter().map(|object| serde_json::from_value::<QuotaView>(object["status"]["quota"].clone()).ok());
    match kind {
        Kind::ClusterQueue | Kind::Cohort | Kind::VolcanoQueue if quotas().all(|quota| quota.is_some()) => {
            tables::quotas(screen, "", &quotas().flatten().collect::<Vec<_>>(), false)
        }
        Kind::Node => screen.table(["NAME", "STATUS", "TAINTS", "USED/ALLOCATABLE"], objects.iter().map(node)),
        Kind::LocalQueue => {
            columns(screen, objects, [("CLUSTERQUEUE", "/spec/clusterQueue"), ("STOP", "/spec/stopPolicy")])
        }
        Kind::ResourceFlavor => {
            columns(screen, objects, [("TOPOLOGY", "/spec/topologyName"), ("NODE LABELS", "/spec/nodeLabels")])
        }
        Kind::Topology => columns(screen, objects, [("LEVELS", "/spec/levels")]),
        Kind::AdmissionCheck => columns(screen, objects, [("CONTROLLER", "/spec/controllerName")]),
        Kind::WorkloadPriorityClass | Kind::PriorityClass => columns(screen, objects, [("VALUE", "/value")]),
        Kind::PodGroup => columns(
            screen,
            objects,
            [("QUEUE", "/spec/queue"), ("MINIMUM", "/spec/minMember"), ("PER ROLE", "/spec/minTaskMember")],
        ),
        Kind::VolcanoQueue => columns(
            screen,
            objects,
            [("PARENT", "/spec/parent"), ("WEIGHT", "/spec/weight"), ("DESERVED", "/spec/deserved")],
        ),
        Kind::HyperNode => columns(screen, objects, [("TIER", "/spec/tier")]),
        Kind::Pod => columns(screen, objects, [("PHASE", "/status/phase"), ("NODE", "/spec/nodeName")]),
        Kind::SchedulingPolicy => columns(
            screen,
            objects,
            [
                ("COHORT", "/spec/cohortName"),
                ("QUEUES", "/status/governedQueues"),
                ("LONG WAIT", "/spec/longWait"),
                ("DEFAULT RUN TIME", "/spec/defaultRunTime"),
                ("MIN RUN TIME", "/spec/minRunTime"),
                ("MAX PREEMPTION DELAY", "/spec/maxPreemptionDelay"),
            ],
        ),
        Kind::NodeUsage => columns(screen, objects, [("REQUESTS", "/spec/requests")]),
        _ => columns(screen, objects, [("LABELS", "/metadata/labels")]),
    }
}

/// The name, and then for each column its title and the JSON pointer of its value.
fn columns<const N: usize>(screen: &mut Screen, objects: &[Value], columns: [(&str, &str); N]) -> Result {
    let row = |object: &Value| {
        let name =
            ["/metadata/namespace", "/metadata/name"].map(|pointer| object.pointer(pointer).and_then(Value::as_str));
        let name = name.into_iter().flatten().collect::<Vec<_>>().join("/");
        std::iter::once(name)
            .chain(columns.map(|(_, pointer)| object.pointer(pointer).map(cell).unwrap_or_default()))
            .collect::<Vec<_>>()
    };
    screen.table(std::iter::once("NAME").chain(columns.map(|(title, _)| title)), objects.iter().map(row))
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}={}", cell(value))).collect::<Vec<_>>().join(",")
        }
        // The first field of an entry is its name, such as a level's label or a taint's key.
        Value::Array(items) => {
            let name = |item: &Value| cell(item.as_object().and_then(|fields| fields.values().next()).unwrap_or(item));
            items.iter().map(name).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}

fn node(object: &Value) -> [String; 4] {
    let status = &object["status"];
    let ready = if status["conditions"][0]["status"] == "True" { "Ready" } else { "NotReady" };
    let cordoned = if object["spec"]["unschedulable"] == true { ",Cordoned" } else { "" };
    let allocatable = status["allocatable"].as_object().into_iter().flatten();
    let shown = allocatable.filter(|(resource, amount)| {
        *amount != "0" && (*resource == "cpu" || *resource == "memory" || is_accelerator(resource))
    });
    let used = shown.map(|(resource, amount)| {
        let [placed, outside] = ["placed", "outside"].map(|whose| status["usage"][whose][resource].as_str());
        let outside = outside.map_or_else(String::new, |outside| format!("+{outside}"));
        format!("{resource} {}{outside}/{}", placed.unwrap_or("0"), cell(amount))
    });
    [
        cell(&object["metadata"]["name"]),
        format!("{ready}{cordoned}"),
        cell(&object["spec"]["taints"]),
        used.collect::<Vec<_>>().join(", "),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_node_shows_every_accelerator_and_no_other_device() {
        let allocatable = json!({
            "aws.amazon.com/neuron": "16", "cpu": "8", "google.com/tpu": "4", "habana.ai/gaudi": "8", "pods": "110",
            "vpc.amazonaws.com/efa": "1",
        });
        let [.., used] = super::node(&json!({"status": {"allocatable": allocatable}}));
        assert_eq!(used, "aws.amazon.com/neuron 0/16, cpu 0/8, google.com/tpu 0/4, habana.ai/gaudi 0/8");
    }
}
