//! Random task graphs, conflicts, failures and crashes, held to what a swarm promises.

use std::cell::RefCell;
use std::collections::HashSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::fake_history::Files;
use super::simulation::{Circumstances, FinishedRun, compile_workflow, simulate};
use crate::base::damaged_text::config;
use crate::model::{Failure, FailureKind, Request, Role, RunStatus};
use Habit::*;

/// The file that several tasks append to.
const SHARED: &str = "shared";
/// The check fails if two files have names that start with this.
const CLAIM: &str = "claim.";

/// What a task's worker does, besides adding a line to the file that is named after the task.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Habit {
    Plain,
    /// It appends to the shared file, and resolves any conflict.
    Conflicts,
    /// It appends to the shared file, and leaves the markers of any conflict.
    NeverResolves,
    /// It makes a claim, and withdraws that if the check fails.
    Clashes,
    /// It makes a claim, and keeps it.
    NeverYields,
    FailsOnce,
    AlwaysFails,
    IsStuck,
    IsRejected,
    ChangesNothing,
}

#[derive(Clone, Debug)]
struct Task {
    habit: Habit,
    /// The indices of other tasks. They may form a cycle, or name a task that does not exist.
    depends_on: Vec<usize>,
    priority: u8,
}

fn any_habit() -> impl Strategy<Value = Habit> {
    let others = &[
        Plain,
        NeverResolves,
        NeverYields,
        FailsOnce,
        AlwaysFails,
        IsStuck,
        IsRejected,
        ChangesNothing,
    ];
    prop_oneof![3 => Just(Conflicts), 2 => Just(Clashes), 8 => prop::sample::select(&others[..])]
}

prop_compose! {
    fn any_task()(
        habit in any_habit(),
        depends_on in prop_oneof![3 => Just(vec![]), 2 => prop::collection::vec(0..7_usize, 1..3)],
        priority in 0..3_u8,
    ) -> Task {
        Task { habit, depends_on, priority }
    }
}

fn id_of(index: usize) -> String {
    format!("t{index}")
}

fn workflow_of(tasks: &[Task], workers: usize) -> String {
    let written = |(index, task): (usize, &Task)| {
        json!({
            "id": id_of(index),
            "summary": format!("{:?}", task.habit),
            "depends_on": Vec::from_iter(task.depends_on.iter().copied().map(id_of)),
            "priority": task.priority,
        })
    };
    let swarm = json!({
        "workers": [{ "agent": "claude", "count": workers }],
        "queue": { "tasks": Vec::from_iter(tasks.iter().enumerate().map(written)) },
        "check": "count-claims",
        "review": { "candidates": "codex" },
    });
    json!({ "phases": { "build": swarm } }).to_string()
}

/// Plays the workers, the reviewer and the check.
struct Team<'a> {
    tasks: &'a [Task],
    /// The tasks whose worker has had its one failure.
    failed_once: RefCell<HashSet<String>>,
}

impl Team<'_> {
    fn answer(&self, request: &Request, files: &mut Files) -> Result<String, Failure> {
        if request.role == Role::Check {
            return match files.keys().filter(|name| name.starts_with(CLAIM)).count() {
                0 | 1 => Ok(String::new()),
                _ => Err(Failure::new(FailureKind::Exit, "exited with code 1")),
            };
        }
        let id = request.task.as_ref().unwrap();
        let habit = self.tasks[id[1..].parse::<usize>().unwrap()].habit;
        match request.role {
            Role::Reviewer if habit == IsRejected => Ok("VERDICT: NEEDS_CHANGES".to_owned()),
            Role::Reviewer => Ok("VERDICT: APPROVED".to_owned()),
            _ => self.work(id, habit, request.round, files),
        }
    }

    fn work(
        &self,
        id: &str,
        habit: Habit,
        round: u32,
        files: &mut Files,
    ) -> Result<String, Failure> {
        if round == 1 && habit != ChangesNothing {
            *files.entry(id.to_owned()).or_default() += "once\n";
        }
        let failure = Failure::new(FailureKind::Unknown, "it was told to fail");
        match (habit, round) {
            (Conflicts | NeverResolves, 1) => {
                *files.entry(SHARED.to_owned()).or_default() += &format!("{id}\n");
            }
            (Conflicts, _) => _ = files.insert(SHARED.to_owned(), keep_both_sides(&files[SHARED])),
            (Clashes | NeverYields, 1) => _ = files.insert(format!("{CLAIM}{id}"), String::new()),
            (Clashes, _) => _ = files.remove(&format!("{CLAIM}{id}")),
            (FailsOnce, _) if self.failed_once.borrow_mut().insert(id.to_owned()) => {
                return Err(failure);
            }
            (AlwaysFails, _) => return Err(failure),
            (IsStuck, _) => return Ok(r#"{"status": "stuck"}"#.to_owned()),
            _ => {}
        }
        Ok("Done.".to_owned())
    }
}

/// Resolves a conflict in the shared file by keeping each task's line once.
fn keep_both_sides(text: &str) -> String {
    let mut seen = HashSet::new();
    let lines = text.split_inclusive('\n');
    lines
        .filter(|line| line.starts_with('t') && seen.insert(*line))
        .collect()
}

/// Checks that each task has a status that its habit allows, and that the result holds the work of
/// the complete tasks once each, and of no other.
fn check_tasks(tasks: &[Task], run: &FinishedRun) {
    let results: &[Value] = run.result_of("build").output["tasks"].as_array().unwrap();
    assert_eq!(results.len(), tasks.len());
    let is_complete = |index: &usize| {
        results
            .get(*index)
            .is_some_and(|it| it["status"] == "complete")
    };
    let files = run.final_files();
    let shared = files.get(SHARED).map_or("", String::as_str);
    assert!(
        !shared.contains(['<', '=', '>']),
        "conflict markers were merged"
    );
    for (index, task) in tasks.iter().enumerate() {
        let id = id_of(index);
        let result = &results[index];
        let allowed: &[&str] = match task.habit {
            _ if !task.depends_on.iter().all(is_complete) => &["blocked"],
            AlwaysFails | IsStuck | IsRejected => &["failed"],
            NeverResolves | NeverYields => &["complete", "failed"],
            Plain | Conflicts | Clashes | FailsOnce | ChangesNothing => &["complete"],
        };
        assert!(
            allowed.contains(&result["status"].as_str().unwrap()),
            "{result}"
        );
        assert!(result["attempts"].as_u64().unwrap() <= 2, "{result}");
        let is_merged = is_complete(&index) && task.habit != ChangesNothing;
        assert_eq!(
            files.get(&id).map(String::as_str),
            is_merged.then_some("once\n"),
            "{id}"
        );
        let has_shared_line = is_merged && matches!(task.habit, Conflicts | NeverResolves);
        let shared_lines = shared.lines().filter(|line| *line == id).count();
        assert_eq!(shared_lines, usize::from(has_shared_line), "{id}");
    }
    let has_failure = results.iter().any(|result| result["status"] == "failed");
    let has_done_something = (0..tasks.len()).any(|index| is_complete(&index));
    assert_eq!(
        run.ending.status == RunStatus::Succeeded,
        has_done_something && !has_failure
    );
}

/// Checks that every worker found the work that its task depends on.
fn check_dependencies(tasks: &[Task], run: &FinishedRun) {
    for (index, task) in tasks.iter().enumerate() {
        let mut needed = task.depends_on.clone();
        needed.retain(|need| tasks.get(*need).is_none_or(|it| it.habit != ChangesNothing));
        for call in run
            .calls
            .iter()
            .filter(|call| call.request.task == Some(id_of(index)))
        {
            assert!(
                needed
                    .iter()
                    .all(|need| call.starting_files.contains_key(&id_of(*need)))
            );
        }
    }
}

/// Checks that every commit that the swarm has been at has passed the check.
fn check_commits(run: &FinishedRun) {
    for commit in run
        .history
        .first_parent_line(run.ending.commit.as_ref().unwrap())
    {
        let mut checks = run
            .calls
            .iter()
            .filter(|call| call.request.role == Role::Check);
        let has_passed = checks.any(|call| {
            call.request.start.as_ref() == Some(&commit) && call.outcome.failure.is_none()
        });
        assert!(has_passed, "commit {commit} never passed the check");
    }
}

/// Checks that no crash made the engine pay twice for a step.
fn check_no_step_was_repeated(run: &FinishedRun) {
    for (step, calls) in &run.state.calls_by_step {
        let started = calls
            .iter()
            .filter(|id| run.state.calls[id].started_at.is_some());
        assert!(started.count() <= 1, "{step:?} was repeated");
    }
}

/// Checks that the swarm ends with each task accounted for, and with every commit checked.
fn check(tasks: &[Task], workers: usize, circumstances: &Circumstances) {
    let plan = compile_workflow(&workflow_of(tasks, workers)).unwrap();
    let team = Team {
        tasks,
        failed_once: RefCell::default(),
    };
    let run = simulate(&plan, circumstances, &|request, files| {
        team.answer(request, files)
    });
    check_tasks(tasks, &run);
    check_dependencies(tasks, &run);
    check_commits(&run);
    check_no_step_was_repeated(&run);
}

// The 2,000 cases are in two tests, so that they can run side by side.
proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn a_swarm_of_one_or_two_workers_keeps_its_promises(
        tasks in prop::collection::vec(any_task(), 3..8),
        workers in 1..3_usize,
        circumstances in Circumstances::any(80),
    ) {
        check(&tasks, workers, &circumstances);
    }

    #[test]
    fn a_swarm_of_several_workers_keeps_its_promises(
        tasks in prop::collection::vec(any_task(), 3..8),
        workers in 3..6_usize,
        circumstances in Circumstances::any(80),
    ) {
        check(&tasks, workers, &circumstances);
    }
}
