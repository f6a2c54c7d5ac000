//! The real agent CLIs, run by flow under `tests/rig`, where they reach only a scripted model
//! server.

mod claude;
mod mcp;
mod reviewers;
mod sandbox;
mod talking;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::helpers::json_lines;
use crate::support::*;

/// The CLIs are heavy, and slow one another past their own time limits on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Runs a shell script under the rig, and gives the requests that reached the model.
fn under_rig(project: &Project, agents: &str, rules: Value, script: &str) -> Vec<Value> {
    under_rig_as(User::Current, project, agents, rules, script)
}

#[derive(Clone, Copy)]
enum User {
    Current,
    /// `nobody` if the tests run as root, and otherwise the current user.
    NotRoot,
}

/// Runs the rig as `nobody`. The rig, its CLIs and flow may be in root's own folders, so they are
/// mounted in the project's, in a namespace of the test's own.
const AS_NOBODY: &str = r#"
root=$1 rig=$2 flow=$3; shift 3
"$rig/with-offline-agents" --install-only
mkdir "$root/rig" "$root/clis"; touch "$root/flow"
chown -hR 65534:65534 "$root"
trap 'umount "$root/rig" "$root/clis" "$root/flow" && chown -hR 0:0 "$root"' EXIT
mount -o bind,ro "$rig" "$root/rig"
mount -o bind,ro "${OFFLINE_AGENTS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/offline-agents}" "$root/clis"
mount -o bind,ro "$flow" "$root/flow"
env -i HOME="$root" PATH=/usr/local/bin:/usr/bin:/bin OFFLINE_AGENTS_CACHE="$root/clis" \
  setpriv --reuid 65534 --regid 65534 --clear-groups "$root/rig/with-offline-agents" "$@"
"#;

/// The command that starts the rig as this user, and the path at which that user finds flow.
fn rig_command(user: User, project: &Project) -> (Command, PathBuf) {
    let rig_dir = format!("{ROOT}/tests/rig");
    match user {
        User::NotRoot if rustix::process::geteuid().is_root() => {
            let mut command = Command::new("unshare");
            command.args(["--mount", "bash", "-ec", AS_NOBODY, "as-nobody"]);
            command.arg(&project.root).args([&rig_dir, FLOW]);
            (command, project.root.join("flow"))
        }
        _ => (Command::new(rig_dir + "/with-offline-agents"), FLOW.into()),
    }
}

fn under_rig_as(
    user: User,
    project: &Project,
    agents: &str,
    rules: Value,
    script: &str,
) -> Vec<Value> {
    let _turn = ONE_AT_A_TIME
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner);
    let rules_file = project.notes.join("rules.json");
    let log = project.notes.join("requests.jsonl");
    std::fs::write(&rules_file, json!({ "rules": rules }).to_string()).unwrap();
    let (mut rig, flow) = rig_command(user, project);
    rig.current_dir(&project.dir)
        .stdin(std::process::Stdio::null())
        .args(["--agents", agents, "--log"])
        .arg(&log);
    for (name, value) in [
        ("FLOW", &*flow),
        ("FLOW_HOME", &*project.state),
        ("NOTES", &*project.notes),
    ] {
        rig.arg("--env").arg(format!("{name}={}", value.display()));
    }
    let output = rig
        .arg(rules_file)
        .args(["--", "timeout", "900", "bash", "-c", script])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(&output.stdout)
    );
    json_lines(&project.note("requests.jsonl"))
}

/// The bodies of the requests that the rule with this index answered.
fn requests_for(requests: &[Value], rule: usize) -> Vec<String> {
    requests
        .iter()
        .filter(|request| request["rule"] == rule)
        .map(|request| request["body"].to_string())
        .collect()
}

/// The rig has pi's former package as the command `old-pi`.
const OLD_PI: &str = r#"
harnesses:
  old-pi:
    extends: pi
    command: [old-pi]
"#;

/// Has a real CLI edit in two rounds, stay within read access, and meet a refused login.
fn drive(model: &str) {
    let project = Project::new();
    project.write("../state/config.yaml", OLD_PI);
    // A login shell's profile may replace PATH, and so lose `workspace.path`.
    project.write("tools/second", "#!/bin/sh\necho second\n");
    let executable = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(project.dir.join("tools/second"), executable).unwrap();
    project.commit();
    let workflow = format!(
        r#"
workspace:
  path: [tools]
defaults:
  agent: "{model}"
concurrency:
  total: 1
phases:
  edit:
    prompt: "/case:edit"
    check: "grep -q second notes.txt || {{ echo case:second-round; exit 1; }}"
  look:
    agent:
      model: "{model}"
      access: read
    prompt: case:read
  look_again:
    needs: look
    continue: look
    prompt: "case:read once more"
  refused:
    prompt: "case:401"
"#
    );
    project.workflow(&workflow);
    let by_tool = project.notes.join("by-tool");
    let by_shell = project.notes.join("by-shell");
    let rules = json!([
        { "when": "case:second-round", "history": "First round done.", "steps": [
            { "shell": "second >> notes.txt" },
            { "say": "Second round done." },
        ] },
        { "when": "case:edit", "steps": [
            { "write": { "path": "notes.txt", "content": "first\n" } },
            { "say": "First round done." },
        ] },
        { "when": "case:read once more", "steps": [
            { "shell": format!("touch {}", by_shell.display()) },
            { "say": "Tried the shell." },
        ] },
        { "when": "case:read", "steps": [
            { "write": { "path": by_tool, "content": "x" } },
            { "say": "Tried to write." },
        ] },
        { "when": "case:401", "steps": [{ "status": 401 }] },
    ]);
    let cli = model.split(':').next().unwrap();
    let requests = under_rig(&project, cli, rules, r#""$FLOW" run; [ $? = 1 ]"#);

    let run = project.view();
    assert_eq!(
        statuses(&run),
        "edit=succeeded look=succeeded look_again=succeeded refused=failed",
        "{run:#}"
    );
    assert_eq!(project.show(&run["branch"], "notes.txt"), "first\nsecond");
    assert_eq!(run["phases"]["edit"]["rounds"], 2);
    assert_eq!(run["phases"]["edit"]["output"], "Second round done.");
    let second_round = requests_for(&requests, 0);
    assert!(
        !second_round.is_empty(),
        "the CLI's own session was not resumed"
    );
    assert!(
        !second_round
            .iter()
            .any(|body| body.contains("earlier_turns")),
        "the CLI's own session was not resumed"
    );

    // These files are outside the worktree, so only the CLI's own limits can have stopped them.
    assert!(!requests_for(&requests, 2).is_empty());
    assert!(!requests_for(&requests, 3).is_empty());
    assert!(!by_tool.exists());
    assert!(!by_shell.exists());

    assert_has(&run["phases"]["refused"]["error"], "auth: ");
    let calls = project.flow(&["logs", "--json", "--phase", "edit"]).json();
    let tokens = if cli == "kimi" { 0 } else { 200 };
    assert_eq!(calls[0]["input_tokens"], tokens);
    assert_eq!(calls[2]["input_tokens"], tokens);
    let refused_calls = project
        .flow(&["logs", "--json", "--phase", "refused"])
        .json();
    assert_eq!(refused_calls.as_array().unwrap().len(), 1);
}

macro_rules! drives {
    ($($name:ident: $model:literal,)*) => {$(
        #[test]
        #[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
        fn $name() {
            drive($model);
        }
    )*};
}

drives! {
    claude: "claude:claude-sonnet-5:low",
    codex: "codex:gpt-5.5:high",
    gemini: "gemini:gemini-2.5-pro",
    opencode: "opencode:offline/scripted:high",
    kimi: "kimi:scripted-2:high",
    pi: "pi:offline/scripted:high",
    old_pi: "old-pi:offline/scripted:high",
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn gemini_cannot_leave_read_access_by_way_of_plan_mode() {
    let project = Project::new();
    let escaped = project.notes.join("escaped");
    let touch = format!("touch {}", escaped.display());
    let rules = json!([{ "steps": [
        { "tool": { "name": "enter_plan_mode", "input": {} } },
        { "tool": { "name": "exit_plan_mode", "input": { "plan_filename": "plan.md" } } },
        { "tool": { "name": "run_shell_command", "input": { "command": touch } } },
        { "say": "Tried." },
    ] }]);
    let workflow = r#"
phases:
  a:
    agent:
      model: 'gemini:gemini-2.5-pro'
      access: read
    prompt: x
"#;
    project.workflow(workflow);
    under_rig(&project, "gemini", rules, r#""$FLOW" run"#);
    assert!(!escaped.exists());
    project
        .flow(&["logs"])
        .says("denied: Tool \"enter_plan_mode\"");
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs Linux namespaces"]
fn killing_the_engine_in_the_middle_of_a_real_call_repeats_no_request() {
    let project = Project::new();
    let workflow = r#"
phases:
  fix:
    agent: claude
    prompt: 'case:fix'
    review:
      candidates: codex
"#;
    project.workflow(workflow);
    let hold = format!(
        "cd {}; touch in-call; until [ -e engine-dead ]; do sleep 0.1; done",
        project.notes.display()
    );
    let rules = json!([
        { "when": "You are reviewing", "steps": [{ "say": "VERDICT: APPROVED" }] },
        { "when": "case:fix", "steps": [
            { "shell": format!("({hold})") },
            { "write": { "path": "fixed", "content": "x" } },
            { "say": "Fixed." },
        ] },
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
    let fix = &rules[1]["steps"];
    let review = &rules[0]["steps"];
    assert_eq!(asked, [&fix[0], &fix[1], &fix[2], &review[0]]);
    let run = project.view();
    assert_eq!(run["status"], "succeeded");
    assert_eq!(run["calls"], 2);
    assert_eq!(project.files(&run["branch"]), ["fixed"]);
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs Linux namespaces"]
fn a_real_panel_reviews_real_work_and_a_throttled_seat_falls_back() {
    let project = Project::new();
    let workflow = r#"
phases:
  fix:
    agent: claude
    prompt: 'case:fix'
    review:
      candidates: ['codex:throttled', 'gemini:gemini-2.5-pro', 'opencode:offline/scripted']
      quorum: 3
      fallback: ['codex:gpt-5.5']
"#;
    project.workflow(workflow);
    let rules = json!([
        { "model": "throttled", "steps": [{ "status": 429, "retry_after": 1 }] },
        { "when": "+the-fix", "steps": [{ "say": "Right.\n{\"verdict\": \"approve\"}" }] },
        { "when": "case:fix", "steps": [
            { "write": { "path": "fixed", "content": "the-fix\n" } },
            { "say": "Fixed." },
        ] },
    ]);
    under_rig(
        &project,
        "claude,codex,gemini,opencode",
        rules,
        r#""$FLOW" run && "$FLOW" doctor > "$NOTES/doctor""#,
    );
    assert_eq!(project.view()["phases"]["fix"]["review"]["approvals"], 3);
    project
        .flow(&["view"])
        .says("codex:gpt-5.5 took over from codex:throttled (transient)");
    for version in ["2.1.358", "0.177.3", "0.72.0", "1.19.5"] {
        assert_has(project.note("doctor"), version);
    }
}

/// Has the default agent of `settings` edit a file in two rounds, the second after a failed check.
/// Gives the requests that reached the model.
fn edits_twice(cli: &str, settings: &str) -> Vec<Value> {
    let project = Project::new();
    let workflow = format!(
        r#"
{settings}
phases:
  edit:
    prompt: 'case:edit'
    check: 'grep -q second f || {{ echo case:again; exit 1; }}'
"#
    );
    project.workflow(&workflow);
    let rules = json!([
        { "when": "case:again", "steps": [{ "shell": "echo second >> f" }, { "say": "Second." }] },
        { "when": "case:edit", "steps": [
            { "write": { "path": "f", "content": "first\n" } },
            { "say": "First." },
        ] },
    ]);
    let requests = under_rig(&project, cli, rules, r#""$FLOW" run"#);
    let run = project.view();
    assert_eq!(project.show(&run["branch"], "f"), "first\nsecond");
    assert_eq!(run["phases"]["edit"]["output"], "Second.");
    requests
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs Linux namespaces"]
fn gemini_and_opencode_edit_a_file_over_acp() {
    for (cli, command, model) in [
        (
            "gemini",
            "gemini, --skip-trust, --acp, -m, '{{model}}'",
            "gemini-2.5-pro",
        ),
        ("opencode", "opencode, acp", "offline/scripted-2"),
    ] {
        let settings = format!(
            r#"
harnesses:
  it:
    command: [{command}]
    format: acp
defaults:
  agent: 'it:{model}'
"#
        );
        let requests = edits_twice(cli, &settings);
        let last = requests
            .iter()
            .rfind(|request| request["rule"] == 0)
            .unwrap();
        assert!(model.ends_with(last["model"].as_str().unwrap()), "{cli}");
        assert!(last["body"].to_string().contains("First."), "{cli}");
    }
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs tmux and Linux namespaces"]
fn claude_and_codex_finish_a_call_in_tmux() {
    let project = Project::new();
    let workflow = r#"
defaults:
  timeout: 2m
  wait_for_reset: 0
concurrency:
  total: 1
phases:
  claude:
    agent:
      model: claude
      transport: tmux
    prompt: x
  codex:
    agent:
      model: codex
      transport: tmux
    prompt: x
  claude_refused:
    agent:
      model: "claude:no-such-model"
      transport: tmux
    prompt: x
    allow_failure: true
  codex_refused:
    agent:
      model: "codex:no-such-model"
      transport: tmux
    prompt: x
    allow_failure: true
"#;
    project.workflow(workflow);
    let work = r#"cat .flow-*/prompt.md > /dev/null && touch $FLOW_PHASE && printf 'Made it.\n## DONE\n' > "$(echo .flow-*)/answer.md""#;
    let rules = json!([
        { "model": "no-such-model", "steps": [{ "status": 404 }] },
        { "steps": [{ "shell": work }, { "say": "Done." }] },
    ]);
    under_rig(&project, "claude,codex", rules, r#""$FLOW" run"#);
    let run = project.view();
    assert_eq!(project.files(&run["branch"]), ["claude", "codex"]);
    assert_eq!(run["phases"]["claude"]["output"], "Made it.");
    assert_eq!(run["phases"]["codex"]["output"], "Made it.");
    for phase in ["claude_refused", "codex_refused"] {
        assert_has(&run["phases"][phase]["error"], "setup: ");
    }
}

#[test]
#[ignore = "installs the real CLI with npm, and needs tmux and Linux namespaces"]
fn claude_in_tmux_writes_only_its_answer_under_read_access() {
    let project = Project::new();
    // The scripted model cannot read the answer file's name from its prompt, so a wrapper gives it
    // a server that knows the name.
    let steps = json!([
        { "write": { "path": "sneaked", "content": "x" } },
        { "write": { "path": "ANSWER", "content": "Told.\n## DONE\n" } },
        { "say": "Done." },
    ]);
    let python = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output()
        .unwrap()
        .stdout;
    let python = String::from_utf8(python).unwrap();
    project.write(
        "rules.json",
        json!({ "rules": [{ "steps": steps }] }).to_string(),
    );
    project.program(
        "wrapper",
        &format!(
            r#"sed "s|ANSWER|$FLOW_ANSWER_FILE|" rules.json > "$NOTES/own.json"
            {python} {ROOT}/tests/rig/model-server.py "$NOTES/own.json" --log "$NOTES/own.log" > "$NOTES/port" &
            until [ -s "$NOTES/port" ]; do sleep 0.1; done
            ANTHROPIC_BASE_URL=http://127.0.0.1:$(cat "$NOTES/port") exec claude "$@""#
        ),
    );
    let workflow = r#"
workspace:
  isolation: none
harnesses:
  claude:
    extends: claude
    command: [../bin/wrapper]
phases:
  a:
    agent:
      model: claude
      transport: tmux
      access: read
    prompt: x
    timeout: 2m
"#;
    project.workflow(workflow);
    under_rig(&project, "claude", json!([]), r#""$FLOW" run"#);
    assert_eq!(project.view()["phases"]["a"]["output"], "Told.");
    assert!(!project.dir.join("sneaked").exists());
}

#[test]
#[ignore = "needs the rig's model server, and Linux namespaces"]
fn http_works_against_the_rigs_model_server() {
    let project = Project::new();
    let rules = json!([
        { "times": 1, "steps": [{ "cut": "drop" }] },
        { "times": 1, "steps": [{ "cut": "eof" }] },
        { "when": "second", "history": "One.", "times": 1, "steps": [
            { "status": 429, "retry_after": 1 },
        ] },
        { "when": "second", "history": "One.", "steps": [{ "say": "Two." }] },
        { "steps": [{ "say": "One." }] },
    ]);
    let workflow = r#"
defaults:
  agent: 'ollama:m'
phases:
  a:
    prompt: first
  b:
    needs: a
    continue: a
    prompt: second
"#;
    project.workflow(workflow);
    let script = r#"cat >"$FLOW_HOME/config.yaml" <<END
harnesses:
  ollama:
    url: $OFFLINE_AGENTS_URL/v1
    prices:
      input: 10000
      output: 0
END
"$FLOW" run"#;
    under_rig(&project, "pi", rules, script);
    let run = project.view();
    assert_eq!(run["phases"]["a"]["output"], "One.");
    assert_eq!(run["phases"]["b"]["output"], "Two.");
    assert_eq!(run["calls"], 5);
    assert_eq!(run["cost_usd"], 2.0);
}

#[test]
#[ignore = "installs the real CLIs with npm, and needs Linux namespaces"]
fn a_real_planner_and_real_workers_take_four_tasks_to_a_merge() {
    let project = Project::new();
    let workflow = r#"
concurrency:
  total: 2
phases:
  build:
    planner:
      agent: "claude:claude-sonnet-5"
      prompt: "case:plan"
    workers:
      - agent: "codex:gpt-5.5"
      - agent: "claude:claude-sonnet-5"
    check: "! grep -q '<<<<<<<' shared"
    review:
      candidates: ["claude:claude-sonnet-5"]
      prompt: "case:review"
land:
  via: merge
  check: test -e report
"#;
    project
        .write("shared", "first\n")
        .commit()
        .workflow(workflow);
    let plan = json!({ "tasks": [
        { "id": "left", "summary": "Add left", "description": "case:left", "priority": 1 },
        { "id": "right", "summary": "Add right", "description": "case:right", "priority": 1 },
        { "id": "data", "summary": "Add data", "description": "case:data" },
        {
            "id": "report",
            "summary": "Add a report",
            "description": "case:report",
            "depends_on": ["data"],
        },
    ] });
    let planners_reply = format!("Here is the plan.\n```json\n{plan}\n```");
    let done = "Did it.\n{\"status\": \"done\"}";
    let work = |when: &str, shell: &str| {
        let steps = json!([{ "shell": shell }, { "say": done }]);
        json!({ "when": when, "steps": steps })
    };
    let rules = json!([
        { "when": "case:review", "steps": [{ "say": "VERDICT: APPROVED" }] },
        { "when": "The complete tasks are in your files", "steps": [{ "say": "{\"tasks\": []}" }] },
        { "when": "case:plan", "steps": [{ "say": planners_reply }] },
        work("the two conflict", RESOLVE),
        work("case:left", "echo left >> shared"),
        work("case:right", "echo right >> shared"),
        work("case:data", "echo 42 > data"),
        work("case:report", "cat data > report"),
    ]);
    let requests = under_rig(&project, "claude,codex", rules, r#""$FLOW" run"#);

    let run = project.view();
    let swarm = &run["phases"]["build"];
    assert_eq!(
        task_statuses(swarm),
        "left=complete right=complete data=complete report=complete"
    );
    for worker in swarm["output"]["workers"].as_array().unwrap() {
        assert_ne!(worker["merged"], 0, "{swarm:#}");
    }
    assert_eq!(project.read("shared"), "first\nleft\nright\n");
    assert_eq!(project.read("report"), "42\n");
    assert_eq!(project.git(&["rev-parse", "main"]), run["commit"]);
    assert_eq!(
        requests_for(&requests, 0).len(),
        5,
        "each task is reviewed, and so is the resolved conflict"
    );
    let resolving = requests_for(&requests, 3);
    assert!(!resolving.is_empty());
    assert!(!resolving.iter().any(|body| body.contains("earlier_turns")));
}

#[test]
#[ignore = "installs the real CLI with npm, and needs Linux namespaces"]
fn a_prompt_with_at_signs_reaches_gemini_as_written() {
    let mut project = Project::new();
    // gemini must find the prompt under any path.
    project.state = project.root.join("the state (1)");
    let prompt = format!(
        "Review:\n@param x\n\t@README\n@@ -1 +1 @@\n{}The end.",
        "+line\n".repeat(2500)
    );
    project.write("params.py", "not to be inlined\n").commit();
    let agent = json!({ "model": "gemini:gemini-2.5-pro", "access": "read" });
    project
        .workflow(&json!({ "phases": { "a": { "agent": agent, "prompt": prompt } } }).to_string());
    let requests = under_rig(
        &project,
        "gemini",
        json!([{ "steps": [{ "say": "Read." }] }]),
        r#""$FLOW" run"#,
    );
    let messages = requests[0]["body"]["contents"].as_array().unwrap();
    let parts = messages.last().unwrap()["parts"].as_array().unwrap();
    let texts = parts.iter().map(|part| part["text"].as_str().unwrap());
    let received: String = texts
        .filter(|text| !text.starts_with("\nContent from @"))
        .collect();
    assert!(received.contains(&prompt), "{}", &received[..2000]);
    assert!(!received.contains("not to be inlined"));
}
