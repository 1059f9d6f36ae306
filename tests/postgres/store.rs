//! The suite of every backend on PostgreSQL, and who may write to it.

use std::sync::Arc;

use fastrand::Rng;
use usher_store::*;

use super::database::Database;
use crate::contract::{Backend, contract, filled};
use crate::fixtures::{append_some, fill, read_all};

contract!(Database::start(), ignore = "needs PostgreSQL");

#[test]
#[ignore = "needs PostgreSQL"]
fn a_deposed_leader_cannot_write_even_though_the_head_has_not_moved() {
    let database = Database::start();
    let (history, entries) = filled(&database, 3);
    let mut old = database.writer();
    let mut new = database.writer();
    append_some(&mut *old, &mut Rng::with_seed(1), 2).unwrap();
    assert!(matches!(old.commit(), Err(Error::Deposed)));
    let later = fill(&mut *new, 2, 2);
    assert_eq!(read_all(&*history).unwrap(), [entries, later].concat());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_lead_is_taken_only_from_a_leader_that_stayed_silent_and_only_once() {
    let database = Database::start();
    filled(&database, 1);
    let store = database.store();
    let before_renewal = store.lease().unwrap();
    assert!(store.renew(before_renewal.epoch).unwrap());
    assert!(store.take_over(Some(&before_renewal), "a").unwrap().is_none());

    let silent = store.lease().unwrap();
    assert_eq!(["a", "b"].map(|url| store.take_over(Some(&silent), url).unwrap().is_some()), [true, false]);
    assert!(!store.renew(silent.epoch).unwrap());
    store.resign(silent.epoch).unwrap();
    assert_eq!(store.lease().unwrap().leader.as_deref(), Some("a"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_history_that_went_back_and_grew_again_is_refused() {
    let database = Database::start();
    let (history, _) = filled(&database, 5);
    database.sql("CREATE TABLE earlier AS TABLE usher_log");
    fill(&mut *database.writer(), 3, 2);
    history.last().unwrap();
    database.sql("DELETE FROM usher_frames WHERE seq >= (SELECT seq FROM earlier)");
    database.sql("DELETE FROM usher_log; INSERT INTO usher_log TABLE earlier");
    assert!(matches!(history.last(), Err(Error::Behind { .. })));
    fill(&mut *database.writer(), 4, 20);
    assert!(matches!(history.last(), Err(Error::Behind { .. })));
}

impl Database {
    fn store(&self) -> Postgres {
        Postgres::to_write(&self.url()).unwrap()
    }
}

impl Backend for Database {
    fn import(&self, source: &dyn History) -> Result<Point> {
        self.store().import(source)
    }

    fn writer(&self) -> Box<dyn Append> {
        Box::new(self.store().take_over(None, "test").unwrap().unwrap())
    }

    fn history(&self) -> Result<Arc<dyn SaveSnapshot>> {
        Ok(Arc::new(Postgres::to_read(&self.url())?.history()?))
    }

    fn prune(&self, checkpoint: StateAt<'_>, archive: &DataDir) -> Result<()> {
        self.store().prune(checkpoint, archive)
    }

    fn salvage(&self, target: &DataDir) -> Result<Salvaged> {
        self.store().salvage(target)
    }

    fn damage_last_commit(&self) {
        let flipped = "set_byte(frame, length(frame) - 1, get_byte(frame, length(frame) - 1) # 1)";
        self.sql(&format!("UPDATE usher_frames SET frame = {flipped} WHERE seq = (SELECT max(seq) FROM usher_frames)"));
    }
}
