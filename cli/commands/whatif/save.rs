//! Leaves a what-if's fork as a log.

use std::sync::Arc;

use usher_replay::Past;
use usher_replay::export::ExportQuery;
use usher_replay::whatif::{WhatIf, WhatIfRequest};
use usher_store::{Bundle, DataDir, Target};

use crate::commands::bundle;
use crate::error::Result;
use crate::source::{Source, deferred_writer};

/// The log has the real records up to the fork, so that `why` can explain what already ran there.
pub(super) fn save(source: &Source, (request, report): (&WhatIfRequest, &WhatIf), dir: &DataDir) -> Result {
    let scratch = tempfile::tempdir()?;
    let [whole, start] = ["whole", "start"].map(|name| scratch.path().join(name));
    let history = match source.local()? {
        Some(history) => history,
        None => {
            let query = ExportQuery { to: Some(report.to.seq.to_string()), ..ExportQuery::default() };
            bundle::save(source.client()?.export(&query)?, &whole)?;
            Arc::new(Bundle::open(&whole)?)
        }
    };
    Bundle::export(&*history, None, Target::Seq(report.at.seq), &start)?;
    usher_store::import(&Bundle::open(&start)?, dir)?;
    Ok(usher_replay::whatif::save(
        &Past::offline(history),
        (request, report),
        Box::new(deferred_writer(dir)?),
        usher_api::now(),
    )?)
}
