//! The limits and the models that a person has typed into a form, in place of a workflow's own.

use std::num::{NonZeroU32, NonZeroU64};

use indexmap::IndexMap;
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::loading::forms::{parse_dollars, parse_duration};
use crate::model::Budget;
use crate::service::start::Spending;

/// A field that is left blank changes nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overrides {
    usd: String,
    calls: String,
    tokens: String,
    time: String,
    /// The models for each agent or harness, by its name.
    agents: IndexMap<String, String>,
}

impl Overrides {
    pub fn spending(&self) -> Result<Spending> {
        let not_a_count = |_| "write a whole number above 0";
        let parse_calls = |it: &str| it.parse().map(NonZeroU32::get).map_err(not_a_count);
        let parse_tokens = |it: &str| it.parse().map(NonZeroU64::get).map_err(not_a_count);
        let budget = Budget {
            usd: read_limit("dollars", &self.usd, parse_dollars)?,
            calls: read_limit("calls", &self.calls, parse_calls)?,
            tokens: read_limit("tokens", &self.tokens, parse_tokens)?,
            time: read_limit("time", &self.time, parse_duration)?,
        };
        Ok(Spending {
            budget,
            wait_for_reset: None,
        })
    }

    pub fn agents(&self) -> Vec<(String, String)> {
        let mut agents = Vec::new();
        for (name, models) in &self.agents {
            if !models.trim().is_empty() {
                agents.push((name.clone(), models.trim().to_owned()));
            }
        }
        agents
    }
}

fn read_limit<T, E: ToString>(
    name: &str,
    typed: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let typed = typed.trim();
    if typed.is_empty() {
        return Ok(None);
    }
    parse(typed).map(Some).map_err(|help| {
        let typed = text::headline(typed, 40);
        Error::usage(format!("`{typed}` is no limit on {name}")).help(help.to_string())
    })
}
