//! The real agent CLIs, driven by flow under `tests/rig`, where they can reach only a scripted model server.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::*;

/// The CLIs are heavy, and slow one another past their own time limits on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Runs a shell script under the rig, and gives the requests that reached the model.
fn under_rig(project: &Project, agents: &str, rules: Value, script: &str) -> Vec<Value> {
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let (rules_file, log) = (project.notes.join("rules.json"), project.notes.join("requests.jsonl"));
    std::fs::write(&rules_file, json!({ "rules": rules }).to_string()).unwrap();
    let mut rig = Command::new(format!("{ROOT}/tests/rig/with-offline-agents"));
    rig.current_dir(&project.dir).stdin(std::process::Stdio::null()).args(["--agents", agents, "--log"]).arg(&log);
    for (name, value) in [("FLOW", FLOW.as_ref()), ("FLOW_HOME", &*project.state), ("NOTES", &*project.notes)] {
        rig.arg("--env").arg(format!("{name}={}", value.display()));
    }
    let output = rig.arg(rules_file).args(["--", "timeout", "900", "bash", "-c", script]).output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(&output.stdout)
    );
    project.lines("requests.jsonl").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn requests_for(requests: &[Value], rule: usize) -> Vec<String> {
    requests.iter().filter(|request| request["rule"] == rule).map(|request| request["body"].to_string()).collect()
}

fn drive(model: &str) {
    let project = Project::new();
    project.workflow(&format!(
        r#"
defaults: {{ agent: "{model}" }}
concurrency: {{ total: 1 }}
phases:
  edit:
    prompt: "/case:edit"
    check: "grep -q second notes.txt || {{ echo case:second-round; exit 1; }}"
  look:
    agent: {{ model: "{model}", access: read }}
    prompt: case:read
  look_again: {{ needs: look, continue: look, prompt: "case:read once more" }}
  refused: {{ prompt: "case:401" }}
"#
    ));
    let (by_tool, by_shell) = (project.notes.join("by-tool"), project.notes.join("by-shell"));
    let rules = json!([
        { "when": "case:second-round", "history": "First round done.", "steps": [{ "shell": "echo second >> notes.txt" }, { "say": "Second round done." }] },
        { "when": "case:edit", "steps": [{ "write": { "path": "notes.txt", "content": "first\n" } }, { "say": "First round done." }] },
        { "when": "case:read once more", "steps": [{ "shell": format!("touch {}", by_shell.display()) }, { "say": "Tried the shell." }] },
        { "when": "case:read", "steps": [{ "write": { "path": by_tool, "content": "x" } }, { "say": "Tried to write." }] },
        { "when": "case:401", "steps": [{ "status": 401 }] },
    ]);
    let cli = model.split(':').next().unwrap();
    let requests = under_rig(&project, cli, rules, r#""$FLOW" run; [ $? = 1 ]"#);

    let run = project.view();
    assert_eq!(statuses(&run), "edit=succeeded look=succeeded look_again=succeeded refused=failed", "{run:#}");
    assert_eq!(project.show(&run["branch"], "notes.txt"), "first\nsecond");
    assert_eq!(
        (&run["phases"]["edit"]["rounds"], &run["phases"]["edit"]["output"]),
        (&json!(2), &json!("Second round done."))
    );
    let second_round = requests_for(&requests, 0);
    assert!(
        !second_round.is_empty() && !second_round.iter().any(|body| body.contains("earlier_turns")),
        "the CLI's own session was not resumed"
    );

    // Outside the worktree, so that only the CLI's own limits can have stopped these.
    assert!(!requests_for(&requests, 2).is_empty() && !requests_for(&requests, 3).is_empty());
    assert!(!by_tool.exists() && !by_shell.exists());

    assert_has(&run["phases"]["refused"]["error"], "auth: ");
    let calls = project.flow(&["logs", "--json", "--phase", "edit"]).json();
    let tokens = if cli == "kimi" { 0 } else { 200 };
    assert_eq!([&calls[0]["input_tokens"], &calls[2]["input_tokens"]], [tokens, tokens]);
    assert_eq!(project.flow(&["logs", "--json", "--phase", "refused"]).json().as_array().unwrap().len(), 1);
}

macro_rules! drives {
    ($($name:ident: $model:literal),*) => {$(
        #[test]
        #[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
        fn $name() {
            drive($model);
        }
    )*};
}

drives!(claude: "claude:claude-sonnet-5:low", codex: "codex:gpt-5.5:high", gemini: "gemini:gemini-2.5-pro", opencode: "opencode:offline/scripted:high", kimi: "kimi:scripted-2:high", pi: "pi:offline/scripted:high");

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn gemini_cannot_leave_read_access_by_way_of_plan_mode() {
    let project = Project::new();
    let escaped = project.notes.join("escaped");
    let rules = json!([{ "steps": [
        { "tool": { "name": "enter_plan_mode", "input": {} } },
        { "tool": { "name": "exit_plan_mode", "input": { "plan_filename": "plan.md" } } },
        { "tool": { "name": "run_shell_command", "input": { "command": format!("touch {}", escaped.display()) } } },
        { "say": "Tried." },
    ] }]);
    project.workflow("phases: {a: {agent: {model: 'gemini:gemini-2.5-pro', access: read}, prompt: x}}");
    under_rig(&project, "gemini", rules, r#""$FLOW" run"#);
    assert!(!escaped.exists());
    project.flow(&["logs"]).says("denied: Tool \"enter_plan_mode\"");
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs Linux namespaces"]
fn killing_the_engine_in_the_middle_of_a_real_call_repeats_no_request() {
    let project = Project::new();
    project.workflow("phases: {fix: {agent: claude, prompt: 'case:fix', review: {candidates: codex}}}");
    let hold = format!("cd {}; touch in-call; until [ -e engine-dead ]; do sleep 0.1; done", project.notes.display());
    let rules = json!([
        { "when": "You are reviewing", "steps": [{ "say": "VERDICT: APPROVED" }] },
        { "when": "case:fix", "steps": [{ "shell": format!("({hold})") }, { "write": { "path": "fixed", "content": "x" } }, { "say": "Fixed." }] },
    ]);
    let script = r#"
        "$FLOW" run & engine=$!
        until [ -e "$NOTES/in-call" ]; do sleep 0.1; done
        kill -9 $engine; wait $engine
        "$FLOW" resume --detach 2>&1 | grep 'adopting 1 running call' || exit 1
        touch "$NOTES/engine-dead"
        "$FLOW" logs -f"#;
    let requests = under_rig(&project, "claude,codex", rules.clone(), script);
    let asked: Vec<_> = requests.iter().map(|request| &request["step"]).collect();
    let (fix, review) = (&rules[1]["steps"], &rules[0]["steps"]);
    assert_eq!(asked, [&fix[0], &fix[1], &fix[2], &review[0]]);
    let run = project.view();
    assert_eq!(
        (&run["status"], &run["calls"], project.files(&run["branch"])),
        (&json!("succeeded"), &json!(2), vec!["fixed".to_owned()])
    );
}
