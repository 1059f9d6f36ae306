//! The cluster's size, and a queue for each account.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use usher_engine::model::{Amount, CPU, Change, MEMORY, Object, Spec, Timestamp};

use super::jobs::Job;
use super::lines::{Labeller, kueue};
use super::{Assumptions, GPU, Options};
use crate::{format_amount, render_object};

/// The flavor of cpu and memory, and that of GPUs of no stated type.
const PLAIN: &str = "default";
const UNTYPED: &str = "gpu";
pub(super) const TYPE_LABEL: &str = "usher/gpu-type";

/// A resource and its flavor.
pub(super) type Pool = (&'static str, String);

pub(super) struct Cluster {
    /// Each account's queue.
    pub(super) accounts: BTreeMap<String, String>,
    /// Each type of GPU's flavor.
    types: BTreeMap<String, String>,
    pub(super) objects: Vec<Value>,
}

impl Cluster {
    pub(super) fn of(jobs: &[Job], options: &Options, assumptions: &mut Assumptions) -> Cluster {
        let named = |texts: BTreeSet<&String>, mut names: Labeller| {
            // One that is a valid name already keeps it.
            let (exact, others): (Vec<_>, Vec<_>) =
                texts.into_iter().partition(|it| Labeller::default().name(it) == **it);
            exact.into_iter().chain(others).map(|it| (it.clone(), names.name(it))).collect::<BTreeMap<_, _>>()
        };
        let accounts = named(jobs.iter().map(|job| &job.account).collect(), Labeller::default());
        let types =
            named(jobs.iter().flat_map(|job| &job.resources.gpu_type).collect(), Labeller::besides([PLAIN, UNTYPED]));
        for (account, queue) in accounts.iter().filter(|(account, queue)| account != queue) {
            assumptions.state(format!("The account {account} is the queue {queue}."));
        }
        let mut cluster = Cluster { accounts, types, objects: Vec::new() };

        let mut changes: BTreeMap<Pool, Vec<(Timestamp, i128)>> = BTreeMap::new();

        for job in jobs {
            let at_once = job.duration.map(|duration| (job.queued, Some(job.queued + duration)));
            for (pool, amount) in cluster.holdings(job).map(|(pool, amount)| (pool, i128::from(amount))) {
                let changes = changes.entry(pool).or_default();
                for (from, to) in job.runs.iter().copied().chain(at_once) {
                    changes.extend([(from, amount)].into_iter().chain(to.map(|to| (to, -amount))));
                }
            }
        }
        let peaks = changes.into_iter().map(|(pool, changes)| (pool, peak(changes))).collect();
        let sizes = cluster.sizes(jobs, &peaks, options, assumptions);
        assumptions.state(
            "Each account is a ClusterQueue with a namespace of its name. As in Slurm, none owns a part of the cluster, so \
             all borrow from the cohort cluster. Nothing is preempted, and nodes and partitions do not confine a job.",
        );
        cluster.objects = cluster.manifests(&sizes);
        cluster.objects.extend(objects(options).filter(|it| matches!(it.spec, Spec::Node(_))).map(render_object));
        cluster
    }

    pub(super) fn holdings(&self, job: &Job) -> impl Iterator<Item = (Pool, Amount)> + use<> {
        let (held, plain) = (&job.resources, || PLAIN.to_owned());
        let flavor = held.gpu_type.as_ref().map_or(UNTYPED, |model| &self.types[model]).to_owned();
        [((GPU, flavor), held.gpus), ((CPU, plain()), held.cpu), ((MEMORY, plain()), held.memory)]
            .into_iter()
            .filter(|it| it.1 > 0)
    }

    pub(super) fn typed(&self, job: &Job) -> Option<&str> {
        Some(self.types[job.resources.gpu_type.as_ref().filter(|_| job.resources.gpus > 0)?].as_str())
    }

    fn sizes(
        &self,
        jobs: &[Job],
        peaks: &BTreeMap<Pool, i128>,
        options: &Options,
        assumptions: &mut Assumptions,
    ) -> BTreeMap<Pool, i128> {
        let (mut sizes, is_unstated) = (BTreeMap::new(), options.capacity.is_empty() && options.manifests.is_empty());
        for resource in [GPU, CPU, MEMORY] {
            let mut open: BTreeMap<&Pool, i128> =
                peaks.iter().filter(|(pool, _)| pool.0 == resource).map(|(pool, &it)| (pool, it)).collect();
            let mut total = stated(resource, options);
            for (_, model, size) in options.capacity.iter().filter(|(named, ..)| named == resource) {
                let Some(model) = model else { continue };
                let pool = (resource, self.types.get(model).cloned().unwrap_or_default());
                match open.remove(&pool) {
                    Some(_) => drop(sizes.insert(pool, i128::from(*size))),
                    None => {
                        assumptions.state(format!("No job has GPUs of the type {model}, so their number is not used."))
                    }
                }
                total = total.map(|total| (total - i128::from(*size)).max(0));
            }
            let is_scarcest = sizes.is_empty() && !peaks.keys().any(|pool| resource != GPU && pool.0 == GPU);
            match total {
                _ if open.is_empty() => {}
                Some(total) => sizes.extend(shares(total, &open).into_iter().map(|(pool, size)| (pool.clone(), size))),
                None if resource == GPU || (is_unstated && is_scarcest) => {
                    assumptions.state(format!("No size was given for {resource}, so it is the most that was in use at once; --capacity says otherwise."));
                    let largest = |pool: &Pool| {
                        jobs.iter().flat_map(|job| self.holdings(job)).filter(|it| it.0 == *pool).map(|it| it.1).max()
                    };
                    sizes.extend(
                        open.into_iter()
                            .map(|(pool, peak)| (pool.clone(), peak.max(largest(pool).unwrap_or(0).into()))),
                    );
                }
                None => {
                    assumptions
                        .state(format!("No size was given for {resource}, so it is counted and never runs short."));
                    let all = jobs.iter().flat_map(|job| self.holdings(job)).filter(|(pool, _)| pool.0 == resource);
                    let all = all.map(|(_, amount)| i128::from(amount)).sum::<i128>().min(1 << 60);
                    sizes.extend(open.into_keys().map(|pool| (pool.clone(), all)));
                    continue;
                }
            }
            for (pool @ (_, flavor), &size) in sizes.iter().filter(|(pool, _)| pool.0 == resource) {
                let of = if [PLAIN, UNTYPED].contains(&flavor.as_str()) {
                    String::new()
                } else {
                    format!(" of the type {flavor}")
                };
                let [has, peak] = [size, peaks[pool]].map(|amount| format_amount(resource, amount));
                let but = if peaks[pool] > size && jobs.iter().any(|job| !job.runs.is_empty()) {
                    format!(", although {peak} were in use at once")
                } else {
                    String::new()
                };
                assumptions.state(format!("The cluster has {has} of {resource}{of}{but}."));
            }
        }
        sizes
    }

    fn manifests(&self, sizes: &BTreeMap<Pool, i128>) -> Vec<Value> {
        let names: BTreeSet<(&String, bool)> =
            sizes.keys().map(|(resource, flavor)| (flavor, *resource == GPU)).collect();
        let flavor = |(name, is_gpu): (&String, bool)| {
            let spec = if is_gpu && !self.types.is_empty() {
                json!({ "nodeLabels": { TYPE_LABEL: name } })
            } else {
                json!({})
            };
            kueue("ResourceFlavor", json!({ "name": name }), spec)
        };
        let (gpus, others): (Vec<&Pool>, Vec<&Pool>) = sizes.keys().partition(|pool| pool.0 == GPU);
        let groups = |owns: bool| {
            let quota = |it: &&Pool| json!({ "name": it.0, "nominalQuota": format_amount(it.0, if owns { sizes[it] } else { 0 }) });
            let typed = Vec::from_iter(gpus.iter().map(|it| json!({ "name": it.1, "resources": [quota(it)] })));
            let plain = json!({ "name": PLAIN, "resources": Vec::from_iter(others.iter().map(quota)) });
            let of_gpus = json!({ "coveredResources": [GPU], "flavors": typed });
            let of_others =
                json!({ "coveredResources": Vec::from_iter(others.iter().map(|it| it.0)), "flavors": [plain] });
            Vec::from_iter(
                (!gpus.is_empty()).then_some(of_gpus).into_iter().chain((!others.is_empty()).then_some(of_others)),
            )
        };
        let mut objects: Vec<Value> = names.into_iter().map(flavor).collect();
        objects.push(kueue("Cohort", json!({ "name": "cluster" }), json!({ "resourceGroups": groups(true) })));
        for queue in self.accounts.values() {
            let spec = json!({ "cohortName": "cluster", "namespaceSelector": {}, "resourceGroups": groups(false) });
            objects.push(kueue("ClusterQueue", json!({ "name": queue }), spec));
            objects.push(kueue(
                "LocalQueue",
                json!({ "namespace": queue, "name": queue }),
                json!({ "clusterQueue": queue }),
            ));
        }
        objects
    }
}

fn objects(options: &Options) -> impl Iterator<Item = &Object> {
    options
        .manifests
        .iter()
        .filter_map(|change| if let Change::Apply(object) = change.stated() { Some(object) } else { None })
}

/// By a flag, or else by the Nodes, or else by the quotas.
fn stated(resource: &str, options: &Options) -> Option<i128> {
    let flag =
        options.capacity.iter().rfind(|(named, model, _)| named == resource && model.is_none()).map(|it| it.2.into());
    let (mut nodes, mut quotas) = (None, None);
    for object in objects(options) {
        if let Spec::Node(node) = &object.spec
            && let Some(&amount) = node.allocatable.get(resource)
        {
            *nodes.get_or_insert(0) += i128::from(amount);
        }
        for group in object.resource_groups() {
            let at = group.resources.iter().position(|covered| covered == resource);
            group
                .flavors
                .iter()
                .filter_map(|it| it.quotas.get(at?))
                .for_each(|quota| *quotas.get_or_insert(0) += i128::from(quota.nominal));
        }
    }
    flag.or(nodes).or(quotas)
}

/// Of changes at one instant, the ends come first.
fn peak(mut changes: Vec<(Timestamp, i128)>) -> i128 {
    changes.sort_unstable();
    changes.iter().fold((0, 0), |(level, peak), (_, change)| (level + change, (level + change).max(peak))).1
}

/// Splits `total` in proportion to the weights, so that the parts add up to it.
fn shares<K: Ord + Copy>(total: i128, weights: &BTreeMap<K, i128>) -> BTreeMap<K, i128> {
    let scale = weights.values().sum::<i128>() / (1 << 60) + 1;
    let weight = |weight: &i128| (weight / scale).max(1);
    let (sum, mut so_far) = (weights.values().map(weight).sum::<i128>(), 0);
    let share = |(&key, own): (&K, &i128)| {
        let before = total * so_far / sum;
        so_far += weight(own);
        (key, total * so_far / sum - before)
    };
    weights.iter().map(share).collect()
}
