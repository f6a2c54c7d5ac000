//! The tokens and dollars that a call used.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    /// How many of the input tokens were read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// The cost in dollars. None where the harness gives no price.
    pub cost_usd: Option<f64>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Usage {
    pub fn add(&mut self, other: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_input_tokens = self
            .cached_input_tokens
            .saturating_add(other.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        // CLIs report 0 for models whose price they do not know.
        if let Some(cost) = other.cost_usd.filter(|cost| *cost > 0.0) {
            self.cost_usd = Some(self.cost_usd.unwrap_or(0.0) + cost);
        }
    }

    /// All tokens in and out, cached ones too.
    pub fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn has_tokens(self) -> bool {
        self.tokens() > 0
    }

    /// How much these running totals have grown since they were `before`. A total that has shrunk
    /// was started afresh, so all of it counts.
    pub fn since(self, before: Usage) -> Usage {
        let more_tokens = |now: u64, before: u64| now.checked_sub(before).unwrap_or(now);
        let more_cost = |now: f64| match before.cost_usd {
            Some(before) if before <= now => now - before,
            _ => now,
        };
        Usage {
            input_tokens: more_tokens(self.input_tokens, before.input_tokens),
            cached_input_tokens: more_tokens(self.cached_input_tokens, before.cached_input_tokens),
            output_tokens: more_tokens(self.output_tokens, before.output_tokens),
            cost_usd: self.cost_usd.map(more_cost),
        }
    }
}

/// What some calls to agents cost. An unknown cost is kept apart, and never taken for zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// The sum of the costs that are known. None if none is.
    pub cost_usd: Option<f64>,
    pub unpriced_calls: u32,
}

impl Cost {
    pub fn of_one_call(cost_usd: Option<f64>) -> Self {
        Self {
            cost_usd,
            unpriced_calls: u32::from(cost_usd.is_none()),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.unpriced_calls += other.unpriced_calls;
        if let Some(usd) = other.cost_usd {
            self.cost_usd = Some(self.cost_usd.unwrap_or(0.0) + usd);
        }
    }

    /// None if a part of the cost is unknown, or `count` is 0.
    pub fn divided_by(self, count: u32) -> Option<f64> {
        let whole = self.cost_usd.filter(|_| self.unpriced_calls == 0)?;
        (count > 0).then(|| whole / f64::from(count))
    }
}
