//! What each command prints with `--json`. Values that differ between runs are replaced, and the layout is kept.

use regex::Regex;

use super::help::commands_with_json;
use super::scenes::*;
use crate::helpers::with_identity;
use crate::support::*;

/// Patterns for what differs between runs or machines, each with its replacement.
const PLACEHOLDERS: &[(&str, &str)] = &[
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]"),
    (
        r#"("(?:pid|bytes|seconds|\w+_seconds|\w+_ms|nanos)": ?)[\d.e-]+"#,
        "${1}[number]",
    ),
    (r#"(on this machine: )[^"]+"#, "${1}[reason]"),
    (r"with pid \d+", "with pid [number]"),
    (r" in \d[\d.m ]*s\b", " in [duration]"),
    (r#"("git": )"[^"]+""#, r#"${1}"[version]""#),
];

fn with_placeholders(project: &Project, run_ids: &[String], printed: &str) -> String {
    let mut text = printed.replace(project.root.to_str().unwrap(), "[root]");
    for id in run_ids {
        text = text.replace(id, "[run]");
    }
    for (pattern, placeholder) in PLACEHOLDERS {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, *placeholder)
            .into_owned();
    }
    text
}

fn run_ids(project: &Project) -> Vec<String> {
    let runs = project.flow(&["list", "--json"]).exits(0).json();
    runs.as_array()
        .unwrap()
        .iter()
        .map(|run| run["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Runs the command with `--json`, and gives its standard output once it has exited with `code`.
#[track_caller]
fn json_of(project: &Project, args: &[&str], code: i32) -> String {
    let printed = project
        .flow(&[args, &["--json"]].concat())
        .exits(code)
        .stdout;
    with_placeholders(project, &run_ids(project), &printed)
}

/// Its calls run one at a time, so that their order is fixed.
const RELEASE: &str = r#"
name: release
inputs:
  goal:
    default: Add a greeting
phases:
  build:
    description: Make the change
    agent: [codex, claude]
    prompt: "{{inputs.goal}}"
    check: test -e work
    review: {}
    max_rounds: 1
    on_exhausted: accept
  confirm:
    needs: build
    ask: Go on?
  notes:
    needs: confirm
    for_each: [changes]
    run: [touch, "{{item}}"]
  team:
    needs: notes
    queue:
      tasks:
        - id: manual
          summary: Write the manual
    workers:
      - count: 1
  announce:
    needs: team
    if: "false"
    run: "true"
outputs:
  summary: phases.build.output
"#;

fn project_with_release_workflow() -> Project {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        r#"
case $FLOW_ROLE in
  reviewer) echo '{"verdict": "request_changes", "summary": "Not yet.", "findings": [{"severity": "major", "file": "work", "line": 1, "message": "Too short."}]}' ;;
  *) echo "$FLOW_ROLE" >>work; echo Done. ;;
esac"#,
    );
    project.workflow(RELEASE);
    project
}

#[test]
fn every_command_with_json_has_a_snapshot() {
    let folder = std::fs::read_dir(format!("{ROOT}/tests/flow/pinned/snapshots")).unwrap();
    let files: Vec<String> = folder
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    let commands = commands_with_json();
    assert!(!commands.is_empty());
    for command in commands {
        let prefix = format!("flow__pinned__json__{}_", command.replace(' ', "_"));
        assert!(
            files.iter().any(|file| file.starts_with(&prefix)),
            "no snapshot's name starts with {prefix}"
        );
    }
}

#[test]
fn a_run_that_waits_for_an_answer() {
    let project = project_with_release_workflow();
    insta::assert_snapshot!("run_that_waits", json_of(&project, &["run"], 3));
    insta::assert_snapshot!("status_of_a_waiting_run", json_of(&project, &["status"], 0));
    insta::assert_snapshot!(
        "monitor_of_a_waiting_run",
        json_of(&project, &["monitor"], 0)
    );
    insta::assert_snapshot!(
        "answer_that_ends_a_run",
        json_of(&project, &["answer", "confirm", "yes"], 0)
    );
}

#[test]
fn a_run_that_has_succeeded() {
    let project = project_with_release_workflow();
    project.flow(&["run", "--yes"]).exits(0);
    insta::assert_snapshot!("view_of_a_finished_run", json_of(&project, &["view"], 0));
    insta::assert_snapshot!("list_of_a_finished_run", json_of(&project, &["list"], 0));
    insta::assert_snapshot!("logs_of_a_finished_run", json_of(&project, &["logs"], 0));
    insta::assert_snapshot!(
        "report_of_a_finished_run",
        json_of(&project, &["report"], 0)
    );
    for by in ["model", "reviewer", "workflow"] {
        let stats = json_of(&project, &["stats", "--by", by], 0);
        insta::assert_snapshot!(format!("stats_by_{by}"), stats);
    }
    insta::assert_snapshot!("diff_of_a_finished_run", json_of(&project, &["diff"], 0));
    insta::assert_snapshot!(
        "events_of_a_finished_run",
        json_of(&project, &["events"], 0)
    );
    insta::assert_snapshot!(
        "monitor_of_a_finished_run",
        json_of(&project, &["monitor", &run_ids(&project)[0]], 0)
    );
}

#[test]
fn an_eval() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "touch done; echo Done.");
    project
        .write("tests/check", "test -e done")
        .write("done", "");
    project.git(&["add", "-A"]);
    project.git(&with_identity(&["commit", "-qm", "Be done"]));
    project.workflow("inputs: { goal: {} }\nphases: { a: { prompt: '{{inputs.goal}}' } }");
    let ids = Regex::new(r#"("(?:run|id|task|commit)": )"[^"]+"|eval-\w{8}"#).unwrap();
    let printed = |args: &[&str]| {
        ids.replace_all(&json_of(&project, args, 0), r#"${1}[id]"#)
            .into_owned()
    };
    let mine = ["eval", "mine", "--max", "1", "--check", "sh tests/check"];
    insta::assert_snapshot!("eval_mine_of_one_task", printed(&mine));
    insta::assert_snapshot!(
        "eval_run_as_a_dry_run",
        printed(&["eval", "run", "flow", "--dry-run"])
    );
    insta::assert_snapshot!("eval_run_of_one_task", printed(&["eval", "run", "flow"]));
}

#[test]
fn a_run_with_a_call_under_way() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "note began build; await go; echo Done.");
    project.workflow(
        "
phases:
  build:
    prompt: Build it.
  after:
    needs: build
    run: ls
",
    );
    let running = project.spawn(&["run"]);
    project.await_lines("began", 1);
    insta::assert_snapshot!("status_of_a_live_run", json_of(&project, &["status"], 0));
    insta::assert_snapshot!("view_of_a_live_run", json_of(&project, &["view"], 0));
    insta::assert_snapshot!("monitor_of_a_live_run", json_of(&project, &["monitor"], 0));
    insta::assert_snapshot!(
        "tell_a_live_run",
        json_of(&project, &["tell", "Use tabs."], 0)
    );
    project.sign("go");
    running.finish().exits(0);
}

#[test]
fn a_follow_up() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, "echo line >>work; echo Done.");
    project.run("phases: { build: { prompt: Build it. } }", 0);
    insta::assert_snapshot!(
        "continue_a_run",
        json_of(&project, &["continue", "More."], 0)
    );
}

#[test]
fn a_run_that_fails_again() {
    let project = project_with_fixed_commits();
    project.run(
        "
phases:
  build:
    run: touch half; echo no compiler >&2; exit 3
  after:
    needs: build
    run: ls
",
        1,
    );
    insta::assert_snapshot!("resume_that_fails", json_of(&project, &["resume"], 1));
}

#[test]
fn a_dry_run() {
    let project = project_with_release_workflow();
    insta::assert_snapshot!(
        "run_that_is_dry",
        json_of(&project, &["run", "--dry-run"], 0)
    );
}

#[test]
fn one_task_with_no_file() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(
        &project,
        &format!("if [ $FLOW_ROLE = agent ]; then touch work; echo Done.; else {APPROVE}; fi"),
    );
    insta::assert_snapshot!(
        "prompt_that_succeeds",
        // A tidy commit names the run, so its id would differ each time.
        json_of(
            &project,
            &["prompt", "Add a greeting", "--history", "rounds"],
            0
        )
    );
}

#[test]
fn a_run_that_keeps_its_worktree() {
    let project = project_with_fixed_commits();
    project.workflow(
        "
phases:
  build:
    run: touch work
",
    );
    project.flow(&["run", "--keep-worktrees"]).exits(0);
    insta::assert_snapshot!(
        "worktrees_of_a_finished_run",
        json_of(&project, &["worktrees"], 0)
    );
    let ids = run_ids(&project);
    let printed = project
        .flow(&["cleanup", &ids[0], "--json"])
        .exits(0)
        .stdout;
    insta::assert_snapshot!(
        "cleanup_of_a_finished_run",
        with_placeholders(&project, &ids, &printed)
    );
}

#[test]
fn the_tasks_of_a_swarm_that_failed() {
    let project = project_with_fixed_commits();
    stand_in_for_claude(&project, r#"echo 'There is no paper. {"status": "stuck"}'"#);
    project.run(
        "
phases:
  team:
    workers:
      - count: 1
    queue:
      max_attempts: 1
      tasks:
        - id: printer
          summary: Write the printer
        - id: manual
          summary: Write the manual
          depends_on: [printer]
",
        1,
    );
    insta::assert_snapshot!(
        "tasks_list_of_a_failed_swarm",
        json_of(&project, &["tasks", "list"], 0)
    );
    let add = [
        "tasks",
        "add",
        "Buy paper",
        "--priority",
        "1",
        "--acceptance",
        "There is paper",
    ];
    insta::assert_snapshot!("tasks_add_to_a_failed_swarm", json_of(&project, &add, 0));
    insta::assert_snapshot!(
        "tasks_requeue_in_a_failed_swarm",
        json_of(&project, &["tasks", "requeue"], 0)
    );
}

#[test]
fn the_tasks_of_a_folder() {
    let project = project_with_fixed_commits();
    project.write(
        "tasks/pending/parser.md",
        "# Write the parser\n\nIt reads one line at a time.\n",
    );
    insta::assert_snapshot!("tasks_of_a_folder", json_of(&project, &["tasks"], 0));
}

#[test]
fn a_workflow_with_a_mistake() {
    let project = project_with_fixed_commits();
    project.workflow(
        "
phases:
  build:
    run: ls
  after:
    needs: biuld
    run: ls
",
    );
    insta::assert_snapshot!(
        "validate_with_a_mistake",
        json_of(&project, &["validate"], 2)
    );
    insta::assert_snapshot!("run_with_a_mistake", json_of(&project, &["run"], 2));
}

#[test]
fn a_test_file_with_a_failure() {
    let project = project_with_fixed_commits();
    project.workflow(
        "
phases:
  build:
    prompt: Build it.
",
    );
    project.write(
        "flow.test.yaml",
        "
tests:
  - name: it succeeds
    replies:
      - reply: Done.
  - name: it says something else
    replies:
      - reply: Done.
    expect:
      phases:
        build:
          output: Finished.
",
    );
    insta::assert_snapshot!("test_with_a_failure", json_of(&project, &["test"], 1));
}

#[test]
fn a_workflow_from_git() {
    let project = project_with_fixed_commits();
    project.write(
        "say.yaml",
        "
phases:
  say:
    run: echo hello
",
    );
    project.commit().git(&["clone", "-q", ".", "../library"]);
    project.workflow(
        "
phases:
  call:
    uses: ../library//say.yaml@main
",
    );
    insta::assert_snapshot!("lock_with_a_new_pin", json_of(&project, &["lock"], 0));
}

#[test]
fn a_machine_with_one_agent() {
    let project = project_with_fixed_commits();
    project.program("claude", "echo 2.1.0");
    insta::assert_snapshot!("doctor_with_one_agent", json_of(&project, &["doctor"], 0));
}
