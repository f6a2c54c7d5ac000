//! Sets up a run's sandbox, and refuses a run that it could not confine.

use std::path::PathBuf;

use super::compiled_run::CompiledRun;
use crate::base::error::Result;
use crate::exec::sandbox::probe::{cannot_confine, refuse_submodules};
use crate::exec::sandbox::{RunSandbox, Sandbox};
use crate::language::plan::{Agent, AgentUse, Plan};
use crate::machine::Home;
use crate::model::{Origin, SandboxPolicy, SandboxSettings, Transport};

impl CompiledRun {
    pub(super) fn run_sandbox(&self) -> RunSandbox {
        // A `..` or a link must not let a workflow name a file outside its own folder.
        let inside_its_folder = |(dir, file): &(PathBuf, String)| {
            let path = dir.join(file);
            let real = path.canonicalize().ok()?;
            real.starts_with(dir.canonicalize().ok()?).then_some(path)
        };
        let named_files = self.plan.named_files.iter();
        RunSandbox {
            settings: self.plan.sandbox.clone(),
            workflow_files: named_files.filter_map(inside_its_folder).collect(),
        }
    }

    fn sandbox(&self, home: &Home) -> Sandbox {
        let workflow_files = self.run_sandbox().workflow_files;
        Sandbox::new(home, &self.project, self.repo.as_deref(), &workflow_files)
    }

    /// What holds for each call whose phase has no `sandbox` of its own. None if nothing does.
    pub(super) fn sandbox_policy(&self, home: &Home) -> Option<SandboxPolicy> {
        let settings = self.plan.sandbox.as_ref()?;
        Some(self.sandbox(home).policy_with(settings))
    }

    /// Refuses a run with a sandbox, unless that will hold for every call on this machine. Each
    /// runner does the same for its own calls.
    pub(super) async fn check_sandbox(&self, home: &Home, origin: &Origin) -> Result<()> {
        if !self.plan.has_sandbox() {
            return Ok(());
        }
        self.check_can_be_confined(origin)?;
        if let (Some(repo), Some(base)) = (&self.repo, &origin.base) {
            refuse_submodules(repo, base).await?;
        }
        let sandbox = self.sandbox(home);
        let mut probed: Vec<&SandboxSettings> = Vec::new();
        let phases = self.plan.graph.all_phases();
        let local_phases = phases
            .iter()
            .filter(|entry| entry.phase.runs_on.is_none() || !self.uses_runners());
        let of_phases = local_phases.filter_map(|entry| self.plan.sandbox_of(entry.phase));
        for settings in self.plan.sandbox.iter().chain(of_phases) {
            if !probed.contains(&settings) {
                sandbox.probe(settings, home).await?;
                probed.push(settings);
            }
        }
        Ok(())
    }

    /// The checks that need no process, so that every engine can make them.
    pub(super) fn check_can_be_confined(&self, origin: &Origin) -> Result<()> {
        if !self.plan.has_sandbox() {
            return Ok(());
        }
        if origin.base.is_none() {
            let help = "run it in a git repository that has a commit, with `isolation: worktree`";
            return Err(cannot_confine("a run without worktrees").help(help));
        }
        let mut uses = self.plan.agent_uses().into_iter();
        match uses.find(|it| it.is_sandboxed && is_in_tmux(&self.plan, it)) {
            Some(AgentUse { path, .. }) => Err(cannot_confine(&format!(
                "`transport: tmux`, which `{path}` has"
            ))
            .help("use `transport: headless`")),
            None => Ok(()),
        }
    }
}

/// Probes the sandbox that these keys give, for no project in particular.
pub(super) async fn probe_machine(home: &Home, settings: &SandboxSettings) -> Result<()> {
    let sandbox = Sandbox::new(home, &home.dir, None, &[]);
    sandbox.probe(settings, home).await
}

fn is_in_tmux(plan: &Plan, agent_use: &AgentUse) -> bool {
    let may_use_tmux = |agent: &Agent| {
        let models = agent.chain.iter();
        let mut harnesses = models.filter_map(|model| plan.harnesses.get(&model.harness));
        harnesses.any(|harness| agent.transport.unwrap_or(harness.transport) == Transport::Tmux)
    };
    let seats = agent_use.review.iter().flat_map(|review| &review.seats);
    let mut agents = seats.map(|seat| &seat.agent).chain(agent_use.agent);
    agents.any(may_use_tmux)
}
