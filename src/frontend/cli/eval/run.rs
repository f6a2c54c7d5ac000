//! `flow eval run`, and what `flow resume` and `flow report` do for an eval.

use std::path::PathBuf;
use std::rc::Rc;

use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::{progress_bar, say_above, until_signal};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::cli::flags::{SpendingFlags, parse_agent_binding};
use crate::frontend::cli::run::{is_input, read_input};
use crate::frontend::terminal::run_display::RunDisplay;
use crate::frontend::{Exit, terminal};
use crate::model::eval::Eval;
use crate::service::eval::{Baseline, EvalRequest, EvalUpdate, ReadyEval};
use crate::view::eval::{EvalResults, attempt_line};

#[derive(clap::Args)]
pub struct Args {
    /// Files, names or git addresses of workflows that have an input `goal`. A NAME=VALUE among
    /// them goes to those that have such an input
    #[arg(value_name = "WORKFLOW", required = true)]
    workflows: Vec<String>,
    /// The agent that works alone, with no check and no review [default: auto]
    #[arg(long, value_name = "MODEL")]
    baseline: Option<String>,
    /// Have no agent work alone, and compare the workflows with the first of them
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,
    /// The folder of the tasks [default: .flow/evals]
    #[arg(long, value_name = "DIR")]
    tasks: Option<PathBuf>,
    /// How often each workflow tries each task
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Give an agent, a harness or `auto` another model, in each workflow that has it
    #[arg(long = "agent", value_name = "NAME=MODEL", value_parser = parse_agent_binding)]
    agents: Vec<(String, String)>,
    /// Confine every agent, command, check and setup, whatever the workflows say
    #[arg(long)]
    sandbox: bool,
    /// Say how many runs it takes and what past ones cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Limits, for all of its runs together")]
    spending: SpendingFlags,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.json)?;
    let (inputs, workflows): (Vec<_>, Vec<_>) =
        args.workflows.into_iter().partition(|it| is_input(it));
    if workflows.is_empty() {
        return Err(Error::usage("no workflow is named").help("try `flow eval run task`"));
    }
    let request = EvalRequest {
        workflows,
        inputs: inputs
            .iter()
            .map(|input| read_input(input))
            .collect::<Result<_>>()?,
        agents: args.agents,
        baseline: match args.baseline {
            Some(model) => Baseline::Model(model),
            None if args.no_baseline => Baseline::Nobody,
            None => Baseline::Default,
        },
        tasks: args.tasks,
        repeats: args.repeat,
        spending: args.spending.into(),
        requires_sandbox: args.sandbox,
    };
    if args.dry_run {
        let (estimate, notices) = match service.estimate_eval(&request).await {
            Ok(estimated) => estimated,
            Err(error) => return display.show_refusal(error),
        };
        notices
            .iter()
            .for_each(|notice| terminal::say(notice_line(notice)));
        if args.json {
            terminal::out_json(&estimate);
        } else {
            terminal::out(estimate.text());
        }
        return Ok(Exit::Success);
    }
    match service.start_eval(&request).await {
        Ok((eval, notices)) => {
            notices
                .iter()
                .for_each(|notice| terminal::say(notice_line(notice)));
            run_to_its_end(eval, args.json).await
        }
        Err(error) => display.show_refusal(error),
    }
}

pub async fn run_to_its_end(eval: ReadyEval, prints_json: bool) -> Result<Exit> {
    terminal::say(heading(&eval.eval()));
    let bar = progress_bar();
    let stop = CancellationToken::new();
    let own_bar = bar.clone();
    let report = Rc::new(move |update: EvalUpdate<'_>| show(update, &own_bar));
    let (results, signal) = until_signal(&stop, eval.run(&stop, report)).await?;
    bar.finish_and_clear();
    let results = results?;
    terminal::say("");
    if prints_json {
        terminal::say(results.text());
    }
    show_results(&results, prints_json);
    Ok(match Exit::from(results.status) {
        Exit::Stopped => signal.unwrap_or(Exit::Stopped),
        exit => exit,
    })
}

pub fn show_results(results: &EvalResults, prints_json: bool) {
    if prints_json {
        terminal::out_json(results);
    } else {
        terminal::out(results.text());
    }
}

fn heading(eval: &Eval) -> String {
    let names = text::list(eval.variants.iter().map(|variant| &variant.name), 10);
    let tasks = text::count(eval.tasks.len(), "task");
    let runs = text::count(eval.wanted_attempts().count(), "run");
    text::printable(&format!("{} of {names}: {tasks}, {runs}", eval.id)).into_owned()
}

fn notice_line(notice: &str) -> String {
    let label = if notice.starts_with(text::WARNING) {
        ""
    } else {
        "note: "
    };
    format!("{label}{}", text::printable(notice))
}

fn show(update: EvalUpdate<'_>, bar: &ProgressBar) {
    match update {
        EvalUpdate::TryingTask { eval } => {
            bar.set_length(eval.tasks.len() as u64);
            bar.set_position(eval.tried_tasks as u64);
            bar.set_message("tasks have had their tests tried");
        }
        EvalUpdate::TaskLeftOut(unusable) => {
            let notice = format!("task {} is left out: {}", unusable.task, unusable.why);
            say_above(bar, notice_line(&notice));
        }
        EvalUpdate::Attempting { eval } => {
            let ended = eval.attempts.iter().filter(|it| it.result.is_some());
            bar.set_length(eval.wanted_attempts().count() as u64);
            bar.set_position(ended.count() as u64);
            bar.set_message("runs have ended");
        }
        EvalUpdate::AttemptEnded { eval, index } => {
            say_above(bar, attempt_line(eval, index));
            bar.inc(1);
        }
        EvalUpdate::Notice { run, message } => {
            say_above(bar, format!("run {run}: {}", notice_line(message)))
        }
    }
}
