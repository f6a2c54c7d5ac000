//! The real CLIs as clients of `flow mcp`, registered as its `--config` says, and as readers of the
//! skill.

use serde_json::{Value, json};

use super::{requests_for, under_rig};
use crate::support::*;

const WORKFLOW: &str = r#"
inputs: { goal: {} }
phases:
  approve: { ask: "Shall I write {{inputs.goal}}?" }
  work: { needs: approve, agent: claude, prompt: "case:work {{inputs.goal}}" }
"#;

fn tool(name: &str, input: Value) -> Value {
    json!({ "tool": { "name": format!("mcp__flow__{name}"), "input": input } })
}

#[test]
#[ignore = "needs the rig"]
fn claude_starts_a_run_passes_on_its_question_and_reads_its_diff() {
    let project = Project::new();
    project.workflow(WORKFLOW).commit();
    let run = json!({ "run": "$last:run" });
    let answer = json!({ "run": "$last:run", "question_id": "$last:question_id", "answer": "yes" });
    let rules = json!([
        { "when": "case:the-user-says-yes", "steps": [
            tool("answer_question", answer),
            tool("wait_for_run", run.clone()),
            tool("get_diff", run.clone()),
            { "say": "Here is the change." },
        ] },
        { "when": "case:have-flow-do-it", "steps": [
            tool("start_run", json!({ "workflow": "flow.yaml", "inputs": { "goal": "a greeting" } })),
            tool("wait_for_run", run),
            { "say": "flow has a question for you." },
        ] },
        { "when": "case:work", "steps": [
            { "write": { "path": "greeting.txt", "content": "hello from a run\n" } },
            { "say": "Written." },
        ] },
    ]);
    // Each `claude` has a server of its own, which ends with it.
    let script = r#"set -e
        eval "$("$FLOW" mcp --config claude)"
        claude -p case:have-flow-do-it --allowedTools mcp__flow
        "$FLOW" view --json >"$NOTES/between"
        claude -p case:the-user-says-yes --continue --allowedTools mcp__flow"#;
    let requests = under_rig(&project, "claude", rules, script);

    let before_the_answer = requests_for(&requests, 1).pop().unwrap();
    assert_has(&before_the_answer, "Shall I write a greeting?");
    assert_has(&before_the_answer, "Do not answer for them");
    assert_has(project.note("between"), r#""status": "waiting""#);
    assert_has(
        requests_for(&requests, 0).pop().unwrap(),
        "+hello from a run",
    );
    assert_eq!(project.view()["status"], "succeeded");
}

#[test]
#[ignore = "needs the rig"]
fn claude_finds_the_skill_and_loads_it() {
    let project = Project::new();
    let rules = json!([{ "when": "case:skill", "steps": [
        { "tool": { "name": "Skill", "input": { "skill": "flow" } } },
        { "say": "Loaded." },
    ] }]);
    let script = r#""$FLOW" skill -o .claude/skills && claude -p case:skill --allowedTools Skill"#;
    let requests = requests_for(&under_rig(&project, "claude", rules, script), 0);
    assert_has(&requests[0], "Hands a coding task to flow");
    assert!(!requests[0].contains("flow validate planned"));
    assert_has(requests.last().unwrap(), "flow validate planned");
}

#[test]
#[ignore = "needs the rig"]
fn the_other_clis_get_the_servers_tools() {
    let run_config = |cli: &str| format!(r#"eval "$("$FLOW" mcp --config {cli})""#);
    let save_config = |cli: &str, file: &str| format!(r#""$FLOW" mcp --config {cli} >{file}"#);
    for (cli, register, ask) in [
        ("codex", run_config("codex"), "codex exec case:tools"),
        ("gemini", run_config("gemini"), "gemini -y -p case:tools"),
        (
            "opencode",
            save_config("opencode", "opencode.json"),
            "opencode run case:tools",
        ),
        ("pi", run_config("pi"), "pi mcp list"),
        (
            "kimi",
            save_config("kimi", "~/.kimi-code/mcp.json"),
            "kimi -p case:tools",
        ),
    ] {
        let project = Project::new();
        // codex tells its model of a server's tools only when that asks.
        let step = match cli {
            "codex" => {
                json!({ "tool": { "name": "exec", "input": "text(ALL_TOOLS.map(it => it.name).join())" } })
            }
            _ => json!({ "say": "Seen." }),
        };
        let rules = json!([{ "steps": [step] }]);
        let script = format!(
            r#"set -e; export GEMINI_CLI_TRUST_WORKSPACE=true; {register}; {ask} >"$NOTES/said" 2>&1"#
        );
        let requests = under_rig(&project, cli, rules, &script);
        let seen = requests_for(&requests, 0).concat() + &project.note("said");
        assert!(
            seen.contains("wait_for_run"),
            "{cli}: {}",
            project.note("said")
        );
    }
}
