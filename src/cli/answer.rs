//! `flow answer`.

use std::time::Duration;

use super::Exit;
use super::host::{self, Launch};
use super::prepared::Prepared;
use super::runs::{Runs, find_phase};
use crate::error::{Error, Result};
use crate::store::{Event, Journal, Order, Question, RunState};
use crate::{text, ui};

#[derive(clap::Args)]
pub struct Args {
    /// The phase that asks. A nested one is a path, such as release/each[2]/confirm
    phase: String,
    /// yes or no, one of the options, or any text, as the question has it
    #[arg(allow_hyphen_values = true)]
    value: String,
    /// A run's id, or a unique prefix of it [default: this project's latest run]
    #[arg(long)]
    run: Option<String>,
    #[command(flatten)]
    launch: Launch,
}

pub async fn main(args: Args) -> Result<Exit> {
    let runs = Runs::open()?;
    let (mut state, _) = runs.load(args.run.as_deref())?;
    let question = find_question(&state, &args.phase)?;
    let misfit = |hint| {
        Error::usage(format!(
            "`{}` does not answer `{}`",
            text::headline(&args.value, 60),
            args.phase
        ))
        .help(hint)
    };
    let answer = question.parse(&args.value).map_err(misfit)?;
    let mut is_sent = false;
    // The engine may end at any moment, and then it falls to this process to record the answer.
    let lock =
        loop {
            let lock = runs.lock(&state.id).await?;
            let status = runs.refresh(&mut state)?;
            match (state.steps.get(&question.step), lock) {
                (Some(given), _) if *given != answer => {
                    return Err(Error::usage(format!(
                        "`{}` has just been given another answer",
                        args.phase
                    )));
                }
                (Some(_), Some(lock))
                    if state.ending.as_ref().is_some_and(|ending| {
                        ending.status == crate::store::RunStatus::Waiting
                    }) && state.questions.is_empty() =>
                {
                    break lock;
                }
                (Some(_), _) => {
                    ui::say(format!("Run {} has the answer, and goes on.", state.id));
                    if args.launch.json {
                        ui::out_json(&ui::json::run(&state, status));
                    }
                    return Ok(Exit::Success);
                }
                (None, Some(lock)) => break lock,
                (None, None) if !is_sent || !runs.store.has_orders(&state.id)? => {
                    runs.store.send(
                        &state.id,
                        &Order::Answer(question.step.clone(), answer.clone()),
                    )?;
                    is_sent = true;
                }
                (None, None) => {}
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
    let Some(prepared) = Prepared::again(
        &runs.home,
        &state,
        &mut state.recipe.clone(),
        args.launch.json,
    )
    .await?
    else {
        return Ok(Exit::Usage);
    };
    ui::say(text::printable(&format!(
        "Going on with run {} of {}",
        state.id, state.origin.workflow
    )));
    let watched = host::journal(&runs.home, Journal::new(runs.store, state));
    watched.journal.append(Event::QuestionAnswered {
        step: question.step,
        answer,
    })?;
    args.launch
        .go(runs.home, watched, prepared, lock, false)
        .await
}

fn find_question(state: &RunState, phase: &str) -> Result<Question> {
    let found = state
        .questions
        .iter()
        .find(|question| question.path.as_str() == phase || question.path.public() == phase);
    found.cloned().ok_or_else(|| {
        let asking: Vec<_> = state.questions.iter().map(|question| question.path.public()).collect();
        let help = match asking.is_empty() {
            true => "it has no open question; `flow status` shows the runs that wait, and --run names one".to_owned(),
            false if find_phase(state, phase).is_ok() => format!("these are: {}", text::list(&asking, 20)),
            false => text::suggest(phase, asking.iter().map(String::as_str)),
        };
        Error::usage(format!("`{phase}` is not waiting for an answer in run {}", state.id)).help(help)
    })
}
