//! The YAML file of one task of an eval.
//!
//! The doc comments of [`TaskFile`] are published in its schema.

use std::collections::HashSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, OnPath, Result};
use crate::base::files::create_file;
use crate::base::globs::{self, PathGlobs};
use crate::base::paths::short_name;
use crate::git::Repo;
use crate::language::compile;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::document::Document;
use crate::loading::files::Files;
use crate::loading::forms::{Strings, Text};
use crate::loading::node::At;
use crate::model::CommitId;
use crate::model::eval::{EvalTask, UnusableTask};
use crate::service::{RunError, files_below};

/// A task for `flow eval run`.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "flow eval task")]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "a commit's id is read as it is spelt, since it may look like a number"
)]
pub struct TaskFile {
    /// Where editors find this schema.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The task's name in the results. Default: the file's name.
    id: Option<Text>,
    /// The commit that workflows start from. They see nothing later.
    base: Text,
    /// A commit that solves the task, and holds its hidden tests.
    solution: Text,
    /// What workflows are asked to do.
    #[schemars(length(min = 1))]
    goal: String,
    /// Globs, as in .gitignore, of the hidden tests. Before a result is judged, these files are made what they are in `solution`.
    #[schemars(length(min = 1))]
    tests: Strings,
    /// The shell command that judges a result. Default: the project file's `check`.
    check: Option<Text>,
}

/// The tasks of a folder.
#[derive(Default)]
pub struct LoadedTasks {
    pub usable: Vec<EvalTask>,
    pub unusable: Vec<UnusableTask>,
}

/// A task as its file has it, before git is asked about its commits.
struct WrittenTask {
    id: String,
    base: String,
    solution: String,
    goal: String,
    tests: Vec<String>,
    check: String,
}

/// Any mistake in a file is an error. A task whose commits do not serve is only left out.
pub async fn load_tasks(
    dir: &Path,
    repo: &Repo,
    default_check: Option<&str>,
) -> Result<LoadedTasks, RunError> {
    let paths = files_below(dir);
    if paths.is_empty() {
        let error = Error::usage(format!("there is no task in {}", short_name(dir)));
        return Err(error
            .help("`flow eval mine` makes some from the project's history")
            .into());
    }
    let mut mistakes = Diagnostics::default();
    let mut ids = HashSet::new();
    let mut written = Vec::new();
    for path in paths
        .iter()
        .filter(|it| !it.to_string_lossy().ends_with(".schema.json"))
    {
        written.extend(read(path, default_check, &mut ids, &mut mistakes));
    }
    if mistakes.has_errors() {
        return Err(RunError::Mistakes(mistakes.into_sorted()));
    }
    let mut tasks = LoadedTasks::default();
    for task in written {
        match commits_of(&task, repo).await? {
            Err(why) => tasks.unusable.push(UnusableTask { task: task.id, why }),
            Ok([base, solution]) => tasks.usable.push(EvalTask {
                id: task.id,
                base,
                solution,
                goal: task.goal,
                tests: task.tests,
                check: task.check,
            }),
        }
    }
    Ok(tasks)
}

fn read(
    path: &Path,
    default_check: Option<&str>,
    ids: &mut HashSet<String>,
    mistakes: &mut Diagnostics,
) -> Option<WrittenTask> {
    let source = compile::read(path, &mut Files::default(), mistakes)?;
    let document = Document::<TaskFile>::load(source, mistakes)?;
    let at = document.at();
    let file = &document.value;
    let id = match at.get("id").filter(|_| file.id.is_some()) {
        Some(id) => id.spelling(),
        None => path.file_stem()?.to_string_lossy().into_owned(),
    };
    let mut refuse = |key: &str, message: String, help: &str| {
        let place = At::place(at.key(key));
        mistakes
            .error(Code::InvalidValue, place, message)
            .help(help);
    };
    if !ids.insert(id.clone()) {
        refuse(
            "id",
            format!("another task has the id `{id}`"),
            "give each task its own",
        );
    }
    for why in file
        .tests
        .0
        .iter()
        .filter_map(|glob| globs::check(glob).err())
    {
        refuse("tests", why, "write it as in .gitignore");
    }
    let check = file.check.as_ref().map(|check| &*check.0).or(default_check);
    let check = check.unwrap_or_default();
    if check.trim().is_empty() && !at.lost("check") {
        let help = "give it the command that runs the tests, or give the project file one";
        refuse("check", "the task has no `check`".to_owned(), help);
    }
    Some(WrittenTask {
        id,
        base: at.key("base").spelling(),
        solution: at.key("solution").spelling(),
        goal: file.goal.clone(),
        tests: file.tests.0.clone(),
        check: check.to_owned(),
    })
}

/// The base and the solution, or why they do not serve.
async fn commits_of(task: &WrittenTask, repo: &Repo) -> Result<Result<[CommitId; 2], String>> {
    let base = repo.resolve(&task.base).await?;
    let solution = repo.resolve(&task.solution).await?;
    let (Some(base), Some(solution)) = (&base, &solution) else {
        let missing = if base.is_none() {
            &task.base
        } else {
            &task.solution
        };
        let mut why = format!("`{missing}` is not a commit in this repository");
        if repo.is_shallow().await? {
            why += ", which is a shallow clone; `git fetch --unshallow` gets the rest";
        }
        return Ok(Err(why));
    };
    if repo.contains(base, solution).await? {
        return Ok(Err("its solution is in the history of its base".to_owned()));
    }
    let tests = PathGlobs::new(&task.tests);
    let files = repo.files(solution).await?;
    if !files.iter().any(|(path, _)| tests.is_match(path)) {
        return Ok(Err("its `tests` match no file of its solution".to_owned()));
    }
    Ok(Ok([base.clone(), solution.clone()]))
}

/// Writes a new file in `dir`, which is named after the task. A file of that name is left as it is.
pub fn write_task(dir: &Path, task: &EvalTask) -> Result<()> {
    const HEADING: &str =
        "# A task for `flow eval run`. You may edit it; `flow schema eval` describes its keys.";
    let path = dir.join(format!("{}.yaml", task.id));
    let text = format!("{HEADING}\n{}", to_yaml(task)?);
    create_file(&path, text.as_bytes()).on("write", &path)?;
    Ok(())
}

fn to_yaml(task: &impl Serialize) -> Result<String> {
    serde_yaml::to_string(task).map_err(|error| Error::caused_by("cannot write a task", error))
}
