//! A run as it happens: a line for each thing that ends, and on a terminal a live line for each running call.

use std::cell::RefCell;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::news::{self, doing};
use super::{elapsed, say};
use crate::keeper::CallDir;
use crate::machine::Home;
use crate::store::swarm::TaskStatus;
use crate::store::{CallState, Event, RunState};
use crate::text;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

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
        let style = ProgressStyle::with_template("{msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self {
            home,
            live: live.map(|bar| bar.with_style(style)),
            held: RefCell::default(),
        }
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
        self.held
            .take()
            .into_iter()
            .flatten()
            .for_each(|line| self.line(line));
    }

    pub fn clear(&self) {
        if let Some(bar) = &self.live {
            bar.set_message("");
            bar.force_draw();
        }
    }

    pub fn observe(&self, state: &RunState, event: &Event) {
        let is_drawn_live = matches!(
            event,
            Event::CallStarted { .. } | Event::QuestionAsked { .. }
        ) && self.live.is_some();
        // The command that hosts the engine says these in its own words.
        let is_told = matches!(
            event,
            Event::EngineStarted { .. } | Event::Stopping { .. } | Event::RunEnded { .. }
        );
        if is_drawn_live || is_told {
            return;
        }
        for (path, news) in news::of(state, event) {
            let subject = path.map_or(style("note:".to_owned()).yellow(), |path| {
                style(format!("{}:", style(path).bold().for_stderr()))
            });
            self.line(format!("{} {news}", subject.for_stderr()));
        }
    }

    pub fn redraw(&self, state: &RunState) {
        let Some(bar) = self.live.as_ref().filter(|_| self.held.borrow().is_none()) else {
            return;
        };
        let (height, width) = Term::stderr().size();
        let spinner = SPINNER[(bar.elapsed().as_millis() / 100) as usize % SPINNER.len()];
        let running = state.running_calls().count();
        let shown = running.min(usize::from(height).saturating_sub(4).max(1));
        let lines = state.running_calls().take(shown).map(|call| {
            format!(
                "{} {}",
                style(spinner).cyan().for_stderr(),
                live_line(&self.home, state, call)
            )
        });
        let mut totals = vec![elapsed(state.started_at, None)];
        totals.extend(state.usage.cost_usd.map(text::dollars));
        totals.extend(
            state
                .swarms
                .values()
                .filter(|swarm| !swarm.is_closed && !swarm.tasks.is_empty())
                .map(|swarm| {
                    let complete = swarm
                        .live_tasks()
                        .filter(|task| task.status == TaskStatus::Complete)
                        .count();
                    format!(
                        "{complete} of {} complete",
                        text::count(swarm.live_tasks().count(), "task")
                    )
                }),
        );
        totals.extend((running > shown).then(|| format!("{} more running", running - shown)));
        totals.extend(
            (state.open_calls.len() > running)
                .then(|| format!("{} queued", state.open_calls.len() - running)),
        );
        let totals = style(format!(
            "  {} · Ctrl-C stops the run, resumably",
            totals.join(" · ")
        ))
        .dim()
        .for_stderr()
        .to_string();
        let fitted = lines.chain([totals]).map(|line| {
            console::truncate_str(&line, usize::from(width).saturating_sub(1), "…").into_owned()
        });
        bar.set_message(fitted.collect::<Vec<_>>().join("\n"));
    }
}

/// A running call: its phase, model, round, time, cost and latest deed.
pub fn live_line(home: &Home, state: &RunState, call: &CallState) -> String {
    let live = CallDir(home.call(&state.id, call.id)).happening();
    let spent = [
        state.units.get(&call.path).and_then(|unit| unit.cost_usd),
        live.cost_usd,
    ]
    .into_iter()
    .flatten()
    .reduce(|a, b| a + b);
    let mut parts = vec![call.path.to_string(), doing(call)];
    parts.extend(call.started_at.map(|started| elapsed(started, None)));
    parts.extend(spent.map(text::dollars));
    parts.push(text::headline(&live.activity, 200));
    parts.join("  ").trim_end().to_owned()
}
