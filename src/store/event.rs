//! What the journal holds. This is the stored format: see docs/architecture.md before changing it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::conclusion::{Conclusion, ReviewResult};
use super::path::UnitPath;
use super::swarm::SwarmEvent;
use crate::compile::plan::{AnswerForm, Budget};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::Model;
use crate::runner::{CallId, Outcome, Request, Site};
use crate::workflow::land::Via;

#[derive(Debug)]
pub struct Record {
    /// Counts from 1 within a run.
    pub seq: u64,
    pub at: Timestamp,
    pub event: Event,
}

/// Stored as `{"<type>": {…}}`: with the type among the fields, serde would read each event twice.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        origin: Origin,
        recipe: Recipe,
    },
    /// By `--reload` or `--agent`.
    RecipeChanged {
        recipe: Recipe,
    },
    EngineStarted {
        pid: u32,
        phases: Vec<String>,
        descriptions: BTreeMap<String, String>,
        /// For views, which read no workflow.
        #[serde(default)]
        outline: Vec<Outline>,
        /// The workflow's. The recipe has the command line's.
        #[serde(default)]
        budget: Budget,
    },
    /// It has been told to stop, so it is not to be healed even if it dies before it has.
    Stopping {
        reason: String,
    },
    /// `flow monitor --heal` is about to resume it.
    Healed {
        number: u32,
    },
    PhaseStarted {
        path: UnitPath,
        fingerprint: Digest,
        inputs: Digest,
        generation: u32,
    },
    PhaseEnded {
        path: UnitPath,
        conclusion: Rc<Conclusion>,
    },
    /// By `--from`.
    PhaseRedone {
        path: UnitPath,
    },
    CallOpened {
        id: CallId,
        path: UnitPath,
        step: StepKey,
        request: Rc<Request>,
    },
    CallStarted {
        id: CallId,
        site: Option<Site>,
    },
    /// A `flow runner` has taken it.
    CallPlaced {
        id: CallId,
        runner: String,
    },
    CallEnded {
        id: CallId,
        outcome: Rc<Outcome>,
    },
    ModelSwapped {
        path: UnitPath,
        from: Model,
        to: Model,
        why: String,
    },
    /// Anything else with an effect or a choice: a merge, a read of a file or a ref.
    StepDone {
        step: StepKey,
        value: Value,
    },
    Reviewed {
        step: StepKey,
        path: UnitPath,
        round: u32,
        review: ReviewResult,
        /// Whose each of the review's findings is: how many each seat made.
        #[serde(default)]
        findings_by_seat: Vec<usize>,
    },
    QuestionAsked {
        question: Question,
    },
    QuestionAnswered {
        step: StepKey,
        answer: Value,
    },
    Swarm {
        path: UnitPath,
        change: SwarmEvent,
    },
    /// Before a branch of the user's is moved to `commit`, which holds `result`.
    LandingPrepared {
        result: CommitId,
        commit: CommitId,
    },
    Pushed {
        branch: String,
        commit: CommitId,
    },
    Landed {
        landing: Landing,
    },
    Notice {
        message: String,
    },
    RunEnded {
        ending: Ending,
    },
}

/// A phase as it is defined.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub path: String,
    pub needs: Vec<String>,
}

/// What is settled for good when a run starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub workflow: String,
    pub project: PathBuf,
    /// None without isolation.
    pub base: Option<CommitId>,
    /// The base holds changes that were uncommitted in the checkout.
    #[serde(default)]
    pub base_is_snapshot: bool,
    /// The branch that the user was on.
    pub began_on: Option<String>,
    /// The branch that the run will make.
    pub branch: String,
}

/// All that it takes to build the run's plan again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub path: PathBuf,
    pub files: BTreeMap<PathBuf, String>,
    pub inputs: Vec<(String, String)>,
    pub agents: Vec<(String, String)>,
    pub mock: Option<PathBuf>,
    /// From the command line, which overrides the workflow.
    pub budget: Budget,
    pub wait_for_reset: Option<std::time::Duration>,
    pub yes: bool,
    pub keep_worktrees: bool,
    #[serde(default)]
    pub land: Option<Via>,
    /// The commit of each repository that it uses, as in `flow.lock`.
    #[serde(default)]
    pub pins: BTreeMap<String, String>,
    /// The git address that led to `path`, and the folder in which it was written.
    #[serde(default)]
    pub address: Option<(String, PathBuf)>,
    #[serde(default)]
    pub locked: bool,
    #[serde(default)]
    pub offline: bool,
}

/// A step's path and generation, and a hash of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepKey(String);

impl StepKey {
    pub fn new(path: &UnitPath, generation: u32, name: &str, inputs: &impl Serialize) -> Self {
        Self(format!(
            "{path}@{generation}/{name}#{}",
            Digest::of(inputs).as_str()
        ))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub step: StepKey,
    pub path: UnitPath,
    pub text: String,
    pub form: AnswerForm,
}

impl Question {
    /// Reads what a person typed.
    pub fn parse(&self, typed: &str) -> Result<Value, String> {
        let word = typed.trim();
        match &self.form {
            AnswerForm::FreeText => Ok(typed.into()),
            AnswerForm::YesOrNo => match &*word.to_lowercase() {
                "y" | "yes" | "true" => Ok(true.into()),
                "n" | "no" | "false" => Ok(false.into()),
                _ => Err("answer yes or no".to_owned()),
            },
            AnswerForm::Options(options) => {
                let named = options.iter().find(|option| *option == word);
                let named = named.or_else(|| {
                    options
                        .iter()
                        .find(|option| option.eq_ignore_ascii_case(word))
                });
                named
                    .map(|option| option.as_str().into())
                    .ok_or_else(|| format!("answer one of: {}", options.join(", ")))
            }
        }
    }

    /// The answer's place in a command.
    pub fn placeholder(&self) -> String {
        match &self.form {
            AnswerForm::YesOrNo => "yes|no".to_owned(),
            AnswerForm::Options(options) => options.join("|"),
            AnswerForm::FreeText => "TEXT".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    #[default]
    Running,
    Waiting,
    Stopped,
    /// Never stored: it is a run that has not ended and whose engine is gone.
    Crashed,
    Succeeded,
    Failed,
}

impl RunStatus {
    /// It has come to its end, well or badly.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    /// It needs nothing more of an engine, or of a person.
    pub fn is_over(self) -> bool {
        self.is_finished() || self == Self::Stopped
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How an engine left its run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub status: RunStatus,
    pub reason: Option<String>,
    pub commit: Option<CommitId>,
    pub branch: Option<String>,
    pub outputs: Map<String, Value>,
    /// Every phase did its work, and only the landing failed.
    #[serde(default)]
    pub is_unlanded: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landing {
    Merged {
        into: String,
        commit: CommitId,
    },
    /// The address is None if `gh` printed none.
    Proposed {
        url: Option<String>,
    },
}
