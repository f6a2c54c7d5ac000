//! Works out which queue of tasks the user means.

use std::path::{Path, PathBuf};

use super::queue::{SwarmOfRun, TaskQueue};
use crate::base::error::{Error, OnPath, Result};
use crate::base::text;
use crate::language::plan::{PhaseEntry, Plan};
use crate::model::{RunStatus, UnitPath};
use crate::service::library::{Fetching, Library};
use crate::service::{Runs, Service};
use crate::store::RunState;
use crate::store::task_folder::{Folder, StatusFolder};

/// The folder that is meant when no run and no workflow has a swarm.
const DEFAULT_FOLDER: &str = "tasks";
/// How many of the project's latest runs are searched for a live one.
const RUNS_SEARCHED: u32 = 20;

pub enum QueueChoice {
    Folder(PathBuf),
    Swarm {
        /// A run's id, or a unique prefix of it. None means the project's unfinished run, or else
        /// flow.yaml's folder.
        run: Option<String>,
        /// The swarm's path, which is needed only where there are several.
        phase: Option<String>,
    },
}

/// A swarm of a run or of a workflow.
struct Candidate {
    path: UnitPath,
    /// Its `queue.dir`, relative to the project.
    dir: Option<PathBuf>,
}

/// The swarm that a run has, with its task folder.
struct FoundSwarm {
    swarm: SwarmOfRun,
    folder: Option<Folder>,
}

impl Service {
    pub async fn task_queue(&self, choice: &QueueChoice) -> Result<TaskQueue> {
        let mut queue = TaskQueue {
            runs: Runs::open(&self.home)?,
            swarm: None,
            folder: None,
            has_known_reader: true,
        };
        match choice {
            QueueChoice::Folder(dir) => {
                queue.folder = Some(task_folder_at(&self.project.resolve(dir))?);
                queue.has_known_reader = false;
            }
            QueueChoice::Swarm {
                run: Some(run),
                phase,
            } => {
                let id = queue.runs.find(&self.project, Some(run))?;
                let state = queue.runs.store.load(&id)?;
                let Some(found) = swarm_of_run(&queue.runs, &state, phase.as_deref()).await? else {
                    return Err(Error::usage(format!("run {run} has no swarm"))
                        .help("--dir names a folder of tasks"));
                };
                queue.point_at(found);
            }
            QueueChoice::Swarm { run: None, phase } => {
                self.find_likeliest(&mut queue, phase.as_deref()).await?;
            }
        }
        Ok(queue)
    }

    /// In this order: the swarm of a run that has not succeeded, flow.yaml's task folder, the swarm
    /// of a run that has.
    async fn find_likeliest(&self, queue: &mut TaskQueue, phase: Option<&str>) -> Result<()> {
        let mut of_succeeded_run = None;
        for id in self.live_runs_then_latest_other(&queue.runs)? {
            let state = queue.runs.store.load(&id)?;
            let Some(found) = swarm_of_run(&queue.runs, &state, phase).await? else {
                continue;
            };
            // A mocked run leaves its task folder as it is, so it knows nothing of the real tasks.
            if state.run_spec.mock.is_some() && found.folder.is_some() {
                continue;
            }
            if state.status() != RunStatus::Succeeded {
                queue.point_at(found);
                return Ok(());
            }
            of_succeeded_run = Some(found);
        }

        let mut candidates = self.swarms_of_default_workflow(&queue.runs).await;
        let workflow_has_swarms = !candidates.is_empty();
        candidates.retain(|candidate| candidate.dir.is_some());
        let chosen = choose(candidates, phase, |_| false)?;
        let in_project = |dir: &Path| Folder(self.project.root.join(dir));
        if let Some(dir) = chosen.and_then(|candidate| candidate.dir) {
            let folder = in_project(&dir);
            // The run that last used this folder knows the history of its tasks.
            let has_same_folder =
                |found: &FoundSwarm| found.folder.as_ref().is_some_and(|own| own.0 == folder.0);
            queue.swarm = of_succeeded_run
                .filter(has_same_folder)
                .map(|found| found.swarm);
            queue.folder = Some(folder);
        } else if let Some(found) = of_succeeded_run {
            queue.point_at(found);
        } else if workflow_has_swarms {
            let message =
                "no swarm is running, and the one in flow.yaml has no folder to keep tasks in";
            let help = "give it `queue: { dir: tasks }`, or start the run first; \
                        --dir names another folder";
            return Err(Error::usage(message).help(help));
        } else {
            queue.folder = Some(in_project(DEFAULT_FOLDER.as_ref()));
            queue.has_known_reader = false;
        }
        Ok(())
    }

    fn live_runs_then_latest_other(&self, runs: &Runs) -> Result<Vec<String>> {
        let project = Some(self.project.root.as_path());
        let rows = runs.store.runs(project, Some(RUNS_SEARCHED))?;
        let ids = rows.into_iter().map(|row| row.id);
        let (mut chosen, others): (Vec<_>, Vec<_>) = ids.partition(|id| runs.is_live(id));
        chosen.extend(others.into_iter().next());
        Ok(chosen)
    }

    async fn swarms_of_default_workflow(&self, runs: &Runs) -> Vec<Candidate> {
        let Some(path) = self.project.default_workflow() else {
            return Vec::new();
        };
        let mut library = Library::new(&runs.home, &self.project.root, Fetching::default());
        let (plan, _) = library.compile_without_inputs(&path).await;
        plan.as_ref().map(swarms_of_plan).unwrap_or_default()
    }
}

impl TaskQueue {
    fn point_at(&mut self, found: FoundSwarm) {
        self.swarm = Some(found.swarm);
        self.folder = found.folder;
    }
}

/// People also name the `pending/` folder, when they mean the task folder around it.
fn task_folder_at(path: &Path) -> Result<Folder> {
    let mut dir = std::path::absolute(path).on("find", path)?;
    let pending = StatusFolder::Pending.name();
    if dir.ends_with(pending) && !dir.join(pending).exists() {
        dir.pop();
    }
    Ok(Folder(dir))
}

fn swarms_of_plan(plan: &Plan) -> Vec<Candidate> {
    let swarms = plan.swarms().map(|entry| Candidate {
        path: UnitPath::default().phase(&entry.path),
        dir: entry.swarm.dir.clone(),
    });
    swarms.collect()
}

/// Chooses among a run's swarms, whether or not they have begun. One that is at work goes before
/// the others.
async fn swarm_of_run(
    runs: &Runs,
    state: &RunState,
    phase: Option<&str>,
) -> Result<Option<FoundSwarm>> {
    let mut candidates = Vec::new();
    for (path, swarm) in state.current_swarms() {
        if let Some(opening) = &swarm.opening {
            candidates.push(Candidate {
                path: path.clone(),
                dir: opening.dir.clone(),
            });
        }
    }
    if let Some(plan) = runs.plan_of(&state.id).await {
        let mut not_begun = swarms_of_plan(&plan);
        not_begun.retain(|defined| {
            let mut begun = candidates.iter();
            begun.all(|begun| begun.path.definition() != defined.path.as_str())
        });
        // A swarm that may run several times has no path yet under which the journal could hold a
        // task for it.
        not_begun.retain(|defined| defined.dir.is_some() || runs_only_once(&plan, &defined.path));
        candidates.extend(not_begun);
    }
    let is_at_work = |candidate: &Candidate| {
        let swarm = state.swarms.get(&candidate.path);
        swarm.is_some_and(|swarm| swarm.opening.is_some() && !swarm.is_closed)
    };
    let Some(Candidate { path, dir }) = choose(candidates, phase, is_at_work)? else {
        return Ok(None);
    };
    let run = state.id.clone();
    Ok(Some(FoundSwarm {
        swarm: SwarmOfRun { run, path },
        folder: dir.map(|dir| Folder(state.origin.project.join(dir))),
    }))
}

/// Whether neither the phase nor any phase around it has items, passes or retries.
fn runs_only_once(plan: &Plan, path: &UnitPath) -> bool {
    let phases = plan.graph.all_phases().into_iter();
    let mut enclosing = phases.filter(|entry| path.is_within(&entry.path));
    enclosing.all(|PhaseEntry { phase, .. }| {
        phase.each.is_none() && phase.repeat.is_none() && phase.retries == 0
    })
}

/// Takes the swarm that `phase` names. With no name, it takes the only swarm, or the only preferred
/// one.
fn choose(
    mut candidates: Vec<Candidate>,
    phase: Option<&str>,
    is_preferred: impl Fn(&Candidate) -> bool,
) -> Result<Option<Candidate>> {
    let names: Vec<String> = candidates.iter().map(|it| it.path.public()).collect();
    if let Some(phase) = phase {
        candidates.retain(|it| it.path.public() == phase || it.path.as_str() == phase);
        if candidates.is_empty() && !names.is_empty() {
            return Err(Error::usage(format!("there is no swarm `{phase}`"))
                .help(text::suggest(phase, names.iter().map(String::as_str))));
        }
        return Ok(candidates.pop());
    }
    if candidates.iter().any(&is_preferred) {
        candidates.retain(is_preferred);
    }
    if candidates.len() > 1 {
        return Err(Error::usage("there are several swarms")
            .help(format!("name one with --phase: {}", text::list(names, 10))));
    }
    Ok(candidates.pop())
}
