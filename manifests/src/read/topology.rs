//! What a PodSet or a whole workload asks of the topology.

use usher_engine::model::{Compactness, Level, RankLabels, Slice, TopologyRequest};

use super::Source;
use crate::text::{ParseError, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

const REQUEST_FIELDS: &str = "required preferred unconstrained podIndexLabel subGroupIndexLabel subGroupCount \
    podSetGroupName podSetSliceRequiredTopology podSetSliceSize podsetSliceRequiredTopologyConstraints";

/// Reads Kueue's `topologyRequest`.
pub(crate) fn request(field: Field<'_>) -> Result<TopologyRequest> {
    let get = |key| field.get(key);
    field.known(REQUEST_FIELDS)?;
    let layers = get("podsetSliceRequiredTopologyConstraints");
    Field::exclusive(&[get("podSetSliceRequiredTopology"), layers])?;
    let slice = one_slice(get("podSetSliceRequiredTopology"), get("podSetSliceSize"))?;
    Ok(TopologyRequest {
        compactness: compactness(get("required"), get("preferred"), get("unconstrained"))?,
        slices: slice.map_or_else(|| slice_layers(layers), |slice| Ok(vec![slice]))?,
        group: get("podSetGroupName").parse(syntax::phrase)?,
        ranks: RankLabels {
            index: get("podIndexLabel").parse(syntax::label_key)?,
            offset: 0,
            sub_group_index: get("subGroupIndexLabel").parse(syntax::label_key)?,
            sub_group_count: get("subGroupCount").count(0)?,
        },
    })
}

/// The request of a Workload's PodSet. Kueue reads only the offset from its template's annotations.
pub(super) fn of_pod_set(pod_set: Field<'_>) -> Result<Option<TopologyRequest>> {
    let annotations = pod_set.get("template").get("metadata").get("annotations");
    Field::exclusive(&[pod_set.get("topologyRequest"), annotations.get(TOPOLOGY_REQUEST)])?;
    let whole = annotations.get(TOPOLOGY_REQUEST).optional(|text| text.embedded(request))?;
    with_offset(whole.or(pod_set.get("topologyRequest").optional(request)?), annotations)
}

/// The request that the annotations of a Pod, or of a job's template, make.
pub(super) fn annotated(pod: Field<'_>) -> Result<Option<TopologyRequest>> {
    of_annotations(pod.get("metadata").get("annotations"))
}

pub(super) fn of_annotations(annotations: Field<'_>) -> Result<Option<TopologyRequest>> {
    let get = |key| annotations.get(key);
    for &key in PLACEMENT_ANNOTATIONS {
        Field::exclusive(&[get(key), get(TOPOLOGY_REQUEST)])?;
    }
    if get(TOPOLOGY_REQUEST).is_present() {
        return with_offset(Some(get(TOPOLOGY_REQUEST).embedded(request)?), annotations);
    }
    Field::exclusive(&[get(SLICE_LEVEL), get(SLICE_LAYERS), get(PODSET_GROUP)])?;
    let layers = get(SLICE_LAYERS).optional(|text| text.embedded(slice_layers))?;
    let slice = one_slice(get(SLICE_LEVEL), get(SLICE_SIZE))?;
    let request = TopologyRequest {
        compactness: compactness(get(PODSET_REQUIRED), get(PODSET_PREFERRED), get(PODSET_UNCONSTRAINED))?,
        slices: layers.unwrap_or_else(|| slice.into_iter().collect()),
        group: get(PODSET_GROUP).parse(syntax::phrase)?,
        ranks: RankLabels::default(),
    };
    if request.group.is_some() && request.compactness.as_ref().and_then(Compactness::level).is_none() {
        return Err(get(PODSET_GROUP).error(format!("needs {PODSET_REQUIRED} or {PODSET_PREFERRED}")));
    }
    with_offset(Some(request).filter(TopologyRequest::asks_for_placement), annotations)
}

/// The level that the object's annotations ask of all its PodSets together.
pub(super) fn of_whole(source: &Source<'_>) -> Result<Option<Compactness>> {
    let get = |key| source.annotation(key);
    compactness(get(REQUIRED_TOPOLOGY), get(PREFERRED_TOPOLOGY), get(UNCONSTRAINED_TOPOLOGY))
}

/// Refuses a count that would leave a slice incomplete.
pub(super) fn check_slices(request: Option<&TopologyRequest>, count: u32, field: Field<'_>) -> Result<()> {
    match request.and_then(|request| request.slices.first()) {
        Some(slice) if !count.is_multiple_of(slice.size) => Err(field
            .error(format!("{count} pods do not divide into slices of {}", slice.size))
            .with_hint("make the count a multiple of the slice size")),
        _ => Ok(()),
    }
}

fn with_offset(mut request: Option<TopologyRequest>, annotations: Field<'_>) -> Result<Option<TopologyRequest>> {
    if let Some(offset) = annotations.get(INDEX_OFFSET).count(0)?.filter(|&offset| offset > 0) {
        request.get_or_insert_default().ranks.offset = offset;
    }
    Ok(request)
}

fn compactness<'a>(required: Field<'a>, preferred: Field<'a>, unconstrained: Field<'a>) -> Result<Option<Compactness>> {
    let is_unconstrained = unconstrained.is_true()?;
    Field::exclusive(&[required, preferred, unconstrained][..2 + usize::from(is_unconstrained)])?;
    let at_level =
        required.parse(level)?.map(Compactness::Required).or(preferred.parse(level)?.map(Compactness::Preferred));
    Ok(at_level.or(is_unconstrained.then_some(Compactness::Unconstrained)))
}

fn one_slice(level_field: Field<'_>, size: Field<'_>) -> Result<Option<Slice>> {
    match (level_field.parse(level)?, size.pods(1)?) {
        (Some(level), Some(size)) => Ok(Some(Slice { level, size })),
        (Some(_), None) => Err(size.error(format!("is required with {}", level_field.key()))),
        (None, Some(_)) => Err(level_field.error(format!("is required with {}", size.key()))),
        (None, None) => Ok(None),
    }
}

fn slice_layers(field: Field<'_>) -> Result<Vec<Slice>> {
    let mut outer_size = None;
    let slices = field.list(limits::SLICE_LAYERS, |layer| {
        layer.known("topology size")?;
        let slice = one_slice(layer.get("topology"), layer.get("size"))?;
        let slice = slice.ok_or_else(|| layer.get("topology").error("is required"))?;
        match outer_size.replace(slice.size) {
            Some(outer) if !u32::is_multiple_of(outer, slice.size) => {
                Err(layer.get("size").error(format!("{} does not divide the {outer} of the layer before", slice.size)))
            }
            _ => Ok(slice),
        }
    })?;
    Field::distinct(field.contents().map(|layer| layer.get("topology")))?;
    Ok(slices)
}

/// A node label, or a HyperNode tier. No label has a colon.
fn level(text: &str) -> Result<Level, ParseError> {
    if text == crate::vocabulary::ANYWHERE {
        Ok(Level::Anywhere)
    } else if text == LOWEST_TIER {
        Ok(Level::LowestTier)
    } else if let Some(name) = text.strip_prefix(TIER_NAME_PREFIX) {
        syntax::phrase(name).map(Level::TierName)
    } else if let Some(tier) = text.strip_prefix(TIER_PREFIX) {
        tier.parse()
            .map(Level::Tier)
            .map_err(|_| ParseError::new(text, "is not a tier").with_hint("write it as tier:2"))
    } else {
        syntax::label_key(text).map(Level::Label)
    }
}
