//! Finds out what is installed on this machine, and what keeps it from working.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use super::probe::Prober;
use super::{Project, runners};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::exec::keeper::{CallDir, Keeper};
use crate::git;
use crate::harness::{Harness, Invocation, InvocationInputs, Registry};
use crate::language::compile::UserSettings;
use crate::loading::forms::Strings;
use crate::machine::{CoolDown, Home};
use crate::model::keeper::{Launch, OutputMode, Report};
use crate::model::{Access, Limits, Model};

const QUERY_LIMITS: Limits = Limits {
    total: Duration::from_secs(20),
    idle: None,
};

pub struct DoctorRequest<'a> {
    pub user: &'a UserSettings,
    /// The error is reported only by the checks that need a project.
    pub project: Result<&'a Project>,
    /// Whether each installed agent CLI is asked one tiny question, which costs a little.
    pub probes_models: bool,
    /// The queues that should have a runner. If this is empty, they are those of flow.yaml.
    pub queues: Vec<String>,
}

pub struct Diagnosis<'a> {
    pub git_version: Result<String>,
    /// Why the sandbox cannot work on this machine, if it cannot.
    pub sandbox: Result<()>,
    pub harnesses: Vec<HarnessReport<'a>>,
    /// The model that `auto` stands for at this moment.
    pub auto: Option<&'a Model>,
    pub runner_checks: Vec<RunnerCheck>,
}

/// What was found out about one harness. `flow doctor --json` prints it as it is.
#[derive(Serialize)]
pub struct HarnessReport<'a> {
    pub name: &'a str,
    pub installed: bool,
    pub path: Option<PathBuf>,
    pub url: Option<&'a str>,
    pub version: Option<String>,
    /// None if the harness gives no way to tell.
    pub logged_in: Option<bool>,
    /// The name of the variable that holds the key in use. It is never the key itself.
    pub api_key_env: Option<&'a str>,
    pub cool_downs: Vec<CoolDown>,
    /// None if it was not probed.
    pub probe: Option<ProbeResult>,
    /// How to install it, or to log in.
    pub fix: Option<String>,
    /// The command line of a first turn with `access: write`, with placeholders for the prompt and
    /// the model.
    pub command: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeResult {
    Ok,
    #[serde(untagged)]
    Failed(String),
}

impl HarnessReport<'_> {
    pub fn has_failed_probe(&self) -> bool {
        matches!(self.probe, Some(ProbeResult::Failed(_)))
    }

    pub fn is_usable(&self) -> bool {
        self.fix.is_none() && self.cool_downs.is_empty() && !self.has_failed_probe()
    }
}

/// A check of one thing that runners need: the server, the git remote or a queue.
pub struct RunnerCheck {
    pub name: String,
    /// What was found, in words.
    pub result: Result<String>,
}

impl RunnerCheck {
    pub(super) fn new(name: impl Into<String>, result: Result<String>) -> Self {
        let name = name.into();
        Self { name, result }
    }
}

pub async fn diagnose<'a>(home: &Home, request: DoctorRequest<'a>) -> Result<Diagnosis<'a>> {
    let user = request.user;
    let git_version = git::version().await;
    let examinations = user.harnesses.all().map(|harness| examine(home, harness));
    let mut harnesses = join_all(examinations).await;
    if request.probes_models {
        probe_programs(home, user, &mut harnesses).await?;
    }
    let is_installed = |model: &&Model| {
        let mut reports = harnesses.iter();
        reports.any(|report| report.installed && report.name == model.harness)
    };
    // This is the first installed model that is not cooling down, or else the first installed one.
    let candidates = user.harnesses.auto.iter().filter(is_installed);
    let auto = candidates.min_by_key(|model| CoolDown::of(home, model).is_some());
    let runner_checks =
        runners::run_checks(home, request.project, user.temporal(), request.queues).await;
    Ok(Diagnosis {
        git_version,
        sandbox: super::sandbox::probe_machine(home, &Default::default()).await,
        harnesses,
        auto,
        runner_checks,
    })
}

/// Ends a harness's cool-downs, and says whether it had any.
pub fn end_cool_downs(home: &Home, harnesses: &Registry, name: &str) -> Result<bool> {
    let cool_downs = cool_downs_of(home, name);
    // A harness that only some workflow defines may be cooling down, though the config does not
    // know it.
    if cool_downs.is_empty() && harnesses.get(name).is_none() {
        let message = format!("no harness called `{name}` is cooling down");
        return Err(Error::usage(message).help(text::suggest(name, harnesses.names())));
    }
    for cool_down in &cool_downs {
        cool_down.end(home)?;
    }
    Ok(!cool_downs.is_empty())
}

fn cool_downs_of(home: &Home, harness: &str) -> Vec<CoolDown> {
    let mut cool_downs = CoolDown::all(home);
    cool_downs.retain(|cool_down| cool_down.harness == harness);
    cool_downs
}

/// Probes each harness that is an installed program. An HTTP harness has no default model to ask.
async fn probe_programs(
    home: &Home,
    user: &UserSettings,
    reports: &mut [HarnessReport<'_>],
) -> Result<()> {
    let programs = reports.iter_mut().filter(|report| report.path.is_some());
    let programs: Vec<_> = programs.collect();
    let default_model = |report: &&mut HarnessReport| Model {
        harness: report.name.to_owned(),
        ..Model::auto()
    };
    let models: Vec<_> = programs.iter().map(default_model).collect();
    let prober = Prober {
        home,
        harnesses: &user.harnesses,
        machine_caps: user.machine_caps(),
        workflow_dir: &home.dir,
        env: Vec::new(),
    };
    for (report, failure) in programs.into_iter().zip(prober.ask_all(&models).await?) {
        report.probe = Some(match failure {
            None => ProbeResult::Ok,
            Some(failure) => ProbeResult::Failed(failure.to_string()),
        });
    }
    Ok(())
}

async fn examine<'a>(home: &Home, harness: &'a Harness) -> HarnessReport<'a> {
    let path = harness.locate();
    let installed = path.is_some();
    let api_key_env = harness.key_in_use();
    // A harness that has an API key needs no login.
    let login_args = match api_key_env {
        Some(_) => None,
        None => harness.login_args.as_ref(),
    };
    let (version_query, login_query) = tokio::join!(
        query(home, harness, harness.version_args.as_ref()),
        query(home, harness, login_args)
    );
    let logged_in = login_query.and_then(|report| read_login_status(&report));
    let fix = if !installed {
        Some(harness.missing_message())
    } else if logged_in == Some(false) {
        harness.login.clone()
    } else {
        None
    };
    let mut command = Vec::new();
    if harness.has_tools() {
        command.push(harness.program.to_string_lossy().into_owned());
        command.extend(example_invocation(harness).args);
    }
    HarnessReport {
        name: &harness.name,
        installed,
        path: path.filter(|_| harness.has_tools()),
        url: harness.url.as_deref(),
        version: version_query.and_then(|report| read_version(&report)),
        logged_in,
        api_key_env,
        cool_downs: cool_downs_of(home, &harness.name),
        probe: None,
        fix,
        command,
    }
}

/// Gives None for a query that failed without saying that the user is logged out, as an unknown
/// flag would.
fn read_login_status(report: &Report) -> Option<bool> {
    let output = report.output.to_lowercase();
    if output.contains("not logged in") || output.contains("\"loggedin\": false") {
        return Some(false);
    }
    report.failure.is_none().then_some(true)
}

/// Takes the last line that has a digit, since a program may print warnings first.
fn read_version(report: &Report) -> Option<String> {
    if report.failure.is_some() {
        return None;
    }
    let mut lines = report.output.lines();
    let line = lines.rfind(|line| line.contains(char::is_numeric))?;
    Some(text::headline(line, 60))
}

/// Runs the harness's program with arguments that call no model. Gives None if there are none, or
/// it cannot be run.
async fn query(home: &Home, harness: &Harness, args: Option<&Strings>) -> Option<Report> {
    let program = harness.locate()?;
    let Strings(args) = args?.clone();
    let scratch = tempfile::tempdir().ok()?;
    let launch = Launch {
        sandbox: None,
        program,
        args,
        dir: scratch.path().to_owned(),
        env: example_invocation(harness).env,
        unset_env: harness.unset_env.clone(),
        search_first: Vec::new(),
        secrets: Default::default(),
        takes_input: false,
        limits: QUERY_LIMITS,
        reading: OutputMode::Excerpt,
        slots: home.slot_numbers(),
    };
    let dir = CallDir(scratch.path().to_owned());
    let keeper = Keeper::start(&dir, &launch, None).await.ok()?;
    keeper.finish(std::future::pending()).await.ok()
}

/// How the harness would be run for a first turn, with placeholders for all that a call supplies.
fn example_invocation(harness: &Harness) -> Invocation {
    let model = Model {
        harness: harness.name.clone(),
        name: Some("MODEL".to_owned()),
        effort: Some("EFFORT".to_owned()),
    };
    let turn = InvocationInputs {
        is_sandboxed: false,
        model: &model,
        access: Access::Write,
        is_guarded: false,
        session: None,
        prompt: "PROMPT",
        prompt_file: Path::new("PROMPT_FILE"),
        dir: Path::new("DIR"),
        files: Path::new("FILES"),
        answer_file: None,
    };
    harness.invocation(&turn).unwrap_or_default()
}
