//! `flow resume`.

use super::host::{self, Launch};
use super::prepared::Prepared;
use super::runs::{RunArg, Runs, find_phase};
use super::{Exit, binding};
use crate::error::{Error, Result};
use crate::store::{Event, Journal, PhaseStatus, RunState, RunStatus};
use crate::{text, ui};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Redo this phase from its start, and all after it
    #[arg(long, value_name = "PHASE")]
    from: Option<String>,
    /// Read the workflow's files again, and redo only what changed
    #[arg(long)]
    reload: bool,
    /// Give an agent, a harness or `auto` another model for the calls still to be made
    #[arg(long = "agent", value_name = "NAME=MODEL", value_parser = binding)]
    agents: Vec<(String, String)>,
    /// Answer yes to every yes-or-no question from here on
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    spending: super::spending::Spending,
    #[command(flatten)]
    launch: Launch,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let id = runs.find(args.run.run.as_deref())?;
    let is_running = || {
        Error::usage(format!("run {id} is already running")).help(format!(
            "watch it with `flow logs {id} -f`, or stop it with `flow stop {id}`"
        ))
    };
    let lock = runs.lock(&id).await?.ok_or_else(is_running)?;
    let state = runs.store.load(&id)?;
    if state.status() == RunStatus::Succeeded && args.from.is_none() && !args.reload {
        ui::say(format!(
            "Run {id} has already succeeded, so there is nothing to do. --from PHASE redoes part of it.\n"
        ));
        host::report(&state, None, args.launch.json);
        return Ok(Exit::Success);
    }
    let redone = args
        .from
        .as_deref()
        .map(|phase| find_phase(&state, phase))
        .transpose()?
        .and_then(|paths| paths.into_iter().next());
    if let Some(part) = redone
        .as_ref()
        .filter(|path| !state.units.contains_key(*path))
    {
        return Err(Error::usage(format!(
            "`{}` is a part of a swarm, and cannot be redone by itself",
            part.public()
        ))
        .help(format!(
            "a plain resume tries failed tasks again, and `--from {}` redoes them all",
            part.of_phase()
        )));
    }
    let mut recipe = state.recipe.clone();
    recipe.agents.extend(args.agents.clone());
    recipe.yes |= args.yes;
    args.spending.apply_to(&mut recipe);
    if args.reload {
        recipe.files.clear();
    }
    let Some(mut prepared) =
        Prepared::again(&runs.home, &state, &mut recipe, args.launch.json).await?
    else {
        return Ok(Exit::Usage);
    };
    super::preflight::check_bindings(&prepared, &args.agents)?;
    prepared.lock_folders()?;

    let sent = state
        .running_calls()
        .filter(|call| call.request.queue.is_some())
        .count();
    let (adopted, has_changed) = (runs.kept_calls(&state).len() + sent, recipe != state.recipe);
    let is_outdated = |(path, copy): (&std::path::PathBuf, &String)| {
        crate::workflow::files::read_text(path).is_ok_and(|now| now != *copy)
    };
    let has_unread_edits = recipe.files.iter().any(is_outdated);
    let watched = host::journal(&runs.home, Journal::new(runs.store, state));
    if has_changed {
        watched.journal.append(Event::RecipeChanged { recipe })?;
    }
    if let Some(path) = redone {
        watched.journal.append(Event::PhaseRedone { path })?;
    }
    announce(
        &watched.journal.state(),
        &prepared,
        args.from.as_deref(),
        args.reload,
        adopted,
    );
    if has_unread_edits {
        ui::say(
            "note: the workflow has been edited since, but this run keeps its own copy; --reload takes the edits",
        );
    }
    args.launch
        .go(runs.home, watched, prepared, lock, true)
        .await
}

fn announce(
    state: &RunState,
    prepared: &Prepared,
    from: Option<&str>,
    reload: bool,
    adopted: usize,
) {
    let graph = &prepared.plan.graph;
    let (mut kept, mut retried, mut redone) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_affected = vec![false; graph.dag.node_count()];
    for &index in &graph.order {
        let phase = &graph.dag[index];
        let unit = state
            .units
            .get(&crate::store::UnitPath::default().phase(&phase.id));
        let status = unit
            .and_then(|unit| unit.ended.as_ref())
            .map(|ended| ended.result.status);
        let is_named = from.is_some_and(|from| from.split('/').next() == Some(&phase.id));
        let is_edited = unit.is_some_and(|unit| unit.fingerprint != phase.fingerprint);
        let follows = graph
            .needs(index)
            .iter()
            .any(|need| is_affected[need.index()]);
        let list = match status {
            _ if is_named || is_edited => &mut redone,
            None | Some(PhaseStatus::Blocked) => {
                is_affected[index.index()] = true;
                continue;
            }
            Some(_) if follows => &mut redone,
            Some(PhaseStatus::Failed) if !phase.allow_failure => &mut retried,
            Some(_) => {
                kept.push(&phase.id);
                continue;
            }
        };
        list.push(&phase.id);
        is_affected[index.index()] = true;
    }
    ui::say(text::printable(&format!(
        "Resuming run {} of {}",
        state.id, state.origin.workflow
    )));
    let finished = state
        .calls
        .values()
        .filter(|call| call.status() == "succeeded")
        .count();
    let collected = state.running_calls().count().saturating_sub(adopted);
    let lines = [
        (!kept.is_empty()).then(|| format!("keeping {}", text::list(&kept, 10))),
        (finished > 0 && redone.is_empty())
            .then(|| format!("keeping {}", text::count(finished, "finished call"))),
        (adopted > 0).then(|| format!("adopting {}", text::count(adopted, "running call"))),
        (collected > 0).then(|| {
            format!(
                "collecting {} that ended meanwhile",
                text::count(collected, "call")
            )
        }),
        (!retried.is_empty()).then(|| format!("trying again: {}", text::list(&retried, 10))),
        (!redone.is_empty()).then(|| format!("redoing {}", text::list(&redone, 10))),
        (reload && redone.is_empty()).then(|| "no phase that has run was edited".to_owned()),
    ];
    lines
        .into_iter()
        .flatten()
        .for_each(|line| ui::say(format!("  {line}")));
}
