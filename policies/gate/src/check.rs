//! One check: which items it looks at, and what it finds wrong with them.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use usher_sdk::prelude::*;
use usher_sdk::serde_json::Value;

use crate::field::Tests;
use crate::path::{Path, text};
use crate::source::{Alerts, Http, Objects, Prometheus};

/// A look at the samples of a `query`, at `alerts`, at `objects`, at a reply over `http`, or else at the manifest's read of the same name.
#[derive(Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub struct Check {
    /// What the status calls it.
    pub name: String,
    /// When it must pass.
    #[serde(default = "always")]
    pub when: Vec<When>,
    /// A PromQL query. Each sample is an item with the fields `value` and `labels`.
    query: Option<String>,
    /// No alert may be firing. Each is an item with the field `labels`.
    alerts: Option<Alerts>,
    /// Kubernetes objects.
    objects: Option<Objects>,
    /// A server that replies with JSON. The reply is the item, or if it is a list, the items.
    http: Option<Http>,
    /// Only the items that pass these tests are looked at.
    #[serde(default, rename = "where")]
    filter: Tests,
    /// Every item must pass these tests.
    #[serde(default)]
    require: Tests,
    /// How many items a healthy answer has. The default is `some`, and for alerts `none`.
    expect: Option<Expect>,
    /// A field that names a node, such as `spec.nodeName`. An item then holds only that node.
    node_field: Option<Path>,

    /// Reads do not change within a pass. A URL can have a reply for each Plan or node.
    #[serde(skip)]
    findings: RefCell<HashMap<Read, Result<Rc<Findings>, Wait>>>,
    #[serde(skip)]
    reads: Memo<Plan, Result<Read, Wait>>,
    #[serde(skip)]
    is_per_node: OnceCell<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
pub enum When {
    /// Before a node starts.
    Start,
    /// Before a node is done.
    Release,
}

fn always() -> Vec<When> {
    vec![When::Start, When::Release]
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(crate = "usher_sdk::serde", rename_all = "camelCase")]
enum Expect {
    /// An empty answer holds.
    Some,
    /// An empty answer passes.
    Any,
    /// Every item holds.
    None,
}

pub struct Findings {
    pub read: Read,
    pub overall: Verdict,
    by_node: HashMap<Node, Wait>,
}

impl Findings {
    pub fn on(&self, node: Node) -> Verdict {
        self.overall.clone()?;
        self.by_node.get(&node).cloned().map_or(Ok(()), Err)
    }
}

/// An item that holds: its position, and what is wrong with it.
type Fault = (usize, String);

impl Check {
    pub fn validate(&self, key: &str, has_server: bool) -> Result<(), ConfigError> {
        let wrong = |field, problem| Err(ConfigError::new(format!("{key}{field}"), problem));
        let queries = usize::from(self.query.is_some()) + usize::from(self.alerts.is_some());
        if queries + usize::from(self.objects.is_some()) + usize::from(self.http.is_some()) > 1 {
            wrong("", "has more than one of query, alerts, objects and http; make each a check of its own")
        } else if queries > 0 && !has_server {
            Err(ConfigError::new("prometheus", "is missing; give the `url` of the server to ask"))
        } else if self.when.is_empty() {
            wrong(".when", "is empty; list start, release or both")
        } else if self.expect() == Expect::None && !self.require.0.is_empty() {
            wrong(".require", "has no use where no item is expected; narrow the items with `where`")
        } else if self.expect() != Expect::None && self.require.0.is_empty() {
            wrong(".require", "is missing; say what a healthy item is like, or set `expect: none`")
        } else {
            Ok(())
        }
    }

    pub fn grant(&self, server: Option<&Prometheus>) -> Option<Grant> {
        match self.query.as_deref().or(self.alerts.as_ref().map(Alerts::query)) {
            Some(query) if self.alerts.is_some() => Some(server?.grant(&self.name, query).with("alerts", true)),
            Some(query) => Some(server?.grant(&self.name, query)),
            None if self.http.is_some() => Some(self.http.as_ref()?.grant(&self.name)),
            None => Some(self.objects.as_ref()?.grant(&self.name)).map(|grant| self.narrowed(grant)),
        }
    }

    /// The controller then keeps only the fields that are looked at, and a change to any other causes no pass.
    fn narrowed(&self, grant: Grant) -> Grant {
        let paths = self.filter.paths().chain(self.require.paths()).chain(&self.node_field);
        let Some(mut kept) = paths.map(Path::to_keep).collect::<Option<Vec<_>>>() else { return grant };
        kept.push("metadata.name".into());
        kept.sort();
        kept.dedup();
        grant.with("fields", kept)
    }

    pub fn is_http(&self) -> bool {
        self.http.is_some()
    }

    pub fn is_per_node(&self) -> bool {
        *self.is_per_node.get_or_init(|| Read::is_per_node(&self.name))
    }

    pub fn findings(&self, plan: Plan, node: Option<Node>) -> Result<Rc<Findings>, Wait> {
        let read = match node.filter(|_| self.is_per_node()) {
            Some(node) => Read::about(&self.name, plan, Some(node))?,
            None => Result::clone(&self.reads.get(plan, || Read::about(&self.name, plan, None)))?,
        };
        self.findings.borrow_mut().entry(read).or_insert_with_key(|read| self.look(read).map(Rc::new)).clone()
    }

    fn expect(&self) -> Expect {
        self.expect.unwrap_or(if self.alerts.is_some() { Expect::None } else { Expect::Some })
    }

    fn look(&self, read: &Read) -> Result<Findings, Wait> {
        let mut findings = Findings { read: read.clone(), overall: Ok(()), by_node: HashMap::new() };
        let faults = self.faults(read, self.chosen(read)?)?;
        let Some(field) = &self.node_field else {
            findings.overall = faults.first().map_or(Ok(()), |first| Err(self.hold(read, first, faults.len() - 1)));
            return Ok(findings);
        };
        let names = field.column(read)?;
        for fault in &faults {
            let name = names[fault.0].as_ref().map(text).filter(|name| !name.is_empty());
            if let Some(node) = name.as_deref().and_then(fleet::node) {
                findings.by_node.entry(node).or_insert_with(|| self.hold(read, fault, 0));
            } else if name.is_some() || self.query.is_some() || self.alerts.is_some() || self.http.is_some() {
                // Only an object, such as a pod that has yet to be scheduled, can be known to be on no node.
                let fault = (fault.0, format!("{}, and its {field} names no node", fault.1));
                findings.overall = Err(self.hold(read, &fault, 0));
                break;
            }
        }
        Ok(findings)
    }

    /// For each item, whether it is one to look at.
    fn chosen(&self, read: &Read) -> Result<Vec<bool>, Wait> {
        let needs_items = self.expect() == Expect::Some;
        if needs_items && read.is_empty() {
            return Err(self.wait("the answer is empty".into()));
        }
        let mut chosen = vec![true; read.len()];
        let doubts = self.doubts(read)?;
        if let Some(alerts) = &self.alerts {
            let names = read.column::<String>(&["labels", "alertname"])?;
            let beats = names.iter().zip(&doubts).any(|(name, doubt)| *name == alerts.heartbeat && doubt.is_none());
            if let Some(heartbeat) = alerts.heartbeat.as_ref().filter(|_| !beats) {
                return Err(self.wait(format!("{heartbeat} is not firing, so alerting may be down")));
            }
            chosen = names.iter().map(|name| alerts.holds(name.as_deref().unwrap_or_default())).collect();
        }
        // A mistyped field would leave every item out, and the gate open.
        let unknown = |field| Err(self.wait(format!("no item has {field}")));
        for test in &self.filter.0 {
            let seen = test.on(read)?;
            if needs_items && test.needs_its_field() && seen.iter().all(|seen| seen.value.is_none()) {
                return unknown(&test.field);
            }
            // A rule that has yet to be evaluated lacks the labels that its alerts will get from their series.
            for ((chosen, seen), doubt) in chosen.iter_mut().zip(seen).zip(&doubts) {
                *chosen &= seen.passes || (seen.value.is_none() && doubt.is_some());
            }
        }
        match &self.node_field {
            Some(field) if needs_items && field.column(read)?.iter().all(Option::is_none) => unknown(field),
            _ => Ok(chosen),
        }
    }

    /// For each item, why the controller lists it though Prometheus does not report it as firing.
    fn doubts(&self, read: &Read) -> Result<Vec<Option<String>>, Wait> {
        if self.alerts.is_some() { read.column(&["doubt"]) } else { Ok(vec![None; read.len()]) }
    }

    fn faults(&self, read: &Read, chosen: Vec<bool>) -> Result<Vec<Fault>, Wait> {
        let columns = self.require.0.iter().map(|test| Ok((test, test.on(read)?)));
        let columns = columns.collect::<Result<Vec<_>, Wait>>()?;
        let doubts = self.doubts(read)?;
        let complaint = |item: usize| match self.expect() {
            _ if doubts[item].is_some() => doubts[item].clone(),
            Expect::None if self.alerts.is_some() => Some("is active".into()),
            Expect::None => Some("is there".into()),
            _ => {
                let (test, seen) = columns.iter().find(|(_, seen)| !seen[item].passes)?;
                Some(test.complaint(seen[item].value.as_ref()))
            }
        };
        Ok((0..chosen.len()).filter(|item| chosen[*item]).filter_map(|item| Some((item, complaint(item)?))).collect())
    }

    fn hold(&self, read: &Read, (item, complaint): &Fault, more: usize) -> Wait {
        let more = if more > 0 { format!(" (and {more} more)") } else { String::new() };
        self.wait(format!("{} {complaint}{more}", self.item_name(read, *item)))
    }

    fn item_name(&self, read: &Read, position: usize) -> String {
        if self.http.is_some() {
            return if read.len() == 1 { "the reply".into() } else { format!("item {} of the reply", position + 1) };
        }
        // Asking for a field that the read's `fields` leaves out would be an error.
        let item = read.item(position).and_then(|item| item.field::<Value>(&[]).ok()?).unwrap_or_default();
        let field = |path: &[&str]| path.iter().try_fold(&item, |value, key| value.get(key)).cloned();
        if let Some(name) = field(&["metadata", "name"]) {
            let namespace = field(&["metadata", "namespace"]).map(|namespace| text(&namespace) + "/");
            let kind = self.objects.as_ref().map_or("object", |objects| &objects.kind);
            return format!("{kind} {}{}", namespace.unwrap_or_default(), text(&name));
        }
        if let Some(alert) = field(&["labels", "alertname"]) {
            return format!("alert {}", text(&alert));
        }
        let labels = field(&["labels"]).unwrap_or_default();
        let labels = labels.as_object().into_iter().flatten().filter(|(name, _)| *name != "__name__");
        let labels: Vec<_> = labels.take(3).map(|(name, value)| format!("{name}={}", text(value))).collect();
        if labels.is_empty() { "the sample".into() } else { format!("sample {}", labels.join(",")) }
    }

    fn wait(&self, finding: String) -> Wait {
        Wait::new(format!("{}: {finding}", self.name)).awaits_fact(&self.name)
    }
}
