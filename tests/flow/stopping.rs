use serde_json::json;

use crate::support::*;

pub const GATED: &str = "defaults: {agent: bot}\nphases: {first: {prompt: x}, slow: {needs: first, prompt: x}, last: {needs: slow, prompt: x}}";

/// `slow` does part of its work, then waits for the sign `go`.
pub fn gated() -> Project {
    let project = Project::new();
    project.agent("bot", "touch $FLOW_PHASE; note calls $FLOW_PHASE; [ $FLOW_PHASE != slow ] || { echo halfway >&2; await go; }; echo done").workflow(GATED);
    project
}

pub fn start_gated(project: &Project) -> Running {
    let running = project.spawn(&["run"]);
    project.await_lines("calls", 2);
    running
}

#[test]
fn signals_end_the_calls_keep_their_work_and_leave_the_run_resumable() {
    for (signal, code) in [(libc::SIGINT, 130), (libc::SIGTERM, 4), (libc::SIGHUP, 4)] {
        let project = gated();
        start_gated(&project)
            .signal(signal)
            .exits(code)
            .says("flow resume");
        assert!(project.processes().is_empty() && project.keeps("slow"));
        let run = project.view();
        assert_eq!(
            (&run["status"], statuses(&run)),
            (
                &json!("stopped"),
                "first=succeeded slow=pending last=pending".to_owned()
            )
        );
        project.sign("go");
        project.flow(&["resume"]).exits(0);
        assert_eq!(project.lines("calls"), ["first", "slow", "slow", "last"]);
    }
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
        project
            .agent("spare", "echo spare")
            .workflow(&GATED.replace("agent: bot", "agent: [bot, spare], retries: 1"));
        let running = start_gated(&project);
        project
            .flow(&["kill", "--call", "1"])
            .exits(2)
            .says("2 (slow, bot)");
        project
            .flow(&[&["kill", "--call", "2"], flags].concat())
            .exits(0);
        running.finish().exits(code);
        assert_eq!(
            project.view()["phases"]["slow"]["output"] == "spare",
            code == 0
        );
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
fn a_detached_run_that_cannot_start_says_why() {
    let project = gated();
    project
        .workflow("phases: {a: {agent: codex, prompt: x}}")
        .flow(&["run", "--detach"])
        .exits(2)
        .says("codex is not installed");

    // This git works for the command, and not for the engine that it starts.
    let real_git = std::fs::read_link(project.root.join("bin/git")).unwrap();
    std::fs::remove_file(project.root.join("bin/git")).unwrap();
    let git_that_then = |then: &str| {
        let _ = std::fs::remove_file(project.notes.join("started"));
        let script = format!(
            "[ ! -e $NOTES/started ] || {{ {then}; }}\ncase \"$*\" in *update-ref*) note started;; esac\nexec {} \"$@\"",
            real_git.display()
        );
        project.program("git", &script).workflow(GATED)
    };
    git_that_then("echo out-of-order >&2; exit 1")
        .flow(&["run", "--detach"])
        .exits(1)
        .says("out-of-order");
    git_that_then("await never")
        .flow(&["run", "--detach", "--startup-timeout", "1s"])
        .exits(1)
        .says("did not start within 1s");
    assert_eq!(project.note("calls"), "");
}

#[test]
fn notify_is_told_when_a_run_waits_stops_and_ends() {
    let project = Project::new();
    project.run(
        "notify: cat >> $NOTES/events; exit 1\nphases: {q: {ask: Sure?}, a: {needs: q, run: note in; await go}}",
        3,
    );
    let running = project.spawn(&["answer", "q", "yes"]);
    project.await_lines("in", 1);
    running.signal(libc::SIGTERM).exits(4);
    project.sign("go");
    project.flow(&["resume"]).exits(0).says("`notify` failed");
    let events: Vec<serde_json::Value> = project
        .lines("events")
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        events
            .iter()
            .map(|event| &event["event"])
            .collect::<Vec<_>>(),
        ["waiting", "stopped", "succeeded"]
    );
    assert_eq!(
        (&events[0]["questions"][0]["text"], &events[0]["id"]),
        (&json!("Sure?"), &project.view()["id"])
    );
}
