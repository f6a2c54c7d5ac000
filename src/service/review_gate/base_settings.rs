//! Compiles a run with the project's settings as they are in a commit, and not in the checkout.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::paths::tidy;
use crate::base::text_file::{MAX_FILE_BYTES, read_text_from};
use crate::git::Repo;
use crate::language::compile::Bindings;
use crate::language::plan::Plan;
use crate::language::workflow::root::Isolation;
use crate::loading::address::EXTENSIONS;
use crate::loading::files::Files;
use crate::model::{CommitId, RunSpec};
use crate::service::library::Library;
use crate::service::project::PROJECT_FILE;

/// Puts the commit's project file, and the files that it names, in the spec's copy of its files.
pub async fn copy_files(
    library: &mut Library,
    spec: &mut RunSpec,
    project: &Path,
    commit: &CommitId,
) -> Result<()> {
    let repo = Repo::discover(project).await?;
    let repo = repo.ok_or_else(|| Error::usage("the project is no longer a git repository"))?;
    let read = async |path: &Path| {
        let path = tidy(path);
        let relative = path
            .strip_prefix(project)
            .unwrap_or(&path)
            .to_string_lossy();
        let bytes = repo
            .read(commit, &relative, MAX_FILE_BYTES as usize + 1)
            .await?;
        let text = bytes.map(|bytes| read_text_from(&bytes[..])).transpose();
        text.map_err(|why| Error::usage(format!("cannot read {relative} in the base: {why}")))
    };
    spec.project_file = None;
    for extension in EXTENSIONS {
        let path = project.join(PROJECT_FILE).with_extension(extension);
        if let Some(text) = read(&path).await? {
            spec.files.insert(path.clone(), text);
            spec.project_file = Some(path);
            break;
        }
    }
    // Only compiling tells which files it names. Those, such as personas, name no others.
    let mut files = Files::from_copy(spec.files.clone()).closed_below(project);
    let bindings = Bindings::of_stored_run(spec);
    library.compile(&spec.path, bindings, &mut files).await;
    let named: Vec<PathBuf> = files.take_refused();
    for path in named {
        if let Some(text) = read(&path).await? {
            spec.files.insert(path, text);
        }
    }
    Ok(())
}

/// Drops the settings with which the change's own files would run, or would get the user's.
pub fn keep_change_from_running(plan: &mut Plan) {
    let workspace = &mut plan.workspace;
    workspace.isolation = Isolation::Worktree;
    workspace.include_uncommitted = false;
    workspace.path.clear();
    workspace.copy.clear();
}
