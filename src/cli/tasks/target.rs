//! Which queue `flow tasks` means: a run's swarm, a folder, or a swarm with its folder.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cli::locate;
use crate::cli::runs::Runs;
use crate::compile::{Bindings, Plan};
use crate::error::{Error, OnPath, Result};
use crate::library::{Fetching, Library};
use crate::machine::Lock;
use crate::queue::{self, Folder, Scanner, Tray};
use crate::store::swarm::{SwarmEvent, SwarmState, TaskStatus};
use crate::store::{Event, Journal, Order, RunState, RunStatus, UnitPath};
use crate::text;
use crate::workflow::files::Files;
use crate::workflow::paths::short_name;

const DEFAULT_FOLDER: &str = "tasks";

#[derive(clap::Args)]
pub struct Choice {
    /// The run whose swarm is meant [default: this project's unfinished run, else flow.yaml's folder]
    #[arg(long, global = true)]
    run: Option<String>,
    /// The swarm, where there are several
    #[arg(long, global = true)]
    phase: Option<String>,
    /// A folder of tasks, in place of a run
    #[arg(long, global = true, conflicts_with_all = ["run", "phase"])]
    dir: Option<PathBuf>,
}

pub struct Target {
    runs: Runs,
    swarm: Option<(String, UnitPath)>,
    pub folder: Option<Folder>,
    /// A workflow is known to name the folder.
    is_read: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.swarm, &self.folder) {
            (_, Some(folder)) => write!(
                formatter,
                "{}/",
                short_name(&folder.0).trim_end_matches('/')
            ),
            (Some((run, path)), None) => write!(formatter, "`{}` of run {run}", path.public()),
            (None, None) => Ok(()),
        }
    }
}

/// A swarm's path and its folder.
type Found = (UnitPath, Option<PathBuf>);

fn swarms_of(plan: Option<Plan>) -> Vec<Found> {
    let found = |(path, swarm, _): (String, &crate::compile::plan::Swarm, bool)| {
        (UnitPath::default().phase(&path), swarm.dir.clone())
    };
    plan.map(|plan| plan.swarms().map(found).collect())
        .unwrap_or_default()
}

fn choose(
    mut swarms: Vec<Found>,
    phase: Option<&str>,
    is_likely: impl Fn(&Found) -> bool,
) -> Result<Option<Found>> {
    let names: Vec<String> = swarms.iter().map(|(path, _)| path.public()).collect();
    match phase {
        Some(phase) => swarms.retain(|(path, _)| path.public() == phase || path.as_str() == phase),
        None if swarms.iter().any(&is_likely) => swarms.retain(is_likely),
        None => {}
    }
    match (phase, swarms.len()) {
        (Some(phase), 0) if !names.is_empty() => {
            Err(Error::usage(format!("there is no swarm `{phase}`"))
                .help(text::suggest(phase, names.iter().map(String::as_str))))
        }
        (None, 2..) => Err(Error::usage("there are several swarms")
            .help(format!("name one with --phase: {}", text::list(names, 10)))),
        _ => Ok(swarms.pop()),
    }
}

impl Target {
    pub async fn find(choice: &Choice) -> Result<Self> {
        let (runs, project, phase) = (Runs::open()?, locate::project()?, choice.phase.as_deref());
        let in_project = |dir: &Path| Folder(project.join(dir));
        if let Some(dir) = &choice.dir {
            let mut dir = std::path::absolute(dir).on("find", dir)?;
            if dir.ends_with(Tray::Pending.name()) && !dir.join(Tray::Pending.name()).exists() {
                dir.pop();
            }
            return Ok(Self {
                runs,
                swarm: None,
                folder: Some(Folder(dir)),
                is_read: false,
            });
        }
        let ids = match &choice.run {
            Some(run) => vec![runs.find(Some(run))?],
            None => {
                let (live, others): (Vec<_>, Vec<_>) = runs
                    .store
                    .runs(Some(&project), Some(20))?
                    .into_iter()
                    .map(|row| row.id)
                    .partition(|id| runs.is_live(id));
                live.into_iter().chain(others.into_iter().take(1)).collect()
            }
        };
        let mut finished = None;
        for id in ids {
            let state = runs.store.load(&id)?;
            let Some((path, dir)) = Self::swarm_of(&runs, &state, phase).await? else {
                continue;
            };
            let found = (
                (id, path),
                dir.map(|dir| Folder(state.origin.project.join(dir))),
            );
            if choice.run.is_none() && state.recipe.mock.is_some() && found.1.is_some() {
                // A mocked run leaves the folder as it is.
                continue;
            }
            if choice.run.is_some() || state.status() != RunStatus::Succeeded {
                return Ok(Self {
                    runs,
                    swarm: Some(found.0),
                    folder: found.1,
                    is_read: true,
                });
            }
            finished = Some(found);
        }
        if let Some(run) = &choice.run {
            return Err(Error::usage(format!("run {run} has no swarm"))
                .help("--dir names a folder of tasks"));
        }
        let mut library = Library::new(&runs.home, &project, Fetching::default());
        let mut swarms = match locate::default_workflow() {
            Some(path) => swarms_of(
                library
                    .compile(&path, Bindings::default(), &mut Files::default())
                    .await
                    .0,
            ),
            None => Vec::new(),
        };
        let has_swarms = !swarms.is_empty();
        swarms.retain(|(_, dir)| dir.is_some());
        let (swarm, folder) = match (
            choose(swarms, phase, |_| false)?.and_then(|(_, dir)| dir),
            finished,
        ) {
            (Some(dir), Some((swarm, Some(folder)))) if folder.0 == in_project(&dir).0 => {
                (Some(swarm), Some(folder))
            }
            (Some(dir), _) => (None, Some(in_project(&dir))),
            (None, Some((swarm, folder))) => (Some(swarm), folder),
            (None, None) if has_swarms => {
                return Err(Error::usage(
                    "no swarm is running, and the one in flow.yaml has no folder to keep tasks in",
                )
                .help("give it `queue: { dir: tasks }`, or start the run first; --dir names another folder"));
            }
            (None, None) => {
                return Ok(Self {
                    runs,
                    swarm: None,
                    folder: Some(in_project(DEFAULT_FOLDER.as_ref())),
                    is_read: false,
                });
            }
        };
        Ok(Self {
            runs,
            swarm,
            folder,
            is_read: true,
        })
    }

    /// Of the swarms that have begun and those that are still to, the one that has not ended.
    async fn swarm_of(runs: &Runs, state: &RunState, phase: Option<&str>) -> Result<Option<Found>> {
        let recipe = &state.recipe;
        let bindings = Bindings {
            inputs: Some(&recipe.inputs),
            are_stored: true,
            agents: &recipe.agents,
        };
        let mut library = Library::new(&runs.home, &state.origin.project, Fetching::default());
        library.pins = recipe.pins.clone();
        let plan = library
            .compile(
                &recipe.path,
                bindings,
                &mut Files::from_copy(recipe.files.clone()),
            )
            .await
            .0;
        let begun = state
            .current_swarms()
            .filter_map(|(path, swarm)| Some((path.clone(), swarm.opening.as_ref()?.dir.clone())));
        let mut swarms: Vec<Found> = begun.collect();
        let runs_once = |path: &UnitPath| {
            let mut around = plan
                .iter()
                .flat_map(|plan| plan.graph.walk())
                .filter(|(other, ..)| path.is_within(other));
            around.all(|(_, phase, _)| {
                phase.each.is_none() && phase.repeat.is_none() && phase.retries == 0
            })
        };
        // One that may run several times has no path to leave tasks under until it begins.
        let to_come = plan
            .iter()
            .flat_map(Plan::swarms)
            .map(|(path, swarm, _)| (UnitPath::default().phase(&path), swarm.dir.clone()));
        let to_come = to_come.filter(|(path, dir)| {
            (dir.is_some() || runs_once(path))
                && swarms
                    .iter()
                    .all(|(begun, _)| begun.definition() != path.as_str())
        });
        swarms.extend(to_come.collect::<Vec<_>>());
        let is_at_work = |(path, _): &Found| {
            state
                .swarms
                .get(path)
                .is_some_and(|swarm| swarm.opening.is_some() && !swarm.is_closed)
        };
        choose(swarms, phase, is_at_work)
    }

    /// The swarm as its run has it, brought up to date with the folder, which people and other runs change too.
    pub fn load(&self) -> Result<(SwarmState, Option<RunState>)> {
        let run = self
            .swarm
            .as_ref()
            .map(|(run, _)| self.runs.store.load(run))
            .transpose()?;
        let of_run = run
            .as_ref()
            .zip(self.swarm.as_ref())
            .and_then(|(run, (_, path))| run.swarms.get(path));
        let mut queue = of_run.cloned().unwrap_or_default();
        let Some(folder) = &self.folder else {
            return Ok((queue, run));
        };
        queue
            .tasks
            .retain(|_, task| task.file.as_ref().is_none_or(|file| self.has_file(file)));
        let trays = [
            (Tray::Failed, TaskStatus::Failed),
            (Tray::Complete, TaskStatus::Complete),
            (Tray::Pending, TaskStatus::Pending),
            (Tray::Current, TaskStatus::Current),
        ];
        let pending: HashSet<_> = Scanner::default()
            .scan(folder, |_, _| None)
            .tasks
            .into_values()
            .map(|(_, file)| file)
            .collect();
        for (tray, status) in trays {
            // Of two files with one id, the first counts.
            for (file, _) in folder
                .files(tray)
                .into_iter()
                .filter(|(file, _)| tray != Tray::Pending || pending.contains(file))
            {
                let Ok(task) = queue::read_file(&folder.path(tray, &file)) else {
                    continue;
                };
                let is_older = queue.task(&task.id).is_some_and(|known| {
                    known.status == TaskStatus::Failed
                        && tray == Tray::Complete
                        && !known.attempts.is_empty()
                });
                if !is_older {
                    queue.put(task.into(), Some(file), status);
                }
            }
        }
        Ok((queue, run))
    }

    pub fn has_file(&self, file: &str) -> bool {
        self.folder
            .as_ref()
            .is_some_and(|folder| Tray::ALL.iter().any(|tray| folder.holds(*tray, file)))
    }

    /// Why each file in `pending/` that is not a task is skipped.
    pub fn complaints(&self) -> Vec<String> {
        self.folder
            .iter()
            .flat_map(|folder| Scanner::default().scan(folder, |_, _| None).complaints)
            .collect()
    }

    pub async fn lock_for_adding(&self) -> Result<Lock> {
        Lock::wait(&self.runs.home.dir.join("tasks.lock")).await
    }

    /// What will become of a pending task.
    pub fn what_follows(&self) -> String {
        let run = self
            .swarm
            .as_ref()
            .and_then(|(run, path)| Some((self.runs.store.load(run).ok()?, path)));
        match run.filter(|(run, path)| {
            run.conclusion(path)
                .is_none_or(|ended| ended.has_failed() && !ended.may_fail)
        }) {
            Some((run, path)) if self.runs.is_live(&run.id) && run.conclusion(path).is_none() => {
                format!("Run {} will take it up.", run.id)
            }
            Some((run, _)) => format!("`flow resume {}` takes it up.", run.id),
            None if self.is_read => "The next run takes it up.".to_owned(),
            None => {
                "A run whose swarm has that folder as its `queue.dir` will take it up.".to_owned()
            }
        }
    }

    /// Has the change journaled: by the run's engine, or by this process if there is none.
    pub async fn send(
        &self,
        change: impl Fn() -> SwarmEvent,
        is_done: impl Fn(&SwarmState) -> bool,
    ) -> Result<()> {
        let Some((run, path)) = &self.swarm else {
            return Ok(());
        };
        let (mut state, mut is_sent) = (self.runs.store.load(run)?, false);
        loop {
            let (lock, has_orders) = (self.runs.lock(run).await?, self.runs.store.has_orders(run)?);
            self.runs.store.catch_up(&mut state)?;
            if state.swarms.get(path).is_some_and(&is_done) {
                return Ok(());
            }
            let is_over = state
                .conclusion(path)
                .is_some_and(|ended| !ended.has_failed() || ended.may_fail);
            if is_over {
                return Err(Error::usage(format!("{self} has ended"))
                    .help("start a new run, or use --dir to fill a folder for one"));
            }
            if lock.is_some() {
                let journal = Journal::new(Runs::open()?.store, state);
                return journal.append(Event::Swarm {
                    path: path.clone(),
                    change: change(),
                });
            }
            // The engine drops an order that comes just as the swarm ends, and then the next look says so.
            if !(is_sent && has_orders) {
                self.runs
                    .store
                    .send(run, &Order::Tasks(path.clone(), change()))?;
                is_sent = true;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
