//! Works out where a run's secrets are, and which of them its base commit has made public.

use std::path::Path;

use super::compiled_run::CompiledRun;
use super::{RunError, Runs, Service};
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::masking::{Masker, Secret};
use crate::engine::{base_data, render_env};
use crate::exec::Secrets;
use crate::model::{Origin, SecretSources};

impl Service {
    /// What hides a stored run's secrets. The journal knows only those that its events hold, so all
    /// are looked up again.
    pub async fn masker_of(&self, run: &str) -> Result<Masker, RunError> {
        let runs = Runs::open(&self.home)?;
        let state = runs.store.load_whole(run)?;
        let mut spec = state.run_spec.clone();
        let compiled =
            CompiledRun::of_stored_run(&runs.home, &state, &mut spec, &self.listener).await?;
        Ok(Masker::new(compiled.secret_values))
    }
}

impl CompiledRun {
    /// Fills in `secret_sources` and `secret_values`. Call it before the run's first event is
    /// written, since its inputs may hold a secret.
    pub async fn find_secrets(&mut self, run: &str, origin: &Origin) -> Result<()> {
        let plan = &self.plan;
        let mut variables = plan.secrets.names.clone();
        variables.extend(plan.harnesses.api_key_variables());
        let env_files = self.copied_files.iter().filter(|file| is_env_file(file));
        let mut sources = SecretSources {
            variables,
            exempt: plan.secrets.exempt.clone(),
            env_files: env_files.map(|file| self.project.join(file)).collect(),
            public: Vec::new(),
        };
        // A variable that cannot be rendered fails the run when that starts.
        let declared = render_env(&plan.env, &base_data(plan, run, origin)).unwrap_or_default();
        let mut secrets = Secrets::look_up(&sources, &declared).all();
        if let (Some(repo), Some(base)) = (&self.repo, &origin.base) {
            let lines: Vec<&str> = secrets.iter().flat_map(Secret::lines).collect();
            let in_base = repo.texts_in(base, &lines).await?;
            let is_public = |secret: &&Secret| {
                let lines = secret.lines();
                !lines.is_empty() && lines.iter().all(|line| in_base.contains(line))
            };
            let public = secrets.iter().filter(is_public);
            sources.public = public.map(|secret| Digest::of(&secret.value)).collect();
        }
        secrets.retain(|secret| !sources.public.contains(&Digest::of(&secret.value)));
        self.secret_sources = sources;
        self.secret_values = secrets;
        Ok(())
    }
}

fn is_env_file(path: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(".env")
}
