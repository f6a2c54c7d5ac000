//! Hands a phase's one action to the code that runs it.

use serde_json::Value;

use crate::engine::context::Context;
use crate::engine::{Abort, Engine};
use crate::language::plan::{Action, Group, Phase, PhaseRef};
use crate::model::{CommitId, Conclusion, Conversation};

pub struct ActionOutcome {
    pub conclusion: Conclusion,
    /// The context in which the phase's `until` is tested. After a group, it can name the group's
    /// phases.
    pub until_context: Context,
}

impl Engine<'_> {
    pub(super) async fn run_action(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<ActionOutcome, Abort> {
        let mut context = context.clone();
        context.calls.sandbox.clone_from(&phase.sandbox);
        // A swarm's `env` and `guard` may name a task, so the swarm adds them for each task itself.
        if !matches!(phase.action, Action::Swarm(_)) {
            context = Box::pin(self.with_phase_settings(context, phase, start)).await?;
        }
        let mut conclusion = match &phase.action {
            Action::Agent(action) => {
                let agent = Box::pin(self.run_agent(&context, phase, action, start));
                agent.await?.with_commits(start)
            }
            Action::Command(action) => {
                let edited = self.edited_start(&context, start)?;
                let command = self.run_command(&context, phase, action, edited.as_ref().or(start));
                let ended = Box::pin(command).await?;
                self.with_edit(&context, ended, edited).with_commits(start)
            }
            Action::Review(review) => {
                let edited = self.edited_start(&context, start)?;
                let review = self.run_review(&context, phase, review, edited.as_ref().or(start));
                let ended = Box::pin(review).await?;
                self.with_edit(&context, ended, edited).with_commits(start)
            }
            Action::Question(question) => {
                let question = Box::pin(self.run_question(&context, question, start));
                question.await?.with_commits(start)
            }
            Action::Swarm(swarm) => Box::pin(self.run_swarm(&context, phase, swarm, start)).await?,
            Action::Group(group) => {
                return Box::pin(self.run_group(context, phase, group, start)).await;
            }
        };
        if phase.message_reads_result && !conclusion.has_failed() {
            let message = self.message_from_result(&context, phase, &conclusion);
            conclusion.message = Box::pin(message).await?;
        }
        Ok(ActionOutcome {
            conclusion,
            until_context: context,
        })
    }

    async fn run_group(
        &self,
        context: Context,
        phase: &Phase,
        group: &Group,
        start: Option<&CommitId>,
    ) -> Result<ActionOutcome, Abort> {
        let heads = Vec::from_iter(start.cloned());
        let inside = match &group.callee {
            Some(callee) => &self.callee_context(&context, callee, start).await?,
            None => &context,
        };
        let graph = self.run_graph(inside, &group.graph, &heads).await?;
        let mut error = graph.failure;
        let mut commit = None;
        if let Some(joined) = self.join(&context, &graph.passed_on).await? {
            if let Some(conflict) = joined.conflict {
                error.get_or_insert(format!("its phases' work cannot be joined: {conflict}"));
            }
            commit = Some(joined.commit);
        }
        let output = match self.evaluate_all(&graph.context, &group.outputs).await {
            Ok(outputs) => Value::Object(outputs),
            Err(Abort::Fail(why)) => {
                error.get_or_insert(format!("`outputs`: {why}"));
                Value::Null
            }
            Err(halt) => return Err(halt),
        };
        let mut conclusion = Conclusion::from_error(error);
        conclusion.worktree_id = graph.context.calls.preferred_worktree;
        conclusion.epoch = graph.context.epoch;
        conclusion.passed_on = Vec::from_iter(commit.clone());
        conclusion.result.caveats = graph.caveats;
        conclusion.result.output = output;
        conclusion.result.start = start.cloned();
        conclusion.result.commit = commit;
        if phase.is_continued {
            conclusion.conversation = conversation_of(group, &graph.context);
        }
        // The phases of a called workflow are hidden from its caller.
        let until_context = if group.callee.is_some() {
            context
        } else {
            graph.context
        };
        Ok(ActionOutcome {
            conclusion,
            until_context,
        })
    }
}

/// The conversation of a group's only agent phase. `context` comes after the group's phases.
fn conversation_of(group: &Group, context: &Context) -> Option<Conversation> {
    let (index, _) = group.graph.only_agent_phase()?;
    let depth = context.scope.graphs.len() - 1;
    let conclusion = context.scope.conclusion(PhaseRef { depth, index })?;
    conclusion.conversation.clone()
}
