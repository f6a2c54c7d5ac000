//! A swarm's tables, and its news as it happens.

use super::{heading, indent, painted, table};
use crate::store::swarm::{
    AttemptId, Figures, Setback, SwarmEvent, SwarmState, TaskFigures, TaskSource, worker_id,
};
use crate::store::{RunState, UnitPath};
use crate::text;

/// The closing summary lists every task that is not complete before any that is.
const TASKS_IN_SUMMARY: usize = 30;

/// `3 complete, 1 failed`.
pub fn tally(figures: &Figures) -> String {
    let counts = ["complete", "current", "pending", "blocked", "failed"]
        .map(|status| (figures.with_status(status).count(), status));
    let counts: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, status)| format!("{count} {status}"))
        .collect();
    if counts.is_empty() {
        "no tasks".to_owned()
    } else {
        counts.join(", ")
    }
}

/// With `is_brief`, a long list of tasks is cut.
pub fn tables(state: &RunState, is_brief: bool) -> Vec<String> {
    let section = |(path, swarm)| {
        let (path, figures): (&UnitPath, _) = (path, state.figures(swarm));
        let mut lines = vec![
            format!("{}: {}", console::style(path).bold(), tally(&figures)),
            workers(&figures),
        ];
        lines.extend((!figures.tasks.is_empty()).then(|| {
            tasks(
                &figures,
                if is_brief {
                    TASKS_IN_SUMMARY
                } else {
                    usize::MAX
                },
            )
        }));
        lines.join("\n\n") + "\n"
    };
    state.current_swarms().map(section).collect()
}

fn workers(figures: &Figures) -> String {
    let rows = figures.workers.iter().map(|worker| {
        let counts = [
            worker.merged,
            worker.rejected,
            worker.errors,
            worker.effort.review_rounds,
        ]
        .map(|count| count.to_string());
        let effort = [
            text::duration(worker.effort.time),
            worker
                .effort
                .cost_usd
                .map(text::dollars)
                .unwrap_or_default(),
        ];
        [worker.id.clone(), text::headline(&worker.model, 40)]
            .into_iter()
            .chain(counts)
            .chain(effort)
            .collect()
    });
    let heading = heading([
        "WORKER",
        "MODEL",
        "MERGED",
        "REJECTED",
        "ERRORS",
        "REVIEW ROUNDS",
        "TIME",
        "COST",
    ]);
    table(&[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

pub fn tasks(figures: &Figures, most: usize) -> String {
    let mut shown: Vec<_> = figures.tasks.iter().collect();
    if shown.len() > most {
        shown.sort_by_key(|task| (task.status == "complete", task.status != "failed"));
        shown.truncate(most);
    }
    let row = |task: &&TaskFigures| {
        let is_tried = task.last.is_some();
        let when_tried = |cell: String| if is_tried { cell } else { String::new() };
        vec![
            text::headline(&task.state.task.id, 100),
            painted(task.status).to_string(),
            task.outcome()
                .map(|outcome| outcome.to_string())
                .unwrap_or_default(),
            when_tried(task.state.attempts.len().to_string()),
            task.last
                .map(|attempt| worker_id(attempt.worker))
                .unwrap_or_default(),
            when_tried(text::duration(task.effort.time)),
            task.effort.cost_usd.map(text::dollars).unwrap_or_default(),
            text::headline(&task.state.task.summary, 70),
        ]
    };
    let heading = heading([
        "TASK", "STATUS", "OUTCOME", "ATTEMPTS", "WORKER", "TIME", "COST", "SUMMARY",
    ]);
    let mut lines = vec![table(
        &[heading]
            .into_iter()
            .chain(shown.iter().map(row))
            .collect::<Vec<_>>(),
    )];
    lines.extend((figures.tasks.len() > most).then(|| {
        format!(
            "… and {} more: `flow tasks` lists them all",
            figures.tasks.len() - most
        )
    }));
    let groups = figures.groups();
    let groups = groups
        .iter()
        .map(|(name, (complete, all))| format!("{} {complete}/{all}", text::headline(name, 40)));
    lines.extend((groups.len() > 0).then(|| format!("Groups: {}", text::list(groups, 30))));
    lines.join("\n")
}

/// What a person must know of the tasks: why each failed or is blocked, what is left, and what merged unapproved.
pub fn problems(figures: &Figures, is_over: bool, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for status in ["failed", "blocked"] {
        for task in figures.with_status(status).take(most) {
            let (id, why) = (
                &task.state.task.id,
                indent(task.problem.as_deref().unwrap_or_default(), "      "),
            );
            lines.push(
                format!(
                    "  Task {id} {}: {}",
                    if status == "failed" {
                        status
                    } else {
                        "is blocked"
                    },
                    why.trim_start()
                )
                .trim_end_matches([':', ' '])
                .to_owned(),
            );
            let kept = task
                .last
                .and_then(|attempt| attempt.end()?.kept_at.as_ref());
            lines.extend(kept.map(|name| format!("      Its work is kept at {name}")));
        }
        let more = figures.with_status(status).count().saturating_sub(most);
        lines.extend((more > 0).then(|| format!("  … and {more} more {status}")));
    }
    let ids = |tasks: Vec<&TaskFigures>| {
        (!tasks.is_empty()).then(|| text::list(tasks.iter().map(|task| &task.state.task.id), most))
    };
    let left = ids(figures.with_status("pending").filter(|_| is_over).collect());
    lines.extend(left.map(|ids| format!("  Left pending: {ids}")));
    let is_waived = |task: &&TaskFigures| {
        task.last
            .and_then(|attempt| attempt.end())
            .is_some_and(|end| end.is_unapproved)
    };
    let waived = ids(figures.with_status("complete").filter(is_waived).collect());
    lines
        .extend(waived.map(|ids| {
            format!("  Accepted without the review's approval (`on_exhausted`): {ids}")
        }));
    lines
}

/// The lines that an event is worth, each with the path that it is about.
pub fn news(path: &UnitPath, swarm: &SwarmState, change: &SwarmEvent) -> Vec<(UnitPath, String)> {
    let about = |id: &AttemptId, news: String| (swarm.attempt(*id).path.clone(), news);
    let labels = |ids: &[AttemptId]| text::list(ids.iter().map(|id| swarm.attempt(*id).label()), 8);
    let own = |news: String| vec![(path.clone(), news)];
    match change {
        SwarmEvent::TasksAdded { tasks, source } => {
            let from = match source {
                TaskSource::Workflow => "the workflow".to_owned(),
                TaskSource::Folder => "the folder".to_owned(),
                TaskSource::Person => "`flow tasks`".to_owned(),
                TaskSource::Planner => "the planner".to_owned(),
                TaskSource::Worker { attempt, .. } => worker_id(swarm.attempt(*attempt).worker),
            };
            let ids = text::list(tasks.iter().map(|new| &new.task.id), 8);
            own(format!(
                "{} from {from}: {ids}",
                text::count(tasks.len(), "new task")
            )
            .trim_end_matches([':', ' '])
            .to_owned())
        }
        SwarmEvent::TaskWithdrawn { id } => own(format!("the task {id} was withdrawn")),
        SwarmEvent::TaskRequeued { id } => own(format!("the task {id} is pending again")),
        SwarmEvent::Assigned { .. } => Vec::from_iter(swarm.attempts.last().map(|attempt| {
            let what = attempt
                .task
                .as_ref()
                .map_or("looks for work".to_owned(), |task| {
                    format!("takes it: {}", text::headline(&task.summary, 100))
                });
            (
                attempt.path.clone(),
                format!("{} {what}", worker_id(attempt.worker)),
            )
        })),
        SwarmEvent::BatchEnded(end) => {
            let merged = end
                .merged
                .iter()
                .map(|id| about(id, painted("merged").for_stderr().to_string()));
            let returned = end
                .returned
                .iter()
                .filter_map(|(id, setback)| match setback {
                    Setback::Conflict { files } => Some(about(
                        id,
                        format!(
                            "is not merged yet: it conflicts in {}",
                            text::printable(&text::list(files, 5))
                        ),
                    )),
                    Setback::Red(_) => Some(about(
                        id,
                        "is not merged: the check fails on it together with newer work".to_owned(),
                    )),
                    Setback::Unchecked { .. } => None,
                });
            let split = (!end.suspects.is_empty()).then(|| {
                format!(
                    "the check fails on {} together, so they are split",
                    labels(&end.suspects)
                )
            });
            merged
                .chain(returned)
                .chain(split.into_iter().flat_map(own))
                .collect()
        }
        SwarmEvent::AttemptEnded { attempt, end, .. } => {
            let why = end
                .error
                .as_ref()
                .map(|error| format!(": {}", text::headline(error, 300)))
                .unwrap_or_default();
            let retired = format!(
                "{} takes no more tasks, since none of its models can answer",
                worker_id(swarm.attempt(*attempt).worker)
            );
            let mut lines = vec![about(
                attempt,
                format!("{}{why}", painted(end.outcome).for_stderr()),
            )];
            lines.extend(end.is_breakdown.then(|| (path.clone(), retired)));
            lines
        }
        _ => Vec::new(),
    }
}
