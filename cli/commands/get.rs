use clap::Args;
use serde_json::Value;
use usher_api::Client;
use usher_engine::model::{Kind, Span};
use usher_manifests::{format_time, near_miss, parse_time, plural};
use usher_replay::At;
use usher_replay::codes::QueueKind;
use usher_replay::query::{ListQuery, PAGE_LIMIT, WorkloadQuery};
use usher_replay::view::{QuotaView, RankView, RanksView, WorkloadState, WorkloadView};

use crate::error::{Error, Result};
use crate::output::{Output, Screen, note};
use crate::source::{Moment, Namespace, Source, all_pages, named_kind};
use crate::tables;

/// A log that has been still for longer is taken for a recording, whose ages stand still too.
const LIVE_WITHIN: Span = Span(24 * 60 * 60 * 1000);

#[derive(Args)]
pub(crate) struct Get {
    /// workloads, quotas, reservations, ranks, head, or a kind such as clusterqueues or nodes; or KIND/NAME
    kind: String,
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Only workloads in these states, such as Pending,Evicting
    #[arg(long)]
    state: Option<String>,
    /// Only workloads of this LocalQueue or ClusterQueue
    #[arg(short, long)]
    queue: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// Lists cover every namespace already, but kubectl's habit does no harm.
    #[arg(short = 'A', long, hide = true)]
    all_namespaces: bool,
    #[command(flatten)]
    moment: Moment,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Get {
    pub(crate) fn run(mut self) -> Result {
        if let Some((kind, name)) = self.kind.split_once('/').filter(|_| self.name.is_none()) {
            (self.kind, self.name) = (kind.to_owned(), Some(name.to_owned()));
        }
        let word = self.kind.to_lowercase();
        let kind = match word.as_str() {
            "head" | "ranks" | "quota" | "quotas" | "reservation" | "reservations" => None,
            _ => Some(named_kind(&word).map_err(|error| Error::usage(error, "write `usher get KIND [NAME]`"))?),
        };
        if kind != Some(Kind::Workload) && (self.state.is_some() || self.queue.is_some()) {
            return Err(Error::usage("--state and --queue filter only workloads", "leave them out"));
        }
        let client = self.source.client()?;
        match (kind, word.as_str()) {
            (Some(Kind::Workload), _) => self.workloads(&client),
            (Some(kind), _) => self.objects(&client, kind),
            (None, "ranks") => self.ranks(&client),
            (None, "reservation" | "reservations") => self.reservations(&client),
            (None, "head") => self.output.print(&client.head(self.moment.at)?, |screen, head| {
                screen.line(format!("{}:{}", head.seq, head.hash))
            }),
            (None, _) => self.quotas(&client),
        }
    }

    fn workloads(&self, client: &Client) -> Result {
        let show = |screen: &mut Screen, workloads: &[WorkloadView], at: u64| {
            self.list(screen, client, (workloads.len(), "workloads", at), |screen, time| {
                tables::workloads(screen, workloads, &self.present(time))
            })
        };
        if let Some(name) = &self.name {
            let workload = client.workload(&self.namespace.workload(name)?, self.moment.at)?;
            return self.output.print(&workload, |screen, workload| {
                show(screen, std::slice::from_ref(workload), workload.at.unwrap_or(0))
            });
        }
        let (namespace, state, queue) = (self.namespace.namespace.clone(), self.state.clone(), self.queue.clone());
        let query = WorkloadQuery { namespace, state, queue, limit: Some(PAGE_LIMIT), ..WorkloadQuery::default() };
        let page = all_pages(self.moment.at, |cursor, at| {
            Ok(client.workloads(&WorkloadQuery { cursor, ..query.clone() }, at)?)
        })?;
        if let Some(queue) = self.queue.as_ref().filter(|_| page.items.is_empty()) {
            self.warn_if_unknown(client, queue)?;
        }
        self.output.print(&page, |screen, page| show(screen, &page.items, page.at))
    }

    /// What ages count up to, given the time of the record that was read.
    fn present(&self, time: &str) -> String {
        let now = usher_api::now();
        let is_recent = parse_time(time).is_ok_and(|time| time <= now && now.since(time) <= LIVE_WITHIN);
        if is_recent && self.source.is_server() && self.moment.at.is_none() {
            format_time(now)
        } else {
            time.to_owned()
        }
    }

    fn warn_if_unknown(&self, client: &Client, queue: &str) -> Result {
        let shared = all_pages(self.moment.at, |cursor, at| Ok(client.quotas(&self.query(cursor), at)?))?;
        let local =
            all_pages(self.moment.at, |cursor, at| Ok(client.objects(Kind::LocalQueue, &self.query(cursor), at)?))?;
        let shared =
            shared.items.iter().filter(|quota| quota.kind != QueueKind::Cohort).map(|quota| quota.name.as_str());
        let known: Vec<&str> =
            shared.chain(local.items.iter().filter_map(|object| object["metadata"]["name"].as_str())).collect();
        if !known.contains(&queue) {
            let listed = "`usher get localqueues` and `usher get quotas` list the queues".to_owned();
            let advice = near_miss(queue, known).map_or(listed, |near| format!("did you mean {near}?"));
            note("warning", format!("there is no queue {queue}; {advice}"));
        }
        Ok(())
    }

    fn objects(&self, client: &Client, kind: Kind) -> Result {
        let show = |screen: &mut Screen, objects: &[Value], at: u64| {
            self.list(screen, client, (objects.len(), plural(kind), at), |screen, _| {
                crate::object_tables::print(screen, kind, objects)
            })
        };
        if let Some(name) = &self.name {
            let object = client.object(kind, &self.namespace.key(kind, name)?, self.moment.at)?;
            return self.output.print(&object, |screen, object| {
                show(screen, std::slice::from_ref(object), object["at"].as_u64().unwrap_or(0))
            });
        }
        let page = all_pages(self.moment.at, |cursor, at| Ok(client.objects(kind, &self.query(cursor), at)?))?;
        self.output.print(&page, |screen, page| show(screen, &page.items, page.at))
    }

    fn quotas(&self, client: &Client) -> Result {
        let mut page = all_pages(self.moment.at, |cursor, at| Ok(client.quotas(&self.query(cursor), at)?))?;
        page.items.retain(|quota: &QuotaView| self.name.as_ref().is_none_or(|name| *name == quota.name));
        self.output.print(&page, |screen, page| {
            self.list(screen, client, (page.items.len(), "queues", page.at), |screen, _| {
                tables::quotas(screen, "", &page.items, self.name.is_none())
            })
        })
    }

    fn reservations(&self, client: &Client) -> Result {
        let mut page = client.reservations(self.moment.at)?;
        let name = self.name.as_ref().map(|name| self.namespace.workload(name)).transpose()?.map(|key| key.to_string());
        let namespace = self.namespace.namespace.as_deref();
        page.items.retain(|held| match &name {
            Some(name) => held.workload == *name,
            None => namespace.is_none_or(|namespace| held.workload.split('/').next() == Some(namespace)),
        });
        self.output.print(&page, |screen, page| {
            self.list(screen, client, (page.items.len(), "reservations", page.at), |screen, _| {
                tables::reservations(screen, &page.items)
            })
        })
    }

    fn ranks(&self, client: &Client) -> Result {
        let name = self
            .name
            .as_ref()
            .ok_or_else(|| Error::usage("ranks are those of one workload", "write `usher get ranks NS/NAME`"))?;
        let key = self.namespace.workload(name)?;
        self.output.print(&client.ranks(&key, self.moment.at)?, |screen, ranks| {
            self.list(screen, client, (ranks.pod_sets.len(), "placed pods", ranks.at), |screen, _| {
                rank_table(screen, ranks)
            })?;
            if ranks.pod_sets.is_empty() {
                screen.line(unplaced(&client.workload(&key, self.moment.at)?))
            } else {
                Ok(())
            }
        })
    }

    fn query(&self, cursor: Option<String>) -> ListQuery {
        ListQuery {
            namespace: self.namespace.namespace.clone(),
            cursor,
            limit: Some(PAGE_LIMIT),
            ..ListQuery::default()
        }
    }

    /// Names a past position, and gives `table` its time.
    fn list(
        &self,
        screen: &mut Screen,
        client: &Client,
        (count, what, at): (usize, &str, u64),
        table: impl FnOnce(&mut Screen, &str) -> Result,
    ) -> Result {
        let time = client.head(Some(At::Record(at)))?.time.unwrap_or_default();
        if self.moment.at.is_some() {
            screen.line(if at == 0 {
                "Before the first record:".to_owned()
            } else {
                format!("At record {at}, {time}:")
            })?;
        }
        if count == 0 { screen.line(format!("There are no {what}.")) } else { table(screen, &time) }
    }
}

fn unplaced(workload: &WorkloadView) -> String {
    let why = match workload.state {
        WorkloadState::Admitted => {
            ", by quota alone: usher picks nodes only in a flavor with a topology, or for Volcano once it knows Nodes"
        }
        WorkloadState::QuotaReserved => ", and waits for its admission checks",
        _ => "",
    };
    format!("{}{why}.", tables::status_line(workload))
}

fn rank_table(screen: &mut Screen, ranks: &RanksView) -> Result {
    for pod_set in &ranks.pod_sets {
        pod_set
            .fallback
            .iter()
            .for_each(|fallback| note("warning", format!("PodSet {}: {}", pod_set.name, fallback.message)));
    }
    let all_run = ranks.pod_sets.iter().flat_map(|pod_set| &pod_set.ranks).all(|rank| rank_state(rank).is_empty());
    let header = ["PODSET", "RANK", "NODE", "INDEX", "POD", "STATE"];
    let columns = header.len() - usize::from(all_run);
    let rows = ranks.pod_sets.iter().flat_map(|pod_set| {
        pod_set.ranks.iter().map(move |rank| {
            let index = rank
                .index
                .map(|index| rank.sub_group_index.map_or(index.to_string(), |group| format!("{group}/{index}")));
            [
                pod_set.name.clone(),
                rank.rank.to_string(),
                rank.node.clone(),
                index.unwrap_or_default(),
                rank.pod.clone().unwrap_or_default(),
                rank_state(rank).to_owned(),
            ]
            .into_iter()
            .take(columns)
        })
    });
    screen.table(header.into_iter().take(columns), rows)
}

fn rank_state(rank: &RankView) -> &'static str {
    let states = [(rank.done, "Done"), (rank.stopping, "Stopping"), (rank.unchecked, "Unchecked")];
    states.into_iter().find(|&(is, _)| is).map_or("", |(_, state)| state)
}
