//! What a person can do to a run from a dashboard.

mod background;
mod overrides;

use serde::Deserialize;

use super::messages;
use crate::base::error::Result;
use crate::model::{CallId, RunStatus, StepKey};
use crate::service::answer::{AnswerRequest, Answered, QuestionChoice};
use crate::service::follow_up::{FollowUpRequest, FollowedUp};
use crate::service::host::{DEFAULT_STARTUP_TIMEOUT, ReadyRun};
use crate::service::resume::{ResumeRequest, Resumed, SpecChanges};
use crate::service::stop::CancelRequest;
use crate::service::tell::TellRequest;
use crate::service::{RunError, Service};
use crate::store::RunState;
use crate::view;
pub use background::BackgroundService;
pub use overrides::Overrides;

/// The cockpit's page sends this as JSON. The empty braces make serde refuse unknown fields in
/// those variants too.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Answer {
        step: StepKey,
        value: String,
        #[serde(default)]
        note: Option<String>,
    },
    Tell {
        text: String,
        #[serde(default)]
        phase: Option<String>,
    },
    Continue {
        text: String,
    },
    Stop {},
    Resume {
        /// The failures to try again. Empty for all.
        #[serde(default)]
        only: Vec<String>,
        #[serde(default)]
        overrides: Overrides,
    },
    Cancel {
        call: CallId,
    },
}

/// One line for the person, which says what was done or why it was not.
pub type ActionResult = Result<String, String>;

impl Action {
    pub fn plain_resume() -> Self {
        Self::Resume {
            only: Vec::new(),
            overrides: Overrides::default(),
        }
    }

    /// Refuses an answer that does not fit, so that a dashboard can keep its prompt open.
    pub fn check(&self, state: &RunState) -> Result<()> {
        if let Self::Answer { step, value, note } = self.clone() {
            answer_request(&state.id, step, value, note).read(state)?;
        }
        Ok(())
    }

    /// What a dashboard shows until the action is done.
    pub fn describe_progress(&self, run: &str) -> String {
        match self {
            Self::Answer { .. } => format!("Answering run {run} …"),
            Self::Tell { .. } => format!("Sending a note to run {run} …"),
            Self::Stop {} => format!("Stopping run {run} …"),
            Self::Continue { .. } => format!("Adding a follow-up to run {run} …"),
            Self::Resume { .. } => format!("Resuming run {run} …"),
            Self::Cancel { call } => format!("Cancelling call {call} of run {run} …"),
        }
    }

    /// Returns once the run has taken the action, with sentences that say so.
    pub async fn perform(self, service: &Service, run: String) -> Result<String, RunError> {
        match self {
            Self::Answer { step, value, note } => {
                match service
                    .answer(&answer_request(&run, step, value, note))
                    .await?
                {
                    Answered::Delivered { .. } => Ok(messages::answer_delivered(&run)),
                    Answered::NeedsEngine(ready) => detach(*ready).await,
                }
            }
            Self::Tell { text, phase } => {
                let request = TellRequest {
                    run: Some(run),
                    text,
                    phase,
                    ends_calls: false,
                };
                let told = service.tell(&request).await?;
                let is_live = told.status == RunStatus::Running;
                Ok(match &told.note {
                    Some(note) => view::notes::receipt(&told.state, told.status, note).join(" "),
                    None => view::follow_ups::request_receipt(&told.state.id, is_live),
                })
            }
            Self::Stop {} => Ok(messages::stopped(&service.stop(Some(&run)).await?)),
            Self::Continue { text } => follow_up(service, run, text).await,
            Self::Resume { only, overrides } => {
                let request = ResumeRequest {
                    run: Some(run),
                    only,
                    changes: SpecChanges {
                        spending: overrides.spending()?,
                        agents: overrides.agents(),
                        ..SpecChanges::default()
                    },
                    needs_budget_left: true,
                    ..ResumeRequest::default()
                };
                match service.resume(&request).await? {
                    Resumed::NeedsEngine { run, .. } => detach(*run).await,
                    Resumed::NothingToDo(state) => Ok(messages::already_succeeded(&state.id)),
                }
            }
            Self::Cancel { call } => {
                let request = CancelRequest {
                    run: Some(run),
                    call,
                    allows_fallback: true,
                };
                let cancelled = service.cancel_call(&request).await?;
                Ok(messages::call_cancelled(&cancelled))
            }
        }
    }
}

fn answer_request(run: &str, step: StepKey, text: String, note: Option<String>) -> AnswerRequest {
    AnswerRequest {
        run: Some(run.to_owned()),
        question: QuestionChoice::WithKey(step),
        text,
        note,
    }
}

async fn follow_up(service: &Service, run: String, text: String) -> Result<String, RunError> {
    let request = FollowUpRequest {
        run: Some(run),
        text,
        phase: None,
        changes: SpecChanges::default(),
    };
    match service.follow_up(&request).await? {
        FollowedUp::Requested(state) => Ok(view::follow_ups::request_receipt(&state.id, true)),
        FollowedUp::NeedsEngine { run, notices } => {
            Ok([vec![detach(*run).await?], notices].concat().join("\n"))
        }
    }
}

/// A dashboard never hosts an engine itself, so that leaving it touches no run.
async fn detach(run: ReadyRun) -> Result<String, RunError> {
    let state = run.detach(DEFAULT_STARTUP_TIMEOUT).await?;
    Ok(match &state.ending {
        Some(ending) => format!(
            "Run {} went on, and its status is now {}.",
            state.id, ending.status
        ),
        None => messages::detached(&state.id),
    })
}
