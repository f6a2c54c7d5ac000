//! Finds out whether one of a swarm's tasks has weakened the tests of an earlier one.
//!
//! Those tests are not in the commit that the swarm started from, so comparing the swarm's result
//! with that commit cannot show it.

use std::collections::HashSet;

use super::{CheckedChange, MAX_NAMED_FILES, how_it_failed};
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::model::{Caveat, CaveatKind, Range, TestVersion};

/// The work of one attempt that has merged.
pub struct MergedWork {
    /// Names the attempt's task in a sentence.
    pub author: String,
    /// From the swarm's commit that the work was built on, to the worker's last commit.
    pub range: Range,
}

impl Engine<'_> {
    /// Checks the swarm's result once for each task that changed an earlier task's tests, with those
    /// tests put back. It stops at the first failure.
    pub(in crate::engine) async fn compare_tests_between_tasks(
        &self,
        context: &Context,
        swarms_change: &CheckedChange<'_>,
        merged: &[MergedWork],
    ) -> Result<Option<Caveat>, Abort> {
        if context.guard.tests.is_empty() {
            return Ok(None);
        }
        let Range { from, to } = &swarms_change.range;
        for work in merged.iter().filter(|work| work.range.from != *from) {
            let mut files = self.changed_tests(context, &work.range).await?.files;
            if files.is_empty() {
                continue;
            }
            let before_work = Range {
                from: from.clone(),
                to: work.range.from.clone(),
            };
            let of_earlier_tasks = self.changed_tests(context, &before_work).await?.files;
            files.retain(|file| of_earlier_tasks.contains(file));
            if files.is_empty() {
                continue;
            }
            let paths = HashSet::from_iter(files.clone());
            let repo = self.repository()?;
            let tree = repo.tree_with_files_of(to, &before_work.to, &paths).await?;
            let outcome = self.run_mixed(context, swarms_change, TestVersion::Old, &tree);
            if let Some(how) = outcome.await?.as_ref().and_then(how_it_failed) {
                let text = format!(
                    "the tests of an earlier task do not pass on the new code ({how}), \
                     so see whether it was right for {} to change {}",
                    work.author,
                    text::list(&files, MAX_NAMED_FILES)
                );
                return Ok(Some(Caveat::new(CaveatKind::OldTestsFail, text)));
            }
        }
        Ok(None)
    }
}
