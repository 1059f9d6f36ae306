//! What running a job takes, read from one object as JSON: where its pod templates are, and its workload.

use serde_json::Value;
use usher_engine::model::{Change, Name, Outcome, RankLabels};

use super::{JobKind, Plan, Role, batch, kueue};
use crate::entry::Reading;
use crate::read::source::Layout;
use crate::read::{Context, Source, check_size};
use crate::{Names, Notice, Result, tree};

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Empty for a kind with [`JobKind::patched_template`].
    pub roles: Vec<JobRole>,
    /// Of roles that are not listed.
    pub ranks: RankLabels,
    /// Set if each replica is a workload.
    pub replicas: Option<u32>,
    /// Why it has no pods to queue.
    pub skipped: Option<&'static str>,
    /// Why it cannot be suspended.
    pub unsuspendable: Option<&'static str>,
    /// Another controller, which makes its pods elsewhere.
    pub managed_by: Option<String>,
}

#[derive(Clone, Debug)]
pub struct JobRole {
    pub pod_set: Name,
    /// Tells it from the job's other roles, even before the job has a name.
    pub id: Name,
    pub ranks: RankLabels,
    /// Its controller may make more pods than the job states.
    pub is_elastic: bool,
    /// The keys and positions that lead to its pod template.
    pub path: Vec<String>,
    /// The template that its controller uses if the job has none.
    pub implied: Option<Value>,
}

impl JobKind {
    pub fn outline(&self, json: &str) -> Result<Outline> {
        self.with_source(json, |source, context| {
            let Plan { roles, train_job, replicas, skipped, unsuspendable, .. } = self.plan(source, context)?;
            let manager = kueue::manager(source).lenient();
            Ok(Outline {
                roles: roles.into_iter().map(JobRole::of).collect(),
                ranks: train_job.map(|_| batch::job_set_ranks(None)).unwrap_or_default(),
                replicas,
                skipped,
                unsuspendable,
                managed_by: (!["", self.controller].contains(&manager)).then(|| manager.to_owned()),
            })
        })
    }

    /// The submission of the job, or of one replica under the job's name.
    pub fn submission(&self, json: &str) -> Result<(Change, Vec<Notice>)> {
        self.with_source(json, |source, context| {
            let changes = match self.own_reading.map(|read| read(source, None, context)).transpose()? {
                Some(Reading::Job(owned)) => owned.changes,
                _ => {
                    let plan = Plan { replicas: None, finished: None, ..self.plan(source, context)? };
                    kueue::changes(self, &plan, source, context)?
                }
            };
            let change = changes.into_iter().next().expect("a job is submitted");
            check_size(source.root, &change)?;
            Ok((change, std::mem::take(&mut context.notices)))
        })
    }

    /// Needs only the `status`, so a job that cannot be read still ends.
    pub fn outcome(&self, json: &str) -> Option<Outcome> {
        tree::one_line(&"cluster".into(), 0, json, |root| Ok(self.ending.outcome(root))).ok()?
    }

    fn with_source<T>(&self, json: &str, read: impl Fn(&Source<'_>, &mut Context) -> Result<T>) -> Result<T> {
        tree::one_line(&"cluster".into(), 0, json, |root| {
            let (mut context, layout) = (Context::new(), Layout { fields: "spec", kind: None });
            let source = Source::new(root, layout, self.group_and_version().1, &mut Names::new(0), &mut context)?;
            read(&source, &mut context)
        })
    }
}

impl JobRole {
    fn of(role: Role<'_>) -> JobRole {
        JobRole {
            id: role.id.unwrap_or_else(|| role.name.clone()),
            pod_set: role.name,
            ranks: role.ranks,
            is_elastic: role.is_elastic,
            path: role.template.steps(),
            implied: role.implied,
        }
    }
}
