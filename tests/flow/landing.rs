//! `land`, `workspace.resolver` and `flow prompt`.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// It writes `new` and changes `README`, once the test has had its chance to disturb the checkout.
fn start(project: &Project, land: &str) -> Running {
    let phases = "phases: {a: {run: 'note started; await go; echo ours >new'}, b: {needs: a, run: 'echo more >>README'}}";
    let running = project
        .workflow(&format!("land: {land}\n{phases}"))
        .spawn(&["run", "--json"]);
    project.await_lines("started", 1);
    running
}

fn land(project: &Project, how: &str, meanwhile: impl FnOnce()) -> Ran {
    let running = start(project, how);
    meanwhile();
    project.sign("go");
    running.finish()
}

fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.dir.join(file)).unwrap_or_default()
}

fn commit_file(project: &Project, file: &str, text: &str) {
    project.write(file, text).git(&["add", file]);
    project.git(&[
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "Meanwhile",
    ]);
}

#[test]
fn a_merge_fast_forwards_the_checkout_and_unrelated_edits_survive() {
    let project = Project::new();
    project.write("edited", "1").write("staged", "1").commit();
    project.git(&["config", "branch.main.mergeOptions", "--squash"]);
    let ran = land(&project, "merge", || {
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
        let (before, running) = (
            project.git(&["rev-parse", "HEAD"]),
            start(&project, "{via: merge, check: await cleared}"),
        );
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
        assert_eq!(
            (project.git(&["rev-parse", "HEAD"]), read(&project, file)),
            (before, "mine".to_owned())
        );

        fs::remove_file(project.dir.join(file)).unwrap();
        project.git(&["checkout", "README"]);
        project.flow(&["resume"]).exits(0);
        assert_eq!(
            (read(&project, "new"), project.lines("started").len()),
            ("ours\n".to_owned(), 1)
        );
    }
}

#[test]
fn the_checkout_is_never_switched() {
    let project = Project::new();
    let run = land(&project, "merge", || {
        drop(project.git(&["switch", "-qc", "other"]))
    })
    .exits(0)
    .json();
    assert_eq!(project.git(&["rev-parse", "main"]), run["commit"]);
    assert_eq!(
        (
            project.git(&["branch", "--show-current"]),
            read(&project, "new")
        ),
        ("other".to_owned(), String::new())
    );

    let project = Project::new();
    project.git(&["worktree", "add", "-q", "-b", "release", "../elsewhere"]);
    land(&project, "{via: merge, into: release}", || ()).exits(0);
    assert_eq!(
        [read(&project, "../elsewhere/new"), read(&project, "new")],
        ["ours\n", ""]
    );
}

#[test]
fn a_branch_that_is_being_rebased_is_left_alone() {
    let project = Project::new();
    commit_file(&project, "second", "");
    let before = project.git(&["rev-parse", "main"]);
    let rebase = [
        "-c",
        "user.name=T",
        "-c",
        "user.email=t@example.com",
        "rebase",
        "--exec",
        "false",
        "HEAD~",
    ];
    land(&project, "merge", || {
        drop(project.command("git").args(rebase).output())
    })
    .exits(1)
    .says("which is unchanged");
    assert_eq!(project.git(&["rev-parse", "main"]), before);
}

#[test]
fn the_check_runs_on_the_very_commit_that_lands_in_a_fresh_worktree() {
    let project = Project::new();
    project.write(".gitignore", "cache").commit();
    let check = "{via: merge, check: 'note checked $(git rev-parse HEAD) $(ls)'}";
    let phases = "phases: {a: {run: 'note started; await go; touch cache new'}}";
    let running = project
        .workflow(&format!("land: {check}\n{phases}"))
        .spawn(&["run"]);
    project.await_lines("started", 1);
    commit_file(&project, "theirs", "");
    project.sign("go");
    running.finish().exits(0);
    assert_eq!(
        project.lines("checked"),
        [format!(
            "{} README new theirs",
            project.git(&["rev-parse", "main"])
        )]
    );
}

#[test]
fn a_red_check_or_a_conflict_lands_nothing() {
    for (how, file, why) in [
        (
            "{via: merge, check: '! test -e theirs'}",
            "theirs",
            "`land.check` fails",
        ),
        ("merge", "new", "it has moved on, and conflicts in new"),
    ] {
        let project = Project::new();
        let run = land(&project, how, || commit_file(&project, file, "theirs"))
            .exits(1)
            .says(why)
            .json();
        assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Meanwhile");
        assert_eq!(project.show(&run["branch"], "new"), "ours");
    }
    let project = Project::new();
    land(&project, "{check: 'false'}", || ())
        .exits(1)
        .says("`land.check` fails");
}

#[test]
fn a_branch_that_moves_during_the_check_is_merged_and_checked_again() {
    let project = Project::new();
    let running = start(
        &project,
        "{via: merge, check: 'note checked $(ls); await cleared'}",
    );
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
fn a_squash_lands_one_commit_and_a_failed_run_lands_none() {
    let project = Project::new();
    let how = "{via: merge, squash: true, title: 'Did {{phases.a.status}}', body: Because.}";
    land(&project, how, || commit_file(&project, "theirs", "")).exits(0);
    assert_eq!(
        project.git(&["log", "--format=%s|%b"]),
        "Did succeeded|Because.\n\nMeanwhile|\nAdd files|"
    );
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "3");

    project.run(
        "land: merge\nphases: {a: {run: touch more}, b: {run: 'false'}}",
        1,
    );
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "3");
}

#[test]
fn a_landing_that_cannot_work_is_refused_before_anything_runs() {
    let project = Project::new();
    let refused = |land: &str, flags: &[&str], why: &str| {
        project.workflow(&format!("land: {land}\nphases: {{a: {{run: note ran}}}}"));
        project.flow(&[&["run"], flags].concat()).exits(2).says(why);
    };
    refused("{via: merge, into: mian}", &[], "there is no branch `mian`");
    refused(
        "merge",
        &["--include-uncommitted"],
        "merged over themselves",
    );
    refused("branch", &["--land", "pr"], "there is no remote");
    project.git(&["remote", "add", "origin", "../nowhere"]);
    refused("pr", &[], "`gh` is not installed");
    project.git(&["switch", "-q", "--detach"]);
    refused("merge", &[], "HEAD is detached");
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_mocked_run_lands_only_when_the_command_line_says_so() {
    let project = Project::new();
    project
        .write("mock.yaml", "replies: [{files: {made-up: x}}]")
        .workflow("land: merge\nphases: {a: {prompt: x}}");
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

const PR: &str = "{via: pr, draft: true, title: '--$(odd) title', branch: topic}";

fn gh_args(project: &Project, command: &str) -> Vec<String> {
    project
        .note(&format!("gh.{command}"))
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}

fn on_remote(project: &Project, branch: &str) -> Value {
    project
        .git(&[
            "--git-dir=../remote.git",
            "for-each-ref",
            "--format=%(objectname)",
            &format!("refs/heads/{branch}"),
        ])
        .into()
}

#[test]
fn a_pull_request_is_opened_once_however_the_run_is_resumed() {
    let project = Project::new();
    project.on_github().sign("gh-fails");
    let run = land(&project, PR, || ())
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
    assert_eq!(
        (args[9].contains("- b: succeeded"), &*args[10]),
        (true, "--draft")
    );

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
    assert_eq!(
        (on_remote(&project, "topic"), run["pr_url"].is_string()),
        (run["commit"].clone(), true)
    );
    assert_eq!(project.lines("calls"), ["gh pr create", "gh pr list"]);
}

#[test]
fn a_branch_that_the_remote_already_has_is_never_moved() {
    let project = Project::new();
    project
        .on_github()
        .git(&["push", "-q", "origin", "main:topic"]);
    land(&project, PR, || ())
        .exits(1)
        .says("cannot push to origin")
        .says("git push origin topic");
    assert_eq!(
        (on_remote(&project, "topic"), project.note("calls")),
        (on_remote(&project, "main"), String::new())
    );
}

#[test]
#[ignore = "needs the real gh"]
fn the_real_gh_takes_every_flag_that_the_stand_in_was_given() {
    let project = Project::new();
    project.on_github().sign("gh-fails");
    land(&project, PR, || ()).exits(1);
    project.flow(&["resume"]).exits(0);
    let gh = which::which("gh").unwrap();
    for command in ["create", "list"] {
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
            &format!("gh pr {command} [flags]"),
        );
        args.push("--no-such-flag".to_owned());
        assert!(!help(&args).status.success());
    }
}

const FORK: &str = "phases:
  one: { run: echo one > shared }
  two: { run: echo two > shared }
  left: { needs: [one, two], run: cat shared }
  right: { needs: [one, two], run: cat shared }
";

#[test]
fn a_resolver_settles_a_conflict_once_for_all_who_need_it() {
    let project = Project::new();
    project.agent(
        "bot",
        &format!("note calls $FLOW_ROLE; [ $FLOW_ROUND = 1 ] || {{ {RESOLVE}; }}; echo ok"),
    );
    let run = project.run(&format!("workspace: {{resolver: bot}}\n{FORK}"), 0);
    assert_eq!(
        [
            &run["phases"]["left"]["output"],
            &run["phases"]["right"]["output"]
        ],
        ["one\ntwo", "one\ntwo"]
    );
    assert_eq!(project.lines("calls"), ["resolver", "resolver"]);
    assert_has(project.note("bot.1.prompt"), "Merge conflict in shared");
    assert_has(project.note("bot.1.prompt"), "is from the phase `two`");
    assert_has(project.note("bot.2.prompt"), "still have conflict markers");
    assert!(
        !project
            .git(&["log", "-p", "-m", run["branch"].as_str().unwrap()])
            .contains("<<<<<<<")
    );
}

#[test]
fn a_resolver_that_leaves_markers_fails_the_join_until_a_resume() {
    let project = Project::new();
    project.agent(
        "bot",
        &format!("note calls; [ ! -e $NOTES/able ] || {{ {RESOLVE}; }}; echo ok"),
    );
    let run = project.run(&format!("workspace: {{resolver: bot}}\n{FORK}"), 1);
    assert_has(
        &run["phases"]["left"]["error"],
        "The resolver failed: conflict markers remain in shared",
    );
    assert_eq!(project.lines("calls").len(), 3);
    project.sign("able");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        (
            project.show(&run["branch"], "shared"),
            project.lines("calls").len()
        ),
        ("one\ntwo".to_owned(), 4)
    );
}

#[test]
fn prompt_takes_one_task_to_a_reviewed_branch_with_no_file() {
    let project = Project::new();
    project
        .agent("coder", "echo $FLOW_ROUND >answer; echo done")
        .agent("judge", APPROVE);
    let args = [
        "prompt",
        "Write {{it}}",
        "--agent",
        "coder",
        "--reviewer",
        "judge",
        "--json",
    ];
    let run = project
        .flow(&[&args[..], &["--check", "grep -q 2 answer | cat"]].concat())
        .exits(0)
        .json();
    assert_eq!(
        (
            project.show(&run["branch"], "answer"),
            &run["phases"]["task"]["review"]["verdict"]
        ),
        ("2".to_owned(), &json!("approved"))
    );
    assert_has(project.note("coder.1.prompt"), "Write {{it}}");

    project.flow(&args).exits(0).omits("check");
    assert!(!project.note("judge.1.prompt").contains("check has passed"));
    project.flow(&["resume", "--reload"]).exits(0);
    project.flow(&["prompt", " "]).exits(2).says("empty");
    project
        .flow(&["prompt", "x"])
        .exits(2)
        .says("`auto` finds no agent installed");
}

#[test]
fn a_deleted_file_that_the_work_changes_stops_the_landing() {
    let project = Project::new();
    land(&project, "merge", || {
        fs::remove_file(project.dir.join("README")).unwrap()
    })
    .exits(1)
    .says("you have deleted: README");
    assert!(!project.dir.join("README").exists());
}
