//! Carries out operations without holding up the dashboard that asked for them.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};

use super::{Action, ActionResult, detach};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::{STACK_BYTES, block_on};
use crate::machine::Home;
use crate::service::resume::HealRequest;
use crate::service::{Listener, Project, RunError, Service};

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

    /// The result fits on a line.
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
