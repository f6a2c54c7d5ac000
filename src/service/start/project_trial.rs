//! Tries the project file's setup and check on HEAD, in a fresh worktree and with no agent.
//!
//! It goes through the same steps as a run of the built-in `task`, so that it fails where such a
//! run would.

use std::path::Path;

use serde::Serialize;

use super::lone_check::{LoneCheck, call_unless};
use super::{BaseChoice, Draft, Purpose, StartRequest, WorkflowChoice, trial_advice};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::base::text_file::read_text;
use crate::exec::KeepWarm;
use crate::model::{CallId, CommitId, Request, Via};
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
        let (request, check) = check_request(&draft, &list_of_changes)?;
        let compiled = &mut draft.compiled;
        compiled.check_sandbox(&home, &draft.origin).await?;
        compiled.find_secrets(&draft.id, &draft.origin).await?;
        std::fs::create_dir_all(&findings_dir).on("make", &findings_dir)?;
        if let Some(sandbox) = &mut compiled.plan.sandbox {
            sandbox.write.push(findings_dir);
        }
        let setup = compiled.setup_program(&state)?;
        let runner = compiled.build_runner(&home, &state, KeepWarm::default())?;

        self.listener
            .send(Update::TryingProject { commit: &commit });
        let outcome = call_unless(interrupted, &*runner, CallId(1), &request).await;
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
        let draft = self.draft(&request, Purpose::ProjectTrial).await?;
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
fn check_request(draft: &Draft, list_of_changes: &Path) -> Result<(Request, Option<String>)> {
    let mut check = LoneCheck::of(&draft.compiled.plan, &draft.id, &draft.origin)?;
    let command = check.command();
    let list_of_changes = list_of_changes.to_string_lossy();
    let wrapper = ["sh", "-c", RUN_AND_LIST_CHANGES, "sh", &list_of_changes];
    check.words.splice(..0, wrapper.map(str::to_owned));
    Ok((check.into_request("doctor", &draft.origin), command))
}
