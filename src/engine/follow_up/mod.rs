//! Runs a follow-up: one more job, for an agent whose phase has finished.
//!
//! `source` chooses that agent, and `gates` the check and the panel. `past_context` gives their
//! templates the data that they had. `landing/added_commits.rs` puts the result on the branch.

mod earlier_work;
mod gates;
mod past_context;
mod source;

use std::rc::Rc;

use super::agent::job::{Job, JobSpec, ReplyOutcome};
use super::agent::phase::FirstTurn;
use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::base::digest::Digest;
use crate::base::text;
use crate::model::task::Task;
use crate::model::{
    CommitId, Conclusion, Conflict, Conversation, Ending, FollowUp, KeepChanges, RestartCause,
    Role, UnitPath,
};
use crate::prompts::{self, FollowUpBrief};
use crate::store::FollowUpState;
use gates::caveat_for_missing_review;
pub use source::choose_source;

const MAX_SUBJECT_CHARS: usize = 72;

/// A request as a commit message. A first line that is too long for a subject goes in the body.
fn commit_message_for(request: &str) -> String {
    let subject = text::headline(request, MAX_SUBJECT_CHARS);
    if subject == request {
        subject
    } else {
        format!("{subject}\n\n{request}")
    }
}

impl Engine<'_> {
    /// Runs the latest follow-up, and lands it. No phase of the workflow runs.
    pub(super) async fn run_follow_up(
        &self,
        root: &Context,
        own: &FollowUpState,
    ) -> Result<Ending, Halt> {
        let ended = self.follow_up_unit(root, own).await?;
        let mut ending = Ending {
            commit: ended.passed_on.first().cloned(),
            ..Ending::default()
        };
        if ended.has_failed() {
            let error = ended.error_in_one_line();
            ending.reason = Some(format!("`{}` failed: {error}", own.path));
            return Ok(ending);
        }
        self.warn_of_edits_left_out(ending.commit.as_ref()).await?;
        let top = UnitPath::default();
        let context = self.with_finished_graph(root.clone(), &self.plan.graph, &top);
        // A reload may have added an output whose phase never ran, which is no fault of this work.
        let mut why_null = None;
        ending.outputs = self.evaluate_outputs(&context, &mut why_null).await?;
        if let Some(why) = why_null {
            self.notice_once(format!("{}an output is null: {why}", text::WARNING))?;
        }
        self.land_if_changed(&context, &mut ending).await?;
        Ok(ending)
    }

    async fn follow_up_unit(
        &self,
        root: &Context,
        own: &FollowUpState,
    ) -> Result<Rc<Conclusion>, Halt> {
        // Its commits may be on the branch already, so it stands even if the workflow has changed.
        let recorded = self.journal.state().conclusion(&own.path).cloned();
        if let Some(passed) = recorded.filter(|ended| !ended.has_failed()) {
            return Ok(passed);
        }
        let start = &own.follow_up.start;
        let body = async |context: &Context| Box::pin(self.make_change(context, own)).await;
        let context = root.at(own.path.clone());
        self.run_unit(context, &Digest::default(), start.as_slice(), body)
            .await
    }

    async fn make_change(
        &self,
        own_context: &Context,
        own: &FollowUpState,
    ) -> Result<Conclusion, Abort> {
        let follow_up = &own.follow_up;
        let (start, conflict) = self.files_to_start_from(own_context, follow_up).await?;
        let start = start.as_ref();
        let task = Task {
            id: own.path.to_string().replace('[', "-").replace(']', ""),
            summary: text::headline(follow_up.purpose(), MAX_SUBJECT_CHARS),
            description: follow_up.text.clone(),
            ..Task::default()
        };
        let source = self
            .past_context(own_context, &follow_up.source, &task)
            .await?;
        let writer = source.phase.first_writer().ok_or_else(|| {
            let phase = follow_up.source.public();
            Abort::Fail(format!(
                "`{phase}` no longer has an agent that may change files"
            ))
        })?;
        let past_start = self.past_start(&follow_up.source);
        let action = self.with_agent_resolved(&source.context, writer, past_start.as_ref());
        let mut action = action.await?.into_owned();
        action.output_schema = None;
        let borrowed = self
            .choose_gates(own_context, source.phase, &task, &mut action)
            .await?;

        let context = source.context.clone().with_budget(source.phase.budget);
        let earlier_work = prompts::earlier_work(&self.earlier_work(own, &source, &action).await?);
        let mut first_turn = self.first_turn_of(own, &earlier_work, action.can_ask);
        let of_conflict = conflict.as_ref().map(prompts::conflict);
        first_turn.prompt = prompts::join(of_conflict.into_iter().chain([first_turn.prompt]));
        let mut rounds = self.begin_or_resume_rounds(&context, &action, first_turn, start);
        // Rounds that a resume goes on with know whether they have resolved it.
        if rounds.head.as_ref() == start {
            rounds.conflict = conflict;
        }
        let message = Some(commit_message_for(follow_up.purpose()));
        let spec = JobSpec {
            role: Role::Agent,
            action: &action,
            timeouts: source.phase.timeouts,
            task: follow_up.text.clone(),
            start,
            keep: KeepChanges::Commit { message },
            read_reply: &|_, _| Ok(ReplyOutcome::Done(None)),
            // A comment may be a question, and a red check no fault of the work.
            may_do_nothing: follow_up.is_from_forge() && follow_up.base_to_merge().is_none(),
        };
        let mut job = Job::new(self, &context, spec, rounds);
        job.borrowed_gates = borrowed;
        job.earlier_work = earlier_work;
        let mut conclusion = job.run_to_conclusion().await?.with_commits(start);
        if !conclusion.has_failed()
            && (start.is_none() || conclusion.result.commit.as_ref() != start)
        {
            let caveats = &mut conclusion.result.caveats;
            caveats.extend(self.caveat_for_weaker_check(follow_up, &source, &action));
            caveats.extend(caveat_for_missing_review(writer, &action));
        }
        Ok(conclusion)
    }

    /// The follow-up's start, or else its merge with the base, in which the conflict is marked.
    async fn files_to_start_from(
        &self,
        context: &Context,
        follow_up: &FollowUp,
    ) -> Result<(Option<CommitId>, Option<Conflict>), Halt> {
        let (Some(start), Some(base)) = (&follow_up.start, follow_up.base_to_merge()) else {
            return Ok((follow_up.start.clone(), None));
        };
        // The merge must stay the same when a resume tries the follow-up again.
        let first_try = Context::root(false).at(context.path.clone());
        let (merged, conflict) = self.merge_with_markers(&first_try, start, base).await?;
        Ok((Some(merged), conflict))
    }

    fn first_turn_of<'f>(
        &self,
        own: &'f FollowUpState,
        earlier_work: &str,
        can_ask: bool,
    ) -> FirstTurn<'f> {
        let follow_up = &own.follow_up;
        let conversation = self.conversation_to_continue(own);
        let state = self.journal.state();
        let last_call = conversation
            .as_ref()
            .and_then(|it| state.calls.get(&it.last_call));
        let restart = state
            .latest_restart()
            .filter(|restart| last_call.is_none_or(|call| call.seq < restart.seq));
        let restart = restart.and_then(|it| it.follow_up.restart.as_ref());
        let prompt = prompts::follow_up(&FollowUpBrief {
            request: &follow_up.text,
            is_from_forge: follow_up.is_from_forge(),
            earlier_work: if conversation.is_none() {
                earlier_work
            } else {
                ""
            },
            have_files_changed: last_call.is_some_and(|call| {
                let ends = call.commit().cloned().zip(follow_up.start.clone());
                ends.is_some_and(|ends| ends.0 != ends.1 && !state.rewrites.contains(&ends))
            }),
            is_earlier_work_dropped: restart.is_some_and(|it| it.cause != RestartCause::Merged),
            can_ask,
        });
        FirstTurn {
            task: &follow_up.text,
            prompt,
            conversation,
        }
    }

    /// The source's conversation, as the latest follow-up with the same source left it.
    fn conversation_to_continue(&self, own: &FollowUpState) -> Option<Conversation> {
        let state = self.journal.state();
        let source = &own.follow_up.source;
        let earlier = state.follow_ups.iter().rfind(|earlier| {
            earlier.follow_up.source == *source && state.has_passed(&earlier.path)
        });
        let unit = match earlier {
            Some(earlier) => &earlier.path,
            None if own.follow_up.is_one_of_several => return None,
            None => source,
        };
        state.conclusion(unit)?.conversation.clone()
    }
}
