//! `flow doctor`.

use std::path::Path;

use console::style;
use serde_json::{Value, json};

use super::{Exit, doctor_project};
use crate::base::error::Result;
use crate::base::text;
use crate::frontend::{current_project, open_runs, terminal};
use crate::language::compile::{UserSettings, check_queue_name};
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::service::doctor::{self, Diagnosis, DoctorRequest, HarnessReport, ProbeResult};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// Ask each installed agent CLI one tiny question, which costs a little
    #[arg(long)]
    probe: bool,
    /// Run the project file's setup and check on HEAD, in a fresh worktree and with no agent
    #[arg(long, conflicts_with_all = ["probe", "reset", "queues"])]
    project: bool,
    /// End this harness's cool-down, as after buying more quota
    #[arg(long, value_name = "HARNESS", conflicts_with_all = ["probe", "json"])]
    reset: Option<String>,
    /// Also ask whether a runner serves this queue [default: those of flow.yaml]
    #[arg(long = "queue", value_name = "NAME", value_parser = check_queue_name)]
    queues: Vec<String>,
    /// Print the findings as JSON, with each harness's command line
    #[arg(long)]
    json: bool,
}

pub async fn main(args: Args) -> Result<Exit> {
    if args.project {
        return doctor_project::main(args.json).await;
    }
    // A state folder that cannot be opened is a finding, and the other checks still run.
    let opened_home = open_runs().map(|runs| runs.home);
    let home = opened_home.clone().or_else(|_| Home::locate())?;
    let mut diagnostics = Diagnostics::default();
    let user = UserSettings::load(home.config(), &mut diagnostics);
    let is_config_valid = !diagnostics.has_errors();
    terminal::diagnostics::show(&diagnostics.into_sorted());
    if let Some(name) = &args.reset {
        if doctor::end_cool_downs(&home, &user.harnesses, name)? {
            terminal::out(format!("{name} is no longer cooling down."));
        } else {
            terminal::out(format!("{name} is not cooling down."));
        }
        return Ok(Exit::Success);
    }
    let project = current_project();
    let request = DoctorRequest {
        user: &user,
        project: project.as_ref().map_err(Clone::clone),
        probes_models: args.probe && is_config_valid,
        queues: args.queues,
    };
    let findings = Findings {
        diagnosis: doctor::diagnose(&home, request).await?,
        state_folder: opened_home.map(|home| printable_path(&home.dir)),
        is_config_valid,
        agent_cap: user.machine_caps().total,
        home: &home,
    };
    if args.json {
        terminal::out_json(&findings.to_json());
    } else {
        findings.print();
    }
    Ok(findings.exit())
}

struct Findings<'a> {
    home: &'a Home,
    diagnosis: Diagnosis<'a>,
    /// The state folder's path, or why it cannot be used.
    state_folder: Result<String>,
    is_config_valid: bool,
    agent_cap: u32,
}

impl Findings<'_> {
    /// What keeps flow from working. A missing harness is not among these, since a user needs only
    /// one, and nor is a sandbox that cannot work, since a run that asks for it is refused.
    fn problems(&self) -> Vec<String> {
        let mut results = vec![&self.diagnosis.git_version, &self.state_folder];
        results.extend(self.diagnosis.runner_checks.iter().map(|it| &it.result));
        let errors = results.into_iter().filter_map(|it| it.as_ref().err());
        errors.map(ToString::to_string).collect()
    }

    fn describe_sandbox(&self) -> String {
        match &self.diagnosis.sandbox {
            Ok(()) => "works here: it refused a read, a write and a connection".to_owned(),
            Err(error) => text::headline(&format!("optional; {error}").replace('\n', "; "), 600),
        }
    }

    fn exit(&self) -> Exit {
        let mut harnesses = self.diagnosis.harnesses.iter();
        if !self.is_config_valid {
            Exit::Usage
        } else if !self.problems().is_empty() || harnesses.any(HarnessReport::has_failed_probe) {
            Exit::Failed
        } else {
            Exit::Success
        }
    }

    fn to_json(&self) -> Value {
        let diagnosis = &self.diagnosis;
        let runner_checks = diagnosis.runner_checks.iter().map(|check| {
            json!({
                "name": check.name,
                "ok": check.result.is_ok(),
                "note": text_of(&check.result),
            })
        });
        json!({
            "git": diagnosis.git_version.as_ref().ok(),
            "state": self.home.dir.to_string_lossy(),
            "config": self.home.config_path.to_string_lossy(),
            "sandbox": { "ok": diagnosis.sandbox.is_ok(), "note": self.describe_sandbox() },
            "auto": diagnosis.auto,
            "harnesses": diagnosis.harnesses,
            "problems": self.problems(),
            "temporal": runner_checks.collect::<Value>(),
        })
    }

    fn print(&self) {
        let diagnosis = &self.diagnosis;
        let mut config = printable_path(&self.home.config_path);
        if self.home.config().is_none() {
            config += " (optional; there is none)";
        }
        let row_of = |name, result: &Result<String>| row(name, result.is_ok(), text_of(result));
        let mut rows = vec![
            row_of("git", &diagnosis.git_version),
            row_of("state", &self.state_folder),
            row("config", self.is_config_valid, config),
            row(
                "sandbox",
                diagnosis.sandbox.is_ok(),
                self.describe_sandbox(),
            ),
        ];
        for check in &diagnosis.runner_checks {
            let note = text::headline(&text_of(&check.result), 600);
            rows.push(row(&check.name, check.result.is_ok(), note));
        }
        for report in &diagnosis.harnesses {
            rows.push(row(report.name, report.is_usable(), describe(report)));
        }
        terminal::out(view::table(&rows));
        match diagnosis.auto {
            Some(model) => terminal::out(format!(
                "\n`auto` is {}. This machine runs up to {} at once.",
                text::printable(&model.to_string()),
                text::count(self.agent_cap as usize, "agent")
            )),
            None => terminal::out(
                "\n`auto` finds no agent. Install one of the above; \
                 until then `flow demo`, --dry-run and --mock work.",
            ),
        };
    }
}

pub fn row(name: &str, is_good: bool, note: String) -> Vec<String> {
    let mark = if is_good {
        style("✓").green()
    } else {
        style("✗").red()
    };
    vec![mark.to_string(), name.to_owned(), note]
}

fn text_of(result: &Result<String>) -> String {
    match result {
        Ok(text) => text.clone(),
        Err(error) => error.to_string(),
    }
}

fn printable_path(path: &Path) -> String {
    text::printable(&path.to_string_lossy()).into_owned()
}

/// All that is known of a harness, in one line.
fn describe(report: &HarnessReport) -> String {
    let name = report.name;
    let mut parts = Vec::from_iter(report.version.clone());
    if let Some(path) = &report.path {
        parts.push(path.display().to_string());
    }
    if let Some(url) = report.url {
        parts.push(format!("{url} (not contacted)"));
    }
    match report.logged_in {
        Some(true) => parts.push("logged in".to_owned()),
        Some(false) => parts.push("not logged in".to_owned()),
        None => {}
    }
    if let Some(variable) = report.api_key_env {
        parts.push(format!("has the API key in {variable}"));
    }
    for cool_down in &report.cool_downs {
        let cool_down = cool_down.describe();
        parts.push(format!("{cool_down} (--reset {name} ends that)"));
    }
    match &report.probe {
        Some(ProbeResult::Ok) => parts.push("probe: ok".to_owned()),
        Some(ProbeResult::Failed(why)) => parts.push(format!("probe: {why}")),
        None => {}
    }
    if let Some(fix) = &report.fix {
        // The row already starts with the harness's name.
        parts.push(fix.trim_start_matches(&format!("{name} is ")).to_owned());
    }
    text::headline(&parts.join(", "), 600)
}
