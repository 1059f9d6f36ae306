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
    events: Option<Events>,
}

/// With the URL of the server that sends them.
type Events = (BufReader<Box<dyn Read + Send>>, String);

impl Watch {
    pub(super) fn open(client: Client, after: Option<Seq>) -> Result<Watch> {
        let after = after.map_or_else(|| client.head(None).map(|head| head.seq), Ok)?;
        let mut watch = Watch { client, after, events: None };
        watch.events = Some(watch.connect()?);
        Ok(watch)
    }

    fn connect(&self) -> Result<Events> {
        let (body, url) = self.client.stream_with_url(&format!("/v1/watch?after={}", self.after))?;
        Ok((BufReader::new(body), url))
    }

    fn read(&mut self, mut events: Events) -> Result<RecordView> {
        loop {
            let Some((line, rest)) = self.next_line(events) else {
                // A server that ends every stream at once must not be hammered.
                std::thread::sleep(std::time::Duration::from_millis(100));
                events = self.connect()?;
                continue;
            };
            events = rest;
            if let Some(data) = line.strip_prefix("data:") {
                let record: RecordView = serde_json::from_str(data).map_err(|cause| self.client.protocol(cause))?;
                (self.after, self.events) = (record.seq, Some(events));
                return Ok(record);
            }
        }
    }

    /// `None` once the stream has broken.
    fn next_line(&self, (mut body, url): Events) -> Option<(String, Events)> {
        let is_at_hand = body.buffer().contains(&b'\n');
        let read = move || {
            let mut line = String::new();
            (body.read_line(&mut line).is_ok() && line.ends_with('\n')).then_some((line, body))
        };
        let (line, body) = if is_at_hand { read() } else { self.client.while_alive(&url, read).ok()? }?;
        Some((line, (body, url)))
    }
}

impl Iterator for Watch {
    type Item = Result<RecordView>;

    fn next(&mut self) -> Option<Result<RecordView>> {
        self.events.take().map(|events| self.read(events))
    }
}
