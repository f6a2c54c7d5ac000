//! Loads a file into a Rust type, checking it against that type's schema.
//!
//! Whatever the schema refuses is reported and taken out, so that the rest of the file can still be
//! checked in the same pass.

use std::rc::Rc;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::diagnostic::{Code, Diagnostics};
use super::node::{At, Kind, Node};
use super::schema::CompiledSchema;
use super::source::Source;
use super::{schema, syntax, violations};

/// A loaded file: its typed value, and the tree that gives the position of each part of that.
pub struct Document<T> {
    pub value: T,
    source: Rc<Source>,
    root: Node,
}

impl<T: DeserializeOwned + JsonSchema + 'static> Document<T> {
    /// Loads as much of a file as is valid, and reports the rest. Returns `None` if nothing of it
    /// can be used.
    pub fn load(source: Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let mut root = syntax::parse(&source, diagnostics)?;
        // YAML reads an empty file as null.
        if matches!(root.kind, Kind::Null) {
            root.kind = Kind::Map(Box::default());
        }
        let json = repair_until_valid(&mut root, &schema::compiled::<T>(), &source, diagnostics)?;
        match T::deserialize(&json) {
            Ok(value) => Some(Self {
                value,
                source,
                root,
            }),
            Err(error) => {
                let place = At::root(&source, &root).place();
                diagnostics.error(Code::InvalidValue, place, error.to_string());
                None
            }
        }
    }
}

impl<T> Document<T> {
    /// A cursor at the root of the document.
    pub fn at(&self) -> At<'_> {
        At::root(&self.source, &self.root)
    }
}

/// Reports what the schema refuses and repairs it, until the tree is valid. Returns the tree as
/// JSON, or `None` if the schema refuses the root itself.
fn repair_until_valid(
    root: &mut Node,
    compiled: &CompiledSchema,
    source: &Rc<Source>,
    diagnostics: &mut Diagnostics,
) -> Option<Value> {
    let CompiledSchema { schema, validator } = compiled;
    loop {
        let json = root.to_json();
        let mut errors: Vec<ValidationError> = validator.iter_errors(&json).collect();
        if errors.is_empty() {
            return Some(json);
        }
        // A missing key is often just misspelt, so it is reported only once all else is repaired.
        if !errors.iter().all(is_missing_key) {
            errors.retain(|error| !is_missing_key(error));
        }
        let mut repairs = Vec::new();
        for error in &errors {
            let at = At::root(source, root);
            repairs.extend(violations::report(error, schema, at, diagnostics));
        }
        for repair in repairs {
            repair.apply(root).ok()?;
        }
    }
}

fn is_missing_key(error: &ValidationError) -> bool {
    matches!(error.kind(), ValidationErrorKind::Required { .. })
}

/// Splits a JSON pointer, such as `/phases/a/needs/0`, into its keys and indexes.
pub fn steps(pointer: &str) -> Vec<String> {
    pointer
        .split('/')
        .skip(1)
        .map(|segment| segment.replace("~1", "/").replace("~0", "~"))
        .collect()
}
