//! The built-in harnesses, with stand-ins that replay what the real CLIs printed.

use serde_json::json;

use crate::support::*;

/// A script that replays a transcript, after noting its arguments and its prompt.
fn replay(cli: &str, case: &str) -> String {
    let base = format!("{ROOT}/tests/transcripts/{cli}/{case}");
    format!(
        "note args \"$@\"; cat >>$NOTES/prompts; cat {base}.stdout; cat {base}.stderr >&2; exit $(cat {base}.exit)"
    )
}

fn claude_result(reply: &str, total_cost: &str) -> String {
    format!(
        r#"echo '{{"type":"result","is_error":false,"session_id":"'$session'","result":"{reply}","total_cost_usd":{total_cost}}}'"#
    )
}

#[test]
fn denied_writes_are_shown_and_the_summary_says_that_nothing_changed() {
    let project = Project::new();
    project
        .program("claude", &replay("claude", "tool-denied"))
        .workflow("phases: {a: {prompt: x}}");
    let ran = project.flow(&["run"]).exits(0);
    assert_has(&ran.stdout, "the agent was denied");
    assert_has(&ran.stdout, "Nothing changed");
}

#[test]
fn a_dropped_flag_is_a_setup_failure_that_a_config_can_mend() {
    let project = Project::new();
    let refuse = r#"note calls; case "$*" in *--verbose*) echo "error: unknown option '--verbose'" >&2; exit 1;; esac"#;
    project.program("claude", &format!("{refuse}\n{}", replay("claude", "text")));
    let error = &project.run("phases: {a: {agent: claude, prompt: x, retries: 2}}", 1)["phases"]["a"]
        ["error"];
    ["setup:", "--verbose", "harnesses.claude.args"]
        .into_iter()
        .for_each(|words| assert_has(error, words));
    assert_eq!(project.lines("calls").len(), 1);

    std::fs::write(
        project.state.join("config.yaml"),
        "harnesses: {claude: {args: {always: [-p]}}}",
    )
    .unwrap();
    project.flow(&["resume"]).exits(0);
}

#[test]
fn running_totals_are_not_counted_twice() {
    let project = Project::new();
    let script = format!(
        "session=s; case \"$*\" in *--resume*) {};; *) {};; esac",
        claude_result("two", "150"),
        claude_result("one", "100")
    );
    let run = project.program("claude", &script).run(
        "phases: {a: {prompt: x}, b: {needs: a, continue: a, prompt: y}}",
        0,
    );
    assert_eq!(
        [
            &run["cost_usd"],
            &run["phases"]["a"]["cost_usd"],
            &run["phases"]["b"]["cost_usd"]
        ],
        [100.0 + 50.0, 100.0, 50.0]
    );

    project.program(
        "codex",
        &format!(
            "case \"$*\" in *resume*) {};; *) {};; esac",
            replay("codex", "resume"),
            replay("codex", "text")
        ),
    );
    project.run(
        "phases: {a: {agent: codex, prompt: x}, b: {needs: a, continue: a, prompt: y}}",
        0,
    );
    let calls = project.flow(&["logs", "--json"]).json();
    assert_eq!(
        [&calls[0]["input_tokens"], &calls[1]["input_tokens"]],
        [100, 100]
    );
}

#[test]
fn two_phases_that_continue_one_never_see_each_others_turns() {
    let project = Project::new();
    let script = r#"session=$FLOW_PHASE; note $FLOW_PHASE "$PWD $* $(cat | tr '\n' ' ')""#;
    project.program(
        "claude",
        &format!("{script}\n{}", claude_result("reply-of-'$session'", "0")),
    );
    project.run(
        r#"
phases:
  root: { prompt: first-words }
  other: { needs: root, run: "true" }
  left: { needs: other, continue: root, prompt: left-words }
  right: { needs: left, continue: root, prompt: right-words }
"#,
        0,
    );
    let (root, left, right) = (
        project.note("root"),
        project.note("left"),
        project.note("right"),
    );
    assert_has(&left, "--resume root left-words");
    assert_eq!(root.split(' ').next(), left.split(' ').next());
    assert!(
        right.contains("first-words")
            && right.contains("reply-of-root")
            && !right.contains("--resume")
            && !right.contains("left"),
        "{right}"
    );
}

#[test]
fn a_conversation_that_is_gone_is_retold() {
    let project = Project::new();
    project.program(
        "claude",
        &format!(
            "case \"$*\" in *--resume*) {};; *) {};; esac",
            replay("claude", "resume-unknown-id"),
            replay("claude", "text")
        ),
    );
    project
        .run("phases: {a: {prompt: 'turn {{iteration}};', continue: a, repeat: {until: iteration == 2, max: 2}}}", 0);
    assert_eq!(
        project
            .lines("args")
            .iter()
            .map(|args| args.contains("--resume"))
            .collect::<Vec<_>>(),
        [false, true, false]
    );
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
        project.program(
            cli,
            &format!(
                "set -- $OPENCODE_PERMISSION \"$@\"\n{}",
                replay(cli, "text")
            ),
        );
        project.run(&format!("phases: {{a: {{agent: {{model: '{cli}:m:high', access: read}}, prompt: x}}, b: {{needs: a, prompt: x}}}}"), 0);
        let args = project.lines("args");
        assert_has(&args[0], read);
        assert!(
            args[1].contains(write) && !args[1].contains("deny"),
            "{args:?}"
        );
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
    project.workflow("phases: {a: {agent: [gemini, codex, bot], prompt: x}}");
    let run = project
        .flow(&["run", "--json"])
        .exits(0)
        .says("bot took over from codex (auth)")
        .says("codex login")
        .json();
    assert_eq!(
        (project.files(&run["branch"]), &run["calls"]),
        (vec!["whole".to_owned()], &json!(2))
    );
    assert!(project.keeps("half"));
}

#[test]
fn a_transient_failure_is_tried_again_from_its_own_files() {
    let project = Project::new();
    project.agent(
        "bot",
        "[ -e half ] || { touch half; echo 'the moon is out' >&2; exit 1; }; echo 'rate limit 429 is just prose'",
    );
    let yaml = "harnesses: {bot: {errors: [{match: moon is (in|out), kind: transient}]}}\nphases: {a: {agent: bot, prompt: x}}";
    assert_eq!(project.run(yaml, 0)["calls"], 2);
    assert_has(project.note("bot.1.prompt"), "cut short");
}

#[test]
fn own_harnesses_are_relative_to_their_file_and_can_be_rebound() {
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
    project.write(
        "wf/w.yaml",
        r#"
harnesses:
  mine: { command: [./agent.sh, --model, "{{model}}", "{{prompt}}"], env: { KEPT: a } }
  derived: { extends: mine, env: { KEPT: b }, unset_env: DROPPED }
agents: { coder: "derived:big" }
phases: { a: { agent: coder, prompt: hi } }
"#,
    );
    let output = |args: &[&str]| {
        let ran = Running::start(
            project
                .command(FLOW)
                .env("DROPPED", "set")
                .args(["run", "wf/w.yaml", "--json"])
                .args(args),
        )
        .finish();
        ran.exits(0).json()["phases"]["a"]["output"].clone()
    };
    assert_eq!(output(&[]), "--model big hi b unset");
    assert_eq!(output(&["--agent", "coder=other"]), "other");
}

#[test]
fn an_output_schema_with_optional_fields_works_on_every_harness() {
    let project = Project::new();
    let clis = ["claude", "codex", "gemini", "opencode", "kimi", "pi"];
    for cli in clis {
        project.program(cli, &format!(r#"note args "$@"; sed 's/Wrote made.txt\./{{\\"n\\": 1}}/g' {ROOT}/tests/transcripts/{cli}/tool-call.stdout"#));
    }
    let schema =
        "{type: object, required: [n], properties: {n: {type: integer}, note: {type: string}}}";
    let phases: String = clis
        .iter()
        .map(|cli| format!("  {cli}: {{agent: {cli}, prompt: x, output_schema: {schema}}}\n"))
        .collect();
    let run = project.run(&format!("phases:\n{phases}"), 0);
    clis.iter()
        .for_each(|cli| assert_eq!(run["phases"][cli]["output"], json!({ "n": 1 })));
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
    assert_eq!(
        (
            &found["harnesses"][0]["installed"],
            &found["harnesses"][1]["installed"]
        ),
        (&json!(false), &json!(true))
    );
    std::fs::write(project.state.join("config.yaml"), "auto: [claud]").unwrap();
    project.flow(&["doctor"]).exits(2).says("config.yaml:1:8");
}
