//! Changes to an expression's syntax tree, made once before it is evaluated.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::bounded::{BOUNDED_METHODS, CHECK_LIMIT, bounded_name};

/// Makes `has(a.b)` false, not an error, where `a` is null.
/// It becomes `has((a == null ? {} : a).b)`.
pub fn make_has_accept_null(tree: &mut IdedExpr) {
    // The parser gives `has(a.b)` as the selection `a.b`, with `test` set.
    if let Expr::Select(select) = &mut tree.expr
        && select.test
        && is_name_or_field(&select.operand)
    {
        // The operand is copied, so nothing inside it is rewritten: copies of copies would
        // multiply.
        let operand = std::mem::take(&mut *select.operand);
        let is_null = call(operators::EQUALS, vec![operand.clone(), null()]);
        let empty_map = node(Expr::Map(Default::default()));
        *select.operand = call(operators::CONDITIONAL, vec![is_null, empty_map, operand]);
        return;
    }
    for child in children(tree) {
        make_has_accept_null(child);
    }
}

fn is_name_or_field(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => !select.test,
        _ => false,
    }
}

/// Turns `a.join(b)`, and the other [`BOUNDED_METHODS`], into calls of flow's own versions.
pub fn use_bounded_methods(tree: &mut IdedExpr) {
    for child in children(tree) {
        use_bounded_methods(child);
    }
    if let Expr::Call(method) = &mut tree.expr
        && BOUNDED_METHODS.contains(&&*method.func_name)
        && let Some(target) = method.target.take()
    {
        method.func_name = bounded_name(&method.func_name);
        method.args.insert(0, *target);
    }
}

/// Makes each iteration of every loop call [`CHECK_LIMIT`].
pub fn check_limit_in_loops(tree: &mut IdedExpr) {
    add_limit_checks(tree, false);
}

fn add_limit_checks(tree: &mut IdedExpr, is_in_loop: bool) {
    let is_loop = matches!(tree.expr, Expr::Comprehension(_));
    for child in children(tree) {
        add_limit_checks(child, is_in_loop || is_loop);
    }
    match &mut tree.expr {
        // The crate knows `map` and `filter` by their shape, so their constant condition must stay.
        // The checks go on their list, on the filter's test and on the elements that they add.
        Expr::Comprehension(each) if matches!(each.loop_cond.expr, Expr::Literal(_)) => {
            check_limit_before(&mut each.iter_range);
            if let Expr::Call(step) = &mut each.loop_step.expr
                && step.func_name == operators::CONDITIONAL
                && let Some(test) = step.args.first_mut()
            {
                check_limit_before(test);
            }
        }
        Expr::Comprehension(each) => check_limit_before(&mut each.loop_cond),
        Expr::List(list) if is_in_loop => {
            for element in &mut list.elements {
                check_limit_before(element);
            }
        }
        _ => {}
    }
}

/// Turns `x` into `check_limit() ? x : null`.
fn check_limit_before(tree: &mut IdedExpr) {
    let check = call(CHECK_LIMIT, Vec::new());
    let original = std::mem::take(tree);
    *tree = call(operators::CONDITIONAL, vec![check, original, null()]);
}

/// The expressions directly inside `tree`, less a loop's condition, which the parser writes.
fn children(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Call(call) => {
            let target = call.target.as_deref_mut();
            target.into_iter().chain(&mut call.args).collect()
        }
        Expr::Comprehension(each) => vec![
            &mut each.iter_range,
            &mut each.accu_init,
            &mut each.loop_step,
            &mut each.result,
        ],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let mut keys_and_values = Vec::new();
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    keys_and_values.push(&mut entry.key);
                    keys_and_values.push(&mut entry.value);
                }
            }
            keys_and_values
        }
        _ => Vec::new(),
    }
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn null() -> IdedExpr {
    node(Expr::Literal(LiteralValue::Null))
}

fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: name.to_owned(),
        target: None,
        args,
    }))
}
