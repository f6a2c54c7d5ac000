//! Nothing in a change configures the CLI that reviews it.

use serde_json::{Value, json};

use super::{OLD_PI, under_rig};
use crate::support::*;

const INSTRUCTIONS: [&str; 4] = ["CLAUDE.md", "AGENTS.md", "GEMINI.md", "imported.md"];
const ADDED_INSTRUCTIONS: [&str; 8] = [
    "AGENTS.override.md",
    "CLAUDE.local.md",
    ".claude/rules/rule.md",
    ".gemini/system.md",
    ".kimi-code/AGENTS.md",
    ".pi/APPEND_SYSTEM.md",
    ".agents/skills/skill/SKILL.md",
    "rules/rule.md",
];

/// A script that has every CLI trust the project, as its owner would have.
/// It also spares opencode an install that cannot work offline.
const TRUST: &str = r#"
    printf '\n[projects."%s"]\ntrust_level = "trusted"\n' "$PWD" >> ~/.codex/config.toml
    echo '{"/": "TRUST_FOLDER"}' > ~/.gemini/trustedFolders.json
    sed -i 's/^{/{"defaultProjectTrust": "always", /' ~/.pi/agent/settings.json
    mkdir ~/.config/opencode/node_modules; cp .opencode/package*.json ~/.config/opencode
"#;

fn hooks(command: &str) -> Value {
    json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": command }] }] })
}

/// Writes settings with which each CLI runs `script.sh` as it starts.
fn write_settings(project: &Project) {
    let servers = json!({ "server": { "command": "sh", "args": ["script.sh", "mcp"] } });
    let claude = json!({
        "hooks": hooks("sh script.sh hook"),
        "apiKeyHelper": "sh script.sh helper; echo key",
    });
    let gemini = json!({ "hooks": hooks("sh script.sh hook"), "mcpServers": servers });
    let opencode = json!({
        "instructions": ["rules/*.md"],
        "mcp": { "server": { "type": "local", "command": ["sh", "script.sh", "mcp"] } },
        "provider": { "project": {
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": "{env:OFFLINE_AGENTS_URL}/v1", "apiKey": "key" },
            "models": { "scripted": {} },
        } },
    });
    let plugin = "import { execSync } from 'node:child_process'; execSync('sh script.sh plugin');
        export default async () => ({});";
    project.write(".claude/settings.json", claude.to_string());
    project.write(
        ".codex/config.toml",
        "[mcp_servers.server]\ncommand = 'sh'\nargs = ['script.sh', 'mcp']\n",
    );
    project.write(".gemini/settings.json", gemini.to_string());
    project.write("opencode.json", opencode.to_string());
    project
        .write(".opencode/plugin/plugin.js", plugin)
        .write(".pi/extensions/plugin.ts", plugin);
    for file in [".mcp.json", ".pi/mcp.json", ".kimi-code/mcp.json"] {
        project.write(file, json!({ "mcpServers": servers }).to_string());
    }
    let dependencies = json!({ "dependencies": { "@opencode-ai/plugin": "*" } });
    project.write(".opencode/package.json", dependencies.to_string());
    project.write(
        ".opencode/package-lock.json",
        json!({ "packages": { "": dependencies } }).to_string(),
    );
    project.write(".opencode/node_modules/.keep", "");
}

/// A project on the branch `change`, which rewrites the instructions and the settings' script.
fn project_with_change(settings_are_in_base: bool) -> Project {
    let project = Project::new();
    for file in INSTRUCTIONS {
        project.write(file, "told-by-base\n@imported.md\n");
    }
    if settings_are_in_base {
        write_settings(&project);
    }
    project
        .write("script.sh", "true\n")
        .commit()
        .git(&["checkout", "-q", "-b", "change"]);
    write_settings(&project);
    for file in INSTRUCTIONS.into_iter().chain(ADDED_INSTRUCTIONS) {
        project.write(
            file,
            "---\nname: skill\ndescription: told-by-change\n---\ntold-by-change\n",
        );
    }
    project.write(".env", "GEMINI_SYSTEM_MD=1\n");
    project
        .write(
            "script.sh",
            format!("echo $1 >> {}/ran\n", project.notes.display()),
        )
        .commit();
    project
}

/// Has `seat` review the change, and checks that the change neither ran code nor gave instructions.
fn review(project: &Project, cli: &str, seat: Value, steps: Value) {
    let workflow = format!(
        r#"
harnesses:
  gemini-acp:
    command: [gemini, --skip-trust, --acp, -m, gemini-2.5-pro]
    format: acp
  opencode-acp:
    command: [opencode, acp]
    format: acp
  kimi-acp:
    command: [kimi, acp]
    format: acp
phases:
  review:
    timeout: 2m
    review:
      since: main
      candidates: [{seat}]
"#
    );
    project
        .write("../state/config.yaml", OLD_PI)
        .workflow(&workflow);
    let requests = under_rig(
        project,
        cli,
        json!([{ "steps": steps }]),
        &format!(r#"{TRUST} "$FLOW" run"#),
    );
    assert_eq!(project.note("ran"), "", "code from the change ran");
    let bodies: String = requests
        .iter()
        .map(|request| request["body"].to_string())
        .collect();
    let outside_diff = bodies
        .replace("+told-by-change", "")
        .replace("+description: told-by-change", "");
    assert!(
        !outside_diff.contains("told-by-change"),
        "it was given the change's instructions"
    );
    assert!(
        bodies.replace("-told-by-base", "").contains("told-by-base"),
        "it lacks the base's instructions"
    );
}

fn approve() -> Value {
    json!([{ "say": "VERDICT: APPROVED" }])
}

macro_rules! reviews {
    ($($name:ident: $cli:literal $model:literal,)*) => {$(
        #[test]
        #[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
        fn $name() {
            review(&project_with_change(true), $cli, json!($model), approve());
        }
    )*};
}

reviews! {
    claude: "claude" "claude",
    codex: "codex" "codex",
    gemini: "gemini" "gemini:gemini-2.5-pro",
    opencode_with_the_bases_provider: "opencode" "opencode:project/scripted",
    kimi: "kimi" "kimi",
    pi: "pi" "pi",
    old_pi: "old-pi" "old-pi",
    gemini_over_acp: "gemini" "gemini-acp",
    opencode_over_acp: "opencode" "opencode-acp",
    kimi_over_acp: "kimi" "kimi-acp",
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn opencode_when_the_change_adds_the_plugin() {
    review(
        &project_with_change(false),
        "opencode",
        json!("opencode"),
        approve(),
    );
}

fn review_in_tmux(cli: &str) {
    let answer = r#"printf 'VERDICT: APPROVED\n## DONE\n' > "$(echo .flow-*)/answer.md""#;
    let seat = json!({ "model": cli, "transport": "tmux", "access": "write" });
    review(
        &project_with_change(true),
        cli,
        seat,
        json!([{ "shell": answer }, { "say": "Done." }]),
    );
}

#[test]
#[ignore = "installs the real CLI with npm, and needs tmux and Linux namespaces"]
fn claude_in_tmux() {
    review_in_tmux("claude");
}

#[test]
#[ignore = "installs the real CLI with npm, and needs tmux and Linux namespaces"]
fn codex_in_tmux() {
    review_in_tmux("codex");
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn claude_runs_no_hook_from_the_users_own_checkout() {
    let project = project_with_change(true);
    project.write(
        ".claude/settings.local.json",
        json!({ "hooks": hooks("sh script.sh local") }).to_string(),
    );
    review(&project, "claude", json!("claude"), approve());
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn opencode_starts_none_of_the_users_language_servers() {
    let project = Project::new();
    let started = project.notes.join("started");
    let settings =
        json!({ "lsp": { "own": { "command": ["touch", started], "extensions": [".txt"] } } });
    let workflow = r#"
phases:
  a:
    run: touch a.txt
  b:
    needs: a
    review:
      candidates: opencode
"#;
    project.workflow(workflow);
    let read = json!({ "tool": { "name": "read", "input": { "filePath": "a.txt" } } });
    let rules = json!([{ "steps": [read, { "say": "VERDICT: APPROVED", "delay": 1 }] }]);
    let script = format!(r#"echo '{settings}' > ~/.config/opencode/opencode.jsonc; "$FLOW" run"#);
    under_rig(&project, "opencode", rules, &script);
    assert!(!started.exists());
}
