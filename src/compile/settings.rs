//! Compiles the top-level keys that govern a whole run.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Compiler;
use super::phase::Inherited;
use super::plan::{AgentAction, Budget, Command, Setup, Timeouts, Workspace};
use crate::harness::Registry;
use crate::text;
use crate::workflow::agent::Access;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::forms::CommandOr;
use crate::workflow::node::At;
use crate::workflow::paths::in_checkout;
use crate::workflow::root::Isolation;

const DEFAULT_MAX_ROUNDS: u32 = 3;
const DEFAULT_WAIT_FOR_RESET: Duration = Duration::from_secs(6 * 3600);

const LOCAL: &str = "local";
pub const NEEDS_FEATURE: &str = "build flow with the feature `temporal`: in its source, run `cargo install --path . --features temporal`";

pub fn check_queue_name(name: &str) -> Result<String, String> {
    let is_plain = name
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "_-".contains(character));
    match is_plain && (1..=100).contains(&name.len()) && name != LOCAL {
        true => Ok(name.to_owned()),
        false => Err(
            "a queue's name is up to 100 letters, digits, `_` and `-`, and is not `local`"
                .to_owned(),
        ),
    }
}

impl Compiler<'_> {
    pub(super) fn defaults(&mut self, runs_on: Option<String>) -> Inherited {
        let (defaults, at) = (
            &self.workflow.value.defaults,
            self.workflow.at().key("defaults"),
        );
        Inherited {
            agent: self.agent(
                defaults
                    .agent
                    .as_ref()
                    .map(|agent| (agent, at.key("agent"))),
                Access::Write,
            ),
            timeouts: self.default_timeouts(),
            retries: defaults.retries.unwrap_or(0),
            max_rounds: self
                .count(defaults.max_rounds.as_ref(), at.key("max_rounds"))
                .unwrap_or(DEFAULT_MAX_ROUNDS),
            runs_on: self.runs_on(defaults.runs_on.as_deref(), at.key("runs_on"), runs_on),
        }
    }

    pub(super) fn note_named_files(&mut self, at: At) {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"FLOW_WORKFLOW_DIR\}?\\?"?/([^\s"'`;|&<>()$,*\]}\\]+)"#)
                .expect("the pattern is valid")
        });
        let text = at.node.to_json().to_string();
        // The pattern is slow to compile.
        if text.contains("FLOW_WORKFLOW_DIR") {
            let names = NAMED
                .captures_iter(&text)
                .map(|found| found[1].trim_end_matches(['.', ':']).to_owned());
            self.whole
                .named_files
                .extend(names.map(|name| (at.source.dir().to_owned(), name)));
        }
    }

    /// None for this machine.
    pub(super) fn runs_on(
        &mut self,
        written: Option<&str>,
        at: At,
        inherited: Option<String>,
    ) -> Option<String> {
        let queue = match written {
            None => return inherited,
            Some(tag) if tag.contains("{{") => {
                crate::template::show(&self.lone_tag(tag, at.place())?).into_owned()
            }
            Some(name) => name.to_owned(),
        };
        if queue.is_empty() || queue == LOCAL {
            return None;
        }
        if let Err(why) = check_queue_name(&queue) {
            self.diagnostics.error(Code::InvalidValue, at.place(), why);
        } else if self.whole.isolation == Isolation::None {
            self.diagnostics
                .error(
                    Code::InvalidValue,
                    at.place(),
                    "work reaches a runner as commits, and `isolation` is `none`",
                )
                .help("remove one of the two");
        } else if cfg!(not(feature = "temporal")) {
            self.diagnostics
                .error(
                    Code::Feature,
                    at.place(),
                    "this build of flow can only mock `runs_on`",
                )
                .help(NEEDS_FEATURE)
                .as_warning();
        }
        Some(queue)
    }

    fn default_timeouts(&mut self) -> Timeouts {
        let (defaults, at) = (
            &self.workflow.value.defaults,
            self.workflow.at().key("defaults"),
        );
        Timeouts {
            total: self.duration(defaults.timeout.as_ref(), at.key("timeout")),
            idle: self.duration(defaults.idle_timeout.as_ref(), at.key("idle_timeout")),
            wait_for_reset: self
                .wait(defaults.wait_for_reset.as_ref(), at.key("wait_for_reset"))
                .unwrap_or(DEFAULT_WAIT_FOR_RESET),
        }
    }

    pub(super) fn budget(&mut self) -> Budget {
        let (budget, at) = (
            &self.workflow.value.budget,
            self.workflow.at().key("budget"),
        );
        Budget {
            usd: budget.usd,
            calls: budget.calls,
            time: self.duration(budget.time.as_ref(), at.key("time")),
        }
    }

    pub(super) fn workspace(&mut self) -> Workspace {
        let (workspace, at) = (
            &self.workflow.value.workspace,
            self.workflow.at().key("workspace"),
        );
        let mut copy = Vec::new();
        for (index, written) in workspace.copy.0.iter().enumerate() {
            let path = in_checkout(written);
            if path.is_none() {
                self.diagnostics
                    .error(
                        Code::InvalidValue,
                        at.key("copy").item(index).place(),
                        format!("`{written}` is not a path inside the project"),
                    )
                    .help("name a file or folder below the repository's root, such as .env");
            }
            copy.push(path.unwrap_or_default().to_string_lossy().into_owned());
        }
        let setup = workspace.setup.as_ref().map(|setup| match setup {
            CommandOr::Command(run) => Setup {
                run: self.command(run, at.key("setup")),
                watch: None,
            },
            CommandOr::Map(map) => {
                for (index, glob) in map.watch.iter().flat_map(|watch| &watch.0).enumerate() {
                    if let Err(why) = globset::Glob::new(glob) {
                        self.diagnostics.error(
                            Code::InvalidValue,
                            at.key("setup").key("watch").item(index).place(),
                            why.to_string(),
                        );
                    }
                }
                Setup {
                    run: self.command(&map.run, at.key("setup").key("run")),
                    watch: map.watch.clone().map(|watch| watch.0),
                }
            }
        });
        let resolver = workspace
            .resolver
            .as_ref()
            .map(|agent| self.agent(Some((agent, at.key("resolver"))), Access::Write));
        if resolver
            .as_ref()
            .is_some_and(|agent| agent.access == Access::Read)
        {
            self.diagnostics
                .error(
                    Code::InvalidValue,
                    at.key("resolver").place(),
                    "a resolver must be able to edit files",
                )
                .help("give it `access: write`");
        }
        Workspace {
            resolver: resolver.map(|agent| AgentAction::ungated(agent, DEFAULT_MAX_ROUNDS)),
            timeouts: self.default_timeouts(),
            isolation: workspace.isolation,
            base: workspace.base.clone(),
            include_uncommitted: workspace.include_uncommitted,
            copy,
            setup,
            // A phase's short timeout is not meant for an install, so only a longer default applies.
            setup_limits: Timeouts {
                total: self
                    .default_timeouts()
                    .total
                    .max(Some(Timeouts::default().for_command().total)),
                ..Timeouts::default()
            }
            .for_command(),
        }
    }

    /// The workflow's command, then the user's.
    pub(super) fn notify(&mut self) -> Vec<Command> {
        let of_workflow = self
            .workflow
            .value
            .notify
            .as_ref()
            .map(|run| (run, self.workflow.at()));
        let of_config = self
            .config
            .and_then(|config| Some((config.value.notify.as_ref()?, config.at())));
        of_workflow
            .into_iter()
            .chain(of_config)
            .map(|(run, at)| self.command(run, at.key("notify")))
            .collect()
    }
}

/// `root` is a workflow or the config.
pub fn check_harness_caps(root: At, harnesses: &Registry, diagnostics: &mut Diagnostics) {
    let Some(at) = root
        .get("concurrency")
        .and_then(|concurrency| concurrency.get("per_harness"))
    else {
        return;
    };
    for name in at.keys().filter(|name| harnesses.get(name).is_none()) {
        diagnostics
            .error(
                Code::UnknownHarness,
                at.key(name).key_place(),
                format!("unknown harness `{name}`"),
            )
            .help(text::suggest(name, harnesses.names()));
    }
}
