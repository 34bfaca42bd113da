//! Facts that the manifest grants by name.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{known, time};
use crate::host::{reads, urls};
use crate::{Node, Plan, Time, Wait, config};

/// The Kubernetes objects, the samples of a query or the reply from a URL that the manifest's `reads` grants under a name.
///
/// A path is a list of keys, so that a key may have dots in it.
///
/// ```
/// # use usher_sdk::prelude::*;
/// fn no_batch_pod_on(node: Node) -> Verdict {
///     let hosts = Read::named("batch")?.column::<String>(&["spec", "nodeName"])?;
///     if hosts.contains(&Some(node.name())) {
///         return Err(Wait::new("a batch pod is still running").awaits_fact("the end of the batch pod"));
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read(String);

/// One object or sample of a [`Read`].
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    read: &'a Read,
    position: u32,
}

/// One sample of a Prometheus query.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// Its labels, as names and values.
    pub labels: Vec<(String, String)>,
    /// Its value, which may be NaN.
    pub value: f64,
}

fn segments(path: &[&str]) -> Vec<String> {
    path.iter().map(|&key| key.into()).collect()
}

fn granted(name: &str) -> Result<(), Wait> {
    if reads::granted().iter().any(|granted| granted == name) {
        return Ok(());
    }
    let remedy = format!("add {name} to the reads of the policy's manifest");
    Err(Wait::new(format!("the read {name} is not granted")).awaits_person(remedy))
}

impl Read {
    /// The read with a name, or a wait that says why it is not known: it is pending, unavailable or not granted.
    pub fn named(name: &str) -> Result<Self, Wait> {
        granted(name)?;
        known(reads::state(name))?;
        Ok(Self(name.into()))
    }

    /// As [`named`](Self::named), for a `url` that may have `$(PLAN)`, `$(VERSION)` or `$(NODE)` in it. The reply is the
    /// one item, or if it is a list, the items.
    ///
    /// The controller fetches it only while a policy asks, so the first answer is a wait.
    pub fn about(name: &str, plan: Plan, node: Option<Node>) -> Result<Self, Wait> {
        granted(name)?;
        let reply = urls::about(name, plan.0, node.map(|node| node.0));
        known(reads::state(&reply))?;
        Ok(Self(reply))
    }

    /// Whether the read with a name has `$(NODE)` in its `url`, and so has a reply for each node.
    pub fn is_per_node(name: &str) -> bool {
        granted(name).is_ok() && urls::names_node(name)
    }

    /// When the query was sent; for watched objects, now.
    pub fn as_of(&self) -> Time {
        time(reads::as_of(&self.0)).unwrap_or(Time::from_unix_millis(0))
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        reads::count(&self.0) as usize
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A field of every item, in one call. A field that is not a `T` gives a wait that says so.
    pub fn column<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Vec<Option<T>>, Wait> {
        reads::column(&self.0, &segments(path)).into_iter().map(|json| self.decode(path, json)).collect()
    }

    /// Its items, in the order of a [`column`](Self::column).
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (0..reads::count(&self.0)).map(|position| Item { read: self, position })
    }

    /// The item at a position of a [`column`](Self::column).
    pub fn item(&self, position: usize) -> Option<Item<'_>> {
        (position < self.len()).then_some(Item { read: self, position: position as u32 })
    }

    /// The samples of a query.
    pub fn samples(&self) -> Result<Vec<Sample>, Wait> {
        let sample = |(labels, value): (Option<Map<String, Value>>, Option<Value>)| {
            let labels = labels.into_iter().flatten();
            Sample {
                labels: labels.map(|(name, value)| (name, value.as_str().unwrap_or_default().into())).collect(),
                // JSON has no number for these.
                value: match value.as_ref().and_then(Value::as_str) {
                    Some("+Inf") => f64::INFINITY,
                    Some("-Inf") => f64::NEG_INFINITY,
                    _ => value.as_ref().and_then(Value::as_f64).unwrap_or(f64::NAN),
                },
            }
        };
        Ok(self.column(&["labels"])?.into_iter().zip(self.column(&["value"])?).map(sample).collect())
    }

    fn decode<T: DeserializeOwned>(&self, path: &[&str], json: Option<String>) -> Result<Option<T>, Wait> {
        config::read_fact(json).map_err(|error| {
            let reason = format!("cannot read {} of {}: {}", path.join("."), self.0, error.about("it"));
            Wait::new(reason).awaits_fact(&self.0)
        })
    }
}

impl Item<'_> {
    /// One of its fields; the empty path gives all of it. A field that is not a `T` gives a wait that says so.
    pub fn field<T: DeserializeOwned>(self, path: &[&str]) -> Result<Option<T>, Wait> {
        self.read.decode(path, reads::field(&self.read.0, self.position, &segments(path)))
    }
}

impl Sample {
    /// One of its labels.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}
