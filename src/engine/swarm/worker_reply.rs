//! Acts on a worker's reply: on its status, and on the tasks that it proposes.

use serde_json::Value;

use super::dispatch::worker_at;
use super::planning::validate_proposed;
use super::{Coordinator, Halt};
use crate::base::text;
use crate::engine::agent::job::{FailureCause, JobFailure, ReplyOutcome};
use crate::engine::agent::turn::Reply;
use crate::engine::reply::status::{self, Status, WorkerReply};
use crate::language::plan::Worker;
use crate::model::CallId;
use crate::model::swarm::{AttemptId, TaskSource};
use crate::prompts;
use crate::store::swarm::Attempt;

const MAX_NOTICES_OF_BAD_TASKS: usize = 10;
const MAX_QUOTED_BYTES: usize = 2000;

impl Coordinator<'_> {
    /// `earlier_replies` is how many replies came before this one in the round.
    pub(super) fn read_worker_reply(
        &self,
        id: AttemptId,
        attempt: &Attempt,
        reply: &Reply,
        earlier_replies: u32,
    ) -> Result<ReplyOutcome, Halt> {
        let read = status::read(&reply.outcome.output);
        if !read.tasks.is_empty() {
            self.take_proposed_tasks(id, attempt, reply.conversation.last_call, &read.tasks)?;
        }
        let worker = worker_at(self.swarm, attempt.worker);
        Ok(outcome_of_status(reply, &read, earlier_replies, worker))
    }

    fn take_proposed_tasks(
        &self,
        id: AttemptId,
        attempt: &Attempt,
        call: CallId,
        proposed: &[Value],
    ) -> Result<(), Halt> {
        let label = attempt.label();
        if !worker_at(self.swarm, attempt.worker).can_plan {
            return self.notice(&format!(
                "{label} proposed tasks, which are ignored without `can_plan`"
            ));
        }
        // A resume reads the same reply again.
        if self.state().proposals_taken.contains(&call) {
            return Ok(());
        }
        let proposal = validate_proposed(&self.state(), proposed, None);
        for error in proposal.errors.iter().take(MAX_NOTICES_OF_BAD_TASKS) {
            self.notice(&format!("skipping a task that {label} proposed: {error}"))?;
        }
        self.add_tasks(proposal.tasks, TaskSource::Worker { attempt: id, call })
    }
}

fn outcome_of_status(
    reply: &Reply,
    read: &WorkerReply,
    earlier_replies: u32,
    worker: &Worker,
) -> ReplyOutcome {
    let max_resumes = worker.max_resumes;
    let can_ask = worker.action.can_ask;
    let previous_exchange = reply.conversation.exchanges.iter().rev().nth(1);
    let was_asked_for_status = earlier_replies > 0
        && previous_exchange.is_some_and(|it| {
            let was_question = can_ask && status::question_in(&it.reply).is_some();
            status::read(&it.reply).status == Some(Status::Unclear) && !was_question
        });
    let error = match read.status {
        // A worker that gives no status is done, unless it has just been asked for one.
        None | Some(Status::Unclear) if was_asked_for_status => {
            let words = text::abridge(reply.outcome.output.trim(), MAX_QUOTED_BYTES);
            format!("its worker gave no clear status, even when asked again: {words}")
        }
        None | Some(Status::Done) => return ReplyOutcome::Done(None),
        Some(Status::Unclear) => {
            let may_continue = earlier_replies + 1 < max_resumes;
            return ReplyOutcome::Again(prompts::status_again(may_continue));
        }
        Some(Status::Continue) if earlier_replies < max_resumes => {
            let is_last = earlier_replies + 1 == max_resumes;
            return ReplyOutcome::Again(prompts::carry_on(is_last));
        }
        Some(Status::Continue) => {
            let resumes = text::count(earlier_replies as usize, "resume");
            format!("it had not finished after {resumes}")
        }
        Some(Status::Stuck) => {
            let words = text::abridge(read.prose.trim(), MAX_QUOTED_BYTES);
            format!("its worker is stuck: {words}")
        }
    };
    ReplyOutcome::Failed {
        failure: JobFailure::new(FailureCause::Stuck, error),
        next_prompt: prompts::carry_on(false),
    }
}
