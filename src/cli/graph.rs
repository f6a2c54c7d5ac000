//! `flow graph`.

use super::{Exit, locate};
use crate::error::Result;
use crate::library::Fetching;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// A file, a name or a git address [default: flow.yaml]
    workflow: Option<String>,
    /// How to draw it
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    fetching: Fetching,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

pub async fn main(args: Args) -> Result<Exit> {
    let Some(plan) = locate::plan(args.workflow.as_deref(), args.fetching).await? else {
        return Ok(Exit::Usage);
    };
    ui::out(match args.format {
        Format::Text => ui::graph::text(&plan),
        Format::Mermaid => ui::graph::mermaid(&plan),
        Format::Dot => ui::graph::dot(&plan),
    });
    Ok(Exit::Success)
}
