//! `land`, `workspace.resolver` and `flow prompt`.

mod descriptions;
mod finishing;
mod history;
mod history_property;
mod merging;
mod property;
mod pull_requests;
mod transaction;

use std::fs;

use serde_json::Value;

use crate::helpers::with_identity;
use crate::support::*;

/// Starts a run with these `land` settings, and returns once it is waiting for the sign `go`.
/// The run then writes `new` and changes `README`.
fn start(project: &Project, settings: &str) -> Running {
    let workflow = format!(
        r#"
{settings}
phases:
  a:
    run: 'note started; await go; echo ours >new'
  b:
    needs: a
    run: 'echo more >>README'
"#
    );
    project.workflow(&workflow);
    let running = project.spawn(&["run", "--json"]);
    project.await_lines("started", 1);
    running
}

/// Takes the run of [`start`] to its end. `meanwhile` is what the user does before it lands.
fn land(project: &Project, settings: &str, meanwhile: impl FnOnce()) -> Ran {
    let running = start(project, settings);
    meanwhile();
    project.sign("go");
    running.finish()
}

/// The text of a file in the user's checkout, or nothing if it is missing.
fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.dir.join(file)).unwrap_or_default()
}

/// Commits one file as the user, with the subject `Meanwhile`.
fn commit_file(project: &Project, file: &str, text: &str) {
    project.write(file, text).git(&["add", file]);
    project.git(&with_identity(&["commit", "-qm", "Meanwhile"]));
}

#[test]
fn a_merge_fast_forwards_the_checkout_and_unrelated_edits_survive() {
    let project = Project::new();
    project.write("edited", "1").write("staged", "1").commit();
    project.git(&["config", "branch.main.mergeOptions", "--squash"]);
    let ran = land(&project, "land: merge", || {
        project
            .write("edited", "2")
            .write("staged", "2")
            .write("untracked", "2")
            .git(&["add", "staged"]);
    });
    let run = ran
        .exits(0)
        .says("merged into main")
        .omits("git merge")
        .json();
    assert_eq!(project.git(&["rev-parse", "HEAD"]), run["commit"]);
    assert_eq!(read(&project, "new"), "ours\n");
    assert_eq!(
        project.git(&["status", "--short"]),
        " M edited\nM  staged\n?? flow.yaml\n?? untracked"
    );
}

#[test]
fn edits_or_ignored_files_in_the_way_stop_the_landing_and_a_resume_finishes_it() {
    for (file, ignored) in [("README", ""), ("new", ""), ("new", "new")] {
        let project = Project::new();
        project.git(&["config", "merge.autoStash", "true"]);
        let before = project.git(&["rev-parse", "HEAD"]);
        let settings = r#"
land:
  via: merge
  check: await cleared
"#;
        let running = start(&project, settings);
        project.sign("go");
        wait_until("the check", || {
            project.flow(&["logs", "--json"]).json()[2].is_object()
        });
        project
            .write(file, "mine")
            .write(".git/info/exclude", ignored)
            .sign("cleared");
        let ran = running
            .finish()
            .exits(1)
            .says("cannot merge into main, which is unchanged")
            .says(file);
        let run = ran.says("All of the work is on the branch").json();
        assert_has(
            &run["reason"],
            &format!("git merge {}", run["branch"].as_str().unwrap()),
        );
        assert_eq!(project.git(&["rev-parse", "HEAD"]), before);
        assert_eq!(read(&project, file), "mine");

        fs::remove_file(project.dir.join(file)).unwrap();
        project.git(&["checkout", "README"]);
        project.flow(&["resume"]).exits(0);
        assert_eq!(read(&project, "new"), "ours\n");
        assert_eq!(project.lines("started").len(), 1);
    }
}

#[test]
fn the_checkout_is_never_switched() {
    let project = Project::new();
    let ran = land(&project, "land: merge", || {
        project.git(&["switch", "-qc", "other"]);
    });
    let run = ran.exits(0).json();
    assert_eq!(project.git(&["rev-parse", "main"]), run["commit"]);
    assert_eq!(project.git(&["branch", "--show-current"]), "other");
    assert_eq!(read(&project, "new"), "");
}

#[test]
fn a_target_that_is_checked_out_in_another_worktree_is_updated_there() {
    let project = Project::new();
    project.git(&["worktree", "add", "-q", "-b", "release", "../elsewhere"]);
    let settings = r#"
land:
  via: merge
  into: release
"#;
    land(&project, settings, || ()).exits(0);
    assert_eq!(read(&project, "../elsewhere/new"), "ours\n");
    assert_eq!(read(&project, "new"), "");
}

#[test]
fn a_branch_that_is_being_rebased_is_left_alone() {
    let project = Project::new();
    commit_file(&project, "second", "");
    let before = project.git(&["rev-parse", "main"]);
    let rebase = with_identity(&["rebase", "--exec", "false", "HEAD~"]);
    let ran = land(&project, "land: merge", || {
        let _ = project.command("git").args(rebase).output();
    });
    ran.exits(1).says("which is unchanged");
    assert_eq!(project.git(&["rev-parse", "main"]), before);
}

#[test]
fn the_check_runs_on_the_very_commit_that_lands_in_a_fresh_worktree() {
    let project = Project::new();
    project.write(".gitignore", "cache").commit();
    let workflow = r#"
land:
  via: merge
  check: 'note checked $(git rev-parse HEAD) $(ls)'
phases:
  a:
    run: 'note started; await go; touch cache new'
"#;
    project.workflow(workflow);
    let running = project.spawn(&["run"]);
    project.await_lines("started", 1);
    commit_file(&project, "theirs", "");
    project.sign("go");
    running.finish().exits(0);
    let landed = project.git(&["rev-parse", "main"]);
    assert_eq!(
        project.lines("checked"),
        [format!("{landed} README new theirs")]
    );
}

/// Has the user commit `file` during the run, and expects the landing to fail with `reason`.
#[track_caller]
fn assert_nothing_lands(settings: &str, file: &str, reason: &str) {
    let project = Project::new();
    let ran = land(&project, settings, || commit_file(&project, file, "theirs"));
    let run = ran.exits(1).says(reason).json();
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Meanwhile");
    assert_eq!(project.show(&run["branch"], "new"), "ours");
}

#[test]
fn a_merge_that_fails_the_check_lands_nothing() {
    let settings = r#"
land:
  via: merge
  check: '! test -e theirs'
"#;
    assert_nothing_lands(settings, "theirs", "`land.check` fails");
}

#[test]
fn a_merge_that_conflicts_lands_nothing() {
    assert_nothing_lands(
        "land: merge",
        "new",
        "it has moved on, and conflicts in new",
    );
}

#[test]
fn a_red_check_fails_a_run_that_only_makes_a_branch() {
    let project = Project::new();
    let settings = r#"
land:
  check: 'false'
"#;
    land(&project, settings, || ())
        .exits(1)
        .says("`land.check` fails");
}

#[test]
fn a_branch_that_moves_during_the_check_is_merged_and_checked_again() {
    let project = Project::new();
    let settings = r#"
land:
  via: merge
  check: 'note checked $(ls); await cleared'
"#;
    let running = start(&project, settings);
    project.sign("go");
    project.await_lines("checked", 1);
    commit_file(&project, "theirs", "");
    project.sign("cleared");
    running.finish().exits(0);
    assert_eq!(
        project.lines("checked"),
        ["README new", "README new theirs"]
    );
}

#[test]
fn a_squash_lands_one_commit_and_a_reload_lands_no_more() {
    let project = Project::new();
    let settings = r#"
land:
  via: merge
  squash: true
  title: 'Did {{phases.a.status}}'
  body: Because.
"#;
    land(&project, settings, || commit_file(&project, "theirs", "")).exits(0);
    assert_eq!(
        project.git(&["log", "--format=%s|%b"]),
        "Did succeeded|Because.\n\nMeanwhile|\nAdd files|"
    );
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "3");
}

#[test]
fn a_failed_run_lands_nothing() {
    let project = Project::new();
    let workflow = r#"
land: merge
phases:
  a:
    run: touch more
  b:
    run: 'false'
"#;
    project.run(workflow, 1);
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "1");
}

/// Expects a run with these `land` settings and flags to be refused before any phase starts.
#[track_caller]
fn assert_refused(project: &Project, settings: &str, flags: &[&str], reason: &str) {
    let workflow = format!(
        r#"
{settings}
phases:
  a:
    run: note ran
"#
    );
    project.workflow(&workflow);
    project
        .flow(&[&["run"], flags].concat())
        .exits(2)
        .says(reason);
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_merge_into_a_missing_branch_is_refused() {
    let project = Project::new();
    let settings = r#"
land:
  via: merge
  into: mian
"#;
    assert_refused(&project, settings, &[], "there is no branch `mian`");
}

#[test]
fn a_merge_that_includes_uncommitted_changes_is_refused() {
    let project = Project::new();
    let flags = ["--include-uncommitted"];
    assert_refused(&project, "land: merge", &flags, "merged over themselves");
}

#[test]
fn a_merge_from_a_detached_head_is_refused() {
    let project = Project::new();
    project.git(&["switch", "-q", "--detach"]);
    assert_refused(&project, "land: merge", &[], "HEAD is detached");
}

#[test]
fn a_pull_request_with_no_remote_is_refused() {
    let project = Project::new();
    assert_refused(
        &project,
        "land: branch",
        &["--land", "pr"],
        "there is no remote",
    );
}

#[test]
fn a_pull_request_without_gh_is_refused() {
    let project = Project::new();
    project.git(&["remote", "add", "origin", "../nowhere"]);
    assert_refused(&project, "land: pr", &[], "`gh` is not installed");
}

#[test]
fn a_mocked_run_lands_only_when_the_command_line_says_so() {
    let project = Project::new();
    let mock = r#"
replies:
  - files:
      made-up: x
"#;
    project.write("mock.yaml", mock);
    let workflow = r#"
land: merge
phases:
  a:
    prompt: x
"#;
    project.workflow(workflow);
    project
        .flow(&["run", "--mock", "mock.yaml"])
        .exits(0)
        .says("add `--land merge`");
    assert_eq!(read(&project, "made-up"), "");
    project
        .flow(&["run", "--mock", "mock.yaml", "--land", "merge"])
        .exits(0);
    assert_eq!(read(&project, "made-up"), "x");
}

const DRAFT_PULL_REQUEST: &str = r#"
land:
  via: pr
  draft: true
  title: '--$(odd) title'
  branch: topic
"#;

/// The arguments that the stand-in was last given for `gh pr <command>`.
fn gh_args(project: &Project, command: &str) -> Vec<String> {
    project
        .note(&format!("gh.{command}"))
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

/// The commit that a branch has on the remote, or an empty string if it is not there.
fn on_remote(project: &Project, branch: &str) -> Value {
    let format = "--format=%(objectname)";
    let branch = format!("refs/heads/{branch}");
    let commit = project.git(&["--git-dir=../remote.git", "for-each-ref", format, &branch]);
    commit.into()
}

#[test]
fn a_pull_request_is_opened_once_however_the_run_is_resumed() {
    let project = Project::new();
    project.on_github().sign("gh-fails");
    let run = land(&project, DRAFT_PULL_REQUEST, || ())
        .exits(1)
        .says("HTTP 502")
        .says("gh pr create --fill --head topic --base main")
        .json();
    assert_eq!(on_remote(&project, "topic"), run["commit"]);
    let args = gh_args(&project, "create");
    assert_eq!(
        args[..9],
        [
            "pr",
            "create",
            "--head",
            "topic",
            "--base",
            "main",
            "--title",
            "--$(odd) title",
            "--body"
        ]
    );
    assert!(args[9].contains("- b: succeeded"));
    assert_eq!(args[10], "--draft");

    let run = project
        .flow(&["resume", "--json"])
        .exits(0)
        .says("/pull/7")
        .json();
    assert_eq!(run["pr_url"], "https://github.example/o/r/pull/7");
    project.workflow(&read(&project, "flow.yaml").replace("echo more", "echo other"));
    let run = project
        .flow(&["resume", "--reload", "--json"])
        .exits(0)
        .json();
    assert_eq!(on_remote(&project, "topic"), run["commit"]);
    assert!(run["pr_url"].is_string());
    assert_eq!(
        project.lines("calls"),
        ["gh pr create", "gh pr list", "gh pr view"]
    );
}

#[test]
fn a_branch_that_the_remote_already_has_is_never_moved() {
    let project = Project::new();
    project
        .on_github()
        .git(&["push", "-q", "origin", "main:topic"]);
    land(&project, DRAFT_PULL_REQUEST, || ())
        .exits(1)
        .says("cannot push to origin")
        .says("git push origin topic");
    assert_eq!(on_remote(&project, "topic"), on_remote(&project, "main"));
    assert_eq!(project.note("calls"), "");
}

#[test]
#[ignore = "needs the real gh"]
fn the_real_gh_takes_every_flag_that_the_stand_in_was_given() {
    let project = Project::new();
    project.on_github().sign("gh-fails");
    land(&project, DRAFT_PULL_REQUEST, || ()).exits(1);
    project.flow(&["resume"]).exits(0);
    let gh = which::which("gh").unwrap();
    fs::remove_file(project.notes.join("gh-fails")).unwrap();
    let workflow = r#"
land: pr
phases:
  first:
    run: touch new
"#;
    project.run(workflow, 0);
    let workflow = r#"
land: pr
phases:
  renamed:
    run: touch new
"#;
    project
        .workflow(workflow)
        .flow(&["resume", "--reload"])
        .exits(0);
    for command in ["create", "list", "view", "edit"] {
        // With --help it parses every flag, and then contacts nobody.
        let help = |args: &[String]| {
            project
                .command(&gh)
                .args(args)
                .arg("--help")
                .output()
                .unwrap()
        };
        let mut args = gh_args(&project, command);
        assert!(help(&args).status.success(), "{args:?}");
        assert_has(
            String::from_utf8_lossy(&help(&args).stdout),
            &format!("gh pr {command} ["),
        );
        args.push("--no-such-flag".to_owned());
        assert!(!help(&args).status.success());
    }
}

/// Two phases conflict, and two others each need both.
const CONFLICTING_JOIN: &str = r#"
workspace:
  resolver: bot
phases:
  one:
    run: echo one > shared
  two:
    run: echo two > shared
  left:
    needs: [one, two]
    run: cat shared
  right:
    needs: [one, two]
    run: cat shared
"#;

#[test]
fn a_resolver_settles_a_conflict_once_for_all_who_need_it() {
    let project = Project::new();
    project.agent(
        "bot",
        &format!("note calls $FLOW_ROLE; [ $FLOW_ROUND = 1 ] || {{ {RESOLVE}; }}; echo ok"),
    );
    let run = project.run(CONFLICTING_JOIN, 0);
    assert_eq!(run["phases"]["left"]["output"], "one\ntwo");
    assert_eq!(run["phases"]["right"]["output"], "one\ntwo");
    assert_eq!(project.lines("calls"), ["resolver", "resolver"]);
    assert_has(project.note("bot.1.prompt"), "Merge conflict in shared");
    assert_has(project.note("bot.1.prompt"), "is from the phase `two`");
    assert_has(project.note("bot.2.prompt"), "still have conflict markers");
    let history = project.git(&["log", "-p", "-m", run["branch"].as_str().unwrap()]);
    assert!(!history.contains("<<<<<<<"));
}

#[test]
fn a_resolver_that_leaves_markers_fails_the_join_until_a_resume() {
    let project = Project::new();
    project.agent(
        "bot",
        &format!("note calls; [ ! -e $NOTES/able ] || {{ {RESOLVE}; }}; echo ok"),
    );
    let run = project.run(CONFLICTING_JOIN, 1);
    assert_has(
        &run["phases"]["left"]["error"],
        "The resolver failed: conflict markers remain in shared",
    );
    assert_eq!(project.lines("calls").len(), 3);
    project.sign("able");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.show(&run["branch"], "shared"), "one\ntwo");
    assert_eq!(project.lines("calls").len(), 4);
}

const PROMPT_ARGS: [&str; 7] = [
    "prompt",
    "Write {{it}}",
    "--agent",
    "coder",
    "--reviewer",
    "judge",
    "--json",
];

fn with_coder_and_judge() -> Project {
    let project = Project::new();
    project
        .agent("coder", "echo $FLOW_ROUND >answer; echo done")
        .agent("judge", APPROVE);
    project
}

#[test]
fn prompt_takes_one_task_to_a_reviewed_branch_with_no_file() {
    let project = with_coder_and_judge();
    let args = [&PROMPT_ARGS[..], &["--check", "grep -q 2 answer | cat"]].concat();
    let run = project.flow(&args).exits(0).json();
    assert_eq!(project.show(&run["branch"], "answer"), "2");
    assert_eq!(run["phases"]["task"]["review"]["verdict"], "approved");
    assert_has(project.note("coder.1.prompt"), "Write {{it}}");
}

#[test]
fn prompt_with_no_check_claims_none_and_can_be_reloaded() {
    let project = with_coder_and_judge();
    project.flow(&PROMPT_ARGS).exits(0).omits("check");
    assert!(!project.note("judge.1.prompt").contains("check has passed"));
    project.flow(&["resume", "--reload"]).exits(0);
}

#[test]
fn prompt_refuses_an_empty_task() {
    let project = with_coder_and_judge();
    project.flow(&["prompt", " "]).exits(2).says("empty");
}

#[test]
fn prompt_says_when_auto_finds_no_agent() {
    let project = with_coder_and_judge();
    project
        .flow(&["prompt", "x"])
        .exits(2)
        .says("`auto` finds no agent installed");
}

#[test]
fn a_deleted_file_that_the_work_changes_stops_the_landing() {
    let project = Project::new();
    land(&project, "land: merge", || {
        fs::remove_file(project.dir.join("README")).unwrap()
    })
    .exits(1)
    .says("you have deleted: README");
    assert!(!project.dir.join("README").exists());
}
