//! The built-in harnesses, with stand-ins that replay what the real CLIs printed.

mod agent_files;

use serde_json::json;

use crate::helpers::flow_with_env;
use crate::support::*;

/// A script that replays a transcript, after noting its arguments and its prompt.
fn replay(cli: &str, case: &str) -> String {
    let base = format!("{ROOT}/tests/transcripts/{cli}/{case}");
    format!(
        "note args \"$@\"
        cat >>$NOTES/prompts
        cat {base}.stdout
        cat {base}.stderr >&2
        exit $(cat {base}.exit)"
    )
}

/// A script that prints claude's closing event, for the session that `$session` names.
fn claude_result(reply: &str, total_cost: &str) -> String {
    format!(
        r#"echo '{{"type":"result","is_error":false,"session_id":"'$session'","result":"{reply}","total_cost_usd":{total_cost}}}'"#
    )
}

/// A script that runs `resumed` if its arguments contain `flag`, and otherwise `fresh`.
fn if_resumed(flag: &str, resumed: &str, fresh: &str) -> String {
    format!(r#"case "$*" in *{flag}*) {resumed};; *) {fresh};; esac"#)
}

#[test]
fn denied_writes_are_shown_and_the_summary_says_that_nothing_changed() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    prompt: x
"#;
    project
        .program("claude", &replay("claude", "tool-denied"))
        .workflow(workflow);
    let ran = project.flow(&["run"]).exits(0);
    assert_has(&ran.stdout, "the agent was denied");
    assert_has(&ran.stdout, "Nothing changed");
}

#[test]
fn a_dropped_flag_is_a_setup_failure_that_a_config_can_mend() {
    let project = Project::new();
    let refuse = r#"note calls
        case "$*" in *--verbose*) echo "error: unknown option '--verbose'" >&2; exit 1;; esac"#;
    project.program("claude", &format!("{refuse}\n{}", replay("claude", "text")));
    let workflow = r#"
phases:
  a:
    agent: claude
    prompt: x
    retries: 2
"#;
    let run = project.run(workflow, 1);
    let error = &run["phases"]["a"]["error"];
    for words in ["setup:", "--verbose", "harnesses.claude.args"] {
        assert_has(error, words);
    }
    assert_eq!(project.lines("calls").len(), 1);

    let config = r#"
harnesses:
  claude:
    args:
      always: [-p]
"#;
    project.write("../state/config.yaml", config);
    project.flow(&["resume"]).exits(0);
}

#[test]
fn claudes_running_total_of_cost_is_not_counted_twice() {
    let project = Project::new();
    let first = claude_result("one", "100");
    let second = claude_result("two", "150");
    let script = format!("session=s; {}", if_resumed("--resume", &second, &first));
    let workflow = r#"
phases:
  a:
    prompt: x
  b:
    needs: a
    continue: a
    prompt: y
"#;
    let run = project.program("claude", &script).run(workflow, 0);
    assert_eq!(run["cost_usd"], 150.0);
    assert_eq!(run["phases"]["a"]["cost_usd"], 100.0);
    assert_eq!(run["phases"]["b"]["cost_usd"], 50.0);
}

#[test]
fn codexs_running_total_of_tokens_is_not_counted_twice() {
    let project = Project::new();
    let script = if_resumed(
        "resume",
        &replay("codex", "resume"),
        &replay("codex", "text"),
    );
    project.program("codex", &script);
    let workflow = r#"
phases:
  a:
    agent: codex
    prompt: x
  b:
    needs: a
    continue: a
    prompt: y
"#;
    project.run(workflow, 0);
    let calls = project.flow(&["logs", "--json"]).json();
    assert_eq!(calls[0]["input_tokens"], 100);
    assert_eq!(calls[1]["input_tokens"], 100);
}

#[test]
fn two_phases_that_continue_one_never_see_each_others_turns() {
    let project = Project::new();
    let script = r#"session=$FLOW_PHASE; note $FLOW_PHASE "$PWD $* $(cat | tr '\n' ' ')""#;
    project.program(
        "claude",
        &format!("{script}\n{}", claude_result("reply-of-'$session'", "0")),
    );
    let workflow = r#"
phases:
  root:
    prompt: first-words
  other:
    needs: root
    run: "true"
  left:
    needs: other
    continue: root
    prompt: left-words
  right:
    needs: left
    continue: root
    prompt: right-words
"#;
    project.run(workflow, 0);
    let root = project.note("root");
    let left = project.note("left");
    let right = project.note("right");
    assert_has(&left, "--resume root left-words");
    assert_eq!(root.split(' ').next(), left.split(' ').next());
    assert!(right.contains("first-words"), "{right}");
    assert!(right.contains("reply-of-root"), "{right}");
    assert!(!right.contains("--resume"), "{right}");
    assert!(!right.contains("left"), "{right}");
}

#[test]
fn a_conversation_that_is_gone_is_retold() {
    let project = Project::new();
    let session_is_gone = replay("claude", "resume-unknown-id");
    let script = if_resumed("--resume", &session_is_gone, &replay("claude", "text"));
    project.program("claude", &script);
    let workflow = r#"
phases:
  a:
    prompt: 'turn {{iteration}};'
    continue: a
    repeat:
      until: iteration == 2
      max: 2
"#;
    project.run(workflow, 0);
    let calls = project.lines("args");
    let resumes: Vec<_> = calls.iter().map(|args| args.contains("--resume")).collect();
    assert_eq!(resumes, [false, true, false]);
    assert_has(project.note("prompts"), "<request>\nturn 1;\n</request>");
}

#[test]
fn model_effort_and_access_become_each_clis_flags() {
    for (cli, read, write) in [
        (
            "claude",
            "--model m --effort high --tools=Read,Glob,Grep",
            "acceptEdits",
        ),
        (
            "codex",
            "-m m -c model_reasoning_effort=high -s read-only -",
            "-s workspace-write",
        ),
        ("gemini", "-m m --approval-mode default --policy", "yolo"),
        (
            "opencode",
            r#"{"edit":"deny","bash":"deny"} run"#,
            "--title flow",
        ),
        ("kimi", "-m m --agent-file=", "stream-json -p x"),
        (
            "pi",
            "--model m --thinking high --tools read,grep,find,ls",
            "--mode json",
        ),
    ] {
        let project = Project::new();
        let script = format!(
            "set -- $OPENCODE_PERMISSION \"$@\"\n{}",
            replay(cli, "text")
        );
        project.program(cli, &script);
        let workflow = format!(
            r#"
phases:
  a:
    agent:
      model: '{cli}:m:high'
      access: read
    prompt: x
  b:
    needs: a
    prompt: x
"#
        );
        project.run(&workflow, 0);
        let args = project.lines("args");
        assert_has(&args[0], read);
        assert!(args[1].contains(write), "{args:?}");
        assert!(!args[1].contains("deny"), "{args:?}");
    }
}

#[test]
fn a_chain_moves_on_from_a_clean_start_and_says_so() {
    let project = Project::new();
    project
        .program(
            "codex",
            &format!("touch half\n{}", replay("codex", "http-401")),
        )
        .agent("bot", "touch whole; echo ok");
    let workflow = r#"
phases:
  a:
    agent: [gemini, codex, bot]
    prompt: x
"#;
    project.workflow(workflow);
    let run = project
        .flow(&["run", "--json"])
        .exits(0)
        .says("bot took over from codex (auth)")
        .says("codex login")
        .json();
    assert_eq!(project.files(&run["branch"]), ["whole"]);
    assert_eq!(run["calls"], 2);
    assert!(project.keeps("half"));
}

#[test]
fn a_transient_failure_is_tried_again_from_its_own_files() {
    let project = Project::new();
    let script = "[ -e half ] || { touch half; echo 'the moon is out' >&2; exit 1; }
        echo 'rate limit 429 is just prose'";
    project.agent("bot", script);
    let workflow = r#"
harnesses:
  bot:
    errors:
      - match: moon is (in|out)
        kind: transient
phases:
  a:
    agent: bot
    prompt: x
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["calls"], 2);
    assert_has(project.note("bot.1.prompt"), "cut short");
}

/// A project whose `wf/w.yaml` defines a harness that runs a script beside that file.
fn with_own_harness() -> Project {
    let project = Project::new();
    project
        .program("real", r#"echo "$* $KEPT ${DROPPED:-unset}""#)
        .agent("other", "echo other");
    std::fs::create_dir(project.dir.join("wf")).unwrap();
    std::fs::copy(
        project.root.join("bin/real"),
        project.dir.join("wf/agent.sh"),
    )
    .unwrap();
    let workflow = r#"
harnesses:
  mine:
    command: [./agent.sh, --model, "{{model}}", "{{prompt}}"]
    env:
      KEPT: a
  derived:
    extends: mine
    env:
      KEPT: b
    unset_env: DROPPED
agents:
  coder: "derived:big"
phases:
  a:
    agent: coder
    prompt: hi
"#;
    project.write("wf/w.yaml", workflow);
    project
}

#[test]
fn an_own_harness_is_relative_to_its_file_and_can_be_extended() {
    let project = with_own_harness();
    let ran = flow_with_env(&project, "DROPPED", "set", &["run", "wf/w.yaml", "--json"]);
    let run = ran.exits(0).json();
    assert_eq!(run["phases"]["a"]["output"], "--model big hi b unset");
}

#[test]
fn an_agent_can_be_rebound_on_the_command_line() {
    let project = with_own_harness();
    let args = ["run", "wf/w.yaml", "--json", "--agent", "coder=other"];
    let run = project.flow(&args).exits(0).json();
    assert_eq!(run["phases"]["a"]["output"], "other");
}

#[test]
fn an_output_schema_with_optional_fields_works_on_every_harness() {
    let project = Project::new();
    let clis = ["claude", "codex", "gemini", "opencode", "kimi", "pi"];
    for cli in clis {
        let transcript = format!("{ROOT}/tests/transcripts/{cli}/tool-call.stdout");
        let reply_with_json = r#"sed 's/Wrote made.txt\./{\\"n\\": 1}/g'"#;
        project.program(
            cli,
            &format!(r#"note args "$@"; {reply_with_json} {transcript}"#),
        );
    }
    let mut workflow = "phases:".to_owned();
    for cli in clis {
        workflow += &format!(
            r#"
  {cli}:
    agent: {cli}
    prompt: x
    output_schema:
      type: object
      required: [n]
      properties:
        n:
          type: integer
        note:
          type: string
"#
        );
    }
    let run = project.run(&workflow, 0);
    for cli in clis {
        assert_eq!(run["phases"][cli]["output"], json!({ "n": 1 }));
    }
    assert!(!project.note("args").contains("-schema"));
}

#[test]
fn doctor_says_what_is_installed() {
    let project = Project::without_git();
    project.program("codex", "true");
    project
        .flow(&["doctor"])
        .exits(0)
        .says("npm install -g @anthropic-ai/claude-code")
        .says("`auto` is codex");
    let found = project.flow(&["doctor", "--json"]).json();
    assert_eq!(found["harnesses"][0]["installed"], false);
    assert_eq!(found["harnesses"][1]["installed"], true);
}

#[test]
fn doctor_shows_where_the_config_has_a_mistake() {
    let project = Project::without_git();
    std::fs::write(project.state.join("config.yaml"), "auto: [claud]").unwrap();
    project.flow(&["doctor"]).exits(2).says("config.yaml:1:8");
}

#[test]
fn the_hint_for_a_missing_pi_names_its_current_package() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    agent: pi
    prompt: x
"#;
    project.workflow(workflow);
    project
        .flow(&["run"])
        .exits(2)
        .says("@earendil-works/pi-coding-agent");
}
