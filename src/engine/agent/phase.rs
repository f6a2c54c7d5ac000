//! An agent phase: its prompt, its conversation and its `output_schema`, around a job.

use std::borrow::Cow;

use serde_json::Value;

use super::job::{Job, JobFailure, JobSpec, ReplyOutcome, changes_to_keep};
use super::rounds;
use super::turn::Reply;
use crate::engine::context::Context;
use crate::engine::reply::output;
use crate::engine::{Abort, Engine, Halt};
use crate::language::compile::CHECK_INPUT;
use crate::language::plan::{AgentAction, Continues, OutputSchema, Phase};
use crate::model::digests::RoundsBasis;
use crate::model::{Access, CommitId, Conclusion, Conversation, ResumePoint, Role, Rounds};
use crate::prompts;

/// How a job begins.
pub struct FirstTurn<'a> {
    /// What was asked, without flow's own wording.
    pub task: &'a str,
    pub prompt: String,
    /// The conversation that the job continues.
    pub conversation: Option<Conversation>,
}

impl Engine<'_> {
    pub(in crate::engine) async fn run_agent(
        &self,
        context: &Context,
        phase: &Phase,
        action: &AgentAction,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let action = &*self.with_agent_resolved(context, action, start).await?;
        let task = self.render_prompt(context, &action.prompt, start).await?;
        if task.trim().is_empty() {
            return Err(Abort::Fail("its prompt renders as nothing".to_owned()));
        }
        let message = self.commit_message(context, phase, start).await?;
        let first_turn = FirstTurn {
            task: &task,
            prompt: task.clone(),
            conversation: self.continued_conversation(context, action),
        };
        let rounds = self.begin_or_resume_rounds(context, action, first_turn, start);
        let read_reply = |reply: &Reply, earlier_replies| {
            let schema = action.output_schema.as_ref();
            Ok(read_output(&reply.outcome.output, schema, earlier_replies))
        };
        let spec = JobSpec {
            role: Role::Agent,
            action,
            timeouts: phase.timeouts,
            task,
            start,
            keep: changes_to_keep(action, message),
            read_reply: &read_reply,
            may_do_nothing: false,
        };
        let mut job = Job::new(self, context, spec, rounds);
        let ended = job.run_to_conclusion().await;
        if phase.is_continued {
            self.reserve_worktree_of_conversation(context, &job.rounds);
        }
        Ok(ended?)
    }

    /// The action, with the agent that its tag names if it has one.
    pub(in crate::engine) async fn with_agent_resolved<'p>(
        &self,
        context: &Context,
        action: &'p AgentAction,
        start: Option<&CommitId>,
    ) -> Result<Cow<'p, AgentAction>, Abort> {
        let Some(tag) = &action.agent.tag else {
            return Ok(Cow::Borrowed(action));
        };
        let value = self.argument_value(context, &tag.value, start).await?;
        let agent = tag
            .resolve(&action.agent, &value, &self.plan.harnesses)
            .map_err(|why| Abort::Fail(format!("`agent`: {why}")))?;
        Ok(Cow::Owned(AgentAction {
            agent,
            ..action.clone()
        }))
    }

    /// The rounds with which the unit failed before a resume, if they were for this same task.
    /// Otherwise, new ones.
    pub(in crate::engine) fn begin_or_resume_rounds(
        &self,
        context: &Context,
        action: &AgentAction,
        first_turn: FirstTurn<'_>,
        start: Option<&CommitId>,
    ) -> Rounds {
        let FirstTurn {
            task,
            prompt,
            conversation,
        } = first_turn;
        let basis = RoundsBasis {
            epoch: context.epoch,
            files: context.starting_files(start),
            task,
            env: &context.calls.env,
            agent: action.agent.identity(),
            continued_call: conversation.as_ref().map(|it| it.last_call),
        };
        let basis = basis.digest();
        let failure = context.unit.earlier_failure.as_ref();
        match failure.and_then(|failure| failure.rounds_to_resume()) {
            Some(earlier) if earlier.basis == basis => rounds::resume(earlier.clone(), action),
            _ => Rounds {
                basis,
                conversation,
                ..rounds::begin(
                    context,
                    action,
                    &self.with_check_named(action, &prompt),
                    start,
                )
            },
        }
    }

    /// Tells the authors of a built-in workflow how their work is checked.
    ///
    /// The workflow's own prompts cannot do that. A changed check would change them, and
    /// `resume --reload` would then pay for finished work again.
    fn with_check_named(&self, action: &AgentAction, task: &str) -> String {
        let is_told = self.plan.is_built_in && action.agent.access != Access::Read;
        let check = self.plan.inputs.get(CHECK_INPUT).and_then(Value::as_str);
        match check.map(str::trim) {
            Some(check) if is_told && !check.is_empty() => prompts::with_check(task, check),
            _ => task.to_owned(),
        }
    }

    /// The conversation that the phase continues. None also if the phase that was to begin it was
    /// skipped, and the conversation then begins here.
    fn continued_conversation(
        &self,
        context: &Context,
        action: &AgentAction,
    ) -> Option<Conversation> {
        match action.continues? {
            Continues::Ancestor(phase) => context.scope.conclusion(phase)?.conversation.clone(),
            Continues::Itself => {
                let state = self.journal.state();
                let paths = context.path.in_earlier_passes();
                paths
                    .iter()
                    .find_map(|path| state.conclusion(path)?.conversation.clone())
            }
        }
    }

    /// A CLI can continue a session only in the same folder. So its worktree is reserved until the
    /// phase's graph has ended.
    fn reserve_worktree_of_conversation(&self, context: &Context, rounds: &Rounds) {
        if let Some(conversation) = &rounds.conversation
            && let Some(session) = &conversation.session
            && let Some(graph) = context.scope.graphs.last()
        {
            self.runner.hold(session, &graph.holder());
        }
    }
}

pub fn read_output(
    reply: &str,
    schema: Option<&OutputSchema>,
    earlier_replies: u32,
) -> ReplyOutcome {
    let Some(schema) = schema else {
        return ReplyOutcome::Done(None);
    };
    match output::parse_reply(reply, schema) {
        Ok(value) => ReplyOutcome::Done(Some(value)),
        Err(errors) => {
            let what = "its reply does not fit `output_schema`";
            let prompt = prompts::output_again(&errors, &schema.schema);
            ReplyOutcome::malformed(what, &errors, prompt, earlier_replies)
        }
    }
}

impl Job<'_> {
    /// Runs a job that is the whole of its unit.
    pub(in crate::engine) async fn run_to_conclusion(&mut self) -> Result<Conclusion, Halt> {
        let failure = match self.run().await {
            Ok(failure) => failure,
            Err(Abort::Fail(error)) => Some(JobFailure {
                is_permanent: true,
                ..JobFailure::error(error)
            }),
            Err(Abort::Halt(halt)) => return Err(halt),
        };
        Ok(conclusion_of(self, failure))
    }
}

fn conclusion_of(job: &Job, failure: Option<JobFailure>) -> Conclusion {
    let rounds = job.rounds.clone();
    let is_permanent = failure.as_ref().is_some_and(|failure| failure.is_permanent);
    let mut conclusion = Conclusion::from_error(failure.map(|failure| failure.error));
    conclusion.is_permanent = is_permanent;
    conclusion.worktree_id = rounds.worktree_id;
    conclusion.conversation = rounds.conversation.clone();
    let has_failed = conclusion.has_failed();
    let result = &mut conclusion.result;
    result.output = rounds.output.clone();
    // A loop or a `start_from` may go on from a failed phase's commit, and so put it on a branch.
    if !has_failed || rounds.committed_secrets.is_empty() {
        result.commit = rounds.head.clone();
    }
    result.exit_code = job.exit_code;
    result.stderr.clone_from(&job.stderr);
    result.rounds = Some(rounds.done);
    result.review = rounds.reviews.last().map(|(_, review)| review.clone());
    if has_failed {
        conclusion.resume_point = Some(ResumePoint::Rounds(Box::new(rounds)));
    } else {
        conclusion.result.caveats = rounds.caveats;
    }
    conclusion
}
