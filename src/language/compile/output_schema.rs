//! Compiles `output_schema`.

use jsonschema::ValidationError;
use serde_json::Value;

use super::Compiler;
use crate::base::text;
use crate::language::plan::OutputSchema;
use crate::loading::diagnostic::Code;
use crate::loading::document::steps;
use crate::loading::help::Help;
use crate::loading::node::At;

/// The keywords of JSON Schema that do not start with `$`, separated by spaces.
const KEYWORDS: &str = "type enum const properties required items additionalProperties \
    patternProperties propertyNames minProperties maxProperties prefixItems additionalItems \
    minItems maxItems uniqueItems contains minContains maxContains minLength maxLength pattern \
    format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf allOf anyOf oneOf not if \
    then else dependencies dependentRequired dependentSchemas unevaluatedProperties \
    unevaluatedItems definitions title description default examples deprecated readOnly writeOnly \
    contentEncoding contentMediaType contentSchema";

const TYPES: [&str; 7] = [
    "string", "integer", "number", "boolean", "array", "object", "null",
];

impl Compiler<'_> {
    /// Compiles a phase's `output_schema`. None if it is absent or wrong.
    pub(super) fn output_schema(&mut self, schema: Option<&Value>, at: At) -> Option<OutputSchema> {
        let schema = schema?;
        self.warn_of_unknown_keywords(at);
        match jsonschema::validator_for(schema) {
            Ok(validator) => Some(OutputSchema {
                schema: schema.clone(),
                validator: validator.into(),
            }),
            Err(error) => {
                self.report_invalid_schema(&error, at);
                None
            }
        }
    }

    /// Warns of unknown keywords. JSON Schema ignores them, so a typing mistake would otherwise let
    /// any output pass.
    fn warn_of_unknown_keywords(&mut self, schema: At) {
        for key in schema.keys() {
            let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == key);
            if is_keyword || key.starts_with('$') || key.starts_with("x-") {
                continue;
            }
            let message = format!("`{key}` means nothing in a JSON Schema");
            let help = match text::closest(key, KEYWORDS.split(' ')) {
                Some(keyword) => Help::did_you_mean(key, keyword),
                None => "a field belongs under `properties`".into(),
            };
            self.diagnostics
                .error(Code::UnknownKey, schema.key(key).key_place(), message)
                .help(help)
                .as_warning();
        }
        if let Some(properties) = schema.get("properties") {
            for name in properties.keys() {
                self.warn_of_unknown_keywords(properties.key(name));
            }
        }
        if let Some(items) = schema.get("items") {
            self.warn_of_unknown_keywords(items);
        }
    }

    fn report_invalid_schema(&mut self, error: &ValidationError, schema: At) {
        let path = steps(error.instance_path().as_str());
        let mut at = schema;
        for step in &path {
            at = at.step(step);
        }
        let help = if path.last().is_some_and(|key| key == "type") {
            Help::for_name(&at.spelling(), TYPES)
        } else {
            "write it as in { type: object, properties: { count: { type: integer } } }".into()
        };
        let message = format!(
            "`output_schema` is not a valid JSON Schema: {}",
            text::headline(&error.to_string(), 200)
        );
        self.diagnostics
            .error(Code::InvalidValue, at.place(), message)
            .help(help);
    }
}
