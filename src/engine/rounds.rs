//! An agent phase: the agent works, the check runs, the panel reviews, and what they find goes back for another round.

use serde_json::Value;

use super::action::conclude;
use super::chain::Turn;
use super::context::Context;
use super::panel::{Author, Submission};
use super::{Abort, Engine, output};
use crate::compile::plan::{AgentAction, AnswerForm, Continues, Limits, OutputSchema, Phase, Review};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::{FailureKind, Model};
use crate::runner::{Keep, Program, Request, Role, Work};
use crate::store::{Answer, Carry, Conclusion, Conversation, Next, Rounds};
use crate::workflow::agent::Access;
use crate::workflow::phase::OnExhausted;
use crate::{prompts, text};

/// How many times a reply that does not fit `output_schema` is asked for again.
const SCHEMA_RETRIES: u32 = 2;

/// One agent phase under way.
struct Job<'a> {
    engine: &'a Engine<'a>,
    context: Context,
    phase: &'a Phase,
    action: &'a AgentAction,
    start: Option<&'a CommitId>,
    task: String,
    keep: Keep,
    holder: String,
    last_round: u32,
    rounds: Rounds,
    exit_code: Option<i32>,
    stderr: Option<String>,
    is_hopeless: bool,
}

enum Progress {
    GoOn,
    Succeeded,
    Failed(String),
}

impl Engine<'_> {
    pub(super) async fn run_rounds(
        &self,
        context: &Context,
        phase: &Phase,
        action: &AgentAction,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let task = self.render_prompt(context, &action.prompt, start).await?;
        if task.trim().is_empty() {
            return Err(Abort::Fail("its prompt renders as nothing".to_owned()));
        }
        let message = self
            .render_optional(context, phase.message.as_ref(), start)
            .await?
            .filter(|message| !message.trim().is_empty());
        let conversation = self.continued_conversation(context, action);
        let continued = conversation.as_ref().map(|conversation| conversation.last_call);
        let basis = Digest::of(&(
            context.epoch,
            context.files(start),
            &task,
            &context.env,
            action.agent.access,
            action.agent.identity().2,
            continued,
        ));
        let rounds = match context.prior.as_ref().and_then(|prior| prior.carry.as_ref()) {
            Some(Carry::Rounds(rounds)) if rounds.basis == basis => pick_up(Rounds::clone(rounds), action),
            _ => Rounds {
                basis,
                gates: action.gates.clone(),
                next: Next::Turn {
                    prompt: prompts::with_persona(action.agent.persona.as_ref(), &task),
                    follows_unfinished_work: false,
                },
                done: 0,
                head: start.cloned(),
                site: context.near,
                conversation,
                reply: String::new(),
                output: Value::Null,
                reviews: Vec::new(),
            },
        };
        let mut job = Job {
            engine: self,
            context: context.clone(),
            phase,
            action,
            start,
            task,
            keep: if action.agent.access == Access::Read { Keep::Nothing } else { Keep::Commit { message } },
            holder: context.path.to_string(),
            last_round: rounds.done + action.max_rounds - u32::from(!matches!(rounds.next, Next::Turn { .. })),
            rounds,
            exit_code: None,
            stderr: None,
            is_hopeless: false,
        };
        let ended = job.run().await;
        // The worktree stays with its conversation for as long as a later phase may go on with that.
        let session = job.rounds.conversation.as_ref().and_then(|conversation| conversation.session.as_ref());
        if let (true, Some(session), Some(level)) = (phase.is_continued, session, context.levels.last()) {
            self.runner.hold(session, &level.holder());
        }
        self.runner.release(&job.holder);
        match ended {
            Ok(error) => Ok(job.conclude(error)),
            Err(Abort::Fail(error)) => Ok(Conclusion { is_hopeless: true, ..job.conclude(Some(error)) }),
            Err(halt) => Err(halt),
        }
    }

    /// None also where that phase was skipped: the conversation then simply begins here.
    fn continued_conversation(&self, context: &Context, action: &AgentAction) -> Option<Conversation> {
        match action.continues? {
            Continues::Ancestor(phase) => context.conclusion(phase)?.conversation.clone(),
            Continues::Itself => {
                let state = self.journal.state();
                context.path.in_earlier_passes().iter().find_map(|path| state.conclusion(path)?.conversation.clone())
            }
        }
    }
}

/// Work that was held to another check or review is put to the present ones before any more is paid for.
fn pick_up(mut rounds: Rounds, action: &AgentAction) -> Rounds {
    if rounds.gates == action.gates {
        return rounds;
    }
    let is_whole = rounds.done > 0 && !matches!(rounds.next, Next::Turn { follows_unfinished_work: true, .. });
    let fits = |schema: &OutputSchema| output::parse_reply(&rounds.reply, schema).ok();
    let output = action.output_schema.as_ref().map_or(Some(rounds.reply.clone().into()), fits);
    match output.filter(|_| is_whole) {
        Some(output) => (rounds.next, rounds.output) = (Next::Check, output),
        None if !matches!(rounds.next, Next::Turn { .. }) => {
            let prompt = "Give your final answer again.".to_owned();
            rounds.next = Next::Turn { prompt, follows_unfinished_work: false };
        }
        None => {}
    }
    Rounds { gates: action.gates.clone(), ..rounds }
}

impl Job<'_> {
    /// Gives the error, if the phase fails.
    async fn run(&mut self) -> Result<Option<String>, Abort> {
        loop {
            self.context.near = self.rounds.site;
            let progress = match (self.rounds.next.clone(), &self.action.review) {
                (Next::Turn { prompt, follows_unfinished_work }, _) => {
                    self.work(prompt, follows_unfinished_work).await?
                }
                (Next::Check, _) => self.check().await?,
                (Next::Review { answers }, Some(review)) => self.review(review, answers).await?,
                (Next::Review { .. }, None) => Progress::Succeeded,
            };
            match progress {
                Progress::GoOn => {}
                Progress::Succeeded => return Ok(None),
                Progress::Failed(error) => return Ok(Some(error)),
            }
        }
    }

    /// The model that answered last goes first.
    fn chain(&self) -> Vec<Model> {
        let answered = self.rounds.conversation.as_ref().map(|conversation| &conversation.model);
        let is_one_of_auto = |model: &&Model| self.engine.available().iter().any(|auto| auto.harness == model.harness);
        let has_auto = self.action.agent.has_auto();
        let mut chain =
            self.engine.resolve_chain(&self.action.agent, answered.filter(|model| has_auto && is_one_of_auto(model)));
        chain.sort_by_key(|model| Some(model) != answered);
        chain
    }

    async fn work(&mut self, request: String, follows_unfinished_work: bool) -> Result<Progress, Abort> {
        let (round, schema) = (self.rounds.done + 1, self.action.output_schema.as_ref());
        let mut prompt =
            if follows_unfinished_work { prompts::after_unfinished_work(&request) } else { request.clone() };
        if let Some(schema) = schema {
            prompt = prompts::with_schema(&prompt, &schema.schema);
        }
        // Later turns follow from the call before them, which their key holds too.
        let gist = Digest::of(&(&self.task, schema.map(|schema| &schema.schema)));
        let mut asked_again = 0;
        loop {
            let turn = Turn {
                name: format!("round[{round}]/turn[{asked_again}]"),
                role: Role::Agent,
                round,
                agent: &self.action.agent,
                chain: &self.chain(),
                seat: None,
                is_pinned: false,
                spent: &[],
                prompt: &prompt,
                gist: &gist,
                conversation: self.rounds.conversation.as_ref(),
                about: None,
                start: self.rounds.head.as_ref(),
                keep: self.keep.clone(),
                timeouts: self.phase.timeouts,
                holder: &self.holder,
                attached_diff: None,
                is_follow_up: round > 1 || asked_again > 0,
            };
            let reply = match self.engine.take_turn(&self.context, turn).await? {
                Ok(reply) => reply,
                Err(silence) => {
                    let partial = silence
                        .last
                        .as_ref()
                        .and_then(|last| last.commit.clone())
                        .filter(|commit| Some(commit) != self.rounds.head.as_ref());
                    let follows_unfinished_work = follows_unfinished_work || partial.is_some() || asked_again > 0;
                    self.rounds.next = Next::Turn { prompt: request, follows_unfinished_work };
                    self.rounds.head = partial.or(self.rounds.head.take());
                    if let Some(last) = silence.last.filter(|last| last.ran) {
                        (self.exit_code, self.stderr) = (last.exit_code, Some(last.stderr.clone()));
                        if self.rounds.output.is_null() && !last.output.is_empty() {
                            self.rounds.output = last.output.clone().into();
                        }
                    }
                    self.is_hopeless = silence.is_hopeless;
                    return Ok(Progress::Failed(silence.error));
                }
            };
            let (rounds, outcome) = (&mut self.rounds, &reply.outcome);
            (rounds.head, rounds.site, rounds.conversation) =
                (outcome.commit.clone(), outcome.site, Some(reply.conversation));
            (rounds.reply, rounds.output) = (outcome.output.clone(), outcome.output.clone().into());
            (self.exit_code, self.stderr) = (outcome.exit_code, Some(outcome.stderr.clone()));
            if let Some(schema) = schema {
                match output::parse_reply(&rounds.reply, schema) {
                    Ok(value) => rounds.output = value,
                    Err(errors) => {
                        prompt = prompts::output_again(&errors, &schema.schema);
                        asked_again += 1;
                        if asked_again <= SCHEMA_RETRIES {
                            continue;
                        }
                        rounds.next = Next::Turn { prompt, follows_unfinished_work: false };
                        return Ok(Progress::Failed(format!(
                            "its reply does not fit `output_schema`, after 3 tries: {}",
                            errors.join("; ")
                        )));
                    }
                }
            }
            (rounds.done, rounds.next) = (round, Next::Check);
            return Ok(Progress::GoOn);
        }
    }

    async fn check(&mut self) -> Result<Progress, Abort> {
        let Some(check) = &self.action.check else {
            self.rounds.next = Next::Review { answers: Vec::new() };
            return Ok(Progress::GoOn);
        };
        let (engine, context, round, head) = (self.engine, &self.context, self.rounds.done, self.rounds.head.as_ref());
        let program = engine.render_program(context, &check.run, head).await?;
        let command = program.to_string();
        let is_in_project = matches!(&program, Program::Argv(words) if words.first().is_some_and(|word| word.contains('/') && !word.starts_with('/')));
        // The phase's `idle_timeout` is for its agent: a test run may well be silent for long.
        let limits = Limits { total: check.timeout.unwrap_or(self.phase.timeouts.for_command().total), idle: None };
        let request = Request {
            round,
            env: engine.extend_env(context, &check.env, head).await?,
            holder: Some(self.holder.clone()),
            is_follow_up: true,
            ..context.request(Role::Check, Work::Command { program, stdin: None }, head, limits)
        };
        let after = self.rounds.conversation.as_ref().map(|conversation| conversation.last_call);
        let outcome = engine.call_once(context, &format!("round[{round}]/check"), &after, request).await?;
        let Some(failure) = &outcome.failure else {
            self.rounds.next = Next::Review { answers: Vec::new() };
            return Ok(Progress::GoOn);
        };
        let how = match failure.kind {
            FailureKind::Exit => failure.message.clone(),
            FailureKind::Timeout => format!("did not finish in time: {}", failure.message),
            // It may be the agent's own change that keeps the check from starting.
            kind if (kind == FailureKind::WorkspaceSetup || (kind == FailureKind::Setup && is_in_project))
                && (head.is_none() || head != self.start) =>
            {
                format!("could not be started: {}", failure.message)
            }
            _ => return Ok(Progress::Failed(format!("the check could not be run: {failure}"))),
        };
        let printed = console::strip_ansi_codes(&outcome.output);
        let prompt = prompts::check_failed(&command, &how, printed.trim_end(), round + 1 == self.last_round);
        self.rounds.next = Next::Turn { prompt, follows_unfinished_work: false };
        if round < self.last_round {
            return Ok(Progress::GoOn);
        }
        (self.exit_code, self.stderr) = (outcome.exit_code, Some(outcome.stderr.clone()));
        let (rounds, end) = (text::count(round as usize, "round"), text::tail(printed.trim_end(), 2000));
        Ok(Progress::Failed(
            format!("the check still fails after {rounds}: `{}` {how}\n{end}", text::headline(&command, 80))
                .trim_end()
                .to_owned(),
        ))
    }

    async fn review(&mut self, review: &Review, answers: Vec<Option<Answer>>) -> Result<Progress, Abort> {
        let (engine, context, rounds) = (self.engine, &self.context, &mut self.rounds);
        let round = rounds.done;
        let passed_check = match &self.action.check {
            Some(check) => Some(engine.render_program(context, &check.run, rounds.head.as_ref()).await?.to_string()),
            None => None,
        };
        rounds.reviews.retain(|(earlier, _)| *earlier < round);
        let author = Author {
            task: &self.task,
            reply: &rounds.reply,
            conversation: rounds.conversation.as_ref(),
            passed_check: passed_check.as_deref(),
        };
        let submission = Submission {
            round,
            since: context.loop_start.as_ref().or(self.start),
            commit: rounds.head.as_ref(),
            author: Some(author),
            earlier: &rounds.reviews,
            answers,
        };
        let panel = engine.convene(context, self.phase, review, submission).await?;
        rounds.reviews.push((round, panel.result.clone()));
        let Some(shortfall) = panel.shortfall(review) else { return Ok(Progress::Succeeded) };
        if panel.result.objections().next().is_none() {
            rounds.next = Next::Review { answers: panel.answers };
            return Ok(Progress::Failed(shortfall));
        }
        let prompt = prompts::changes_requested(&panel.result, round + 1 == self.last_round);
        rounds.next = Next::Turn { prompt, follows_unfinished_work: false };
        if round < self.last_round {
            return Ok(Progress::GoOn);
        }
        let verdict = format!("after {}, {shortfall}", text::count(round as usize, "round"));
        let is_waived = match self.action.on_exhausted {
            OnExhausted::Fail => false,
            OnExhausted::Accept => true,
            OnExhausted::Ask => {
                let findings: String =
                    panel.result.findings.iter().take(20).map(|finding| format!("- {finding}\n")).collect();
                let question = format!("The work is not approved: {verdict}\n{findings}\nAccept it as it is?");
                engine
                    .ask(context, &format!("round[{round}]/waive"), &rounds.head, question, AnswerForm::YesOrNo)
                    .await?
                    == true
            }
        };
        Ok(if is_waived { Progress::Succeeded } else { Progress::Failed(verdict) })
    }

    fn conclude(self, error: Option<String>) -> Conclusion {
        let mut conclusion = Conclusion { site: self.rounds.site, is_hopeless: self.is_hopeless, ..conclude(error) };
        let (result, rounds) = (&mut conclusion.result, &self.rounds);
        (result.output, result.commit, result.exit_code, result.stderr) =
            (rounds.output.clone(), rounds.head.clone(), self.exit_code, self.stderr);
        (result.rounds, result.review) = (Some(rounds.done), rounds.reviews.last().map(|(_, review)| review.clone()));
        conclusion.conversation = rounds.conversation.clone();
        conclusion.carry = conclusion.has_failed().then(|| Carry::Rounds(Box::new(self.rounds)));
        conclusion
    }
}
