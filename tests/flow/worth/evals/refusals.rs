//! What `flow eval run` refuses before any call.

use super::*;
use crate::helpers::diagnostic_location;

#[test]
fn a_request_that_cannot_work_is_refused_with_its_fix() {
    let project = with_tasks(1);
    project.agent("bot", SOLVER);
    let own = project.read("own.yaml");
    project.write("aimless.yaml", "phases: { a: { run: 'true' } }");
    project.write(
        "bare.yaml",
        format!("{own}workspace: {{ isolation: none }}"),
    );
    project.write("confined.yaml", format!("{own}sandbox: true"));
    for (args, words) in [
        (&["aimless"][..], "has no input `goal`"),
        (&["bare"], "since it has `isolation: none`"),
        (&["confined"], "move `sandbox` to .flow/project.yaml"),
        (&["swarm", "tasks=todo"], "a folder of tasks"),
        (&["own", "goal=x"], "each task gives its own `goal`"),
        (
            &["own", "cont=3"],
            "none of the workflows has an input `cont`",
        ),
        (&["own", "--agent", "codr=bot"], "has an agent `codr`"),
        (&["own", "--baseline", "bott"], "did you mean `bot`"),
        (&["own", "--baseline", "claude"], "claude"),
        (
            &["own", "--tasks", "nowhere"],
            "there is no task in nowhere",
        ),
        (&["own", "--repeat", "20000"], "at most 10000"),
        (&["count=2"], "no workflow is named"),
    ] {
        eval(&project, args).exits(2).says(words);
    }
    assert!(project.lines("calls").is_empty());
    project.flow(&["report"]).exits(2).says("there are no runs");
}

#[test]
fn an_input_or_an_agent_goes_to_the_workflows_that_have_it() {
    let project = with_tasks(1);
    project.agent("bot", SOLVER).agent("judge", APPROVE);
    let args = [
        "own",
        "own",
        "task",
        "check=note checked",
        "--agent",
        "coder=bot",
        "--agent",
        "reviewer=judge",
    ];
    let results = eval(&project, &args).exits(0).json();
    assert_eq!(
        ["own", "own (2)", "task"].map(|it| score(&results, it)),
        ["1/1"; 3]
    );
    assert!(project.notes.join("checked").exists());
    assert_eq!(results["variants"][2]["comparison"]["with"], "own");
}

#[test]
fn every_mistake_in_the_tasks_is_reported_at_its_place() {
    let project = library(1);
    project.agent("bot", SOLVER).project_file("{}");
    let task = "id: same\nbase: HEAD~1\nsolution: HEAD\ngoal: x\ntests: [tests/]\ncheck: x\n";
    project.write(".flow/evals/a.yaml", task.replace("[tests/]", "['[a']"));
    project.write(".flow/evals/b.yaml", task.replace("check: x", "chek: x"));
    project.write(
        ".flow/evals/c.yaml",
        "base: HEAD~1\nsolution: HEAD\ngoal: x\ntests: a\n",
    );
    let ran = eval(&project, &["own"])
        .exits(2)
        .says("did you mean `check`");
    let diagnostics = ran.json()["diagnostics"].as_array().unwrap().clone();
    let places = Vec::from_iter(diagnostics.iter().map(diagnostic_location));
    let expected = ["a.yaml:5:1", "b.yaml:1:5", "b.yaml:6:1", "c.yaml:1:1"];
    assert_eq!(places, expected.map(|place| format!(".flow/evals/{place}")));
}

#[test]
fn a_task_whose_base_holds_its_solution_is_left_out() {
    let project = library(1);
    project.agent("bot", SOLVER);
    project.write(
        ".flow/evals/a.yaml",
        "{ base: HEAD, solution: HEAD~1, goal: x, tests: tests/ }",
    );
    eval(&project, &["own"])
        .exits(2)
        .says("a: its solution is in the history of its base");

    project.write(
        ".flow/evals/a.yaml",
        "{ base: HEAD~1, solution: HEAD, goal: x, tests: tset/ }",
    );
    eval(&project, &["own"])
        .exits(2)
        .says("a: its `tests` match no file of its solution");
}
