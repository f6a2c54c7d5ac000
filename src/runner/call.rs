//! A call: a request and its outcome. Both are journaled, and neither holds a local path.

use std::cell::Cell;
use std::fmt;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::compile::plan::Limits;
use crate::git::{CommitId, Range};
use crate::harness::decode::Usage;
use crate::harness::{Failure, Model};
use crate::keeper::Cancel;
use crate::workflow::agent::{Access, Transport};

/// Counts from 1 within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(pub u32);

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One of a run's worktrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Site(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Agent,
    Reviewer,
    Planner,
    Worker,
    Resolver,
    Command,
    Check,
    Setup,
}

impl Role {
    /// An agent that does the work, as opposed to judging it.
    pub fn is_author(self) -> bool {
        matches!(
            self,
            Self::Agent | Self::Planner | Self::Worker | Self::Resolver
        )
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The phase's path, as on the command line.
    pub phase: String,
    pub role: Role,
    pub round: u32,
    /// None without isolation.
    pub start: Option<CommitId>,
    pub work: Work,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    pub keep: Keep,
    /// The worktree that is most likely to be warm.
    pub near: Option<Site>,
    /// Keeps the worktree from other calls until this name is released.
    pub holder: Option<String>,
    /// It carries on work that has begun, and so goes before new work.
    pub is_follow_up: bool,
    /// The id of the swarm's task that it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default)]
    pub venue: Venue,
    /// Which of the run's workflows defines its phase: 0 is the one that was run.
    #[serde(default)]
    pub workflow: usize,
    /// The queue whose runners make it. None for this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
}

/// Where a call runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Venue {
    /// Any worktree, with the ignored files that earlier calls left in it.
    #[default]
    Pooled,
    Fresh,
    /// The project's own folder, with no setup.
    Project,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Agent {
        model: Model,
        access: Access,
        /// None leaves it to the harness.
        transport: Option<Transport>,
        prompt: String,
        session: Option<Session>,
        /// A diff that is too long for the prompt, to be handed over as a file.
        attached_diff: Option<Range>,
    },
    Command {
        program: Program,
        stdin: Option<String>,
    },
}

impl Work {
    pub fn model(&self) -> Option<&Model> {
        match self {
            Self::Agent { model, .. } => Some(model),
            Self::Command { .. } => None,
        }
    }

    pub fn session(&self) -> Option<&Session> {
        match self {
            Self::Agent { session, .. } => session.as_ref(),
            Self::Command { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    Script(String),
    Argv(Vec<String>),
}

impl Program {
    /// Whether it is a shell with nothing to do.
    pub fn is_blank(&self) -> bool {
        let Self::Argv(words) = self else {
            return false;
        };
        matches!(words.as_slice(), [shell, .., flag, script]
            if ["sh", "bash"].contains(&&**shell) && flag.starts_with('-') && flag.ends_with('c') && script.trim().is_empty())
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Script(script) => formatter.write_str(script.trim_end()),
            Self::Argv(words) => formatter.write_str(
                &shlex::try_join(words.iter().map(String::as_str))
                    .unwrap_or_else(|_| words.join(" ")),
            ),
        }
    }
}

/// What becomes of the changes that a call makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    Nothing,
    Commit { message: Option<String> },
}

/// A conversation as the runner knows it. The engine only hands it back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// The call that it ends with.
    pub call: CallId,
    pub(super) id: String,
    pub(super) site: Option<Site>,
    pub(super) totals: Usage,
    /// The runner that has it, and whose worktree `site` is. None for this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) runner: Option<Box<RunnerId>>,
}

impl Session {
    /// Whether a call that is sent to this queue, or to none, can go on with it.
    pub fn is_on(&self, queue: Option<&str>) -> bool {
        self.runner.as_ref().map(|runner| &*runner.queue) == queue
    }
}

/// A `flow runner`. Part of the stored format, and the same in every version of what runners say.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunnerId {
    pub name: String,
    pub queue: String,
    /// The task queue that it alone serves.
    pub inbox: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub failure: Option<Failure>,
    /// Where the work ended, even if it failed. None without isolation, or if it never began.
    pub commit: Option<CommitId>,
    /// The reply, or the standard output.
    pub output: String,
    pub exit_code: Option<i32>,
    pub stderr: String,
    pub usage: Usage,
    pub session: Option<Session>,
    pub denials: Vec<String>,
    pub site: Option<Site>,
    /// False if the program never started, so that nothing was spent.
    pub ran: bool,
}

impl Outcome {
    pub fn not_run(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }
}

/// Ends a call early, whether it is queued or running.
#[derive(Default)]
pub struct Cancellation {
    token: CancellationToken,
    why: Cell<Option<Cancel>>,
}

impl Cancellation {
    pub fn cancel(&self, why: Cancel) {
        self.why.set(self.why.get().or(Some(why)));
        self.token.cancel();
    }

    pub async fn cancelled(&self) -> Cancel {
        self.token.cancelled().await;
        self.why.get().unwrap_or(Cancel::WithRun)
    }
}
