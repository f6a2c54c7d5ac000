//! `flow open`, and the resume that takes the person's edits.

use std::fs;
use std::path::PathBuf;

use super::{claude, prompts};
use crate::helpers::{caveat_kinds, flow_in, flow_with_env, with_identity};
use crate::support::*;

const NEEDS_A_FIX: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
    check: grep -q right answer
    max_rounds: 1
    review: { candidates: [reviewer] }
  after: { needs: build, run: cat answer >copy }
";

fn project() -> Project {
    let project = Project::new();
    claude(&project, "echo wrong >answer");
    project.agent("reviewer", &format!("note reviews; {APPROVE}"));
    project
}

fn open(project: &Project, args: &[&str]) -> PathBuf {
    let opened = project.flow(&[&["open"], args].concat()).exits(0);
    PathBuf::from(opened.stdout.strip_suffix('\n').unwrap())
}

#[test]
fn an_edit_is_checked_and_reviewed_with_no_call_to_the_author() {
    let project = project();
    project
        .workflow(NEEDS_A_FIX)
        .flow(&["run"])
        .exits(1)
        .says("flow open");
    project
        .flow(&["open"])
        .says("claude --resume s")
        .says("flow resume");
    let dir = open(&project, &[]);
    assert_eq!(fs::read_to_string(dir.join("answer")).unwrap(), "wrong\n");
    fs::write(dir.join("answer"), "right").unwrap();
    assert_eq!(open(&project, &["--phase", "build"]), dir);
    project.flow(&["cleanup"]).exits(0);

    let resumed = project.flow(&["resume", "--json"]).exits(0);
    let run = resumed.says("taking your edits of build").json();
    assert_eq!(project.lines("calls"), ["build new"]);
    assert_eq!(project.show(&run["branch"], "copy"), "right");
    assert_has(
        project.note("reviewer.2.prompt"),
        "edited these files by hand",
    );
    assert!(project.worktrees().is_empty());
    project
        .flow(&["view"])
        .says("Edited by hand in build: answer");
}

#[test]
fn an_edit_that_fails_its_check_goes_to_the_author_who_is_told_of_it() {
    let project = project();
    project.run(NEEDS_A_FIX, 1);
    let dir = open(&project, &[]);
    fs::write(dir.join("mine"), "").unwrap();
    let dir = dir.to_str().unwrap();
    project.git(&["-C", dir, "add", "mine"]);
    project.git(&with_identity(&[
        "-C",
        dir,
        "commit",
        "-qm",
        "My own commit",
    ]));
    claude(&project, "echo right >answer");

    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.lines("calls"), ["build new", "build resumed"]);
    assert_has(
        &prompts(&project)[1],
        "by hand since your last turn, in these files: mine",
    );
    assert_has(
        project.git(&["log", "--format=%s", run["branch"].as_str().unwrap()]),
        "My own commit",
    );
}

#[test]
fn a_task_whose_worker_got_stuck_is_finished_by_hand_and_merges() {
    let project = project();
    let script = r#"touch $FLOW_TASK; [ $FLOW_TASK = easy ] || reply='{\"status\": \"stuck\"}'"#;
    claude(&project, script);
    let workflow = "
phases:
  build:
    workers: [{ agent: claude }]
    queue:
      max_attempts: 1
      tasks: [{ id: hard, summary: x }, { id: easy, summary: x }]
    review: { candidates: [reviewer] }
";
    project
        .workflow(workflow)
        .flow(&["run"])
        .exits(1)
        .says("flow open");
    let refused = project.flow(&["open", "--phase", "build/task[easy]"]);
    refused.exits(2).says("only a task that has failed");
    fs::write(open(&project, &[]).join("by-hand"), "").unwrap();

    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["by-hand", "easy", "hard"]);
    assert_eq!(project.lines("calls").len(), 2);
    assert_eq!(project.lines("reviews").len(), 2);
}

#[test]
fn an_open_worktree_is_left_alone_by_a_resume_of_other_work() {
    let project = project();
    let workflow = "
concurrency: { total: 1 }
phases:
  port:
    for_each: [a, b]
    max_parallel: 1
    agent: claude
    prompt: x
    check: grep -q right answer
    max_rounds: 1
";
    project.run(workflow, 1);
    let first = open(&project, &[]);
    let second = open(&project, &["--phase", "port/each[1]"]);
    assert_ne!(first, second);
    fs::write(first.join("answer"), "right, but unfinished").unwrap();
    claude(&project, "echo right >answer");

    project.flow(&["resume", "--only", "port/each[1]"]).exits(1);
    assert_eq!(
        fs::read_to_string(first.join("answer")).unwrap(),
        "right, but unfinished"
    );
    fs::write(first.join("answer"), "right\n").unwrap();
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.lines("calls").len(), 3);
}

#[test]
fn a_stopped_agents_files_can_be_finished_by_hand() {
    let project = project();
    claude(&project, "touch half; await never");
    let running = project.workflow(NEEDS_A_FIX).spawn(&["run"]);
    wait_until("half of the work", || {
        project
            .worktrees()
            .iter()
            .any(|it| it.join("half").exists())
    });
    project.flow(&["open"]).exits(2).says("flow stop");
    running.signal(libc::SIGINT).exits(130);
    fs::write(open(&project, &[]).join("answer"), "right").unwrap();

    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.files(&run["branch"]), ["answer", "copy", "half"]);
    assert_eq!(
        run["phases"]["build"]["output"],
        "A person finished this work by hand."
    );
}

#[test]
fn work_that_has_succeeded_can_be_edited_and_what_follows_is_redone() {
    let project = project();
    claude(&project, "echo right >answer");
    project.run(NEEDS_A_FIX, 0);
    fs::write(
        open(&project, &["--phase", "build"]).join("answer"),
        "right too",
    )
    .unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.show(&run["branch"], "copy"), "right too");
    assert_eq!(project.lines("calls").len(), 1);
}

#[test]
fn a_failed_command_runs_again_on_the_edit_with_a_caveat() {
    let project = project();
    let workflow = "
phases:
  build: { agent: claude, prompt: x, review: { candidates: [reviewer] } }
  test: { needs: build, run: grep -q right answer }
";
    project.run(workflow, 1);
    fs::write(open(&project, &[]).join("answer"), "right").unwrap();
    let run = project.flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.show(&run["branch"], "answer"), "right");
    assert_eq!(caveat_kinds(&run), ["unconfirmed"]);
}

#[test]
fn a_person_may_break_the_guard_but_not_commit_a_secret() {
    let project = project();
    let workflow = format!("secrets: [TOKEN]\nguard: {{ protect: [README] }}{NEEDS_A_FIX}");
    let flow = |args: &[&str]| flow_with_env(&project, "TOKEN", "a-long-secret-value", args);
    project.workflow(&workflow);
    flow(&["run"]).exits(1);
    let dir = open(&project, &[]);
    fs::write(dir.join("README"), "mine").unwrap();
    fs::write(dir.join("answer"), "right: a-long-secret-value").unwrap();
    claude(&project, "echo right >answer");

    let run = flow(&["resume", "--json"]).exits(0).json();
    assert_eq!(project.show(&run["branch"], "README"), "mine");
    assert_eq!(caveat_kinds(&run), ["waived"]);
    let history = project.git(&["log", "-p", run["branch"].as_str().unwrap()]);
    assert!(!history.contains("a-long-secret-value"));
}

#[test]
fn an_edit_that_cannot_be_taken_is_refused_or_kept() {
    let project = project();
    project.run(NEEDS_A_FIX, 1);
    let dir = open(&project, &[]);
    fs::write(
        dir.join("answer"),
        "<<<<<<< a\nright\n=======\nwrong\n>>>>>>> b\n",
    )
    .unwrap();
    project
        .flow(&["resume"])
        .exits(2)
        .says("conflict markers in answer");
    project.flow(&["resume"]).exits(2);

    fs::write(dir.join("answer"), "right").unwrap();
    fs::write(dir.join("mine"), "").unwrap();
    claude(&project, "echo right >answer");
    let redone = project.flow(&["resume", "--from", "build"]).exits(0);
    redone.says("your edit of `build` is not in the result");
    assert!(project.keeps("mine"));
}

#[test]
fn an_answer_is_refused_while_an_edit_waits_and_an_open_worktree_is_named_at_the_end() {
    let project = project();
    let workflow = "
phases:
  build: { agent: claude, prompt: Build it. }
  ship: { needs: build, ask: Ship it? }
";
    project.run(workflow, 3);
    fs::write(open(&project, &[]).join("answer"), "right").unwrap();
    project
        .flow(&["answer", "ship", "yes"])
        .exits(2)
        .says("flow resume");
    project.flow(&["resume"]).exits(3);

    open(&project, &[]);
    let ended = project.flow(&["answer", "ship", "yes", "--json"]).exits(0);
    let run = ended.says("build is open to you").json();
    assert_eq!(project.show(&run["branch"], "answer"), "right");
}

#[test]
fn what_is_saved_after_the_resume_began_is_kept_and_warned_of() {
    let project = project();
    let check = "check: grep -q right answer && note checking && await go";
    project.run(
        &NEEDS_A_FIX.replace("check: grep -q right answer", check),
        1,
    );
    let dir = open(&project, &[]);
    fs::write(dir.join("answer"), "right").unwrap();
    let running = project.spawn(&["resume"]);
    project.await_lines("checking", 1);
    fs::write(dir.join("second-thought"), "").unwrap();
    project.sign("go");
    running
        .finish()
        .exits(0)
        .says("Warning: files in")
        .says("are not in the result");
    assert!(project.keeps("second-thought"));
}

#[test]
fn commands_find_the_run_from_inside_its_worktree_and_leave_that_folder_in_place() {
    let project = project();
    project.run(NEEDS_A_FIX, 1);
    let dir = open(&project, &[]);
    fs::write(dir.join("answer"), "right").unwrap();
    flow_in(&project, &dir, &["resume"])
        .exits(0)
        .says("since you are in it");
    flow_in(&project, &dir, &["diff"]).exits(0).says("+right");
    project.flow(&["cleanup"]).exits(0);
    assert!(project.worktrees().is_empty());
}

#[test]
fn an_edit_that_a_later_attempt_did_not_start_from_is_warned_of() {
    let project = Project::new();
    let script = r#"
[ ! -e mine ] || { echo '{"status": "stuck"}'; exit; }
if [ -e "$NOTES/able" ]; then touch whole; else touch half; fi
echo Done."#;
    project.agent("worker", script);
    let workflow = "
phases:
  team:
    workers: [{ agent: worker }]
    queue: { tasks: [Do it] }
    check: '[ ! -e half ]'
";
    project.run(workflow, 1);
    fs::write(open(&project, &[]).join("mine"), "").unwrap();
    project.sign("able");
    project
        .flow(&["resume"])
        .exits(0)
        .says("is not in the result");
}

#[test]
fn a_note_is_heard_before_an_edit_of_interrupted_work_is_reviewed() {
    let project = project();
    claude(
        &project,
        r#"[ -e mine ] || { note held; await never; }; echo right >answer"#,
    );
    let running = project.workflow(NEEDS_A_FIX).spawn(&["run"]);
    project.await_lines("held", 1);
    running.signal(libc::SIGINT).exits(130);
    project.flow(&["tell", "Use tabs."]).exits(0);
    let dir = open(&project, &[]);
    fs::write(dir.join("mine"), "").unwrap();
    fs::write(dir.join("answer"), "right").unwrap();
    project.flow(&["resume"]).exits(0);
    assert_eq!(project.lines("reviews").len(), 1);
}

#[test]
fn opening_says_that_it_lacks_the_persons_commits_on_the_branch() {
    let project = project();
    let run = project.run("phases: { build: { agent: claude, prompt: Build it. } }", 0);
    project.flow(&["open"]).exits(0).omits("commits of yours");
    project.git(&["switch", "-q", run["branch"].as_str().unwrap()]);
    project.write("mine", "").commit();
    project.flow(&["open"]).exits(0).says("commits of yours");
}
