//! Checks each gang as a whole, as the request leaves it.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::answer::{Forbidden, Problem, Refused};
use super::draft::Draft;
use super::limits::{self, GANG_PODS, GANG_VALUES, within};
use crate::gangs::{self, Member, POD_SET_LIMIT};
use crate::model::{Key, Kind, Name, Object, Pod, PodPhase, SubGroupPolicy};
use crate::state::spec;

/// What a request does to a gang. The numbers are indexes of its changes.
#[derive(Default)]
pub(super) struct GangEdit {
    pods: BTreeSet<Name>,
    /// The last that adds or reshapes a Pod, or applies the PodGroup.
    grows: Option<usize>,
    /// The last in which a submitter says that a Pod has succeeded.
    succeeds: Option<usize>,
}

impl Draft<'_> {
    /// To be called before the object replaces the one that was there.
    pub(super) fn note_gang_edit(&mut self, object: &Object) {
        if object.kind() == Kind::PodGroup {
            self.gangs.entry(object.key.clone()).or_default().grows = Some(self.index);
        }
        let (Some(gang), Some(new)) = (gangs::of(object), gangs::member(object)) else { return };
        let old = self.get(Kind::Pod, &object.key).and_then(|old| gangs::member(old));
        let grows = old.is_none_or(|old| old.membership.group != gang.name || old.shape() != new.shape());
        let succeeds = self.is_submitter && new.pod.phase == PodPhase::Succeeded;
        let edit = self.gangs.entry(gang).or_default();
        edit.pods.insert(object.key.name.clone());
        edit.grows = grows.then_some(self.index).or(edit.grows);
        edit.succeeds = succeeds.then_some(self.index).or(edit.succeeds);
    }

    pub(super) fn check_gangs(&self) -> Result<(), Refused> {
        for (key, edit) in self.gangs.iter().filter(|(_, edit)| edit.grows.or(edit.succeeds).is_some()) {
            let refuse = |index, problem| Refused { index, kind: Kind::Workload, key: key.clone(), problem };
            let pods = self.pods_of(key, edit);
            if let Some(index) = edit.grows {
                let policies = spec!(self, PodGroup, key).map_or(&[][..], |group| &group.sub_groups);
                check_size(&pods, policies).map_err(|problem| refuse(index, problem))?;
            }
            let group = self.get(Kind::PodGroup, key).map(|group| &**group);
            let ends = || gangs::assemble(key, group, &pods, None, self.state.rules).is_none_or(|gang| gang.succeeded);
            if let Some(index) = edit.succeeds.filter(|_| !ends()) {
                return Err(refuse(index, Forbidden::SucceededPod.into()));
            }
        }
        Ok(())
    }

    /// In name order.
    fn pods_of(&self, gang: &Key, edit: &GangEdit) -> Vec<&Object> {
        let is_untouched = |pod: &&Object| !self.objects.contains_key(&(Kind::Pod, pod.key.clone()));
        let stored = self.state.gang(gang).map(|pod| &**pod).filter(is_untouched);
        let applied =
            edit.pods.iter().filter_map(|name| self.get(Kind::Pod, &Key::new(gang.namespace.clone(), name.clone())));
        let applied = applied.map(|pod| &**pod).filter(|pod| gangs::of(pod).as_ref() == Some(gang));
        let mut pods: Vec<&Object> = stored.chain(applied).collect();
        pods.sort_by(|a, b| a.key.name.cmp(&b.key.name));
        pods
    }
}

fn check_size(pods: &[&Object], policies: &[SubGroupPolicy]) -> Result<(), Problem> {
    within(pods.len(), "Pods in a gang", GANG_PODS)?;
    let members = || pods.iter().filter_map(|pod| gangs::member(pod));
    let of_policies: usize = policies.iter().map(|policy| policy.selector.size() + policy.label_keys.len()).sum();
    let of_pod = |pod: &Pod| pod.template.size() + pod.separation.as_ref().map_or(0, |rules| rules.size());
    let size = members().map(|member| of_pod(member.pod) + of_policies).sum();
    within(size, "values in the Pods of a gang", GANG_VALUES)?;
    let shapes: HashSet<_> = members().map(Member::shape).collect();
    within(shapes.len(), "roles and shapes in a gang", POD_SET_LIMIT)?;
    limits::check_templates(shapes.iter().map(|(_, template, _)| *template))
}
