//! Reading the stream of records.

use std::io::{BufRead, BufReader, Read};

use usher_engine::model::Seq;
use usher_replay::view::RecordView;

use super::{Client, Result};

/// Records as they become durable. When the stream breaks it resumes, and it ends after the first error.
pub struct Watch {
    client: Client,
    /// The last record given out.
    after: Seq,
    events: Option<BufReader<Box<dyn Read + Send>>>,
}

impl Watch {
    pub(super) fn open(client: Client, after: Option<Seq>) -> Result<Watch> {
        let after = after.map_or_else(|| client.head(None).map(|head| head.seq), Ok)?;
        let mut watch = Watch { client, after, events: None };
        watch.events = Some(watch.connect()?);
        Ok(watch)
    }

    fn connect(&self) -> Result<BufReader<Box<dyn Read + Send>>> {
        self.client.stream(&format!("/v1/watch?after={}", self.after)).map(BufReader::new)
    }

    fn read(&mut self, mut events: BufReader<Box<dyn Read + Send>>) -> Result<RecordView> {
        loop {
            let mut line = String::new();
            if events.read_line(&mut line).is_err() || !line.ends_with('\n') {
                // A server that ends every stream at once must not be hammered.
                std::thread::sleep(std::time::Duration::from_millis(100));
                events = self.connect()?;
            } else if let Some(data) = line.strip_prefix("data:") {
                let record: RecordView = serde_json::from_str(data).map_err(|cause| self.client.protocol(cause))?;
                (self.after, self.events) = (record.seq, Some(events));
                return Ok(record);
            }
        }
    }
}

impl Iterator for Watch {
    type Item = Result<RecordView>;

    fn next(&mut self) -> Option<Result<RecordView>> {
        self.events.take().map(|events| self.read(events))
    }
}
