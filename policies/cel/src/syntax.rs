//! Parses an expression, and finds the facts that it names, so that no others are fetched.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use cel::parser::PrattParser;

use crate::variables::Fact;

const MAX_DEPTH: u16 = 32;
const MAX_NODES: usize = 500;

/// Those that the manual promises, besides operators and macros.
const FUNCTIONS: [&str; 13] = [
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
    "hasValue",
    "value",
    "orValue",
];

pub fn parse(text: &str) -> Result<(IdedExpr, Vec<Fact>), String> {
    let parser = PrattParser::new().enable_optional_syntax(true);
    let tree = parser.max_recursion_depth(MAX_DEPTH).max_expression_node_count(MAX_NODES).parse(text);
    let tree = tree.map_err(|errors| match errors.errors.first() {
        Some(error) => format!("{} (at column {} of `{text}`)", error.msg, error.pos.1),
        None => format!("`{text}` is not CEL"),
    })?;
    let mut facts = Vec::new();
    visit(&tree, &[], &mut facts)?;
    Ok((tree, facts))
}

/// `bound` holds the names that the macros around an expression have given.
fn visit(tree: &IdedExpr, bound: &[&str], facts: &mut Vec<Fact>) -> Result<(), String> {
    if let Some(path) = path(tree) {
        if !bound.contains(&path[0]) {
            facts.extend(Some(Fact::named(&path)?).filter(|fact| !facts.contains(fact)));
        }
        return Ok(());
    }
    let inner: Vec<&IdedExpr> = match &tree.expr {
        Expr::Call(call) => {
            let name = call.func_name.as_str();
            if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
                return Err(format!("there is no function `{name}`; there are {}", FUNCTIONS.join(", ")));
            }
            call.target.as_deref().into_iter().chain(&call.args).collect()
        }
        Expr::Comprehension(each) => {
            let bound = [bound, &[each.iter_var.as_str(), each.accu_var.as_str()]].concat();
            [&each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .try_for_each(|part| visit(part, &bound, facts))?;
            vec![&each.iter_range, &each.accu_init]
        }
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.flatten().collect()
        }
        Expr::Struct(named) => return Err(format!("there is no type `{}`", named.type_name)),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    };
    inner.into_iter().try_for_each(|part| visit(part, bound, facts))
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
