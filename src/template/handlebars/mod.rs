//! Handlebars templates: compiling them, and rendering them within a limit on time and memory.

mod blocks;
mod cursor;
mod helpers;
mod includes;
mod parse;
mod rewrite;
mod simple;
pub mod tags;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use handlebars::{Context, Handlebars, Output, RenderContext, RenderErrorReason, Renderable};
use serde_json::Value;

use self::helpers::NeedsFile;
use self::simple::SimpleTemplate;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::files::Files;
use crate::loading::source::Place;
use crate::template::reference::Reference;
use crate::template::resource_limit::{MAX_MEMORY_GROWTH_BYTES, OVER_LIMIT_MESSAGE, ResourceLimit};

static REGISTRY: LazyLock<Handlebars> = LazyLock::new(helpers::registry);

/// The texts that `{{file "path"}}` may give, by path.
pub type WorktreeFiles = BTreeMap<String, String>;

/// A compiled template, in the cheapest form that can hold it.
#[derive(Clone, Debug)]
pub enum Template {
    /// Text with no tags.
    Plain(String),
    /// Text whose tags are all plain paths.
    Simple(SimpleTemplate),
    /// Any other text, as Handlebars parsed it and `rewrite` changed it.
    Full(Box<handlebars::Template>),
}

#[derive(Debug)]
pub enum RenderError {
    /// `{{file}}` named this path. The caller reads it into [`WorktreeFiles`], and renders again.
    NeedsFile(String),
    Failed(String),
}

impl RenderError {
    fn from_handlebars(error: handlebars::RenderError) -> Self {
        match error.reason() {
            RenderErrorReason::NestedError(nested)
                if let Some(NeedsFile(path)) = nested.downcast_ref() =>
            {
                Self::NeedsFile(path.clone())
            }
            RenderErrorReason::IOError(over_limit) => Self::Failed(over_limit.to_string()),
            reason => Self::Failed(reason.to_string()),
        }
    }
}

/// The text rendered so far. Writing to it fails once the rendering is over its limit.
struct LimitedOutput {
    text: String,
    limit: ResourceLimit,
}

impl Output for LimitedOutput {
    fn write(&mut self, piece: &str) -> std::io::Result<()> {
        let new_length = (self.text.len() + piece.len()) as u64;
        if new_length > MAX_MEMORY_GROWTH_BYTES || self.limit.is_exceeded() {
            return Err(std::io::Error::other(OVER_LIMIT_MESSAGE));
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
        if let Some((simple, references)) = SimpleTemplate::parse(text, place) {
            return (Self::Simple(simple), references);
        }
        let (template, references) = rewrite::compile(text, place, files, diagnostics);
        (Self::Full(Box::new(template)), references)
    }

    pub fn render(&self, data: &Value, files: &WorktreeFiles) -> Result<String, RenderError> {
        let mut output = LimitedOutput {
            text: String::new(),
            limit: ResourceLimit::start(),
        };
        match self {
            Self::Plain(text) => return Ok(text.clone()),
            Self::Simple(simple) => simple
                .render(data, &mut output)
                .map_err(|over_limit| RenderError::Failed(over_limit.to_string()))?,
            Self::Full(template) => {
                let context = Context::from(data_with_files(data, files));
                template
                    .render(
                        &REGISTRY,
                        &context,
                        &mut RenderContext::new(None),
                        &mut output,
                    )
                    .map_err(RenderError::from_handlebars)?;
            }
        }
        Ok(output.text)
    }

    /// Renders where there is no worktree for `{{file}}` to read from.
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

/// A copy of `data` that also holds the files, where the `file` helper looks for them.
fn data_with_files(data: &Value, files: &WorktreeFiles) -> Value {
    let mut data = data.clone();
    if !files.is_empty() {
        data[helpers::FILES_KEY] = files.clone().into_iter().collect();
    }
    data
}
