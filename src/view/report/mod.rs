//! `flow report`: one page about a run, for the morning after, with the most urgent first.

mod failures;
mod markdown;
mod spending;

use std::collections::HashMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::progress::Progress;
use super::status::ShownTaskStatus;
use super::summary::{self, Suggestion};
use super::{item_names, notes, status, unit_label};
use crate::base::text;
use crate::model::{CaveatKind, RunStatus};
use crate::store::RunState;
use crate::store::figures::Calls;
use failures::FailureGroup;
use spending::SpendingRow;

/// `--json` prints it as it is. The Markdown cuts its long lists short.
#[derive(Serialize)]
pub struct Report {
    id: String,
    workflow: String,
    status: RunStatus,
    is_mocked: bool,
    /// From its start to its end. For a crashed run that is its last event.
    seconds: f64,
    #[serde(flatten)]
    calls: Calls,
    /// Where the work is, as a sentence.
    work: Option<String>,
    progress: Vec<Progress>,
    /// What waits for a person, a sentence each.
    needs_person: Vec<String>,
    failures: Vec<FailureGroup>,
    /// The phases and tasks that did not run, because something that they need has failed.
    blocked: Vec<String>,
    caveats: Vec<CaveatGroup>,
    warnings: Vec<String>,
    spending: Vec<SpendingRow>,
    next: Vec<Suggestion>,
}

#[derive(Serialize)]
struct CaveatGroup {
    kind: CaveatKind,
    caveats: Vec<NamedCaveat>,
}

#[derive(Serialize)]
struct NamedCaveat {
    /// Its phase, item or task. It is empty for a caveat of the landing.
    name: String,
    message: String,
}

impl Report {
    pub fn of(state: &RunState, status: RunStatus) -> Self {
        let end = match status {
            RunStatus::Crashed => state.last_event_at,
            _ => state.ended_at.unwrap_or_else(Timestamp::now),
        };
        let failures = failures::grouped(state);
        Self {
            id: state.id.clone(),
            workflow: state.origin.workflow.clone(),
            status,
            is_mocked: state.run_spec.mock.is_some(),
            seconds: end.duration_since(state.started_at).as_secs_f64().max(0.0),
            calls: Calls::of_run(state),
            work: summary::where_the_work_is(state, status, None),
            progress: progress(state),
            needs_person: needs_person(state, status, !failures.is_empty()),
            blocked: if failures.is_empty() {
                Vec::new()
            } else {
                blocked(state)
            },
            failures,
            caveats: caveats(state),
            warnings: summary::distinct_warnings(state),
            spending: spending::by_model_and_role(state, end),
            next: summary::suggestions(state, status),
        }
    }
}

fn progress(state: &RunState) -> Vec<Progress> {
    let mut of_phases = Vec::new();
    for path in state.units.keys() {
        of_phases.extend(Progress::of_items(state, path));
    }
    for (path, swarm) in state.current_swarms() {
        of_phases.push(Progress::of_tasks(state, path, swarm));
    }
    // Of a phase that was tried several times, the last try counts.
    let latest: IndexMap<_, _> = of_phases
        .into_iter()
        .map(|it| (it.phase.clone(), it))
        .collect();
    latest.into_values().collect()
}

fn needs_person(state: &RunState, status: RunStatus, has_failures: bool) -> Vec<String> {
    let mut sentences = Vec::new();
    if matches!(status, RunStatus::Waiting | RunStatus::Running) {
        for question in &state.questions {
            let phase = unit_label(state, &question.path);
            sentences.push(format!("{phase} asks: {}", question.text.trim()));
        }
    }
    if let Some(reason) = status::reason(state, status)
        && status != RunStatus::Waiting
        && !(has_failures && summary::only_sums_up_failures(&reason))
    {
        sentences.push(format!("The run {status}: {reason}"));
    }
    let opened = notes::opened_work(state);
    sentences.extend(opened.iter().map(|line| line.trim().to_owned()));
    for note in notes::missed(state, status) {
        sentences.push(format!(
            "No agent came to read this. {}",
            notes::headline(note)
        ));
    }
    sentences
}

fn blocked(state: &RunState) -> Vec<String> {
    let mut names = summary::blocked_paths(state);
    for (_, swarm) in state.current_swarms() {
        let figures = state.figures(swarm);
        let tasks = ShownTaskStatus::Blocked.tasks(&figures);
        names.extend(tasks.iter().map(|task| task.state.task.id.clone()));
    }
    Vec::from_iter(names)
}

fn caveats(state: &RunState) -> Vec<CaveatGroup> {
    let units = state.units.keys();
    let paths: HashMap<_, _> = units.map(|path| (path.public(), path)).collect();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for caveat in state.caveats() {
        let items = paths.get(caveat.path()).map(|it| item_names(state, it));
        groups.entry(caveat.kind).or_default().push(NamedCaveat {
            name: caveat.path().to_owned() + &items.unwrap_or_default(),
            message: text::head(caveat.text(), 2000).to_owned(),
        });
    }
    let groups = groups.into_iter();
    groups
        .map(|(kind, caveats)| CaveatGroup { kind, caveats })
        .collect()
}
