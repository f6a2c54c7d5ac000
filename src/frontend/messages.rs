//! The sentences in which every front end reports what an operation has done.

use crate::base::text;
use crate::model::{NoteUse, Question};
use crate::service::stop::{CancelledCall, StopOutcome, StopResult};

pub fn detached(run: &str) -> String {
    format!("Run {run} is running in the background.")
}

pub fn already_succeeded(run: &str) -> String {
    format!("Run {run} has already succeeded, so there is nothing to do.")
}

pub fn answer_delivered(run: &str) -> String {
    format!("Run {run} has the answer, and goes on.")
}

/// What a person is asked after they have answered no.
pub fn request_for_note(question: &Question) -> String {
    match &question.note_use {
        NoteUse::Revises(path) => format!(
            "What should {} change? With no note, the answer is just no.",
            path.public()
        ),
        _ => "Why not? The note may be left empty.".to_owned(),
    }
}

pub fn call_cancelled(cancelled: &CancelledCall) -> String {
    format!(
        "Call {} of run {} has ended.",
        cancelled.call, cancelled.run
    )
}

/// One line, and a second if the run has no engine but still has running calls.
pub fn stopped(result: &StopResult) -> String {
    let id = &result.run;
    let calls = text::count(result.running_calls, "running call");
    let first_line = match result.outcome {
        StopOutcome::Stopping => {
            return format!("Run {id} will stop after {calls}. `flow kill {id}` does not wait.");
        }
        StopOutcome::Stopped => format!("Run {id} is stopped. `flow resume {id}` goes on with it."),
        StopOutcome::ResumedSince => format!("Run {id} stopped, and has been resumed since."),
        StopOutcome::AlreadyEnded(status) => format!("Run {id} has already {status}."),
    };
    if result.running_calls == 0 {
        return first_line;
    }
    format!(
        "{first_line}\n\
         It still has {calls}, which a resume will collect. `flow kill {id}` ends them."
    )
}
