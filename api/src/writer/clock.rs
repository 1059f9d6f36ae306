//! The time that the writer gives to records and timers.
//!
//! It is the system clock's, unless that steps. The log's time cannot go back, so a wrong time in the future would
//! end every timer at once, and then hold all later ones until that day.

use std::time::{Duration, Instant};

use usher_engine::model::Timestamp;

/// A step forward of more than this is followed only once it has lasted this long.
const PROBATION: Duration = Duration::from_secs(60);
/// While it is ahead of the system clock, it loses one part in this many, so that the two meet again.
const SLEW: i64 = 100;

pub(super) struct Clock {
    /// A time that it gave, and when.
    anchor: (Timestamp, Instant),
    /// Since when the system clock has been far ahead.
    doubted_since: Option<Instant>,
}

impl Clock {
    pub(super) fn new(system: Timestamp, instant: Instant) -> Clock {
        Clock { anchor: (system, instant), doubted_since: None }
    }

    /// `head` is the time of the last record, which another server or an earlier run may have written.
    pub(super) fn read(&mut self, system: Timestamp, instant: Instant, head: Timestamp) -> Timestamp {
        let elapsed = i64::try_from((instant - self.anchor.1).as_millis()).unwrap_or(i64::MAX);
        let mut steady = Timestamp(self.anchor.0.0.saturating_add(elapsed - elapsed / SLEW));
        if head > steady {
            (self.anchor, steady) = ((head, instant), head);
        }
        let has_stepped = Duration::from_millis(system.since(steady).0) > PROBATION;
        self.doubted_since = has_stepped.then(|| self.doubted_since.unwrap_or(instant));
        if system < steady || self.doubted_since.is_some_and(|since| instant - since < PROBATION) {
            return steady;
        }
        (self.anchor, self.doubted_since) = ((system, instant), None);
        system
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YEAR: i64 = 365 * 86_400_000;

    /// Gives the clock's time for the milliseconds that have passed, the system clock's offset and the head's time.
    fn clock() -> impl FnMut(i64, i64, i64) -> i64 {
        let start = Instant::now();
        let mut clock = Clock::new(Timestamp(0), start);
        move |passed, offset, head| {
            clock.read(Timestamp(passed + offset), start + Duration::from_millis(passed as u64), Timestamp(head)).0
        }
    }

    #[test]
    fn a_brief_step_forward_leaves_no_trace() {
        let mut read = clock();
        assert_eq!([read(1000, 0, 0), read(2000, YEAR, 0), read(3000, 0, 0)], [1000, 1990, 3000]);
        assert_eq!(read(70_000, YEAR, 0), 69_330, "a second step is doubted afresh");
    }

    #[test]
    fn a_step_forward_that_lasts_is_followed() {
        let mut read = clock();
        assert!(read(1000, YEAR, 0) <= 1000 && read(60_999, YEAR, 0) <= 60_999);
        assert_eq!(read(61_000, YEAR, 0), YEAR + 61_000);
    }

    #[test]
    fn time_passes_in_a_log_that_is_ahead() {
        let mut read = clock();
        assert_eq!([read(0, 0, YEAR), read(1000, 0, YEAR), read(2000, 0, YEAR + 990)], [YEAR, YEAR + 990, YEAR + 1980]);
    }

    #[test]
    fn after_a_step_back_it_goes_on_until_the_system_clock_catches_up() {
        let mut read = clock();
        assert_eq!([read(1000, -5000, 0), read(400_000, -5000, 0), read(600_000, -5000, 0)], [990, 396_000, 595_000]);
    }
}
