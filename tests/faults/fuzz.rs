//! Seeded mutations of good input. A parser may refuse one, but not panic, hang or read it as something else.

use std::fs;

use fastrand::Rng;
use usher_manifests::{
    Names, Reader, Timeline, format_quantity, format_span, format_time, parse_quantity, parse_span, parse_time,
};
use usher_migrations::{Decoder, Encoder, Format};
use usher_replay::At;
use usher_store::{Bundle, History, Target};

use crate::golden::present_set;
use crate::upgrades::seal;
use crate::{seeds, try_each};

const TEXT_SPLICES: &str = "0 9 - + . e E-9 e999999999 Ki Ei m h ns : é \u{feff} \0 \n \t \" ' [ ] { } , &a *a <<: --- ~ null \
    9223372036854775807 18446744073709551616 4294967295 0.0000000000000000000000000000000000000001";
const BYTE_SPLICES: [&[u8]; 4] =
    [&[0; 8], &[0xff; 8], &[0xfc, 0xff, 0xff, 0xff, 0x7f], &[0xfd, 0, 0, 0, 0, 0, 1, 0, 0]];
const FILE_HEADER: usize = 128;
const FRAME_HEADER: usize = 67;

#[test]
fn quantities_spans_times_and_positions_read_back_as_they_are_written() {
    let samples = "1.5Gi 250m 1e3 12E-2 7Ei 1h30m 1.5s 90ms 2d 2026-03-02T09:40:00.25+01:00 cycle:41 ago:10m 1204";
    let samples: Vec<&str> = samples.split(' ').collect();
    fuzz(100, |rng| {
        let sample = rng.choice(&samples).unwrap();
        let text = String::from_utf8_lossy(&mutate_text(sample, rng)).into_owned();
        for resource in ["cpu", "memory"] {
            if let Ok(quantity) = parse_quantity(resource, &text) {
                let again = parse_quantity(resource, &format_quantity(resource, quantity));
                assert_eq!(again.ok(), Some(quantity), "{text:?} of {resource}");
            }
        }
        if let Ok(span) = parse_span(&text) {
            assert_eq!(parse_span(&format_span(span)).ok(), Some(span), "{text:?}");
        }
        if let Ok(time) = parse_time(&text) {
            assert_eq!(parse_time(&format_time(time)).ok(), Some(time), "{text:?}");
        }
        if let Ok(at) = text.parse::<At>() {
            assert_eq!(at.to_string().parse::<At>().ok(), Some(at), "{text:?}");
        }
    });
}

#[test]
fn a_manifest_is_read_or_refused_with_its_file() {
    let files = [
        include_str!("../../manifests/tests/manifests/every-kind.yaml"),
        include_str!("../../examples/volcano.yaml"),
        include_str!("../../examples/job.yaml"),
    ];
    let node = include_str!("../../examples/incident/nodes.json").lines().nth(1).unwrap().trim_end_matches(',');
    let samples: Vec<&str> = files.iter().flat_map(|file| file.split("---\n")).chain([node]).collect();
    fuzz(5, |rng| {
        let (text, mut names) = (mutate_text(rng.choice(&samples).unwrap(), rng), Names::new(0));
        let mut reader = Reader::new(&mut names);
        if let Err(error) = reader.read("sample", &text[..]).and_then(|()| reader.finish()) {
            assert!(error.to_string().contains("sample"), "{error}");
        }
    });
}

#[test]
fn a_timeline_is_read_or_refused_with_its_file() {
    let samples: Vec<&str> = include_str!("../../examples/incident/morning.jsonl").lines().collect();
    fuzz(2, |rng| {
        let text = mutate_text(rng.choice(&samples).unwrap(), rng);
        if let Some(error) = Timeline::new("sample", &text[..], Names::new(0)).find_map(Result::err) {
            assert!(error.to_string().contains("sample"), "{error}");
        }
    });
}

#[test]
fn a_record_that_decodes_encodes_to_the_same_value() {
    let bundles = ["objects", "lives", "placement"].map(|name| present_set().join(format!("{name}.usher")));
    let records = bundles.iter().flat_map(|path| Bundle::open(path).unwrap().records_after(0).unwrap());
    let encoded = |record: &_| {
        let mut bytes = Vec::new();
        Encoder::default().record(record, &mut bytes).unwrap();
        bytes
    };
    let samples: Vec<Vec<u8>> = records.map(|entry| encoded(&entry.unwrap().record)).collect();
    fuzz(20, |rng| {
        let bytes = mutate(rng.choice(&samples).unwrap(), &BYTE_SPLICES, rng);
        if let Ok(record) = Decoder::default().record(Format::CURRENT, 2, &bytes) {
            assert_eq!(Decoder::default().record(Format::CURRENT, 2, &encoded(&record)).ok(), Some(record));
        }
    });
}

#[test]
fn a_changed_bundle_never_verifies() {
    let samples = ["lives.usher", "lives-window.usher"].map(|name| fs::read(present_set().join(name)).unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(2, |rng| {
        let sample = rng.choice(&samples).unwrap();
        let bytes = mutate(sample, &BYTE_SPLICES, rng);
        fs::write(&file, &bytes).unwrap();
        assert_eq!(Bundle::open(file.path()).and_then(|bundle| bundle.verify()).is_ok(), bytes == *sample);
    });
}

/// A checksum turns nearly every mutation away, so these mend it and reach the fields behind it.
#[test]
fn forged_headers_and_frames_give_no_other_records() {
    let path = present_set().join("placement.usher");
    let read = |bundle: Bundle| {
        drop([Target::Seq(9), Target::Cycle(2)].map(|target| bundle.locate(target)));
        bundle.verify()?;
        bundle.records_after(0)?.map(|entry| Ok(entry?.record)).collect::<usher_store::Result<Vec<_>>>()
    };
    let (sample, records) = (fs::read(&path).unwrap(), read(Bundle::open(&path).unwrap()).unwrap());
    let next_frame = |&at: &usize| {
        let length = u32::from_le_bytes(*sample[at..].first_chunk().unwrap()) as usize;
        Some(at + FRAME_HEADER + length).filter(|&next| next < sample.len())
    };
    let frames = std::iter::successors(Some(2 * FILE_HEADER), next_frame).map(|at| (at, FRAME_HEADER, 4));
    let headers: Vec<_> = frames.chain([(0, FILE_HEADER, 14), (FILE_HEADER, FILE_HEADER, 14)]).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(2, |rng| {
        let (mut bytes, &(at, length, checksum)) = (sample.clone(), rng.choice(&headers).unwrap());
        let (start, fill) = (at + rng.usize(..length - 8), [0, 0xff, rng.u8(..)][rng.usize(..3)]);
        bytes[start..start + rng.usize(1..=8)].fill(fill);
        seal(&mut bytes[at..at + length], checksum);
        fs::write(&file, &bytes).unwrap();
        assert!(Bundle::open(file.path()).and_then(read).ok().is_none_or(|found| found == records));
    });
}

#[test]
fn a_header_that_starts_at_the_last_possible_record_is_damage() {
    let (mut bytes, file) =
        (fs::read(present_set().join("placement.usher")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let segment_header = &mut bytes[FILE_HEADER..2 * FILE_HEADER];
    segment_header[26..34].fill(0xff);
    seal(segment_header, 14);
    fs::write(&file, &bytes).unwrap();
    let outcome = Bundle::open(file.path()).and_then(|bundle| bundle.verify());
    assert!(matches!(outcome, Err(usher_store::Error::Damaged { .. })), "{outcome:?}");
}

/// Cheap parsers get more tries for each seed.
#[track_caller]
fn fuzz(tries: usize, run: impl Fn(&mut Rng)) {
    try_each(seeds("USHER_MUTATIONS", 200), |seed| {
        let mut rng = Rng::with_seed(seed);
        (0..tries).for_each(|_| run(&mut rng));
    });
}

fn mutate_text(sample: &str, rng: &mut Rng) -> Vec<u8> {
    mutate(sample.as_bytes(), &TEXT_SPLICES.split(' ').map(str::as_bytes).collect::<Vec<_>>(), rng)
}

fn mutate(sample: &[u8], splices: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.u8(1..4) {
        let start = rng.usize(..=bytes.len());
        let span = start..bytes.len().min(start + rng.usize(..9));
        let (span, new) = match rng.u8(..10) {
            0 => (start..bytes.len(), Vec::new()),
            1 => (span, Vec::new()),
            2 => (start..start, bytes[span].repeat(rng.usize(1..40))),
            3 | 4 => (start..bytes.len().min(start + 1), vec![rng.u8(..)]),
            5 | 6 => (span, rng.choice(splices).unwrap().to_vec()),
            _ => (start..start, rng.choice(splices).unwrap().to_vec()),
        };
        bytes.splice(span, new);
    }
    bytes
}
