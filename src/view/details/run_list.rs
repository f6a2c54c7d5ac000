//! What `flow list` prints: a row for each run.

use std::path::Path;

use crate::base::text;
use crate::model::{RunStatus, RunSummary};
use crate::store::RunRow;
use crate::view::status::DAMAGED;
use crate::view::{coloured_status, elapsed, heading, table};

/// A table of runs, each given with its status, or with None if its record cannot be read.
///
/// A run that is not of `current_project` has its own project named in its note.
pub fn runs(runs: &[(RunRow, Option<RunStatus>)], current_project: &Path) -> String {
    let mut rows = vec![heading([
        "RUN", "WORKFLOW", "STATUS", "STARTED", "TIME", "CALLS", "COST", "NOTE",
    ])];
    for (run, status) in runs {
        rows.push(row(run, *status, current_project));
    }
    table(&rows)
}

fn row(run: &RunRow, status: Option<RunStatus>, current_project: &Path) -> Vec<String> {
    let id = &run.id;
    let (Some(summary), Some(status)) = (&run.summary, status) else {
        let status = coloured_status(DAMAGED).to_string();
        return vec![id.clone(), String::new(), status];
    };
    let mut notes = Vec::new();
    if run.project != current_project {
        notes.push(format!("in {}", run.project.display()));
    }
    notes.extend(match status {
        RunStatus::Crashed | RunStatus::Stopped => Some(format!("go on with `flow resume {id}`")),
        RunStatus::Waiting => Some(format!("see its question with `flow view {id}`")),
        RunStatus::Failed => summary.reason.clone(),
        RunStatus::Running | RunStatus::Succeeded => summary.branch.clone(),
    });
    let time = match status {
        RunStatus::Crashed => String::new(),
        _ => elapsed(summary.started_at, summary.ended_at),
    };
    vec![
        id.clone(),
        text::headline(&summary.workflow, 30),
        coloured_status(status).to_string(),
        text::local_time(summary.started_at),
        time,
        summary.calls.to_string(),
        known_cost(summary).unwrap_or_default(),
        text::headline(&notes.join("; "), 160),
    ]
}

/// A run's cost in a list. None if no call has reported one.
pub fn known_cost(summary: &RunSummary) -> Option<String> {
    text::cost(Some(summary.cost_usd?), summary.unpriced_calls)
}
