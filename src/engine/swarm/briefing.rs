//! What workers and the planner are told.

use serde_json::Value;

use super::{Abort, Context, Coordinator, Halt};
use crate::compile::plan::{Bound, Planner, Worker};
use crate::prompts::{self, PlannerBrief, Situation, WorkerBrief};
use crate::store::swarm::{Attempt, TaskState, TaskStatus};
use crate::template::{Template, show};
use crate::text;

/// A worker needs a glance at the queue. The planner needs every outcome, up to what a prompt can hold.
const TASKS_FOR_WORKERS: usize = 15;
const TASKS_FOR_PLANNER: usize = 500;
const RECENT_FILES: usize = 30;

impl Coordinator<'_> {
    /// The user's prompt; or else what the workflow says that it is for.
    pub(super) async fn goal(
        &self,
        context: &Context,
        prompt: &[Bound<Template>],
    ) -> Result<String, Abort> {
        if !prompt.is_empty() {
            return self
                .engine
                .render_prompt(context, prompt, Some(self.start))
                .await;
        }
        let goal = context
            .inputs_of_callee
            .as_deref()
            .unwrap_or(&self.engine.plan.inputs)
            .get("goal")
            .map(|goal| show(goal).into_owned());
        Ok(goal
            .filter(|goal| !goal.trim().is_empty())
            .or(self.phase.description.clone())
            .unwrap_or_default())
    }

    /// What is asked of a worker, as its reviewers see it too. It is the same at every replay.
    pub(super) async fn assignment(
        &self,
        context: &Context,
        worker: &Worker,
        attempt: &Attempt,
    ) -> Result<String, Abort> {
        let prompt = &worker.action.prompt;
        let instructions = match attempt.task {
            Some(_) => {
                self.engine
                    .render_prompt(context, prompt, Some(&attempt.base))
                    .await?
            }
            None => {
                let of_planner = self
                    .swarm
                    .planner
                    .as_ref()
                    .map_or(&[][..], |planner| &planner.action.prompt);
                let goal = self.goal(context, of_planner).await?;
                let own = self
                    .engine
                    .render_prompt(context, prompt, Some(&attempt.base))
                    .await?;
                if own.contains(goal.trim()) {
                    own
                } else {
                    prompts::join([goal, own])
                }
            }
        };
        let names_task = prompt.iter().any(|part| part.uses.reads_root("task"));
        let task = attempt
            .task
            .as_deref()
            .filter(|_| !names_task)
            .map(prompts::task);
        Ok(prompts::join(
            [instructions]
                .into_iter()
                .chain(task)
                .filter(|part| !part.trim().is_empty()),
        ))
    }

    pub(super) async fn brief_worker(
        &self,
        worker: &Worker,
        attempt: &Attempt,
        assignment: &str,
    ) -> Result<String, Halt> {
        let situation = self
            .situation(attempt.task.as_ref().map(|task| &*task.id), false)
            .await?;
        let state = self.state();
        let attempts = attempt
            .task
            .as_ref()
            .and_then(|task| state.task(&task.id))
            .into_iter()
            .flat_map(|task| &task.attempts);
        let failures = attempts
            .filter_map(|id| state.attempt(*id).end())
            .filter(|end| !end.is_breakdown)
            .filter_map(|end| {
                let kept = end
                    .commit
                    .as_ref()
                    .map(|commit| format!(" (its work is commit {commit})"))
                    .unwrap_or_default();
                Some(format!(
                    "{}{kept}: {}",
                    end.outcome,
                    text::abridge(end.error.as_ref()?, 3000)
                ))
            });
        Ok(prompts::worker(&WorkerBrief {
            assignment,
            has_task: attempt.task.is_some(),
            can_plan: worker.can_plan,
            may_continue: worker.max_resumes > 0,
            is_reviewed: worker.action.review.is_some(),
            failures: failures.collect(),
            situation,
        }))
    }

    pub(super) async fn brief_planner(
        &self,
        planner: &Planner,
        goal: &str,
    ) -> Result<String, Halt> {
        let situation = self.situation(None, true).await?;
        let roles: indexmap::IndexSet<_> = self
            .swarm
            .kinds()
            .flat_map(|kind| &kind.roles)
            .map(String::as_str)
            .collect();
        let state = self.state();
        Ok(prompts::planner(&PlannerBrief {
            goal,
            workers: self.swarm.workers.len(),
            roles: text::list(roles, 50),
            room: (planner.max_pending as usize)
                .saturating_sub(state.waiting())
                .max(1),
            is_last: state.planning.counted_calls >= planner.max_calls,
            has_outcomes: !state.attempts.is_empty(),
            situation,
        }))
    }

    async fn situation(
        &self,
        except: Option<&str>,
        with_outcomes: bool,
    ) -> Result<Situation, Halt> {
        let head = self.head();
        let known = self
            .recent
            .borrow()
            .clone()
            .filter(|(then, _)| *then == head);
        let recent = match known {
            Some((_, files)) => files,
            None => self.engine.isolated()?.recently_changed(&head).await?,
        };
        self.recent.replace(Some((head.clone(), recent.clone())));
        let context = self
            .context_at(self.context.path.clone(), 0, Value::Null)
            .await;
        let check = match &context {
            Ok(context) => self
                .engine
                .check_program(context, self.swarm.check.as_deref(), Some(&head))
                .await
                .ok()
                .flatten(),
            Err(_) => None,
        };
        let (run, state) = (self.engine.journal.state(), self.state());
        let (most, blocked) = if with_outcomes {
            (TASKS_FOR_PLANNER, state.blocked())
        } else {
            (TASKS_FOR_WORKERS, Default::default())
        };
        let line = |task: &TaskState| {
            let mut line = format!(
                "{}: {}",
                task.task.id,
                text::headline(&task.task.summary, 160)
            );
            for end in task
                .attempts
                .iter()
                .filter(|_| with_outcomes)
                .filter_map(|id| state.attempt(*id).end())
            {
                let words = end.error.as_ref().unwrap_or(&end.reply).replace('\n', " ");
                line += &format!("\n  - {}: {}", end.outcome, text::headline(&words, 500));
            }
            line.extend(
                blocked
                    .get(&*task.task.id)
                    .map(|why| format!("\n  - blocked: {why}")),
            );
            line
        };
        let section = |(name, status): (&'static str, TaskStatus)| {
            let tasks = || {
                state
                    .tasks
                    .values()
                    .filter(move |task| task.status == status && Some(&*task.task.id) != except)
            };
            let count = tasks().count();
            // Of finished tasks the latest matter most, and of the others the first.
            let mut lines: Vec<_> = tasks()
                .skip(if status == TaskStatus::Complete {
                    count.saturating_sub(most)
                } else {
                    0
                })
                .take(most)
                .map(line)
                .collect();
            lines.extend((count > most).then(|| format!("and {} more", count - most)));
            (count > 0).then_some((name, lines))
        };
        let sections = [
            ("Being worked on", TaskStatus::Current),
            ("Pending", TaskStatus::Pending),
            ("Complete", TaskStatus::Complete),
            ("Failed", TaskStatus::Failed),
        ];
        Ok(Situation {
            branch: run.origin.branch.clone(),
            head: head.to_string(),
            check: check.map(|program| program.to_string()),
            red: state.red.clone(),
            recent: text::list(recent, RECENT_FILES),
            queue: sections.into_iter().filter_map(section).collect(),
        })
    }
}
