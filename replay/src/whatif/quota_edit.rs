//! Makes a quota edit in a ClusterQueue or a Cohort.

use usher_engine::model::{Amount, Key, Kind, Object, Quota, ResourceGroup, Spec};
use usher_manifests::{format_amount, parse_bound};

use super::QuotaEdit;
use crate::{Error, Result};

impl QuotaEdit {
    /// An edit, as yet of nothing, of a ClusterQueue or of `cohort/NAME`.
    pub fn of(holder: &str) -> QuotaEdit {
        let cohort = holder.strip_prefix("cohort/").map(str::to_owned);
        QuotaEdit { queue: cohort.is_none().then(|| holder.to_owned()), cohort, ..QuotaEdit::default() }
    }

    /// The same for a quota that is named as `QUEUE:[FLAVOR:]RESOURCE`.
    pub fn named(place: &str) -> Option<QuotaEdit> {
        let (holder, flavor, resource) = match place.trim().split(':').collect::<Vec<_>>()[..] {
            [holder, resource] => (holder, None, resource),
            [holder, flavor, resource] => (holder, Some(flavor.to_owned()), resource),
            _ => return None,
        };
        Some(QuotaEdit { flavor, resource: resource.to_owned(), ..QuotaEdit::of(holder) })
    }

    pub(super) fn holder(&self) -> Result<(Kind, Key)> {
        match (&self.queue, &self.cohort) {
            (Some(queue), None) => Ok((Kind::ClusterQueue, Key::global(queue.as_str()))),
            (None, Some(cohort)) => Ok((Kind::Cohort, Key::global(cohort.as_str()))),
            _ => Err(Error::invalid("quotas", "an edit names a queue or a cohort", "give just one of the two")),
        }
    }

    pub(super) fn make(&self, object: &mut Object) -> Result<()> {
        if [&self.nominal, &self.borrowing_limit, &self.lending_limit].iter().all(|value| value.is_none()) {
            return Err(Error::invalid(
                "quotas",
                "an edit sets nothing",
                "give nominal, borrowingLimit or lendingLimit",
            ));
        }
        let owner = format!("{} {}", object.kind(), object.key);
        let quota = match &mut object.spec {
            Spec::ClusterQueue(queue) => self.find(&mut queue.groups, &owner),
            Spec::Cohort(cohort) => self.find(&mut cohort.groups, &owner),
            _ => self.find(&mut [], &owner),
        }?;
        if let Some(text) = &self.nominal {
            quota.nominal = self.amount(text, Some(quota.nominal))?;
        }
        let limits =
            [(&self.borrowing_limit, &mut quota.borrowing_limit), (&self.lending_limit, &mut quota.lending_limit)];
        for (text, limit) in limits {
            if let Some(text) = text {
                *limit = (!text.eq_ignore_ascii_case("none")).then(|| self.amount(text, *limit)).transpose()?;
            }
        }
        Ok(())
    }

    fn find<'a>(&self, groups: &'a mut [ResourceGroup], owner: &str) -> Result<&'a mut Quota> {
        let (mut known, mut found) = (Vec::new(), Vec::new());
        for ResourceGroup { resources, flavors } in groups {
            for flavor in flavors {
                for (resource, quota) in resources.iter().zip(&mut flavor.quotas) {
                    known.push(format!("{resource} on {}", flavor.flavor));
                    let matches =
                        *resource == self.resource && self.flavor.as_ref().is_none_or(|name| flavor.flavor == name);
                    found.extend(matches.then_some(quota));
                }
            }
        }
        let on = self.flavor.as_ref().map_or(String::new(), |flavor| format!(" on {flavor}"));
        let problem = match found.len() {
            1 => return Ok(found.remove(0)),
            0 => format!("{owner} has no quota of {}{on}", self.resource),
            _ => format!("{owner} has {} on several flavors, and the edit names none", self.resource),
        };
        let hint =
            if known.is_empty() { "apply its manifest".to_owned() } else { format!("it has {}", known.join(", ")) };
        Err(Error::invalid("quotas", problem, hint))
    }

    /// `old` is what a signed amount is added to.
    fn amount(&self, text: &str, old: Option<Amount>) -> Result<Amount> {
        let refuse =
            |problem: String| Error::invalid("quotas", problem, "write a quantity, such as 64, 500m, 2Ti or +8");
        let (text, resource) = (text.trim(), &self.resource);
        let size = text.strip_prefix(['+', '-']).unwrap_or(text);
        let quantity = parse_bound(resource, size).ok().filter(|_| !size.starts_with('+'));
        let quantity = quantity.ok_or_else(|| refuse(format!("{text:?} is not a quantity of {resource}")))?;
        let too_large = || refuse(format!("{text:?} is too large"));
        let amount = quantity.amount(resource).ok_or_else(too_large)?;
        match old {
            _ if size == text => Ok(amount),
            None => {
                Err(Error::invalid("quotas", format!("there is no limit to add {text} to"), "give it without a sign"))
            }
            Some(old) if text.starts_with('+') => old.checked_add(amount).ok_or_else(too_large),
            Some(old) if amount <= old => Ok(old - amount),
            Some(old) => {
                let problem = format!("{text} takes {} of {resource} below zero", format_amount(resource, old.into()));
                Err(Error::invalid("quotas", problem, "take less, or give 0"))
            }
        }
    }
}

/// A later version of an object with the same edits, and whether one of them overrules a value that it states.
pub(super) fn remade(logged: &Object, edits: &[QuotaEdit]) -> (Object, bool) {
    let (mut object, mut is_overruled) = (logged.clone(), false);
    for edit in edits {
        let mut values = [&edit.nominal, &edit.borrowing_limit, &edit.lending_limit].into_iter().flatten();
        let mut edited = object.clone();
        // This version may lack that quota.
        if edit.make(&mut edited).is_ok() {
            is_overruled |= edited != object && values.any(|value| !value.trim().starts_with(['+', '-']));
            object = edited;
        }
    }
    (object, is_overruled)
}
