//! `flow worktrees` and `flow cleanup`.

use serde_json::json;

use crate::gated::{gated, start_gated};
use crate::helpers::field_of_each;
use crate::support::*;

#[test]
fn a_live_run_is_never_touched() {
    let project = gated();
    let running = start_gated(&project);
    let worktrees = project.flow(&["worktrees", "--json"]).json();
    assert_eq!(worktrees[0]["standing"], "in_use");
    project
        .flow(&["cleanup", "--force", "--older-than", "0s"])
        .exits(0)
        .says("Nothing to remove");
    // Nor is a call that has outlived its engine.
    running.signal(libc::SIGKILL);
    project
        .flow(&["cleanup", "--force", "--older-than", "0s"])
        .exits(0)
        .says("Nothing to remove");
    project.sign("go");
    let resumed = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&resumed["branch"]).len(), 3);
}

#[test]
fn the_only_copy_of_work_goes_only_by_force() {
    let project = gated();
    start_gated(&project).signal(libc::SIGKILL);
    project.sign("go");
    project.await_no_processes();
    project
        .flow(&["worktrees"])
        .says("crashed")
        .says("KiB")
        .says("only copy");
    project.flow(&["cleanup"]).exits(0).says("Kept");
    project
        .flow(&["cleanup", "--force", "--dry-run"])
        .says("Would remove");
    let workflow = r#"
phases:
  a:
    run: 'true'
"#;
    project
        .workflow(workflow)
        .flow(&["run"])
        .says("1 leftover worktree");
    assert!(project.worktrees()[0].join("slow").exists());
    project.flow(&["cleanup", "--force"]).exits(0);
    assert!(project.worktrees().is_empty());
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
fn a_link_out_of_a_worktree_is_not_followed() {
    let project = Project::new();
    project.sign("precious");
    let workflow = r#"
phases:
  a:
    run: ln -s $NOTES link
"#;
    project
        .workflow(workflow)
        .flow(&["run", "--keep-worktrees"])
        .exits(0);
    std::os::unix::fs::symlink(&project.notes, project.state.join("worktrees/stranger-1")).unwrap();
    project.flow(&["cleanup"]).exits(0).says("Removed");
    assert_eq!(project.worktrees().len(), 1);
    project.flow(&["cleanup", "--force"]).exits(0);
    assert!(project.worktrees().is_empty());
    assert!(project.notes.join("precious").exists());
}

#[test]
fn old_runs_are_forgotten_unless_their_refs_hold_unlanded_work() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: touch a
  b:
    run: touch b
"#;
    let landed = project.run(workflow, 0);
    let workflow = r#"
phases:
  a:
    run: touch unlanded; false
"#;
    let failed = project.run(workflow, 1);
    let listed = || project.flow(&["list", "--json"]).json();
    project
        .flow(&["cleanup", "--older-than", "1d"])
        .says("Nothing to remove");
    let report = project
        .flow(&["cleanup", "--older-than", "0s", "--json"])
        .json();
    assert_eq!(report["kept"][0]["run"], failed["id"]);
    assert_eq!(field_of_each(&listed(), "id"), [&failed["id"]]);
    assert_eq!(project.files(&landed["branch"]).len(), 2);
    assert!(project.keeps("unlanded"));
    project
        .flow(&["cleanup", "--older-than", "0s", "--force"])
        .exits(0);
    assert_eq!(listed(), json!([]));
    assert_eq!(project.git(&["for-each-ref", "refs/flow"]), "");
}

#[test]
fn a_stopped_run_resumes_after_its_worktrees_are_gone_and_edits_in_one_are_saved() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: touch a
  q:
    needs: a
    ask: x
  b:
    needs: q
    run: touch b
  r:
    needs: b
    ask: x
  c:
    needs: r
    run: touch c
"#;
    project.run(workflow, 3);
    project.flow(&["cleanup"]).says("Removed");
    project.flow(&["answer", "q", "yes"]).exits(3);
    std::fs::write(project.worktrees()[0].join("by-hand"), "").unwrap();
    let run = project
        .flow(&["answer", "r", "yes", "--json"])
        .exits(0)
        .says("saved it as refs/flow/")
        .json();
    assert_eq!(project.files(&run["branch"]), ["a", "b", "c"]);
    assert!(project.keeps("by-hand"));
}

#[test]
fn squashed_work_has_landed_for_as_long_as_a_branch_holds_the_squash() {
    let project = Project::new();
    let workflow = r#"
land:
  via: merge
  squash: true
phases:
  a:
    run: touch a
  b:
    needs: a
    run: touch b
"#;
    let run = project.run(workflow, 0);
    let cleanup = || {
        project
            .flow(&["cleanup", run["id"].as_str().unwrap(), "--dry-run"])
            .exits(0)
    };
    let branch = run["branch"].as_str().unwrap();
    project.git(&["update-ref", "-d", &format!("refs/heads/{branch}")]);
    cleanup().says("Would remove run");
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    cleanup().says("on no branch");
}
