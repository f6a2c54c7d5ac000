//! `runs_on`, where no server is needed.

use crate::support::*;

#[test]
fn a_mocked_run_needs_no_runner_and_a_bad_queue_is_refused() {
    let project = Project::new();
    project.workflow("defaults: {runs_on: pool}\nphases: {a: {prompt: x}, b: {run: 'true'}}");
    project
        .write("mock.yaml", "replies: [{reply: ok}]")
        .flow(&["run", "--mock", "mock.yaml"])
        .exits(0);
    for (workflow, words) in [
        (
            "phases: {a: {run: x, runs_on: 'big pool'}}",
            "letters, digits",
        ),
        ("phases: {a: {ask: x, runs_on: pool}}", "`runs_on`"),
        (
            "workspace: {isolation: none}\nphases: {a: {run: x, runs_on: pool}}",
            "as commits",
        ),
    ] {
        project
            .workflow(workflow)
            .flow(&["validate"])
            .exits(2)
            .says(words);
    }
    project.workflow(
        "inputs: {on: {default: ''}}\nphases: {a: {run: 'true', runs_on: '{{inputs.on}}'}}",
    );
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
    project.workflow("phases: {a: {run: note ran x}, b: {run: x, runs_on: pool}}");
    for (args, code) in [
        (&["validate"][..], 0),
        (&["run"], 2),
        (&["runner", "--queue", "pool"], 2),
    ] {
        project.flow(args).exits(code).says("--features temporal");
    }
    assert_eq!(project.note("ran"), "");
}
