//! A note that ends a real CLI's call in the middle of a tool, and a follow-up afterwards.

use serde_json::json;

use super::{requests_for, under_rig};
use crate::support::*;

const OVER_ACP: &str = "
harnesses:
  opencode-acp:
    command: [opencode, acp]
    format: acp
";

/// How the turn after the note knows what came before.
#[derive(PartialEq)]
enum Memory {
    /// The CLI goes on with its own session.
    Session,
    /// The CLI names its session only when a call ends, so flow gives it the task again.
    SessionOnceEnded,
}

const SCRIPT: &str = r#"
set -e
"$FLOW" run & engine=$!
until [ -e "$NOTES/in-call" ]; do kill -0 $engine; sleep 0.1; done
"$FLOW" tell --now case:note
wait $engine
"$FLOW" view --json >"$NOTES/first.json"
"$FLOW" continue case:more
"#;

fn tell_and_continue(cli: &str, agent: &str, memory: Memory) {
    let project = Project::new();
    project.write("../state/config.yaml", OVER_ACP);
    project.workflow(&format!(
        "phases:\n  work:\n    agent: {agent}\n    prompt: case:work\n"
    ));
    let hold = format!(
        "echo work >before-note; echo >{}/in-call; sleep 600",
        project.notes.display()
    );
    let finish =
        |file: &str| json!([{ "shell": format!("echo work >{file}") }, { "say": "Done." }]);
    let rules = json!([
        { "when": "case:more", "steps": finish("follow-up") },
        { "when": "case:note", "steps": finish("after-note") },
        { "when": "case:work", "steps": [{ "shell": hold }, { "status": 401 }] },
    ]);
    let requests = under_rig(&project, cli, rules, SCRIPT);

    let first: serde_json::Value = serde_json::from_str(&project.note("first.json")).unwrap();
    assert_eq!(
        project.files(&first["commit"]),
        ["after-note", "before-note"]
    );
    assert_eq!(first["phases"]["work"]["rounds"], 1);
    let after_note = &requests_for(&requests, 1)[0];
    assert_has(after_note, "case:work");
    // Only the CLI's own session holds the tool call that was cut short.
    assert_eq!(
        after_note.contains("sleep 600"),
        memory == Memory::Session,
        "{after_note}"
    );

    let run = project.view();
    assert_eq!(run["branch"], first["branch"]);
    let branch = run["branch"].as_str().unwrap();
    assert_eq!(
        project.git(&["rev-parse", &format!("{branch}^")]),
        first["commit"]
    );
    assert_eq!(project.show(&run["branch"], "follow-up"), "work");
    let follow_up = &requests_for(&requests, 0)[0];
    assert_has(follow_up, "case:note");
    assert!(!follow_up.contains("earlier_turns"));
}

macro_rules! talks {
    ($($name:ident: $cli:literal, $agent:literal, $memory:ident;)*) => {$(
        #[test]
        #[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
        fn $name() {
            tell_and_continue($cli, $agent, Memory::$memory);
        }
    )*};
}

talks! {
    claude: "claude", "claude:claude-sonnet-5", Session;
    codex: "codex", "codex:gpt-5.5", Session;
    gemini: "gemini", "gemini:gemini-2.5-pro", Session;
    opencode: "opencode", "opencode:offline/scripted", Session;
    kimi: "kimi", "kimi:scripted-2", SessionOnceEnded;
    pi: "pi", "pi:offline/scripted", Session;
    opencode_over_acp: "opencode", "opencode-acp:offline/scripted-2", Session;
}
