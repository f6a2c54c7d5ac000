//! `flow graph`.

use super::Exit;
use super::flags::FetchingFlags;
use crate::base::error::Result;
use crate::frontend::{current_project, terminal};
use crate::language::plan::Plan;
use crate::machine::Home;
use crate::service::library::Library;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// A file, a name or a git address [default: flow.yaml]
    workflow: Option<String>,
    /// How to draw it
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    fetching: FetchingFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

pub async fn main(args: Args) -> Result<Exit> {
    let Some(plan) = compile_to_describe(args.workflow.as_deref(), args.fetching).await? else {
        return Ok(Exit::Usage);
    };
    terminal::out(match args.format {
        Format::Text => view::graph::text(&plan),
        Format::Mermaid => view::graph::mermaid(&plan),
        Format::Dot => view::graph::dot(&plan),
    });
    Ok(Exit::Success)
}

/// Compiles a workflow with no inputs, and shows its diagnostics. Gives None if it has errors.
pub async fn compile_to_describe(
    written: Option<&str>,
    fetching: FetchingFlags,
) -> Result<Option<Plan>> {
    let project = current_project()?;
    let mut library = Library::new(&Home::locate_or_scratch(), &project.root, fetching.into());
    let path = project.find_workflow(written, &mut library).await?;
    let (plan, diagnostics) = library.compile_without_inputs(&path).await;
    terminal::diagnostics::show(&diagnostics);
    Ok(plan)
}
