//! What policies are granted by name: objects that are watched and queries that are polled, only while granted.

mod objects;
mod query;

use std::collections::BTreeMap;

pub use objects::{MAX_READ_BYTES, MAX_READ_OBJECTS};
pub use query::offered_value;

use self::query::Query;
use crate::cluster::Home;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::cluster::watch::list_watch::ListMode;
use crate::cluster::watch::on_demand::show;
use crate::facts::{Availability, ReadKey, Reading};
use crate::policy::Read;

pub(crate) struct Reads {
    home: Home,
    shared: Shared,
    mode: ListMode,
    running: BTreeMap<ReadKey, (Read, Task)>,
}

/// One read's way into the facts.
struct Reader {
    home: Home,
    shared: Shared,
    mode: ListMode,
    key: ReadKey,
}

impl Reads {
    pub fn new(home: &Home, shared: &Shared, mode: ListMode) -> Self {
        Self { home: home.clone(), shared: shared.clone(), mode, running: BTreeMap::new() }
    }

    /// Starts what is granted, and stops and forgets the rest.
    pub fn grant<'a>(&mut self, granted: impl IntoIterator<Item = (ReadKey, &'a Read)>) {
        let granted: BTreeMap<ReadKey, &Read> = granted.into_iter().collect();
        self.running.retain(|key, (read, _)| granted.get(key) == Some(&&*read));
        self.shared.write(|cache| cache.facts_mut().reads.retain(|key, _| self.running.contains_key(key)));
        for (key, read) in granted {
            self.running.entry(key.clone()).or_insert_with(|| {
                let reader = Reader { home: self.home.clone(), shared: self.shared.clone(), mode: self.mode, key };
                (read.clone(), Task::spawn(reader.run(read.clone())))
            });
        }
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.running.values_mut().map(|(_, task)| task)
    }
}

impl Reader {
    async fn run(self, read: Read) {
        match read {
            Read::Objects { api_version, kind, namespace, selector, .. } => {
                if let Some(collection) = self.discover(&api_version, &kind, namespace.as_deref()).await {
                    self.watch(collection.labelled(selector.to_string()), &kind).await;
                }
            }
            // Its address is one inside the cluster, and its token is the controller's.
            Read::Prometheus { .. } if self.mode == ListMode::Once => {
                self.unavailable("only the controller asks Prometheus")
            }
            Read::Prometheus { url, query, alerts, interval, timeout, token, ca, .. } => {
                self.poll(Query { url, promql: query, alerts, interval, timeout, secrets: [token, ca] }).await;
            }
        }
    }

    fn show(&self, availability: Availability<Reading>) {
        self.shared.update(|cache| show(&mut cache.facts_mut().reads, &self.key, availability));
    }

    fn unavailable(&self, why: &str) {
        self.show(Availability::Unavailable(why.into()));
    }
}
