//! Each real CLI edits a file, goes on with its conversation and keeps to read access, inside the
//! sandbox, as root and as another user.

use serde_json::json;

use super::{User, requests_for, under_rig, under_rig_as};
use crate::support::*;

/// An ACP agent that extends its CLI's harness has that one's needs.
const CONFIG: &str = "
harnesses:
  opencode-acp: { extends: opencode, command: [opencode, acp], format: acp, args: { always: [], model: [], fresh: [], resume: [] } }
";

fn work_in_sandbox(user: User, cli: &str, model: &str) {
    let project = Project::new();
    project.write("../state/config.yaml", CONFIG);
    project.workflow(&format!(
        r#"
sandbox: true
defaults: {{ timeout: 3m }}
phases:
  edit:
    agent: "{model}"
    prompt: case:edit
    check: "grep -q second notes.txt || {{ echo case:second-round; exit 1; }}"
  look: {{ needs: edit, agent: {{ model: "{model}", access: read }}, prompt: "case:look" }}
"#
    ));
    let rules = json!([
        { "when": "case:second-round", "history": "First round done.", "steps": [
            { "shell": "echo second >>notes.txt; sh -c 'cat $HOME/private' >>notes.txt; true" },
            { "say": "Second round done." },
        ] },
        { "when": "case:edit", "steps": [
            { "write": { "path": "notes.txt", "content": "first\n" } },
            { "say": "First round done." },
        ] },
        { "when": "case:look", "steps": [{ "say": "Looked." }] },
    ]);
    let requests = under_rig_as(
        user,
        &project,
        cli,
        rules,
        r#"echo secret >~/private; id -u >"$NOTES/user"; "$FLOW" run 2>&1 | tee "$NOTES/printed""#,
    );

    let run = project.view();
    assert_eq!(run["status"], "succeeded", "{}", project.note("printed"));
    assert!(matches!(user, User::Current) || project.lines("user") != ["0"]);
    assert_eq!(project.files(&run["branch"]), ["notes.txt"]);
    assert_eq!(project.show(&run["branch"], "notes.txt"), "first\nsecond");
    assert_eq!(run["phases"]["look"]["output"], "Looked.");
    // A host that the CLI asks for by itself is no denial of the agent's.
    assert!(!project.note("printed").contains("was denied a connection"));
    let second_round = &requests_for(&requests, 0)[0];
    assert!(
        !second_round.contains("earlier_turns"),
        "the CLI's own session was not resumed"
    );
}

/// codex saves a renewed login just as it saves a new one, by renaming a file.
#[test]
#[ignore = "installs the real CLI with npm, and needs bubblewrap"]
fn codex_saves_its_login_from_inside() {
    let project = Project::new();
    project.workflow(
        "sandbox: true\nphases: { a: { agent: 'codex:gpt-5.5', prompt: 'case:log-in' } }",
    );
    let rules = json!([{ "when": "case:log-in", "steps": [
        { "shell": "echo made-up-second | PATH=$FLOW_PATH codex login --with-api-key" },
        { "say": "Done." },
    ] }]);
    let script = r#"echo made-up-first | codex login --with-api-key && FLOW_PATH=$PATH "$FLOW" run &&
        grep made-up-second ~/.codex/auth.json"#;
    under_rig(&project, "codex", rules, script);
}

macro_rules! works {
    ($($name:ident: $cli:literal, $model:literal;)*) => {$(
        #[test]
        #[ignore = "installs the real CLI with npm, and needs bubblewrap"]
        fn $name() {
            work_in_sandbox(User::Current, $cli, $model);
            work_in_sandbox(User::NotRoot, $cli, $model);
        }
    )*};
}

works! {
    claude: "claude", "claude:claude-sonnet-5";
    codex: "codex", "codex:gpt-5.5";
    gemini: "gemini", "gemini:gemini-2.5-pro";
    opencode: "opencode", "opencode:offline/scripted";
    kimi: "kimi", "kimi:scripted-2";
    pi: "pi", "pi:offline/scripted";
    opencode_over_acp: "opencode", "opencode-acp:offline/scripted-2";
}
