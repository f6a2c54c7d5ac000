//! The functions and names that an expression may use.

use std::sync::{Arc, LazyLock};

use cel::Env;

use crate::loading::diagnostic::{Code, Diagnostics};
use crate::loading::help::Help;
use crate::loading::source::Span;
use crate::template::reference::SourceText;

/// The functions in [`ENVIRONMENT`]. The crate cannot list them, so a test checks that each exists.
const FUNCTIONS: &[&str] = &[
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "int",
    "uint",
    "double",
    "string",
    "bool",
    "type",
    "dyn",
    "charAt",
    "indexOf",
    "lastIndexOf",
    "lowerAscii",
    "upperAscii",
    "replace",
    "split",
    "substring",
    "trim",
    "join",
    "reverse",
    "format",
    "slice",
    "flatten",
    "sort",
    "distinct",
    "range",
    "abs",
    "ceil",
    "floor",
    "round",
];
const MACROS: &[&str] = &["has", "all", "exists", "exists_one", "map", "filter"];
/// Names that CEL itself defines: its types, and the namespaces of its functions.
pub const BUILT_IN_NAMES: &[&str] = &[
    "int",
    "uint",
    "double",
    "bool",
    "string",
    "list",
    "map",
    "null_type",
    "math",
    "lists",
];

/// CEL's standard library, with its extensions for strings, lists and maths.
pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [
        cel::extensions::strings,
        cel::extensions::lists,
        cel::extensions::math,
    ] {
        env.add_extension(extension)
            .expect("the extensions do not overlap");
    }
    Arc::new(env)
});

/// Reports a call of a function that does not exist.
pub fn check_call(name: &str, source: &SourceText, diagnostics: &mut Diagnostics) {
    // The parser gives operators as calls too, under names such as `_+_`.
    let is_operator = !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_operator || FUNCTIONS.contains(&name) {
        return;
    }
    let place = source.locate(Span {
        start: source.text.find(&format!("{name}(")).unwrap_or(0),
        len: name.len(),
    });
    // The parser expands a macro that has the right arguments, so one that is left has not.
    if MACROS.contains(&name) {
        let message = format!("`{name}` has the wrong arguments");
        diagnostics
            .error(Code::Expression, place, message)
            .help("write has(a.b), or list.exists(x, x > 0) and the like");
        return;
    }
    let help = match name {
        "len" | "length" => Help::did_you_mean(name, "size"),
        _ => Help::for_name(name, FUNCTIONS.iter().chain(MACROS).copied()),
    };
    let message = format!("unknown function `{name}`");
    diagnostics
        .error(Code::Expression, place, message)
        .help(help);
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::template::Expression;

    #[test]
    fn every_listed_function_exists() {
        let calls = [
            "size([1])",
            "'a'.contains('a')",
            "'a'.startsWith('a')",
            "'a'.endsWith('a')",
            "'a'.matches('a')",
            "int('1')",
            "uint(1)",
            "double(1)",
            "string(1)",
            "bool('true')",
            "type(1) == int",
            "dyn(1)",
            "'a'.charAt(0)",
            "'a'.indexOf('a')",
            "'a'.lastIndexOf('a')",
            "'A'.lowerAscii()",
            "'a'.upperAscii()",
            "'a'.replace('a', 'b')",
            "'a b'.split(' ')",
            "'ab'.substring(1)",
            "' a'.trim()",
            "['a'].join(',')",
            "[1].reverse()",
            "'%d'.format([1])",
            "[1, 2].slice(0, 1)",
            "[[1]].flatten()",
            "[2, 1].sort()",
            "[1, 1].distinct()",
            "lists.range(2)",
            "math.abs(-1)",
            "math.ceil(1.5)",
            "math.floor(1.5)",
            "math.round(1.5)",
        ];
        assert_eq!(calls.len(), FUNCTIONS.len());
        for (call, name) in calls.iter().zip(FUNCTIONS) {
            assert!(
                call.contains(&format!("{name}(")),
                "{call} does not call {name}"
            );
            Expression::only_parsed(call)
                .evaluate(&Value::Null)
                .unwrap();
        }
    }
}
