//! A run as a whole: its graph of phases, its outputs and its landing.

use serde_json::{Map, Value};

use super::context::Context;
use super::{Abort, Engine, Halt};
use crate::base::error::{Category, Error};
use crate::base::text;
use crate::model::{Ending, Event, RunStatus};

/// What an engine does about the work that failed the run under an earlier engine.
#[derive(Clone, Debug, PartialEq)]
pub enum FailedWork {
    Retry,
    /// Only the phases, items and tasks with these paths are tried again. The paths are as users
    /// write them.
    RetryOnly(Vec<String>),
    /// The failure stands, as it would have if the earlier engine had gone on.
    Keep,
}

impl Engine<'_> {
    /// Runs until nothing more can be done.
    pub async fn run(&self, failed_work: &FailedWork) -> Ending {
        let (settled, ran) = tokio::join!(
            biased;
            self.settle_open_calls(),
            self.run_until_no_answer_is_new(failed_work)
        );
        let abort = match settled.and(ran) {
            Ok(ending) => return ending,
            Err(abort) => abort,
        };
        let (status, reason) = match abort {
            Abort::Fail(reason) => (RunStatus::Failed, reason),
            Abort::Halt(Halt::Waiting) => (RunStatus::Waiting, self.describe_open_questions()),
            Abort::Halt(Halt::Stopped) => (RunStatus::Stopped, self.control.reason()),
            Abort::Halt(Halt::Error(error)) => status_after_error(&error),
        };
        Ending {
            status,
            reason: Some(reason),
            ..Ending::default()
        }
    }

    fn describe_open_questions(&self) -> String {
        let state = self.journal.state();
        let questions = state.questions.iter();
        let phases = questions.map(|question| format!("`{}`", question.path.public()));
        format!("{} needs an answer", text::list(phases, 5))
    }

    /// Runs the plan, and runs it again if an answer came after its phase had given up waiting.
    async fn run_until_no_answer_is_new(
        &self,
        mut failed_work: &FailedWork,
    ) -> Result<Ending, Abort> {
        Box::pin(self.recover_own_landing()).await?;
        loop {
            let answers_before = self.control.answer_count();
            let ended = self.run_plan(failed_work).await;
            let is_waiting = matches!(ended, Err(Abort::Halt(Halt::Waiting)));
            if !is_waiting || self.control.answer_count() == answers_before {
                return ended;
            }
            failed_work = &FailedWork::Keep;
        }
    }

    async fn run_plan(&self, failed_work: &FailedWork) -> Result<Ending, Abort> {
        let mut root = Context::root(*failed_work != FailedWork::Keep);
        if let FailedWork::RetryOnly(paths) = failed_work {
            root.retried_paths = Some(paths.as_slice().into());
        }
        let context = Box::pin(self.with_workflow_settings(root)).await?;
        loop {
            let landed = self.journal.state().following.ending_if_done.clone();
            let ending = match landed {
                Some(landed) => landed,
                None => self.work_and_land_despite_outages(&context).await?,
            };
            let ending = match self.follow_settings().filter(|_| ending.reason.is_none()) {
                Some(settings) => Box::pin(self.follow_pull_request(settings, ending)).await?,
                None => Some(Box::pin(self.end_without_following(ending)).await?),
            };
            let Some(ending) = ending else { continue };
            if ending.status == RunStatus::Succeeded {
                self.warn_of_waiting_requests()?;
            }
            return Ok(ending);
        }
    }

    /// A run that follows its pull request tries again to land after an outage. It also does so
    /// once where it finds none, since a short one may already be over.
    async fn work_and_land_despite_outages(&self, context: &Context) -> Result<Ending, Abort> {
        let mut ending = self.work_and_land(context).await?;
        let mut context = context.clone();
        context.retries_failure = true;
        let mut is_first_failure = true;
        while ending.is_unlanded
            && self.journal.state().is_following()
            && let Some(settings) = self.follow_settings()
            && (Box::pin(self.wait_out_outage(settings)).await? || is_first_failure)
        {
            is_first_failure = false;
            ending = self.work_and_land(&context).await?;
        }
        if ending.is_unlanded && Box::pin(self.is_overtaken_by_force_push()).await {
            let notice = "the branch has been rewritten, so the follow-up is made again on that";
            self.notice(notice.to_owned())?;
            self.record(Event::FollowUpOvertaken {})?;
            let landed = self.journal.state().following.ending_if_done.clone();
            return Ok(landed.unwrap_or(ending));
        }
        Ok(ending)
    }

    async fn work_and_land(&self, context: &Context) -> Result<Ending, Halt> {
        let follow_up = self.journal.state().follow_ups.last().cloned();
        let mut ending = match follow_up {
            Some(follow_up) => Box::pin(self.run_follow_up(context, &follow_up)).await?,
            None => Box::pin(self.run_workflow(context)).await?,
        };
        ending.status = match ending.reason {
            None => RunStatus::Succeeded,
            Some(_) => RunStatus::Failed,
        };
        Ok(ending)
    }

    /// Runs the phases, and lands their work. The ending has no status yet.
    async fn run_workflow(&self, context: &Context) -> Result<Ending, Halt> {
        let base = self.journal.state().origin.base.clone();
        let graph = self
            .run_graph(context, &self.plan.graph, base.as_slice())
            .await?;
        let mut ending = Ending {
            reason: graph.failure,
            ..Ending::default()
        };
        if let Some(joined) = self.join(context, &graph.passed_on).await? {
            if let Some(conflict) = &joined.conflict {
                let reason = format!("the phases' work cannot be joined: {conflict}");
                ending.reason.get_or_insert(reason);
            }
            if ending.reason.is_none() {
                ending.reason = Box::pin(self.markers_left_by_commands(&joined.commit)).await?;
            }
            ending.commit = Some(joined.commit);
        }
        if ending.reason.is_none() {
            Box::pin(self.warn_of_edits_left_out(ending.commit.as_ref())).await?;
        }
        ending.outputs = self
            .evaluate_outputs(&graph.context, &mut ending.reason)
            .await?;
        self.land_if_changed(&graph.context, &mut ending).await?;
        Ok(ending)
    }

    pub(super) async fn land_if_changed(
        &self,
        context: &Context,
        ending: &mut Ending,
    ) -> Result<(), Halt> {
        let base = self.journal.state().origin.base.clone();
        if ending.commit.is_some() && ending.commit != base {
            Box::pin(self.land(context, ending)).await?;
        }
        Ok(())
    }

    /// The workflow's `outputs`. One that cannot be evaluated is null, and becomes the run's
    /// `failure` if it has none yet.
    pub(super) async fn evaluate_outputs(
        &self,
        context: &Context,
        failure: &mut Option<String>,
    ) -> Result<Map<String, Value>, Halt> {
        let mut outputs = Map::new();
        for (name, expression) in &self.plan.outputs {
            let value = match self.evaluate(context, expression).await {
                Ok(value) => value,
                Err(Abort::Fail(why)) => {
                    failure.get_or_insert(format!("`outputs.{name}`: {why}"));
                    Value::Null
                }
                Err(Abort::Halt(halt)) => return Err(halt),
            };
            outputs.insert(name.clone(), value);
        }
        Ok(outputs)
    }
}

/// The status and the reason of a run in which flow itself failed. If the cause may pass, the run
/// is only stopped.
fn status_after_error(error: &Error) -> (RunStatus, String) {
    match error.category {
        Category::DiskFull => (RunStatus::Stopped, format!("the disk is full ({error})")),
        Category::Unreachable | Category::Resumable => (RunStatus::Stopped, error.to_string()),
        _ => (RunStatus::Failed, error.to_string()),
    }
}
