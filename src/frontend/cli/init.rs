//! `flow init`.

use std::path::Path;

use super::Exit;
use crate::base::error::{Error, OnPath, Result};
use crate::base::files::create_file;
use crate::base::paths::short_name;
use crate::base::text_file::read_text;
use crate::frontend::{current_project, terminal};
use crate::language::compile::UserSettings;
use crate::language::workflow::actions;
use crate::loading::address::with_extension;
use crate::loading::built_in;
use crate::loading::diagnostic::Diagnostics;
use crate::machine::Home;
use crate::service::ecosystem::Ecosystem;
use crate::service::project::unknown_built_in;

const SCHEMA: &str = ".flow/workflow.schema.json";
/// The default workflow. The words in capitals are filled in by [`starter_workflow`].
const STARTER: &str = include_str!("../../../templates/init.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// A built-in workflow to copy, as `flow docs workflows` lists them [default: a small one,
    /// fitted to the project]
    name: Option<String>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let root = current_project()?.root;
    if let Some(existing) = with_extension(&root.join("flow")) {
        return Err(already_there(&existing));
    }
    let ecosystem = Ecosystem::of_project(&root);
    let installed_models = installed_models();
    let workflow = match &args.name {
        Some(name) => copy_of_built_in(name, ecosystem)?,
        None => starter_workflow(ecosystem, &installed_models),
    };
    let path = root.join("flow.yaml");
    let text = format!("# yaml-language-server: $schema=./{SCHEMA}\n{workflow}");
    if !create_file(&path, text.as_bytes()).on("write", &path)? {
        return Err(already_there(&path));
    }
    write_schema(&root)?;

    let name = short_name(&path);
    terminal::out(format!(
        "Wrote {name}, with its schema for editors in {SCHEMA}."
    ));
    match ecosystem {
        Some(found) => terminal::out(format!("Its test command is `{}`.", found.test_command)),
        None => terminal::out("No test command was found: set `check` to yours."),
    };
    if installed_models.is_empty() {
        terminal::out("No agent CLI was found: `flow doctor` says how to install one.");
    }
    terminal::out("Next:");
    terminal::out("  flow run flow.yaml --help  # its inputs");
    terminal::out("  flow run goal=\"…\"          # run it; add --dry-run to only look");
    Ok(Exit::Success)
}

fn already_there(file: &Path) -> Error {
    Error::usage(format!("{} is already there", short_name(file)))
        .help("flow overwrites nothing: rename or remove it first")
}

/// The models that `auto` could stand for on this machine, best first.
fn installed_models() -> Vec<String> {
    let home = Home::locate_or_scratch();
    let user = UserSettings::load(home.config(), &mut Diagnostics::default());
    let models = user.harnesses.installed_auto();
    models.map(ToString::to_string).collect()
}

fn write_schema(root: &Path) -> Result<()> {
    let path = root.join(SCHEMA);
    let schema = format!("{:#}\n", actions::schema_for_editors());
    let is_new = create_file(&path, schema.as_bytes()).on("write", &path)?;
    if !is_new && read_text(&path).ok() != Some(schema) {
        terminal::note(format!(
            "{SCHEMA} is left as it was; `flow schema > {SCHEMA}` brings it up to date"
        ));
    }
    Ok(())
}

fn starter_workflow(ecosystem: Option<Ecosystem>, models: &[String]) -> String {
    // The reviewer's chain starts with the second model, so that the coder does not review itself.
    let mut reviewers = models.to_vec();
    if !reviewers.is_empty() {
        reviewers.rotate_left(1);
    }
    let workspace = match ecosystem.and_then(|ecosystem| ecosystem.setup_command) {
        Some(setup) => format!("workspace:\n  setup: {setup}\n  # copy: [.env]"),
        None => "# workspace:\n#   setup: make deps\n#   copy: [.env]".to_owned(),
    };
    let check = match ecosystem {
        Some(ecosystem) => format!("check: {{ run: {}, clean: true }}", ecosystem.test_command),
        None => "# check: { run: make test, clean: true }".to_owned(),
    };
    STARTER
        .replace("CODER", &chain_as_yaml(models))
        .replace("REVIEWER", &chain_as_yaml(&reviewers))
        .replace("WORKSPACE", &workspace)
        .replace("CHECK", &check)
}

fn chain_as_yaml(models: &[String]) -> String {
    let quote_if_needed = |model: &String| {
        if model.contains([',', '[', ']', '{', '}', ' ', '#']) {
            format!("{model:?}")
        } else {
            model.clone()
        }
    };
    let models: Vec<_> = models.iter().map(quote_if_needed).collect();
    match models.as_slice() {
        [] => "auto".to_owned(),
        [only] => only.clone(),
        several => format!("[{}]", several.join(", ")),
    }
}

/// If the workflow has a `check` input, the copy gets the project's test command as its default,
/// and the project's setup.
///
/// The text is edited line by line, so that its comments stay.
fn copy_of_built_in(name: &str, ecosystem: Option<Ecosystem>) -> Result<String> {
    const CHECK_INPUT: &str = "  check: {";
    let Some(original) = built_in::text(&built_in::path(name)) else {
        return Err(unknown_built_in(name));
    };
    let has_check_input = original.lines().any(|line| line.starts_with(CHECK_INPUT));
    let Some(ecosystem) = ecosystem.filter(|_| has_check_input) else {
        return Ok(original.to_owned());
    };
    let mut copy = String::new();
    for line in original.lines() {
        if line == "phases:"
            && let Some(setup) = ecosystem.setup_command
        {
            copy += &format!("workspace:\n  setup: {setup}\n\n");
        }
        if line.starts_with(CHECK_INPUT) {
            let default = format!("default: {}", ecosystem.test_command);
            copy += &line.replace("default: \"\"", &default);
        } else {
            copy += line;
        }
        copy.push('\n');
    }
    Ok(copy)
}
