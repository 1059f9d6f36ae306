//! SparkApplication: a driver and its executors, sized as Spark sizes their pods.

use serde_json::json;
use usher_engine::model::{CPU, Container, MEMORY, PodTemplate, Quantity, Requirements};

use super::{Plan, Role, gang};
use crate::Result;
use crate::read::{Context, Source, template};
use crate::text::{ParseError, parse_quantity, syntax};
use crate::tree::Field;
use crate::vocabulary::{PLACEMENT_ANNOTATIONS, VOLCANO_SCHEDULER};

const FIELDS: &str = "driver executor type mode sparkVersion image imagePullPolicy imagePullSecrets mainClass \
    mainApplicationFile arguments sparkConf hadoopConf sparkConfigMap hadoopConfigMap volumes deps restartPolicy \
    nodeSelector failureRetries retryInterval pythonVersion memoryOverheadFactor monitoring batchScheduler \
    batchSchedulerOptions timeToLiveSeconds sparkUIOptions driverIngressOptions dynamicAllocation proxyUser suspend";
const POD_FIELDS: &str = "template cores coreRequest coreLimit memory memoryLimit memoryOverhead gpu image configMaps \
    secrets env envVars envFrom envSecretKeyRefs labels annotations volumeMounts affinity tolerations \
    podSecurityContext securityContext schedulerName sidecars initContainers hostNetwork nodeSelector dnsConfig \
    terminationGracePeriodSeconds serviceAccount hostAliases shareProcessNamespace javaOptions lifecycle ports \
    priorityClassName";
const DRIVER_FIELDS: &str = "podName kubernetesMaster serviceAnnotations serviceLabels";
const EXECUTOR_FIELDS: &str = "instances deleteOnTermination";

/// In mebibytes, as all memory is here.
const DEFAULT_MEMORY: u64 = 1024;
const LEAST_OVERHEAD: u64 = 384;

/// The driver or the executors.
#[derive(Clone, Copy)]
struct Side<'a> {
    application: Field<'a>,
    own: Field<'a>,
}

pub(super) fn application<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(FIELDS)?;
    let driver =
        Side { application: spec, own: spec.get("driver").required()?.known_in(&[POD_FIELDS, DRIVER_FIELDS])? };
    let executor = Side { own: spec.get("executor").required()?.known_in(&[POD_FIELDS, EXECUTOR_FIELDS])?, ..driver };
    let mut roles = vec![driver.role(1, context)?, executor.role(executors(executor, context)?, context)?];
    roles[1].is_elastic = executor.dynamic("enabled").is_true()?;

    let options = spec.get("batchSchedulerOptions").known("queue priorityClassName resources")?;
    let schedulers = [spec.get("batchScheduler"), driver.own.get("schedulerName"), executor.own.get("schedulerName")];
    let gang = gang::Request {
        is_chosen: schedulers.iter().any(|scheduler| scheduler.lenient() == VOLCANO_SCHEDULER),
        queue: Some(options.get("queue")),
        priority_class: Some(options.get("priorityClassName")),
        min_member: None,
        settings: options.contents().collect(),
    };
    let priority_class = Some(driver.own.get("priorityClassName").or(executor.own.get("priorityClassName")));
    Ok(Plan { roles, priority_class, gang: Some(gang), ..Plan::default() })
}

/// How many it starts with.
fn executors(side: Side<'_>, context: &mut Context) -> Result<u32> {
    let instances = side.setting("instances", "spark.{}.instances").pods(0)?;
    let dynamic = |key| side.dynamic(key);
    if !dynamic("enabled").is_true()? {
        return Ok(instances.unwrap_or(1));
    }
    context.notice(dynamic("enabled"), "only the executors that it starts with are admitted together");
    Ok(instances.max(dynamic("initialExecutors").pods(0)?).max(dynamic("minExecutors").pods(0)?).unwrap_or(0))
}

impl<'a> Side<'a> {
    fn role(self, count: u32, context: &mut Context) -> Result<Role<'a>> {
        let mut role = Role::new(self.own.key(), count, self.own, self.own.get("template"));
        let own = self.own.get("annotations");
        if !role.annotations.has_content() || PLACEMENT_ANNOTATIONS.iter().any(|key| own.get(key).is_present()) {
            role.annotations = own;
        }
        let implied = Some(json!({"spec": {"containers": [{"name": self.container_name()}]}}));
        Ok(Role { composed: Some(self.template(context)?), implied, ..role })
    }

    fn template(self, context: &mut Context) -> Result<PodTemplate> {
        let stated = self.own.get("template").optional(|field| template::read(field, context))?;
        let mut pod = stated.unwrap_or_default();
        let name = self.container_name();
        if pod.containers.is_empty() {
            pod.containers.push(Container { name: name.as_str().into(), ..Container::default() });
        }
        let main = pod.containers.iter().position(|container| container.name == name).unwrap_or(0);
        self.size(&mut pod.containers[main].resources)?;
        pod.containers.extend(template::containers(self.own.get("sidecars"), false)?);
        pod.init_containers.extend(template::containers(self.own.get("initContainers"), true)?);

        let own = template::node_rules(self.own, context)?;
        let rules = &mut pod.node_rules;
        for (key, value) in self.application.get("nodeSelector").labels()?.iter().chain(own.selector.iter()) {
            rules.selector.insert(key.clone(), value.clone());
        }
        rules.tolerations.extend(own.tolerations);
        if self.own.get("affinity").is_present() {
            rules.affinity = own.affinity;
            template::report_affinity(self.own.get("affinity"), context);
        }
        pod.grace = self.own.get("terminationGracePeriodSeconds").seconds(0)?.or(pod.grace);
        Ok(pod)
    }

    fn size(self, Requirements { requests, limits }: &mut Requirements) -> Result<()> {
        let cores = self
            .setting("coreRequest", "spark.kubernetes.{}.request.cores")
            .or(self.setting("cores", "spark.{}.cores"));
        requests.insert(CPU.into(), cores.optional(|cores| cores.quantity(CPU))?.unwrap_or(Quantity::ONE));
        if let Some(most) =
            self.setting("coreLimit", "spark.kubernetes.{}.limit.cores").optional(|cores| cores.bound(CPU))?
        {
            limits.insert(CPU.into(), most);
        }
        let memory = self.memory()?;
        let most = self.own.get("memoryLimit").parse(|text| mebibytes(text, 'm'))?.unwrap_or(0).max(memory);
        requests.insert(MEMORY.into(), Quantity::whole(memory << 20));
        limits.insert(MEMORY.into(), Quantity::whole(most << 20));
        let gpu = self.own.get("gpu").known("name quantity")?;
        if let Some(count) = gpu.get("quantity").count(0)?.filter(|&count| count > 0) {
            limits.insert(gpu.get("name").require(syntax::label_key)?, Quantity::whole(count.into()));
        }
        Ok(())
    }

    /// The heap, its overhead, and what an executor keeps outside both.
    fn memory(self) -> Result<u64> {
        let size = |field: Field<'_>| field.parse(|text| mebibytes(text, 'm'));
        let heap = size(self.setting("memory", "spark.{}.memory"))?.unwrap_or(DEFAULT_MEMORY);
        let language = self.application.get("type").lenient();
        let factor = self.conf(&format!("spark.{}.memoryOverheadFactor", self.own.key()));
        let factor = factor
            .or(self.application.get("memoryOverheadFactor"))
            .or(self.conf("spark.kubernetes.memoryOverheadFactor"));
        let tenths = if matches!(language, "Python" | "R") { 4 } else { 1 };
        let nanos = factor.optional(|factor| factor.quantity(""))?.map_or(tenths * 100_000_000, Quantity::as_nanos);
        let share = u32::try_from(nanos.saturating_mul(heap.into()) / Quantity::NANOS_PER_UNIT);
        let share = u64::from(share.map_err(|_| factor.error("is too large"))?).max(LEAST_OVERHEAD);
        let mut total = heap + size(self.setting("memoryOverhead", "spark.{}.memoryOverhead"))?.unwrap_or(share);
        if self.own.key() == "executor" && language == "Python" {
            total += size(self.conf("spark.executor.pyspark.memory"))?.unwrap_or(0);
        }
        if self.own.key() == "executor" && self.conf("spark.memory.offHeap.enabled").is_true()? {
            total += self.conf("spark.memory.offHeap.size").parse(|text| mebibytes(text, 'b'))?.unwrap_or(0);
        }
        Ok(total)
    }

    /// Its own `field`, or else Spark's `property`, in which `{}` stands for the side.
    fn setting(self, field: &'static str, property: &str) -> Field<'a> {
        self.own.get(field).or(self.conf(&property.replace("{}", self.own.key())))
    }

    fn dynamic(self, key: &'static str) -> Field<'a> {
        self.application.get("dynamicAllocation").get(key).or(self.conf(&format!("spark.dynamicAllocation.{key}")))
    }

    fn container_name(self) -> String {
        format!("spark-kubernetes-{}", self.own.key())
    }

    fn conf(self, property: &str) -> Field<'a> {
        let conf = self.application.get("sparkConf");
        conf.contents().find(|entry| entry.key() == property).unwrap_or(conf.get("spark"))
    }
}

/// Reads a size as Java writes it, such as `512m` or `2gb`. A bare number is of `unit`.
fn mebibytes(text: &str, unit: char) -> Result<u64, ParseError> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, suffix) = lower.split_at(lower.bytes().take_while(u8::is_ascii_digit).count());
    let binary = match suffix.strip_suffix('b').filter(|rest| !rest.is_empty()).unwrap_or(suffix) {
        "" if unit == 'b' => Some(""),
        "b" => Some(""),
        "k" => Some("Ki"),
        "m" | "" => Some("Mi"),
        "g" => Some("Gi"),
        "t" => Some("Ti"),
        _ => None,
    };
    let bytes = binary.and_then(|binary| parse_quantity(MEMORY, &format!("{digits}{binary}")).ok()?.amount(MEMORY));
    let size = bytes.and_then(|bytes| u32::try_from(bytes >> 20).ok()).map(u64::from);
    size.ok_or_else(|| ParseError::new(text, "is not a size as Spark reads it").with_hint("write it as 512m or 4g"))
}
