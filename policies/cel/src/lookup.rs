//! Finds the macros that go through a read and only care for the items with one value, and has them look that value up.
//!
//! In `reads.replicas.exists(r, r.spec.nodeID == node.name && …)` an item with another `nodeID` changes nothing. So the
//! macro's list is replaced by `@0[node]`, which gives only the other items. The test itself stays as it is.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, LiteralValue, operators};

use crate::syntax::{parts_mut, value_path};

/// The variable `@0` is the first of these, and so on.
#[derive(Clone)]
pub struct Lookup {
    pub read: String,
    pub field: Field,
    /// The way from the variable in the square brackets to the wanted value.
    pub wanted: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Field {
    pub path: Vec<String>,
    /// It is a list that has to contain the value.
    pub is_list: bool,
}

pub fn rewrite(tree: &mut IdedExpr, lookups: &mut Vec<Lookup>) {
    if let Expr::Comprehension(each) = &mut tree.expr {
        // Within it `reads` is something else.
        if each.iter_var == "reads" {
            return rewrite(&mut each.iter_range, lookups);
        }
        if let Some((lookup, root)) = find(each) {
            let variable = IdedExpr { id: root.id, expr: Expr::Ident(format!("@{}", lookups.len())) };
            let args = vec![variable, root];
            each.iter_range.expr = Expr::Call(CallExpr { func_name: operators::INDEX.into(), target: None, args });
            lookups.push(lookup);
        }
    }
    parts_mut(tree).into_iter().for_each(|part| rewrite(part, lookups));
}

/// With the variable, or the text, from which the wanted value comes.
fn find(each: &ComprehensionExpr) -> Option<(Lookup, IdedExpr)> {
    let ["reads", read] = value_path(&each.iter_range)?[..] else { return None };
    let Expr::Call(step) = &each.loop_step.expr else { return None };
    let is_result = |tree: &IdedExpr| matches!(&tree.expr, Expr::Ident(name) if *name == each.accu_var);
    // The macro's test, and the outcome for which it passes over an item.
    let (test, idle) = match (step.func_name.as_str(), &step.args[..]) {
        (operators::LOGICAL_AND, [result, test]) if is_result(result) => (test, true),
        (operators::LOGICAL_OR, [result, test]) if is_result(result) => (test, false),
        (operators::CONDITIONAL, [test, _, result]) if is_result(result) => (test, false),
        _ => return None,
    };
    let lookup = |(field, wanted, is_list): Match<'_>| {
        let field = value_path(field).filter(|path| path[0] == each.iter_var && each.iter_var2.is_none())?;
        let (root, wanted) = match &wanted.expr {
            Expr::Literal(LiteralValue::String(_)) => (wanted.clone(), Vec::new()),
            _ => {
                let path = value_path(wanted).filter(|path| path[0] != each.iter_var)?;
                (IdedExpr { id: wanted.id, expr: Expr::Ident(path[0].into()) }, below(&path))
            }
        };
        Some((Lookup { read: read.into(), field: Field { path: below(&field), is_list }, wanted }, root))
    };
    // A fixed text, such as a state, is mostly shared by more items than a name is.
    matches(test, idle).into_iter().filter_map(lookup).min_by_key(|(_, root)| matches!(root.expr, Expr::Literal(_)))
}

/// A field, a value, and whether the field is a list.
type Match<'a> = (&'a IdedExpr, &'a IdedExpr, bool);

/// The comparisons that make the whole test `outcome` whenever their two sides do not match.
fn matches(test: &IdedExpr, outcome: bool) -> Vec<Match<'_>> {
    let Expr::Call(call) = &test.expr else { return Vec::new() };
    match (call.func_name.as_str(), &call.args[..], outcome) {
        (operators::LOGICAL_AND, [a, b], false) | (operators::LOGICAL_OR, [a, b], true) => {
            [matches(a, outcome), matches(b, outcome)].concat()
        }
        (operators::LOGICAL_NOT, [inner], _) => matches(inner, !outcome),
        (operators::EQUALS, [a, b], false) | (operators::NOT_EQUALS, [a, b], true) => {
            vec![(a, b, false), (b, a, false)]
        }
        (operators::IN, [value, list], false) => vec![(list, value, true)],
        _ => Vec::new(),
    }
}

fn below(path: &[&str]) -> Vec<String> {
    path[1..].iter().map(|&key| key.into()).collect()
}
