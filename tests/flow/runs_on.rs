//! `runs_on`, where no server is needed.

use crate::support::*;

#[test]
fn a_mocked_run_needs_no_runner() {
    let project = Project::new();
    let workflow = r#"
defaults:
  runs_on: pool
phases:
  a:
    prompt: x
  b:
    run: 'true'
"#;
    project.workflow(workflow);
    let mock = r#"
replies:
  - reply: ok
"#;
    project
        .write("mock.yaml", mock)
        .flow(&["run", "--mock", "mock.yaml"])
        .exits(0);
}

#[track_caller]
fn assert_invalid(workflow: &str, words: &str) {
    let project = Project::new();
    project
        .workflow(workflow)
        .flow(&["validate"])
        .exits(2)
        .says(words);
}

#[test]
fn a_queues_name_may_not_have_a_space() {
    let workflow = r#"
phases:
  a:
    run: x
    runs_on: 'big pool'
"#;
    assert_invalid(workflow, "letters, digits");
}

#[test]
fn a_question_cannot_go_to_a_runner() {
    let workflow = r#"
phases:
  a:
    ask: x
    runs_on: pool
"#;
    assert_invalid(workflow, "`runs_on`");
}

#[test]
fn a_run_without_isolation_cannot_use_a_runner() {
    let workflow = r#"
workspace:
  isolation: none
phases:
  a:
    run: x
    runs_on: pool
"#;
    assert_invalid(workflow, "as commits");
}

#[test]
fn only_a_queue_other_than_blank_or_local_needs_a_server() {
    let project = Project::new();
    let workflow = r#"
inputs:
  on:
    default: ''
phases:
  a:
    run: 'true'
    runs_on: '{{inputs.on}}'
"#;
    project.workflow(workflow);
    project.flow(&["run"]).exits(0);
    project.flow(&["run", "on=local"]).exits(0);
    project
        .flow(&["run", "on=pool"])
        .exits(2)
        .says("`runs_on` needs");
}

#[test]
#[cfg(not(feature = "temporal"))]
fn a_build_without_the_feature_says_how_to_get_it() {
    let project = Project::new();
    let workflow = r#"
phases:
  a:
    run: note ran x
  b:
    run: x
    runs_on: pool
"#;
    project.workflow(workflow);
    for (args, code) in [
        (&["validate"][..], 0),
        (&["run"], 2),
        (&["runner", "--queue", "pool"], 2),
    ] {
        project.flow(args).exits(code).says("--features temporal");
    }
    assert_eq!(project.note("ran"), "");
}
