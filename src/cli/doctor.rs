//! `flow doctor`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use super::Exit;
use super::probe::Prober;
use super::runs::Runs;
use crate::compile::UserSettings;
use crate::compile::plan::Limits;
use crate::error::{Error, Result};
use crate::harness::{Harness, Model, Registry, Turn};
use crate::keeper::{CallDir, Keeper, Reading, Report, Spec};
use crate::machine::{CoolDown, Home};
use crate::workflow::agent::Access;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::forms::Strings;
use crate::{git, text, ui};

const LIMITS: Limits = Limits {
    total: Duration::from_secs(20),
    idle: None,
};

#[derive(clap::Args)]
pub struct Args {
    /// Ask each installed agent CLI one tiny question, which costs a little
    #[arg(long)]
    probe: bool,
    /// End this harness's cool-down, as after buying more quota
    #[arg(long, value_name = "HARNESS", conflicts_with_all = ["probe", "json"])]
    reset: Option<String>,
    /// Also ask whether a runner serves this queue [default: those of flow.yaml]
    #[arg(long = "queue", value_name = "NAME", value_parser = crate::compile::check_queue_name)]
    queues: Vec<String>,
    /// Print the findings as JSON, with each harness's command line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding<'a> {
    name: &'a str,
    installed: bool,
    path: Option<PathBuf>,
    url: Option<&'a str>,
    version: Option<String>,
    /// None where it cannot be told.
    logged_in: Option<bool>,
    /// The variable that holds the key in use, never the key.
    api_key_env: Option<&'a str>,
    cool_downs: Vec<CoolDown>,
    /// `ok`, or why not.
    probe: Option<String>,
    fix: Option<String>,
    /// For a first turn with `access: write`.
    command: Vec<String>,
}

impl Finding<'_> {
    fn is_well(&self) -> bool {
        self.fix.is_none()
            && self.cool_downs.is_empty()
            && self.probe.as_ref().is_none_or(|probe| probe == "ok")
    }

    fn note(&self) -> String {
        let mut parts = Vec::from_iter(self.version.clone());
        parts.extend(self.path.as_ref().map(|path| path.display().to_string()));
        parts.extend(self.url.map(|url| format!("{url} (not contacted)")));
        parts.extend(
            self.logged_in
                .map(|is_in| if is_in { "logged in" } else { "not logged in" }.to_owned()),
        );
        parts.extend(
            self.api_key_env
                .map(|key| format!("has the API key in {key}")),
        );
        parts.extend(self.cool_downs.iter().map(|cool_down| {
            format!("{} (--reset {} ends that)", cool_down.describe(), self.name)
        }));
        parts.extend(self.probe.as_ref().map(|probe| format!("probe: {probe}")));
        // The row already starts with the name.
        let without_name = |fix: &String| {
            fix.trim_start_matches(&format!("{} is ", self.name))
                .to_owned()
        };
        parts.extend(self.fix.as_ref().map(without_name));
        text::headline(&parts.join(", "), 600)
    }
}

/// Runs the harness's program with arguments that call no model.
async fn query(home: &Home, harness: &Harness, args: Option<&Strings>) -> Option<Report> {
    let (program, Strings(args)) = (harness.locate()?, args?.clone());
    let scratch = tempfile::tempdir().ok()?;
    let (dir, env) = (scratch.path().to_owned(), example(harness).env);
    let unset_env = harness.unset_env.clone();
    let spec = Spec {
        program,
        args,
        dir: dir.clone(),
        env,
        unset_env,
        takes_input: false,
        limits: LIMITS,
        reading: Reading::Excerpt,
        slots: home.slots(),
    };
    Keeper::start(&CallDir(dir), &spec, None)
        .await
        .ok()?
        .finish(std::future::pending())
        .await
        .ok()
}

fn example(harness: &Harness) -> crate::harness::Invocation {
    let model = Model {
        harness: harness.name.clone(),
        name: Some("MODEL".to_owned()),
        effort: Some("EFFORT".to_owned()),
    };
    let (prompt_file, dir, files) = (
        Path::new("PROMPT_FILE"),
        Path::new("DIR"),
        Path::new("FILES"),
    );
    let turn = Turn {
        model: &model,
        access: Access::Write,
        session: None,
        prompt: "PROMPT",
        prompt_file,
        dir,
        files,
        answer_file: None,
    };
    harness.invocation(&turn).unwrap_or_default()
}

async fn examine<'a>(home: &Home, harness: &'a Harness) -> Finding<'a> {
    let path = harness.locate();
    let (installed, api_key_env) = (path.is_some(), harness.key_in_use());
    let login_args = harness
        .login_args
        .as_ref()
        .filter(|_| api_key_env.is_none());
    let (version, login) = tokio::join!(
        query(home, harness, harness.version_args.as_ref()),
        query(home, harness, login_args)
    );
    let says_not = |login: &Report| {
        ["not logged in", "\"loggedin\": false"]
            .iter()
            .any(|words| login.output.to_lowercase().contains(words))
    };
    let logged_in = login.and_then(|login| {
        if says_not(&login) {
            Some(false)
        } else {
            login.failure.is_none().then_some(true)
        }
    });
    let version = version
        .filter(|version| version.failure.is_none())
        .map(|version| version.output);
    Finding {
        name: &harness.name,
        installed,
        path: path.filter(|_| harness.has_tools()),
        version: version.and_then(|output| {
            Some(text::headline(
                output
                    .lines()
                    .rfind(|line| line.contains(char::is_numeric))?,
                60,
            ))
        }),
        url: harness.url.as_deref(),
        logged_in,
        api_key_env,
        cool_downs: CoolDown::all(home)
            .into_iter()
            .filter(|cool_down| cool_down.harness == harness.name)
            .collect(),
        probe: None,
        fix: if installed {
            harness.login.clone().filter(|_| logged_in == Some(false))
        } else {
            Some(harness.not_installed())
        },
        command: [harness.program.to_string_lossy().into_owned()]
            .into_iter()
            .chain(example(harness).args)
            .filter(|_| harness.has_tools())
            .collect(),
    }
}

fn reset(home: &Home, harnesses: &Registry, name: &str) -> Result<Exit> {
    let cool_downs: Vec<_> = CoolDown::all(home)
        .into_iter()
        .filter(|cool_down| cool_down.harness == name)
        .collect();
    if cool_downs.is_empty() && harnesses.get(name).is_none() {
        return Err(
            Error::usage(format!("no harness called `{name}` is cooling down"))
                .help(text::suggest(name, harnesses.names())),
        );
    }
    cool_downs
        .iter()
        .try_for_each(|cool_down| cool_down.end(home))?;
    ui::out(format!(
        "{name} {}",
        if cool_downs.is_empty() {
            "is not cooling down."
        } else {
            "is no longer cooling down."
        }
    ));
    Ok(Exit::Success)
}

pub async fn main(args: Args) -> Result<Exit> {
    let state = Runs::open().map(|runs| runs.home);
    let home = state.clone().or_else(|_| Home::locate())?;
    let mut diagnostics = Diagnostics::default();
    let user = UserSettings::load(home.config(), &mut diagnostics);
    let (harnesses, caps, diagnostics) = (
        &user.harnesses,
        user.machine_caps(),
        diagnostics.into_sorted(),
    );
    ui::diagnostics::show(&diagnostics);
    if let Some(name) = &args.reset {
        return reset(&home, harnesses, name);
    }
    let (git, has_errors) = (
        git::version().await,
        ui::diagnostics::errors_in(&diagnostics) > 0,
    );
    let mut findings = join_all(harnesses.all().map(|harness| examine(&home, harness))).await;
    if args.probe && !has_errors {
        // An HTTP harness has no model of its own to ask.
        let probed: Vec<_> = findings
            .iter_mut()
            .filter(|found| found.path.is_some())
            .collect();
        let models: Vec<_> = probed
            .iter()
            .map(|found| Model {
                harness: found.name.to_owned(),
                ..Model::auto()
            })
            .collect();
        let prober = Prober {
            home: &home,
            harnesses,
            machine_caps: caps.clone(),
            workflow_dir: &home.dir,
            env: Vec::new(),
        };
        for (found, failure) in probed.into_iter().zip(prober.ask(&models).await?) {
            found.probe = Some(failure.map_or("ok".to_owned(), |failure| failure.to_string()));
        }
    }
    let is_installed = |model: &&Model| {
        findings
            .iter()
            .any(|found| found.installed && found.name == model.harness)
    };
    let auto = harnesses
        .auto
        .iter()
        .filter(is_installed)
        .min_by_key(|model| CoolDown::of(&home, model).is_some());
    let pool = super::pool::examine(&home, user.temporal(), args.queues).await;
    let problems = [git.as_ref().err(), state.as_ref().err()]
        .into_iter()
        .chain(pool.iter().map(|(_, found)| found.as_ref().err()));
    let problems: Vec<_> = problems.flatten().map(ToString::to_string).collect();
    if args.json {
        let temporal = pool.iter().map(|(name, found)| {
            json!({ "name": name, "ok": found.is_ok(), "note": found.clone().unwrap_or_else(|error| error.to_string()) })
        });
        let temporal: Vec<_> = temporal.collect();
        let (state, config) = (
            home.dir.to_string_lossy(),
            home.config_path.to_string_lossy(),
        );
        ui::out_json(
            &json!({ "git": git.as_ref().ok(), "state": state, "config": config, "auto": auto, "harnesses": findings, "problems": problems, "temporal": temporal }),
        );
    } else {
        let shown = |path: &Path| text::printable(&path.to_string_lossy()).into_owned();
        let row = |name: &str, is_well: bool, note: String| {
            vec![
                if is_well {
                    console::style("✓").green()
                } else {
                    console::style("✗").red()
                }
                .to_string(),
                name.to_owned(),
                note,
            ]
        };
        let config = shown(&home.config_path)
            + if home.config().is_some() {
                ""
            } else {
                " (optional; there is none)"
            };
        let mut rows = vec![
            row(
                "git",
                git.is_ok(),
                git.clone().unwrap_or_else(|error| error.to_string()),
            ),
            row(
                "state",
                state.is_ok(),
                state.map_or_else(|error| error.to_string(), |home| shown(&home.dir)),
            ),
            row("config", !has_errors, config),
        ];
        rows.extend(pool.iter().map(|(name, found)| {
            row(
                name,
                found.is_ok(),
                text::headline(
                    &found.clone().unwrap_or_else(|error| error.to_string()),
                    600,
                ),
            )
        }));
        rows.extend(
            findings
                .iter()
                .map(|found| row(found.name, found.is_well(), found.note())),
        );
        ui::out(ui::table(&rows));
        ui::out(match auto {
            Some(model) => format!(
                "\n`auto` is {}. This machine runs up to {} at once.",
                text::printable(&model.to_string()),
                text::count(caps.total as usize, "agent")
            ),
            None => {
                "\n`auto` finds no agent. Install one of the above; until then `flow demo`, --dry-run and --mock work."
                    .to_owned()
            }
        });
    }
    let all_answer = findings
        .iter()
        .all(|found| found.probe.as_ref().is_none_or(|probe| probe == "ok"));
    Ok(match () {
        () if has_errors => Exit::Usage,
        () if problems.is_empty() && all_answer => Exit::Success,
        () => Exit::Failed,
    })
}
