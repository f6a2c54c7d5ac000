//! The processes of a call: their time limits, input, output and environment, and how they end.

use crate::helpers::{flow_with_env, state_contains};
use crate::support::*;

const ONE_AGENT: &str = r#"
phases:
  a:
    agent: bot
    prompt: x
"#;

#[test]
fn an_error_on_stderr_with_exit_0_is_a_failed_call() {
    let project = Project::new();
    project
        .agent("bot", "echo 'it broke' >&2")
        .program("claude", "echo 'it broke' >&2");
    for agent in ["bot", "claude"] {
        let run = project.run(&ONE_AGENT.replace("bot", agent), 1);
        assert_has(
            &run["phases"]["a"]["error"],
            "no_answer: it exited without an answer: it broke",
        );
    }
}

#[test]
fn a_silent_agent_times_out_and_its_work_is_kept() {
    let project = Project::new();
    project.agent("bot", "touch partial; trap '' TERM; await never");
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
    idle_timeout: 1s
"#;
    let run = project.run(workflow, 1);
    assert_has(
        &run["phases"]["a"]["error"],
        "timeout: it printed nothing for 1s",
    );
    assert!(project.keeps("partial"));
    assert!(run["branch"].is_null());
    assert!(project.processes().is_empty());
}

#[test]
fn output_puts_off_the_idle_limit_but_not_the_timeout() {
    let workflow = r#"
phases:
  a:
    run: 'while :; do echo; sleep 0.05; done'
    idle_timeout: 1500ms
    timeout: 2
"#;
    let run = Project::new().run(workflow, 1);
    assert_has(
        &run["phases"]["a"]["error"],
        "timeout: it was still running after 2s",
    );
}

#[test]
fn time_in_the_queue_does_not_count() {
    let workflow = r#"
concurrency:
  commands: 1
phases:
  slow:
    run: await never
    timeout: 2s
    allow_failure: true
  quick:
    run: 'true'
    timeout: 1s
"#;
    assert_eq!(
        statuses(&Project::new().run(workflow, 0)),
        "slow=failed quick=succeeded"
    );
}

#[test]
fn a_cli_that_stays_after_its_closing_event_is_ended_and_succeeds() {
    let project = Project::new();
    project.program(
        "claude",
        &format!("cat {ROOT}/tests/transcripts/claude/text.stdout; await never"),
    );
    project.run(&ONE_AGENT.replace("bot", "claude"), 0);
    assert!(project.processes().is_empty());
}

#[test]
fn an_open_stdin_and_a_flood_of_stderr_hang_nothing() {
    let project = Project::new();
    project.agent("bot", "cat; yes noise | head -c 30000000 >&2; echo fine");
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
  b:
    run: cat
"#;
    project.workflow(workflow);
    let running = Running::start(
        project
            .command(FLOW)
            .args(["run", "--json"])
            .stdin(std::process::Stdio::piped()),
    );
    let run = running.finish().exits(0).json();
    assert_eq!(run["phases"]["a"]["output"], "fine");
    assert!(run["phases"]["a"]["stderr"].as_str().unwrap().len() < 10_000);
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "needs setsid, and a subreaper to find a child with no environment"
)]
fn a_child_that_called_setsid_is_gone_when_the_call_ends() {
    let project = Project::new();
    project.program("stray", "trap '' TERM; note stray $$; await never");
    project.agent(
        "bot",
        "(setsid env -i PATH=$PATH NOTES=$NOTES stray &); await stray; echo done",
    );
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
  b:
    needs: a
    run: '! kill -0 $(cat $NOTES/stray)'
"#;
    project.run(workflow, 0);
    assert!(project.processes().is_empty());
}

#[test]
fn a_300_kb_prompt_arrives_whole() {
    let project = Project::new();
    let prompt = format!("-start {} end", "é".repeat(150_000));
    project.write("big.md", &prompt).agent("bot", "echo ok");
    // kimi takes only argv, so it is told of a file.
    let read_named_file = r#"for last; do :; done
        cat "$(echo "$last" | sed 's/.*in the file \(.*\)\. Read.*/\1/')" >$NOTES/kimi"#;
    project.program(
        "kimi",
        &format!("{read_named_file}\ncat {ROOT}/tests/transcripts/kimi/text.stdout"),
    );
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt_file: big.md
  b:
    agent: kimi
    prompt_file: big.md
"#;
    project.run(workflow, 0);
    assert!(project.note("bot.1.prompt") == prompt);
    assert!(project.note("kimi") == prompt);
}

#[test]
fn nothing_leaks_in_from_a_git_hook_or_an_outer_agent() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: [env]
  b:
    run: 'touch new; git add new; git rev-parse --show-toplevel'
"#;
    project.workflow(workflow);
    let mut command = project.command(FLOW);
    command
        .env("GIT_DIR", project.dir.join(".git"))
        .env("GIT_INDEX_FILE", project.dir.join(".git/index"));
    command
        .env("GIT_WORK_TREE", &project.dir)
        .env("PWD", &project.dir)
        .env("CLAUDECODE", "1")
        .env("GEMINI_CLI", "1");
    command.env("CLAUDE_CODE_USE_BEDROCK", "a-private-value");
    let run = Running::start(command.args(["run", "--json"]))
        .finish()
        .exits(0)
        .json();
    let env = run["phases"]["a"]["output"].as_str().unwrap();
    for name in [
        "GIT_DIR",
        "GIT_INDEX_FILE",
        "GIT_WORK_TREE",
        "CLAUDECODE",
        "GEMINI_CLI",
    ] {
        assert!(!env.contains(name), "{name} leaked");
    }
    assert_has(env, "CLAUDE_CODE_USE_BEDROCK=");
    assert_has(env, &format!("PWD={}/worktrees/", project.state.display()));
    assert_has(&run["phases"]["b"]["output"], "/worktrees/");
    assert_eq!(project.git(&["status", "--porcelain"]), "?? flow.yaml");
}

#[test]
fn inherited_values_are_never_stored() {
    let project = Project::new();
    project
        .agent("bot", r#"[ -n "$API_KEY" ] && echo ok"#)
        .workflow(ONE_AGENT);
    flow_with_env(&project, "API_KEY", "sk-very-private", &["run"]).exits(0);
    assert!(state_contains(&project, "FLOW_ROLE"));
    assert!(!state_contains(&project, "sk-very-private"));
}

#[test]
fn an_output_over_the_limit_is_refused_by_name() {
    let workflow = r#"
phases:
  a:
    run: yes
"#;
    let run = Project::new().run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "over the limit of 16 MiB");
}

#[test]
fn a_program_that_does_not_exist_fails_with_its_name() {
    let workflow = r#"
phases:
  gone:
    run: [no-such-program]
"#;
    let run = Project::new().run(workflow, 1);
    assert_has(
        &run["phases"]["gone"]["error"],
        "cannot run `no-such-program`",
    );
}

#[test]
fn a_variable_too_long_to_start_a_program_with_suggests_stdin() {
    let workflow = r#"
phases:
  big:
    run: "yes | head -c 3000000 || true"
  long:
    needs: big
    env:
      X: "{{phases.big.output}}"
    run: "true"
"#;
    let run = Project::new().run(workflow, 1);
    assert_has(&run["phases"]["long"]["error"], "through `stdin`");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn the_process_that_starts_keepers_is_replaced_if_it_is_killed() {
    let kill = "read -r _ _ _ parent _ </proc/$PPID/stat; grep -q __keeper /proc/$parent/cmdline || exit 1; \
                kill -9 $parent; until grep -q ') Z' /proc/$parent/stat; do sleep 0.01; done";
    // One of the two later calls needs a new keeper.
    let workflow = format!(
        r#"
phases:
  a:
    run: {kill}
  b: {{ needs: a, run: touch $NOTES/b; await c }}
  c: {{ needs: a, run: touch $NOTES/c; await b }}
concurrency: {{ commands: 2 }}
"#
    );
    Project::new().run(&workflow, 0);
}

#[test]
fn a_keeper_takes_the_next_call_with_nothing_left_of_the_last() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: note keepers $PPID; setsid sleep 600 >/dev/null 2>&1 & note child $!
    env: { ONLY_FIRST: x }
  b:
    needs: a
    run: note keepers $PPID; test -z "$ONLY_FIRST" && ! kill -0 $(cat $NOTES/child)
"#;
    project.run(workflow, 0);
    let keepers = project.lines("keepers");
    assert_eq!(keepers[0], keepers[1]);
    project.await_no_processes();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_keeper_that_is_ended_between_calls_is_replaced() {
    let workflow = r#"
concurrency: { commands: 2 }
phases:
  first: { run: await started; note idle $PPID }
  held: { run: touch $NOTES/started; await ended }
  b: { needs: [first, held], run: touch $NOTES/b; await c }
  c: { needs: [first, held], run: touch $NOTES/c; await b }
"#;
    for number in [libc::SIGTERM, libc::SIGKILL] {
        let project = Project::new();
        let run = project.workflow(workflow).spawn(&["run"]);
        wait_until("the first call to end", || {
            run.stderr().contains("first: succeeded")
        });
        let idle: i32 = project.note("idle").trim().parse().unwrap();
        signal(idle, number);
        wait_until("its keeper to exit", || {
            !project.processes().contains(&idle)
        });
        project.sign("ended");
        run.finish().exits(0);
    }
}

#[test]
fn a_killed_keeper_fails_its_call_and_leaves_no_process() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'touch partial; kill -9 $PPID; await never'
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "keeper");
    assert!(project.keeps("partial"));
    project.await_no_processes();
}

/// Runs flow with a default state folder like that of macOS, whose path has a space.
fn with_spaced_default(project: &Project, args: &[&str]) -> Ran {
    let mut flow = project.command(FLOW);
    flow.env_remove("FLOW_HOME").env(
        "XDG_STATE_HOME",
        project.root.join("Library/Application Support"),
    );
    Running::start(flow.args(args)).finish()
}

#[test]
fn worktrees_have_no_space_in_their_path_where_the_default_state_folder_has_one() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: pwd -P
"#;
    project.workflow(workflow);
    let run = with_spaced_default(&project, &["run", "--json"])
        .exits(0)
        .json();
    let worktree = std::path::Path::new(run["phases"]["a"]["output"].as_str().unwrap());
    assert!(worktree.starts_with(&project.root), "{worktree:?}");
    assert!(!worktree.to_str().unwrap().contains(' '), "{worktree:?}");
    assert!(!worktree.exists());
}

#[test]
fn a_run_whose_worktree_is_inside_a_default_state_folder_with_a_space_resumes_there() {
    let mut project = Project::new();
    // Only the default state folder has its worktrees elsewhere, so this one holds its own.
    project.state = project.root.join("Library/Application Support/elsewhere");
    let workflow = r#"
phases:
  a:
    run: 'note dirs "$PWD"; touch made; await go'
"#;
    project.workflow(workflow);
    let engine = project.spawn(&["run"]);
    project.await_lines("dirs", 1);
    engine.signal(libc::SIGKILL);
    project.sign("go");
    project.await_no_processes();
    std::fs::rename(&project.state, project.state.with_file_name("flow")).unwrap();

    let run = with_spaced_default(&project, &["resume", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.files(&run["branch"]), ["made"]);
    assert_eq!(project.lines("dirs").len(), 1);
    assert_has(project.note("dirs"), "Application Support");
}

#[test]
fn a_detached_engine_and_its_keepers_know_where_to_log_a_panic() {
    let project = Project::new();
    let workflow = r#"
phases:
  look:
    run: note log "$__FLOW_PANIC_LOG"
"#;
    project
        .workflow(workflow)
        .flow(&["run", "--detach"])
        .exits(0);
    project.await_status("succeeded");
    assert_has(project.note("log"), "/panics");
}
