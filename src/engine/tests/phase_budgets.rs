//! The `budget` of a phase.

use super::fake_history::Files;
use super::simulation::{Circumstances, FinishedRun, compile_workflow, simulate};
use crate::model::{Failure, FailureKind, PhaseStatus, Request, Role, RunStatus};

/// Every check passes, except those of the item `hard`.
fn behave(request: &Request, files: &mut Files) -> Result<String, Failure> {
    if request.role == Role::Check && request.phase.ends_with("each[1]") {
        return Err(Failure::new(FailureKind::Exit, "exited with code 1"));
    }
    let name = request.task.as_ref().unwrap_or(&request.phase);
    files.insert(name.clone(), request.round.to_string());
    Ok("Done.".to_owned())
}

fn run(workflow: &str) -> FinishedRun {
    let plan = compile_workflow(workflow).unwrap();
    simulate(&plan, &Circumstances::calm(), &behave)
}

fn agent_calls_of(run: &FinishedRun, phase: &str) -> usize {
    let requests = run.calls.iter().map(|call| &call.request);
    requests
        .filter(|request| request.role.is_author() && request.phase == phase)
        .count()
}

#[test]
fn an_item_past_its_budget_fails_alone_and_is_not_retried() {
    let run = run("
phases:
  port:
    for_each: [easy, hard, easy]
    agent: [claude, codex]
    prompt: Port it.
    check: make
    max_rounds: 9
    retries: 2
    budget: { calls: 2 }
  other:
    agent: claude
    prompt: Go on.
");
    let items = run.result_of("port").items.as_ref().unwrap();
    let errors: Vec<_> = items.iter().map(|(_, it)| it.error.as_deref()).collect();
    let over_budget = "`port/each[1]` reached its `budget` of 2 agent calls";
    assert_eq!(errors, [None, Some(over_budget), None]);
    assert_eq!(agent_calls_of(&run, "port/each[1]"), 2);
    assert_eq!(run.result_of("other").status, PhaseStatus::Succeeded);
    assert_eq!(run.ending.status, RunStatus::Failed);
}

#[test]
fn workers_side_by_side_do_not_pass_the_budget_together() {
    let run = run("
phases:
  build:
    workers: [{ agent: claude, count: 4 }]
    queue: { tasks: [a, b, c, d, e, f] }
    budget: { calls: 3 }
");
    assert_eq!(agent_calls_of(&run, "build"), 3);
    let result = run.result_of("build");
    assert!(result.error.as_ref().unwrap().contains("its `budget` of 3"));
    // The tasks that were never tried stay pending for a resume.
    assert_eq!(result.output["merged"], 3);
    assert_eq!(result.output["failed"], 0);
}
