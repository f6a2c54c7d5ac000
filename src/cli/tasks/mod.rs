//! `flow tasks`: shows a queue, adds to it, and puts failed tasks back.

mod target;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Exit;
use crate::error::{Error, Result};
use crate::queue::{self, Tray};
use crate::store::swarm::{
    NewTask, SwarmEvent, SwarmState, TaskFigures, TaskSource, TaskStatus, worker_id,
};
use crate::workflow::paths::short_name;
use crate::workflow::task::Task;
use crate::{text, ui};
use target::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    choice: target::Choice,
    /// Print the tasks as JSON
    #[arg(long, global = true)]
    json: bool,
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
    let target = Target::find(&args.choice).await?;
    let changed = match args.command {
        None | Some(Command::List) => return list(&target, args.json, None),
        Some(Command::Add(add)) => vec![self::add(&target, add.task()?).await?],
        Some(Command::Requeue { ids }) => requeue(&target, ids).await?,
    };
    let (queue, _) = target.load()?;
    let blocked = queue.blocked();
    let warnings = changed
        .iter()
        .filter_map(|id| Some(format!("note: {id} cannot start: {}", blocked.get(&**id)?)));
    warnings.for_each(|warning| ui::say(text::printable(&warning)));
    if args.json {
        return list(&target, true, Some(&changed));
    }
    ui::out(text::printable(&match changed.as_slice() {
        [] => format!("No task of {target} has failed."),
        [id] => format!("{id} is pending in {target}. {}", target.what_follows()),
        ids => format!(
            "{} are pending in {target}. {}",
            text::list(ids, 20),
            target.what_follows()
        ),
    }));
    Ok(Exit::Success)
}

fn list(target: &Target, json: bool, only: Option<&[String]>) -> Result<Exit> {
    let (queue, run) = target.load()?;
    let figures = run.as_ref().map_or_else(
        || queue.figures([].into_iter(), jiff::Timestamp::now()),
        |run| run.figures(&queue),
    );
    if json {
        let describe = |task: &TaskFigures| {
            let mut fields = task.state.task.public();
            fields.extend(task.public().as_object().cloned().unwrap_or_default());
            fields.insert(
                "worker".to_owned(),
                json!(task.last.map(|attempt| worker_id(attempt.worker))),
            );
            Value::Object(fields)
        };
        let wanted = figures
            .tasks
            .iter()
            .filter(|task| only.is_none_or(|ids| ids.contains(&task.state.task.id)));
        ui::out_json(&wanted.map(describe).collect::<Value>());
    } else if figures.tasks.is_empty() {
        ui::out(text::printable(&format!(
            "There are no tasks in {target}. `flow tasks add TEXT` adds one."
        )));
    } else {
        ui::out(text::printable(&format!(
            "Tasks in {target}: {}\n",
            ui::swarm::tally(&figures)
        )));
        ui::out(ui::swarm::tasks(&figures, usize::MAX));
        ui::swarm::problems(&figures, false, 50)
            .into_iter()
            .for_each(|line| _ = ui::out(line));
    }
    if only.is_none() {
        let slips = queue.pending().flat_map(|state| state.task.slips());
        let skipped = target
            .complaints()
            .into_iter()
            .map(|why| format!("skipping {why}"));
        skipped
            .chain(slips)
            .for_each(|note| ui::say(format!("note: {}", text::printable(&note))));
    }
    Ok(Exit::Success)
}

/// Less the fields that say nothing.
fn written(fields: impl IntoIterator<Item = (String, Value)>) -> Map<String, Value> {
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null() && *value != "" && *value != json!([]))
        .collect()
}

impl Add {
    fn task(self) -> Result<Task> {
        let read = |path: &Path| {
            let mistakes = |all: Vec<_>| {
                Error::usage(
                    all.iter()
                        .map(ToString::to_string)
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            };
            queue::read_file(path)
                .map(|task| task.public())
                .map_err(mistakes)
        };
        let mut fields = self
            .file
            .as_deref()
            .map(read)
            .transpose()?
            .unwrap_or_default();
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
        fields.extend(written(flags.as_object().cloned().unwrap_or_default()));
        Task::read(&fields.into())
            .map_err(|flaws| Error::usage(&flaws[0].message).help(flaws[0].help))
    }
}

async fn add(target: &Target, mut task: Task) -> Result<String> {
    // Two commands that add at once must not choose the same id.
    let _alone = target.lock_for_adding().await?;
    let (queue, _) = target.load()?;
    if task.id.is_empty() {
        task.id = queue
            .free_ids("added-".to_owned())
            .find(|id| !target.has_file(&format!("{id}.yaml")))
            .unwrap_or_default();
    } else if queue.task(&task.id).is_some() {
        return Err(
            Error::usage(format!("{target} already has a task `{}`", task.id))
                .help("choose another --id; `flow tasks requeue` puts a failed task back"),
        );
    }
    let id = task.id.clone();
    match &target.folder {
        Some(folder) => {
            let yaml = serde_yaml::to_string(&written(task.public()))
                .map_err(|error| Error::new(error.to_string()))?;
            // A name that starts with a dot or `#` would be taken for an editor's.
            folder.add(
                &format!("{}.yaml", id.trim_start_matches(['.', '#'])),
                &yaml,
            )?;
        }
        None => {
            let tasks = vec![NewTask {
                task: task.into(),
                file: None,
            }];
            let is_done = |queue: &SwarmState| queue.task(&id).is_some();
            target
                .send(
                    || SwarmEvent::TasksAdded {
                        tasks: tasks.clone(),
                        source: TaskSource::Person,
                    },
                    is_done,
                )
                .await?;
        }
    }
    Ok(id)
}

async fn requeue(target: &Target, mut ids: Vec<String>) -> Result<Vec<String>> {
    let (queue, _) = target.load()?;
    if ids.is_empty() {
        ids.extend(
            queue
                .live_tasks()
                .filter(|task| task.status == TaskStatus::Failed)
                .map(|task| task.task.id.clone()),
        );
    }
    let find = |id: &String| {
        let known = || queue.live_tasks().map(|task| &*task.task.id);
        let unknown = || {
            Error::usage(format!("{target} has no task `{id}`")).help(text::suggest(id, known()))
        };
        let task = queue.task(id).ok_or_else(unknown)?;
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
    };
    for task in ids.iter().map(find).collect::<Result<Vec<_>>>()? {
        let id = &task.task.id;
        match target.folder.as_ref().zip(task.file.as_ref()) {
            Some((folder, file)) if folder.holds(Tray::Pending, file) => {
                return Err(Error::usage(format!(
                    "{} is in the way",
                    short_name(&folder.path(Tray::Pending, file))
                ))
                .help("rename or remove it"));
            }
            Some((folder, file)) => folder.shift(
                file,
                &[Tray::Failed, Tray::Current, Tray::Complete],
                Tray::Pending,
            )?,
            None => {
                let is_done = |now: &SwarmState| {
                    now.task(id).is_some_and(|now| {
                        now.status != TaskStatus::Failed || now.attempts.len() > task.attempts.len()
                    })
                };
                target
                    .send(|| SwarmEvent::TaskRequeued { id: id.clone() }, is_done)
                    .await?;
            }
        }
    }
    Ok(ids)
}
