//! Renders templates before a run, with a placeholder such as `<phases.plan.output>` for unknown
//! data.

use serde_json::{Map, Value, json};

use crate::language::plan::{Bound, Callee};
use crate::template::{RenderError, Segment, Template, WorktreeFiles};

/// Renders a template from the data that is known. If it cannot be rendered, the text says why.
pub(super) fn render(template: &Bound<Template>, known: &Value) -> String {
    let data = with_placeholders(template, known);
    let mut files = WorktreeFiles::new();
    loop {
        match template.code.render(&data, &files) {
            Ok(text) => return text,
            Err(RenderError::NeedsFile(path)) => {
                let placeholder = format!("<the file {path}>");
                files.insert(path, placeholder);
            }
            Err(RenderError::Failed(why)) => return format!("<cannot be shown yet: {why}>"),
        }
    }
}

/// The data that the phases of a called workflow read, given the data of the phase that `uses` it.
pub(super) fn data_for_callee(callee: &Callee, caller_data: &Value) -> Value {
    let mut inputs = Map::new();
    for (name, input) in &callee.inputs {
        inputs.insert(name.clone(), input.default.clone().unwrap_or_default());
    }
    for (name, argument) in &callee.arguments {
        let value = argument.value(&mut |template| {
            let text = render(template, caller_data);
            Ok((text, with_placeholders(template, caller_data)))
        });
        if let Ok(value) = value
            && !value.is_null()
        {
            inputs.insert(name.clone(), value);
        }
    }
    json!({ "inputs": inputs, "run": caller_data["run"], "phases": {} })
}

/// The known data, with a placeholder at each path that the template reads and only a run can fill.
fn with_placeholders(template: &Bound<Template>, known: &Value) -> Value {
    let mut data = known.clone();
    for path in &template.uses.paths {
        if let Some(Segment::Field(root)) = path.first()
            && (root == "phases" || known.get(root).is_none())
        {
            insert_placeholder(&mut data, path, "");
        }
    }
    data
}

/// Puts a placeholder at `path` below `value`, unless a longer path has already put one below that.
///
/// `name` is the path that led to `value`, as the placeholder will show it.
fn insert_placeholder(value: &mut Value, path: &[Segment], name: &str) {
    match path.split_first() {
        None if value.is_null() => *value = format!("<{}>", name.trim_start_matches('.')).into(),
        None => {}
        Some((Segment::Field(field), rest)) => {
            if !value.is_object() {
                *value = Map::new().into();
            }
            insert_placeholder(&mut value[field], rest, &format!("{name}.{field}"));
        }
        Some((Segment::Element, rest)) => {
            if value.get(0).is_none() {
                *value = json!([null]);
            }
            insert_placeholder(&mut value[0], rest, &format!("{name}[…]"));
        }
    }
}
