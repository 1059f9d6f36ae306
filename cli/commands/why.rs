use clap::Args;
use usher_replay::why::Fixes;

use crate::error::Result;
use crate::explanation;
use crate::output::Output;
use crate::source::{Moment, Namespace, Source};

#[derive(Args)]
pub(crate) struct Why {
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
        let key = self.namespace.workload(&self.workload)?;
        let fixes = if self.no_fixes { Fixes::Skip } else { Fixes::Prove };
        self.output.print(&self.source.client()?.why(&key, self.moment.at, fixes)?, explanation::why)
    }
}
