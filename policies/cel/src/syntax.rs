//! Parses an expression, and finds the facts that it names, so that no others are fetched.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::parser::PrattParser;
use usher_sdk::{Duration, Time};

use crate::variables::Fact;

const MAX_DEPTH: u16 = 32;
const MAX_NODES: usize = 500;

/// Those that the manual promises, besides operators and macros.
const FUNCTIONS: [&str; 15] = [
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
    "timestamp",
    "duration",
    "hasValue",
    "value",
    "orValue",
];

pub fn parse(text: &str) -> Result<(IdedExpr, Vec<Fact>), String> {
    let parser = PrattParser::new().enable_optional_syntax(true);
    let tree = parser.max_recursion_depth(MAX_DEPTH).max_expression_node_count(MAX_NODES).parse(text);
    let mut tree = tree.map_err(|errors| match errors.errors.first() {
        Some(error) => format!("{} (at column {} of `{text}`)", error.msg, error.pos.1),
        None => format!("`{text}` is not CEL"),
    })?;
    let mut facts = Vec::new();
    visit(&mut tree, &[], &mut facts)?;
    Ok((tree, facts))
}

/// `bound` holds the names that the macros around an expression have given.
fn visit(tree: &mut IdedExpr, bound: &[String], facts: &mut Vec<Fact>) -> Result<(), String> {
    if let Some(path) = path(tree) {
        if !bound.iter().any(|name| name == path[0]) {
            facts.extend(Some(Fact::named(&path)?).filter(|fact| !facts.contains(fact)));
        }
        return Ok(());
    }
    match &mut tree.expr {
        Expr::Call(call) => check_call(call)?,
        Expr::Comprehension(each) => {
            let inner = [bound, &[each.iter_var.clone(), each.accu_var.clone()]].concat();
            let within = [&mut each.loop_cond, &mut each.loop_step, &mut each.result].map(|part| (part, &inner[..]));
            let outside = [&mut each.iter_range, &mut each.accu_init].map(|part| (part, bound));
            return within.into_iter().chain(outside).try_for_each(|(part, bound)| visit(part, bound, facts));
        }
        Expr::Struct(named) => return Err(format!("there is no type `{}`", named.type_name)),
        _ => {}
    }
    parts_mut(tree).into_iter().try_for_each(|part| visit(part, bound, facts))
}

fn check_call(call: &CallExpr) -> Result<(), String> {
    match (call.func_name.as_str(), &Vec::from_iter(call.args.iter().map(|argument| &argument.expr))[..]) {
        ("timestamp", [Expr::Literal(LiteralValue::String(text))]) => {
            text.parse::<Time>().map(drop).map_err(|it| it.to_string())
        }
        ("duration", [Expr::Literal(LiteralValue::String(text))]) => {
            text.parse::<Duration>().map(drop).map_err(|it| it.to_string())
        }
        (name, _) if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) => {
            Err(format!("there is no function `{name}`; there are {}", FUNCTIONS.join(", ")))
        }
        _ => Ok(()),
    }
}

/// The expressions directly within one.
pub fn parts_mut(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
        }
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

/// The names in `a.b` or `a['b']`, which give the value at that path and nothing else.
pub fn value_path(tree: &IdedExpr) -> Option<Vec<&str>> {
    let outer = match &tree.expr {
        Expr::Ident(_) => tree,
        Expr::Select(select) if !select.test => &select.operand,
        Expr::Call(call) if call.func_name == operators::INDEX => call.args.first()?,
        _ => return None,
    };
    path(tree).filter(|_| matches!(outer.expr, Expr::Ident(_)) || value_path(outer).is_some())
}

/// The names in `a.b`, `a.?b`, `a['b']`, `has(a.b)` or `'b' in a`.
fn path(tree: &IdedExpr) -> Option<Vec<&str>> {
    let (outer, key) = match &tree.expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [outer, key])
            | (operators::IN, [key, outer]) => {
                let Expr::Literal(LiteralValue::String(key)) = &key.expr else { return None };
                (outer, key.inner())
            }
            _ => return None,
        },
        _ => return None,
    };
    let mut path = path(outer)?;
    path.push(key);
    Some(path)
}
