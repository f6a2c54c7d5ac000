//! `flow tasks`: shows a queue, adds to it, and puts failed tasks back.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Exit;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::{current_service, terminal};
use crate::model::task::{Task, without_empty_fields};
use crate::service::Listener;
use crate::service::tasks::{LoadedQueue, NextStepForTask, QueueChoice, TaskQueue};
use crate::store::swarm::{Figures, TaskFigures, worker_id};
use crate::store::task_folder;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    queue: QueueFlags,
    /// Print the tasks as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
struct QueueFlags {
    /// The run whose swarm is meant [default: this project's unfinished run, else flow.yaml's
    /// folder]
    #[arg(long, global = true)]
    run: Option<String>,
    /// The swarm, where there are several
    #[arg(long, global = true)]
    phase: Option<String>,
    /// A folder of tasks, in place of a run
    #[arg(long, global = true, conflicts_with_all = ["run", "phase"])]
    dir: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the tasks. This is the default
    List,
    /// Add a task
    Add(Box<Add>),
    /// Make failed tasks pending again
    Requeue {
        /// The tasks [default: all that failed]
        ids: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Add {
    /// The task in one line
    #[arg(required_unless_present_any = ["file", "description"])]
    summary: Vec<String>,
    /// Read the task from a JSON, YAML, Markdown or EDN file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// What `--depends-on` calls it [default: added-1, added-2 and so on]
    #[arg(long)]
    id: Option<String>,
    /// All that a worker needs to know
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Something that must be true when it is done. Repeat it for more
    #[arg(long, value_name = "TEXT")]
    acceptance: Vec<String>,
    /// Lowest first
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<String>,
    /// Tasks or groups that must be complete first, with commas between
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    depends_on: Vec<String>,
    /// The role of the workers that may take it
    #[arg(long)]
    role: Option<String>,
    /// The group that it belongs to
    #[arg(long)]
    group: Option<String>,
}

pub async fn main(args: Args) -> Result<Exit> {
    let QueueFlags { run, phase, dir } = args.queue;
    let choice = match dir {
        Some(dir) => QueueChoice::Folder(dir),
        None => QueueChoice::Swarm { run, phase },
    };
    let service = current_service(Listener::ignoring_all())?;
    let queue = service.task_queue(&choice).await?;
    match args.command {
        None | Some(Command::List) => list(&queue, args.json)?,
        Some(Command::Add(add)) => {
            let id = queue.add(add.into_task()?).await?;
            report_pending(&queue, &[id], args.json)?;
        }
        Some(Command::Requeue { ids }) => {
            let ids = queue.requeue(ids).await?;
            report_pending(&queue, &ids, args.json)?;
        }
    }
    Ok(Exit::Success)
}

fn list(queue: &TaskQueue, json: bool) -> Result<()> {
    let loaded = queue.load()?;
    let figures = figures_of(&loaded);
    if json {
        terminal::out_json(&figures.tasks.iter().map(task_json).collect::<Value>());
    } else if figures.tasks.is_empty() {
        let message = format!("There are no tasks in {queue}. `flow tasks add TEXT` adds one.");
        terminal::out(text::printable(&message));
    } else {
        let heading = format!("Tasks in {queue}: {}\n", view::swarm::tally(&figures));
        terminal::out(text::printable(&heading));
        terminal::out(view::swarm::tasks(&figures, usize::MAX));
        for line in view::swarm::problems(&figures, false, 50) {
            terminal::out(line);
        }
    }
    for why in queue.skipped_files() {
        terminal::note(format!("skipping {why}"));
    }
    for warning in loaded
        .swarm
        .pending()
        .flat_map(|state| state.task.warnings())
    {
        terminal::note(warning);
    }
    Ok(())
}

/// Reports the tasks that this command has made pending.
fn report_pending(queue: &TaskQueue, ids: &[String], json: bool) -> Result<()> {
    let loaded = queue.load()?;
    let blocked = loaded.swarm.blocked();
    for id in ids {
        if let Some(why) = blocked.get(id.as_str()) {
            terminal::note(format!("{id} cannot start: {why}"));
        }
    }
    if json {
        let tasks = figures_of(&loaded).tasks;
        let changed = tasks.iter().filter(|it| ids.contains(&it.state.task.id));
        terminal::out_json(&changed.map(task_json).collect::<Value>());
        return Ok(());
    }
    let message = match ids {
        [] => format!("No task of {queue} has failed."),
        [id] => format!("{id} is pending in {queue}. {}", next_step(queue)),
        _ => {
            let ids = text::list(ids, 20);
            format!("{ids} are pending in {queue}. {}", next_step(queue))
        }
    };
    terminal::out(text::printable(&message));
    Ok(())
}

fn next_step(queue: &TaskQueue) -> String {
    match queue.next_step_for_pending_task() {
        NextStepForTask::LiveRun(run) => format!("Run {run} will take it up."),
        NextStepForTask::ResumeOfRun(run) => format!("`flow resume {run}` takes it up."),
        NextStepForTask::NextRun => "The next run takes it up.".to_owned(),
        NextStepForTask::RunThatNamesTheFolder => {
            "A run whose swarm has that folder as its `queue.dir` will take it up.".to_owned()
        }
    }
}

fn figures_of(loaded: &LoadedQueue) -> Figures<'_> {
    match &loaded.run {
        Some(run) => run.figures(&loaded.swarm),
        None => loaded.swarm.figures([].into_iter(), jiff::Timestamp::now()),
    }
}

/// The task's own fields, then its status and figures, then its latest worker.
fn task_json(task: &TaskFigures) -> Value {
    let mut fields = task.state.task.public();
    if let Value::Object(figures) = task.public() {
        fields.extend(figures);
    }
    let worker = task.last.map(|attempt| worker_id(attempt.worker));
    fields.insert("worker".to_owned(), json!(worker));
    Value::Object(fields)
}

impl Add {
    /// The flags override the fields of `--file`. The result is checked as a task file's fields
    /// are.
    fn into_task(self) -> Result<Task> {
        let mut fields = match &self.file {
            Some(path) => read_task_fields(path)?,
            None => Map::new(),
        };
        let flags = json!({
            "id": self.id,
            "summary": self.summary.join(" "),
            "description": self.description,
            "acceptance": self.acceptance,
            "priority": self.priority,
            "depends_on": self.depends_on,
            "role": self.role,
            "group": self.group,
        });
        if let Value::Object(flags) = flags {
            fields.extend(without_empty_fields(flags));
        }
        Task::read(&fields.into()).map_err(|problems| {
            let first = &problems[0];
            Error::usage(&first.message).help(first.help)
        })
    }
}

fn read_task_fields(path: &Path) -> Result<Map<String, Value>> {
    let task = task_folder::read_file(path).map_err(|mistakes| {
        let lines: Vec<_> = mistakes.iter().map(ToString::to_string).collect();
        Error::usage(lines.join("\n"))
    })?;
    Ok(task.public())
}
