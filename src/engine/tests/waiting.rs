//! The waits of a run, which take no real time here.

use std::cell::Cell;
use std::time::Duration;

use super::fake_history::Files;
use super::fake_runner::Behaviour;
use super::simulation::{Circumstances, FinishedRun, START_TIME, compile_workflow, simulate};
use crate::model::{Failure, FailureKind, Request, RunStatus};

const HOUR: Duration = Duration::from_secs(3600);

const PATIENT_AGENT: &str = "
phases:
  build:
    agent: claude
    prompt: Build it.
    wait_for_reset: 2h
";

fn run(workflow: &str, behaviour: Behaviour) -> FinishedRun {
    simulate(
        &compile_workflow(workflow).unwrap(),
        &Circumstances::calm(),
        behaviour,
    )
}

/// The whole seconds from the start of the run to the start of each call.
fn start_times(run: &FinishedRun) -> Vec<i64> {
    let calls = run.calls.iter();
    calls
        .map(|call| call.started_at.duration_since(START_TIME).as_secs())
        .collect()
}

/// An agent whose first call meets a usage limit, which resets after so long.
fn limited_once(reset_after: Duration) -> impl Fn(&Request, &mut Files) -> Result<String, Failure> {
    let has_been_called = Cell::new(false);
    move |_, _| {
        if has_been_called.replace(true) {
            return Ok("Done.".to_owned());
        }
        Err(Failure {
            resets_at: Some(START_TIME + reset_after),
            ..Failure::new(FailureKind::Quota, "the limit is reached")
        })
    }
}

#[test]
fn a_usage_limit_is_waited_out() {
    let run = run(PATIENT_AGENT, &limited_once(HOUR));
    assert_eq!(run.ending.status, RunStatus::Succeeded);
    assert_eq!(start_times(&run), [0, 3600]);
}

#[test]
fn a_usage_limit_that_resets_too_late_fails_the_phase_at_once() {
    let run = run(PATIENT_AGENT, &limited_once(3 * HOUR));
    assert_eq!(run.ending.status, RunStatus::Failed);
    assert_eq!(run.calls.len(), 1);
    assert_eq!(run.state.last_event_at.as_second(), 0);
}

#[test]
fn a_crash_does_not_put_off_a_questions_default() {
    let workflow = "
phases:
  ask: { ask: Go on?, wait: 20s, default: yes }
  build: { needs: ask, agent: claude, prompt: Build it. }
  busy:
    workers: [{ agent: claude, wait_between: 15s }]
    queue: { tasks: [first, second] }
";
    let plan = compile_workflow(workflow).unwrap();
    // Some of these crashes come during the second task, 15 seconds in.
    for events in 1..30 {
        let circumstances = Circumstances {
            crashes: vec![events],
            ..Circumstances::calm()
        };
        let run = simulate(&plan, &circumstances, &|_, _| Ok("Done.".to_owned()));
        assert_eq!(run.ending.status, RunStatus::Succeeded);
        assert_eq!(start_times(&run), [0, 15, 20]);
    }
}

#[test]
fn a_worker_rests_between_tasks() {
    let workflow = "
phases:
  build:
    workers:
      - agent: claude
        wait_between: 10m
    queue:
      tasks:
        - summary: First
        - summary: Second
";
    let run = run(workflow, &|_, _| Ok("Done.".to_owned()));
    assert_eq!(run.ending.status, RunStatus::Succeeded);
    assert_eq!(start_times(&run), [0, 600]);
}
