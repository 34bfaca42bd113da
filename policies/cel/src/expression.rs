//! Evaluates an expression once for each distinct set of the facts that it names.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::common::types::CelList;
use cel::common::value::Val;
use cel::extractors::This;
use cel::{Context, Env, ExecutionError, IdedExpr};
use regex_lite::Regex;
use usher_sdk::prelude::*;
use usher_sdk::serde_json::{Map, Value, json};

use crate::lookup::{self, Lookup};
use crate::table::Table;
use crate::time::{self, TimeValue};
use crate::variables::{Fact, Subject, Variable};
use crate::{syntax, values};

type Outcome = Result<cel::Value, Wait>;

/// An expression in CEL.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "String")]
#[schemars(with = "String")]
pub struct Expression {
    text: String,
    tree: IdedExpr,
    facts: Vec<Fact>,
    lookups: Vec<Lookup>,
    /// By the facts of a node and a slot. Thousands of nodes mostly have a few sets of labels between them.
    outcomes: Memo<Plan, RefCell<HashMap<Vec<Value>, Outcome>>>,
}

/// What all expressions of a policy share. None of it changes within a pass.
pub struct Scope {
    functions: Context<'static, 'static>,
    tables: RefCell<HashMap<Read, Arc<Table>>>,
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let ((mut tree, facts), mut lookups) = (syntax::parse(&text)?, Vec::new());
        lookup::rewrite(&mut tree, &mut lookups);
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self { text, tree, facts, lookups, outcomes: Memo::new() })
    }
}

impl Expression {
    pub fn uses(&self, variable: Variable) -> bool {
        self.facts.iter().any(|fact| fact.variable == variable)
    }

    /// Whether it can come out differently for each node.
    pub fn is_about_nodes(&self) -> bool {
        self.uses(Variable::Node) || self.has_reply_for_each_node()
    }

    pub fn evaluate(&self, subject: &Subject<'_>) -> Outcome {
        let own = self.facts.iter().filter(|fact| matches!(fact.variable, Variable::Node | Variable::Slot));
        let is_for_this_node = self.has_reply_for_each_node() || (subject.slot.is_some() && self.uses(Variable::Slots));
        let name = subject.node.filter(|_| is_for_this_node).map(|node| node.name().into());
        let outcomes = self.outcomes.get(subject.plan, RefCell::default);
        let mut outcomes = outcomes.borrow_mut();
        outcomes
            .entry(own.map(|fact| fact.of(subject)).chain(name).collect())
            .or_insert_with(|| self.run(subject))
            .clone()
    }

    fn reads(&self) -> impl Iterator<Item = &String> {
        self.facts.iter().filter(|fact| fact.variable == Variable::Reads).map(|fact| &fact.field)
    }

    fn has_reply_for_each_node(&self) -> bool {
        self.reads().any(|read| Read::is_per_node(read))
    }

    fn run(&self, subject: &Subject<'_>) -> Outcome {
        let scope = subject.scope();
        let mut context = scope.functions.new_inner_scope();
        for (name, value) in self.variables(subject) {
            let times = Variable::times_of(&name);
            context.add_variable_as_val(name, values::from_json(value, times));
        }
        if self.uses(Variable::Slots) {
            context.add_variable_as_val(Variable::Slots.name(), subject.other_slots());
        }
        let reads = self.reads().map(|name| Ok((name.clone(), scope.table(name, subject)?.whole.boxed())));
        let reads = reads.collect::<Result<Vec<_>, Wait>>()?;
        context.add_variable_as_val(Variable::Reads.name(), values::map(reads.into_iter()));
        for (number, lookup) in self.lookups.iter().enumerate() {
            context.add_variable_as_val(
                format!("@{number}"),
                Box::new(scope.table(&lookup.read, subject)?.search(lookup)?),
            );
        }
        cel::Value::resolve_val(&self.tree, &context).and_then(|value| plain(value.as_ref())).map_err(|error| {
            Wait::new(format!("`{self}` cannot be evaluated: {error}")).awaits_person("mend the rule, or what it reads")
        })
    }

    fn variables(&self, subject: &Subject<'_>) -> Map<String, Value> {
        let mut variables = Map::new();
        for fact in self.facts.iter().filter(|fact| !matches!(fact.variable, Variable::Reads | Variable::Slots)) {
            let (fields, value) = (variables.entry(fact.variable.name()).or_insert(json!({})), fact.of(subject));
            match &fact.key {
                None if value.is_null() && fact.field == "upgradedAt" => {}
                None => fields[&fact.field] = value,
                Some(key) if !value.is_null() => fields[&fact.field][key] = value,
                Some(_) if fields[&fact.field].is_null() => fields[&fact.field] = json!({}),
                Some(_) => {}
            }
        }
        variables
    }
}

impl Scope {
    pub fn new() -> Self {
        let mut env = Env::stdlib();
        time::add_functions(&mut env);
        let mut functions = Context::with_env(Arc::new(env));
        functions.add_function("matches", matches).expect("the library is built without a function of this name");
        Self { functions, tables: RefCell::default() }
    }

    fn table(&self, name: &str, subject: &Subject<'_>) -> Result<Arc<Table>, Wait> {
        let read = Read::about(name, subject.plan, subject.node)?;
        Ok(self.tables.borrow_mut().entry(read).or_insert_with_key(|read| Arc::new(Table::new(read.clone()))).clone())
    }
}

/// A timestamp or a duration becomes a number, by which it can be ranked.
fn plain(value: &dyn Val) -> Result<cel::Value, ExecutionError> {
    match (value.downcast_ref::<TimeValue>(), value.downcast_ref::<CelList>()) {
        (Some(time), _) => Ok(cel::Value::Int(time.millis)),
        (_, Some(list)) => Ok(list.inner().iter().map(|item| plain(&**item)).collect::<Result<Vec<_>, _>>()?.into()),
        _ => value.try_into(),
    }
}

/// In place of the library's own, whose engine would double the size of the module.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    thread_local! {
        static COMPILED: RefCell<HashMap<Arc<String>, Result<Regex, regex_lite::Error>>> = RefCell::default();
    }
    COMPILED.with_borrow_mut(|compiled| match compiled.entry(pattern).or_insert_with_key(|text| Regex::new(text)) {
        Ok(pattern) => Ok(pattern.is_match(&text)),
        Err(error) => Err(ExecutionError::function_error("matches", error)),
    })
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
