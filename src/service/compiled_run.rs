//! Compiles the workflow of a run, and builds the runner and the engine that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::library::{Fetching, Library};
use super::project::find_project_file;
use super::python_imports::CheckoutImports;
use super::review_gate::base_settings;
use super::{Listener, RunError, Update, runners};
use crate::base::error::{Error, Result};
use crate::base::lock::Lock;
use crate::base::masking::Secret;
use crate::engine::{Control, Engine, Width, base_data, render_command, render_env, via};
use crate::exec::{
    Caps, KeepWarm, Local, LocalSettings, Mock, Mockable, Runner, SearchPaths, Setup,
};
use crate::forge::GITHUB_TOKEN_VARIABLES;
use crate::git::{History, Repo};
use crate::language::compile::Bindings;
use crate::language::plan::{Action, PhaseEntry, Plan};
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics, Severity};
use crate::loading::files::Files;
use crate::machine::Home;
use crate::model::{Event, PhaseOutline, Program, RunSpec, SecretSources, Via};
use crate::store::task_folder::Folder;
use crate::store::{Journal, RunState};

/// How many calls the engine sends to runners at once, unless the workflow sets a cap.
const CALLS_AT_ONCE_ON_RUNNERS: u32 = 128;

/// A run's plan, with the project that it runs in.
pub struct CompiledRun {
    pub plan: Plan,
    pub mock: Option<Mock>,
    pub project: PathBuf,
    /// None if the project is not a git repository.
    pub repo: Option<Rc<Repo>>,
    /// The untracked files that `workspace.copy` names. They are copied into worktrees, and never
    /// committed.
    pub copied_files: BTreeSet<String>,
    /// The entries of `workspace.copy` that name no untracked file.
    pub unmatched_copy_entries: Vec<String>,
    /// The workflow's files and flow's own. They are read from the checkout, so they need not be
    /// committed.
    pub workflow_files: Vec<PathBuf>,
    pub checkout_imports: CheckoutImports,
    pub secret_sources: SecretSources,
    pub secret_values: Vec<Secret>,
    task_folder_locks: Option<Vec<Lock>>,
}

/// Where the values of a run's inputs come from.
#[derive(Clone, Copy, PartialEq)]
enum InputSource {
    User,
    Journal,
}

impl CompiledRun {
    /// Compiles a new run, and fills in the spec's pins and its copy of the workflow's files.
    pub async fn of_new_run(
        library: &mut Library,
        spec: &mut RunSpec,
        project: &Path,
        listener: &Listener,
    ) -> Result<Self, RunError> {
        Self::compile(library, spec, project, InputSource::User, listener).await
    }

    /// Compiles a stored run from the copy of the files in `spec`.
    ///
    /// If the spec holds no files, they are read again, and repositories are taken at the pins in
    /// `flow.lock`.
    pub async fn of_stored_run(
        home: &Home,
        state: &RunState,
        spec: &mut RunSpec,
        listener: &Listener,
    ) -> Result<Self, RunError> {
        let project = &state.origin.project;
        if !project.is_dir() {
            return Err(project_is_gone(state).into());
        }
        let fetching = Fetching {
            locked: spec.locked,
            offline: spec.offline,
        };
        let mut library = Library::new(&home.of_machine(), project, fetching);
        let reads_files_again = spec.files.is_empty();
        if !reads_files_again {
            library.pins = spec.pins.clone();
        } else if let Some((address, dir)) = &spec.address {
            spec.path = library.locate(address, dir).await?;
        }
        let mut compiled =
            Self::compile(&mut library, spec, project, InputSource::Journal, listener).await?;
        if reads_files_again {
            library.save().await?;
        }
        // Another repository may have taken the project's place.
        let has_base = match (&state.origin.base, &compiled.repo) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(base), Some(repo)) => repo.resolve(base.as_str()).await?.is_some(),
        };
        if !has_base {
            return Err(project_is_gone(state).into());
        }
        compiled.find_secrets(&state.id, &state.origin).await?;
        Ok(compiled)
    }

    async fn compile(
        library: &mut Library,
        spec: &mut RunSpec,
        project: &Path,
        input_source: InputSource,
        listener: &Listener,
    ) -> Result<Self, RunError> {
        if spec.files.is_empty() {
            match spec.settings_from.clone() {
                Some(base) => base_settings::copy_files(library, spec, project, &base).await?,
                None => spec.project_file = find_project_file(project),
            }
        }
        let mut files = Files::from_copy(spec.files.clone());
        if spec.settings_from.is_some() {
            files = files.closed_below(project);
        }
        let bindings = Bindings {
            inputs_are_stored: input_source == InputSource::Journal,
            ..Bindings::of_stored_run(spec)
        };
        let (plan, mut diagnostics) = library.compile(&spec.path, bindings, &mut files).await;
        spec.pins.clone_from(&library.pins);
        let mock = match &spec.mock {
            Some(path) => load_mock(path, plan.as_ref(), &mut files, &mut diagnostics),
            None => None,
        };
        spec.files = files.into_copy();
        let Some(mut plan) = plan.filter(|_| !has_errors(&diagnostics)) else {
            return Err(RunError::Mistakes(diagnostics));
        };
        if spec.settings_from.is_some() {
            base_settings::keep_change_from_running(&mut plan);
        }
        listener.send(Update::Compiled {
            warnings: &diagnostics,
        });
        let mut compiled = Self::of_plan(plan, mock, project).await?;
        if let Some(clone) = &spec.clone {
            compiled.move_into(clone).await?;
        }
        compiled.workflow_files = spec.files.keys().cloned().collect();
        compiled.workflow_files.push(project.join("flow.lock"));
        compiled.workflow_files.push(project.join(".flow"));
        Ok(compiled)
    }

    pub async fn of_plan(mut plan: Plan, mock: Option<Mock>, project: &Path) -> Result<Self> {
        if let Some(mock) = &mock {
            super::mocked_built_ins::fit_to_rules(&mut plan, mock);
        }
        let repo = Repo::discover(project).await?.map(Rc::new);
        let mut copied_files = BTreeSet::new();
        let mut unmatched_copy_entries = Vec::new();
        if let Some(repo) = &repo {
            for entry in &plan.workspace.copy {
                let files = repo.untracked(entry).await?;
                if files.is_empty() {
                    unmatched_copy_entries.push(entry.clone());
                }
                copied_files.extend(files);
            }
        }
        Ok(Self {
            plan,
            mock,
            project: project.to_owned(),
            repo,
            checkout_imports: CheckoutImports::find(project, &copied_files),
            copied_files,
            unmatched_copy_entries,
            workflow_files: Vec::new(),
            secret_sources: SecretSources::default(),
            secret_values: Vec::new(),
            task_folder_locks: None,
        })
    }

    /// Keeps other runs out of the plan's task folders until this value is dropped. A second call
    /// does nothing.
    pub fn lock_task_folders(&mut self) -> Result<()> {
        if self.task_folder_locks.is_some() {
            return Ok(());
        }
        // Two swarms may name one folder in different ways, and it can be locked only once.
        let mut dirs = BTreeSet::new();
        for entry in self.plan.swarms() {
            if let Some(dir) = &entry.swarm.dir {
                let dir = self.project.join(dir);
                dirs.insert(dir.canonicalize().unwrap_or(dir));
            }
        }
        let locks = dirs.into_iter().map(|dir| Folder(dir).lock_for_run());
        self.task_folder_locks = Some(locks.collect::<Result<_>>()?);
        Ok(())
    }

    /// Whether the plan sends any call to runners. A mocked run makes all of its calls on this
    /// machine.
    pub fn uses_runners(&self) -> bool {
        self.mock.is_none() && !self.plan.queues().is_empty()
    }

    /// A run shares warm worktrees only if it does real work on the user's own code. A review judges
    /// code from elsewhere, and the runs of an eval must be independent.
    pub fn keep_warm(&self, home: &Home, spec: &RunSpec) -> KeepWarm {
        let is_review = spec.settings_from.is_some() || self.plan.graph.only_reviews();
        let is_of_eval = home.shared.is_some();
        if is_review || is_of_eval || self.mock.is_some() || spec.keep_worktrees {
            return KeepWarm::default();
        }
        KeepWarm::of(&self.plan)
    }

    /// Builds what makes the run's calls. The mock, if there is one, moves into it.
    pub fn build_runner(
        &mut self,
        home: &Home,
        state: &RunState,
        keep_warm: KeepWarm,
    ) -> Result<Box<dyn Runner>> {
        self.check_can_be_confined(&state.origin)?;
        // A reloaded workflow may no longer name a queue on which a call is still running.
        let busy_queues: Vec<_> = state
            .running_calls()
            .filter_map(|call| call.request.queue.as_deref())
            .collect();
        let needs_runners = self.uses_runners() || (self.mock.is_none() && !busy_queues.is_empty());
        let connection = if needs_runners {
            Some(runners::Connection::from_config(home)?)
        } else {
            None
        };
        let local = Local::new(LocalSettings {
            run: state.id.clone(),
            home: home.clone(),
            project: self.project.clone(),
            workflow_dirs: self.plan.dirs.clone(),
            repo: self.repo.clone(),
            base: state.origin.base.clone(),
            harnesses: self.plan.harnesses.clone(),
            caps: Caps::from(&self.plan.concurrency),
            machine_caps: self.plan.machine_caps.clone(),
            copied_files: self.copied_files.clone(),
            setup: self.render_setup(state)?,
            keep_warm,
            search_paths: self.search_paths(state),
            secrets: self.secret_sources.clone(),
            forge_tokens: self.forge_tokens(&state.run_spec),
            sandbox: self.run_sandbox(),
            mock: self.mock.take(),
        });
        for worktree_id in &state.closed_worktrees {
            local.avoid_persons_worktree(*worktree_id);
        }
        for opened in &state.opened_work {
            local.leave_alone(opened.worktree_id);
        }
        Ok(match connection {
            Some(connection) => connection.into_runner(local, &self.plan, &busy_queues),
            None => Box::new(local),
        })
    }

    /// Calls have always inherited GitHub's token. It is kept from them only where other people's
    /// words reach an agent, and no harness needs it as its key.
    fn forge_tokens(&self, spec: &RunSpec) -> Vec<String> {
        let plan = &self.plan;
        let mut names: Vec<_> = plan.forges.iter().map(|it| it.token_env.clone()).collect();
        let follows = plan.land.follow.is_some() && via(plan, spec) == Via::Pr;
        if follows || spec.settings_from.is_some() {
            let api_keys = Vec::from_iter(plan.harnesses.api_key_variables());
            let of_github = GITHUB_TOKEN_VARIABLES.map(str::to_owned).into_iter();
            names.extend(of_github.filter(|name| !api_keys.contains(name)));
        }
        names
    }

    fn search_paths(&self, state: &RunState) -> SearchPaths {
        let mut paths = SearchPaths {
            programs: self.plan.workspace.path.clone(),
            python_modules: Vec::new(),
        };
        // Without isolation, the checkout is what is to be tested.
        if state.origin.base.is_some() {
            paths.python_modules = Vec::from_iter(self.checkout_imports.folders.clone());
        }
        paths
    }

    /// The command of `workspace.setup`, if there is one.
    pub fn setup_program(&self, state: &RunState) -> Result<Option<Program>> {
        let data = base_data(&self.plan, &state.id, &state.origin);
        let setup = self.plan.workspace.setup.as_ref();
        let program = setup.map(|setup| render_command(&setup.run, &data));
        program.transpose().map_err(Error::usage)
    }

    fn render_setup(&self, state: &RunState) -> Result<Option<Setup>> {
        let workspace = &self.plan.workspace;
        let (Some(setup), Some(program)) = (&workspace.setup, self.setup_program(state)?) else {
            return Ok(None);
        };
        let data = base_data(&self.plan, &state.id, &state.origin);
        let env = render_env(&self.plan.env, &data).map_err(Error::usage)?;
        let watched_files = setup.watch.as_deref();
        let limits = workspace.setup_limits;
        Ok(Some(Setup::new(program, watched_files, env, limits)))
    }

    pub fn build_engine<'a>(
        &'a self,
        journal: &'a Journal,
        runner: &'a dyn Runner,
        control: &'a Control,
    ) -> Engine<'a> {
        let plan = &self.plan;
        let agents_at_once;
        let commands_at_once;
        if plan.queues().is_empty() {
            let caps = Caps::from(&plan.concurrency);
            agents_at_once = caps.agents.min(plan.machine_caps.total);
            commands_at_once = caps.commands;
        } else {
            let concurrency = &plan.concurrency;
            agents_at_once = concurrency.total.unwrap_or(CALLS_AT_ONCE_ON_RUNNERS);
            commands_at_once = concurrency.commands.unwrap_or(CALLS_AT_ONCE_ON_RUNNERS);
        }
        let width = Width {
            agents: agents_at_once,
            commands: commands_at_once,
        };
        let repo = self.repo.as_deref();
        Engine {
            plan,
            journal,
            runner,
            history: repo.map(|repo| repo as &dyn History),
            repo,
            secrets: &self.secret_sources,
            control,
            width,
            random: fastrand::Rng::new().into(),
        }
    }

    /// The first event of each engine. It holds what views need to know of the plan, since they
    /// read no workflow.
    pub fn engine_started_event(&self) -> Event {
        let graph = &self.plan.graph;
        let mut descriptions = BTreeMap::new();
        let mut outline = Vec::new();
        for PhaseEntry {
            path, phase, needs, ..
        } in graph.all_phases()
        {
            if let Some(description) = &phase.description {
                descriptions.insert(path.clone(), description.clone());
            }
            outline.push(PhaseOutline {
                path,
                needs,
                is_discarded: !phase.propagate,
            });
        }
        let top_level_phases = graph.dag.node_weights().map(|phase| phase.id.clone());
        Event::EngineStarted {
            pid: std::process::id(),
            phases: top_level_phases.collect(),
            descriptions,
            outline,
            budget: self.plan.budget,
            copied_paths: Some(self.plan.workspace.copy.clone()),
        }
    }
}

fn project_is_gone(state: &RunState) -> Error {
    let id = &state.id;
    let project = state.origin.project.display();
    Error::usage(format!("the project of run {id} is no longer at {project}"))
        .help("move it back to go on")
}

pub fn has_errors(diagnostics: &[Diagnostic]) -> bool {
    diagnostics
        .iter()
        .any(|diagnostic| diagnostic.severity == Severity::Error)
}

/// The phases of a plan, by the paths that the rules of a mock use for them.
pub fn mockable_phases(plan: &Plan) -> Vec<Mockable> {
    let phases = plan.graph.all_phases().into_iter();
    phases
        .map(|PhaseEntry { path, phase, .. }| Mockable {
            path,
            is_command: matches!(phase.action, Action::Command(_)),
        })
        .collect()
}

/// Reads the file of `--mock`, and adds its mistakes to `diagnostics`.
fn load_mock(
    path: &Path,
    plan: Option<&Plan>,
    files: &mut Files,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Mock> {
    let mut found = Diagnostics::default();
    let phases = plan.map(mockable_phases).unwrap_or_default();
    let mock = match files.read(path) {
        Ok(source) => Mock::load(source, &phases, &mut found),
        Err(why) => {
            let message = format!("cannot read {}: {why}", path.display());
            found.error(Code::UnreadableFile, None, message);
            None
        }
    };
    diagnostics.extend(found.into_sorted());
    mock
}

impl Library {
    /// Compiles a workflow to check or describe it, with the project's own project file. Its inputs
    /// need no values for that.
    pub async fn compile_without_inputs(&mut self, path: &Path) -> (Option<Plan>, Vec<Diagnostic>) {
        let project_file = find_project_file(self.project());
        self.compile_with_project_file(path, project_file.as_deref())
            .await
    }

    /// As [`compile_without_inputs`](Self::compile_without_inputs), with this project file or none.
    pub async fn compile_with_project_file(
        &mut self,
        path: &Path,
        project_file: Option<&Path>,
    ) -> (Option<Plan>, Vec<Diagnostic>) {
        let bindings = Bindings {
            project_file,
            ..Bindings::default()
        };
        self.compile(path, bindings, &mut self.new_files()).await
    }
}
