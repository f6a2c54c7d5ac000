//! Set-up steps and readers of flow's output that the tests of several topics share.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::*;

/// Runs flow from `dir` instead of from the project's root.
pub fn flow_in(project: &Project, dir: &Path, args: &[&str]) -> Ran {
    let mut command = project.command(FLOW);
    command.current_dir(dir).args(args);
    Running::start(&mut command).finish()
}

/// Runs flow with one more variable in its environment.
pub fn flow_with_env(project: &Project, name: &str, value: &str, args: &[&str]) -> Ran {
    let mut command = project.command(FLOW);
    command.env(name, value).args(args);
    Running::start(&mut command).finish()
}

/// Starts the workflow in the background, and gives the run's id.
#[track_caller]
pub fn detach(project: &Project, workflow: &str) -> String {
    project.workflow(workflow);
    let run = project.flow(&["run", "--detach", "--json"]).exits(0).json();
    run_id(&run)
}

/// Adds top-level keys to the user's config. Call it after the last [`Project::agent`].
pub fn append_config(project: &Project, yaml: &str) {
    let path = project.state.join("config.yaml");
    let config = fs::read_to_string(&path).unwrap();
    fs::write(path, format!("{config}{yaml}\n")).unwrap();
}

/// Replaces the `git` on the PATH with one that runs the shell `script`, and then the real git.
pub fn wrap_git(project: &Project, script: &str) {
    let real_git = which::which("git").unwrap();
    fs::remove_file(project.root.join("bin/git")).unwrap();
    let wrapper = format!("{script}\nexec {} \"$@\"", real_git.display());
    project.program("git", &wrapper);
}

/// Gives the repository a git identity, which a new [`Project`] lacks.
pub fn set_git_identity(project: &Project) {
    project.git(&["config", "user.name", "Test"]);
    project.git(&["config", "user.email", "test@example.com"]);
}

/// Puts an identity before git's arguments, so that one command can commit with none configured.
pub fn with_identity<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    [&identity, args].concat()
}

/// Adds the repository in the folder `source` as a submodule at `path`, without committing.
pub fn add_submodule(project: &Project, source: &Path, path: &str) {
    let source = source.to_str().unwrap();
    let allow_folders = "protocol.file.allow=always";
    project.git(&["-c", allow_folders, "submodule", "add", "-q", source, path]);
}

/// The id of the tree at the tip of the run's branch.
pub fn branch_tree(project: &Project, run: &Value) -> String {
    let branch = run["branch"].as_str().unwrap();
    project.git(&["rev-parse", &format!("{branch}^{{tree}}")])
}

/// Whether any file in the state folder contains `words`.
pub fn state_contains(project: &Project, words: &str) -> bool {
    let mut grep = project.command("grep");
    grep.args(["-rqa", words]).arg(&project.state);
    match grep.status().unwrap().code() {
        Some(0) => true,
        Some(1) => false,
        code => panic!("grep failed with {code:?}"),
    }
}

pub fn run_id(run: &Value) -> String {
    run["id"].as_str().unwrap().to_owned()
}

/// The field `key` of each object in a JSON list.
#[track_caller]
pub fn field_of_each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    let objects = list.as_array().unwrap();
    objects.iter().map(|object| &object[key]).collect()
}

/// The first object in a JSON list whose field `key` is `value`.
#[track_caller]
pub fn find_by<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let objects = list.as_array().unwrap();
    objects.iter().find(|object| object[key] == value).unwrap()
}

/// The kind of each caveat of a run or of a phase.
#[track_caller]
pub fn caveat_kinds(result: &Value) -> Vec<&Value> {
    field_of_each(&result["caveats"], "kind")
}

/// Parses text that has one JSON value on each line.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn timestamp(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// The lines of the note `name` that start with `prefix`.
pub fn lines_starting_with(project: &Project, name: &str, prefix: &str) -> Vec<String> {
    let mut lines = project.lines(name);
    lines.retain(|line| line.starts_with(prefix));
    lines
}

/// The line and column of the `§` that marks a mistake in `text`, as `3:14`.
pub fn marked_position(text: &str) -> String {
    let (before, _) = text.split_once('§').unwrap();
    let line = before.split('\n').count();
    let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
    format!("{line}:{column}")
}

/// Where a diagnostic of `flow validate --json` points, as `flow.yaml:3:14`.
pub fn diagnostic_location(diagnostic: &Value) -> String {
    let file = diagnostic["file"].as_str().unwrap();
    format!("{file}:{}:{}", diagnostic["line"], diagnostic["column"])
}
