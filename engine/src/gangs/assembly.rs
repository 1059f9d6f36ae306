//! Makes a workload of the Pods that have arrived for a Kueue Pod group or a Volcano PodGroup.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::model::digest::{Hasher, Sort};
use crate::model::{
    Compactness, GangGap, Key, Level, Membership, Name, Object, Origin, Pod, PodGroup, PodPhase, PodPurpose, PodSet,
    PodTemplate, QueueRef, Separation, Slice, Spec, SubGroupPolicy, Terms, TopologyRequest, Workload, WorkloadSpec,
};
use crate::rules::Rules;

pub(crate) const POD_SET_LIMIT: usize = 4096;
const UNMERGED_POD_SET_LIMIT: usize = 64;

pub(crate) struct Assembly {
    pub(crate) workload: Workload,
    /// It is whole and every Pod has succeeded.
    pub(crate) succeeded: bool,
}

/// The workload that a gang had until now.
#[derive(Clone, Copy)]
pub(crate) struct Previous<'a> {
    pub(crate) spec: &'a WorkloadSpec,
    pub(crate) holds_quota: bool,
}

/// The gang that a Pod belongs to.
pub(crate) fn of(object: &Object) -> Option<Key> {
    member(object).map(|member| Key::new(object.key.namespace.clone(), member.membership.group.clone()))
}

/// `None` once the gang has neither a PodGroup nor a Pod. `pods` are in name order.
pub(crate) fn assemble(
    key: &Key,
    group: Option<&Object>,
    pods: &[&Object],
    was: Option<Previous>,
    rules: Rules,
) -> Option<Assembly> {
    let all: Vec<Member> = pods.iter().filter_map(|pod| member(pod)).collect();
    let counted: Vec<Member> = all.iter().copied().filter(|member| member.pod.phase != PodPhase::Lost).collect();
    let previous = was.map(|was| was.spec);
    let (mut spec, mut gap) = match (group.and_then(pod_group), all.first()) {
        (Some(group), _) => volcano_gang(group, &counted, previous),
        (None, Some(first)) => declared_gang(*first, &counted, previous),
        (None, None) => return None,
    };
    let limit = if rules.alike_pod_sets_are_merged { POD_SET_LIMIT } else { UNMERGED_POD_SET_LIMIT };
    if spec.pod_sets.len() > limit {
        gap = Some(GangGap::TooManyPodSets { has: count(spec.pod_sets.len()), limit: count(limit) });
        spec.pod_sets.truncate(limit);
    }
    if !rules.done_pods_free_nodes {
        spec.pod_sets.iter_mut().for_each(|pod_set| pod_set.done_ranks = Box::default());
    }
    if !rules.gangs_have_pod_labels {
        spec.pod_sets.iter_mut().for_each(|pod_set| pod_set.separation = None);
    }
    // A Pod group keeps its quota while a lost Pod is replaced, and a running gang outlives its PodGroup.
    if let Some(running) = was.filter(|was| group.is_none() && gap.is_some() && was.holds_quota) {
        spec = running.spec.clone();
    }
    let succeeded =
        gap.is_none() && !counted.is_empty() && counted.iter().all(|member| member.pod.phase == PodPhase::Succeeded);
    let labels = group.map(|group| group.labels.clone()).unwrap_or_default();
    let origin = Origin::Pods { gap: gap.map(Box::new) };
    Some(Assembly {
        workload: Workload { key: key.clone(), uid: None, created: None, labels, origin, spec },
        succeeded,
    })
}

/// The Pods behind each PodSet of a gang's workload, in the order that ranks fall back to.
pub(crate) fn pods_of<'a>(pod_sets: &[PodSet], group: Option<&'a Object>, pods: &[&'a Object]) -> Vec<Vec<&'a Object>> {
    let counted: Vec<Member> =
        pods.iter().filter_map(|pod| member(pod)).filter(|member| member.pod.phase != PodPhase::Lost).collect();
    let policies = group.and_then(pod_group).map_or(&[][..], |group| &group.sub_groups);
    let (by_name, mut found) = (ByName::of(pod_sets), vec![Vec::new(); pod_sets.len()]);
    // Backwards, so that the first batch that suits a PodSet stands.
    for batch in batches(&counted, policies).iter().rev() {
        for index in by_name.made_of(batch) {
            found[index] = batch.members.iter().map(|member| member.object).collect();
        }
    }
    found
}

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    object: &'a Object,
    pub(crate) pod: &'a Pod,
    pub(crate) membership: &'a Membership,
}

/// The Pods of one role, shape and subgroup policy.
struct Batch<'a> {
    members: Vec<Member<'a>>,
    policy: Option<&'a SubGroupPolicy>,
}

/// PodSets, with their places in a workload.
struct ByName<'a>(BTreeMap<&'a Name, Vec<(usize, &'a PodSet)>>);

pub(crate) fn member(object: &Object) -> Option<Member<'_>> {
    let Spec::Pod(pod) = &object.spec else { return None };
    let PodPurpose::Member(membership) = &pod.purpose else { return None };
    Some(Member { object, pod, membership })
}

fn pod_group(object: &Object) -> Option<&PodGroup> {
    if let Spec::PodGroup(group) = &object.spec { Some(group) } else { None }
}

fn declared_gang(
    first: Member,
    counted: &[Member],
    previous: Option<&WorkloadSpec>,
) -> (WorkloadSpec, Option<GangGap>) {
    let Some(declared) = &first.membership.declared else {
        let queue = QueueRef::Volcano(Name::new_static(super::volcano::DEFAULT_QUEUE));
        let terms = Terms::of(queue);
        return (spec(terms, pod_sets(&batches(counted, &[]), previous)), Some(GangGap::MissingPodGroup));
    };
    let agrees = |member: &&Member| {
        let own = member.membership.declared.as_ref();
        own.is_some_and(|own| (&own.terms.queue, own.total) == (&declared.terms.queue, declared.total))
    };
    let gap = match counted.iter().find(|member| !agrees(member)) {
        Some(other) => {
            Some(GangGap::PodsDisagree { one: first.object.key.name.clone(), other: other.object.key.name.clone() })
        }
        None => too_few(counted.len(), declared.total).map(|(has, needs)| GangGap::NotEnoughPods { has, needs }),
    };
    let within_total = &counted[..counted.len().min(declared.total as usize)];
    let mut pod_sets = pod_sets(&batches(within_total, &[]), previous);
    pod_sets.sort_by(|a, b| a.name.cmp(&b.name));
    (spec(declared.terms.clone(), pod_sets), gap)
}

fn volcano_gang(
    group: &PodGroup,
    counted: &[Member],
    previous: Option<&WorkloadSpec>,
) -> (WorkloadSpec, Option<GangGap>) {
    let batches = batches(counted, &group.sub_groups);
    let mut pod_sets = pod_sets(&batches, previous);
    // Volcano ignores every role's floor when together they exceed the total.
    let floors_bind =
        group.min_per_role.values().map(|&floor| u64::from(floor)).sum::<u64>() <= group.min_member.into();
    let mut role_floors: BTreeMap<&Name, u32> =
        group.min_per_role.iter().filter(|_| floors_bind).map(|(role, &floor)| (role, floor)).collect();
    let mut policy_floors: BTreeMap<&Name, u32> = group
        .sub_groups
        .iter()
        .map(|policy| (&policy.name, policy.min_sub_groups.saturating_mul(policy.size)))
        .collect();
    for (pod_set, batch) in pod_sets.iter_mut().zip(&batches) {
        let take = |floor: Option<&mut u32>| {
            floor.map_or(0, |floor| {
                let taken = pod_set.count.min(*floor);
                *floor -= taken;
                taken
            })
        };
        let of_role = take(role_floors.get_mut(&batch.members[0].membership.role));
        let of_policy = take(batch.policy.and_then(|policy| policy_floors.get_mut(&policy.name)));
        pod_set.min_count = Some(of_role.max(of_policy).saturating_sub(pod_set.reclaimable));
        pod_set.protected |= group.protected;
    }
    let role_gap = role_floors.iter().find(|&(_, &unmet)| unmet > 0).map(|(&role, &unmet)| {
        let needs = group.min_per_role.get(role).copied().unwrap_or(unmet);
        GangGap::NotEnoughPodsOfRole { role: role.clone(), has: needs - unmet, needs }
    });
    let policy_gap = group.sub_groups.iter().find(|policy| policy_floors[&policy.name] > 0).map(|policy| {
        let has = policy.min_sub_groups - policy_floors[&policy.name].div_ceil(policy.size.max(1));
        GangGap::NotEnoughSubGroups { policy: policy.name.clone(), has, needs: policy.min_sub_groups }
    });
    let pods = batches.iter().map(|batch| batch.members.len()).sum();
    let total_gap = too_few(pods, group.min_member.max(1)).map(|(has, needs)| GangGap::NotEnoughPods { has, needs });
    let whole = WorkloadSpec {
        min_total: Some(group.min_member),
        topology: group.topology.clone(),
        ..spec(group.terms.clone(), pod_sets)
    };
    (whole, role_gap.or(policy_gap).or(total_gap))
}

/// In role order. Pods of a subgroup that is not yet full are left out.
fn batches<'a>(members: &[Member<'a>], policies: &'a [SubGroupPolicy]) -> Vec<Batch<'a>> {
    let sub_group = |member: &Member<'a>, policy: &SubGroupPolicy| -> Option<Vec<&'a Name>> {
        let labels = &member.object.labels;
        let applies = !policy.label_keys.is_empty() && policy.selector.matches(labels);
        applies.then(|| policy.label_keys.iter().map(|key| labels.get(key)).collect())?
    };
    let mut by_shape = BTreeMap::new();
    for member in members {
        let caught = policies.iter().enumerate().find_map(|(index, policy)| Some((index, sub_group(member, policy)?)));
        let (policy, values) = caught.unzip();
        let shape = (&member.membership.role, policy, &member.pod.template, &member.membership.topology);
        let sub_groups: &mut BTreeMap<_, Vec<Member>> = by_shape.entry(shape).or_default();
        sub_groups.entry(values).or_default().push(*member);
    }
    let batches = by_shape.into_iter().map(|((_, policy, ..), sub_groups)| {
        let policy = policy.map(|index| &policies[index]);
        let size = policy.map_or(1, |policy| policy.size.max(1) as usize);
        let full = |members: Vec<Member<'a>>| members[..members.len() / size * size].to_vec();
        Batch { members: sub_groups.into_values().flat_map(full).collect(), policy }
    });
    batches.filter(|batch| !batch.members.is_empty()).collect()
}

fn pod_sets(batches: &[Batch], previous: Option<&WorkloadSpec>) -> Vec<PodSet> {
    let mut shapes_of_role: BTreeMap<Name, usize> = BTreeMap::new();
    batches.iter().for_each(|batch| *shapes_of_role.entry(batch.role()).or_default() += 1);
    let previous = previous.map_or(&[][..], |spec| &spec.pod_sets);
    let by_name = ByName::of(previous);
    let pod_set = |batch: &Batch| {
        // A PodSet keeps its name when its role gains a second shape, so that its running pods stay admitted.
        let kept = by_name.made_of(batch).min().map(|index| previous[index].name.clone());
        let name =
            kept.unwrap_or_else(|| if shapes_of_role[&batch.role()] == 1 { batch.role() } else { batch.hashed_name() });
        let done = batch.members.iter().filter(|member| member.pod.phase == PodPhase::Succeeded).count();
        let (template, topology) = (batch.members[0].pod.template.clone(), batch.topology());
        let protected = batch.members.iter().any(|member| member.membership.protected);
        PodSet {
            reclaimable: count(done),
            done_ranks: batch.done_ranks(),
            topology,
            protected,
            separation: batch.separation(),
            ..PodSet::new(name, count(batch.members.len()), template)
        }
    };
    batches.iter().map(pod_set).collect()
}

impl<'a> Member<'a> {
    /// Pods that differ in this are in different PodSets.
    pub(crate) fn shape(self) -> (&'a Name, &'a Arc<PodTemplate>, &'a Option<Arc<TopologyRequest>>) {
        (&self.membership.role, &self.pod.template, &self.membership.topology)
    }
}

impl<'a> ByName<'a> {
    fn of(pod_sets: &'a [PodSet]) -> Self {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, pod_set) in pod_sets.iter().enumerate() {
            by_name.entry(&pod_set.name).or_default().push((index, pod_set));
        }
        ByName(by_name)
    }

    /// The places of the PodSets that were made of these Pods.
    fn made_of(&self, batch: &Batch) -> impl Iterator<Item = usize> {
        let (template, topology) = (&batch.members[0].pod.template, batch.topology());
        let named = [batch.role(), batch.hashed_name()].into_iter().filter_map(|name| self.0.get(&name)).flatten();
        named
            .filter(move |(_, pod_set)| pod_set.template == *template && pod_set.topology == topology)
            .map(|&(index, _)| index)
    }
}

impl Batch<'_> {
    fn role(&self) -> Name {
        let role = &self.members[0].membership.role;
        if role.is_empty() { Name::new_static("main") } else { role.clone() }
    }

    /// Pods with one template have the same ports and terms, since its `distinction` covers those.
    fn separation(&self) -> Option<Arc<Separation>> {
        let mut labels = self.members[0].object.labels.clone();
        let mut varying = BTreeSet::new();
        for Member { object, .. } in &self.members[1..] {
            labels.retain(|key, value| {
                let is_shared = object.labels.get(key) == Some(value);
                varying.extend((!is_shared).then(|| key.clone()));
                is_shared
            });
            if object.labels.len() > labels.len() {
                let others: Vec<_> = object
                    .labels
                    .names()
                    .filter(|&key| !labels.contains(key) && !varying.contains(key))
                    .cloned()
                    .collect();
                varying.extend(others);
            }
        }
        let rules = self.members.iter().find_map(|member| member.pod.separation.as_deref()).unwrap_or(Separation::NONE);
        Separation { labels, varying_labels: Vec::from_iter(varying), ..rules.clone() }.stored()
    }

    fn hashed_name(&self) -> Name {
        let identity = (&self.members[0].pod.template, self.topology(), self.policy.map(|policy| &policy.name));
        format!("{}-{:08x}", self.role(), Hasher::default().hash(Sort::Shape, &identity).as_u32()).into()
    }

    /// Unless the Pods state them, ranks follow their indexes if all have one, and otherwise their order.
    fn done_ranks(&self) -> Box<[Range<u32>]> {
        let index = |member: &Member| member.membership.index.as_ref()?.parse::<u64>().ok();
        let mut members = self.members.clone();
        if members.iter().all(|member| index(member).is_some()) {
            members.sort_by_key(index);
        }
        let end = count(members.len());
        let done = (0..).zip(members).filter(|(_, member)| member.pod.phase == PodPhase::Succeeded);
        let ranks: BTreeSet<u32> = done.map(|(rank, member)| member.membership.done_rank.unwrap_or(rank)).collect();
        let mut ranges: Vec<Range<u32>> = Vec::new();
        for &rank in ranks.range(..end) {
            match ranges.last_mut() {
                Some(last) if last.end == rank => last.end += 1,
                _ => ranges.push(rank..rank + 1),
            }
        }
        ranges.into()
    }

    fn topology(&self) -> Option<Arc<TopologyRequest>> {
        let own = self.members[0].membership.topology.clone();
        let Some(policy) = self.policy else { return own };
        let mut request = own.as_deref().cloned().unwrap_or_default();
        let level =
            if let Some(Compactness::Required(level)) = &policy.topology { level.clone() } else { Level::Anywhere };
        request.slices = vec![Slice { level, size: policy.size.max(1) }];
        Some(Arc::new(request))
    }
}

fn spec(terms: Terms, pod_sets: Vec<PodSet>) -> WorkloadSpec {
    WorkloadSpec { terms, active: true, pod_sets, min_total: None, topology: None }
}

fn too_few(has: usize, needs: u32) -> Option<(u32, u32)> {
    Some((count(has), needs)).filter(|(has, needs)| has < needs)
}

fn count(pods: usize) -> u32 {
    u32::try_from(pods).unwrap_or(u32::MAX)
}
