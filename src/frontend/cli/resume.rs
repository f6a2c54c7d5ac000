//! `flow resume`.

use super::flags::{AllowFlag, EngineFlags, RunArg, SpendingFlags, parse_agent_binding};
use super::{Exit, engine, eval};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::frontend::{messages, terminal};
use crate::service::resume::{ResumeOutlook, ResumeRequest, Resumed, SpecChanges};
use crate::store::RunState;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Redo this phase from its start, and all after it
    #[arg(long, value_name = "PHASE")]
    from: Option<String>,
    /// Try just this failed phase, item or task again, such as port/each[2]. It may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "from")]
    only: Vec<String>,
    #[command(flatten)]
    changes: ChangeFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// The flags that `flow continue` has too.
#[derive(clap::Args)]
pub struct ChangeFlags {
    /// Read the workflow's files again, and redo only what changed
    #[arg(long)]
    reload: bool,
    /// Give an agent, a harness or `auto` another model for the calls still to be made
    #[arg(long = "agent", value_name = "NAME=MODEL", value_parser = parse_agent_binding)]
    agents: Vec<(String, String)>,
    /// Answer yes to every yes-or-no question from here on
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    guard: AllowFlag,
    #[command(flatten)]
    spending: SpendingFlags,
}

impl From<ChangeFlags> for SpecChanges {
    fn from(flags: ChangeFlags) -> Self {
        Self {
            reloads_files: flags.reload,
            agents: flags.agents,
            answers_yes: flags.yes,
            allow: flags.guard.allow,
            spending: flags.spending.into(),
        }
    }
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.engine.json)?;
    if let Some(folder) = service.eval_meant_by(args.run.run.as_deref())? {
        let is_meant = args.run.run.is_some() || !folder.load()?.is_finished();
        if is_meant {
            refuse_flags_for_runs(&args, &folder.id)?;
            let eval = service
                .resume_eval(folder, args.changes.spending.into())
                .await?;
            return eval::run_to_its_end(eval, args.engine.json).await;
        }
    }
    let request = ResumeRequest {
        run: args.run.run,
        redo_from: args.from,
        only: args.only,
        changes: args.changes.into(),
        needs_budget_left: false,
    };
    match service.resume(&request).await {
        Ok(Resumed::NeedsEngine { run, outlook }) => {
            print_outlook(&run.state(), &outlook, &request);
            engine::run(*run, &args.engine, &display).await
        }
        Ok(Resumed::NothingToDo(state)) => {
            let message = messages::already_succeeded(&state.id);
            if !state.finished_work_stands() {
                terminal::say(format!("{message} --from PHASE redoes part of it.\n"));
            } else {
                terminal::say(format!("{message}\n"));
            }
            display.show_ending(&state, None);
            Ok(Exit::Success)
        }
        Err(error) => display.show_refusal(error),
    }
}

/// All attempts of an eval must be made alike, so nothing but its limits can change.
fn refuse_flags_for_runs(args: &Args, eval: &str) -> Result<()> {
    let flags = [
        ("--from", args.from.is_some()),
        ("--only", !args.only.is_empty()),
        ("--reload", args.changes.reload),
        ("--agent", !args.changes.agents.is_empty()),
        ("--allow", !args.changes.guard.allow.is_empty()),
        ("--detach", args.engine.detach),
    ];
    match flags.into_iter().find(|(_, is_given)| *is_given) {
        None => Ok(()),
        Some((flag, _)) => Err(
            Error::usage(format!("{eval} is an eval, which takes no {flag}"))
                .help("an eval takes only new limits; to resume a run, give its id"),
        ),
    }
}

fn print_outlook(state: &RunState, outlook: &ResumeOutlook, request: &ResumeRequest) {
    let heading = format!("Resuming run {} of {}", state.id, state.origin.workflow);
    terminal::say(text::printable(&heading));
    let say = |line: String| terminal::say(format!("  {line}"));
    if !outlook.kept.is_empty() {
        say(format!("keeping {}", text::list(&outlook.kept, 10)));
    }
    // Where phases are redone, some of the finished calls will be made again.
    if outlook.succeeded_calls > 0 && outlook.redone.is_empty() {
        let calls = text::count(outlook.succeeded_calls, "finished call");
        say(format!("keeping {calls}"));
    }
    if outlook.adopted_calls > 0 {
        let calls = text::count(outlook.adopted_calls, "running call");
        say(format!("adopting {calls}"));
    }
    if outlook.collected_calls > 0 {
        let calls = text::count(outlook.collected_calls, "call");
        say(format!("collecting {calls} that ended meanwhile"));
    }
    if !outlook.edited.is_empty() {
        say(format!(
            "taking your edits of {}",
            text::list(&outlook.edited, 10)
        ));
    }
    if !outlook.retried.is_empty() {
        say(format!(
            "trying again: {}",
            text::list(&outlook.retried, 10)
        ));
    }
    if !outlook.redone.is_empty() {
        say(format!("redoing {}", text::list(&outlook.redone, 10)));
    } else if request.changes.reloads_files && !state.finished_work_stands() {
        say("no phase that has run was edited".to_owned());
    }
    if let Some(flags) = view::summary::flags_for_a_larger_budget(state, outlook.budget) {
        say(format!(
            "its budget is used up, so it may stop again; a larger one is given with {flags}"
        ));
    }
    if outlook.has_unread_edits {
        terminal::note(
            "the workflow has been edited since, but this run keeps its own copy; \
             --reload takes the edits",
        );
    }
}
