//! The folders of a worktree in which a call's program looks first, for programs and for Python
//! modules.

use std::path::{Path, PathBuf};

use crate::model::{Access, CallLocation, Request, Role, Work};

/// Folders that are relative to the root of a worktree.
#[derive(Clone, Default)]
pub struct SearchPaths {
    /// The value of `workspace.path`.
    pub programs: Vec<String>,
    /// The folders from which Python would otherwise import the user's checkout.
    pub python_modules: Vec<PathBuf>,
}

impl SearchPaths {
    /// The variables that get these folders in front, for a call that runs in `working_dir`.
    pub(super) fn for_call(
        &self,
        request: &Request,
        working_dir: &Path,
    ) -> Vec<(String, Vec<PathBuf>)> {
        let mut variables = Vec::new();
        if !runs_the_projects_code(request) {
            return variables;
        }
        if !self.programs.is_empty() {
            let folders = self.programs.iter().map(|dir| working_dir.join(dir));
            variables.push(("PATH".to_owned(), folders.collect()));
        }
        // An installer would take a package that it finds on PYTHONPATH for installed.
        if !self.python_modules.is_empty() && request.role != Role::Setup {
            let folders = self.python_modules.iter().map(|dir| working_dir.join(dir));
            variables.push(("PYTHONPATH".to_owned(), folders.collect()));
        }
        variables
    }

    /// The inherited variable to remove. A project that has its own tools in the worktree must not
    /// install into the user's active virtualenv, as Poetry and `uv pip` would.
    pub(super) fn variable_to_unset(&self) -> Option<String> {
        (!self.programs.is_empty()).then(|| "VIRTUAL_ENV".to_owned())
    }
}

/// Whether a call is meant to run what the worktree holds. A reviewer is not, since the change
/// could then put a program of its own in the place of the reviewer's `git` or `node`.
fn runs_the_projects_code(request: &Request) -> bool {
    match request.work {
        Work::Agent { access, .. } => access != Access::Read && request.role != Role::Reviewer,
        Work::Command { .. } => request.location != CallLocation::Project,
    }
}
