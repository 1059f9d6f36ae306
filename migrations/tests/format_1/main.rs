//! Format 1 is frozen. `bytes.txt` has a sample of each variant of each stored enum, and `values.txt` what it means.
//!
//! Neither file changes when the model grows. Only the name of a field in `values.txt` may follow a renaming.

use bincode::config::standard;
use bincode::serde::{decode_from_slice, encode_to_vec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use usher_engine::model::*;

/// Calls a generic function with the type that a sample's name starts with.
macro_rules! by_type {
    ($name:expr, $function:ident $arguments:tt) => {
        by_type!($name, $function $arguments, Body Input Signal Effect Amendment WaitReason Fact Readiness TreeRoot
            Placing CheckState EvictionReason PreemptionCause AfterEviction Deactivation Outcome Kind Spec
            HyperNodeMember FairStrategy QueueingStrategy StopPolicy PreemptionPolicy BorrowingPreemption PodPhase
            PodPurpose Origin GangGap QueueRef PriorityRef Compactness Level Operator TaintEffect Finished)
    };
    ($name:expr, $function:ident $arguments:tt, $($type:ident)+) => {
        match $name.split("::").next().unwrap() {
            $(stringify!($type) => $function::<$type> $arguments,)+
            "Aside" => $function::<WaitMode> $arguments,
            "Record" => $function::<(Timestamp, Body)> $arguments,
            other => panic!("no type is known as {other}"),
        }
    };
}

#[test]
fn pinned_bytes_decode_to_their_values_and_encode_alike() {
    let values: Vec<_> = lines(include_str!("values.txt")).collect();
    assert_eq!(values.len(), samples().count());
    for ((name, bytes), (_, value)) in samples().zip(values) {
        let (decoded, encoded) = by_type!(name, through_the_model(&bytes));
        assert!(holds(&decoded, &serde_json::from_str(value).unwrap()), "{name} decodes as {decoded}");
        assert_eq!(encoded, bytes, "{name}");
    }
}

#[test]
fn a_variant_that_came_later_is_refused() {
    for (name, _) in samples().filter(|(name, _)| name.contains("::")) {
        let is_sibling = |(other, _): &(&str, _)| other.split("::").next() == name.split("::").next();
        for place in samples().filter(is_sibling).count()..64 {
            // Zeros are an empty or a first value of nearly every type.
            let bytes = [&[place as u8][..], &[0; 256]].concat();
            assert!(!by_type!(name, decodes(&bytes)), "variant {place} beside {name} does not state its format");
        }
    }
}

fn through_the_model<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> (Value, Vec<u8>) {
    let (value, _): (T, _) = in_format(1, || decode_from_slice(bytes, standard())).unwrap();
    let json = serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap();
    (json, in_format(1, || encode_to_vec(&value, standard())).unwrap())
}

fn decodes<T: DeserializeOwned>(bytes: &[u8]) -> bool {
    in_format(1, || decode_from_slice::<T, _>(bytes, standard())).is_ok()
}

/// Equal, but for fields that only `whole` has.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|whole| holds(whole, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| holds(whole, part))
        }
        _ => whole == part,
    }
}

fn samples() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    lines(include_str!("bytes.txt")).map(|(name, bytes)| (name, hex::decode(bytes).unwrap()))
}

fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().map(|line| line.split_once(' ').unwrap())
}
