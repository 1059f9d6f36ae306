//! The files that a server last started with. No decision reads them.

use ethnum::U256;

use crate::model::Fingerprints;
use crate::model::digest::{Hasher, Sort};

#[derive(Clone, Default)]
pub(crate) struct StartupFiles {
    /// `None` until a server has started with files.
    pub(crate) fingerprints: Option<Fingerprints>,
    pub(crate) digest: U256,
}

impl StartupFiles {
    pub(crate) fn of(fingerprints: Fingerprints) -> StartupFiles {
        let digest = Hasher::default().hash(Sort::StartupFiles, &fingerprints);
        StartupFiles { fingerprints: Some(fingerprints), digest }
    }
}
