//! Rebuilds a state from the nearest snapshot and the records after it.

use usher_engine::State;
use usher_engine::model::{Body, Input, Record, Seq};
use usher_engine::rules::RULES;
use usher_store::{History, Snapshot, check_interest};

use crate::{Error, Result};

/// The state just after record `seq`, from the best snapshot and the records that follow it.
pub fn restore(history: &dyn History, seq: Seq) -> Result<State> {
    let mut state = from_snapshot(history, seq)?;
    fold(&mut state, history, seq)?;
    Ok(state)
}

/// To be called on each stored record before it is applied.
pub fn check_rules(record: &Record) -> Result<()> {
    match record.body {
        Body::Genesis { rules, .. } | Body::Input { input: Input::Rules(rules), .. } => known_rules(record.seq, rules),
        _ => Ok(()),
    }
}

/// `None` if the facts do not add up to the digest that was stored with them.
fn load(snapshot: Snapshot) -> Result<Option<State>> {
    let digest = snapshot.digest();
    let mut state = restore_while_decoding(snapshot)?;
    check_interest()?;
    known_rules(state.position().seq, state.rules())?;
    Ok((state.digest() == digest).then_some(state))
}

/// Decoding takes about as long as building the indexes, so another thread does it.
fn restore_while_decoding(mut snapshot: Snapshot) -> Result<State> {
    const BATCH: usize = 512;
    let (sender, batches) = std::sync::mpsc::sync_channel(8);
    std::thread::scope(|scope| {
        let decoder = scope.spawn(move || {
            loop {
                let batch = snapshot.by_ref().take(BATCH).collect::<usher_store::Result<Vec<_>>>()?;
                if batch.is_empty() || sender.send(batch).is_err() {
                    return Ok(());
                }
            }
        });
        let wanted = batches.into_iter().take_while(|_| check_interest().is_ok());
        let state = State::restore(wanted.flatten());
        decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| state)
    })
}

fn known_rules(seq: Seq, rules: u32) -> Result<()> {
    if rules > RULES { Err(Error::NewerRules { seq, rules }) } else { Ok(()) }
}

pub(crate) fn from_snapshot(history: &dyn History, mut seq: Seq) -> Result<State> {
    while let Some(snapshot) = history.best_snapshot(seq)? {
        let at = snapshot.point().seq();
        match load(snapshot)? {
            Some(state) => return Ok(state),
            None if at > history.first()?.seq() => seq = at - 1,
            None => return Err(usher_store::Error::Diverged { seq: at }.into()),
        }
    }
    Ok(State::default())
}

/// Returns whether it stopped between requests. Only then may more records be applied.
pub(crate) fn fold(state: &mut State, history: &dyn History, until: Seq) -> Result<bool> {
    let (from, mut whole) = (state.position().seq, true);
    if from < until {
        history.locate(usher_store::Target::Seq(until))?;
        for (_, entry) in (from..until).zip(history.records_after(from)?) {
            let record = entry?.record;
            check_rules(&record)?;
            state.apply(&record);
            whole = !matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0);
        }
    }
    if !whole {
        state.settle();
    }
    Ok(whole)
}
