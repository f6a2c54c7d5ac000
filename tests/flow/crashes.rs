//! What a run survives: a killed engine, a restart of the machine, sleep and a full disk.

use std::fs;

use serde_json::Value;

use crate::gated::{gated, gated_workflow_with, start_gated};
use crate::support::*;

#[test]
fn a_killed_engine_shows_as_crashed_and_its_running_call_is_adopted() {
    let project = gated();
    start_gated(&project).signal(libc::SIGKILL);
    let run = project.view();
    assert_eq!(run["status"], "crashed");
    assert_eq!(run["pid"], Value::Null);
    for command in ["status", "list", "view"] {
        project
            .flow(&[command])
            .exits(0)
            .says("crashed")
            .says(&format!("flow resume {}", run["id"].as_str().unwrap()));
    }
    let resumed = project.spawn(&["resume"]);
    wait_until("the new engine to start", || {
        project.view()["pid"] == resumed.pid()
    });
    project.flow(&["resume"]).exits(2).says("already running");
    project.sign("go");
    resumed.finish().exits(0).says("adopting 1 running call");
    assert_eq!(project.lines("calls"), ["first", "slow", "last"]);
}

#[test]
fn a_call_that_finished_while_the_engine_was_dead_is_collected() {
    let project = gated();
    start_gated(&project).signal(libc::SIGKILL);
    project.sign("go");
    project.await_no_processes();
    let run = project
        .flow(&["resume", "--json"])
        .exits(0)
        .says("collecting 1 call")
        .json();
    assert_eq!(project.lines("calls").len(), 3);
    assert_eq!(run["calls"], 3);
    assert_eq!(project.files(&run["branch"]).len(), 3);
}

#[test]
fn after_a_restart_the_lost_call_alone_is_made_again_from_its_files() {
    let project = gated();
    let running = start_gated(&project);
    // All are frozen first, so that none sees another die.
    for pid in project.processes() {
        signal(pid, libc::SIGSTOP);
    }
    for pid in project.processes() {
        signal(pid, libc::SIGKILL);
    }
    running.finish();
    project.await_no_processes();
    fs::write(project.worktrees()[0].join("partial"), "").unwrap();
    project.sign("go");
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.lines("calls"), ["first", "slow", "slow", "last"]);
    assert_eq!(
        project.files(&run["branch"]),
        ["first", "last", "partial", "slow"]
    );
}

#[test]
fn a_recorded_pid_that_now_belongs_to_something_else_is_left_alone() {
    let project = gated();
    let running = start_gated(&project);
    let engine = running.pid();
    running.signal(libc::SIGKILL);
    let mut bystander = project.command("await").arg("never").spawn().unwrap();
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let pids = [
        format!("\"pid\":{engine}"),
        format!("\"pid\":{}", bystander.id()),
    ];
    let update = "UPDATE events SET event = replace(event, ?1, ?2) WHERE instr(event, ?1)";
    let updated_events = journal.execute(update, pids.clone()).unwrap();
    assert_eq!(updated_events, 1);
    journal
        .execute("UPDATE runs SET summary = replace(summary, ?1, ?2)", pids)
        .unwrap();
    assert_eq!(project.view()["status"], "crashed");
    project.flow(&["kill"]).exits(0);
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}

#[test]
fn sleeping_for_longer_than_the_limits_kills_nothing() {
    let project = gated();
    let defaults = r#"
defaults:
  agent: bot
  idle_timeout: 3s
  timeout: 3s
"#;
    project.workflow(&gated_workflow_with(defaults));
    let running = start_gated(&project);
    let asleep = project.processes();
    for pid in &asleep {
        signal(*pid, libc::SIGSTOP);
    }
    // The time that passes is what is being tested.
    std::thread::sleep(std::time::Duration::from_secs(4));
    for pid in &asleep {
        signal(*pid, libc::SIGCONT);
    }
    project.flow(&["status"]).says("running");
    project.sign("go");
    running.finish().exits(0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn a_log_that_cannot_be_written_stops_the_run() {
    let project = Project::new();
    let fill =
        "d=$FLOW_HOME/runs/$FLOW_RUN/calls/2; mkdir $d; ln -s /dev/full $d/stdout; note first";
    let workflow = format!(
        r#"
phases:
  a:
    run: '{fill}'
  b:
    needs: a
    run: echo x
"#
    );
    let run = project.run(&workflow, 4);
    assert_has(&run["reason"], "the disk is full");
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.lines("first").len(), 1);
}

#[test]
#[ignore = "mounts a small file system, which needs Linux and root or user namespaces"]
fn a_full_disk_stops_the_run_and_it_resumes_once_there_is_room() {
    let project = Project::new();
    project.program(
        "fill",
        "[ -e $NOTES/filled ] || { note filled; cat /dev/zero > $FLOW_HOME/ballast 2>/dev/null; }
        true",
    );
    project.agent(
        "bot",
        "note calls $FLOW_PHASE
        echo x > $FLOW_PHASE
        echo done
        [ $FLOW_PHASE != b ] || { await_log; fill; }",
    );
    project.program(
        "await_log",
        "until [ -s $FLOW_HOME/runs/$FLOW_RUN/calls/2/log ]; do sleep 0.02; done",
    );
    let workflow = r#"
defaults:
  agent: bot
phases:
  a:
    prompt: x
  b:
    needs: a
    prompt: x
  c:
    needs: b
    prompt: x
"#;
    project.workflow(workflow);
    let script = format!(
        "config=$(cat $FLOW_HOME/config.yaml)
         {} -t tmpfs -o size=8m none $FLOW_HOME
         echo \"$config\" > $FLOW_HOME/config.yaml
         {FLOW} run
         note exits $?
         {FLOW} view --json > $NOTES/view
         rm $FLOW_HOME/ballast
         {FLOW} resume
         note exits $?",
        which::which("mount").unwrap().display()
    );
    let mut unshare = project.command(which::which("unshare").unwrap());
    let ran = Running::start(unshare.args(["-rm", "sh", "-c", &script])).finish();
    assert_eq!(project.lines("exits"), ["4", "0"], "{}", ran.all());
    assert_has(project.note("view"), "the disk is full");
    assert_eq!(project.lines("calls"), ["a", "b", "c"]);
}

#[test]
fn a_finished_call_whose_work_was_removed_is_not_a_success() {
    let project = gated();
    start_gated(&project).signal(libc::SIGKILL);
    project.sign("go");
    project.await_no_processes();
    project.flow(&["cleanup", "--force"]).exits(0);
    let resumed = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&resumed["branch"]), ["first", "last", "slow"]);
}

#[test]
fn a_command_that_removes_its_own_worktree_fails() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'touch f; rm -r $PWD'
"#;
    let run = project.run(workflow, 1);
    assert_has(&run["phases"]["a"]["error"], "worktree was removed");
}

#[test]
fn a_keeper_that_cannot_write_its_log_keeps_the_work() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: 'touch work; mkdir $FLOW_HOME/runs/$FLOW_RUN/calls/1/stdout; echo x; await never'
"#;
    project.run(workflow, 1);
    assert!(project.keeps("work"));
}

#[test]
#[ignore = "mounts a small file system, which needs Linux and root or user namespaces"]
fn a_journal_that_a_full_disk_keeps_from_opening_is_not_called_damaged() {
    let project = Project::new();
    project.workflow("phases: { a: { run: \"true\" } }");
    let script = format!(
        "{} -t tmpfs -o size=8m none $FLOW_HOME
         {FLOW} run || exit 9
         cat /dev/zero >$FLOW_HOME/ballast
         {FLOW} cleanup",
        which::which("mount").unwrap().display()
    );
    let mut unshare = project.command(which::which("unshare").unwrap());
    let cleanup = Running::start(unshare.args(["-rm", "sh", "-c", &script])).finish();
    cleanup
        .exits(1)
        .says("free some space")
        .omits("move it aside");
}
