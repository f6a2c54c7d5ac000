//! Workflows from git repositories, and flow.lock.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::helpers::{flow_in, with_identity};
use crate::support::*;

/// Commits files to a repository beside the project, moves its tag `v1` there, and gives the
/// commit.
fn publish(project: &Project, name: &str, files: &[(&str, &str)]) -> String {
    let dir = format!("../{name}");
    for (path, text) in files {
        project.write(&format!("{dir}/{path}"), text);
    }
    let git = |args: &[&str]| project.git(&with_identity(&[&["-C", &dir], args].concat()));
    git(&["init", "-q", "-b", "main"]);
    git(&["add", "-A"]);
    git(&["commit", "-qm", "Publish"]);
    git(&["tag", "-fam", "Release", "v1"]);
    git(&["rev-parse", "HEAD"])
}

fn url(project: &Project, name: &str) -> String {
    format!("file://{}", project.root.join(name).display())
}

/// A workflow whose output `said` is `word`.
fn saying(word: &str) -> String {
    format!(
        r#"
phases:
  say:
    run: echo {word}
outputs:
  said: phases.say.output
"#
    )
}

/// A workflow that calls the one at `address`, and passes on its output `said`.
fn calling(address: &str) -> String {
    format!(
        r#"
phases:
  call:
    uses: '{address}'
outputs:
  said: phases.call.output.said
"#
    )
}

/// Runs flow with these arguments, and gives the run's output `said`.
#[track_caller]
fn said(project: &Project, args: &[&str]) -> String {
    let run = project
        .flow(&[&["run", "--json"], args].concat())
        .exits(0)
        .json();
    run["outputs"]["said"].as_str().unwrap().to_owned()
}

#[test]
fn a_chain_of_three_is_pinned_and_runs_offline_once_its_repositories_are_gone() {
    let project = Project::new();
    let third = publish(&project, "third", &[("ci/say.yaml", &saying("hello"))]);
    let calls_third = calling(&format!("{}//ci/say.yaml@v1", url(&project, "third")));
    let files = [
        ("a.yaml", &*calling("./sub/b.yaml")),
        ("sub/b.yaml", &calls_third),
    ];
    let second = publish(&project, "second", &files);
    let address = format!("{}//a.yaml@main", url(&project, "second"));
    project.workflow(&calling(&address));

    project.flow(&["validate"]).exits(0);
    assert!(!project.dir.join("flow.lock").exists());
    let pins = project.flow(&["lock", "--json"]).exits(0).json();
    assert_eq!(pins[0]["commit"], json!(second));
    assert_eq!(pins[1]["commit"], json!(third));

    for name in ["second", "third"] {
        fs::remove_dir_all(project.root.join(name)).unwrap();
    }
    assert_eq!(said(&project, &["--offline", "--locked"]), "hello");
    assert_eq!(said(&project, &[]), "hello");
}

#[test]
fn a_moved_tag_changes_nothing_until_the_lock_is_updated() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("old"))]);
    project.workflow(&calling("../lib//a.yaml@v1"));
    assert_eq!(said(&project, &[]), "old");
    let pinned = project.read("flow.lock");
    assert_has(&pinned, "  ../lib@v1: ");

    let moved = publish(&project, "lib", &[("a.yaml", &saying("new"))]);
    // As on a colleague's machine.
    fs::remove_dir_all(project.state.join("fetched-workflows")).unwrap();
    project
        .flow(&["run", "--offline"])
        .exits(2)
        .says("is not in the cache");
    project.flow(&["lock"]).exits(0);
    assert_eq!(said(&project, &[]), "old");
    assert_eq!(project.read("flow.lock"), pinned);

    project
        .flow(&["lock", "--update"])
        .exits(0)
        .says(&moved[..12])
        .says("moved from");
    assert_eq!(said(&project, &["--locked"]), "new");
    project
        .workflow(&saying("own"))
        .flow(&["lock", "--prune"])
        .exits(0)
        .says("removed");
    assert!(!project.read("flow.lock").contains(&moved));
}

/// A workflow that asks a question, and then has `word` as its output `said`.
fn asking(word: &str) -> String {
    format!(
        r#"
phases:
  ok:
    ask: Go?
  say:
    needs: ok
    run: echo {word}
outputs:
  said: phases.say.output
"#
    )
}

#[test]
fn a_run_keeps_its_pins_when_the_lock_is_updated() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &asking("old"))]);
    project
        .workflow(&calling("../lib//a.yaml@v1"))
        .flow(&["run"])
        .exits(3);
    publish(&project, "lib", &[("a.yaml", &asking("new"))]);
    project.flow(&["lock", "--update"]).exits(0);
    fs::remove_dir_all(project.state.join("fetched-workflows")).unwrap();
    project.flow(&["answer", "call/ok", "yes"]).exits(0);
    assert_eq!(project.view()["outputs"]["said"], "old");
}

#[test]
fn an_address_can_be_run_by_itself_at_a_branch_or_a_commit() {
    let project = Project::new();
    let first = publish(&project, "lib", &[("a.yaml", &asking("old"))]);
    publish(&project, "lib", &[("a.yaml", &asking("new"))]);
    for (reference, word) in [("main", "new"), (&first, "old"), (&first[..9], "old")] {
        let address = format!("{}//a@{reference}", url(&project, "lib"));
        assert_eq!(said(&project, &[&address, "--yes"]), word);
    }
}

/// Publishes the repository `lib` with these files, `a.yaml`, and links that lead to secrets
/// outside it.
fn publish_with_links_outside(project: &Project, files: &[(&str, &str)]) {
    project
        .write("../secret.md", "secret")
        .write("../secret.yaml", saying("secret"))
        .write("../lib/README", "");
    for (target, link) in [("secret.md", "link.md"), ("secret.yaml", "link.yaml")] {
        symlink(
            project.root.join(target),
            project.root.join("lib").join(link),
        )
        .unwrap();
    }
    symlink(&project.root, project.root.join("lib/door")).unwrap();
    publish(
        project,
        "lib",
        &[files, &[("a.yaml", &saying("x"))]].concat(),
    );
}

/// Runs a workflow that calls `address`, and expects a refusal before anything is run or pinned.
/// The address is at line 6, column 11.
#[track_caller]
fn refusal(project: &Project, address: &str, flags: &[&str]) -> Ran {
    let workflow = format!(
        r#"
phases:
  first:
    run: note ran x
  call:
    uses: '{address}'
"#
    );
    project.workflow(&workflow);
    let ran = project
        .flow(&[&["run"], flags].concat())
        .exits(2)
        .says("help:");
    assert_eq!(project.note("ran"), "");
    assert!(!project.dir.join("flow.lock").exists());
    ran
}

#[test]
fn an_address_that_cannot_be_fetched_is_refused_at_its_place() {
    let project = Project::new();
    publish_with_links_outside(&project, &[]);
    for (address, flags, words) in [
        ("../gone//a.yaml@v1", &[][..], "cannot fetch"),
        ("../lib//a.yaml@v2", &[], "did you mean `v1`?"),
        ("../lib//b.yaml@v1", &[], "has no file `b.yaml`"),
        ("../lib//link.yaml@v1", &[], "outside its repository"),
        ("../lib//../secret.yaml@v1", &[], "not a file inside"),
        ("../lib//a.yaml@v1", &["--locked"], "flow lock"),
        ("../lib//a.yaml@v1", &["--offline"], "has no pin"),
    ] {
        refusal(&project, address, flags)
            .says(words)
            .says("flow.yaml:6:11");
    }
}

#[test]
fn a_fetched_workflow_that_calls_itself_is_refused() {
    let project = Project::new();
    let looping = calling(&format!("{}//loop.yaml@v1", url(&project, "lib")));
    publish(&project, "lib", &[("loop.yaml", &looping)]);
    refusal(&project, "../lib//loop.yaml@v1", &[]).says("loop.yaml -> loop.yaml");
}

#[test]
fn a_fetched_workflow_that_reaches_outside_its_repository_is_refused_at_its_place() {
    let project = Project::new();
    let root = project.root.display();
    let absolute = format!(
        r#"
phases:
  a:
    prompt_file: {root}/secret.md
"#
    );
    // Each workflow reaches outside on its last line.
    let escapes = [
        (
            "dots.yaml",
            r#"
phases:
  a:
    prompt_file: ../../../secret.md
"#,
        ),
        ("absolute.yaml", &absolute),
        (
            "linked.yaml",
            r#"
phases:
  a:
    prompt_file: link.md
"#,
        ),
        (
            "folder.yaml",
            r#"
phases:
  a:
    prompt_file: door/secret.md
"#,
        ),
        (
            "include.yaml",
            r#"
phases:
  a:
    prompt: '{{> ./link.md}}'
"#,
        ),
        (
            "persona.yaml",
            r#"
phases:
  a:
    prompt: x
    agent:
      model: claude
      persona: ./link.md
"#,
        ),
        (
            "program.yaml",
            r#"
phases:
  a:
    prompt: x
    agent: h
harnesses:
  h:
    command: [./door/bin/sh]
"#,
        ),
        (
            "uses.yaml",
            r#"
phases:
  a:
    uses: ../../../secret.yaml
"#,
        ),
        (
            "relative.yaml",
            r#"
phases:
  a:
    uses: '../../../lib//a.yaml@v1'
"#,
        ),
    ];
    publish_with_links_outside(&project, &escapes);
    for (file, workflow) in escapes {
        let last_line = workflow.lines().count();
        refusal(&project, &format!("../lib//{file}@v1"), &[])
            .says("outside its repository")
            .says(&format!("{file}:{last_line}:"));
    }
}

#[test]
fn a_lock_that_cannot_be_read_is_left_as_it_is() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("x"))]);
    project.workflow(&calling("../lib//a.yaml@v1"));
    for (lock, words) in [
        (
            "<<<<<<< HEAD\nversion: 1\n=======\n".to_owned(),
            "cannot read flow.lock",
        ),
        (
            "version: 1\npins:\n  ../lib@v1: ../../etc".to_owned(),
            "not the full id",
        ),
        (
            format!("version: 1\npins:\n  ../lib@v1: {}", "a".repeat(40)),
            "no longer has the commit",
        ),
        (
            "version: 2\npins: [another, shape]".to_owned(),
            "newer flow",
        ),
    ] {
        project.write("flow.lock", &lock);
        for command in ["run", "lock"] {
            project.flow(&[command]).exits(2).says(words);
        }
        assert_eq!(project.read("flow.lock"), lock);
    }
}

#[test]
fn a_reload_takes_the_pins_of_the_lock() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("old"))]);
    assert_eq!(said(&project, &["../lib//a.yaml@v1"]), "old");
    publish(&project, "lib", &[("a.yaml", &saying("new"))]);
    project
        .flow(&["lock", "--update", "../lib//a.yaml@v1"])
        .exits(0);
    let resumed = project
        .flow(&["resume", "--reload", "--json"])
        .exits(0)
        .json();
    assert_eq!(resumed["outputs"]["said"], "new");
}

#[test]
fn a_reload_keeps_to_the_locked_or_offline_flag_of_its_run() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("new"))]);
    project.flow(&["lock", "../lib//a.yaml@v1"]).exits(0);
    for (flags, code) in [(&["--locked"][..], 2), (&["--offline"], 2), (&[], 0)] {
        project.workflow(&calling("../lib//a.yaml@v1"));
        said(&project, flags);
        project
            .workflow(&calling("../lib//a.yaml@main"))
            .flow(&["resume", "--reload"])
            .exits(code);
        assert_eq!(project.read("flow.lock").contains("@main"), code == 0);
    }
}

#[test]
fn pruning_from_a_subfolder_keeps_the_projects_pins() {
    let project = Project::new();
    publish(&project, "lib", &[("a.yaml", &saying("x"))]);
    project
        .workflow(&calling("../lib//a.yaml@v1"))
        .write("sub/flow.yaml", calling("../../lib//a.yaml@main"));
    project.flow(&["lock", "."]).exits(0);
    let pinned = project.read("flow.lock");
    flow_in(&project, &project.dir.join("sub"), &["lock", "--prune"]).exits(0);
    assert_eq!(pinned.matches("../lib@").count(), 2);
    assert_eq!(project.read("flow.lock"), pinned);
}
