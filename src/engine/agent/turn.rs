//! Gets one turn of a conversation answered, going down an agent's chain until a model answers.

use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

use super::next_model::{self, AfterFailure, ResetWait, latest_failures, model_and_failure};
use crate::base::digest::Digest;
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::notes::takes_notes;
use crate::engine::review::input::ReviewInput;
use crate::engine::review::seating::Seating;
use crate::engine::{Engine, Halt};
use crate::language::plan::{Agent, Timeouts};
use crate::model::{
    CallId, CommitId, Conversation, Event, Exchange, Failure, FailureKind, KeepChanges, Model,
    NoteId, Outcome, Role, StepKey, TurnInputs, TurnName,
};
use crate::prompts;
use crate::store::{CallState, RunState};

/// How often a turn that waits for a usage limit looks whether it has been reset.
const RESET_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Limits on what is kept of a conversation, to be repeated to a harness that cannot resume it.
const KEPT_EXCHANGES: usize = 12;
const KEPT_PROMPT_BYTES: usize = 1 << 20;
const KEPT_REPLY_BYTES: usize = 64 << 10;

/// One prompt for an agent, to be answered by whichever of its models can.
#[derive(Clone)]
pub struct Turn<'a> {
    pub round: u32,
    pub name: TurnName,
    pub agent: &'a Agent,
    /// The models to ask, in order, with `auto` resolved.
    pub chain: &'a [Model],
    pub prompt: &'a str,
    /// The part of the prompt that the workflow wrote. A secret in it is meant for the agent, and
    /// any other is masked.
    pub workflows_text: &'a str,
    /// Digest of what the prompt asks. The step's key holds this and not the prompt.
    pub prompt_digest: &'a Digest,
    /// The conversation that the turn continues.
    pub conversation: Option<&'a Conversation>,
    pub start: Option<&'a CommitId>,
    pub timeouts: Timeouts,
    /// The name under which the turn's worktree stays reserved.
    pub holder: &'a str,
    /// Whether the turn carries on work that has begun, and so gets a slot before new work does.
    pub is_follow_up: bool,
    pub purpose: Purpose<'a>,
}

#[derive(Clone)]
pub enum Purpose<'a> {
    Author(AuthorTurn<'a>),
    Reviewer(ReviewerTurn<'a>),
}

/// What is particular to the turn of an agent that does the work.
#[derive(Clone)]
pub struct AuthorTurn<'a> {
    pub role: Role,
    pub keep: KeepChanges,
    /// The commit after which everything is this agent's own work.
    pub own_work_since: Option<&'a CommitId>,
    /// Whether to list what the worktree holds besides the commit, after the turn.
    pub lists_leftovers: bool,
}

/// What is particular to the turn of one seat of a panel.
#[derive(Clone, Copy)]
pub struct ReviewerTurn<'a> {
    pub seating: &'a Seating<'a>,
    pub seat: usize,
    pub input: &'a ReviewInput,
    /// The author's latest call. None for a phase that only reviews.
    pub reviewed_call: Option<CallId>,
    /// The models that this seat had in its earlier turns, and why each gave no verdict.
    pub ruled_out: &'a [(Model, Failure)],
}

impl<'a> Turn<'a> {
    fn reviewer(&self) -> Option<&ReviewerTurn<'a>> {
        match &self.purpose {
            Purpose::Author(_) => None,
            Purpose::Reviewer(reviewer) => Some(reviewer),
        }
    }

    fn ruled_out(&self) -> &'a [(Model, Failure)] {
        self.reviewer().map_or(&[], |reviewer| reviewer.ruled_out)
    }

    /// A reviewer's prompt holds its notes already.
    fn prompt_with_notes(&self, state: &RunState, notes: &[NoteId]) -> String {
        if notes.is_empty() || self.reviewer().is_some() {
            return self.prompt.to_owned();
        }
        prompts::with_notes(self.prompt, &state.texts_of_notes(notes))
    }

    fn step(&self, context: &Context) -> StepKey {
        let inputs = TurnInputs {
            files: context.starting_files(self.start),
            prompt_digest: self.prompt_digest,
            env: &context.calls.env,
            agent: self.agent.identity(),
            previous_call: self.conversation.map(|conversation| conversation.last_call),
            reviewed_call: self.reviewer().and_then(|reviewer| reviewer.reviewed_call),
        };
        StepKey::turn(context.step_owner(), self.round, self.name, &inputs)
    }
}

/// The answer to a turn.
pub struct Reply {
    pub outcome: Rc<Outcome>,
    /// The conversation, with this turn added.
    pub conversation: Conversation,
    /// The models that failed before one answered.
    pub failed_models: Vec<(Model, Failure)>,
}

/// The end of a turn that no model answered.
pub struct NoAnswer {
    /// The last model that was asked.
    pub model: Model,
    /// How each model failed.
    pub error: String,
    /// The outcome of the last call whose program ran.
    pub last_outcome: Option<Rc<Outcome>>,
    /// Whether another try of the phase would fail in the same way.
    pub is_permanent: bool,
    /// Whether the models would not answer any other prompt either.
    pub is_breakdown: bool,
}

impl Engine<'_> {
    pub(in crate::engine) async fn take_turn(
        &self,
        context: &Context,
        turn: Turn<'_>,
    ) -> Result<Result<Reply, NoAnswer>, Halt> {
        let prompt = self
            .journal
            .masker()
            .mask_except(turn.prompt, turn.workflows_text);
        let turn = Turn {
            prompt: &prompt,
            ..turn
        };
        let step = turn.step(context);
        loop {
            let calls = self.calls_of_step(context, &step).await?;
            if let Some(reply) = reply_of(&self.journal.state(), &turn, &calls) {
                return Ok(Ok(reply));
            }
            let Some(model) = self.next_model(context, &turn, &calls).await? else {
                return Ok(Err(no_answer(&turn, &calls)));
            };
            let last_ruled_out = turn
                .ruled_out()
                .last()
                .map(|(model, failure)| (model, failure));
            let last_failure = calls.last().and_then(model_and_failure).or(last_ruled_out);
            if let Some((failed_model, failure)) = last_failure
                && *failed_model != model
            {
                self.control.ensure_not_stopping()?;
                self.record(Event::ModelSwapped {
                    path: context.path.clone(),
                    from: failed_model.clone(),
                    to: model.clone(),
                    why: failure.kind.to_string(),
                })?;
            }
            let earlier_calls = self.calls_to_go_on_from(&step, &calls, &model);
            let notes = self.notes_of_turn(context, &turn);
            let turn = Turn {
                prompt: &turn.prompt_with_notes(&self.journal.state(), &notes),
                ..turn.clone()
            };
            let mut request = self.agent_request(context, &turn, &model, &earlier_calls);
            request.is_follow_up |= last_failure.is_some();
            self.make_call(context, &step, request, notes).await?;
        }
    }

    /// The notes that the turn's next call gives to its agent.
    fn notes_of_turn(&self, context: &Context, turn: &Turn) -> Vec<NoteId> {
        match &turn.purpose {
            Purpose::Author(author) if takes_notes(author.role) => {
                self.unheard_notes(context, turn.conversation)
            }
            Purpose::Reviewer(reviewer) if turn.conversation.is_none() => {
                reviewer.input.notes.clone()
            }
            _ => Vec::new(),
        }
    }

    /// The notes for the context's agent that its conversation lacks.
    pub(super) fn unheard_notes(
        &self,
        context: &Context,
        conversation: Option<&Conversation>,
    ) -> Vec<NoteId> {
        let heard = conversation.map_or(&[][..], |it| &it.notes);
        self.journal.state().notes_for(&context.path, heard)
    }

    /// The model to call next, after any wait that it needs. None if the turn is to go unanswered.
    ///
    /// A model that is new to the turn is chosen with no `await`, so that no other seat of a panel
    /// can take it meanwhile.
    async fn next_model(
        &self,
        context: &Context,
        turn: &Turn<'_>,
        calls: &[CallState],
    ) -> Result<Option<Model>, Halt> {
        let now = self.journal.now();
        let next = next_model::after_failure(calls, now, &mut self.random.borrow_mut());
        match next {
            AfterFailure::Explain(model) => return Ok(Some(model)),
            AfterFailure::RetryAfter(model, wait) => {
                self.control.back_off(wait).await?;
                return Ok(Some(model));
            }
            AfterFailure::GiveUp => return Ok(None),
            AfterFailure::NextModel => {}
        }
        if let TurnName::SeatAgain { .. } = turn.name {
            // Only the model that gave the unclear verdict can clear it up, and it is not waited
            // for.
            return Ok(next_model::first_untried(
                turn.chain.iter().cloned(),
                calls,
                &[],
            ));
        }
        if let Some(model) = self.untried_model(context, turn, calls) {
            return Ok(Some(model));
        }
        let asked_patience = self.journal.state().run_spec.wait_for_reset;
        let patience = asked_patience.unwrap_or(turn.timeouts.wait_for_reset);
        match next_model::reset_wait(calls, patience) {
            Some(wait) => self.wait_for_reset(context, turn, &wait, patience).await,
            None => Ok(None),
        }
    }

    fn untried_model(&self, context: &Context, turn: &Turn, calls: &[CallState]) -> Option<Model> {
        // `auto` stands for whichever harness works, so it moves on from one that has met its
        // limit.
        let has_met_limit = |call: &CallState| call.failure_kind() == Some(FailureKind::Quota);
        let mut other_auto = Vec::new();
        if turn.agent.has_auto() && calls.iter().any(has_met_limit) {
            other_auto.extend(self.auto_candidates(context).into_iter().cloned());
        }
        let first_of =
            |models: Vec<Model>| next_model::first_untried(models, calls, turn.ruled_out());
        match turn.reviewer() {
            None => first_of([turn.chain, &other_auto].concat()),
            // A seat always gets its own first model. Its others must not be another seat's.
            Some(reviewer) => first_of(Vec::from_iter(turn.chain.first().cloned())).or_else(|| {
                first_of(self.fallbacks(context, reviewer.seating, reviewer.seat, other_auto))
            }),
        }
    }

    /// Waits for the first of the models to reset, and holds no slot meanwhile. It gives None if
    /// none resets in time.
    async fn wait_for_reset(
        &self,
        context: &Context,
        turn: &Turn<'_>,
        wait: &ResetWait,
        patience: Duration,
    ) -> Result<Option<Model>, Halt> {
        let reset_of = |model: &Model| self.obstacle(context, model)?.resets_at;
        let mut has_announced = false;
        loop {
            // A seat need not wait once the other seats have decided the review.
            if turn
                .reviewer()
                .is_some_and(|reviewer| reviewer.seating.is_decided())
            {
                return Ok(None);
            }
            // A model that has reset has no time, and so comes first.
            let resets = wait.models.iter().map(|model| (reset_of(model), model));
            match resets.min_by_key(|(reset, _)| *reset) {
                Some((None, model)) if !patience.is_zero() => return Ok(Some(model.clone())),
                Some((Some(reset), model)) if reset <= wait.deadline => {
                    if !has_announced {
                        let phase = context.path.public();
                        let time = text::local_time(reset);
                        self.notice(format!(
                            "`{phase}` is waiting for {model} to reset, at {time}"
                        ))?;
                        has_announced = true;
                    }
                    self.control.back_off(RESET_POLL_INTERVAL).await?;
                }
                _ => return Ok(None),
            }
        }
    }
}

/// The reply, if the turn's latest call has succeeded.
fn reply_of(state: &RunState, turn: &Turn, calls: &[CallState]) -> Option<Reply> {
    let call = calls.last().filter(|call| call.has_succeeded())?;
    let outcome = call.outcome.clone()?;
    let (mut exchanges, mut notes) = match turn.conversation {
        Some(conversation) => (conversation.exchanges.clone(), conversation.notes.clone()),
        None => (Vec::new(), Vec::new()),
    };
    notes.extend_from_slice(&call.notes);
    let prompt = turn.prompt_with_notes(state, &call.notes);
    if exchanges.len() >= KEPT_EXCHANGES {
        // The first exchange holds the task, so the second is the oldest that can go.
        exchanges.remove(1);
    }
    exchanges.push(Exchange {
        prompt: text::abridge(&prompt, KEPT_PROMPT_BYTES).into_owned(),
        reply: text::abridge(&outcome.output, KEPT_REPLY_BYTES).into_owned(),
    });
    let conversation = Conversation {
        exchanges,
        last_call: call.id,
        model: call.request.work.model()?.clone(),
        access: turn.agent.access,
        session: outcome.session.clone(),
        notes,
    };
    Some(Reply {
        outcome,
        conversation,
        failed_models: latest_failures(calls).into_iter().collect(),
    })
}

fn no_answer(turn: &Turn, calls: &[CallState]) -> NoAnswer {
    use FailureKind::{Auth, Budget, Cancelled, Quota, Setup, Workspace, WorkspaceSetup};

    let mut failures: IndexMap<Model, Failure> = turn.ruled_out().iter().cloned().collect();
    failures.extend(latest_failures(calls));
    let describe = |(model, failure): (&Model, &Failure)| match failure.kind {
        // These are no fault of the model's.
        Workspace | WorkspaceSetup | Budget => failure.to_string(),
        _ => format!("{model}: {failure}"),
    };
    let error = if failures.is_empty() {
        "there is no model to ask".to_owned()
    } else {
        Vec::from_iter(failures.iter().map(describe)).join(";\n")
    };
    let last_model = failures.keys().last().or(turn.chain.first());
    let mut outcomes = calls.iter().filter_map(|call| call.outcome.clone());
    let kinds = || failures.values().map(|failure| failure.kind);
    NoAnswer {
        model: last_model.cloned().unwrap_or_else(Model::auto),
        error,
        last_outcome: outcomes.rfind(|outcome| outcome.ran),
        is_permanent: kinds().all(|kind| kind == Setup)
            || kinds().any(|kind| matches!(kind, Cancelled | Budget)),
        is_breakdown: kinds().all(|kind| matches!(kind, Setup | Auth | Quota | WorkspaceSetup))
            || kinds().any(|kind| kind == Budget),
    }
}
