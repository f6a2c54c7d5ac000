//! Kills the engine after each of its journal writes and outside effects in turn, and checks that
//! the resumed run ends as an undisturbed one does. An outside effect is a push, a step of a
//! fast-forward, a branch that is made or a moved task file.
//!
//! To cover another workflow, add it to `tests/sweep/` and to the list below. It can use the agents
//! `coder`, `careless`, `reviewer`, `planner` and `worker`, the folder `tasks` and a remote. It must give the
//! same result in whatever order its parallel parts run.

mod talking;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use crate::helpers::{branch_tree, field_of_each};
use crate::support::*;

macro_rules! sweeps {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            sweep_workflow(include_str!(concat!("../../sweep/", stringify!($name), ".yaml")));
        }
    )*};
}

sweeps!(
    fan_loop_join_review,
    failures_and_questions,
    swarm_and_merge,
    resolver_and_pull_request,
    guards_and_retries
);

/// Appends to a file named by its prompt's first word, so that a turn made twice would show in the
/// tree.
const CODER: &str = r#"
note calls "$FLOW_PHASE $FLOW_ROUND $FLOW_MODEL"
[ "$FLOW_MODEL" != coder:broken ] || exit 1
file=$(echo "$prompt" | sed -n 's/^file \([a-z0-9]*\).*/\1/p' | head -n 1)
echo "round $FLOW_ROUND" >>"$file"
echo "$file has $(wc -l <"$file" | tr -d ' ')"
case $prompt in *"Finding 1"*) echo '{"findings": [{"id": 1, "state": "fixed"}]}' ;; esac
"#;

/// Commits a secret and a large file in round 1 and removes them later, and changes a test.
const CARELESS: &str = r#"
note calls "$FLOW_PHASE $FLOW_ROUND $FLOW_MODEL"
if [ "$FLOW_ROUND" = 1 ]; then echo "$TOKEN" >key; yes | head -n 999 >large; else rm -f key large; fi
echo "round $FLOW_ROUND" >>code
echo "round $FLOW_ROUND" >>code.test
echo done
"#;

const REVIEWER: &str = r#"
note calls "$FLOW_PHASE $FLOW_ROUND $FLOW_MODEL"
if [ "$FLOW_ROUND" = 1 ]; then echo '{"verdict": "request_changes", "findings": [{"message": "More."}]}'
else echo 'VERDICT: APPROVED'; fi
"#;

const PLANNER: &str = r#"
note calls "$FLOW_PHASE planner"
echo '{"tasks": [{"id": "left", "summary": "x"}, {"id": "right", "summary": "y"}]}'
"#;

/// The worker's script. The tasks `left` and `right` conflict, and `stuck` always gets stuck.
fn worker() -> String {
    format!(
        r#"
note calls "$FLOW_ROLE $FLOW_ROUND"
case $FLOW_TASK in
  stuck) echo '{{"status": "stuck"}}'; exit ;;
  filed) echo once >>filed ;;
  *) if grep -qs '<<<' shared; then {RESOLVE}; else echo "$FLOW_TASK" >>shared; fi ;;
esac
echo done"#
    )
}

/// What a finished run leaves behind, none of which a crash may change.
#[derive(Debug, PartialEq)]
struct EndState {
    tree: String,
    /// The files that any commit of the run's branch adds or changes.
    files_in_history: String,
    /// The tree of `main`, and how many commits its own line has.
    main: [String; 2],
    /// What `git status` says of the checkout.
    checkout: String,
    /// How many branches there are, here and on the remote.
    branches: [usize; 2],
    caveats: Value,
    trays: String,
    pr_url: Value,
    outputs: Value,
    statuses: String,
    calls: Vec<String>,
    counted_calls: Value,
    /// How many findings of each reviewer have been marked as fixed.
    fixed_findings: Vec<Value>,
}

/// Runs the workflow to its end, resuming it if `crash_after` kills the engine after that many
/// writes. Gives `None` if the run ended before the crash was due.
fn run(workflow: &str, crash_after: Option<usize>) -> Option<EndState> {
    let project = Project::new();
    project
        .agent("coder", CODER)
        .agent("careless", CARELESS)
        .agent("reviewer", REVIEWER)
        .workflow(workflow);
    project
        .agent("planner", PLANNER)
        .agent("worker", &worker())
        .on_github();
    project.write(
        "tasks/pending/filed.md",
        "---\ndepends_on: [left, right]\n---\nLast.",
    );
    let mut ran = flow_until_crash(&project, &["run", "--json", "--yes"], crash_after);
    if let Some(writes) = crash_after {
        if ran.code.is_some() {
            return None;
        }
        ran = project.flow(&["resume", "--json"]);
        assert_eq!(
            ran.code,
            Some(0),
            "after a crash at write {writes}:\n{}",
            ran.all()
        );
    }
    Some(end_state(&project, &ran.exits(0).json(), crash_after))
}

fn flow_until_crash(project: &Project, args: &[&str], crash_after: Option<usize>) -> Ran {
    let crash = crash_after.map(|writes| ("__FLOW_CRASH_AFTER", writes.to_string()));
    Running::start(project.command(FLOW).args(args).envs(crash)).finish()
}

fn end_state(project: &Project, run: &Value, crash_after: Option<usize>) -> EndState {
    project.await_no_processes();
    assert!(
        project.worktrees().is_empty(),
        "worktrees are left after a crash at write {crash_after:?}"
    );
    assert!(
        !project.dir.join(".git/index.lock").exists(),
        "the index is locked after a crash at {crash_after:?}"
    );
    let mut calls = project.lines("calls");
    // After a crash flow may look for its pull request before it opens one.
    calls.retain(|call| call != "gh pr list");
    calls.sort();
    let reviewers = project
        .flow(&["stats", "--by", "reviewer", "--json"])
        .json();
    EndState {
        tree: branch_tree(project, run),
        files_in_history: files_in_history(project, run),
        main: [
            project.git(&["rev-parse", "main^{tree}"]),
            project.git(&["rev-list", "--first-parent", "--count", "main"]),
        ],
        checkout: project.git(&["status", "--short"]),
        branches: [".git", "../remote.git"]
            .map(|dir| project.git(&["--git-dir", dir, "branch"]).lines().count()),
        caveats: run["caveats"].clone(),
        trays: project.trays(),
        pr_url: run["pr_url"].clone(),
        outputs: run["outputs"].clone(),
        statuses: statuses(run),
        calls,
        counted_calls: run["calls"].clone(),
        fixed_findings: field_of_each(&reviewers, "fixed")
            .into_iter()
            .cloned()
            .collect(),
    }
}

fn files_in_history(project: &Project, run: &Value) -> String {
    let branch = run["branch"].as_str().unwrap();
    let log = project.git(&["log", "--format=", "--name-only", branch]);
    let files: BTreeSet<&str> = log.split_whitespace().collect();
    Vec::from_iter(files).join(" ")
}

fn sweep_workflow(workflow: &str) {
    let expected = run(workflow, None).unwrap();
    let crashes = sweep(&expected, |writes| run(workflow, Some(writes)));
    assert!(
        crashes > 3 * expected.calls.len(),
        "the engine was hardly ever killed"
    );
}

/// Has `run` crash after each number of writes in turn, and gives how many crashes there were.
fn sweep(expected: &EndState, run: impl Fn(usize) -> Option<EndState> + Sync) -> usize {
    let next = AtomicUsize::new(1);
    let crashes = AtomicUsize::new(0);
    let work = || {
        loop {
            let writes = next.fetch_add(1, Ordering::Relaxed);
            let Some(result) = run(writes) else {
                break;
            };
            assert_eq!(result, *expected, "after a crash at write {writes}");
            crashes.fetch_add(1, Ordering::Relaxed);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(work);
        }
    });
    crashes.into_inner()
}
