//! Every head of a cycle is first tried on the same nodes, so those that ask alike share one search.

use crate::model::Placement;
use crate::placement::{Effort, Gang, Refusal, WorkingNodes};

/// Looking through more would cost what it saves.
const KEPT: usize = 16;

/// A cache: it gives what the search would, and charges the same steps.
#[derive(Default)]
pub(crate) struct AlikeGangs<'a>(Vec<Searched<'a>>);

struct Searched<'a> {
    gang: Gang<'a>,
    effort: Effort,
    outcome: Result<Vec<Placement>, Refusal>,
    steps: u64,
}

impl<'a> AlikeGangs<'a> {
    /// The nodes must be the same at every call.
    pub(super) fn place(
        &mut self,
        nodes: &WorkingNodes,
        gang: &Gang<'a>,
        effort: Effort,
    ) -> Result<Vec<Placement>, Refusal> {
        // A search for several PodSets depends on the steps that are left.
        if !matches!(&gang.members[..], [only] if only.kept.is_none()) || nodes.is_kept_apart(gang) {
            return nodes.place(gang, effort);
        }
        if let Some(known) = self.0.iter().find(|known| known.effort == effort && are_alike(&known.gang, gang)) {
            nodes.spend(known.steps as usize);
            return known.outcome.clone();
        }
        let (before, outcome) = (nodes.steps(), nodes.place(gang, effort));
        if self.0.len() < KEPT {
            let steps = nodes.steps() - before;
            self.0.push(Searched { gang: gang.clone(), effort, outcome: outcome.clone(), steps });
        }
        outcome
    }
}

fn are_alike(one: &Gang, other: &Gang) -> bool {
    let (a, b) = (&one.members[0], &other.members[0]);
    (a.count, a.per_pod, a.flavor, a.request, a.rules) == (b.count, b.per_pod, b.flavor, b.request, b.rules)
        && (one.whole, one.lasting) == (other.whole, other.lasting)
}
