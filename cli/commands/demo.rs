use std::path::PathBuf;

use clap::Args;
use usher_api::{Config, Log, Server, WallClock};
use usher_engine::model::Timestamp;
use usher_manifests::{Names, Reader, Timeline};
use usher_replay::simulate::{Evictions, Options, simulate};
use usher_store::{Append, DataDir, MemoryLog};

use super::serve::{Listen, LogFormat, trace, until_signalled};
use crate::error::Result;
use crate::output::Screen;
use crate::source::{DEFAULT_ADDRESS, deferred_writer};

const MANIFESTS: [(&str, &str); 2] = [
    ("queues.yaml", include_str!("../../examples/incident/queues.yaml")),
    ("nodes.json", include_str!("../../examples/incident/nodes.json")),
];
const TIMELINE: &str = include_str!("../../examples/incident/morning.jsonl");
/// The story stops here, with its workloads still running, and the clock goes on.
const END: &str = "2026-03-02T10:30:00Z";

const STORY: &str = "\
This is a morning on a cluster of 160 GPUs. The research queue borrowed, and then had its quota cut.
A node failed, a release run preempted three sweeps, and one gang will never start. Then a SchedulingPolicy
began to hold room for those that wait.";

const SUGGESTIONS: [(&str, &str); 10] = [
    ("postmortem", "what went wrong, and the proof of why"),
    ("get workloads", "who runs and who waits"),
    ("why research/moe-probe", "the gang that is stuck"),
    ("why research/sweep-4", "who preempted it, and what would help"),
    ("why pretrain/lm-70b", "why it went first, and why there"),
    ("get quotas --at 2026-03-02T09:39:00Z", "the quotas just before the cut"),
    ("history clusterqueue research", "the cut, and the usage around it"),
    ("replay --from 2026-03-02T09:40:00Z", "the incident, decided again"),
    ("whatif --at 54 --quota research:h100:nvidia.com/gpu=64", "the morning without the cut"),
    ("submit research/mine -q gpu -r nvidia.com/gpu=2", "your own; the clock runs on from 10:30"),
];

#[derive(Args)]
pub(crate) struct Demo {
    #[command(flatten)]
    listen: Listen,
    /// Keep the demo's log in this directory, and go on from it if it is there [default: in memory]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Demo {
    pub(crate) fn run(self) -> Result {
        trace(LogFormat::Text, "warn");
        let mut ended = usher_manifests::parse_time(END).expect("the end of the story is a time");
        let log = match self.data {
            Some(dir) => {
                let mut writer = deferred_writer(&DataDir::new(&dir))?;
                if writer.end().seq() == 0 {
                    play_morning(&mut writer, ended)?;
                }
                ended = ended.max(writer.end().position.time);
                Log::directory(dir)
            }
            None => {
                let mut log = MemoryLog::default();
                play_morning(&mut log, ended)?;
                let history = log.history();
                Log::opened(log, history)
            }
        };
        let config = Config { listen: self.listen.address, clock: WallClock::starting_at(ended), ..Config::new(log) };
        until_signalled(|| Ok(Server::start(config)?), welcome)
    }
}

fn play_morning(log: &mut dyn Append, until: Timestamp) -> Result {
    let mut names = Names::new(0);
    let mut manifests = Reader::new(&mut names);
    MANIFESTS.iter().try_for_each(|(name, text)| manifests.read(name, text.as_bytes()))?;
    let options =
        Options { until: Some(until), sender: "platform".into(), evictions: Evictions::Grace, ..Options::default() };
    simulate(
        &options,
        manifests.finish()?,
        vec![Timeline::new("morning.jsonl", TIMELINE.as_bytes(), Names::new(1))],
        log,
    )?;
    Ok(())
}

fn welcome(url: &str) -> Result {
    let mut screen = Screen::new();
    screen.line(format!("The demo is at {url}"))?;
    screen.blank()?;
    STORY.lines().try_for_each(|line| screen.line(line))?;
    screen.section("In another terminal, try:")?;
    if !url.ends_with(DEFAULT_ADDRESS) {
        screen.line(format!("  export USHER_SERVER={url}"))?;
    }
    SUGGESTIONS.iter().try_for_each(|(command, shows)| screen.line(format!("  usher {command:<54} # {shows}")))?;
    screen.section("Ctrl-C stops it.")?;
    screen.flush()
}
