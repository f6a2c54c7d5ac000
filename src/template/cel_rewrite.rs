//! Changes to an expression's tree, made before it is evaluated.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SelectExpr, operators};

use super::cel_bounded::{MAY_GO_ON, REPLACED, stand_in};

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(name: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: name.to_owned(),
        target: None,
        args,
    }))
}

fn parts(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Call(call) => call
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .collect(),
        Expr::Comprehension(each) => {
            vec![
                &mut each.iter_range,
                &mut each.accu_init,
                &mut each.loop_step,
                &mut each.result,
            ]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map
                .entries
                .iter_mut()
                .filter_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                    EntryExpr::StructField(_) => None,
                });
            entries.flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// Makes `has(a.b)` false, not an error, where `a` is null: it becomes `has((a == null ? {} : a).b)`.
pub fn let_has_take_null(tree: &mut IdedExpr) {
    match &mut tree.expr {
        // The operand is copied, so nothing inside it is rewritten: copies of copies would multiply.
        Expr::Select(select)
            if select.test
                && matches!(
                    select.operand.expr,
                    Expr::Select(SelectExpr { test: false, .. }) | Expr::Ident(_)
                ) =>
        {
            let operand = std::mem::take(&mut *select.operand);
            let is_null = call(
                operators::EQUALS,
                vec![operand.clone(), node(Expr::Literal(LiteralValue::Null))],
            );
            *select.operand = call(
                operators::CONDITIONAL,
                vec![is_null, node(Expr::Map(Default::default())), operand],
            );
        }
        _ => parts(tree).into_iter().for_each(let_has_take_null),
    }
}

/// Turns `a.join(b)` and the like into calls of their stand-ins.
pub fn bound_functions(tree: &mut IdedExpr) {
    parts(tree).into_iter().for_each(bound_functions);
    if let Expr::Call(method) = &mut tree.expr
        && let Some(target) = method
            .target
            .take_if(|_| REPLACED.contains(&&*method.func_name))
    {
        method.func_name = stand_in(&method.func_name);
        method.args.insert(0, *target);
    }
}

/// Has each turn of a loop ask [`MAY_GO_ON`]. The crate knows `map` and `filter` by their shape, which must stay.
pub fn meter_loops(tree: &mut IdedExpr, is_in_loop: bool) {
    let meter = |tree: &mut IdedExpr| {
        let null = node(Expr::Literal(LiteralValue::Null));
        *tree = call(
            operators::CONDITIONAL,
            vec![call(MAY_GO_ON, Vec::new()), std::mem::take(tree), null],
        );
    };
    let is_loop = matches!(tree.expr, Expr::Comprehension(_));
    parts(tree)
        .into_iter()
        .for_each(|part| meter_loops(part, is_in_loop || is_loop));
    match &mut tree.expr {
        Expr::Comprehension(each) if matches!(each.loop_cond.expr, Expr::Literal(_)) => {
            meter(&mut each.iter_range);
            if let Expr::Call(step) = &mut each.loop_step.expr
                && step.func_name == operators::CONDITIONAL
            {
                step.args.first_mut().into_iter().for_each(meter);
            }
        }
        Expr::Comprehension(each) => meter(&mut each.loop_cond),
        Expr::List(list) if is_in_loop => list.elements.iter_mut().for_each(meter),
        _ => {}
    }
}
