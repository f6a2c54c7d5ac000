//! `flow init`.

use super::Exit;
use crate::base::error::Result;
use crate::base::paths::short_name;
use crate::frontend::{current_project, terminal};
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::service::init::{self, FirstWorkflow, ProjectFileOutcome, SchemaCopy};

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workflow to copy, as `flow docs workflows` lists them [default: a small one,
    /// fitted to the project]
    name: Option<String>,
    /// Write only .flow/project.yaml, and no workflow
    #[arg(long, conflicts_with = "name")]
    project: bool,
}

pub async fn main(args: &Args) -> Result<Exit> {
    let models = installed_models();
    let workflow = match &args.name {
        Some(name) => FirstWorkflow::CopyOfBuiltIn(name),
        None if args.project => FirstWorkflow::None,
        None => FirstWorkflow::Starter { models: &models },
    };
    let report = init::init(&current_project()?.root, workflow).await?;
    for SchemaCopy { file, kind, .. } in report.outdated_schemas {
        terminal::note(format!(
            "{file} is left as it was; `flow schema {kind} > {file}` brings it up to date"
        ));
    }
    if let Some(workflow) = &report.workflow {
        terminal::out(format!("Wrote {}.", short_name(workflow)));
    }
    terminal::out(describe(&report.project_file));
    if models.is_empty() {
        terminal::out("No agent CLI was found: `flow doctor` says how to install one.");
    }
    terminal::out("Next:");
    terminal::out("  flow doctor --project      # try the setup and the check, with no agent");
    if report.workflow.is_some() {
        terminal::out("  flow run flow.yaml --help  # the workflow's inputs");
        terminal::out("  flow run goal=\"…\"          # run it; add --dry-run to only look");
    } else {
        terminal::out(
            "  flow prompt \"…\"            # have one change made, checked and reviewed",
        );
    }
    Ok(Exit::Success)
}

fn describe(project_file: &ProjectFileOutcome) -> String {
    match project_file {
        ProjectFileOutcome::Written(file, Some(ecosystem)) => format!(
            "Wrote {} for {}. Its check is `{}`.",
            short_name(file),
            ecosystem.tool,
            ecosystem.test_command
        ),
        ProjectFileOutcome::Written(file, None) => format!(
            "Wrote {}. No test command was found: set `check.run` in it to yours.",
            short_name(file)
        ),
        ProjectFileOutcome::AlreadyThere(file) => {
            format!("{} is left as it was.", short_name(file))
        }
    }
}

/// The models that `auto` could stand for on this machine, best first.
fn installed_models() -> Vec<String> {
    let home = Home::locate_or_scratch();
    let user = UserSettings::load(home.config(), &mut Diagnostics::default());
    let models = user.harnesses.installed_auto();
    models.map(ToString::to_string).collect()
}
