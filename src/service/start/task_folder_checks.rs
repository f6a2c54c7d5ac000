//! Checks the task folders of a new run's swarms.

use crate::base::error::{Error, Result};
use crate::base::paths::suggest_file;
use crate::language::plan::SwarmEntry;
use crate::service::compiled_run::CompiledRun;

/// Refuses a swarm whose only source of tasks is a folder that is not there.
///
/// A typing mistake in `queue.dir` would otherwise make an empty folder, and a run that succeeds
/// with no work done.
pub fn check_task_folders(compiled: &CompiledRun, notices: &mut Vec<String>) -> Result<()> {
    for SwarmEntry {
        path,
        swarm,
        is_sure_to_run,
    } in compiled.plan.swarms()
    {
        let Some(dir) = &swarm.dir else { continue };
        let may_get_tasks_elsewhere = swarm.planner.is_some()
            || swarm.tasks.is_some()
            || !swarm.wait.is_zero()
            || swarm.worker_kinds().any(|kind| kind.can_plan);
        let folder = compiled.project.join(dir);
        if is_sure_to_run && !may_get_tasks_elsewhere && !folder.join("pending").is_dir() {
            let help = if folder.is_dir() {
                "put the task files in it".to_owned()
            } else {
                format!("`flow tasks add TEXT` makes it; {}", suggest_file(&folder))
            };
            let message = format!(
                "`{path}` has no tasks: there is no folder {}",
                dir.join("pending").display()
            );
            return Err(Error::usage(message).help(help));
        }
        if !folder.is_dir() {
            let dir = dir.display();
            notices.push(format!("there is no folder {dir} yet, so it is made"));
        }
    }
    Ok(())
}
