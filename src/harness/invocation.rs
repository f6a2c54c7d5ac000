//! Turns a harness and one turn of a conversation into a command line.

use std::borrow::Cow;
use std::path::Path;

use serde_json::json;

use super::definition::{Harness, Word};
use super::model::Model;
use crate::workflow::agent::Access;
use crate::workflow::harness::Format;

/// Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100_000;

pub struct Turn<'a> {
    pub model: &'a Model,
    pub access: Access,
    pub session: Option<&'a str>,
    pub prompt: &'a str,
    /// Holds the prompt.
    pub prompt_file: &'a Path,
    pub dir: &'a Path,
    /// Holds the harness's `files`.
    pub files: &'a Path,
    /// Where the answer goes, in tmux only.
    pub answer_file: Option<&'a Path>,
}

#[derive(Debug, Default)]
pub struct Invocation {
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub prompt_on_stdin: bool,
}

impl Harness {
    /// The prompt as this harness must be given it.
    pub fn guard_prompt<'a>(&self, prompt: &'a str) -> Cow<'a, str> {
        // The CLIs take a leading slash for one of their own commands, and then never ask the model.
        if self.format != Format::Text && self.has_tools() && prompt.starts_with('/') {
            format!(" {prompt}").into()
        } else {
            prompt.into()
        }
    }

    /// Whether a conversation keeps the access that it began with, whatever later turns ask for.
    pub fn fixes_access(&self) -> bool {
        self.format == Format::Kimi
    }

    pub fn invocation(&self, turn: &Turn) -> Result<Invocation, String> {
        let groups = if turn.answer_file.is_some() {
            &self.interactive.groups
        } else {
            &self.groups
        };
        let when = |applies: bool, group| if applies { group } else { &[][..] };
        let words: Vec<&Word> = [
            &self.first_args[..],
            &groups.always,
            when(turn.model.name.is_some(), &groups.model),
            when(turn.model.effort.is_some(), &groups.effort),
            match turn.access {
                Access::Read => &groups.read,
                Access::Write => &groups.write,
                Access::Full => &groups.full,
            },
            if turn.session.is_some() {
                &groups.resume
            } else {
                &groups.fresh
            },
            &groups.last,
        ]
        .into_iter()
        .flatten()
        .collect();
        let prompt_on_stdin = !words
            .iter()
            .copied()
            .chain(self.env.values())
            .any(|word| word.carries_prompt);
        let prompt = match turn.prompt {
            _ if prompt_on_stdin => String::new(),
            long if long.len() > MAX_ARGUMENT_BYTES || long.contains('\0') => {
                crate::prompts::by_file(&turn.prompt_file.to_string_lossy())
            }
            // Otherwise it would be read as a flag.
            dashed if dashed.starts_with('-') => format!(" {dashed}"),
            prompt => prompt.to_owned(),
        };
        let data = json!({
            "model": turn.model.name,
            "effort": turn.model.effort,
            "access": turn.access,
            "session": turn.session,
            "prompt": prompt,
            "prompt_file": turn.prompt_file.to_string_lossy(),
            "answer_file": turn.answer_file.map(Path::to_string_lossy),
            "dir": turn.dir.to_string_lossy(),
            "files": turn.files.to_string_lossy(),
        });
        let mut invocation = Invocation {
            args: Vec::new(),
            env: Vec::new(),
            prompt_on_stdin,
        };
        for (index, word) in words.into_iter().enumerate() {
            let text = word.template.render_without_files(&data)?;
            // In `command`, an empty word keeps its place, so that `--model {{model}}` cannot swallow the next flag.
            if !text.is_empty() || index < self.first_args.len() {
                invocation.args.push(text);
            }
        }
        for (name, word) in &self.env {
            let value = word.template.render_without_files(&data)?;
            invocation
                .env
                .extend((!value.is_empty()).then(|| (name.clone(), value)));
        }
        Ok(invocation)
    }
}
