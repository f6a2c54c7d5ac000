//! The flags and arguments that several commands share.

use std::time::Duration;

use crate::base::error::Error;
use crate::base::globs;
use crate::loading::forms::{parse_dollars, parse_duration};
use crate::model::Budget;
use crate::service::library::Fetching;
use crate::service::start::Spending;

#[derive(clap::Args)]
pub struct RunArg {
    /// A run's id, or a unique prefix of it [default: this project's latest run]
    pub run: Option<String>,
}

#[derive(clap::Args)]
pub struct RunFlag {
    /// A run's id, or a unique prefix of it [default: this project's latest run]
    #[arg(long)]
    pub run: Option<String>,
}

/// Joins the words of a command line into a text for an agent, or reads the file that they name.
pub fn read_words(words: &[String]) -> Result<String, Error> {
    let text = words.join(" ");
    super::run::read_value(&text).map_err(|error| {
        Error::usage(format!("cannot read `{text}`: {error}"))
            .help("@ names a file; write @@ for a text that starts with @")
    })
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct FetchingFlags {
    /// Refuse a repository that flow.lock does not pin
    #[arg(long)]
    locked: bool,
    /// Fetch nothing: use only what is pinned and in the cache
    #[arg(long)]
    offline: bool,
}

impl From<FetchingFlags> for Fetching {
    fn from(flags: FetchingFlags) -> Self {
        Self {
            locked: flags.locked,
            offline: flags.offline,
        }
    }
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct SpendingFlags {
    /// Stop once the whole run has cost this many dollars
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    budget_usd: Option<f64>,
    /// Stop once the whole run has made this many agent calls [default: 500]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    budget_calls: Option<u32>,
    /// Stop once the whole run has been at work for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    budget_time: Option<Duration>,
    /// Stop once the whole run has used this many tokens, in and out
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    budget_tokens: Option<u64>,
    /// How long a call may wait for a usage limit to reset [default: 6h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait_for_reset: Option<Duration>,
}

impl From<SpendingFlags> for Spending {
    fn from(flags: SpendingFlags) -> Self {
        let budget = Budget {
            usd: flags.budget_usd,
            calls: flags.budget_calls,
            time: flags.budget_time,
            tokens: flags.budget_tokens,
        };
        Self {
            budget,
            wait_for_reset: flags.wait_for_reset,
        }
    }
}

#[derive(Default, clap::Args)]
pub struct AllowFlag {
    /// Let agents' changes to these files break `guard`, with the caveat `waived`
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    pub allow: Vec<String>,
}

pub fn parse_glob(text: &str) -> Result<String, String> {
    globs::check(text).map(|()| text.to_owned())
}

/// Where a run's engine runs, and how its result is printed.
#[derive(Default, clap::Args)]
pub struct EngineFlags {
    /// Run in the background, and return once it has started
    #[arg(long, short)]
    pub detach: bool,
    /// How long to wait for a detached run to start
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    pub startup_timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

/// Parses the `NAME=MODEL` of `--agent`.
pub fn parse_agent_binding(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, model)) if !name.is_empty() && !model.is_empty() => {
            Ok((name.to_owned(), model.to_owned()))
        }
        _ => Err("write it as NAME=MODEL, as in coder=claude:sonnet or auto=codex".to_owned()),
    }
}
