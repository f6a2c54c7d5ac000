//! A compiled template.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use handlebars::{Context, Handlebars, RenderContext, RenderErrorReason, Renderable};
use serde_json::Value;

use super::helpers::{self, NeedsFile};
use super::reference::Reference;
use super::rewrite;
use super::simple::Simple;
use crate::workflow::diagnostic::Diagnostics;
use crate::workflow::source::{Files, Place};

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
        let template = match self {
            Self::Plain(text) => return Ok(text.clone()),
            Self::Simple(simple) => return Ok(simple.render(data)),
            Self::Tagged(template) => template,
        };
        let mut data = data.clone();
        if !files.is_empty() {
            data[helpers::FILES] = files.iter().map(|(path, text)| (path.clone(), text.clone())).collect();
        }
        template.renders(&REGISTRY, &Context::from(data), &mut RenderContext::new(None)).map_err(|error| {
            match error.reason() {
                RenderErrorReason::NestedError(nested) if let Some(NeedsFile(path)) = nested.downcast_ref() => {
                    RenderError::NeedsFile(path.clone())
                }
                reason => RenderError::Failed(reason.to_string()),
            }
        })
    }

    /// Renders where there is no worktree to read from.
    pub fn render_without_files(&self, data: &Value) -> Result<String, String> {
        self.render(data, &WorktreeFiles::new()).map_err(|error| match error {
            RenderError::NeedsFile(path) => format!("`{{{{file}}}}` cannot read {path} here, outside any worktree"),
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
