//! What flow adds under a pull request's description. No model writes any of it.

use indexmap::{IndexMap, IndexSet};

use crate::base::text;
use crate::forge::markdown;
use crate::model::{CommitId, PhaseStatus, Role, SeatResult, UnitPath, Work};
use crate::prompts;
use crate::store::RunState;
use crate::store::swarm::TaskStatus;

const START: &str = "<!-- flow:evidence -->";
const END: &str = "<!-- /flow:evidence -->";
/// With these limits, the evidence takes up a small part of what a forge allows.
const MAX_LINES_IN_LIST: usize = 20;
const MAX_LINE_CHARS: usize = 200;

/// The bytes of a description that hold its evidence.
pub fn find_in(body: &str) -> Option<std::ops::Range<usize>> {
    let start = body.rfind(START)?;
    Some(start..start + body[start..].find(END)? + END.len())
}

/// `tips` are the commits that have the pull request's very files.
pub fn of_run(state: &RunState, tips: [&CommitId; 2]) -> String {
    let no_checks = || "No check ran.".to_owned();
    let no_reviews = || "No model reviewed this.".to_owned();
    let sections = [
        Some(format!("{START}\n\n---")),
        list("Asked for since it was opened", requests(state)),
        Some(list("Checks that passed", checks(state, tips)).unwrap_or_else(no_checks)),
        Some(list("Reviews by models", reviews(state)).unwrap_or_else(no_reviews)),
        list("Not done", unfinished(state)),
        Some(signature(state)),
        Some(END.to_owned()),
    ];
    prompts::join(sections.into_iter().flatten())
}

fn list(heading: &str, mut lines: Vec<String>) -> Option<String> {
    if lines.len() > MAX_LINES_IN_LIST {
        let left_out = lines.split_off(MAX_LINES_IN_LIST).len();
        lines.push(format!("and {left_out} more"));
    }
    (!lines.is_empty()).then(|| format!("{heading}:\n\n- {}", lines.join("\n- ")))
}

fn code(text: &str) -> String {
    markdown::code(&text::headline(text, MAX_LINE_CHARS))
}

/// Whether the work at `path` is on the run's present branch. A new branch holds only the
/// follow-ups since it began.
fn is_on_branch(state: &RunState, path: &UnitPath, seq: u64) -> bool {
    let since = state.latest_restart().map_or(0, |restart| restart.seq);
    let is_discarded = |phase: &str| {
        let mut outline = state.outline.iter();
        outline.any(|it| it.is_discarded && it.path == phase)
    };
    seq >= since
        && state.phases.iter().any(|id| path.is_within(id))
        && !path
            .and_ancestors()
            .any(|it| is_discarded(&it.definition()))
}

fn requests(state: &RunState) -> Vec<String> {
    let later = state
        .follow_ups
        .iter()
        .filter(|it| it.follow_up.restart.is_none());
    let landed = later.filter(|it| is_on_branch(state, &it.path, it.seq));
    landed.map(|it| code(it.follow_up.purpose())).collect()
}

/// Where no check ran on the result, those of its parts are listed as such.
fn checks(state: &RunState, tips: [&CommitId; 2]) -> Vec<String> {
    // A tidy history has new commits, with the same files as those that were checked.
    let rewrites = state.rewrites.iter().filter(|(_, to)| tips.contains(&to));
    let tips: Vec<&CommitId> = rewrites.map(|(from, _)| from).chain(tips).collect();
    let mut of_result = IndexSet::new();
    let mut of_parts = IndexSet::new();
    for call in state.calls.values().filter(|call| call.has_succeeded()) {
        let request = &call.request;
        let is_mocked = call.outcome.as_ref().is_some_and(|it| it.is_mocked);
        let Work::Command { program, .. } = &request.work else {
            continue;
        };
        if request.role != Role::Check || request.tests.is_some() || is_mocked {
            continue;
        }
        // Lines that hold only a bracket would not read as a command once they are joined.
        let script = program.shell_script();
        let lines = script
            .lines()
            .filter(|line| line.contains(char::is_alphanumeric));
        let command = code(&Vec::from_iter(lines.map(str::trim)).join("; "));
        if request.start.as_ref().is_some_and(|it| tips.contains(&it)) {
            of_result.insert(command);
        } else if is_on_branch(state, &call.path, call.seq) {
            of_parts.insert(command);
        }
    }
    let earlier = of_parts.difference(&of_result);
    let earlier = earlier.map(|command| format!("{command}, though not on the final files"));
    of_result.iter().cloned().chain(earlier).collect()
}

fn reviews(state: &RunState) -> Vec<String> {
    let records = state.panel_records.iter();
    let records = records.filter(|it| is_on_branch(state, &it.path, it.seq));
    let latest: IndexMap<_, _> = records.map(|it| (it.path.public(), &it.review)).collect();
    let reviewed = latest.into_iter().filter(|(_, it)| !it.seats.is_empty());
    reviewed
        .map(|(path, review)| {
            let seats: Vec<_> = review.seats.iter().map(describe_seat).collect();
            format!("{}: {}", code(&path), seats.join(", "))
        })
        .collect()
}

fn describe_seat(seat: &SeatResult) -> String {
    let verdict = seat.describe_verdict();
    format!("{} {verdict}", code(&seat.model.to_string()))
}

/// The phases that were allowed to fail and did, and the tasks that were left. A review that failed
/// is among the reviews instead, since a later phase may have mended what it found.
fn unfinished(state: &RunState) -> Vec<String> {
    let units = state.units.iter();
    let units = units.filter(|(path, unit)| is_on_branch(state, path, unit.started_seq));
    let units = units.filter(|(path, _)| !path.is_repetition());
    let latest: IndexMap<_, _> = units.map(|it| (it.0.public(), it)).collect();
    let mut lines = Vec::new();
    for (name, (path, unit)) in latest {
        let result = unit.ended.as_ref().map(|ended| &ended.result);
        if result.is_some_and(|it| it.status == PhaseStatus::Failed && it.review.is_none()) {
            lines.push(format!("{} failed", code(&name)));
        }
        let tasks = state
            .swarms
            .get(path)
            .into_iter()
            .flat_map(|it| it.live_tasks());
        for left in tasks.filter(|it| it.status != TaskStatus::Complete) {
            lines.push(code(&format!("{}: {}", left.task.id, left.task.summary)));
        }
    }
    lines
}

fn signature(state: &RunState) -> String {
    let mut spent = text::count(state.agent_calls as usize, "agent call");
    if let Some(cost) = text::cost(state.usage.cost_usd, state.unpriced_calls) {
        spent += &format!(", {cost}");
    }
    let (run, workflow) = (&state.id, &state.origin.workflow);
    format!("Made by flow, in run {run} of {workflow} ({spent}).")
}
