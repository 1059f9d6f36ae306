use clap::Args;
use usher_api::Client;
use usher_replay::At;
use usher_replay::query::{LogQuery, PAGE_LIMIT};
use usher_replay::view::{EffectView, Page, RecordView};

use crate::error::{Error, Result};
use crate::output::{Format, Output, Screen};
use crate::source::{Source, position};

#[derive(Args)]
pub(crate) struct Log {
    /// From this position on
    #[arg(long, visible_alias = "since", value_name = "POSITION", value_parser = position)]
    from: Option<At>,
    /// Up to this position
    #[arg(long, visible_alias = "at", value_name = "POSITION", value_parser = position, conflicts_with = "follow")]
    to: Option<At>,
    /// Only the records after this one
    #[arg(long, value_name = "RECORD")]
    after: Option<u64>,
    /// Only records about this kind of object, or `cycle`
    #[arg(long)]
    kind: Option<String>,
    /// Only records about this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only records about this object
    #[arg(long, value_name = "NS/NAME")]
    object: Option<String>,
    /// Only these actions of inputs or effects of cycles, such as Update,Finish or Evict
    #[arg(long)]
    action: Option<String>,
    /// Only what this principal sent
    #[arg(long)]
    sender: Option<String>,
    /// At most this many records
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    limit: Option<usize>,
    /// Go on with new records as they come. JSON is then one record a line
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Log {
    pub(crate) fn run(self) -> Result {
        let client = self.source.client()?;
        if self.output.output != Format::Table && !self.follow {
            let mut items = Vec::new();
            let at = self.each(&client, self.after, |record| {
                items.push(record);
                Ok(())
            })?;
            return self.output.print(&Page { items, next: None, at }, |_, _| Ok(()));
        }
        let mut screen = Screen::new();
        // It waits for the first answer, which may be an error.
        let mut header = (self.output.output == Format::Table).then(|| row("RECORD", "TIME", "SENDER", "WHAT"));
        let mut seen = self.each(&client, self.after, |record| {
            header.take().map_or(Ok(()), |header| screen.line(header))?;
            self.show(&mut screen, &record)
        })?;
        header.map_or(Ok(()), |header| screen.line(header))?;
        screen.flush()?;
        if self.follow {
            // The stream says when there is news, and the query, which knows the filters, says what.
            for record in client.watch(Some(seen))? {
                if record?.seq > seen {
                    seen = self.each(&client, Some(seen), |record| self.show(&mut screen, &record))?;
                    screen.flush()?;
                }
            }
            return Err(Error::failed("the server ended the stream", "run this again once it is back"));
        }
        Ok(())
    }

    /// Returns the last record that was looked at.
    fn each(&self, client: &Client, after: Option<u64>, mut take: impl FnMut(RecordView) -> Result) -> Result<u64> {
        let text = |at: Option<At>| at.map(|at| at.to_string());
        let (kind, object, action, sender) =
            (self.kind.clone(), self.object.clone(), self.action.clone(), self.sender.clone());
        let mut query = LogQuery {
            namespace: self.namespace.clone(),
            after,
            from: text(self.from),
            to: text(self.to),
            kind,
            object,
            action,
            sender,
            limit: None,
        };
        let mut left = self.limit.unwrap_or(usize::MAX);
        loop {
            let page = client.log(&LogQuery { limit: Some(left.min(PAGE_LIMIT)), ..query.clone() })?;
            left -= page.items.len();
            page.items.into_iter().try_for_each(&mut take)?;
            query.after = page.next.and_then(|next| next.parse().ok());
            query.to = text(Some(At::Record(page.at)));
            if left == 0 || query.after.is_none() {
                return Ok(page.at);
            }
        }
    }

    /// Effects that were asked for get a line each.
    fn lines(&self, record: &RecordView) -> Vec<String> {
        let asks_for_effects = |actions: &String| !actions.split(',').any(|it| it.trim().eq_ignore_ascii_case("cycle"));
        let Some(cycle) = record.cycle.as_ref().filter(|_| self.action.as_ref().is_some_and(asks_for_effects)) else {
            return vec![record.summary.clone()];
        };
        let line = |effect: &EffectView| {
            let (verb, workload) =
                (effect.effect.as_str().to_lowercase(), effect.workload.as_deref().unwrap_or_default());
            format!("cycle {}: {verb} {workload}: {}", cycle.number, effect.message)
        };
        cycle.effects.iter().map(line).collect()
    }

    fn show(&self, screen: &mut Screen, record: &RecordView) -> Result {
        match self.output.output {
            Format::Table => {
                let (seq, sender) = (record.seq.to_string(), record.sender.as_deref().unwrap_or("-"));
                self.lines(record).iter().try_for_each(|what| screen.line(row(&seq, &record.time, sender, what)))
            }
            Format::Json => screen.json_line(record),
            Format::Yaml => screen.line("---").and_then(|()| screen.yaml(record)),
        }
    }
}

/// Fixed widths, since a log is printed as it is read.
fn row(seq: &str, time: &str, sender: &str, what: &str) -> String {
    format!("{seq:<8} {time:<24}   {sender:<10} {what}")
}
