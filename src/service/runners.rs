//! All that the service does about runners on other machines.
//!
//! In a build without the feature `temporal`, `runners_absent.rs` takes this file's place, with the
//! same public items.

use futures_util::future::join_all;
use indexmap::IndexSet;

use super::Project;
use super::doctor::RunnerCheck;
use super::library::{Fetching, Library};
use super::sandbox::probe_machine;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::remote::{self, Remote, RunnerService, TemporalClient};
use crate::exec::{Local, Runner};
use crate::git::{self, Repo};
use crate::language::compile::UserSettings;
use crate::language::plan::Plan;
use crate::language::workflow::config::Temporal;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::model::{CallId, CancelReason};

/// How to reach runners: the Temporal server that carries messages, and the git remote that carries
/// commits.
pub(super) struct Connection {
    temporal: TemporalClient,
    git_remote: String,
}

impl Connection {
    /// Reads the user's config. This contacts nothing.
    pub(super) fn from_config(home: &Home) -> Result<Self> {
        let user = user_settings(home);
        Ok(Self {
            temporal: TemporalClient::new(user.temporal())?,
            git_remote: git_remote(home, user.temporal())?,
        })
    }

    /// `local` still makes the calls that name no queue. `busy_queues` are those on which calls are
    /// already running.
    pub(super) fn into_runner(
        self,
        local: Local,
        plan: &Plan,
        busy_queues: &[&str],
    ) -> Box<dyn Runner> {
        Box::new(Remote::new(
            local,
            self.temporal,
            self.git_remote,
            plan,
            busy_queues,
        ))
    }
}

fn user_settings(home: &Home) -> UserSettings {
    UserSettings::load(home.config(), &mut Diagnostics::default())
}

/// The config must name the git remote. There is no default, since prompts and unreviewed work are
/// pushed to it.
fn git_remote(home: &Home, config: Option<&Temporal>) -> Result<String> {
    if let Some(remote) = config.and_then(|temporal| temporal.git_remote.clone()) {
        return Ok(remote);
    }
    let config_path = home.config_path.display();
    let help = format!("add `temporal: {{ git_remote: origin }}` to {config_path}");
    Err(Error::usage("`runs_on` needs a git remote through which commits can travel").help(help))
}

/// Cancels calls that runners are making for a run whose engine is gone.
pub(super) async fn cancel_calls(
    home: &Home,
    run: &str,
    calls: &[CallId],
    reason: CancelReason,
) -> Result<()> {
    let temporal = TemporalClient::new(user_settings(home).temporal())?;
    remote::cancel_calls(&temporal, home, run, calls, reason).await
}

/// Removes what the runners and the git remote hold of a run that is being forgotten.
pub(super) async fn forget_run(home: &Home, repo: &Repo, run: &str) -> Result<()> {
    let user = user_settings(home);
    remote::announce_end_of_run(&TemporalClient::new(user.temporal())?, home, run).await;
    let address = repo.address_of(&git_remote(home, user.temporal())?).await?;
    remote::remove_refs(repo, &address, run, |_| true).await
}

/// Checks the server, the git remote and each queue, for `flow doctor`. With no `queues`, it takes
/// those of flow.yaml.
///
/// A user who has no use for runners gets no checks.
pub(super) async fn run_checks(
    home: &Home,
    project: Result<&Project>,
    config: Option<&Temporal>,
    mut queues: Vec<String>,
) -> Vec<RunnerCheck> {
    if queues.is_empty()
        && let Ok(project) = project
    {
        queues = queues_of_default_workflow(home, project).await;
    }
    if config.is_none() && queues.is_empty() {
        return Vec::new();
    }
    let connect = async {
        let temporal = TemporalClient::new(config)?;
        temporal.check().await.map(|()| temporal)
    };
    let (temporal, git_remote) = tokio::join!(connect, check_git_remote(home, project, config));
    let server = match &temporal {
        Ok(temporal) => Ok(format!(
            "{}, namespace {}",
            temporal.address(),
            temporal.namespace
        )),
        Err(error) => Err(error.clone()),
    };
    let mut checks = vec![
        RunnerCheck::new("temporal", server),
        RunnerCheck::new("git remote", git_remote),
    ];
    if let Ok(temporal) = &temporal {
        checks.extend(join_all(queues.iter().map(|queue| check_queue(temporal, queue))).await);
    }
    checks
}

async fn queues_of_default_workflow(home: &Home, project: &Project) -> Vec<String> {
    let Some(workflow) = project.default_workflow() else {
        return Vec::new();
    };
    let fetching = Fetching {
        offline: true,
        locked: false,
    };
    let mut library = Library::new(home, &project.root, fetching);
    let (plan, _) = library.compile_without_inputs(&workflow).await;
    let Some(plan) = plan else {
        return Vec::new();
    };
    let queues: IndexSet<_> = plan.queues().into_values().collect();
    queues.into_iter().map(str::to_owned).collect()
}

/// Pushes a ref and removes it again, since `git push --dry-run` would not run the remote's hooks.
async fn check_git_remote(
    home: &Home,
    project: Result<&Project>,
    config: Option<&Temporal>,
) -> Result<String> {
    let Some(repo) = Repo::discover(&project?.root).await? else {
        return Ok("not tried, since this is no repository".to_owned());
    };
    let address = repo.address_of(&git_remote(home, config)?).await?;
    let test_ref = git::run_ref("doctor", &std::process::id().to_string());
    let empty_commit = repo.pack(Vec::new(), &[]).await?;
    let create = format!("+{empty_commit}:{test_ref}");
    let delete = format!(":{test_ref}");
    for refspec in [create, delete] {
        repo.send(&address, &[refspec])
            .await
            .map_err(|error| remote::transport_error("push to", &address, error))?;
    }
    let address = remote::without_credentials(&address);
    Ok(format!("{address} takes refs below refs/flow/"))
}

async fn check_queue(temporal: &TemporalClient, queue: &str) -> RunnerCheck {
    let answer = remote::ping_queue(temporal, queue).await;
    let result = answer.map(|(runner, harnesses)| {
        let harnesses = if harnesses.is_empty() {
            "no harness".to_owned()
        } else {
            text::list(harnesses, 12)
        };
        format!("{} answers, and has {harnesses}", runner.name)
    });
    RunnerCheck::new(format!("queue {queue}"), result)
}

/// This machine as a runner, which makes the calls that are sent to one queue.
pub struct QueueServer(RunnerService);

impl QueueServer {
    /// Fails in a build that cannot be a runner, so that a caller can say so before anything else.
    pub fn check_is_built_in() -> Result<()> {
        Ok(())
    }

    /// `log` receives a line for each thing that the runner does.
    pub async fn new(
        home: &Home,
        user: &UserSettings,
        queue: &str,
        name: Option<String>,
        slots: Option<usize>,
        requires_sandbox: bool,
        log: fn(&str),
    ) -> Result<Self> {
        git::version().await?;
        let sandbox = user.sandbox.clone();
        let sandbox = sandbox.or(requires_sandbox.then(Default::default));
        if let Some(settings) = &sandbox {
            probe_machine(home, settings).await?;
        }
        let mut service = RunnerService::new(home, user, queue, name, log)?;
        service.required_sandbox = sandbox;
        if let Some(slots) = slots {
            service.slots = slots;
        }
        Ok(Self(service))
    }

    /// Serves the queue until `drain` completes and the calls under way have ended.
    pub async fn serve(self, drain: impl Future<Output = ()>) -> Result<()> {
        self.0.serve(drain).await
    }
}
