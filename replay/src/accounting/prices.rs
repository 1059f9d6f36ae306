//! What an hour of each resource costs.

use std::str::FromStr;

use crate::{Error, Result};

/// Each with its resource, and its flavor if it is for just one.
pub(super) struct Prices(pub(super) Vec<(String, Option<String>, f64)>);

impl Prices {
    /// The place of the price that applies. One for the flavor wins over one for the resource.
    pub(super) fn find(&self, resource: &str, flavor: &str) -> Option<usize> {
        let of = |wanted| self.0.iter().rposition(|(own, only, _)| own == resource && only.as_deref() == wanted);
        of(Some(flavor)).or_else(|| of(None))
    }
}

impl FromStr for Prices {
    type Err = Error;

    fn from_str(text: &str) -> Result<Prices> {
        let price = |text: &str| {
            let (what, price) = text.split_once('=')?;
            let (resource, flavor) =
                what.trim().split_once(':').map_or((what.trim(), None), |(it, flavor)| (it, Some(flavor)));
            let price: f64 = price.trim().parse().ok().filter(|price| (0.0..1e15).contains(price))?;
            (!resource.is_empty()).then(|| (resource.to_owned(), flavor.map(str::to_owned), price))
        };
        let hint = "write RESOURCE[:FLAVOR]=N with a decimal point and no currency, such as nvidia.com/gpu:h100=2.50";
        let read =
            |text: &str| price(text).ok_or_else(|| Error::invalid("price", format!("{text:?} is not a price"), hint));
        text.split(',').filter(|text| !text.trim().is_empty()).map(read).collect::<Result<_>>().map(Prices)
    }
}
