//! `flow test`.

use std::path::PathBuf;

use console::style;
use serde::Serialize;

use super::Exit;
use super::flags::FetchingFlags;
use crate::base::error::{Error, Result};
use crate::base::paths::short_name;
use crate::base::text;
use crate::frontend::terminal::diagnostics;
use crate::frontend::terminal::signals::Signals;
use crate::frontend::{current_service, terminal};
use crate::loading::diagnostic::Diagnostic;
use crate::service::Listener;
use crate::service::library::Library;
use crate::service::testing::{self, TestOutcome};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// Test files, or folders to look for *.test.yaml in [default: the project]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the tests whose name holds this text
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    #[command(flatten)]
    fetching: FetchingFlags,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct TestReport {
    file: String,
    name: String,
    passed: bool,
    failures: Vec<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    let service = current_service(Listener::ignoring_all())?;
    let project = &service.project;
    let files = testing::find_test_files(project, &args.paths)?;
    let mut library = Library::new(&service.home, &project.root, args.fetching.into());
    let mut signals = Signals::new()?;
    let name_filter = args.name.as_deref().unwrap_or_default();
    let mut reports = Vec::new();
    let mut all_diagnostics = Vec::new();
    for file in &files {
        let (loaded, found) = testing::load_suite(project, file, &mut library).await;
        diagnostics::show(&found);
        all_diagnostics.extend(found);
        let Some(loaded) = loaded else { continue };
        let cases = loaded.suite.tests.iter();
        for case in cases.filter(|case| case.name.contains(name_filter)) {
            let run = service.run_test(case, &loaded.workflow, &mut library, signals.any());
            let TestOutcome::Finished { failures } = run.await? else {
                return Ok(Exit::Interrupted);
            };
            let report = TestReport {
                file: short_name(file),
                name: case.name.clone(),
                passed: failures.is_empty(),
                failures,
            };
            print_report(&report, args.json);
            reports.push(report);
        }
    }
    print_totals(&reports, &all_diagnostics, args.json)
}

/// With `--json` this goes to standard error, so that standard output holds only the JSON.
fn print_report(report: &TestReport, json: bool) {
    let verdict = if report.passed {
        style("ok  ").green()
    } else {
        style("FAIL").red()
    };
    let title = format!("{}: {}", report.file, report.name);
    let mut lines = vec![format!("{verdict} {}", text::printable(&title))];
    for failure in &report.failures {
        lines.push(view::indent(failure, "       "));
    }
    if json {
        terminal::say(lines.join("\n"));
    } else {
        terminal::out(lines.join("\n"));
    }
}

fn print_totals(reports: &[TestReport], found: &[Diagnostic], json: bool) -> Result<Exit> {
    let errors = diagnostics::errors_in(found);
    if reports.is_empty() && errors == 0 {
        return Err(Error::usage("there is no test to run")
            .help("tests are files named *.test.yaml: `flow docs testing` shows one"));
    }
    let passed = reports.iter().filter(|report| report.passed).count();
    let failed = reports.len() - passed;
    if json {
        let mut all = diagnostics::to_json(found);
        all["tests"] = serde_json::json!(reports);
        terminal::out_json(&all);
    } else if errors == 0 {
        terminal::out(format!("\n{passed} passed, {failed} failed"));
    } else {
        let errors = text::count(errors, "error");
        terminal::out(format!(
            "\n{passed} passed, {failed} failed, and {errors} kept others from running"
        ));
    }
    Ok(if errors > 0 {
        Exit::Usage
    } else if failed > 0 {
        Exit::Failed
    } else {
        Exit::Success
    })
}
