//! `flow docs`: the manual, compiled in.

use super::Exit;
use crate::error::{Error, Result};
use crate::{text, ui};

macro_rules! pages {
    ($($topic:literal: $about:literal),* $(,)?) => { [$(($topic, $about, include_str!(concat!("../../docs/", $topic, ".md")))),*] };
}

const PAGES: [(&str, &str, &str); 17] = pages![
    "walk-through": "From nothing to a reviewed branch",
    "workflows": "The built-in workflows, and their inputs",
    "language": "Every key, templates and expressions, checks and reviews",
    "swarms": "Workers, the planner, tasks, the merge queue",
    "landing": "Branches, merges and pull requests",
    "sharing": "Calling other workflows, git addresses, flow.lock, editors",
    "testing": "Tests and mocks",
    "commands": "Every command, exit codes, JSON",
    "runs": "Detaching, stopping, resuming, the state folder",
    "dashboards": "The monitor and the cockpit",
    "harnesses": "The agent CLIs, your own programs, the config file",
    "transports": "HTTP APIs, ACP and tmux",
    "limits": "Budgets, caps and cool-downs",
    "runners": "Many machines, through Temporal",
    "importing": "Coming from oompa, chorus or gsd-2",
    "architecture": "A map of the code",
    "performance": "Measured figures, and their method",
];

#[derive(clap::Args)]
pub struct Args {
    /// The page to print [default: the list of them]
    topic: Option<String>,
}

pub fn main(args: &Args) -> Result<Exit> {
    let Some(topic) = args
        .topic
        .as_deref()
        .map(|topic| topic.trim_end_matches(".md"))
    else {
        let rows = PAGES.map(|(topic, about, _)| vec![format!("  {topic}"), about.to_owned()]);
        ui::out(format!(
            "`flow docs TOPIC` prints a page of the manual:\n\n{}",
            ui::table(&rows)
        ));
        return Ok(Exit::Success);
    };
    let page = PAGES
        .iter()
        .find(|(name, ..)| *name == topic)
        .ok_or_else(|| {
            let mention = format!("`{topic}");
            let help = match PAGES
                .iter()
                .filter(|(.., page)| page.contains(&mention))
                .map(|(name, ..)| *name)
                .collect::<Vec<_>>()
            {
                pages if pages.is_empty() => text::suggest(topic, PAGES.map(|(name, ..)| name)),
                pages => format!("it is in these: {}", pages.join(", ")),
            };
            Error::usage(format!("there is no page `{topic}`")).help(help)
        })?;
    ui::out(page.2.trim_end());
    Ok(Exit::Success)
}
