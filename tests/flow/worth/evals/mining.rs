//! `flow eval mine`.

use serde_json::{Value, json};

use super::*;
use crate::helpers::{field_of_each, flow_in};

fn mine(project: &Project, args: &[&str]) -> Ran {
    project.flow(&[&["eval", "mine", "--json"], args].concat())
}

#[test]
fn each_commit_is_a_task_or_has_its_reason() {
    let project = library(1);
    let add = |name: &str, message: &str| {
        add_function(&project, name);
        commit(&project, message);
    };
    project.write("lib.sh", project.read("lib.sh") + "# A comment\n");
    project.write(".github/workflows/test.yml", "on: push");
    commit(&project, "Explain the library");
    project
        .write("tests/again.sh", "same a a\n")
        .write("CHANGES.md", "More tests");
    commit(&project, "Test it again");
    project
        .write("tests/idle.sh", "same b b\n")
        .write("other.sh", "");
    commit(&project, "Tidy the library up");
    add("short", "wip");
    add("quoted", "Add quoted() { echo the-answer-of-quoted; }");
    add("reverted", "Bring it back\n\nThis reverts commit 1a2b3c.");
    project.write("tests/broken.sh", "same a b\n");
    add("early", "Add a test too early");
    project.git(&["rm", "-q", "tests/broken.sh"]);
    project.write(
        "tests/flaky.sh",
        "rmdir $NOTES/flip 2>/dev/null || { mkdir $NOTES/flip; exit 1; }\n",
    );
    add("shaky", "Add a shaky function");
    project.git(&["rm", "-q", "tests/flaky.sh"]);
    add(
        "last",
        "Add the last function (#7)\n\nPeople need it.\nlast() { echo the-answer-of-last; }\n\nSigned-off-by: A <a@example.com>",
    );
    let tree = project.git(&["rev-parse", "HEAD^{tree}"]);
    let merge = project.git(&[
        "commit-tree",
        &tree,
        "-p",
        "HEAD",
        "-p",
        "HEAD~1",
        "-m",
        "Merge it",
    ]);
    project.git(&["reset", "-q", &merge]);

    let refs = project.git(&["for-each-ref"]);
    let ran = mine(&project, &[])
        .exits(0)
        .says("Add a test too early: the check fails on it (not b)");
    let commits = &ran.json()["commits"];
    let reasons = json!([
        "merge",
        null,
        "flaky",
        "fails_on_commit",
        "revert",
        "subject_quotes_change",
        "short_message",
        "passes_on_parent",
        "only_tests",
        "no_tests",
        null,
        null,
        "no_parent",
    ]);
    assert_eq!(json!(field_of_each(commits, "passed_over")), reasons);
    assert_eq!(project.git(&["for-each-ref"]), refs);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);

    let id = commits[1]["task"].as_str().unwrap();
    let task: Value =
        serde_yaml::from_str(&project.read(&format!(".flow/evals/{id}.yaml"))).unwrap();
    let expected = json!({
        "id": id,
        "base": project.git(&["rev-parse", "HEAD~2"]),
        "solution": project.git(&["rev-parse", "HEAD~1"]),
        "goal": "Add the last function\n\nPeople need it.",
        "tests": ["tests/flaky.sh", "tests/last.sh", "tests/", "test.*", "run?tests.*"],
        "check": CHECK,
    });
    assert_eq!(task, expected);
    assert!(jsonschema::is_valid(
        &project.flow(&["schema", "eval"]).json(),
        &task
    ));
}

#[test]
fn mining_again_keeps_an_edited_task_and_goes_on_to_older_commits() {
    let project = library(3);
    mine(&project, &["--max", "1"]).exits(0);
    let [file] = &task_files(&project)[..] else {
        panic!()
    };
    let edited = project.read(file).replace("goal: ", "goal: Please. ");
    project.write(file, &edited);
    let again = project.flow(&["eval", "mine", "--max", "2"]).exits(0);
    again
        .says("Made 1 task in .flow/evals, from 2 commits")
        .says("1  it is a task already");
    assert_eq!(task_files(&project).len(), 2);
    assert_eq!(project.read(file), edited);
}

#[test]
fn the_flags_replace_the_project_files_check_and_the_usual_names_of_tests() {
    let project = library(1);
    project
        .write("checks/new", "test -e feature")
        .write("feature", "");
    commit(&project, "Add a feature");
    let flags = [
        "--check",
        "sh checks/new",
        "--tests",
        "checks/",
        "-o",
        "elsewhere",
    ];
    let mined = mine(&project, &flags).exits(0).json();
    assert_eq!(mined["commits"][1]["passed_over"], "no_tests");
    let id = mined["commits"][0]["task"].as_str().unwrap();
    assert_has(
        project.read(&format!("elsewhere/{id}.yaml")),
        "check: sh checks/new",
    );
}

#[test]
fn a_shallow_clone_is_named_and_what_it_has_is_mined() {
    let project = library(3);
    let source = format!("file://{}", project.dir.display());
    project.git(&["clone", "-q", "--depth=2", &source, "../shallow"]);
    let shallow = project.root.join("shallow");
    let mined = flow_in(&project, &shallow, &["eval", "mine", "--check", CHECK]).exits(0);
    mined
        .says("git fetch --unshallow")
        .says("Made 1 task")
        .says("no parent in this clone");

    // A task from the whole history is named there too, and hides no other.
    mine(&project, &["--max", "2"]).exits(0);
    project.agent("bot", SOLVER);
    let run = [
        "eval",
        "run",
        "../project/own.yaml",
        "--tasks",
        "../project/.flow/evals",
        "--json",
    ];
    let ran = flow_in(&project, &shallow, &run)
        .exits(0)
        .says("which is a shallow clone");
    assert_eq!(score(&ran.json(), "own"), "1/1");
}

#[test]
fn a_history_with_no_usable_commit_says_why() {
    let project = library(2);
    project.project_file(&format!(
        "check: {CHECK}\nworkspace: {{ setup: 'echo no registry; false' }}"
    ));
    let mined = project.flow(&["eval", "mine"]).exits(1);
    mined
        .says("No commit is usable")
        .says("the setup fails")
        .says("no registry");

    project.project_file("{}");
    project
        .flow(&["eval", "mine"])
        .exits(2)
        .says("add --check COMMAND");
    Project::without_git()
        .flow(&["eval", "mine"])
        .exits(2)
        .says("needs a git repository");
}

#[test]
fn a_commit_that_cannot_be_checked_out_hides_no_other() {
    let project = library(1);
    add_function(&project, "f2");
    project.git(&["add", "-A"]);
    let blob = project.git(&["rev-parse", "HEAD:lib.sh"]);
    let entry = format!("100644,{blob},{}", "x".repeat(300));
    project.git(&["update-index", "--add", "--cacheinfo", &entry]);
    project.git(&["commit", "-qm", "Add a file with too long a name"]);
    let mined = mine(&project, &["--max", "1"]).exits(0).json();
    assert_eq!(
        json!(field_of_each(&mined["commits"], "passed_over")),
        json!(["cannot_check", null])
    );
}

#[test]
fn ctrl_c_keeps_the_tasks_so_far_and_leaves_nothing_else() {
    let project = library(2);
    let check = format!("[ -e tests/f2.sh ] || {{ note waits; await never; }}; {CHECK}");
    let mining = project.spawn(&["eval", "mine", "--check", &check]);
    project.await_lines("waits", 1);
    mining.signal(libc::SIGINT).exits(130).says("Made 1 task");
    project.await_no_processes();
    let mut left = project.state.join("evals").read_dir().unwrap();
    assert!(left.all(|entry| entry.unwrap().path().is_file()));
}
