//! Runs one test of a workflow through the real engine, in a scratch repository and a scratch state
//! folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::person::ScriptedPerson;
use super::{Case, judge};
use crate::base::error::{OnPath, Result};
use crate::base::files::remove_all;
use crate::base::text::show;
use crate::base::text_file::MAX_FILE_BYTES;
use crate::engine::{Control, FailedWork, Stop};
use crate::exec::KeepWarm;
use crate::exec::Mock;
use crate::git::Repo;
use crate::language::compile::Bindings;
use crate::loading::files::Files;
use crate::loading::forms::Text;
use crate::machine::Home;
use crate::model::{CommitId, Ending, Event, RunSpec, RunStatus};
use crate::service::Service;
use crate::service::compiled_run::CompiledRun;
use crate::service::library::Library;
use crate::service::start::{BaseChoice, NewRun, Purpose};
use crate::store::{Journal, RunState, Store};

/// Every test's run has this id, so that prompts which mention it are the same each time.
const RUN_ID: &str = "test";

pub enum TestOutcome {
    /// Says what was not as expected. The test has passed if the list is empty.
    Finished {
        failures: Vec<String>,
    },
    Interrupted,
}

impl Service {
    /// If `interrupt` completes first, the test's run is stopped and its scratch folder is removed.
    pub async fn run_test(
        &self,
        case: &Case,
        workflow: &Path,
        library: &mut Library,
        interrupt: impl Future<Output = ()>,
    ) -> Result<TestOutcome> {
        let scratch = tempfile::Builder::new().prefix("flow-test-").tempdir();
        let scratch = scratch.on("make a folder in", &std::env::temp_dir())?;
        // The user's config stays, since it names agents and harnesses. None of them is run, and
        // nor is its `notify`.
        let home = Home {
            dir: scratch.path().join("state"),
            ..self.home.clone()
        };
        let home = home.create()?;
        let project = home.dir.with_file_name("project");
        let repo = create_repository(&project, case).await?;
        let outcome = match TestRun::start(case, workflow, library, &home, &project).await? {
            Ok(run) => run.finish(&home, &repo, interrupt).await?,
            Err(failures) => TestOutcome::Finished { failures },
        };
        // Dropping `scratch` would leave any read-only folder that a command has made.
        let _ = remove_all(scratch.path());
        Ok(outcome)
    }
}

/// Commits the test's `files`. Its `branch_files` go in a second commit, on the branch `topic`.
async fn create_repository(dir: &Path, case: &Case) -> Result<Repo> {
    std::fs::create_dir(dir).on("make", dir)?;
    write_files(dir, &case.files)?;
    let repo = Repo::create(dir, "Add the test's files").await?;
    if !case.branch_files.is_empty() {
        write_files(dir, &case.branch_files)?;
        repo.commit_all_on("topic", "Change the test's files")
            .await?;
    }
    Ok(repo)
}

fn write_files(dir: &Path, files: &IndexMap<String, Text>) -> Result<()> {
    for (name, Text(text)) in files {
        let path = dir.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(dir)).on("write", &path)?;
        std::fs::write(&path, text).on("write", &path)?;
    }
    Ok(())
}

struct TestRun<'a> {
    case: &'a Case,
    compiled: CompiledRun,
    journal: Journal,
}

impl<'a> TestRun<'a> {
    /// The inner error says why the run is refused, which fails the test.
    async fn start(
        case: &'a Case,
        workflow: &Path,
        library: &mut Library,
        home: &Home,
        project: &Path,
    ) -> Result<Result<Self, Vec<String>>> {
        let inputs = case.inputs.0.iter();
        let inputs = inputs.map(|(name, value)| (name.clone(), show(value).into_owned()));
        let spec = RunSpec {
            path: workflow.to_owned(),
            inputs: inputs.collect(),
            // The replies are in the test, so there is no mock file. This only marks the run as
            // mocked.
            mock: Some(PathBuf::new()),
            ..RunSpec::default()
        };
        let bindings = Bindings {
            inputs: Some(&spec.inputs),
            ..Bindings::default()
        };
        let (plan, diagnostics) = library
            .compile(workflow, bindings, &mut Files::default())
            .await;
        let Some(mut plan) = plan else {
            return Ok(Err(diagnostics.iter().map(ToString::to_string).collect()));
        };
        // These settings are about the real project, and mean nothing in the scratch one.
        plan.workspace.base = None;
        plan.workspace.setup = None;
        plan.workspace.copy.clear();
        plan.land.signs = false;
        plan.land.signs_off = false;
        plan.land.runs_hooks = false;
        let mock = Mock::new(case.replies.clone());
        let mut compiled = CompiledRun::of_plan(plan, Some(mock), project).await?;
        let new_run = NewRun {
            id: RUN_ID,
            compiled: &compiled,
            spec: &spec,
            base: &BaseChoice::default(),
            purpose: Purpose::Run,
        };
        let origin = match new_run.choose_origin(&mut Vec::new()).await {
            Ok(origin) => origin,
            Err(refusal) => return Ok(Err(vec![refusal.to_string()])),
        };
        compiled.find_secrets(RUN_ID, &origin).await?;
        let journal = Journal::new(Store::open(home)?, RunState::new(RUN_ID));
        journal.add_secrets(compiled.secret_values.clone());
        journal.append(Event::RunStarted {
            origin,
            run_spec: spec,
        })?;
        journal.append(compiled.engine_started_event())?;
        Ok(Ok(Self {
            case,
            compiled,
            journal,
        }))
    }

    /// Runs the engine to its end, and compares what happened with what the test expects.
    async fn finish(
        mut self,
        home: &Home,
        repo: &Repo,
        interrupt: impl Future<Output = ()>,
    ) -> Result<TestOutcome> {
        let runner =
            self.compiled
                .build_runner(home, &self.journal.state(), KeepWarm::default())?;
        let control = Control::default();
        let engine = self
            .compiled
            .build_engine(&self.journal, &*runner, &control);
        let person = ScriptedPerson::new(self.case, &self.compiled.plan, &self.journal, &control);
        let mut is_interrupted = false;
        let run_and_answer = async {
            loop {
                let ending = engine.run(&FailedWork::Keep).await;
                let goes_on = person.answer_open_questions()?;
                if ending.status != RunStatus::Waiting || !goes_on {
                    return Result::<Ending>::Ok(ending);
                }
            }
        };
        let stop_on_interrupt = async {
            interrupt.await;
            is_interrupted = true;
            control.stop(Stop::Now, "interrupted");
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            never = person.send_notes() => match never? {},
            ending = run_and_answer => ending?,
            never = stop_on_interrupt => never,
        };
        if is_interrupted {
            return Ok(TestOutcome::Interrupted);
        }
        let files = read_expected_files(self.case, repo, ending.commit.as_ref()).await?;
        self.journal.append(Event::RunEnded { ending })?;
        person.report_unsent_notes();
        let mut failures = person.failures.take();
        let state = self.journal.state();
        failures.extend(judge(
            &self.case.expect,
            &state,
            &person.asked.borrow(),
            &files,
        ));
        Ok(TestOutcome::Finished { failures })
    }
}

/// The text of each file that the test has expectations of. A folder counts as empty, and a missing
/// file is left out.
///
/// The files are read from the run's result, or from disk for a run that has no commit.
async fn read_expected_files<'a>(
    case: &'a Case,
    repo: &Repo,
    result: Option<&CommitId>,
) -> Result<HashMap<&'a str, String>> {
    let committed_files = match result {
        Some(commit) => repo.files(commit).await?,
        None => Vec::new(),
    };
    let mut texts = HashMap::new();
    for path in case.expect.files.keys() {
        let bytes;
        let is_folder;
        if let Some(commit) = result {
            bytes = repo.read(commit, path, MAX_FILE_BYTES as usize).await?;
            let mut files = committed_files.iter();
            is_folder = files.any(|(file, _)| Path::new(file).starts_with(path));
        } else {
            bytes = std::fs::read(repo.root.join(path)).ok();
            is_folder = repo.root.join(path).is_dir();
        }
        if bytes.is_some() || is_folder {
            let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
            texts.insert(path.as_str(), text);
        }
    }
    Ok(texts)
}
