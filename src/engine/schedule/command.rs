//! A `run` phase.

use serde_json::Value;

use crate::base::text;
use crate::engine::context::Context;
use crate::engine::reply::output;
use crate::engine::{Abort, Engine};
use crate::language::plan::{CommandAction, OutputSchema, Phase};
use crate::model::{
    CommitId, Conclusion, FailureKind, KeepChanges, Outcome, Request, Role, StepKey, Work,
};

impl Engine<'_> {
    pub(super) async fn run_command(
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
        let message = phase
            .message
            .as_ref()
            .filter(|_| !phase.message_reads_result);
        let message = self.render_optional(context, message, start).await?;
        let work = Work::Command { program, stdin };
        let request = Request {
            keep: KeepChanges::Commit { message },
            ..context.request(Role::Command, work, start, phase.timeouts.for_command())
        };
        let step = StepKey::command(context.step_owner(), &request, &context.upstream);
        let outcome = self.call_once(context, &step, request).await?;
        Ok(conclusion_of(&outcome, action.output_schema.as_ref()))
    }
}

fn conclusion_of(outcome: &Outcome, schema: Option<&OutputSchema>) -> Conclusion {
    let mut conclusion = Conclusion::from_error(describe_failure(outcome));
    conclusion.worktree_id = outcome.worktree_id;
    conclusion.is_permanent = outcome.failure_kind() == Some(FailureKind::Cancelled);
    conclusion.result.exit_code = outcome.exit_code;
    conclusion.result.commit = outcome.commit.clone();
    if outcome.ran {
        conclusion.result.output = Value::from(&*outcome.output);
        conclusion.result.stderr = Some(outcome.stderr.clone());
    }
    let Some(schema) = schema else {
        return conclusion;
    };
    match output::parse_exactly(&outcome.output, schema) {
        Ok(parsed) => conclusion.result.output = parsed,
        Err(_) if conclusion.has_failed() => {}
        Err(errors) => {
            let errors = errors.join("; ");
            conclusion.fail(format!("its output does not fit `output_schema`: {errors}"));
        }
    }
    conclusion
}

/// Why the command failed, with the last line that it printed. None if it succeeded.
fn describe_failure(outcome: &Outcome) -> Option<String> {
    let failure = outcome.failure.as_ref()?;
    if failure.kind != FailureKind::Exit {
        return Some(failure.to_string());
    }
    let last_line = [&outcome.stderr, &outcome.output]
        .into_iter()
        .find_map(|text| text.lines().rfind(|line| !line.trim().is_empty()));
    Some(match last_line {
        Some(line) => format!("the command {failure}: {}", text::headline(line, 300)),
        None => format!("the command {failure}"),
    })
}
