//! Workflows that call other workflows.

use serde_json::json;

use crate::helpers::{diagnostic_location, marked_position};
use crate::support::*;

const ECHO: &str = r#"
inputs:
  word: {}
  list:
    type: array
    default: []
  n:
    type: integer
    default: 1
agents:
  writer: claude
phases:
  say:
    run: [echo, '{{inputs.word}}']
outputs:
  said: phases.say.output
  list: inputs.list
  next: inputs.n + 1
"#;

#[test]
fn arguments_go_in_with_their_types_and_outputs_come_back() {
    let project = Project::new();
    project.write("lib/echo.yaml", ECHO);
    let workflow = r#"
phases:
  find:
    run: [echo, '{"list": [1, 2], "n": 4}']
    output_schema:
      type: object
  call:
    needs: find
    for_each: [a, b]
    uses: ./lib/echo.yaml
    with:
      word: '{{item}}!'
      list: '{{phases.find.output.list}}'
      n: '{{phases.find.output.n}}'
  plain:
    uses: lib/echo.yaml
    with:
      word: 7
"#;
    let run = project.run(workflow, 0);
    assert_eq!(
        run["phases"]["call"]["output"][1],
        json!({ "said": "b!", "list": [1, 2], "next": 5 })
    );
    assert_eq!(
        run["phases"]["plain"]["output"],
        json!({ "said": "7", "list": [], "next": 2 })
    );
}

#[test]
fn an_argument_that_turns_out_not_to_fit_fails_the_phase() {
    let project = Project::new();
    project.write("echo.yaml", ECHO);
    let workflow = r#"
phases:
  find:
    run: echo many
  call:
    needs: find
    uses: ./echo.yaml
    with:
      word: x
      n: '{{phases.find.output}}'
"#;
    let run = project.run(workflow, 1);
    assert_has(
        &run["phases"]["call"]["error"],
        "the input `n` must be an integer",
    );
}

#[test]
fn a_called_workflow_has_its_own_folder_harnesses_and_defaults_and_the_callers_env() {
    let project = Project::new();
    project
        .program("outer", "cat >/dev/null; echo outer")
        .program("inner", r#"echo "inner $(cat) $A $B""#);
    let called = r#"
harnesses:
  mine:
    command: [inner]
defaults:
  agent: mine
env:
  B: own
phases:
  ask:
    prompt_file: prompt.md
  where:
    run: echo $FLOW_WORKFLOW_DIR; touch made
outputs:
  reply: phases.ask.output
  dir: phases.where.output
"#;
    project
        .write("lib/prompt.md", "beside")
        .write("lib/flow.yaml", called);
    let workflow = r#"
harnesses:
  mine:
    command: [outer]
env:
  A: callers
  B: callers
phases:
  call:
    uses: ./lib/flow.yaml
  after:
    needs: call
    agent: mine
    prompt: x
"#;
    let run = project.run(workflow, 0);
    let expected = json!({ "reply": "inner beside callers own", "dir": project.dir.join("lib") });
    assert_eq!(run["phases"]["call"]["output"], expected);
    assert_eq!(run["phases"]["after"]["output"], "outer");
    assert_eq!(project.files(&run["branch"]), ["made"]);
}

#[test]
fn the_caller_rebinds_agents_and_the_command_line_goes_before_it() {
    let project = Project::new();
    project
        .agent("one", "echo one; touch work")
        .agent("two", "echo two; touch work")
        .agent("critic", APPROVE);
    let workflow = r#"
phases:
  do:
    uses: task
    with:
      goal: Work
    agents:
      coder: one
      reviewer: critic
"#;
    let run = project.run(workflow, 0);
    assert_eq!(run["phases"]["do"]["output"]["summary"], "one");
    let run = project
        .flow(&["run", "--agent", "coder=two", "--json"])
        .exits(0)
        .json();
    assert_eq!(run["phases"]["do"]["output"]["summary"], "two");
}

#[test]
fn a_resume_goes_on_inside_the_called_workflow_as_it_was_until_it_is_reloaded() {
    let project = Project::new();
    let inner = r#"
phases:
  a:
    run: note ran a
  ok:
    needs: a
    ask: Go?
  b:
    needs: ok
    run: note ran b
"#;
    let workflow = r#"
phases:
  call:
    uses: ./inner.yaml
"#;
    project.write("inner.yaml", inner).run(workflow, 3);
    project.write("inner.yaml", inner.replace("ran b", "ran edited"));
    project.flow(&["answer", "call/ok", "yes"]).exits(0);
    assert_eq!(project.lines("ran"), ["a", "b"]);
    project.flow(&["resume", "--reload"]).exits(0);
    assert_eq!(project.lines("ran"), ["a", "b", "edited"]);
}

/// One of the two workflows has a mistake, at the `§`. It must give one diagnostic, there, with
/// these words.
#[track_caller]
fn assert_pointed_out(caller: &str, called: &str, words: &str) {
    let project = Project::without_git();
    project.workflow(&caller.replace('§', ""));
    project.write("inner.yaml", called.replace('§', ""));
    let (file, marked) = if caller.contains('§') {
        ("flow.yaml", caller)
    } else {
        ("inner.yaml", called)
    };
    let report = project
        .flow(&["validate", "--json", "--offline"])
        .exits(2)
        .json();
    let found = &report["diagnostics"];
    assert_eq!(found.as_array().unwrap().len(), 1, "{marked}\n{found:#}");
    let expected = format!("{file}:{}", marked_position(marked));
    assert_eq!(diagnostic_location(&found[0]), expected, "{marked}");
    assert_has(found, words);
}

#[test]
fn a_mistake_in_a_call_is_shown_in_the_caller() {
    for (caller, words) in [
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      §wrod: x
"#,
            "did you mean `word`?",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    §with:
      n: 1
"#,
            "needs the input `word`",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: x
      n: §many
"#,
            "must be an integer",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: x
      §n: ['{{run.id}}']
"#,
            "must be an integer",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: '{{inputs.§gone}}'
"#,
            "`gone`",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: x
    agents:
      §writre: codex
"#,
            "did you mean `writer`?",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: x
    agents:
      writer: §codx
"#,
            "did you mean `codex`?",
        ),
        (
            r#"
phases:
  a:
    uses: ./inner.yaml
    with:
      word: x
  b:
    needs: a
    run: x
    if: phases.a.output.§siad
"#,
            "`said`",
        ),
    ] {
        assert_pointed_out(caller, ECHO, words);
    }
}

#[test]
fn a_mistake_in_the_address_of_a_workflow_is_shown_in_the_caller() {
    for (caller, words) in [
        (
            r#"
phases:
  a:
    uses: §./iner.yaml
"#,
            "did you mean `inner.yaml`?",
        ),
        (
            r#"
phases:
  a:
    uses: §bugfx
"#,
            "did you mean `bugfix`?",
        ),
        (
            r#"
phases:
  a:
    uses: §.//inner.yaml
"#,
            "no `@`",
        ),
        (
            r#"
phases:
  a:
    uses: §'github:o/r/a.yaml'
"#,
            "no `@`",
        ),
    ] {
        assert_pointed_out(caller, ECHO, words);
    }
}

#[test]
fn a_mistake_in_a_workflow_that_is_called_twice_is_shown_once() {
    let caller = r#"
phases:
  a:
    uses: ./inner.yaml
    retries: 1
  b:
    uses: ./inner.yaml
"#;
    let called = r#"
phases:
  b:
    §promt: x
"#;
    assert_pointed_out(caller, called, "`prompt`");
}

#[test]
fn a_called_workflow_cannot_name_a_phase_of_its_caller() {
    let caller = r#"
phases:
  a:
    uses: ./inner.yaml
    needs: z
  z:
    run: x
"#;
    let called = r#"
phases:
  b:
    prompt: '{{phases.§z.output}}'
"#;
    assert_pointed_out(caller, called, "`z`");
}

#[test]
fn workflows_that_call_each_other_are_refused_with_the_cycle() {
    let caller = r#"
phases:
  a:
    uses: ./inner.yaml
"#;
    let called = r#"
phases:
  b:
    uses: §./flow.yaml
"#;
    assert_pointed_out(caller, called, "flow.yaml -> inner.yaml -> flow.yaml");
}

#[test]
fn an_input_that_is_needed_before_the_run_cannot_come_from_a_phase() {
    let caller = r#"
phases:
  a:
    uses: ./inner.yaml
    needs: z
    with:
      n: §'{{phases.z.output}}'
  z:
    run: x
"#;
    let called = r#"
inputs:
  n:
    type: integer
phases:
  b:
    run: x
    for_each: [1]
    max_parallel: '{{inputs.n}}'
"#;
    assert_pointed_out(caller, called, "before the run");
}

/// Runs a chain of `depth` workflows, each of which calls the next in `width` phases.
fn run_chain(depth: usize, width: usize) -> Ran {
    let project = Project::without_git();
    for level in 0..depth {
        let next = level + 1;
        let mut workflow = "phases:\n".to_owned();
        for phase in 0..width {
            workflow += &format!("  p{phase}:\n    uses: ./w{next}.yaml\n");
        }
        project.write(&format!("w{level}.yaml"), workflow);
    }
    let last = r#"
phases:
  a:
    run: 'true'
"#;
    project.write(&format!("w{depth}.yaml"), last);
    project.flow(&["run", "w0.yaml"])
}

#[test]
fn calls_may_go_sixteen_levels_deep() {
    run_chain(16, 1).exits(0);
}

#[test]
fn calls_that_go_deeper_than_sixteen_levels_are_refused() {
    run_chain(17, 1).exits(2).says("limit of 16 levels");
}

#[test]
fn calls_that_multiply_past_the_limit_on_phases_are_refused() {
    run_chain(12, 10).exits(2).says("20,000");
}
