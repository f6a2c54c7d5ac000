//! How the service tells a front end what is happening while an operation is under way.

use std::rc::Rc;

use crate::base::error::Error;
use crate::loading::diagnostic::Diagnostic;
use crate::model::{CommitId, Event, Failure, Model, Origin, Question};
use crate::store::RunState;

pub enum Update<'a> {
    /// The run's workflow has compiled, with these warnings.
    Compiled { warnings: &'a [Diagnostic] },
    /// A model has answered the question of `--probe`, or has failed to.
    Probed {
        model: &'a Model,
        failure: Option<&'a Failure>,
    },
    /// The project file's setup and check are about to be tried on this commit.
    TryingProject { commit: &'a CommitId },
    /// A new run has passed every check, and is about to be recorded.
    Starting {
        id: &'a str,
        origin: &'a Origin,
        /// The branch, tag or commit that the base was taken from, as the user knows it.
        base_name: Option<&'a str>,
    },
    /// A run that waited with no engine is about to get its answer and go on.
    Continuing { state: &'a RunState },
    /// An answer has a note, which the workflow does nothing with.
    NoteUnread { question: &'a Question },
    /// This process has written an event to the journal. `state` includes it.
    Recorded {
        state: &'a RunState,
        event: &'a Event,
    },
    /// Comes ten times a second while an engine runs in this process, so that a display can be
    /// redrawn.
    Tick { state: &'a RunState },
    /// The engine has no more work. The run's worktrees are removed next.
    EngineFinished,
    /// The run's ending is in the journal.
    RunEnded {
        state: &'a RunState,
        /// git's summary of the run's changes, such as `2 files changed, 5 insertions(+)`.
        changes: Option<&'a str>,
    },
    /// One of the `notify` commands has failed. That does not fail the run.
    NotifyFailed { error: &'a Error },
}

/// Receives each [`Update`].
#[derive(Clone)]
pub struct Listener(Rc<dyn Fn(Update<'_>)>);

impl Listener {
    pub fn new(receive: impl Fn(Update<'_>) + 'static) -> Self {
        Self(Rc::new(receive))
    }

    /// For a front end that shows a run by reading its journal.
    pub fn ignoring_all() -> Self {
        Self::new(|_| {})
    }

    pub fn send(&self, update: Update<'_>) {
        (self.0)(update);
    }
}
