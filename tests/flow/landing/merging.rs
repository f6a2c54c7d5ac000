//! What a merge brings with it, what flow says of that, and the repository layouts it works in.

use serde_json::{Value, json};

use super::{commit_file, land, read};
use crate::helpers::{add_submodule, caveat_kinds, set_git_identity};
use crate::support::*;

const ADD_A_FILE: &str = r#"
land: merge
phases:
  add:
    run: echo ours >new
"#;

#[test]
fn a_commit_that_the_user_dropped_during_the_run_is_not_brought_back() {
    let project = Project::new();
    commit_file(&project, "mistake", "");
    let ran = land(&project, "land: merge", || {
        project.git(&["reset", "-q", "--hard", "HEAD~1"]);
    });
    let run = ran.exits(1).says("merging would bring that back").json();
    assert!(project.files(&"main".into()).is_empty());

    let reason = run["reason"].as_str().unwrap();
    let (_, offered_command) = reason.rsplit_once("run: ").unwrap();
    set_git_identity(&project);
    Running::start(project.command("sh").args(["-c", offered_command]))
        .finish()
        .exits(0);
    assert_eq!(project.files(&"main".into()), ["new"]);
}

#[test]
fn a_base_that_is_ahead_of_the_target_is_announced_and_counted() {
    let project = Project::new();
    project.git(&["switch", "-qc", "other"]);
    commit_file(&project, "one", "1\n");
    commit_file(&project, "two", "2\n");
    project.git(&["switch", "-q", "main"]);
    project.workflow(ADD_A_FILE);
    let warning = "starts from 2 commits that main lacks";
    project
        .flow(&["run", "--base", "other", "--dry-run"])
        .exits(0)
        .says(warning);
    project
        .flow(&["run", "--base", "other"])
        .exits(0)
        .says(warning)
        .says(": 3 files changed");
}

#[test]
fn a_tag_with_the_branchs_name_is_no_obstacle() {
    let project = Project::new();
    project.git(&["tag", "main"]);
    let tagged = project.git(&["rev-parse", "refs/tags/main"]);
    let run = project.run(ADD_A_FILE, 0);
    assert_eq!(
        project.git(&["rev-parse", "refs/heads/main"]),
        run["commit"]
    );
    assert_eq!(project.git(&["rev-parse", "refs/tags/main"]), tagged);
}

#[track_caller]
fn assert_lands_in_the_checkout(project: &Project, workflow: &str) {
    project.run(workflow, 0);
    assert_eq!(project.git(&["show", "HEAD:new"]), "ours");
    assert_eq!(read(project, "new"), "ours\n");
    assert_eq!(project.git(&["status", "--short", "-uno"]), "");
}

#[test]
fn it_lands_where_the_git_folder_is_elsewhere() {
    let project = Project::new();
    project.git(&["init", "-q", "--separate-git-dir", "../elsewhere.git"]);
    assert_lands_in_the_checkout(&project, ADD_A_FILE);
}

#[test]
fn it_lands_in_a_submodule() {
    let mut project = Project::new();
    project.git(&["clone", "-q", ".", "../library"]);
    add_submodule(&project, "../library".as_ref(), "library");
    project.dir.push("library");
    assert_lands_in_the_checkout(&project, ADD_A_FILE);
}

#[test]
fn it_lands_in_a_worktree_of_a_bare_repository_that_was_moved_by_hand() {
    let mut project = Project::new();
    project.git(&["clone", "-q", "--bare", ".", "../bare.git"]);
    project.git(&[
        "-C",
        "../bare.git",
        "worktree",
        "add",
        "-q",
        "../first",
        "main",
    ]);
    project.dir = project.root.join("second");
    std::fs::rename(project.root.join("first"), &project.dir).unwrap();
    assert_lands_in_the_checkout(&project, ADD_A_FILE);
}

#[test]
fn it_lands_on_an_alias_of_the_branch_that_is_checked_out() {
    let project = Project::new();
    project.git(&["symbolic-ref", "refs/heads/master", "refs/heads/main"]);
    let workflow = r#"
land:
  via: merge
  into: master
phases:
  add:
    run: echo ours >new
"#;
    assert_lands_in_the_checkout(&project, workflow);
}

#[test]
fn it_lands_in_a_sparse_checkout_with_a_split_index_and_leaves_it_sparse() {
    let project = Project::new();
    project
        .write("inside/file", "")
        .write("outside/file", "")
        .commit();
    project.git(&["sparse-checkout", "set", "inside"]);
    project.git(&["update-index", "--split-index"]);
    assert_lands_in_the_checkout(
        &project,
        &ADD_A_FILE.replace(">new", ">new; mkdir -p outside; touch outside/new"),
    );
    assert!(!project.dir.join("outside").exists());
}

#[test]
fn a_target_whose_checkout_is_gone_is_refused_before_the_run() {
    let project = Project::new();
    project.git(&["worktree", "add", "-q", "-b", "release", "../unplugged"]);
    std::fs::remove_dir_all(project.root.join("unplugged")).unwrap();
    let workflow = r#"
land:
  via: merge
  into: release
phases:
  add:
    run: note ran; touch new
"#;
    project.workflow(workflow);
    project
        .flow(&["run"])
        .exits(2)
        .says("unplugged")
        .says("git worktree prune");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_merge_that_nothing_checked_has_a_caveat_which_a_resume_keeps() {
    let project = Project::new();
    let ran = land(&project, "land: merge", || {
        commit_file(&project, "theirs", "")
    });
    let run = ran
        .exits(0)
        .says("Caveat, unchecked_merge: main had moved on")
        .json();
    assert_eq!(caveat_kinds(&run), ["unchecked_merge"]);
    let resumed = project
        .flow(&["resume", "--reload", "--json"])
        .exits(0)
        .json();
    assert_eq!(resumed["caveats"], run["caveats"]);
}

#[test]
fn a_fast_forward_has_no_caveat() {
    let run = land(&Project::new(), "land: merge", || ()).exits(0).json();
    assert_eq!(run["caveats"], json!([]));
}

#[test]
fn a_merge_that_was_checked_has_no_caveat() {
    let project = Project::new();
    let settings = r#"
land:
  via: merge
  check: 'true'
"#;
    let ran = land(&project, settings, || commit_file(&project, "theirs", ""));
    assert_eq!(ran.exits(0).json()["caveats"], json!([]));
}

/// Runs the built-in `task`. If `moves_main`, the user commits while the coder works.
fn run_task(project: &Project, flags: &[&str], moves_main: bool) -> Ran {
    project
        .agent("coder", "note started; await go; touch new; echo done")
        .agent("judge", APPROVE);
    let args = [
        "prompt",
        "Add a file",
        "--agent",
        "coder",
        "--reviewer",
        "judge",
        "--json",
    ];
    let running = project.spawn(&[&args, flags].concat());
    project.await_lines("started", 1);
    if moves_main {
        commit_file(project, "theirs", "");
    }
    project.sign("go");
    running.finish()
}

#[test]
fn a_built_in_checks_a_merge_with_newer_commits() {
    let project = Project::new();
    run_task(
        &project,
        &["--land", "merge", "--check", "! test -e theirs"],
        true,
    )
    .exits(1)
    .says("`land.check` fails");
    assert_eq!(project.files(&"main".into()), ["theirs"]);
}

#[test]
fn a_built_in_with_a_blank_check_has_the_caveat() {
    let run = run_task(&Project::new(), &["--land", "merge"], true)
        .exits(0)
        .json();
    assert_eq!(caveat_kinds(&run), ["unchecked_merge"]);
}

#[test]
fn a_built_in_does_not_check_the_same_commit_again_to_land_it() {
    for via in ["branch", "merge", "pr"] {
        let project = Project::new();
        project.on_github();
        run_task(
            &project,
            &["--land", via, "--check", "note checked $FLOW_PHASE"],
            false,
        )
        .exits(0);
        assert_eq!(project.lines("checked").last().unwrap(), "task", "{via}");
    }
}

#[test]
fn every_built_in_that_takes_a_check_has_it_as_its_land_check() {
    for name in ["task", "bugfix", "best-of", "swarm", "feature"] {
        let text = std::fs::read_to_string(format!("{ROOT}/workflows/{name}.yaml")).unwrap();
        let workflow: Value = serde_yaml::from_str(&text).unwrap();
        assert_has(
            &workflow["land"]["check"],
            "{{#if moved}}{{inputs.check}}{{/if}}",
        );
    }
}
