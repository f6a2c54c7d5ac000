//! The record of an eval, in which several workflows each try the same tasks.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Budget, CommitId, Cost, RunSpec};
use crate::base::digest::Digest;

/// The version of the format in which an [`Eval`] is stored.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Eval {
    pub version: u32,
    pub id: String,
    pub project: PathBuf,
    /// When it was last started or resumed.
    pub taken_up_at: Timestamp,
    /// Digest of the variants, the tasks and the repeats. A command with the same digest goes on
    /// with this eval, if it is unfinished.
    pub definition: Digest,
    pub variants: Vec<Variant>,
    /// The built-in `task` with the project's settings, whose check judges every variant alike.
    pub judge: RunSpec,
    /// The variables under the workflows' `secrets`, which the judge must mask too.
    pub secret_names: Vec<String>,
    pub tasks: Vec<EvalTask>,
    /// The tasks that no variant gets, in the order in which that was found.
    pub unusable_tasks: Vec<UnusableTask>,
    /// How many of `tasks` have had their tests tried on their base and their solution.
    pub tried_tasks: usize,
    pub attempts: Vec<Attempt>,
    /// For all of its runs together.
    pub budget: Budget,
    pub wait_for_reset: Option<Duration>,
    /// How long flow has been at work on it.
    pub time_worked: Duration,
    /// The known costs of all of its runs, even of those that have no result.
    pub spent_usd: f64,
}

/// A workflow, or the agent that works alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    pub name: String,
    /// The name under which the workflow's ordinary runs are listed.
    pub workflow: String,
    /// The model that works alone. None for a workflow.
    pub baseline: Option<String>,
    /// Each run has this, with its own goal and its own clone.
    pub spec: RunSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvalTask {
    pub id: String,
    pub base: CommitId,
    pub solution: CommitId,
    pub goal: String,
    /// Globs of the files that are taken from `solution` before a result is judged.
    pub tests: Vec<String>,
    pub check: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnusableTask {
    pub task: String,
    pub why: String,
}

/// One variant's try at one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// An index into [`Eval::variants`].
    pub variant: usize,
    /// An index into [`Eval::tasks`].
    pub task: usize,
    /// It counts from 1.
    pub repeat: u32,
    /// The id of its run, which is recorded before that starts.
    pub run: Option<String>,
    /// What kept it from a result, the last time that it was tried.
    pub outage: Option<String>,
    /// Whether that was an error of flow's own, and no outage of a model or a registry.
    pub has_met_error: bool,
    pub result: Option<AttemptResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptResult {
    pub verdict: AttemptVerdict,
    /// Why it did not solve its task.
    pub why: Option<String>,
    pub cost: Cost,
    /// The time during which one of its calls ran, which leaves out waiting for a slot.
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptVerdict {
    Solved,
    /// Its run succeeded, but the hidden tests do not pass on its result.
    Wrong,
    /// Its run did not succeed.
    Failed,
    /// Nothing can be said of it, as when the hidden tests are flaky on its result.
    LeftOut,
}

impl Eval {
    pub fn is_usable(&self, task: usize) -> bool {
        let id = &self.tasks[task].id;
        self.unusable_tasks.iter().all(|it| it.task != *id)
    }

    /// The attempts at the tasks that are usable, each with its index.
    pub fn wanted_attempts(&self) -> impl Iterator<Item = (usize, &Attempt)> {
        let attempts = self.attempts.iter().enumerate();
        attempts.filter(|(_, attempt)| self.is_usable(attempt.task))
    }

    pub fn is_finished(&self) -> bool {
        let mut attempts = self.wanted_attempts();
        attempts.all(|(_, attempt)| attempt.result.is_some())
    }

    /// Whether each index leads to a variant or a task, as it does unless the record is damaged.
    pub fn is_whole(&self) -> bool {
        let mut attempts = self.attempts.iter();
        attempts.all(|it| it.variant < self.variants.len() && it.task < self.tasks.len())
    }
}
