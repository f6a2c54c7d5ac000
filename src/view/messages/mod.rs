//! Puts a run's events into words, for the lines of progress and for the dashboards' feeds alike.

mod calls;
mod swarm;

use super::notice::{Level, Notice};
use super::unit::result_details;
use super::{call_label, coloured_status, elapsed};
use crate::base::text;
use crate::model::{Ending, Event, PhaseResult, RunStatus, UnitPath};
use crate::store::RunState;

/// One thing that is said about an event.
pub struct Message {
    /// The unit that it is about. None if it is about the whole run.
    pub path: Option<UnitPath>,
    pub level: Level,
    /// Printable text, which may have colours and several lines.
    pub text: String,
}

impl Message {
    /// A note about a unit. `text` must already be printable.
    fn about_unit(path: &UnitPath, text: String) -> Self {
        Self {
            path: Some(path.clone()),
            level: Level::Note,
            text,
        }
    }

    fn about_run(level: Level, text: &str) -> Self {
        Self {
            path: None,
            level,
            text: text::printable(text).into_owned(),
        }
    }
}

/// The messages for an event, of which many have none. `state` must have had the event applied.
pub fn for_event(state: &RunState, event: &Event) -> Vec<Message> {
    let about_unit = |path: &UnitPath, text: String| vec![Message::about_unit(path, text)];
    let about_run = |text: String| vec![Message::about_run(Level::Note, &text)];
    match event {
        Event::EngineStarted { pid, .. } => {
            about_run(format!("its engine started, with pid {pid}"))
        }
        Event::Stopping { reason } => about_run(format!("stopping: {reason}")),
        Event::Healed { number } => about_run(format!(
            "it had crashed, and is being healed (heal {number})"
        )),
        Event::RunEnded { ending } => about_run(run_ended(ending)),
        Event::Notice { message } => {
            let notice = Notice::parse(message);
            vec![Message::about_run(notice.level, notice.text)]
        }
        Event::PhaseStarted { path, .. }
            if state.follow_ups.is_empty()
                && state.units.get(path).is_some_and(|unit| unit.has_changed) =>
        {
            let text = "redoing it, since it or something before it has changed";
            about_unit(path, text.to_owned())
        }
        Event::PhaseEnded {
            path, conclusion, ..
        } if !path.is_repetition() || conclusion.has_failed() => {
            about_unit(path, unit_ended(path, &conclusion.result))
        }
        Event::CallStarted { id, .. } if let Some(call) = state.calls.get(id) => {
            let mut text = format!("{} started", call_label(call));
            if !call.notes.is_empty() {
                text += &format!(", with {}", text::count(call.notes.len(), "note"));
            }
            about_unit(&call.path, text)
        }
        Event::CallEnded { id, outcome } if let Some(call) = state.calls.get(id) => {
            calls::call_ended(call, outcome)
        }
        Event::ModelSwapped {
            path,
            from,
            to,
            why,
        } => {
            let text = format!("trying {to} in place of {from} ({why})");
            about_unit(path, text::headline(&text, 200))
        }
        Event::Reviewed {
            path,
            round,
            review,
            ..
        } => about_unit(path, calls::review_ended(*round, review)),
        Event::QuestionAsked { question } => {
            let text = format!("asks: {}", text::headline(&question.text, 200));
            about_unit(&question.path, text)
        }
        Event::QuestionAnswered { step, .. } if let Some(answered) = state.answered.get(step) => {
            let mut text = format!("answered: {}", text::show_answer(&answered.answer.value));
            if let Some(note) = &answered.answer.note {
                text += &format!(", with the note: {note}");
            }
            about_unit(&answered.question.path, text::headline(&text, 200))
        }
        Event::WorktreeOpened { opened } => {
            about_unit(&opened.path, "opened, to be edited by hand".to_owned())
        }
        Event::HandEditTaken { path, commit } => about_unit(
            path,
            format!("going on from the edit by hand, commit {}", commit.short()),
        ),
        Event::NoteAdded { .. } if let Some(note) = state.notes.last() => {
            about_run(super::notes::headline(note))
        }
        Event::FollowUpAdded { .. } if let Some(latest) = state.follow_ups.last() => {
            about_run(super::follow_ups::headline(latest))
        }
        Event::ChangeRequested { request } => {
            about_run(text::headline(&format!("asked for: {}", request.text), 200))
        }
        Event::Swarm { path, change } if let Some(swarm) = state.swarms.get(path) => {
            swarm::for_event(path, swarm, change)
        }
        _ => Vec::new(),
    }
}

fn run_ended(ending: &Ending) -> String {
    let mut text = match ending.status {
        RunStatus::Waiting => "the run waits".to_owned(),
        status => format!("the run {status}"),
    };
    if let Some(reason) = &ending.reason {
        text += &format!(": {}", text::headline(reason, 300));
    }
    text
}

/// Such as `succeeded in 12s, 2 files changed`, or `try 1 failed in 3.0s, <error>`.
fn unit_ended(path: &UnitPath, result: &PhaseResult) -> String {
    let mut text = String::new();
    if path.is_repetition() {
        text += &path.name().replace(['[', ']'], " ");
    }
    text += &coloured_status(result.status).for_stderr().to_string();
    if let Some(started_at) = result.started_at {
        text += &format!(" in {}", elapsed(started_at, result.ended_at));
    }
    for detail in result_details(result) {
        text += &format!(", {detail}");
    }
    text
}
