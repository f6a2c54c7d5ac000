//! Goes through the project's history, latest first, until it has enough tasks.

use std::path::{Path, PathBuf};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::TASKS_FOLDER;
use super::folder::ScratchFolder;
use super::judge::Judge;
use super::miner::{MinedCommit, Miner};
use crate::base::error::{Error, Result};
use crate::base::text_file::read_text;
use crate::git::Repo;
use crate::model::CommitId;
use crate::service::compiled_run::CompiledRun;
use crate::service::ecosystem::{COMMON_TESTS, Ecosystem, RootFiles};
use crate::service::project::PROJECT_FILE;
use crate::service::{Listener, RunError, Service, files_below};

/// The names of tests in a project that says nothing of its own, besides [`COMMON_TESTS`].
const MORE_TESTS: [&str; 5] = ["spec/", "test_*", "*_test.*", "*.test.*", "*.spec.*"];

pub struct MineRequest {
    /// None stands for the project file's check.
    pub check: Option<String>,
    /// Globs of the tests. With none, they are `guard.tests`, or else the usual names.
    pub tests: Vec<String>,
    /// Mining ends once the folder has this many tasks from the history.
    pub max_tasks: usize,
    pub output: Option<PathBuf>,
    pub requires_sandbox: bool,
}

/// What mining came to. `--json` prints it as it is.
#[derive(Serialize)]
pub struct Mining {
    pub dir: PathBuf,
    /// The commits that were looked at, latest first.
    pub commits: Vec<MinedCommit>,
}

pub enum MiningUpdate<'a> {
    Notice(&'a str),
    /// The commit with this number, counting back from 1 at HEAD, is next.
    LookingAt {
        number: usize,
        of: usize,
    },
    Looked(&'a MinedCommit),
}

impl Service {
    /// Writes each task as it is found. After `stop`, it gives what it has found so far.
    pub async fn mine(
        &self,
        request: &MineRequest,
        stop: &CancellationToken,
        report: &dyn Fn(MiningUpdate<'_>),
    ) -> Result<Mining, RunError> {
        let (repo, head) = self.repository_with_history().await?;
        let mut notices = Vec::new();
        let (spec, settings) = self
            .spec_of_judge(request.requires_sandbox, &mut notices)
            .await?;
        let check = request.check.as_deref().or(settings.projects_check());
        let check = check
            .filter(|it| !it.trim().is_empty())
            .ok_or_else(no_check)?;
        let tests = test_globs(request, &settings).await?;
        notices.push(format!(
            "the check is `{check}`, and the tests are {}",
            tests.join(" ")
        ));
        if repo.is_shallow().await? {
            let notice = "this is a shallow clone, so older commits are missing; `git fetch --unshallow` gets them";
            notices.push(notice.to_owned());
        }
        notices
            .iter()
            .for_each(|it| report(MiningUpdate::Notice(it)));

        let scratch = ScratchFolder::for_mining(&self.home, &self.project.root)?;
        let origin = settings.origin_in_clone("", &head);
        settings.check_sandbox(&scratch.home, &origin).await?;
        let service = Service {
            home: scratch.home.clone(),
            project: self.project.clone(),
            listener: Listener::ignoring_all(),
        };
        let mut mining = Mining {
            dir: self.tasks_folder(request.output.as_deref()),
            commits: Vec::new(),
        };
        let miner = Miner {
            clone: repo
                .clone_up_to(&head, &scratch.home.clone_of("history"))
                .await?,
            judge: Judge {
                service: &service,
                spec: &spec,
                secret_names: &[],
                stop,
            },
            check,
            tests,
            earlier_tasks: texts_in(&mining.dir),
        };
        let history = repo.log(&[&head], &[]).await?;
        let mut task_count = 0;
        for (commit, number) in history.iter().zip(1..) {
            if task_count >= request.max_tasks || stop.is_cancelled() {
                break;
            }
            report(MiningUpdate::LookingAt {
                number,
                of: history.len(),
            });
            let mined = match miner.mine(commit, &mining.dir).await {
                Err(_) if stop.is_cancelled() => break,
                mined => mined?,
            };
            task_count += usize::from(mined.is_task());
            report(MiningUpdate::Looked(&mined));
            mining.commits.push(mined);
        }
        Ok(mining)
    }

    pub(super) async fn repository_with_history(&self) -> Result<(Repo, CommitId)> {
        let no_history = || Error::usage("an eval needs a git repository that has commits");
        let repo = Repo::discover(&self.project.root)
            .await?
            .ok_or_else(no_history)?;
        let head = repo.resolve("HEAD").await?.ok_or_else(no_history)?;
        Ok((repo, head))
    }

    pub(super) fn tasks_folder(&self, written: Option<&Path>) -> PathBuf {
        match written {
            Some(dir) => self.project.resolve(dir),
            None => self.project.root.join(TASKS_FOLDER),
        }
    }
}

fn no_check() -> Error {
    Error::usage("there is no command that runs the tests").help(format!(
        "add --check COMMAND, or put `check` in {PROJECT_FILE}"
    ))
}

async fn test_globs(request: &MineRequest, settings: &CompiledRun) -> Result<Vec<String>> {
    for given in [&request.tests, &settings.plan.guard.tests] {
        if !given.is_empty() {
            return Ok(given.clone());
        }
    }
    let files = RootFiles::of_project(&settings.project, settings.repo.as_deref()).await?;
    let usual = match Ecosystem::of_project(&files).filter(|it| it.tool != "Make") {
        Some(ecosystem) => ecosystem.tests,
        None => [COMMON_TESTS, MORE_TESTS].concat(),
    };
    Ok(usual.into_iter().map(str::to_owned).collect())
}

fn texts_in(dir: &Path) -> Vec<String> {
    let files = files_below(dir);
    files
        .iter()
        .filter_map(|file| read_text(file).ok())
        .collect()
}
