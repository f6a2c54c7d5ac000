//! Compiles `for_each` and `repeat`.

use super::Compiler;
use super::scope::RESERVED_NAMES;
use super::shape::Shape;
use crate::language::plan::{Bound, Each, Items, PhaseRef, Repeat, Uses};
use crate::language::workflow::phase::{self as written, ListOrExpression};
use crate::loading::diagnostic::Code;
use crate::loading::node::{At, Kind};
use crate::template::{Expression, Segment};

/// The most items that a `for_each` may have.
pub const MAX_ITEMS: usize = 10_000;

/// The fields of a phase's result that tell whether it failed.
const OUTCOME_FIELDS: [&str; 3] = ["status", "exit_code", "review"];

impl Compiler<'_> {
    /// Compiles the phase's `for_each`, if it has one, and puts the item and `index` in scope.
    pub(super) fn enter_for_each(&mut self, phase: &written::Phase, at: At) -> Option<Each> {
        let list_at = at.key("for_each");
        let mut item_shape = Shape::Any;
        let items = match phase.for_each.as_ref()? {
            ListOrExpression::List(items) => self.listed_items(items.len(), list_at),
            ListOrExpression::Expression(text) => {
                let mut list = self.expression(text, list_at);
                let paths = &list.uses.paths;
                list.uses.needs_item_diffs = paths.iter().any(|path| is_items_of_phase(path));
                item_shape = self.item_shape(text, &list, list_at);
                Items::Computed(list)
            }
        };
        let name = phase.item_name.as_deref().unwrap_or("item");
        if RESERVED_NAMES.contains(&name) {
            let message = format!("`{name}` is one of flow's own names");
            self.diagnostics
                .error(Code::InvalidValue, at.key("as").place(), message)
                .help("choose another");
        }
        let max_parallel = self.count(phase.max_parallel.as_ref(), at.key("max_parallel"));
        self.scope.push_variable(name, item_shape);
        self.scope.push_variable("index", Shape::SCALAR);
        Some(Each {
            items,
            name: name.to_owned(),
            condition: None,
            max_parallel,
            sequential: phase.sequential.unwrap_or(false),
        })
    }

    fn listed_items(&mut self, count: usize, at: At) -> Items {
        if count > MAX_ITEMS {
            let message = "`for_each` is over the limit of 10,000 items";
            self.diagnostics.error(Code::Limit, at.place(), message);
        }
        let mut items = Vec::new();
        for index in 0..count {
            let at = at.item(index);
            self.warn_of_tags_in_item(at);
            // As a number, `3.10` would become `3.1`.
            let would_lose_spelling = matches!(
                &at.node.kind,
                Kind::Number(number) if number.to_string() != at.spelling()
            );
            if would_lose_spelling {
                items.push(at.spelling().into());
            } else {
                items.push(at.node.to_json());
            }
        }
        Items::Listed(items)
    }

    /// The shape of the items of `list`. It is known only if its text is one path and nothing else.
    fn item_shape(&mut self, text: &str, list: &Bound<Expression>, at: At) -> Shape {
        let [path] = list.uses.paths.as_slice() else {
            return Shape::Any;
        };
        if !text
            .chars()
            .all(|c| c.is_alphanumeric() || "_.".contains(c))
        {
            return Shape::Any;
        }
        match self.shape_at(path, &mut Uses::default()) {
            Ok(Shape::List(item)) => Shape::clone(&item),
            Ok(Shape::Scalar { .. } | Shape::OneOf(_) | Shape::Record(_)) => {
                let message = format!(
                    "`for_each` needs a list, and `{}` is not one",
                    at.spelling()
                );
                let help = "give it `type: array` where it is declared, or split text with \
                            .split('\\n')";
                self.diagnostics
                    .error(Code::Expression, at.place(), message)
                    .help(help);
                Shape::Any
            }
            Ok(Shape::Any) | Err(_) => Shape::Any,
        }
    }

    /// Compiles the `repeat` of the phase `repeated`.
    pub(super) fn repeat(
        &mut self,
        repeat: &written::Repeat,
        at: At,
        repeated: PhaseRef,
    ) -> Repeat {
        self.scope.may_name_itself = Some(repeated);
        let until = self.expression(&repeat.until.0, at.key("until"));
        self.scope.may_name_itself = None;
        let until_reads_outcome = until.uses.phases.iter().any(|(id, phase)| {
            let is_part_of_pass = *phase == repeated || phase.depth > repeated.depth;
            is_part_of_pass && until.uses.paths.iter().any(|path| reads_outcome(path, id))
        });
        Repeat {
            until,
            max: repeat.max,
            until_reads_outcome,
        }
    }
}

/// Whether the path is `phases.<id>.items`.
fn is_items_of_phase(path: &[Segment]) -> bool {
    matches!(path, [root, _, field] if root.is_field("phases") && field.is_field("items"))
}

/// Whether the path reads a field that tells how the phase `id` ended.
fn reads_outcome(path: &[Segment], id: &str) -> bool {
    let [_, phase, field, ..] = path else {
        return false;
    };
    phase.is_field(id) && OUTCOME_FIELDS.iter().any(|name| field.is_field(name))
}
