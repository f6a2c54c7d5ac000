//! `flow doctor`. It looks for the agent CLIs and runs none.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::Exit;
use crate::compile::UserSettings;
use crate::error::Result;
use crate::harness::{Harness, Model, Turn};
use crate::machine::Home;
use crate::workflow::agent::Access;
use crate::workflow::diagnostic::Diagnostics;
use crate::{git, text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON, with each harness's command line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding<'a> {
    name: &'a str,
    installed: bool,
    path: Option<PathBuf>,
    fix: Option<String>,
    /// For a first turn with `access: write`.
    command: Vec<String>,
}

fn examine(harness: &Harness) -> Finding<'_> {
    let model =
        Model { harness: harness.name.clone(), name: Some("MODEL".to_owned()), effort: Some("EFFORT".to_owned()) };
    let (prompt_file, dir, files) = (Path::new("PROMPT_FILE"), Path::new("DIR"), Path::new("FILES"));
    let turn = Turn { model: &model, access: Access::Write, session: None, prompt: "PROMPT", prompt_file, dir, files };
    let args = harness.invocation(&turn).map(|invocation| invocation.args).unwrap_or_default();
    let path = harness.locate();
    Finding {
        name: &harness.name,
        installed: path.is_some(),
        fix: path.is_none().then(|| {
            harness.install.clone().filter(|_| harness.program.is_relative()).unwrap_or_else(|| harness.not_installed())
        }),
        path,
        command: [harness.program.to_string_lossy().into_owned()].into_iter().chain(args).collect(),
    }
}

pub async fn main(args: Args) -> Result<Exit> {
    let home = Home::locate()?;
    let mut diagnostics = Diagnostics::default();
    let harnesses = UserSettings::load(home.config(), &mut diagnostics).harnesses;
    let diagnostics = diagnostics.into_sorted();
    ui::diagnostics::show(&diagnostics);
    let (git, state) = (git::version().await, super::runs::Runs::open().map(drop));
    let findings: Vec<_> = harnesses.all().map(|harness| examine(harness)).collect();
    let auto =
        harnesses.auto.iter().find(|model| findings.iter().any(|found| found.installed && found.name == model.harness));
    let problems: Vec<_> =
        [git.as_ref().err(), state.as_ref().err()].into_iter().flatten().map(ToString::to_string).collect();
    if args.json {
        let (state, config) = (home.dir.to_string_lossy(), home.config_path.to_string_lossy());
        ui::out_json(
            &json!({ "git": git.as_ref().ok(), "state": state, "config": config, "auto": auto, "harnesses": findings, "problems": problems }),
        );
    } else {
        let shown = |path: &Path| text::printable(&path.to_string_lossy()).into_owned();
        let row = |name: &str, is_well: bool, note: String| {
            vec![
                if is_well { console::style("✓").green() } else { console::style("✗").red() }.to_string(),
                name.to_owned(),
                note,
            ]
        };
        let config = shown(&home.config_path) + if home.config().is_some() { "" } else { " (optional; there is none)" };
        let mut rows = vec![
            row("git", git.is_ok(), git.clone().unwrap_or_else(|error| error.to_string())),
            row("state", state.is_ok(), state.map_or_else(|error| error.to_string(), |()| shown(&home.dir))),
            row("config", diagnostics.is_empty(), config),
        ];
        rows.extend(findings.iter().map(|found| {
            let missing = || format!("not installed: {}", text::printable(found.fix.as_deref().unwrap_or_default()));
            row(found.name, found.installed, found.path.as_deref().map_or_else(missing, shown))
        }));
        ui::out(ui::table(&rows));
        ui::out(match auto {
            Some(model) => format!(
                "\n`auto` is {}. Each CLI uses its own login: run it once by itself to log in.",
                text::printable(&model.to_string())
            ),
            None => {
                "\n`auto` finds no agent. Install one of the above; until then `flow demo`, --dry-run and --mock work."
                    .to_owned()
            }
        });
    }
    Ok(match () {
        () if ui::diagnostics::errors_in(&diagnostics) > 0 => Exit::Usage,
        () if problems.is_empty() => Exit::Success,
        () => Exit::Failed,
    })
}
