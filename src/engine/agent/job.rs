//! A job: an agent works, the check runs, the panel reviews, and what they find goes back to the
//! agent for another round.

use std::borrow::Cow;

use serde_json::Value;

use super::rounds;
use super::turn::{AuthorTurn, NoAnswer, Purpose, Reply, Turn};
use crate::base::text;
use crate::engine::context::Context;
use crate::engine::reply::status;
use crate::engine::{Abort, Engine, Halt};
use crate::language::plan::{Agent, AgentAction, Timeouts};
use crate::language::workflow::phase::Clean;
use crate::model::{
    Access, CommitId, GAVE_UP, Gate, KeepChanges, Model, NextStep, Outcome, Role, Rounds, TurnName,
    digests,
};
use crate::prompts;

/// How many times a reply in the wrong form is asked for again.
const MALFORMED_RETRIES: u32 = 2;
/// How much of an agent's reason for giving up goes into the phase's error.
const MAX_REASON_BYTES: usize = 2000;

/// What a phase's agent, a worker, a planner or a resolver is to do.
pub struct JobSpec<'a> {
    pub role: Role,
    pub action: &'a AgentAction,
    pub timeouts: Timeouts,
    /// What was asked, as reviewers are told it.
    pub task: String,
    /// The commit from which the job's changes are measured.
    pub start: Option<&'a CommitId>,
    pub keep: KeepChanges,
    /// Judges each reply. It is also given how many replies came before that one in the round.
    pub read_reply: &'a dyn Fn(&Reply, u32) -> Result<ReplyOutcome, Halt>,
    /// Whether a job that changes nothing succeeds with no check and no review.
    pub may_do_nothing: bool,
}

/// A job under way.
pub struct Job<'a> {
    pub(super) engine: &'a Engine<'a>,
    pub(super) context: Context,
    pub(super) spec: JobSpec<'a>,
    pub rounds: Rounds,
    pub last_round: u32,
    /// How many of the rounds so far do not count as failed, such as a worker's for conflicts.
    pub spare_rounds: u32,
    /// The start of the task, if that is only the goal which a worker's own task is a part of.
    pub background: String,
    /// For a follow-up: what the run did before, as reviewers are told it.
    pub earlier_work: String,
    pub borrowed_gates: BorrowedGates,
    /// The exit code of the agent's latest call, or of a check that has failed since.
    pub exit_code: Option<i32>,
    /// The standard error of that same call.
    pub stderr: Option<String>,
}

/// The context of each phase whose check or panel a follow-up has, if that is not the phase of its
/// agent.
#[derive(Default)]
pub struct BorrowedGates {
    pub check: Option<Box<Context>>,
    pub review: Option<Box<Context>>,
}

/// What a reply means for its round.
pub enum ReplyOutcome {
    /// The author's part of the round is over. This holds the phase's output, where that is not the
    /// reply itself.
    Done(Option<Value>),
    /// The author gets another turn in the same round, with this prompt.
    Again(String),
    Failed {
        failure: JobFailure,
        /// The prompt with which a resume goes on.
        next_prompt: String,
    },
}

/// Why a job failed.
pub struct JobFailure {
    pub cause: FailureCause,
    pub error: String,
    /// Whether another try would fail in the same way.
    pub is_permanent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureCause {
    /// None of the agent's models would answer any prompt.
    Breakdown,
    /// No model answered, or its reply could not be used.
    NoUsableReply,
    /// The agent said that it cannot finish.
    Stuck,
    /// Conflict markers remain.
    Conflict,
    Guard,
    Check,
    Review,
}

/// Where a job stands after one of its steps.
pub(super) enum Progress {
    GoOn,
    Succeeded,
    Failed(JobFailure),
}

impl ReplyOutcome {
    /// For a reply in the wrong form: it is asked for again with `prompt`, while tries are left.
    pub fn malformed(what: &str, errors: &[String], prompt: String, earlier_replies: u32) -> Self {
        if earlier_replies < MALFORMED_RETRIES {
            return Self::Again(prompt);
        }
        let tries = MALFORMED_RETRIES + 1;
        let error = format!("{what}, after {tries} tries: {}", errors.join("; "));
        Self::Failed {
            failure: JobFailure::error(error),
            next_prompt: prompt,
        }
    }
}

impl JobFailure {
    pub fn new(cause: FailureCause, error: String) -> Self {
        Self {
            cause,
            error,
            is_permanent: false,
        }
    }

    pub fn error(error: String) -> Self {
        Self::new(FailureCause::NoUsableReply, error)
    }
}

/// What becomes of an agent's changes: they are committed, unless it may only read.
pub fn changes_to_keep(action: &AgentAction, message: Option<String>) -> KeepChanges {
    if action.agent.access == Access::Read {
        KeepChanges::Nothing
    } else {
        KeepChanges::Commit { message }
    }
}

impl<'a> Job<'a> {
    pub fn new(
        engine: &'a Engine<'a>,
        context: &Context,
        spec: JobSpec<'a>,
        rounds: Rounds,
    ) -> Self {
        Self {
            engine,
            context: context.clone(),
            last_round: rounds::last_round(&rounds, spec.action.max_rounds),
            spare_rounds: 0,
            background: String::new(),
            earlier_work: String::new(),
            borrowed_gates: BorrowedGates::default(),
            spec,
            rounds,
            exit_code: None,
            stderr: None,
        }
    }

    /// Runs the rounds, and then releases the job's worktree. It gives None if the work passed.
    pub async fn run(&mut self) -> Result<Option<JobFailure>, Abort> {
        let ended = self.run_and_keep_worktree().await;
        self.engine.runner.release(self.context.path.as_str());
        ended
    }

    /// As [`run`](Self::run), but the worktree stays reserved under the unit's path, for a caller
    /// that may go on with the conversation.
    pub async fn run_and_keep_worktree(&mut self) -> Result<Option<JobFailure>, Abort> {
        self.engine.control.set_decided(&self.context.path, false);
        self.skip_turn_for_allowed_breaches();
        loop {
            self.take_hand_edits()?;
            self.context.calls.preferred_worktree = self.rounds.worktree_id;
            let progress = match self.rounds.next.clone() {
                NextStep::Turn {
                    prompt,
                    follows_unfinished_work,
                } => self.work(prompt, follows_unfinished_work).await?,
                NextStep::Check if self.hear_notes_before(Gate::Check).await? => continue,
                NextStep::Check => self.check().await?,
                NextStep::Review { .. } if self.hear_notes_before(Gate::Review).await? => continue,
                NextStep::Review { answers } => self.review(answers).await?,
            };
            let failure = match progress {
                Progress::GoOn => continue,
                Progress::Succeeded => None,
                Progress::Failed(failure) => Some(failure),
            };
            let goes_on = self.waiting_hand_edit().is_some()
                || self.hear_notes_before_ending(failure.as_ref());
            if !goes_on {
                self.engine.control.set_decided(&self.context.path, true);
                return Ok(failure);
            }
        }
    }

    /// The author's part of a round. The agent takes turns until a reply ends that part.
    async fn work(
        &mut self,
        mut prompt: String,
        follows_unfinished_work: bool,
    ) -> Result<Progress, Abort> {
        let sent_back_with = prompt.clone();
        if follows_unfinished_work {
            prompt = prompts::after_unfinished_work(&prompt);
        }
        prompt = prompts::join(self.rounds.preface.clone().into_iter().chain([prompt]));
        prompt = self.escalate_if_due(prompt)?;
        prompt = self.with_request_for_commit_message(prompt).await?;
        prompt = self.with_request_for_marks(prompt);
        let is_sent_back = self.rounds.done > 0 || self.rounds.confirmation.had_free_turn;
        let may_give_up = is_sent_back && self.output_schema().is_none();
        if let Some(schema) = self.output_schema() {
            prompt = prompts::with_schema(&prompt, schema);
        } else if may_give_up {
            prompt = prompts::may_give_up(&prompt);
        }
        if self.spec.action.can_ask {
            prompt = prompts::may_ask(&prompt);
        }
        let mut earlier_replies = 0;
        loop {
            if self.waiting_hand_edit().is_some() {
                return Ok(Progress::GoOn);
            }
            let reply = match self.take_turn(&prompt, earlier_replies).await? {
                Ok(reply) => self.without_tags(reply),
                Err(no_answer) => return Ok(self.fail_unanswered(no_answer, earlier_replies > 0)),
            };
            self.record_marks(&reply)?;
            if let Some(question) = self.question_in(&reply) {
                prompt = self.ask_person(question, reply).await?;
                continue;
            }
            let outcome = (self.spec.read_reply)(&reply, earlier_replies)?;
            self.note_exit(&reply.outcome);
            rounds::take_reply(&mut self.rounds, reply);
            // A worker's reply has been read for its status already.
            if may_give_up
                && self.spec.role != Role::Worker
                && let Some(reason) = status::reason_for_giving_up(&self.rounds.reply)
            {
                return Ok(self.give_up(reason, sent_back_with));
            }
            match outcome {
                ReplyOutcome::Again(next_prompt) => prompt = next_prompt,
                ReplyOutcome::Failed {
                    failure,
                    next_prompt,
                } => {
                    self.rounds.next = NextStep::turn(next_prompt);
                    return Ok(Progress::Failed(failure));
                }
                ReplyOutcome::Done(output) => {
                    let output = output.or_else(|| self.reply_without_marks());
                    rounds::end_authors_part(&mut self.rounds, output);
                    return Ok(Progress::GoOn);
                }
            }
            earlier_replies += 1;
        }
    }

    /// Hands the work to the agent of `escalate` if enough rounds have failed, and gives the prompt
    /// for the next turn.
    fn escalate_if_due(&mut self, prompt: String) -> Result<String, Halt> {
        let failed_rounds = self.rounds.done.saturating_sub(self.spare_rounds);
        let Some(escalation) = &self.spec.action.escalate else {
            return Ok(prompt);
        };
        if self.rounds.is_escalated || failed_rounds < escalation.after {
            return Ok(prompt);
        }
        self.rounds.is_escalated = true;
        self.engine.notice_once(format!(
            "{} takes over `{}`, after {}",
            escalation.to.describe(),
            self.context.path.public(),
            text::count(failed_rounds as usize, "failed round")
        ))?;
        let prompt = prompts::take_over(&prompt, failed_rounds);
        Ok(prompts::with_persona(
            escalation.to.persona.as_ref(),
            &prompt,
        ))
    }

    /// The agent that takes the next turn.
    fn agent(&self) -> &'a Agent {
        match &self.spec.action.escalate {
            Some(escalation) if self.rounds.is_escalated => &escalation.to,
            _ => &self.spec.action.agent,
        }
    }

    /// Fails the job with the agent's own reason. A resume asks it again with `prompt`.
    fn give_up(&mut self, reason: String, prompt: String) -> Progress {
        let words = reason.split_whitespace().collect::<Vec<_>>().join(" ");
        let error = format!("{GAVE_UP}: {}", text::head(&words, MAX_REASON_BYTES));
        rounds::end_authors_part(&mut self.rounds, Some(reason.into()));
        self.rounds.next = NextStep::turn(prompt);
        Progress::Failed(JobFailure::new(FailureCause::Stuck, error))
    }

    pub(super) fn output_schema(&self) -> Option<&'a Value> {
        Some(&self.spec.action.output_schema.as_ref()?.schema)
    }

    async fn take_turn(
        &self,
        prompt: &str,
        earlier_replies: u32,
    ) -> Result<Result<Reply, NoAnswer>, Halt> {
        let spec = &self.spec;
        let round = self.rounds.done + 1;
        let turn = Turn {
            round,
            name: TurnName::Author(earlier_replies),
            agent: self.agent(),
            chain: &self.chain(),
            prompt,
            workflows_text: &spec.task,
            // The task is enough for every turn. A later prompt follows from the call before it,
            // which the step's key holds too.
            prompt_digest: &digests::of_author_prompt(&spec.task, self.output_schema()),
            conversation: self.rounds.conversation.as_ref(),
            start: self.rounds.head.as_ref(),
            timeouts: spec.timeouts,
            holder: self.context.path.as_str(),
            is_follow_up: round > 1 || earlier_replies > 0,
            purpose: Purpose::Author(AuthorTurn {
                role: spec.role,
                keep: spec.keep.clone(),
                own_work_since: spec.start,
                lists_leftovers: self.clean_setting() == Some(Clean::Always),
            }),
        };
        self.engine.take_turn(&self.context, turn).await
    }

    /// The agent's models. The one that answered last goes first, since it has the conversation.
    fn chain(&self) -> Vec<Model> {
        let agent = self.agent();
        let conversation = self.rounds.conversation.as_ref();
        let last_model = conversation.map(|conversation| &conversation.model);
        let may_be_auto = |model: &&Model| {
            let candidates = self.engine.auto_candidates(&self.context);
            candidates.iter().any(|auto| auto.harness == model.harness)
        };
        let choice = last_model.filter(|model| agent.has_auto() && may_be_auto(model));
        let mut chain = self.engine.resolve_chain(&self.context, agent, choice);
        chain.sort_by_key(|model| Some(model) != last_model);
        chain
    }

    fn fail_unanswered(&mut self, no_answer: NoAnswer, has_replied: bool) -> Progress {
        rounds::keep_unanswered_turn(&mut self.rounds, &no_answer, has_replied);
        if let Some(outcome) = &no_answer.last_outcome {
            self.note_exit(outcome);
        }
        let cause = if no_answer.is_breakdown {
            FailureCause::Breakdown
        } else {
            FailureCause::NoUsableReply
        };
        Progress::Failed(JobFailure {
            cause,
            error: no_answer.error,
            is_permanent: no_answer.is_permanent,
        })
    }

    /// The context in which the check or the review runs.
    pub(super) fn context_of(&self, gate: Gate) -> Cow<'_, Context> {
        let lender = match gate {
            Gate::Check => &self.borrowed_gates.check,
            Gate::Review => &self.borrowed_gates.review,
        };
        let Some(lender) = lender else {
            return Cow::Borrowed(&self.context);
        };
        Cow::Owned(Context {
            scope: lender.scope.clone(),
            calls: lender.calls.clone(),
            ..self.context.clone()
        })
    }

    pub(super) fn note_exit(&mut self, outcome: &Outcome) {
        self.exit_code = outcome.exit_code;
        self.stderr = Some(outcome.stderr.clone());
    }

    /// Sends the work back to the agent with `prompt`. If no round is left, the job fails, and the
    /// prompt is kept for a resume.
    pub(super) fn send_back(&mut self, prompt: String, failure: JobFailure) -> Progress {
        self.rounds.next = NextStep::turn(prompt);
        if self.rounds.done < self.last_round {
            Progress::GoOn
        } else {
            Progress::Failed(failure)
        }
    }
}
