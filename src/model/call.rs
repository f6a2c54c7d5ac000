//! A call, which is one run of an agent or a command: its request and its outcome.
//!
//! Both are journaled. Neither holds a local path, so a call can be made on another machine.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Access, CommitId, CommitOrTree, CommittedSecret, Failure, FailureKind, Limits, Model,
    PhaseSandbox, Range, TestVersion, Transport, Usage,
};

/// The number of a call. It counts from 1 within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(pub u32);

impl fmt::Display for CallId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The number of one of a run's worktrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorktreeId(pub u32);

/// The name of the folder of a worktree that is kept between runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WarmName(pub String);

/// Which calls may use a worktree. The kind follows from the worktree's number, so a resumed run
/// knows it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorktreeKind {
    /// The odd numbers, for authors, commands and the checks of their work.
    Working,
    /// The even numbers, for reviewers, who thus cannot touch the ignored files that phases share.
    Review,
    /// The numbers from a million, for checks that must see nothing but a commit. No agent or
    /// command ever runs in one.
    Clean,
}

impl WorktreeKind {
    pub fn first_id(self) -> WorktreeId {
        match self {
            Self::Working => WorktreeId(1),
            Self::Review => WorktreeId(2),
            Self::Clean => WorktreeId(1_000_000),
        }
    }
}

impl WorktreeId {
    pub fn kind(self) -> WorktreeKind {
        if self >= WorktreeKind::Clean.first_id() {
            WorktreeKind::Clean
        } else if self.0.is_multiple_of(2) {
            WorktreeKind::Review
        } else {
            WorktreeKind::Working
        }
    }

    pub fn next_of_its_kind(self) -> Self {
        match self.kind() {
            WorktreeKind::Working | WorktreeKind::Review => Self(self.0 + 2),
            WorktreeKind::Clean => Self(self.0 + 1),
        }
    }
}

// What a call is for. A doc comment here would appear in the JSON schemas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Agent,
    Reviewer,
    Planner,
    Worker,
    Resolver,
    // It writes the description of a pull request.
    Describer,
    Command,
    Check,
    Setup,
}

impl Role {
    /// Whether the role is that of an agent which does the work, as opposed to judging it.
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

/// Everything that it takes to make a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The path of the call's phase, as users write it on the command line.
    pub phase: String,
    pub role: Role,
    pub round: u32,
    /// The commit that the call starts from. None in a run without isolation.
    pub start: Option<CommitId>,
    pub work: Work,
    pub env: Vec<(String, String)>,
    pub limits: Limits,
    /// What becomes of the files that the call changes.
    pub keep: KeepChanges,
    /// The worktree to use if it is free, because it most likely holds the ignored files, such as
    /// build outputs, that earlier work left.
    #[serde(rename = "near")]
    pub preferred_worktree: Option<WorktreeId>,
    /// A name under which the call's worktree stays reserved after the call. Until the name is
    /// released, only calls that give the same name get that worktree.
    pub holder: Option<String>,
    /// Whether the call carries on work that has begun, and so gets a slot before new work does.
    pub is_follow_up: bool,
    /// The id of the swarm's task that the call works on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(default, rename = "venue")]
    pub location: CallLocation,
    /// The index of the workflow that defines the call's phase, among those that the run uses. 0 is
    /// the one that the user ran.
    #[serde(default)]
    pub workflow: usize,
    /// The queue whose runners make the call. None for a call on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// None if the call has its run's sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<PhaseSandbox>,
    /// For a reviewer: the commit at which the change under review begins. None if no commits are
    /// under review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review_base: Option<CommitOrTree>,
    /// For an author: the commit after which everything is its own work, which it may rewrite. If
    /// this is None, that commit is the one that the call starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_work_since: Option<CommitId>,
    /// Whether the call is to fill in `Outcome::leftovers`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lists_leftovers: bool,
    /// For a check whose commit has the tests of one side of a change, and the code of the other:
    /// which tests those are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestVersion>,
    /// For a check: how many times it has already failed on this commit, under `check.retries`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retry: u32,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Request {
    /// A request that belongs to no run. It works in the project's own folder, and commits nothing.
    pub fn outside_any_run(phase: &str, role: Role, work: Work, limits: Limits) -> Self {
        Self {
            phase: phase.to_owned(),
            role,
            round: 1,
            start: None,
            work,
            env: Vec::new(),
            limits,
            keep: KeepChanges::Nothing,
            preferred_worktree: None,
            holder: None,
            is_follow_up: false,
            task: None,
            location: CallLocation::Project,
            workflow: 0,
            queue: None,
            sandbox: None,
            review_base: None,
            own_work_since: None,
            lists_leftovers: false,
            tests: None,
            retry: 0,
        }
    }

    pub fn worktree_kind(&self) -> WorktreeKind {
        match (self.role, self.location) {
            (Role::Reviewer, _) => WorktreeKind::Review,
            (_, CallLocation::Clean | CallLocation::Fresh) => WorktreeKind::Clean,
            (_, CallLocation::Pooled | CallLocation::Project) => WorktreeKind::Working,
        }
    }
}

/// Where a call runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallLocation {
    /// Any worktree, with the ignored files that earlier calls left in it.
    #[default]
    Pooled,
    /// A worktree in which only setup and checks have run.
    Clean,
    /// A worktree in which nothing has run.
    Fresh,
    /// The project's own folder, with no setup.
    Project,
}

/// What a call runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Agent {
        model: Model,
        access: Access,
        /// How to drive the CLI. None leaves that to the harness.
        transport: Option<Transport>,
        prompt: String,
        /// The session to continue. None begins a new one.
        session: Option<Session>,
        /// A diff that is too long for the prompt, to be handed over as a file.
        attached_diff: Option<Range<CommitOrTree>>,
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

/// What a command runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// Text for a shell.
    Script(String),
    /// A program and its arguments.
    Argv(Vec<String>),
}

impl Program {
    /// Whether the program is a shell with an empty script, such as `sh -c ''`.
    pub fn is_blank(&self) -> bool {
        self.script_in_words()
            .is_some_and(|it| it.trim().is_empty())
    }

    /// The program as a person would type it, without a shell around its script.
    pub fn shell_script(&self) -> String {
        let script = self.script_in_words();
        script.map_or(self.to_string(), |it| it.trim().to_owned())
    }

    /// The script of words such as `bash -e -c SCRIPT`.
    fn script_in_words(&self) -> Option<&str> {
        let Self::Argv(words) = self else {
            return None;
        };
        let [shell, .., flag, script] = words.as_slice() else {
            return None;
        };
        let is_shell = shell == "sh" || shell == "bash";
        let takes_script = flag.starts_with('-') && flag.ends_with('c');
        (is_shell && takes_script).then_some(script)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Script(script) => formatter.write_str(script.trim_end()),
            Self::Argv(words) => {
                let quoted = shlex::try_join(words.iter().map(String::as_str));
                formatter.write_str(&quoted.unwrap_or_else(|_| words.join(" ")))
            }
        }
    }
}

/// What becomes of the changes that a call makes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeepChanges {
    Nothing,
    /// They are committed. With no message, one is made from the call's output.
    Commit {
        message: Option<String>,
    },
}

impl KeepChanges {
    /// The message that the workflow gives the commit.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Nothing => None,
            Self::Commit { message } => message.as_deref(),
        }
    }
}

/// A conversation as an agent CLI has saved it. The engine only hands it back in a later request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// The latest call in the session.
    pub call: CallId,
    /// The id that the CLI gave the session.
    pub id: String,
    /// The worktree in which the session's latest call ran.
    #[serde(rename = "site")]
    pub worktree_id: Option<WorktreeId>,
    /// The warm worktree that `worktree_id` stood for, if it stood for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warm_worktree: Option<Box<WarmName>>,
    /// The session's running totals, from which the usage of its next call is worked out.
    pub totals: Usage,
    /// The runner that has the session, and to which `worktree_id` belongs. None for this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<Box<RunnerId>>,
}

impl Session {
    /// Whether a call that is sent to `queue` can continue the session. No queue stands for this
    /// machine.
    pub fn is_on(&self, queue: Option<&str>) -> bool {
        self.runner.as_ref().map(|runner| &*runner.queue) == queue
    }
}

/// Identifies a `flow runner`. It is stored, and has the same shape in every version of the runner
/// protocol.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunnerId {
    pub name: String,
    pub queue: String,
    /// The Temporal task queue that this runner alone serves.
    pub inbox: String,
}

/// How a call ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Why the call failed. None if it succeeded.
    pub failure: Option<Failure>,
    /// The commit at which the work ended, even if the call failed. None in a run without
    /// isolation, or if the work never began.
    pub commit: Option<CommitId>,
    /// An agent's reply, or a command's standard output.
    pub output: String,
    pub exit_code: Option<i32>,
    pub stderr: String,
    pub usage: Usage,
    /// The session in which a later call can continue the conversation.
    pub session: Option<Session>,
    /// What the agent tried to do and was not allowed to.
    pub denials: Vec<String>,
    #[serde(rename = "site")]
    pub worktree_id: Option<WorktreeId>,
    /// Whether the program started. If it did not, nothing was spent.
    pub ran: bool,
    /// What the worktree held that a clean one would not: before a check, or after an agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<String>,
    /// Why an agent's work could not be taken. `commit` is then the one that it started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// A commit that leads to everything that the call made and `commit` does not hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abandoned: Option<CommitId>,
    /// The files in which a command left conflict markers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicted: Vec<String>,
    /// The newest commits of other people's work that an agent merged in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_in: Vec<CommitId>,
    /// The secrets in an agent's commits, counting those of its earlier calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub committed_secrets: Vec<CommittedSecret>,
    /// Each branch of the user's that the call committed on, with the tip that it left there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moved_branches: Vec<(String, CommitId)>,
    /// When the program ended, for a call that a later engine collected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<jiff::Timestamp>,
    /// Whether a rule of a mock answered in the program's place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mocked: bool,
}

impl Outcome {
    pub fn failure_kind(&self) -> Option<FailureKind> {
        Some(self.failure.as_ref()?.kind)
    }

    pub fn not_run(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }
}
