//! `.flow/project.yaml`: what it gives each workflow, and which of several settings counts.

use serde_json::Value;

use crate::helpers::{append_config, diagnostic_location, find_by};
use crate::support::*;

/// A project whose agent `bot` writes the file `work` and approves anything.
fn with_bot() -> Project {
    let project = Project::new();
    let script = "case $FLOW_ROLE in
        reviewer) echo 'VERDICT: APPROVED' ;;
        *) note authors bot; touch work; echo Done. ;;
      esac";
    project.agent("bot", script);
    append_config(&project, "auto: [bot]");
    project
}

/// The value and the source of a setting, as a dry run lists it.
#[track_caller]
fn setting(preview: &Value, key: &str) -> String {
    let found = find_by(&preview["settings"], "key", key);
    let text = |field: &str| found[field].as_str().unwrap();
    format!("{} from {}", text("value"), text("source"))
}

#[test]
fn a_built_in_gets_the_projects_setup_variables_and_check() {
    let project = with_bot();
    project.project_file(
        r#"
check:
  run: note checks "$FROM_PROJECT $FOR_CHECKS"
  env: { FOR_CHECKS: two }
workspace:
  setup: note setups ran
env: { FROM_PROJECT: one }
"#,
    );
    project.flow(&["prompt", "Work"]).exits(0);
    assert_eq!(project.lines("checks"), ["one two"]);
    assert_eq!(project.lines("setups"), ["ran"]);
}

#[test]
fn a_check_that_is_given_or_blank_takes_the_place_of_the_projects() {
    let project = with_bot();
    project.project_file("check: [note, checks, of the project]");
    project.flow(&["prompt", "Work"]).exits(0);
    let given = ["prompt", "Work", "--check", "note checks given"];
    project.flow(&given).exits(0);
    project.flow(&["run", "task", "goal=x", "check="]).exits(0);
    assert_eq!(project.lines("checks"), ["of the project", "given"]);
}

#[test]
fn the_projects_check_reaches_a_called_workflow_but_not_an_input_with_a_default() {
    let project = with_bot();
    project.project_file("check: note checks project");
    let workflow = r#"
inputs:
  check: { default: note checks own }
phases:
  own:
    prompt: x
    check: [sh, -c, "{{inputs.check}}"]
  called:
    needs: own
    uses: builtin:task
    with: { goal: x }
"#;
    project.run(workflow, 0);
    assert_eq!(project.lines("checks"), ["own", "project"]);
}

#[test]
fn the_projects_timeout_is_the_default_of_a_workflows_own_check() {
    let project = with_bot();
    project.project_file("check: { timeout: 0.2s }");
    let workflow = r#"
phases:
  a:
    prompt: x
    check: await never
    max_rounds: 1
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["reason"], "did not finish in time");
}

#[test]
fn each_key_comes_from_a_flag_or_else_the_workflow_or_else_the_project_file() {
    let project = with_bot();
    project.project_file(
        r#"
workspace: { setup: note setups project, copy: [.env] }
env: { A: project, B: project }
budget: { usd: 5, calls: 7 }
"#,
    );
    project.workflow(
        r#"
workspace: { setup: note setups workflow }
env: { A: workflow }
budget: { usd: 9 }
phases:
  show: { run: echo "$A $B" }
"#,
    );
    let run = project.flow(&["run", "--json"]).exits(0).json();
    assert_eq!(run["phases"]["show"]["output"], "workflow project");
    let with_flag = ["run", "--setup", "note setups flag"];
    project.flow(&with_flag).exits(0);
    project.flow(&["run", "--setup", ""]).exits(0);
    assert_eq!(project.lines("setups"), ["workflow", "flag"]);

    let dry_run = ["run", "--dry-run", "--json", "--budget-calls", "3"];
    let preview = project.flow(&dry_run).exits(0).json();
    assert_eq!(setting(&preview, "budget.usd"), "9 from flow.yaml");
    assert_eq!(setting(&preview, "budget.calls"), "3 from --budget-calls");
    assert_eq!(
        setting(&preview, "env.B"),
        "project from .flow/project.yaml"
    );
}

#[test]
fn the_projects_agents_replace_a_built_ins_and_keep_their_access() {
    let project = with_bot();
    project.project_file("agents: { judge: bot:large }");
    let dry_run = ["run", "best-of", "goal=x", "--dry-run", "--json"];
    let preview = project.flow(&dry_run).exits(0).json();
    let judge = find_by(&preview["phases"], "phase", "judge");
    assert_eq!(judge["agent"], "bot:large");
    assert_eq!(judge["access"], "read");
}

#[test]
fn a_workflows_own_agent_is_not_replaced() {
    let project = with_bot();
    project.project_file("agents: { coder: bot:project }");
    project.workflow("agents: { coder: bot:own }\nphases: { a: { agent: coder, prompt: x } }");
    let dry_run = project.flow(&["run", "--dry-run"]).exits(0);
    dry_run.says("agent: bot:own").omits("bot:project");
}

#[test]
fn the_projects_land_is_joined_with_a_built_ins_key_by_key() {
    let project = with_bot();
    project.project_file("land: merge").commit();
    let dry_run = ["prompt", "x", "--dry-run", "--json"];
    let preview = project.flow(&dry_run).exits(0).json();
    assert_has(
        setting(&preview, "land.check"),
        "from the built-in workflow",
    );
    project.flow(&["prompt", "Work"]).exits(0);
    assert!(project.dir.join("work").exists());
}

#[test]
fn the_built_in_review_neither_lands_nor_runs_the_projects_setup() {
    let project = with_bot();
    project.project_file("land: pr\nworkspace: { setup: note setups ran }");
    project.commit().git(&["switch", "-qc", "topic"]);
    project.write("new", "A new line").commit();
    project.flow(&["run", "review"]).exits(0);
    assert_eq!(project.note("setups"), "");
}

#[test]
fn a_run_keeps_its_project_file_until_it_is_reloaded() {
    let project = with_bot();
    project.project_file("check: 'false'");
    project.flow(&["prompt", "Work"]).exits(1);
    project.project_file("check: 'true'");
    project.flow(&["resume"]).exits(1);
    let turns = project.lines("authors").len();
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.lines("authors").len(), turns);
}

#[test]
fn a_reload_puts_finished_work_to_a_changed_check() {
    let project = with_bot();
    project.project_file("check: 'true'");
    project.flow(&["prompt", "Work"]).exits(0);
    project.project_file("check: note checks stricter");
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.lines("checks"), ["stricter"]);
    assert_eq!(project.lines("authors").len(), 1);
}

#[test]
fn flow_test_leaves_the_project_file_out() {
    let project = with_bot();
    project.project_file("check: 'false'\nunknown: 1");
    let tests = r#"
workflow: task
tests:
  - name: it passes with no check
    inputs: { goal: x }
    replies: [{ reply: "VERDICT: APPROVED" }]
"#;
    project.write("a.test.yaml", tests).flow(&["test"]).exits(0);
}

#[test]
fn all_mistakes_of_a_lone_project_file_are_reported_at_their_places() {
    let project = with_bot();
    project.project_file(
        r#"chek: make test
workspace:
  copy: [../secrets]
agents:
  coder: claud
"#,
    );
    let found = project.flow(&["validate", "--json"]).exits(2).json();
    let diagnostics = found["diagnostics"].as_array().unwrap();
    let places: Vec<_> = diagnostics.iter().map(diagnostic_location).collect();
    let file = ".flow/project.yaml";
    let expected = ["1:1", "3:10", "5:10"].map(|place| format!("{file}:{place}"));
    assert_eq!(places, expected);
    project.flow(&["prompt", "Work"]).exits(2).says("`check`");
    assert_eq!(project.note("authors"), "");
}

#[test]
fn the_project_file_may_be_a_yml_with_a_bom_and_windows_line_endings() {
    let project = with_bot();
    let text = "\u{feff}check: |\r\n  note checks one\r\n  note checks two\r\n";
    project.write(".flow/project.yml", text);
    project.flow(&["prompt", "Work"]).exits(0);
    assert_eq!(project.note("checks"), "one\ntwo\n");
}

#[test]
fn a_run_says_when_a_file_stands_in_for_a_built_in_and_the_prefix_avoids_that() {
    let project = with_bot();
    project.write("workflows/task.yaml", "phases: { own: { run: 'true' } }");
    let own = project.flow(&["run", "task"]).exits(0);
    own.says("workflows/task.yaml stands in for the built-in workflow `task`");
    let built_in = project.flow(&["run", "builtin:task", "goal=x"]).exits(0);
    built_in.omits("stands in");
    assert_eq!(project.lines("authors"), ["bot"]);
    let misspelt = project.flow(&["run", "builtin:tsk"]).exits(2);
    misspelt.says("did you mean `task`?");
}

#[test]
fn a_built_in_says_that_the_setup_of_flow_yaml_belongs_in_the_project_file() {
    let project = with_bot();
    project.workflow("workspace: { setup: 'true' }\nphases: { a: { prompt: x } }");
    let ran = project.flow(&["prompt", "Work"]).exits(0);
    ran.says("move `workspace` to .flow/project.yaml");
}
