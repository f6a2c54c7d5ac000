//! `flow test`.

use serde_json::json;

use crate::support::*;

const WORKFLOW: &str = r#"
inputs:
  goal:
    default: tea
notify: note ran notify
land: merge
phases:
  make:
    agent: [claude, codex]
    prompt: 'Make {{inputs.goal}}'
  maybe:
    needs: make
    prompt: Stir
    allow_failure: true
outputs:
  made: phases.make.output
"#;

/// A test of [`WORKFLOW`], up to its `expect`. claude is out of quota, so codex makes the tea.
const MAKES_TEA: &str = r#"
  - name: case
    replies:
      - model: claude
        phase: make
        fail: quota
      - reply: Tea
        files:
          cup: hot tea
          shelf/jar: x
"#;

#[test]
fn right_expectations_pass() {
    let project = Project::new();
    let tests = format!(
        r#"
tests:
{MAKES_TEA}
    expect:
      outputs:
        made: Tea
      files:
        cup: tea
        mug: false
      phases:
        make:
          models: [claude, codex]
"#
    );
    project
        .workflow(WORKFLOW)
        .write("flow.test.yaml", tests)
        .commit();
    let report = project.flow(&["test", "--json"]).exits(0).json();
    assert_eq!(report["tests"][0]["failures"], json!([]));
}

#[test]
fn each_wrong_expectation_fails_its_test_and_says_what_happened() {
    let project = Project::new();
    let wrong = [
        ("status: failed", "status is `succeeded`, not `failed`"),
        (
            "outputs: {made: Coffee}",
            r#"outputs.made is "Tea", not "Coffee""#,
        ),
        ("outputs: {mad: Tea}", "there is no outputs.mad"),
        ("files: {cup: coffee}", "cup does not hold"),
        ("files: {cup: false}", "has the file cup"),
        ("files: {shelf: false}", "has the file shelf"),
        ("files: {mug: 'false'}", "has no file mug"),
        ("phases: {make: {error: ''}}", "its error does not hold"),
        ("files: {mug: tea}", "has no file mug"),
        ("phases: {mak: {}}", "did you mean `make`?"),
        ("phases: {make: {status: skipped}}", "not `skipped`"),
        ("phases: {make: {output: {a: 1}}}", "output is"),
        ("phases: {make: {output: null}}", "output is"),
        ("phases: {make: {error: quota}}", "its error does not hold"),
        ("phases: {make: {rounds: 3}}", "rounds is"),
        ("phases: {make: {models: [claude]}}", "models is"),
        ("phases: {make: {prompt_contains: Stir}}", "Make tea"),
        ("phases: {make: {prompt_omits: tea}}", "a prompt holds"),
        (
            "phases: {'make/each[3]': {prompt_omits: tea}}",
            "no such phase ran",
        ),
    ];
    let mut file = "tests:".to_owned();
    for (expect, _) in wrong {
        file += &format!("{MAKES_TEA}    expect:\n      {expect}\n");
    }
    project
        .workflow(WORKFLOW)
        .write("flow.test.yaml", file)
        .commit();
    let tests = project.flow(&["test", "--json"]).exits(1).json()["tests"].take();
    for (index, (expect, words)) in wrong.iter().enumerate() {
        assert_eq!(tests[index]["passed"], false, "{expect}");
        assert_has(tests[index]["failures"][0].as_str().unwrap(), words);
    }
}

#[test]
fn a_call_with_no_mock_fails_the_test_and_nothing_real_is_touched() {
    let project = Project::new();
    project
        .program("claude", "note ran claude")
        .program("codex", "note ran codex")
        .workflow(WORKFLOW);
    let tests = r#"
tests:
  - name: unmocked
    replies:
      - phase: make
  - name: whole
    replies:
      - files:
          cup: tea
"#;
    let refs = project
        .write("flow.test.yaml", tests)
        .commit()
        .git(&["for-each-ref"]);
    project
        .flow(&["test"])
        .exits(1)
        .says("no mock rule fits the agent of `maybe`")
        .says("1 passed, 1 failed");
    project
        .flow(&["test", "--name", "whole"])
        .exits(0)
        .says("1 passed, 0 failed");
    assert_eq!(project.note("ran"), "");
    assert_eq!(project.git(&["status", "--short"]), "");
    assert_eq!(project.git(&["for-each-ref"]), refs);
    assert_eq!(project.flow(&["list", "--all", "--json"]).json(), json!([]));
    assert_eq!(
        std::fs::read_dir(project.root.join("tmp")).unwrap().count(),
        0
    );
}

const DEPLOY: &str = r#"
phases:
  deploy:
    run: note ran deploy
  undo:
    needs: deploy
    if_needs: failed
    run: echo undone
"#;

#[test]
fn a_rule_can_stand_in_for_a_command() {
    let project = Project::without_git();
    project.workflow(DEPLOY);
    let tests = r#"
tests:
  - name: a failed deploy is undone
    replies:
      - role: command
        phase: deploy
        exit_code: 3
    expect:
      status: failed
      phases:
        deploy:
          error: code 3
        undo:
          output: undone
"#;
    project.write("flow.test.yaml", tests);
    project.flow(&["test"]).exits(0);
    assert_eq!(project.note("ran"), "");
}

/// Expects these mock `replies` to be refused in a test, and warned of in a dry run.
#[track_caller]
fn assert_rule_is_pointed_out(replies: &str, words: &str) {
    let project = Project::without_git();
    project.workflow(DEPLOY);
    let indented = replies.replace('\n', "\n    ");
    let tests = format!("tests:\n  - name: x{indented}");
    project.write("flow.test.yaml", tests);
    project.flow(&["test"]).exits(2).says(words);
    project.write("mock.yaml", replies);
    project
        .flow(&["run", "--mock", "mock.yaml", "--dry-run"])
        .exits(0)
        .says(words);
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_rule_for_a_misspelt_command_phase_suggests_the_nearest() {
    let replies = r#"
replies:
  - role: command
    phase: deplyo
"#;
    assert_rule_is_pointed_out(replies, "did you mean `deploy`?");
}

#[test]
fn a_rule_for_a_command_phase_must_say_that_it_is_for_a_command() {
    let replies = r#"
replies:
  - phase: deploy
"#;
    assert_rule_is_pointed_out(replies, "add `role: command`");
}

#[test]
fn a_path_with_no_index_covers_every_item_and_a_name_means_what_it_does_to_run() {
    let project = Project::new();
    let workflow = r#"
phases:
  all:
    for_each: [a, b]
    phases:
      say:
        prompt: 'Say {{item}}!'
"#;
    project.write("workflows/task.yaml", workflow);
    let tests = r#"
workflow: task
tests:
  - name: x
    replies:
      - phase: all/say
    expect:
      phases:
        all/say:
          prompt_contains: [a!, b!]
  - name: x
    replies:
      - phase: all/say
    expect:
      phases:
        all/say:
          prompt_omits: b!
  - name: x
    replies:
      - phase: all/say
    expect:
      phases:
        all/say:
          status: pending
"#;
    project.write("a.test.yaml", tests);
    project
        .flow(&["test"])
        .exits(1)
        .says("1 passed, 2 failed")
        .says("name one of `all/each[0]/say`");
}

#[test]
fn a_project_with_no_tests_does_not_pass() {
    let project = Project::new();
    project
        .workflow(WORKFLOW)
        .flow(&["test"])
        .exits(2)
        .says("there is no test");
}

#[test]
fn a_broken_test_file_is_refused_with_its_mistake() {
    let project = Project::new();
    project.workflow(WORKFLOW);
    for (file, text, words) in [
        ("flow.test.yaml", "tests: []", "`tests` is empty"),
        (
            "flow.test.yaml",
            r#"
tests:
  - name: x
    expects: {}
"#,
            "`expect`",
        ),
        (
            "flow.test.yaml",
            r#"
tests:
  - name: x
    files:
      ../out: x
"#,
            "not a path inside",
        ),
        (
            "flow.test.yaml",
            r#"
tests:
  - name: x
    replies:
      - phase: 'mak/*'
"#,
            "no phase `mak/*`",
        ),
        (
            "flow.test.yaml",
            r#"
tests:
  - name: x
    answers:
      mabye: yes
"#,
            "did you mean `maybe`?",
        ),
        (
            "other.test.yaml",
            r#"
tests:
  - name: x
"#,
            "no workflow named like",
        ),
    ] {
        project
            .write(file, text)
            .flow(&["test", file])
            .exits(2)
            .says(words);
    }
}

#[test]
fn a_misspelt_input_fails_a_test_even_if_it_expects_a_failed_run() {
    let project = Project::new();
    project.workflow(WORKFLOW);
    let tests = r#"
tests:
  - name: x
    inputs:
      gaol: x
    expect:
      status: failed
"#;
    project.write("flow.test.yaml", tests);
    project
        .flow(&["test", "flow.test.yaml"])
        .exits(1)
        .says("did you mean `goal`?");
}

#[test]
fn a_name_that_matches_no_test_does_not_pass() {
    let project = Project::new();
    project.workflow(WORKFLOW);
    let tests = r#"
tests:
  - name: x
"#;
    project.write("flow.test.yaml", tests);
    project
        .flow(&["test", "flow.test.yaml", "--name", "y"])
        .exits(2)
        .says("there is no test");
}
