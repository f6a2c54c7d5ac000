//! What each event is worth saying, for the progress lines and the dashboards' feeds alike.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::Serialize;

use super::{elapsed, painted, who};
use crate::harness::FailureKind;
use crate::runner::{Outcome, Role};
use crate::store::swarm::SwarmEvent;
use crate::store::{
    CallState, Event, PanelVerdict, PhaseResult, PhaseStatus, Record, ReviewResult, RunState,
    RunStatus, UnitPath, Verdict,
};
use crate::text;

const MAX_FINDINGS: usize = 5;
pub const FEED_LENGTH: usize = 100;
const ERRORS_KEPT: usize = 20;

/// Printable lines, perhaps with colours, each with the path that it is about. `state` has had the event applied.
pub fn of(state: &RunState, event: &Event) -> Vec<(Option<UnitPath>, String)> {
    let about = |path: &UnitPath, news: String| vec![(Some(path.clone()), news)];
    let of_run = |news: &str| vec![(None, text::printable(news).into_owned())];
    match event {
        Event::EngineStarted { pid, .. } => of_run(&format!("its engine started, with pid {pid}")),
        Event::Stopping { reason } => of_run(&format!("stopping: {reason}")),
        Event::Healed { number } => of_run(&format!(
            "it had crashed, and is being healed (heal {number})"
        )),
        Event::RunEnded { ending } => {
            let why = ending
                .reason
                .as_ref()
                .map(|why| format!(": {}", text::headline(why, 300)))
                .unwrap_or_default();
            of_run(&format!(
                "the run {}{why}",
                if ending.status == RunStatus::Waiting {
                    "waits".to_owned()
                } else {
                    ending.status.to_string()
                }
            ))
        }
        Event::PhaseStarted { path, .. }
            if state.units.get(path).is_some_and(|unit| unit.has_changed) =>
        {
            about(
                path,
                "redoing it, since it or something before it has changed".to_owned(),
            )
        }
        Event::CallStarted { id, .. } => state
            .calls
            .get(id)
            .map(|call| about(&call.path, format!("{} started", doing(call))))
            .unwrap_or_default(),
        Event::CallEnded { id, outcome } => {
            let lines = |call: &CallState| {
                call_news(call, outcome)
                    .into_iter()
                    .flat_map(|news| about(&call.path, news))
                    .collect()
            };
            state.calls.get(id).map(lines).unwrap_or_default()
        }
        Event::ModelSwapped {
            path,
            from,
            to,
            why,
        } => about(
            path,
            text::headline(&format!("trying {to} in place of {from} ({why})"), 200),
        ),
        Event::Reviewed {
            path,
            round,
            review,
            ..
        } => about(path, review_news(*round, review)),
        Event::QuestionAsked { question } => about(
            &question.path,
            format!("asks: {}", text::headline(&question.text, 200)),
        ),
        Event::PhaseEnded {
            path, conclusion, ..
        } if !path.is_repetition() || conclusion.has_failed() => {
            let result = &conclusion.result;
            let time = result
                .started_at
                .map(|started| format!(" in {}", elapsed(started, result.ended_at)))
                .unwrap_or_default();
            let details: String = details(result)
                .iter()
                .map(|detail| format!(", {detail}"))
                .collect();
            let which = if path.is_repetition() {
                path.name().replace(['[', ']'], " ")
            } else {
                String::new()
            };
            about(
                path,
                format!(
                    "{which}{}{time}{details}",
                    painted(result.status).for_stderr()
                ),
            )
        }
        Event::Swarm { path, change } => {
            let news = state
                .swarms
                .get(path)
                .map(|swarm| super::swarm::news(path, swarm, change));
            news.into_iter()
                .flatten()
                .map(|(path, news)| (Some(path), news))
                .collect()
        }
        Event::Notice { message } => of_run(message),
        _ => Vec::new(),
    }
}

/// A red check in a round is left out: it is how the work goes.
fn is_trouble(state: &RunState, event: &Event) -> bool {
    match event {
        Event::CallEnded { id, outcome } => {
            outcome
                .failure
                .as_ref()
                .is_some_and(|failure| failure.kind != FailureKind::Interrupted)
                && state
                    .calls
                    .get(id)
                    .is_some_and(|call| call.request.work.model().is_some())
        }
        Event::Reviewed { review, .. } => review.verdict == PanelVerdict::Inconclusive,
        Event::PhaseEnded { conclusion, .. } => conclusion.has_failed(),
        Event::Swarm {
            change: SwarmEvent::AttemptEnded { end, .. },
            ..
        } => !end.outcome.completes(),
        Event::RunEnded { ending } => ending.status == RunStatus::Failed,
        Event::Healed { .. } => true,
        _ => false,
    }
}

#[derive(Clone, Serialize)]
pub struct Item {
    pub seq: u64,
    pub at: Timestamp,
    /// One plain line.
    pub text: String,
    pub is_trouble: bool,
}

/// A run's latest news and its latest errors, oldest first.
#[derive(Default)]
pub struct Feed {
    pub items: VecDeque<Item>,
    pub errors: VecDeque<Item>,
}

impl Feed {
    /// An event that is not `is_recent` matters only as an error, which keeps a long run quick to open.
    pub fn note(&mut self, state: &RunState, record: &Record, is_recent: bool) -> Vec<Item> {
        let is_trouble = is_trouble(state, &record.event);
        let news = if is_recent || is_trouble {
            of(state, &record.event)
        } else {
            Vec::new()
        };
        let item = |(path, news): (Option<UnitPath>, String)| {
            let subject = path
                .map(|path| format!("{}: ", path.public()))
                .unwrap_or_default();
            let news = console::strip_ansi_codes(&news)
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>()
                .join(" · ");
            Item {
                seq: record.seq,
                at: record.at,
                text: text::headline(&(subject + &news), 600),
                is_trouble,
            }
        };
        let items: Vec<_> = news.into_iter().map(item).collect();
        // The dashboards have a row for each call that runs.
        let is_shown = is_recent && !matches!(record.event, Event::CallStarted { .. });
        self.items
            .extend(items.iter().filter(|_| is_shown).cloned());
        self.errors
            .extend(items.iter().filter(|_| is_trouble).cloned());
        self.items
            .drain(..self.items.len().saturating_sub(FEED_LENGTH));
        self.errors
            .drain(..self.errors.len().saturating_sub(ERRORS_KEPT));
        items
    }
}

pub fn doing(call: &CallState) -> String {
    let round = call.request.round;
    match call.request.role {
        Role::Planner => format!("{} (planning)", who(call)),
        Role::Check
            if call.path.name().starts_with("merge[") || call.path.name().starts_with("land[") =>
        {
            "check".to_owned()
        }
        Role::Agent | Role::Worker | Role::Resolver => format!("{} (round {round})", who(call)),
        Role::Reviewer => format!("{} (review, round {round})", who(call)),
        Role::Check => format!("check (round {round})"),
        Role::Command | Role::Setup => who(call),
    }
}

fn call_news(call: &CallState, outcome: &Outcome) -> Vec<String> {
    let mut figures = Vec::from_iter(
        call.started_at
            .map(|started| elapsed(started, call.ended_at)),
    );
    figures.extend(outcome.usage.cost_usd.map(text::dollars));
    let (doing, figures) = (doing(call), figures.join(", "));
    let news = match (call.request.role, &outcome.failure) {
        (_, Some(failure)) if failure.kind == FailureKind::Interrupted => {
            call.started_at.map(|_| format!("{doing} was interrupted"))
        }
        (Role::Command, _) | (Role::Reviewer, None) => None,
        (Role::Check, Some(failure)) => {
            let printed = console::strip_ansi_codes(&outcome.output);
            let last = printed
                .lines()
                .rfind(|line| !line.trim().is_empty())
                .map(|line| format!(": {}", text::headline(line, 120)));
            Some(format!(
                "{doing} failed, {}{}",
                text::headline(&failure.to_string(), 200),
                last.unwrap_or_default()
            ))
        }
        (_, Some(failure)) => Some(format!(
            "{doing} failed, {}",
            text::headline(&failure.to_string(), 400)
        )),
        (Role::Check, None) => Some(format!("{doing} passed in {figures}")),
        (Role::Planner, None) => Some(format!("{doing} answered in {figures}")),
        (_, None) => Some(format!(
            "{doing} answered in {figures}: {}",
            text::headline(&outcome.output, 120)
        )),
    };
    let denials = outcome
        .denials
        .iter()
        .map(|denial| format!("{} was denied {}", who(call), text::printable(denial)));
    denials.take(MAX_FINDINGS).chain(news).collect()
}

fn review_news(round: u32, review: &ReviewResult) -> String {
    let mut lines = vec![format!(
        "review (round {round}) {}",
        painted(review.verdict).for_stderr()
    )];
    for seat in &review.seats {
        let said = match seat.verdict {
            Some(Verdict::Approve) => "approves",
            Some(Verdict::RequestChanges) => "asks for changes",
            None => "gave no answer",
        };
        lines.push(text::headline(
            format!(
                "{} {said}: {}",
                seat.model,
                text::headline(&seat.summary, 160)
            )
            .trim_end_matches([':', ' ']),
            240,
        ));
    }
    lines.extend(
        review
            .findings
            .iter()
            .take(MAX_FINDINGS)
            .map(|finding| format!("- {}", text::headline(&finding.to_string(), 200))),
    );
    lines.extend(
        (review.findings.len() > MAX_FINDINGS)
            .then(|| format!("- … and {} more", review.findings.len() - MAX_FINDINGS)),
    );
    lines.join("\n    ")
}

/// What is worth saying of a result, beyond its status and time.
pub fn details(result: &PhaseResult) -> Vec<String> {
    let mut details = Vec::from_iter(
        result
            .rounds
            .filter(|rounds| *rounds > 1)
            .map(|rounds| text::count(rounds as usize, "round")),
    );
    if result.status == PhaseStatus::Succeeded {
        details.extend(
            result
                .review
                .as_ref()
                .map(|review| match review.seats.is_empty() {
                    true => "no review needed".to_owned(),
                    false => format!("review {}", review.verdict),
                }),
        );
        details.extend(match result.changed.as_ref().map(Vec::len) {
            Some(0) => result.rounds.map(|_| "nothing changed".to_owned()),
            files => files.map(|files| format!("{} changed", text::count(files, "file"))),
        });
    }
    details.extend(
        result
            .error
            .as_deref()
            .map(|error| text::headline(error, 160)),
    );
    details
}
