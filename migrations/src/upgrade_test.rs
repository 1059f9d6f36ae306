//! A made-up pair of formats, which shows how an older one keeps its own types and upgrades them on reading.

use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Envelope, Input, Record, Seq, Settings, Timestamp};

use crate::{Decoders, Error, Format, codec, encode_record, v1};

const OLDER: Decoders = Decoders { number: 1, record: decode_older, ..v1::DECODERS };
const NEWER: Decoders = Decoders { number: 2, ..v1::DECODERS };

/// Settings as they would have been before `wait_for_stop`.
#[derive(Serialize, Deserialize)]
struct OlderSettings {
    observe: bool,
}

fn decode_older(seq: Seq, bytes: &[u8]) -> Result<Record, Error> {
    let (time, OlderSettings { observe }) = codec::decode(bytes)?;
    let input = Input::Settings(Settings { observe, wait_for_stop: false });
    Ok(Record { seq, time, body: Body::Input { input, envelope: Envelope::default() } })
}

#[test]
fn each_format_decodes_its_own_bytes_to_the_same_record() {
    let format = |number| Format::among(&[&OLDER, &NEWER], number);
    let (mut older, mut newer) = (Vec::new(), Vec::new());
    codec::encode::<(Timestamp, OlderSettings)>(&(Timestamp(5), OlderSettings { observe: true }), &mut older).unwrap();
    let input = Input::Settings(Settings { observe: true, wait_for_stop: false });
    let record = Record { seq: 9, time: Timestamp(5), body: Body::Input { input, envelope: Envelope::default() } };
    encode_record(&record, &mut newer).unwrap();

    assert_eq!(format(1).unwrap().decode_record(9, &older).unwrap(), record);
    assert_eq!(format(2).unwrap().decode_record(9, &newer).unwrap(), record);
    assert!(format(2).unwrap().decode_record(9, &older).is_err());
    assert!(matches!(format(3), Err(Error::UnknownFormat { found: 3, newest: 2 })));
}
