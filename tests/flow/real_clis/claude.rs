//! The ways in which claude could end a call with its work undone, elsewhere or uncounted.

use serde_json::{Value, json};

use super::under_rig;
use crate::support::*;

const WORK: &str = r#"
phases:
  work:
    agent: claude
    prompt: 'case:work'
"#;

fn in_background(command: &str) -> Value {
    json!({ "tool": { "name": "Bash", "input": { "command": command, "run_in_background": true } } })
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn it_is_not_offered_ways_to_put_work_off_and_a_server_ends_with_the_call() {
    let project = Project::new();
    project.workflow(WORK);
    let steps = json!([
        { "shell": "nohup sleep 987 >/dev/null 2>&1 & touch served" },
        { "say": "It is up." },
    ]);
    let script = r#""$FLOW" run && ! grep -qa 'sleep.98[7]' /proc/[0-9]*/cmdline"#;
    let requests = under_rig(&project, "claude", json!([{ "steps": steps }]), script);
    assert_eq!(project.files(&project.view()["branch"]), ["served"]);
    let tools = requests[0]["body"]["tools"].as_array().unwrap();
    let defers_work = |tool: &&Value| {
        ["ScheduleWakeup", "CronCreate"]
            .iter()
            .any(|name| tool["name"] == *name)
            || tool["input_schema"]["properties"]
                .get("run_in_background")
                .is_some()
    };
    let offered: Vec<_> = tools
        .iter()
        .filter(defers_work)
        .map(|tool| &tool["name"])
        .collect();
    assert!(offered.is_empty(), "{offered:?}");
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn where_background_commands_are_turned_on_they_are_waited_for() {
    let project = Project::new();
    let workflow = format!(
        r#"
harnesses:
  claude:
    env:
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: ''
{WORK}
"#
    );
    project.workflow(&workflow);
    // Longer than the time that a CLI is given to leave after its closing event.
    let rules = json!([
        { "when": "task-notification", "steps": [{ "say": "Built." }] },
        { "steps": [in_background("sleep 7; touch built"), { "say": "Waiting." }] },
    ]);
    under_rig(&project, "claude", rules, r#""$FLOW" run"#);
    let run = project.view();
    assert_eq!(run["phases"]["work"]["output"], "Built.");
    assert_eq!(project.files(&run["branch"]), ["built"]);
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn it_makes_no_worktree_of_its_own() {
    let project = Project::new();
    project.workflow(WORK);
    let sub_agent = json!({ "description": "x", "prompt": "case:inner", "isolation": "worktree" });
    let rules = json!([
        { "when": "case:inner", "steps": [{ "shell": "touch inner" }, { "say": "Done." }] },
        { "when": "case:work", "steps": [
            { "tool": { "name": "Agent", "input": sub_agent } },
            { "tool": { "name": "EnterWorktree", "input": { "name": "own" } } },
            { "shell": "touch made" },
            { "say": "Done." },
        ] },
        { "steps": [{ "say": "Done." }] },
    ]);
    under_rig(&project, "claude", rules, r#""$FLOW" run"#);
    assert!(!project.dir.join(".claude/worktrees").exists());
    assert_eq!(project.files(&project.view()["branch"]), ["made"]);
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn a_call_that_is_killed_counts_its_tokens_so_far() {
    let project = Project::new();
    let workflow = format!(
        r#"
harnesses:
  claude:
    prices:
      input: 10000
      output: 0
{WORK}
"#
    );
    project.workflow(&workflow);
    let rules = json!([{ "steps": [
        { "shell": "true" },
        { "shell": r#"touch "$NOTES/busy"; sleep 100"# },
    ] }]);
    let script = r#"
        "$FLOW" run &
        until [ -e "$NOTES/busy" ]; do sleep 0.1; done
        "$FLOW" kill --call 1; wait"#;
    under_rig(&project, "claude", rules, script);
    let calls = project.flow(&["logs", "--json"]).json();
    assert_eq!(calls[0]["input_tokens"], 200);
    assert_eq!(project.view()["cost_usd"], 2.0);
}
