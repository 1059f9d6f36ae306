//! The parts of a stored value that others repeat: the labels, pod templates and separations of a workload or a Pod.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Fact, Finished, Input, Labels, Object, PodTemplate, Separation, Spec, Workload};

/// A part's place in its holder: 0 for the labels, and then each template.
pub(crate) type Slot = u32;

/// Added to the slot of a template, it gives that of the separation beside it.
const BESIDE: Slot = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Part {
    Labels(Labels),
    Template(Arc<PodTemplate>),
    Separation(Option<Arc<Separation>>),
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
            (HolderMut::Workload(workload), Some(index), Part::Separation(separation)) => {
                Arc::make_mut(workload).spec.pod_sets.get_mut(index.checked_sub(BESIDE)? as usize)?.separation =
                    separation;
            }
            (HolderMut::Object(object), Some(BESIDE), Part::Separation(separation)) => {
                let Spec::Pod(pod) = &mut Arc::make_mut(object).spec else { return None };
                pod.separation = separation;
            }
            _ => return None,
        }
        Some(())
    }

    fn clear_part(&mut self, slot: Slot) {
        let empty = match slot {
            0 => Part::Labels(Labels::new()),
            1..=BESIDE => Part::Template(Arc::default()),
            _ => Part::Separation(None),
        };
        self.set_part(slot, empty);
    }

    /// Those of at least this size.
    fn large_parts(&self, least: usize) -> Vec<(Slot, Part)> {
        let Some(holder) = self.holder() else { return Vec::new() };
        let labels =
            holder.labels().filter(|labels| labels.size() >= least).map(|labels| (0, Part::Labels(labels.clone())));
        let mut parts = Vec::from_iter(labels);
        for (slot, (template, separation)) in (1..).map_while(|slot| Some((slot, holder.pods(slot)?))) {
            parts.extend((template.size() >= least).then(|| (slot, Part::Template(template.clone()))));
            let large = separation.filter(|separation| separation.size() >= least);
            parts.extend(large.map(|separation| (slot + BESIDE, Part::Separation(Some(separation.clone())))));
        }
        parts
    }
}

impl Holder {
    pub(crate) fn part(&self, slot: Slot) -> Option<Part> {
        match slot {
            0 => self.labels().cloned().map(Part::Labels),
            1..=BESIDE => Some(Part::Template(self.pods(slot)?.0.clone())),
            _ => Some(Part::Separation(self.pods(slot - BESIDE)?.1.cloned())),
        }
    }

    fn labels(&self) -> Option<&Labels> {
        match self {
            Holder::Workload(workload) => Some(&workload.labels),
            Holder::Object(object) => matches!(object.spec, Spec::Pod(_)).then_some(&object.labels),
        }
    }

    fn pods(&self, slot: Slot) -> Option<(&Arc<PodTemplate>, Option<&Arc<Separation>>)> {
        match self {
            Holder::Workload(workload) => {
                workload.spec.pod_sets.get(slot as usize - 1).map(|own| (&own.template, own.separation.as_ref()))
            }
            Holder::Object(object) => match &object.spec {
                Spec::Pod(pod) if slot == 1 => Some((&pod.template, pod.separation.as_ref())),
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
