//! Generates the JSON Schema of a type that files are loaded into.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use jsonschema::Validator;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// A schema, with the validator that was built from it.
pub struct CompiledSchema {
    pub schema: Value,
    pub validator: Validator,
}

thread_local! {
    static COMPILED: RefCell<HashMap<TypeId, Rc<CompiledSchema>>> = RefCell::default();
}

/// The schema of `T` and its validator. They are built once, since that takes longer than checking
/// a file, and a workflow may call many others.
pub fn compiled<T: JsonSchema + 'static>() -> Rc<CompiledSchema> {
    let compile = || {
        let schema = of::<T>();
        let validator = jsonschema::draft7::new(&schema).expect("generated schemas are valid");
        Rc::new(CompiledSchema { schema, validator })
    };
    COMPILED.with_borrow_mut(|all| all.entry(TypeId::of::<T>()).or_insert_with(compile).clone())
}

/// The schema that a file must match to be loaded as a `T`.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings
        .transforms
        .insert(0, Box::new(RecursiveTransform(simplify)));
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

fn simplify(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    forbid_null(keywords);
    // schemars gives Rust's number types a `format`, such as `uint32`, that is not a standard one.
    if keywords.get("format").is_some_and(Value::is_string) {
        keywords.shift_remove("format");
    }
}

/// Removes the null that schemars allows for every `Option`.
///
/// An optional key may be left out, but not set to null. Also, an `anyOf` with null as one of its
/// alternatives would hide the precise errors of the other.
fn forbid_null(keywords: &mut Map<String, Value>) {
    if let Some(Value::Array(alternatives)) = keywords.get("anyOf")
        && let [Value::Object(first), second] = alternatives.clone().as_slice()
        && second["type"] == "null"
    {
        keywords.shift_remove("anyOf");
        for (keyword, value) in first {
            keywords.entry(keyword).or_insert_with(|| value.clone());
        }
    }
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            keywords["type"] = only.clone();
        }
    }
    if let Some(Value::Array(options)) = keywords.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    if keywords.get("default").is_some_and(Value::is_null) {
        keywords.shift_remove("default");
    }
}
