//! A run as it happens: a line for each thing that ends, and on a terminal a live line for each running call.

use std::cell::RefCell;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::{elapsed, painted, say, who};
use crate::harness::FailureKind;
use crate::keeper::CallDir;
use crate::machine::Home;
use crate::runner::{Outcome, Role};
use crate::store::swarm::TaskStatus;
use crate::store::{CallState, Event, PhaseResult, PhaseStatus, ReviewResult, RunState, Verdict};
use crate::text;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MAX_FINDINGS: usize = 5;

pub struct Progress {
    home: Home,
    /// None when standard error is not a terminal.
    live: Option<ProgressBar>,
    /// Lines kept back while a question is on the screen.
    held: RefCell<Option<Vec<String>>>,
}

impl Progress {
    pub fn new(home: Home) -> Self {
        let live = Some(ProgressBar::no_length()).filter(|bar| !bar.is_hidden());
        let style = ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self { home, live: live.map(|bar| bar.with_style(style)), held: RefCell::default() }
    }

    pub fn line(&self, line: String) {
        match (&mut *self.held.borrow_mut(), &self.live) {
            (Some(held), _) => held.push(line),
            (None, Some(bar)) => bar.suspend(|| say(line)),
            (None, None) => say(line),
        }
    }

    /// Leaves the terminal to a question until [`release`](Self::release).
    pub fn hold(&self) {
        self.clear();
        self.held.replace(Some(Vec::new()));
    }

    pub fn release(&self) {
        self.held.take().into_iter().flatten().for_each(|line| self.line(line));
    }

    pub fn clear(&self) {
        if let Some(bar) = &self.live {
            bar.set_message("");
            bar.force_draw();
        }
    }

    pub fn observe(&self, state: &RunState, event: &Event) {
        let tell = |path: &dyn std::fmt::Display, news: String| {
            self.line(format!("{}: {news}", style(path).bold().for_stderr()))
        };
        match event {
            Event::PhaseStarted { path, .. } if state.units.get(path).is_some_and(|unit| unit.has_changed) => {
                tell(path, "redoing it, since it or something before it has changed".to_owned());
            }
            Event::CallStarted { id, .. } if self.live.is_none() => {
                state.calls.get(id).inspect(|call| tell(&call.path, format!("{} started", doing(call))));
            }
            Event::CallEnded { id, outcome } => {
                state
                    .calls
                    .get(id)
                    .inspect(|call| call_news(call, outcome).into_iter().for_each(|news| tell(&call.path, news)));
            }
            Event::ModelSwapped { path, from, to, why } => {
                tell(path, text::headline(&format!("trying {to} in place of {from} ({why})"), 200))
            }
            Event::Reviewed { path, round, review, .. } => tell(path, review_news(*round, review)),
            Event::QuestionAsked { question } if self.live.is_none() => {
                tell(&question.path, format!("asks: {}", text::headline(&question.text, 200)))
            }
            Event::PhaseEnded { path, conclusion, .. } if !path.is_repetition() || conclusion.has_failed() => {
                let result = &conclusion.result;
                let time = result
                    .started_at
                    .map(|started| format!(" in {}", elapsed(started, result.ended_at)))
                    .unwrap_or_default();
                let details: String = details(result).iter().map(|detail| format!(", {detail}")).collect();
                tell(path, format!("{}{time}{details}", painted(result.status).for_stderr()));
            }
            Event::Swarm { path, change } => {
                let news = state.swarms.get(path).map(|swarm| super::swarm::news(path, swarm, change));
                news.into_iter().flatten().for_each(|(path, news)| tell(&path, news));
            }
            Event::Notice { message } => {
                self.line(format!("{} {}", style("note:").yellow().for_stderr(), text::printable(message)))
            }
            _ => {}
        }
    }

    pub fn redraw(&self, state: &RunState) {
        let Some(bar) = self.live.as_ref().filter(|_| self.held.borrow().is_none()) else { return };
        let (height, width) = Term::stderr().size();
        let spinner = SPINNER[(bar.elapsed().as_millis() / 100) as usize % SPINNER.len()];
        let running = state.running_calls().count();
        let shown = running.min(usize::from(height).saturating_sub(4).max(1));
        let lines = state
            .running_calls()
            .take(shown)
            .map(|call| format!("{} {}", style(spinner).cyan().for_stderr(), live_line(&self.home, state, call)));
        let mut totals = vec![elapsed(state.started_at, None)];
        totals.extend(state.usage.cost_usd.map(text::dollars));
        totals.extend(state.swarms.values().filter(|swarm| !swarm.is_closed && !swarm.tasks.is_empty()).map(|swarm| {
            let complete = swarm.live_tasks().filter(|task| task.status == TaskStatus::Complete).count();
            format!("{complete} of {} complete", text::count(swarm.live_tasks().count(), "task"))
        }));
        totals.extend((running > shown).then(|| format!("{} more running", running - shown)));
        totals
            .extend((state.open_calls.len() > running).then(|| format!("{} queued", state.open_calls.len() - running)));
        let totals =
            style(format!("  {} · Ctrl-C stops the run, resumably", totals.join(" · "))).dim().for_stderr().to_string();
        let fitted = lines
            .chain([totals])
            .map(|line| console::truncate_str(&line, usize::from(width).saturating_sub(1), "…").into_owned());
        bar.set_message(fitted.collect::<Vec<_>>().join("\n"));
    }
}

/// A running call: its phase, model, round, time, cost and latest deed.
pub fn live_line(home: &Home, state: &RunState, call: &CallState) -> String {
    let dir = CallDir(home.call(&state.id, call.id));
    let live = dir.live().or_else(|| {
        let setup = dir.setup();
        let is_setting_up = setup.0.exists() && crate::keeper::is_running(&setup);
        is_setting_up.then(|| crate::keeper::Live {
            activity: format!("setup {}", setup.live().unwrap_or_default().activity),
            cost_usd: None,
        })
    });
    let live = live.unwrap_or_default();
    let spent = [state.units.get(&call.path).and_then(|unit| unit.cost_usd), live.cost_usd]
        .into_iter()
        .flatten()
        .reduce(|a, b| a + b);
    let mut parts = vec![call.path.to_string(), doing(call)];
    parts.extend(call.started_at.map(|started| elapsed(started, None)));
    parts.extend(spent.map(text::dollars));
    parts.push(text::headline(&live.activity, 200));
    parts.join("  ").trim_end().to_owned()
}

fn doing(call: &CallState) -> String {
    let round = call.request.round;
    match call.request.role {
        Role::Planner => format!("{} (planning)", who(call)),
        Role::Check if call.path.name().starts_with("merge[") || call.path.name().starts_with("land[") => {
            "check".to_owned()
        }
        Role::Agent | Role::Worker | Role::Resolver => format!("{} (round {round})", who(call)),
        Role::Reviewer => format!("{} (review, round {round})", who(call)),
        Role::Check => format!("check (round {round})"),
        Role::Command | Role::Setup => who(call),
    }
}

fn call_news(call: &CallState, outcome: &Outcome) -> Vec<String> {
    let mut figures = Vec::from_iter(call.started_at.map(|started| elapsed(started, call.ended_at)));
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
            Some(format!("{doing} failed, {}{}", text::headline(&failure.to_string(), 200), last.unwrap_or_default()))
        }
        (_, Some(failure)) => Some(format!("{doing} failed, {}", text::headline(&failure.to_string(), 400))),
        (Role::Check, None) => Some(format!("{doing} passed in {figures}")),
        (Role::Planner, None) => Some(format!("{doing} answered in {figures}")),
        (_, None) => Some(format!("{doing} answered in {figures}: {}", text::headline(&outcome.output, 120))),
    };
    let denials = outcome.denials.iter().map(|denial| format!("{} was denied {}", who(call), text::printable(denial)));
    denials.take(MAX_FINDINGS).chain(news).collect()
}

fn review_news(round: u32, review: &ReviewResult) -> String {
    let mut lines = vec![format!("review (round {round}) {}", painted(review.verdict).for_stderr())];
    for seat in &review.seats {
        let said = match seat.verdict {
            Some(Verdict::Approve) => "approves",
            Some(Verdict::RequestChanges) => "asks for changes",
            None => "gave no answer",
        };
        lines.push(text::headline(
            format!("{} {said}: {}", seat.model, text::headline(&seat.summary, 160)).trim_end_matches([':', ' ']),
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
    let mut details =
        Vec::from_iter(result.rounds.filter(|rounds| *rounds > 1).map(|rounds| text::count(rounds as usize, "round")));
    if result.status == PhaseStatus::Succeeded {
        details.extend(result.review.as_ref().map(|review| match review.seats.is_empty() {
            true => "no review needed".to_owned(),
            false => format!("review {}", review.verdict),
        }));
        details.extend(match result.changed.as_ref().map(Vec::len) {
            Some(0) => result.rounds.map(|_| "nothing changed".to_owned()),
            files => files.map(|files| format!("{} changed", text::count(files, "file"))),
        });
    }
    details.extend(result.error.as_deref().map(|error| text::headline(error, 160)));
    details
}
