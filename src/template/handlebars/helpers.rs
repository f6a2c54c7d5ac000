//! The helpers that a template may use, and those that flow adds to Handlebars.

use std::borrow::Cow;

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderError,
    RenderErrorReason, ScopedJson, handlebars_helper,
};
use serde_json::Value;

use crate::base::text::{abridge, show};
use crate::template::reference::field_or_element;

// No template can spell these three names, so only flow's own code uses them.

/// The helper that writes a value: a string as it is, null as nothing, and anything else as JSON.
pub const WRITE_VALUE: &str = "<show>";
/// The name of the helper [`FindValue`].
pub const FIND_VALUE: &str = "<find>";
/// The key in a template's data that holds the texts for `{{file}}`, by path.
pub const FILES_KEY: &str = "<files>";

pub const BLOCK_HELPERS: &[&str] = &["if", "unless", "each", "with", "raw"];
/// The inline helpers, each with the least number of values that it takes.
pub const INLINE_HELPERS: &[(&str, usize)] = &[
    ("file", 1),
    ("abridge", 2),
    ("lookup", 2),
    ("len", 1),
    ("eq", 2),
    ("ne", 2),
    ("gt", 2),
    ("gte", 2),
    ("lt", 2),
    ("lte", 2),
    ("and", 2),
    ("or", 2),
    ("not", 1),
];

/// The error with which `{{file}}` stops a rendering, to ask for the file at this path.
#[derive(Debug, thiserror::Error)]
#[error("the file {0} has not been read yet")]
pub struct NeedsFile(pub String);

pub fn registry() -> Handlebars<'static> {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    registry.register_helper(WRITE_VALUE, Box::new(write_value));
    registry.register_helper(FIND_VALUE, Box::new(FindValue));
    registry.register_helper("file", Box::new(FileText));
    registry.register_helper("abridge", Box::new(Abridge));
    registry
}

handlebars_helper!(Abridge: |value: Json, bytes: u64| {
    abridge(&show(value), bytes as usize).into_owned()
});

fn first_value_as_text<'a>(helper: &'a Helper) -> Cow<'a, str> {
    match helper.param(0) {
        Some(param) => show(param.value()),
        None => Cow::Borrowed(""),
    }
}

fn write_value(
    helper: &Helper,
    _: &Handlebars,
    _: &Context,
    _: &mut RenderContext,
    output: &mut dyn Output,
) -> HelperResult {
    output.write(&first_value_as_text(helper))?;
    Ok(())
}

/// The helper that looks a path up in the current element, or else in the root of the data, so that
/// `inputs.x` works inside `{{#each}}`. It takes the element, and then each name of the path.
struct FindValue;

impl HelperDef for FindValue {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let mut values = helper.params().iter().map(|param| param.value());
        let this = values.next().unwrap_or(&Value::Null);
        let mut names = values.filter_map(Value::as_str).peekable();
        let is_in_this = names
            .peek()
            .is_some_and(|first| field_or_element(this, first).is_some());
        let start = if is_in_this { this } else { context.data() };
        let found = names.try_fold(start, field_or_element);
        Ok(ScopedJson::Derived(found.cloned().unwrap_or_default()))
    }
}

/// The helper `{{file "path"}}`. It reads no file itself, but fails with [`NeedsFile`].
struct FileText;

impl HelperDef for FileText {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let path = first_value_as_text(helper);
        let Some(text) = context.data()[FILES_KEY].get(&*path) else {
            let needs_file = NeedsFile(path.into_owned());
            return Err(RenderErrorReason::NestedError(Box::new(needs_file)).into());
        };
        Ok(ScopedJson::Derived(text.clone()))
    }
}
