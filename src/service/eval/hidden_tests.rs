//! Puts a task's hidden tests on some work, in place of whatever that did to the tests.

use std::collections::HashSet;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::test_scripts::scripts_run_by;
use crate::base::error::Result;
use crate::base::globs::PathGlobs;
use crate::base::text_file::{MAX_FILE_BYTES, read_text_from};
use crate::engine::Manifest;
use crate::git::Repo;
use crate::model::eval::EvalTask;
use crate::model::{CommitId, Range};
use crate::service::ecosystem::test_settings;

/// A commit with the files of `work`, except that the tests and whatever runs them are as in the
/// task's solution. `repo` must have both.
pub async fn with_hidden_tests(repo: &Repo, work: &CommitId, task: &EvalTask) -> Result<CommitId> {
    let setting_globs = test_settings();
    let settings = PathGlobs::new(&setting_globs);
    let tests = PathGlobs::new(
        task.tests
            .iter()
            .filter(|glob| !setting_globs.contains(glob)),
    );
    let scripts = scripts_run_by(
        &task.check,
        &text_in_solution(repo, task, "package.json").await?,
    );
    let differences = Range {
        from: work.clone(),
        to: task.solution.clone(),
    };
    // A file in node_modules, say, could stand in for the test runner.
    let ignored = ignore_rules(&text_in_solution(repo, task, ".gitignore").await?);
    let only_in_work = repo
        .added(&Range {
            from: task.solution.clone(),
            to: work.clone(),
        })
        .await?;
    let is_ignored = |path: &String| ignored.matched_path_or_any_parents(path, false).is_ignore();
    let mut taken: HashSet<_> = only_in_work.into_iter().filter(is_ignored).collect();
    for path in repo.changed(&differences).await? {
        let Some(manifest) = Manifest::of(&path).filter(|_| !tests.is_match(&path)) else {
            if tests.is_match(&path) || settings.is_match(&path) || scripts.contains(&path) {
                taken.insert(path);
            }
            continue;
        };
        // Work may need other dependencies than the solution has, so it keeps its manifest if it can.
        let own = repo.read(work, &path, MAX_FILE_BYTES as usize).await?;
        let hidden = repo
            .read(&task.solution, &path, MAX_FILE_BYTES as usize)
            .await?;
        if manifest.test_settings_differ(own.as_deref(), hidden.as_deref()) {
            let beside = |name: &&str| {
                Path::new(&path)
                    .with_file_name(name)
                    .to_string_lossy()
                    .into_owned()
            };
            taken.extend(manifest.lock_files.iter().map(beside));
            taken.insert(path);
        }
    }
    let tree = repo.tree_with_files_of(work, &task.solution, &taken);
    repo.commit(&tree.await?, &[work], "Add the hidden tests")
        .await
}

/// It is empty if the solution has no such file.
async fn text_in_solution(repo: &Repo, task: &EvalTask, path: &str) -> Result<String> {
    let bytes = repo
        .read(&task.solution, path, MAX_FILE_BYTES as usize)
        .await?;
    Ok(read_text_from(&bytes.unwrap_or_default()[..]).unwrap_or_default())
}

/// Like git, it passes over a line that is no pattern.
fn ignore_rules(text: &str) -> Gitignore {
    let mut rules = GitignoreBuilder::new("");
    for line in text.lines() {
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
