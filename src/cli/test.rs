//! `flow test`: runs workflows' tests through the real engine, each in a scratch repository and state folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::prepared::{Prepared, mockable};
use super::signals::Signals;
use super::{Exit, host, locate, run, start};
use crate::compile::Bindings;
use crate::engine::{Control, Stop};
use crate::error::{Error, OnPath, Result};
use crate::git::Repo;
use crate::library::{Fetching, Library};
use crate::machine::{Home, remove_all};
use crate::runner::Mock;
use crate::store::{Event, Journal, Recipe, RunState, RunStatus, Store};
use crate::template::show;
use crate::testing::{self, Case, Suite};
use crate::workflow::address::is_address;
use crate::workflow::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::workflow::document::Document;
use crate::workflow::files::{Files, MAX_FILE_BYTES};
use crate::workflow::forms::Text;
use crate::workflow::paths::{short_name, with_extension};
use crate::{text, ui};

/// It is the run's id too, so that prompts are the same each time.
const RUN: &str = "test";

#[derive(clap::Args)]
pub struct Args {
    /// Test files, or folders to look for *.test.yaml in [default: the project]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only the tests whose name holds this text
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    #[command(flatten)]
    fetching: Fetching,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    file: String,
    name: String,
    passed: bool,
    failures: Vec<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (home, project) = (Home::locate()?, locate::project()?);
    let mut files = Vec::new();
    for path in if args.paths.is_empty() {
        std::slice::from_ref(&project)
    } else {
        &args.paths
    } {
        match path.is_dir() {
            true => files.extend(
                locate::files_below(path)
                    .into_iter()
                    .filter(|file| testing::subject_of(file).is_some()),
            ),
            false if testing::subject_of(path).is_none() && is_workflow(path) => {
                let tests = path.with_extension("test.yaml");
                return Err(Error::usage(format!(
                    "{} is a workflow, not a file of tests",
                    path.display()
                ))
                .help(format!(
                    "its tests go in {}: `flow docs testing` shows one",
                    tests.display()
                )));
            }
            false => files.push(path.clone()),
        }
    }
    let (mut library, mut signals) = (
        Library::new(&home, &project, args.fetching),
        Signals::new()?,
    );
    let (mut reports, mut mistakes) = (Vec::new(), Vec::new());
    for file in &files {
        let (loaded, found) = load(file, &mut library).await;
        ui::diagnostics::show(&found);
        mistakes.extend(found);
        let Some((suite, workflow)) = loaded else {
            continue;
        };
        for case in suite.tests.iter().filter(|case| {
            args.name
                .as_ref()
                .is_none_or(|name| case.name.contains(name))
        }) {
            let Some(failures) =
                try_case(case, &workflow, &home, &mut library, &mut signals).await?
            else {
                return Ok(Exit::Interrupted);
            };
            let report = Report {
                file: short_name(file),
                name: case.name.clone(),
                passed: failures.is_empty(),
                failures,
            };
            let word = if report.passed {
                console::style("ok  ").green()
            } else {
                console::style("FAIL").red()
            };
            let lines = [format!(
                "{word} {}",
                text::printable(&format!("{}: {}", report.file, report.name))
            )]
            .into_iter();
            let lines: Vec<_> = lines
                .chain(
                    report
                        .failures
                        .iter()
                        .map(|failure| ui::indent(failure, "       ")),
                )
                .collect();
            if args.json {
                ui::say(lines.join("\n"))
            } else {
                _ = ui::out(lines.join("\n"))
            }
            reports.push(report);
        }
    }
    let (errors, failed) = (
        ui::diagnostics::errors_in(&mistakes),
        reports.iter().filter(|report| !report.passed).count(),
    );
    if reports.is_empty() && errors == 0 {
        return Err(Error::usage("there is no test to run")
            .help("tests are files named *.test.yaml: `flow docs testing` shows one"));
    }
    if args.json {
        let mut all = ui::diagnostics::to_json(&mistakes);
        all["tests"] = serde_json::json!(reports);
        ui::out_json(&all);
    } else {
        let unrun = if errors > 0 {
            format!(
                ", and {} kept others from running",
                text::count(errors, "error")
            )
        } else {
            String::new()
        };
        ui::out(format!(
            "\n{} passed, {failed} failed{unrun}",
            reports.len() - failed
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

fn is_workflow(file: &Path) -> bool {
    let (mut files, mut ignored) = (Files::default(), Diagnostics::default());
    let root = files
        .read(file)
        .ok()
        .and_then(|source| crate::workflow::syntax::parse(&source, &mut ignored));
    root.is_some_and(|root| root.to_json().get("phases").is_some())
}

/// The tests and their workflow, unless either has a mistake.
pub async fn load(
    file: &Path,
    library: &mut Library,
) -> (Option<(Suite, PathBuf)>, Vec<Diagnostic>) {
    let mut diagnostics = Diagnostics::default();
    let source = crate::compile::read(file, &mut Files::default(), &mut diagnostics);
    let Some(document) =
        source.and_then(|source| Document::<Suite>::load(source, &mut diagnostics))
    else {
        return (None, diagnostics.into_sorted());
    };
    let at = document.at();
    let unnamed = || {
        Error::usage("there is no workflow named like this file").help("name one with `workflow`")
    };
    let workflow = match document.value.workflow.as_deref() {
        Some(written) if is_address(written) => library.locate(written, at.source.dir()).await,
        Some(written) if written.contains(['/', '.']) => Ok(at.source.dir().join(written)),
        Some(name) => locate::workflow(Some(name), library).await,
        None => testing::subject_of(&at.source.path)
            .and_then(|stem| with_extension(&stem))
            .ok_or_else(unnamed),
    };
    let workflow = workflow.map_err(|error| {
        diagnostics
            .error(
                Code::UnreadableFile,
                at.get("workflow").unwrap_or(at.key("tests")).place(),
                error.message,
            )
            .help = error.help;
    });
    let (plan, mut found) = match &workflow {
        Ok(workflow) => {
            library
                .compile(workflow, Bindings::default(), &mut Files::default())
                .await
        }
        Err(()) => (None, Vec::new()),
    };
    let phases = plan.as_ref().map(mockable).unwrap_or_default();
    for (index, case) in document.value.tests.iter().enumerate() {
        case.check(at.key("tests").item(index), &phases, &mut diagnostics);
    }
    found.extend(diagnostics.into_sorted());
    let is_sound = ui::diagnostics::errors_in(&found) == 0;
    (
        workflow
            .ok()
            .filter(|_| is_sound)
            .map(|workflow| (document.value, workflow)),
        found,
    )
}

fn write_files(dir: &Path, files: &IndexMap<String, Text>) -> Result<()> {
    files.iter().try_for_each(|(path, Text(text))| {
        let path = dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&path, text))
            .on("write", &path)
    })
}

/// What is not as expected. None after Ctrl-C.
async fn try_case(
    case: &Case,
    workflow: &Path,
    home: &Home,
    library: &mut Library,
    signals: &mut Signals,
) -> Result<Option<Vec<String>>> {
    let scratch = tempfile::Builder::new()
        .prefix("flow-test-")
        .tempdir()
        .on("make a folder in", &std::env::temp_dir())?;
    // The user's config still names agents and harnesses. None of them is run, and nor is its `notify`.
    let home = Home {
        dir: scratch.path().join("state"),
        ..home.clone()
    }
    .create()?;
    let project = home.dir.with_file_name("project");
    std::fs::create_dir(&project).on("make", &project)?;
    write_files(&project, &case.files)?;
    let repo = Repo::create(&project, "Add the test's files").await?;
    if !case.branch_files.is_empty() {
        write_files(&project, &case.branch_files)?;
        repo.commit_all_on("topic", "Change the test's files")
            .await?;
    }
    let inputs = case
        .inputs
        .0
        .iter()
        .map(|(name, value)| (name.clone(), show(value).into_owned()))
        .collect();
    let recipe = Recipe {
        path: workflow.to_owned(),
        inputs,
        mock: Some(PathBuf::new()),
        ..Recipe::default()
    };
    let bindings = Bindings {
        inputs: Some(&recipe.inputs),
        ..Bindings::default()
    };
    let mut plan = match library
        .compile(workflow, bindings, &mut Files::default())
        .await
    {
        (Some(plan), _) => plan,
        (None, mistakes) => return Ok(Some(mistakes.iter().map(ToString::to_string).collect())),
    };
    // These are about the real project.
    (
        plan.workspace.base,
        plan.workspace.setup,
        plan.workspace.copy,
    ) = (None, None, Vec::new());
    let mut prepared = Prepared::of(
        plan,
        Some(Mock::new(case.replies.clone())),
        &project,
        Vec::new(),
    )
    .await?;
    let origin = match start::origin(
        &prepared,
        &recipe,
        &run::Options::default(),
        RUN,
        &mut Vec::new(),
    )
    .await
    {
        Ok(origin) => origin,
        Err(refusal) => return Ok(Some(vec![refusal.to_string()])),
    };
    let journal = Journal::new(Store::open(&home)?, RunState::new(RUN));
    journal.append(Event::RunStarted { origin, recipe })?;
    journal.append(host::engine_started(&prepared.plan))?;
    let (runner, control) = (
        prepared.runner(&home, &journal.state())?,
        Control::default(),
    );
    let engine = host::engine(&prepared, &journal, &*runner, &control);
    let (mut asked, mut flaws, mut is_interrupted) = (Vec::new(), Vec::new(), false);
    let ending = loop {
        let interrupt = async {
            signals.any().await;
            is_interrupted = true;
            control.stop(Stop::Now, "interrupted");
            std::future::pending().await
        };
        let ending =
            tokio::select! { ending = engine.run(false) => ending, never = interrupt => never };
        let (questions, seq) = (journal.state().questions.clone(), journal.state().seq);
        for question in questions {
            let typed = [
                question.path.to_string(),
                question.path.public(),
                question.path.definition(),
            ]
            .iter()
            .find_map(|path| case.answers.get(path));
            match typed.map(|Text(typed)| question.parse(typed)) {
                Some(Ok(answer)) => control.answer(&journal, question.step, answer)?,
                Some(Err(hint)) => flaws.push(format!(
                    "the answer for `{}` does not fit: {hint}",
                    question.path.public()
                )),
                None => {}
            }
            asked.push((question.path, question.text));
        }
        if ending.status != RunStatus::Waiting || journal.state().seq == seq || !flaws.is_empty() {
            break ending;
        }
    };
    let listing = match &ending.commit {
        Some(commit) => repo.files(commit).await?,
        None => Vec::new(),
    };
    let mut files = HashMap::new();
    for path in case.expect.files.keys() {
        let bytes = match &ending.commit {
            Some(commit) => repo.read(commit, path, MAX_FILE_BYTES as usize).await?,
            None => std::fs::read(project.join(path)).ok(),
        };
        let is_folder = listing
            .iter()
            .any(|(file, _)| Path::new(file).starts_with(path))
            || (ending.commit.is_none() && project.join(path).is_dir());
        let bytes = bytes.or_else(|| is_folder.then(Vec::new));
        files.extend(bytes.map(|bytes| (&**path, String::from_utf8_lossy(&bytes).into_owned())));
    }
    journal.append(Event::RunEnded { ending })?;
    flaws.extend(testing::judge(
        &case.expect,
        &journal.state(),
        &asked,
        &files,
    ));
    let _ = remove_all(scratch.path());
    Ok(Some(flaws).filter(|_| !is_interrupted))
}
