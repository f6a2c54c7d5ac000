//! A harness, once all the layers that define it have been applied.

use std::path::PathBuf;

use indexmap::IndexMap;

use crate::base::environment;
use crate::harness::written::{PanePrompt, Price, Prices, SandboxNeeds};
use crate::loading::forms::Strings;
use crate::model::{Access, ErrorPattern, Format, Model, Program, Transport, Usage};
use crate::template::Template;

/// The template of one argument, or of the value of one environment variable.
#[derive(Clone, Debug)]
pub struct ArgTemplate {
    pub template: Template,
    /// Whether it holds `{{prompt}}` or `{{prompt_file}}`.
    pub has_prompt: bool,
}

/// Groups of arguments. [`Args`](super::written::Args) says when each is added.
#[derive(Clone, Debug, Default)]
pub struct ArgGroups {
    pub always: Vec<ArgTemplate>,
    pub model: Vec<ArgTemplate>,
    pub effort: Vec<ArgTemplate>,
    pub read: Vec<ArgTemplate>,
    pub write: Vec<ArgTemplate>,
    pub full: Vec<ArgTemplate>,
    pub fresh: Vec<ArgTemplate>,
    pub resume: Vec<ArgTemplate>,
    pub last: Vec<ArgTemplate>,
}

/// An agent program. [`written::Harness`](super::written::Harness) describes most of the fields.
#[derive(Clone, Debug, Default)]
pub struct Harness {
    pub name: String,
    pub program: PathBuf,
    /// The arguments that follow the program in `command`.
    pub(super) first_args: Vec<ArgTemplate>,
    pub(super) groups: ArgGroups,
    pub format: Format,
    pub url: Option<String>,
    pub transport: Transport,
    pub interactive: Interactive,
    pub(super) env: IndexMap<String, ArgTemplate>,
    pub unset_env: Vec<String>,
    pub files: IndexMap<String, String>,
    pub(super) lineage: Option<String>,
    pub errors: Vec<ErrorPattern>,
    pub(super) prices: Prices,
    pub api_key_env: Option<String>,
    pub version_args: Option<Strings>,
    pub login_args: Option<Strings>,
    pub(super) open_args: Option<Strings>,
    pub sandbox: SandboxNeeds,
    /// The fixed values that flow and the user's config give its variables. Unlike a workflow's,
    /// they may lead the sandbox to another path or host.
    pub users_variables: IndexMap<String, String>,
    pub install: Option<String>,
    pub login: Option<String>,
    /// The `harnesses` of each workflow that it may depend on, outermost first. Empty if only flow
    /// and the user's config define it.
    pub layers: Vec<std::rc::Rc<Layer>>,
}

/// One workflow's `harnesses`, which a runner lays over its own config.
#[derive(Debug)]
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
pub struct Layer {
    pub dir: PathBuf,
    pub written: serde_json::Value,
}

/// Whether a harness's calls end with some figure, such as their cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporting {
    Always,
    /// It depends on the model or on the server.
    Sometimes,
    Never,
}

/// How a harness is driven in tmux.
#[derive(Clone, Debug, Default)]
pub struct Interactive {
    pub(super) groups: ArgGroups,
    pub prompts: Vec<PanePrompt>,
    pub errors: Vec<String>,
}

impl Harness {
    /// The command with which a person goes on with a session themselves, if the CLI has one.
    pub fn command_to_open(&self, session: &str) -> Option<Program> {
        let mut words = vec![self.program.to_string_lossy().into_owned()];
        words.extend(self.open_args.as_ref()?.0.iter().cloned());
        words.push(session.to_owned());
        // The arguments in `command` are templates for a call, so such a program is not named.
        self.first_args.is_empty().then_some(Program::Argv(words))
    }

    /// Why it cannot be driven in tmux with this access, if it cannot.
    pub fn why_not_in_tmux(&self, access: Access) -> Option<String> {
        let name = &self.name;
        if self.url.is_some() || self.format == Format::Acp {
            return Some(format!("{name} is not a CLI that tmux could show"));
        }
        let groups = &self.interactive.groups;
        let args = [
            &self.first_args,
            &groups.always,
            &groups.fresh,
            &groups.last,
        ];
        if !args.into_iter().flatten().any(|arg| arg.has_prompt) {
            return Some(format!("{name} has no `tmux.args` that pass it the prompt"));
        }
        if access == Access::Read && groups.read.is_empty() {
            return Some(format!(
                "{name} cannot be held to `access: read` in tmux, where it must write its answer"
            ));
        }
        None
    }

    /// Finds the program without running it. The program of an HTTP harness is flow itself, which
    /// counts as found only if the harness has its API key.
    pub fn locate(&self) -> Option<PathBuf> {
        if self.url.is_none() {
            let path = which::which(&self.program).ok()?;
            return std::path::absolute(path).ok();
        }
        if self.api_key_env.is_some() && self.key_in_use().is_none() {
            return None;
        }
        environment::own_program().ok()
    }

    /// Why it cannot be run on this machine. None if it can.
    pub fn why_missing(&self) -> Option<String> {
        self.locate().is_none().then(|| self.missing_message())
    }

    /// What to tell the user when [`Self::locate`] finds nothing.
    pub fn missing_message(&self) -> String {
        let name = &self.name;
        let program = self.program.display();
        if self.url.is_some()
            && let Some(key) = &self.api_key_env
        {
            return format!("{name} has no API key: set {key}");
        }
        if self.program.is_file() {
            return format!("{name} cannot run: {program} is not executable (chmod +x it)");
        }
        if self.program.is_absolute() {
            return format!("{name} cannot run: there is no {program}");
        }
        let mut message = format!("{name} is not installed: `{program}` is not on PATH");
        if let Some(command) = &self.install {
            message += &format!(" (install it with `{command}`)");
        }
        message
    }

    /// Whether it is this built-in CLI, whatever its name and its transport.
    pub fn is_cli(&self, cli: &str) -> bool {
        serde_json::json!(self.format) == cli
            || self.program.file_name().is_some_and(|name| name == cli)
    }

    /// Whether it can read files and run commands.
    pub fn has_tools(&self) -> bool {
        self.url.is_none()
    }

    /// The variable that gives it an API key, if that is set.
    pub fn key_in_use(&self) -> Option<&str> {
        let name = self.api_key_env.as_ref()?;
        let is_inherited = !self.unset_env.contains(name)
            && std::env::var_os(name).is_some_and(|key| !key.is_empty());
        (is_inherited || self.env.contains_key(name)).then_some(name)
    }

    /// What some usage costs in dollars, by the harness's `prices`. None if that is not known.
    pub fn price(&self, model: &Model, usage: Usage) -> Option<f64> {
        let price = self.price_per_million_tokens(model)?;
        let cached_tokens = usage.cached_input_tokens.min(usage.input_tokens);
        let cached = cached_tokens as f64 * price.cached_input.unwrap_or(price.input);
        let input = (usage.input_tokens - cached_tokens) as f64 * price.input;
        let output = usage.output_tokens as f64 * price.output;
        usage
            .has_tokens()
            .then_some((cached + input + output) / 1e6)
    }

    /// Whether a call's outcome has its tokens. `transport` is the agent's own choice, if it has one.
    pub fn tells_tokens(&self, transport: Option<Transport>) -> Reporting {
        if transport.unwrap_or(self.transport) == Transport::Tmux {
            return Reporting::Never;
        }
        match self.format {
            _ if self.url.is_some() => Reporting::Always,
            Format::Text | Format::Kimi => Reporting::Never,
            Format::Acp | Format::Bridge => Reporting::Sometimes,
            Format::Claude | Format::Codex | Format::Gemini | Format::Opencode | Format::Pi => {
                Reporting::Always
            }
        }
    }

    /// Whether a call's outcome has its cost, from the harness itself or from its `prices`.
    pub fn tells_cost(&self, model: &Model, transport: Option<Transport>) -> Reporting {
        let tokens = self.tells_tokens(transport);
        if tokens == Reporting::Never || self.price_per_million_tokens(model).is_some() {
            return tokens;
        }
        match self.format {
            _ if self.url.is_some() => Reporting::Sometimes,
            Format::Claude => Reporting::Always,
            Format::Opencode | Format::Pi | Format::Acp | Format::Bridge => Reporting::Sometimes,
            Format::Codex | Format::Gemini | Format::Text | Format::Kimi => Reporting::Never,
        }
    }

    fn price_per_million_tokens(&self, model: &Model) -> Option<Price> {
        let prices = &self.prices;
        if let Some(name) = &model.name
            && let Some(price) = prices.models.get(name)
        {
            return Some(*price);
        }
        if prices.input.is_none() && prices.output.is_none() {
            return None;
        }
        Some(Price {
            input: prices.input.unwrap_or(0.0),
            cached_input: prices.cached_input,
            output: prices.output.unwrap_or(0.0),
        })
    }

    /// Whether it serves the models of several vendors, under names like `provider/model`.
    pub(super) fn is_router(&self) -> bool {
        self.url.is_some() || matches!(self.format, Format::Opencode | Format::Pi)
    }

    /// Whether each provider behind it has a login, and so a usage limit, of its own.
    pub fn has_limit_per_provider(&self, model: &Model) -> bool {
        match self.format {
            Format::Opencode | Format::Pi => true,
            Format::Acp => model.name.as_ref().is_some_and(|name| name.contains('/')),
            _ => false,
        }
    }

    pub fn can_resume(&self) -> bool {
        self.format == Format::Acp || !self.groups.resume.is_empty()
    }

    /// The vendor behind a model.
    pub fn lineage(&self, model: &Model) -> String {
        let provider = match &model.name {
            Some(name) if self.is_router() => name.rsplit('/').nth(1),
            _ => None,
        };
        let vendor = self.lineage.as_deref().or(provider).unwrap_or(&self.name);
        // A router's provider and that vendor's own CLI are one lineage.
        match vendor {
            "anthropic" => "claude",
            "openai" => "codex",
            "google" => "gemini",
            "moonshot" | "moonshotai" => "kimi",
            other => other,
        }
        .to_owned()
    }
}
