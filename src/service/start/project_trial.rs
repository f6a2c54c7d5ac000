//! Tries the project file's setup and check on HEAD, in a fresh worktree and with no agent.
//!
//! It goes through the same steps as a run of the built-in `task`, so that it fails where such a
//! run would.

use std::path::Path;

use serde::Serialize;

use super::{BaseChoice, Draft, Purpose, StartRequest, WorkflowChoice, trial_advice};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::text_file::read_text;
use crate::engine::{base_data, render_command, render_env};
use crate::exec::{Call, Cancellation, Runner};
use crate::language::plan::{Action, Check, Plan};
use crate::model::{
    CallId, CallLocation, CancelReason, CommitId, Limits, Outcome, Program, Request, Role, Via,
    Work,
};
use crate::service::ecosystem::{Ecosystem, RootFiles};
use crate::service::project::{PROJECT_FILE, find_project_file};
use crate::service::{RunError, Runs, Service, Update};
use crate::store::RunState;

/// Runs the command in its arguments after the first, and writes what git then sees as changed to
/// the file in the first. That cannot wait until the call has ended, when the worktree is reset.
const RUN_AND_LIST_CHANGES: &str = r#"list=$1; shift; "$@"; code=$?
git -c core.quotePath=false status --porcelain --no-renames -unormal >"$list"; exit $code"#;

/// How a trial went.
#[derive(Serialize)]
pub struct Trial {
    pub commit: CommitId,
    pub setup: Option<String>,
    pub check: Option<String>,
    /// None if the setup and the check passed.
    pub problem: Option<Problem>,
    /// The files that the setup or the check made or changed, and that git does not ignore. They
    /// would become part of an agent's change.
    pub unignored: Vec<String>,
    pub notices: Vec<String>,
}

#[derive(Serialize)]
pub struct Problem {
    pub step: Step,
    pub message: String,
    pub output: String,
    pub fix: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Setup,
    Check,
}

impl Service {
    /// None if `interrupted` came first.
    pub async fn try_project(
        &self,
        interrupted: impl Future<Output = ()>,
    ) -> Result<Option<Trial>, RunError> {
        let (mut draft, commit) = self.draft_trial().await?;
        let mut state = RunState::new(&draft.id);
        state.origin = draft.origin.clone();
        let home = Runs::open(&self.home)?.home;
        // The call needs a run's folder for its files, though no run is recorded.
        let run_dir = home.run(&draft.id);
        let findings_dir = run_dir.join("findings");
        let list_of_changes = findings_dir.join("changes");
        let (request, check) = check_request(&draft, &commit, &list_of_changes)?;
        let compiled = &mut draft.compiled;
        compiled.check_sandbox(&home, &draft.origin).await?;
        compiled.find_secrets(&draft.id, &draft.origin).await?;
        std::fs::create_dir_all(&findings_dir).on("make", &findings_dir)?;
        if let Some(sandbox) = &mut compiled.plan.sandbox {
            sandbox.write.push(findings_dir);
        }
        let setup = compiled.setup_program(&state)?;
        let runner = compiled.build_runner(&home, &state)?;

        self.listener
            .send(Update::TryingProject { commit: &commit });
        let outcome = call_unless(interrupted, &*runner, &request).await;
        let changes = read_text(&list_of_changes).unwrap_or_default();
        runner.clean_up().await?;
        remove_all(&run_dir).on("remove", &run_dir)?;
        let Some(outcome) = outcome? else {
            return Ok(None);
        };

        let files = RootFiles::of_project(&self.project.root, compiled.repo.as_deref()).await?;
        let facts = trial_advice::Facts {
            ecosystem: Ecosystem::of_project(&files),
            workspace: &compiled.plan.workspace,
            is_sandboxed: compiled.plan.sandbox.is_some(),
            has_uncopied_env_file: files.is_ignored(".env")
                && !compiled.copied_files.contains(".env"),
        };
        // Each line is two letters of status, a space and a path.
        let unignored = changes.lines().filter_map(|line| line.get(3..));
        Ok(Some(Trial {
            commit,
            problem: trial_advice::problem(&outcome, check.is_some(), &facts),
            setup: setup.map(|program| program.to_string()),
            check,
            unignored: unignored.map(str::to_owned).collect(),
            notices: draft.notices,
        }))
    }

    async fn draft_trial(&self) -> Result<(Draft, CommitId), RunError> {
        if find_project_file(&self.project.root).is_none() {
            let error = Error::usage(format!("this project has no {PROJECT_FILE}"));
            return Err(error.help("`flow init --project` writes one").into());
        }
        let request = StartRequest {
            workflow: WorkflowChoice::BuiltIn("task"),
            inputs: vec![("goal".to_owned(), "Try the project".to_owned())],
            base: BaseChoice {
                name: Some("HEAD".to_owned()),
                includes_uncommitted: false,
            },
            land: Some(Via::Branch),
            ..StartRequest::default()
        };
        let draft = self.draft(&request, Purpose::DryRun).await?;
        let Some(commit) = draft.origin.base.clone() else {
            let help = "run this in a git repository that has a commit, with `isolation: worktree`";
            let error = Error::usage("there is no commit to make a worktree from");
            return Err(error.help(help).into());
        };
        Ok((draft, commit))
    }
}

/// The call that runs the check, and the check's command as the user wrote it. With no check, the
/// call does nothing after the setup.
fn check_request(
    draft: &Draft,
    commit: &CommitId,
    list_of_changes: &Path,
) -> Result<(Request, Option<String>)> {
    let plan = &draft.compiled.plan;
    let data = base_data(plan, &draft.id, &draft.origin);
    let no_check = || Error::new("the built-in workflow `task` has no check");
    let check = first_check(plan).ok_or_else(no_check)?;
    let Program::Argv(check_words) = render_command(&check.run, &data).map_err(Error::usage)?
    else {
        return Err(no_check());
    };
    // The check is a shell, whose last argument is the user's command.
    let command = check_words
        .last()
        .filter(|it| !it.trim().is_empty())
        .cloned();
    let list_of_changes = list_of_changes.to_string_lossy();
    let wrapper = ["sh", "-c", RUN_AND_LIST_CHANGES, "sh", &list_of_changes];
    let mut words = Vec::from(wrapper.map(str::to_owned));
    words.extend(check_words);
    let work = Work::Command {
        program: Program::Argv(words),
        stdin: None,
    };
    let limits = Limits {
        total: (check.timeout).unwrap_or(plan.workspace.timeouts.for_command().total),
        idle: None,
    };
    let mut env = render_env(&plan.env, &data).map_err(Error::usage)?;
    env.extend(render_env(&check.env, &data).map_err(Error::usage)?);
    let request = Request {
        start: Some(commit.clone()),
        env,
        location: CallLocation::Clean,
        ..Request::outside_any_run("doctor", Role::Check, work, limits)
    };
    Ok((request, command))
}

fn first_check(plan: &Plan) -> Option<&Check> {
    let mut phases = plan.graph.all_phases().into_iter();
    phases.find_map(|entry| match &entry.phase.action {
        Action::Agent(action) => action.check.as_deref(),
        _ => None,
    })
}

/// Makes the call. If `interrupted` comes first, it ends the call's processes and gives None.
async fn call_unless(
    interrupted: impl Future<Output = ()>,
    runner: &dyn Runner,
    request: &Request,
) -> Result<Option<Outcome>> {
    let cancellation = Cancellation::default();
    let call = Call {
        id: CallId(1),
        request,
        cancellation: &cancellation,
        on_placed: &|_| {},
    };
    let mut running = runner.call(call, &|_| Ok(true));
    tokio::select! {
        outcome = &mut running => return outcome.map(Some),
        () = interrupted => cancellation.cancel(CancelReason::WithRun),
    }
    running.await?;
    Ok(None)
}
