//! Puts a task's hidden tests on some work, in place of whatever that did to the tests.

use std::collections::HashSet;

use crate::base::error::Result;
use crate::base::globs::PathGlobs;
use crate::base::text_file::MAX_FILE_BYTES;
use crate::engine::Manifest;
use crate::git::Repo;
use crate::model::eval::EvalTask;
use crate::model::{CommitId, Range};
use crate::service::ecosystem::test_settings;

/// A commit with the files of `work`, except that the tests and whatever runs them are as in the
/// task's solution. `repo` must have both.
pub async fn with_hidden_tests(repo: &Repo, work: &CommitId, task: &EvalTask) -> Result<CommitId> {
    let tests = PathGlobs::new(task.tests.iter().chain(&test_settings()));
    let named_by_check = files_named_by(&task.check);
    let differences = Range {
        from: work.clone(),
        to: task.solution.clone(),
    };
    let mut taken = HashSet::new();
    for path in repo.changed(&differences).await? {
        let is_taken = match Manifest::of(&path) {
            // Work may need dependencies other than the solution's.
            Some(manifest) => {
                let [own, hidden] = [work, &task.solution]
                    .map(|commit| repo.read(commit, &path, MAX_FILE_BYTES as usize));
                manifest.test_settings_differ(own.await?.as_deref(), hidden.await?.as_deref())
            }
            None => tests.is_match(&path) || named_by_check.contains(&path),
        };
        if is_taken {
            taken.insert(path);
        }
    }
    let tree = repo.tree_with_files_of(work, &task.solution, &taken);
    repo.commit(&tree.await?, &[work], "Add the hidden tests")
        .await
}

/// The paths of the files that a command may be run by, such as `check.sh` for `sh ./check.sh`.
fn files_named_by(command: &str) -> HashSet<String> {
    let is_separator = |it: char| it.is_whitespace() || ";&|()<>'\"".contains(it);
    let words = Vec::from_iter(command.split(is_separator).filter(|word| !word.is_empty()));
    let mut paths = HashSet::from_iter(
        words
            .iter()
            .map(|it| it.trim_start_matches("./").to_owned()),
    );
    if words.contains(&"make") {
        paths.extend(["GNUmakefile", "makefile", "Makefile"].map(str::to_owned));
    }
    // `python -m pytest` would run a pytest.py of the project's in place of the real one.
    for module in words
        .windows(2)
        .filter(|pair| pair[0] == "-m")
        .map(|pair| pair[1])
    {
        paths.extend(
            ["{}.py", "{}/__init__.py", "{}/__main__.py"].map(|it| it.replace("{}", module)),
        );
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_names_its_scripts_its_makefile_and_what_could_stand_in_for_its_module() {
        let named = files_named_by("./ci/unit.sh&&make test; python -m pytest 'a.py'");
        for path in [
            "ci/unit.sh",
            "Makefile",
            "pytest.py",
            "pytest/__main__.py",
            "a.py",
        ] {
            assert!(named.contains(path), "{path}");
        }
        assert!(!files_named_by("npm test").contains("Makefile"));
    }
}
