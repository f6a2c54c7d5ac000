//! Shows a run as it happens, on standard error.
//!
//! Each event gets a line. On a terminal, a live area below those lines shows the running calls.

use std::cell::RefCell;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};

use super::say;
use crate::base::text;
use crate::exec::keeper::CallDir;
use crate::machine::Home;
use crate::model::Event;
use crate::store::swarm::TaskStatus;
use crate::store::{CallState, RunState};
use crate::view::{call_label, elapsed, item_names, messages, total_cost};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SPINNER_FRAME_MILLIS: u128 = 100;
/// The rows of the terminal that running calls may not take.
const RESERVED_ROWS: usize = 4;

pub struct Progress {
    home: Home,
    /// The live area, which is a progress bar's message. None when standard error is not a
    /// terminal.
    live_area: Option<ProgressBar>,
    /// The lines that are kept back while a question is on the screen. None at other times.
    held_lines: RefCell<Option<Vec<String>>>,
}

impl Progress {
    pub fn new(home: Home) -> Self {
        let bar = ProgressBar::no_length();
        let message_only = ProgressStyle::with_template("{msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let has_terminal = !bar.is_hidden();
        Self {
            home,
            live_area: has_terminal.then(|| bar.with_style(message_only)),
            held_lines: RefCell::default(),
        }
    }

    /// Prints a line above the live area, or keeps it for later while a question is on the screen.
    pub fn line(&self, line: String) {
        if let Some(held_lines) = self.held_lines.borrow_mut().as_mut() {
            held_lines.push(line);
        } else if let Some(live_area) = &self.live_area {
            live_area.suspend(|| say(line));
        } else {
            say(line);
        }
    }

    /// Leaves the terminal to a question until [`release`](Self::release).
    pub fn hold(&self) {
        self.clear();
        self.held_lines.replace(Some(Vec::new()));
    }

    /// Prints the lines that were kept back since [`hold`](Self::hold), and goes on as before.
    pub fn release(&self) {
        for line in self.held_lines.take().unwrap_or_default() {
            self.line(line);
        }
    }

    /// Erases the live area.
    pub fn clear(&self) {
        if let Some(live_area) = &self.live_area {
            live_area.set_message("");
            live_area.force_draw();
        }
    }

    /// Prints the lines for an event. `state` must have had the event applied.
    pub fn observe(&self, state: &RunState, event: &Event) {
        let is_shown_elsewhere = match event {
            // On a terminal, a running call has its live line, and a question is asked directly.
            Event::CallStarted { .. } | Event::QuestionAsked { .. } => self.live_area.is_some(),
            // The command that hosts the engine reports these in its own words.
            Event::EngineStarted { .. }
            | Event::FollowUpAdded { .. }
            | Event::Stopping { .. }
            | Event::RunEnded { .. } => true,
            _ => false,
        };
        if is_shown_elsewhere {
            return;
        }
        for message in messages::for_event(state, event) {
            let label = match &message.path {
                Some(path) => {
                    let items = item_names(state, path);
                    format!("{}{items}:", style(path).bold().for_stderr())
                }
                None => {
                    let level = style(message.level.label());
                    level.yellow().for_stderr().to_string()
                }
            };
            self.line(format!("{label} {}", message.text));
        }
    }

    /// Draws the live area again: a line for each running call that fits, and a line of totals.
    pub fn redraw(&self, state: &RunState) {
        let Some(live_area) = &self.live_area else {
            return;
        };
        if self.held_lines.borrow().is_some() {
            return;
        }
        let (height, width) = Term::stderr().size();
        let max_calls = usize::from(height).saturating_sub(RESERVED_ROWS).max(1);
        let frame = (live_area.elapsed().as_millis() / SPINNER_FRAME_MILLIS) as usize;
        let spinner = style(SPINNER[frame % SPINNER.len()]).cyan().for_stderr();
        let mut lines = Vec::new();
        for call in state.running_calls().take(max_calls) {
            lines.push(format!("{spinner} {}", live_line(&self.home, state, call)));
        }
        let mut totals = totals_line(state, lines.len());
        if state
            .running_calls()
            .any(|call| call.request.role.is_author())
        {
            totals += " · `flow tell TEXT` sends the agents a note";
        }
        lines.push(style(totals).dim().for_stderr().to_string());
        let max_width = usize::from(width).saturating_sub(1);
        let fitted: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, max_width, "…"))
            .collect();
        live_area.set_message(fitted.join("\n"));
    }
}

/// The run's time and cost, each swarm's progress, and the open calls beyond the `calls_shown`.
fn totals_line(state: &RunState, calls_shown: usize) -> String {
    let mut totals = vec![elapsed(state.started_at, None)];
    if let Some(cost) = state.usage.cost_usd {
        totals.push(text::dollars(cost));
    }
    for swarm in state.swarms.values() {
        if swarm.is_closed || swarm.tasks.is_empty() {
            continue;
        }
        let complete = swarm
            .live_tasks()
            .filter(|task| task.status == TaskStatus::Complete)
            .count();
        let tasks = text::count(swarm.live_tasks().count(), "task");
        totals.push(format!("{complete} of {tasks} complete"));
    }
    let running = state.running_calls().count();
    if running > calls_shown {
        totals.push(format!("{} more running", running - calls_shown));
    }
    let queued = state.open_calls.len() - running;
    if queued > 0 {
        totals.push(format!("{queued} queued"));
    }
    format!("  {} · Ctrl-C stops the run, resumably", totals.join(" · "))
}

/// A running call's phase, model, round and time, the phase's cost so far, and its latest activity.
pub fn live_line(home: &Home, state: &RunState, call: &CallState) -> String {
    let live = CallDir(home.call(&state.id, call.id)).current_status();
    let mut parts = vec![
        call.path.to_string() + &item_names(state, &call.path),
        call_label(call),
    ];
    if let Some(started_at) = call.started_at {
        parts.push(elapsed(started_at, None));
    }
    let cost_of_ended_calls = state.units.get(&call.path).and_then(|unit| unit.cost_usd);
    if let Some(cost) = total_cost([cost_of_ended_calls, live.cost_usd]) {
        parts.push(text::dollars(cost));
    }
    parts.push(text::headline(&live.activity, 200));
    parts.join("  ").trim_end().to_owned()
}
