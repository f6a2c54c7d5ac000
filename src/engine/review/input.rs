//! What a panel is given to review.

use super::panel::Submission;
use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::harness::decode::MAX_OUTPUT_BYTES;
use crate::language::plan::Review;
use crate::model::{
    Caveat, CommitId, CommitOrTree, NoteId, Range, ReviewRangeInputs, StepKey, digests,
};
use crate::prompts::{self, Brief};

/// The longest diff that goes into a prompt, which is about 25,000 tokens. A longer one is handed
/// over as a file.
const MAX_DIFF_BYTES: usize = 100_000;
const SHOWN_OF_LONG_DIFF_BYTES: usize = 30_000;
const MAX_REPLY_BYTES: usize = 200_000;
const MAX_LISTED_FILES: usize = 300;
const MAX_OWN_EDITS_BYTES: usize = 20_000;

pub struct ReviewInput {
    pub prompt: String,
    /// The review's own `prompt` and `subject`.
    pub workflows_text: String,
    /// Digest of what the prompt asks, apart from flow's own wording.
    pub prompt_digest: Digest,
    /// All the text that came from the author, who could have planted a verdict in it.
    pub material: String,
    /// The change, if its diff is too long for the prompt.
    pub attached_diff: Option<Range<CommitOrTree>>,
    /// Where the change under review begins.
    pub base: Option<CommitOrTree>,
    /// The notes that are for the panel itself.
    pub notes: Vec<NoteId>,
}

/// The change under review. It is empty for a review of a `subject`.
#[derive(Default)]
struct Change {
    range: Option<Range<CommitOrTree>>,
    diff: String,
    /// The changed files. They are looked up only for a long diff, or for `skip_paths`.
    files: Vec<String>,
}

impl Change {
    fn is_too_long(&self) -> bool {
        self.diff.len() > MAX_DIFF_BYTES
    }

    fn diff_for_prompt(&self) -> &str {
        if self.is_too_long() {
            text::head(&self.diff, SHOWN_OF_LONG_DIFF_BYTES)
        } else {
            self.diff.trim_end_matches('\n')
        }
    }

    fn is_skipped_by(&self, review: &Review) -> bool {
        !self.files.is_empty()
            && self
                .files
                .iter()
                .all(|file| review.skip_paths.is_match(file))
    }
}

fn nothing_to_review(why: &str) -> Abort {
    Abort::Fail(format!("there is nothing to review: {why}"))
}

impl Engine<'_> {
    /// None for a change that `skip_paths` lets through.
    pub(super) async fn review_input(
        &self,
        context: &Context,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Result<Option<ReviewInput>, Abort> {
        let commit = submission.commit;
        let subject = self
            .render_optional(context, review.subject.as_ref(), commit)
            .await?;
        let subject = subject.as_deref();
        let change = match subject {
            Some(subject) if subject.trim().is_empty() => {
                return Err(nothing_to_review("`subject` is empty"));
            }
            Some(_) => Change::default(),
            None => self.change_to_review(context, review, submission).await?,
        };
        if change.is_skipped_by(review) {
            return Ok(None);
        }
        let author = submission.author.as_ref();
        if author.is_none() && subject.is_none() && change.diff.is_empty() {
            return Err(nothing_to_review(match review.since {
                Some(_) => "no commit has changed anything since the base",
                None => "no changes, and no `subject`. To review a branch, set `since`",
            }));
        }
        let reply = text::abridge(author.map_or("", |author| author.reply), MAX_REPLY_BYTES);
        let focus = self.render_prompt(context, &review.prompt, commit).await?;
        let range = change.range.as_ref();
        let comparison = author.and_then(|author| author.test_comparison);
        let test_caveats = comparison.map_or(&[][..], |comparison| &comparison.caveats);
        let own_edits = self.own_edits(context, submission, range).await?;
        let task = author.map_or("", |author| author.task).trim_end();
        let background = author.map_or("", |author| author.background).trim_end();
        let brief = Brief {
            task: match task.strip_prefix(background) {
                Some(own_task) if !background.is_empty() => own_task.trim_start(),
                _ => task,
            },
            background,
            earlier_work: author.map_or("", |author| author.earlier_work),
            guidance: self.guidance_for(&context.path, review, submission),
            block_on: review.block_on,
            reply: reply.trim_end(),
            subject,
            diff: change.diff_for_prompt(),
            diff_is_cut: change.is_too_long(),
            changed: &change.files[..change.files.len().min(MAX_LISTED_FILES)],
            has_history: range.is_some(),
            check: author.and_then(|author| author.passed_check),
            is_unconfirmed: author.is_some_and(|author| author.is_unconfirmed),
            test_caveats: test_caveats.iter().map(Caveat::message).collect(),
            old_tests_output: comparison.map_or("", |it| &it.old_tests_output),
            own_edits: &own_edits,
            edited_by_hand: {
                let edits = author.into_iter().flat_map(|author| author.hand_edits);
                text::list(edits.flat_map(|edit| &edit.changed), MAX_LISTED_FILES)
            },
            protected: match author {
                Some(_) => text::list(&context.guard.protect, MAX_LISTED_FILES),
                None => String::new(),
            },
            focus: &focus,
        };
        Ok(Some(ReviewInput {
            prompt: prompts::review(&brief, submission.earlier),
            workflows_text: [&focus, subject.unwrap_or_default()].join("\n"),
            prompt_digest: digests::with_notes(
                digests::of_review_prompt(task, subject, &focus, range),
                submission.notes,
            ),
            notes: submission.notes.to_vec(),
            material: [&*change.diff, &reply, subject.unwrap_or_default()].join("\n"),
            attached_diff: if change.is_too_long() {
                range.cloned()
            } else {
                None
            },
            base: range.map(|range| range.from.clone()),
        }))
    }

    /// The author's own edits to the files that earlier phases changed, under `guard.tests`.
    ///
    /// A diff that spans those phases shows only how such a file ended up. It would hide an edit to
    /// a test that an earlier phase put in a source file.
    async fn own_edits(
        &self,
        context: &Context,
        submission: &Submission<'_>,
        reviewed: Option<&Range<CommitOrTree>>,
    ) -> Result<String, Abort> {
        let (Some(reviewed), Some(start), Some(commit)) =
            (reviewed, submission.since, submission.commit)
        else {
            return Ok(String::new());
        };
        if context.guard.tests.is_empty() || submission.author.is_none() {
            return Ok(String::new());
        }
        let repo = self.repository()?;
        let mut files = repo.changed(&Range::between(&reviewed.from, start)).await?;
        let own = Range {
            from: start.clone(),
            to: commit.clone(),
        };
        if !files.is_empty() {
            let own_files = repo.changed(&own).await?;
            files.retain(|file| own_files.contains(file));
            files.truncate(MAX_LISTED_FILES);
        }
        if files.is_empty() {
            return Ok(String::new());
        }
        let edits = repo.diff_of_files(&own, &files, MAX_OUTPUT_BYTES).await?;
        Ok(text::abridge(&edits, MAX_OWN_EDITS_BYTES).into_owned())
    }

    async fn change_to_review(
        &self,
        context: &Context,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Result<Change, Abort> {
        let mut change = Change::default();
        let Some(history) = self.history else {
            return Ok(change);
        };
        change.range = self.range_to_review(context, review, submission).await?;
        if let Some(range) = &change.range {
            change.diff = history.diff_for_review(range, MAX_OUTPUT_BYTES).await?;
            if change.is_too_long() || !review.skip_paths.is_empty() {
                change.files = history.changed(&range.from, &range.to).await?;
            }
        }
        Ok(change)
    }

    pub(in crate::engine) async fn range_to_review(
        &self,
        context: &Context,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Result<Option<Range<CommitOrTree>>, Abort> {
        let commit = submission.commit;
        let since = self
            .render_optional(context, review.since.as_ref(), commit)
            .await?;
        let since = since.as_deref().filter(|since| !since.trim().is_empty());
        if let (None, Some(from), Some(to)) = (since, submission.since, commit) {
            return Ok(Some(Range::between(from, to)));
        }
        // Refs and uncommitted files change, so what they were is journaled.
        let inputs = ReviewRangeInputs {
            since,
            commit,
            reviewed_call: submission.reviewed_call(),
            upstream: &context.upstream,
        };
        let step = StepKey::review_range(context.step_owner(), submission.round, &inputs);
        let range = self
            .run_step(step, async || self.find_range(since, commit).await)
            .await?;
        if range.is_none()
            && let Some(since) = since
        {
            return Err(Abort::Fail(format!(
                "`since` is `{since}`, which is not a ref that shares history with this work. \
                 In a shallow clone, run `git fetch --unshallow`"
            )));
        }
        Ok(range)
    }

    /// The change that ends at `commit`, or without isolation at the files in the user's checkout.
    /// It begins where the work forked from `since`, or else at the checkout's HEAD.
    async fn find_range(
        &self,
        since: Option<&str>,
        commit: Option<&CommitId>,
    ) -> Result<Option<Range<CommitOrTree>>> {
        let repo = self.repository()?;
        let head = match commit {
            Some(commit) => Some(commit.clone()),
            None => repo.resolve("HEAD").await?,
        };
        let to = match commit {
            Some(commit) => CommitOrTree::of(commit),
            None => CommitOrTree::of(&repo.snapshot(&[]).await?),
        };
        let from = match (since, head) {
            (None, Some(head)) => CommitOrTree::of(&head),
            (None, None) => CommitOrTree::of(&repo.empty_tree().await?),
            (Some(_), None) => return Ok(None),
            (Some(since), Some(head)) => {
                let Some(other) = repo.resolve(since.trim()).await? else {
                    return Ok(None);
                };
                let Some(fork) = repo.merge_base(&other, &head).await? else {
                    return Ok(None);
                };
                CommitOrTree::of(&fork)
            }
        };
        Ok(Some(Range { from, to }))
    }
}
