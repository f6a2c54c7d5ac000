//! `guard.tests`: finds out what a passing check proves about a change that touches the tests.
//!
//! The check is run twice more. If the old tests fail on the new code, the change may have passed
//! only by weakening them. If the new tests pass on the old code, they do not test the change.

mod between_tasks;
mod manifest;

use std::collections::HashSet;

use super::check::{CheckOutcome, CheckRequest};
use super::context::Context;
use super::{Abort, Engine};
use crate::base::text;
use crate::base::text_file::MAX_FILE_BYTES;
use crate::language::plan::{Check, OLD_TESTS_VARIABLE, Timeouts};
use crate::model::{
    CallLocation, Caveat, CaveatKind, CheckName, CommitId, Range, StepKey, TestComparison,
    TestVersion, TreeId,
};
pub use between_tasks::MergedWork;
pub use manifest::Manifest;

const MAX_NAMED_FILES: usize = 5;
const MAX_OUTPUT_BYTES: usize = 4000;

/// A change whose last commit has passed its check.
pub struct CheckedChange<'a> {
    pub range: Range,
    pub check: Option<&'a Check>,
    pub round: u32,
    pub timeouts: Timeouts,
    /// The name under which the author's worktree is reserved, if the check passes only there.
    pub holder: Option<&'a str>,
    /// The comparison of an earlier round, which stands while the tests stay the same.
    pub earlier: Option<&'a TestComparison>,
}

/// The files of a change that count as tests.
struct ChangedTests {
    files: Vec<String>,
    /// Whether the change touches nothing else.
    are_whole_change: bool,
}

impl Engine<'_> {
    /// None if there is no check, or the change touches no test.
    pub(super) async fn compare_tests(
        &self,
        context: &Context,
        change: &CheckedChange<'_>,
    ) -> Result<Option<TestComparison>, Abort> {
        let Range { from, to } = &change.range;
        if context.guard.tests.is_empty()
            || self
                .check_program(context, change.check, Some(to))
                .await?
                .is_none()
        {
            return Ok(None);
        }
        let tests = self.changed_tests(context, &change.range).await?;
        if tests.files.is_empty() {
            return Ok(None);
        }
        let repo = self.repository()?;
        let paths = HashSet::from_iter(tests.files.clone());
        let with_new_tests = repo.tree_with_files_of(from, to, &paths).await?;
        if let Some(earlier) = change.earlier.filter(|it| it.tests == with_new_tests) {
            return Ok(Some(earlier.clone()));
        }
        let mut comparison = TestComparison {
            tests: with_new_tests,
            caveats: Vec::new(),
            old_tests_output: String::new(),
        };
        let with_old_tests = repo.tree_with_files_of(to, from, &paths).await?;
        let old = self.run_mixed(context, change, TestVersion::Old, &with_old_tests);
        note_old_tests(&mut comparison, old.await?, &tests);
        if self
            .are_new_tests_idle(context, change, &tests, &comparison.tests)
            .await?
        {
            comparison.caveats.push(idle_tests_caveat(&tests));
        }
        Ok(Some(comparison))
    }

    async fn changed_tests(&self, context: &Context, range: &Range) -> Result<ChangedTests, Abort> {
        let repo = self.repository()?;
        let changed = repo.changed(range).await?;
        let changed_count = changed.len();
        let mut files = Vec::new();
        for file in context.guard.tests_among(changed) {
            if let Some(manifest) = Manifest::of(&file) {
                let old = repo
                    .read(&range.from, &file, MAX_FILE_BYTES as usize)
                    .await?;
                let new = repo.read(&range.to, &file, MAX_FILE_BYTES as usize).await?;
                if !manifest.test_settings_differ(old.as_deref(), new.as_deref()) {
                    continue;
                }
            }
            files.push(file);
        }
        Ok(ChangedTests {
            are_whole_change: files.len() == changed_count,
            files,
        })
    }

    async fn are_new_tests_idle(
        &self,
        context: &Context,
        change: &CheckedChange<'_>,
        tests: &ChangedTests,
        with_new_tests: &TreeId,
    ) -> Result<bool, Abort> {
        // A new script in a manifest, say, is not meant to fail on the old code.
        if tests.files.iter().all(|file| Manifest::of(file).is_some()) {
            return Ok(false);
        }
        // The old code with the new tests is then the very commit that has passed.
        if tests.are_whole_change {
            return Ok(true);
        }
        let outcome = self.run_mixed(context, change, TestVersion::New, with_new_tests);
        Ok(matches!(outcome.await?, Some(CheckOutcome::Passed)))
    }

    /// Runs the check on `tree`, which has these tests and the other side's code. None if it is not
    /// run, because it is blank for those tests or stands in a mock.
    async fn run_mixed(
        &self,
        context: &Context,
        change: &CheckedChange<'_>,
        tests: TestVersion,
        tree: &TreeId,
    ) -> Result<Option<CheckOutcome>, Abort> {
        let commit = self
            .commit_mixed(context, tests, tree, &change.range.from)
            .await?;
        let mut context = context.clone();
        if tests == TestVersion::Old {
            context = context.with_variable(OLD_TESTS_VARIABLE, true.into());
        }
        let request = CheckRequest {
            name: CheckName::Tests(tests),
            round: change.round,
            holder: change.holder,
            location: match change.holder {
                Some(_) => CallLocation::Pooled,
                None => CallLocation::Clean,
            },
            ..CheckRequest::of(&commit, change.timeouts)
        };
        let report = self
            .run_check_if_any(&context, change.check, request)
            .await?;
        Ok(report.map(|report| report.outcome))
    }

    async fn commit_mixed(
        &self,
        context: &Context,
        tests: TestVersion,
        tree: &TreeId,
        parent: &CommitId,
    ) -> Result<CommitId, Abort> {
        let commit = async || {
            let message = match tests {
                TestVersion::Old => "The new code, with the old tests",
                TestVersion::New => "The old code, with the new tests",
            };
            let commit = self.history()?.commit(tree, &[parent], message).await?;
            self.keep_commit("tests", &commit).await?;
            Ok(commit)
        };
        let step = StepKey::mixed_commit(context.step_owner(), tree);
        Ok(self.run_step(step, commit).await?)
    }
}

fn note_old_tests(
    comparison: &mut TestComparison,
    outcome: Option<CheckOutcome>,
    tests: &ChangedTests,
) {
    let Some(how) = outcome.as_ref().and_then(how_it_failed) else {
        return;
    };
    if let Some(CheckOutcome::Failed(failed, _)) = outcome {
        comparison.old_tests_output = text::tail(&failed.output, MAX_OUTPUT_BYTES).to_owned();
    }
    let text = format!(
        "the old tests do not pass on the new code ({how}), so see whether it was right to change {}",
        text::list(&tests.files, MAX_NAMED_FILES)
    );
    let caveat = Caveat::new(CaveatKind::OldTestsFail, text);
    comparison.caveats.push(caveat);
}

/// None if the check has passed.
fn how_it_failed(outcome: &CheckOutcome) -> Option<String> {
    let how = match outcome {
        CheckOutcome::Passed => return None,
        CheckOutcome::NotRun(why) => why.clone(),
        CheckOutcome::Failed(failed, _) => format!("the check {}", failed.how),
    };
    Some(text::headline(&how, 200))
}

fn idle_tests_caveat(tests: &ChangedTests) -> Caveat {
    let files = text::list(&tests.files, MAX_NAMED_FILES);
    let text = if tests.are_whole_change {
        format!("only tests were changed, and they pass on the code as it was: {files}")
    } else {
        format!(
            "the new tests pass without the rest of the change, so they do not test it: {files}"
        )
    };
    Caveat::new(CaveatKind::NewTestsIdle, text)
}
