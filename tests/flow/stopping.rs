//! Stopping and killing a run, detaching it, and `notify`.

use std::time::{Duration, Instant};

use crate::gated::{gated, gated_workflow_with, start_gated};
use crate::helpers::{json_lines, wrap_git};
use crate::support::*;

#[test]
fn signals_end_the_calls_keep_their_work_and_leave_the_run_resumable() {
    // If the tests run under `nohup`, flow would inherit that and rightly ignore SIGHUP.
    // SAFETY: the default action installs no handler.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
    for (signal, code) in [(libc::SIGINT, 130), (libc::SIGTERM, 4), (libc::SIGHUP, 4)] {
        let project = gated();
        start_gated(&project)
            .signal(signal)
            .exits(code)
            .says("flow resume");
        assert!(project.processes().is_empty());
        assert!(project.keeps("slow"));
        let run = project.view();
        assert_eq!(run["status"], "stopped");
        assert_eq!(statuses(&run), "first=succeeded slow=pending last=pending");
        project.sign("go");
        project.flow(&["resume"]).exits(0);
        assert_eq!(project.lines("calls"), ["first", "slow", "slow", "last"]);
    }
}

#[test]
fn a_second_ctrl_c_leaves_even_if_the_engine_is_held_up() {
    let project = gated();
    let running = start_gated(&project);
    // The engine waits up to a minute for this lock, at the first event that it journals.
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute_batch("BEGIN IMMEDIATE").unwrap();
    signal(running.pid(), libc::SIGINT);
    wait_until("the first Ctrl-C to be heard", || {
        running.stderr().contains("Ending the running calls")
    });
    let pressed_again_at = Instant::now();
    running.signal(libc::SIGINT).exits(130);
    assert!(pressed_again_at.elapsed() < Duration::from_secs(45));
    drop(journal);
    project.sign("go");
    project.flow(&["resume"]).exits(0);
}

#[test]
fn stop_lets_running_calls_finish_and_starts_no_more() {
    let project = gated();
    let running = start_gated(&project);
    project
        .flow(&["stop"])
        .exits(0)
        .says("will stop after 1 running call");
    project.sign("go");
    running.finish().exits(4);
    assert_eq!(
        statuses(&project.view()),
        "first=succeeded slow=succeeded last=pending"
    );
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.lines("calls"), ["first", "slow", "last"]);
    project.flow(&["stop"]).exits(0).says("already succeeded");
}

#[test]
fn an_order_that_the_engine_does_not_know_is_refused_and_the_run_goes_on() {
    let project = gated();
    let running = start_gated(&project);
    let run = project.view()["id"].clone();
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let send = r#"INSERT INTO orders (run, body) VALUES (?, '{"of_a_later_flow": 1}')"#;
    journal.execute(send, [run.as_str()]).unwrap();
    let reply = || {
        journal.query_row("SELECT body FROM order_replies", [], |row| {
            row.get::<_, String>(0)
        })
    };
    wait_until("the engine's reply", || reply().is_ok());
    assert_eq!(reply().unwrap(), r#""unknown""#);
    project.sign("go");
    running.finish().exits(0);
}

#[test]
fn kill_ends_calls_now_with_or_without_an_engine() {
    let project = gated();
    let running = start_gated(&project);
    project.flow(&["kill"]).exits(0);
    running.finish().exits(4);
    assert!(project.processes().is_empty());

    let running = project.spawn(&["resume"]);
    project.await_lines("calls", 3);
    running.signal(libc::SIGKILL);
    project.flow(&["kill"]).exits(0);
    project.await_no_processes();
    assert_eq!(project.view()["status"], "stopped");
    project.sign("go");
    project.flow(&["resume"]).exits(0);
}

#[test]
fn killing_one_call_moves_its_chain_on_unless_told_not_to() {
    for (flags, code) in [(&[][..], 0), (&["--no-fallback"][..], 1)] {
        let project = gated();
        project.agent("spare", "echo spare");
        let defaults = r#"
defaults:
  agent: [bot, spare]
  retries: 1
"#;
        project.workflow(&gated_workflow_with(defaults));
        let running = start_gated(&project);
        project
            .flow(&["kill", "--call", "1"])
            .exits(2)
            .says("2 (slow, bot)");
        project
            .flow(&[&["kill", "--call", "2"], flags].concat())
            .exits(0);
        running.finish().exits(code);
        let fell_back = project.view()["phases"]["slow"]["output"] == "spare";
        assert_eq!(fell_back, code == 0);
    }
}

#[test]
fn a_detached_run_returns_at_once_and_outlives_a_hangup() {
    let project = gated();
    let started = project
        .flow(&["run", "--detach", "--json"])
        .exits(0)
        .says("flow logs")
        .says("flow stop")
        .json();
    assert_eq!(started["status"], "running");
    project.await_lines("calls", 2);
    signal(started["pid"].as_i64().unwrap() as i32, libc::SIGHUP);
    project.flow(&["resume"]).exits(2).says("already running");
    project.sign("go");
    assert_eq!(
        project.files(&project.await_status("succeeded")["branch"]),
        ["first", "last", "slow"]
    );
}

#[test]
fn a_detached_run_is_refused_if_its_agent_is_not_installed() {
    let project = gated();
    let workflow = r#"
phases:
  a:
    agent: codex
    prompt: x
"#;
    project
        .workflow(workflow)
        .flow(&["run", "--detach"])
        .exits(2)
        .says("codex is not installed");
    assert_eq!(project.note("calls"), "");
}

/// A project whose git works for `flow run`, but runs `script` first for the engine that it starts.
fn with_git_that_fails_the_engine(script: &str) -> Project {
    let project = gated();
    let wrapper = format!(
        "[ ! -e $NOTES/started ] || {{ {script}; }}
        case \"$*\" in *update-ref*) note started;; esac"
    );
    wrap_git(&project, &wrapper);
    project
}

#[test]
fn a_detached_engine_that_fails_to_start_says_why() {
    let project = with_git_that_fails_the_engine("echo out-of-order >&2; exit 1");
    project
        .flow(&["run", "--detach"])
        .exits(1)
        .says("out-of-order");
    assert_eq!(project.note("calls"), "");
}

#[test]
fn a_detached_engine_that_hangs_while_starting_is_given_up_on() {
    let project = with_git_that_fails_the_engine("await never");
    project
        .flow(&["run", "--detach", "--startup-timeout", "1s"])
        .exits(1)
        .says("did not start within 1s");
    assert_eq!(project.note("calls"), "");
}

#[test]
fn notify_is_told_when_a_run_waits_stops_and_ends() {
    let project = Project::new();
    let workflow = r#"
notify: cat >> $NOTES/events; exit 1
phases:
  q:
    ask: Sure?
  a:
    needs: q
    run: note in; await go
"#;
    project.run(workflow, 3);
    let running = project.spawn(&["answer", "q", "yes"]);
    project.await_lines("in", 1);
    running.signal(libc::SIGTERM).exits(4);
    project.sign("go");
    project.flow(&["resume"]).exits(0).says("`notify` failed");
    let events = json_lines(&project.note("events"));
    assert_eq!(
        events
            .iter()
            .map(|event| &event["event"])
            .collect::<Vec<_>>(),
        ["waiting", "stopped", "succeeded"]
    );
    assert_eq!(events[0]["questions"][0]["text"], "Sure?");
    assert_eq!(events[0]["id"], project.view()["id"]);
}
