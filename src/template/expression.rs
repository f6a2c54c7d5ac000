//! CEL expressions.

use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::parser::PrattParser;
use cel::{Context, Env};
use serde_json::Value;

use super::allowance::{Allowance, EXCEEDED};
use super::cel_bounded;
use super::cel_rewrite::{bound_functions, let_has_take_null, meter_loops};
use super::cel_values::{explain, to_cel, to_json};
use super::reference::{Origin, Reference, Segment};
use crate::text;
use crate::workflow::diagnostic::{Code, Diagnostics};
use crate::workflow::source::{Place, Span, offset_of};

const MAX_BYTES: usize = 16 << 10;

/// The crate does not say which functions it has, so a test holds this list to it.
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
const BUILT_IN_NAMES: &[&str] = &[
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

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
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

#[derive(Clone, Debug, Default)]
pub struct Expression {
    pub text: String,
    tree: IdedExpr,
    /// The inputs of type `number`. They are doubles even when given as `3`, so that sums work alike for every value.
    pub doubles: Vec<String>,
}

impl Expression {
    pub fn compile(
        text: &str,
        place: &Place,
        diagnostics: &mut Diagnostics,
    ) -> (Self, Vec<Reference>) {
        let origin = Rc::new(Origin {
            text: text.to_owned(),
            place: place.clone(),
        });
        let Some(mut tree) = parse(&origin, diagnostics) else {
            return Default::default();
        };
        let mut walker = Walker {
            origin,
            diagnostics,
            references: Vec::new(),
            variables: Vec::new(),
            subtracted: None,
        };
        walker.walk(&tree);
        let_has_take_null(&mut tree);
        bound_functions(&mut tree);
        meter_loops(&mut tree, false);
        (
            Self {
                text: text.to_owned(),
                tree,
                doubles: Vec::new(),
            },
            walker.references,
        )
    }

    pub fn evaluate(&self, data: &Value) -> Result<Value, String> {
        let mut context = Context::with_env(ENV.clone());
        for (name, value) in data.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, to_cel(value));
        }
        if !self.doubles.is_empty() {
            let mut inputs = data["inputs"].clone();
            self.doubles
                .iter()
                .for_each(|name| inputs[name] = inputs[name].as_f64().into());
            context.add_variable_from_value("inputs", to_cel(&inputs));
        }
        let allowance = Arc::new(Allowance::new());
        cel_bounded::add_to(&mut context, &allowance)?;
        // Agents' replies reach the interpreter, and a bug in it must fail one phase only.
        let result = std::panic::catch_unwind(AssertUnwindSafe(|| {
            cel::Value::resolve(&self.tree, &context)
        }));
        let why = match result {
            _ if allowance.is_spent() => EXCEEDED.to_owned(),
            Ok(Ok(value)) => return to_json(&value),
            Ok(Err(error)) => explain(&error),
            Err(_) => "the interpreter failed".to_owned(),
        };
        Err(format!(
            "cannot evaluate `{}`: {why}",
            text::headline(&self.text, 200)
        ))
    }
}

fn parse(origin: &Origin, diagnostics: &mut Diagnostics) -> Option<IdedExpr> {
    let text = &origin.text;
    if text.len() > MAX_BYTES {
        diagnostics.error(
            Code::Limit,
            origin.place.clone(),
            "the expression is over the limit of 16 KiB",
        );
        return None;
    }
    let errors = match PrattParser::new().parse(text) {
        Ok(tree) => return Some(tree),
        Err(errors) => errors.errors,
    };
    let (line, column, why) = errors
        .first()
        .map_or((1, 1, ""), |error| (error.pos.0, error.pos.1, &*error.msg));
    let start = offset_of(text, line.max(1) as usize, column.max(1) as usize);
    let words: Vec<&str> = text.split_whitespace().collect();
    let (place, help) = if text.contains("{{") {
        (
            origin.place.clone(),
            "this is CEL, not a template: leave out the braces, as in `inputs.fix`",
        )
    } else if ["and", "or", "not"].iter().any(|word| words.contains(word)) {
        (
            origin.locate(Span { start, len: 1 }),
            "CEL writes `and`, `or` and `not` as `&&`, `||` and `!`",
        )
    } else {
        (
            origin.locate(Span { start, len: 1 }),
            "expressions are CEL, as in `phases.scan.output.count > 0 && inputs.fix`",
        )
    };
    let why = text::headline(why.trim_start_matches("Syntax error: "), 120);
    diagnostics
        .error(
            Code::Expression,
            place,
            format!("this is not a valid expression: {why}"),
        )
        .help(help);
    None
}

struct Walker<'a> {
    origin: Rc<Origin>,
    diagnostics: &'a mut Diagnostics,
    references: Vec<Reference>,
    /// The variables of the macros that the walk is inside, with what each ranges over where that is known.
    variables: Vec<(String, Option<Vec<Segment>>)>,
    /// The name that follows `-` with no space between, as `tests` does in `phases.run-tests`.
    subtracted: Option<String>,
}

impl Walker<'_> {
    fn walk(&mut self, tree: &IdedExpr) {
        let path = self.path(tree);
        self.record(path);
    }

    fn record(&mut self, path: Option<Vec<Segment>>) {
        let Some(path) = path else { return };
        let text = &self.origin.text;
        if matches!(path.first(), Some(Segment::Field(root)) if self.subtracted.as_ref() == Some(root))
        {
            return;
        }
        let mut minus = None;
        if let [_, .., Segment::Field(last)] = path.as_slice()
            && let Some((_, rest)) = text.split_once(&format!(".{last}-"))
        {
            let rest = rest
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
                .next()
                .unwrap_or_default();
            minus = Some(rest.into());
            let names = rest
                .split('-')
                .filter(|name| name.starts_with(|c: char| !c.is_ascii_digit()));
            self.variables
                .extend(names.clone().skip(1).map(|name| (name.to_owned(), None)));
            self.subtracted = names
                .take(1)
                .last()
                .filter(|name| !["phases", "inputs"].contains(name))
                .map(str::to_owned);
        }
        self.references.push(Reference {
            readings: vec![path],
            minus,
            compared_with: None,
            origin: self.origin.clone(),
            offset: 0,
        });
    }

    /// Gives the path that `tree` is, if it is one, and records the references in the rest of it.
    fn path(&mut self, tree: &IdedExpr) -> Option<Vec<Segment>> {
        let then =
            |path: Option<Vec<Segment>>, segment| path.map(|path| [path, vec![segment]].concat());
        match &tree.expr {
            Expr::Ident(name) => {
                return match self
                    .variables
                    .iter()
                    .rfind(|(variable, _)| variable == name)
                {
                    Some((_, path)) => path.clone(),
                    None if BUILT_IN_NAMES.contains(&&**name)
                        && !self.origin.text.contains(&format!("{name}[")) =>
                    {
                        Some(vec![Segment::Element])
                    }
                    None => Some(vec![Segment::Field(name.clone())]),
                };
            }
            Expr::Select(select) => {
                return then(
                    self.path(&select.operand),
                    Segment::Field(select.field.clone()),
                );
            }
            Expr::Call(CallExpr {
                func_name, args, ..
            }) if func_name == operators::INDEX && args.len() == 2 => {
                self.walk(&args[1]);
                let segment = match &args[1].expr {
                    Expr::Literal(LiteralValue::String(key)) => {
                        Segment::Field(key.inner().to_owned())
                    }
                    _ => Segment::Element,
                };
                return then(self.path(&args[0]), segment);
            }
            Expr::Call(CallExpr {
                func_name, args, ..
            }) if [operators::EQUALS, operators::NOT_EQUALS].contains(&&**func_name)
                && let [
                    side,
                    IdedExpr {
                        expr: Expr::Literal(LiteralValue::String(word)),
                        ..
                    },
                ] = args.as_slice() =>
            {
                let (path, before) = (self.path(side), self.references.len());
                self.record(path);
                self.references[before..]
                    .iter_mut()
                    .for_each(|side| side.compared_with = Some(word.inner().to_owned()));
            }
            Expr::Call(call) => {
                self.check_function(&call.func_name);
                call.target
                    .iter()
                    .map(|target| &**target)
                    .chain(&call.args)
                    .for_each(|part| self.walk(part));
            }
            Expr::Comprehension(each) => {
                let range = self.path(&each.iter_range);
                self.record(range.clone());
                self.walk(&each.accu_init);
                let depth = self.variables.len();
                let element = then(range, Segment::Element).filter(|_| each.iter_var2.is_none());
                self.variables.push((each.iter_var.clone(), element));
                self.variables.extend(
                    each.iter_var2
                        .iter()
                        .chain([&each.accu_var])
                        .map(|name| (name.clone(), None)),
                );
                [&each.loop_cond, &each.loop_step, &each.result]
                    .into_iter()
                    .for_each(|part| self.walk(part));
                self.variables.truncate(depth);
            }
            Expr::List(list) => list.elements.iter().for_each(|element| self.walk(element)),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.walk(&entry.key);
                        self.walk(&entry.value);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        None
    }

    fn check_function(&mut self, name: &str) {
        let is_written_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_written_name || FUNCTIONS.contains(&name) {
            return;
        }
        let span = Span {
            start: self.origin.text.find(&format!("{name}(")).unwrap_or(0),
            len: name.len(),
        };
        let (message, help) = match name {
            _ if MACROS.contains(&name) => (
                format!("`{name}` has the wrong arguments"),
                "write has(a.b), or list.exists(x, x > 0) and the like".to_owned(),
            ),
            "len" | "length" => (
                format!("unknown function `{name}`"),
                "did you mean `size`?".to_owned(),
            ),
            _ => (
                format!("unknown function `{name}`"),
                text::suggest(name, FUNCTIONS.iter().chain(MACROS).copied()),
            ),
        };
        self.diagnostics
            .error(Code::Expression, self.origin.locate(span), message)
            .help(help);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounded_functions_agree_with_those_that_they_stand_in_for() {
        let calls = "'abab'.replace('a', 'xy'); 'abab'.replace('a', '', 1); 'aé'.replace('', '_', -1); 'a'.replace('a', 'b', 0); \
                     'a'.replace(1, 2); [].join(); ['a', 'b'].join(); ['a', 'b'].join(', '); [1].join(); null.join(); \
                     [1, 1u, 1.0, 'a', [1], [1.0], {'k': 1}, {'k': 1}, null, null].distinct(); 'a'.distinct()";
        for call in calls.split("; ") {
            let mut expression = Expression {
                tree: PrattParser::new().parse(call).unwrap(),
                ..Expression::default()
            };
            let theirs = expression.evaluate(&Value::Null).ok();
            bound_functions(&mut expression.tree);
            assert_eq!(expression.evaluate(&Value::Null).ok(), theirs, "{call}");
        }
    }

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
            let expression = Expression {
                text: (*call).to_owned(),
                tree: PrattParser::new().parse(call).unwrap(),
                doubles: Vec::new(),
            };
            expression.evaluate(&Value::Null).unwrap();
        }
    }
}
