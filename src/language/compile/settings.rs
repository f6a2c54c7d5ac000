//! Compiles the small top-level keys: `defaults`, `budget`, `notify` and `concurrency`.

use std::time::Duration;

use super::Compiler;
use super::phase::Inherited;
use crate::base::text;
use crate::harness::Registry;
use crate::language::plan::{Command, Timeouts};
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::At;
use crate::model::{Access, Budget};

pub const DEFAULT_MAX_ROUNDS: u32 = 3;
const DEFAULT_WAIT_FOR_RESET: Duration = Duration::from_secs(6 * 3600);

impl Compiler<'_> {
    /// Compiles `defaults` into what the top-level phases inherit.
    pub(super) fn defaults(&mut self, caller_runs_on: Option<String>) -> Inherited {
        let defaults = &self.workflow.value.defaults;
        let at = self.workflow.at().key("defaults");
        let agent = match &defaults.agent {
            Some(agent) => self.agent(agent, at.key("agent"), Access::Write),
            None => self.auto_agent(Access::Write),
        };
        let timeouts = self.default_timeouts();
        let max_rounds = self.count(defaults.max_rounds.as_ref(), at.key("max_rounds"));
        let runs_on = self.runs_on(
            defaults.runs_on.as_deref(),
            at.key("runs_on"),
            caller_runs_on,
        );
        Inherited {
            agent,
            timeouts,
            retries: defaults.retries.unwrap_or(0),
            max_rounds: max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS),
            runs_on,
        }
    }

    /// Compiles the time limits under `defaults`.
    pub(super) fn default_timeouts(&mut self) -> Timeouts {
        let defaults = &self.workflow.value.defaults;
        let at = self.workflow.at().key("defaults");
        Timeouts {
            total: self.time_limit(defaults.timeout.as_ref(), at.key("timeout")),
            idle: self.time_limit(defaults.idle_timeout.as_ref(), at.key("idle_timeout")),
            wait_for_reset: self
                .wait(defaults.wait_for_reset.as_ref(), at.key("wait_for_reset"))
                .unwrap_or(DEFAULT_WAIT_FOR_RESET),
        }
    }

    pub(super) fn budget(&mut self) -> Budget {
        let budget = &self.workflow.value.budget;
        let at = self.workflow.at().key("budget");
        Budget {
            usd: budget.usd,
            calls: budget.calls,
            time: self.time_limit(budget.time.as_ref(), at.key("time")),
        }
    }

    /// Compiles the workflow's `notify` command, and then the one in the user's config.
    pub(super) fn notify(&mut self) -> Vec<Command> {
        let mut commands = Vec::new();
        if let Some(run) = &self.workflow.value.notify {
            commands.push(self.command(run, self.workflow.at().key("notify")));
        }
        if let Some(config) = self.config
            && let Some(run) = &config.value.notify
        {
            commands.push(self.command(run, config.at().key("notify")));
        }
        commands
    }
}

/// Reports unknown harnesses under `concurrency.per_harness`, in a workflow or the user's config.
pub fn check_harness_caps(root: At, harnesses: &Registry, diagnostics: &mut Diagnostics) {
    let Some(at) = root.get("concurrency").and_then(|at| at.get("per_harness")) else {
        return;
    };
    for name in at.keys().filter(|name| harnesses.get(name).is_none()) {
        let message = format!("unknown harness `{name}`");
        diagnostics
            .error(Code::UnknownHarness, at.key(name).key_place(), message)
            .help(text::suggest(name, harnesses.names()));
    }
}
