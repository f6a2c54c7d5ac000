//! Answers the comments that a follow-up has dealt with, each in its thread, and each once.

use super::{Follower, PollError};
use crate::base::text;
use crate::engine::reply::blocks;
use crate::forge::markdown::{self, Mark};
use crate::forge::{self, ForgeError};
use crate::model::{Cause, CommentGroup, Event, Landing, Role, StepKey};
use crate::store::{FollowUpState, RunState};

const MAX_ANSWER_BYTES: usize = 6000;

impl Follower<'_> {
    pub(super) async fn answer_follow_ups(&self) -> Result<(), PollError> {
        let journal = self.engine.journal;
        let follow_ups = journal.state().follow_ups.clone();
        for own in follow_ups.iter().filter(|it| it.follow_up.is_from_forge()) {
            let step = StepKey::answers(&own.path);
            let is_listed = journal
                .state()
                .phases
                .iter()
                .any(|id| id == own.path.as_str());
            if !is_listed || journal.state().steps.contains_key(&step) {
                continue;
            }
            self.note_merged_base(own)?;
            match self.ask(self.post_answers(own)).await {
                // A thread may have been locked, which is no reason to stop following.
                Err(PollError::Forge(error @ ForgeError::Refused { .. }))
                    if !error.has_status(&[401]) =>
                {
                    let warning =
                        format!("{}an answer was not posted, since {error}", text::WARNING);
                    self.engine.notice_once(warning)?;
                }
                posted => posted?,
            }
            self.engine.run_step(step, async || Ok(())).await?;
        }
        Ok(())
    }

    /// Once the base has been merged in, the pull request's changes begin there.
    fn note_merged_base(&self, own: &FollowUpState) -> Result<(), PollError> {
        let mut landing = self.engine.journal.state().landing.clone();
        if let (Some(base), Some(Landing::Proposed { onto, .. })) =
            (own.follow_up.base_to_merge(), &mut landing)
            && onto.replace(base.clone()).as_ref() != Some(base)
            && let Some(landing) = landing
        {
            self.engine.record(Event::Landed { landing })?;
        }
        Ok(())
    }

    async fn post_answers(&self, own: &FollowUpState) -> forge::Result<()> {
        let groups = own.follow_up.causes.iter().filter_map(|cause| match cause {
            Cause::Comments(group) => Some(group),
            _ => None,
        });
        let groups: Vec<_> = groups.collect();
        for (index, group) in groups.iter().enumerate() {
            let about = group
                .ids
                .first()
                .map(ToString::to_string)
                .unwrap_or_default();
            let answer = self.answer_of(own, Some(index + 1));
            self.post_once(Some(group), &about, &answer).await?;
        }
        // A new commit speaks for itself, but a red check that stays red needs a word.
        if groups.is_empty() && landed_commit(&self.engine.journal.state(), own).is_none() {
            let answer = self.answer_of(own, None);
            self.post_once(None, own.path.as_str(), &answer).await?;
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
        let fact = match landed_commit(&state, own) {
            Some(commit) => format!("The change is in {commit}."),
            None => "No file was changed.".to_owned(),
        };
        let words = markdown::inert(&text::abridge(&words, MAX_ANSWER_BYTES));
        format!(
            "{words}\n\n_Written by an agent, in flow run {}. {fact}_",
            state.id
        )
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

/// The id of the commit that holds a follow-up's change on the branch. None if it changed nothing.
fn landed_commit(state: &RunState, own: &FollowUpState) -> Option<String> {
    let result = state.conclusion(&own.path)?.result.commit.as_ref()?;
    let rewrite = state.rewrites.iter().rfind(|(from, _)| from == result);
    let landed = rewrite.map_or(result, |(_, to)| to);
    (Some(landed) != own.follow_up.start.as_ref()).then(|| landed.to_string())
}
