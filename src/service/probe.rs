//! Asks models one tiny question each, side by side and outside any run, to see that they answer.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexSet;
use serde_json::Value;

use super::{Listener, Update};
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::remove_all;
use crate::engine::render_env;
use crate::exec::{Call, Cancellation, Caps, Local, LocalSettings, Runner};
use crate::harness::Registry;
use crate::language::plan::{AgentUse, Plan};
use crate::language::workflow::root::Concurrency;
use crate::machine::{Home, MachineCaps};
use crate::model::{Access, CallId, Failure, Limits, Model, Request, Role, Transport, Work};

const QUESTION: &str = "Reply with the one word OK, and use no tools.";
const LIMITS: Limits = Limits {
    total: Duration::from_secs(90),
    idle: None,
};

pub struct Prober<'a> {
    pub home: &'a Home,
    pub harnesses: &'a Registry,
    pub machine_caps: MachineCaps,
    /// The value of `FLOW_WORKFLOW_DIR`.
    pub workflow_dir: &'a Path,
    pub env: Vec<(String, String)>,
}

impl Prober<'_> {
    /// Gives each model's failure, in the order of `models`. A model that answers has None.
    pub async fn ask_all(&self, models: &[Model]) -> Result<Vec<Option<Failure>>> {
        let empty_project = tempfile::tempdir().on("make a folder in", &std::env::temp_dir())?;
        // The calls need a run's folder for their files, though no run is recorded.
        let run = format!("probe-{}", std::process::id());
        let run_dir = self.home.run(&run);
        remove_all(&run_dir).on("remove", &run_dir)?;
        let runner = Local::new(LocalSettings {
            sandbox: Default::default(),
            run,
            home: self.home.clone(),
            project: empty_project.path().to_owned(),
            workflow_dirs: vec![self.workflow_dir.to_owned()],
            repo: None,
            base: None,
            harnesses: self.harnesses.clone(),
            caps: Caps::from(&Concurrency::default()),
            machine_caps: self.machine_caps.clone(),
            copied_files: Default::default(),
            setup: None,
            keep_warm: Default::default(),
            search_paths: Default::default(),
            secrets: Default::default(),
            forge_tokens: Vec::new(),
            mock: None,
        });
        let numbered = models.iter().zip(1..);
        let calls = numbered.map(|(model, number)| self.ask(&runner, model, CallId(number)));
        let failures = join_all(calls).await;
        remove_all(&run_dir).on("remove", &run_dir)?;
        failures.into_iter().collect()
    }

    async fn ask(&self, runner: &Local, model: &Model, id: CallId) -> Result<Option<Failure>> {
        if let Some(failure) = runner.obstacle(model, None) {
            return Ok(Some(failure));
        }
        let call = Call {
            id,
            request: &self.request_to(model),
            cancellation: &Cancellation::default(),
            on_placed: &|_| {},
        };
        let outcome = runner.call(call, &|_| Ok(true)).await?;
        Ok(outcome.failure)
    }

    fn request_to(&self, model: &Model) -> Request {
        let work = Work::Agent {
            model: model.clone(),
            access: Access::Read,
            transport: Some(Transport::Headless),
            prompt: QUESTION.to_owned(),
            session: None,
            attached_diff: None,
        };
        Request {
            env: self.env.clone(),
            ..Request::outside_any_run("probe", Role::Agent, work, LIMITS)
        }
    }
}

/// Probes each model that a plan may call on this machine, and gives those that failed.
pub async fn probe_plan(
    home: &Home,
    plan: &Plan,
    data: &Value,
    listener: &Listener,
) -> Result<Vec<(Model, Failure)>> {
    let models = distinct_local_models(plan);
    let prober = Prober {
        home,
        harnesses: &plan.harnesses,
        machine_caps: plan.machine_caps.clone(),
        workflow_dir: &plan.dirs[0],
        env: render_env(&plan.env, data).map_err(Error::usage)?,
    };
    let results = prober.ask_all(&models).await?;
    let mut failures = Vec::new();
    for (model, failure) in models.into_iter().zip(results) {
        listener.send(Update::Probed {
            model: &model,
            failure: failure.as_ref(),
        });
        if let Some(failure) = failure {
            failures.push((model, failure));
        }
    }
    Ok(failures)
}

/// Models that differ only in their effort count as one, and `auto` counts as the model that it
/// stands for.
fn distinct_local_models(plan: &Plan) -> Vec<Model> {
    let mut named: Vec<&Model> = Vec::new();
    for AgentUse { agent, review, .. } in plan.local_agent_uses() {
        if let Some(agent) = agent {
            named.extend(agent.chain.iter());
        }
        if let Some(review) = review {
            named.extend(review.seats.iter().flat_map(|seat| &seat.agent.chain));
            named.extend(&review.fallback);
        }
    }
    let auto = plan.harnesses.first_installed();
    let resolved = named
        .into_iter()
        .filter_map(|model| if model.is_auto() { auto } else { Some(model) });
    let without_effort = resolved.map(|model| Model {
        effort: None,
        ..model.clone()
    });
    Vec::from_iter(without_effort.collect::<IndexSet<_>>())
}
