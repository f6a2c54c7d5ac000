//! Starts the runs of an eval. Each has the project's settings and copied files, but makes its
//! commits in a clone of its own, and lands nothing.

use std::path::Path;

use super::{BaseChoice, Draft, StartRequest, agent_checks, python_checks};
use crate::base::error::{Error, Result};
use crate::git::Repo;
use crate::language::plan::{Land, Plan};
use crate::language::workflow::root::Isolation;
use crate::model::{CommitId, Origin, RunSpec};
use crate::service::compiled_run::CompiledRun;
use crate::service::host::ReadyRun;
use crate::service::library::{Fetching, Library};
use crate::service::{RunError, Runs, Service};

impl CompiledRun {
    /// Has the run make its commits in `clone`, and do nothing that others would see.
    pub(in crate::service) async fn move_into(&mut self, clone: &Path) -> Result<()> {
        self.repo = Some(Repo::at(clone).await?.into());
        self.plan.land = Land::default();
        self.plan.notify.clear();
        Ok(())
    }

    pub(in crate::service) fn origin_in_clone(&self, run: &str, base: &CommitId) -> Origin {
        Origin {
            workflow: self.plan.name.clone(),
            project: self.project.clone(),
            base: Some(base.clone()),
            branch: format!("flow/{run}"),
            ..Origin::default()
        }
    }

    /// Refuses a run whose agents are missing, and gives notices about the others.
    pub(in crate::service) fn check_agents(&self) -> Result<Vec<String>> {
        agent_checks::check_harnesses(&self.plan, &[])
    }
}

impl Service {
    /// Compiles a workflow from the checkout, and refuses one that cannot run in a clone. The spec
    /// holds a copy of its files, so that all runs from it are alike.
    pub(in crate::service) async fn spec_for_clones(
        &self,
        request: &StartRequest,
        notices: &mut Vec<String>,
    ) -> Result<(RunSpec, CompiledRun), RunError> {
        let root = &self.project.root;
        let mut library = Library::new(&self.home, root, request.fetching);
        let mut spec = self.spec_of(request, &mut library).await?;
        let mut compiled =
            CompiledRun::of_new_run(&mut library, &mut spec, root, &self.listener).await?;
        compiled.plan.land = Land::default();
        if let Some(what) = first_use_of_more_than_a_clone(&compiled.plan) {
            let name = &compiled.plan.name;
            let message = format!("`{name}` cannot be evaluated, since it has {what}");
            let help = "an eval's runs work in clones of their own, on this machine";
            return Err(Error::usage(message).help(help).into());
        }
        python_checks::check_editable_install(&compiled, notices)?;
        Ok((spec, compiled))
    }

    /// Compiles a spec from [`spec_for_clones`](Self::spec_for_clones), which has been given a clone.
    pub(in crate::service) async fn compile_in_clone(
        &self,
        spec: &mut RunSpec,
    ) -> Result<(CompiledRun, Library), RunError> {
        let root = &self.project.root;
        let mut library = Library::new(&self.home.of_machine(), root, Fetching::default());
        library.pins.clone_from(&spec.pins);
        let compiled = CompiledRun::of_new_run(&mut library, spec, root, &self.listener).await?;
        Ok((compiled, library))
    }

    /// Records the run `id`, which starts from `base` in the spec's clone.
    pub(in crate::service) async fn start_in_clone(
        &self,
        id: &str,
        mut spec: RunSpec,
        base: &CommitId,
    ) -> Result<ReadyRun, RunError> {
        let (mut compiled, library) = self.compile_in_clone(&mut spec).await?;
        let origin = compiled.origin_in_clone(id, base);
        let runs = Runs::open(&self.home)?;
        compiled.check_sandbox(&runs.home, &origin).await?;
        compiled.find_secrets(id, &origin).await?;
        let draft = Draft {
            id: id.to_owned(),
            spec,
            origin,
            compiled,
            library,
            notices: Vec::new(),
        };
        Ok(self.record(runs, draft, &BaseChoice::default()).await?)
    }
}

fn first_use_of_more_than_a_clone(plan: &Plan) -> Option<String> {
    if plan.workspace.isolation == Isolation::None {
        return Some("`isolation: none`".to_owned());
    }
    if let Some(path) = plan.queues().keys().next() {
        return Some(format!("`runs_on` in `{path}`"));
    }
    let with_folder = plan.swarms().find(|entry| entry.swarm.dir.is_some())?;
    Some(format!("a folder of tasks in `{}`", with_folder.path))
}
