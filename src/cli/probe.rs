//! Asks models one tiny question each, side by side, outside any run.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexSet;
use serde_json::Value;

use crate::compile::Plan;
use crate::compile::plan::Limits;
use crate::engine::render_env;
use crate::error::{Error, OnPath, Result};
use crate::harness::{Failure, Model, Registry};
use crate::machine::{Home, MachineCaps, remove_all};
use crate::runner::{
    Call, CallId, Cancellation, Caps, Keep, Local, LocalSettings, Outcome, Request, Role, Runner,
    Venue, Work,
};
use crate::workflow::agent::{Access, Transport};
use crate::workflow::root::Concurrency;
use crate::{text, ui};

const QUESTION: &str = "Reply with the one word OK, and use no tools.";
const LIMITS: Limits = Limits {
    total: Duration::from_secs(90),
    idle: None,
};

pub struct Prober<'a> {
    pub home: &'a Home,
    pub harnesses: &'a Registry,
    pub machine_caps: MachineCaps,
    pub workflow_dir: &'a Path,
    pub env: Vec<(String, String)>,
}

impl Prober<'_> {
    /// Gives each model's failure, if it had one.
    pub async fn ask(self, models: &[Model]) -> Result<Vec<Option<Failure>>> {
        let scratch = tempfile::tempdir().on("make a folder in", &std::env::temp_dir())?;
        let run = format!("probe-{}", std::process::id());
        let files = self.home.run(&run);
        remove_all(&files).on("remove", &files)?;
        let runner = Local::new(LocalSettings {
            run,
            home: self.home.clone(),
            project: scratch.path().to_owned(),
            workflow_dirs: vec![self.workflow_dir.to_owned()],
            repo: None,
            base: None,
            harnesses: self.harnesses.clone(),
            caps: Caps::from(&Concurrency::default()),
            machine_caps: self.machine_caps,
            private: Default::default(),
            setup: None,
            mock: None,
        });
        let asks = models.iter().zip(1..).map(async |(model, id)| {
            let work = Work::Agent {
                model: model.clone(),
                access: Access::Read,
                transport: Some(Transport::Headless),
                prompt: QUESTION.to_owned(),
                session: None,
                attached_diff: None,
            };
            let request = Request {
                phase: "probe".to_owned(),
                role: Role::Agent,
                round: 1,
                start: None,
                work,
                env: self.env.clone(),
                limits: LIMITS,
                keep: Keep::Nothing,
                near: None,
                holder: None,
                is_follow_up: false,
                task: None,
                venue: Venue::Project,
                workflow: 0,
                queue: None,
            };
            match runner.obstacle(model, None) {
                Some(obstacle) => Ok(Outcome::not_run(obstacle)),
                None => {
                    runner
                        .call(
                            Call {
                                id: CallId(id),
                                request: &request,
                                cancellation: &Cancellation::default(),
                                on_placed: &|_| {},
                            },
                            &|_| Ok(true),
                        )
                        .await
                }
            }
        });
        let outcomes = join_all(asks).await;
        remove_all(&files).on("remove", &files)?;
        outcomes
            .into_iter()
            .map(|outcome| Ok(outcome?.failure))
            .collect()
    }
}

/// Probes each distinct model of a plan, and gives those that failed.
pub async fn plan(home: &Home, plan: &Plan, data: &Value) -> Result<Vec<(Model, Failure)>> {
    let (mut models, auto) = (IndexSet::new(), plan.harnesses.first_installed());
    for (_, agent, review, _) in plan.local_cast() {
        let author = agent.map_or(&[][..], |agent| &agent.chain);
        let panel = review.into_iter().flat_map(|review| {
            review
                .seats
                .iter()
                .flat_map(|seat| &seat.agent.chain)
                .chain(&review.fallback)
        });
        let resolved = author
            .iter()
            .chain(panel)
            .filter_map(|model| if model.is_auto() { auto } else { Some(model) });
        models.extend(resolved.map(|model| Model {
            effort: None,
            ..model.clone()
        }));
    }
    let (models, env) = (
        Vec::from_iter(models),
        render_env(&plan.env, data).map_err(Error::usage)?,
    );
    let prober = Prober {
        home,
        harnesses: &plan.harnesses,
        machine_caps: plan.machine_caps.clone(),
        workflow_dir: &plan.dirs[0],
        env,
    };
    let answers: Vec<_> = models
        .iter()
        .cloned()
        .zip(prober.ask(&models).await?)
        .collect();
    for (model, failure) in &answers {
        ui::say(text::printable(&format!(
            "probe: {model} {}",
            failure
                .as_ref()
                .map_or("answers".to_owned(), |failure| format!("failed, {failure}"))
        )));
    }
    Ok(answers
        .into_iter()
        .filter_map(|(model, failure)| Some((model, failure?)))
        .collect())
}
