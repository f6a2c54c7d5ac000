//! Builds the request for one call of a turn: its starting commit, its session and its prompt.

use super::next_model::calls_to;
use super::turn::{Purpose, Turn};
use crate::engine::Engine;
use crate::engine::context::Context;
use crate::model::{FailureKind, Model, Outcome, Request, Role, Session, StepKey, Transport, Work};
use crate::prompts;
use crate::store::CallState;

impl Engine<'_> {
    /// The turn's calls whose work the next call to `model` goes on from, in order. `failed` are
    /// the calls that count as the turn's failures.
    ///
    /// An interrupted call is no failure, but its work is kept. If it was the turn's last, that
    /// holds even for another model, as after `resume --agent`.
    pub(super) fn calls_to_go_on_from(
        &self,
        step: &StepKey,
        failed: &[CallState],
        model: &Model,
    ) -> Vec<CallState> {
        let mut calls: Vec<CallState> = calls_to(failed, model).into_iter().cloned().collect();
        let state = self.journal.state();
        let ids = state.calls_by_step.get(step).into_iter().flatten();
        let all = ids.filter_map(|id| state.calls.get(id));
        let have_run: Vec<_> = all.filter(|call| call.has_run()).collect();
        for (index, call) in have_run.iter().enumerate() {
            let is_last = index + 1 == have_run.len();
            if call.was_interrupted() && (is_last || call.request.work.model() == Some(model)) {
                calls.push(CallState::clone(call));
            }
        }
        calls.sort_by_key(|call| call.id);
        calls
    }

    /// `earlier_calls` come from [`calls_to_go_on_from`](Self::calls_to_go_on_from).
    ///
    /// Another try on a model goes on from that model's own files and session. A model that is new
    /// to the turn starts where the turn did.
    pub(super) fn agent_request(
        &self,
        context: &Context,
        turn: &Turn,
        model: &Model,
        earlier_calls: &[CallState],
    ) -> Request {
        let last_call = earlier_calls.last();
        let last_outcome = last_call.and_then(|call| call.outcome.as_deref());
        let mut commits = earlier_calls.iter().filter_map(CallState::commit);
        let start = commits.next_back().or(turn.start);
        let has_lost_session =
            |call: &CallState| call.failure_kind() == Some(FailureKind::ConversationGone);
        let session = if earlier_calls.iter().any(has_lost_session) {
            None
        } else {
            let own_session = last_call
                .filter(|call| call.request.work.model() == Some(model))
                .and_then(|call| call.outcome.as_ref()?.session.as_ref())
                .filter(|session| session.is_on(context.calls.queue.as_deref()));
            own_session.or_else(|| self.resumable_session(context, turn, model, earlier_calls))
        };

        let mut prompt = turn.prompt.to_owned();
        if start != turn.start || earlier_calls.iter().any(CallState::was_interrupted) {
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
        earlier_calls: &[CallState],
    ) -> Option<&'t Session> {
        let conversation = turn.conversation?;
        let session = conversation.session.as_ref()?;
        let harness = self.plan.harnesses.get(&model.harness)?;
        let transport = turn.agent.transport.unwrap_or(harness.transport);
        let can_resume = conversation.model.harness == model.harness
            && session.is_on(context.calls.queue.as_deref())
            && (conversation.access == turn.agent.access || !harness.keeps_first_access())
            && transport != Transport::Tmux;
        (can_resume && !self.has_later_turns(context, session, earlier_calls)).then_some(session)
    }

    /// Whether other calls have added turns to the session, which this conversation must not see.
    fn has_later_turns(
        &self,
        context: &Context,
        session: &Session,
        earlier_calls: &[CallState],
    ) -> bool {
        use FailureKind::{Auth, Quota, Setup, Transient};

        let has_added_turn = |call: &CallState| {
            let may_have_run = call.outcome.as_ref().is_none_or(|outcome| outcome.ran);
            let never_reached_model =
                matches!(call.failure_kind(), Some(Auth | Quota | Setup | Transient));
            let is_own_failed_try = never_reached_model && call.path == context.path;
            let is_gone_on_from =
                call.was_interrupted() && earlier_calls.iter().any(|it| it.id == call.id);
            may_have_run && !is_own_failed_try && !is_gone_on_from
        };
        let state = self.journal.state();
        let later_calls = state.continuations.get(&session.call).into_iter().flatten();
        later_calls
            .filter_map(|id| state.calls.get(id))
            .any(has_added_turn)
    }
}
