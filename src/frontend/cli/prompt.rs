//! `flow prompt`: the built-in workflow `task`, with flags for its inputs and agents.

use super::flags::{parse_agent_binding, read_words};
use super::{Exit, run};
use crate::base::error::{Error, Result};
use crate::service::start::{StartRequest, WorkflowChoice};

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
    /// A shell command that must pass before the review, such as 'npm test' [default: the project
    /// file's]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    #[command(flatten)]
    options: run::Options,
}

pub async fn main(args: Args) -> Result<Exit> {
    let goal = read_words(&args.text)?;
    if goal.trim().is_empty() {
        return Err(Error::usage("the prompt is empty").help("say what the agent should do"));
    }
    let mut inputs = vec![("goal".to_owned(), goal)];
    if let Some(check) = args.check {
        inputs.push(("check".to_owned(), check));
    }
    let mut agents = Vec::new();
    for written in args.agents {
        // `--agent NAME=MODEL` works here as it does for `flow run`. A bare model is the coder's.
        agents.push(parse_agent_binding(&written).unwrap_or(("coder".to_owned(), written)));
    }
    if let Some(model) = args.reviewer {
        agents.push(("reviewer".to_owned(), model));
    }
    let request = StartRequest {
        workflow: WorkflowChoice::BuiltIn("task"),
        inputs,
        agents,
        ..args.options.to_request()
    };
    run::start(&request, &args.options).await
}
