//! One run in full, and lists of runs.

use std::collections::HashMap;
use std::path::Path;

use super::{cost, elapsed, heading, indent, json, painted, summary, table, who};
use crate::store::{CallState, RunRow, RunState, RunStatus, UnitPath};
use crate::text;

pub fn run(state: &RunState, status: RunStatus) -> String {
    let origin = &state.origin;
    let mut about = format!(
        "  started {} in {}",
        text::local_time(state.started_at),
        text::printable(&origin.project.to_string_lossy())
    );
    about.extend(
        origin
            .base
            .as_ref()
            .map(|base| format!(", from {}", base.short())),
    );
    let mut lines = vec![summary::headline(state, status), about];
    lines.extend(
        state
            .notices
            .iter()
            .map(|notice| indent(&format!("note: {notice}"), "  ")),
    );
    lines.extend([String::new(), phases(state, status), String::new()]);
    lines.extend(super::swarm::tables(state, false));
    if !state.calls.is_empty() {
        let heading = heading([
            "CALL", "PHASE", "ROLE", "ROUND", "MODEL", "TIME", "TOKENS", "COST", "RESULT",
        ]);
        lines.extend([
            table(
                &[heading]
                    .into_iter()
                    .chain(state.calls.values().map(call))
                    .collect::<Vec<_>>(),
            ),
            String::new(),
        ]);
    }
    lines.extend(summary::results(state, status));
    lines.extend(summary::what_happened(state, status));
    lines.extend(summary::where_the_work_is(state, status, None));
    lines.extend(summary::next_steps(state, status));
    lines.join("\n")
}

fn phases(state: &RunState, status: RunStatus) -> String {
    let activity = json::activity(state, status);
    let mut children = HashMap::<UnitPath, Vec<UnitPath>>::new();
    for (parent, path) in state
        .units
        .keys()
        .filter_map(|path| Some((path.parent()?, path)))
    {
        children.entry(parent).or_default().push(path.clone());
    }
    let mut rows = vec![heading(["PHASE", "STATUS", "TIME", "COST", "DETAIL"])];
    let mut next: Vec<_> = state
        .phases
        .iter()
        .rev()
        .map(|id| UnitPath::default().phase(id))
        .collect();
    while let Some(path) = next.pop() {
        let unit = state.units.get(&path);
        let result = unit
            .and_then(|unit| unit.ended.as_ref())
            .map(|ended| &ended.result);
        let word = result.map_or_else(
            || activity.get(&path).copied().unwrap_or("pending").to_owned(),
            |result| result.status.to_string(),
        );
        let time = match result {
            Some(result) => result
                .started_at
                .map(|started| elapsed(started, result.ended_at)),
            None => unit
                .and_then(|unit| unit.started_at)
                .filter(|_| word != "pending")
                .map(|started| elapsed(started, None)),
        };
        let details = result.map(super::news::details).unwrap_or_default();
        let description = state
            .descriptions
            .get(&path.definition())
            .map(|description| text::headline(description, 80));
        rows.push(vec![
            format!("{}{}", "  ".repeat(path.depth()), path.name()),
            painted(word).to_string(),
            time.unwrap_or_default(),
            unit.and_then(|unit| unit.cost_usd)
                .map(text::dollars)
                .unwrap_or_default(),
            description
                .filter(|_| !path.name().ends_with(']'))
                .into_iter()
                .chain(details)
                .collect::<Vec<_>>()
                .join(", "),
        ]);
        next.extend(children.remove(&path).into_iter().flatten().rev());
    }
    table(&rows)
}

fn call(call: &CallState) -> Vec<String> {
    let outcome = call.outcome.as_deref();
    let usage = outcome.map(|outcome| outcome.usage).unwrap_or_default();
    let result = match outcome.and_then(|outcome| outcome.failure.as_ref()) {
        Some(failure) => console::style(text::headline(&failure.to_string(), 200))
            .red()
            .to_string(),
        None => painted(call.status()).to_string(),
    };
    vec![
        call.id.to_string(),
        call.path.public(),
        call.request.role.to_string(),
        call.request.round.to_string(),
        call.request.work.model().map_or_else(
            || super::on_runner(call).trim_start().to_owned(),
            |_| who(call),
        ),
        call.started_at
            .map(|started| elapsed(started, call.ended_at))
            .unwrap_or_default(),
        if usage.input_tokens > 0 {
            format!("{} in, {} out", usage.input_tokens, usage.output_tokens)
        } else {
            String::new()
        },
        usage.cost_usd.map(text::dollars).unwrap_or_default(),
        result,
    ]
}

/// Runs of other projects than `here` name theirs.
pub fn runs(rows: &[(RunRow, Option<RunStatus>)], here: &Path) -> String {
    let row = |(row, status): &(RunRow, Option<RunStatus>)| {
        let (Some(summary), Some(status)) = (&row.summary, status) else {
            return vec![
                row.id.clone(),
                String::new(),
                painted("damaged").to_string(),
            ];
        };
        let mut notes =
            Vec::from_iter((row.project != here).then(|| format!("in {}", row.project.display())));
        notes.extend(match status {
            RunStatus::Crashed | RunStatus::Stopped => {
                Some(format!("go on with `flow resume {}`", row.id))
            }
            RunStatus::Waiting => Some(format!("see its question with `flow view {}`", row.id)),
            RunStatus::Failed => summary.reason.clone(),
            RunStatus::Running | RunStatus::Succeeded => summary.branch.clone(),
        });
        vec![
            row.id.clone(),
            text::headline(&summary.workflow, 30),
            painted(status).to_string(),
            text::local_time(summary.started_at),
            if *status == RunStatus::Crashed {
                String::new()
            } else {
                elapsed(summary.started_at, summary.ended_at)
            },
            summary.calls.to_string(),
            summary
                .cost_usd
                .and(cost(summary.cost_usd, summary.unpriced_calls))
                .unwrap_or_default(),
            text::headline(&notes.join("; "), 160),
        ]
    };
    let heading = heading([
        "RUN", "WORKFLOW", "STATUS", "STARTED", "TIME", "CALLS", "COST", "NOTE",
    ]);
    table(
        &[heading]
            .into_iter()
            .chain(rows.iter().map(row))
            .collect::<Vec<_>>(),
    )
}
