//! Evaluates an expression once for each distinct set of the facts that it names.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::extractors::This;
use cel::{Context, ExecutionError, IdedExpr};
use regex_lite::Regex;
use usher_sdk::prelude::*;
use usher_sdk::serde_json::{Map, Value, json};

use crate::syntax;
use crate::variables::{Fact, Subject, Variable};

type Outcome = Result<cel::Value, Wait>;

/// An expression in CEL.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", try_from = "String")]
#[schemars(with = "String")]
pub struct Expression {
    text: String,
    tree: IdedExpr,
    facts: Vec<Fact>,
    /// The functions and the reads, which do not change within a pass.
    root: OnceCell<Result<Context<'static, 'static>, Wait>>,
    /// By the facts of a node and a slot. Thousands of nodes mostly have a few sets of labels between them.
    outcomes: Memo<Plan, RefCell<HashMap<Vec<Value>, Outcome>>>,
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (tree, facts) = syntax::parse(&text)?;
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self { text, tree, facts, root: OnceCell::new(), outcomes: Memo::new() })
    }
}

impl Expression {
    pub fn uses(&self, variable: Variable) -> bool {
        self.facts.iter().any(|fact| fact.variable == variable)
    }

    pub fn evaluate(&self, subject: &Subject<'_>) -> Outcome {
        let own = self.facts.iter().filter(|fact| matches!(fact.variable, Variable::Node | Variable::Slot));
        let outcomes = self.outcomes.get(subject.plan, RefCell::default);
        let mut outcomes = outcomes.borrow_mut();
        outcomes.entry(own.map(|fact| fact.of(subject)).collect()).or_insert_with(|| self.run(subject)).clone()
    }

    fn run(&self, subject: &Subject<'_>) -> Outcome {
        let mut variables = json!({});
        for fact in self.facts.iter().filter(|fact| fact.variable != Variable::Reads) {
            let (field, value) = (&mut variables[fact.variable.name()][&fact.field], fact.of(subject));
            match &fact.key {
                None => *field = value,
                Some(key) if !value.is_null() => field[key] = value,
                Some(_) if field.is_null() => *field = json!({}),
                Some(_) => {}
            }
        }
        let mut context = self.root.get_or_init(|| self.new_root()).as_ref().map_err(Wait::clone)?.new_inner_scope();
        for (name, value) in variables.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, to_cel(value));
        }
        context.resolve(&self.tree).map_err(|error| {
            Wait::new(format!("`{self}` cannot be evaluated: {error}")).awaits_person("mend the rule, or what it reads")
        })
    }

    fn new_root(&self) -> Result<Context<'static, 'static>, Wait> {
        let mut reads = Map::new();
        for fact in self.facts.iter().filter(|fact| fact.variable == Variable::Reads) {
            reads.insert(fact.field.clone(), Read::named(&fact.field)?.column::<Value>(&[])?.into());
        }
        let mut root = Context::default();
        root.add_variable_from_value(Variable::Reads.name(), to_cel(&reads.into()));
        root.add_function("matches", matches).expect("the library is built without a function of this name");
        Ok(root)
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

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => cel::Value::Int(whole),
            None => cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
