//! A merge happens whole or not at all, whatever the user, other runs or a crash do meanwhile.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{commit_file, land, read, start};
use crate::helpers::{flow_with_env, with_identity, wrap_git};
use crate::support::*;

/// A workflow that edits, adds and removes files, and turns a file into a folder and a folder into
/// a link.
const RESHAPE: &str = r#"
land:
  via: merge
  into: main
phases:
  reshape:
    run: |
      echo new >edited
      mkdir -p added/deep && echo new >added/deep/file
      rm removed
      rm was-file && mkdir was-file && echo new >was-file/inside
      rm -r was-folder && ln -s added/deep was-folder
      echo new >z/last
      touch $NOTES/worked
"#;

/// What the user has in their checkout, apart from the landing.
const OWN_CHANGES: &str = "M  staged\n M unstaged\n?? untracked";

fn project_to_reshape() -> Project {
    let project = Project::new();
    for file in [
        "edited",
        "removed",
        "was-file",
        "was-folder/file",
        "z/last",
        "staged",
        "unstaged",
    ] {
        project.write(file, "old\n");
    }
    project.workflow(RESHAPE).commit();
    project
        .write("staged", "mine")
        .write("unstaged", "mine")
        .write("untracked", "mine")
        .git(&["add", "staged"]);
    project
}

#[track_caller]
fn assert_only_own_changes(project: &Project, when: &str) {
    assert_eq!(project.git(&["status", "--short"]), OWN_CHANGES, "{when}");
    for leftover in [".git/index.lock", ".git/flow-landing"] {
        assert!(
            !project.dir.join(leftover).exists(),
            "{leftover} is left {when}"
        );
    }
}

/// Runs `script` in the checkout, just before the `number`th git command that flow runs once the
/// work is done.
fn before_git_command(project: &Project, number: usize, script: &str) {
    let dir = project.dir.display();
    let git = which::which("git").unwrap();
    let git = git.display();
    let wrapper = format!(
        r#"case $* in
  *core.hooksPath*) [ ! -e "$NOTES/worked" ] || note commands ;;
  *) exec {git} "$@" ;;
esac
if [ -e "$NOTES/commands" ] && [ $(wc -l <"$NOTES/commands") -eq {number} ]; then
  (unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd {dir}; {script}) </dev/null >/dev/null 2>&1
fi"#
    );
    wrap_git(project, &wrapper);
}

/// Lands once for each git command of a landing, with the user running `script` just before that
/// command. `check` gets each landed project, and words that say which command it was.
fn sweep_user(prepare: impl Fn(&Project), script: &str, check: impl Fn(&Project, &str)) {
    for number in 1.. {
        let project = project_to_reshape();
        prepare(&project);
        before_git_command(&project, number, script);
        project.flow(&["run"]).exits(0);
        if project.lines("commands").len() < number {
            assert!(number > 5);
            return;
        }
        let when = format!("with the user before git command {number}");
        assert_eq!(project.git(&["show", "main:edited"]), "new", "{when}");
        assert_only_own_changes(&project, &when);
        check(&project, &when);
    }
}

#[test]
fn a_switch_away_at_any_moment_moves_no_other_branch() {
    let script = "git switch -c other && note other $(git rev-parse other)";
    let other_has_not_moved = |project: &Project, when: &str| {
        let now = project.git(&["rev-parse", "other"]);
        assert_eq!(project.lines("other"), [now], "{when}");
    };
    sweep_user(|_| (), script, other_has_not_moved);
}

#[test]
fn a_switch_onto_the_branch_at_any_moment_leaves_its_checkout_whole() {
    let leave_main = |project: &Project| {
        project.git(&["switch", "-qc", "other"]);
    };
    // The last step of `git switch`, which it takes with the index unlocked.
    let script = r#"[ $(git rev-parse main) != $(git rev-parse other) ] || git symbolic-ref HEAD refs/heads/main"#;
    sweep_user(leave_main, script, |project, when| {
        assert_eq!(project.git(&["show", "other:edited"]), "old", "{when}");
    });
}

#[test]
fn an_unwritable_folder_stops_the_landing_with_nothing_changed() {
    let project = project_to_reshape();
    let set_mode = |mode| {
        fs::set_permissions(project.dir.join("z"), fs::Permissions::from_mode(mode)).unwrap()
    };
    set_mode(0o555);
    let ran = Running::start(obeying_permissions(project.command(FLOW).arg("run"))).finish();
    set_mode(0o755);
    assert_only_own_changes(&project, "after the refusal");
    ran.exits(1)
        .says("which is unchanged")
        .says("cannot write to")
        .says("project/z");

    project.flow(&["resume"]).exits(0);
    assert_eq!(read(&project, "z/last"), "new\n");
}

/// Makes git run `script` when it writes the landing's last file into the user's checkout.
fn when_the_last_file_is_written(project: &Project, script: &str) {
    project.program(
        "smudge",
        &format!(
            "if [ \"$(pwd -P)\" = {} ]; then {script}; fi; cat",
            project.dir.display()
        ),
    );
    project.write(".git/info/attributes", "z/last filter=test\n");
    for (key, value) in [("smudge", "smudge"), ("clean", "cat"), ("required", "true")] {
        project.git(&["config", &format!("filter.test.{key}"), value]);
    }
}

#[test]
fn a_failure_half_way_through_the_files_is_undone() {
    let project = project_to_reshape();
    when_the_last_file_is_written(&project, "exit 1");
    let ran = project.flow(&["run"]);
    assert_only_own_changes(&project, "after the failure");
    assert!(!project.dir.join("added").exists());
    ran.exits(1).says("which is unchanged").says("z/last");
}

#[test]
fn a_file_that_git_wrote_only_part_of_is_put_back() {
    let project = project_to_reshape();
    when_the_last_file_is_written(&project, "printf ne >z/last; exit 1");
    project.flow(&["run"]).exits(1);
    assert_only_own_changes(&project, "after the failure");
}

#[test]
fn a_branch_that_cannot_be_moved_leaves_the_checkout_as_it_was() {
    let project = project_to_reshape();
    project.write(".git/refs/heads/main.lock", "");
    let ran = project.flow(&["run"]);
    assert_only_own_changes(&project, "after the failure");
    ran.exits(1).says("which is unchanged").says("main.lock");
}

#[test]
fn a_resume_waits_for_the_git_that_a_killed_engine_left_writing() {
    let project = project_to_reshape();
    when_the_last_file_is_written(&project, "note writing; await written");
    let running = project.spawn(&["run"]);
    project.await_lines("writing", 1);
    running.signal(libc::SIGKILL);
    let resumed = project.spawn(&["resume"]);
    project.await_status("running");
    project.sign("written");
    resumed.finish().exits(0);
    assert_only_own_changes(&project, "after the resume");
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "3");
}

#[test]
fn a_kill_ends_a_filter_that_hangs_and_undoes_the_files_before_it() {
    let project = project_to_reshape();
    when_the_last_file_is_written(&project, "note writing; await never");
    let running = project.spawn(&["run"]);
    project.await_lines("writing", 1);
    running.signal(libc::SIGTERM).exits(4);
    assert_only_own_changes(&project, "after the kill");
}

#[test]
fn a_stop_ends_the_wait_for_the_git_that_a_killed_engine_left() {
    let project = project_to_reshape();
    when_the_last_file_is_written(&project, "note writing; await never");
    let running = project.spawn(&["run"]);
    project.await_lines("writing", 1);
    running.signal(libc::SIGKILL);
    let resumed = project.spawn(&["resume"]);
    project.await_status("running");
    project.flow(&["stop"]);
    resumed.finish().exits(4);
}

/// Runs the workflow, with the engine killed after so many journal writes and outside effects.
/// Gives false if the run ended before that.
fn run_until_crash(project: &Project, effects: usize) -> bool {
    let ran = flow_with_env(
        project,
        "__FLOW_CRASH_AFTER",
        &effects.to_string(),
        &["run"],
    );
    ran.code.is_none()
}

/// A project whose engine was killed at each point of its landing in turn, and words that say
/// which.
fn crashed_landings() -> impl Iterator<Item = (Project, String)> {
    let crash = |effects: usize| {
        let project = project_to_reshape();
        let crashed = run_until_crash(&project, effects);
        crashed.then(|| (project, format!("after a crash at {effects}")))
    };
    (1..).map_while(crash)
}

fn is_half_landed(project: &Project) -> bool {
    read(project, "edited") == "new\n" && project.git(&["show", "main:edited"]) == "old"
}

#[test]
fn a_resume_finishes_a_landing_that_was_killed_at_any_step() {
    let mut half_landed = 0;
    for (project, when) in crashed_landings() {
        half_landed += usize::from(is_half_landed(&project));
        project.flow(&["resume"]).exits(0).says("merged into main");
        assert_only_own_changes(&project, &when);
        assert_eq!(project.git(&["rev-list", "--count", "main"]), "3", "{when}");
        assert_eq!(
            project.git(&["branch", "--list", "flow/*"]).lines().count(),
            1,
            "{when}"
        );
    }
    assert_eq!(
        half_landed, 2,
        "once with only the files written, and once with the index too"
    );
}

#[test]
fn another_run_undoes_a_landing_that_was_killed_half_way() {
    let (project, when) = crashed_landings()
        .find(|(project, _)| is_half_landed(project))
        .unwrap();
    let workflow = r#"
land: merge
phases:
  add:
    run: touch other
"#;
    project.write("../other.yaml", workflow);
    project.flow(&["run", "../other.yaml"]).exits(0);
    assert_only_own_changes(&project, &when);
    assert_eq!(read(&project, "edited"), "old\n");
}

#[test]
fn an_edit_that_the_user_makes_after_a_crash_is_not_undone() {
    let (project, _) = crashed_landings()
        .find(|(project, _)| is_half_landed(project))
        .unwrap();
    project.write("edited", "mine");
    project
        .flow(&["resume"])
        .exits(1)
        .says("files that you have edited since: edited");
    assert_eq!(
        project.git(&["status", "--short"]),
        format!(" M edited\n{OWN_CHANGES}")
    );
    assert_eq!(read(&project, "edited"), "mine");
}

#[test]
fn a_reload_after_a_crash_at_any_step_moves_the_same_branch() {
    for effects in 1.. {
        let project = Project::new();
        project.on_github();
        let workflow = r#"
land: pr
phases:
  write:
    run: echo first >file
"#;
        project.workflow(workflow);
        if !run_until_crash(&project, effects) {
            break;
        }
        let workflow = r#"
land: pr
phases:
  write:
    run: echo second >file
"#;
        project.workflow(workflow);
        let run = project
            .flow(&["resume", "--reload", "--json"])
            .exits(0)
            .json();
        let branch = format!("flow/{}", run["id"].as_str().unwrap());
        assert_eq!(run["branch"], branch, "after a crash at {effects}");
        assert_eq!(
            super::on_remote(&project, &branch),
            run["commit"],
            "after a crash at {effects}"
        );
    }
}

#[test]
fn runs_that_end_together_take_turns() {
    let project = Project::new();
    let workflow = r#"
land:
  via: merge
  check: note checked
phases:
  add:
    run: 'note started; await go; touch $FLOW_RUN'
"#;
    project.workflow(workflow).commit();
    let runs: Vec<_> = (0..6).map(|_| project.spawn(&["run"])).collect();
    project.await_lines("started", 6);
    project.sign("go");
    for run in runs {
        run.finish().exits(0);
    }
    assert_eq!(project.git(&["status", "--short"]), "");
    assert_eq!(project.files(&"main".into()).len(), 7);
    assert_eq!(project.lines("checked").len(), 6);
}

#[test]
fn a_stop_ends_the_wait_for_another_runs_landing() {
    let project = Project::new();
    let settings = r#"
land:
  via: merge
  check: 'note checking; await cleared'
"#;
    let first = start(&project, settings);
    project.sign("go");
    project.await_lines("checking", 1);
    let workflow = r#"
land: merge
phases:
  add:
    run: touch second
"#;
    project.workflow(workflow);
    let second = project.spawn(&["run"]);
    wait_until("the second run to wait or to end", || {
        second.stderr().contains("waiting for another run") || second.stdout().contains("succeeded")
    });
    project.flow(&["stop", project.view()["id"].as_str().unwrap()]);
    second.finish().exits(4).says("The branch flow/");

    project.sign("cleared");
    first.finish().exits(0);
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.files(&"main".into()), ["new", "second"]);
}

#[test]
fn a_landing_waits_for_the_users_own_git() {
    let project = Project::new();
    let running = start(&project, "land: merge");
    project.write(".git/index.lock", "").sign("go");
    wait_until("the landing to begin", || {
        project
            .flow(&["events"])
            .stdout
            .contains("landing_prepared")
    });
    fs::remove_file(project.dir.join(".git/index.lock")).unwrap();
    running.finish().exits(0);
    assert_eq!(read(&project, "new"), "ours\n");
}

#[test]
fn a_merge_of_the_users_own_that_is_in_progress_is_left_alone() {
    let project = Project::new();
    project.git(&["switch", "-qc", "side"]);
    commit_file(&project, "side", "");
    project.git(&["switch", "-q", "main"]);
    let merge = with_identity(&["merge", "--no-ff", "--no-commit", "side"]);
    let ran = land(&project, "land: merge", || {
        project.git(&merge);
    });
    ran.exits(1).says("which is unchanged");
    assert_eq!(project.git(&["status", "--short", "-uno"]), "A  side");
}
