//! All that a swarm does before its first call to an agent.

use serde_json::Value;

use super::intake::name_tasks;
use super::{Abort, Coordinator, Halt};
use crate::base::text;
use crate::engine::budget::fewest_review_calls;
use crate::engine::check::{CheckOutcome, CheckRequest};
use crate::language::plan::Worker;
use crate::language::workflow::swarm::OnRedStart;
use crate::model::swarm::{FailedCheck, REPAIR_TASK_ID, SwarmEvent, SwarmOpening, TaskSource};
use crate::model::task::Task;
use crate::model::{Event, FailureKind, digests};
use crate::prompts;
use crate::store::swarm::TaskState;

impl Coordinator<'_> {
    /// Journals that this engine has taken the swarm up, and reads its task folder.
    pub(super) async fn open(&self) -> Result<(), Abort> {
        let context = self.context;
        let basis = digests::swarm_basis(self.start, &context.upstream, context.epoch);
        let data_read = self.data_read().await?;
        if let Some(head) = self.carried_head(&basis, &data_read).await? {
            self.engine.record(Event::SwarmCarriedOver {
                path: context.path.clone(),
                basis: basis.clone(),
                start: self.start.clone(),
                head,
            })?;
        }
        self.put_back_abandoned_files(&basis)?;
        let workers = self.swarm.workers.iter();
        self.record(SwarmEvent::Opened(SwarmOpening {
            basis,
            inputs: context.unit.inputs.clone(),
            generation: context.unit.generation,
            start: self.start.clone(),
            workers: workers.map(|worker| self.first_model_of(worker)).collect(),
            max_attempts: self.swarm.max_attempts,
            dir: self.swarm.dir.clone(),
            only_tasks: self.tasks_named_by_resume(),
        }))?;
        if self.state().data_read.as_ref() != Some(&data_read) {
            self.engine.record(Event::SwarmRead {
                path: context.path.clone(),
                data: data_read,
            })?;
        }
        self.inherit_added_tasks()?;
        Ok(self.open_folder()?)
    }

    fn tasks_named_by_resume(&self) -> Option<Vec<String>> {
        let context = self.context;
        context.retried_paths.as_ref()?;
        let run = self.engine.journal.state();
        let ids = run.swarms.get(&context.path)?.tasks.keys();
        let named = ids.filter(|id| !context.passes_over(&context.path.task(id)));
        Some(named.cloned().collect())
    }

    fn first_model_of(&self, worker: &Worker) -> String {
        let chain = self
            .engine
            .resolve_chain(self.context, &worker.action.agent, None);
        chain.first().map(ToString::to_string).unwrap_or_default()
    }

    /// Takes in the workflow's tasks and checks the swarm's commit, unless an earlier engine has.
    pub(super) async fn prepare(&self) -> Result<(), Abort> {
        if self.state().is_start_checked {
            return Ok(());
        }
        self.take_listed_tasks().await?;
        self.warn_of_unlanded_dependencies().await?;
        let reviews = self
            .swarm
            .worker_kinds()
            .map(|kind| kind.action.review.as_deref());
        let calls_per_task = 1 + reviews.map(fewest_review_calls).min().unwrap_or(0);
        let needed = self.state().waiting() * calls_per_task;
        self.engine.warn_of_too_many_calls(self.context, needed)?;
        let failed_check = self.check_head().await?;
        if let Some(failed) = &failed_check {
            self.handle_red_start(failed)?;
        }
        Ok(self.record(SwarmEvent::StartChecked { red: failed_check })?)
    }

    /// Does what `queue.on_red_start` says.
    fn handle_red_start(&self, failed: &FailedCheck) -> Result<(), Abort> {
        let checked = if self.state().has_complete_work() {
            "work that has merged"
        } else {
            "starting commit"
        };
        let consequence = match self.swarm.on_red_start {
            OnRedStart::GoOn => "the workers are told, and nothing merges until it passes",
            OnRedStart::Repair => {
                self.add_repair_task(failed)?;
                "a worker tries to repair that first"
            }
            OnRedStart::Fail => {
                return Err(Abort::Fail(format!(
                    "its check already fails on the {checked} (`on_red_start: fail`): {}",
                    failed.describe()
                )));
            }
        };
        Ok(self.notice(&format!(
            "the check already fails on the {checked} (`{}` {}); {consequence}",
            text::headline(&failed.command, 80),
            failed.how
        ))?)
    }

    fn add_repair_task(&self, failed: &FailedCheck) -> Result<(), Halt> {
        if self.state().unfinished_repair().is_some() {
            return Ok(());
        }
        let task = Task {
            id: REPAIR_TASK_ID.to_owned(),
            summary: "Make the check pass".to_owned(),
            description: prompts::repair_task(failed),
            ..Task::default()
        };
        let tasks = name_tasks(&self.state(), vec![task], TaskState::is_repair);
        self.add_tasks(tasks, TaskSource::Repair)
    }

    /// How the swarm's commit fails the check. None if it passes.
    async fn check_head(&self) -> Result<Option<FailedCheck>, Abort> {
        let head = self.head();
        let unit = &self.context.unit;
        let path = self.context.path.clone();
        let mut context = self
            .part_context(path, unit.started_seq, Value::Null)
            .await?;
        // This check has the swarm's own path, so a resume of a failed swarm must run it anew.
        context.unit.generation = unit.generation;
        let request = CheckRequest::of(&head, self.phase.timeouts);
        let report = self
            .engine
            .run_check(&context, self.swarm.check.as_deref(), request)
            .await?;
        match report.outcome {
            CheckOutcome::Passed => Ok(None),
            CheckOutcome::NotRun(error) => Err(Abort::Fail(error)),
            CheckOutcome::Failed(failed, outcome) => match &outcome.failure {
                // If `workspace.setup` fails for the check, it would fail for every worker too.
                Some(failure) if failure.kind == FailureKind::WorkspaceSetup => {
                    Err(Abort::Fail(failure.to_string()))
                }
                _ => Ok(Some(failed)),
            },
        }
    }
}
