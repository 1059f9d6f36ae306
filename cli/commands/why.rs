use clap::Args;
use usher_engine::model::Kind;
use usher_replay::why::Fixes;

use crate::error::{Error, Result};
use crate::explanation;
use crate::output::Output;
use crate::source::{Moment, Namespace, Source, named_kind};

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Why {
    /// `workload` or a kind of job, which may be left out
    kind: Option<String>,
    #[arg(value_name = "NS/NAME")]
    workload: String,
    /// Do not look for fixes or a start time
    #[arg(long)]
    no_fixes: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    moment: Moment,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Why {
    pub(crate) fn run(self) -> Result {
        if let Some(kind) = self.kind.filter(|kind| named_kind(kind) != Ok(Kind::Workload)) {
            let hint = "for other objects, use `usher get KIND NAME` or `usher history KIND NAME`";
            return Err(Error::usage(
                format!("only workloads are explained, and {kind:?} is no kind of workload"),
                hint,
            ));
        }
        let key = self.namespace.workload(&self.workload)?;
        let fixes = if self.no_fixes { Fixes::Skip } else { Fixes::Prove };
        self.output.print(&self.source.client()?.why(&key, self.moment.at, fixes)?, explanation::why)
    }
}
