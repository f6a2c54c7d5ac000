//! What a panel is given to review.

use super::context::Context;
use super::panel::Submission;
use super::{Abort, Engine};
use crate::compile::plan::Review;
use crate::digest::Digest;
use crate::git::Range;
use crate::prompts::{self, Brief};
use crate::text;

/// About 25,000 tokens. A longer diff is handed over as a file.
const MAX_DIFF_BYTES: usize = 100_000;
const SHOWN_OF_LONG_DIFF_BYTES: usize = 30_000;
const MAX_REPLY_BYTES: usize = 200_000;
const MAX_LISTED_FILES: usize = 300;

pub struct Papers {
    pub prompt: String,
    /// Stands for what the prompt asks, whatever flow's own wording of it.
    pub gist: Digest,
    /// Everything that the author could have written a verdict into.
    pub material: String,
    pub attached_diff: Option<Range>,
}

impl Engine<'_> {
    /// None for a change that needs no review.
    pub(super) async fn papers(
        &self,
        context: &Context,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Result<Option<Papers>, Abort> {
        let subject = self
            .render_optional(context, review.subject.as_ref(), submission.commit)
            .await?;
        if subject
            .as_ref()
            .is_some_and(|subject| subject.trim().is_empty())
        {
            return Err(Abort::Fail(
                "there is nothing to review: `subject` is empty".to_owned(),
            ));
        }
        let range = if subject.is_some() {
            None
        } else {
            self.range_to_review(context, review, submission).await?
        };
        let (mut diff, mut changed) = (String::new(), Vec::new());
        if let (Some(repo), Some(range)) = (self.repo, &range) {
            diff = repo
                .diff(range, crate::harness::decode::MAX_OUTPUT_BYTES)
                .await?
                .text;
            if diff.len() > MAX_DIFF_BYTES || !review.skip_paths.is_empty() {
                changed = repo.changed(range).await?;
            }
            if !changed.is_empty() && changed.iter().all(|path| review.skip_paths.is_match(path)) {
                return Ok(None);
            }
        }
        let author = submission.author.as_ref();
        if author.is_none() && subject.is_none() && diff.is_empty() {
            return Err(Abort::Fail(match review.since {
                Some(_) => "there is nothing to review: no commit has changed anything since the base".to_owned(),
                None => "there is nothing to review: no changes, and no `subject`. To review a branch, set `since`"
                    .to_owned(),
            }));
        }
        let diff_is_cut = diff.len() > MAX_DIFF_BYTES;
        let reply = text::abridge(author.map_or("", |author| author.reply), MAX_REPLY_BYTES);
        let brief = Brief {
            task: author.map_or("", |author| author.task).trim_end(),
            reply: reply.trim_end(),
            subject: subject.as_deref(),
            diff: if diff_is_cut {
                text::head(&diff, SHOWN_OF_LONG_DIFF_BYTES)
            } else {
                diff.trim_end_matches('\n')
            },
            diff_is_cut,
            changed: &changed[..changed.len().min(MAX_LISTED_FILES)],
            has_history: range.is_some(),
            check: author.and_then(|author| author.passed_check),
            focus: &self
                .render_prompt(context, &review.prompt, submission.commit)
                .await?,
        };
        let prompt = prompts::review(&brief, submission.earlier);
        let material = [&*diff, &reply, subject.as_deref().unwrap_or_default()].join("\n");
        let gist = Digest::of(&(brief.task, brief.subject, brief.focus, &range));
        Ok(Some(Papers {
            prompt,
            gist,
            material,
            attached_diff: range.filter(|_| diff_is_cut),
        }))
    }

    /// Without isolation, the uncommitted changes. None outside a repository.
    async fn range_to_review(
        &self,
        context: &Context,
        review: &Review,
        submission: &Submission<'_>,
    ) -> Result<Option<Range>, Abort> {
        let Some(repo) = self.repo else {
            return Ok(None);
        };
        let since = self
            .render_optional(context, review.since.as_ref(), submission.commit)
            .await?
            .filter(|since| !since.trim().is_empty());
        if let (None, Some(from), Some(to)) = (&since, submission.since, submission.commit) {
            return Ok(Some(Range {
                from: from.clone(),
                to: to.clone(),
            }));
        }
        let find = async || {
            let (head, to) = match submission.commit {
                Some(commit) => (Some(commit.clone()), commit.clone()),
                None => (repo.resolve("HEAD").await?, repo.snapshot(&[]).await?),
            };
            let from = match (&since, head) {
                (Some(since), Some(head)) => match repo.resolve(since.trim()).await? {
                    Some(other) => repo.merge_base(&other, &head).await?,
                    None => None,
                },
                (None, None) => Some(repo.empty_tree().await?),
                (_, head) => head,
            };
            Ok(from.map(|from| Range { from, to }))
        };
        let after = submission
            .author
            .as_ref()
            .and_then(|author| author.conversation)
            .map(|conversation| conversation.last_call);
        let step = context.step(
            &format!("round[{}]/range", submission.round),
            &(&since, submission.commit, after, &context.upstream),
        );
        match (self.step(step, find).await?, &since) {
            (None, Some(since)) => Err(Abort::Fail(format!(
                "`since` is `{since}`, which is not a ref that shares history with this work. In a shallow clone, run `git fetch --unshallow`"
            ))),
            (range, _) => Ok(range),
        }
    }
}
