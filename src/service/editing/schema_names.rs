//! The keys and the fixed words that a file's schema allows at the cursor.

use serde_json::Value;

use super::cursor::Reading;
use crate::language::compile::{CURSOR_WORD, Name, NameKind};
use crate::language::workflow::project::ProjectFile;
use crate::language::workflow::root::Workflow;
use crate::loading::node::Kind;
use crate::loading::schema::compiled;
use crate::service::project::FileKind;
use crate::service::testing::Suite;

pub fn names(kind: FileKind, reading: &Reading) -> Vec<Name> {
    if reading.scalar != CURSOR_WORD {
        return Vec::new();
    }
    let compiled = match kind {
        FileKind::Workflow => compiled::<Workflow>(),
        FileKind::Tests => compiled::<Suite>(),
        FileKind::ProjectFile => compiled::<ProjectFile>(),
    };
    let rules = rules_at(&compiled.schema, reading).into_iter();
    if !reading.is_at_key {
        return rules.flat_map(fixed_words).collect();
    }
    let map = reading.at();
    let is_missing = |key: &Name| map.get(&key.label).is_none();
    rules.flat_map(keys).filter(is_missing).collect()
}

/// The parts of the schema that apply to the value or the map that has the cursor.
fn rules_at<'a>(schema: &'a Value, reading: &Reading) -> Vec<&'a Value> {
    let mut rules = with_nested_rules(schema, schema);
    let mut at = reading.root();
    for step in &reading.path {
        let child = |rule: &'a Value| match at.node.kind {
            Kind::List(_) => rule.get("items"),
            _ => rule["properties"]
                .get(step)
                .or(rule.get("additionalProperties")),
        };
        let children = rules.into_iter().filter_map(child);
        rules = children
            .flat_map(|it| with_nested_rules(schema, it))
            .collect();
        at = at.step(step);
    }
    rules
}

/// A rule, and all that it refers to or is made of.
fn with_nested_rules<'a>(schema: &'a Value, rule: &'a Value) -> Vec<&'a Value> {
    let reference = rule["$ref"].as_str();
    let referred = reference.and_then(|it| schema.pointer(it.trim_start_matches('#')));
    let lists = ["allOf", "anyOf", "oneOf"].map(|keyword| rule[keyword].as_array());
    let nested = lists
        .into_iter()
        .flatten()
        .flatten()
        .chain(referred)
        .chain(rule.get("then"));
    let nested = nested.flat_map(|it| with_nested_rules(schema, it));
    std::iter::once(rule).chain(nested).collect()
}

fn keys(rule: &Value) -> Vec<Name> {
    let properties = rule["properties"].as_object().into_iter().flatten();
    let key = |(key, rule): (&String, _)| described_by(rule, Name::new(key, NameKind::Key));
    properties.map(key).collect()
}

fn fixed_words(rule: &Value) -> Vec<Name> {
    let mut words = rule["enum"].as_array().cloned().unwrap_or_default();
    words.extend(rule.get("const").cloned());
    // Where `boolean` is not the first type, it is allowed only as a spelling of text.
    if words.is_empty() && (rule["type"] == "boolean" || rule["type"][0] == "boolean") {
        words = vec![true.into(), false.into()];
    }
    let name = |word| Name::new(&crate::base::text::show(word), NameKind::Value);
    words
        .iter()
        .map(|it| described_by(rule, name(it)))
        .collect()
}

fn described_by(rule: &Value, name: Name) -> Name {
    match rule["description"].as_str() {
        Some(description) => name.described(description),
        None => name,
    }
}
