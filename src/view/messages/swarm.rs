//! The messages for a swarm's events: tasks that are added, taken, merged or sent back.

use super::Message;
use crate::base::text;
use crate::model::UnitPath;
use crate::model::swarm::{AttemptEnd, BatchEnd, MergeRejection, NewTask, SwarmEvent, TaskSource};
use crate::store::swarm::{Attempt, SwarmState, worker_id};
use crate::view::coloured_status;
use crate::view::format::with_detail;

const MAX_TASKS_NAMED: usize = 8;
const MAX_FILES_NAMED: usize = 5;

/// The messages for an event of the swarm at `path`, which must have had the event applied.
pub(super) fn for_event(path: &UnitPath, swarm: &SwarmState, event: &SwarmEvent) -> Vec<Message> {
    let about_swarm = |text: String| vec![Message::about_unit(path, text)];
    match event {
        SwarmEvent::TasksAdded { tasks, source } => about_swarm(tasks_added(swarm, tasks, source)),
        SwarmEvent::TasksFoundDone { tasks, .. } => {
            let ids = text::list(tasks.iter().map(|new| &new.task.id), MAX_TASKS_NAMED);
            about_swarm(format!("not run, since their status says done: {ids}"))
        }
        SwarmEvent::TaskWithdrawn { id } => about_swarm(format!("the task {id} was withdrawn")),
        SwarmEvent::TaskRequeued { id } => about_swarm(format!("the task {id} is pending again")),
        SwarmEvent::Assigned { .. } if let Some(attempt) = swarm.attempts.last() => {
            vec![attempt_started(attempt)]
        }
        SwarmEvent::BatchEnded(end) => batch_ended(path, swarm, end),
        SwarmEvent::AttemptEnded { attempt, end, .. } => {
            attempt_ended(path, swarm.attempt(*attempt), end)
        }
        _ => Vec::new(),
    }
}

fn tasks_added(swarm: &SwarmState, tasks: &[NewTask], source: &TaskSource) -> String {
    let source = match source {
        TaskSource::Workflow => "the workflow".to_owned(),
        TaskSource::Folder => "the folder".to_owned(),
        TaskSource::Person => "`flow tasks`".to_owned(),
        TaskSource::Planner => "the planner".to_owned(),
        TaskSource::Repair => "`on_red_start`".to_owned(),
        TaskSource::Worker { attempt, .. } => worker_id(swarm.attempt(*attempt).worker),
    };
    let count = text::count(tasks.len(), "new task");
    let ids = text::list(tasks.iter().map(|new| &new.task.id), MAX_TASKS_NAMED);
    with_detail(format!("{count} from {source}"), &ids)
}

fn attempt_started(attempt: &Attempt) -> Message {
    let worker = worker_id(attempt.worker);
    let text = match &attempt.task {
        Some(task) => format!("{worker} takes it: {}", text::headline(&task.summary, 100)),
        None => format!("{worker} looks for work"),
    };
    Message::about_unit(&attempt.path, text)
}

/// What the merge queue did with each attempt in a batch.
fn batch_ended(path: &UnitPath, swarm: &SwarmState, end: &BatchEnd) -> Vec<Message> {
    let mut messages = Vec::new();
    for id in &end.merged {
        let text = coloured_status("merged").for_stderr().to_string();
        messages.push(Message::about_unit(&swarm.attempt(*id).path, text));
    }
    for (id, rejection) in &end.returned {
        let text = match rejection {
            MergeRejection::Conflict { files } => {
                let files = text::list(files, MAX_FILES_NAMED);
                let files = text::printable(&files);
                format!("is not merged yet: it conflicts in {files}")
            }
            MergeRejection::Red(_) => {
                "is not merged: the check fails on it together with newer work".to_owned()
            }
            MergeRejection::Unchecked { .. } => continue,
        };
        messages.push(Message::about_unit(&swarm.attempt(*id).path, text));
    }
    if !end.suspects.is_empty() {
        let labels = end.suspects.iter().map(|id| swarm.attempt(*id).label());
        let labels = text::list(labels, MAX_TASKS_NAMED);
        let text = format!("the check fails on {labels} together, so they are split");
        messages.push(Message::about_unit(path, text));
    }
    messages
}

fn attempt_ended(path: &UnitPath, attempt: &Attempt, end: &AttemptEnd) -> Vec<Message> {
    let mut outcome = coloured_status(end.outcome).for_stderr().to_string();
    if let Some(error) = &end.error {
        outcome += &format!(": {}", text::headline(error, 300));
    }
    let mut messages = vec![Message::about_unit(&attempt.path, outcome)];
    if end.is_breakdown {
        let worker = worker_id(attempt.worker);
        let text = format!("{worker} takes no more tasks, since none of its models can answer");
        messages.push(Message::about_unit(path, text));
    }
    messages
}
