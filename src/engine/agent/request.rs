//! Builds the request for one call of a turn: its starting commit, its session and its prompt.

use super::turn::{Purpose, Turn};
use crate::engine::Engine;
use crate::engine::context::Context;
use crate::model::{FailureKind, Model, Outcome, Request, Role, Session, Transport, Work};
use crate::prompts;
use crate::store::CallState;

impl Engine<'_> {
    /// `earlier_calls` are the turn's earlier calls to this model.
    ///
    /// Another try on a model goes on from that model's own files and session. A model that is new
    /// to the turn starts where the turn did.
    pub(super) fn agent_request(
        &self,
        context: &Context,
        turn: &Turn,
        model: &Model,
        earlier_calls: &[&CallState],
    ) -> Request {
        let last_outcome = earlier_calls
            .last()
            .and_then(|call| call.outcome.as_deref());
        let start = last_outcome
            .and_then(|it| it.commit.as_ref())
            .or(turn.start);
        let has_lost_session =
            |call: &&CallState| call.failure_kind() == Some(FailureKind::ConversationGone);
        let session = if earlier_calls.iter().any(has_lost_session) {
            None
        } else {
            let own_session = last_outcome.and_then(|outcome| outcome.session.as_ref());
            own_session.or_else(|| self.resumable_session(context, turn, model))
        };

        let mut prompt = turn.prompt.to_owned();
        if start != turn.start {
            prompt = prompts::after_unfinished_work(&prompt);
        }
        if let Some(Outcome {
            refusal: Some(why),
            abandoned: Some(abandoned),
            ..
        }) = last_outcome
        {
            prompt = prompts::after_refusal(why, abandoned.as_str(), &prompt);
        }
        if session.is_none()
            && let Some(conversation) = turn.conversation
        {
            let mut exchanges = conversation.exchanges.clone();
            for exchange in &mut exchanges {
                exchange.reply = self.mask(&exchange.reply);
            }
            prompt = prompts::with_recap(&exchanges, &prompt);
        }

        let (role, attached_diff) = match &turn.purpose {
            Purpose::Author(author) => (author.role, None),
            Purpose::Reviewer(reviewer) => (Role::Reviewer, reviewer.input.attached_diff.clone()),
        };
        let work = Work::Agent {
            model: model.clone(),
            access: turn.agent.access,
            transport: turn.agent.transport,
            prompt,
            session: session.cloned(),
            attached_diff,
        };
        let mut request = context.request(role, work, start, turn.timeouts.for_agent());
        request.round = turn.round;
        request.holder = Some(turn.holder.to_owned());
        request.is_follow_up |= turn.is_follow_up;
        match &turn.purpose {
            Purpose::Author(author) => {
                request.keep = author.keep.clone();
                request.own_work_since = author.own_work_since.cloned();
                request.lists_leftovers = author.lists_leftovers;
            }
            Purpose::Reviewer(reviewer) => request.review_base = reviewer.input.base.clone(),
        }
        request
    }

    /// The session in which the CLI has saved the turn's conversation, if `model` can continue it.
    fn resumable_session<'t>(
        &self,
        context: &Context,
        turn: &Turn<'t>,
        model: &Model,
    ) -> Option<&'t Session> {
        let conversation = turn.conversation?;
        let session = conversation.session.as_ref()?;
        let harness = self.plan.harnesses.get(&model.harness)?;
        let transport = turn.agent.transport.unwrap_or(harness.transport);
        let can_resume = conversation.model.harness == model.harness
            && session.is_on(context.calls.queue.as_deref())
            && (conversation.access == turn.agent.access || !harness.keeps_first_access())
            && transport != Transport::Tmux;
        (can_resume && !self.has_later_turns(context, session)).then_some(session)
    }

    /// Whether other calls have added turns to the session, which this conversation must not see.
    fn has_later_turns(&self, context: &Context, session: &Session) -> bool {
        use FailureKind::{Auth, Quota, Setup, Transient};

        let has_added_turn = |call: &CallState| {
            let may_have_run = call.outcome.as_ref().is_none_or(|outcome| outcome.ran);
            let never_reached_model =
                matches!(call.failure_kind(), Some(Auth | Quota | Setup | Transient));
            let is_own_failed_try = never_reached_model && call.path == context.path;
            may_have_run && !is_own_failed_try
        };
        let state = self.journal.state();
        let later_calls = state.continuations.get(&session.call).into_iter().flatten();
        later_calls
            .filter_map(|id| state.calls.get(id))
            .any(has_added_turn)
    }
}
