//! Gets one turn of a conversation answered, going down an agent's chain until a model answers.

use std::rc::Rc;
use std::time::Duration;

use super::context::Context;
use super::{Engine, Halt};
use crate::compile::plan::{Agent, Limits};
use crate::git::{CommitId, Range};
use crate::harness::{Failure, FailureKind, Model};
use crate::runner::{CallId, Keep, Outcome, Request, Role, Session, Work};
use crate::store::{CallState, Conversation, Event, Exchange};
use crate::{prompts, text};

/// The waits before the second and the third try after a transient failure.
const BACKOFFS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// Bounds on what is kept to retell a conversation. The first exchange holds the task, and is never dropped.
const KEPT_EXCHANGES: usize = 12;
const KEPT_PROMPT_BYTES: usize = 1 << 20;
const KEPT_REPLY_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Turn<'a> {
    /// The step's name within its unit.
    pub name: String,
    pub role: Role,
    pub round: u32,
    pub agent: &'a Agent,
    /// The agent's chain, with `auto` resolved.
    pub chain: &'a [Model],
    pub prompt: &'a str,
    pub conversation: Option<&'a Conversation>,
    /// The call whose work this turn is about, if it is not in the same conversation.
    pub about: Option<CallId>,
    pub start: Option<&'a CommitId>,
    pub keep: Keep,
    pub limits: Limits,
    pub holder: &'a str,
    pub attached_diff: Option<&'a Range>,
    pub is_follow_up: bool,
}

pub struct Reply {
    pub outcome: Rc<Outcome>,
    pub conversation: Conversation,
}

/// No model answered.
pub struct Silence {
    pub model: Model,
    pub error: String,
    pub last: Option<Rc<Outcome>>,
    pub is_hopeless: bool,
}

fn failure_of(call: &CallState) -> Option<&Failure> {
    call.outcome.as_ref()?.failure.as_ref()
}

impl Engine<'_> {
    /// The models that `auto` may be, in order.
    pub(super) fn installed(&self) -> Vec<&Model> {
        self.plan.harnesses.auto.iter().filter(|model| self.runner.obstacle(&model.harness).is_none()).collect()
    }

    /// The agent's chain with `auto` as `choice`, or as the first that is installed.
    pub(super) fn resolve_chain(&self, agent: &Agent, choice: Option<&Model>) -> Vec<Model> {
        let resolve = |model: &Model| match model.is_auto() {
            true => {
                let chosen =
                    choice.or_else(|| self.installed().first().copied()).or(self.plan.harnesses.auto.first())?;
                Some(Model { effort: model.effort.clone().or(chosen.effort.clone()), ..chosen.clone() })
            }
            false => Some(model.clone()),
        };
        agent.chain.iter().filter_map(resolve).collect()
    }

    /// What comes next follows from the calls on record alone, so a resume, even with another chain, pays for none twice.
    pub(super) async fn take_turn(&self, context: &Context, turn: Turn<'_>) -> Result<Result<Reply, Silence>, Halt> {
        let after = (turn.conversation.map(|conversation| conversation.last_call), turn.about);
        let inputs =
            (context.files(turn.start), turn.prompt, &context.env, turn.agent.access, &turn.agent.written, after);
        let step = context.step(&turn.name, &inputs);
        loop {
            let attempts = self.attempts(context, &step).await?;
            let last = attempts.last();
            if let Some(reply) = last.and_then(|call| reply_of(&turn, call)) {
                return Ok(Ok(reply));
            }
            let tries_of = |model: &Model| {
                attempts.iter().filter(|call| call.request.work.model() == Some(model)).collect::<Vec<_>>()
            };
            let ends_chain = last.and_then(CallState::failure_kind).is_some_and(|kind| {
                matches!(kind, FailureKind::Workspace | FailureKind::WorkspaceSetup | FailureKind::Cancelled)
            });
            let Some(model) = turn.chain.iter().find(|model| !ends_chain && may_try(&tries_of(model))) else {
                return Ok(Err(silence(&turn, &attempts)));
            };
            let tries = tries_of(model);
            let transient: Vec<_> =
                tries.iter().filter(|call| call.failure_kind() == Some(FailureKind::Transient)).collect();
            if let Some(backoff) = transient.len().checked_sub(1).and_then(|index| BACKOFFS.get(index)) {
                self.control.back_off(backoff.mul_f64(1.0 + fastrand::f64() / 4.0)).await?;
            }
            if let Some((from, why)) =
                last.filter(|_| tries.is_empty()).and_then(|call| call.request.work.model().zip(failure_of(call)))
            {
                self.control.may_go_on()?;
                self.record(Event::ModelSwapped {
                    path: context.path.clone(),
                    from: from.clone(),
                    to: model.clone(),
                    why: why.kind.to_string(),
                })?;
            }
            let mut request = self.agent_request(context, &turn, model, &tries);
            request.is_follow_up |= last.is_some();
            self.make_call(context, &step, request).await?;
        }
    }

    /// Another try on the same model goes on from its own files and session. Another model starts where the turn did.
    fn agent_request(&self, context: &Context, turn: &Turn, model: &Model, tries: &[&CallState]) -> Request {
        let before = tries.last().and_then(|call| call.outcome.as_deref());
        let start = before.and_then(|outcome| outcome.commit.as_ref()).or(turn.start);
        let is_gone = tries.iter().any(|call| call.failure_kind() == Some(FailureKind::ConversationGone));
        let session = match before.and_then(|outcome| outcome.session.as_ref()) {
            _ if is_gone => None,
            Some(session) => Some(session),
            None => turn.conversation.and_then(|conversation| self.resumable(context, conversation, turn, model)),
        };
        let mut prompt =
            if start == turn.start { turn.prompt.to_owned() } else { prompts::after_unfinished_work(turn.prompt) };
        if let (Some(conversation), None) = (turn.conversation, session) {
            prompt = prompts::with_recap(&conversation.exchanges, &prompt);
        }
        let (model, access, session, attached_diff) =
            (model.clone(), turn.agent.access, session.cloned(), turn.attached_diff.cloned());
        let request = context.request(
            turn.role,
            Work::Agent { model, access, prompt, session, attached_diff },
            start,
            turn.limits,
        );
        let is_follow_up = request.is_follow_up || turn.is_follow_up;
        Request {
            round: turn.round,
            keep: turn.keep.clone(),
            holder: Some(turn.holder.to_owned()),
            is_follow_up,
            ..request
        }
    }

    /// The CLI's own session, unless it now holds turns that this conversation must not see.
    fn resumable<'c>(
        &self,
        context: &Context,
        conversation: &'c Conversation,
        turn: &Turn,
        model: &Model,
    ) -> Option<&'c Session> {
        let harness =
            self.plan.harnesses.get(&model.harness).filter(|_| conversation.model.harness == model.harness)?;
        let session = conversation
            .session
            .as_ref()
            .filter(|_| !harness.fixes_access() || conversation.access == turn.agent.access)?;
        let state = self.journal.state();
        let adds_a_turn = |call: &CallState| {
            let was_refused = matches!(
                call.failure_kind(),
                Some(FailureKind::Auth | FailureKind::Quota | FailureKind::Setup | FailureKind::Transient)
            );
            call.outcome.as_ref().is_none_or(|outcome| outcome.ran) && !(was_refused && call.path == context.path)
        };
        let mut later =
            state.continuations.get(&session.call).into_iter().flatten().filter_map(|id| state.calls.get(id));
        (!later.any(adds_a_turn)).then_some(session)
    }
}

fn may_try(tries: &[&CallState]) -> bool {
    let count = |kind| tries.iter().filter(|call| call.failure_kind() == Some(kind)).count();
    match tries.last().and_then(|call| Some((call.failure_kind()?, call.request.work.session()))) {
        None => true,
        Some((FailureKind::Transient, _)) => count(FailureKind::Transient) <= BACKOFFS.len(),
        Some((FailureKind::ConversationGone, session)) => session.is_some(),
        Some(_) => false,
    }
}

fn reply_of(turn: &Turn, call: &CallState) -> Option<Reply> {
    let outcome = call.outcome.clone().filter(|outcome| outcome.failure.is_none())?;
    let mut exchanges = turn.conversation.map(|conversation| conversation.exchanges.clone()).unwrap_or_default();
    if exchanges.len() >= KEPT_EXCHANGES {
        exchanges.remove(1);
    }
    exchanges.push(Exchange {
        prompt: text::abridge(turn.prompt, KEPT_PROMPT_BYTES).into_owned(),
        reply: text::abridge(&outcome.output, KEPT_REPLY_BYTES).into_owned(),
    });
    let (model, session) = (call.request.work.model()?.clone(), outcome.session.clone());
    Some(Reply {
        outcome,
        conversation: Conversation { exchanges, last_call: call.id, model, access: turn.agent.access, session },
    })
}

fn silence(turn: &Turn, attempts: &[CallState]) -> Silence {
    let mut last_failures = indexmap::IndexMap::new();
    last_failures.extend(attempts.iter().filter_map(|call| call.request.work.model().zip(failure_of(call))));
    let errors: Vec<_> = last_failures
        .iter()
        .map(|(model, failure)| {
            if matches!(failure.kind, FailureKind::Workspace | FailureKind::WorkspaceSetup) {
                failure.to_string()
            } else {
                format!("{model}: {failure}")
            }
        })
        .collect();
    let needs_a_person = |failure: &&Failure| matches!(failure.kind, FailureKind::Setup | FailureKind::Cancelled);
    Silence {
        model: last_failures.keys().last().copied().or(turn.chain.first()).cloned().unwrap_or_else(Model::auto),
        error: if errors.is_empty() { "there is no model to ask".to_owned() } else { errors.join("; ") },
        last: attempts.last().and_then(|call| call.outcome.clone()),
        is_hopeless: last_failures.values().all(needs_a_person)
            || last_failures.values().any(|failure| failure.kind == FailureKind::Cancelled),
    }
}
