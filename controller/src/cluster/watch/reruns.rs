//! Delays the next pass until `usher rerun` has labelled all of its nodes, which it does one by one.
//!
//! Otherwise the node labelled first would go first, whatever order the policies want. Each label says how many nodes get
//! it, so the command stores nothing else, and one that is killed delays the next pass only briefly.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::facts::{NodeFacts, Text, Timestamp, wire};
use crate::plan::names;

/// A command that has labelled no node for this long has died.
const BETWEEN_NODES: Duration = Duration::from_secs(3);
const LONGEST: Duration = Duration::from_secs(60);

/// The value of the done label for a rerun of so many nodes.
pub fn rerun_label(now: Timestamp, nodes: usize) -> String {
    format!("{}{}-of-{nodes}", names::RERUN_LABEL_PREFIX, now.as_millisecond())
}

fn nodes_in(value: &str) -> Option<usize> {
    value.strip_prefix(names::RERUN_LABEL_PREFIX)?.split_once("-of-")?.1.parse().ok()
}

/// By the label's value.
#[derive(Default)]
pub(crate) struct Reruns(HashMap<Text, Batch>);

struct Batch {
    missing: usize,
    first: Instant,
    last: Instant,
}

impl Reruns {
    pub fn notice(&mut self, known: Option<&NodeFacts>, node: &wire::Node) {
        for (key, value) in node.metadata.labels.iter().filter(|(key, _)| key.starts_with(names::DONE_LABEL_PREFIX)) {
            let is_new = |_: &usize| known.is_some_and(|known| known.labels.get(key) != Some(value));
            let Some(missing) = nodes_in(value).filter(is_new) else { continue };
            let now = Instant::now();
            self.0.retain(|_, batch| batch.missing > 0 && batch.last.elapsed() < LONGEST);
            let batch = self.0.entry(value.clone()).or_insert(Batch { missing, first: now, last: now });
            (batch.missing, batch.last) = (batch.missing.saturating_sub(1), now);
        }
    }

    pub fn are_arriving(&self) -> bool {
        self.0.values().any(|it| it.missing > 0 && it.last.elapsed() < BETWEEN_NODES && it.first.elapsed() < LONGEST)
    }
}
