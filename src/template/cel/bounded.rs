//! flow's own versions of the CEL methods of which one call can take all the memory or time.
//!
//! The resource limit is only checked in loops, so it would never see inside the crate's versions.

use std::sync::Arc;

use cel::extractors::Arguments;
use cel::{Context, ExecutionError, ResolveResult, Value};

use super::values::USES_NULL_MESSAGE;
use crate::template::resource_limit::{MAX_MEMORY_GROWTH_BYTES, OVER_LIMIT_MESSAGE, ResourceLimit};

/// The name of a function that gives true, or fails once the resource limit is exceeded.
pub const CHECK_LIMIT: &str = "<may go on>";

/// The methods that have a version in this file.
pub const BOUNDED_METHODS: [&str; 3] = ["replace", "join", "distinct"];

/// The name of flow's version of a method, which no expression can spell.
/// That version is a function, and takes the method's target as its first argument.
pub fn bounded_name(method: &str) -> String {
    format!("<{method}>")
}

/// Adds [`CHECK_LIMIT`] and the [`BOUNDED_METHODS`] to the context of one evaluation.
pub fn add_functions(context: &mut Context, limit: &Arc<ResourceLimit>) -> Result<(), String> {
    let limit_for_loops = limit.clone();
    let limit_for_distinct = limit.clone();
    let results = [
        context.add_function(CHECK_LIMIT, move || {
            check_limit(&limit_for_loops).map(|()| true)
        }),
        context.add_function(&bounded_name("replace"), |Arguments(args): Arguments| {
            replace(&args)
        }),
        context.add_function(&bounded_name("join"), |Arguments(args): Arguments| {
            join(&args)
        }),
        context.add_function(
            &bounded_name("distinct"),
            move |Arguments(args): Arguments| distinct(&args, &limit_for_distinct),
        ),
    ];
    for result in results {
        result.map_err(|error| error.to_string())?;
    }
    Ok(())
}

fn check_limit(limit: &ResourceLimit) -> Result<(), ExecutionError> {
    if limit.is_exceeded() {
        return Err(ExecutionError::function_error(
            CHECK_LIMIT,
            OVER_LIMIT_MESSAGE,
        ));
    }
    Ok(())
}

/// Fails if a method is about to add more bytes to a string than the limit allows.
fn check_growth(method: &str, added_bytes: usize) -> Result<(), ExecutionError> {
    if added_bytes as u64 > MAX_MEMORY_GROWTH_BYTES {
        return Err(ExecutionError::function_error(method, OVER_LIMIT_MESSAGE));
    }
    Ok(())
}

fn wrong_arguments(method: &str, args: &[Value], example: &str) -> ExecutionError {
    match args.first() {
        Some(Value::Null) => ExecutionError::function_error(method, USES_NULL_MESSAGE),
        _ => ExecutionError::function_error(method, format!("it is used as in {example}")),
    }
}

fn replace(args: &[Value]) -> ResolveResult {
    let misused = || wrong_arguments("replace", args, "'text'.replace('x', 'y')");
    let [
        Value::String(text),
        Value::String(from),
        Value::String(to),
        rest @ ..,
    ] = args
    else {
        return Err(misused());
    };
    let max_replacements = match rest {
        [] => usize::MAX,
        // A negative count means that there is no limit.
        [Value::Int(count)] => usize::try_from(*count).unwrap_or(usize::MAX),
        _ => return Err(misused()),
    };
    let replacements = text.matches(from.as_str()).take(max_replacements).count();
    check_growth("replace", replacements.saturating_mul(to.len()))?;
    let replaced = text.replacen(from.as_str(), to, max_replacements);
    Ok(Value::String(Arc::new(replaced)))
}

fn join(args: &[Value]) -> ResolveResult {
    let misused = || wrong_arguments("join", args, "['a', 'b'].join(', '), on a list of strings");
    let [Value::List(items), rest @ ..] = args else {
        return Err(misused());
    };
    let separator = match rest {
        [] => "",
        [Value::String(separator)] => separator.as_str(),
        _ => return Err(misused()),
    };
    let mut words = Vec::new();
    for item in items.iter() {
        let Value::String(word) = item else {
            return Err(misused());
        };
        words.push(word.as_str());
    }
    check_growth("join", words.len().saturating_mul(separator.len()))?;
    Ok(Value::String(Arc::new(words.join(separator))))
}

fn distinct(args: &[Value], limit: &ResourceLimit) -> ResolveResult {
    let [Value::List(items)] = args else {
        return Err(wrong_arguments("distinct", args, "[1, 1].distinct()"));
    };
    let mut kept = Vec::new();
    for item in items.iter() {
        check_limit(limit)?;
        if !kept.contains(item) {
            kept.push(item.clone());
        }
    }
    Ok(Value::List(Arc::new(kept)))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::template::Expression;
    use crate::template::cel::rewrite::use_bounded_methods;

    #[test]
    fn the_bounded_methods_agree_with_those_of_the_crate() {
        for call in [
            "'abab'.replace('a', 'xy')",
            "'abab'.replace('a', '', 1)",
            "'aé'.replace('', '_', -1)",
            "'a'.replace('a', 'b', 0)",
            "'a'.replace(1, 2)",
            "[].join()",
            "['a', 'b'].join()",
            "['a', 'b'].join(', ')",
            "[1].join()",
            "null.join()",
            "[1, 1u, 1.0, 'a', [1], [1.0], {'k': 1}, {'k': 1}, null, null].distinct()",
            "'a'.distinct()",
        ] {
            let mut expression = Expression::only_parsed(call);
            let expected = expression.evaluate(&Value::Null).ok();
            use_bounded_methods(&mut expression.tree);
            assert_eq!(expression.evaluate(&Value::Null).ok(), expected, "{call}");
        }
    }
}
