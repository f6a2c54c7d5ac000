//! `flow validate`.

use std::path::Path;

use super::{Exit, locate};
use crate::compile::Bindings;
use crate::error::Result;
use crate::library::{Fetching, Library};
use crate::machine::Home;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::files::Files;
use crate::workflow::paths::short_name;
use crate::{testing, text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// Workflows or their tests: files, folders, names or git addresses [default: flow.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    fetching: Fetching,
    /// Print the diagnostics as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(args: &Args) -> Result<Exit> {
    let mut library = Library::new(
        &Home::locate_or_scratch(),
        &locate::project()?,
        args.fetching,
    );
    let written: Vec<_> = if args.files.is_empty() {
        vec![None]
    } else {
        args.files.iter().map(|file| Some(&**file)).collect()
    };
    let mut all = Vec::new();
    for written in written {
        match locate::workflows(written, &mut library).await {
            Ok(paths) => {
                for path in paths {
                    all.extend(check(&path, &mut library, args.json).await);
                }
            }
            Err(error) if args.json || args.files.len() > 1 => {
                let mut found = Diagnostics::default();
                let diagnostic = found.error(Code::UnreadableFile, None, error.message);
                (diagnostic.help, diagnostic.file) =
                    (error.help, Some(written.unwrap_or("flow.yaml").to_owned()));
                let found = found.into_sorted();
                ui::diagnostics::show(if args.json { &[] } else { &found });
                all.extend(found);
            }
            Err(error) => return Err(error),
        }
    }
    if args.json {
        // A file that several use is wrong only once.
        let mut seen = std::collections::HashSet::new();
        all.retain(|diagnostic| seen.insert(diagnostic.to_string()));
        ui::out_json(&ui::diagnostics::to_json(&all));
    }
    Ok(if ui::diagnostics::errors_in(&all) == 0 {
        Exit::Success
    } else {
        Exit::Usage
    })
}

async fn check(path: &Path, library: &mut Library, is_quiet: bool) -> Vec<Diagnostic> {
    let (contents, diagnostics) = if testing::subject_of(path).is_some() {
        let (suite, diagnostics) = super::test::load(path, library).await;
        (
            suite.map(|(suite, _)| text::count(suite.tests.len(), "test")),
            diagnostics,
        )
    } else {
        let (plan, diagnostics) = library
            .compile(path, Bindings::default(), &mut Files::default())
            .await;
        (
            plan.map(|plan| text::count(plan.graph.walk().len(), "phase")),
            diagnostics,
        )
    };
    if !is_quiet {
        ui::diagnostics::show(&diagnostics);
        let name = text::printable(&short_name(path)).into_owned();
        match contents {
            Some(contents) => _ = ui::out(format!("{name} is valid: {contents}")),
            None => ui::say(format!(
                "{name} has {}",
                text::count(ui::diagnostics::errors_in(&diagnostics), "error")
            )),
        }
    }
    diagnostics
}
