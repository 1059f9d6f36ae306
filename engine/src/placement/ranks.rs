//! Which pod goes where.

use crate::model::{Name, Placement, RankLabels, Run};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks {
    /// Rank 0 first.
    pub ranks: Vec<Rank>,
    /// Set if the known pods fill the ranks in the order given, and not by their indexes.
    pub fallback: Option<RankFallback>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rank {
    pub rank: u32,
    /// Empty for an adopted placement that is not tied to a node.
    pub node: Name,
    /// A value for each of the placement's levels.
    pub domain: Vec<Name>,
    /// What the index label of this rank's pod says. `None` if there is no such label, or after a fallback.
    pub index: Option<u64>,
    pub sub_group_index: Option<u32>,
    pub pod: Option<Name>,
    /// Its pod has finished, and takes no room.
    pub done: bool,
}

/// A pod that has not finished.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KnownPod<'a> {
    pub(crate) name: &'a Name,
    /// The text of its index label.
    pub(crate) index: Option<&'a str>,
    /// The text of its sub-group index label.
    pub(crate) sub_group_index: Option<&'a str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RankFallback {
    MissingIndex {
        pod: Name,
    },
    NotANumber {
        pod: Name,
        text: Name,
    },
    /// Indexes run from `first` up to but not including `end`.
    OutOfRange {
        pod: Name,
        index: u64,
        first: u64,
        end: u64,
    },
    RepeatedIndex {
        pod: Name,
        other: Name,
    },
    /// The number of sub-groups is 0, or does not divide the count.
    UnevenSubGroups {
        count: u32,
        sub_groups: u32,
    },
}

/// How indexes map to ranks.
struct Numbering {
    first: u64,
    sub_groups: Option<u32>,
    /// The pods of one sub-group, or all of them.
    size: u32,
}

/// `leader_count` is the size of the group's leader if this PodSet is its workers, and otherwise 0.
pub(crate) fn ranks(
    placement: &Placement,
    labels: &RankLabels,
    count: u32,
    leader_count: u32,
    pods: &[KnownPod],
) -> Ranks {
    let places = placement.runs.iter().flat_map(|run| std::iter::repeat_n(run, run.pods as usize));
    let blank = |(rank, run): (u32, &Run)| {
        let (node, domain) = (run.node.clone(), run.domain().to_vec());
        Rank { rank, node, domain, index: None, sub_group_index: None, pod: None, done: run.done }
    };
    let mut ranks: Vec<Rank> = (0..count).zip(places).map(blank).collect();
    let numbered = Numbering::new(labels, count, leader_count)
        .and_then(|numbering| Ok((numbering.pods_by_rank(pods, ranks.len())?, numbering)));
    match numbered {
        Ok((names, numbering)) => {
            for (rank, pod) in ranks.iter_mut().zip(names) {
                rank.pod = pod.cloned();
                if labels.index.is_some() || !pods.is_empty() {
                    rank.index = Some(numbering.first + u64::from(rank.rank % numbering.size));
                    rank.sub_group_index = numbering.sub_groups.map(|_| rank.rank / numbering.size);
                }
            }
            Ranks { ranks, fallback: None }
        }
        Err(fallback) => {
            ranks
                .iter_mut()
                .filter(|rank| !rank.done)
                .zip(pods)
                .for_each(|(rank, pod)| rank.pod = Some(pod.name.clone()));
            Ranks { ranks, fallback: Some(fallback) }
        }
    }
}

impl Numbering {
    fn new(labels: &RankLabels, count: u32, leader_count: u32) -> Result<Numbering, RankFallback> {
        let sub_groups = labels.sub_group_index.as_ref().and(labels.sub_group_count);
        match sub_groups {
            Some(sub_groups) if sub_groups == 0 || !count.is_multiple_of(sub_groups) => {
                Err(RankFallback::UnevenSubGroups { count, sub_groups })
            }
            _ => {
                let first = u64::from(labels.offset) + u64::from(leader_count);
                Ok(Numbering { first, sub_groups, size: count / sub_groups.unwrap_or(1) })
            }
        }
    }

    fn pods_by_rank<'a>(&self, pods: &[KnownPod<'a>], placed: usize) -> Result<Vec<Option<&'a Name>>, RankFallback> {
        let mut names: Vec<Option<&Name>> = vec![None; placed];
        for pod in pods {
            let (size, first) = (u64::from(self.size), self.first);
            let sub_group =
                self.sub_groups.map_or(Ok(0), |groups| offset(pod, pod.sub_group_index, 0, groups.into()))?;
            let places = size.min((placed as u64).saturating_sub(sub_group * size));
            let rank = sub_group * size + offset(pod, pod.index, first, first + places)?;
            if let Some(other) = names[rank as usize].replace(pod.name) {
                return Err(RankFallback::RepeatedIndex { pod: pod.name.clone(), other: other.clone() });
            }
        }
        Ok(names)
    }
}

/// How far a label's number is past `first`.
fn offset(pod: &KnownPod, text: Option<&str>, first: u64, end: u64) -> Result<u64, RankFallback> {
    let pod = || pod.name.clone();
    let text = text.ok_or_else(|| RankFallback::MissingIndex { pod: pod() })?;
    let index: u64 = text.parse().map_err(|_| RankFallback::NotANumber { pod: pod(), text: text.into() })?;
    if (first..end).contains(&index) {
        Ok(index - first)
    } else {
        Err(RankFallback::OutOfRange { pod: pod(), index, first, end })
    }
}
