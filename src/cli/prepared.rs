//! Compiles a run's recipe, and builds the runner that it needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::compile::plan::Action;
use crate::compile::{Bindings, Plan};
use crate::engine::{base_data, render_command, render_env};
use crate::error::{Error, Result};
use crate::git::Repo;
use crate::library::{Fetching, Library};
use crate::machine::{Home, Lock};
use crate::queue::Folder;
use crate::runner::{Caps, Local, LocalSettings, Mock, Mockable, Runner, Setup};
use crate::store::{Recipe, RunState};
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::files::Files;
use crate::{text, ui};

/// A recipe, compiled, and the project that it runs in.
pub struct Prepared {
    pub plan: Plan,
    pub mock: Option<Mock>,
    pub project: PathBuf,
    pub repo: Option<Rc<Repo>>,
    /// The files of `workspace.copy`, and the entries of it that name none.
    pub private: BTreeSet<String>,
    pub not_copied: Vec<String>,
    pub own_files: Vec<PathBuf>,
    folder_locks: Option<Vec<Lock>>,
}

/// The plan's phases, as mock rules name them.
pub fn mockable(plan: &Plan) -> Vec<Mockable> {
    let phases = plan.graph.walk().into_iter();
    phases
        .map(|(path, phase, _)| Mockable {
            path,
            is_command: matches!(phase.action, Action::Command(_)),
        })
        .collect()
}

impl Prepared {
    /// Fills in the recipe's copy of any files that it lacks. None, after showing them, if there are mistakes.
    pub async fn new(
        library: &mut Library,
        recipe: &mut Recipe,
        project: &Path,
        json: bool,
    ) -> Result<Option<Self>> {
        Self::compile(library, recipe, project, json, false).await
    }

    async fn compile(
        library: &mut Library,
        recipe: &mut Recipe,
        project: &Path,
        json: bool,
        are_stored: bool,
    ) -> Result<Option<Self>> {
        let mut files = Files::from_copy(recipe.files.clone());
        let bindings = Bindings {
            inputs: Some(&recipe.inputs),
            are_stored,
            agents: &recipe.agents,
        };
        let (plan, mut diagnostics) = library.compile(&recipe.path, bindings, &mut files).await;
        recipe.pins.clone_from(&library.pins);
        let mock = recipe.mock.as_ref().and_then(|path| {
            let (mut found, phases) = (
                Diagnostics::default(),
                plan.as_ref().map(mockable).unwrap_or_default(),
            );
            let unreadable = |why| {
                _ = found.error(
                    Code::UnreadableFile,
                    None,
                    format!("cannot read {}: {why}", path.display()),
                )
            };
            let mock = files
                .read(path)
                .map_err(unreadable)
                .ok()
                .and_then(|source| Mock::load(source, &phases, &mut found));
            diagnostics.extend(found.into_sorted());
            mock
        });
        recipe.files = files.into_copy();
        ui::diagnostics::show(&diagnostics);
        let errors = ui::diagnostics::errors_in(&diagnostics);
        let Some(plan) = plan.filter(|_| errors == 0) else {
            ui::say(format!(
                "Nothing was run: {} to fix first.",
                text::count(errors, "error")
            ));
            if json {
                ui::out_json(&ui::diagnostics::to_json(&diagnostics));
            }
            return Ok(None);
        };
        let own_files = recipe
            .files
            .keys()
            .cloned()
            .chain([project.join("flow.lock"), project.join(".flow")])
            .collect();
        Self::of(plan, mock, project, own_files).await.map(Some)
    }

    pub async fn of(
        plan: Plan,
        mock: Option<Mock>,
        project: &Path,
        own_files: Vec<PathBuf>,
    ) -> Result<Self> {
        let repo = Repo::discover(project).await?.map(Rc::new);
        let (mut private, mut not_copied) = (BTreeSet::new(), Vec::new());
        if let Some(repo) = &repo {
            for path in &plan.workspace.copy {
                let found = repo.untracked(path).await?;
                not_copied.extend(found.is_empty().then(|| path.clone()));
                private.extend(found);
            }
        }
        Ok(Self {
            plan,
            mock,
            project: project.to_owned(),
            repo,
            private,
            not_copied,
            own_files,
            folder_locks: None,
        })
    }

    /// For a stored run. A recipe with no files is read afresh, at the pins of `flow.lock`.
    pub async fn again(
        home: &Home,
        state: &RunState,
        recipe: &mut Recipe,
        json: bool,
    ) -> Result<Option<Self>> {
        let project = &state.origin.project;
        let is_gone = || {
            Error::usage(format!(
                "the project of run {} is no longer at {}",
                state.id,
                project.display()
            ))
            .help("move it back to go on")
        };
        if !project.is_dir() {
            return Err(is_gone());
        }
        let mut library = Library::new(
            home,
            project,
            Fetching {
                locked: recipe.locked,
                offline: recipe.offline,
            },
        );
        let is_afresh = recipe.files.is_empty();
        match &recipe.address {
            _ if !is_afresh => library.pins = recipe.pins.clone(),
            Some((written, dir)) => recipe.path = library.locate(written, dir).await?,
            None => {}
        }
        let Some(prepared) = Self::compile(&mut library, recipe, project, json, true).await? else {
            return Ok(None);
        };
        if is_afresh {
            library.save().await?;
        }
        match (&state.origin.base, &prepared.repo) {
            (Some(base), Some(repo)) if repo.resolve(base.as_str()).await?.is_none() => {
                Err(is_gone())
            }
            (Some(_), None) => Err(is_gone()),
            _ => Ok(Some(prepared)),
        }
    }

    /// Claims the plan's task folders for as long as this lives.
    pub fn lock_folders(&mut self) -> Result<()> {
        if self.folder_locks.is_none() {
            let dirs = self
                .plan
                .swarms()
                .filter_map(|(_, swarm, _)| Some(self.project.join(swarm.dir.as_ref()?)));
            let dirs: BTreeSet<_> = dirs.map(|dir| dir.canonicalize().unwrap_or(dir)).collect();
            self.folder_locks = Some(
                dirs.into_iter()
                    .map(|dir| Folder(dir).lock_for_run())
                    .collect::<Result<_>>()?,
            );
        }
        Ok(())
    }

    pub fn runner(&mut self, home: &Home, state: &RunState) -> Result<Box<dyn Runner>> {
        let in_flight: Vec<_> = state
            .running_calls()
            .filter_map(|call| call.request.queue.as_deref())
            .collect();
        let pool = super::pool::settings(home, self, &in_flight)?;
        let (plan, data) = (&self.plan, base_data(&self.plan, &state.id, &state.origin));
        let setup = plan.workspace.setup.as_ref().map(|setup| {
            let (program, env) = (
                render_command(&setup.run, &data)?,
                render_env(&plan.env, &data)?,
            );
            Ok::<_, String>(Setup::new(
                program,
                setup.watch.as_deref(),
                env,
                plan.workspace.setup_limits,
            ))
        });
        let local = Local::new(LocalSettings {
            run: state.id.clone(),
            home: home.clone(),
            project: self.project.clone(),
            workflow_dirs: plan.dirs.clone(),
            repo: self.repo.clone(),
            base: state.origin.base.clone(),
            harnesses: plan.harnesses.clone(),
            caps: Caps::from(&plan.concurrency),
            machine_caps: plan.machine_caps.clone(),
            private: self.private.clone(),
            setup: setup.transpose().map_err(Error::usage)?,
            mock: self.mock.take(),
        });
        Ok(super::pool::runner(local, pool, plan, &in_flight))
    }
}
