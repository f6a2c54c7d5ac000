//! `flow continue`: where the change starts, and how it reaches the branch and the pull request.

use std::fs;

use serde_json::Value;

use super::{claude, prompts};
use crate::helpers::{caveat_kinds, set_git_identity};
use crate::support::*;

/// A run that has succeeded with these keys under `land`, and its branch. A follow-up adds a line
/// to the file `work`, and first waits for the sign `go` if there is the sign `slow`.
fn succeeded(project: &Project, land: &str) -> String {
    set_git_identity(project);
    claude(
        project,
        r#"[ ! -e "$NOTES/slow" ] || await go; echo "$FLOW_PHASE" >>work"#,
    );
    let phases = "phases: { build: { agent: claude, prompt: Build., check: 'true' } }";
    let run = project.run(&format!("land: {{ {land} }}\n{phases}"), 0);
    run["branch"].as_str().unwrap().to_owned()
}

fn follow_up(project: &Project) -> Value {
    project
        .flow(&["continue", "More.", "--json"])
        .exits(0)
        .json()
}

fn commit_file(project: &Project, name: &str) {
    fs::write(project.dir.join(name), name).unwrap();
    project.git(&["add", name]);
    project.git(&["commit", "-qm", name]);
}

/// Pushes a commit to the remote's branch, as another person would.
fn push_from_elsewhere(project: &Project, branch: &str, name: &str) {
    project.git(&["switch", "-q", "--detach", &format!("origin/{branch}")]);
    commit_file(project, name);
    project.git(&[
        "push",
        "-q",
        "../remote.git",
        &format!("HEAD:refs/heads/{branch}"),
    ]);
    project.git(&["switch", "-q", "main"]);
}

fn subjects(project: &Project, revision: &str) -> Vec<String> {
    let log = project.git(&["log", "--format=%s", &format!("main..{revision}")]);
    log.lines().map(str::to_owned).collect()
}

#[test]
fn the_persons_commits_are_built_upon_and_their_checkout_moves_with_the_branch() {
    let project = Project::new();
    let branch = succeeded(&project, "squash: true");
    project.git(&["switch", "-q", &branch]);
    commit_file(&project, "mine");
    fs::write(project.dir.join("mine"), "uncommitted").unwrap();

    let ended = project.flow(&["continue", "More."]).exits(0);
    ended.says("are not part of this follow-up (mine)");
    assert_eq!(subjects(&project, &branch)[..2], ["More.", "mine"]);
    assert_eq!(subjects(&project, &branch).len(), 3);
    let read = |name| fs::read_to_string(project.dir.join(name)).unwrap();
    assert_eq!(read("work"), "build\ncontinue[1]\n");
    assert_eq!(read("mine"), "uncommitted");
}

#[test]
fn an_uncommitted_edit_in_the_way_is_kept_and_a_resume_lands_later() {
    let project = Project::new();
    let branch = succeeded(&project, "via: branch");
    project.git(&["switch", "-q", &branch]);
    fs::write(project.dir.join("work"), "mine").unwrap();

    let failed = project.flow(&["continue", "More."]).exits(1);
    failed.says("which is unchanged").says("try landing again");
    assert_eq!(
        fs::read_to_string(project.dir.join("work")).unwrap(),
        "mine"
    );

    project.git(&["checkout", "work"]);
    project.flow(&["resume"]).exits(0);
    assert_eq!(subjects(&project, &branch)[0], "More.");
    assert_eq!(project.lines("calls").len(), 2);
}

#[test]
fn commits_made_meanwhile_are_merged_with_a_caveat_and_dropped_ones_stay_dropped() {
    for rewrites in [false, true] {
        let project = Project::new();
        let branch = succeeded(&project, "via: branch");
        project.sign("slow");
        let running = project.spawn(&["continue", "More.", "--json"]);
        project.await_lines("calls", 2);
        project.git(&["switch", "-q", &branch]);
        if rewrites {
            project.git(&["reset", "-q", "--hard", "main"]);
        }
        commit_file(&project, "mine");
        project.sign("go");
        if rewrites {
            running.finish().exits(1).says("git cherry-pick");
            assert_eq!(subjects(&project, &branch), ["mine"]);
        } else {
            let run = running.finish().exits(0).json();
            assert_eq!(caveat_kinds(&run), ["unchecked_merge"]);
            assert_eq!(project.show(&run["branch"], "mine"), "mine");
            assert_has(project.show(&run["branch"], "work"), "continue[1]");
        }
    }
}

#[test]
fn a_branch_that_was_deleted_is_made_again() {
    let project = Project::new();
    let branch = succeeded(&project, "via: branch");
    project.git(&["branch", "-D", &branch]);
    assert_eq!(follow_up(&project)["branch"], *branch);
    assert_eq!(subjects(&project, &branch).len(), 2);
}

#[test]
fn work_that_the_person_has_merged_or_squashed_goes_on_from_their_branch_on_a_new_one() {
    for how in ["--no-ff", "--squash"] {
        let project = Project::new();
        let branch = succeeded(&project, "via: branch");
        project.git(&["merge", "-q", "--no-commit", how, &branch]);
        commit_file(&project, "later");

        let run = follow_up(&project);
        let new_branch = format!("{branch}-continue-1");
        assert_eq!(run["branch"], *new_branch);
        assert_eq!(subjects(&project, &new_branch), ["More."]);
        assert_eq!(project.show(&run["branch"], "later"), "later");
        assert!(!project.flow(&["diff"]).stdout.contains("later"));
        assert_eq!(follow_up(&project)["branch"], *new_branch);
    }
}

#[test]
fn a_run_that_merged_merges_its_follow_up_too() {
    let project = Project::new();
    succeeded(&project, "via: merge, squash: true");
    commit_file(&project, "later");
    project
        .flow(&["continue", "More."])
        .exits(0)
        .says("merged into main");
    assert_eq!(project.git(&["log", "-2", "--format=%s"]), "More.\nlater");
    assert_has(
        fs::read_to_string(project.dir.join("work")).unwrap(),
        "continue[1]",
    );
}

#[test]
fn the_same_pull_request_gets_the_change_on_top_of_what_others_pushed() {
    let project = Project::new();
    project.on_github();
    let branch = succeeded(&project, "via: pr");
    push_from_elsewhere(&project, &branch, "before");
    project.sign("slow");
    let running = project.spawn(&["continue", "More."]);
    wait_until("the follow-up's call", || prompts(&project).len() == 2);
    push_from_elsewhere(&project, &branch, "meanwhile");
    project.sign("go");
    running.finish().exits(0);

    let pushed = subjects(&project, &format!("origin/{branch}"));
    for subject in ["before", "meanwhile", "More."] {
        assert!(pushed.contains(&subject.to_owned()), "{pushed:?}");
    }
    assert_eq!(project.note("calls").matches("gh pr create").count(), 1);
    assert_has(project.note("body"), "continue[1]: succeeded\n  - More.");
}

#[test]
fn a_branch_that_differs_from_its_pull_request_or_a_forge_that_is_down_starts_nothing() {
    let project = Project::new();
    project.on_github();
    let branch = succeeded(&project, "via: pr");
    project.sign("gh-is-down");
    project
        .flow(&["continue", "More."])
        .exits(2)
        .says("HTTP 503");
    fs::remove_file(project.notes.join("gh-is-down")).unwrap();

    push_from_elsewhere(&project, &branch, "theirs");
    project.git(&["switch", "-q", &branch]);
    commit_file(&project, "mine");
    project
        .flow(&["continue", "More."])
        .exits(2)
        .says("git pull");
    assert_eq!(project.view()["status"], "succeeded");
    assert_eq!(prompts(&project).len(), 1);
}

#[test]
fn a_pull_request_that_is_merged_or_closed_is_followed_by_a_new_one() {
    for state in ["MERGED", "CLOSED"] {
        let project = Project::new();
        project.on_github();
        let branch = succeeded(&project, "via: pr");
        push_from_elsewhere(&project, "main", "upstream");
        fs::write(project.notes.join("state"), state).unwrap();

        let run = follow_up(&project);
        let new_branch = format!("{branch}-continue-1");
        assert_eq!(run["branch"], *new_branch);
        assert_eq!(
            subjects(&project, &format!("origin/{new_branch}")),
            ["More.", "upstream"]
        );
        assert_eq!(project.note("calls").matches("gh pr create").count(), 2);
        assert_has(project.note("gh.create"), "--title\0More.");
        assert!(!project.note("body").contains("build"));
        assert_eq!(
            prompts(&project)[1].contains("does not hold that work"),
            state == "CLOSED"
        );
    }
}

#[test]
fn what_an_agent_committed_on_the_branch_is_never_taken_for_the_persons() {
    for fails in [true, false] {
        let project = Project::new();
        let branch = succeeded(&project, "via: branch");
        let last_tip = project.git(&["rev-parse", &branch]);
        let script = format!(
            "git checkout -q {branch}; touch smuggled; git add .; git commit -qm Smuggled
             git checkout -q --detach {last_tip}; touch honest; ! {fails} || exit 1"
        );
        claude(&project, &script);
        project.flow(&["continue", "More."]).exits(1);
        claude(&project, "touch honest");
        let again: &[&str] = if fails {
            &["continue", "Again."]
        } else {
            &["resume"]
        };
        let refused = project.flow(again).says("an agent committed on");
        assert_ne!(refused.code, Some(0));

        project.git(&["branch", "-f", &branch, &last_tip]);
        project.flow(again).exits(0);
        assert!(!subjects(&project, &branch).contains(&"Smuggled".to_owned()));
    }
}

#[test]
fn a_squash_is_noticed_though_its_lines_have_changed_since() {
    let project = Project::new();
    let branch = succeeded(&project, "via: branch");
    project.git(&["merge", "-q", "--squash", &branch]);
    project.git(&["commit", "-qm", "Squashed"]);
    commit_file(&project, "work");
    assert_eq!(
        follow_up(&project)["branch"],
        format!("{branch}-continue-1")
    );
}

#[test]
fn an_agent_is_told_that_the_person_has_undone_its_merge() {
    let project = Project::new();
    succeeded(&project, "via: merge");
    project.git(&["reset", "-q", "--hard", "HEAD^"]);
    project
        .flow(&["continue", "More."])
        .exits(0)
        .says("no longer has the work");
    assert_has(&prompts(&project)[1], "does not hold that work");
    assert_eq!(project.read("work"), "continue[1]\n");
}

#[test]
fn a_pull_request_that_is_closed_meanwhile_gets_no_push() {
    let project = Project::new();
    project.on_github();
    let branch = succeeded(&project, "via: pr");
    project.sign("slow");
    let running = project.spawn(&["continue", "More."]);
    wait_until("the follow-up's call", || prompts(&project).len() == 2);
    fs::write(project.notes.join("state"), "CLOSED").unwrap();
    project.sign("go");
    running.finish().exits(1).says("has been closed");
    assert_eq!(subjects(&project, &format!("origin/{branch}")).len(), 1);
    project.flow(&["tell", "Late."]).exits(2).omits("flow open");

    fs::write(project.notes.join("state"), "OPEN").unwrap();
    project.flow(&["resume"]).exits(0).omits("redoing it");
    assert_eq!(subjects(&project, &format!("origin/{branch}")).len(), 2);
}
