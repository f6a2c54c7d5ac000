//! Runs a plan. It knows no CLI by name and never prints.
//!
//! Everything with an effect or a choice is journaled as a step, so a resume is this same code finding its steps done.

mod action;
mod agent;
mod budget;
mod callee;
mod calls;
mod chain;
mod check;
mod context;
mod control;
mod data;
mod graph;
mod items;
mod join;
mod landing;
mod output;
mod panel;
mod papers;
mod phase;
mod question;
mod rounds;
mod seating;
mod steps;
mod swarm;
mod tally;
mod verdict;

use serde_json::{Map, Value};

use crate::compile::Plan;
use crate::error::{Cause, Error};
use crate::git::Repo;
use crate::runner::Runner;
use crate::store::{Ending, Journal, RunStatus};
use context::Context;
pub use control::{Control, Stop};
pub use data::{base_data, render_command, render_env};
pub use landing::{landing_target, via};

pub struct Engine<'a> {
    pub plan: &'a Plan,
    pub journal: &'a Journal,
    pub runner: &'a dyn Runner,
    pub repo: Option<&'a Repo>,
    pub control: &'a Control,
    /// How many agents, and how many commands, can run at once.
    pub width: (u32, u32),
}

/// Why a phase did not come to a conclusion. Of several, the latest in this list is the run's.
#[derive(Debug)]
enum Halt {
    Waiting,
    Stopped,
    Broken(Error),
}

impl Halt {
    fn or_graver(self, other: Option<Halt>) -> Self {
        match (self, other) {
            (_, Some(graver @ Self::Broken(_))) | (Self::Waiting, Some(graver)) => graver,
            (halt, _) => halt,
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

/// Why an action went no further.
enum Abort {
    Halt(Halt),
    /// The phase fails with this error.
    Fail(String),
}

impl<T: Into<Halt>> From<T> for Abort {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}

impl Engine<'_> {
    /// Runs until nothing more can be done. With `retry`, what failed the run before is tried again.
    pub async fn run(&self, retry: bool) -> Ending {
        let settling = self.settle_open_calls();
        let (settled, driven) = tokio::join!(biased; settling, self.drive(retry));
        let ended = |status, reason| Ending {
            status,
            reason: Some(reason),
            ..Ending::default()
        };
        match settled.and(driven) {
            Ok(ending) => ending,
            Err(Abort::Fail(reason)) => ended(RunStatus::Failed, reason),
            Err(Abort::Halt(Halt::Waiting)) => {
                let asking = self
                    .journal
                    .state()
                    .questions
                    .iter()
                    .map(|question| format!("`{}`", question.path.public()))
                    .collect::<Vec<_>>();
                ended(
                    RunStatus::Waiting,
                    format!("{} needs an answer", crate::text::list(asking, 5)),
                )
            }
            Err(Abort::Halt(Halt::Stopped)) => ended(RunStatus::Stopped, self.control.reason()),
            Err(Abort::Halt(Halt::Broken(error))) if error.cause == Cause::DiskFull => {
                ended(RunStatus::Stopped, format!("the disk is full ({error})"))
            }
            Err(Abort::Halt(Halt::Broken(error))) if error.cause == Cause::Unreachable => {
                ended(RunStatus::Stopped, error.to_string())
            }
            Err(Abort::Halt(Halt::Broken(error))) => ended(RunStatus::Failed, error.to_string()),
        }
    }

    async fn drive(&self, mut retry: bool) -> Result<Ending, Abort> {
        loop {
            let answers = self.control.answers();
            match self.run_plan(retry).await {
                // An answer came after its phase had given up waiting.
                Err(Abort::Halt(Halt::Waiting)) if self.control.answers() != answers => {
                    retry = false
                }
                ending => return ending,
            }
        }
    }

    async fn run_plan(&self, retry: bool) -> Result<Ending, Abort> {
        let origin = self.journal.state().origin.clone();
        let context = self.with_workflow_env(Context::root(retry))?;
        let ran = self
            .run_graph(&context, &self.plan.graph, origin.base.as_slice())
            .await?;
        let mut reason = ran.failure.clone();
        let join = self.join(&context, &ran.flows).await?;
        if let Some(conflict) = join.as_ref().and_then(|join| join.conflict.as_ref()) {
            reason.get_or_insert(format!("the phases' work cannot be joined: {conflict}"));
        }
        let commit = join.map(|join| join.commit);
        let mut outputs = Map::new();
        for (name, expression) in &self.plan.outputs {
            let value = match self.evaluate(&ran.context, expression).await {
                Err(Abort::Fail(why)) => {
                    reason.get_or_insert(format!("`outputs.{name}`: {why}"));
                    Value::Null
                }
                other => other?,
            };
            outputs.insert(name.clone(), value);
        }
        let mut ending = Ending {
            reason,
            commit,
            outputs,
            ..Ending::default()
        };
        if ending.commit.is_some() && ending.commit != origin.base {
            Box::pin(self.land(&ran.context, &mut ending)).await?;
        }
        let status = if ending.reason.is_none() {
            RunStatus::Succeeded
        } else {
            RunStatus::Failed
        };
        Ok(Ending { status, ..ending })
    }
}
