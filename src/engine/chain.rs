//! Gets one turn of a conversation answered, going down an agent's chain until a model answers.

use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::context::Context;
use super::seating::Seating;
use super::{Engine, Halt};
use crate::compile::plan::{Agent, Timeouts};
use crate::digest::Digest;
use crate::git::{CommitId, Range};
use crate::harness::{Failure, FailureKind, Model};
use crate::runner::{CallId, Keep, Outcome, Request, Role, Session, Work};
use crate::store::{CallState, Conversation, Event, Exchange};
use crate::workflow::agent::Transport;
use crate::{prompts, text};

/// The waits before the second and the third try after a transient failure.
const BACKOFFS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// Copies of a CLI that contend for its own database get through by spreading out, which may take more tries.
const CONTENDED_TRIES: usize = 10;
/// A limit that comes straight back after each reset must not use up the budget.
const MAX_LIMITS_HIT: usize = 10;
const LOOK_FOR_RESET_EVERY: Duration = Duration::from_millis(200);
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
    /// The panel that it sits on, and its place there.
    pub seat: Option<(&'a Seating<'a>, usize)>,
    /// Only the model that has the conversation will do, and only now.
    pub is_pinned: bool,
    /// Models that this seat has already had, and why each gave no answer.
    pub spent: &'a [(Model, Failure)],
    pub prompt: &'a str,
    /// Stands for the prompt in the step's key, so that a release with other wording repeats no call.
    pub gist: &'a Digest,
    pub conversation: Option<&'a Conversation>,
    /// The call whose work this turn is about, if it is not in the same conversation.
    pub about: Option<CallId>,
    pub start: Option<&'a CommitId>,
    pub keep: Keep,
    pub timeouts: Timeouts,
    pub holder: &'a str,
    pub attached_diff: Option<&'a Range>,
    pub is_follow_up: bool,
}

pub struct Reply {
    pub outcome: Rc<Outcome>,
    pub conversation: Conversation,
    /// The models that failed before this one answered.
    pub passed_over: Vec<(Model, Failure)>,
}

/// No model answered.
pub struct Silence {
    pub model: Model,
    pub error: String,
    pub last: Option<Rc<Outcome>>,
    pub is_hopeless: bool,
    /// They would not answer any other prompt either.
    pub is_breakdown: bool,
}

fn failure_of(call: &CallState) -> Option<&Failure> {
    call.outcome.as_ref()?.failure.as_ref()
}

impl Engine<'_> {
    fn obstacle(&self, context: &Context, model: &Model) -> Option<Failure> {
        self.runner.obstacle(model, context.queue.as_deref())
    }

    /// The models that `auto` may be, in order: the healthy ones, or else those that are only cooling down.
    pub(super) fn available(&self, context: &Context) -> Vec<&Model> {
        let with_obstacle = |kind| {
            let all = self.plan.harnesses.auto.iter();
            all.filter(|model| self.obstacle(context, model).map(|obstacle| obstacle.kind) == kind)
                .collect::<Vec<_>>()
        };
        Some(with_obstacle(None))
            .filter(|healthy| !healthy.is_empty())
            .unwrap_or_else(|| with_obstacle(Some(FailureKind::Quota)))
    }

    /// What comes next follows from the calls on record alone, so a resume, even with another chain, pays for none twice.
    pub(super) async fn take_turn(
        &self,
        context: &Context,
        turn: Turn<'_>,
    ) -> Result<Result<Reply, Silence>, Halt> {
        let after = (
            turn.conversation.map(|conversation| conversation.last_call),
            turn.about,
        );
        let step = context.step(
            &turn.name,
            &(
                context.files(turn.start),
                turn.gist,
                &context.env,
                turn.agent.identity(),
                after,
            ),
        );
        loop {
            let attempts = self.attempts(context, &step).await?;
            if let Some(reply) = reply_of(&turn, &attempts) {
                return Ok(Ok(reply));
            }
            let Some(model) = self.next_model(context, &turn, &attempts).await? else {
                return Ok(Err(silence(&turn, &attempts)));
            };
            let before = attempts.last().and_then(model_and_failure);
            let before = before.or(turn.spent.last().map(|(model, failure)| (model, failure)));
            if let Some((from, why)) = before.filter(|(from, _)| **from != model) {
                self.control.may_go_on()?;
                let (path, from, to) = (context.path.clone(), from.clone(), model.clone());
                self.record(Event::ModelSwapped {
                    path,
                    from,
                    to,
                    why: why.kind.to_string(),
                })?;
            }
            let mut request =
                self.agent_request(context, &turn, &model, &tries_of(&attempts, &model));
            request.is_follow_up |= before.is_some();
            self.make_call(context, &step, request).await?;
        }
    }

    /// A model that is new to the turn is chosen without waiting, so no other seat can take it meanwhile.
    async fn next_model(
        &self,
        context: &Context,
        turn: &Turn<'_>,
        attempts: &[CallState],
    ) -> Result<Option<Model>, Halt> {
        let last = attempts.last().and_then(model_and_failure);
        if let Some((model, failure)) = last {
            if matches!(
                failure.kind,
                FailureKind::Workspace | FailureKind::WorkspaceSetup | FailureKind::Cancelled
            ) {
                return Ok(None);
            }
            if let Some(backoff) = backoff(&tries_of(attempts, model)) {
                return self
                    .control
                    .back_off(backoff)
                    .await
                    .map(|()| Some(model.clone()));
            }
        }
        if turn.is_pinned {
            return Ok(turn.chain.first().filter(|_| attempts.is_empty()).cloned());
        }
        // `auto` is whichever harness is healthy, so it moves on from one that has just run out.
        let has_run_out = turn.agent.has_auto()
            && attempts
                .iter()
                .any(|call| call.failure_kind() == Some(FailureKind::Quota));
        let healthy = if has_run_out {
            self.available(context).into_iter().cloned().collect()
        } else {
            Vec::new()
        };
        let is_new = |model: &Model| {
            tries_of(attempts, model).is_empty()
                && turn.spent.iter().all(|(spent, _)| spent != model)
        };
        let next = match turn.seat {
            Some((seating, seat)) => {
                let first = turn.chain.first().cloned().filter(is_new);
                first.or_else(|| {
                    self.fallbacks(context, seating, seat, healthy)
                        .into_iter()
                        .find(is_new)
                })
            }
            None => turn.chain.iter().cloned().chain(healthy).find(is_new),
        };
        if next.is_some() {
            Ok(next)
        } else {
            self.wait_for_reset(context, turn, attempts).await
        }
    }

    /// When all that could answer are cooling down, waits for the first to reset. It holds no slot meanwhile.
    async fn wait_for_reset(
        &self,
        context: &Context,
        turn: &Turn<'_>,
        attempts: &[CallState],
    ) -> Result<Option<Model>, Halt> {
        let failures = last_failures(attempts);
        let is_cooling =
            |failure: &Failure| failure.kind == FailureKind::Quota && failure.resets_at.is_some();
        let cooling: Vec<_> = failures
            .iter()
            .filter(|(_, failure)| is_cooling(failure))
            .map(|(model, _)| model)
            .collect();
        let could_answer = |failure: &Failure| {
            !is_cooling(failure) && !matches!(failure.kind, FailureKind::Setup | FailureKind::Auth)
        };
        let began = attempts
            .iter()
            .find(|call| failure_of(call).is_some_and(is_cooling))
            .and_then(|call| call.ended_at);
        let patience = self
            .journal
            .state()
            .recipe
            .wait_for_reset
            .unwrap_or(turn.timeouts.wait_for_reset);
        let Some(deadline) = began
            .and_then(|began| began.checked_add(patience).ok())
            .filter(|_| !failures.values().any(could_answer))
        else {
            return Ok(None);
        };
        let limits_hit = attempts
            .iter()
            .filter(|call| failure_of(call).is_some_and(is_cooling) && call.started_at.is_some())
            .count();
        if limits_hit >= MAX_LIMITS_HIT
            || attempts
                .last()
                .and_then(|call| call.ended_at)
                .is_some_and(|ended| ended > deadline)
        {
            return Ok(None);
        }
        let mut is_told = false;
        loop {
            let resets = cooling.iter().map(|model| {
                (
                    self.obstacle(context, model)
                        .and_then(|obstacle| obstacle.resets_at),
                    *model,
                )
            });
            let is_moot = turn
                .seat
                .is_some_and(|(seating, _)| seating.rules.is_decided(&seating.said.borrow()));
            match resets.min_by_key(|(reset, _)| *reset) {
                Some((None, model)) if !is_moot && !patience.is_zero() => {
                    return Ok(Some(model.clone()));
                }
                Some((Some(reset), model)) if !is_moot && reset <= deadline => {
                    if !std::mem::replace(&mut is_told, true) {
                        let message = format!(
                            "`{}` is waiting for {model} to reset, at {}",
                            context.path.public(),
                            text::local_time(reset)
                        );
                        self.record(Event::Notice { message })?;
                    }
                    self.control.back_off(LOOK_FOR_RESET_EVERY).await?;
                }
                _ => return Ok(None),
            }
        }
    }

    /// The agent's chain with `auto` as `choice`, or as the first that is installed.
    pub(super) fn resolve_chain(
        &self,
        context: &Context,
        agent: &Agent,
        choice: Option<&Model>,
    ) -> Vec<Model> {
        let resolve = |model: &Model| match model.is_auto() {
            true => {
                let chosen = choice
                    .or_else(|| self.available(context).first().copied())
                    .or(self.plan.harnesses.auto.first())?;
                Some(Model {
                    effort: model.effort.clone().or(chosen.effort.clone()),
                    ..chosen.clone()
                })
            }
            false => Some(model.clone()),
        };
        agent.chain.iter().filter_map(resolve).collect()
    }

    /// Another try on the same model goes on from its own files and session. Another model starts where the turn did.
    fn agent_request(
        &self,
        context: &Context,
        turn: &Turn,
        model: &Model,
        tries: &[&CallState],
    ) -> Request {
        let before = tries.last().and_then(|call| call.outcome.as_deref());
        let start = before
            .and_then(|outcome| outcome.commit.as_ref())
            .or(turn.start);
        let is_gone = tries
            .iter()
            .any(|call| call.failure_kind() == Some(FailureKind::ConversationGone));
        let session = match before.and_then(|outcome| outcome.session.as_ref()) {
            _ if is_gone => None,
            Some(session) => Some(session),
            None => turn
                .conversation
                .and_then(|conversation| self.resumable(context, conversation, turn, model)),
        };
        let mut prompt = if start == turn.start {
            turn.prompt.to_owned()
        } else {
            prompts::after_unfinished_work(turn.prompt)
        };
        if let (Some(conversation), None) = (turn.conversation, session) {
            prompt = prompts::with_recap(&conversation.exchanges, &prompt);
        }
        let (model, access, session, attached_diff) = (
            model.clone(),
            turn.agent.access,
            session.cloned(),
            turn.attached_diff.cloned(),
        );
        let request = context.request(
            turn.role,
            Work::Agent {
                model,
                access,
                transport: turn.agent.transport,
                prompt,
                session,
                attached_diff,
            },
            start,
            turn.timeouts.for_agent(),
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
        let harness = self
            .plan
            .harnesses
            .get(&model.harness)
            .filter(|_| conversation.model.harness == model.harness)?;
        let session = conversation
            .session
            .as_ref()
            .filter(|session| session.is_on(context.queue.as_deref()))
            .filter(|_| !harness.fixes_access() || conversation.access == turn.agent.access)?;
        if turn.agent.transport.unwrap_or(harness.transport) == Transport::Tmux {
            return None;
        }
        let state = self.journal.state();
        let adds_a_turn = |call: &CallState| {
            let was_refused = matches!(
                call.failure_kind(),
                Some(
                    FailureKind::Auth
                        | FailureKind::Quota
                        | FailureKind::Setup
                        | FailureKind::Transient
                )
            );
            call.outcome.as_ref().is_none_or(|outcome| outcome.ran)
                && !(was_refused && call.path == context.path)
        };
        let mut later = state
            .continuations
            .get(&session.call)
            .into_iter()
            .flatten()
            .filter_map(|id| state.calls.get(id));
        (!later.any(adds_a_turn)).then_some(session)
    }
}

fn reply_of(turn: &Turn, attempts: &[CallState]) -> Option<Reply> {
    let call = attempts.last()?;
    let outcome = call
        .outcome
        .clone()
        .filter(|outcome| outcome.failure.is_none())?;
    let mut exchanges = turn
        .conversation
        .map(|conversation| conversation.exchanges.clone())
        .unwrap_or_default();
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
        passed_over: last_failures(attempts).into_iter().collect(),
        conversation: Conversation {
            exchanges,
            last_call: call.id,
            model,
            access: turn.agent.access,
            session,
        },
    })
}

fn model_and_failure(call: &CallState) -> Option<(&Model, &Failure)> {
    call.request.work.model().zip(failure_of(call))
}

fn tries_of<'a>(attempts: &'a [CallState], model: &Model) -> Vec<&'a CallState> {
    attempts
        .iter()
        .filter(|call| call.request.work.model() == Some(model))
        .collect()
}

/// How long to wait before another try on the same model, if it gets one.
fn backoff(tries: &[&CallState]) -> Option<Duration> {
    let (call, failure) = tries
        .last()
        .and_then(|call| Some((call, failure_of(call)?)))?;
    let earlier = tries
        .iter()
        .rev()
        .skip(1)
        .take_while(|call| call.failure_kind() == Some(FailureKind::Transient))
        .count();
    let backoff = match failure.kind {
        FailureKind::ConversationGone => {
            return call.request.work.session().map(|_| Duration::ZERO);
        }
        FailureKind::Transient if failure.is_contention() && earlier + 1 < CONTENDED_TRIES => {
            return Some(BACKOFFS[0].mul_f64(fastrand::f64() * (earlier + 2) as f64));
        }
        FailureKind::Transient => BACKOFFS.get(earlier)?.mul_f64(1.0 + fastrand::f64() / 4.0),
        _ => return None,
    };
    let retry_after = failure.resets_at.map(|reset| {
        Duration::try_from(reset.duration_since(Timestamp::now())).unwrap_or_default()
    });
    Some(retry_after.unwrap_or(backoff))
}

fn last_failures(attempts: &[CallState]) -> IndexMap<Model, Failure> {
    attempts
        .iter()
        .filter_map(model_and_failure)
        .map(|(model, failure)| (model.clone(), failure.clone()))
        .collect()
}

fn silence(turn: &Turn, attempts: &[CallState]) -> Silence {
    let failures: IndexMap<_, _> = turn
        .spent
        .iter()
        .cloned()
        .chain(last_failures(attempts))
        .collect();
    let describe = |(model, failure): (&Model, &Failure)| match failure.kind {
        FailureKind::Workspace | FailureKind::WorkspaceSetup => failure.to_string(),
        _ => format!("{model}: {failure}"),
    };
    let errors: Vec<_> = failures.iter().map(describe).collect();
    let is = |kind| move |failure: &Failure| failure.kind == kind;
    Silence {
        model: failures
            .keys()
            .last()
            .or(turn.chain.first())
            .cloned()
            .unwrap_or_else(Model::auto),
        error: if errors.is_empty() {
            "there is no model to ask".to_owned()
        } else {
            errors.join(";\n")
        },
        last: attempts
            .iter()
            .rev()
            .filter_map(|call| call.outcome.clone())
            .find(|outcome| outcome.ran),
        is_breakdown: failures.values().all(|failure| {
            use FailureKind::{Auth, Quota, Setup, WorkspaceSetup};
            matches!(failure.kind, Setup | Auth | Quota | WorkspaceSetup)
        }),
        is_hopeless: failures.values().all(is(FailureKind::Setup))
            || failures.values().any(is(FailureKind::Cancelled)),
    }
}
