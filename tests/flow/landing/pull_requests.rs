//! Where a pull request is opened, which one is the run's, and what its description says.

use serde_json::{Value, json};

use super::{commit_file, gh_args, land, on_remote};
use crate::helpers::lines_starting_with;
use crate::support::*;

const OPEN_ONE: &str = r#"
land:
  via: pr
  branch: topic
phases:
  add:
    run: note ran; touch new
"#;

/// A project whose `main` follows the remote `upstream`, and whose remote `mine` is a fork.
/// git reaches both as folders, whatever their addresses say.
fn with_fork() -> Project {
    let project = Project::new();
    project.on_github().git(&["remote", "remove", "origin"]);
    project.git(&["init", "-q", "--bare", "../fork.git"]);
    for (remote, address, folder) in [
        (
            "upstream",
            "https://github.example/team/app.git",
            "remote.git",
        ),
        ("mine", "https://github.example/me/app.git", "fork.git"),
    ] {
        project.git(&["remote", "add", remote, address]);
        project.git(&[
            "config",
            &format!("url.{}.insteadOf", project.root.join(folder).display()),
            address,
        ]);
    }
    project.git(&["config", "branch.main.remote", "upstream"]);
    project
}

#[test]
fn the_branch_is_pushed_where_git_would_push_it() {
    for key in ["remote.pushDefault", "branch.main.pushRemote"] {
        let project = with_fork();
        project.git(&["config", key, "mine"]);
        let run = project.run(OPEN_ONE, 0);
        assert_eq!(on_remote(&project, "topic"), "");
        assert_eq!(
            project.git(&["--git-dir=../fork.git", "rev-parse", "topic"]),
            run["commit"]
        );
        let args = gh_args(&project, "create").join(" ");
        assert_has(&args, "--head me:topic --base main");
        assert_has(&args, "--repo github.example/team/app");
        assert_eq!(
            project.lines("auth"),
            ["auth status --hostname github.example"]
        );
    }
}

#[test]
fn a_base_that_the_remote_lacks_is_refused_before_anything_runs() {
    let project = Project::new();
    project.on_github().git(&["switch", "-qc", "local"]);
    project
        .workflow(OPEN_ONE)
        .flow(&["run"])
        .exits(2)
        .says("origin has no branch `local`")
        .says("git push origin local");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_gh_that_is_logged_out_is_refused_before_anything_runs() {
    let project = Project::new();
    project.on_github().sign("logged-out");
    project
        .workflow(OPEN_ONE)
        .flow(&["run"])
        .exits(2)
        .says("gh auth login");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_commit_that_the_user_dropped_during_the_run_is_not_published() {
    let project = Project::new();
    project.on_github();
    commit_file(&project, "mistake", "");
    let drop_it = || {
        project.git(&["reset", "-q", "--hard", "HEAD~1"]);
    };
    let settings = r#"
land:
  via: pr
  branch: topic
"#;
    land(&project, settings, drop_it)
        .exits(1)
        .says("would publish that");
    assert_eq!(on_remote(&project, "topic"), "");
}

/// Fails to open a pull request, has `gh` list one that was merged from `merged_commit`, and gives
/// the run's `pr_url` after a resume.
fn resume_beside_a_merged_one(merged_commit: &str) -> Value {
    let project = Project::new();
    project.on_github().sign("gh-is-down");
    project.run(OPEN_ONE, 1);
    let head = project.git(&["rev-parse", merged_commit]);
    let merged = json!([{ "url": "https://github.example/o/r/pull/1", "headRefOid": head }]);
    std::fs::write(project.notes.join("merged"), merged.to_string()).unwrap();
    std::fs::remove_file(project.notes.join("gh-is-down")).unwrap();
    project.flow(&["resume", "--json"]).exits(0).json()["pr_url"].clone()
}

#[test]
fn an_old_pull_request_from_a_branch_of_the_same_name_is_not_the_runs() {
    assert_eq!(
        resume_beside_a_merged_one("main"),
        "https://github.example/o/r/pull/7"
    );
}

#[test]
fn a_pull_request_of_this_very_work_that_has_merged_is_not_opened_again() {
    assert_eq!(
        resume_beside_a_merged_one("topic"),
        "https://github.example/o/r/pull/1"
    );
}

const REVIEWED: &str = r#"
phases:
  fix:
    agent: coder
    prompt: Fix.
    review:
      candidates: [kind]
    max_rounds: 1
    on_exhausted: ask
land: pr
"#;

fn with_open_pull_request() -> Project {
    let project = Project::new();
    project
        .agent("coder", r#"echo "$prompt" >work; echo done"#)
        .agent("kind", APPROVE);
    project
        .agent("strict", "echo 'VERDICT: NEEDS_CHANGES'")
        .on_github()
        .run(REVIEWED, 0);
    assert_has(project.note("body"), "approved by kind");
    project
}

/// [`REVIEWED`] with other work, which its reviewer rejects, so that only a waiver passes it.
fn waived() -> String {
    REVIEWED
        .replace("kind", "strict")
        .replace("Fix.", "Fix it better.")
}

fn pull_requests_opened(project: &Project) -> usize {
    lines_starting_with(project, "calls", "gh pr create").len()
}

#[test]
fn a_resume_gives_an_open_pull_request_the_present_caveats() {
    let project = with_open_pull_request();
    project
        .workflow(&waived())
        .flow(&["resume", "--reload", "--yes"])
        .exits(0);
    assert_has(project.note("body"), "- waived: ");
    assert!(!project.note("body").contains("approved by kind"));

    project
        .workflow(REVIEWED)
        .flow(&["resume", "--reload"])
        .exits(0);
    assert!(!project.note("body").contains("waived"));
    assert_eq!(pull_requests_opened(&project), 1);
}

#[test]
fn a_description_that_a_person_rewrote_only_gains_the_caveats() {
    let project = with_open_pull_request();
    std::fs::write(project.notes.join("body"), "In my own words.").unwrap();
    // The work stays the same, and only its review changes.
    project
        .workflow(&REVIEWED.replace("kind", "strict"))
        .flow(&["resume", "--reload", "--yes"])
        .exits(0);
    assert_has(
        project.note("body"),
        "In my own words.\n\nCaveats:\n\n- waived: ",
    );
}

#[test]
fn a_description_that_cannot_be_updated_fails_the_run_until_a_resume() {
    let project = with_open_pull_request();
    project.sign("gh-is-down");
    // The work stays the same, so only the description needs `gh`.
    project
        .workflow(&REVIEWED.replace("kind", "strict"))
        .flow(&["resume", "--reload", "--yes"])
        .exits(1)
        .says("is out of date")
        .says("HTTP 503");
    std::fs::remove_file(project.notes.join("gh-is-down")).unwrap();
    project.flow(&["resume"]).exits(0);
    assert_has(project.note("body"), "- waived: ");
}

#[test]
fn work_that_changes_after_its_pull_request_has_merged_gets_a_new_one() {
    let project = with_open_pull_request();
    let run = project.view();
    project.git(&[
        "push",
        "-q",
        "origin",
        &format!("{}:main", run["branch"].as_str().unwrap()),
    ]);
    let merged = json!([{ "url": run["pr_url"], "headRefOid": run["commit"] }]);
    std::fs::write(project.notes.join("merged"), merged.to_string()).unwrap();
    project
        .workflow(&REVIEWED.replace("Fix.", "Fix it better."))
        .flow(&["resume", "--reload"])
        .exits(0);
    assert_eq!(pull_requests_opened(&project), 2);
}

#[test]
fn a_resume_pushes_nothing_to_a_pull_request_that_has_been_closed() {
    let project = with_open_pull_request();
    let first = project.view();
    let branch = first["branch"].as_str().unwrap();
    std::fs::write(project.notes.join("state"), "CLOSED").unwrap();
    project
        .workflow(&REVIEWED.replace("Fix.", "Fix it better."))
        .flow(&["resume", "--reload"])
        .exits(1)
        .says("has been closed");
    assert_eq!(on_remote(&project, branch), first["commit"]);

    std::fs::write(project.notes.join("state"), "OPEN").unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(on_remote(&project, branch), run["commit"]);
    assert_eq!(pull_requests_opened(&project), 1);
}
