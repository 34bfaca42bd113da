//! What policies are granted by name: objects that are watched and queries that are polled while they are granted, and
//! URLs that are fetched while a policy asks.

mod objects;
mod query;
mod url;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use objects::{MAX_READ_BYTES, MAX_READ_OBJECTS};

use self::query::Query;
use self::url::{Source, Wanted};
use crate::cluster::Home;
use crate::cluster::task::Task;
use crate::cluster::watch::cache::Shared;
use crate::cluster::watch::list_watch::ListMode;
use crate::cluster::watch::on_demand::show;
use crate::facts::{Availability, ReadKey, Reading, Request};
use crate::policy::Read;
use crate::rollout::Needs;

pub(crate) struct Reads {
    home: Home,
    shared: Shared,
    mode: ListMode,
    running: BTreeMap<ReadKey, (Read, Task, Rc<Wanted>)>,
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
        self.running.retain(|key, (read, ..)| granted.get(key) == Some(&&*read));
        self.shared.write(|cache| {
            let facts = cache.facts_mut();
            facts.reads.retain(|key, _| self.running.contains_key(key));
            facts.replies.retain(|request, _| self.running.contains_key(&request.read));
        });
        for (key, read) in granted {
            self.running.entry(key.clone()).or_insert_with(|| {
                let reader = Reader { home: self.home.clone(), shared: self.shared.clone(), mode: self.mode, key };
                let wanted = Rc::new(Wanted::default());
                (read.clone(), Task::spawn(reader.run(read.clone(), wanted.clone())), wanted)
            });
        }
    }

    /// Has these replies fetched and kept fresh, and forgets the others.
    pub fn request(&mut self, needs: &Needs) {
        let requests = &needs.requests;
        if self.mode == ListMode::Once {
            // Its address may be one inside the cluster, and its token is the controller's.
            let unavailable = |request| (request, Availability::Unavailable("only the controller asks URLs".into()));
            self.shared.update(|cache| {
                cache.facts_mut().replies.extend(requests.iter().cloned().map(unavailable));
                !requests.is_empty()
            });
            return;
        }
        for (key, (.., wanted)) in self.running.iter().filter(|(_, (read, ..))| matches!(read, Read::Url { .. })) {
            wanted.set(requests.iter().filter(|request| request.read == *key), &needs.timed_requests);
        }
        let is_wanted = |request: &Request| self.running.get(&request.read).is_some_and(|(.., all)| all.has(request));
        self.shared.write(|cache| cache.facts_mut().replies.retain(|request, _| is_wanted(request)));
    }

    pub fn tasks(&mut self) -> impl Iterator<Item = &mut Task> {
        self.running.values_mut().map(|(_, task, _)| task)
    }
}

impl Reader {
    async fn run(self, read: Read, wanted: Rc<Wanted>) {
        match read {
            Read::Objects { api_version, kind, namespace, selector, field_selector, fields, .. } => {
                if let Some(collection) = self.discover(&api_version, &kind, namespace.as_deref()).await {
                    self.watch(
                        collection.labelled(selector.to_string()).with_fields(field_selector.to_string()),
                        &kind,
                        fields.as_ref(),
                    )
                    .await;
                }
            }
            Read::Url { .. } if self.mode == ListMode::Once => {}
            Read::Url { url, fields, interval, timeout, token, ca, .. } => {
                self.fetch_wanted(&Source { url, fields, interval, timeout, secrets: [token, ca] }, &wanted).await;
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
