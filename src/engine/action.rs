//! A phase's one action.

use std::rc::Rc;

use serde_json::Value;

use super::context::Context;
use super::panel::Submission;
use super::{Abort, Engine, output};
use crate::compile::plan::{Action, CommandAction, Group, Phase, Question, Review};
use crate::git::CommitId;
use crate::harness::FailureKind;
use crate::runner::{Keep, Request, Role, Work};
use crate::store::{Carry, Conclusion, PanelVerdict, PhaseStatus};
use crate::text;

impl Engine<'_> {
    /// Also gives the context in which `until` is tested, which sees a group's phases.
    pub(super) async fn run_action(
        &self,
        context: &Context,
        phase: &Phase,
        start: Option<&CommitId>,
    ) -> Result<(Conclusion, Context), Abort> {
        let mut context = context.clone();
        // A swarm's `env` may name its tasks.
        if !phase.env.is_empty() && !matches!(phase.action, Action::Swarm(_)) {
            context.env = Rc::new(Box::pin(self.extend_env(&context, &phase.env, start)).await?);
        }
        let mut conclusion = match &phase.action {
            Action::Agent(action) => {
                Box::pin(self.run_agent(&context, phase, action, start)).await?
            }
            Action::Command(action) => {
                Box::pin(self.run_command(&context, phase, action, start)).await?
            }
            Action::Review(review) => {
                Box::pin(self.run_review(&context, phase, review, start)).await?
            }
            Action::Question(question) => {
                Box::pin(self.run_question(&context, question, start)).await?
            }
            Action::Swarm(swarm) => {
                return Ok((
                    Box::pin(self.run_swarm(&context, phase, swarm, start)).await?,
                    context,
                ));
            }
            Action::Group(group) => return Box::pin(self.run_group(&context, group, start)).await,
        };
        let result = &mut conclusion.result;
        (result.start, result.commit) = (start.cloned(), result.commit.take().or(start.cloned()));
        let flowing = if result.status == PhaseStatus::Succeeded {
            &result.commit
        } else {
            &result.start
        };
        conclusion.flows = flowing.as_slice().to_vec();
        Ok((conclusion, context))
    }

    async fn run_group(
        &self,
        context: &Context,
        group: &Group,
        start: Option<&CommitId>,
    ) -> Result<(Conclusion, Context), Abort> {
        let heads: Vec<_> = start.into_iter().cloned().collect();
        let inside = match &group.callee {
            Some(callee) => &self.enter(context, callee, start).await?,
            None => context,
        };
        let ran = self.run_graph(inside, &group.graph, &heads).await?;
        let mut error = ran.failure;
        let join = self.join(context, &ran.flows).await?;
        error = error.or_else(|| {
            Some(format!(
                "its phases' work cannot be joined: {}",
                join.as_ref()?.conflict.as_ref()?
            ))
        });
        let output = match self.evaluate_all(&ran.context, &group.outputs).await {
            Ok(outputs) => Value::Object(outputs),
            Err(Abort::Fail(why)) => {
                error.get_or_insert(format!("`outputs`: {why}"));
                Value::Null
            }
            Err(halt) => return Err(halt),
        };
        let commit = join.map(|join| join.commit);
        let mut conclusion = Conclusion {
            site: ran.context.near,
            epoch: ran.context.epoch,
            ..conclude(error)
        };
        conclusion.flows = commit.as_slice().to_vec();
        (
            conclusion.result.output,
            conclusion.result.start,
            conclusion.result.commit,
        ) = (output, start.cloned(), commit);
        Ok((
            conclusion,
            if group.callee.is_some() {
                context.clone()
            } else {
                ran.context
            },
        ))
    }

    async fn run_command(
        &self,
        context: &Context,
        phase: &Phase,
        action: &CommandAction,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let program = self.render_program(context, &action.run, start).await?;
        let stdin = self
            .render_optional(context, action.stdin.as_ref(), start)
            .await?;
        let message = self
            .render_optional(context, phase.message.as_ref(), start)
            .await?;
        let work = Work::Command { program, stdin };
        let request = Request {
            keep: Keep::Commit { message },
            ..context.request(Role::Command, work, start, phase.timeouts.for_command())
        };
        // A command may depend on what no commit shows, so it runs again whenever anything before it has.
        let outcome = self
            .call_once(context, "run", &context.upstream, request)
            .await?;

        let last_words = [&outcome.stderr, &outcome.output]
            .into_iter()
            .find_map(|text| text.lines().rfind(|line| !line.trim().is_empty()));
        let mut error = outcome.failure.as_ref().map(|failure| match last_words {
            Some(words) if failure.kind == FailureKind::Exit => {
                format!("the command {failure}: {}", text::headline(words, 300))
            }
            _ if failure.kind == FailureKind::Exit => format!("the command {failure}"),
            _ => failure.to_string(),
        });
        let mut value = if outcome.ran {
            Value::from(&*outcome.output)
        } else {
            Value::Null
        };
        match action
            .output_schema
            .as_ref()
            .map(|schema| output::parse_exactly(&outcome.output, schema))
        {
            Some(Ok(parsed)) => value = parsed,
            Some(Err(errors)) => {
                error.get_or_insert(format!(
                    "its output does not fit `output_schema`: {}",
                    errors.join("; ")
                ));
            }
            None => {}
        }
        let is_hopeless = outcome
            .failure
            .as_ref()
            .is_some_and(|failure| failure.kind == FailureKind::Cancelled);
        let mut conclusion = Conclusion {
            site: outcome.site,
            is_hopeless,
            ..conclude(error)
        };
        let result = &mut conclusion.result;
        (result.output, result.exit_code, result.commit) =
            (value, outcome.exit_code, outcome.commit.clone());
        result.stderr = outcome.ran.then(|| outcome.stderr.clone());
        Ok(conclusion)
    }

    async fn run_question(
        &self,
        context: &Context,
        question: &Question,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let text = self.render(context, &question.text, start).await?;
        let answer = self
            .ask(
                context,
                "ask",
                &(start, &context.upstream),
                text,
                question.form.clone(),
            )
            .await?;
        let mut conclusion = conclude((answer == false).then(|| "the answer was no".to_owned()));
        conclusion.result.output = answer;
        Ok(conclusion)
    }

    async fn run_review(
        &self,
        context: &Context,
        phase: &Phase,
        review: &Review,
        start: Option<&CommitId>,
    ) -> Result<Conclusion, Abort> {
        let answers = match context.unchanged_carry() {
            Some(Carry::Seats(answers)) => answers.clone(),
            _ => Vec::new(),
        };
        let base = self.journal.state().origin.base.clone();
        // A panel that is asked again is held to what it found before.
        let rejection = context
            .prior
            .as_ref()
            .and_then(|prior| prior.result.review.clone());
        let earlier = Vec::from_iter(
            rejection
                .filter(|review| review.objections().next().is_some())
                .map(|review| (1, review)),
        );
        let submission = Submission {
            round: 1,
            since: base.as_ref(),
            commit: start,
            author: None,
            earlier: &earlier,
            answers,
        };
        let panel = self
            .convene(context, phase.timeouts, review, submission)
            .await?;
        let mut conclusion = conclude(panel.shortfall(review));
        conclusion.carry = (panel.result.verdict == PanelVerdict::Inconclusive)
            .then_some(Carry::Seats(panel.answers));
        // Asking again until the panel happens to agree would be approval by accident.
        conclusion.is_hopeless = panel.result.objections().next().is_some()
            && conclusion.has_failed()
            && phase.repeat.is_none();
        conclusion.result.output = serde_json::json!(panel.result);
        conclusion.result.review = Some(panel.result);
        Ok(conclusion)
    }
}

pub fn conclude(error: Option<String>) -> Conclusion {
    error.map_or_else(
        || Conclusion::with_status(PhaseStatus::Succeeded, &[]),
        |error| Conclusion::failed(error, &[]),
    )
}
