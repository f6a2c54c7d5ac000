//! `flow docs`: the manual, compiled in.

use super::Exit;
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::frontend::terminal;
use crate::view;

struct Page {
    /// The name of its file in docs/, without `.md`.
    topic: &'static str,
    summary: &'static str,
    text: &'static str,
}

macro_rules! pages {
    ($($topic:literal: $summary:literal),* $(,)?) => {
        &[$(Page {
            topic: $topic,
            summary: $summary,
            text: include_str!(concat!("../../../docs/", $topic, ".md")),
        }),*]
    };
}

const PAGES: &[Page] = pages![
    "first-run": "From a new flow to a reviewed change in your repository",
    "python": "From `flow init` to a checked branch, with uv, Poetry or pip",
    "node": "The same with npm, pnpm, yarn or bun",
    "rust": "The same with Cargo",
    "overnight": "Budgets and a sandbox for the night, and what to do in the morning",
    "talking": "Notes, edits by hand, and follow-ups",
    "pull-requests": "Opening a pull request, and following it until it is merged",
    "review": "`flow review`, the gate for CI",
    "walk-through": "Writing a workflow of your own",
    "workflows": "The built-in workflows, and their inputs",
    "project": "The project file: one check and setup for every workflow",
    "guards": "Protected files, old tests on new code, secrets",
    "sandbox": "Confining agents, commands and checks, and what that does not stop",
    "language": "Every key, templates and expressions, checks and reviews",
    "swarms": "Workers, the planner, tasks, the merge queue",
    "landing": "Branches, tidy history, signing and merges",
    "sharing": "Calling other workflows, git addresses, flow.lock",
    "editors": "The language server, in Neovim, Helix and VS Code",
    "your-agent": "The MCP server and the skill, through which your own agent uses flow",
    "testing": "Tests and mocks",
    "commands": "Every command, exit codes, JSON",
    "runs": "Detaching, stopping, resuming, the state folder",
    "figures": "The morning report, and figures across runs",
    "evals": "Comparing workflows on tasks from your own history",
    "dashboards": "The monitor and the cockpit",
    "harnesses": "The agent CLIs, your own programs, the config file",
    "transports": "HTTP APIs, ACP and tmux",
    "limits": "Budgets, caps and cool-downs",
    "runners": "Many machines, through Temporal",
    "importing": "Coming from oompa, chorus or gsd-2",
    "upgrading": "What to know after an upgrade",
    "architecture": "A map of the code",
    "performance": "Measured figures, and their method",
];

#[derive(clap::Args)]
pub struct Args {
    /// The page to print [default: the list of them]
    topic: Option<String>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let Some(written) = &args.topic else {
        print_topics();
        return Ok(Exit::Success);
    };
    let topic = written.trim_end_matches(".md");
    let page = PAGES.iter().find(|page| page.topic == topic);
    terminal::out(page.ok_or_else(|| no_such_page(topic))?.text.trim_end());
    Ok(Exit::Success)
}

fn print_topics() {
    let row = |page: &Page| vec![format!("  {}", page.topic), page.summary.to_owned()];
    let table = view::table(&PAGES.iter().map(row).collect::<Vec<_>>());
    terminal::out(format!(
        "`flow docs TOPIC` prints a page of the manual:\n\n{table}"
    ));
}

/// The user may have named a key or a command, so the error lists the pages that mention it.
fn no_such_page(topic: &str) -> Error {
    let as_code = format!("`{topic}");
    let mentioning = PAGES.iter().filter(|page| page.text.contains(&as_code));
    let mentioning: Vec<_> = mentioning.map(|page| page.topic).collect();
    let help = if mentioning.is_empty() {
        text::suggest(topic, PAGES.iter().map(|page| page.topic))
    } else {
        format!("it is in these: {}", mentioning.join(", "))
    };
    Error::usage(format!("there is no page `{topic}`")).help(help)
}
