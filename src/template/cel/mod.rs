//! CEL expressions: compiling them, and evaluating them within a limit on time and memory.

mod bounded;
mod functions;
mod parse;
mod references;
mod rewrite;
mod values;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use cel::Context;
use cel::common::ast::IdedExpr;
use serde_json::Value;

pub(super) use self::parse::is_valid;
use self::values::{explain_error, to_cel, to_json};
use crate::base::text;
use crate::loading::diagnostic::Diagnostics;
use crate::loading::source::Place;
use crate::template::reference::{Reference, SourceText};
use crate::template::resource_limit::{OVER_LIMIT_MESSAGE, ResourceLimit};

/// A compiled CEL expression.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    pub text: String,
    tree: IdedExpr,
    /// The names of the inputs of type `number`. They are given to CEL as doubles even when written
    /// as `3`, so that arithmetic works alike for every value.
    pub number_inputs: Vec<String>,
}

impl Expression {
    /// Parses `text`, written at `place`. After a syntax error, the expression is an empty one.
    pub fn compile(
        text: &str,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> (Self, Vec<Reference>) {
        let source = SourceText::of_expression(text, place);
        let Some(mut tree) = parse::parse(&source, diagnostics) else {
            return (Self::default(), Vec::new());
        };
        let references = references::find(&tree, source, diagnostics);
        rewrite::make_has_accept_null(&mut tree);
        rewrite::use_bounded_methods(&mut tree);
        rewrite::check_limit_in_loops(&mut tree);
        let expression = Self {
            text: text.to_owned(),
            tree,
            number_inputs: Vec::new(),
        };
        (expression, references)
    }

    pub fn evaluate(&self, data: &Value) -> Result<Value, String> {
        let mut context = Context::with_env(functions::ENVIRONMENT.clone());
        self.add_variables(&mut context, data);
        let limit = Arc::new(ResourceLimit::start());
        bounded::add_functions(&mut context, &limit)?;
        // Agents' replies reach the interpreter, and a bug in it must fail one phase only.
        let result = std::panic::catch_unwind(AssertUnwindSafe(|| {
            cel::Value::resolve(&self.tree, &context)
        }));
        let why = match result {
            _ if limit.is_exceeded() => OVER_LIMIT_MESSAGE.to_owned(),
            Ok(Ok(value)) => return to_json(&value),
            Ok(Err(error)) => explain_error(&error),
            Err(_panic) => "the interpreter failed".to_owned(),
        };
        let shown = text::headline(&self.text, 200);
        Err(format!("cannot evaluate `{shown}`: {why}"))
    }

    /// Makes each top-level field of `data` a variable.
    fn add_variables(&self, context: &mut Context, data: &Value) {
        for (name, value) in data.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, to_cel(value));
        }
        if !self.number_inputs.is_empty() {
            let mut inputs = data["inputs"].clone();
            for name in &self.number_inputs {
                inputs[name] = inputs[name].as_f64().into();
            }
            context.add_variable_from_value("inputs", to_cel(&inputs));
        }
    }

    /// An expression that is only parsed, with no checks and no rewriting.
    #[cfg(test)]
    fn only_parsed(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            tree: cel::parser::PrattParser::new().parse(text).unwrap(),
            number_inputs: Vec::new(),
        }
    }
}
