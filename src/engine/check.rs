//! Runs a `check` on a commit: in a round, in the merge queue, or before landing.

use std::rc::Rc;

use super::context::Context;
use super::{Abort, Engine};
use crate::base::text;
use crate::language::plan::{Check, Timeouts};
use crate::language::workflow::phase::Clean;
use crate::model::swarm::FailedCheck;
use crate::model::{
    CallId, CallLocation, Caveat, CaveatKind, CheckName, CommitId, Failure, FailureKind, Limits,
    Outcome, Program, Request, Role, StepKey, TestVersion, Work,
};
use crate::store::CallState;

/// What a check is to run on, and where.
pub struct CheckRequest<'a> {
    pub name: CheckName,
    pub round: u32,
    /// None in a run without isolation.
    pub commit: Option<&'a CommitId>,
    /// The agent's call whose work is checked.
    pub checked_call: Option<CallId>,
    pub timeouts: Timeouts,
    /// The name under which the worktree to check in is reserved.
    pub holder: Option<&'a str>,
    pub location: CallLocation,
    /// Whether the commit may be why the check cannot start, as when it has removed the check's
    /// script. That then counts as a failed check, and goes back to the commit's author.
    pub blames_commit: bool,
    /// Whether to list what the worktree holds besides the commit.
    pub lists_leftovers: bool,
}

impl<'a> CheckRequest<'a> {
    /// A check in a clean worktree, unless the check has `clean: false`.
    pub fn of(commit: &'a CommitId, timeouts: Timeouts) -> Self {
        Self {
            name: CheckName::Only,
            round: 1,
            commit: Some(commit),
            checked_call: None,
            timeouts,
            holder: None,
            location: CallLocation::Clean,
            blames_commit: true,
            lists_leftovers: false,
        }
    }
}

pub enum CheckOutcome {
    /// The check passed, or there is none.
    Passed,
    Failed(FailedCheck, Rc<Outcome>),
    /// The check says nothing of the work, for this reason.
    NotRun(String),
}

pub struct CheckReport {
    pub outcome: CheckOutcome,
    /// What the worktree held besides the commit, if the request asked for that.
    pub leftovers: Vec<String>,
}

impl FailedCheck {
    /// The command, how it failed, and the end of its output.
    pub(super) fn describe(&self) -> String {
        let command = text::headline(&self.command, 80);
        let end_of_output = text::tail(&self.output, 2000);
        let description = format!("`{command}` {}\n{end_of_output}", self.how);
        description.trim_end().to_owned()
    }
}

/// The words that tell, in an error, which of an agent's files a check in a clean worktree lacked.
pub fn missing_files_clause(leftovers: &[String]) -> String {
    if leftovers.is_empty() {
        return String::new();
    }
    format!(
        ", on the commit alone, which lacks {}",
        text::list(leftovers, 5)
    )
}

impl Engine<'_> {
    /// The check's command. None if there is no check, or if it is a shell with an empty script, as
    /// comes of an input that was left blank.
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
        asked: CheckRequest<'_>,
    ) -> Result<CheckReport, Abort> {
        let report = self.run_check_if_any(context, check, asked).await?;
        Ok(report.unwrap_or(CheckReport {
            outcome: CheckOutcome::Passed,
            leftovers: Vec::new(),
        }))
    }

    /// Runs a check, and again after each failure while it has `retries` left. None if there is no
    /// check to run.
    pub(super) async fn run_check_if_any(
        &self,
        context: &Context,
        check: Option<&Check>,
        asked: CheckRequest<'_>,
    ) -> Result<Option<CheckReport>, Abort> {
        let program = self.check_program(context, check, asked.commit).await?;
        let (Some(check), Some(program)) = (check, program) else {
            return Ok(None);
        };
        let mut request = self
            .check_call(context, check, program.clone(), &asked)
            .await?;
        if self.would_repeat_mocked_check(context, &request) {
            return Ok(None);
        }
        // New tests are meant to fail on the old code.
        let is_failure_expected = request.tests == Some(TestVersion::New);
        loop {
            let owner = context.step_owner();
            let step = StepKey::check(owner, asked.name, &request, asked.checked_call);
            let called = self.call_once(context, &step, request.clone()).await?;
            let may_retry = request.retry < check.retries && !called.is_mocked;
            let leftovers = called.leftovers.clone();
            let outcome = judge(&program, called, asked.blames_commit);
            if !matches!(outcome, CheckOutcome::Failed(..)) || !may_retry || is_failure_expected {
                return Ok(Some(CheckReport { outcome, leftovers }));
            }
            request.retry += 1;
        }
    }

    /// Whether the request would really run other tests, for work whose own check was mocked.
    fn would_repeat_mocked_check(&self, context: &Context, request: &Request) -> bool {
        let is_mocked_check = |call: &CallState| {
            call.request.role == Role::Check
                && call.request.tests.is_none()
                && call.outcome.as_ref().is_some_and(|it| it.is_mocked)
                && call.path.and_ancestors().any(|path| path == context.path)
        };
        request.tests.is_some()
            && !self.runner.is_mocked(request)
            && self.journal.state().calls.values().any(is_mocked_check)
    }

    /// The caveat for a check that passed only when it was run again, if `is_relevant` picks out
    /// such a call.
    pub(super) fn flaky_caveat(&self, is_relevant: impl Fn(&CallState) -> bool) -> Option<Caveat> {
        let state = self.journal.state();
        let mut retries = state.calls.values().filter(|call| call.request.retry > 0);
        let call = retries.find(|call| {
            call.has_succeeded() && call.request.tests.is_none() && is_relevant(call)
        })?;
        let text = format!(
            "the check failed {} on the same files before it passed, in call {}",
            text::count(call.request.retry as usize, "time"),
            call.id
        );
        Some(Caveat::new(CaveatKind::Flaky, text))
    }

    async fn check_call(
        &self,
        context: &Context,
        check: &Check,
        program: Program,
        asked: &CheckRequest<'_>,
    ) -> Result<Request, Abort> {
        // The phase's `idle_timeout` is for its agent, since a test run may well be silent for
        // long.
        let limits = Limits {
            total: check.timeout.unwrap_or(asked.timeouts.for_command().total),
            idle: None,
        };
        let location = match (asked.location, check.clean) {
            (CallLocation::Clean, Clean::Never) => CallLocation::Pooled,
            (location, _) => location,
        };
        let work = Work::Command {
            program,
            stdin: None,
        };
        Ok(Request {
            round: asked.round,
            env: self.extend_env(context, &check.env, asked.commit).await?,
            holder: asked.holder.map(str::to_owned),
            location,
            lists_leftovers: asked.lists_leftovers,
            tests: match asked.name {
                CheckName::Tests(tests) => Some(tests),
                _ => None,
            },
            is_follow_up: true,
            ..context.request(Role::Check, work, asked.commit, limits)
        })
    }

    /// Whether the commit that some work started from fails the check in a clean worktree. That
    /// check runs once for each unit.
    pub(super) async fn start_fails_when_clean(
        &self,
        context: &Context,
        check: Option<&Check>,
        start: &CommitId,
        timeouts: Timeouts,
    ) -> Result<bool, Abort> {
        let request = CheckRequest {
            name: CheckName::OfStart,
            round: 0,
            ..CheckRequest::of(start, timeouts)
        };
        match self.run_check(context, check, request).await?.outcome {
            CheckOutcome::Passed => Ok(false),
            CheckOutcome::Failed(..) => Ok(true),
            CheckOutcome::NotRun(error) => Err(Abort::Fail(error)),
        }
    }
}

fn judge(program: &Program, outcome: Rc<Outcome>, blames_commit: bool) -> CheckOutcome {
    let Some(failure) = &outcome.failure else {
        return CheckOutcome::Passed;
    };
    let how = match failure.kind {
        FailureKind::Exit => failure.message.clone(),
        FailureKind::Timeout => format!("did not finish in time: {}", failure.message),
        _ if blames_commit && could_come_from_commit(failure, program) => {
            format!("could not be started: {}", failure.message)
        }
        _ => return CheckOutcome::NotRun(format!("the check could not be run: {failure}")),
    };
    let failed = FailedCheck {
        command: program.to_string(),
        how,
        output: console::strip_ansi_codes(&outcome.output)
            .trim_end()
            .to_owned(),
    };
    CheckOutcome::Failed(failed, outcome)
}

/// Whether a change to the project's files can cause this failure to start a program.
fn could_come_from_commit(failure: &Failure, program: &Program) -> bool {
    let is_relative_path = |word: &String| word.contains('/') && !word.starts_with('/');
    match (failure.kind, program) {
        (FailureKind::WorkspaceSetup, _) => true,
        (FailureKind::Setup, Program::Argv(words)) => words.first().is_some_and(is_relative_path),
        _ => false,
    }
}
