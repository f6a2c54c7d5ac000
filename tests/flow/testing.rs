//! `flow test`.

use serde_json::json;

use crate::support::*;

const WORKFLOW: &str = "
inputs: { goal: { default: tea } }
notify: note ran notify
land: merge
phases:
  make: { agent: [claude, codex], prompt: 'Make {{inputs.goal}}' }
  maybe: { needs: make, prompt: Stir, allow_failure: true }
outputs: { made: phases.make.output }
";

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
    let right = "outputs: {made: Tea}, files: {cup: tea, mug: false}, phases: {make: {models: [claude, codex]}}";
    let replies = "[{model: claude, phase: make, fail: quota}, {reply: Tea, files: {cup: hot tea, shelf/jar: x}}]";
    let case = |expect| format!("- {{name: case, replies: {replies}, expect: {{{expect}}}}}\n");
    let cases: String = wrong
        .iter()
        .map(|(expect, _)| *expect)
        .chain([right])
        .map(case)
        .collect();
    project
        .workflow(WORKFLOW)
        .write("flow.test.yaml", format!("tests:\n{cases}"))
        .commit();
    let tests = project.flow(&["test", "--json"]).exits(1).json()["tests"].take();
    for (index, (expect, words)) in wrong.iter().enumerate() {
        assert_eq!(tests[index]["passed"], false, "{expect}");
        assert_has(tests[index]["failures"][0].as_str().unwrap(), words);
    }
    assert_eq!(tests[wrong.len()]["failures"], json!([]));
}

#[test]
fn a_call_with_no_mock_fails_the_test_and_nothing_real_is_touched() {
    let project = Project::new();
    project
        .program("claude", "note ran claude")
        .program("codex", "note ran codex")
        .workflow(WORKFLOW);
    let tests = "tests: [{name: unmocked, replies: [{phase: make}]}, {name: whole, replies: [{files: {cup: tea}}]}]";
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
    assert_eq!(
        [
            project.note("ran"),
            project.git(&["status", "--short"]),
            project.git(&["for-each-ref"])
        ],
        ["", "", &refs]
    );
    assert_eq!(project.flow(&["list", "--all", "--json"]).json(), json!([]));
    assert_eq!(
        std::fs::read_dir(project.root.join("tmp")).unwrap().count(),
        0
    );
}

#[test]
fn a_rule_can_stand_in_for_a_command() {
    let project = Project::without_git();
    project.workflow(
        "phases: {deploy: {run: note ran deploy}, undo: {needs: deploy, if_needs: failed, run: echo undone}}",
    );
    project.write(
        "flow.test.yaml",
        "tests:
           - name: a failed deploy is undone
             replies: [{role: command, phase: deploy, exit_code: 3}]
             expect: {status: failed, phases: {deploy: {error: code 3}, undo: {output: undone}}}",
    );
    project.flow(&["test"]).exits(0);
    for (rule, words) in [
        ("role: command, phase: deplyo", "did you mean `deploy`?"),
        ("phase: deploy", "add `role: command`"),
    ] {
        project.write(
            "flow.test.yaml",
            format!("tests: [{{name: x, replies: [{{{rule}}}]}}]"),
        );
        project.flow(&["test"]).exits(2).says(words);
        project.write("mock.yaml", format!("replies: [{{{rule}}}]"));
        project
            .flow(&["run", "--mock", "mock.yaml", "--dry-run"])
            .exits(0)
            .says(words);
    }
    assert_eq!(project.note("ran"), "");
}

#[test]
fn a_path_with_no_index_covers_every_item_and_a_name_means_what_it_does_to_run() {
    let project = Project::new();
    project.write(
        "workflows/task.yaml",
        "phases: {all: {for_each: [a, b], phases: {say: {prompt: 'Say {{item}}!'}}}}",
    );
    let case = |expect| {
        format!(
            "- {{name: x, replies: [{{phase: all/say}}], expect: {{phases: {{all/say: {expect}}}}}}}\n"
        )
    };
    let cases = [
        "{prompt_contains: [a!, b!]}",
        "{prompt_omits: b!}",
        "{status: pending}",
    ]
    .map(case)
    .concat();
    project.write("a.test.yaml", format!("workflow: task\ntests:\n{cases}"));
    project
        .flow(&["test"])
        .exits(1)
        .says("1 passed, 2 failed")
        .says("name one of `all/each[0]/say`");
}

#[test]
fn no_tests_and_broken_tests_are_never_a_pass() {
    let project = Project::new();
    project
        .workflow(WORKFLOW)
        .flow(&["test"])
        .exits(2)
        .says("there is no test");
    for (file, text, words) in [
        ("flow.test.yaml", "tests: []", "`tests` is empty"),
        (
            "flow.test.yaml",
            "tests: [{name: x, expects: {}}]",
            "`expect`",
        ),
        (
            "flow.test.yaml",
            "tests: [{name: x, files: {../out: x}}]",
            "not a path inside",
        ),
        (
            "flow.test.yaml",
            "tests: [{name: x, replies: [{phase: 'mak/*'}]}]",
            "no phase `mak/*`",
        ),
        (
            "flow.test.yaml",
            "tests: [{name: x, answers: {mabye: yes}}]",
            "did you mean `maybe`?",
        ),
        (
            "other.test.yaml",
            "tests: [{name: x}]",
            "no workflow named like",
        ),
    ] {
        project
            .write(file, text)
            .flow(&["test", file])
            .exits(2)
            .says(words);
    }
    project.write(
        "flow.test.yaml",
        "tests: [{name: x, inputs: {gaol: x}, expect: {status: failed}}]",
    );
    project
        .flow(&["test", "flow.test.yaml"])
        .exits(1)
        .says("did you mean `goal`?");
    project
        .flow(&["test", "flow.test.yaml", "--name", "y"])
        .exits(2)
        .says("there is no test");
}
