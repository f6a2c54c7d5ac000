//! Puts a task's hidden tests on some work, in place of whatever that did to the tests.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::error::Result;
use crate::base::globs::PathGlobs;
use crate::base::text_file::MAX_FILE_BYTES;
use crate::engine::Manifest;
use crate::git::Repo;
use crate::model::eval::EvalTask;
use crate::model::{CommitId, Range};
use crate::service::ecosystem::test_settings;

/// The name of a program that runs the script in its first argument.
static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(sh|bash|dash|zsh|source|python[\d.]*|node|ruby|perl|php|lua)$";
    Regex::new(pattern).expect("the pattern is valid")
});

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
    let scripts = scripts_run_by(&task.check);
    let differences = Range {
        from: work.clone(),
        to: task.solution.clone(),
    };
    let mut taken = HashSet::new();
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

/// The paths of the files that a command may run as its scripts, such as `check.sh` for
/// `sh ./check.sh`. Its other arguments may be the very code that is judged.
fn scripts_run_by(command: &str) -> HashSet<String> {
    let mut paths = HashSet::new();
    for simple_command in command.split(['\n', ';', '&', '|', '(', ')']) {
        let words = simple_command.split_whitespace();
        let words = words.map(|word| word.trim_matches(['\'', '"']));
        let words = Vec::from_iter(words.filter(|word| !word.contains('=')));
        let mut operands = words.iter().filter(|word| !word.starts_with('-'));
        let program = operands.next();
        let is_interpreter =
            |word: &str| INTERPRETER.is_match(word.rsplit('/').next().unwrap_or(word));
        let mut from_interpreter = words
            .iter()
            .skip_while(|word| !is_interpreter(word))
            .skip(1);
        let script = from_interpreter.find(|word| !word.starts_with('-'));
        let named = program.into_iter().chain(script);
        paths.extend(named.map(|it| it.trim_start_matches("./").to_owned()));
        if words.contains(&"make") {
            paths.extend(["GNUmakefile", "makefile", "Makefile"].map(str::to_owned));
        }
        // `python -m pytest` would run a pytest.py of the project's in place of the real one.
        if let Some(module) = script.filter(|_| words.contains(&"-m")) {
            paths.extend(
                [".py", "/__init__.py", "/__main__.py"].map(|ending| format!("{module}{ending}")),
            );
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_its_scripts_its_makefile_and_what_could_stand_in_for_its_module() {
        let check = "CI=1 ./ci/unit.sh&&make test; uv run python3 -m pytest app.py\nbash -e 'more.sh' lib.sh";
        let scripts = scripts_run_by(check);
        for path in [
            "ci/unit.sh",
            "Makefile",
            "pytest.py",
            "pytest/__main__.py",
            "more.sh",
        ] {
            assert!(scripts.contains(path), "{path}");
        }
        assert!(!scripts.contains("app.py") && !scripts.contains("lib.sh"));
        assert!(!scripts_run_by("npm test").contains("Makefile"));
    }
}
