//! Rounds: the agent works, the check runs, the panel reviews, and what they find goes back for another round.

use serde_json::Value;

use super::chain::{Reply, Turn};
use super::check::{Checked, Trial};
use super::context::Context;
use super::panel::{Author, Submission};
use super::{Abort, Engine, Halt, output};
use crate::compile::plan::{AgentAction, AnswerForm, OutputSchema, Review, Timeouts};
use crate::digest::Digest;
use crate::git::CommitId;
use crate::harness::Model;
use crate::runner::{Keep, Role, Venue};
use crate::store::{Answer, Next, Rounds};
use crate::workflow::phase::OnExhausted;
use crate::{prompts, text};

/// How many times a reply in the wrong form is asked for again.
const MALFORMED_RETRIES: u32 = 2;

/// The work of a phase's agent, a worker, a planner or a resolver.
pub struct Job<'a> {
    pub engine: &'a Engine<'a>,
    pub context: Context,
    pub role: Role,
    pub action: &'a AgentAction,
    pub timeouts: Timeouts,
    /// What reviewers are told was asked.
    pub task: String,
    /// Where its changes are measured from.
    pub start: Option<&'a CommitId>,
    pub rounds: Rounds,
    pub last_round: u32,
    pub keep: Keep,
    /// Judges each reply, given how many came before it in the round.
    pub read: &'a dyn Fn(&Reply, u32) -> Result<Reading, Halt>,
    /// If it changes nothing, there is nothing to check or review.
    pub may_do_nothing: bool,
    pub exit_code: Option<i32>,
    pub stderr: Option<String>,
}

pub enum Reading {
    /// With the output, where that is not the reply itself.
    Done(Option<Value>),
    Again(String),
    /// With the prompt for a resume to go on with.
    Failed(Shortfall, String),
}

impl Reading {
    pub fn malformed(what: &str, errors: &[String], again: String, asked_again: u32) -> Self {
        if asked_again < MALFORMED_RETRIES {
            return Self::Again(again);
        }
        Self::Failed(
            Shortfall::error(format!("{what}, after 3 tries: {}", errors.join("; "))),
            again,
        )
    }
}

/// Why a job failed.
pub struct Shortfall {
    pub at: Hurdle,
    pub error: String,
    /// Another try would fail in the same way.
    pub is_hopeless: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hurdle {
    /// None of its models would answer anything.
    Breakdown,
    Error,
    Stuck,
    Conflict,
    Check,
    Review,
}

impl Shortfall {
    pub fn new(at: Hurdle, error: String) -> Self {
        Self {
            at,
            error,
            is_hopeless: false,
        }
    }

    pub fn error(error: String) -> Self {
        Self::new(Hurdle::Error, error)
    }
}

enum Progress {
    GoOn,
    Succeeded,
    Failed(Shortfall),
}

/// Rounds that have yet to begin.
pub fn begin(
    context: &Context,
    action: &AgentAction,
    prompt: &str,
    start: Option<&CommitId>,
) -> Rounds {
    Rounds {
        basis: Digest::default(),
        gates: action.gates.clone(),
        next: Next::turn(prompts::with_persona(action.agent.persona.as_ref(), prompt)),
        done: 0,
        head: start.cloned(),
        site: context.near,
        conversation: None,
        reply: String::new(),
        output: Value::Null,
        reviews: Vec::new(),
        conflict: None,
    }
}

/// Work that was held to another check or review is put to the present ones before any more is paid for.
pub fn pick_up(mut rounds: Rounds, action: &AgentAction) -> Rounds {
    if rounds.gates == action.gates {
        return rounds;
    }
    let is_whole = rounds.done > 0
        && !matches!(
            rounds.next,
            Next::Turn {
                follows_unfinished_work: true,
                ..
            }
        );
    let fits = |schema: &OutputSchema| output::parse_reply(&rounds.reply, schema).ok();
    let output = action
        .output_schema
        .as_ref()
        .map_or(Some(rounds.reply.clone().into()), fits);
    match output.filter(|_| is_whole) {
        Some(output) => (rounds.next, rounds.output) = (Next::Check, output),
        None if !rounds.is_workers_turn() => {
            rounds.next = Next::turn("Give your final answer again.".to_owned())
        }
        None => {}
    }
    Rounds {
        gates: action.gates.clone(),
        ..rounds
    }
}

impl<'a> Job<'a> {
    #[expect(
        clippy::too_many_arguments,
        reason = "a job needs them all; the fields with defaults are set by name"
    )]
    pub fn new(
        engine: &'a Engine<'a>,
        context: &Context,
        role: Role,
        action: &'a AgentAction,
        timeouts: Timeouts,
        task: String,
        start: Option<&'a CommitId>,
        rounds: Rounds,
    ) -> Self {
        Self {
            engine,
            context: context.clone(),
            role,
            action,
            timeouts,
            task,
            start,
            last_round: rounds.done + action.max_rounds - u32::from(!rounds.is_workers_turn()),
            rounds,
            keep: Keep::Commit { message: None },
            read: &|_, _| Ok(Reading::Done(None)),
            may_do_nothing: false,
            exit_code: None,
            stderr: None,
        }
    }

    /// None if the work passed. Its worktree is held under the name of its path for as long as this runs.
    pub async fn run(&mut self) -> Result<Option<Shortfall>, Abort> {
        let ended = self.run_held().await;
        self.engine.runner.release(self.context.path.as_str());
        ended
    }

    /// For a caller that goes on with the conversation, and releases the worktree itself.
    pub async fn run_held(&mut self) -> Result<Option<Shortfall>, Abort> {
        loop {
            self.context.near = self.rounds.site;
            let progress = match (self.rounds.next.clone(), &self.action.review) {
                (
                    Next::Turn {
                        prompt,
                        follows_unfinished_work,
                    },
                    _,
                ) => self.work(prompt, follows_unfinished_work).await?,
                (Next::Check, _) => self.check().await?,
                (Next::Review { answers }, Some(review)) => self.review(review, answers).await?,
                (Next::Review { .. }, None) => Progress::Succeeded,
            };
            match progress {
                Progress::GoOn => {}
                Progress::Succeeded => return Ok(None),
                Progress::Failed(shortfall) => return Ok(Some(shortfall)),
            }
        }
    }

    /// The model that answered last goes first.
    fn chain(&self) -> Vec<Model> {
        let answered = self
            .rounds
            .conversation
            .as_ref()
            .map(|conversation| &conversation.model);
        let is_one_of_auto = |model: &&Model| {
            self.engine
                .available(&self.context)
                .iter()
                .any(|auto| auto.harness == model.harness)
        };
        let has_auto = self.action.agent.has_auto();
        let mut chain = self.engine.resolve_chain(
            &self.context,
            &self.action.agent,
            answered.filter(|model| has_auto && is_one_of_auto(model)),
        );
        chain.sort_by_key(|model| Some(model) != answered);
        chain
    }

    async fn work(
        &mut self,
        request: String,
        follows_unfinished_work: bool,
    ) -> Result<Progress, Abort> {
        let (round, schema) = (self.rounds.done + 1, self.action.output_schema.as_ref());
        let mut prompt = if follows_unfinished_work {
            prompts::after_unfinished_work(&request)
        } else {
            request.clone()
        };
        if let Some(schema) = schema {
            prompt = prompts::with_schema(&prompt, &schema.schema);
        }
        // Later turns follow from the call before them, which their key holds too.
        let gist = Digest::of(&(&self.task, schema.map(|schema| &schema.schema)));
        let mut asked_again = 0;
        loop {
            let turn = Turn {
                name: format!("round[{round}]/turn[{asked_again}]"),
                role: self.role,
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
                timeouts: self.timeouts,
                holder: self.context.path.as_str(),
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
                    let follows_unfinished_work =
                        follows_unfinished_work || partial.is_some() || asked_again > 0;
                    self.rounds.next = Next::Turn {
                        prompt: request,
                        follows_unfinished_work,
                    };
                    self.rounds.head = partial.or(self.rounds.head.take());
                    if let Some(last) = silence.last.filter(|last| last.ran) {
                        (self.exit_code, self.stderr) = (last.exit_code, Some(last.stderr.clone()));
                        if self.rounds.output.is_null() && !last.output.is_empty() {
                            self.rounds.output = last.output.clone().into();
                        }
                    }
                    let at = if silence.is_breakdown {
                        Hurdle::Breakdown
                    } else {
                        Hurdle::Error
                    };
                    return Ok(Progress::Failed(Shortfall {
                        at,
                        error: silence.error,
                        is_hopeless: silence.is_hopeless,
                    }));
                }
            };
            let reading = (self.read)(&reply, asked_again)?;
            let (rounds, outcome) = (&mut self.rounds, &reply.outcome);
            (rounds.head, rounds.site, rounds.conversation) = (
                outcome.commit.clone(),
                outcome.site,
                Some(reply.conversation),
            );
            (rounds.reply, rounds.output) = (outcome.output.clone(), outcome.output.clone().into());
            (self.exit_code, self.stderr) = (outcome.exit_code, Some(outcome.stderr.clone()));
            match reading {
                Reading::Again(again) => (prompt, asked_again) = (again, asked_again + 1),
                Reading::Failed(shortfall, again) => {
                    rounds.next = Next::turn(again);
                    return Ok(Progress::Failed(shortfall));
                }
                Reading::Done(output) => {
                    rounds.output = output.unwrap_or(rounds.output.take());
                    (rounds.done, rounds.next) = (round, Next::Check);
                    return Ok(Progress::GoOn);
                }
            }
        }
    }

    /// Sends the work back, if a round is left.
    fn send_back(&mut self, prompt: String, shortfall: Shortfall) -> Progress {
        self.rounds.next = Next::turn(prompt);
        if self.rounds.done < self.last_round {
            Progress::GoOn
        } else {
            Progress::Failed(shortfall)
        }
    }

    async fn check(&mut self) -> Result<Progress, Abort> {
        let (engine, context, round) = (self.engine, &self.context, self.rounds.done);
        let after_rounds = text::count(round as usize, "round");
        if let (Some(conflict), Some(head)) = (&self.rounds.conflict, &self.rounds.head) {
            let files = engine.isolated()?.unresolved(conflict, head).await?;
            if !files.is_empty() {
                let error = format!(
                    "conflict markers remain in {} after {after_rounds}",
                    text::list(&files, 10)
                );
                return Ok(self.send_back(
                    prompts::markers_remain(&files),
                    Shortfall::new(Hurdle::Conflict, error),
                ));
            }
            (self.rounds.head, self.rounds.conflict) = (
                Some(engine.seal_merge(context, conflict, head).await?),
                None,
            );
        }
        let head = self.rounds.head.as_ref();
        if self.may_do_nothing && head == self.start {
            return Ok(Progress::Succeeded);
        }
        let trial = Trial {
            name: &format!("round[{round}]/check"),
            round,
            commit: head,
            after: self
                .rounds
                .conversation
                .as_ref()
                .map(|conversation| conversation.last_call),
            timeouts: self.timeouts,
            holder: Some(context.path.as_str()),
            venue: Venue::Pooled,
            blames_commit: head.is_none() || head != self.start,
        };
        match engine
            .run_check(context, self.action.check.as_deref(), trial)
            .await?
        {
            Checked::Passed => {
                self.rounds.next = Next::Review {
                    answers: Vec::new(),
                };
                Ok(Progress::GoOn)
            }
            Checked::NotRun(error) => Ok(Progress::Failed(Shortfall::error(error))),
            Checked::Red(red, outcome) => {
                (self.exit_code, self.stderr) = (outcome.exit_code, Some(outcome.stderr.clone()));
                let error = format!(
                    "the check still fails after {after_rounds}: {}",
                    red.describe()
                );
                let prompt = prompts::check_failed(&red, false, round + 1 == self.last_round);
                Ok(self.send_back(prompt, Shortfall::new(Hurdle::Check, error)))
            }
        }
    }

    async fn review(
        &mut self,
        review: &Review,
        answers: Vec<Option<Answer>>,
    ) -> Result<Progress, Abort> {
        let (engine, context, rounds) = (self.engine, &self.context, &mut self.rounds);
        let round = rounds.done;
        let passed_check = engine
            .check_program(context, self.action.check.as_deref(), rounds.head.as_ref())
            .await?;
        let passed_check = passed_check.map(|program| program.to_string());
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
        let panel = engine
            .convene(context, self.timeouts, review, submission)
            .await?;
        rounds.reviews.push((round, panel.result.clone()));
        let Some(shortfall) = panel.shortfall(review) else {
            return Ok(Progress::Succeeded);
        };
        if panel.result.objections().next().is_none() {
            rounds.next = Next::Review {
                answers: panel.answers,
            };
            return Ok(Progress::Failed(Shortfall::error(shortfall)));
        }
        rounds.next = Next::turn(prompts::changes_requested(
            &panel.result,
            round + 1 == self.last_round,
        ));
        if round < self.last_round {
            return Ok(Progress::GoOn);
        }
        let verdict = format!(
            "after {}, {shortfall}",
            text::count(round as usize, "round")
        );
        let is_waived = match self.action.on_exhausted {
            OnExhausted::Fail => false,
            OnExhausted::Accept => true,
            OnExhausted::Ask => {
                let findings: String = panel
                    .result
                    .findings
                    .iter()
                    .take(20)
                    .map(|finding| format!("- {finding}\n"))
                    .collect();
                let question =
                    format!("The work is not approved: {verdict}\n{findings}\nAccept it as it is?");
                engine
                    .ask(
                        context,
                        &format!("round[{round}]/waive"),
                        &rounds.head,
                        question,
                        AnswerForm::YesOrNo,
                    )
                    .await?
                    == true
            }
        };
        Ok(if is_waived {
            Progress::Succeeded
        } else {
            Progress::Failed(Shortfall::new(Hurdle::Review, verdict))
        })
    }
}
