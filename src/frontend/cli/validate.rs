//! `flow validate`.

use std::collections::HashSet;
use std::path::Path;

use super::Exit;
use super::flags::FetchingFlags;
use crate::base::error::{Error, Result};
use crate::base::paths::short_name;
use crate::base::text;
use crate::frontend::terminal::diagnostics;
use crate::frontend::{current_project, terminal};
use crate::loading::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::machine::Home;
use crate::service::library::Library;
use crate::service::project::find_project_file;
use crate::service::validation::{CheckedFile, check_file};

#[derive(clap::Args)]
pub struct Args {
    /// Workflows, their tests or the project file: files, folders, names or git addresses [default:
    /// flow.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    fetching: FetchingFlags,
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: &Args) -> Result<Exit> {
    let project = current_project()?;
    let home = Home::locate_or_scratch();
    let mut library = Library::new(&home, &project.root, args.fetching.into());
    let mut arguments: Vec<_> = args.files.iter().map(|file| Some(file.as_str())).collect();
    // A workflow is checked together with the project file, so that is named only where it is alone.
    let lone_project_file =
        find_project_file(&project.root).filter(|_| project.default_workflow().is_none());
    if arguments.is_empty() {
        arguments.push(lone_project_file.as_deref().and_then(Path::to_str));
    }
    let mut all = Vec::new();
    for written in arguments {
        match project.find_workflows(written, &mut library).await {
            Ok(paths) => {
                for path in paths {
                    let checked = check_file(&project, &path, &mut library).await;
                    if !args.json {
                        print_result(&path, &checked);
                    }
                    all.extend(checked.diagnostics);
                }
            }
            // One argument that names nothing must not hide the others, or break the JSON.
            Err(error) if args.json || args.files.len() > 1 => {
                let found = as_diagnostics(error, written.unwrap_or("flow.yaml"));
                if !args.json {
                    diagnostics::show(&found);
                }
                all.extend(found);
            }
            Err(error) => return Err(error),
        }
    }
    if args.json {
        // A mistake in a file that several workflows use is listed only once.
        let mut seen = HashSet::new();
        all.retain(|diagnostic| seen.insert(diagnostic.to_string()));
        terminal::out_json(&diagnostics::to_json(&all));
    }
    if diagnostics::errors_in(&all) > 0 {
        return Ok(Exit::Usage);
    }
    Ok(Exit::Success)
}

fn print_result(path: &Path, checked: &CheckedFile) {
    diagnostics::show(&checked.diagnostics);
    let name = text::printable(&short_name(path)).into_owned();
    if let Some(contents) = &checked.contents {
        terminal::out(format!("{name} is valid: {contents}"));
    } else {
        let errors = diagnostics::errors_in(&checked.diagnostics);
        terminal::say(format!("{name} has {}", text::count(errors, "error")));
    }
}

fn as_diagnostics(error: Error, file: &str) -> Vec<Diagnostic> {
    let mut found = Diagnostics::default();
    let diagnostic = found.error(Code::UnreadableFile, None, error.message);
    diagnostic.help = error.help;
    diagnostic.file = Some(file.to_owned());
    found.into_sorted()
}
