//! Stand-ins for the functions of which one call can take all the memory or time, out of the allowance's sight.

use std::sync::Arc;

use cel::extractors::Arguments;
use cel::{Context, ExecutionError, ResolveResult, Value};

use super::allowance::{Allowance, EXCEEDED, MOST_GROWTH_BYTES};

/// It gives true, or fails once the allowance is spent.
pub const MAY_GO_ON: &str = "<may go on>";
pub const REPLACED: [&str; 3] = ["replace", "join", "distinct"];

/// A name that no expression can spell. The function takes the method's target as its first argument.
pub fn stand_in(method: &str) -> String {
    format!("<{method}>")
}

pub fn add_to(context: &mut Context, allowance: &Arc<Allowance>) -> Result<(), String> {
    let (for_loops, for_distinct) = (allowance.clone(), allowance.clone());
    let added = [
        context.add_function(MAY_GO_ON, move || may_go_on(&for_loops)),
        context.add_function(&stand_in("replace"), |Arguments(args): Arguments| {
            replace(&args)
        }),
        context.add_function(&stand_in("join"), |Arguments(args): Arguments| join(&args)),
        context.add_function(&stand_in("distinct"), move |Arguments(args): Arguments| {
            distinct(&args, &for_distinct)
        }),
    ];
    added
        .into_iter()
        .collect::<Result<(), _>>()
        .map_err(|error| error.to_string())
}

fn may_go_on(allowance: &Allowance) -> Result<bool, ExecutionError> {
    if allowance.is_spent() {
        Err(ExecutionError::function_error(MAY_GO_ON, EXCEEDED))
    } else {
        Ok(true)
    }
}

fn misused(method: &str, args: &[Value], example: &str) -> ExecutionError {
    match args.first() {
        Some(Value::Null) => ExecutionError::function_error(method, super::cel_values::USES_NULL),
        _ => ExecutionError::function_error(method, format!("it is used as in {example}")),
    }
}

fn text_of(method: &str, bytes: usize, make: impl FnOnce() -> String) -> ResolveResult {
    if bytes as u64 > MOST_GROWTH_BYTES {
        return Err(ExecutionError::function_error(method, EXCEEDED));
    }
    Ok(Value::String(Arc::new(make())))
}

fn replace(args: &[Value]) -> ResolveResult {
    let (text, from, to, most) = match args {
        [Value::String(text), Value::String(from), Value::String(to)] => {
            (text, from, to, usize::MAX)
        }
        [
            Value::String(text),
            Value::String(from),
            Value::String(to),
            Value::Int(most),
        ] => (text, from, to, usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => return Err(misused("replace", args, "'text'.replace('x', 'y')")),
    };
    let added = text
        .matches(from.as_str())
        .take(most)
        .count()
        .saturating_mul(to.len());
    text_of("replace", added, || text.replacen(from.as_str(), to, most))
}

fn join(args: &[Value]) -> ResolveResult {
    let misused = || misused("join", args, "['a', 'b'].join(', '), on a list of strings");
    let (items, between) = match args {
        [Value::List(items)] => (items, ""),
        [Value::List(items), Value::String(between)] => (items, between.as_str()),
        _ => return Err(misused()),
    };
    let words = items.iter().map(|item| {
        if let Value::String(word) = item {
            Some(word.as_str())
        } else {
            None
        }
    });
    let words: Vec<_> = words.collect::<Option<_>>().ok_or_else(misused)?;
    text_of("join", words.len().saturating_mul(between.len()), || {
        words.join(between)
    })
}

fn distinct(args: &[Value], allowance: &Allowance) -> ResolveResult {
    let [Value::List(items)] = args else {
        return Err(misused("distinct", args, "[1, 1].distinct()"));
    };
    let mut kept = Vec::new();
    for item in items.iter() {
        if may_go_on(allowance)? && !kept.contains(item) {
            kept.push(item.clone());
        }
    }
    Ok(Value::List(Arc::new(kept)))
}
