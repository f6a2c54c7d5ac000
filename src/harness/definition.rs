//! A harness, once all the layers that define it have been applied.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::decode::Usage;
use super::model::Model;
use crate::template::Template;
use crate::workflow::agent::{Access, Transport};
use crate::workflow::forms::Strings;
use crate::workflow::harness::{ErrorPattern, Format, PanePrompt, Price, Prices};

#[derive(Clone, Debug)]
pub struct Word {
    pub template: Template,
    /// Whether it holds `{{prompt}}` or `{{prompt_file}}`.
    pub carries_prompt: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Groups {
    pub always: Vec<Word>,
    pub model: Vec<Word>,
    pub effort: Vec<Word>,
    pub read: Vec<Word>,
    pub write: Vec<Word>,
    pub full: Vec<Word>,
    pub fresh: Vec<Word>,
    pub resume: Vec<Word>,
    pub last: Vec<Word>,
}

#[derive(Clone, Debug, Default)]
pub struct Harness {
    pub name: String,
    pub program: PathBuf,
    pub(super) first_args: Vec<Word>,
    pub(super) groups: Groups,
    pub format: Format,
    pub url: Option<String>,
    pub transport: Transport,
    pub interactive: Interactive,
    pub(super) env: IndexMap<String, Word>,
    pub unset_env: Vec<String>,
    pub files: IndexMap<String, String>,
    pub(super) lineage: Option<String>,
    pub errors: Vec<ErrorPattern>,
    pub(super) prices: Prices,
    pub api_key_env: Option<String>,
    pub version_args: Option<Strings>,
    pub login_args: Option<Strings>,
    pub install: Option<String>,
    pub login: Option<String>,
    /// What workflows have said of it and of those that it may extend, outermost first.
    #[cfg_attr(not(feature = "temporal"), expect(dead_code))]
    pub layers: Vec<std::rc::Rc<Layer>>,
}

/// One workflow's `harnesses`, which a runner lays over its own config.
#[derive(Debug)]
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
pub struct Layer {
    pub dir: PathBuf,
    pub written: serde_json::Value,
}

/// How a harness is driven in tmux.
#[derive(Clone, Debug, Default)]
pub struct Interactive {
    pub(super) groups: Groups,
    pub prompts: Vec<PanePrompt>,
    pub errors: Vec<String>,
}

impl Harness {
    /// Why it cannot be driven in tmux with this access, if it cannot.
    pub fn refuses_tmux(&self, access: Access) -> Option<String> {
        let (name, groups) = (&self.name, &self.interactive.groups);
        let words = [
            &self.first_args,
            &groups.always,
            &groups.fresh,
            &groups.last,
        ];
        let takes_prompt = words.into_iter().flatten().any(|word| word.carries_prompt);
        match access {
            _ if self.url.is_some() || self.format == Format::Acp => {
                Some(format!("{name} is not a CLI that tmux could show"))
            }
            _ if !takes_prompt => {
                Some(format!("{name} has no `tmux.args` that pass it the prompt"))
            }
            Access::Read if groups.read.is_empty() => Some(format!(
                "{name} cannot be held to `access: read` in tmux, where it must write its answer"
            )),
            _ => None,
        }
    }

    /// Finds the program without running it. For an HTTP harness that has its key, that is flow itself.
    pub fn locate(&self) -> Option<PathBuf> {
        if self.url.is_some() {
            let has_key = self.api_key_env.is_none() || self.key_in_use().is_some();
            return crate::machine::environment::own_program()
                .ok()
                .filter(|_| has_key);
        }
        which::which(&self.program)
            .ok()
            .and_then(|path| std::path::absolute(path).ok())
    }

    /// None if it is installed.
    pub fn why_missing(&self) -> Option<String> {
        self.locate().is_none().then(|| self.not_installed())
    }

    pub fn not_installed(&self) -> String {
        let (name, program) = (&self.name, self.program.display());
        match &self.install {
            _ if let (Some(_), Some(key)) = (&self.url, &self.api_key_env) => {
                format!("{name} has no API key: set {key}")
            }
            _ if self.program.is_file() => {
                format!("{name} cannot run: {program} is not executable (chmod +x it)")
            }
            _ if self.program.is_absolute() => format!("{name} cannot run: there is no {program}"),
            Some(how) => format!(
                "{name} is not installed: `{program}` is not on PATH (install it with `{how}`)"
            ),
            None => format!("{name} is not installed: `{program}` is not on PATH"),
        }
    }

    /// Whether it can read files and run commands.
    pub fn has_tools(&self) -> bool {
        self.url.is_none()
    }

    /// The variable that gives it an API key, if that is set.
    pub fn key_in_use(&self) -> Option<&str> {
        let is_inherited = |name: &String| {
            !self.unset_env.contains(name)
                && std::env::var_os(name).is_some_and(|key| !key.is_empty())
        };
        self.api_key_env
            .as_ref()
            .filter(|name| self.env.contains_key(*name) || is_inherited(name))
            .map(String::as_str)
    }

    pub fn price(&self, model: &Model, usage: Usage) -> Option<f64> {
        let Prices {
            input,
            output,
            models,
        } = &self.prices;
        let general = input.or(*output).map(|_| Price {
            input: input.unwrap_or(0.0),
            output: output.unwrap_or(0.0),
        });
        let price = model
            .name
            .as_ref()
            .and_then(|name| models.get(name).copied())
            .or(general)?;
        let has_tokens = usage.input_tokens > 0 || usage.output_tokens > 0;
        has_tokens.then(|| {
            (usage.input_tokens as f64 * price.input + usage.output_tokens as f64 * price.output)
                / 1e6
        })
    }

    pub(super) fn is_router(&self) -> bool {
        self.url.is_some() || matches!(self.format, Format::Opencode | Format::Pi)
    }

    pub fn can_resume(&self) -> bool {
        self.format == Format::Acp || !self.groups.resume.is_empty()
    }

    pub fn lineage(&self, model: &Model) -> String {
        let is_router = self.is_router();
        let routed = model
            .name
            .as_deref()
            .filter(|_| is_router)
            .and_then(|name| name.rsplit('/').nth(1));
        let vendor = self.lineage.as_deref().or(routed).unwrap_or(&self.name);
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
