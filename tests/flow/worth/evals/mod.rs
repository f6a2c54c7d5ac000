//! `flow eval`, on the history of a small library of shell functions.

mod judging;
mod mining;
mod refusals;
mod resuming;

use serde_json::Value;

use crate::helpers::{find_by, set_git_identity};
use crate::support::*;

const CHECK: &str = "sh run-tests.sh";

/// It writes the function that the goal names, as the true change does.
const SOLVER: &str = r#"
name=$(echo "$prompt" | sed -n 's/^Add the function \([a-z0-9]*\)$/\1/p')
note calls "$FLOW_MODEL $name"
echo "$name() { echo the-answer-of-$name; }" >>lib.sh; echo Done."#;

fn commit(project: &Project, message: &str) {
    project.git(&["add", "-A"]);
    project.git(&["commit", "-qm", message]);
}

/// Adds a function and its test, and commits nothing.
fn add_function(project: &Project, name: &str) {
    let function = format!("{name}() {{ echo the-answer-of-{name}; }}\n");
    project.write("lib.sh", project.read("lib.sh") + &function);
    project.write(
        &format!("tests/{name}.sh"),
        format!("same \"$({name})\" the-answer-of-{name}\n"),
    );
}

/// Its history has a commit for each of the functions `f1`, `f2` and so on. The workflow `own` has
/// the agent `bot` do a task alone.
fn library(functions: usize) -> Project {
    let project = Project::new();
    set_git_identity(&project);
    project
        .write(".gitignore", ".flow/\n*.yaml\n.env\n")
        .write("lib.sh", "")
        .write(
            "tests/00-helpers.sh",
            "same() { [ \"$1\" = \"$2\" ] || { echo \"not $2\"; exit 1; }; }\n",
        )
        .write(
            "run-tests.sh",
            ". ./lib.sh; for test in tests/*.sh; do . ./$test; done\n",
        );
    commit(&project, "Start the library");
    for number in 1..=functions {
        add_function(&project, &format!("f{number}"));
        commit(&project, &format!("Add the function f{number}"));
    }
    project.project_file(&format!("check: {CHECK}"));
    workflow_of(&project, "own", "bot");
    project
}

/// A library whose functions have been mined as tasks.
fn with_tasks(count: usize) -> Project {
    let project = library(count);
    let max = count.to_string();
    project.flow(&["eval", "mine", "--max", &max]).exits(0);
    project
}

fn workflow_of(project: &Project, name: &str, agent: &str) {
    let phase = format!("{{ agent: {agent}, prompt: '{{{{inputs.goal}}}}' }}");
    let workflow = format!("inputs: {{ goal: {{}} }}\nphases:\n  work: {phase}\n");
    project.write(&format!("{name}.yaml"), workflow);
}

fn eval(project: &Project, args: &[&str]) -> Ran {
    project.flow(&[&["eval", "run", "--json"], args].concat())
}

/// A variant's solved and attempted, such as `2/3`.
fn score(results: &Value, variant: &str) -> String {
    let variant = find_by(&results["variants"], "name", variant);
    format!("{}/{}", variant["solved"], variant["attempted"])
}

/// The paths of the files of the tasks, in the order of their functions.
fn task_files(project: &Project) -> Vec<String> {
    let entries = project.dir.join(".flow/evals").read_dir().unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort_by_key(|name| name[8..].to_owned());
    names
        .iter()
        .map(|name| format!(".flow/evals/{name}"))
        .collect()
}
