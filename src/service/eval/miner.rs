//! Makes a task of one commit, if its tests fail on its parent and pass on itself.

use std::path::Path;

use indexmap::IndexSet;
use serde::Serialize;

use super::goal::{NoGoal, goal_of};
use super::judge::{Judge, TaskFlaw};
use super::task_file::write_task;
use crate::base::error::Result;
use crate::base::globs::{self, PathGlobs};
use crate::base::text;
use crate::engine::Manifest;
use crate::git::{LoggedCommit, Repo};
use crate::model::CommitId;
use crate::model::eval::EvalTask;
use crate::service::ecosystem::test_settings;

/// No goal of a few sentences describes a larger change.
const MAX_FILES: usize = 50;
const MAX_PATCH_BYTES: usize = 1 << 20;
const MAX_WORDS_IN_ID: usize = 5;
/// A changelog often has the very words of the message, which gives nothing away.
const PROSE: [&str; 6] = ["*.md", "*.rst", "*.adoc", "CHANGE*", "HISTORY*", "NEWS*"];

/// A workflow of CI is often called `test.yml`, but no check runs it.
const CI_FOLDER: &str = ".github/";

#[derive(Serialize)]
pub struct MinedCommit {
    pub commit: CommitId,
    pub subject: String,
    /// The id of the task that was made of it.
    pub task: Option<String>,
    pub passed_over: Option<PassedOver>,
    /// The last line that a check or a setup printed, where that is the reason.
    pub output: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PassedOver {
    AlreadyMined,
    Merge,
    NoParent,
    NoTests,
    OnlyTests,
    TooLarge,
    Revert,
    ShortMessage,
    SubjectQuotesChange,
    CannotCheck,
    SetupFails,
    FailsOnCommit,
    PassesOnParent,
    Flaky,
}

pub struct Miner<'a> {
    /// The checks run in a clone, so that they leave nothing in the user's repository.
    pub clone: Repo,
    pub judge: Judge<'a>,
    pub check: &'a str,
    pub tests: Vec<String>,
    /// The text of each file in the folder. A person may have renamed or edited them.
    pub earlier_tasks: Vec<String>,
}

impl Miner<'_> {
    pub async fn mine(&self, commit: &LoggedCommit, dir: &Path) -> Result<MinedCommit> {
        let mut mined = MinedCommit {
            commit: commit.id.clone(),
            subject: text::headline(&commit.message, 72),
            task: None,
            passed_over: None,
            output: None,
        };
        let task = match self.candidate(commit).await? {
            Ok(task) => task,
            Err(why) => return Ok(mined.passed_over_since(why, None)),
        };
        let (why, output) = match self.judge.find_flaw(&self.clone, &task).await? {
            Some(TaskFlaw::SetupFails(words)) => (PassedOver::SetupFails, Some(words)),
            Some(TaskFlaw::FailsOnSolution(words)) => (PassedOver::FailsOnCommit, Some(words)),
            Some(TaskFlaw::CannotCheck(why)) => (PassedOver::CannotCheck, Some(why)),
            Some(TaskFlaw::PassesOnBase) => (PassedOver::PassesOnParent, None),
            Some(TaskFlaw::Flaky) => (PassedOver::Flaky, None),
            None => {
                write_task(dir, &task)?;
                mined.task = Some(task.id);
                return Ok(mined);
            }
        };
        Ok(mined.passed_over_since(why, output))
    }

    /// The task that the commit would make, as far as that can be told with no check.
    async fn candidate(&self, commit: &LoggedCommit) -> Result<Result<EvalTask, PassedOver>> {
        if self.is_mined(&commit.id) {
            return Ok(Err(PassedOver::AlreadyMined));
        }
        let Some(change) = commit.change() else {
            let is_merge = !commit.parents.is_empty();
            return Ok(Err(if is_merge {
                PassedOver::Merge
            } else {
                PassedOver::NoParent
            }));
        };
        let mut files = self.clone.changed(&change).await?;
        let prose = PathGlobs::new(&PROSE.map(str::to_owned));
        let tests = PathGlobs::new(&self.tests);
        let settings = PathGlobs::new(&test_settings());
        files.retain(|file| !file.starts_with(CI_FOLDER));
        files.retain(|file| tests.is_match(file) || !prose.is_match(file));
        let is_test = |file: &&String| tests.is_match(file) && !settings.is_match(file);
        let changed_tests = Vec::from_iter(files.iter().filter(is_test));
        let is_code = |file: &String| !tests.is_match(file) || Manifest::of(file).is_some();
        if changed_tests.is_empty() {
            return Ok(Err(PassedOver::NoTests));
        } else if !files.iter().any(is_code) {
            return Ok(Err(PassedOver::OnlyTests));
        } else if files.len() > MAX_FILES {
            return Ok(Err(PassedOver::TooLarge));
        }
        let patch = self
            .clone
            .diff_of_files(&change, &files, MAX_PATCH_BYTES)
            .await?;
        let goal = match goal_of(&commit.message, &patch) {
            Ok(goal) => goal,
            Err(NoGoal::TooShort) => return Ok(Err(PassedOver::ShortMessage)),
            Err(NoGoal::QuotesChange) => return Ok(Err(PassedOver::SubjectQuotesChange)),
            Err(NoGoal::Reverts) => return Ok(Err(PassedOver::Revert)),
        };
        // The other tests are hidden too, since an agent may have rewritten what these rely on.
        let mut hidden =
            IndexSet::<_>::from_iter(changed_tests.iter().map(|it| globs::literal(it)));
        hidden.extend(self.globs_in_use(&commit.id).await?);
        Ok(Ok(EvalTask {
            id: id_of(&commit.id, &goal),
            base: change.from,
            solution: change.to,
            goal,
            tests: Vec::from_iter(hidden),
            check: self.check.to_owned(),
        }))
    }

    fn is_mined(&self, commit: &CommitId) -> bool {
        let mut lines = self.earlier_tasks.iter().flat_map(|text| text.lines());
        lines.any(|line| line.contains("solution") && line.contains(commit.short()))
    }

    /// The globs of the tests that match some file of the commit.
    async fn globs_in_use(&self, commit: &CommitId) -> Result<Vec<String>> {
        let files = self.clone.files(commit).await?;
        let mut in_use = self.tests.clone();
        in_use.retain(|glob| {
            let glob = PathGlobs::new([glob]);
            files.iter().any(|(path, _)| glob.is_match(path))
        });
        Ok(in_use)
    }
}

impl MinedCommit {
    /// Whether the folder has a task of it, from this mining or an earlier one.
    pub fn is_task(&self) -> bool {
        matches!(self.passed_over, None | Some(PassedOver::AlreadyMined))
    }

    fn passed_over_since(self, why: PassedOver, output: Option<String>) -> Self {
        Self {
            passed_over: Some(why),
            output,
            ..self
        }
    }
}

/// Such as `1a2b3c4d-accept-trailing-commas`.
fn id_of(commit: &CommitId, goal: &str) -> String {
    let subject = text::headline(goal, 60).to_lowercase();
    let words = subject.split(|it: char| !it.is_ascii_alphanumeric());
    let words = words.filter(|word| !word.is_empty()).take(MAX_WORDS_IN_ID);
    Vec::from_iter([commit.short()].into_iter().chain(words)).join("-")
}
