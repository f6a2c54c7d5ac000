//! `flow prompt`: the built-in workflow `task`, with flags for its inputs and agents.

use super::{Exit, binding, run};
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// What to do. @FILE reads it from a file, and @- from standard input
    #[arg(required = true)]
    text: Vec<String>,
    /// Who does the work: a model, or a chain with commas between [default: auto]
    #[arg(long = "agent", value_name = "MODEL")]
    agents: Vec<String>,
    /// Who reviews it [default: auto, from another vendor where one is installed]
    #[arg(long, value_name = "MODEL")]
    reviewer: Option<String>,
    /// A shell command that must pass before the review, such as 'npm test'
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    #[command(flatten)]
    options: run::Options,
}

pub async fn main(args: Args) -> Result<Exit> {
    let text = args.text.join(" ");
    let goal = run::read_value(&text).map_err(|error| {
        Error::usage(format!("cannot read `{text}`: {error}"))
            .help("@ names a file; write @@ for a text that starts with @")
    })?;
    if goal.trim().is_empty() {
        return Err(Error::usage("the prompt is empty").help("say what the agent should do"));
    }
    let inputs = [("goal", Some(goal)), ("check", args.check)];
    let coders = args
        .agents
        .into_iter()
        .map(|model| binding(&model).unwrap_or(("coder".to_owned(), model)));
    let agents = coders
        .chain(args.reviewer.map(|model| ("reviewer".to_owned(), model)))
        .collect();
    let inputs = inputs
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect();
    run::start(run::Subject::BuiltIn("task"), inputs, agents, &args.options).await
}
