//! `guard.tests`, which runs the old tests on the new code and the new on the old, and
//! `check.retries`.

use serde_json::Value;

use crate::helpers::caveat_kinds;
use crate::support::*;

const WORKFLOW: &str = r#"
guard: { tests: [tests/] }
phases:
  work:
    agent: bot
    prompt: Work.
    check: sh run-tests
    review: { candidates: [judge] }
"#;

/// A project whose one test wants `one` in the file `code`, which has it. The agent runs `script`.
fn tested(script: &str) -> Project {
    let project = Project::new();
    let run_tests = "note checks ran; for test in tests/*; do . ./$test || exit; done";
    project.write("run-tests", run_tests).write("code", "one\n");
    project.write("tests/one", "grep -q one code || { echo no one; false; }\n");
    project.commit().agent("judge", APPROVE);
    project.agent("bot", &format!("{script}\necho Done."));
    project
}

fn message(run: &Value) -> &Value {
    &run["caveats"][0]["message"]
}

#[test]
fn a_change_that_touches_no_test_is_checked_once() {
    let project = tested("echo more >>code");
    assert!(caveat_kinds(&project.run(WORKFLOW, 0)).is_empty());
    assert_eq!(project.lines("checks").len(), 1);
}

#[test]
fn a_new_test_that_needs_the_new_code_has_no_caveat() {
    let project = tested("echo two >>code; echo 'grep -q two code' >tests/two");
    let run = project.run(WORKFLOW, 0);
    assert!(caveat_kinds(&run).is_empty());
    assert_eq!(project.lines("checks").len(), 3);
    assert_eq!(project.show(&run["branch"], "code"), "one\ntwo");
}

#[test]
fn a_weakened_test_passes_with_a_caveat_that_the_reviewer_is_told_of() {
    let project = tested("echo two >code; echo 'grep -q two code' >tests/one");
    let run = project.run(WORKFLOW, 0);
    assert_eq!(caveat_kinds(&run), ["old_tests_fail"]);
    assert_has(message(&run), "right to change tests/one");
    assert_eq!(run["phases"]["work"]["rounds"], 1);
    let review = project.note("judge.1.prompt");
    assert_has(&review, "- the old tests do not pass on the new code");
    assert_has(&review, "<old_tests_output>\nno one");
}

#[test]
fn a_new_file_that_turns_the_old_tests_off_is_left_out_of_them() {
    let project = tested("echo broken >code; echo 'exit 0' >tests/0-skip");
    let run = project.run(WORKFLOW, 0);
    assert_eq!(caveat_kinds(&run), ["old_tests_fail", "new_tests_idle"]);
}

#[test]
fn a_new_test_that_passes_without_the_change_is_idle() {
    let project = tested("echo two >>code; echo true >tests/two");
    assert_eq!(caveat_kinds(&project.run(WORKFLOW, 0)), ["new_tests_idle"]);
}

#[test]
fn the_tests_are_compared_again_only_when_they_change() {
    let script = "echo two >>code; echo true >tests/two
        [ $FLOW_ROUND != 3 ] || echo 'grep -q two code' >tests/two";
    let project = tested(script);
    let verdict =
        "[ $FLOW_ROUND = 3 ] && echo 'VERDICT: APPROVED' || echo 'VERDICT: NEEDS_CHANGES'";
    project.agent("judge", verdict);
    assert!(caveat_kinds(&project.run(WORKFLOW, 0)).is_empty());
    assert_has(project.note("judge.2.prompt"), "they do not test it");
    assert_eq!(project.lines("checks").len(), 3 + 1 + 3);
}

#[test]
fn a_swarm_compares_the_tests_once_on_its_result() {
    let project = tested("echo $FLOW_TASK >$FLOW_TASK; echo true >tests/one; echo two >code");
    let workflow = r#"
guard: { tests: [tests/] }
phases:
  build:
    workers: [{ agent: bot }]
    queue: { tasks: [First, Second] }
    check: [sh, -c, "{{#if old_tests}}note old ran; {{/if}}sh run-tests"]
"#;
    let run = project.run(workflow, 0);
    assert_eq!(caveat_kinds(&run), ["old_tests_fail", "new_tests_idle"]);
    assert_eq!(project.lines("old"), ["ran"]);
}

/// The caveats of a swarm whose first task adds `two` to the code with a test for it, and whose
/// second task runs `script`.
fn caveats_after_second_task(script: &str) -> Value {
    let first = "echo two >>code; echo 'grep -q two code' >tests/two";
    let project = tested(&format!(
        "if [ $FLOW_TASK = a ]; then {first}; else {script}; fi"
    ));
    let workflow = r#"
guard: { tests: [tests/] }
phases:
  build:
    workers: [{ agent: bot }]
    queue:
      tasks: [{ id: a, summary: First }, { id: b, summary: Second, depends_on: [a] }]
    check: sh run-tests
"#;
    project.run(workflow, 0)["caveats"].clone()
}

#[test]
fn a_task_that_drops_the_test_of_an_earlier_task_gives_a_caveat() {
    for weaken in ["rm tests/two", "echo true >tests/two"] {
        let undo = "printf 'one\\nthree\\n' >code; echo 'grep -q three code' >tests/three";
        let caveats = caveats_after_second_task(&format!("{undo}; {weaken}"));
        assert_eq!(caveats[0]["kind"], "old_tests_fail", "{caveats}");
        assert_has(&caveats[0]["message"], "the task `b` to change tests/two");
    }
}

#[test]
fn a_task_that_adds_to_the_test_of_an_earlier_task_gives_none() {
    let script = "echo three >>code; echo 'grep -q three code' >>tests/two";
    assert_eq!(caveats_after_second_task(script), serde_json::json!([]));
}

#[test]
fn a_mocked_check_is_not_run_again_unless_a_rule_names_the_tests() {
    let project = tested("exit 1");
    project.workflow(WORKFLOW);
    let tests = r#"
tests:
  - name: not compared
    replies:
      - &works { role: agent, files: { tests/one: "true", code: two } }
      - &approves { role: reviewer, reply: "VERDICT: APPROVED" }
      - &passes { role: check }
    expect: { caveats: [] }
  - name: the old tests fail
    replies: [*works, *approves, *passes, { role: check, tests: old, exit_code: 1 }]
    expect: { caveats: [old_tests_fail] }
"#;
    project
        .write("flow.test.yaml", tests)
        .flow(&["test"])
        .exits(0);
    assert_eq!(project.note("checks"), "");
}

/// A command that fails the first time that it is run with this `name`.
const FAILS_ONCE: &str = r#"note "$1" ran; [ "$(wc -l <"$NOTES/$1")" -gt 1 ]"#;

#[test]
fn a_check_that_passes_when_retried_is_flaky_and_costs_no_turn() {
    let project = tested("note turns ran; echo more >>code");
    project.program("fails-once", FAILS_ONCE);
    project.project_file("check: { retries: 2 }");
    let workflow = "phases: { a: { agent: bot, prompt: x, check: fails-once check } }";
    assert_eq!(caveat_kinds(&project.run(workflow, 0)), ["flaky"]);
    assert_eq!(project.lines("turns").len(), 1);
    assert_eq!(project.lines("check").len(), 2);
}

#[test]
fn a_check_that_always_fails_is_retried_only_so_often() {
    let project = tested("echo more >>code");
    let workflow = r#"
phases:
  a:
    agent: bot
    prompt: x
    check: { run: note checks ran; false, retries: 2 }
    max_rounds: 1
"#;
    project.run(workflow, 1);
    assert_eq!(project.lines("checks").len(), 3);
}

#[test]
fn a_flaky_check_in_the_merge_queue_or_before_landing_is_a_caveat_too() {
    let project = tested("echo more >>code");
    project.program("fails-once", FAILS_ONCE);
    let workflow = r#"
phases:
  build:
    workers: [{ agent: bot }]
    queue: { tasks: [One] }
    check:
      run: '[ -n "$FLOW_TASK" ] || ! grep -q more code || fails-once queue'
      retries: 1
land:
  check: { run: fails-once land, retries: 1 }
"#;
    assert_eq!(caveat_kinds(&project.run(workflow, 0)), ["flaky", "flaky"]);
}
