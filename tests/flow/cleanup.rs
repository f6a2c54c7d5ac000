use serde_json::json;

use crate::stopping::{gated, start_gated};
use crate::support::*;

#[test]
fn a_live_run_is_never_touched() {
    let project = gated();
    let running = start_gated(&project);
    assert_eq!(
        project.flow(&["worktrees", "--json"]).json()[0]["standing"],
        "in_use"
    );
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
    assert_eq!(
        project
            .files(&project.flow(&["resume", "--json"]).exits(0).json()["branch"])
            .len(),
        3
    );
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
    project
        .workflow("phases: {a: {run: 'true'}}")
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
    project
        .workflow("phases: {a: {run: ln -s $NOTES link}}")
        .flow(&["run", "--keep-worktrees"])
        .exits(0);
    std::os::unix::fs::symlink(&project.notes, project.state.join("worktrees/stranger-1")).unwrap();
    project.flow(&["cleanup"]).exits(0).says("Removed");
    assert_eq!(project.worktrees().len(), 1);
    project.flow(&["cleanup", "--force"]).exits(0);
    assert!(project.worktrees().is_empty() && project.notes.join("precious").exists());
}

#[test]
fn old_runs_are_forgotten_unless_their_refs_hold_unlanded_work() {
    let project = Project::new();
    let landed = project.run("phases: {a: {run: touch a}, b: {run: touch b}}", 0);
    let failed = project.run("phases: {a: {run: touch unlanded; false}}", 1);
    let listed = || {
        project
            .flow(&["list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["id"].clone())
            .collect::<Vec<_>>()
    };
    project
        .flow(&["cleanup", "--older-than", "1d"])
        .says("Nothing to remove");
    assert_eq!(
        project
            .flow(&["cleanup", "--older-than", "0s", "--json"])
            .json()["kept"][0]["run"],
        failed["id"]
    );
    assert_eq!(
        (listed(), project.files(&landed["branch"]).len()),
        (vec![failed["id"].clone()], 2)
    );
    assert!(project.keeps("unlanded"));
    project
        .flow(&["cleanup", "--older-than", "0s", "--force"])
        .exits(0);
    assert_eq!(
        (json!(listed()), project.git(&["for-each-ref", "refs/flow"])),
        (json!([]), String::new())
    );
}

#[test]
fn a_stopped_run_resumes_after_its_worktrees_are_gone_and_edits_in_one_are_saved() {
    let project = Project::new();
    project.run("phases: {a: {run: touch a}, q: {needs: a, ask: x}, b: {needs: q, run: touch b}, r: {needs: b, ask: x}, c: {needs: r, run: touch c}}", 3);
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
    let workflow = "land: {via: merge, squash: true}\nphases: {a: {run: touch a}, b: {needs: a, run: touch b}}";
    let run = project.run(workflow, 0);
    let cleanup = || {
        project
            .flow(&["cleanup", run["id"].as_str().unwrap(), "--dry-run"])
            .exits(0)
    };
    project.git(&[
        "update-ref",
        "-d",
        &format!("refs/heads/{}", run["branch"].as_str().unwrap()),
    ]);
    cleanup().says("Would remove run");
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    cleanup().says("on no branch");
}
