//! Makes sure that a run's Python tests a worktree's files, and not the user's checkout.

use crate::base::error::{Error, Result};
use crate::base::paths::short_name;
use crate::service::compiled_run::CompiledRun;
use crate::service::project::PROJECT_FILE;
use crate::service::python_imports::copied_virtualenvs;

/// Refuses a run whose checks could not be made to import from the worktree, and otherwise says
/// what flow does about an editable install.
pub fn check_editable_install(compiled: &CompiledRun, notices: &mut Vec<String>) -> Result<()> {
    let imports = &compiled.checkout_imports;
    let Some(environment) = &imports.environment else {
        return Ok(());
    };
    let workspace = &compiled.plan.workspace;
    let is_copied = !copied_virtualenvs(&compiled.project, &compiled.copied_files).is_empty();
    let has_own_environment = !workspace.path.is_empty() && workspace.setup.is_some();
    if has_own_environment && !is_copied {
        return Ok(());
    }
    let problem = format!(
        "the Python environment {} has an editable install of your checkout",
        short_name(environment)
    );
    let fix = format!(
        "give each worktree a virtualenv of its own, with `workspace.setup` and `workspace.path` \
         in {PROJECT_FILE}, and copy none; `flow init --project` writes that"
    );
    if imports.has_import_hook && compiled.plan.has_checks() {
        let message = format!("{problem}, so checks would test your files and not the agents'");
        return Err(Error::usage(message).help(fix));
    }
    if imports.has_import_hook {
        notices.push(format!(
            "{problem}, so Python imports your files and not a worktree's; {fix}"
        ));
    } else {
        notices.push(format!(
            "{problem}, so flow puts each worktree first on PYTHONPATH. \
             A top-level package that an agent removes is still found in your checkout; \
             to rule that out, {fix}"
        ));
    }
    Ok(())
}
