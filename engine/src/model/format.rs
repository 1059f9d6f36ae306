//! How a field or a variant says in which format it appeared.
//!
//! bincode writes by position, so a field that a format lacks has to be left out there, and read as its default.
//! serde passes no context down to a field, so the format in force is kept for the length of [`in_format`].

use std::cell::Cell;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// The newest format, in which everything is written.
pub const FORMAT: u16 = 2;

thread_local! {
    static IN_FORCE: Cell<u16> = const { Cell::new(FORMAT) };
}

/// Encodes or decodes as an older format does. A value that needs a newer one is an error.
pub fn in_format<T>(format: u16, work: impl FnOnce() -> T) -> T {
    struct Restore(u16);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_FORCE.set(self.0);
        }
    }
    let _restore = Restore(IN_FORCE.replace(format));
    work()
}

/// Marks a field: `#[serde(with = "Since::<2>")]`. Older formats hold only its default.
pub(super) struct Since<const N: u16>;

/// Marks a variant that has no data: `#[serde(with = "UnitSince::<2>")]`. Older formats refuse it.
pub(super) struct UnitSince<const N: u16>;

/// Marks a variant that has one field: `#[serde(with = "VariantSince::<2>")]`. Older formats refuse it.
pub(super) struct VariantSince<const N: u16>;

impl<const N: u16> Since<N> {
    pub(super) fn serialize<T: Serialize + Default + PartialEq, S: Serializer>(
        value: &T,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        match IN_FORCE.get() {
            format if format >= N => value.serialize(to),
            _ if *value == T::default() => to.serialize_unit(),
            _ => Err(ser::Error::custom(TOO_OLD)),
        }
    }

    pub(super) fn deserialize<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        if IN_FORCE.get() >= N { T::deserialize(from) } else { Ok(T::default()) }
    }
}

impl<const N: u16> UnitSince<N> {
    pub(super) fn serialize<S: Serializer>(to: S) -> Result<S::Ok, S::Error> {
        if IN_FORCE.get() >= N { to.serialize_unit() } else { Err(ser::Error::custom(TOO_OLD)) }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
        if IN_FORCE.get() >= N { <()>::deserialize(from) } else { Err(de::Error::custom(TOO_OLD)) }
    }
}

impl<const N: u16> VariantSince<N> {
    pub(super) fn serialize<T: Serialize, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        if IN_FORCE.get() >= N { value.serialize(to) } else { Err(ser::Error::custom(TOO_OLD)) }
    }

    pub(super) fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        if IN_FORCE.get() >= N { T::deserialize(from) } else { Err(de::Error::custom(TOO_OLD)) }
    }
}

const TOO_OLD: &str = "the value needs a newer format";
