//! What a person can do to a run from a dashboard, and how that is carried out without holding up
//! the dashboard.

use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::{oneshot, watch};

use super::{STACK_BYTES, block_on, messages};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::machine::Home;
use crate::model::{CallId, RunStatus, StepKey};
use crate::service::answer::{AnswerRequest, Answered, QuestionChoice};
use crate::service::host::{DEFAULT_STARTUP_TIMEOUT, ReadyRun};
use crate::service::resume::{HealRequest, ResumeRequest, Resumed};
use crate::service::stop::CancelRequest;
use crate::service::tell::TellRequest;
use crate::service::{Listener, Project, RunError, Service};
use crate::store::RunState;
use crate::view;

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
    Stop {},
    Resume {},
    Cancel {
        call: CallId,
    },
}

/// One line for the person, which says what was done or why it was not.
pub type ActionResult = Result<String, String>;

impl Action {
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
            Self::Resume {} => format!("Resuming run {run} …"),
            Self::Cancel { call } => format!("Cancelling call {call} of run {run} …"),
        }
    }

    async fn perform(self, service: &Service, run: String) -> Result<String, RunError> {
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
            Self::Resume {} => {
                let request = ResumeRequest {
                    run: Some(run),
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

/// A dashboard never hosts an engine itself, so that leaving it touches no run.
async fn detach(run: ReadyRun) -> Result<String, RunError> {
    let state = run.detach(DEFAULT_STARTUP_TIMEOUT).await?;
    Ok(messages::detached(&state.id))
}

/// Calls the service on a thread for each operation.
///
/// An operation may compile a workflow or wait for a lock. On its own thread it does not freeze the
/// dashboard, and it is finished even if the browser that asked for it goes away.
#[derive(Clone)]
pub struct BackgroundService {
    home: Home,
    project: Project,
    /// Each running operation holds one receiver of this channel, so it is closed when none is
    /// running.
    operations: Arc<watch::Sender<()>>,
}

impl BackgroundService {
    pub fn new(home: &Home, project: &Project) -> Self {
        Self {
            home: home.clone(),
            project: project.clone(),
            operations: Arc::new(watch::Sender::new(())),
        }
    }

    /// Starts the operation at once. Dropping the future does not stop it.
    pub fn call<T, F>(&self, operation: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: AsyncFnOnce(&Service) -> Result<T> + Send + 'static,
    {
        let home = self.home.clone();
        let project = self.project.clone();
        let is_running = self.operations.subscribe();
        let (sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let spawned = thread.spawn(move || {
            let service = Service {
                home,
                project,
                listener: Listener::ignoring_all(),
            };
            let _ = sender.send(block_on(operation(&service)).flatten());
            drop(is_running);
        });
        async move {
            spawned.map_err(|error| Error::caused_by("cannot start a thread", error))?;
            let ended_early = |error| Error::caused_by("the operation ended early", error);
            receiver.await.map_err(ended_early)?
        }
    }

    pub fn perform(
        &self,
        run: String,
        action: Action,
    ) -> impl Future<Output = ActionResult> + use<> {
        self.call_for_message(async move |service| action.perform(service, run).await)
    }

    /// The message is empty if someone else has dealt with the run meanwhile.
    pub fn heal(&self, request: HealRequest) -> impl Future<Output = ActionResult> + use<> {
        self.call_for_message(async move |service| match service.heal(&request).await? {
            Some(run) => detach(run).await,
            None => Ok(String::new()),
        })
    }

    fn call_for_message<F>(&self, operation: F) -> impl Future<Output = ActionResult> + use<F>
    where
        F: AsyncFnOnce(&Service) -> Result<String, RunError> + Send + 'static,
    {
        // Diagnostics cannot be sent between threads, so they are put into words on the operation's
        // thread.
        let call = self.call(async move |service| {
            let result = operation(service).await;
            result.map_err(|error| Error::new(error.to_string()))
        });
        async move {
            match call.await {
                Ok(message) => Ok(text::headline(&message, 300)),
                Err(error) => {
                    let words: Vec<_> = error.message.split_whitespace().collect();
                    Err(text::headline(&words.join(" "), 600))
                }
            }
        }
    }

    /// A dashboard waits for this before it exits, so that no operation is left half done.
    pub async fn until_idle(&self) {
        self.operations.closed().await;
    }
}
