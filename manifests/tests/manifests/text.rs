use usher_engine::model::{Key, Kind, Quantity, Span, Timestamp};
use usher_manifests::*;

#[test]
fn quantities_are_exact_and_round_up_to_a_billionth() {
    let unit = Quantity::NANOS_PER_UNIT;
    let cases = [
        ("0.1", unit / 10),
        ("+.5", unit / 2),
        ("5.", 5 * unit),
        ("250m", unit / 4),
        ("1e3", 1000 * unit),
        ("12E-1", 12 * unit / 10),
        ("1E", 10u128.pow(18) * unit),
        ("1.5Gi", (3 << 29) * unit),
        ("0.0000000001Ki", 103),
        ("1e-999999", 1),
        ("0e999999", 0),
        ("-0", 0),
        ("1.000000000000000000000000000000000000000000000001", unit + 1),
        ("9223372036854775807", i64::MAX as u128 * unit),
    ];
    for (text, nanos) in cases {
        assert_eq!(parse_quantity("memory", text).map(Quantity::as_nanos), Ok(nanos), "{text}");
    }
}

#[test]
fn bad_quantities_say_what_is_wrong() {
    let says = |resource, text, words| parse_quantity(resource, text).unwrap_err().to_string().contains(words);
    for text in ["", ".", "Gi", "1GB", "1K", "1 Gi", "1,5", "1e", "1e1.5", "0x10", "--1", "NaN", "\u{661}"] {
        assert!(says("memory", text, "is not a quantity"), "{text}");
    }
    assert!(says("cpu", "-5", "is negative"));
    assert!(says("memory", "8Ei", "too large") && says("memory", "1e2000000000", "too large"));
    assert!(says("cpu", "1e16", "too large") && parse_quantity("memory", "1e16").is_ok());
}

#[test]
fn amounts_are_written_as_people_write_them() {
    assert_eq!(format_amount("cpu", 500), "500m");
    assert_eq!(format_amount("cpu", -8000), "-8");
    assert_eq!(format_amount("memory", 1536 << 30), "1536Gi");
    assert_eq!(format_amount("memory", 2_000_000_000), "2G");
    assert_eq!(format_amount("nvidia.com/gpu", 2048), "2048");
}

#[test]
fn whatever_is_written_reads_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let nanos = u128::from(random.u32(..)) * [1, 1000, 1_000_000_000, 1_024_000_000_000_000][random.usize(..4)];
        let (resource, quantity) = (["cpu", "memory", "gpu"][random.usize(..3)], Quantity::from_nanos(nanos).unwrap());
        assert_eq!(parse_quantity(resource, &format_quantity(resource, quantity)), Ok(quantity));
        let span = Span(random.u64(..) >> random.u32(..64));
        assert_eq!(parse_span(&format_span(span)), Ok(span));
        let time = Timestamp(random.i64(-1 << 41..1 << 45));
        assert_eq!(parse_time(&format_time(time)), Ok(time));
    }
}

#[test]
fn spans_are_go_durations_or_days() {
    for (text, millis) in [("1h30m", 5_400_000), ("1.5s", 1500), ("7d", 604_800_000), ("0", 0), ("1us", 1)] {
        assert_eq!(parse_span(text), Ok(Span(millis)));
    }
    for text in ["", "90", "-1s", "1w", "s", "99999999999999999999d"] {
        assert!(parse_span(text).is_err(), "{text}");
    }
}

#[test]
fn times_need_an_offset_and_show_milliseconds_only_if_any() {
    assert_eq!(format_time(parse_time("2026-01-01T02:00:00+02:00").unwrap()), "2026-01-01T00:00:00Z");
    assert_eq!(format_time(Timestamp(1500)), "1970-01-01T00:00:01.500Z");
    assert!(parse_time("2026-01-01T00:00:00").is_err());
}

#[test]
fn keys_and_kinds_are_read_as_kubectl_users_type_them() {
    assert_eq!(parse_key("w"), Ok(Key::new("default", "w")));
    assert!(parse_key("a/b/c").is_err() && parse_key("/w").is_err());
    for &kind in Kind::ALL {
        assert_eq!((parse_kind(kind.name()), parse_kind(plural(kind))), (Ok(kind), Ok(kind)));
    }
    assert_eq!(parse_kind("CQ"), Ok(Kind::ClusterQueue));
    assert_eq!(parse_kind("queues.scheduling.volcano.sh"), Ok(Kind::VolcanoQueue));
    assert!(parse_kind("clusterqeue").unwrap_err().to_string().ends_with("did you mean \"clusterqueues\"?"));
}
