//! What is too large or too broken to store or to read.

use std::sync::Arc;

use usher_engine::model::*;
use usher_migrations::{Decoder, Encoder, Error, Format, MAX_BYTES};

#[test]
fn a_placement_of_a_hundred_thousand_runs_is_stored() {
    let (record, mut bytes) = (admitting(100_000), Vec::new());
    Encoder::default().record(&record, &mut bytes).unwrap();
    assert_eq!(Decoder::default().record(Format::CURRENT, record.seq, &bytes).unwrap(), record);
    let after = Format::CURRENT.advance(Position { seq: 6, cycle: 2, time: Timestamp(0) }, &bytes).unwrap();
    assert_eq!(after, Position { seq: 7, cycle: 3, time: record.time });
}

#[test]
fn a_value_that_could_not_be_read_back_is_refused() {
    // A byte each when stored, and eight when decoded.
    let small_but_wide = TreeStatus { idle_scans: vec![0; 17 << 20], ..TreeStatus::default() };
    let wide = Fact::Tree(TreeRoot::Cohort("c".into()), small_but_wide);
    let long = Fact::Sticky("x".repeat(MAX_BYTES).into(), Key::default());
    for fact in [wide, long] {
        let mut bytes = vec![7];
        assert!(matches!(Encoder::default().fact(&fact, &mut bytes), Err(Error::TooLarge { .. })));
        assert_eq!(bytes, [7]);
    }
}

#[test]
fn cut_padded_and_boastful_bytes_are_malformed() {
    let mut bytes = Vec::new();
    Encoder::default().record(&admitting(2), &mut bytes).unwrap();
    let malformed =
        |bytes: &[u8]| matches!(Decoder::default().record(Format::CURRENT, 1, bytes), Err(Error::Malformed(_)));
    assert!((0..bytes.len()).all(|length| malformed(&bytes[..length])));
    bytes.push(0);
    assert!(malformed(&bytes));
    // A cycle that claims 2^64 - 1 effects.
    assert!(malformed(&[0, 2, 1, 253, 255, 255, 255, 255, 255, 255, 255, 255]));
}

#[test]
fn a_newer_format_is_refused_by_number() {
    let error = Format::from_number(900).unwrap_err();
    assert!(error.to_string().starts_with("the data is in format 900, and this build reads formats 1 to"));
}

fn admitting(runs: usize) -> Record {
    let runs = vec![Run::new("n".into(), 2, vec!["v".into()]); runs];
    let placement = Placing::Placed(Placement { runs, ..Placement::default() });
    let pod_sets = vec![Assignment { placement, ..Assignment::default() }];
    let admission = Arc::new(Admission { cluster_queue: "cq".into(), pod_sets });
    let admit = Effect::Admit { workload: Key::new("ns", "w"), admission, checks: vec![] };
    let cycle = Cycle { number: 3, effects: vec![admit], digest: [9; 32] };
    Record { seq: 7, time: Timestamp(1_767_225_600_000), body: Body::Cycle(cycle) }
}
