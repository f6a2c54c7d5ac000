//! Secrets: masked wherever flow shows or passes on text, and kept out of every branch.

use std::fs;

use serde_json::Value;

use crate::helpers::{flow_with_env, set_git_identity, state_contains};
use crate::support::*;

const KEY: &str = "sk-live-4f9a8b7c6d5e4f3a2b1c";

const WORKFLOW: &str = r#"
phases:
  work:
    agent: bot
    prompt: Work.
    review: { candidates: [judge] }
"#;

/// A project whose ignored `.env` is copied into worktrees. Its agent runs `script`, with the
/// variables of that file set.
fn with_env_file(script: &str) -> Project {
    let project = Project::new();
    set_git_identity(&project);
    project.project_file("workspace: { copy: [.env] }");
    project.write(".gitignore", ".env\n").commit();
    project.write(
        ".env",
        format!("STRIPE_KEY={KEY}\nDB_PASSWORD=hunter2hunter2\n"),
    );
    project.agent("judge", APPROVE);
    project.agent(
        "bot",
        &format!("note turns $FLOW_ROUND\n. ./.env\n{script}\necho Done."),
    );
    project
}

/// Every commit that any branch leads to, with its message and its patch.
fn history(project: &Project) -> String {
    project.git(&["log", "--branches", "--patch", "--text", "-m"])
}

#[track_caller]
fn assert_lacks(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(!text.contains(words), "found {words:?} in:\n{text}");
}

/// All that flow shows of the latest run, in a process whose environment has no secret.
#[track_caller]
fn assert_no_view_shows(project: &Project, words: &str) {
    for command in [
        "view",
        "view --json",
        "list --json",
        "logs",
        "logs --raw",
        "events",
        "monitor --once",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        project.flow(&args).omits(words);
    }
}

#[test]
fn a_key_that_is_removed_in_round_two_is_in_no_branch_log_or_prompt() {
    let script = r#"echo "I used $STRIPE_KEY"
        if [ $FLOW_ROUND = 1 ]; then echo "key = $STRIPE_KEY" >config; else echo 'key = env' >config; fi"#;
    let project = with_env_file(script);
    project.on_github().workflow(WORKFLOW);
    let ran = project.flow(&["run", "--json", "--land", "pr"]);
    let run = ran.exits(0).omits(KEY).json();
    assert_eq!(project.show(&run["branch"], "config"), "key = env");
    assert_lacks(history(&project), KEY);
    let pushed = ["--git-dir", "../remote.git", "log", "--all", "--patch"];
    assert_lacks(project.git(&pushed), KEY);
    assert_has(
        project.note("bot.2.prompt"),
        "config holds the secret STRIPE_KEY",
    );
    assert_has(project.note("judge.2.prompt"), "I used [masked:STRIPE_KEY]");
    assert_no_view_shows(&project, KEY);
}

#[test]
fn a_key_that_stays_fails_the_phase_whatever_is_allowed() {
    let project = with_env_file("printf '\\0%s' $STRIPE_KEY >data.bin");
    project.workflow(WORKFLOW);
    let ran = project.flow(&["run", "--allow", "**"]).exits(1);
    ran.says("data.bin holds the secret STRIPE_KEY")
        .says("\"!STRIPE_KEY\"");
    assert_lacks(history(&project), KEY);

    project.project_file("workspace: { copy: [.env] }\nsecrets: ['!STRIPE_KEY']");
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.lines("turns").len(), 3);
}

#[test]
fn a_key_in_an_agents_own_earlier_commit_or_message_is_left_out_of_the_history() {
    for script in [
        "echo $STRIPE_KEY >config; git add -A; git commit -qm Try; echo env >config",
        "echo env >config; git add -A; git commit -qm \"Use $STRIPE_KEY\"",
    ] {
        let project = with_env_file(script);
        let run = project.run(WORKFLOW, 0);
        assert_eq!(project.show(&run["branch"], "config"), "env");
        assert_lacks(history(&project), KEY);
        assert_eq!(project.lines("turns"), ["1"]);
    }
}

#[test]
fn a_loop_does_not_go_on_from_a_commit_that_holds_a_key() {
    let script =
        r#"case $prompt in *first*) echo $STRIPE_KEY >config ;; *) echo env >config ;; esac"#;
    let project = with_env_file(script);
    let workflow = r#"
phases:
  work:
    agent: bot
    prompt: "{{#if previous}}again{{else}}first{{/if}}"
    max_rounds: 1
    repeat: { until: phases.work.status == 'succeeded', max: 2 }
"#;
    project.run(workflow, 0);
    assert_lacks(history(&project), KEY);
}

#[test]
fn a_short_guess_is_masked_but_may_be_committed() {
    let project = with_env_file("echo DB_PASSWORD=$DB_PASSWORD >.env.example");
    project.run(WORKFLOW, 0);
    assert_has(
        project.note("judge.1.prompt"),
        "+DB_PASSWORD=[masked:DB_PASSWORD]",
    );
}

#[test]
fn a_value_that_the_base_commit_holds_is_no_secret() {
    let project = with_env_file("echo $STRIPE_KEY >config");
    project.write(".env.example", KEY).commit();
    project.run(WORKFLOW, 0);
    assert_has(project.note("judge.1.prompt"), &format!("+{KEY}"));
}

#[test]
fn a_key_is_found_in_an_env_file_as_windows_saves_it() {
    let project = with_env_file("");
    project.agent("bot", &format!("echo {KEY} >config; echo Done."));
    let text = format!("\u{feff}export STRIPE_KEY=\"{KEY}\" # live\r\n");
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    project.write(".env", utf16).run(WORKFLOW, 1);
}

fn run_with_token(project: &Project, args: &[&str]) -> Ran {
    flow_with_env(project, "NPM_TOKEN", KEY, args)
}

#[test]
fn a_secret_that_is_printed_in_pieces_is_masked_and_is_not_stored() {
    let project = Project::new();
    project.agent("bot", "touch work; echo Done.");
    project.workflow(
        r#"
secrets: [NPM_TOKEN]
phases:
  a:
    agent: bot
    prompt: x
    check: printf 'token %s' "${NPM_TOKEN:0:9}"; await printed; echo "${NPM_TOKEN:9}"
"#,
    );
    let mut command = project.command(FLOW);
    let running = Running::start(command.env("NPM_TOKEN", KEY).arg("run"));
    let logs = || project.flow(&["logs"]).stdout;
    wait_until("the first piece", || logs().contains("token"));
    project.sign("printed");
    running.finish().exits(0);
    assert_has(logs(), "token [masked:NPM_TOKEN]");
    assert!(!state_contains(&project, KEY));
}

#[test]
fn later_phases_get_an_output_whole_even_after_a_resume_without_the_variable() {
    let project = Project::new();
    project.agent("bot", "echo Done.");
    project.workflow(
        r#"
secrets: [NPM_TOKEN]
notify: cat >"$NOTES/notified"
phases:
  print: { run: echo "$NPM_TOKEN" }
  wait: { needs: print, ask: "Go on with {{phases.print.output}}?" }
  command:
    needs: wait
    env: { GIVEN: "{{phases.print.output}}" }
    run: note given "$GIVEN"
  agent: { needs: wait, agent: bot, prompt: "Use {{phases.print.output}}" }
outputs: { token: phases.print.output }
"#,
    );
    run_with_token(&project, &["run"]).exits(3).omits(KEY);
    let answered = project.flow(&["answer", "wait", "yes", "--json"]);
    let run: Value = answered.exits(0).omits(KEY).json();
    assert_eq!(run["outputs"]["token"], "[masked:NPM_TOKEN]");
    assert_eq!(project.lines("given"), [KEY]);
    assert_eq!(project.note("bot.1.prompt"), format!("Use {KEY}"));
    assert_lacks(project.note("notified"), KEY);
    assert_no_view_shows(&project, KEY);
}

#[test]
fn a_declared_secret_is_masked_in_the_reason_of_a_failed_run() {
    let project = Project::new();
    project.workflow(
        r#"
inputs: { token: {} }
secrets: [TOKEN]
phases:
  deploy:
    env: { TOKEN: "{{inputs.token}}" }
    run: echo "refused $TOKEN"; false
"#,
    );
    let ran = project.flow(&["run", &format!("token={KEY}")]).exits(1);
    ran.says("refused [masked:TOKEN]").omits(KEY);
    assert_no_view_shows(&project, KEY);
}

#[test]
fn a_harnesss_api_key_is_a_secret_without_being_listed() {
    let project = Project::new();
    project.agent("bot", "echo $ANTHROPIC_API_KEY >config; echo Done.");
    project.workflow("phases: { a: { agent: bot, prompt: x, max_rounds: 1 } }");
    let ran = flow_with_env(&project, "ANTHROPIC_API_KEY", KEY, &["run"]);
    ran.exits(1)
        .says("config holds the secret ANTHROPIC_API_KEY");
}

#[test]
fn cleaning_a_run_up_forgets_its_secrets() {
    let project = Project::new();
    project.workflow("secrets: [NPM_TOKEN]\nphases: { a: { run: echo $NPM_TOKEN } }");
    let run = run_with_token(&project, &["run", "--json"]).exits(0).json();
    let id = run["id"].as_str().unwrap();
    project.flow(&["cleanup", id]).exits(0);
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let count = journal.query_row("SELECT count(*) FROM secrets", [], |row| row.get(0));
    assert_eq!(count, Ok(0));
    assert!(fs::metadata(project.state.join("runs").join(id)).is_err());
}

#[test]
fn an_exemption_without_its_quotes_is_a_mistake() {
    let project = Project::new();
    for list in ["[!PUBLIC_KEY]", "\n  - !PUBLIC_KEY\n  - OTHER"] {
        project.project_file(&format!("secrets: {list}"));
        project.flow(&["validate"]).exits(2).says("quote");
    }
}
