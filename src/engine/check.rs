//! Runs a `check` on a commit: in a round, in the merge queue, or before landing.

use std::rc::Rc;

use super::context::Context;
use super::{Abort, Engine};
use crate::compile::plan::{Check, Limits, Timeouts};
use crate::git::CommitId;
use crate::harness::FailureKind;
use crate::runner::{CallId, Outcome, Program, Request, Role, Venue, Work};
use crate::store::swarm::RedCheck;
use crate::text;

pub struct Trial<'a> {
    /// The step's name within its unit.
    pub name: &'a str,
    pub round: u32,
    pub commit: Option<&'a CommitId>,
    /// The call whose work is checked.
    pub after: Option<CallId>,
    pub timeouts: Timeouts,
    pub holder: Option<&'a str>,
    pub venue: Venue,
    /// If the check cannot start, the commit itself may be why.
    pub blames_commit: bool,
}

impl<'a> Trial<'a> {
    pub fn of(commit: &'a CommitId, timeouts: Timeouts) -> Self {
        let (commit, venue) = (Some(commit), Venue::Pooled);
        Self {
            name: "check",
            round: 1,
            commit,
            after: None,
            timeouts,
            holder: None,
            venue,
            blames_commit: true,
        }
    }
}

pub enum Checked {
    Passed,
    Red(RedCheck, Rc<Outcome>),
    NotRun(String),
}

impl RedCheck {
    /// The command, how it failed, and the end of its output.
    pub(super) fn describe(&self) -> String {
        let (command, end) = (
            text::headline(&self.command, 80),
            text::tail(&self.output, 2000),
        );
        format!("`{command}` {}\n{end}", self.how)
            .trim_end()
            .to_owned()
    }
}

impl Engine<'_> {
    /// None for a shell that is given an empty script, as an input left blank makes: that checks nothing.
    pub(super) async fn check_program(
        &self,
        context: &Context,
        check: Option<&Check>,
        commit: Option<&CommitId>,
    ) -> Result<Option<Program>, Abort> {
        let Some(check) = check else { return Ok(None) };
        let program = self.render_program(context, &check.run, commit).await?;
        Ok(Some(program).filter(|program| !program.is_blank()))
    }

    pub(super) async fn run_check(
        &self,
        context: &Context,
        check: Option<&Check>,
        trial: Trial<'_>,
    ) -> Result<Checked, Abort> {
        let (Some(check), Some(program)) = (
            check,
            self.check_program(context, check, trial.commit).await?,
        ) else {
            return Ok(Checked::Passed);
        };
        let command = program.to_string();
        let is_relative = |word: &String| word.contains('/') && !word.starts_with('/');
        let is_in_project =
            matches!(&program, Program::Argv(words) if words.first().is_some_and(is_relative));
        // The phase's `idle_timeout` is for its agent: a test run may well be silent for long.
        let limits = Limits {
            total: check.timeout.unwrap_or(trial.timeouts.for_command().total),
            idle: None,
        };
        let request = Request {
            round: trial.round,
            env: self.extend_env(context, &check.env, trial.commit).await?,
            holder: trial.holder.map(str::to_owned),
            venue: trial.venue,
            is_follow_up: true,
            ..context.request(
                Role::Check,
                Work::Command {
                    program,
                    stdin: None,
                },
                trial.commit,
                limits,
            )
        };
        let outcome = self
            .call_once(context, trial.name, &trial.after, request)
            .await?;
        let Some(failure) = &outcome.failure else {
            return Ok(Checked::Passed);
        };
        let how = match failure.kind {
            FailureKind::Exit => failure.message.clone(),
            FailureKind::Timeout => format!("did not finish in time: {}", failure.message),
            FailureKind::WorkspaceSetup if trial.blames_commit => {
                format!("could not be started: {}", failure.message)
            }
            FailureKind::Setup if trial.blames_commit && is_in_project => {
                format!("could not be started: {}", failure.message)
            }
            _ => {
                return Ok(Checked::NotRun(format!(
                    "the check could not be run: {failure}"
                )));
            }
        };
        let output = console::strip_ansi_codes(&outcome.output)
            .trim_end()
            .to_owned();
        Ok(Checked::Red(
            RedCheck {
                command,
                how,
                output,
            },
            outcome,
        ))
    }
}
