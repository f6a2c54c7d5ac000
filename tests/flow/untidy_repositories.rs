//! Repositories with links, filters, hooks and submodules, and other gits at work in them.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::helpers::{add_submodule, wrap_git};
use crate::support::*;
use crate::untidy_agents::{ONE_AGENT, with_coder};

#[test]
fn a_link_in_the_place_of_an_ignored_folder_is_not_committed_and_stays() {
    for commit in ["true", "git add -A; git commit -qm all"] {
        let project = with_coder(&format!("touch work; ln -s README wanted; {commit}"));
        project
            .write(".gitignore", "node_modules/\n")
            .commit()
            .write("node_modules/package", "real");
        let workflow = r#"
workspace:
  setup: "ln -s $NOTES/../project/node_modules node_modules"
phases:
  work:
    agent: coder
    prompt: Work.
    check: touch litter
  next:
    needs: work
    run: cat node_modules/package
"#;
        let run = project.run(workflow, 0);
        assert_eq!(
            project.files(&run["commit"]),
            [".gitignore", "wanted", "work"]
        );
        assert_eq!(
            project.git(&["log", "--branches", "--format=%h", "--", "node_modules"]),
            ""
        );
        assert_eq!(run["phases"]["next"]["output"], "real");
    }
}

#[test]
fn a_change_to_the_repositorys_hooks_or_config_is_announced() {
    let project = with_coder("git config http.token hunter2");
    let setup = r#"hooks=$(git rev-parse --git-common-dir)/hooks
        mkdir -p $hooks
        echo "$PWD/lint" >$hooks/pre-commit"#;
    let workflow = json!({
        "workspace": { "setup": setup },
        "phases": { "work": { "agent": "coder", "prompt": "x" } },
    });
    project
        .workflow(&workflow.to_string())
        .flow(&["run"])
        .exits(0)
        .omits("hunter2")
        .says("the hook `pre-commit`, which names one of flow's worktrees")
        .says("the setting `http.token`");
}

#[test]
fn a_run_that_leaves_the_repository_alone_announces_no_change() {
    with_coder("git add -A; git status")
        .workflow(ONE_AGENT)
        .flow(&["run"])
        .exits(0)
        .omits("your repository");
}

#[test]
#[ignore = "needs git-crypt"]
fn an_unlocked_git_crypt_repository_works_and_its_secrets_stay_encrypted() {
    let project = with_coder("cat secret >seen; echo new-secret >secret");
    project.real_tool("git-crypt").git(&["crypt", "init"]);
    project
        .write(".gitattributes", "secret filter=git-crypt diff=git-crypt\n")
        .write("secret", "old-secret")
        .commit();
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.show(&run["commit"], "seen"), "old-secret");
    assert!(
        project
            .show(&run["commit"], "secret")
            .starts_with("\0GITCRYPT")
    );
    project.git(&["merge", "-q", run["branch"].as_str().unwrap()]);
    assert_eq!(project.read("secret"), "new-secret\n");
}

#[test]
fn a_submodule_that_the_user_has_deinitialised_stays_so() {
    let project = Project::new();
    let library = Project::new();
    add_submodule(&project, &library.dir, "vendor");
    project
        .commit()
        .git(&["submodule", "deinit", "-q", "vendor"]);
    let config = project.read(".git/config");
    let workflow = r#"
phases:
  a:
    run: cat vendor/README
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["a"]["output"], "hello");
    assert_eq!(project.read(".git/config"), config);
}

/// A project in which git's `filter`, smudge or clean, hangs until the sign `go`.
fn with_a_slow(filter: &str) -> Project {
    let project = with_coder("echo edited >README");
    project
        .write(".gitattributes", "README filter=slow\n")
        .commit();
    let script = "case $PWD in */worktrees/*) note filtering x; await go ;; esac; cat";
    project
        .program("slow", script)
        .git(&["config", &format!("filter.slow.{filter}"), "slow"]);
    project
}

#[test]
fn flow_kill_ends_a_slow_checkout() {
    let project = with_a_slow("smudge");
    let running = project.workflow(ONE_AGENT).spawn(&["run"]);
    project.await_lines("filtering", 1);
    project.flow(&["kill"]).exits(0);
    running.finish().exits(4);
    project.await_no_processes();
    project.sign("go");
    project.flow(&["resume"]).exits(0).omits("found work");
}

#[test]
fn a_slow_checkout_has_a_deadline() {
    let project = with_a_slow("smudge");
    let workflow = r#"
phases:
  work:
    agent: coder
    prompt: Work.
    timeout: 1s
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["work"]["error"], "git did not check out");
    project.await_no_processes();
}

#[test]
fn flow_kill_ends_a_slow_commit_and_a_resume_saves_the_finished_call() {
    let project = with_a_slow("clean");
    project.agent(
        "coder",
        "note turns x; echo 'edited at length' >README; echo done",
    );
    let running = project.workflow(ONE_AGENT).spawn(&["run"]);
    project.await_lines("turns", 1);
    project.await_lines("filtering", 1);
    project.flow(&["kill"]).exits(0);
    running.finish().exits(4);
    project.sign("go");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.show(&run["commit"], "README"), "edited at length");
    assert_eq!(project.lines("turns").len(), 1);
}

/// Makes git fail to update refs, as under another git's lock, while the shell test `is_locked`
/// holds.
fn lock_refs(project: &Project, is_locked: &str) {
    let fail = "note refused x; echo 'fatal: cannot lock ref: File exists' >&2; exit 128";
    let script = format!(
        r#"case "$*" in *update-ref*) if [ -e $NOTES/turns ] && {is_locked}; then {fail}; fi ;; esac"#
    );
    wrap_git(project, &script);
}

#[test]
fn saving_is_tried_again_and_the_call_is_not() {
    let project = with_coder("touch work");
    lock_refs(
        &project,
        "[ $(cat $NOTES/refused 2>/dev/null | wc -l) -lt 2 ]",
    );
    let run = project.run(ONE_AGENT, 0);
    assert_eq!(project.files(&run["commit"]), ["work"]);
    assert_eq!(project.lines("turns").len(), 1);
}

#[test]
fn a_call_that_cannot_be_saved_now_is_saved_by_a_resume() {
    let project = with_coder("touch work");
    lock_refs(&project, "[ ! -e $NOTES/unlocked ]");
    project
        .workflow(ONE_AGENT)
        .flow(&["run"])
        .exits(4)
        .says("cannot lock ref")
        .says("flow resume");
    project.sign("unlocked");
    let resumed = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&resumed["commit"]), ["work"]);
    assert_eq!(project.lines("turns").len(), 1);
}

#[test]
fn no_call_is_paid_for_twice_when_few_files_may_be_open() {
    let project =
        with_coder("touch $ITEM; until [ $(wc -l <$NOTES/turns) -ge 12 ]; do sleep 0.02; done");
    let workflow = r#"
phases:
  work:
    for_each: lists.range(12)
    env:
      ITEM: '{{item}}'
    agent: coder
    prompt: Work.
"#;
    project.cap(12).workflow(workflow);
    let limited = ["-c", "ulimit -n 64; exec \"$0\" run --json", FLOW];
    let run = Running::start(project.command("sh").args(limited))
        .finish()
        .exits(0)
        .json();
    assert_eq!(project.files(&run["commit"]).len(), 12);
    assert_eq!(project.lines("turns").len(), 12);
}

#[test]
fn pruning_worktrees_fails_no_run() {
    let project = Project::new();
    let workflow = r#"
concurrency:
  commands: 8
phases:
  a:
    for_each: lists.range(8)
    run: touch $FLOW_RUN
"#;
    project.workflow(workflow);
    let is_done = AtomicBool::new(false);
    let runs: Vec<Ran> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                project
                    .command("git")
                    .args(["worktree", "prune"])
                    .output()
                    .unwrap();
            }
        });
        let runs = (0..8).map(|_| project.flow(&["run"])).collect();
        is_done.store(true, Ordering::Relaxed);
        runs
    });
    for ran in runs {
        ran.exits(0);
    }
}
