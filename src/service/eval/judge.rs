//! Runs a task's check on commits of a clone, each in a fresh worktree with the project's settings.

use tokio_util::sync::CancellationToken;

use super::GOAL_INPUT;
use super::hidden_tests::with_hidden_tests;
use crate::base::error::{Category, Error, Result};
use crate::base::files::remove_all;
use crate::base::masking::Masker;
use crate::base::text;
use crate::exec::KeepWarm;
use crate::git::Repo;
use crate::language::compile::CHECK_INPUT;
use crate::model::eval::EvalTask;
use crate::model::{CallId, CommitId, FailureKind, Outcome, RunSpec};
use crate::service::compiled_run::CompiledRun;
use crate::service::start::lone_check::{LoneCheck, call_unless};
use crate::service::start::{StartRequest, WorkflowChoice, new_run_id};
use crate::service::{RunError, Service};
use crate::store::RunState;

const MAX_OUTPUT_BYTES: usize = 64 << 10;

/// How a check went, when it was run twice. A text is the end of what it printed.
#[derive(Debug, PartialEq)]
pub enum Checked {
    Passes,
    Fails(String),
    Flaky,
    SetupFails(String),
}

/// Why a task cannot tell a solution from none. A text is one line.
pub enum TaskFlaw {
    SetupFails(String),
    FailsOnSolution(String),
    PassesOnBase,
    /// flow cannot run the check, as when the commit cannot be checked out.
    CannotCheck(String),
    Flaky,
}

pub struct Judge<'a> {
    /// Its state folder must be the eval's own.
    pub service: &'a Service,
    /// From [`Service::spec_of_judge`].
    pub spec: &'a RunSpec,
    /// More variables whose values are masked.
    pub secret_names: &'a [String],
    pub stop: &'a CancellationToken,
}

impl Service {
    /// The built-in `task`, of which a judge uses the project's setup, sandbox and check.
    pub(super) async fn spec_of_judge(
        &self,
        requires_sandbox: bool,
        notices: &mut Vec<String>,
    ) -> Result<(RunSpec, CompiledRun), RunError> {
        let request = StartRequest {
            workflow: WorkflowChoice::BuiltIn("task"),
            inputs: vec![(GOAL_INPUT.to_owned(), "Judge".to_owned())],
            requires_sandbox,
            ..StartRequest::default()
        };
        self.spec_for_clones(&request, notices).await
    }
}

impl CompiledRun {
    /// For a judge: the project file's check, if it has one.
    pub(super) fn projects_check(&self) -> Option<&str> {
        let check = self.plan.inputs.get(CHECK_INPUT)?.as_str();
        check.filter(|check| !check.trim().is_empty())
    }
}

impl Judge<'_> {
    /// None if the hidden tests pass on the solution and fail on the base, twice each.
    pub async fn find_flaw(&self, clone: &Repo, task: &EvalTask) -> Result<Option<TaskFlaw>> {
        match self.try_both_commits(clone, task).await {
            Err(error) if !self.may_pass(&error) => Ok(Some(TaskFlaw::CannotCheck(
                text::headline(&error.message, 200),
            ))),
            tried => tried,
        }
    }

    /// Whether an error is of the machine's or the user's making, and so no fault of a commit's.
    pub fn may_pass(&self, error: &Error) -> bool {
        self.stop.is_cancelled()
            || matches!(error.category, Category::DiskFull | Category::Resumable)
    }

    async fn try_both_commits(&self, clone: &Repo, task: &EvalTask) -> Result<Option<TaskFlaw>> {
        match self.check(clone, &task.solution, task).await? {
            Checked::Passes => {}
            Checked::Fails(output) => {
                return Ok(Some(TaskFlaw::FailsOnSolution(last_line(&output))));
            }
            Checked::Flaky => return Ok(Some(TaskFlaw::Flaky)),
            Checked::SetupFails(output) => {
                return Ok(Some(TaskFlaw::SetupFails(last_line(&output))));
            }
        }
        Ok(
            match self.run_hidden_tests(clone, &task.base, task).await? {
                Checked::Fails(_) => None,
                Checked::Passes => Some(TaskFlaw::PassesOnBase),
                Checked::Flaky => Some(TaskFlaw::Flaky),
                Checked::SetupFails(output) => Some(TaskFlaw::SetupFails(last_line(&output))),
            },
        )
    }

    pub async fn run_hidden_tests(
        &self,
        clone: &Repo,
        work: &CommitId,
        task: &EvalTask,
    ) -> Result<Checked> {
        let commit = with_hidden_tests(clone, work, task).await?;
        self.check(clone, &commit, task).await
    }

    /// No two commits share a worktree, since a build cache may not notice a file that changes
    /// within the second and keeps its size.
    pub async fn check(&self, clone: &Repo, commit: &CommitId, task: &EvalTask) -> Result<Checked> {
        let mut spec = self.spec.clone();
        spec.inputs
            .push((CHECK_INPUT.to_owned(), task.check.clone()));
        spec.clone = Some(clone.root.clone());
        let (mut compiled, _) = self.service.compile_in_clone(&mut spec).await?;
        compiled
            .plan
            .secrets
            .names
            .extend_from_slice(self.secret_names);
        let home = &self.service.home;
        let mut state = RunState::new(&new_run_id());
        state.origin = compiled.origin_in_clone(&state.id, commit);
        compiled.check_sandbox(home, &state.origin).await?;
        compiled.find_secrets(&state.id, &state.origin).await?;
        let check = LoneCheck::of(&compiled.plan, &state.id, &state.origin)?;
        let request = check.into_request("eval", &state.origin);
        let runner = compiled.build_runner(home, &state, KeepWarm::default())?;
        let masker = Masker::for_shortened_text(compiled.secret_values.clone());
        let run_once = async |number| {
            let called = call_unless(self.stop.cancelled(), &*runner, CallId(number), &request);
            read(&called.await?.ok_or_else(interrupted)?, &masker)
        };
        let run_twice = async {
            let mut first = run_once(1).await?;
            // A registry often fails just once.
            if matches!(first, Checked::SetupFails(_)) {
                first = run_once(2).await?;
            }
            if matches!(first, Checked::SetupFails(_)) {
                return Ok(first);
            }
            let second = run_once(3).await?;
            let do_both_agree = (second == Checked::Passes) == (first == Checked::Passes);
            Ok(if do_both_agree { first } else { Checked::Flaky })
        };
        let checked = run_twice.await;
        // What is left goes with the eval's folder.
        let _ = runner.clean_up().await;
        let _ = remove_all(&home.run(&state.id));
        checked
    }
}

fn interrupted() -> Error {
    Error::new("the check was interrupted").in_category(Category::Resumable)
}

fn read(outcome: &Outcome, masker: &Masker) -> Result<Checked> {
    let Some(failure) = &outcome.failure else {
        return Ok(Checked::Passes);
    };
    let shown = |text: &str| {
        let plain = console::strip_ansi_codes(text.trim_end());
        text::tail(&masker.mask(&plain), MAX_OUTPUT_BYTES).to_owned()
    };
    match failure.kind {
        FailureKind::Exit if !outcome.output.trim().is_empty() => {
            Ok(Checked::Fails(shown(&outcome.output)))
        }
        FailureKind::Exit | FailureKind::Timeout => Ok(Checked::Fails(shown(&failure.message))),
        FailureKind::WorkspaceSetup => Ok(Checked::SetupFails(shown(&failure.message))),
        FailureKind::Interrupted => Err(interrupted()),
        _ => Err(Error::new(shown(&failure.message))),
    }
}

/// Test runners end with a line that sums up what they found.
pub fn last_line(output: &str) -> String {
    text::headline(output.lines().last().unwrap_or_default(), 200)
}

impl std::fmt::Display for TaskFlaw {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SetupFails(words) => write!(formatter, "the setup fails: {words}"),
            Self::FailsOnSolution(words) => {
                write!(formatter, "the check fails on its solution: {words}")
            }
            Self::CannotCheck(why) => write!(formatter, "the check cannot be run: {why}"),
            Self::PassesOnBase => formatter.write_str("its tests pass without its change"),
            Self::Flaky => {
                formatter.write_str("its tests are flaky: two runs on the same files differ")
            }
        }
    }
}
