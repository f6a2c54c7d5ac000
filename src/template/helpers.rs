//! The helpers that flow adds to Handlebars.

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, Output, RenderContext, RenderError,
    RenderErrorReason, ScopedJson,
};
use serde_json::Value;

use super::render::show;

// No template can spell these names, so only the rewriter uses them.
pub const SHOW: &str = "<show>";
pub const FIND: &str = "<find>";
pub const FILES: &str = "<files>";

pub const BLOCKS: &[&str] = &["if", "unless", "each", "with", "raw"];
/// Inline helpers, with the least number of arguments that each takes.
pub const INLINE: &[(&str, usize)] = &[
    ("file", 1),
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

#[derive(Debug, thiserror::Error)]
#[error("the file {0} has not been read yet")]
pub struct NeedsFile(pub String);

pub fn registry() -> Handlebars<'static> {
    let mut registry = Handlebars::new();
    registry.register_escape_fn(handlebars::no_escape);
    registry.register_helper(SHOW, Box::new(write_value));
    registry.register_helper(FIND, Box::new(Find));
    registry.register_helper("file", Box::new(File));
    registry
}

fn write_value(
    helper: &Helper,
    _: &Handlebars,
    _: &Context,
    _: &mut RenderContext,
    out: &mut dyn Output,
) -> HelperResult {
    Ok(out.write(
        &helper
            .param(0)
            .map(|param| show(param.value()))
            .unwrap_or_default(),
    )?)
}

/// Looks a path up in the current element, or else in the root, so `inputs.x` works inside `{{#each}}`.
struct Find;

impl HelperDef for Find {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let mut params = helper.params().iter().map(|param| param.value());
        let this = params.next().unwrap_or(&Value::Null);
        let mut path = params.filter_map(Value::as_str).peekable();
        let is_local = path.peek().is_some_and(|first| step(this, first).is_some());
        let found = path.try_fold(if is_local { this } else { context.data() }, step);
        Ok(ScopedJson::Derived(found.cloned().unwrap_or_default()))
    }
}

fn step<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
    }
}

struct File;

impl HelperDef for File {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        context: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        let path = helper
            .param(0)
            .map(|param| show(param.value()))
            .unwrap_or_default();
        match context.data()[FILES].get(&*path) {
            Some(text) => Ok(ScopedJson::Derived(text.clone())),
            None => {
                Err(RenderErrorReason::NestedError(Box::new(NeedsFile(path.into_owned()))).into())
            }
        }
    }
}
