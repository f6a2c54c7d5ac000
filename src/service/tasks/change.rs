//! Adds tasks to a queue, and puts failed ones back.
//!
//! A queue with a folder is changed through its files. Any other is changed through its run's
//! journal.

use std::time::Duration;

use super::queue::{SwarmOfRun, TaskQueue};
use crate::base::error::{Error, Result};
use crate::base::lock::Lock;
use crate::base::paths::short_name;
use crate::base::text;
use crate::model::swarm::{NewTask, SwarmEvent, TaskSource};
use crate::model::task::Task;
use crate::model::{Event, Order};
use crate::service::orders::{self, OrderOutcome};
use crate::store::swarm::{SwarmState, TaskState, TaskStatus};
use crate::store::task_folder::{Folder, StatusFolder};
use crate::store::{Journal, RunState, Store};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What will take up a pending task.
pub enum NextStepForTask {
    LiveRun(String),
    ResumeOfRun(String),
    NextRun,
    /// No workflow is known to read the folder.
    RunThatNamesTheFolder,
}

impl TaskQueue {
    /// Adds a task, and gives its id. A task with an empty id gets the first free one of `added-1`,
    /// `added-2` and so on.
    pub async fn add(&self, mut task: Task) -> Result<String> {
        // Two commands that add at once must not choose the same id.
        let _lock = Lock::wait(&self.runs.home.dir.join("tasks.lock")).await?;
        let swarm = self.load()?.swarm;
        if task.id.is_empty() {
            let mut free_ids = swarm.free_ids("added-".to_owned());
            let free_id = free_ids.find(|id| !self.has_file(&format!("{id}.yaml")));
            task.id = free_id.unwrap_or_default();
        } else if swarm.task(&task.id).is_some() {
            let message = format!("{self} already has a task `{}`", task.id);
            let help = "choose another --id; `flow tasks requeue` puts a failed task back";
            return Err(Error::usage(message).help(help));
        }
        let id = task.id.clone();
        if let Some(folder) = &self.folder {
            write_task_file(folder, &task)?;
            return Ok(id);
        }
        let new_task = NewTask {
            task: task.into(),
            file: None,
        };
        let event = || SwarmEvent::TasksAdded {
            tasks: vec![new_task.clone()],
            source: TaskSource::Person,
        };
        self.record(event, |swarm| swarm.task(&id).is_some())
            .await?;
        Ok(id)
    }

    /// Makes tasks pending again, and gives their ids. With no ids, it takes every task that has
    /// failed.
    pub async fn requeue(&self, mut ids: Vec<String>) -> Result<Vec<String>> {
        let swarm = self.load()?.swarm;
        if ids.is_empty() {
            let tasks = swarm.live_tasks();
            let failed = tasks.filter(|task| task.status == TaskStatus::Failed);
            ids.extend(failed.map(|task| task.task.id.clone()));
        }
        // Every id is checked before any task is changed.
        let tasks = ids.iter().map(|id| self.task_to_requeue(&swarm, id));
        for task in tasks.collect::<Result<Vec<_>>>()? {
            match (&self.folder, &task.file) {
                (Some(folder), Some(file)) => move_back_to_pending(folder, file)?,
                _ => self.requeue_in_journal(task).await?,
            }
        }
        Ok(ids)
    }

    /// Besides a failed task, a task file can be put back from `complete/`, or from `current/` if
    /// no attempt has it.
    fn task_to_requeue<'a>(&self, swarm: &'a SwarmState, id: &str) -> Result<&'a TaskState> {
        let Some(task) = swarm.task(id) else {
            let known = swarm.live_tasks().map(|task| task.task.id.as_str());
            let message = format!("{self} has no task `{id}`");
            return Err(Error::usage(message).help(text::suggest(id, known)));
        };
        let problem = match task.status {
            TaskStatus::Pending => "is already pending",
            TaskStatus::Current if !task.attempts.is_empty() || task.file.is_none() => {
                "has been begun, and has not ended"
            }
            TaskStatus::Complete if task.file.is_none() => "is complete",
            _ => return Ok(task),
        };
        Err(Error::usage(format!("the task `{id}` {problem}"))
            .help("`flow tasks` shows which have failed"))
    }

    async fn requeue_in_journal(&self, before: &TaskState) -> Result<()> {
        let id = &before.task.id;
        // A live swarm may take the task up and fail it again before this process looks.
        let is_requeued = |swarm: &SwarmState| {
            swarm.task(id).is_some_and(|now| {
                now.status != TaskStatus::Failed || now.attempts.len() > before.attempts.len()
            })
        };
        let event = || SwarmEvent::TaskRequeued { id: id.clone() };
        self.record(event, is_requeued).await
    }

    /// Has an event journaled: by the run's engine, or by this process if there is none.
    async fn record(
        &self,
        event: impl Fn() -> SwarmEvent,
        has_taken_effect: impl Fn(&SwarmState) -> bool,
    ) -> Result<()> {
        let Some(SwarmOfRun { run, path }) = &self.swarm else {
            return Ok(());
        };
        let mut state = self.runs.store.load_whole(run)?;
        loop {
            let lock = self.runs.lock(run).await?;
            self.runs.store.catch_up_whole(&mut state)?;
            if state.swarms.get(path).is_some_and(&has_taken_effect) {
                return Ok(());
            }
            if self.has_ended_for_good(&state) {
                return Err(Error::usage(format!("{self} has ended"))
                    .help("start a new run, or use --dir to fill a folder for one"));
            }
            if lock.is_some() {
                let journal = Journal::new(Store::open(&self.runs.home)?, state);
                return journal.append(Event::Swarm {
                    path: path.clone(),
                    change: event(),
                });
            }
            // If the swarm is just ending, the engine refuses. The next look then shows how it
            // ended.
            let order = Order::Tasks(path.clone(), event());
            if orders::send(&self.runs, run, &order).await? != OrderOutcome::Accepted {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Whether the swarm has ended in a way that no resume would take up again.
    fn has_ended_for_good(&self, state: &RunState) -> bool {
        let swarm = self.swarm.as_ref();
        let conclusion = swarm.and_then(|swarm| state.conclusion(&swarm.path));
        conclusion.is_some_and(|ended| !ended.has_failed() || ended.may_fail)
    }

    pub fn next_step_for_pending_task(&self) -> NextStepForTask {
        if let Some(SwarmOfRun { run, path }) = &self.swarm
            && let Ok(state) = self.runs.store.load(run)
            && !self.has_ended_for_good(&state)
        {
            if self.runs.is_live(run) && state.conclusion(path).is_none() {
                return NextStepForTask::LiveRun(state.id);
            }
            return NextStepForTask::ResumeOfRun(state.id);
        }
        if self.has_known_reader {
            NextStepForTask::NextRun
        } else {
            NextStepForTask::RunThatNamesTheFolder
        }
    }
}

fn write_task_file(folder: &Folder, task: &Task) -> Result<()> {
    // A file whose name starts with a dot or `#` would be skipped as an editor's temporary file.
    let stem = task.id.trim_start_matches(['.', '#']);
    folder.add(&format!("{stem}.yaml"), task)?;
    Ok(())
}

fn move_back_to_pending(folder: &Folder, file: &str) -> Result<()> {
    if folder.holds(StatusFolder::Pending, file) {
        let path = short_name(&folder.path(StatusFolder::Pending, file));
        return Err(Error::usage(format!("{path} is in the way")).help("rename or remove it"));
    }
    let sources = [
        StatusFolder::Failed,
        StatusFolder::Current,
        StatusFolder::Complete,
    ];
    folder.shift(file, &sources, StatusFolder::Pending)
}
