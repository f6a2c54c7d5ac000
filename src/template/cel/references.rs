//! Walks an expression's syntax tree, to find the data that it reads and to check its calls.

use std::rc::Rc;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators,
};

use super::functions::{self, BUILT_IN_NAMES};
use crate::loading::diagnostic::Diagnostics;
use crate::template::reference::{DataPath, Reference, Segment, SourceText};

/// The references in an expression. Calls of unknown functions are reported on the way.
pub fn find(
    tree: &IdedExpr,
    source: Rc<SourceText>,
    diagnostics: &mut Diagnostics,
) -> Vec<Reference> {
    let mut finder = ReferenceFinder {
        source,
        diagnostics,
        references: Vec::new(),
        variables: Vec::new(),
        name_after_hyphen: None,
    };
    finder.visit(tree);
    finder.references
}

struct ReferenceFinder<'a> {
    source: Rc<SourceText>,
    diagnostics: &'a mut Diagnostics,
    references: Vec<Reference>,
    /// The variables of the macros that the walk is inside, innermost last.
    variables: Vec<Variable>,
    /// The name that follows `-` with no space between, as `tests` does in `phases.run-tests`.
    name_after_hyphen: Option<String>,
}

/// A name that a macro declares, as `x` is in `list.map(x, x + 1)`.
struct Variable {
    name: String,
    /// The data that the variable stands for, where that is known.
    path: Option<DataPath>,
}

impl ReferenceFinder<'_> {
    /// Records every reference in `tree`.
    fn visit(&mut self, tree: &IdedExpr) {
        if let Some(path) = self.path_of(tree) {
            self.record(path, None);
        }
    }

    /// Gives the path that `tree` is, if it is one, and records the references in the rest of it.
    /// The path itself is not recorded, since the caller may have more to add to it.
    fn path_of(&mut self, tree: &IdedExpr) -> Option<DataPath> {
        match &tree.expr {
            Expr::Ident(name) => return self.path_of_name(name),
            Expr::Select(select) => {
                let owner = self.path_of(&select.operand)?;
                return Some(append(owner, Segment::Field(select.field.clone())));
            }
            Expr::Call(call) if call.func_name == operators::INDEX && call.args.len() == 2 => {
                return self.path_of_index(&call.args[0], &call.args[1]);
            }
            Expr::Call(call) => self.visit_call(call),
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension),
            Expr::List(list) => {
                for element in &list.elements {
                    self.visit(element);
                }
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key);
                        self.visit(&entry.value);
                    }
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
        None
    }

    fn path_of_name(&self, name: &str) -> Option<DataPath> {
        if let Some(variable) = self
            .variables
            .iter()
            .rfind(|variable| variable.name == name)
        {
            return variable.path.clone();
        }
        // CEL's own names are never indexed, so in `list[0]` the name is meant as data.
        let is_built_in =
            BUILT_IN_NAMES.contains(&name) && !self.source.text.contains(&format!("{name}["));
        if is_built_in {
            // The compiler accepts any path that starts with an unknown element.
            return Some(vec![Segment::Element]);
        }
        Some(vec![Segment::Field(name.to_owned())])
    }

    /// The path of `owner[index]`.
    fn path_of_index(&mut self, owner: &IdedExpr, index: &IdedExpr) -> Option<DataPath> {
        self.visit(index);
        let segment = match string_literal(index) {
            Some(key) => Segment::Field(key.to_owned()),
            None => Segment::Element,
        };
        Some(append(self.path_of(owner)?, segment))
    }

    fn visit_call(&mut self, call: &CallExpr) {
        let is_comparison = [operators::EQUALS, operators::NOT_EQUALS].contains(&&*call.func_name);
        if is_comparison
            && let [left, right] = call.args.as_slice()
            && let Some(word) = string_literal(right)
        {
            if let Some(path) = self.path_of(left) {
                self.record(path, Some(word));
            }
            return;
        }
        functions::check_call(&call.func_name, &self.source, self.diagnostics);
        if let Some(target) = &call.target {
            self.visit(target);
        }
        for argument in &call.args {
            self.visit(argument);
        }
    }

    /// Visits the loop that the parser makes of a macro such as `map` or `exists`.
    fn visit_loop(&mut self, comprehension: &ComprehensionExpr) {
        let list_path = self.path_of(&comprehension.iter_range);
        if let Some(path) = &list_path {
            self.record(path.clone(), None);
        }
        self.visit(&comprehension.accu_init);

        let outer_variables = self.variables.len();
        if let Some(second_variable) = &comprehension.iter_var2 {
            self.declare(&comprehension.iter_var, None);
            self.declare(second_variable, None);
        } else {
            let element_path = list_path.map(|path| append(path, Segment::Element));
            self.declare(&comprehension.iter_var, element_path);
        }
        self.declare(&comprehension.accu_var, None);
        self.visit(&comprehension.loop_cond);
        self.visit(&comprehension.loop_step);
        self.visit(&comprehension.result);
        self.variables.truncate(outer_variables);
    }

    fn declare(&mut self, name: &str, path: Option<DataPath>) {
        let name = name.to_owned();
        self.variables.push(Variable { name, path });
    }

    fn record(&mut self, path: DataPath, compared_with: Option<&str>) {
        if let Some(name) = &self.name_after_hyphen
            && path.first().is_some_and(|root| root.is_field(name))
        {
            return;
        }
        let after_hyphen = self.text_after_hyphen(&path);
        if let Some(rest) = &after_hyphen {
            self.ignore_names_in(rest);
        }
        let mut reference = Reference::new(vec![path], &self.source, 0);
        reference.after_hyphen = after_hyphen;
        reference.compared_with = compared_with.map(str::to_owned);
        self.references.push(reference);
    }

    /// Gives `unit-tests` for the path `phases.run` in the text `phases.run-unit-tests.output`.
    fn text_after_hyphen(&self, path: &[Segment]) -> Option<Rc<str>> {
        let [_, .., Segment::Field(last)] = path else {
            return None;
        };
        let (_, rest) = self.source.text.split_once(&format!(".{last}-"))?;
        let ends_id = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
        rest.split(ends_id).next().map(Rc::from)
    }

    /// Keeps the later parts of an id with hyphens from counting as references of their own, so
    /// that `phases.run-unit-tests` is reported once and not three times.
    fn ignore_names_in(&mut self, after_hyphen: &str) {
        let mut names = after_hyphen
            .split('-')
            .filter(|name| name.starts_with(|c: char| !c.is_ascii_digit()));
        // In `inputs.a-inputs.b`, the hyphen really is a subtraction.
        self.name_after_hyphen = match names.next() {
            None | Some("phases" | "inputs") => None,
            Some(name) => Some(name.to_owned()),
        };
        for name in names {
            self.declare(name, None);
        }
    }
}

fn append(mut path: DataPath, segment: Segment) -> DataPath {
    path.push(segment);
    path
}

fn string_literal(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
