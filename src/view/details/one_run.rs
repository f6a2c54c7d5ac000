//! What `flow view` prints: one run, with all of its phases, tasks and calls.

use std::collections::HashMap;

use crate::base::text;
use crate::model::UnitPath;
use crate::store::{CallState, RunState};
use crate::view::board::RunView;
use crate::view::call_label::runner_name;
use crate::view::notice::Notice;
use crate::view::status::CallStatus;
use crate::view::unit::{is_part_of_phase, result_details};
use crate::view::{
    coloured_status, elapsed, heading, indent, model_or_role, notes, summary, swarm, table,
};

pub fn run(run: &RunView) -> String {
    let RunView { state, status, .. } = *run;
    let mut lines = vec![summary::headline(state, status), origin_line(state)];
    for stored in &state.notices {
        let notice = Notice::parse(stored);
        let line = format!("{} {}", notice.level.label(), notice.text);
        lines.push(indent(&line, "  "));
    }
    lines.extend(notes::listing(state));
    lines.extend(notes::hand_edits(state));
    lines.extend(crate::view::follow_ups::given_up(state));
    lines.extend([String::new(), unit_table(run), String::new()]);
    lines.extend(swarm::sections(state, usize::MAX));
    if !state.calls.is_empty() {
        lines.extend([call_table(run), String::new()]);
    }
    lines.extend(summary::outputs(state, status));
    lines.extend(summary::problems(state, status));
    lines.extend(summary::where_the_work_is(state, status, None));
    lines.extend(summary::next_steps(state, status));
    lines.join("\n")
}

/// When and where the run started, and from which commit.
fn origin_line(state: &RunState) -> String {
    let time = text::local_time(state.started_at);
    let project = state.origin.project.to_string_lossy();
    let mut line = format!("  started {time} in {}", text::printable(&project));
    if let Some(base) = &state.origin.base {
        line += &format!(", from {}", base.short());
    }
    line
}

/// A row for each phase, followed by indented rows for the units inside it.
fn unit_table(run: &RunView) -> String {
    let state = run.state;
    let mut children_by_parent = HashMap::<UnitPath, Vec<UnitPath>>::new();
    for path in state.units.keys() {
        if let Some(parent) = path.parent() {
            let children = children_by_parent.entry(parent).or_default();
            children.push(path.clone());
        }
    }
    let mut rows = vec![heading(["PHASE", "STATUS", "TIME", "COST", "DETAIL"])];
    let top_level = state.phases.iter().map(|id| UnitPath::default().phase(id));
    let mut stack: Vec<_> = top_level.rev().collect();
    while let Some(path) = stack.pop() {
        rows.push(unit_row(run, &path));
        let children = children_by_parent.remove(&path).unwrap_or_default();
        stack.extend(children.into_iter().rev());
    }
    table(&rows)
}

fn unit_row(run: &RunView, path: &UnitPath) -> Vec<String> {
    let state = run.state;
    let result = state.conclusion(path).map(|conclusion| &conclusion.result);
    let card = run.phase_card(path.clone(), &[]);
    let time = card.started_at.map(|start| elapsed(start, card.ended_at));
    let mut details = Vec::new();
    if !is_part_of_phase(path)
        && let Some(description) = state.descriptions.get(&path.definition())
    {
        details.push(text::headline(description, 80));
    }
    if let Some(result) = result {
        details.extend(result_details(result));
    } else {
        details.extend(card.progress);
    }
    vec![
        format!("{}{}", "  ".repeat(path.depth()), card.name),
        coloured_status(card.status).to_string(),
        time.unwrap_or_default(),
        card.cost_usd.map(text::dollars).unwrap_or_default(),
        details.join(", "),
    ]
}

fn call_table(run: &RunView) -> String {
    let mut rows = vec![heading([
        "CALL", "PHASE", "ROLE", "ROUND", "MODEL", "TIME", "TOKENS", "COST", "RESULT",
    ])];
    rows.extend(run.state.calls.values().map(|call| call_row(run, call)));
    table(&rows)
}

fn call_row(run: &RunView, call: &CallState) -> Vec<String> {
    let outcome = call.outcome.as_deref();
    let usage = outcome.map(|outcome| outcome.usage).unwrap_or_default();
    // The role has a column of its own, so a call without a model shows only its runner here.
    let model = if call.request.work.model().is_some() {
        Some(model_or_role(call))
    } else {
        runner_name(call).map(|runner| format!("on {runner}"))
    };
    let status = run.call_status(call);
    let ended_at = match status {
        CallStatus::Ended => run.ended_at(),
        _ => call.ended_at,
    };
    let time = call.started_at.map(|start| elapsed(start, ended_at));
    let tokens = if usage.input_tokens > 0 {
        format!("{} in, {} out", usage.input_tokens, usage.output_tokens)
    } else {
        String::new()
    };
    let result = match outcome.and_then(|outcome| outcome.failure.as_ref()) {
        Some(failure) => console::style(text::headline(&failure.to_string(), 200)).red(),
        None => coloured_status(status),
    };
    vec![
        call.id.to_string(),
        call.path.public(),
        call.request.role.to_string(),
        call.request.round.to_string(),
        model.unwrap_or_default(),
        time.unwrap_or_default(),
        tokens,
        usage.cost_usd.map(text::dollars).unwrap_or_default(),
        result.to_string(),
    ]
}
