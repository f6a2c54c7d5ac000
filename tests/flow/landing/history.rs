//! `land.history`, and the messages of tidy commits.

use serde_json::Value;

use crate::helpers::{set_git_identity, with_identity};
use crate::support::*;

/// Adds its round to a file that is named after its phase, and describes that.
const DESCRIBES: &str = r#"
name=$(echo "${FLOW_TASK:-$FLOW_PHASE}" | tr -d '[]/')
echo "round $FLOW_ROUND" >"$name"
printf 'Done.\n\n<flow-commit>\nAdd %s\n\nIt took %s.\n</flow-commit>\n' "$name" "$FLOW_ROUND"
"#;

pub fn project() -> Project {
    let project = Project::new();
    project.agent("bot", DESCRIBES);
    project.agent("judge", APPROVE);
    project
}

/// One field of each commit that the run's branch adds to main, oldest first.
pub fn log(project: &Project, run: &Value, format: &str) -> Vec<String> {
    let range = format!("main..{}", run["branch"].as_str().unwrap());
    let format = format!("--format={format}");
    let listing = project.git(&["log", "--reverse", "--topo-order", "-z", &format, &range]);
    let commits = listing.split_terminator('\0');
    commits.map(|text| text.trim().to_owned()).collect()
}

const ROUNDS_AND_A_JOIN: &str = r#"
defaults: { agent: bot }
phases:
  left: { prompt: x, check: "grep -q 2 left" }
  right: { prompt: x, message: "The workflow's own" }
  idle: { run: "true" }
  last: { needs: [left, right, idle], run: "touch made; echo Make a file" }
land: { history: tidy }
"#;

#[test]
fn tidy_has_one_commit_for_each_phase_that_changed_something() {
    let project = project();
    let run = project.run(ROUNDS_AND_A_JOIN, 0);
    let id = run["id"].as_str().unwrap();
    assert_eq!(
        log(&project, &run, "%B"),
        [
            format!("Add left\n\nIt took 2.\n\nFlow-Run: {id}\nAssisted-by: bot"),
            format!("The workflow's own\n\nFlow-Run: {id}\nAssisted-by: bot"),
            format!("last: Make a file\n\nFlow-Run: {id}"),
        ]
    );
    assert_eq!(project.files(&run["branch"]), ["left", "made", "right"]);
    assert_eq!(run["phases"]["left"]["output"], "Done.");
    assert_has(
        project.note("bot.2.prompt"),
        "recent subjects:\n\n- Add files",
    );
    let cleaned = project.flow(&["cleanup", id, "--json"]).exits(0).json();
    assert_eq!(cleaned["kept"], serde_json::json!([]));
}

#[test]
fn flags_choose_the_history_and_the_branch_and_only_tidy_asks_for_a_message() {
    let project = project();
    project.workflow(ROUNDS_AND_A_JOIN);
    let run_with = |args: &[&str]| {
        project
            .flow(&[&["run", "--json"], args].concat())
            .exits(0)
            .json()
    };
    let squashed = run_with(&["--history", "squash", "--branch", "mine"]);
    assert_eq!(squashed["branch"], "mine");
    assert_eq!(log(&project, &squashed, "%s").len(), 1);
    assert!(!project.note("bot.1.prompt").contains("flow-commit"));
    let with_rounds = run_with(&["--history", "rounds"]);
    assert_eq!(log(&project, &with_rounds, "%s").len(), 5);

    project
        .flow(&["run", "--branch", "a b"])
        .exits(2)
        .says("`--branch` gives");
    project.flow(&["run", "--draft"]).exits(2).says("--land pr");
    project.workflow(&ROUNDS_AND_A_JOIN.replace("tidy", "tidy, squash: true"));
    project
        .flow(&["validate"])
        .exits(2)
        .says("keep only `history`");
}

#[test]
fn a_message_may_use_its_phases_own_result() {
    let project = project();
    let workflow = r#"
phases:
  count: { run: "touch a b; echo two", message: "Add {{phases.count.output}} files" }
land: { history: tidy }
"#;
    let run = project.run(workflow, 0);
    assert_eq!(log(&project, &run, "%s"), ["Add two files"]);
    let with_rounds = project.flow(&["run", "--history", "rounds"]);
    with_rounds
        .exits(0)
        .says("`message` of `count` is not used");
}

#[test]
fn a_conflict_is_resolved_in_the_commit_that_met_it_and_a_loop_is_one_commit() {
    let project = project();
    let edit = r#"echo "$FLOW_PHASE" >shared; printf '<flow-commit>\nEdit for %s\n</flow-commit>' "$FLOW_PHASE""#;
    project
        .agent("editor", edit)
        .agent("resolver", &format!("{RESOLVE}; echo done"));
    let workflow = r#"
workspace: { resolver: resolver }
phases:
  a: { agent: editor, prompt: x }
  b: { agent: editor, prompt: x }
  loop:
    needs: [a, b]
    repeat: { until: iteration == 3, max: 3 }
    run: [sh, -c, "echo {{iteration}} >draft"]
    message: Draft
land: { history: tidy }
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        log(&project, &run, "%s"),
        ["Edit for a", "Edit for b", "Draft"]
    );
    let commits = log(&project, &run, "%H");
    assert_eq!(project.show(&commits[1].as_str().into(), "shared"), "a\nb");
    assert_eq!(project.show(&commits[2].as_str().into(), "draft"), "3");
}

#[test]
fn a_task_keeps_its_message_when_its_worker_resolves_a_conflict() {
    let project = project();
    let script = format!(
        "if grep -qs '^<<<' shared; then {RESOLVE}; subject=Resolve\n\
         else echo $FLOW_TASK >shared; subject=\"Add $FLOW_TASK\"; fi\n\
         printf '<flow-commit>\\n%s\\n</flow-commit>' \"$subject\""
    );
    project.agent("worker", &script).cap(2);
    let workflow = r#"
phases:
  build:
    workers: [{ agent: worker, count: 2 }]
    queue: { tasks: [{ id: a, summary: x }, { id: b, summary: y }] }
land: { history: tidy }
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["calls"], 3);
    let mut subjects = log(&project, &run, "%s");
    subjects.sort();
    assert_eq!(subjects, ["Add a", "Add b"]);
}

#[test]
fn a_built_in_is_tidy_and_so_are_its_follow_ups() {
    let project = project();
    project.agent("silent", "echo more >>task; echo Done.");
    let prompt = |agent| {
        let goal = format!(
            "Stop the crash on an empty file. {}",
            "It is bad. ".repeat(9)
        );
        let args = [
            "prompt",
            &goal,
            "--agent",
            agent,
            "--reviewer",
            "judge",
            "--json",
        ];
        project.flow(&args).exits(0).json()
    };
    let by_silent = prompt("silent");
    assert_eq!(
        log(&project, &by_silent, "%s"),
        ["Stop the crash on an empty file"]
    );

    let first = prompt("bot");
    let run = project
        .flow(&["continue", "More.", "--json"])
        .exits(0)
        .json();
    assert_eq!(log(&project, &run, "%s"), ["Add task", "Add continue1"]);
    assert_eq!(log(&project, &run, "%H")[0], first["commit"]);
    assert!(
        !project
            .note("bot.1.prompt")
            .contains("The files have changed")
    );
}

#[test]
fn other_peoples_commits_that_an_agent_merged_stay_theirs() {
    let project = project();
    set_git_identity(&project);
    project.git(&["switch", "-qc", "theirs"]);
    project.write("theirs", "").commit();
    project.git(&["switch", "-q", "main"]);
    project.git(&with_identity(&[
        "commit",
        "-q",
        "--allow-empty",
        "-m",
        "Newer",
    ]));
    project.agent(
        "merger",
        "git merge -q --no-edit theirs; touch own; echo done",
    );
    let run = project.run(
        "phases: { a: { agent: merger, prompt: x } }\nland: { history: tidy }",
        0,
    );
    assert_eq!(
        log(&project, &run, "%H")[0],
        project.git(&["rev-parse", "theirs"])
    );
    assert_eq!(log(&project, &run, "%H").len(), 2);
}
