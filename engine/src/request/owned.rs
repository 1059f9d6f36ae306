//! Deletes the workloads and Pods that a job no longer has.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::answer::Problem;
use super::draft::Draft;
use crate::model::{Key, Kind, Name, OWNER_KIND_LABEL, Origin, Owner};

/// Finished replicas can only be asked for by name, so the search for them ends after this many missing in a row.
const LONGEST_GAP: u32 = 64;

impl Draft<'_> {
    pub(super) fn delete_owned(&mut self, namespace: &Name, owner: &Owner, keep: u32) -> Result<(), Problem> {
        let whole = Key::new(namespace.clone(), owner.name.clone());
        let has_whole = keep == 0 && self.owns(owner, Kind::Workload, &whole);
        if has_whole {
            self.delete(Kind::Workload, whole.clone())?;
        }
        let first = replica(&whole, 0);
        let workloads = self.state.workloads(Bound::Included(&first)).map(|live| &live.workload().key);
        let pods = self.state.objects(Kind::Pod, Bound::Included(&first)).map(|pod| &pod.key);
        let gap = if has_whole { 0 } else { LONGEST_GAP };
        self.delete_replicas(owner, Kind::Workload, &whole, indexes(&whole, workloads, keep), gap)?;
        self.delete_replicas(owner, Kind::Pod, &whole, indexes(&whole, pods, keep), 0)
    }

    /// Searches upwards from each of `starts`, over gaps of at most `gap`.
    fn delete_replicas(
        &mut self,
        owner: &Owner,
        kind: Kind,
        whole: &Key,
        starts: BTreeSet<u32>,
        gap: u32,
    ) -> Result<(), Problem> {
        let mut index = 0;
        for start in starts.into_iter().map(u64::from) {
            let mut last = start + u64::from(gap);
            index = index.max(start);
            while index <= last {
                let key = replica(whole, index);
                index += 1;
                if self.owns(owner, kind, &key) {
                    self.delete(kind, key)?;
                    last = index + u64::from(gap);
                }
            }
        }
        Ok(())
    }

    fn owns(&self, owner: &Owner, kind: Kind, key: &Key) -> bool {
        match kind {
            Kind::Workload => {
                let workload = self.workload(key).into_workload();
                workload.is_some_and(|workload| matches!(&workload.origin, Origin::Job(job) if job == owner))
            }
            _ => self.get(kind, key).is_some_and(|pod| pod.labels.get(OWNER_KIND_LABEL) == Some(&owner.kind)),
        }
    }
}

fn replica(whole: &Key, index: u64) -> Key {
    Key::new(whole.namespace.clone(), format!("{}-{index}", whole.name))
}

/// `keep`, and the higher indexes among `keys`, which are in order from the name of the first replica.
fn indexes<'k>(whole: &Key, keys: impl Iterator<Item = &'k Key>, keep: u32) -> BTreeSet<u32> {
    let suffixes = keys.map_while(|key| {
        let suffix = key.name.strip_prefix(whole.name.as_str())?.strip_prefix('-')?;
        (key.namespace == whole.namespace && suffix.starts_with(|c: char| c.is_ascii_digit())).then_some(suffix)
    });
    suffixes.filter_map(|suffix| suffix.parse().ok()).filter(|&index| index > keep).chain([keep]).collect()
}
