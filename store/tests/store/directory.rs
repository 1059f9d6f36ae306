//! The suite of every backend, on a data directory.

use std::sync::Arc;

use usher_store::*;

use crate::contract::{Backend, contract};
use crate::fixtures::*;

contract!(Written::nothing());

impl Backend for Written {
    fn import(&self, source: &dyn History) -> Result<Point> {
        import(source, &self.dir)
    }

    fn writer(&self) -> Box<dyn Append> {
        Box::new(Writer::open(&self.dir, SMALL).unwrap())
    }

    fn history(&self) -> Result<Arc<dyn SaveSnapshot>> {
        Ok(Arc::new(Reader::open(&self.dir)?))
    }

    fn prune(&self, checkpoint: StateAt<'_>, archive: &DataDir) -> Result<()> {
        prune(&self.dir, checkpoint, archive)
    }

    fn salvage(&self, target: &DataDir) -> Result<Salvaged> {
        salvage(&self.dir, target)
    }

    fn damage_last_commit(&self) {
        edit(self.files(".segment").last().unwrap(), |bytes| *bytes.last_mut().unwrap() ^= 1);
    }
}
