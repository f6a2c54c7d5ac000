//! Turns other tools' files into workflows. What has no equivalent is named in a warning.

mod chorus;
mod fields;
mod gsd;
mod oompa;
mod oompa_prompts;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::node::{At, Kind};
use crate::workflow::source::{Place, Source, Span};
use crate::workflow::syntax;
use fields::Fields;

/// The workflow as YAML.
pub fn convert(
    source: &Rc<Source>,
    project: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let root = syntax::parse(source, diagnostics)?;
    let (at, notes) = (At::root(source, &root), RefCell::new(diagnostics));
    let has_list = |key| {
        at.get(key)
            .is_some_and(|list| matches!(&list.node.kind, Kind::List(items) if !items.is_empty()))
    };
    let (tool, workflow) = match () {
        () if has_list("workers") => ("oompa", oompa::convert(&Fields::of(at, &notes), project)),
        () if has_list("phases") => ("chorus", chorus::convert(&Fields::of(at, &notes))),
        () if has_list("steps") => ("gsd-2", gsd::convert(&Fields::of(at, &notes))),
        () => {
            let help = match at.get("phases").and_then(|phases| phases.node.map()) {
                Some(_) => "it looks like a flow workflow already: try `flow validate`",
                None => {
                    "an oompa config has a list of `workers`, a chorus template of `phases`, and a gsd-2 workflow of `steps`"
                }
            };
            let start = Place {
                source: source.clone(),
                span: Span::default(),
            };
            notes
                .borrow_mut()
                .error(
                    Code::InvalidValue,
                    start,
                    "this is no file that flow can import",
                )
                .help(help);
            return None;
        }
    };
    let yaml = serde_yaml::to_string(&pruned(workflow)).ok()?;
    let name = crate::text::headline(
        &source
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
        200,
    )
    .replace(['\u{2028}', '\u{2029}'], " ");
    Some(format!(
        "# Imported from {name}, a file of {tool}'s.\n{yaml}"
    ))
}

/// Without the keys that say nothing.
fn pruned(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, pruned(value)));
            Value::Object(
                fields
                    .filter(|(_, value)| {
                        !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
                    })
                    .collect(),
            )
        }
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        other => other,
    }
}

/// One model by itself, and several as a list.
fn chain(models: impl IntoIterator<Item = String>) -> Value {
    let models: indexmap::IndexSet<_> = models.into_iter().collect();
    if models.len() == 1 {
        models.into_iter().collect::<String>().into()
    } else {
        models.into_iter().collect()
    }
}

/// Text that stays as it is in a template.
fn literal(text: &str) -> String {
    text.replace("{{", "\\{{")
}

/// As near to `name` as an id can be.
fn id_of(name: &str) -> String {
    let id = name.replace(
        |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character),
        "_",
    );
    if id.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        id
    } else {
        format!("_{id}")
    }
}

/// serde_yaml writes a block only of text whose lines do not end in spaces.
fn paragraphs(parts: impl IntoIterator<Item = String>) -> Option<String> {
    let tidy = |part: String| {
        part.trim_matches('\n')
            .lines()
            .map(str::trim_end)
            .collect::<Vec<_>>()
            .join("\n")
    };
    let text = parts
        .into_iter()
        .map(tidy)
        .filter(|part| !part.trim().is_empty())
        .collect::<Vec<_>>()
        .join("\n\n");
    (!text.is_empty()).then(|| {
        if text.contains('\n') {
            text + "\n"
        } else {
            text
        }
    })
}
