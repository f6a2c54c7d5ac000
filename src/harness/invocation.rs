//! Turns a harness and one turn of a conversation into a command line.

use std::borrow::Cow;
use std::path::Path;

use serde_json::json;

use super::definition::{ArgTemplate, Harness};
use crate::model::{Access, Format, Model};

/// The longest prompt that is passed as an argument. Linux allows 128 KiB in one.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// One turn of a conversation: the values that a harness's templates can use.
pub struct InvocationInputs<'a> {
    pub model: &'a Model,
    pub access: Access,
    /// Whether the folder holds work that must not configure the agent.
    pub is_guarded: bool,
    /// Whether flow's sandbox confines the agent.
    pub is_sandboxed: bool,
    pub session: Option<&'a str>,
    pub prompt: &'a str,
    /// A file that holds the prompt.
    pub prompt_file: &'a Path,
    /// The folder in which the agent works.
    pub dir: &'a Path,
    /// The folder that holds the harness's `files`.
    pub files: &'a Path,
    /// The file that the agent writes its answer to. It is set only in tmux.
    pub answer_file: Option<&'a Path>,
}

/// The arguments and environment with which a harness's program is started.
#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub prompt_on_stdin: bool,
}

impl Harness {
    /// The prompt as this harness must be given it.
    pub fn escape_prompt<'a>(&self, prompt: &'a str) -> Cow<'a, str> {
        // The CLIs read a leading slash as one of their own commands, and never ask the model.
        if self.format != Format::Text && self.has_tools() && prompt.starts_with('/') {
            format!(" {prompt}").into()
        } else {
            prompt.into()
        }
    }

    /// Whether a conversation keeps the access that it began with, whatever later turns ask for.
    pub fn keeps_first_access(&self) -> bool {
        self.format == Format::Kimi
    }

    /// Renders the harness's arguments and environment for a turn.
    pub fn invocation(&self, turn: &InvocationInputs) -> Result<Invocation, String> {
        let grouped_args = self.grouped_args(turn);
        let prompt_on_stdin = !(self.first_args.iter().any(|arg| arg.has_prompt)
            || grouped_args.iter().any(|arg| arg.has_prompt)
            || self.env.values().any(|value| value.has_prompt));
        let prompt = if prompt_on_stdin {
            String::new()
        } else {
            prompt_as_argument(turn)
        };
        let data = json!({
            "model": turn.model.name,
            "effort": turn.model.effort,
            "access": turn.access,
            "guarded": turn.is_guarded,
            "sandboxed": turn.is_sandboxed,
            "session": turn.session,
            "prompt": prompt,
            "prompt_file": turn.prompt_file.to_string_lossy(),
            "answer_file": turn.answer_file.map(Path::to_string_lossy),
            "dir": turn.dir.to_string_lossy(),
            "files": turn.files.to_string_lossy(),
        });
        let mut args = Vec::new();
        // An empty argument of `command` stays, so that `--model {{model}}` cannot swallow a flag.
        for arg in &self.first_args {
            args.push(arg.template.render_without_files(&data)?);
        }
        for arg in grouped_args {
            let arg = arg.template.render_without_files(&data)?;
            if !arg.is_empty() {
                args.push(arg);
            }
        }
        let mut env = Vec::new();
        for (name, value) in &self.env {
            let value = value.template.render_without_files(&data)?;
            if !value.is_empty() {
                env.push((name.clone(), value));
            }
        }
        Ok(Invocation {
            args,
            env,
            prompt_on_stdin,
        })
    }

    /// Lets the sandbox go by the variables that the definition has now. That is only for one which
    /// no workflow has changed, since a workflow must not widen the sandbox.
    pub(super) fn let_sandbox_use_variables(&mut self) {
        self.sandbox.env.0.extend(self.api_key_env.clone());
        let fixed_values = self.env.iter().filter_map(|(name, value)| {
            let text = value.template.render_without_files(&json!({})).ok()?;
            Some((name.clone(), text))
        });
        self.users_variables = fixed_values.collect();
    }

    /// The arguments of each group that applies to a turn, in order.
    fn grouped_args(&self, turn: &InvocationInputs) -> Vec<&ArgTemplate> {
        let groups = match turn.answer_file {
            Some(_) => &self.interactive.groups,
            None => &self.groups,
        };
        let mut args = Vec::from_iter(&groups.always);
        if turn.model.name.is_some() {
            args.extend(&groups.model);
        }
        if turn.model.effort.is_some() {
            args.extend(&groups.effort);
        }
        args.extend(match turn.access {
            Access::Read => &groups.read,
            Access::Write => &groups.write,
            Access::Full => &groups.full,
        });
        args.extend(match turn.session {
            Some(_) => &groups.resume,
            None => &groups.fresh,
        });
        args.extend(&groups.last);
        args
    }
}

/// The prompt in a form that an argument can hold. If need be, that only points to its file.
fn prompt_as_argument(turn: &InvocationInputs) -> String {
    let prompt = turn.prompt;
    if prompt.len() > MAX_ARGUMENT_BYTES || prompt.contains('\0') {
        crate::prompts::by_file(&turn.prompt_file.to_string_lossy())
    } else if prompt.starts_with('-') {
        // The space keeps the prompt from being read as a flag.
        format!(" {prompt}")
    } else {
        prompt.to_owned()
    }
}
