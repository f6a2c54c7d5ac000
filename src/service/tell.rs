//! Sends a note to a run's agents, whether or not its engine is alive.

use std::time::Duration;

use super::compiled_run::CompiledRun;
use super::orders::{self, OrderOutcome};
use super::person::{refuse_own_agent, validate_words};
use super::{RunError, Runs, Service, find_phase};
use crate::base::error::{Error, Result};
use crate::base::lock::Lock;
use crate::base::text;
use crate::engine::Control;
use crate::model::{Note, NoteUse, Order, Question, RunStatus};
use crate::store::{Journal, NoteState, RunState};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct TellRequest {
    /// A run's id, or a unique prefix of it. None means the project's latest run.
    pub run: Option<String>,
    pub text: String,
    /// The path of the phase whose agents are to get the note. None for all.
    pub phase: Option<String>,
    /// Whether their running calls are ended first.
    pub ends_calls: bool,
}

/// What has been recorded.
pub struct Told {
    /// None if no agent is at work, and the run follows its pull request. The words are then a
    /// request for its next follow-up.
    pub note: Option<NoteState>,
    pub state: Box<RunState>,
    pub status: RunStatus,
}

impl Service {
    pub async fn tell(&self, request: &TellRequest) -> Result<Told, RunError> {
        let runs = Runs::open(&self.home)?;
        let id = runs.find(&self.project, request.run.as_deref())?;
        refuse_own_agent(&id, "tell")?;
        let note = Note {
            receipt: fastrand::u64(1..1 << 53),
            text: validate_words(&request.text, "the note")?,
            phase: request
                .phase
                .as_ref()
                .map(|it| it.trim_end_matches('/').to_owned()),
            ends_calls: request.ends_calls,
        };

        // An engine may start or end at any moment, so this tries both ways until one holds.
        let order = Order::Tell(note.clone());
        while orders::send_with_timeout(&runs, &id, &order).await? == OrderOutcome::NoEngine {
            if let Some(lock) = runs.lock(&id).await? {
                self.record_without_engine(&id, note.clone(), lock).await?;
                break;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }

        let (state, status) = runs.load(&self.project, Some(&id))?;
        let recorded = state.note_with_receipt(note.receipt).cloned();
        if recorded.is_none() && !state.has_request(note.receipt) {
            return Err(why_nobody_gets_it(&state, status, &note).into());
        }
        Ok(Told {
            note: recorded,
            state: Box::new(state),
            status,
        })
    }

    /// Records the note, if an agent can get it once the run goes on.
    async fn record_without_engine(
        &self,
        id: &str,
        note: Note,
        _lock: Lock,
    ) -> Result<(), RunError> {
        let runs = Runs::open(&self.home)?;
        let state = runs.store.load_whole(id)?;
        if state.status() == RunStatus::Succeeded {
            return Ok(());
        }
        let mut spec = state.run_spec.clone();
        let compiled =
            CompiledRun::of_stored_run(&runs.home, &state, &mut spec, &self.listener).await?;
        let journal = Journal::new(runs.store, state);
        journal.add_secrets(compiled.secret_values.clone());
        Control::default().add_note(&journal, &compiled.plan, note)?;
        Ok(())
    }
}

/// The refusal of a note, with the command that would work.
fn why_nobody_gets_it(state: &RunState, status: RunStatus, note: &Note) -> Error {
    let id = &state.id;
    if let Some(phase) = &note.phase
        && !state.outline.iter().any(|known| known.path == *phase)
        && let Err(unknown) = find_phase(state, phase)
    {
        return unknown;
    }
    let whose = match &note.phase {
        Some(phase) => format!("of `{phase}` in run {id}"),
        None => format!("of run {id}"),
    };
    let words = text::shell_text(&note.text);
    let follow_up = format!("flow continue {words} --run {id}");
    let revises_it = |question: &&Question| matches!(&question.note_use, NoteUse::Revises(path) if note.is_for(path));
    let is_unlanded = state.ending.as_ref().is_some_and(|it| it.is_unlanded);
    let help = match status {
        _ if let Some(question) = state.questions.iter().find(revises_it) => {
            let phase = text::shell_word(&question.path.public());
            format!("to have it revised, run: flow answer {phase} no --note {words} --run {id}")
        }
        RunStatus::Succeeded => format!("the run has succeeded; to add a change, run: {follow_up}"),
        RunStatus::Failed if note.phase.is_none() && !is_unlanded => {
            format!("`flow open {id}` lets you fix it by hand, and `flow resume {id}` tries again")
        }
        _ => format!("once the run has succeeded, add a change with: {follow_up}"),
    };
    Error::usage(format!(
        "no agent {whose} has work left, so nobody would get the note"
    ))
    .help(help)
}
