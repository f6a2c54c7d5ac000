//! Calls that go through a real Temporal server to real `flow runner`s.

use serde_json::{Value, json};

use crate::helpers::{append_config, branch_tree, lines_starting_with};
use crate::pool::Pool;
use crate::support::*;

/// A swarm in which two tasks conflict, one depends on another, one is sent back by its reviewer,
/// and one waits for a sign.
const SWARM: &str = r#"
inputs:
  on:
    default: pool
phases:
  build:
    runs_on: '{{inputs.on}}'
    workers:
      - agent: bot
        count: 4
    queue:
      tasks:
        - id: left
          summary: Left
        - id: right
          summary: Right
        - id: slow
          summary: Slow
        - id: last
          summary: Last
          depends_on: slow
    check: '! grep -q "^<<<" shared'
    review:
      candidates: judge
"#;

fn swarm_project() -> Project {
    let project = Project::new();
    let work = format!(
        r#"note calls "$FLOW_TASK $FLOW_ROUND $RUNNER"
        case $FLOW_TASK in
          left | right)
            if grep -q '^<<<' shared; then
              {RESOLVE}
            else
              echo $FLOW_TASK >>shared; sort -o shared shared
            fi ;;
          slow) note slow "$RUNNER"; echo working; await go; echo $FLOW_ROUND >slow ;;
          last) cat slow >last ;;
        esac
        [ ! -e "$NOTES/verbose" ] || yes 'So many words.' | head -c 5000000; echo Done."#
    );
    let judge = format!(
        "[ $FLOW_TASK.$FLOW_ROUND = slow.1 ] && echo 'VERDICT: NEEDS_CHANGES' || {APPROVE}"
    );
    project
        .agent("bot", &work)
        .agent("judge", &judge)
        .write("shared", "")
        .workflow(SWARM)
        .commit();
    project
}

/// Checks that a run left nothing on the remote, and made the tree that the swarm makes locally.
#[track_caller]
fn assert_as_local(project: &Project, pool: &Pool, run: &Value) {
    assert_eq!(run["status"].as_str(), Some("succeeded"));
    assert_eq!(pool.refs(), "");
    assert_eq!(project.show(&run["branch"], "shared"), "left\nright");
    assert_eq!(project.show(&run["branch"], "last"), "2");
    let local_run = project.flow(&["run", "on=local", "--json"]).exits(0).json();
    assert_eq!(branch_tree(project, run), branch_tree(project, &local_run));
}

/// How often a task's first round has been begun.
fn starts(project: &Project, task: &str) -> usize {
    lines_starting_with(project, "calls", &format!("{task} 1 ")).len()
}

/// Waits until a running flow has printed `words` on stderr.
#[track_caller]
fn await_stderr(running: &Running, words: &str) {
    wait_for(|| {
        let said = running.stderr();
        (!said.contains(words)).then_some(said)
    });
}

/// Starts the swarm, and gives the runner that the slow task is on once the engine knows it.
fn start_swarm(project: &Project) -> (Running, String) {
    let engine = project.spawn(&["run", "--json"]);
    project.await_lines("slow", 1);
    wait_until("the slow task's output", || {
        project.flow(&["logs"]).stdout.contains("working")
    });
    (engine, project.lines("slow").remove(0))
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_reviewed_swarm_on_two_runners_ends_as_it_does_here_even_with_replies_of_5_mb() {
    let project = swarm_project();
    let pool = Pool::started(&project);
    let runners = ["one", "two"].map(|name| pool.runner(name));
    project
        .flow(&["doctor", "--queue", "pool"])
        .exits(0)
        .says("takes refs")
        .says("bot, judge");
    project.sign("verbose");
    let (engine, runner) = start_swarm(&project);
    project
        .flow(&["monitor", "--once"])
        .says(&format!("bot on {runner}"));
    project.sign("go");
    let run = engine.finish().exits(0).json();
    project
        .flow(&["view"])
        .says("on one")
        .says("on two")
        .says("judge on");
    let log = project.flow(&["logs", "--raw", "--phase", "build/task[last]"]);
    assert!(log.stdout.len() > 5_000_000);
    for call in project.lines("calls") {
        assert!(call.ends_with(" one") || call.ends_with(" two"), "{call}");
    }
    assert_as_local(&project, &pool, &run);
    for (name, runner) in ["one", "two"].into_iter().zip(runners) {
        wait_until("the runner to clear up", || pool.leftovers(name) == 0);
        runner.signal(libc::SIGTERM).exits(0);
    }
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn when_a_runner_is_killed_in_mid_call_the_other_takes_over() {
    let project = swarm_project();
    let pool = Pool::started(&project);
    let [one, two] = ["one", "two"].map(|name| pool.runner(name));
    let (engine, runner) = start_swarm(&project);
    let (busy, _other) = if runner == "one" {
        (one, two)
    } else {
        (two, one)
    };
    busy.signal(libc::SIGKILL);
    project.await_lines("slow", 2);
    project.sign("go");
    let run = engine
        .finish()
        .exits(0)
        .says(&format!("its runner, {runner}, is gone"))
        .json();
    assert_as_local(&project, &pool, &run);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_runner_that_is_restarted_keeps_its_call() {
    let project = swarm_project();
    let pool = Pool::started(&project);
    let first = pool.runner_with("one", 4, &[]);
    let (engine, _) = start_swarm(&project);
    first.signal(libc::SIGKILL);
    let _second = pool.runner_with("one", 4, &[]);
    project.sign("go");
    let run = engine.finish().exits(0).json();
    assert_eq!(starts(&project, "slow"), 1);
    assert_as_local(&project, &pool, &run);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_killed_engine_is_resumed_and_repeats_no_call() {
    let project = swarm_project();
    let pool = Pool::started(&project);
    let _runners = ["one", "two"].map(|name| pool.runner(name));
    let (engine, _) = start_swarm(&project);
    engine.signal(libc::SIGKILL);
    project.sign("go");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(
        ["left", "right", "slow", "last"].map(|task| starts(&project, task)),
        [1; 4]
    );
    assert_as_local(&project, &pool, &run);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_server_that_restarts_with_or_without_its_database_repeats_no_running_call() {
    for keeps_database in [true, false] {
        let project = swarm_project();
        let pool = Pool::started(&project);
        let _runners = ["one", "two"].map(|name| pool.runner(name));
        let (engine, _) = start_swarm(&project);
        pool.kill_server();
        await_stderr(&engine, "cannot reach Temporal");
        if !keeps_database {
            pool.lose_database();
        }
        pool.start_server();
        wait_until("the other tasks to merge", || {
            project.flow(&["monitor", "--once"]).stdout.contains("2/4")
        });
        project.sign("go");
        let run = engine.finish().exits(0).json();
        assert_eq!(starts(&project, "slow"), 1);
        assert_as_local(&project, &pool, &run);
    }
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn each_fault_stops_the_run_with_its_cause_and_a_resume_goes_on() {
    let project = Project::new();
    let pool = Pool::of(&project);
    let workflow = r#"
phases:
  here:
    run: note ran here
  there:
    needs: here
    runs_on: pool
    run: note ran there; touch made
"#;
    project.workflow(workflow);
    project
        .flow(&["doctor"])
        .exits(1)
        .says("cannot reach Temporal");
    project
        .flow(&["runner", "--queue", "pool"])
        .exits(1)
        .says("cannot reach Temporal");
    project
        .flow(&["run"])
        .exits(4)
        .says(&format!("cannot reach Temporal at 127.0.0.1:{}", pool.port));
    pool.start_server();
    project
        .flow(&["resume"])
        .exits(4)
        .says("flow runner --queue pool");

    let other = pool.runner_with("old", 1, &[("__FLOW_VERSION", "0.0.1+1")]);
    project
        .flow(&["resume"])
        .exits(4)
        .says("the runner old refuses: it is flow 0.0.1+1");
    other.signal(libc::SIGTERM).exits(0);

    let _runner = pool.runner("one");
    pool.guard_remote("echo not today >&2; exit 1");
    project
        .flow(&["doctor"])
        .exits(1)
        .says("not today")
        .says("one answers");
    project
        .flow(&["resume"])
        .exits(4)
        .says("cannot push to")
        .says("not today");
    pool.guard_remote("! grep -q result");
    project
        .flow(&["resume"])
        .exits(4)
        .says("the runner one refuses: cannot push to");
    pool.guard_remote("true");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.lines("ran"), ["here", "there"]);
    assert_eq!(project.files(&run["branch"]), ["made"]);
    assert_eq!(pool.refs(), "");
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn the_workflows_own_files_travel_and_secrets_do_not() {
    let project = Project::new();
    project.agent("bot", "echo engine");
    let pool = Pool::started(&project);
    let config = project.read("../state/config.yaml");
    project.write(
        "../one/config.yaml",
        config.replace("[bot]", "[sh, -c, 'echo runner $TONE']"),
    );
    project.write(
        "../state/config.yaml",
        config.replace("[bot]", "[bot], env: {KEY: secret-of-config}"),
    );
    let _runner = pool.runner_with("one", 2, &[("TEMPORAL_GRPC_META_KEY", "secret-of-runner")]);
    project
        .write(".gitignore", "ignored\n")
        .write("ci/tracked", "tracked")
        .commit();
    project
        .write("copied", "secret-copied")
        .write("ignored", "secret-ignored")
        .write(".key", "secret-hidden");
    project
        .write("stray", "secret-stray")
        .write("ci/data/named", "named");
    project.program("../project/ci/own.sh", r#"cat "${0%/*}/tracked""#);
    project.git(&["init", "-q", "../lib"]);
    project
        .write("../lib/.gitignore", "token")
        .write("../lib/data/token", "secret-token");
    project
        .write("../lib/data/note", "outside")
        .write("../lib/other", "secret-outside");
    let called = r#"
phases:
  a:
    run: cat $FLOW_WORKFLOW_DIR/data/*
outputs:
  note: phases.a.output
"#;
    project.write("../lib/flow.yaml", called);
    let workflow = r#"
workspace:
  copy: copied
  setup: 'echo ready >ignored; [ -e copied ] || echo secret"-"made >copied'
defaults:
  runs_on: pool
harnesses:
  own:
    command: [./own.sh]
  mine:
    extends: bot
    env:
      TONE: loud
phases:
  own:
    agent: own
    prompt: x
  mine:
    agent: mine
    prompt: x
  call:
    uses: ../../lib/flow.yaml
  look:
    env:
      DECLARED: declared
    run: |
      cat "$FLOW_WORKFLOW_DIR/data/named" ignored; echo "$DECLARED$INHERITED$TEMPORAL_GRPC_META_KEY"
      cat $FLOW_WORKFLOW_DIR/../copied $FLOW_WORKFLOW_DIR/../ignored $FLOW_WORKFLOW_DIR/../.key 2>/dev/null || true
  here:
    runs_on: local
    run: 'cat copied; : $FLOW_WORKFLOW_DIR/../stray'
"#;
    project.write("ci/flow.yaml", workflow);
    let mut command = project.command(FLOW);
    let ran = Running::start(command.env("INHERITED", "secret-inherited").args([
        "run",
        "ci/flow.yaml",
        "--json",
    ]))
    .finish();
    let run = ran
        .exits(0)
        .says("stay on this machine")
        .says("on disk: ci/data/named, ci/own.sh")
        .json();
    let outputs: Value = run["phases"]
        .as_object()
        .unwrap()
        .values()
        .map(|phase| phase["output"].clone())
        .collect();
    assert_eq!(
        outputs,
        json!(["tracked", "runner loud", { "note": "outside" }, "namedready\ndeclared", "secret-copied"])
    );
    let sent = project.git(&[
        "-C",
        "../remote.git",
        "cat-file",
        "--batch-all-objects",
        "--batch",
    ]);
    assert!(sent.contains("DECLARED"), "{sent}");
    assert!(!sent.contains("secret-"), "{sent}");
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_conversation_stays_on_its_runner_and_is_retold_once_that_has_drained() {
    let project = Project::new();
    project.program(
        "claude",
        r#"case $* in *--resume*) how=resumes ;; *) how=begins ;; esac
        note calls "$FLOW_PHASE $RUNNER $how $(grep -c 'The first prompt')"; note dirs "$PWD"
        [ $FLOW_PHASE != b ] || await go
        echo '{"type": "result", "subtype": "success", "is_error": false, "result": "ok", "session_id": "s", "total_cost_usd": 0.25}'"#,
    );
    let pool = Pool::started(&project);
    let one = pool.runner("one");
    let workflow = r#"
defaults:
  runs_on: pool
phases:
  a:
    prompt: The first prompt
  ok:
    needs: a
    ask: Go?
  b:
    needs: ok
    continue: a
    prompt: x
  c:
    needs: b
    continue: b
    prompt: x
"#;
    project.workflow(workflow);
    let run = project.flow(&["run", "--json"]).exits(3).json();
    assert_eq!(run["cost_usd"], 0.25);
    let _two = pool.runner("two");
    let engine = project.spawn(&["answer", "ok", "yes"]);
    project.await_lines("calls", 2);
    signal(one.pid(), libc::SIGTERM);
    await_stderr(&one, "draining: 1 call");
    project.sign("go");
    one.finish().exits(0);
    engine.finish().exits(0);
    assert_eq!(
        project.lines("calls"),
        ["a one begins 1", "b one resumes 0", "c two begins 1"]
    );
    assert_eq!(project.lines("dirs")[0], project.lines("dirs")[1]);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_note_ends_a_call_on_a_runner_and_a_follow_up_goes_there_too() {
    let project = Project::new();
    project.agent(
        "bot",
        r#"note calls $RUNNER
        case $prompt in
          *the-change*) touch changed ;;
          *the-note*) touch noted ;;
          *) touch begun; note held; await never ;;
        esac; echo ok"#,
    );
    let pool = Pool::started(&project);
    let _runner = pool.runner("one");
    project.workflow("phases: { a: { runs_on: pool, agent: bot, prompt: x } }");
    let engine = project.spawn(&["run"]);
    project.await_lines("held", 1);
    project.flow(&["tell", "--now", "the-note"]).exits(0);
    engine.finish().exits(0);
    let run = project
        .flow(&["continue", "the-change", "--json"])
        .exits(0)
        .json();
    assert_eq!(project.files(&run["branch"]), ["begun", "changed", "noted"]);
    assert_eq!(project.lines("calls"), ["one", "one", "one"]);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn stop_and_kill_reach_a_runner_and_keep_its_work() {
    let project = Project::new();
    project.agent(
        "bot",
        "note calls $FLOW_MODEL; note pids $$; touch $FLOW_PHASE; await $FLOW_MODEL; echo ok",
    );
    let pool = Pool::started(&project);
    let _runner = pool.runner("one");
    let workflow = r#"
defaults:
  runs_on: pool
phases:
  a:
    agent: ['bot:x', 'bot:y']
    prompt: x
  b:
    needs: a
    agent: 'bot:z'
    prompt: x
"#;
    project.workflow(workflow);
    let has_ended = |call: usize| {
        !project
            .processes()
            .contains(&project.lines("pids")[call].parse().unwrap())
    };
    let engine = project.spawn(&["run"]);
    project.await_lines("pids", 1);
    project.flow(&["kill", "--call", "1"]).exits(0);
    project.await_lines("pids", 2);
    project
        .flow(&["stop"])
        .exits(0)
        .says("after 1 running call");
    project.sign("bot:y");
    engine.finish().exits(4);

    let engine = project.spawn(&["resume"]);
    project.await_lines("pids", 3);
    engine.signal(libc::SIGINT).exits(130);
    assert!(has_ended(0));
    assert!(has_ended(2));
    assert!(project.keeps("b"));

    let engine = project.spawn(&["resume"]);
    project.await_lines("pids", 4);
    engine.signal(libc::SIGKILL);
    project.flow(&["kill"]).exits(0);
    assert!(has_ended(3));
    project.sign("bot:z");
    project.flow(&["resume"]).exits(0);
    assert_eq!(
        project.lines("calls"),
        ["bot:x", "bot:y", "bot:z", "bot:z", "bot:z"]
    );
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_runner_takes_only_what_it_has_room_for_and_the_budget_holds() {
    let project = Project::new();
    let script = r#"note calls $RUNNER
        mkdir "$NOTES/busy-$RUNNER" || note overlaps x
        await go
        rmdir "$NOTES/busy-$RUNNER"
        echo ok"#;
    project.agent("bot", script);
    let pool = Pool::started(&project);
    let _runners = ["one", "two"].map(|name| pool.runner_with(name, 1, &[]));
    let workflow = r#"
budget:
  calls: 9
phases:
  a:
    for_each: lists.range(20)
    runs_on: pool
    agent: bot
    prompt: x
"#;
    project.workflow(workflow);
    let engine = project.spawn(&["run", "--json"]);
    project.await_lines("calls", 2);
    wait_until("a backlog", || {
        let shown = project.flow(&["monitor", "--once"]).stdout;
        shown.matches("waiting for a runner").count() == 4
    });
    project.sign("go");
    assert_eq!(engine.finish().exits(4).json()["calls"], 9);
    assert_eq!(project.lines("calls").len(), 9);
    assert_eq!(project.note("overlaps"), "");
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_runners_own_cool_downs_and_harnesses_decide_what_it_can_do() {
    let project = Project::new();
    project
        .agent(
            "spent",
            "note calls spent; echo 'You have hit your usage limit' >&2; exit 1",
        )
        .agent("bot", "echo ok");
    append_config(&project, "auto: [claude, bot]");
    let pool = Pool::started(&project);
    let _runner = pool.runner("one");
    let workflow = r#"
defaults:
  runs_on: pool
phases:
  a:
    agent: [codex, spent, bot]
    prompt: x
  b:
    needs: a
    agent: [spent, auto]
    prompt: x
"#;
    let run = project.run(workflow, 0);
    assert_eq!(project.lines("calls").len(), 1);
    assert_eq!(run["calls"], 3);
    project
        .flow(&["view"])
        .says("on one, codex is not installed")
        .says("cooling down")
        .omits("claude");
    project.flow(&["doctor"]).omits("cooling down");
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_runner_that_is_cooling_down_or_asleep_holds_up_no_other() {
    let project = Project::new();
    let script = "[ $RUNNER != spent ] || { echo 'You have hit your usage limit' >&2; exit 1; }
        sleep 1
        echo ok";
    project.agent("bot", script);
    let pool = Pool::started(&project);
    let asleep = pool.runner("asleep");
    let _runners = ["spent", "fresh"].map(|name| pool.runner_with(name, 1, &[]));
    signal(asleep.pid(), libc::SIGSTOP);
    let workflow = r#"
phases:
  a:
    for_each: lists.range(6)
    runs_on: pool
    agent: bot
    prompt: x
    wait_for_reset: 2m
"#;
    project.run(workflow, 0);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_call_in_flight_is_adopted_by_a_reload_without_its_queue() {
    let project = Project::new();
    let pool = Pool::started(&project);
    let _runner = pool.runner("one");
    let workflow = r#"
defaults:
  runs_on: pool
phases:
  a:
    run: note calls; await go
"#;
    let engine = project.workflow(workflow).spawn(&["run"]);
    project.await_lines("calls", 1);
    engine.signal(libc::SIGKILL);
    project.sign("go");
    project
        .workflow(&workflow.replace("pool", "local"))
        .flow(&["resume", "--reload"])
        .exits(0);
    assert_eq!(project.lines("calls").len(), 1);
    assert_eq!(pool.refs(), "");
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_run_whose_engine_and_deliveries_are_gone_can_still_be_killed_and_cleaned_up() {
    let project = Project::new();
    let pool = Pool::started(&project);
    let _runner = pool.runner("one");
    let workflow = r#"
phases:
  a:
    runs_on: pool
    run: 'note pids $$; await never'
"#;
    project.workflow(workflow);
    let engine = project.spawn(&["run"]);
    wait_until("the call to be taken", || {
        !project.note("pids").is_empty() && project.flow(&["view"]).stdout.contains("on one")
    });
    engine.signal(libc::SIGKILL);
    pool.kill_server();
    project
        .flow(&["kill"])
        .exits(1)
        .says("cannot reach Temporal");
    pool.lose_database();
    pool.start_server();
    project.flow(&["kill"]).exits(0);
    let call_pid = project.lines("pids")[0].parse().unwrap();
    assert!(!project.processes().contains(&call_pid));
    project
        .flow(&["cleanup", "--force", project.view()["id"].as_str().unwrap()])
        .exits(0);
    assert_eq!(pool.refs(), "");
    wait_until("the runner to clear up", || pool.leftovers("one") == 0);
}

#[test]
#[ignore = "needs the Temporal CLI"]
fn a_result_is_collected_though_its_runner_died_before_it_could_say_so() {
    let project = Project::new();
    let pool = Pool::started(&project);
    let runner = pool.runner("one");
    project.program(
        "../remote.git/hooks/post-receive",
        &format!("! grep -q result || kill -9 {}", runner.pid()),
    );
    let workflow = r#"
phases:
  a:
    runs_on: pool
    run: note calls; sleep 1
"#;
    project.run(workflow, 0);
    assert_eq!(project.lines("calls").len(), 1);
}
