//! Starts a new run, or shows what one would do. Whatever is sure to fail is refused here, before
//! anything is spent.

mod agent_checks;
mod budget_checks;
mod catalogue;
mod forge_checks;
mod in_clone;
mod landing_checks;
pub(super) mod lone_check;
mod origin;
pub mod project_trial;
mod python_checks;
mod setting_flags;
mod task_folder_checks;
mod trial_advice;
mod workflow_notices;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::compiled_run::CompiledRun;
use super::host::{FailedWork, ReadyRun};
use super::library::{Fetching, Library};
use super::{RunError, Runs, Service, Update, probe, runners};
use crate::base::error::{Error, OnPath, Result};
use crate::base::text;
use crate::engine::{base_data, via};
use crate::loading::built_in;
use crate::model::{Budget, CommitId, Event, LandFlags, Origin, RunSpec, Via};
use crate::store::RunState;
use crate::view::dry_run::Preview;
pub(super) use agent_checks::check_rebound_agents;
pub(super) use budget_checks::unseen_spending;
pub use origin::BaseChoice;
pub(super) use origin::{NewRun, Purpose};

/// Which workflow to run.
#[derive(Clone, Debug, Default)]
pub enum WorkflowChoice {
    /// The project's flow.yaml.
    #[default]
    Default,
    /// A path, a name or a git address, as the user wrote it.
    Written(String),
    /// A built-in workflow, even if the project has one of the same name.
    BuiltIn(&'static str),
}

#[derive(Default)]
pub struct StartRequest {
    pub workflow: WorkflowChoice,
    /// The name and the value of each input.
    pub inputs: Vec<(String, String)>,
    /// The name of an agent, a harness or `auto`, and the models to use in its place.
    pub agents: Vec<(String, String)>,
    pub base: BaseChoice,
    /// Overrides the workflow's `land`.
    pub land: Option<Via>,
    pub land_flags: LandFlags,
    pub requires_sandbox: bool,
    /// The commit that the project file is taken from, in place of the checkout.
    pub settings_from: Option<CommitId>,
    /// Overrides `workspace.setup`. A blank command turns it off.
    pub setup: Option<String>,
    /// Globs of the files for which the guard is lifted.
    pub allow: Vec<String>,
    /// A file of replies, which are used in place of calling agents.
    pub mock: Option<PathBuf>,
    pub spending: Spending,
    pub fetching: Fetching,
    /// Whether every yes-or-no question is answered yes.
    pub answers_yes: bool,
    pub keeps_worktrees: bool,
    /// Whether each model is first asked one tiny question, to see that it answers.
    pub probes_models: bool,
}

/// Limits on what a run spends. Each one that is set overrides the workflow's.
#[derive(Clone, Copy, Default)]
pub struct Spending {
    pub budget: Budget,
    /// How long a call may wait for a usage limit to reset.
    pub wait_for_reset: Option<Duration>,
}

impl Spending {
    pub(super) fn apply_to(self, spec: &mut RunSpec) {
        spec.budget = self.budget.or(spec.budget);
        spec.wait_for_reset = self.wait_for_reset.or(spec.wait_for_reset);
    }
}

/// What a run would do.
pub struct DryRun {
    pub preview: Preview,
    /// What the user should know before starting it.
    pub notices: Vec<String>,
}

/// A run whose workflow and base have been checked, and of which nothing is stored yet.
struct Draft {
    id: String,
    spec: RunSpec,
    origin: Origin,
    compiled: CompiledRun,
    library: Library,
    notices: Vec<String>,
}

impl Service {
    /// Works out a run's plan and prompts. It runs nothing, and stores no run.
    pub async fn dry_run(&self, request: &StartRequest) -> Result<DryRun, RunError> {
        let draft = self.draft(request, Purpose::DryRun).await?;
        let plan = &draft.compiled.plan;
        let data = base_data(plan, &draft.id, &draft.origin);
        let settings = setting_flags::with_flags(&plan.settings, request);
        let via = via(plan, &draft.spec);
        draft.compiled.check_can_be_confined(&draft.origin)?;
        let mut preview = Preview::of(plan, &data, &self.project.root, via, settings);
        preview.sandbox = draft.compiled.sandbox_policy(&self.home);
        Ok(DryRun {
            preview,
            notices: draft.notices,
        })
    }

    /// Checks a new run and records it in the journal. The caller then chooses where its engine
    /// runs.
    pub async fn start(&self, request: &StartRequest) -> Result<ReadyRun, RunError> {
        let mut draft = self.draft(request, Purpose::Run).await?;
        self.check_machine(&mut draft)?;
        draft.compiled.lock_task_folders()?;
        let runs = Runs::open(&self.home)?;
        draft
            .compiled
            .check_sandbox(&runs.home, &draft.origin)
            .await?;
        if draft.compiled.plan.sandbox.is_some() {
            let notice = "calls run in the sandbox, where most of your files, variables and ports \
                          are not there; --dry-run shows what is";
            draft.notices.push(notice.to_owned());
        }
        if request.probes_models {
            let plan = &draft.compiled.plan;
            let data = base_data(plan, &draft.id, &draft.origin);
            let failures = probe::probe_plan(&runs.home, plan, &data, &self.listener).await?;
            agent_checks::check_harnesses(plan, &failures)?;
        }
        draft.library.save().await?;
        let leftovers = leftover_worktrees_notice(&runs, &self.project.root);
        draft.notices.extend(leftovers);
        origin::store_base(&draft.compiled, &request.base, &draft.id, &mut draft.origin).await?;
        draft
            .compiled
            .find_secrets(&draft.id, &draft.origin)
            .await?;
        Ok(self.record(runs, draft, &request.base).await?)
    }

    async fn draft(&self, request: &StartRequest, purpose: Purpose) -> Result<Draft, RunError> {
        let root = &self.project.root;
        let mut library = Library::new(&self.home, root, request.fetching);
        let mut spec = self.spec_of(request, &mut library).await?;
        let compiled =
            CompiledRun::of_new_run(&mut library, &mut spec, root, &self.listener).await?;
        let id = new_run_id();
        let mut notices =
            workflow_notices::notices(&self.project, &request.workflow, &spec, &compiled.plan);
        if compiled.mock.is_none() {
            let budget = spec.budget.or(compiled.plan.budget);
            notices.extend(unseen_spending(&compiled.plan, budget));
        }
        let new_run = NewRun {
            id: &id,
            compiled: &compiled,
            spec: &spec,
            base: &request.base,
            purpose,
        };
        let origin = new_run.choose_origin(&mut notices).await?;
        if origin.base.is_some() {
            python_checks::check_editable_install(&compiled, &mut notices)?;
        }
        Ok(Draft {
            id,
            spec,
            origin,
            compiled,
            library,
            notices,
        })
    }

    pub(super) async fn path_of(
        &self,
        workflow: &WorkflowChoice,
        library: &mut Library,
    ) -> Result<PathBuf> {
        match workflow {
            WorkflowChoice::Default => self.project.find_workflow(None, library).await,
            WorkflowChoice::Written(text) => self.project.find_workflow(Some(text), library).await,
            WorkflowChoice::BuiltIn(name) => Ok(built_in::path(name)),
        }
    }

    async fn spec_of(&self, request: &StartRequest, library: &mut Library) -> Result<RunSpec> {
        let absolute = |path: &Path| std::path::absolute(path).on("find", path);
        let project = &self.project;
        let workflow = self.path_of(&request.workflow, library).await?;
        let mock = request.mock.as_ref().map(|mock| project.resolve(mock));
        let mut spec = RunSpec {
            path: absolute(&workflow)?,
            address: library.entry.clone(),
            locked: request.fetching.locked,
            offline: request.fetching.offline,
            inputs: request.inputs.clone(),
            agents: request.agents.clone(),
            land: request.land,
            land_flags: request.land_flags.clone(),
            setup: request.setup.clone(),
            sandbox: request.requires_sandbox,
            settings_from: request.settings_from.clone(),
            allow: request.allow.clone(),
            mock: mock.as_deref().map(absolute).transpose()?,
            yes: request.answers_yes,
            keep_worktrees: request.keeps_worktrees,
            ..RunSpec::default()
        };
        request.spending.apply_to(&mut spec);
        Ok(spec)
    }

    /// Checks that this machine has the agents, the runners and the task folders that the run
    /// needs.
    fn check_machine(&self, draft: &mut Draft) -> Result<()> {
        let compiled = &draft.compiled;
        if compiled.mock.is_none() {
            let notices = agent_checks::check_harnesses(&compiled.plan, &[])?;
            draft.notices.extend(notices);
        }
        if compiled.uses_runners() {
            runners::Connection::from_config(&self.home)?;
            if !compiled.copied_files.is_empty() {
                let notice = "the files of `workspace.copy` stay on this machine, \
                              so runners work without them";
                draft.notices.push(notice.to_owned());
            }
        }
        task_folder_checks::check_task_folders(compiled, &mut draft.notices)
    }

    async fn record(&self, runs: Runs, draft: Draft, base: &BaseChoice) -> Result<ReadyRun> {
        let id = &draft.id;
        let Some(lock) = runs.lock(id).await? else {
            return Err(Error::new(format!("the run id {id} is taken")).help("try again"));
        };
        let base_name = base.name_in(&draft.compiled.plan);
        self.listener.send(Update::Starting {
            id,
            origin: &draft.origin,
            base_name: base_name.or(draft.origin.began_on.as_deref()),
        });
        let run = ReadyRun::new(
            runs,
            RunState::new(id),
            draft.compiled,
            lock,
            FailedWork::Retry,
            &self.listener,
        );
        run.journal.append(Event::RunStarted {
            origin: draft.origin,
            run_spec: draft.spec,
        })?;
        for notice in draft.notices {
            run.journal.notice(notice)?;
        }
        Ok(run)
    }
}

/// Eight random characters, without those that are easily mistaken for one another.
pub(super) fn new_run_id() -> String {
    const LETTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
    // fastrand's own seed comes from the clock, and two runs may start at the same moment.
    let seed = RandomState::new().hash_one(std::process::id());
    let mut random = fastrand::Rng::with_seed(seed);
    (0..8)
        .map(|_| char::from(LETTERS[random.usize(..LETTERS.len())]))
        .collect()
}

/// Counts the worktrees that earlier runs left on disk, less those of other projects that still
/// exist.
fn leftover_worktrees_notice(runs: &Runs, project: &Path) -> Option<String> {
    let is_of_another_project = |run: &str| {
        let rows = runs.store.runs_starting_with(run).unwrap_or_default();
        rows.iter()
            .any(|row| row.project != project && row.project.exists())
    };
    let worktrees = runs.home.list_worktrees().into_iter();
    let count = worktrees
        .filter(|(run, _)| !runs.is_live(run) && !is_of_another_project(run))
        .count();
    if count == 0 {
        return None;
    }
    Some(format!(
        "{} from earlier runs; `flow worktrees` lists them, \
         and `flow cleanup` removes what is safe to",
        text::count(count, "leftover worktree")
    ))
}
