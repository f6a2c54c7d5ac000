//! Turns other tools' files into workflows. What has no equivalent is named in a warning.
//!
//! Each tool's module reads its file through [`Fields`], and builds the workflow as JSON. It may
//! leave a key null or an empty list, since those are removed before the YAML is written.

mod chorus;
mod fields;
mod gsd;
mod oompa;
mod values;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use serde_json::{Map, Value};

use crate::base::text;
use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::node::{At, Kind};
use crate::loading::source::{Place, Source, Span};
use crate::loading::syntax;
use fields::Fields;

/// Converts another tool's file to the YAML text of a workflow.
pub fn convert(
    source: &Rc<Source>,
    project: &Path,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let root = syntax::parse(source, diagnostics)?;
    let at = At::root(source, &root);
    let Some(tool) = Tool::recognise(at) else {
        report_unknown_format(at, diagnostics);
        return None;
    };
    // Every `Fields` reports when it is dropped, so they all share the diagnostics.
    let shared_diagnostics = RefCell::new(std::mem::take(diagnostics));
    let workflow = tool.convert(&Fields::new(at, &shared_diagnostics), project);
    *diagnostics = shared_diagnostics.into_inner();

    let yaml = serde_yaml::to_string(&without_empty_keys(workflow)).ok()?;
    let file_name = file_name_on_one_line(&source.path);
    let tool_name = tool.name();
    Some(format!(
        "# Imported from {file_name}, a file of {tool_name}'s.\n{yaml}"
    ))
}

/// A tool whose files flow can import.
#[derive(Clone, Copy)]
enum Tool {
    Oompa,
    Chorus,
    Gsd,
}

impl Tool {
    /// Tells the tool from the list that its files have at the top level.
    fn recognise(root: At) -> Option<Self> {
        let has_list = |key| {
            root.get(key)
                .is_some_and(|at| matches!(&at.node.kind, Kind::List(items) if !items.is_empty()))
        };
        if has_list("workers") {
            Some(Self::Oompa)
        } else if has_list("phases") {
            Some(Self::Chorus)
        } else if has_list("steps") {
            Some(Self::Gsd)
        } else {
            None
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Oompa => "oompa",
            Self::Chorus => "chorus",
            Self::Gsd => "gsd-2",
        }
    }

    fn convert(self, root: &Fields, project: &Path) -> Value {
        match self {
            Self::Oompa => oompa::convert(root, project),
            Self::Chorus => chorus::convert(root),
            Self::Gsd => gsd::convert(root),
        }
    }
}

fn report_unknown_format(root: At, diagnostics: &mut Diagnostics) {
    let has_map_of_phases = root.get("phases").is_some_and(|at| at.node.map().is_some());
    let help = if has_map_of_phases {
        "it looks like a flow workflow already: try `flow validate`"
    } else {
        "an oompa config has a list of `workers`, a chorus template of `phases`, \
         and a gsd-2 workflow of `steps`"
    };
    let start_of_file = Place {
        source: root.source.clone(),
        span: Span::default(),
    };
    let message = "this is no file that flow can import";
    diagnostics
        .error(Code::InvalidValue, start_of_file, message)
        .help(help);
}

/// The file's name with nothing in it that could end a YAML comment.
fn file_name_on_one_line(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    text::headline(&name, 200).replace(['\u{2028}', '\u{2029}'], " ")
}

/// Removes, at any depth, each key whose value is null or an empty list.
fn without_empty_keys(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (key, value) in fields {
                let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
                if !is_empty {
                    kept.insert(key, without_empty_keys(value));
                }
            }
            Value::Object(kept)
        }
        Value::Array(items) => items.into_iter().map(without_empty_keys).collect(),
        other => other,
    }
}
