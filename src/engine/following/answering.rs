//! Answers the comments that a follow-up has dealt with, each in its thread, and each once.

use super::{Follower, PollError};
use crate::base::text;
use crate::engine::reply::blocks;
use crate::forge::markdown::{self, Mark};
use crate::forge::{self, ForgeError};
use crate::model::{CommentGroup, Role, StepKey};
use crate::store::FollowUpState;

const MAX_ANSWER_BYTES: usize = 6000;

impl Follower<'_> {
    pub(super) async fn answer_follow_ups(&self) -> Result<(), PollError> {
        let journal = self.engine.journal;
        let follow_ups = Vec::from_iter(journal.state().landed_follow_ups().cloned());
        for own in follow_ups.iter().filter(|it| it.follow_up.is_from_forge()) {
            let step = StepKey::answers(&own.path);
            if journal.state().steps.contains_key(&step) {
                continue;
            }
            self.post_answers(own).await?;
            self.engine.run_step(step, async || Ok(())).await?;
        }
        Ok(())
    }

    async fn post_answers(&self, own: &FollowUpState) -> Result<(), PollError> {
        let groups: Vec<_> = own.follow_up.comment_groups().collect();
        for (index, group) in groups.iter().enumerate() {
            let about = group
                .ids
                .first()
                .map(ToString::to_string)
                .unwrap_or_default();
            let mut answer = self.answer_of(own, Some(index + 1));
            if group.thread.is_none() {
                answer = format!("In answer to the review by {}:\n\n{answer}", group.author);
            }
            self.post_unless_refused(Some(group), &about, &answer)
                .await?;
        }
        // A new commit speaks for itself, but a red check that stays red needs a word.
        if groups.is_empty() && self.engine.journal.state().landed_commit(own).is_none() {
            let answer = self.answer_of(own, None);
            self.post_unless_refused(None, own.path.as_str(), &answer)
                .await?;
        }
        Ok(())
    }

    /// The agent's answer to the comments with this number, or else its whole last reply. flow
    /// adds what became of the files, which a model might get wrong.
    fn answer_of(&self, own: &FollowUpState, number: Option<usize>) -> String {
        let state = self.engine.journal.state();
        let calls = state.calls.values().rev().filter(|call| {
            call.path == own.path && call.request.role == Role::Agent && call.has_succeeded()
        });
        let replies: Vec<_> = calls
            .filter_map(|it| Some(&it.outcome.as_ref()?.output))
            .collect();
        let tagged = replies
            .iter()
            .find_map(|reply| blocks::answer(reply, number?));
        let whole = || blocks::without_blocks(replies.first().map_or("", |it| it));
        let words = self.engine.mask(&tagged.map_or_else(whole, str::to_owned));
        let fact = match state.landed_commit(own) {
            Some(commit) => format!("It pushed {commit}."),
            None => "No file was changed.".to_owned(),
        };
        let words = markdown::inert(&text::abridge(&words, MAX_ANSWER_BYTES));
        format!(
            "{words}\n\n_Written by an agent, in flow run {}. {fact}_",
            state.id
        )
    }

    /// A thread may have been locked, which is no reason to stop following.
    async fn post_unless_refused(
        &self,
        group: Option<&CommentGroup>,
        about: &str,
        answer: &str,
    ) -> Result<(), PollError> {
        match self.ask(self.post_once(group, about, answer)).await {
            Err(PollError::Forge(error @ ForgeError::Refused { .. }))
                if !error.has_status(&[401]) =>
            {
                let warning = format!("{}an answer was not posted, since {error}", text::WARNING);
                Ok(self.engine.notice_once(warning)?)
            }
            posted => posted,
        }
    }

    /// An earlier engine may have posted it and died, so this looks for its mark first.
    async fn post_once(
        &self,
        group: Option<&CommentGroup>,
        about: &str,
        answer: &str,
    ) -> forge::Result<()> {
        let mark = Mark::answer(&self.engine.journal.state().id, about);
        let number = group.map_or(self.number, |group| group.pull_request);
        match group.and_then(|group| group.thread) {
            Some(id) => {
                let threads = self.forge.discussion(number).await?.threads;
                let Some(thread) = threads.iter().find(|thread| thread.id == id) else {
                    return Ok(());
                };
                if thread.comments.iter().any(|it| it.has_own_mark(&mark)) {
                    return Ok(());
                }
                self.forge
                    .reply(number, thread, &mark.put_on(answer))
                    .await?;
            }
            None => {
                let comments = self.forge.general_comments(number).await?;
                if comments.iter().any(|body| mark.is_on(body)) {
                    return Ok(());
                }
                self.forge.comment(number, &mark.put_on(answer)).await?;
            }
        }
        self.engine.journal.count_effect();
        Ok(())
    }
}
