//! Compiles the small top-level keys: `defaults`, `env`, `budget`, `notify` and `concurrency`.

use std::time::Duration;

use super::Compiler;
use super::phase::Inherited;
use crate::harness::Registry;
use crate::language::plan::{Command, Env, Timeouts};
use crate::language::workflow::root::Concurrency;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::help::Help;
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

    /// Compiles the workflow's `env`. That of the outermost one includes the project file's.
    pub(super) fn top_level_env(&mut self) -> Env {
        let mut env = Env::new();
        for layer in self.own_layers().iter().rev() {
            let variables = self.env(layer.env, layer.root.key("env"));
            override_env(&mut env, variables);
        }
        env
    }

    pub(super) fn budget(&mut self) -> Budget {
        let mut budget = Budget::default();
        for layer in self.layers().iter() {
            let at = layer.root.key("budget");
            budget = budget.or(Budget {
                usd: layer.budget.usd,
                calls: layer.budget.calls,
                time: self.time_limit(layer.budget.time.as_ref(), at.key("time")),
                tokens: layer.budget.tokens,
            });
        }
        budget
    }

    pub(super) fn concurrency(&self) -> Concurrency {
        let mut caps = Concurrency::default();
        for layer in self.layers().iter() {
            caps.total = caps.total.or(layer.concurrency.total);
            caps.commands = caps.commands.or(layer.concurrency.commands);
            for (harness, cap) in &layer.concurrency.per_harness {
                caps.per_harness.entry(harness.clone()).or_insert(*cap);
            }
        }
        caps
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

/// Adds `variables` to `env`, in place of any that have the same names.
pub fn override_env(env: &mut Env, variables: Env) {
    env.retain(|(name, _)| variables.iter().all(|(other, _)| other != name));
    env.extend(variables);
}

/// Reports unknown harnesses under `concurrency.per_harness`, in the file whose root is `root`.
pub fn check_harness_caps(root: At, harnesses: &Registry, diagnostics: &mut Diagnostics) {
    let Some(at) = root.get("concurrency").and_then(|at| at.get("per_harness")) else {
        return;
    };
    for name in at.keys().filter(|name| harnesses.get(name).is_none()) {
        let message = format!("unknown harness `{name}`");
        diagnostics
            .error(Code::UnknownHarness, at.key(name).key_place(), message)
            .help(Help::for_name(name, harnesses.names()));
    }
}
