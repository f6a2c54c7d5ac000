use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::base::digest::Digest;
use crate::engine::tests::{compile_workflow, first_action};
use crate::language::plan::{Action, Plan};
use crate::model::swarm::{AttemptEnd, AttemptOutcome, NewTask, SwarmOpening, TaskSource};
use crate::model::task::Task;
use crate::model::{CommitId, Event, Record, UnitPath};
use crate::store::RunState;

const TWO_KINDS: &str = "
phases:
  build:
    workers:
      - agent: claude
        count: 2
      - agent: codex
        roles: [docs]
    queue:
      dir: tasks
";

/// A swarm whose events the test writes.
struct TestSwarm {
    plan: Plan,
    run: RunState,
    now: Timestamp,
    agents_at_once: u32,
}

impl TestSwarm {
    fn new(workflow: &str, tasks: &[Value]) -> Self {
        let mut swarm = Self {
            plan: compile_workflow(workflow).unwrap(),
            run: RunState::new("run"),
            now: Timestamp::UNIX_EPOCH,
            agents_at_once: 4,
        };
        swarm.record(SwarmEvent::Opened(SwarmOpening {
            basis: Digest::default(),
            inputs: Digest::default(),
            generation: 0,
            start: CommitId::new("start".to_owned()),
            workers: vec![String::new(); swarm.definition().workers.len()],
            max_attempts: 2,
            dir: None,
            only_tasks: None,
        }));
        let new_task = |task| NewTask {
            task: Rc::new(Task::read(task).unwrap()),
            file: None,
        };
        let tasks = tasks.iter().map(new_task).collect();
        swarm.record(SwarmEvent::TasksAdded {
            tasks,
            source: TaskSource::Workflow,
        });
        swarm
    }

    fn definition(&self) -> &Swarm {
        let Action::Swarm(swarm) = first_action(&self.plan) else {
            panic!("the phase is no swarm")
        };
        swarm
    }

    fn record(&mut self, change: SwarmEvent) {
        let event = Event::Swarm {
            path: UnitPath::default().phase("build"),
            change,
        };
        self.run.apply(&Record {
            seq: self.run.seq + 1,
            at: self.now,
            event,
        });
    }

    fn end_attempt(&mut self, number: usize, outcome: AttemptOutcome) {
        let end = AttemptEnd::of(outcome, None);
        self.record(SwarmEvent::AttemptEnded {
            attempt: AttemptId(number),
            end,
            rounds: None,
        });
    }

    fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            swarm: self.definition(),
            state: &self.run.swarms[0],
            agents_at_once: self.agents_at_once,
            asking: Vec::new(),
        }
    }

    /// Makes and records every choice that can be made now, and describes each.
    fn choices(&mut self) -> Vec<String> {
        let mut choices = Vec::new();
        while let Some(choice) = self.dispatcher().next_choice(self.now) {
            choices.push(match &choice {
                SwarmEvent::Assigned {
                    task: Some(task),
                    worker,
                } => format!("w{worker} takes {task}"),
                SwarmEvent::Assigned { task: None, worker } => format!("w{worker} explores"),
                other => format!("{other:?}"),
            });
            self.record(choice);
        }
        choices
    }
}

fn task(id: &str) -> Value {
    json!({ "id": id, "summary": "Do it" })
}

#[test]
fn each_free_worker_takes_one_task() {
    let mut swarm = TestSwarm::new(TWO_KINDS, &["a", "b", "c", "d"].map(task));
    assert_eq!(swarm.choices(), ["w0 takes a", "w1 takes b", "w2 takes c"]);
}

#[test]
fn open_attempts_are_limited_to_twice_the_agents_that_can_run() {
    let mut swarm = TestSwarm::new(TWO_KINDS, &["a", "b", "c"].map(task));
    swarm.agents_at_once = 1;
    assert_eq!(swarm.choices(), ["w0 takes a", "w1 takes b"]);
}

#[test]
fn a_task_waits_for_the_one_that_it_depends_on() {
    let dependant = json!({ "id": "a", "summary": "Do it", "depends_on": ["b"] });
    let mut swarm = TestSwarm::new(TWO_KINDS, &[dependant, task("b")]);
    assert_eq!(swarm.choices(), ["w0 takes b"]);
    swarm.end_attempt(0, AttemptOutcome::NoChanges);
    assert_eq!(swarm.choices(), ["w1 takes a"]);
}

#[test]
fn a_task_with_a_role_waits_for_a_worker_with_that_role() {
    let docs = |id| json!({ "id": id, "summary": "Do it", "role": "docs" });
    let mut swarm = TestSwarm::new(TWO_KINDS, &["a", "b"].map(docs));
    assert_eq!(swarm.choices(), ["w2 takes a"]);
}

#[test]
fn a_failed_task_goes_to_another_kind_of_worker() {
    let mut swarm = TestSwarm::new(TWO_KINDS, &[task("a")]);
    assert_eq!(swarm.choices(), ["w0 takes a"]);
    swarm.end_attempt(0, AttemptOutcome::Rejected);
    assert_eq!(swarm.choices(), ["w2 takes a"]);
}

#[test]
fn a_resting_worker_takes_its_next_task_when_its_rest_is_over() {
    let workflow = "
phases:
  build:
    workers:
      - agent: claude
        wait_between: 1m
    queue:
      dir: tasks
";
    let mut swarm = TestSwarm::new(workflow, &["a", "b"].map(task));
    assert_eq!(swarm.choices(), ["w0 takes a"]);
    swarm.end_attempt(0, AttemptOutcome::NoChanges);
    swarm.now += Duration::from_secs(59);
    assert!(swarm.choices().is_empty());
    assert!(swarm.dispatcher().has_work_for_resting_worker());
    swarm.now += Duration::from_secs(1);
    assert_eq!(swarm.choices(), ["w0 takes b"]);
}

#[test]
fn the_planner_is_asked_first_and_again_when_the_tasks_run_out() {
    let workflow = "
phases:
  build:
    planner:
      agent: claude
      prompt: Plan it.
    workers:
      - agent: claude
";
    let mut swarm = TestSwarm::new(workflow, &[task("a")]);
    assert_eq!(swarm.choices(), ["PlannerAsked"]);
    swarm.record(SwarmEvent::TasksAdded {
        tasks: Vec::new(),
        source: TaskSource::Planner,
    });
    assert_eq!(swarm.choices(), ["w0 takes a"]);
    swarm.end_attempt(0, AttemptOutcome::NoChanges);
    assert_eq!(swarm.choices(), ["PlannerAsked"]);
}

#[test]
fn a_worker_that_can_plan_explores_until_it_finds_nothing() {
    let workflow = "
phases:
  build:
    workers:
      - agent: claude
        prompt: Improve it.
        can_plan: true
";
    let mut swarm = TestSwarm::new(workflow, &[]);
    assert_eq!(swarm.choices(), ["w0 explores"]);
    swarm.end_attempt(0, AttemptOutcome::NoChanges);
    assert!(swarm.choices().is_empty());
}
