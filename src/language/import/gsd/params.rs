//! Translates a gsd-2 workflow's `{{param}}` placeholders, for templates and for shell scripts.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::language::import::values::{escape_tags, to_id};

/// Matches a placeholder, whose name it captures, or else any other `{{`.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*([\w-]+)\s*\}\}|\{\{").expect("the pattern is valid"));

/// Matches shell code after which a command begins.
static BEFORE_A_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|[;&|(\n!]|\b(if|then|else|do|while))\s*$").expect("the pattern is valid")
});

/// The workflow's `params`, each of which becomes an input.
#[derive(Default)]
pub struct Params {
    pub names: Vec<String>,
}

impl Params {
    /// The id of the input that a placeholder stands for, if it names a parameter.
    fn input_for(&self, placeholder: &Captures) -> Option<String> {
        let name = placeholder.get(1)?.as_str();
        let is_param = self.names.iter().any(|param| param == name);
        is_param.then(|| to_id(name))
    }

    /// Turns text into a template, in which each placeholder is a tag and other braces are escaped.
    pub fn to_template(&self, text: &str) -> String {
        let replace = |placeholder: &Captures| match self.input_for(placeholder) {
            Some(input) => input_tag(&input),
            None => escape_tags(&placeholder[0]),
        };
        PLACEHOLDER.replace_all(text, replace).into_owned()
    }

    /// Whether a placeholder stands where a command of the script begins. Its value is then meant
    /// as shell code, which a variable cannot hold.
    pub fn gives_a_command_of(&self, script: &str) -> bool {
        PLACEHOLDER.captures_iter(script).any(|placeholder| {
            let before = &script[..placeholder.get_match().start()];
            self.input_for(&placeholder).is_some() && BEFORE_A_COMMAND.is_match(before)
        })
    }

    /// Turns each placeholder in a script into a shell variable, and adds that variable to `env`.
    /// flow's scripts are never templated, so this is how an input reaches one.
    pub fn to_script(&self, script: &str, env: &mut Map<String, Value>) -> String {
        let replace = |placeholder: &Captures| {
            let Some(input) = self.input_for(placeholder) else {
                return placeholder[0].to_owned();
            };
            let variable = format!("PARAM_{}", input.to_uppercase().replace('-', "_"));
            env.insert(variable.clone(), input_tag(&input).into());
            if ends_in_single_quotes(&script[..placeholder.get_match().start()]) {
                // The shell expands nothing in single quotes, so they are closed and opened again.
                format!("'\"${variable}\"'")
            } else {
                format!("${{{variable}}}")
            }
        };
        PLACEHOLDER.replace_all(script, replace).into_owned()
    }
}

fn input_tag(input: &str) -> String {
    format!("{{{{inputs.{input}}}}}")
}

/// Whether a single quote is still open at the end of this start of a shell script.
fn ends_in_single_quotes(script: &str) -> bool {
    let mut open_quote = None;
    let mut characters = script.chars();
    while let Some(character) = characters.next() {
        if character == '\\' && open_quote != Some('\'') {
            let _escaped = characters.next();
        } else if open_quote == Some(character) {
            open_quote = None;
        } else if open_quote.is_none() && matches!(character, '"' | '\'') {
            open_quote = Some(character);
        }
    }
    open_quote == Some('\'')
}
