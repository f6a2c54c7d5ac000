//! The JSON Schemas generated from the language's types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::actions;
use super::root::Workflow;

/// The schema that files are loaded with.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings
        .transforms
        .insert(0, Box::new(RecursiveTransform(drop_null_arms)));
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// The schema for editors. It adds the rules on actions, which `validate` applies itself to give better messages.
pub fn for_editors() -> Value {
    let mut schema = of::<Workflow>();
    schema["definitions"]["Phase"]["allOf"] = actions::schema_rules().into();
    schema
}

/// An optional key may be left out, but not set to null; and a null arm would hide precise errors in an `anyOf`.
fn drop_null_arms(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    if let Some(Value::Array(arms)) = schema.get("anyOf")
        && let [Value::Object(real), null] = arms.clone().as_slice()
        && null["type"] == "null"
    {
        schema.shift_remove("anyOf");
        for (keyword, value) in real {
            schema.entry(keyword).or_insert_with(|| value.clone());
        }
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            schema["type"] = only.clone();
        }
    }
    if let Some(Value::Array(options)) = schema.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    if schema.get("format").is_some_and(Value::is_string) {
        schema.shift_remove("format");
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
}
