//! What a run may spend, and whether it has room for another call.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text;

/// How many calls to agents a run may make if its budget does not say.
const DEFAULT_MAX_CALLS: u32 = 500;

/// How the reason begins for which a budget stops a run. Nothing else on record tells that cause.
pub const REACHED_BUDGET: &str = "it reached its budget of";

/// The most that a run may spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: Option<f64>,
    pub calls: Option<u32>,
    pub time: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
}

impl Budget {
    /// This budget, with each limit that it does not set taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            usd: self.usd.or(other.usd),
            calls: self.calls.or(other.calls),
            time: self.time.or(other.time),
            tokens: self.tokens.or(other.tokens),
        }
    }

    /// The most calls to agents that the run may make.
    pub fn calls(self) -> u32 {
        self.calls.unwrap_or(DEFAULT_MAX_CALLS)
    }

    /// Why another call may not start. None if the budget has room for it.
    ///
    /// A command costs no money and no tokens, so it may still run when exactly all of those have
    /// been spent.
    pub fn why_exceeded(self, spent: &Spent, is_agent: bool) -> Option<String> {
        let reason = |limit: String, flag: &str| {
            format!("{REACHED_BUDGET} {limit}; resume it with a larger --budget-{flag}")
        };
        if is_agent && spent.agent_calls >= self.calls() {
            let limit = text::count(self.calls() as usize, "agent call");
            return Some(reason(limit, "calls"));
        }
        if let Some(usd) = self.usd
            && (spent.usd > usd || (is_agent && spent.usd >= usd))
        {
            return Some(reason(describe_dollars(usd, spent.usd), "usd"));
        }
        if let Some(tokens) = self.tokens
            && (spent.tokens > tokens || (is_agent && spent.tokens >= tokens))
        {
            let limit = format!("{tokens} tokens ({} used)", spent.tokens);
            return Some(reason(limit, "tokens"));
        }
        let time = self.time.filter(|time| spent.time >= *time)?;
        Some(reason(humantime::format_duration(time).to_string(), "time"))
    }

    /// For each limit that is used up, one that allows as much again. The others are not set.
    pub fn more_than(self, spent: &Spent) -> Self {
        let more_usd = |limit: f64| ((spent.usd + limit) * 100.0).ceil() / 100.0;
        let more_time = |limit| {
            let minutes = spent.time.saturating_add(limit).as_secs() / 60 + 1;
            Duration::from_secs(minutes.saturating_mul(60))
        };
        let calls = Some(self.calls()).filter(|limit| spent.agent_calls >= *limit);
        let tokens = self.tokens.filter(|limit| spent.tokens >= *limit);
        Self {
            calls: calls.map(|limit| spent.agent_calls.saturating_add(limit)),
            usd: self.usd.filter(|limit| spent.usd >= *limit).map(more_usd),
            tokens: tokens.map(|limit| spent.tokens.saturating_add(limit)),
            time: self
                .time
                .filter(|limit| spent.time >= *limit)
                .map(more_time),
        }
    }

    /// Each limit that is set, by its name, as it is written after its flag.
    pub fn written_limits(self) -> Vec<(&'static str, String)> {
        let limits = [
            ("calls", self.calls.map(|calls| calls.to_string())),
            ("usd", self.usd.map(|usd| usd.to_string())),
            ("tokens", self.tokens.map(|tokens| tokens.to_string())),
            (
                "time",
                self.time.map(|time| format!("{}m", time.as_secs() / 60)),
            ),
        ];
        let if_set = |(name, value): (_, Option<String>)| Some((name, value?));
        limits.into_iter().filter_map(if_set).collect()
    }

    /// A flag for each limit that is used up, which allows as much again. None if none is.
    pub fn flags_for_more(self, spent: &Spent) -> Option<String> {
        let limits = self.more_than(spent).written_limits().into_iter();
        let flags = Vec::from_iter(limits.map(|(name, value)| format!("--budget-{name} {value}")));
        (!flags.is_empty()).then(|| flags.join(" "))
    }
}

/// What has been used of a budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub agent_calls: u32,
    /// The sum of the costs that are known.
    pub usd: f64,
    pub tokens: u64,
    pub time: Duration,
}

/// A limit in dollars that has been reached, such as `$1.00 ($1.20 spent)`.
pub fn describe_dollars(limit: f64, spent: f64) -> String {
    format!("{} ({} spent)", text::dollars(limit), text::dollars(spent))
}

/// How the warning begins that a harness's calls do not count towards a limit in dollars.
pub fn unpriced_harness_warning(harness: &str) -> String {
    let warning = text::WARNING;
    format!("{warning}`budget.usd` cannot see what {harness} spends, since that reports no cost")
}
