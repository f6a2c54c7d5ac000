//! Sets up a run's sandbox, and refuses a run that it could not confine.

use std::path::PathBuf;

use super::compiled_run::CompiledRun;
use crate::base::error::{Error, Result};
use crate::exec::sandbox::{Sandbox, SandboxPlaces};
use crate::git::Repo;
use crate::language::plan::{Agent, Plan};
use crate::machine::Home;
use crate::model::{Origin, SandboxSettings, Transport};

impl CompiledRun {
    pub(super) fn sandbox(&self, home: &Home) -> Option<Sandbox> {
        let settings = self.plan.sandbox.as_ref()?;
        // A `..` or a link must not let a workflow name a file outside its own folder.
        let inside_its_folder = |(dir, file): &(PathBuf, String)| {
            let path = dir.join(file);
            let real = path.canonicalize().ok()?;
            real.starts_with(dir.canonicalize().ok()?).then_some(path)
        };
        let named_files = self.plan.named_files.iter();
        let places = SandboxPlaces {
            home,
            project: &self.project,
            git_dir: self.repo.as_deref().map(Repo::shared_git_dir),
            workflow_files: named_files.filter_map(inside_its_folder).collect(),
        };
        Some(Sandbox::new(settings, places))
    }

    /// Refuses a run with a sandbox, unless that will hold for every call on this machine.
    pub(super) async fn check_sandbox(&self, home: &Home, origin: &Origin) -> Result<()> {
        let Some(sandbox) = self.sandbox(home) else {
            return Ok(());
        };
        self.check_can_be_confined(origin)?;
        // What a call wrote there would go to a folder that is thrown away.
        let mut writable = self
            .plan
            .sandbox
            .iter()
            .flat_map(|settings| &settings.write);
        if let Some(missing) = writable.find(|path| !path.exists()) {
            let message = format!(
                "`sandbox.write` names {}, which does not exist",
                missing.display()
            );
            return Err(Error::usage(message).help("make it first"));
        }
        // flow's own git looks into submodules, and would obey what a call had written there.
        if let (Some(repo), Some(base)) = (&self.repo, &origin.base)
            && repo.read(base, ".gitmodules", 1).await?.is_some()
        {
            return Err(cannot_confine("a repository with submodules").help("turn `sandbox` off"));
        }
        sandbox.probe(home).await
    }

    /// The checks that need no process, so that every engine can make them.
    pub(super) fn check_can_be_confined(&self, origin: &Origin) -> Result<()> {
        if self.plan.sandbox.is_none() {
            return Ok(());
        }
        if origin.base.is_none() {
            let help = "run it in a git repository that has a commit, with `isolation: worktree`";
            return Err(cannot_confine("a run without worktrees").help(help));
        }
        if self.uses_runners() {
            return Err(cannot_confine("calls on runners").help("leave out `runs_on`"));
        }
        match phase_in_tmux(&self.plan) {
            Some(phase) => Err(
                cannot_confine(&format!("`transport: tmux`, which `{phase}` has"))
                    .help("use `transport: headless`"),
            ),
            None => Ok(()),
        }
    }
}

/// Probes the sandbox that `sandbox: true` gives, for no project in particular.
pub(super) async fn probe_machine(home: &Home) -> Result<()> {
    let places = SandboxPlaces {
        home,
        project: &home.dir,
        git_dir: None,
        workflow_files: Vec::new(),
    };
    Sandbox::new(&SandboxSettings::default(), places)
        .probe(home)
        .await
}

fn cannot_confine(what: &str) -> Error {
    Error::usage(format!("the sandbox cannot confine {what}"))
}

fn phase_in_tmux(plan: &Plan) -> Option<String> {
    let is_in_tmux = |agent: &Agent| {
        let mut harnesses = agent
            .chain
            .iter()
            .filter_map(|it| plan.harnesses.get(&it.harness));
        harnesses.any(|harness| agent.transport.unwrap_or(harness.transport) == Transport::Tmux)
    };
    let found = plan.agent_uses().into_iter().find(|agent_use| {
        let seats = agent_use
            .review
            .into_iter()
            .flat_map(|review| &review.seats);
        agent_use
            .agent
            .into_iter()
            .chain(seats.map(|seat| &seat.agent))
            .any(is_in_tmux)
    });
    found.map(|agent_use| agent_use.path)
}
