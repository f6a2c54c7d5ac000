//! `flow answer`.

use super::flags::{EngineFlags, RunFlag, read_words};
use super::{Exit, engine};
use crate::base::error::Result;
use crate::frontend::terminal::run_display::RunDisplay;
use crate::frontend::{messages, terminal};
use crate::service::answer::{AnswerRequest, Answered, QuestionChoice};
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// The phase that asks. A nested one is a path, such as release/each[2]/confirm
    phase: String,
    /// yes or no, one of the options, or any text, as the question has it
    #[arg(allow_hyphen_values = true)]
    value: String,
    /// What to add to the answer. With a no, it has the work revised where the question allows that
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    #[command(flatten)]
    run: RunFlag,
    #[command(flatten)]
    engine: EngineFlags,
}

pub async fn main(args: Args) -> Result<Exit> {
    let (service, display) = RunDisplay::with_service(args.engine.json)?;
    let request = AnswerRequest {
        run: args.run.run,
        question: QuestionChoice::OfPhase(args.phase),
        text: args.value,
        note: args.note.map(|note| read_words(&[note])).transpose()?,
    };
    match service.answer(&request).await {
        Ok(Answered::NeedsEngine(run)) => engine::run(*run, &args.engine, &display).await,
        Ok(Answered::Delivered { state, status }) => {
            terminal::say(messages::answer_delivered(&state.id));
            if args.engine.json {
                terminal::out_json(&view::json::run(&state, status));
            }
            Ok(Exit::Success)
        }
        Err(error) => display.show_refusal(error),
    }
}
