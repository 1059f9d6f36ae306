//! How a job's status says that it has ended.

use usher_engine::model::{Name, Outcome};

use crate::tree::Field;

#[derive(Debug)]
pub(super) enum Ending {
    Signs {
        succeeded: Sign,
        failed: Sign,
    },
    /// From the `status`.
    Read(fn(Field<'_>) -> Option<Outcome>),
}

#[derive(Debug)]
pub(super) enum Sign {
    Never,
    /// The condition of this type is true.
    Condition(Name),
    Field {
        path: Name,
        values: Vec<Name>,
    },
}

impl Ending {
    pub(super) fn conditions(succeeded: &str, failed: &str) -> Ending {
        Ending::Signs { succeeded: Sign::Condition(succeeded.into()), failed: Sign::Condition(failed.into()) }
    }

    /// Spaces separate the values.
    pub(super) fn states(path: &str, succeeded: &str, failed: &str) -> Ending {
        let sign = |values: &str| Sign::Field { path: path.into(), values: values.split(' ').map(Name::new).collect() };
        Ending::Signs { succeeded: sign(succeeded), failed: sign(failed) }
    }

    pub(super) fn outcome(&self, job: Field<'_>) -> Option<Outcome> {
        match self {
            Ending::Signs { succeeded, .. } if succeeded.shows(job) => Some(Outcome::Succeeded),
            Ending::Signs { failed, .. } => failed.shows(job).then_some(Outcome::Failed),
            Ending::Read(read) => read(job.get("status")),
        }
    }
}

impl Sign {
    fn shows(&self, job: Field<'_>) -> bool {
        match self {
            Sign::Never => false,
            Sign::Condition(name) => holds(job.get("status"), name),
            Sign::Field { path, values } => values.iter().any(|value| job.at(path).lenient() == value),
        }
    }
}

pub(super) fn holds(status: Field<'_>, name: &str) -> bool {
    let condition = status.get("conditions").contents().find(|condition| condition.get("type").lenient() == name);
    condition.is_some_and(|condition| condition.get("status").lenient().eq_ignore_ascii_case("true"))
}
