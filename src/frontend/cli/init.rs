//! `flow init`.

use super::Exit;
use crate::base::error::Result;
use crate::base::paths::short_name;
use crate::base::text;
use crate::frontend::{current_project, terminal};
use crate::language::compile::UserSettings;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::service::ecosystem::Ecosystem;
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
    print_project_file(&report.project_file);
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

fn print_project_file(outcome: &ProjectFileOutcome) {
    match outcome {
        ProjectFileOutcome::Written {
            file,
            ecosystem,
            manifest_errors,
            copied,
            why_no_sandbox,
        } => {
            for error in manifest_errors {
                terminal::note(format!("{error}; the project file is written without it"));
            }
            let file = short_name(file);
            terminal::out(match ecosystem {
                Some(Ecosystem {
                    tool, test_command, ..
                }) => format!("Wrote {file} for {tool}. Its check is `{test_command}`."),
                None => format!(
                    "Wrote {file}. No test command was found: set `check.run` in it to yours."
                ),
            });
            terminal::out(match why_no_sandbox {
                None => "It turns the sandbox on: see `flow docs sandbox`.".to_owned(),
                Some(why) => format!(
                    "It leaves the sandbox off, so agents run commands as you ({}).",
                    text::headline(&why.message, 300)
                ),
            });
            if !copied.is_empty() {
                terminal::out(format!(
                    "Agents get a copy of {}. If the tests need none, take `copy` out of that file.",
                    copied.join(" and ")
                ));
            }
        }
        ProjectFileOutcome::AlreadyThere(file) => {
            terminal::out(format!("{} is left as it was.", short_name(file)));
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
