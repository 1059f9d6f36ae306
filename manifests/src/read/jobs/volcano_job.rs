//! The roles of Volcano's Job. `volcano::job` reads the rest of it.

use super::{Plan, Role};
use crate::read::{Context, Source, volcano};
use crate::vocabulary::VOLCANO_TASK_INDEX;
use crate::{Result, limits};

pub(super) fn job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let mut position = 0..;
    let roles = source.root.at("spec.tasks").filled_list(limits::VOLCANO_POD_SETS, |task| {
        let name = volcano::task_name(task, position.next().unwrap_or(0))?;
        let count = task.get("replicas").pods(0)?.unwrap_or(0);
        Ok(Role::new(name, count, task, task.get("template")).indexed_by(VOLCANO_TASK_INDEX))
    })?;
    Ok(Plan { roles, ..Plan::default() })
}
