//! The parts of a stored value that others repeat: the labels and pod templates of a workload or a Pod.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Fact, Finished, Input, Labels, Object, PodTemplate, Spec, Workload};

/// A part's place in its holder: 0 for the labels, and then each template.
pub(crate) type Slot = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Part {
    Labels(Labels),
    Template(Arc<PodTemplate>),
}

#[derive(Clone, Debug)]
pub(crate) enum Holder {
    Workload(Arc<Workload>),
    Object(Arc<Object>),
}

pub(crate) enum HolderMut<'a> {
    Workload(&'a mut Arc<Workload>),
    Object(&'a mut Arc<Object>),
}

/// A stored value that may hold a workload or an object.
pub(crate) trait Stored: Clone {
    fn holder(&self) -> Option<Holder>;

    fn holder_mut(&mut self) -> Option<HolderMut<'_>>;

    /// `None` if it has no such slot, or the slot is for another sort of part.
    fn set_part(&mut self, slot: Slot, part: Part) -> Option<()> {
        match (self.holder_mut()?, slot.checked_sub(1), part) {
            (HolderMut::Workload(workload), None, Part::Labels(labels)) => Arc::make_mut(workload).labels = labels,
            (HolderMut::Object(object), None, Part::Labels(labels)) => Arc::make_mut(object).labels = labels,
            (HolderMut::Workload(workload), Some(index), Part::Template(template)) => {
                Arc::make_mut(workload).spec.pod_sets.get_mut(index as usize)?.template = template;
            }
            (HolderMut::Object(object), Some(0), Part::Template(template)) => {
                let Spec::Pod(pod) = &mut Arc::make_mut(object).spec else { return None };
                pod.template = template;
            }
            _ => return None,
        }
        Some(())
    }

    fn clear_part(&mut self, slot: Slot) {
        self.set_part(slot, if slot == 0 { Part::Labels(Labels::new()) } else { Part::Template(Arc::default()) });
    }

    /// Those of at least this size.
    fn large_parts(&self, least: usize) -> Vec<(Slot, Part)> {
        let Some(holder) = self.holder() else { return Vec::new() };
        let labels =
            holder.labels().filter(|labels| labels.size() >= least).map(|labels| (0, Part::Labels(labels.clone())));
        let templates = (1..).map_while(|slot| Some((slot, holder.template(slot)?)));
        let templates = templates.filter(|(_, template)| template.size() >= least);
        labels.into_iter().chain(templates.map(|(slot, template)| (slot, Part::Template(template.clone())))).collect()
    }
}

impl Holder {
    pub(crate) fn part(&self, slot: Slot) -> Option<Part> {
        if slot == 0 {
            self.labels().cloned().map(Part::Labels)
        } else {
            self.template(slot).cloned().map(Part::Template)
        }
    }

    fn labels(&self) -> Option<&Labels> {
        match self {
            Holder::Workload(workload) => Some(&workload.labels),
            Holder::Object(object) => matches!(object.spec, Spec::Pod(_)).then_some(&object.labels),
        }
    }

    fn template(&self, slot: Slot) -> Option<&Arc<PodTemplate>> {
        match self {
            Holder::Workload(workload) => Some(&workload.spec.pod_sets.get(slot as usize - 1)?.template),
            Holder::Object(object) => match &object.spec {
                Spec::Pod(pod) if slot == 1 => Some(&pod.template),
                _ => None,
            },
        }
    }
}

impl Stored for Body {
    fn holder(&self) -> Option<Holder> {
        match self {
            Body::Input { input: Input::Submit(workload), .. } => Some(Holder::Workload(workload.clone())),
            Body::Input { input: Input::Apply(object), .. } => Some(Holder::Object(object.clone())),
            _ => None,
        }
    }

    fn holder_mut(&mut self) -> Option<HolderMut<'_>> {
        match self {
            Body::Input { input: Input::Submit(workload), .. } => Some(HolderMut::Workload(workload)),
            Body::Input { input: Input::Apply(object), .. } => Some(HolderMut::Object(object)),
            _ => None,
        }
    }
}

impl Stored for Fact {
    fn holder(&self) -> Option<Holder> {
        match self {
            Fact::Workload(workload, _) => Some(Holder::Workload(workload.clone())),
            Fact::Object(object) => Some(Holder::Object(object.clone())),
            _ => None,
        }
    }

    fn holder_mut(&mut self) -> Option<HolderMut<'_>> {
        match self {
            Fact::Workload(workload, _) => Some(HolderMut::Workload(workload)),
            Fact::Object(object) => Some(HolderMut::Object(object)),
            _ => None,
        }
    }
}

impl Stored for Finished {
    fn holder(&self) -> Option<Holder> {
        Some(Holder::Workload(self.workload.clone()))
    }

    fn holder_mut(&mut self) -> Option<HolderMut<'_>> {
        Some(HolderMut::Workload(&mut self.workload))
    }
}
