//! A compiled template.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use handlebars::{Context, Handlebars, Output, RenderContext, RenderErrorReason, Renderable};
use serde_json::Value;

use super::allowance::{Allowance, EXCEEDED, MOST_GROWTH_BYTES};
use super::helpers::{self, NeedsFile};
use super::reference::Reference;
use super::rewrite;
use super::simple::Simple;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::files::Files;
use crate::workflow::source::Place;

static REGISTRY: LazyLock<Handlebars> = LazyLock::new(helpers::registry);

/// The texts that `{{file "path"}}` may give, by path.
pub type WorktreeFiles = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub enum Template {
    Plain(String),
    Simple(Simple),
    Tagged(Box<handlebars::Template>),
}

#[derive(Debug)]
pub enum RenderError {
    /// Reading is the caller's business: it adds the file and renders again.
    NeedsFile(String),
    Failed(String),
}

/// What has been rendered so far.
struct Page {
    text: String,
    allowance: Allowance,
}

impl Output for Page {
    fn write(&mut self, piece: &str) -> std::io::Result<()> {
        if (self.text.len() + piece.len()) as u64 > MOST_GROWTH_BYTES || self.allowance.is_spent() {
            return Err(std::io::Error::other(EXCEEDED));
        }
        self.text += piece;
        Ok(())
    }
}

impl Template {
    /// Parses `text`, written at `place`, and brings in the files that it includes.
    pub fn compile(
        text: &str,
        place: &Place,
        files: &mut Files,
        diagnostics: &mut Diagnostics,
    ) -> (Self, Vec<Reference>) {
        if !text.contains("{{") {
            return (Self::Plain(text.to_owned()), Vec::new());
        }
        if let Some((simple, references)) = Simple::parse(text, place) {
            return (Self::Simple(simple), references);
        }
        let (template, references) = rewrite::compile(text, place, files, diagnostics);
        (Self::Tagged(Box::new(template)), references)
    }

    pub fn render(&self, data: &Value, files: &WorktreeFiles) -> Result<String, RenderError> {
        let mut page = Page {
            text: String::new(),
            allowance: Allowance::new(),
        };
        let rendered = match self {
            Self::Plain(text) => return Ok(text.clone()),
            Self::Simple(simple) => simple
                .pieces(data)
                .try_for_each(|piece| page.write(&piece))
                .map_err(Into::into),
            Self::Tagged(template) => {
                let mut data = data.clone();
                if !files.is_empty() {
                    data[helpers::FILES] = files
                        .iter()
                        .map(|(path, text)| (path.clone(), text.clone()))
                        .collect();
                }
                template.render(
                    &REGISTRY,
                    &Context::from(data),
                    &mut RenderContext::new(None),
                    &mut page,
                )
            }
        };
        let Err(error) = rendered else {
            return Ok(page.text);
        };
        Err(match error.reason() {
            RenderErrorReason::NestedError(nested)
                if let Some(NeedsFile(path)) = nested.downcast_ref() =>
            {
                RenderError::NeedsFile(path.clone())
            }
            RenderErrorReason::IOError(refusal) => RenderError::Failed(refusal.to_string()),
            reason => RenderError::Failed(reason.to_string()),
        })
    }

    /// Renders where there is no worktree to read from.
    pub fn render_without_files(&self, data: &Value) -> Result<String, String> {
        self.render(data, &WorktreeFiles::new())
            .map_err(|error| match error {
                RenderError::NeedsFile(path) => {
                    format!("`{{{{file}}}}` cannot read {path} here, outside any worktree")
                }
                RenderError::Failed(why) => why,
            })
    }
}

/// A value as text: a string as it is, null as nothing, anything else as JSON.
pub fn show(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => Cow::Borrowed(""),
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}
